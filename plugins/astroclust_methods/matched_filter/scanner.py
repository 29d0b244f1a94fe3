"""Running the kernels over the places of one tile, a batch at a time."""

import threading
from collections.abc import Iterator

import numpy as np

from astroclust import compiling_beside

from . import richness, scan
from .galaxies import Cells, CoverMap, Galaxies
from .neighbours import (
    Apertures,
    Neighbours,
    ScanPositions,
    empty_neighbours,
    faintest_by_distance,
    gather,
    unclaimed_positions,
)
from .odds import Odds, OddsPool
from .profiles import SCAN_RADIUS
from .scan import N_CENTERS, SLACK_SIGMAS, Present, Scanned, Work
from .tables import Tables

_compiling = threading.Lock()


class Scanner:
    """Holds what one thread has worked out about a tile's galaxies."""

    def __init__(self, galaxies: Galaxies, tables: Tables) -> None:
        self.galaxies, self.tables = galaxies, tables
        self.z = tables.z.astype(float)
        self.pool = OddsPool(galaxies, tables)
        n = len(galaxies.row)
        #: The share of each galaxy that no cluster of a search has taken.
        self.free = np.ones(n)
        self._faintest_at = faintest_by_distance(tables)
        self._near, self._new = empty_neighbours(0, n), np.empty(n + 1, np.int64)
        self._work, self._scratch = scan.empty_work(n), richness.empty_scratch(n)
        self._present = scan.empty_present(len(self.z), 0)
        with _compiling:
            if n and not scan.scan.signatures:  # type: ignore[attr-defined]
                self._compile()

    def _compile(self) -> None:
        """The scan takes as long to compile as the other kernels do together."""
        galaxy, last_step = np.zeros(1, int), np.array([len(self.z) - 1])
        east, north = self.galaxies.east[galaxy], self.galaxies.north[galaxy]
        place, found = unclaimed_positions(east, north, np.zeros(1), galaxy), _unscanned((1, 1))
        arguments = *self._scan_state(), place, np.ones((1, 1), bool), last_step, 0, 0, found
        with compiling_beside(scan.scan, *arguments):
            self.count_members(place, last_step, found.centers, found.center_probability)
        scan.scan(*arguments)

    def _scan_state(self) -> tuple[Cells, CoverMap, Tables, Odds, Neighbours, Present, Work]:
        sky = self.galaxies.cells, self.galaxies.covered, self.tables
        return *sky, self.pool.odds, self._near, self._present, self._work

    def _batches(self, places: ScanPositions, apertures: Apertures) -> Iterator[tuple[int, int]]:
        """The begin and end of each batch of places, once its neighbours and odds are at hand."""
        self._near = self._near._replace(start=np.empty(len(places.east) + 1, np.int64))
        sky = self.galaxies.cells, self.tables.m_star, self.tables.scale, self._faintest_at
        begin = 0
        while begin < len(places.east):
            end, n_new = gather(
                *sky, places, apertures, begin, self.free, self.pool.seen, self._near, self._new
            )
            if not n_new or self.pool.add(self._new[:n_new]):
                yield begin, end
                begin = end

    def scan(self, places: ScanPositions, wanted: np.ndarray) -> Scanned:
        """ln odds at the wanted steps (else -inf), and the centrals at each place's best."""
        last = (len(self.z) - wanted[:, ::-1].argmax(axis=1)) * wanted.any(axis=1)
        return self._scan(places, wanted, wanted.argmax(axis=1), last, np.zeros_like(last))

    def scan_at(self, places: ScanPositions, z: np.ndarray) -> Scanned:
        """The same at only the step nearest to each z, so that the curves have one column."""
        steps = self.steps(z)
        return self._scan(places, np.ones((len(z), 1), bool), steps, steps + 1, steps)

    def _scan(
        self,
        places: ScanPositions,
        wanted: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        origin: np.ndarray,
    ) -> Scanned:
        found = _unscanned(wanted.shape)
        apertures = Apertures(first, last, SCAN_RADIUS, SLACK_SIGMAS * places.error_arcmin)
        for begin, end in self._batches(places, apertures):
            most = np.diff(self._near.start[begin : end + 1]).max()
            if most >= self._present.entries.shape[1]:
                self._present = scan.empty_present(len(self.z), most + most // 2)
            scan.scan(*self._scan_state(), places, wanted, origin, begin, end, found)
        return found

    def count_members(
        self,
        places: ScanPositions,
        steps: np.ndarray,
        centers: np.ndarray,
        chances: np.ndarray,
        radius: float = richness.COUNTING_RADIUS,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Records of `richness.CLUSTER` and of `richness.MEMBER`, in the order of the places."""
        clusters, parts = np.empty(len(steps), richness.CLUSTER), [np.empty(0, richness.MEMBER)]
        apertures = Apertures(steps, steps + 1, radius, np.zeros(len(steps)))
        for begin, end in self._batches(places, apertures):
            state = self.galaxies.unbroken, self.tables, self.pool.odds, self._near, self._scratch
            room = np.empty(self._near.start[end], richness.MEMBER)
            listed = richness.count_members(
                *state, places, steps, centers, chances, begin, end, clusters, room
            )
            parts.append(room[:listed].copy())
        members = np.concatenate(parts)
        # Only the richest have outskirts beyond the radius that serves to count any cluster.
        rich = np.flatnonzero(clusters["outskirts"] > radius)
        if not len(rich):
            return clusters, members
        some = places.take(rich), steps[rich], centers[rich], chances[rich]
        _, wider = self.count_members(*some, richness.MEMBER_RADIUS)
        wider["place"] = rich[wider["place"]]
        members = np.concatenate([members[~np.isin(members["place"], rich)], wider])
        return clusters, members[np.argsort(members["place"], kind="stable")]

    def steps(self, z: np.ndarray) -> np.ndarray:
        """The index of the scanned redshift nearest to each z."""
        return np.searchsorted((self.z[1:] + self.z[:-1]) / 2, z)


def _unscanned(shape: tuple[int, ...]) -> Scanned:
    centers = np.full((shape[0], N_CENTERS), -1)
    return Scanned(np.full(shape, -np.inf, np.float32), centers, np.zeros(centers.shape))
