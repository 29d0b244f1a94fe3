"""The evidence for a halo, centred on one galaxy at one redshift, against the field alone.

A trial is such a galaxy and step of redshift. Its odds are summed over the halo's amplitude.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from astroclust import kernel

from .inner import inner
from .profiles import (
    ABUNDANCE_SLOPE,
    HAS_CENTRAL,
    LOG_AMPLITUDE_WIDTH,
    LOG_USUAL_AMPLITUDE,
    RAREST_AMPLITUDE,
    REACH_ARCMIN,
    SCAN_RADIUS,
    central_brightness,
    radial,
)

#: The edges, in arcmin, of the rings in which the covered share of the sky is measured.
RING_EDGES = np.r_[0, np.geomspace(0.25, REACH_ARCMIN, 12)]
#: Real clusters are lumpy and elongated, so their galaxies are not independent. Beyond about
#: these ln odds, more galaxies add less and less.
SATURATION = 20.0
# A galaxy whose odds as a member of a halo of amplitude 1 are below this adds nothing.
_LEAST_ODDS = 5e-4
# Newton's method for the amplitude stops after so many steps, or at this change in its logarithm.
_MOST_NEWTON_STEPS = 12
_TOLERANCE = 0.05
#: So many steps of one galaxy share a search for its neighbours.
RUN = 8


class Cells(NamedTuple):
    """Points in square cells on a tile's plane, in the order of the cells and then of `key`."""

    east: np.ndarray
    north: np.ndarray
    key: np.ndarray
    #: Where each cell's points begin: shape (cells east, cells north + 1).
    start: np.ndarray
    corner_east: float
    corner_north: float
    side_arcmin: float


class Odds(NamedTuple):
    """Each galaxy's density as a member over its density in the field, in arcmin².

    Galaxy g at step k is at `start[g] + k`, for the steps from `first[g]` on.
    """

    first: np.ndarray
    start: np.ndarray
    #: As any member of a halo of amplitude 1; and as a red one, without the luminosity function.
    member: np.ndarray
    red: np.ndarray
    #: As a star and as an artefact, of any magnitude: shape (galaxies, 2).
    stray: np.ndarray


class Steps(NamedTuple):
    """What depends on the redshift alone."""

    z: np.ndarray
    #: Mpc/h per arcmin.
    scale: np.ndarray
    m_star: np.ndarray
    #: The prior probability that the source is at the step.
    source: np.ndarray
    #: Haloes above an amplitude of 20 at the step, per arcmin².
    abundance: np.ndarray
    #: No galaxy fainter than this is used.
    faintest: np.ndarray


class CoverMap(NamedTuple):
    """The fields of `Coverage` that the kernels read."""

    covered: np.ndarray
    west_arcmin: float
    south_arcmin: float
    cell_arcmin: float


class Sky(NamedTuple):
    """The galaxies of a tile; the key of their cells is the magnitude."""

    cells: Cells
    odds: Odds
    steps: Steps


#: `central_odds` is the galaxy's own odds of being a centre, in (Mpc/h)². `seen` is the number of
#: members that the catalog should hold in the aperture, for an amplitude of 1. `log_satellites` is
#: what the other galaxies say. `odds` has both, under the source's prior on the amplitude, and is
#: in arcmin². `chance` turns it into the odds of a halo that is there by chance. `is_central` is
#: the probability that the galaxy is the halo's central, and not just a member near the middle.
TRIAL = np.dtype(
    [
        *((name, "i4") for name in ("galaxy", "step")),
        *((name, "f4") for name in ("central_odds", "seen", "log_satellites", "log_amplitude")),
        *((name, "f4") for name in ("is_central", "chance")),
        ("odds", "f8"),
    ]
)


class Scratch(NamedTuple):
    """Space for the kernels, with a row for each galaxy of the tile."""

    #: The galaxies that `gather` found last, and their distances in arcmin.
    galaxy: np.ndarray
    distance: np.ndarray
    values: np.ndarray
    #: The share of each galaxy that the haloes found so far leave to the field.
    free: np.ndarray


def empty_scratch(n_galaxies: int) -> Scratch:
    distance, values, free = np.ones((3, n_galaxies + 1), float32)
    return Scratch(np.empty(n_galaxies + 1, np.uint32), distance, values, free)


def in_cells(east: np.ndarray, north: np.ndarray, key: np.ndarray) -> tuple[Cells, np.ndarray]:
    """An index of points, and the order in which it has them."""
    side = 1.5
    west, south = east.min(initial=np.inf), north.min(initial=np.inf)
    i, j = ((east - west) / side).astype(int), ((north - south) / side).astype(int)
    shape = i.max(initial=0) + 1, j.max(initial=0) + 2
    cell = i * shape[1] + j
    order = np.argsort(cell * 1000.0 + key, kind="stable")
    start = np.searchsorted(cell[order], np.arange(np.prod(shape))).reshape(shape).astype(np.uint32)
    corner = (float(west), float(south)) if len(east) else (0.0, 0.0)
    return Cells(east[order], north[order], key[order].astype(float32), start, *corner, side), order


