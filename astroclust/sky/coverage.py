"""The covered sky, worked out from where the galaxies are."""

from dataclasses import dataclass

import numpy as np

__all__ = ["Coverage"]

# All these constants are our own choices.
# A gap is a hole in the survey once a circle that fits in it should hold this many galaxies.
# Clustering empties smaller circles by chance.
GALAXIES_IN_SMALLEST_HOLE = 14
_LARGEST_HOLE_RADIUS_ARCMIN = 5.0
_CELLS_PER_HOLE_RADIUS = 4
_MOST_CELLS_A_SIDE = 3000
# The distance to the neighbour of this rank measures the density of galaxies.
_NEIGHBOUR = 8


@dataclass(frozen=True, eq=False)
class Coverage:
    """A map on the plane of a tile: `covered[i, j]` is the cell i steps east and j north."""

    covered: np.ndarray
    west_arcmin: float
    south_arcmin: float
    cell_arcmin: float

    @classmethod
    def from_galaxies(cls, east: np.ndarray, north: np.ndarray) -> "Coverage":
        """All the sky that no empty circle of the smallest hole's size can reach."""
        from scipy.ndimage import distance_transform_edt

        if len(east) < 2:
            return cls(np.zeros((1, 1), bool), 0.0, 0.0, 1.0)
        radius = _hole_radius_arcmin(np.column_stack([east, north]))
        extent = max(np.ptp(east), np.ptp(north)) + 4 * radius
        cell = max(radius / _CELLS_PER_HOLE_RADIUS, extent / _MOST_CELLS_A_SIDE)
        radius = max(radius, 2 * cell)
        west, south = east.min() - 2 * radius, north.min() - 2 * radius
        i, j = ((east - west) / cell).astype(int), ((north - south) / cell).astype(int)
        border = int(2 * radius / cell) + 1
        empty = np.ones((i.max() + border, j.max() + border), bool)
        empty[i, j] = False
        near_galaxy = distance_transform_edt(empty) <= radius / cell
        return cls(distance_transform_edt(near_galaxy) > radius / cell, west, south, cell)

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


def _hole_radius_arcmin(points: np.ndarray) -> float:
    from scipy.spatial import KDTree

    rank = min(_NEIGHBOUR, len(points) - 1)
    probes = points[:: max(1, len(points) // 2000)]
    distance, _ = KDTree(points, balanced_tree=False, compact_nodes=False).query(probes, [rank + 1])
    # Galaxies sit in crowds, so the sparser among them show the density of the open field.
    radius = np.quantile(distance, 0.75) * np.sqrt(GALAXIES_IN_SMALLEST_HOLE / rank)
    return float(np.clip(radius, 0.05, _LARGEST_HOLE_RADIUS_ARCMIN))
