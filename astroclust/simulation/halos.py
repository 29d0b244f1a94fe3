"""Where the clusters and groups are, how rich, and of what shape."""

from dataclasses import dataclass

import numpy as np

from astroclust.simulation.colors import COSMOLOGY
from astroclust.simulation.footprint import Footprint
from astroclust.simulation.options import SkyOptions
from astroclust.sky.cosmology import C_KM_S

# Two clusters on one line of sight differ by at least this in redshift.
PAIR_MIN_DELTA_Z = 0.15
_PAIR_OFFSET_ARCMIN = 0.25
_RICHNESS_SLOPE = 2.2  # of the cumulative counts
_ABOVE_RICHNESS_20_PER_DEG2 = 5.5  # within _USUAL_Z
_USUAL_Z = (0.1, 0.8)
# The poor groups that make the field clustered: their density, and their ranges.
_GROUPS_PER_DEG2 = 400
_GROUP_RICHNESS = (2, 7)
_GROUP_Z = (0.04, 1.2)


@dataclass(frozen=True, eq=False)
class Halos:
    """The clusters, then the groups. Groups are part of the field, and are in no truth table."""

    n_clusters: int
    partner: np.ndarray  # for each cluster, the other one of its projected pair, or -1
    lon: np.ndarray
    lat: np.ndarray
    z: np.ndarray
    richness: np.ndarray
    sigma_v: np.ndarray
    core: np.ndarray  # in richness radii
    axis_ratio: np.ndarray
    orientation: np.ndarray


def volume_per_deg2(z: np.ndarray) -> np.ndarray:
    """Comoving Mpc^3 per unit redshift."""
    depth_mpc = C_KM_S / COSMOLOGY.h0 / COSMOLOGY.expansion_rate(z)
    return np.radians(COSMOLOGY.comoving_distance_mpc(z)) ** 2 * depth_mpc


def _abundance(z_range: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Redshifts, and the relative number of halos per unit redshift at each."""
    z = np.linspace(*z_range, 200)
    return z, volume_per_deg2(z) * np.exp(-1.8 * z)


def _draw_z(rng: np.random.Generator, z_range: tuple[float, float], n: int) -> np.ndarray:
    z, weight = _abundance(z_range)
    cdf = np.cumsum(weight) - weight[0]
    return np.interp(rng.uniform(0, cdf[-1], n), cdf, z)


def _draw_richness(rng: np.random.Generator, limits: tuple[int, int], n: int) -> np.ndarray:
    richness = np.arange(round(limits[0]), round(limits[1]) + 1)
    weight = richness ** -(_RICHNESS_SLOPE + 1)
    return rng.choice(richness, n, p=weight / weight.sum())


def _clusters_per_deg2(options: SkyOptions) -> float:
    if options.clusters_per_deg2 is not None:
        return options.clusters_per_deg2
    low, high = options.richness_range
    share = (low / 20) ** -_RICHNESS_SLOPE - ((high + 1) / 20) ** -_RICHNESS_SLOPE
    asked, usual = (np.trapezoid(w, z) for z, w in map(_abundance, (options.z_range, _USUAL_Z)))
    return float(_ABOVE_RICHNESS_20_PER_DEG2 * share * asked / usual)


def _pair_up(rng: np.random.Generator, z: np.ndarray, n_pairs: int) -> np.ndarray:
    """Each cluster's partner, or -1. There are fewer pairs if the redshifts allow no more."""
    partner = np.full(len(z), -1)
    for first in range(len(z)):
        if n_pairs == 0:
            break
        free = np.flatnonzero((partner < 0) & (abs(z - z[first]) >= PAIR_MIN_DELTA_Z))
        if partner[first] < 0 and len(free):
            second = rng.choice(free)
            partner[[first, second]] = second, first
            n_pairs -= 1
    return partner


def draw_halos(rng: np.random.Generator, patch: Footprint, options: SkyOptions) -> Halos:
    n = round(_clusters_per_deg2(options) * patch.area_deg2)
    lon, lat = patch.uniform_covered(rng, n)
    z = _draw_z(rng, options.z_range, n)
    partner = _pair_up(rng, z, round(options.projected_fraction * n / 2))
    moving = np.flatnonzero(partner > np.arange(n))
    while len(moving):
        east, north = rng.normal(0, _PAIR_OFFSET_ARCMIN / 60, (2, len(moving)))
        lon[moving], lat[moving] = lon[partner[moving]] + east, lat[partner[moving]] + north
        moving = moving[~patch.covers(lon[moving], lat[moving])]

    n_groups = rng.poisson(_GROUPS_PER_DEG2 * patch.area_deg2)
    group_lon, group_lat = patch.uniform(rng, n_groups)
    richness = np.append(
        _draw_richness(rng, options.richness_range, n),
        _draw_richness(rng, _GROUP_RICHNESS, n_groups),
    )
    total = n + n_groups
    return Halos(
        n_clusters=n,
        partner=partner,
        lon=np.append(lon, group_lon),
        lat=np.append(lat, group_lat),
        z=np.append(z, _draw_z(rng, _GROUP_Z, n_groups)),
        richness=richness,
        # Kluge et al. 2024: log richness = 2.401 log sigma - 5.074, with 0.10 dex of scatter.
        sigma_v=10 ** ((rng.normal(np.log10(richness), 0.10) + 5.074) / 2.401),
        core=rng.lognormal(np.log(0.1), 0.35, total),
        axis_ratio=rng.uniform(0.5, 1, total),
        orientation=rng.uniform(0, np.pi, total),
    )
