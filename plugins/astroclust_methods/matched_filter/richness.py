"""Richness and member probabilities at a known redshift and centre, as redMaPPer defines them."""

from typing import NamedTuple

import numpy as np

from astroclust import kernel

from .galaxies import Galaxies, Odds, fill_ring_cover, gather
from .scan import RADIAL_INDEX, ScanPositions, Work, claim
from .tables import REACH_ARCMIN, Tables

# Members are followed to this times the aperture, so that the outskirts are claimed too.
_OUTSKIRTS = 1.5
_LARGEST_APERTURE = 1.3
_EDGE = 0.05
_LEAST_PROBABILITY = 0.02
# The field is clustered, which makes its counts scatter this many times a Poisson's variance.
_FIELD_CLUMPING = 3.0


class Found(NamedTuple):
    """What `count_members` fills in."""

    #: For each place: richness, its error, and the masked share.
    values: np.ndarray
    #: For each listed galaxy: its place, its index, and whether it is inside the aperture.
    members: np.ndarray
    #: Its probability as any member, and as a red one.
    probability: np.ndarray


@kernel
def _aperture(richness: float) -> float:
    return min((max(richness, 3.0) / 100) ** 0.2, _LARGEST_APERTURE)


@kernel
def _covered(t: Tables, cover: np.ndarray, step: int, aperture: float) -> float:
    share = 0.0
    for ring in range(len(cover)):
        inner = min(t.ring_edges[ring] * t.scale[step], aperture)
        outer = min(t.ring_edges[ring + 1] * t.scale[step], aperture)
        share += cover[ring] * (t.enclosed[int(1000 * outer)] - t.enclosed[int(1000 * inner)])
    return share / t.enclosed[int(1000 * aperture)]


@kernel
def count_members(
    galaxies: Galaxies,
    t: Tables,
    odds: Odds,
    work: Work,
    places: ScanPositions,
    steps: np.ndarray,
    centers: np.ndarray,
    center_probability: np.ndarray,
    found: Found,
) -> int:
    """Solve for the richness at each place, which is the cluster's centre. Gives the number of
    galaxies listed; the lists stop short if that is more than they hold."""
    listed = 0
    radius, red, member, central = work.values[0], work.values[1], work.values[2], work.values[3]
    for place in range(len(steps)):
        step, east, north = steps[place], places.east[place], places.north[place]
        reach = _LARGEST_APERTURE * _OUTSKIRTS
        n = gather(
            galaxies, t, odds, east, north, step, step + 1, reach, 0.0, REACH_ARCMIN, work.near
        )
        claim(places, odds, place, False)
        for k in range(n):
            g = work.near[k]
            distance = np.sqrt((galaxies.east[g] - east) ** 2 + (galaxies.north[g] - north) ** 2)
            radius[k] = distance * t.scale[step]
            weight = t.radial[int(radius[k] ** 2 * RADIAL_INDEX)] * t.scale[step] ** 2
            member[k] = odds.pool[odds.start[g] + step, 0] * weight
            red[k] = odds.pool[odds.start[g] + step, 1] * weight
            central[k] = 0.0
            for rank in range(centers.shape[1]):
                central[k] += center_probability[place, rank] if centers[place, rank] == g else 0.0
        fill_ring_cover(galaxies, t, east, north, work.cover[0])
        # Zero always solves the equation, so the search comes down from above.
        richness, scatter, seen, covered = 300.0, 0.0, 1.0, 1.0
        for _ in range(60):
            aperture = _aperture(richness)
            covered = _covered(t, work.cover[0], step, aperture)
            seen = max(covered * t.red_seen[places.shift[place], step], 0.01)
            amplitude = richness / t.enclosed[int(1000 * aperture)]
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
        found.values[place, 0], found.values[place, 1] = richness, np.sqrt(variance)
        found.values[place, 2] = 1 - covered
        aperture = _aperture(richness)
        amplitude = richness / t.enclosed[int(1000 * aperture)]
        for k in range(n):
            p = odds.free[work.near[k]] * amplitude * member[k] / (1 + amplitude * member[k])
            p = min(central[k] + (1 - central[k]) * p, 1.0)
            if p >= _LEAST_PROBABILITY and radius[k] < aperture * _OUTSKIRTS:
                if listed < len(found.probability):
                    found.members[listed, 0], found.members[listed, 1] = place, work.near[k]
                    found.members[listed, 2] = radius[k] < aperture or central[k] > 0.05
                    found.probability[listed, 0] = p
                    found.probability[listed, 1] = (
                        central[k] + (p - central[k]) * red[k] / member[k] if member[k] > 0 else p
                    )
                listed += 1
        claim(places, odds, place, True)
    return listed
