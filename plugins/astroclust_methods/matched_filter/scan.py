"""The likelihood of a cluster at a position, against redshift.

At each redshift the odds of "a cluster here" against "field only" are summed over who the
central galaxy is, or that none is seen, and over the richness.
"""

from typing import NamedTuple

import numpy as np

from astroclust import kernel

from .galaxies import (
    COVERED,
    Galaxies,
    Odds,
    fill_ring_cover,
    gather,
)
from .inner import inner
from .profiles import (
    CENTRAL_SCATTER,
    DISTURBED_OFFSET,
    SCAN_RADIUS,
    central_brightness,
    central_offset,
)
from .tables import (
    RADIAL_INDEX,
    REACH_ARCMIN,
    Tables,
)

# All of these are our own choices.
#: So many galaxies are tried as the central, at each position and redshift.
N_CENTERS = 4
# The prior on the number of satellites in the scan aperture is log-normal, with this mean and
# this width in ln richness.
_LOG_USUAL_RICHNESS = np.log(12.0)
_LOG_RICHNESS_WIDTH = 0.9
# The scatter of the central's magnitude while the richness is unknown.
_USUAL_CENTRAL_SCATTER_MAG = 0.55
# The share of clusters whose central is red and has sound photometry.
_HAS_CENTRAL = 0.85
# A central whose odds are below this adds nothing beside "no central is seen".
_LEAST_CENTRAL_ODDS = 0.01
# The aperture is widened by this many position errors, since the centre may lie that far off.
_SLACK_SIGMAS = 2.5
# Newton's method for the richness stops after so many steps, or at this change in its logarithm.
_MOST_NEWTON_STEPS = 12
_LOG_RICHNESS_TOLERANCE = 0.05
# Most galaxies have odds below this, per unit of richness. Two terms of a series serve for those.
_SMALL_ODDS = 5e-4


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


class Work(NamedTuple):
    """Scratch space for one position, so that the kernels allocate nothing."""

    #: The galaxies that matter at any redshift, and their offsets from the position.
    near: np.ndarray
    near_east_arcmin: np.ndarray
    near_north_arcmin: np.ndarray
    #: Their entries of `Odds`, side by side.
    near_start: np.ndarray
    near_first: np.ndarray
    near_last: np.ndarray
    near_free: np.ndarray
    #: Those that matter at the present redshift: their places in `near`, the galaxies, their
    #: offsets, and their odds as members and as the central.
    present: np.ndarray
    chosen: np.ndarray
    east_arcmin: np.ndarray
    north_arcmin: np.ndarray
    member_odds: np.ndarray
    central_odds: np.ndarray
    #: Those odds times the radial profile, for the galaxies in the aperture of one centre.
    aperture_odds: np.ndarray
    #: The covered share of each ring round the position and round each galaxy tried as a central.
    cover: np.ndarray
    central_cover: np.ndarray
    #: Each galaxy's row of `central_cover`, or 0 if it has none yet; and last the rows in use.
    cover_row: np.ndarray
    #: The likeliest centrals and their odds, best first.
    top: np.ndarray
    top_odds: np.ndarray


def empty_work(galaxies: Galaxies, tables: Tables) -> Work:
    n = len(galaxies.row) + 1
    return Work(
        near=np.empty(n, np.int64),
        near_east_arcmin=np.empty(n),
        near_north_arcmin=np.empty(n),
        near_start=np.empty(n, np.int64),
        near_first=np.empty(n, np.int16),
        near_last=np.empty(n, np.int16),
        near_free=np.empty(n),
        present=np.empty(n, np.int64),
        chosen=np.empty(n, np.int64),
        east_arcmin=np.empty(n),
        north_arcmin=np.empty(n),
        member_odds=np.empty(n),
        central_odds=np.empty(n),
        aperture_odds=np.empty(n),
        cover=np.empty(len(tables.ring_east)),
        central_cover=np.empty((n, len(tables.ring_east))),
        cover_row=np.zeros(n, np.int64),
        top=np.empty(N_CENTERS, np.int64),
        top_odds=np.empty(N_CENTERS),
    )


@inner
def claim(places: ScanPositions, odds: Odds, place: int, undo: bool) -> None:
    """Take from the galaxies the shares that earlier peaks claim at a place, or give them back."""
    for k in range(places.claim_start[place], places.claim_start[place + 1]):
        g = places.claimed[k]
        odds.free[g] = 1.0 if undo else odds.free[g] * places.left[k]


