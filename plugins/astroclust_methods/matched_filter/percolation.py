"""Finding clusters with no list: seeds at possible centrals, then each galaxy spent only once."""

import numpy as np
from scipy.spatial import KDTree

from astroclust import kernel
from astroclust.method import Columns

from .finder import Finder, Peaks
from .galaxies import FAINTEST_CENTRAL_DMAG, UNKNOWN, Odds, fill_odds
from .profiles import central_brightness
from .scan import ScanPositions, unclaimed_positions
from .tables import REACH_ARCMIN, Tables

# All of these are our own choices.
# A seed's least odds of being a central, per (Mpc/h)² of sky that one would stand for.
_LEAST_SEED_ODDS = 0.02
# Before it is measured, a seed's cluster is taken to have this ln richness (a richness of 12),
# and the scatter of its central's magnitude is widened to this.
_SEED_LOG_RICHNESS = 2.5
_SEED_SCATTER_MAG = 0.6
# Two seeds compete for galaxies within this many Mpc/h, and this difference in redshift.
_RIVALRY_RADIUS = 1.5
_RIVALRY_Z = 0.15
# A seed with no more than this share of itself left unclaimed is another cluster's member.
_LEAST_FREE_SHARE = 0.5
# Seeds scanned in one batch, which bounds the memory.
_SEEDS_AT_ONCE = 2000


@kernel
def _likeliest_as_central(
    mag: np.ndarray, t: Tables, odds: Odds, best_step: np.ndarray, best_odds: np.ndarray
) -> None:
    for g in range(len(best_step)):
        if mag[g] < t.m_star[-1] + FAINTEST_CENTRAL_DMAG:
            for step in range(odds.first[g], odds.last[g]):
                value = odds.pool[odds.start[g] + step].central * t.scale[step] ** 2
                if value > best_odds[g]:
                    value *= central_brightness(
                        mag[g] - t.m_star[step],
                        _SEED_LOG_RICHNESS,
                        _SEED_SCATTER_MAG,
                    )
                if value > best_odds[g]:
                    best_step[g], best_odds[g] = step, value


def seeds(finder: Finder) -> tuple[np.ndarray, np.ndarray]:
    """The galaxies that could be centrals, and each one's likeliest redshift."""
    step, odds = np.zeros(len(finder.galaxies.row), np.int64), np.zeros(len(finder.galaxies.row))
    mag = finder.galaxies.photometry.mag
    bright = mag < finder.tables.m_star[-1] + FAINTEST_CENTRAL_DMAG + 0.1
    rows = np.flatnonzero(bright & (finder.odds.first == UNKNOWN))
    fill_odds(finder.galaxies, finder.tables, finder.odds, rows)
    _likeliest_as_central(mag, finder.tables, finder.odds, step, odds)
    galaxy = np.flatnonzero(odds > _LEAST_SEED_ODDS)
    return galaxy, finder.z[step[galaxy]]


def percolate(finder: Finder, waiting: Columns, least_log_odds: float) -> list[Peaks]:
    """Clusters, taken in rounds. `waiting` has each seed's `galaxy`, `z`, `z_last` and `shift`.

    In a round, each seed that beats all its rivals becomes a cluster and takes its members. So
    the outcome is that of taking the best seed first, and rests only on the sky nearby.
    """
    found: list[Peaks] = []
    waiting = waiting | {"log_odds": np.zeros(len(waiting["z"])), "z_phot": waiting["z"].copy()}
    waiting["z_phot_err"], stale = np.zeros(len(waiting["z"])), np.ones(len(waiting["z"]), bool)
    while True:
        _rescan(finder, waiting, np.flatnonzero(stale))
        alive = waiting["log_odds"] >= least_log_odds
        alive &= finder.odds.free[waiting["galaxy"]] > _LEAST_FREE_SHARE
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
        _spend(finder.odds.free, peaks.members)
        found.append(Peaks(peaks.values | {"seed": waiting["galaxy"][wins]}, peaks.members))
        stale = np.zeros(len(wins), bool)
        stale[a[wins[b]]] = stale[b[wins[a]]] = True
        waiting, stale = {name: values[~wins] for name, values in waiting.items()}, stale[~wins]


def _places(finder: Finder, waiting: Columns, rows: np.ndarray) -> ScanPositions:
    galaxy = waiting["galaxy"][rows]
    east, north = finder.galaxies.east[galaxy], finder.galaxies.north[galaxy]
    return unclaimed_positions(east, north, np.zeros(len(galaxy)), waiting["shift"][rows])


def _rescan(finder: Finder, waiting: Columns, stale: np.ndarray) -> None:
    for start in range(0, len(stale), _SEEDS_AT_ONCE):
        rows = stale[start : start + _SEEDS_AT_ONCE]
        wanted = finder.window(waiting["z"][rows], widths=1.5) & (
            finder.z <= waiting["z_last"][rows, None]
        )
        for name, values in finder.summarise(
            finder.scan(_places(finder, waiting, rows), wanted)[0]
        ).items():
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
