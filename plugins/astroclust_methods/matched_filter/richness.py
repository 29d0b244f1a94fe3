"""Richness and member probabilities at a known redshift and centre, as redMaPPer defines them."""

from typing import Any

import numpy as np
from numpy import float32

from astroclust import kernel

from .inner import inner
from .posterior import N_CENTERS
from .profiles import ENCLOSED, RADII, REACH_ARCMIN, RICHNESS_DMAG, radial, tabulated_luminosity
from .scan import RING_EDGES, Scratch, Sky, gather, member_odds

# The aperture is (richness / 100) ** 0.2 Mpc/h (Rykoff et al. 2014), within these bounds.
_APERTURES = (0.5, 1.3)
# Members are followed to this times the aperture, so that the outskirts are claimed too.
_OUTSKIRTS = 1.3
#: How far from a centre a member can lie, in Mpc/h.
MEMBER_RADIUS = _APERTURES[1] * _OUTSKIRTS
# The edges in radius (Mpc/h) and magnitude are ramps of these half widths, so that nothing jumps.
_EDGE = 0.05
_EDGE_MAG = 0.15
# A galaxy less likely than this to be a member is not listed.
_LEAST_PROBABILITY = 0.05
# The field is clustered, which makes its counts scatter this many times a Poisson's variance.
_FIELD_CLUMPING = 3.0
_MOST_ITERATIONS = 60

#: What is given: the clusters of one `group` share out their galaxies, in order; `step` is that of
#: their colours, with a fraction; `seen` is the share of the luminosity function that the catalog
#: holds; `cover` is that of each ring. Zero always solves the equation for the richness, so the
#: iteration comes down from `most`, whose aperture is the largest. The last three are filled in.
CLUSTER = np.dtype(
    [
        ("group", "i8"),
        *((name, "f8") for name in ("step", "east", "north", "scale", "m_star", "seen", "most")),
        ("galaxy", "i4", N_CENTERS),
        ("central", "f4", N_CENTERS),
        ("cover", "f4", len(RING_EDGES) - 1),
        *((name, "f8") for name in ("richness", "richness_err", "masked_fraction")),
    ],
    align=True,
)
#: `inside` is the aperture. `probability` is that of being any member, `red` a red one, and
#: `central` the central.
MEMBER = np.dtype(
    [
        *((name, "i4") for name in ("cluster", "galaxy")),
        *((name, "f4") for name in ("probability", "red", "central")),
        ("inside", bool),
    ],
    align=True,
)


@inner
def _aperture(richness: float) -> float:
    return min(max((richness / 100) ** 0.2, _APERTURES[0]), _APERTURES[1])


@inner
def _enclosed(radius: float) -> float:
    return ENCLOSED[int(radius / RADII[1])]


@inner
def _ramp(beyond: float, half_width: float) -> float:
    return min(max(0.5 - beyond / (2 * half_width), 0.0), 1.0)


@inner
def _covered(cluster: Any, aperture: float) -> float:
    share = inside = 0.0
    for ring in range(len(cluster.cover)):
        outer = _enclosed(min(RING_EDGES[ring + 1] * cluster.scale, aperture))
        share, inside = share + cluster.cover[ring] * (outer - inside), outer
    return share / _enclosed(aperture)


