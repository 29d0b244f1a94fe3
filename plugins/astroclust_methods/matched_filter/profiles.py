"""How a cluster's galaxies are spread in radius and brightness (Rykoff et al. 2014).

Lengths are physical, in Mpc/h; `dmag_star` is m - m*, in magnitudes.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from astroclust import Cosmology

from .inner import inner

#: Richness counts galaxies down to this m - m*, which is 0.2 L* (Rykoff et al. 2014).
FAINTEST_DMAG = 1.75
#: That cut is a ramp of this half width, so that nothing jumps with redshift (our own choice).
RAMP_MAG = 0.15
#: The aperture of the scan in redshift, in Mpc/h (our own choice; redMaPPer's is 0.5).
SCAN_RADIUS = 0.6
# The NFW profile's scale radius and the radius of its flat core, in Mpc/h (Rykoff et al. 2014).
_SCALE_RADIUS = 0.15
_CORE_RADIUS = 0.1
# No member is counted beyond this many Mpc/h (our own choice).
_LARGEST_RADIUS = 2.0
# The next three are our fit to the redMaPPer DR8 centrals, in magnitudes.
#: The central galaxy's m - m* at a richness of 20.
CENTRAL_DMAG = -1.3
#: Its change with ln richness.
CENTRAL_TREND = -0.3
#: Its scatter.
CENTRAL_SCATTER = 0.45
# The two below are our own choices.
#: The ln richness of a cluster that has not been measured yet.
LOG_USUAL_RICHNESS = np.log(12.0)
#: The scatter of its central's magnitude.
USUAL_CENTRAL_SCATTER = 0.55
# The central's offset from the gas in relaxed and in disturbed clusters, as one sigma on each
# axis in Mpc/h, and the share of clusters that are disturbed (our own choices).
_RELAXED_OFFSET = 0.03
_DISTURBED_OFFSET = 0.15
_DISTURBED_SHARE = 0.2
# The clusters that X-ray and SZ surveys find are commonest at about this redshift (our own choice).
_COMMONEST_Z = 0.3


def mpc_per_arcmin(z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    return cosmology.kpc_per_arcmin(z) / 1000 * cosmology.h0 / 100


def log_redshift_prior(z: np.ndarray) -> np.ndarray:
    """ln of how common a source's cluster is at each redshift, beside the commonest.

    The volume grows with redshift, and massive clusters grow rare: z exp(-z / 0.3) has its median
    at 0.5 and 15% past 1. It is level below its peak, since shallow lists are of nearby clusters.
    """
    ratio = np.maximum(z / _COMMONEST_Z, 1)
    return np.log(ratio) + 1 - ratio


def _nfw(radius: np.ndarray) -> np.ndarray:
    x = np.maximum(radius, _CORE_RADIUS) / _SCALE_RADIUS
    x = np.where(np.abs(x - 1) < 1e-3, 1.001, x)
    # The size of the complex arccos is the arccosh that the formula has inside the scale radius.
    return (1 - np.abs(np.arccos(1 / x + 0j)) / np.sqrt(np.abs(x**2 - 1))) / (x**2 - 1)


def enclosed(radius: ArrayLike) -> np.ndarray:
    """The members within a radius, as a share of those within `SCAN_RADIUS`."""
    return np.interp(np.asarray(radius, float), _RADII, _ENCLOSED) / _NORM


@inner
def radial(radius: Any) -> Any:
    """A projected NFW profile with a flat core, per (Mpc/h)²; it sums to 1 in `SCAN_RADIUS`."""
    r = np.maximum(radius, np.float32(_CORE_RADIUS))
    return np.float32(1) / (_NFW_0 + r * (_NFW_1 + r * _NFW_2))


@inner
def log_central_brightness(dmag_star: Any, log_richness: Any, scatter: float) -> Any:
    """ln of the central galaxy's density in magnitude."""
    expected = CENTRAL_DMAG + CENTRAL_TREND * (log_richness - np.log(20.0))
    return -0.5 * ((dmag_star - expected) / scatter) ** 2 - np.log(np.sqrt(2 * np.pi) * scatter)


def central_brightness(dmag_star: Any, log_richness: Any, scatter: float) -> Any:
    """The central galaxy's density in magnitude."""
    return np.exp(log_central_brightness(dmag_star, log_richness, scatter))


@inner
def central_offset_terms(error_arcmin: Any, scale: Any) -> tuple[Any, Any, Any, Any]:
    """The height and the rate of two Gaussians, each `height * exp(-rate * arcmin²)`."""
    relaxed = 0.5 / (error_arcmin**2 + (_RELAXED_OFFSET / scale) ** 2)
    disturbed = 0.5 / (error_arcmin**2 + (_DISTURBED_OFFSET / scale) ** 2)
    share = _DISTURBED_SHARE
    return (1 - share) * relaxed / np.pi, relaxed, share * disturbed / np.pi, disturbed


def central_offset(squared_arcmin: Any, error_arcmin: Any, scale: Any) -> Any:
    """The central's density per arcmin², at a squared distance from a position with an error."""
    near, near_rate, far, far_rate = central_offset_terms(error_arcmin, scale)
    return near * np.exp(-near_rate * squared_arcmin) + far * np.exp(-far_rate * squared_arcmin)


def schechter(dmag_star: np.ndarray) -> np.ndarray:
    """The shape of the luminosity function, of slope -1."""
    # Members brighter than a Schechter function allows do occur, as second centrals.
    bright_tail = 0.02 * np.exp(-0.5 * (np.minimum(dmag_star + 1, 0) / 0.7) ** 2)
    return np.exp(-(10 ** (-0.4 * np.maximum(dmag_star, -6)))) + bright_tail


def _cut_schechter(dmag_star: np.ndarray) -> np.ndarray:
    return schechter(dmag_star) * np.clip(
        (FAINTEST_DMAG + RAMP_MAG - dmag_star) / (2 * RAMP_MAG), 0, 1
    )


def luminosity(dmag_star: np.ndarray) -> np.ndarray:
    """The members per magnitude, which sum to 1 down to `FAINTEST_DMAG`."""
    return _cut_schechter(dmag_star) / _SCHECHTER_NORM


_RADII = np.linspace(0, 3, 3001)
_MIDDLES = (_RADII[1:] + _RADII[:-1]) / 2
_ENCLOSED = np.r_[0, np.cumsum(_nfw(_MIDDLES) * np.pi * np.diff(_RADII**2))]
_NORM = np.interp(SCAN_RADIUS, _RADII, _ENCLOSED)
# One over the profile is a parabola in radius to within 0.3%, and that form runs in SIMD lanes.
_FITTED = np.linspace(_CORE_RADIUS, _LARGEST_RADIUS, 400)
_NFW_2, _NFW_1, _NFW_0 = np.polyfit(_FITTED, _NORM / _nfw(_FITTED), 2, w=_nfw(_FITTED)).astype("f4")
_SCHECHTER_NORM = _cut_schechter(np.arange(-5, 3, 0.01)).sum() * 0.01
