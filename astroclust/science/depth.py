"""How deep the photometry is at a place."""

import numpy as np

from astroclust.field import Tile
from astroclust.photometry import reference_band
from astroclust.sky.geometry import quick_tree

#: In mag: 2.5 / ln 10, over a signal-to-noise ratio of 10.
_ERROR_AT_10_SIGMA = 0.1086
#: The faint galaxies whose median gives the depth: enough to be steady, few enough to be local.
_NEIGHBOURS = 32


def local_depth_mag(tile: Tile, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The magnitude measured to 10 sigma in the reference band; NaN without errors.

    It is read from the survey's depth map if there is one. Otherwise, faint galaxies' errors are
    sky noise, so each one's error tells the depth where it lies.
    """
    if tile.depth_map:
        return tile.mapped_depth_mag(east, north)
    name = f"mag_{reference_band(tile.columns)}"
    unknown = np.full(len(east), np.nan)
    if f"{name}_err" not in tile.columns:
        return unknown
    mag, error = tile.columns[name], tile.columns[f"{name}_err"]
    usable = np.isfinite(mag) & (error > 0)
    if not usable.any():
        return unknown
    faint = np.flatnonzero(usable & (mag >= np.median(mag[usable])))
    tree = quick_tree(tile.plane_tree.data.take(faint, axis=0))
    count = min(_NEIGHBOURS, len(faint))
    _, nearest = tree.query(np.column_stack([east, north]), count, workers=tile.threads)
    rows = faint[np.reshape(nearest, (len(east), count))]
    return np.median(mag[rows] - 2.5 * np.log10(error[rows] / _ERROR_AT_10_SIGMA), axis=1)