@inner
def gather(
    cells: Cells, east: float, north: float, radius: float, limit: float, fall: float, to: Scratch
) -> int:
    """Find the points within a radius whose key is at most `limit - fall * distance`."""
    n, side = np.uint64(0), cells.side_arcmin
    x, y = (east - cells.corner_east) / side, (north - cells.corner_north) / side
    reach = radius / side
    for i in range(max(int(x - reach), 0), min(int(x + reach) + 1, cells.start.shape[0])):
        across = max(abs(i + 0.5 - x) - 0.5, 0.0)
        along = np.sqrt(max(reach * reach - across * across, 0.0))
        for j in range(max(int(y - along), 0), min(int(y + along) + 1, cells.start.shape[1] - 1)):
            last = limit - fall * side * max(across, abs(j + 0.5 - y) - 0.5)
            for g in range(cells.start[i, j], cells.start[i, j + 1]):
                if cells.key[g] > last:
                    break
                dx, dy = cells.east[g] - east, cells.north[g] - north
                distance = np.sqrt(float32(dx * dx + dy * dy))
                to.galaxy[n], to.distance[n] = g, distance
                n += np.uint64((distance < radius) & (cells.key[g] <= limit - fall * distance))
    return np.int64(n)  # type: ignore[return-value]


@inner
def gather_members(sky: Sky, g: int, radius: float, first: int, last: int, to: Scratch) -> int:
    """Find the galaxies that may be members, within so many Mpc/h at some of these steps."""
    cells, steps = sky.cells, sky.steps
    reach = min(radius / min(steps.scale[first], steps.scale[last]), REACH_ARCMIN)
    return gather(cells, cells.east[g], cells.north[g], reach, steps.faintest[last], 0.0, to)


@inner
def member_odds(odds: Odds, g: int, step: int) -> float32:
    return odds.member[np.uint64(odds.start[g] + max(step, odds.first[g] - 1))]


@inner
def saturated(log_odds: float) -> float:
    return SATURATION * np.log1p(log_odds / SATURATION) if log_odds > 0 else log_odds


@inner
def amplitude_evidence(x: np.ndarray, n: int, seen: float) -> tuple[float, float]:
    """ln of the likelihood ratio of a Poisson process, summed over its amplitude; and ln of that.

    `x` has the odds of n galaxies for an amplitude of 1. The sum is by Laplace's method.
    """
    stiffness, log_amplitude = LOG_AMPLITUDE_WIDTH**-2, LOG_USUAL_AMPLITUDE - 1.5
    amplitude, slope, curvature, move = 0.0, 0.0, stiffness, 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        log_amplitude += move
        amplitude, total, squares = np.exp(log_amplitude), float32(0), float32(0)
        for i in range(np.uint64(n)):
            p = float32(amplitude) * x[i] / (float32(1) + float32(amplitude) * x[i])
            total += p
            squares += p * p
        slope = float(total) - amplitude * seen - stiffness * (log_amplitude - LOG_USUAL_AMPLITUDE)
        curvature = float(max(amplitude * seen - total + squares, 0.3 * squares)) + stiffness
        move = min(max(slope / curvature, -1.0), 1.0)
        if abs(move) < _TOLERANCE:
            break
    log_odds, product = 0.5 * slope * move - amplitude * seen, np.sqrt(stiffness / curvature)
    for i in range(np.uint64(n)):
        product *= 1 + amplitude * x[i]
        if product > 1e250:
            log_odds, product = log_odds + np.log(product), 1.0
    log_odds += np.log(product) - 0.5 * stiffness * (log_amplitude - LOG_USUAL_AMPLITUDE) ** 2
    return log_odds, log_amplitude + move


@inner
def chance_of(steps: Steps, step: int, log_amplitude: float) -> float:
    """The haloes' counts per arcmin² and ln amplitude, over the source's prior on that."""
    pull = (log_amplitude - LOG_USUAL_AMPLITUDE) / LOG_AMPLITUDE_WIDTH
    rarity = ABUNDANCE_SLOPE * (log_amplitude - np.log(20))
    ratio = np.exp(0.5 * pull**2 - rarity - min(np.exp(log_amplitude) / RAREST_AMPLITUDE, 2.5))
    return (
        steps.abundance[step] * ABUNDANCE_SLOPE * np.sqrt(2 * np.pi) * LOG_AMPLITUDE_WIDTH * ratio
    )