@inner
def _satellite_evidence(
    t: Tables, work: Work, n: int, step: int, east: float, north: float, central: int, seen: float
) -> tuple[float, float]:
    """ln of the odds that the satellites give for a cluster at one centre, and ln richness."""
    x, scale2, m = work.aperture_odds, t.scale[step] ** 2, 0
    small = small_squares = 0.0
    # Which galaxies pass is a matter of chance, so these loops multiply where they could branch.
    for k in range(n):
        radius2 = ((work.east_arcmin[k] - east) ** 2 + (work.north_arcmin[k] - north) ** 2) * scale2
        counts = (radius2 < SCAN_RADIUS**2) & (work.chosen[k] != central)
        profile = t.radial[np.uint64(int(min(radius2, SCAN_RADIUS**2) * RADIAL_INDEX))]
        value = work.member_odds[k] * profile * counts
        x[np.uint64(m)] = value
        m += value >= _SMALL_ODDS
        value *= value < _SMALL_ODDS
        small += value
        small_squares += value * value
    stiffness = _LOG_RICHNESS_WIDTH**-2
    log_richness, curvature = _LOG_USUAL_RICHNESS, stiffness
    for _ in range(_MOST_NEWTON_STEPS):
        richness = np.exp(log_richness)
        squares = richness**2 * small_squares
        total = richness * small - squares
        for k in range(m):
            p = richness * x[k] / (1 + richness * x[k])
            total += p
            squares += p * p
        slope = total - richness * seen - stiffness * (log_richness - _LOG_USUAL_RICHNESS)
        curvature = max(richness * seen - total + squares, 0.3 * squares) + stiffness
        move = min(max(slope / curvature, -1.0), 1.0)
        if abs(move) < _LOG_RICHNESS_TOLERANCE:
            break
        log_richness += move
    richness, log_odds, product = np.exp(log_richness), 0.5 * slope * move, 1.0
    log_odds += richness * small - 0.5 * richness**2 * small_squares
    for k in range(m):
        product *= 1 + richness * x[k]
        if product > 1e200:
            log_odds, product = log_odds + np.log(product), 1.0
    # Laplace's approximation to the integral over richness.
    log_odds += np.log(product * np.sqrt(stiffness / curvature)) - richness * seen
    return log_odds - 0.5 * stiffness * (log_richness - _LOG_USUAL_RICHNESS) ** 2, log_richness


@inner
def _usual_central(dmag_star: float) -> float:
    """The central's density in magnitude before the richness is known."""
    return central_brightness(dmag_star, _LOG_USUAL_RICHNESS, _USUAL_CENTRAL_SCATTER_MAG)


@inner
def _select(
    galaxies: Galaxies,
    t: Tables,
    odds: Odds,
    work: Work,
    n_near: int,
    step: int,
    error: float,
) -> int:
    """Copy out the galaxies that matter at a step, and rank the likeliest centrals."""
    scale2, n = t.scale[step] ** 2, 0
    likeliest_offset = central_offset(0.0, error, t.scale[step])
    # Beyond this squared distance the density of centrals has fallen by more than exp(-6).
    furthest2 = 12 * (error**2 + DISTURBED_OFFSET**2 / scale2)
    reach2 = (SCAN_RADIUS / t.scale[step] + _SLACK_SIGMAS * error) ** 2
    for rank in range(N_CENTERS):
        work.top[rank], work.top_odds[rank] = -1, _LEAST_CENTRAL_ODDS
    for k in range(n_near):
        work.present[np.uint64(n)] = k
        in_range = (work.near_first[k] <= step) & (step < work.near_last[k])
        n += in_range & (work.near_east_arcmin[k] ** 2 + work.near_north_arcmin[k] ** 2 <= reach2)
    for i in range(n):
        k = np.uint64(work.present[i])  # type: ignore[assignment]
        g, entry = work.near[k], odds.pool[np.uint64(work.near_start[k] + step)]
        work.chosen[i], work.member_odds[i] = g, entry.member * work.near_free[k] * scale2
        work.east_arcmin[i] = work.near_east_arcmin[k]
        work.north_arcmin[i] = work.near_north_arcmin[k]
        work.central_odds[i] = entry.central * work.near_free[k] * _HAS_CENTRAL
    for i in range(n):
        g, central = work.chosen[i], work.central_odds[i]
        distance2 = work.east_arcmin[i] ** 2 + work.north_arcmin[i] ** 2
        if central * likeliest_offset < _LEAST_CENTRAL_ODDS or distance2 > furthest2:
            continue
        central *= central_offset(distance2, error, t.scale[step])
        central *= _usual_central(galaxies.photometry.mag[g] - t.m_star[step])
        rank = N_CENTERS
        while rank and central > work.top_odds[rank - 1]:
            rank -= 1
            if rank < N_CENTERS - 1:
                work.top[rank + 1], work.top_odds[rank + 1] = work.top[rank], work.top_odds[rank]
            work.top[rank], work.top_odds[rank] = g, central
    return n


