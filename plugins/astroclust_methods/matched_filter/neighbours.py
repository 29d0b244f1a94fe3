"""The places that are scanned, and the galaxies near each."""

from typing import NamedTuple

import numpy as np

from astroclust import kernel

from .galaxies import CELL_ARCMIN, SORTING_MAG, Cells
from .profiles import FAINTEST_DMAG, RAMP_MAG
from .rings import REACH_ARCMIN
from .tables import Tables

# All of these are our own choices.
# A batch of places ends at so many neighbours, or at so many that have no odds yet. Both keep a
# batch within the processor's cache.
_MOST_NEIGHBOURS = 50_000
_MOST_NEW = 1000
# Entries of `faintest_by_distance` for each arcmin per Mpc/h.
_DISTANCE_INDEX = 32


class ScanPositions(NamedTuple):
    """Positions on the tile's plane, one row each."""

    east: np.ndarray
    north: np.ndarray
    error_arcmin: np.ndarray
    #: The index of the local limit's shift.
    shift: np.ndarray
    #: At place i, galaxies claimed[claim_start[i]:claim_start[i + 1]] count only by `left`.
    claim_start: np.ndarray
    claimed: np.ndarray
    left: np.ndarray

    def unclaimed(self, rows: np.ndarray) -> "ScanPositions":
        """Some of the positions, with nothing claimed at them."""
        return unclaimed_positions(
            self.east[rows], self.north[rows], self.error_arcmin[rows], self.shift[rows]
        )

    def take(self, rows: np.ndarray) -> "ScanPositions":
        """Some of the positions, perhaps repeated, with what is claimed at each."""
        counts = np.diff(self.claim_start)[rows]
        start = np.append(0, np.cumsum(counts))
        kept = np.arange(start[-1]) + np.repeat(self.claim_start[rows] - start[:-1], counts)
        return self.unclaimed(rows)._replace(
            claim_start=start, claimed=self.claimed[kept], left=self.left[kept]
        )


def unclaimed_positions(
    east: np.ndarray, north: np.ndarray, error_arcmin: np.ndarray, shift: np.ndarray
) -> ScanPositions:
    """Positions at which no other cluster has claimed any galaxy."""
    start = np.zeros(len(east) + 1, np.int64)
    return ScanPositions(
        east, north, error_arcmin, shift, start, np.empty(0, np.int64), np.empty(0)
    )


class Apertures(NamedTuple):
    """What is wanted round each place."""

    #: The redshift steps, from first up to last.
    first: np.ndarray
    last: np.ndarray
    #: In Mpc/h, and the arcmin by which each place's aperture is widened.
    radius: float
    slack: np.ndarray


class Neighbours(NamedTuple):
    """The galaxies near a batch of places. Those of place i lie from start[i] to start[i + 1]."""

    start: np.ndarray
    galaxy: np.ndarray
    #: From the place, in arcmin.
    east: np.ndarray
    north: np.ndarray
    #: The share of the galaxy that no other cluster has claimed.
    free: np.ndarray


def empty_neighbours(n_places: int, n_galaxies: int) -> Neighbours:
    room = _MOST_NEIGHBOURS + n_galaxies + 1
    return Neighbours(
        np.empty(n_places + 1, np.int64), np.empty(room, np.uint32), *np.empty((3, room), "f4")
    )


def faintest_by_distance(t: Tables) -> np.ndarray:
    """The faintest member of any cluster for which 1 Mpc/h spans at least a given angle."""
    arcmin = np.arange(int(_DISTANCE_INDEX / t.scale.min()) + 2) / _DISTANCE_INDEX
    m_star = np.where(1 / t.scale >= arcmin[:, None], t.m_star, 0).max(axis=1)
    return m_star + np.float32(FAINTEST_DMAG + RAMP_MAG)


@kernel
def gather(
    cells: Cells,
    m_star: np.ndarray,
    scale: np.ndarray,
    faintest_at: np.ndarray,
    places: ScanPositions,
    apertures: Apertures,
    begin: int,
    free: np.ndarray,
    seen: np.ndarray,
    near: Neighbours,
    new: np.ndarray,
) -> tuple[int, int]:
    """List the galaxies that could be members at each place, from `begin` until a batch is full.

    Those not yet `seen` are marked, and put in `new`. Gives the place at which the batch ends,
    and how many are new.
    """
    n, n_new, place = 0, 0, begin
    n_east, furthest = (len(cells.start) - 1) // cells.n_north, len(faintest_at) - 1
    per_arcmin = _DISTANCE_INDEX / apertures.radius
    while place < len(places.east) and n < _MOST_NEIGHBOURS and n_new < _MOST_NEW:
        east, north, slack = places.east[place], places.north[place], apertures.slack[place]
        near.start[place], faintest, reach = n, 0.0, 0.0
        for step in range(apertures.first[place], apertures.last[place]):
            faintest = max(faintest, m_star[step] + FAINTEST_DMAG + RAMP_MAG)
            reach = max(reach, min(REACH_ARCMIN, apertures.radius / scale[step]) + slack)
        x, y = (east - cells.west) / CELL_ARCMIN, (north - cells.south) / CELL_ARCMIN
        span = reach / CELL_ARCMIN
        for i in range(max(0, int(x - span)), min(n_east, int(x + span) + 1)):
            for j in range(max(0, int(y - span)), min(cells.n_north, int(y + span) + 1)):
                gap = np.sqrt(max(i - x, x - i - 1, 0.0) ** 2 + max(j - y, y - j - 1, 0.0) ** 2)
                if gap > span:
                    continue
                # The further the cell, the lower the redshifts that reach it, and so the brighter
                # the galaxies that can matter.
                index = int(max(gap * CELL_ARCMIN - slack, 0.0) * per_arcmin)
                limit = min(faintest, faintest_at[min(index, furthest)]) + SORTING_MAG
                cell = i * cells.n_north + j
                for g in range(np.uint64(cells.start[cell]), np.uint64(cells.start[cell + 1])):
                    if cells.mag[g] > limit:
                        break
                    k, dx, dy = np.uint64(n), cells.east[g] - east, cells.north[g] - north
                    near.galaxy[k], near.east[k], near.north[k] = g, dx, dy
                    # To write and then count is quicker than a branch that chance decides.
                    n += dx * dx + dy * dy < reach * reach
        for entry in range(np.uint64(near.start[place]), np.uint64(n)):
            g = near.galaxy[entry]
            near.free[entry], new[np.uint64(n_new)] = free[g], g
            n_new += not seen[g]
            seen[g] = True
        for claim in range(places.claim_start[place], places.claim_start[place + 1]):
            # Neighbours are in the order of their numbers.
            low, high = near.start[place], n
            while high - low > 1:
                middle = (low + high) // 2
                if near.galaxy[middle] <= places.claimed[claim]:
                    low = middle
                else:
                    high = middle
            if low < n and near.galaxy[low] == places.claimed[claim]:
                near.free[low] *= places.left[claim]
        place += 1
    near.start[place] = n
    return place, n_new