@inner
def weigh(sky: Sky, trials: np.ndarray, begin: int, end: int, work: Scratch) -> None:
    """Work out some trials of one galaxy, in rising redshift, on what `work.free` leaves."""
    center, odds, steps, x = trials[begin].galaxy, sky.odds, sky.steps, work.values
    n = gather_members(sky, center, SCAN_RADIUS, trials[begin].step, trials[end - 1].step, work)
    free = work.free[center]
    work.free[center] = 0
    for t in range(begin, end):
        trial = trials[t]
        step, kept = trial.step, 0
        scale = steps.scale[step]
        for i in range(np.uint64(n)):
            x[i] = member_odds(odds, work.galaxy[i], step) * work.free[work.galaxy[i]]
        for i in range(np.uint64(n)):
            radius = work.distance[i] * scale
            x[i] *= scale * scale * radial(radius) * float32(radius < float32(SCAN_RADIUS))
        for i in range(np.uint64(n)):
            x[np.uint64(kept)] = x[i]
            kept += x[i] > float32(_LEAST_ODDS)
        log_odds, log_amplitude = amplitude_evidence(x, kept, trial.seen)
        dmag = sky.cells.key[center] - steps.m_star[step]
        central = odds.red[odds.start[center] + step] * central_brightness(dmag, log_amplitude)
        central *= HAS_CENTRAL
        either = central + (1 - HAS_CENTRAL) * member_odds(odds, center, step)
        trial.odds = either * free * np.exp(saturated(log_odds))
        trial.log_satellites, trial.log_amplitude = log_odds, log_amplitude
        trial.is_central = central / (either + 1e-300)
        trial.chance = chance_of(steps, step, log_amplitude)
    work.free[center] = free


@kernel
def weigh_all(sky: Sky, trials: np.ndarray, work: Scratch) -> None:
    """`weigh` trials that are in the order of their galaxies and steps."""
    begin = 0
    for t in range(1, len(trials) + 1):
        first = trials[begin]
        if (
            t == len(trials)
            or trials[t].galaxy != first.galaxy
            or trials[t].step >= first.step + RUN
        ):
            weigh(sky, trials, begin, t, work)
            begin = t


@kernel
def fill_odds(
    densities: np.ndarray,
    rows: np.ndarray,
    field: np.ndarray,
    members: np.ndarray,
    centrals: np.ndarray,
    strays: np.ndarray,
    odds: Odds,
    begin: int,
    central_odds: np.ndarray,
) -> None:
    """Turn the densities of the galaxies from `begin` on into odds.

    `field`, `members` and `centrals` have each population's galaxies per magnitude, and `rows`
    says which row of them each galaxy takes. `strays` has the share of the last populations among
    the stars and among the artefacts.
    """
    n_steps = centrals.shape[1]
    for i in range(len(rows)):
        g, row, each = begin + i, rows[i], densities[i]
        over_field = float32(1) / (_dot(each, field[row]) + float32(1e-35))
        first, start = np.uint64(odds.first[g]), np.uint64(odds.start[g])
        # The entry before the first stands for all the steps at which the galaxy is too faint.
        odds.member[odds.start[g] + odds.first[g] - 1] = 0
        central_odds[i] = 0
        for k in range(first, np.uint64(n_steps)):
            blue = np.uint64(n_steps) + k // np.uint64(2)
            dusty = blue + np.uint64(n_steps // 2)
            member = each[k] * members[row, k] + each[blue] * members[row, blue]
            member = (member + each[dusty] * members[row, dusty]) * over_field
            odds.red[start + k], odds.member[start + k] = each[k] * over_field, member
            central_odds[i, k] = (
                each[k] * over_field * centrals[row, k] + (1 - HAS_CENTRAL) * member
            )
        for kind in range(2):
            odds.stray[g, kind] = _dot(each[2 * n_steps :], strays[kind]) * over_field


@inner
def _dot(a: np.ndarray, b: np.ndarray) -> float32:
    total = float32(0)
    for k in range(np.uint64(len(a))):
        total += a[k] * b[k]
    return total


def ring_cover(cover: CoverMap, east: np.ndarray, north: np.ndarray, points: int) -> np.ndarray:
    """The covered share of so many points in each ring round each place: shape (places, rings)."""
    outward = (np.arange(points) + 0.5) / points
    radii = np.sqrt(RING_EDGES[:-1, None] ** 2 + np.diff(RING_EDGES**2)[:, None] * outward)
    # A sunflower spiral spreads the points evenly.
    turns = np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(radii.size)).reshape(radii.shape)
    shares = np.empty((len(east), len(radii)), float32)
    _fill_ring_cover(cover, east, north, radii * turns / cover.cell_arcmin, shares)
    return shares


@kernel
def _fill_ring_cover(
    cover: CoverMap, east: np.ndarray, north: np.ndarray, rings: np.ndarray, shares: np.ndarray
) -> None:
    last_i, last_j = cover.covered.shape[0] - 1, cover.covered.shape[1] - 1
    for place in range(len(east)):
        x = (east[place] - cover.west_arcmin) / cover.cell_arcmin
        y = (north[place] - cover.south_arcmin) / cover.cell_arcmin
        for ring in range(len(rings)):
            count = 0
            # The map's border is never covered, so it stands for all that lies beyond.
            for point in rings[ring]:
                i, j = int(x + point.real), int(y + point.imag)
                count += cover.covered[min(max(i, 0), last_i), min(max(j, 0), last_j)]
            shares[place, ring] = count / rings.shape[1]
