"""The covered share of rings round a centre, which corrects counts for holes and edges."""

import numpy as np
from numpy import float32

from .galaxies import CoverMap
from .inner import inner

# All of these are our own choices.
#: No member is sought further than this from a centre.
REACH_ARCMIN = 15.0
#: The edges of the rings, in arcmin.
RING_EDGES = np.r_[0, np.geomspace(0.25, REACH_ARCMIN, 16)]
N_RINGS = len(RING_EDGES) - 1
_N_POINTS = 12
# Each ring is turned by about the golden angle, so that the points do not line up.
_TURNS = (np.arange(_N_POINTS) + 0.38 * np.arange(N_RINGS)[:, None]) / _N_POINTS
_RADII = np.sqrt((RING_EDGES[1:] ** 2 + RING_EDGES[:-1] ** 2) / 2)
_EAST = np.ravel(_RADII[:, None] * np.cos(2 * np.pi * _TURNS)).astype(float32)
_NORTH = np.ravel(_RADII[:, None] * np.sin(2 * np.pi * _TURNS)).astype(float32)


def empty_ring_cells() -> np.ndarray:
    return np.empty((2, len(_EAST)), np.uint16)


@inner
def fill_ring_cover(
    sky: CoverMap, east: float, north: float, cells: np.ndarray, shares: np.ndarray
) -> None:
    """The covered share of each ring round a place. `cells` is scratch space."""
    last_i, last_j = float32(sky.covered.shape[0] - 1), float32(sky.covered.shape[1] - 1)
    x, y = float32(east - sky.west_arcmin), float32(north - sky.south_arcmin)
    zero, per_arcmin = float32(0), float32(1 / sky.cell_arcmin)
    for point in range(cells.shape[1]):
        # The map's border is never covered, so it stands for all that lies beyond.
        cells[0, point] = np.int32(min(max((x + _EAST[point]) * per_arcmin, zero), last_i))
        cells[1, point] = np.int32(min(max((y + _NORTH[point]) * per_arcmin, zero), last_j))
    for ring in range(len(shares)):
        hits = 0
        for point in range(ring * _N_POINTS, (ring + 1) * _N_POINTS):
            hits += sky.covered[cells[0, point], cells[1, point]]
        shares[ring] = hits * (1 / _N_POINTS)
