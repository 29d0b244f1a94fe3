"""The X-ray spectrum of a cluster's gas, coarse enough for K-corrections."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

# Gas temperatures from groups to the hottest mergers; the bands set apart the iron lines.
COOLEST_KEV = 0.5
HOTTEST_KEV = 25.0
BAND_EDGES_KEV = (0.05, 0.2, 0.5, 0.7, 0.85, 1.0, 1.2, 1.5, 2.4, 6.0, 7.0, 100.0)
TEMPERATURES_KEV = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0, 8.5)
# By temperature and band, the factor by which metals at 0.45 of the Sun's raise the emission of
# hydrogen and helium. Fitted to CHIANTI spectra by scripts/fit_plasma.py.
_METALS = (
    (1.63, 1.68, 2.95, 18.80, 9.49, 7.93, 4.87, 3.93, 4.17, 3.99, 4.24),
    (1.82, 1.42, 1.86, 10.58, 11.36, 5.66, 3.39, 2.83, 2.80, 2.73, 2.77),
    (2.15, 1.24, 1.43, 3.01, 7.48, 4.98, 2.58, 2.08, 2.08, 2.48, 2.06),
    (1.76, 1.14, 1.26, 1.27, 2.12, 3.48, 1.80, 1.63, 1.67, 2.65, 1.75),
    (1.33, 1.09, 1.17, 1.14, 1.21, 2.05, 1.38, 1.34, 1.39, 2.30, 1.51),
    (1.15, 1.07, 1.12, 1.10, 1.10, 1.49, 1.20, 1.19, 1.22, 1.93, 1.33),
    (1.08, 1.05, 1.08, 1.07, 1.07, 1.21, 1.11, 1.11, 1.13, 1.61, 1.22),
    (1.04, 1.04, 1.06, 1.05, 1.05, 1.09, 1.07, 1.07, 1.09, 1.35, 1.15),
)
_LOG_KT = np.linspace(np.log(COOLEST_KEV), np.log(HOTTEST_KEV), 120)
_LOG_E = np.linspace(np.log(BAND_EDGES_KEV[0]), np.log(BAND_EDGES_KEV[-1]), 1200)


def bremsstrahlung(min_kev: ArrayLike, max_kev: ArrayLike, kt_kev: ArrayLike) -> np.ndarray:
    """The integral of exp(-x) g(x) over a band, where x = E / kT and g is Born's Gaunt factor."""
    from scipy.special import k0, k1

    def integral(energy_kev: ArrayLike) -> np.ndarray:
        u = np.divide(energy_kev, kt_kev) / 2
        return np.asarray(2 * np.sqrt(3) / np.pi * u * np.exp(-u) * (k0(u) - k1(u)))

    return np.asarray(integral(max_kev) - integral(min_kev))


def band_share(min_kev: ArrayLike, max_kev: ArrayLike, kt_kev: ArrayLike) -> np.ndarray:
    """The share of the emitted energy in a rest-frame band. kT is held within 0.5-25 keV."""
    from scipy.ndimage import map_coordinates

    def above(energy_kev: ArrayLike) -> np.ndarray:
        place = np.broadcast_arrays(
            *(
                (np.log(value) - grid[0]) / (grid[1] - grid[0])
                for value, grid in ((kt_kev, _LOG_KT), (energy_kev, _LOG_E))
            )
        )
        known = [np.nan_to_num(axis).ravel() for axis in place]
        share = map_coordinates(_share_above(), known, order=1, mode="nearest")
        return np.where(np.isnan(place[0] + place[1]), np.nan, share.reshape(place[0].shape))

    return np.asarray(above(min_kev) - above(max_kev))


@cache
def _share_above() -> np.ndarray:
    """On the grid of temperature and energy."""
    edges = np.exp(_LOG_E)
    metals = [np.interp(_LOG_KT, np.log(TEMPERATURES_KEV), f) for f in np.log(_METALS).T]
    band = np.searchsorted(BAND_EDGES_KEV, np.sqrt(edges[:-1] * edges[1:])) - 1
    emitted = np.exp(metals).T[:, band] * bremsstrahlung(
        edges[:-1], edges[1:], np.exp(_LOG_KT)[:, None]
    )
    above = np.pad(np.cumsum(emitted[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    return np.asarray(above / above[:, :1])