@kernel
def count_members(
    sky: Sky, clusters: np.ndarray, begin: int, work: Scratch, members: np.ndarray
) -> tuple[int, int]:
    """Solve for the richness of the clusters from `begin` on, and list their members.

    It stops at a group for which `members` may have no room. Gives the next cluster, and the
    number of members.
    """
    listed = of_group = 0
    odds, mag = sky.odds, sky.cells.key
    red, blue, central, edge = np.empty((4, len(work.galaxy)), float32)
    for c in range(begin, len(clusters)):
        cluster = clusters[c]
        if c > begin and cluster.group != clusters[c - 1].group:
            for m in range(of_group, listed):
                work.free[members[m].galaxy] = 1
            of_group = listed
            if listed > len(members) // 2:
                return c, listed
        step, scale = min(int(cluster.step), len(sky.steps.z) - 2), cluster.scale
        largest = _aperture(cluster.most)
        reach = min(_OUTSKIRTS * largest / scale, REACH_ARCMIN)
        faintest = min(cluster.m_star + RICHNESS_DMAG + _EDGE_MAG, sky.steps.faintest[step + 1])
        n = 0
        for i in range(gather(sky.cells, cluster.east, cluster.north, reach, faintest, 0.0, work)):
            g, radius = work.galaxy[i], work.distance[i] * scale
            density = radial(radius) * scale * scale
            red[n] = blue[n] = central[n] = 0
            for k in range(max(step, odds.first[g]), step + 2):
                share = density * (1 - abs(cluster.step - k) if step >= odds.first[g] else 1)
                as_red = odds.red[odds.start[g] + k] * share
                scanned = as_red * tabulated_luminosity(mag[g] - sky.steps.m_star[k])
                blue[n] += max(member_odds(odds, g, k) * share - scanned, 0)
                red[n] += as_red
            red[n] *= tabulated_luminosity(mag[g] - cluster.m_star)
            edge[n] = _ramp(mag[g] - cluster.m_star - RICHNESS_DMAG, _EDGE_MAG) * work.free[g]
            for rank in range(N_CENTERS):
                central[n] += cluster.central[rank] * (cluster.galaxy[rank] == g)
            work.galaxy[n], work.distance[n] = g, radius
            n += red[n] + blue[n] + central[n] > 1e-5

        richness, aperture, amplitude, scatter, seen = cluster.most, 0.0, 0.0, 0.0, 1.0
        for _ in range(_MOST_ITERATIONS):
            aperture = min(_aperture(richness), largest)
            cluster.masked_fraction = 1 - _covered(cluster, aperture)
            seen = max((1 - cluster.masked_fraction) * cluster.seen, 0.02)
            amplitude = richness / _enclosed(aperture)
            counted, scatter = _count(red, blue, central, edge, work, n, aperture, amplitude)
            change = counted / seen + cluster.central.sum() - richness
            richness += change
            if abs(change) < 0.002 * richness + 0.005:
                break
        cluster.richness = richness
        hidden = richness * max(1 - seen, 0) / seen
        cluster.richness_err = np.sqrt(_FIELD_CLUMPING * scatter / seen**2 + hidden)

        for i in range(n):
            g, as_red, either = work.galaxy[i], amplitude * red[i], amplitude * (red[i] + blue[i])
            satellite = (1 - central[i]) * edge[i] / (1 + either)
            p = min(central[i] + satellite * either, work.free[g])
            inside = work.distance[i] < aperture or central[i] > _LEAST_PROBABILITY
            if p >= _LEAST_PROBABILITY and (inside or work.distance[i] < _OUTSKIRTS * aperture):
                member = members[listed]
                member.cluster, member.galaxy, member.inside = c, g, inside
                member.probability, member.central = p, min(central[i], p)
                member.red = min(central[i] + satellite * as_red, p)
                work.free[g] -= p
                listed += 1
    for m in range(of_group, listed):
        work.free[members[m].galaxy] = 1
    return len(clusters), listed


@inner
def _count(
    red: np.ndarray,
    blue: np.ndarray,
    central: np.ndarray,
    edge: np.ndarray,
    work: Scratch,
    n: int,
    aperture: float,
    amplitude: float,
) -> tuple[float, float]:
    """The sum of the red satellites' probabilities in an aperture, and its variance."""
    one, total, scatter = float32(1), float32(0), float32(0)
    for i in range(np.uint64(n)):
        inside = float32(0.5) + (float32(aperture) - work.distance[i]) * float32(0.5 / _EDGE)
        share = (one - central[i]) * edge[i] * min(max(inside, float32(0)), one)
        p = float32(amplitude) * red[i] / (one + float32(amplitude) * (red[i] + blue[i]))
        total += share * p
        scatter += share * p * (one - p)
    return float(total), float(scatter)
