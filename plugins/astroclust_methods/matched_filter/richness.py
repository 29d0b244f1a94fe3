"""Richness and member probabilities at a known redshift and centre, as redMaPPer defines them."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from astroclust import kernel

from .galaxies import CoverMap
from .inner import inner
from .neighbours import Neighbours, ScanPositions
from .odds import Odds
from .profiles import enclosed, radial
from .rings import N_RINGS, RING_EDGES, empty_ring_cells, fill_ring_cover
from .tables import Tables

# The aperture is (richness / 100) ** 0.2 Mpc/h (Rykoff et al. 2014).
_PIVOT_RICHNESS = 100
_APERTURE_POWER = 0.2
# The rest are our own choices.
# The aperture is no smaller than that of this richness, and no larger than this many Mpc/h.
_LEAST_APERTURE_RICHNESS = 3.0
_LARGEST_APERTURE = 1.3
# Members are followed to this times the aperture, so that the outskirts are claimed too.
_OUTSKIRTS = 1.5
#: How far from a centre a member can lie, in Mpc/h.
MEMBER_RADIUS = _LARGEST_APERTURE * _OUTSKIRTS
# The aperture's edge is a ramp of this half width in Mpc/h, so that the richness does not jump.
_EDGE = 0.05
#: No galaxy further from a centre than this, in Mpc/h, adds to the richness.
COUNTING_RADIUS = _LARGEST_APERTURE + _EDGE
# A galaxy less likely than this to be a member is not listed.
_LEAST_PROBABILITY = 0.02
# A galaxy this likely to be the central counts as inside the aperture, wherever it lies.
_POSSIBLE_CENTRAL = 0.05
# The field is clustered, which makes its counts scatter this many times a Poisson's variance.
_FIELD_CLUMPING = 3.0
# Zero always solves the equation for the richness, so the iteration comes down from above.
_FIRST_RICHNESS = 300.0
_MOST_ITERATIONS = 60
# The radial profile's running sum has so many entries per Mpc/h.
_ENCLOSED_INDEX = 1000
_ENCLOSED = enclosed(np.arange(2 * _ENCLOSED_INDEX) / _ENCLOSED_INDEX)

#: `outskirts` is how far the members are followed, in Mpc/h.
CLUSTER = np.dtype(
    [(name, float) for name in ("richness", "richness_err", "masked_fraction", "outskirts")]
)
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


class Scratch(NamedTuple):
    """Scratch space for the galaxies near one place."""

    #: From the centre, in Mpc/h.
    radius: np.ndarray
    #: Odds against the field, per unit of richness, as a red member and as any member.
    red: np.ndarray
    member: np.ndarray
    #: The probability of being the central.
    central: np.ndarray
    #: The covered share of each ring.
    cover: np.ndarray
    ring_cells: np.ndarray


def empty_scratch(n_galaxies: int) -> Scratch:
    radius, red, member, central = np.empty((4, n_galaxies + 1), float32)
    return Scratch(radius, red, member, central, np.empty(N_RINGS, float32), empty_ring_cells())


@inner
def _aperture(richness: float) -> float:
    return min(
        (max(richness, _LEAST_APERTURE_RICHNESS) / _PIVOT_RICHNESS) ** _APERTURE_POWER,
        _LARGEST_APERTURE,
    )


@inner
def _enclosed(radius: float) -> float:
    return _ENCLOSED[int(_ENCLOSED_INDEX * radius)]


@inner
def _covered(cover: np.ndarray, scale: float, aperture: float) -> float:
    share = inside = 0.0
    for ring in range(N_RINGS):
        outer = _enclosed(min(RING_EDGES[ring + 1] * scale, aperture))
        share += cover[ring] * (outer - inside)
        inside = outer
    return share / _enclosed(aperture)


@inner
def _count(
    work: Scratch, free: np.ndarray, aperture: float32, amplitude: float32
) -> tuple[float, float, float]:
    """The sum of the satellites' probabilities in an aperture, its variance, and the centrals'."""
    zero, one = float32(0), float32(1)
    satellites = scatter = centrals = zero
    for k in range(len(free)):
        inside = (aperture + float32(_EDGE) - work.radius[k]) / float32(2 * _EDGE)
        p = amplitude * work.red[k] / (one + amplitude * work.red[k])
        share = (one - work.central[k]) * min(max(inside, zero), one) * free[k]
        satellites += share * p
        scatter += share * p * (one - p)
        centrals += work.central[k] if inside > zero else zero
    return float(satellites), float(scatter), float(centrals)


@kernel
def count_members(
    sky: CoverMap,
    t: Tables,
    odds: Odds,
    near: Neighbours,
    work: Scratch,
    places: ScanPositions,
    steps: np.ndarray,
    centers: np.ndarray,
    center_probability: np.ndarray,
    begin: int,
    end: int,
    clusters: np.ndarray,
    members: np.ndarray,
) -> int:
    """Solve for the richness at each of a batch of places, which are the clusters' centres.

    Fills in a `CLUSTER` for each place and a `MEMBER` for each galaxy, and gives their number.
    """
    listed = 0
    radius, red, member, central = work.radius, work.red, work.member, work.central
    for place in range(begin, end):
        step, span = steps[place], slice(near.start[place], near.start[place + 1])
        galaxy, east, north = near.galaxy[span], near.east[span], near.north[span]
        scale, free = t.scale[step], near.free[span]
        for k in range(len(galaxy)):
            g = galaxy[k]
            red[k] = member[k] = central[k] = 0
            if odds.first[g] <= step < odds.last[g]:
                entry = np.uint64(odds.start[g] + step)
                red[k], member[k] = odds.red[entry], odds.member[entry]
        for k in range(len(galaxy)):
            radius[k] = np.sqrt(east[k] * east[k] + north[k] * north[k]) * scale
        for k in range(len(galaxy)):
            weight = radial(radius[k]) * scale * scale
            red[k], member[k] = red[k] * weight, member[k] * weight
        for rank in range(centers.shape[1]):
            g, chance = centers[place, rank], float32(center_probability[place, rank])
            for k in range(len(galaxy) if g >= 0 else 0):
                central[k] += chance if galaxy[k] == g else float32(0)
        fill_ring_cover(sky, places.east[place], places.north[place], work.ring_cells, work.cover)
        richness, scatter, seen, covered = _FIRST_RICHNESS, 0.0, 1.0, 1.0
        for _ in range(_MOST_ITERATIONS):
            aperture = _aperture(richness)
            covered = _covered(work.cover, scale, aperture)
            seen = max(covered * t.red_seen[places.shift[place], step], 0.01)
            amplitude = richness / _enclosed(aperture)
            satellites, scatter, centrals = _count(
                work, free, float32(aperture), float32(amplitude)
            )
            previous, richness = richness, centrals + satellites / seen
            if abs(richness - previous) < 0.002 * previous + 0.005:
                break
        # An error in the count feeds back through the probabilities, and is enlarged by that.
        gain = 1 / max(1 - scatter / max(richness * seen, 1e-9), 0.4)
        variance = _FIELD_CLUMPING * scatter * gain / seen**2 + max(richness, 1) * (1 - seen) / seen
        cluster = clusters[place]
        cluster.richness, cluster.richness_err = richness, np.sqrt(variance)
        aperture = _aperture(richness)
        cluster.masked_fraction, cluster.outskirts = 1 - covered, aperture * _OUTSKIRTS
        amplitude = richness / _enclosed(aperture)
        for k in range(len(galaxy)):
            p = free[k] * amplitude * member[k] / (1 + amplitude * member[k])
            p = min(central[k] + (1 - central[k]) * p, 1.0)
            if (p >= _LEAST_PROBABILITY) & (radius[k] < cluster.outskirts):
                row = members[listed]
                row.place, row.galaxy, row.probability = place, galaxy[k], p
                row.inside = radius[k] < aperture or central[k] > _POSSIBLE_CENTRAL
                row.red = central[k] + (p - central[k]) * red[k] / member[k] if member[k] else p
                listed += 1
    return listed
