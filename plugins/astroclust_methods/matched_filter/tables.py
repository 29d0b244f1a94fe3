"""Everything that the kernels look up, worked out once for a survey."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from astroclust import Cosmology
from astroclust.colors import ColorModel, at_redshift

from . import likelihood, profiles
from .background import COLOR_MAGS, MAGS, Background

Z_STEP = 0.005
REACH_ARCMIN = 15.0
#: Coverage is sampled on these rings round a centre.
RING_EDGES = np.r_[0, np.geomspace(0.25, REACH_ARCMIN, 16)]
RING_POINTS = 12
#: The local limit may lie this far from the survey's, in magnitudes.
LIMIT_SHIFTS = np.linspace(-4, 4, 161)
#: The radial table runs over the squared radius, and the luminosity table over dmag_star.
LARGEST_RADIUS, RADIAL_STEPS = 2.0, 16_384
BRIGHTEST_DMAG, DMAG_STEP = -5.0, 0.01
# The survey must reach m* + 0.5 for a sound result, and m* - 0.5 for any.
_SOUND_DMAG, _LEAST_DMAG = 0.5, -0.5


class Tables(NamedTuple):
    z: np.ndarray
    m_star: np.ndarray
    #: Mpc/h per arcmin.
    scale: np.ndarray
    satellites: np.ndarray
    centrals: np.ndarray
    field: np.ndarray
    field_weights: np.ndarray
    field_counts: np.ndarray
    #: Blue members per red one, over the field's p(z): by colour magnitude and redshift.
    blue: np.ndarray
    radial: np.ndarray
    luminosity: np.ndarray
    #: The profile's running sum, in steps of 0.001 Mpc/h.
    enclosed: np.ndarray
    ring_edges: np.ndarray
    #: The sample points of the rings, shape (rings, points, 2).
    ring_points: np.ndarray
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
    turns = (np.arange(RING_POINTS) + 0.38 * np.arange(len(radius))[:, None]) / RING_POINTS
    points = radius[:, None] * np.exp(2j * np.pi * turns)
    ring_radii = np.minimum(scale[:, None] * RING_EDGES, profiles.SCAN_RADIUS)
    squared = (np.arange(RADIAL_STEPS) + 0.5) / RADIAL_STEPS * LARGEST_RADIUS**2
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
        enclosed=profiles.enclosed(np.arange(3000) / 1000),
        ring_edges=RING_EDGES,
        ring_points=np.stack([points.real, points.imag], axis=-1),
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
    z = np.linspace(0.02, 1.2, 237)
    m_star = np.maximum.accumulate(model.m_star(z))
    return (
        np.interp(limit - _SOUND_DMAG, m_star, z),
        np.interp(limit - _LEAST_DMAG, m_star, z),
    )
