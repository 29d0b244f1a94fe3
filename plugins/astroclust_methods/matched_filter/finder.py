"""A survey's model, applied to the galaxies of one tile."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from astroclust import Tile, compiling_beside
from astroclust.method import Columns
from astroclust.sky import geometry

from . import posterior, profiles, richness, scan
from .model import M_STAR_MOVE, SurveyModel, depth_row
from .photometry import Deeper, Photometry, mag_bin

#: Redshifts within this times 1 + z of a peak belong to it.
PEAK_HALF_WIDTH = 0.05
# With no source to point the way, a centre is tried as it would be this many Mpc/h from one.
_BLIND_RADIUS = 0.5
# A richness is sought below this many, plus so many times the amplitude that the scan found.
_MOST_RICHNESS = (8.0, 2.5)
# The m* of one halo differs from the usual one by this much, in magnitudes (pooled.py).
M_STAR_SCATTER = 0.12
# The densities of so many galaxies fit in the processor's cache.
_GALAXIES_AT_ONCE = 1000


class Finder:
    """The galaxies of a tile that matter to some places, and their odds as members."""

    def __init__(
        self,
        model: SurveyModel,
        tile: Tile,
        photometry: Photometry,
        deeper: Deeper,
        places: np.ndarray | None = None,
    ) -> None:
        """A row of `places` has east, north and the position error, in arcmin; None is all."""
        self.model, self.tile, steps = model, tile, model.steps
        rows = np.flatnonzero(photometry.mag <= steps.faintest[-1])
        first = np.searchsorted(steps.faintest, photometry.mag[rows])
        # How far each galaxy is beyond the nearest place's position error, in arcmin.
        beyond = np.full(len(rows), np.nan)
        if places is not None:
            beyond = _distance_to(places[:, :2], tile.plane_tree.data[rows])
            beyond -= posterior.SLACK_SIGMAS * places[:, 2].max(initial=0)
            reach = _center_reach(steps.scale) + np.minimum(
                richness.MEMBER_RADIUS / steps.scale, profiles.REACH_ARCMIN
            )
            near = beyond < reach[first]
            rows, first, beyond = rows[near], first[near], beyond[near]
        east, north = tile.plane_tree.data[rows].T
        cells, order = scan.in_cells(east, north, photometry.mag[rows])
        #: Where each galaxy stands in the tile.
        self.rows, first, self._beyond = rows[order], first[order], beyond[order]
        self.photometry, self._deeper = photometry.take(self.rows), deeper
        ends = np.cumsum(len(steps.z) + 1 - first)
        member, red = np.empty((2, ends.max(initial=0)), np.float32)
        stray = np.empty((len(rows), 2), np.float32)
        self.sky = scan.Sky(cells, scan.Odds(first, ends - len(steps.z), member, red, stray), steps)
        chunks = self._in_threads(self._fill_odds, range(0, len(rows) or 1, _GALAXIES_AT_ONCE))
        self._trials = np.concatenate(chunks)

    def _in_threads(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
        if self.tile.threads == 1:
            return list(map(function, jobs))
        with ThreadPoolExecutor(self.tile.threads) as pool:
            return list(pool.map(function, jobs))

    def _fill_odds(self, begin: int) -> np.ndarray:
        """Fill in the odds of some galaxies, and give their trials, which are not yet weighed."""
        model, chunk = self.model, slice(begin, begin + _GALAXIES_AT_ONCE)
        some, scale = self.photometry.take(chunk), model.steps.scale
        central = np.empty((len(some.mag), len(scale)), np.float32)
        tables = model.field, model.members, model.centrals, model.strays
        densities = model.populations.densities(some)
        scan.fill_odds(densities, mag_bin(some.mag), *tables, self.sky.odds, begin, central)
        central *= scale**2
        galaxy, step = np.divmod(np.flatnonzero(central > posterior.LEAST_CENTRAL_ODDS), len(scale))
        distance = np.nan_to_num(self._beyond[chunk][galaxy] * scale[step], nan=_BLIND_RADIUS)
        tried = posterior.is_tried(central[galaxy, step], distance)
        trials = np.zeros(tried.sum(), scan.TRIAL)
        trials["galaxy"], trials["step"] = begin + galaxy[tried], step[tried]
        trials["central_odds"] = central[galaxy[tried], step[tried]]
        return trials

    def depth_at(self, places: np.ndarray) -> np.ndarray:
        """The row of the model's tables for the depth at each offset."""
        return depth_row(self._deeper(places))

    def place_of(self, galaxies: np.ndarray) -> np.ndarray:
        return self.tile.plane_tree.data[self.rows[galaxies]]

    def _cover(self, east: np.ndarray, north: np.ndarray, points: int) -> np.ndarray:
        c = self.tile.coverage
        cover = scan.CoverMap(
            c.unbroken, *map(float, (c.west_arcmin, c.south_arcmin, c.cell_arcmin))
        )
        return scan.ring_cover(
            cover, np.ascontiguousarray(east), np.ascontiguousarray(north), points
        )

    @cached_property
    def trials(self) -> tuple[np.ndarray, np.ndarray]:
        """Every trial, weighed against the field alone; and where each galaxy's begin and end."""
        trials, cells, model = self._trials, self.sky.cells, self.model
        galaxy, step = trials["galaxy"], trials["step"]
        edges = np.flatnonzero(np.diff(galaxy, prepend=-1, append=-1))
        spans, centers = np.column_stack([edges[:-1], edges[1:]]), galaxy[edges[:-1]]
        seen = self._cover(cells.east[centers], cells.north[centers], 12) @ model.ring_shares.T
        center = np.arange(len(centers)).repeat(np.diff(edges))
        depth = self.depth_at(self.place_of(centers))[center]
        trials["seen"] = seen[center, step] * model.scanned[depth, step]
        parts = np.split(trials, edges[np.arange(1, 4) * len(spans) // 4] if len(spans) else [])
        self._in_threads(lambda part: scan.weigh_all(self.sky, part, self._scratch()), parts)
        return trials, spans

    def _scratch(self) -> scan.Scratch:
        return scan.empty_scratch(len(self.rows))

    @cached_property
    def _centers(self) -> tuple[scan.Cells, np.ndarray]:
        (trials, spans), cells = self.trials, self.sky.cells
        first = trials[spans[:, 0]]
        reach = _center_reach(self.sky.steps.scale)[first["step"]]
        index, order = scan.in_cells(
            cells.east[first["galaxy"]], cells.north[first["galaxy"]], -reach
        )
        return index, spans[order]

    def sources(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `posterior.HALO` records round each place, and the curves of `find_sources`."""
        n_steps, trials, centers = len(self.sky.steps.z), self.trials[0], self._centers
        haloes = np.zeros((len(places), posterior.MOST_HALOES), posterior.HALO)
        haloes["galaxy"] = -1
        curves = np.zeros((len(places), posterior.MOST_HALOES + 1, n_steps), np.float32)

        def find(rows: slice) -> None:
            space = self._scratch(), posterior.empty_claims(len(self.rows))
            posterior.find_sources(
                self.sky, *centers, trials, places[rows], *space, haloes[rows], curves[rows]
            )

        size = len(places) // self.tile.threads + 1
        self._in_threads(find, [slice(k, k + size) for k in range(0, len(places), size)])
        return haloes, curves

    def all_haloes(self, least_log_odds: float) -> tuple[np.ndarray, np.ndarray]:
        """The tile's `posterior.HALO` records, the likeliest first, and each one's p(z)."""
        trials, spans = self.trials
        least = np.exp(least_log_odds)
        chance = np.append(0, np.cumsum(np.minimum(trials["odds"] * trials["chance"], 2 * least)))
        spans = spans[np.diff(chance[spans])[:, 0] > least]
        haloes = np.zeros(len(spans), posterior.HALO)
        haloes["galaxy"] = -1
        curves = np.zeros((len(spans), len(self.sky.steps.z)), np.float32)
        space = self._scratch(), posterior.empty_claims(len(self.rows))
        n = posterior.find_all(self.sky, trials.copy(), spans, least, *space, haloes, curves)
        return haloes[:n], curves[:n]

    def count(
        self,
        haloes: np.ndarray,
        group: np.ndarray,
        z_colors: np.ndarray,
        z: np.ndarray,
        centers: np.ndarray | None = None,
    ) -> tuple[Columns, np.ndarray]:
        """The richness and brightness of haloes, and their `richness.MEMBER` records.

        The haloes of a group share out their galaxies, in order. Their colours are those of
        `z_colors`, and they lie at `z`. They are centred on their first galaxies, or on `centers`.
        """
        model, steps = self.model, self.sky.steps
        clusters = np.zeros(len(haloes), richness.CLUSTER)
        if centers is None:
            centers = self.place_of(haloes["galaxy"][:, 0])
        clusters["east"], clusters["north"] = centers.T
        clusters["cover"], clusters["group"] = self._cover(centers[:, 0], centers[:, 1], 48), group
        clusters["galaxy"], clusters["central"] = haloes["galaxy"], haloes["central"]
        clusters["most"] = _MOST_RICHNESS[0] + _MOST_RICHNESS[1] * haloes["amplitude"]
        every = np.arange(len(steps.z))
        clusters["step"] = np.interp(z_colors, steps.z, every)
        clusters["scale"] = np.interp(z, steps.z, steps.scale)
        clusters["m_star"] = np.interp(z, steps.z, model.m_star)
        place, depth = np.interp(z, steps.z, every), self.depth_at(centers)
        low = place.astype(int).clip(0, every[-2])
        seen = model.counted[:, depth, low] * (1 + low - place)
        seen += model.counted[:, depth, low + 1] * (place - low)
        clusters["seen"] = seen[1]
        members, done, work = [np.empty(0, richness.MEMBER)], 0, self._scratch()
        while done < len(clusters):
            # Half of this holds any group, which lists a galaxy at most 20 times.
            room = np.empty(40 * len(self.rows) + 100_000, richness.MEMBER)
            done, n = richness.count_members(self.sky, clusters, done, work, room)
            members.append(room[:n])
        listed = np.concatenate(members)
        values = {k: clusters[k].copy() for k in ("richness", "richness_err", "masked_fraction")}
        # On a small field, the field's own level is uncertain.
        field_error = 0.2 * (30 / model.fit.area_arcmin2) ** 0.5
        values["richness_err"] = np.hypot(values["richness_err"], field_error * values["richness"])
        return values | self._brightness(clusters, listed, seen), listed

    def _brightness(self, clusters: np.ndarray, members: np.ndarray, seen: np.ndarray) -> Columns:
        """Each halo's own m*, from its red members and its central, and the variance of that."""
        members = members[members["inside"]]
        owner, n = members["cluster"], len(clusters)
        dmag = self.sky.cells.key[members["galaxy"]] - clusters["m_star"][owner]
        satellite = members["red"] - members["central"]
        brighter, usual, fainter = (
            np.bincount(owner, satellite * profiles.log_luminosity(dmag - move), n)
            - np.bincount(owner, satellite, n) * np.log(share + 1e-30)
            for move, share in zip((-M_STAR_MOVE, 0, M_STAR_MOVE), seen, strict=True)
        )
        slope = (fainter - brighter) / (2 * M_STAR_MOVE)
        curvature = np.maximum(2 * usual - fainter - brighter, 0) / M_STAR_MOVE**2
        log_amplitude = np.log(np.maximum(clusters["richness"], 3) / 20)
        expected = profiles.CENTRAL_DMAG + profiles.CENTRAL_TREND * log_amplitude
        weight = members["central"] / profiles.CENTRAL_SCATTER**2
        slope += np.bincount(owner, weight * (dmag - expected[owner]), n)
        curvature += np.bincount(owner, weight, n) + 0.25
        variance = 1 / curvature + M_STAR_SCATTER**2
        return {"m_star": clusters["m_star"] + slope / curvature, "m_star_variance": variance}


def compiling_sources() -> AbstractContextManager[None]:
    """Compile the largest kernel on a second core, while a first fit compiles the others."""
    double, single, whole = np.empty(0), np.empty(0, np.float32), np.empty(0, int)
    cells = scan.in_cells(double, double, single)[0]
    odds = scan.Odds(whole, whole, single, single, single[None])
    sky = scan.Sky(cells, odds, scan.Steps(double, single, double, double, double, double))
    given = sky, cells, whole[None], np.empty(0, scan.TRIAL), double[None]
    space = scan.empty_scratch(0), posterior.empty_claims(0)
    found = np.empty((0, 0), posterior.HALO), single[None, None]
    return compiling_beside(posterior.find_sources, *given, *space, *found)


def _center_reach(scale: np.ndarray) -> np.ndarray:
    return np.minimum(posterior.CENTER_RADIUS / scale, posterior.CENTER_REACH_ARCMIN)


def _distance_to(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A little less than each point's distance from the nearest place, in arcmin."""
    corner = points.min(axis=0, initial=0)
    cell = (points - corner).astype(int)
    shape = cell.max(axis=0, initial=0) + 1
    middles = corner + np.indices(shape).reshape(2, -1).T + 0.5
    distance = geometry.quick_tree(places).query(middles, distance_upper_bound=40)[0]
    return distance.reshape(shape)[cell[:, 0], cell[:, 1]] - 0.75


def peak_of(z: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of the redshift under the highest peak of each curve."""
    windows = np.abs(z - z[:, None]) < PEAK_HALF_WIDTH * (1 + z[:, None])
    weights = curves * windows[(curves / np.gradient(z).astype(curves.dtype)).argmax(axis=-1)]
    moments = weights @ np.column_stack([z**0, z, z**2 + np.gradient(z) ** 2 / 24])
    mean = moments[..., 1] / (moments[..., 0] + 1e-300)
    return mean, np.maximum(moments[..., 2] / (moments[..., 0] + 1e-300) - mean**2, 0)
