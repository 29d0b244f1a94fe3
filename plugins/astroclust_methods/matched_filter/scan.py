"""The likelihood of a cluster at a position, against redshift.

At each redshift the odds of "a cluster here" against "field only" are summed over who the
central galaxy is, or that none is seen, and over the richness.

Loops over galaxies are in single precision and multiply where they could branch, so that they run
in SIMD lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from astroclust import kernel

from . import simd_math
from .galaxies import Cells, CoverMap
from .inner import LANES, inner
from .neighbours import Neighbours, ScanPositions
from .odds import Odds
from .profiles import (
    CENTRAL_SCATTER,
    LOG_USUAL_RICHNESS,
    SCAN_RADIUS,
    USUAL_CENTRAL_SCATTER,
    central_offset_terms,
    log_central_brightness,
    radial,
)
from .rings import N_RINGS, empty_ring_cells, fill_ring_cover
from .tables import Tables

# All of these are our own choices.
#: So many galaxies are tried as the central, at each position and redshift.
N_CENTERS = 4
#: The aperture is widened by this many position errors, since the centre may lie that far off.
SLACK_SIGMAS = 2.5
# The prior on the number of satellites in the scan aperture is log-normal, with this width.
_LOG_RICHNESS_WIDTH = 0.9
# The share of clusters whose central is red and has sound photometry.
_HAS_CENTRAL = 0.85
# A central whose odds are below this adds nothing beside "no central is seen".
_LEAST_CENTRAL_ODDS = 0.01
# No central is sought where their density has fallen by more than this many e-folds.
_FURTHEST_CENTRAL = 6
# Newton's method for the richness stops after so many steps, or at this change in its logarithm.
_MOST_NEWTON_STEPS = 12
_LOG_RICHNESS_TOLERANCE = 0.05
# A galaxy at one step: its offset from the place in arcmin, and its odds as member and as central.
_ENTRY = np.dtype(
    [("galaxy", "u4"), ("east", "f4"), ("north", "f4"), ("member", "f4"), ("central", "f4")]
)


class Present(NamedTuple):
    """The galaxies that matter at one place, with a row for each redshift step that it wants."""

    step: np.ndarray
    #: The squared radius of each row's aperture in arcmin², and how many galaxies the row has.
    reach2: np.ndarray
    length: np.ndarray
    #: For each step of `Tables`, the number of rows before it.
    rows_before: np.ndarray
    #: Records of `_ENTRY`.
    entries: np.ndarray


class Work(NamedTuple):
    """Scratch space, so that the kernels allocate nothing."""

    #: The columns of one row of `Present`.
    east: np.ndarray
    north: np.ndarray
    member_odds: np.ndarray
    central_odds: np.ndarray
    #: The odds as members times the radial profile about one centre.
    aperture_odds: np.ndarray
    #: The covered share of each ring round the position, in row 0, and round each galaxy that has
    #: been tried as a central.
    cover: np.ndarray
    #: Each galaxy's row of that, or 0 if it has none yet; and last the number of such galaxies.
    cover_row: np.ndarray
    ring_cells: np.ndarray
    #: The likeliest centrals, as columns of `Present`, and their odds, best first.
    top: np.ndarray
    top_odds: np.ndarray


class Scanned(NamedTuple):
    """What `scan` fills in, a row for each place."""

    #: ln odds at each redshift step.
    curves: np.ndarray
    #: The possible centrals at the best step (-1 for none), in no order.
    centers: np.ndarray
    center_probability: np.ndarray


def empty_present(n_steps: int, n_neighbours: int) -> Present:
    # An odd length keeps the rows from evicting each other from the processor's cache.
    entries = np.empty((n_steps, n_neighbours + 1 | 1), _ENTRY)
    step, length, rows_before = np.empty((3, n_steps + 1), np.uint32)
    return Present(step, np.empty(n_steps, float32), length, rows_before, entries)


def empty_work(n_galaxies: int) -> Work:
    east, north, member, central, aperture = np.empty((5, n_galaxies + LANES), float32)
    return Work(
        east=east,
        north=north,
        member_odds=member,
        central_odds=central,
        aperture_odds=aperture,
        cover=np.empty((n_galaxies + 1, N_RINGS), float32),
        cover_row=np.zeros(n_galaxies + 1, np.uint32),
        ring_cells=empty_ring_cells(),
        top=np.empty(N_CENTERS, np.int64),
        top_odds=np.empty(N_CENTERS),
    )


@inner
def _lay_rows(t: Tables, wanted: np.ndarray, origin: int, error: float, present: Present) -> int:
    """Give a row to each wanted step, and return their number."""
    rows = 0
    for column in range(len(wanted)):
        step = origin + column
        present.rows_before[step] = rows
        if wanted[column]:
            # The scale turns over near z = 1.6, and an aperture that only shrinks is simpler.
            reach = SCAN_RADIUS / min(t.scale[step], t.scale[-1]) + SLACK_SIGMAS * error
            present.step[rows], present.reach2[rows], present.length[rows] = step, reach**2, 0
            rows += 1
    present.rows_before[origin + len(wanted)] = rows
    return rows


@inner
def _deal(near: Neighbours, odds: Odds, place: int, first: int, last: int, to: Present) -> None:
    """Add each neighbour to the rows where it matters. Its odds are read in their stored order."""
    for k in range(np.uint64(near.start[place]), np.uint64(near.start[place + 1])):
        g, east, north, free = near.galaxy[k], near.east[k], near.north[k], near.free[k]
        low, high = max(odds.first[g], first), min(odds.last[g], last)
        if low >= high:
            continue
        start, distance2 = np.uint64(odds.start[g]), east * east + north * north
        for row in range(to.rows_before[low], to.rows_before[high]):
            if distance2 > to.reach2[row]:
                break
            entry, stored = to.entries[row, to.length[row]], start + to.step[row]
            to.length[row] += 1
            entry.galaxy, entry.east, entry.north = g, east, north
            entry.member, entry.central = odds.member[stored] * free, odds.central[stored] * free


@inner
def _take_row(present: Present, row: int, work: Work) -> int:
    """Copy out a row, padded with zeros to leave SIMD loops no remainder, and give its length."""
    n: Any = np.int64(present.length[row])
    for i in range(n):
        entry = present.entries[row, i]
        work.east[i], work.north[i] = entry.east, entry.north
        work.member_odds[i], work.central_odds[i] = entry.member, entry.central
    for i in range(np.uint64(n), np.uint64(n + LANES)):
        work.east[i] = work.north[i] = work.member_odds[i] = work.central_odds[i] = 0
    return -(-n // LANES) * LANES


@inner
def _rank_centrals(work: Work, n: int, scale: float, error: float) -> None:
    near, near_rate, far, far_rate = central_offset_terms(error, scale)
    east, north, odds = work.east, work.north, work.central_odds
    for i in range(n):
        distance2 = east[i] * east[i] + north[i] * north[i]
        e_folds = float32(far_rate) * distance2
        density = float32(near) * simd_math.decay(float32(near_rate) * distance2)
        density += float32(far) * simd_math.decay(e_folds)
        in_reach = e_folds <= float32(_FURTHEST_CENTRAL)
        odds[i] *= density * float32(_HAS_CENTRAL) if in_reach else float32(0)
    for rank in range(N_CENTERS):
        work.top[rank], work.top_odds[rank] = -1, _LEAST_CENTRAL_ODDS
    for i in range(n):
        central, rank = odds[i], N_CENTERS
        while rank and central > work.top_odds[rank - 1]:
            rank -= 1
            if rank < N_CENTERS - 1:
                work.top[rank + 1], work.top_odds[rank + 1] = work.top[rank], work.top_odds[rank]
            work.top[rank], work.top_odds[rank] = i, central


@inner
def _satellite_evidence(
    work: Work, n: int, scale: float32, central: int, seen: float, log_richness: float
) -> tuple[float, float]:
    """ln of the odds that the satellites give for a cluster, and ln richness.

    The cluster is centred on one of the galaxies, or with -1 on the position. Newton's method
    starts from the given `log_richness`.
    """
    x, one, scale2 = work.aperture_odds, float32(1), scale * scale
    east, north = float32(0), float32(0)
    if central >= 0:
        east, north = work.east[central], work.north[central]
    for i in range(n):
        dx, dy = work.east[i] - east, work.north[i] - north
        radius = np.sqrt((dx * dx + dy * dy) * scale2)
        value = work.member_odds[i] * scale2 * radial(radius)
        x[i] = value if (radius < float32(SCAN_RADIUS)) & (i != central) else float32(0)
    stiffness = _LOG_RICHNESS_WIDTH**-2
    richness, slope, curvature, move = 0.0, 0.0, stiffness, 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        log_richness += move
        richness, total, squares = np.exp(log_richness), float32(0), float32(0)
        for i in range(n):
            p = float32(richness) * x[i] / (one + float32(richness) * x[i])
            total += p
            squares += p * p
        slope = float(total) - richness * seen - stiffness * (log_richness - LOG_USUAL_RICHNESS)
        curvature = float(max(richness * seen - total + squares, 0.3 * squares)) + stiffness
        move = min(max(slope / curvature, -1.0), 1.0)
        if abs(move) < _LOG_RICHNESS_TOLERANCE:
            break
    galaxies = float32(0)
    for i in range(n):
        galaxies += simd_math.log(one + float32(richness) * x[i])
    # Laplace's approximation to the integral over richness.
    log_odds = galaxies - richness * seen + 0.5 * (slope * move + np.log(stiffness / curvature))
    return log_odds - 0.5 * stiffness * (log_richness - LOG_USUAL_RICHNESS) ** 2, log_richness


@kernel
def scan(
    cells: Cells,
    sky: CoverMap,
    t: Tables,
    odds: Odds,
    near: Neighbours,
    present: Present,
    work: Work,
    places: ScanPositions,
    wanted: np.ndarray,
    origin: np.ndarray,
    begin: int,
    end: int,
    found: Scanned,
) -> None:
    """Scan a batch of places at their `wanted` steps.

    That has the shape of `found.curves`. A row's first column is for the step in `origin`.
    """
    for place in range(begin, end):
        shift, error, first = places.shift[place], places.error_arcmin[place], origin[place]
        n_rows = _lay_rows(t, wanted[place], first, error, present)
        _deal(near, odds, place, first, first + wanted.shape[1], present)
        fill_ring_cover(
            sky, places.east[place], places.north[place], work.ring_cells, work.cover[0]
        )
        best = -np.inf
        for row in range(n_rows):
            step, n = present.step[row], _take_row(present, row, work)
            _rank_centrals(work, n, t.scale[step], error)
            total, guess = 0.0, LOG_USUAL_RICHNESS
            # The first turn is for "no central is seen".
            for rank in range(-1, N_CENTERS):
                central, g, cover = -1, -1, 0
                if rank >= 0:
                    central = work.top[rank]
                    if central < 0:
                        break
                    g = work.top[rank] = present.entries[row, central].galaxy
                    cover = _cover_row(cells, sky, work, g)
                seen = t.all_seen[shift, step] * _covered_share(t, work.cover, cover, step)
                log_odds, log_richness = _satellite_evidence(
                    work, n, t.scale[step], central, seen, guess
                )
                if rank < 0:
                    guess = log_richness
                    central_seen = t.central_seen[shift, step] * work.cover[0, 0]
                    total = log_odds + np.log(1 - _HAS_CENTRAL * central_seen)
                    continue
                log_odds += _log_brightness_gain(cells.mag[g] - t.m_star[step], log_richness)
                log_odds = work.top_odds[rank] = log_odds + np.log(work.top_odds[rank])
                total = max(total, log_odds) + np.log(1 + np.exp(-abs(total - log_odds)))
            found.curves[place, step - first] = total
            if total > best:
                best = total
                for rank in range(N_CENTERS):
                    g = found.centers[place, rank] = work.top[rank]
                    share = np.exp(work.top_odds[rank] - total) if g >= 0 else 0.0
                    found.center_probability[place, rank] = share


@inner
def _cover_row(cells: Cells, sky: CoverMap, work: Work, g: int) -> int:
    """A galaxy's row of `Work.cover`, which is filled on first use."""
    if not work.cover_row[g]:
        work.cover_row[-1] += 1
        work.cover_row[g] = work.cover_row[-1]
        shares = work.cover[work.cover_row[g]]
        fill_ring_cover(sky, cells.east[g], cells.north[g], work.ring_cells, shares)
    return work.cover_row[g]


@inner
def _covered_share(t: Tables, cover: np.ndarray, row: int, step: int) -> float32:
    share = float32(0)
    for ring in range(N_RINGS):
        share += t.ring_shares[step, ring] * cover[row, ring]
    return share


@inner
def _log_brightness_gain(dmag_star: float, log_richness: float) -> float:
    """How much better a central's magnitude fits, now that the richness is known."""
    known = log_central_brightness(dmag_star, log_richness, CENTRAL_SCATTER)
    return known - log_central_brightness(dmag_star, LOG_USUAL_RICHNESS, USUAL_CENTRAL_SCATTER)
