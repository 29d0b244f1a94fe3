"""Luminosities, masses and radii from published scaling relations. Unknown is NaN."""

import numpy as np
from numpy.typing import ArrayLike

from astroclust.science.plasma import COOLEST_KEV, HOTTEST_KEV, band_share
from astroclust.sky.cosmology import Cosmology

__all__ = [
    "DISPERSION_SLOPE",
    "EVRARD_2008",
    "HIGHEST_SIGMA_KM_S",
    "LUMINOSITY_BAND_KEV",
    "RICHNESS_SLOPE",
    "G",
    "k_correction",
    "luminosity_erg_s",
    "m200_from_dispersion",
    "m200m_from_richness",
    "m500_from_luminosity",
    "r500_kpc",
    "temperature_kev",
]

EVRARD_2008 = "Evrard et al. 2008, ApJ, 672, 122"
#: The rest-frame band of every luminosity here, and of the MCXC relation.
LUMINOSITY_BAND_KEV = (0.1, 2.4)
#: d ln M / d ln richness (McClintock et al. 2019).
RICHNESS_SLOPE = 1.356
#: d ln M / d ln sigma (Evrard et al. 2008).
DISPERSION_SLOPE = 1 / 0.3361
#: A higher dispersion is that of several structures along the line of sight.
HIGHEST_SIGMA_KM_S = 2000.0
#: The gravitational constant, in Mpc (km/s)² per solar mass (CODATA 2018, IAU 2015).
G = 4.30091727e-9
#: From the IAU's definition of the parsec.
_CM_PER_MPC = 3.0856775814913673e24
#: Halvings of the range of temperature, before a last linear step: good to 1% in a flux.
_BISECTIONS = 7


def m500_from_luminosity(lx_erg_s: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """M500c in solar masses, by the relation of MCXC (Piffaretti et al. 2011)."""
    h70 = cosmology.h0 / 70
    pivot = 1e44 * 10**0.274 * cosmology.expansion_rate(np.asarray(z, float)) ** (7 / 3) / h70**2
    return np.asarray(3e14 / h70 * np.divide(lx_erg_s, pivot) ** (1 / 1.64))


def r500_kpc(m500_msun: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """The radius inside which this mass has 500 times the critical density."""
    hubble = cosmology.h0 * cosmology.expansion_rate(z)
    return np.asarray(1000 * np.cbrt(np.multiply(m500_msun, 2 * G) / hubble**2 / 500))


def m200m_from_richness(richness: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """M200m in solar masses from a redMaPPer richness (McClintock et al. 2019)."""
    evolution = (np.add(1.0, z) / 1.35) ** -0.3
    return np.asarray(
        3.081e14 * 70 / cosmology.h0 * np.divide(richness, 40) ** RICHNESS_SLOPE * evolution
    )


def m200_from_dispersion(sigma_km_s: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """M200c in solar masses from the velocity dispersion (Evrard et al. 2008)."""
    h = cosmology.h0 / 100 * cosmology.expansion_rate(z)
    return np.asarray(1e15 / h * np.divide(sigma_km_s, 1082.9) ** DISPERSION_SLOPE)


def temperature_kev(m500_msun: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """The gas temperature of a cluster of this mass (Arnaud et al. 2005)."""
    scaled = np.multiply(m500_msun, cosmology.expansion_rate(z) * cosmology.h0 / 70)
    return np.asarray(5 * (scaled / 3.84e14) ** (1 / 1.71))


def k_correction(
    z: ArrayLike, kt_kev: ArrayLike, min_kev: ArrayLike, max_kev: ArrayLike
) -> np.ndarray:
    """The luminosity at rest-frame 0.1-2.4 keV over that which is observed in the given band."""
    stretch = np.add(1.0, z)
    observed = band_share(np.multiply(min_kev, stretch), np.multiply(max_kev, stretch), kt_kev)
    return np.asarray(band_share(*LUMINOSITY_BAND_KEV, kt_kev) / observed)


def temperature_from_luminosity(
    lx_erg_s: ArrayLike, z: ArrayLike, cosmology: Cosmology
) -> np.ndarray:
    """In keV, by way of MCXC's mass, which is on the same hydrostatic scale as Arnaud et al.'s."""
    return temperature_kev(m500_from_luminosity(lx_erg_s, z, cosmology), z, cosmology)


def luminosity_erg_s(
    flux: ArrayLike, min_kev: ArrayLike, max_kev: ArrayLike, z: ArrayLike, cosmology: Cosmology
) -> np.ndarray:
    """L_X at rest-frame 0.1-2.4 keV, from an unabsorbed flux (erg/s/cm2) in an observed band.

    The spectrum's temperature is that of the mass which the luminosity implies.
    """
    z = np.where(np.greater(z, 0), z, np.nan)
    in_band = 4 * np.pi * (cosmology.luminosity_distance_mpc(z) * _CM_PER_MPC) ** 2 * flux
    stretch = 1 + z
    emitted = np.multiply(min_kev, stretch), np.multiply(max_kev, stretch)
    return to_standard_band(in_band, *emitted, z, cosmology)


def to_standard_band(
    in_band: np.ndarray, min_kev: ArrayLike, max_kev: ArrayLike, z: ArrayLike, cosmology: Cosmology
) -> np.ndarray:
    """L_X at rest-frame 0.1-2.4 keV, from a luminosity in another rest-frame band."""

    def trial(log_kt: np.ndarray) -> np.ndarray:
        """The trial temperature, and how much hotter the mass that it leads to would be."""
        lx = in_band * k_correction(0, np.exp(log_kt), min_kev, max_kev)
        kt = temperature_from_luminosity(lx, z, cosmology)
        return np.stack([log_kt, np.log(np.clip(kt, COOLEST_KEV, HOTTEST_KEV)) - log_kt])

    # Plain iteration swings, where lines or a hard band make K depend steeply on temperature.
    low, high = (trial(np.full(in_band.shape, np.log(kt))) for kt in (COOLEST_KEV, HOTTEST_KEV))
    for _ in range(_BISECTIONS):
        middle = trial((low[0] + high[0]) / 2)
        low, high = np.where(middle[1] > 0, [middle, high], [low, middle])
    log_kt = low[0] + (high[0] - low[0]) * low[1] / np.maximum(low[1] - high[1], 1e-12)
    return np.asarray(in_band * k_correction(0, np.exp(log_kt), min_kev, max_kev))
