"""Published relations between a cluster's mass and an observable, and the mass that they imply."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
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
#: Enough to solve for R500c to a part in a million.
_ITERATIONS = 12

TINKER_2008 = "Tinker et al. 2008, ApJ, 688, 709"
#: Where the mass function is tabulated: redshift, and ln M500c in solar masses / h.
_Z = np.linspace(0, 3, 31)
_LN_MASS = np.linspace(np.log(1e10), np.log(3e16), 150)
#: Where a posterior is summed, in sigma of the likelihood. The mass function moves it down.
_SIGMAS = np.arange(-9, 4.1, 0.5)
_COLOSSUS = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class MassRelation:
    """One publication's relation."""

    observable: Observable
    source: str
    #: Solar masses from the observable, the redshift and the cosmology: M500c from L_X at
    #: 0.1-2.4 keV, M200m from richness, and M200c from the velocity dispersion.
    mass_msun: Callable[[ArrayLike, ArrayLike, Cosmology], np.ndarray]
    #: The intrinsic scatter, in ln M.
    scatter: float
    #: True if it was fitted as the observable at a given mass. `mass_msun` is then its inverse,
    #: which is only the peak of a likelihood: see `posterior`.
    is_inverted: bool = False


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
        is_inverted=True,
    ),
    # An orthogonal fit to hydrostatic masses, which that catalog takes as its definition of mass.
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
        is_inverted=True,
    ),
}
#: Those for luminosity and richness are calibrated by weak lensing.
DEFAULT_RELATIONS = {
    "luminosity": "chiu2022",
    "richness": "mcclintock2019",
    "dispersion": "evrard2008",
}


def posterior(
    m500_msun: np.ndarray, width: np.ndarray, z: np.ndarray, cosmology: Cosmology
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh a log-normal likelihood of M500c by the halo mass function.

    Light haloes outnumber heavy ones, so more scatter up to an observed value than down to it.

    Parameters
    ----------
    m500_msun, width, z
        The likelihood's peak, its sigma in ln M, and the redshift: shape (n,), NaN for unknown.

    Returns
    -------
    m500_msun, width
        The exponential of the posterior mean of ln M, and the standard deviation of ln M.
    """
    from scipy.ndimage import map_coordinates

    rows = np.isfinite(m500_msun * width * z)
    mean, spread = np.full((2, len(z)), np.nan)
    if rows.any():
        ln_mass = np.log(m500_msun[rows, None] * cosmology.h0 / 100) + width[rows, None] * _SIGMAS
        place = np.broadcast_arrays(
            z[rows, None] / _Z[1], (ln_mass - _LN_MASS[0]) / (_LN_MASS[1] - _LN_MASS[0])
        )
        ln_weight = map_coordinates(_ln_abundance(), place, order=1, mode="nearest")
        ln_weight -= _SIGMAS**2 / 2
        weight = np.exp(ln_weight - ln_weight.max(axis=1, keepdims=True))
        weight /= weight.sum(axis=1, keepdims=True)
        mean[rows] = np.sum(weight * _SIGMAS, axis=1)
        spread[rows] = np.sqrt(np.sum(weight * (_SIGMAS - mean[rows, None]) ** 2, axis=1))
    return m500_msun * np.exp(mean * width), spread * width


@cache
def _ln_abundance() -> np.ndarray:
    """ln dn / d ln M500c over `_Z` and `_LN_MASS`.

    It is that of Planck 2018 for every run, whose own H0 and Omega_m only set its distances.
    """
    from colossus.cosmology import cosmology
    from colossus.lss.mass_function import massFunction

    # Colossus works in one global cosmology, which may be the user's, and would cache in $HOME.
    planck = cosmology.Cosmology("planck18", **cosmology.cosmologies["planck18"], persistence="")
    with _COLOSSUS:
        users = cosmology.current_cosmo
        cosmology.setCurrent(planck)
        try:
            counts = [
                massFunction(np.exp(_LN_MASS), z, mdef="500c", model="tinker08", q_out="dndlnM")
                for z in _Z
            ]
        finally:
            cosmology.setCurrent(users)
    return np.asarray(np.log(counts))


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
