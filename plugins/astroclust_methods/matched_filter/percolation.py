"""Finding clusters with no list: seeds at possible centrals, then each galaxy spent only once."""

import numpy as np
from scipy.spatial import KDTree

from astroclust import kernel
from astroclust.method import Columns

from .finder import Finder, Peaks
from .neighbours import ScanPositions, unclaimed_positions
from .odds import FAINTEST_CENTRAL_DMAG, Odds
from .rings import REACH_ARCMIN

# All of these are our own choices.
# A seed's least odds of being a central, per (Mpc/h)² of sky that one would stand for.
_LEAST_SEED_ODDS = 0.02
# Two seeds compete for galaxies within this many Mpc/h, and this difference in redshift.
_RIVALRY_RADIUS = 1.5
_RIVALRY_Z = 0.15
# A seed with no more than this share of itself left unclaimed is another cluster's member.
_LEAST_FREE_SHARE = 0.5
# Seeds scanned in one batch, whose odds fit in the pool.
_SEEDS_AT_ONCE = 200
# Seeds are taken along strips of this width, so that those of a batch share their galaxies.
_STRIP_ARCMIN = 30.0
# Galaxies tried as seeds in one batch, whose odds fit in the processor's cache.
_GALAXIES_AT_ONCE = 1000


@kernel
def _likeliest_as_central(
    galaxy: np.ndarray, scale: np.ndarray, odds: Odds, best_step: np.ndarray, best_odds: np.ndarray
) -> None:
    for g in galaxy:
        start, best = np.uint64(odds.start[g]), np.float32(0)
        for step in range(np.uint64(odds.first[g]), np.uint64(odds.last[g])):
            value = odds.central[start + step] * scale[step] * scale[step]
            if value > best:
                best, best_step[g] = value, step
        best_odds[g] = best


def seeds(finder: Finder, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen galaxies that could be centrals, and each one's likeliest redshift."""
    mag, t = finder.galaxies.mag, finder.tables
    step, odds = np.zeros(len(mag), np.int64), np.zeros(len(mag))
    bright = np.flatnonzero(chosen & (mag < t.m_star.max() + FAINTEST_CENTRAL_DMAG))
    for start in range(0, len(bright), _GALAXIES_AT_ONCE):
        galaxy = bright[start : start + _GALAXIES_AT_ONCE]
        finder.pool.add(galaxy)
        _likeliest_as_central(galaxy, t.scale, finder.pool.odds, step, odds)
        finder.pool.clear()
    galaxy = np.flatnonzero(odds > _LEAST_SEED_ODDS)
    return galaxy, finder.z[step[galaxy]]


def percolate(finder: Finder, waiting: Columns, least_log_odds: float) -> list[Peaks]:
    """Clusters, taken in rounds. `waiting` has each seed's `galaxy`, `z`, `z_last` and `shift`.

    In a round, each seed that beats all its rivals becomes a cluster and takes its members. So
    the outcome is that of taking the best seed first, and rests only on the sky nearby.
    """
    found: list[Peaks] = []
    galaxies, galaxy = finder.galaxies, waiting["galaxy"]
    order = np.lexsort((galaxies.north[galaxy], galaxies.east[galaxy] // _STRIP_ARCMIN))
    waiting = {name: values[order] for name, values in waiting.items()}
    waiting |= {name: np.zeros(len(order)) for name in ("log_odds", "z_phot", "z_phot_err")}
    _scan_seeds(finder, waiting, np.arange(len(order)), least_log_odds)
    while True:
        alive = waiting["log_odds"] >= least_log_odds
        alive &= finder.free[waiting["galaxy"]] > _LEAST_FREE_SHARE
        waiting = {name: values[alive] for name, values in waiting.items()}
        if not alive.any():
            return found
        a, b = _rivals(finder, waiting)
        wins = np.ones(len(waiting["z"]), bool)
        wins[np.where(waiting["log_odds"][a] >= waiting["log_odds"][b], b, a)] = False
        winners = {name: waiting[name][wins] for name in ("log_odds", "z_phot", "z_phot_err")}
        peaks = finder.describe(
            _places(finder, waiting, wins), winners | {"place": np.arange(wins.sum())}
        )
        finder.refine(peaks)
        _spend(finder.free, peaks.members)
        found.append(Peaks(peaks.values | {"seed": waiting["galaxy"][wins]}, peaks.members))
        stale = np.zeros(len(wins), bool)
        stale[a[wins[b]]] = stale[b[wins[a]]] = True
        _scan_seeds(finder, waiting, np.flatnonzero(stale & ~wins), least_log_odds)
        waiting = {name: values[~wins] for name, values in waiting.items()}


def _places(finder: Finder, waiting: Columns, rows: np.ndarray) -> ScanPositions:
    galaxy = waiting["galaxy"][rows]
    east, north = finder.galaxies.east[galaxy], finder.galaxies.north[galaxy]
    return unclaimed_positions(east, north, np.zeros(len(galaxy)), waiting["shift"][rows])


def _scan_seeds(finder: Finder, waiting: Columns, seeds: np.ndarray, least_log_odds: float) -> None:
    """Measure some seeds with the galaxies that are left. Most show nothing to a coarse scan."""
    waiting["log_odds"][seeds] = -np.inf
    for start in range(0, len(seeds), _SEEDS_AT_ONCE):
        rows = seeds[start : start + _SEEDS_AT_ONCE]
        wanted = finder.window(waiting["z"][rows], widths=1.5)
        wanted &= finder.z <= waiting["z_last"][rows, None]
        coarse = finder.scan(_places(finder, waiting, rows), wanted & finder.tables.is_node).curves
        # A peak's odds are its height times its width in redshift, which is 0.3 at most.
        hopeful = coarse.max(axis=1) >= least_log_odds
        rows = rows[hopeful]
        curves = finder.scan(_places(finder, waiting, rows), wanted[hopeful]).curves
        for name, values in finder.summarise(curves).items():
            waiting[name][rows] = values


def _rivals(finder: Finder, waiting: Columns) -> tuple[np.ndarray, np.ndarray]:
    places, z = _places(finder, waiting, np.arange(len(waiting["z"]))), waiting["z_phot"]
    points = np.column_stack([places.east, places.north])
    reach = np.minimum(_RIVALRY_RADIUS / np.interp(z, finder.z, finder.tables.scale), REACH_ARCMIN)
    lists = KDTree(points).query_ball_point(points, reach)
    a, b = np.repeat(np.arange(len(z)), [len(near) for near in lists]), np.concatenate(lists)
    rivals = (a != b) & (np.abs(z[a] - z[b]) < _RIVALRY_Z)
    return np.minimum(a, b)[rivals], np.maximum(a, b)[rivals]


def _spend(free: np.ndarray, members: Columns) -> None:
    """Take the members' shares. A galaxy that two of a round's clusters want is split."""
    galaxy, probability = members["galaxy"], members["probability"]
    wanted = np.bincount(galaxy, probability, minlength=len(free))
    probability *= np.minimum(free[galaxy] / wanted[galaxy], 1)
    free -= np.minimum(wanted, free)
