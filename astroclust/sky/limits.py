"""How faint a catalog's galaxies go, from place to place."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from astroclust.sky import geometry

if TYPE_CHECKING:
    from scipy.spatial import KDTree

__all__ = ["LIMIT_QUANTILE", "beyond_noise", "cut_column", "faint_limit", "faint_limit_on_plane"]

#: The quantile of the magnitudes that follows a catalog's limit. It is high, so that a cluster's
#: bright galaxies hardly move it.
LIMIT_QUANTILE = 0.9
# It is measured on so many galaxies, within this distance, or not at all on fewer than the least.
_NEIGHBOURS = 100
_REACH_ARCMIN = 12.0
_LEAST_NEIGHBOURS = 15
# Chance and clusters move the limit of `_NEIGHBOURS` galaxies by up to this.
_NOISE_MAG = 0.15
# With this share of magnitudes known, the few others are not worth an index that leaves them out.
_USABLE_SHARE = 0.99


def faint_limit(
    ra: np.ndarray, dec: np.ndarray, mag: np.ndarray, at_ra: np.ndarray, at_dec: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The magnitude at `LIMIT_QUANTILE` of the galaxies nearest to each place.

    Parameters
    ----------
    ra, dec, mag
        The galaxies. Those whose magnitude is NaN are passed over.
    at_ra, at_dec
        The places, shape (n,).

    Returns
    -------
    limit, noise
        Both of shape (n,), in magnitudes. The limit is NaN where there are too few galaxies. A
        difference smaller than the noise may be chance.
    """
    usable = np.isfinite(mag)
    tree = geometry.quick_tree(geometry.unit_vectors(ra[usable], dec[usable]))
    places = geometry.unit_vectors(at_ra, at_dec)
    return _limit(tree, mag[usable], places, float(geometry.chord(_REACH_ARCMIN)))


def faint_limit_on_plane(
    tree: "KDTree", mag: np.ndarray, east: np.ndarray, north: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`faint_limit` for galaxies whose offsets in arcmin are indexed, as in `Tile.plane_tree`."""
    usable = np.isfinite(mag)
    if usable.sum() < _USABLE_SHARE * len(mag):
        tree, mag = geometry.quick_tree(tree.data[usable]), mag[usable]
    return _limit(tree, mag, np.column_stack([east, north]), _REACH_ARCMIN)


def beyond_noise(deeper: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The part of a limit less the usual one that chance cannot explain; 0 for NaN."""
    return np.nan_to_num(deeper - deeper.clip(-noise, noise))


def cut_column(columns: Mapping[str, np.ndarray]) -> str:
    """The magnitude that a catalog was cut in: nearly all have it, and its counts end sharply."""
    known = {
        name: values[np.isfinite(values)]
        for name, values in columns.items()
        if name.startswith("mag_") and not name.endswith("_err")
    }
    usual = [name for name in known if len(known[name]) > 0.9 * max(map(len, known.values()))]
    return min(usual, key=lambda name: np.ptp(np.quantile(known[name], [0.8, 0.99])))


def _limit(
    tree: "KDTree", mag: np.ndarray, places: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    near = tree.query(places, _NEIGHBOURS, distance_upper_bound=reach)[1]
    mags = np.sort(np.append(mag, np.nan)[near], axis=1)
    count = np.isfinite(mags).sum(axis=1)
    limit = mags[np.arange(len(mags)), (LIMIT_QUANTILE * count).astype(int)]
    noise = _NOISE_MAG * np.sqrt(_NEIGHBOURS / np.maximum(count, 1))
    return np.where(count >= _LEAST_NEIGHBOURS, limit, np.nan), noise
