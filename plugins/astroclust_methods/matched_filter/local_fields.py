"""The field and its completeness at each depth that a survey has.

One fit to sky of several depths would take the deep part for incomplete. So the sample is split by
its local limit, each part is fitted as a survey of its own, and a place uses the nearest part.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from astroclust import Tile
from astroclust.sky import geometry
from astroclust.sky.limits import faint_limit, faint_limit_on_plane
from astroclust.survey import Sample

from .background import Background
from .tables import LIMIT_SHIFTS

# All of these are our own choices.
# The local limits of one part lie within this many magnitudes of its own.
_HALF_WIDTH_MAG = 0.25
_MOST_PARTS = 6
# A part needs this many galaxies for a fit of its own.
_LEAST_GALAXIES = 1000
# A survey that has this share of its sky in one part is fitted whole.
_UNIFORM_SHARE = 0.97
# A point with this many times the usual number of galaxies is on a shredded galaxy or a star's
# halo, since the richest clusters fall short of it.
_CLUMP_CONTRAST = 25
# A depth map is tied to the catalog's limits in so many bins of equal area.
_MAP_BINS = 12
# Without a map, the limit is measured at the nodes of a grid with this spacing.
_GRID_ARCMIN = 2.0


@dataclass(frozen=True, eq=False)
class LocalFields:
    #: The field of each part of the survey, the largest first, and its usual `faint_limit`.
    backgrounds: tuple[Background, ...]
    limits: np.ndarray
    #: Rising values of the survey's depth map, and the catalog's limit at each. They need not
    #: move together: a catalog is often cut short of its depth. Empty without a map.
    map_depths: np.ndarray
    map_limits: np.ndarray

    def locate(
        self, tile: Tile, mag: np.ndarray, east: np.ndarray, north: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each place's part, and how much deeper than that part it is, as an index of shifts."""
        if len(self.map_depths):
            limit = np.interp(tile.mapped_depth_mag(east, north), self.map_depths, self.map_limits)
            noise = np.zeros(len(east))
        else:
            i, j = (np.rint(each / _GRID_ARCMIN).astype(np.int64) for each in (east, north))
            _, first, node = np.unique((i << 32) + j, return_index=True, return_inverse=True)
            nodes = _GRID_ARCMIN * i[first], _GRID_ARCMIN * j[first]
            measured = faint_limit_on_plane(tile.plane_tree, mag, *nodes)
            limit, noise = (values[node] for values in measured)
        deeper = np.nan_to_num(limit[:, None] - self.limits)
        part = np.abs(deeper).argmin(axis=1)
        deeper = deeper[np.arange(len(part)), part]
        deeper -= deeper.clip(-noise, noise)
        shift = np.interp(deeper, LIMIT_SHIFTS, np.arange(len(LIMIT_SHIFTS)))
        return part, np.rint(shift).astype(np.int64)

    def to_json(self) -> dict[str, Any]:
        arrays = {k: v.tolist() for k, v in vars(self).items() if k != "backgrounds"}
        return arrays | {"backgrounds": [background.to_json() for background in self.backgrounds]}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "LocalFields":
        arrays = {k: np.array(v, float) for k, v in values.items() if k != "backgrounds"}
        return cls(tuple(map(Background.from_json, values["backgrounds"])), **arrays)


def fit_local_fields(
    sample: Sample, mag: np.ndarray, fit: Callable[[Sample], Background]
) -> LocalFields:
    """Split a sample by depth, and `fit` each part. `mag` is NaN for a galaxy of no use."""
    ra, dec = sample.columns["ra"], sample.columns["dec"]
    points = sample.points or {"ra": ra, "dec": dec}
    limit, _ = faint_limit(ra, dec, mag, points["ra"], points["dec"])
    no_map = np.empty(0)
    if not np.isfinite(limit).any():
        return LocalFields((fit(sample),), np.array([np.nan]), no_map, no_map)
    map_depths, map_limits = _tie_map(points.get("depth_mag", np.full(len(limit), np.nan)), limit)
    if len(map_depths):
        limit = np.interp(points["depth_mag"], map_depths, map_limits)
    point = geometry.nearest_within(ra, dec, points["ra"], points["dec"], 60.0)
    galaxies = np.bincount(point[point >= 0], minlength=len(limit))
    is_fair = galaxies < _CLUMP_CONTRAST * (np.quantile(galaxies, 0.9) + 1) / 2
    backgrounds, limits = [], []
    for chosen in _parts(np.where(is_fair, limit, np.nan), galaxies) or [is_fair]:
        if chosen.mean() > _UNIFORM_SHARE:
            chosen = is_fair
        part = replace(
            sample,
            columns={k: v[np.append(chosen, False)[point]] for k, v in sample.columns.items()},
            area_arcmin2=sample.area_arcmin2 * float(chosen.mean()),
        )
        backgrounds.append(fit(sample if chosen.all() else part))
        limits.append(np.nanmedian(limit[chosen]))
    return LocalFields(tuple(backgrounds), np.array(limits), map_depths, map_limits)


def _tie_map(depth: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.flatnonzero(np.isfinite(depth + limit))
    if not len(known):
        return np.empty(0), np.empty(0)
    # It is slow to load, and few surveys have a map.
    from scipy.optimize import isotonic_regression

    edges = np.unique(np.quantile(depth[known], np.linspace(0, 1, _MAP_BINS + 1)))
    # Each end of the map has a bin of its own, however little sky it covers.
    edges = np.union1d(edges, np.arange(edges[0], edges[-1], 2 * _HALF_WIDTH_MAG))
    label = np.searchsorted(edges, depth[known], side="right")
    bins = [known[label == each] for each in np.unique(label)]
    limits = [np.median(limit[rows]) for rows in bins]
    rising = isotonic_regression(limits, weights=list(map(len, bins))).x
    return np.array([np.median(depth[rows]) for rows in bins]), rising


def _parts(limit: np.ndarray, galaxies: np.ndarray) -> list[np.ndarray]:
    """The points of each part: round the commonest limit, then round the commonest that is left."""
    parts: list[np.ndarray] = []
    left = np.isfinite(limit)
    while left.any() and len(parts) < _MOST_PARTS:
        ordered = np.sort(limit[left])
        ends = np.searchsorted(ordered, ordered + 2 * _HALF_WIDTH_MAG, side="right")
        first = np.argmax(ends - np.arange(len(ordered)))
        middle = np.median(ordered[first : ends[first]])
        chosen = left & (np.abs(limit - middle) <= _HALF_WIDTH_MAG)
        left &= ~chosen
        # The tails of a part are chance, and clusters, more often than another depth.
        is_apart = all(abs(middle - np.median(limit[p])) > 1.5 * _HALF_WIDTH_MAG for p in parts)
        if is_apart and galaxies[chosen].sum() >= _LEAST_GALAXIES:
            parts.append(chosen)
    if len(parts) == 1:
        return [np.abs(limit - np.median(limit[parts[0]])) <= 2 * _HALF_WIDTH_MAG]
    return parts