@inner
def _covered_share(t: Tables, cover: np.ndarray, step: int) -> float:
    share = 0.0
    for ring in range(len(cover)):
        share += t.ring_shares[step, ring] * cover[ring]
    return share


@inner
def _cover_row(galaxies: Galaxies, t: Tables, work: Work, g: int) -> int:
    """The row of `central_cover` for a galaxy, worked out on first use."""
    if not work.cover_row[g]:
        work.cover_row[-1] += 1
        work.cover_row[g] = work.cover_row[-1]
        cover = work.central_cover[work.cover_row[g]]
        fill_ring_cover(galaxies, t, galaxies.east[g], galaxies.north[g], COVERED, cover)
    return work.cover_row[g]


@kernel
def scan(
    galaxies: Galaxies,
    t: Tables,
    odds: Odds,
    work: Work,
    places: ScanPositions,
    wanted: np.ndarray,
    done: np.ndarray,
    curves: np.ndarray,
    centers: np.ndarray,
    center_probability: np.ndarray,
) -> None:
    """Fill `curves` with ln odds at the `wanted` steps, both of shape (places, steps).

    At each place's best step, `centers` gets the possible centrals (-1 for none), in no order.
    A place is left not `done` if it needs odds that are still awaited.
    """
    for place in range(len(wanted)):
        if done[place]:
            continue
        first, last = 0, 0
        for step in range(len(t.z)):
            if wanted[place, step]:
                first, last = first if last else step, step + 1
        if not last:
            continue
        east, north, error = places.east[place], places.north[place], places.error_arcmin[place]
        n_near = gather(
            galaxies,
            t,
            odds,
            east,
            north,
            first,
            last,
            SCAN_RADIUS,
            _SLACK_SIGMAS * error,
            REACH_ARCMIN,
            work.near,
        )
        if n_near < 0:
            continue
        done[place] = True
        claim(places, odds, place, False)
        for k in range(n_near):
            g = work.near[k]
            work.near_east_arcmin[k] = galaxies.east[g] - east
            work.near_north_arcmin[k] = galaxies.north[g] - north
            work.near_first[k], work.near_last[k] = odds.first[g], odds.last[g]
            work.near_start[k], work.near_free[k] = odds.start[g], odds.free[g]
        fill_ring_cover(galaxies, t, east, north, COVERED, work.cover)
        best = -np.inf
        for step in range(first, last):
            if not wanted[place, step]:
                continue
            n = _select(galaxies, t, odds, work, n_near, step, error)
            seen = t.all_seen[places.shift[place], step]
            covered = _covered_share(t, work.cover, step)
            total, _ = _satellite_evidence(t, work, n, step, 0.0, 0.0, -1, seen * covered)
            central_seen = t.central_seen[places.shift[place], step] * work.cover[0]
            total += np.log(1 - _HAS_CENTRAL * central_seen)
            for rank in range(N_CENTERS):
                g = work.top[rank]
                if g < 0:
                    break
                covered = _covered_share(
                    t, work.central_cover[_cover_row(galaxies, t, work, g)], step
                )
                log_odds, log_richness = _satellite_evidence(
                    t,
                    work,
                    n,
                    step,
                    galaxies.east[g] - east,
                    galaxies.north[g] - north,
                    g,
                    seen * covered,
                )
                dmag_star = galaxies.photometry.mag[g] - t.m_star[step]
                brightness = central_brightness(dmag_star, log_richness, CENTRAL_SCATTER)
                brightness /= _usual_central(dmag_star)
                log_odds += np.log(work.top_odds[rank] * brightness + 1e-300)
                work.top_odds[rank] = log_odds
                total = max(total, log_odds) + np.log1p(np.exp(-abs(total - log_odds)))
            curves[place, step] = total
            if total > best:
                best = total
                for rank in range(N_CENTERS):
                    centers[place, rank] = work.top[rank]
                    share = np.exp(work.top_odds[rank] - total) if work.top[rank] >= 0 else 0.0
                    center_probability[place, rank] = share
        claim(places, odds, place, True)
