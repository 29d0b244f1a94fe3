"""A cluster's redshift and velocity dispersion, from the spectra of its galaxies."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky.cosmology import C_KM_S, Cosmology

FEWEST_FOR_DISPERSION = 5
_FEWEST_FOR_BIWEIGHT = 15
_WINDOW_KM_S = 5000.0
# Clipping keeps a clump of interlopers, but a gap in velocity parts them from the cluster.
# A handful of true members leave wider gaps between themselves.
_GAP_KM_S = 1000.0
_GAP_AMONG_FEW_KM_S = 1500.0
# Stands in for the dispersion in the redshift's error, where it cannot be measured.
_TYPICAL_SIGMA_KM_S = 500.0
_BOOTSTRAPS = 200
_LARGEST_PULL = 3.5
_APERTURE_KPC = 1000.0
_LARGEST_APERTURE_ARCMIN = 10.0
# A spectrum further than this times (1 + z) from z_phot is not of the cluster that was found.
PHOTO_Z_TOLERANCE = 0.06


@dataclass(frozen=True)
class Kinematics:
    """Velocities are in km/s in the cluster's rest frame. Unknown is NaN."""

    n_spec: int = 0
    z_spec: float = np.nan
    z_spec_err: float = np.nan
    sigma_v: float = np.nan
    sigma_v_err: float = np.nan


def rest_frame_velocity(z: np.ndarray, z_cluster: float | np.ndarray) -> np.ndarray:
    return C_KM_S * (z - z_cluster) / (1 + z_cluster)


def dispersion(velocity: np.ndarray) -> np.ndarray:
    """Along the last axis: the gapper below 15 galaxies, else the biweight (Beers et al. 1990)."""
    n = velocity.shape[-1]
    if n >= _FEWEST_FOR_BIWEIGHT:
        from astropy.stats import biweight_scale

        return np.asarray(biweight_scale(velocity, axis=-1)) * np.sqrt(n / (n - 1))
    rank = np.arange(1, n)
    return np.diff(np.sort(velocity)) @ (rank * (n - rank)) * np.sqrt(np.pi) / (n * (n - 1))


def _location(z: np.ndarray) -> float:
    if len(z) < FEWEST_FOR_DISPERSION:
        return float(z.mean())
    from astropy.stats import biweight_location

    return float(biweight_location(z))


def likeliest_redshift(z: np.ndarray, weight: np.ndarray) -> float:
    """The redshift, among those given, with the most weight at nearly the same velocity."""
    velocity = rest_frame_velocity(z, z[:, None])
    return float(z[np.argmax(np.exp(-0.5 * (velocity / 1000) ** 2) @ weight)])


def clip_members(z: np.ndarray, z_start: float) -> np.ndarray:
    """Which spectra belong to the cluster near `z_start`."""
    velocity = rest_frame_velocity(z, z_start)
    keep = np.abs(velocity) <= _WINDOW_KM_S
    ordered = np.sort(velocity[keep])
    widest = _GAP_KM_S if len(ordered) >= _FEWEST_FOR_BIWEIGHT else _GAP_AMONG_FEW_KM_S
    gaps = ordered[1:][np.diff(ordered) > widest]
    if keep.any():
        nearest = ordered[np.argmin(np.abs(ordered))]
        keep &= np.searchsorted(gaps, velocity, "right") == np.searchsorted(gaps, nearest, "right")
    while keep.sum() >= FEWEST_FOR_DISPERSION:
        velocity = rest_frame_velocity(z, _location(z[keep]))
        outliers = keep & (np.abs(velocity) > 3 * np.maximum(dispersion(velocity[keep]), 50.0))
        if not outliers.any():
            break
        keep &= ~outliers
    return keep


def kinematics(z: np.ndarray, *, seed: int = 0) -> Kinematics:
    """Redshift and dispersion of spectra that are all taken to be members."""
    n = len(z)
    if n == 0:
        return Kinematics()
    center = _location(z)
    to_redshift = (1 + center) / C_KM_S / np.sqrt(n)
    if n < FEWEST_FOR_DISPERSION:
        return Kinematics(n, center, _TYPICAL_SIGMA_KM_S * to_redshift)
    velocity = np.sort(rest_frame_velocity(z, center))
    sigma = float(dispersion(velocity))
    resampled = np.random.default_rng(seed).choice(velocity, (_BOOTSTRAPS, n))
    # A bootstrap of few values can fall below the error that a Gaussian sample must have.
    error = max(float(dispersion(resampled).std()), sigma / np.sqrt(2 * (n - 1)))
    return Kinematics(n, center, sigma * to_redshift, sigma, error)


def weighted_mean(z: np.ndarray, z_err: np.ndarray) -> float:
    """The mean with weights 1/error², or with equal ones if any error is unknown."""
    return float(np.average(z, weights=z_err**-2.0 if np.all(z_err > 0) else None))


def cluster_kinematics(
    members: Mapping[str, np.ndarray],
    z_spec: np.ndarray,
    separation_arcmin: np.ndarray,
    *,
    z_phot: float,
    z_phot_err: float = np.nan,
    cosmology: Cosmology,
    seed: int = 0,
) -> Kinematics:
    """The kinematics of a cluster that was found by photometry.

    Its members that have spectra (`z_spec`, `probability`, `separation_arcmin`, and optionally
    `center_probability`) say which redshift is the cluster's. All the spectra round it, given
    with their separations, then count if they are within 1 Mpc and survive clipping.
    """
    # An error that is unknown, or too small to believe, gives way to a usual one.
    sigma = np.fmax(z_phot_err, 0.01 * (1 + z_phot)) if z_phot_err > 0 else 0.02 * (1 + z_phot)
    pull = np.nan_to_num(np.abs(members["z_spec"] - z_phot) / sigma)
    fits = (pull <= _LARGEST_PULL) & ~(pull * sigma > PHOTO_Z_TOLERANCE * (1 + z_phot))
    if not fits.any():
        return Kinematics()
    weight = members["probability"] + np.nan_to_num(members.get("center_probability", 0.0))
    weight = weight / (1 + pull**2 / 4) ** 2.5
    start = likeliest_redshift(members["z_spec"][fits], weight[fits])
    aperture = np.fmin(
        _APERTURE_KPC / cosmology.kpc_per_arcmin(max(start, 1e-3)), _LARGEST_APERTURE_ARCMIN
    )
    reach = members["separation_arcmin"][fits].max() + MATCH_ARCSEC / 60
    z = z_spec[separation_arcmin <= max(aperture, reach)]
    return kinematics(z[clip_members(z, start)], seed=seed)
