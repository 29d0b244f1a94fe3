"""Everything that the kernels look up, worked out once for a survey."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from astroclust import Cosmology
from astroclust.colors import REDSHIFTS, ColorModel, at_redshift

from . import likelihood, profiles
from .background import COLOR_MAGS, MAGS, Background

#: The spacing of the scanned redshifts, as in redMaPPer (Rykoff et al. 2014).
Z_STEP = 0.005
# The rest are our own choices.
#: No member is sought further than this from a centre.
REACH_ARCMIN = 15.0
#: Coverage is sampled on rings round a centre: their edges in arcmin, and the points on each.
RING_EDGES = np.r_[0, np.geomspace(0.25, REACH_ARCMIN, 16)]
RING_POINTS = 12
#: The local limit may lie this far from the survey's, in magnitudes.
LIMIT_SHIFTS = np.linspace(-4, 4, 161)
# The radial table runs over the squared radius, out to this many Mpc/h.
_LARGEST_RADIUS = 2.0
_RADIAL_STEPS = 16_384
#: Entries of `Tables.radial` per (Mpc/h)².
RADIAL_INDEX = _RADIAL_STEPS / _LARGEST_RADIUS**2
#: Entries of `Tables.enclosed` per Mpc/h.
ENCLOSED_INDEX = 1000
#: The luminosity table starts at this m - m*, and has this step in magnitudes.
BRIGHTEST_DMAG = -5.0
DMAG_STEP = 0.01
# The survey must reach this m - m* for a sound result, and this for any.
_SOUND_DMAG = 0.5
_LEAST_DMAG = -0.5


class Tables(NamedTuple):
    z: np.ndarray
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
    radial: np.ndarray
    luminosity: np.ndarray
    #: The radial profile's running sum.
    enclosed: np.ndarray
    ring_edges: np.ndarray
    #: The sample points of the rings, in arcmin: shape (rings, points).
    ring_east: np.ndarray
    ring_north: np.ndarray
    #: The share of the scan aperture's members in each ring, by redshift.
    ring_shares: np.ndarray
    #: By limit shift and redshift, the share that the survey sees: of the red members; of all
    #: the members, per red one; and of the centrals.
    red_seen: np.ndarray
    all_seen: np.ndarray
    central_seen: np.ndarray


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
    radius = np.sqrt((RING_EDGES[1:] ** 2 + RING_EDGES[:-1] ** 2) / 2)
    # Each ring is turned by about the golden angle, so that the points do not line up.
    turns = (np.arange(RING_POINTS) + 0.38 * np.arange(len(radius))[:, None]) / RING_POINTS
    points = radius[:, None] * np.exp(2j * np.pi * turns)
    ring_radii = np.minimum(scale[:, None] * RING_EDGES, profiles.SCAN_RADIUS)
    squared = (np.arange(_RADIAL_STEPS) + 0.5) / RADIAL_INDEX
    tables = Tables(
        z=z,
        m_star=m_star,
        scale=scale,
        satellites=likelihood.satellites(model, z),
        centrals=likelihood.centrals(model, z),
        field=background.populations,
        field_weights=background.weights,
        field_counts=background.counts,
        blue=blue_per_red / at_redshift(z, background.blue_redshifts.T).T,
        radial=profiles.radial(np.sqrt(squared)),
        luminosity=profiles.luminosity(BRIGHTEST_DMAG + DMAG_STEP * (np.arange(800) + 0.5)),
        enclosed=profiles.enclosed(np.arange(3 * ENCLOSED_INDEX) / ENCLOSED_INDEX),
        ring_edges=RING_EDGES,
        ring_east=points.real,
        ring_north=points.imag,
        ring_shares=np.diff(profiles.enclosed(ring_radii)),
        red_seen=complete @ red,
        all_seen=complete @ red + complete * has_photo_z @ red * blue_per_red,
        central_seen=complete[:, 1:] @ np.diff(brighter, axis=0),
    )
    return Tables(*(np.ascontiguousarray(table, np.float32) for table in tables))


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
