"""The covered sky, from where the galaxies are and from a footprint if there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from astroclust.sky.geometry import quick_tree

if TYPE_CHECKING:
    from scipy.spatial import KDTree

__all__ = ["Coverage"]

# A gap is surely a hole in the survey once a circle that fits in it should hold this many
# galaxies. Clustering empties smaller circles by chance.
GALAXIES_IN_SMALLEST_HOLE = 17
# Within a footprint, only a gap of this many is sky whose galaxies were never imported.
_GALAXIES_IN_MISSING_SKY = 50
_HOLE_RADIUS_RANGE_ARCMIN = (0.05, 5.0)
_CELLS_PER_HOLE_RADIUS = 5
_MOST_CELLS_A_SIDE = 3000
_LARGEST_CELL_ARCMIN = 0.22
# The outermost galaxies lie inside the true edge, on average by this share of their spacing.
_EDGE_SPACINGS = 0.4
# The galaxies of a cluster, where a richness is counted, come nearer to the edge of a hole.
_HOLE_EDGE_SPACINGS = 0.1
# The distance to the neighbour of this rank measures the density round a probe galaxy.
_NEIGHBOUR = 8
# There is one probe in each square of this side, so that a dense clump has few of them.
_PROBE_ARCMIN = 1.5
# The density at the nodes of a grid of this spacing is the median of so many probes.
_NODE_ARCMIN = 3.0
_PROBES_A_NODE = 40
# A probe that would have to come from further than this counts as a usual one.
_PROBE_REACH_ARCMIN = 15.0
# Steps of 1 over the plastic number and over its square spread a share of cells evenly.
_DITHER = (0.7548776662, 0.5698402910)

#: Gives the covered share, or NaN for none, at offsets east and north in arcmin.
Share = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Coverage:
    """A map on the plane of a tile: `covered[i, j]` is the cell i steps east and j north."""

    covered: np.ndarray
    west_arcmin: float
    south_arcmin: float
    cell_arcmin: float
    #: The covered cells, with the holes as wide as they are to a cluster's dense galaxies.
    unbroken: np.ndarray

    @classmethod
    def from_galaxies(
        cls,
        east: np.ndarray,
        north: np.ndarray,
        footprint: Share | None = None,
        *,
        find_holes: bool = True,
        tree: "KDTree | None" = None,
    ) -> "Coverage":
        """All the sky that no empty circle of the smallest hole's size can reach.

        That size follows the local density of galaxies. Sky off the `footprint` is never covered.
        Without `find_holes`, the footprint is trusted to show all but the largest gaps.
        `tree` is an index of the offsets, if one is at hand.
        """
        from scipy.ndimage import label

        if len(east) < 2:
            return cls(np.zeros((1, 1), bool), 0.0, 0.0, 1.0, np.zeros((1, 1), bool))
        sure = GALAXIES_IN_SMALLEST_HOLE if find_holes else _GALAXIES_IN_MISSING_SKY
        spacing, usual = _spacing_arcmin(east, north, tree)
        margin = 1.5 * float(_hole_radius(spacing.max(), sure))
        cell = float(_hole_radius(usual, GALAXIES_IN_SMALLEST_HOLE)) / _CELLS_PER_HOLE_RADIUS
        cell = min(cell, _LARGEST_CELL_ARCMIN)
        cell = max(cell, (max(np.ptp(east), np.ptp(north)) + 2 * margin) / _MOST_CELLS_A_SIDE)
        border = int(margin / cell) + 4
        west, south = east.min() - border * cell, north.min() - border * cell
        i, j = ((east - west) / cell).astype(int), ((north - south) / cell).astype(int)
        empty = np.ones((i.max() + border + 1, j.max() + border + 1), bool)
        empty[i, j] = False
        nodes = [
            ((np.arange(n) - border) * cell / _NODE_ARCMIN).astype(int).clip(0, n_nodes - 1)
            for n, n_nodes in zip(empty.shape, spacing.shape, strict=True)
        ]

        radius = _hole_radius(spacing, sure)
        to_galaxy = _squared_distance(~empty, max(radius.max() / cell, 2))

        def squared(cells: np.ndarray) -> np.ndarray:
            """A length at each node as its square in each cell, rounded down as distances are."""
            return (cells**2).astype(to_galaxy.dtype).take(nodes[1], axis=1)[nodes[0]]

        def outside_holes(radius_arcmin: np.ndarray, edge_spacings: float) -> np.ndarray:
            radius = np.maximum(radius_arcmin / cell, 2)
            reach = np.maximum(radius - edge_spacings * spacing / cell, radius / 2)
            to_hole = _squared_distance(to_galaxy > squared(radius), reach.max())
            return (to_hole > squared(reach)) | ~empty

        covered = outside_holes(radius, _EDGE_SPACINGS if find_holes else 2 * _EDGE_SPACINGS)
        if footprint:
            i, j = np.nonzero(covered)
            share = footprint(west + (i + 0.5) * cell, south + (j + 0.5) * cell)
            # A pixel that is partly covered gets that share of its cells.
            covered[i, j] = share > (i * _DITHER[0] + j * _DITHER[1]) % 1
        if not find_holes:
            return cls(covered, west, south, cell, covered)
        gaps, _ = label(~outside_holes(radius, _HOLE_EDGE_SPACINGS))
        # The gap that holds the map's corner is the sky round the survey, and no hole.
        unbroken = covered & ((gaps == 0) | (gaps == gaps[0, 0]))
        return cls(covered, west, south, cell, unbroken)

    def contains(self, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        """Whether each position, in arcmin on the tile's plane, is covered."""
        i = np.floor((east - self.west_arcmin) / self.cell_arcmin).astype(int)
        j = np.floor((north - self.south_arcmin) / self.cell_arcmin).astype(int)
        # The map's border is never covered, so it stands for all that lies beyond.
        return self.covered[
            i.clip(0, self.covered.shape[0] - 1), j.clip(0, self.covered.shape[1] - 1)
        ]

    def fraction(
        self, east: np.ndarray, north: np.ndarray, radius_arcmin: float | np.ndarray
    ) -> np.ndarray:
        """The covered share of a circle round each position."""
        steps = np.arange(64)
        # A sunflower spiral spreads the sample points evenly.
        spiral = np.sqrt((steps + 0.5) / len(steps)) * np.exp(1j * np.pi * (3 - 5**0.5) * steps)
        offsets = np.reshape(radius_arcmin, (-1, 1)) * spiral
        inside = self.contains(east[:, None] + offsets.real, north[:, None] + offsets.imag)
        return inside.mean(axis=1)


