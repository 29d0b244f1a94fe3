"""What a halo is like: its galaxies' spread in radius and brightness, and how common it is.

Lengths are physical, in Mpc/h; `dmag` is m - m*, in magnitudes. A halo's amplitude is its number
of red satellites within `SCAN_RADIUS` that are brighter than `RICHNESS_DMAG`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from astroclust import Cosmology
from astroclust.sky.cosmology import C_KM_S

from .inner import inner

#: Richness counts galaxies down to this m - m*, which is 0.2 L* (Rykoff et al. 2014).
RICHNESS_DMAG = 1.75
#: Galaxies are used down to this m - m*. Fainter ones made the redshifts of real clusters worse.
FAINTEST_DMAG = 1.9
#: The aperture of the scan, in Mpc/h; redMaPPer's is 0.5.
SCAN_RADIUS = 0.6
#: No member is sought further from a centre than this, in arcmin.
REACH_ARCMIN = 15.0
# The NFW profile's scale radius and the radius of its flat core, in Mpc/h (Rykoff et al. 2014).
_SCALE_RADIUS = 0.15
_CORE_RADIUS = 0.1
#: The central galaxy's m - m* at an amplitude of 20, its change with ln amplitude, and its
#: scatter, in magnitudes. They are those of the redMaPPer DR8 centrals (-1.3, -0.3 and 0.45), moved
#: towards the fainter and more varied ones of X-ray groups.
CENTRAL_DMAG = -1.2
CENTRAL_TREND = -0.35
CENTRAL_SCATTER = 0.55
#: The share of haloes whose central is red and has sound photometry; from benchmarks/pooled.py.
HAS_CENTRAL = 0.7
#: The amplitudes of the sources' haloes are log-normal, with this mean and width of the logarithm.
LOG_USUAL_AMPLITUDE = np.log(18.0)
LOG_AMPLITUDE_WIDTH = 1.15
#: The slope of the haloes' cumulative counts, and their number above an amplitude of 20 in a
#: comoving (Mpc/h)³ at z = 0.4. That is twice redMaPPer's in DES (Rykoff et al. 2016), since
#: filaments look like haloes too.
ABUNDANCE_SLOPE = 2.0
_ABOVE_20 = 2e-5
#: The counts fall off exponentially beyond this amplitude.
RAREST_AMPLITUDE = 70.0
#: The source's offset from its halo's centre, in relaxed, disturbed and merging clusters: the
#: share of each, and one sigma on each axis in Mpc/h.
OFFSETS = ((0.65, 0.03), (0.25, 0.12), (0.1, 0.3))
# The clusters that X-ray and SZ surveys find are commonest between about these redshifts.
_NEARBY_Z = 0.08
_COMMONEST_Z = 0.3
# On a shallow survey the latter is this share of the redshift at which m* is at its limit.
_LIMIT_SHARE = 0.35


def mpc_per_arcmin(z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    return cosmology.kpc_per_arcmin(z) / 1000 * cosmology.h0 / 100


def volume_per_arcmin2(z: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """Comoving (Mpc/h)³ for each unit of redshift."""
    depth = C_KM_S / 100 / cosmology.expansion_rate(z)
    return (mpc_per_arcmin(z, cosmology) * (1 + z)) ** 2 * depth


def abundance(z: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """Haloes above an amplitude of 20, per arcmin² and unit of redshift."""
    return _ABOVE_20 * np.exp(-1.5 * (z - 0.4)) * volume_per_arcmin2(z, cosmology)


def source_redshifts(z: np.ndarray, z_limit: float) -> np.ndarray:
    """The prior density of a source's redshift, on a survey whose limit is m* at `z_limit`.

    The volume grows with redshift, and massive clusters grow rare: z exp(-z / 0.3) has its median
    at 0.5 and 15% past 1. Below its peak it is level down to z = 0.08. A shallow survey is used
    for nearer lists, so there the peak comes sooner.
    """
    commonest = np.clip(_LIMIT_SHARE * z_limit, _NEARBY_Z, _COMMONEST_Z)
    ratio = np.maximum(z / commonest, 1)
    return np.minimum(z / _NEARBY_Z, 1) * ratio * np.exp(1 - ratio) / (3 * commonest)


def _nfw(radius: np.ndarray) -> np.ndarray:
    x = np.maximum(radius, _CORE_RADIUS) / _SCALE_RADIUS
    x = np.where(np.abs(x - 1) < 1e-3, 1.001, x)
    # The size of the complex arccos is the arccosh that the formula has inside the scale radius.
    return (1 - np.abs(np.arccos(1 / x + 0j)) / np.sqrt(np.abs(x**2 - 1))) / (x**2 - 1)


#: The members within each of these radii, as a share of those within `SCAN_RADIUS`.
RADII = np.linspace(0, 2, 2001)
ENCLOSED = np.r_[0, np.cumsum(_nfw((RADII[1:] + RADII[:-1]) / 2) * np.pi * np.diff(RADII**2))]
_NORM = np.interp(SCAN_RADIUS, RADII, ENCLOSED)
ENCLOSED /= _NORM
# One over the profile is a parabola in radius to within 0.4%.
_FITTED = RADII[RADII >= _CORE_RADIUS]
_NFW_2, _NFW_1, _NFW_0 = np.polyfit(_FITTED, _NORM / _nfw(_FITTED), 2, w=_nfw(_FITTED)).astype("f4")


@inner
def radial(radius: Any) -> Any:
    """A projected NFW profile with a flat core, per (Mpc/h)²; it sums to 1 in `SCAN_RADIUS`."""
    r = np.maximum(radius, np.float32(_CORE_RADIUS))
    return np.float32(1) / (_NFW_0 + r * (_NFW_1 + r * _NFW_2))


@inner
def central_brightness(dmag: Any, log_amplitude: Any) -> Any:
    """The density of a central galaxy's magnitude."""
    usual = CENTRAL_DMAG + CENTRAL_TREND * (log_amplitude - np.log(20))
    return np.exp(-0.5 * ((dmag - usual) / CENTRAL_SCATTER) ** 2) / (2.5066 * CENTRAL_SCATTER)


def schechter(dmag: np.ndarray, slope: float) -> np.ndarray:
    """Galaxies per magnitude, with a weak tail for the very bright ones of merging clusters."""
    luminosity = 10 ** (-0.4 * np.maximum(dmag, -8))
    tail = 0.01 * np.exp(-0.5 * ((dmag + 1.5) / 0.7) ** 2)
    return 0.921 * luminosity ** (slope + 1) * np.exp(-luminosity) + tail


#: The luminosity function of red members has a slope of -1 (Rykoff et al. 2014).
DMAGS = np.arange(-4.475, 4, 0.05)
_RED_NORM = schechter(DMAGS, -1)[DMAGS < RICHNESS_DMAG].sum() * 0.05


def luminosity(dmag: np.ndarray) -> np.ndarray:
    """A halo's members per magnitude, which sum to 1 down to `RICHNESS_DMAG`."""
    return schechter(dmag, -1) / _RED_NORM


#: `luminosity` at `DMAGS`, for the kernels.
_LUMINOSITY = luminosity(DMAGS)


@inner
def tabulated_luminosity(dmag: float) -> float:
    place = min(max((dmag - DMAGS[0]) / 0.05, 0.0), len(DMAGS) - 1.001)
    low = int(place)
    return _LUMINOSITY[low] + (place - low) * (_LUMINOSITY[low + 1] - _LUMINOSITY[low])


def log_luminosity(dmag: np.ndarray) -> np.ndarray:
    return np.interp(dmag, DMAGS, np.log(_LUMINOSITY))
