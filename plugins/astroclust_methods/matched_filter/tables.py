"""Everything that the kernels look up, worked out once for a survey."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from astroclust import Cosmology
from astroclust.colors import REDSHIFTS, ColorModel, at_redshift

from . import likelihood, profiles
from .background import COLOR_MAGS, MAGS, Background
from .rings import RING_EDGES

# All of these are our own choices.
#: The spacing of the scanned redshifts, in ln(1 + z). At z = 0.25 it is redMaPPer's 0.005.
LOG_Z_STEP = 0.004
# The coarse scan's spacing, in steps. The least is about the redshift error of one red galaxy, so
# only a peak of several galaxies is narrower, and that shows at the nodes beside it.
_COARSE_STEPS = (3, 6)
#: The local limit may lie this far from the survey's, in magnitudes.
LIMIT_SHIFTS = np.linspace(-4, 4, 161)
# The survey must reach this m - m* for a sound result, and this for any.
_SOUND_DMAG = 0.5
_LEAST_DMAG = -0.5


class Tables(NamedTuple):
    z: np.ndarray
    #: Whether a step is one of the coarse scan.
    is_node: np.ndarray
    m_star: np.ndarray
    #: Mpc/h per arcmin.
    scale: np.ndarray
    #: Packed populations (see `likelihood.populations`): one at each z, and those of the field.
    satellites: np.ndarray
    centrals: np.ndarray
    field: np.ndarray
    field_weights: np.ndarray
    field_counts: np.ndarray
    #: Blue members per red one, over the field's p(z): by colour magnitude and redshift.
    blue: np.ndarray
    #: The share of the scan aperture's members in each ring, by redshift.
    ring_shares: np.ndarray
    #: By limit shift and redshift, the share that the survey sees: of the red members; of all
    #: the members, per red one; and of the centrals.
    red_seen: np.ndarray
    all_seen: np.ndarray
    central_seen: np.ndarray


def scanned_redshifts(z_min: float, z_max: float) -> np.ndarray:
    """From z_min to the step nearest to z_max, which is put exactly there."""
    count = round(np.log((1 + z_max) / (1 + z_min)) / LOG_Z_STEP)
    return np.append(z_min + (1 + z_min) * np.expm1(LOG_Z_STEP * np.arange(count)), z_max)


def make_tables(
    model: ColorModel,
    background: Background,
    z: np.ndarray,
    cosmology: Cosmology,
    blue_share: float,
) -> Tables:
    m_star, scale = model.m_star(z), profiles.mpc_per_arcmin(z, cosmology)
    dmag_star = MAGS[:, None] - m_star
    complete = np.array([np.interp(MAGS - s, MAGS, background.completeness) for s in LIMIT_SHIFTS])
    red = profiles.luminosity(dmag_star)
    red /= red.sum(axis=0)
    # Clusters were bluer in the past.
    blue_per_red = blue_share * (1 + 2 * z)
    has_photo_z = np.interp(MAGS, COLOR_MAGS, background.photo_z_share)
    brighter = ndtr((dmag_star - profiles.CENTRAL_DMAG) / profiles.CENTRAL_SCATTER)
    ring_radii = np.minimum(scale[:, None] * RING_EDGES, profiles.SCAN_RADIUS)
    red_seen = complete @ red
    satellites = likelihood.satellites(model, z)
    tables = {
        "z": z,
        "m_star": m_star,
        "scale": scale,
        "satellites": satellites,
        "centrals": likelihood.centrals(model, z),
        "field": background.populations,
        "field_weights": background.weights,
        "field_counts": background.counts,
        "blue": blue_per_red / at_redshift(z, background.blue_redshifts.T).T,
        "ring_shares": np.diff(profiles.enclosed(ring_radii)),
        "red_seen": red_seen,
        "all_seen": red_seen + complete * has_photo_z @ red * blue_per_red,
        "central_seen": complete[:, 1:] @ np.diff(brighter, axis=0),
    }
    single = {name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}
    return Tables(is_node=_coarse_nodes(satellites), **single)


def _coarse_nodes(satellites: np.ndarray) -> np.ndarray:
    """Both ends, and steps between that lie further apart where colours say little of redshift."""
    means, _, scatter = likelihood.unpack(satellites)
    slope = np.gradient(means, axis=0)
    information = np.sum(slope * np.linalg.solve(scatter, slope[..., None])[..., 0], axis=1)
    spacing = np.clip(0.5 / np.sqrt(information + 1e-9), *_COARSE_STEPS).astype(int)
    is_node, step = np.zeros(len(means), bool), 0
    while step < len(means):
        is_node[step] = True
        step += spacing[step : step + spacing[step]].min()
    is_node[-1] = True
    return is_node


def depth_limits(
    model: ColorModel, background: Background, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each limit shift, the last redshift with sound data and the last with any."""
    limit = MAGS[np.sum(background.completeness >= 0.5) - 1] + LIMIT_SHIFTS[shift]
    z = REDSHIFTS
    m_star = np.maximum.accumulate(model.m_star(z))
    return (
        np.interp(limit - _SOUND_DMAG, m_star, z),
        np.interp(limit - _LEAST_DMAG, m_star, z),
    )
