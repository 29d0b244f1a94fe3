"""A cluster's redshift and velocity dispersion, from the spectra of its galaxies."""

from dataclasses import dataclass

import numpy as np

from astroclust.sky.cosmology import C_KM_S

__all__ = [
    "FEWEST_FOR_DISPERSION",
    "PHOTO_Z_TOLERANCE",
    "TYPICAL_SIGMA_KM_S",
    "Kinematics",
    "clip_members",
    "dispersion",
    "estimator_name",
    "kinematics",
    "likeliest_redshift",
    "rest_frame_velocity",
    "weighted_mean",
]

# The estimators are those of Beers et al. (1990).
FEWEST_FOR_DISPERSION = 5
_FEWEST_FOR_BIWEIGHT = 15
# Clipping starts from the spectra within this of the first guess.
_WINDOW_KM_S = 5000.0
# Clipping keeps a clump of interlopers, but a gap in velocity parts them from the cluster.
# A handful of true members leave wider gaps between themselves.
_GAP_KM_S = 1000.0
_GAP_AMONG_FEW_KM_S = 1500.0
#: Stands in for a dispersion that cannot be measured. It is never stored as one.
TYPICAL_SIGMA_KM_S = 500.0
_BOOTSTRAPS = 200
# A smaller dispersion is not told from none.
_LOWEST_SIGMA_KM_S = 10.0
# A fit to velocities starts from the spectra within this times (1 + z) of a photometric redshift.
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
    """The velocity along the line of sight in the cluster's rest frame, in km/s."""
    return C_KM_S * (z - z_cluster) / (1 + z_cluster)


def dispersion(velocity: np.ndarray) -> np.ndarray:
    """Along the last axis: the gapper below 15 galaxies, else the biweight (Beers et al. 1990)."""
    n = velocity.shape[-1]
    if n >= _FEWEST_FOR_BIWEIGHT:
        from astropy.stats import biweight_scale

        return np.asarray(biweight_scale(velocity, axis=-1)) * np.sqrt(n / (n - 1))
    rank = np.arange(1, n)
    return np.diff(np.sort(velocity)) @ (rank * (n - rank)) * np.sqrt(np.pi) / (n * (n - 1))


def estimator_name(n: int) -> str:
    """Which estimator `dispersion` uses for this many galaxies."""
    return "biweight" if n >= _FEWEST_FOR_BIWEIGHT else "gapper"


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
    """Which spectra belong to the cluster near `z_start`, by gaps and 3-sigma clipping.

    Parameters
    ----------
    z
        The redshifts, shape (n,).
    z_start
        A first guess, within 5,000 km/s of the members.

    Returns
    -------
    numpy.ndarray
        True for a member, shape (n,).
    """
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


def kinematics(z: np.ndarray, z_err: np.ndarray | None = None, *, seed: int = 0) -> Kinematics:
    """Redshift and dispersion of spectra that are all taken to be members.

    Parameters
    ----------
    z, z_err
        The redshifts and their errors, shape (n,). An unknown error counts as none.
    seed
        For the bootstrap that gives the dispersion's error.

    Returns
    -------
    Kinematics
        `sigma_v` is free of the errors of measurement. It is NaN for under five spectra, and
        where the errors alone explain the spread.
    """
    n = len(z)
    if n == 0:
        return Kinematics()
    center = _location(z)
    z_per_km_s = (1 + center) / C_KM_S
    error = np.zeros(n) if z_err is None else np.where(z_err > 0, z_err, 0.0) / z_per_km_s
    # In order of velocity, so that the bootstrap does not depend on the order of the rows.
    order = np.lexsort((error, z))
    velocity, error = rest_frame_velocity(z, center)[order], error[order]
    sigma = _intrinsic_dispersion(velocity, error) if n >= FEWEST_FOR_DISPERSION else np.nan
    variance = np.nan_to_num(sigma, nan=TYPICAL_SIGMA_KM_S) ** 2 + error**2
    center_err = float(np.sqrt(variance.mean() / n)) * z_per_km_s
    if np.isnan(sigma):
        return Kinematics(n, center, center_err)
    resampled = np.random.default_rng(seed).choice(velocity / np.sqrt(variance), (_BOOTSTRAPS, n))
    # A bootstrap of few values can fall below the error that a Gaussian sample must have.
    relative_err = max(float(dispersion(resampled).std()), 1 / np.sqrt(2 * (n - 1)))
    sigma_err = float(relative_err / np.mean(sigma / variance))
    return Kinematics(n, center, center_err, sigma, sigma_err)


def _intrinsic_dispersion(velocity: np.ndarray, error: np.ndarray) -> float:
    """The sigma at which velocity / sqrt(sigma² + error²) has a dispersion of 1, or NaN.

    For equal errors this subtracts them in quadrature (Danese et al. 1980). Unlike that, it is
    not thrown by a few poor redshifts among good ones.
    """
    from scipy.optimize import brentq

    def excess(log_sigma: float) -> float:
        return float(dispersion(velocity / np.hypot(np.exp(log_sigma), error))) - 1

    low, high = np.log([_LOWEST_SIGMA_KM_S, C_KM_S])
    if excess(low) <= 0:
        return np.nan
    if not error.any():
        return float(dispersion(velocity))
    return float(np.exp(brentq(excess, low, high, xtol=1e-5)))


def weighted_mean(z: np.ndarray, z_err: np.ndarray) -> float:
    """The mean with weights 1/error², or with equal ones if any error is unknown."""
    return float(np.average(z, weights=z_err**-2.0 if np.all(z_err > 0) else None))