def _squared_distance(marked: np.ndarray, reach: float) -> np.ndarray:
    """From each cell to the nearest marked one, in cells². Beyond `reach` it is only too large.

    Holes are a few cells wide, so this is many times quicker than a whole distance transform.
    """
    beyond = int(reach) + 1
    distance = (~marked).astype(np.min_scalar_type(2 * beyond**2))
    distance *= beyond**2
    for _ in range(2):
        along = distance.copy("K")
        for step in range(1, min(beyond, len(along))):
            further = distance + step**2
            np.minimum(along[step:], further[:-step], out=along[step:])
            np.minimum(along[:-step], further[step:], out=along[:-step])
        distance = along.T
    return distance


def _hole_radius(spacing_arcmin: np.ndarray | float, galaxies: float) -> np.ndarray:
    """The radius in arcmin of a circle that should hold so many galaxies."""
    return np.clip(spacing_arcmin * np.sqrt(galaxies / np.pi), *_HOLE_RADIUS_RANGE_ARCMIN)


def _spacing_arcmin(
    east: np.ndarray, north: np.ndarray, tree: "KDTree | None"
) -> tuple[np.ndarray, float]:
    """One over the root of the galaxies' density: on a grid of nodes, and its usual value."""
    tree = quick_tree(np.column_stack([east, north])) if tree is None else tree
    corner, extent = tree.mins, tree.maxes - tree.mins
    i, j = ((east - corner[0]) / _PROBE_ARCMIN, (north - corner[1]) / _PROBE_ARCMIN)
    square = i.astype(np.int64) << 32 | j.astype(np.int64)
    # Neighbours in a catalog mostly share a square, and to drop those first spares the sort.
    rows = np.flatnonzero(np.diff(square, prepend=-1))
    probes = tree.data[rows[np.unique(square[rows], return_index=True)[1]]]
    rank = min(_NEIGHBOUR, len(east) - 1)
    # In a random field, the median circle out to the neighbour of rank k would hold k - 1/3.
    spacing = tree.query(probes, [rank + 1])[0][:, 0] * np.sqrt(np.pi / (rank - 1 / 3))
    shape = (extent / _NODE_ARCMIN).astype(int) + 1
    nodes = corner + (np.indices(shape).reshape(2, -1).T + 0.5) * _NODE_ARCMIN
    usual, ranks = float(np.median(spacing)), np.arange(min(_PROBES_A_NODE, len(probes))) + 1
    near = quick_tree(probes).query(nodes, ranks, distance_upper_bound=_PROBE_REACH_ARCMIN)[1]
    return np.median(np.append(spacing, usual)[near], axis=1).reshape(shape), usual
