"""How deep the photometry is at a place."""

import numpy as np

from astroclust.field import Tile
from astroclust.photometry import reference_band

#: In mag: 2.5 / ln 10, over a signal-to-noise ratio of 10.
_ERROR_AT_10_SIGMA = 0.1086
#: The faint galaxies whose median gives the depth. Our own choice.
_NEIGHBOURS = 32


def local_depth_mag(tile: Tile, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The magnitude measured to 10 sigma in the reference band; NaN without errors.

    It is read from the survey's depth map if there is one. Otherwise, faint galaxies' errors are
    sky noise, so each one's error tells the depth where it lies.
    """
    from scipy.spatial import KDTree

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
    faint = usable & (mag >= np.median(mag[usable]))
    depth = mag[faint] - 2.5 * np.log10(error[faint] / _ERROR_AT_10_SIGMA)
    tree = KDTree(np.column_stack(tile.offsets_arcmin)[faint], balanced_tree=False)
    count = min(_NEIGHBOURS, len(depth))
    _, nearest = tree.query(np.column_stack([east, north]), count, workers=tile.threads)
    return np.median(depth[np.reshape(nearest, (len(east), count))], axis=1)
