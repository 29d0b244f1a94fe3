"""The true galaxies of the clusters that `completeness` injects. See docs/completeness.md."""

import numpy as np

from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift
from astroclust.columns import Columns
from astroclust.simulation.populations import RICHNESS_LIMIT_MAG
from astroclust.sky.cosmology import Cosmology

# In Mpc/h: the projected NFW profile's scale radius and flat core (Rykoff et al. 2014).
_SCALE_RADIUS = 0.15
_CORE_RADIUS = 0.1
# The central's m - m* at a richness of 20, its change with ln richness, and its scatter, in mag:
# our fit to the redMaPPer DR8 centrals.
_CENTRAL_DMAG = -1.3
_CENTRAL_TREND = -0.3
_CENTRAL_SCATTER = 0.45
#: Members reach this many richness radii.
EXTENT = 1.25
# The range of the satellites' m - m*.
_DMAGS = np.linspace(-2.5, 4, 131)
# Blue members for each red one at z = 0, the growth of that with z, and their colours' scatter.
_BLUE_RATIO = 0.15
_BLUE_RATIO_PER_Z = 0.5
_BLUE_SCATTER_MAG = 0.1
_RADII = np.linspace(0, 2.5, 1001)


def richness_radius(richness: np.ndarray) -> np.ndarray:
    """In Mpc/h, the radius within which richness is counted (Rykoff et al. 2014)."""
    return (richness / 100) ** 0.2


def arcmin_per_mpc_h(z: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    return 1000 / (cosmology.h0 / 100) / cosmology.kpc_per_arcmin(z)


def radius_arcmin(z: np.ndarray, richness: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    return richness_radius(richness) * arcmin_per_mpc_h(z, cosmology)


def _enclosed() -> np.ndarray:
    """The members within each of `_RADII`, in any unit."""
    x = np.maximum(_RADII[1:] - _RADII[1] / 2, _CORE_RADIUS) / _SCALE_RADIUS
    surface = (1 - np.abs(np.arccos(1 / x + 0j)) / np.sqrt(np.abs(x**2 - 1))) / (x**2 - 1)
    return np.append(0, np.cumsum(surface * np.diff(_RADII**2)))


def _brighter() -> np.ndarray:
    """The members brighter than each of `_DMAGS`, for each one that richness counts."""
    schechter = np.exp(-(10 ** (-0.4 * _DMAGS)))
    counts = np.cumsum(schechter) - schechter / 2
    return counts / np.interp(RICHNESS_LIMIT_MAG, _DMAGS, counts)


def draw_members(
    rng: np.random.Generator,
    z: np.ndarray,
    richness: np.ndarray,
    model: ColorModel,
    faintest_mag: float,
) -> Columns:
    """The galaxies of clusters of these redshifts and richnesses, down to `faintest_mag`.

    Returns
    -------
    dict
        `cluster`, an index; `offset`, east + i north in Mpc/h; and `mags`, the total magnitudes
        in the model's bands, shape (n, bands). Each cluster has exactly `richness` red galaxies,
        its central included, within the radius and luminosity that richness counts.
    """
    n, enclosed, brighter = len(z), _enclosed(), _brighter()
    inside, whole = (
        np.interp(k * richness_radius(richness), _RADII, enclosed) for k in (1, EXTENT)
    )
    counted = np.rint(richness).astype(int) - 1
    expected = counted * brighter[-1] * whole / inside
    blue = expected * (_BLUE_RATIO + _BLUE_RATIO_PER_Z * z)
    counts = [np.ones(n, int), counted, rng.poisson(expected), rng.poisson(blue)]
    kind, cluster = np.divmod(np.repeat(np.arange(4 * n), np.ravel(counts)), n)
    is_central, is_counted, is_other_red, is_blue = kind == np.arange(4)[:, None]
    in_radius = rng.uniform(0, np.where(is_counted, inside[cluster], whole[cluster]))
    in_mag = rng.uniform(0, np.where(is_counted, 1, brighter[-1]))
    dmag = np.interp(in_mag, brighter, _DMAGS)
    usual = _CENTRAL_DMAG + _CENTRAL_TREND * np.log(richness / 20)
    dmag[is_central] = rng.normal(usual, _CENTRAL_SCATTER)
    radius = np.where(is_central, 0, np.interp(in_radius, enclosed, _RADII))
    mag = model.m_star(z)[cluster] + dmag
    # The other red galaxies only fill in what lies beyond the radius or luminosity counted.
    kept = (mag < faintest_mag) & ~(is_other_red & (in_radius < inside[cluster]) & (in_mag < 1))
    cluster, mag = cluster[kept], mag[kept]
    colors = _colors(rng, model, z, cluster, mag, is_central[kept], is_blue[kept])
    return {
        "cluster": cluster,
        "offset": radius[kept] * np.exp(2j * np.pi * rng.random(len(mag))),
        "mags": mag[:, None] + colors @ model.band_offsets().T,
    }


def _colors(
    rng: np.random.Generator,
    model: ColorModel,
    z: np.ndarray,
    cluster: np.ndarray,
    mag: np.ndarray,
    is_central: np.ndarray,
    is_blue: np.ndarray,
) -> np.ndarray:
    colors = model.colors(z[cluster], mag)
    colors[is_central] = at_redshift(z[cluster[is_central]], model.central_means)
    normal = rng.standard_normal(colors.shape)
    student = normal * np.sqrt(STUDENT_T_DOF / rng.chisquare(STUDENT_T_DOF, (len(mag), 1)))
    for rows, scales in ((~is_central, model.covariances), (is_central, model.central_covariances)):
        roots = np.linalg.cholesky(at_redshift(z, scales))
        colors[rows] += np.einsum("nij,nj->ni", roots[cluster[rows]], student[rows])
    colors[is_blue] = at_redshift(z[cluster[is_blue]], model.blue_means)
    colors[is_blue] += _BLUE_SCATTER_MAG * normal[is_blue]
    shared = at_redshift(z, model.offset_scatters).reshape(len(z), -1)
    return colors + (shared * rng.standard_normal((len(z), colors.shape[1])))[cluster]
