"""How deep the photometry is at a place."""

import numpy as np

from astroclust.field import Tile
from astroclust.photometry import reference_band
from astroclust.sky import geometry

#: In mag: 2.5 / ln 10, over a signal-to-noise ratio of 10.
_ERROR_AT_10_SIGMA = 0.1086
#: The faint galaxies whose median gives the depth. Our own choice.
_NEIGHBOURS = 32
#: A map is averaged over a place and six points this far round it. Our own choice.
_AVERAGED_ARCMIN = 1.0


def local_depth_mag(tile: Tile, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The magnitude measured to 10 sigma in the reference band; NaN without errors.

    It is read from the survey's depth map if there is one. Otherwise, faint galaxies' errors are
    sky noise, so each one's error tells the depth where it lies.
    """
    from scipy.spatial import KDTree

    if tile.depth_map:
        return mapped_depth_mag(tile, east, north)
    name = f"mag_{reference_band(tile.columns)}"
    unknown = np.full(len(east), np.nan)
    if f"{name}_err" not in tile.columns:
        return unknown
    mag, error = tile.columns[name], tile.columns[f"{name}_err"]
    usable = np.isfinite(mag) & (error > 0)
    if not usable.any():
        return unknown
    faint = usable & (mag >= np.median(mag[usable]))
    depth = mag[faint] - 2.5 * np.log10(error[faint] / _ERROR_AT_10_SIGMA)
    tree = KDTree(np.column_stack(tile.offsets_arcmin)[faint], balanced_tree=False)
    count = min(_NEIGHBOURS, len(depth))
    _, nearest = tree.query(np.column_stack([east, north]), count, workers=tile.threads)
    return np.median(depth[np.reshape(nearest, (len(east), count))], axis=1)


def mapped_depth_mag(tile: Tile, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The mean of the tile's depth map round each place; NaN where it has no value there."""
    if tile.depth_map is None:
        return np.full(len(east), np.nan)
    around = _AVERAGED_ARCMIN * np.r_[0, np.exp(2j * np.pi * np.arange(6) / 6)]
    points = ((east + 1j * north)[:, None] + around).ravel()
    depth = tile.depth_map.at(*geometry.from_plane(points.real, points.imag, tile.ra, tile.dec))
    return np.ma.masked_invalid(depth.reshape(-1, len(around))).mean(axis=1).filled(np.nan)
