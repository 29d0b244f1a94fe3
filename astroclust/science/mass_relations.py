"""Published relations from an observable to a cluster's mass, and masses at one overdensity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from astroclust.science import scaling
from astroclust.science.plasma import band_share
from astroclust.sky.cosmology import Cosmology

Observable = Literal["luminosity", "richness", "dispersion"]

#: The scatter of ln L_X at one mass (Pratt et al. 2009). It serves for eFEDS too, whose own is
#: poorly measured.
_LUMINOSITY_SCATTER = 0.41
#: The scatter of ln M at one richness (Rozo & Rykoff 2014).
_RICHNESS_MASS_SCATTER = 0.25
#: The scatter of ln sigma at one mass, between lines of sight (Saro et al. 2013).
_DISPERSION_SCATTER = 0.12
#: c = A (M h / 2e12 solar masses)^B (1 + z)^C: A, B and C of Duffy et al. (2008), for all halos.
_CONCENTRATION = {"200c": (5.71, -0.084, -0.47), "200m": (10.14, -0.081, -1.01)}
#: Enough to solve for R500c to a part in a million. Our own choice.
_ITERATIONS = 12


@dataclass(frozen=True, kw_only=True)
class MassRelation:
    """One publication's relation."""

    observable: Observable
    source: str
    #: Solar masses from the observable, the redshift and the cosmology: M500c from L_X at
    #: 0.1-2.4 keV, M200m from richness, and M200c from the velocity dispersion.
    mass_msun: Callable[[ArrayLike, ArrayLike, Cosmology], np.ndarray]
    #: The intrinsic scatter of ln M at one value of the observable.
    scatter: float


def _chiu_2022(lx_erg_s: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """L(0.5-2 keV) = 3.36e43 erg/s (M / 2e14)^(1.44 - 0.07 ln a) (E / E(0.35))² a^-0.51.

    Here a = (1 + z) / 1.35, and H0 is 70 km/s/Mpc.
    """
    h70, kt = cosmology.h0 / 70, scaling.temperature_from_luminosity(lx_erg_s, z, cosmology)
    soft = lx_erg_s * band_share(0.5, 2.0, kt) / band_share(*scaling.LUMINOSITY_BAND_KEV, kt)
    stretch = np.add(1.0, z) / 1.35
    evolution = (cosmology.expansion_rate(z) / cosmology.expansion_rate(0.35)) ** 2 * stretch**-0.51
    slope = 1.44 - 0.07 * np.log(stretch)
    return np.asarray(2e14 / h70 * (soft * h70**2 / 3.36e43 / evolution) ** (1 / slope))


def _simet_2017(richness: ArrayLike, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """M200m = 10^14.344 / h (richness / 40)^1.33, at any redshift that is known."""
    mass = 10**14.344 * 100 / cosmology.h0 * np.divide(richness, 40) ** 1.33
    return np.where(np.isnan(z), np.nan, mass)


RELATIONS = {
    "chiu2022": MassRelation(
        observable="luminosity",
        source="Chiu et al. 2022, A&A 661, A11",
        mass_msun=_chiu_2022,
        scatter=_LUMINOSITY_SCATTER / 1.44,
    ),
    "mcxc": MassRelation(
        observable="luminosity",
        source="Piffaretti et al. 2011, A&A 534, A109",
        mass_msun=scaling.m500_from_luminosity,
        scatter=_LUMINOSITY_SCATTER / 1.64,
    ),
    "mcclintock2019": MassRelation(
        observable="richness",
        source="McClintock et al. 2019, MNRAS 482, 1352",
        mass_msun=scaling.m200m_from_richness,
        scatter=_RICHNESS_MASS_SCATTER,
    ),
    "simet2017": MassRelation(
        observable="richness",
        source="Simet et al. 2017, MNRAS 466, 3103",
        mass_msun=_simet_2017,
        scatter=_RICHNESS_MASS_SCATTER,
    ),
    "evrard2008": MassRelation(
        observable="dispersion",
        source=scaling.EVRARD_2008,
        mass_msun=scaling.m200_from_dispersion,
        scatter=_DISPERSION_SCATTER * scaling.DISPERSION_SLOPE,
    ),
}
#: Those for luminosity and richness are calibrated by weak lensing.
DEFAULT_RELATIONS = {
    "luminosity": "chiu2022",
    "richness": "mcclintock2019",
    "dispersion": "evrard2008",
}


def to_m500c(
    mass_msun: ArrayLike, definition: Literal["200c", "200m"], z: ArrayLike, cosmology: Cosmology
) -> np.ndarray:
    """M500c of an NFW halo of this M200c or M200m, with the concentration of Duffy et al."""
    amplitude, mass_slope, z_slope = _CONCENTRATION[definition]
    stretch = np.add(1.0, z)
    scaled = np.multiply(mass_msun, cosmology.h0 / 100 / 2e12)
    concentration = amplitude * scaled**mass_slope * stretch**z_slope
    overdensity = np.full(np.shape(stretch), 200.0)
    if definition == "200m":
        overdensity *= cosmology.omega_m * stretch**3 / cosmology.expansion_rate(z) ** 2

    def enclosed(radius: np.ndarray | float) -> np.ndarray:
        x = concentration * radius
        return np.asarray(np.log1p(x) - x / (1 + x))

    # R500c as a share of the given radius: the mean density within it is 500 times the critical.
    radius: np.ndarray | float = 0.6
    for _ in range(_ITERATIONS):
        radius = np.cbrt(enclosed(radius) / enclosed(1.0) * overdensity / 500)
    return np.asarray(mass_msun * enclosed(radius) / enclosed(1.0))
