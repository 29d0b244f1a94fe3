"""The field plus a few haloes: which of them exist, and which of them is the source.

Haloes are added one at a time, the likeliest first. Each takes its share of the galaxies, and the
other trials are weighed again on what is left. What a trial loses was another account of the same
galaxies, so it belongs to that halo's posterior. What it keeps may be a further halo.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from astroclust import kernel

from .inner import inner
from .profiles import (
    LOG_AMPLITUDE_WIDTH,
    LOG_USUAL_AMPLITUDE,
    OFFSETS,
    SCAN_RADIUS,
    radial,
)
from .scan import (
    RUN,
    Cells,
    Scratch,
    Sky,
    amplitude_evidence,
    chance_of,
    gather,
    gather_members,
    member_odds,
    saturated,
    weigh,
)

#: So many haloes are told apart at one position, and so many possible centrals in each.
MOST_HALOES = 4
N_CENTERS = 3
#: A halo's centre is sought within this many Mpc/h of the source, and at most this many arcmin,
#: plus so many times the position error.
CENTER_RADIUS = 0.9
CENTER_REACH_ARCMIN = 8.0
SLACK_SIGMAS = 2.5
#: A galaxy is tried as the centre if its odds of being one are above this, in (Mpc/h)². Beyond so
#: many Mpc/h from the source, only ever better ones could matter.
LEAST_CENTRAL_ODDS = 0.025
_NEAR_RADIUS = 0.2
# A halo takes its share of the galaxies out to this many Mpc/h, where that is above this share.
_CLAIM_RADIUS = 1.2
_LEAST_CLAIM = 0.07
# A trial is weighed again if its odds of being there by chance, or of being the source, are above
# these. Any other could not change the outcome.
_NOTABLE_CHANCE = 0.1
_NOTABLE_SOURCE = 0.01
#: A further halo is told apart if it may have this share of the odds so far, or these odds.
LEAST_RIVAL = 0.1
LEAST_RIVAL_ODDS = 0.5
# A clump is sought where the satellites give a halo more than these ln odds.
_NOTABLE_LOG_ODDS = 3.0
# A clump is round, with one of these radii in arcmin and its sources spread over so many
# magnitudes. Clumps are this much rarer than haloes.
_CLUMP_RADII = (1.4, 3.8)
_CLUMP_MAGS = 4.0
_CLUMP_RARITY = 1e-4
# It takes more than so many sources, whose odds as stars or artefacts are above this in arcmin².
_FEWEST_IN_CLUMP = 10
_LEAST_STRAY_ODDS = 0.1
# Bright stars and globular clusters give sources of their own, so a source on a clump is this many
# times likelier than another to be no cluster, unless a halo there is likelier than the clump.
_CLUMP_AS_SOURCE = 100.0

#: `exists` is the probability that the halo is there. `galaxy` has the likeliest centres, and
#: `central` the probability that each is the central galaxy.
HALO = np.dtype(
    [
        ("exists", "f8"),
        ("log_odds", "f8"),
        ("amplitude", "f8"),
        ("galaxy", "i4", N_CENTERS),
        ("central", "f4", N_CENTERS),
    ],
    align=True,
)


class Claims(NamedTuple):
    """The galaxies that haloes have taken a share of, in order, and what each had free before."""

    galaxy: np.ndarray
    before: np.ndarray


def empty_claims(n_galaxies: int) -> Claims:
    size = MOST_HALOES * (n_galaxies + 1)
    return Claims(np.empty(size, np.uint32), np.empty(size, float32))


@inner
def is_tried(central_odds: Any, distance: Any) -> Any:
    """Whether a galaxy is tried as the centre of a source that is so many Mpc/h away."""
    least = LEAST_CENTRAL_ODDS * (1 + np.maximum(distance, 0) ** 2 * _NEAR_RADIUS**-2)
    return (central_odds > least) & (distance < CENTER_RADIUS)


@inner
def _clump_density(sky: Sky, g: int, clump: tuple[float, float, float, int]) -> float:
    """A clump's sources over the field's, at a galaxy. It thins out towards its edge."""
    east, north, radius, kind = clump
    dx, dy = sky.cells.east[g] - east, sky.cells.north[g] - north
    inside = max(1 - (dx * dx + dy * dy) / (radius * radius), 0.0)
    return 5 / (np.pi * radius * radius * _CLUMP_MAGS) * inside**4 * sky.odds.stray[g, kind]


@inner
def _fit_clump(
    sky: Sky, n: int, clump: tuple[float, float, float, int], work: Scratch
) -> tuple[float, float, tuple[float, float, float, int]]:
    """ln odds and ln amplitude of a clump among the gathered galaxies; and the clump, centred."""
    log_odds = log_amplitude = 0.0
    for _ in range(4):
        kept, east, north, total = 0, clump[0] * 1e-9, clump[1] * 1e-9, 1e-9
        for i in range(n):
            g = work.galaxy[i]
            x = work.values[kept] = _clump_density(sky, g, clump) * work.free[g]
            if x > 1e-3:
                p = x / (x + 0.05)
                east, north = east + p * sky.cells.east[g], north + p * sky.cells.north[g]
                kept, total = kept + 1, total + p
        log_odds, log_amplitude = amplitude_evidence(work.values, kept, 1.0)
        if log_odds < _NOTABLE_LOG_ODDS:
            break
        clump = east / total, north / total, clump[2], clump[3]
    return log_odds, log_amplitude, clump


@inner
def _add(
    sky: Sky, trial: Any, work: Scratch, claims: Claims, claimed: int
) -> tuple[int, tuple[float, float, float, int], float]:
    """Give a halo its share of the galaxies round it, or a clump there if that is likelier.

    A clump is of stars, or of sources of any colours. Gives the new number of claims; the
    clump's east, north, radius and kind, with a radius of 0 if it was the halo; and the ln odds.
    """
    step, center, scale = trial.step, trial.galaxy, sky.steps.scale[trial.step]
    n = gather_members(sky, center, _CLAIM_RADIUS, step, step, work)
    east, north = sky.cells.east[center], sky.cells.north[center]
    best = trial.log_satellites + np.log(
        trial.central_odds * trial.chance / scale**2 / _CLUMP_RARITY
    )
    clump, log_amplitude = (east, north, 0.0, 0), float(trial.log_amplitude)
    # The few sources that could be of a clump are moved to the front.
    odd = 0
    for i in range(n if trial.log_satellites > _NOTABLE_LOG_ODDS else 0):
        g, distance = work.galaxy[i], work.distance[i]
        if max(sky.odds.stray[g, 0], sky.odds.stray[g, 1]) > _LEAST_STRAY_ODDS:
            work.galaxy[i], work.distance[i] = work.galaxy[odd], work.distance[odd]
            work.galaxy[odd], work.distance[odd], odd = g, distance, odd + 1
    for shape in range(2 * len(_CLUMP_RADII) if odd > _FEWEST_IN_CLUMP else 0):
        fitted = _fit_clump(sky, odd, (east, north, _CLUMP_RADII[shape // 2], shape % 2), work)
        if fitted[0] > best:
            best, log_amplitude, clump = fitted
    amplitude = np.exp(log_amplitude)
    for i in range(n):
        g = work.galaxy[i]
        odds = amplitude * work.free[g]
        if clump[2]:
            odds *= _clump_density(sky, g, clump)
        else:
            odds *= member_odds(sky.odds, g, step) * radial(work.distance[i] * scale) * scale**2
        if odds > _LEAST_CLAIM or g == center:
            claims.galaxy[claimed], claims.before[claimed] = g, work.free[g]
            work.free[g] *= (g != center) / (1 + odds)
            claimed += 1
    return claimed, clump, best


@inner
def _collect(
    sky: Sky,
    centers: Cells,
    spans: np.ndarray,
    trials: np.ndarray,
    place: np.ndarray,
    near: np.ndarray,
    prior: np.ndarray,
    work: Scratch,
) -> int:
    """Copy out the trials within reach of a place, and give their number.

    `prior` gets the density of a source that belongs to each, per arcmin².
    """
    steps, slack, n = sky.steps, SLACK_SIGMAS * place[2], 0
    for i in range(
        gather(centers, place[0], place[1], CENTER_REACH_ARCMIN + slack, slack, 1.0, work)
    ):
        distance, center = work.distance[i], work.galaxy[i]
        for t in range(spans[center, 0], spans[center, 1]):
            step = trials[t].step
            if not is_tried(trials[t].central_odds, (distance - slack) * steps.scale[step]):
                continue
            density, arcmin2 = 0.0, 1 / steps.scale[step] ** 2
            for share, sigma in OFFSETS:
                # (1 + r² / s²)⁻³ has the median of a Gaussian for s² = 3.3 σ², and a longer tail.
                width2 = 3.3 * (place[2] ** 2 + sigma**2 * arcmin2)
                density += share * width2**2 / (width2 + distance**2) ** 3
            near[n], prior[n] = trials[t], density * steps.source[step] * (2 / np.pi)
            n += 1
    return n


@inner
def _weigh_again(sky: Sky, trial: Any, work: Scratch, claims: Claims, begin: int, end: int) -> None:
    """Take some claims from a trial. It needs only the galaxies claimed, and one step of EM."""
    cells, center, step = sky.cells, trial.galaxy, trial.step
    scale, old = sky.steps.scale[step], trial.log_amplitude
    amplitude = np.exp(old)
    density, log_ratio, ratio, lost = float32(amplitude * scale * scale), 0.0, 1.0, float32(0)
    for c in range(np.uint64(begin), np.uint64(end)):
        g = claims.galaxy[c]
        x = density * member_odds(sky.odds, g, step)
        if g == center:
            trial.odds *= work.free[g] / (claims.before[c] + 1e-30)
        # Most claims are of galaxies whose colours are of another redshift.
        elif x > _LEAST_CLAIM / 10:
            dx, dy = cells.east[g] - cells.east[center], cells.north[g] - cells.north[center]
            radius = np.sqrt(float32(dx * dx + dy * dy)) * scale
            x *= radial(radius) * float32(radius < SCAN_RADIUS)
            was, now = float32(1) + x * claims.before[c], float32(1) + x * work.free[g]
            ratio, lost = ratio * float(now / was), lost + (was - now) / (was * now)
            if ratio < 1e-200:
                log_ratio, ratio = log_ratio + np.log(ratio), 1.0
    if lost < _LEAST_CLAIM:
        return
    stiffness, new = LOG_AMPLITUDE_WIDTH**-2, old
    members = max(amplitude * trial.seen + stiffness * (old - LOG_USUAL_AMPLITUDE) - lost, 0)
    for _ in range(1 + min(int(lost), 4)):
        expected = np.exp(new) * trial.seen
        new += (members - expected - stiffness * (new - LOG_USUAL_AMPLITUDE)) / (
            expected + stiffness
        )
    log_ratio += np.log(ratio) + members * (new - old) - (np.exp(new) - amplitude) * trial.seen
    log_ratio -= 0.5 * stiffness * (new - old) * (new + old - 2 * LOG_USUAL_AMPLITUDE)
    log_satellites = trial.log_satellites + min(log_ratio, 0)
    trial.odds *= np.exp(saturated(log_satellites) - saturated(trial.log_satellites))
    trial.log_satellites, trial.log_amplitude = log_satellites, new
    trial.chance = chance_of(sky.steps, step, new)


@inner
def _rank(halo: Any, weights: np.ndarray, galaxy: int, weight: float, central: float) -> None:
    """Keep a centre if it is among the likeliest so far."""
    rank = N_CENTERS
    while rank and weight > weights[rank - 1]:
        rank -= 1
        if rank < N_CENTERS - 1:
            weights[rank + 1] = weights[rank]
            halo.galaxy[rank + 1], halo.central[rank + 1] = halo.galaxy[rank], halo.central[rank]
        weights[rank], halo.galaxy[rank], halo.central[rank] = weight, galaxy, central / weight


@kernel
def find_sources(
    sky: Sky,
    centers: Cells,
    spans: np.ndarray,
    trials: np.ndarray,
    places: np.ndarray,
    work: Scratch,
    claims: Claims,
    haloes: np.ndarray,
    curves: np.ndarray,
) -> None:
    """The haloes round each place, whose row has east, north and the position error in arcmin.

    `centers` indexes the galaxies that have trials, by minus their reach in arcmin, and `spans`
    says where their trials begin and end. `curves` gets each halo's odds of being the source at
    each step, and last the odds of all the weaker ones.
    """
    near, prior, weights = np.empty_like(trials), np.empty(len(trials)), np.empty(N_CENTERS)
    for place in range(len(places)):
        n = _collect(sky, centers, spans, trials, places[place], near, prior, work)
        claimed, total, clump_odds = 0, 0.0, -np.inf
        for turn in range(MOST_HALOES):
            best = _next_halo(near, prior, n, total, turn == MOST_HALOES - 1)
            if best < 0:
                break
            begin, center = claimed, near[best].galaxy
            haloes[place, turn].amplitude = np.exp(near[best].log_amplitude)
            claimed, clump, log_odds = _add(sky, near[best], work, claims, begin)
            is_halo = not clump[2]
            if np.hypot(clump[0] - places[place, 0], clump[1] - places[place, 1]) < clump[2] / 2:
                clump_odds = max(clump_odds, log_odds)
            halo, curve = haloes[place, turn], curves[place, turn]
            weights[:], halo.log_odds = 0, log_odds
            chance = source = of_center = central = 0.0
            for t in range(n):
                trial = near[t]
                odds, by_chance = trial.odds, trial.chance
                if trial.galaxy == center:
                    trial.odds = 0
                elif odds * by_chance > _NOTABLE_CHANCE or odds * prior[t] > _NOTABLE_SOURCE:
                    _weigh_again(sky, trial, work, claims, begin, claimed)
                if is_halo and trial.odds < odds:
                    share = (odds - trial.odds) / (1 + trial.odds * trial.chance)
                    chance, of_center = chance + share * by_chance, of_center + share * prior[t]
                    central += share * prior[t] * trial.is_central
                    curve[trial.step] += share * prior[t]
                if of_center and (t == n - 1 or near[t + 1].galaxy != trial.galaxy):
                    _rank(halo, weights, trial.galaxy, of_center, central)
                    source, of_center, central = source + of_center, 0.0, 0.0
            halo.exists, total = chance / (1 + chance), total + source / (1 + chance)
            for step in range(len(curve)):
                curve[step] /= 1 + chance
            for rank in range(N_CENTERS):
                halo.central[rank] *= weights[rank] / (source + 1e-300)
        for t in range(n):
            weaker = near[t].odds * prior[t] / (1 + near[t].odds * near[t].chance)
            curves[place, MOST_HALOES, near[t].step] += weaker
        for turn in range(MOST_HALOES + 1 if clump_odds > -np.inf else 0):
            if turn == MOST_HALOES or haloes[place, turn].log_odds < clump_odds:
                for step in range(curves.shape[2]):
                    curves[place, turn, step] /= _CLUMP_AS_SOURCE
        for c in range(claimed):
            work.free[claims.galaxy[c]] = 1


@inner
def _next_halo(near: np.ndarray, prior: np.ndarray, n: int, total: float, is_last: bool) -> int:
    """A trial that is surely a halo, or else the likeliest source; -1 if none is left that could
    add to the `total` odds so far."""
    surest, likeliest, most_chance, most_source, left = -1, -1, 1.0, 0.0, 0.0
    for t in range(n):
        source, chance = near[t].odds * prior[t], near[t].odds * near[t].chance
        left += source
        if chance > most_chance:
            surest, most_chance = t, chance
        if source > most_source:
            likeliest, most_source = t, source
    if left <= min(LEAST_RIVAL * total, LEAST_RIVAL_ODDS):
        return -1
    return likeliest if surest < 0 or is_last else surest


@kernel
def find_all(
    sky: Sky,
    trials: np.ndarray,
    spans: np.ndarray,
    least_odds: float,
    work: Scratch,
    claims: Claims,
    haloes: np.ndarray,
    curves: np.ndarray,
) -> int:
    """Every halo of a tile, the likeliest first, and their number. `trials` is used up.

    Each span is the trials of one galaxy. Their odds only fall as haloes are added, so a galaxy
    needs weighing again only when it comes to the top.
    """
    odds, weighed_at = np.zeros(len(spans)), np.zeros(len(spans), np.int64)
    added = found = 0
    for s in range(len(spans)):
        odds[s] = _chance(trials, spans[s, 0], spans[s, 1])[0]
    while len(odds) and odds.max() > least_odds:
        s = int(odds.argmax())
        begin, end = spans[s, 0], spans[s, 1]
        if weighed_at[s] < added:
            for t in range(begin, end, RUN):
                weigh(sky, trials, t, min(t + RUN, end), work)
            odds[s], weighed_at[s] = _chance(trials, begin, end)[0], added
            continue
        best, halo = trials[_chance(trials, begin, end)[1]], haloes[found]
        chance, odds[s] = odds[s], 0
        added += 1
        if _add(sky, best, work, claims, 0)[1][2]:
            continue
        halo.exists, halo.log_odds = chance / (1 + chance), np.log(chance)
        halo.amplitude = np.exp(best.log_amplitude)
        halo.galaxy[0], halo.central[0] = best.galaxy, best.is_central
        for t in range(begin, end):
            curves[found, trials[t].step] = trials[t].odds * trials[t].chance / chance
        found += 1
    return found


@inner
def _chance(trials: np.ndarray, begin: int, end: int) -> tuple[float, int]:
    """The odds of a halo on one galaxy at any redshift, and its likeliest trial."""
    total, best = 0.0, begin
    for t in range(begin, end):
        total += trials[t].odds * trials[t].chance
        if trials[t].odds * trials[t].chance > trials[best].odds * trials[best].chance:
            best = t
    return total, best
