"""Richness and member probabilities at a known redshift and centre, as redMaPPer defines them."""

from typing import NamedTuple

import numpy as np

from astroclust import kernel

from .galaxies import UNBROKEN, Galaxies, Odds, fill_ring_cover, gather
from .inner import inner
from .scan import ScanPositions, claim
from .tables import ENCLOSED_INDEX, RADIAL_INDEX, REACH_ARCMIN, Tables

# The aperture is (richness / 100) ** 0.2 Mpc/h (Rykoff et al. 2014).
_PIVOT_RICHNESS = 100
_APERTURE_POWER = 0.2
# The rest are our own choices.
# The aperture is no smaller than that of this richness, and no larger than this many Mpc/h.
_LEAST_APERTURE_RICHNESS = 3.0
_LARGEST_APERTURE = 1.3
# Members are followed to this times the aperture, so that the outskirts are claimed too.
_OUTSKIRTS = 1.5
# The aperture's edge is a ramp of this half width in Mpc/h, so that the richness does not jump.
_EDGE = 0.05
# A galaxy less likely than this to be a member is not listed.
_LEAST_PROBABILITY = 0.02
# A galaxy this likely to be the central counts as inside the aperture, wherever it lies.
_POSSIBLE_CENTRAL = 0.05
# The field is clustered, which makes its counts scatter this many times a Poisson's variance.
_FIELD_CLUMPING = 3.0
# Zero always solves the equation for the richness, so the iteration comes down from above.
_FIRST_RICHNESS = 300.0
_MOST_ITERATIONS = 60

CLUSTER = np.dtype([("richness", float), ("richness_err", float), ("masked_fraction", float)])
#: `inside` is the aperture. `probability` is that of being any member, and `red` a red one.
MEMBER = np.dtype(
    [
        ("place", np.int64),
        ("galaxy", np.int64),
        ("inside", bool),
        ("probability", float),
        ("red", float),
    ],
    align=True,
)


class Found(NamedTuple):
    """What `count_members` fills in: a `CLUSTER` for each place, and a `MEMBER` for each galaxy."""

    clusters: np.ndarray
    members: np.ndarray


class Scratch(NamedTuple):
    """Scratch space for the galaxies near one place."""

    near: np.ndarray
    #: From the centre, in Mpc/h.
    radius: np.ndarray
    #: Odds against the field, per unit of richness, as a red member and as any member.
    red: np.ndarray
    member: np.ndarray
    #: The probability of being the central.
    central: np.ndarray
    #: The covered share of each ring.
    cover: np.ndarray


def empty_found(n_places: int, n_members: int) -> Found:
    return Found(np.empty(n_places, CLUSTER), np.empty(n_members, MEMBER))


def empty_scratch(galaxies: Galaxies, tables: Tables) -> Scratch:
    n = len(galaxies.row) + 1
    radius, red, member, central = np.empty((4, n))
    return Scratch(
        np.empty(n, np.int64), radius, red, member, central, np.empty(len(tables.ring_east))
    )


@inner
def _aperture(richness: float) -> float:
    return min(
        (max(richness, _LEAST_APERTURE_RICHNESS) / _PIVOT_RICHNESS) ** _APERTURE_POWER,
        _LARGEST_APERTURE,
    )


@inner
def _enclosed(t: Tables, radius: float) -> float:
    return t.enclosed[int(ENCLOSED_INDEX * radius)]


@inner
def _covered(t: Tables, cover: np.ndarray, step: int, aperture: float) -> float:
    share = 0.0
    for ring in range(len(cover)):
        inside = min(t.ring_edges[ring] * t.scale[step], aperture)
        outer = min(t.ring_edges[ring + 1] * t.scale[step], aperture)
        share += cover[ring] * (_enclosed(t, outer) - _enclosed(t, inside))
    return share / _enclosed(t, aperture)


@kernel
def count_members(
    galaxies: Galaxies,
    t: Tables,
    odds: Odds,
    work: Scratch,
    places: ScanPositions,
    steps: np.ndarray,
    centers: np.ndarray,
    center_probability: np.ndarray,
    found: Found,
) -> int:
    """Solve for the richness at each place, which is the cluster's centre.

    Gives the number of members. `found.members` stops short if that is more than it holds, and
    nothing found counts while any odds are awaited.
    """
    listed = 0
    radius, red, member, central = work.radius, work.red, work.member, work.central
    for place in range(len(steps)):
        step, east, north = steps[place], places.east[place], places.north[place]
        reach = _LARGEST_APERTURE * _OUTSKIRTS
        n = gather(
            galaxies, t, odds, east, north, step, step + 1, reach, 0.0, REACH_ARCMIN, work.near
        )
        if odds.n_awaited[0]:
            continue
        claim(places, odds, place, False)
        for k in range(n):
            g = work.near[k]
            distance = np.sqrt((galaxies.east[g] - east) ** 2 + (galaxies.north[g] - north) ** 2)
            radius[k] = distance * t.scale[step]
            weight = t.radial[int(radius[k] ** 2 * RADIAL_INDEX)] * t.scale[step] ** 2
            member[k] = odds.pool[odds.start[g] + step].member * weight
            red[k] = odds.pool[odds.start[g] + step].red * weight
            central[k] = 0.0
            for rank in range(centers.shape[1]):
                central[k] += center_probability[place, rank] if centers[place, rank] == g else 0.0
        fill_ring_cover(galaxies, t, east, north, UNBROKEN, work.cover)
        richness, scatter, seen, covered = _FIRST_RICHNESS, 0.0, 1.0, 1.0
        for _ in range(_MOST_ITERATIONS):
            aperture = _aperture(richness)
            covered = _covered(t, work.cover, step, aperture)
            seen = max(covered * t.red_seen[places.shift[place], step], 0.01)
            amplitude = richness / _enclosed(t, aperture)
            satellites = centrals = scatter = 0.0
            for k in range(n):
                if radius[k] < aperture + _EDGE:
                    inside = min((aperture + _EDGE - radius[k]) / (2 * _EDGE), 1.0)
                    p = amplitude * red[k] / (1 + amplitude * red[k])
                    share = (1 - central[k]) * inside * odds.free[work.near[k]]
                    satellites += share * p
                    scatter += share * p * (1 - p)
                    centrals += central[k]
            previous, richness = richness, centrals + satellites / seen
            if abs(richness - previous) < 0.002 * previous + 0.005:
                break
        # An error in the count feeds back through the probabilities, and is enlarged by that.
        gain = 1 / max(1 - scatter / max(richness * seen, 1e-9), 0.4)
        variance = _FIELD_CLUMPING * scatter * gain / seen**2 + max(richness, 1) * (1 - seen) / seen
        cluster = found.clusters[place]
        cluster.richness, cluster.richness_err = richness, np.sqrt(variance)
        cluster.masked_fraction = 1 - covered
        aperture = _aperture(richness)
        amplitude = richness / _enclosed(t, aperture)
        for k in range(n):
            p = odds.free[work.near[k]] * amplitude * member[k] / (1 + amplitude * member[k])
            p = min(central[k] + (1 - central[k]) * p, 1.0)
            if p >= _LEAST_PROBABILITY and radius[k] < aperture * _OUTSKIRTS:
                if listed < len(found.members):
                    row = found.members[listed]
                    row.place, row.galaxy, row.probability = place, work.near[k], p
                    row.inside = radius[k] < aperture or central[k] > _POSSIBLE_CENTRAL
                    row.red = (
                        central[k] + (p - central[k]) * red[k] / member[k] if member[k] > 0 else p
                    )
                listed += 1
        claim(places, odds, place, True)
    return listed
