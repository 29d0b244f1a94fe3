"""The stored candidates by name and by position, kept up to date through an import."""

from collections import Counter
from math import dist

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.candidates import SAME_NAME_ARCSEC, SAME_PLACE_ARCSEC, read_candidates
from astroclust.sky import geometry

#: A unit vector.
Point = tuple[float, ...]


class _Part:
    """Some candidates, with a tree of their positions."""

    def __init__(self, names: np.ndarray, points: np.ndarray) -> None:
        from scipy.spatial import KDTree

        self.names, self.tree = names, KDTree(points, balanced_tree=False)


class CandidateIndex:
    """Reads the catalog once, so that a batch's cost does not grow with the rows before it."""

    def __init__(self, db: Database) -> None:
        self.places: dict[str, Point] = {}
        self._numbered: dict[tuple[str, Point], str] = {}
        self._last_number: Counter[str] = Counter()
        self._parts: list[_Part] = []
        self._not_in_parts: list[dict[str, Point]] = []
        stored = read_candidates(db)
        self.add(dict(zip(stored["name"], _points(stored["ra"], stored["dec"]), strict=True)))

    def add(self, places: dict[str, Point]) -> None:
        """Take note of candidates that have been stored."""
        self.places |= places
        for name in (name for name in places if " #" in name):
            self._numbered[name.rpartition(" #")[0], _rounded(places[name])] = name
        if places:
            self._not_in_parts.append(places)

    def names_at(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The name of the candidate at each position, or ""."""
        self._update_parts()
        limit = float(geometry.chord(SAME_PLACE_ARCSEC / 60))
        points = geometry.unit_vectors(ra, dec)
        names, nearest = np.full(len(ra), "", object), np.full(len(ra), np.inf)
        for part in self._parts:
            distance, row = part.tree.query(points, distance_upper_bound=limit)
            nearer = distance < nearest
            names[nearer], nearest[nearer] = part.names[row[nearer]], distance[nearer]
        return names

    def distinct_names(
        self, names: np.ndarray, ra: np.ndarray, dec: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Point]]:
        """The name of each row's candidate, and the places of those that are new."""
        limit = float(geometry.chord(SAME_NAME_ARCSEC / 60))
        new: dict[str, Point] = {}
        final = []
        for name, point in zip(names, _points(ra, dec), strict=True):
            chosen = name
            if dist(self.places.get(name) or new.setdefault(name, point), point) > limit:
                chosen = self._numbered.get((name, _rounded(point)), "")
                while not chosen:
                    self._last_number[name] += 1
                    trial = f"{name} #{self._last_number[name] + 1}"
                    if trial not in self.places and trial not in new:
                        chosen = self._numbered[name, _rounded(point)] = trial
                        new[trial] = point
            final.append(chosen)
        return np.array(final, object), new

    def _update_parts(self) -> None:
        for places in self._not_in_parts:
            names, points = np.array(list(places), object), np.array(list(places.values()))
            # Each part stays over twice the size of the next, so there are few to search.
            while self._parts and len(self._parts[-1].names) <= 2 * len(names):
                last = self._parts.pop()
                names, points = np.r_[last.names, names], np.r_[last.tree.data, points]
            self._parts.append(_Part(names, points))
        self._not_in_parts.clear()


def _points(ra: np.ndarray, dec: np.ndarray) -> list[Point]:
    return list(zip(*geometry.unit_vectors(ra, dec).T.tolist(), strict=True))


def _rounded(point: Point) -> Point:
    return tuple(round(value, 9) for value in point)
