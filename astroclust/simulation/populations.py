"""The sky as it truly is: the field, the groups and clusters, and their members."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Self

import numpy as np

from astroclust.simulation.colors import COSMOLOGY, blue_colors, mstar_i, red_colors
from astroclust.simulation.footprint import Footprint
from astroclust.simulation.options import SkyOptions
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import from_plane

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
# Richness counts members down to 0.2 L*, as redMaPPer does (Rykoff et al. 2014).
RICHNESS_LIMIT_MAG = 1.75
# The other constants are chosen to give a plausible sky, and come from no paper.
_Z_STEP = 0.01
_MAG_STEP = 0.05
_BELOW_MSTAR = np.linspace(-2.5, 5, 301)
_PROFILE_POWER = 0.2  # surface density goes as (1 + (r / core)^2)^(power - 1)
_EXTENT = 2.5  # of a halo, in richness radii
_CLUSTER_COLOR_OFFSET_MAG = 0.01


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


@dataclass(frozen=True, eq=False)
class Galaxies:
    """Arrays whose last axis runs over galaxies."""

    lon: np.ndarray
    lat: np.ndarray
    z: np.ndarray
    mag_i: np.ndarray
    colors: np.ndarray
    is_red: np.ndarray
    halo: np.ndarray  # an index into the halos, or -1 in the field
    is_central: np.ndarray

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts], -1) for f in fields(cls)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, f.name).take(rows, -1) for f in fields(self)))


def _schechter(below_mstar: np.ndarray, slope: float) -> np.ndarray:
    """Galaxies per magnitude, for unit phi*."""
    luminosity = 10 ** (-0.4 * below_mstar)
    return 0.4 * np.log(10) * luminosity ** (slope + 1) * np.exp(-luminosity)


@cache
def _field_counts(red: bool, faintest_i: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cells of redshift and magnitude, and the galaxies per square degree in each."""
    z, mag = np.meshgrid(
        np.arange(1.5 * _Z_STEP, 1.5, _Z_STEP),
        np.arange(faintest_i - _MAG_STEP / 2, 12, -_MAG_STEP),
        indexing="ij",
    )
    if red:
        per_mpc3 = 1.3e-3 / (1 + 2 * z**2) * _schechter(mag - mstar_i(z) - 0.1, -0.5)
    else:
        # Young stars keep a galaxy bright in i when that band has moved to the ultraviolet.
        knee = mstar_i(z) + 0.25 - 0.7 * z**1.5
        per_mpc3 = 1.6e-3 * _schechter(mag - knee, -1.35)
    return z.ravel(), mag.ravel(), (per_mpc3 * volume_per_deg2(z) * _Z_STEP * _MAG_STEP).ravel()


def draw_field(
    rng: np.random.Generator, patch: Footprint, options: SkyOptions, *, red: bool
) -> Galaxies:
    cell_z, cell_mag, per_deg2 = _field_counts(red, options.faintest_i)
    counts = rng.poisson(per_deg2 * patch.area_deg2)
    n = int(counts.sum())
    z = np.repeat(cell_z, counts) + _Z_STEP * (rng.random(n) - 0.5)
    mag = np.repeat(cell_mag, counts) + _MAG_STEP * (rng.random(n) - 0.5)
    colors = red_colors(rng, z, mag, options.scatter_scale) if red else blue_colors(rng, z, mag)
    lon, lat = patch.uniform(rng, n)
    return Galaxies(lon, lat, z, mag, colors, np.full(n, red), np.full(n, -1), np.full(n, False))


def _luminosity_cdf(slope: float) -> np.ndarray:
    """On `_BELOW_MSTAR`, scaled to 1 at the richness limit."""
    density = _schechter(_BELOW_MSTAR, slope)
    cdf = np.cumsum(density) - density / 2
    return cdf / np.interp(RICHNESS_LIMIT_MAG, _BELOW_MSTAR, cdf)


def _enclosed(radius_cores: np.ndarray) -> np.ndarray:
    return (1 + radius_cores**2) ** _PROFILE_POWER - 1


def _satellites(
    rng: np.random.Generator, halos: Halos, counted: np.ndarray, *, red: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Halo index, magnitudes below m*, and offsets east and north in richness radii.

    Each halo gets exactly `counted` inside its richness radius and luminosity limit, and a
    Poisson number beyond either.
    """
    cdf = _luminosity_cdf(-0.8 if red else -1.3)
    core = halos.core * (1 if red else 3)
    outer = _enclosed(_EXTENT / core) / _enclosed(1 / core) - 1
    faint = cdf[-1] - 1
    # The blocks are: bright and inside, faint and inside, and outside at any luminosity.
    counts = [counted, rng.poisson(counted * faint), rng.poisson(counted * outer * cdf[-1])]
    block, halo = np.divmod(np.repeat(np.arange(3 * len(core)), np.ravel(counts)), len(core) or 1)
    quantile = rng.uniform(np.array([0, 1, 0])[block], np.array([1, cdf[-1], cdf[-1]])[block])
    below_mstar = np.interp(quantile, cdf, _BELOW_MSTAR)

    angle, stretch = rng.uniform(0, 2 * np.pi, len(halo)), np.sqrt(halos.axis_ratio[halo])
    direction = core[halo] * (np.cos(angle) / stretch + 1j * np.sin(angle) * stretch)
    at_radius, at_edge = _enclosed(1 / abs(direction)), _enclosed(_EXTENT / core[halo])
    outside = block == 2
    enclosed = rng.uniform(np.where(outside, at_radius, 0), np.where(outside, at_edge, at_radius))
    radius_cores = np.sqrt((1 + enclosed) ** (1 / _PROFILE_POWER) - 1)
    offset = radius_cores * direction * np.exp(1j * halos.orientation[halo])
    # Thin the outskirts, so that a halo fades into the field.
    keep = abs(offset) < rng.uniform(1, _EXTENT, len(halo))
    return halo[keep], below_mstar[keep], offset.real[keep], offset.imag[keep]


def draw_members(rng: np.random.Generator, halos: Halos, options: SkyOptions) -> Galaxies:
    n = len(halos.z)
    central_mag = rng.normal(-1.2 - 0.35 * np.log(halos.richness / 20), 0.35).clip(max=1)
    centrals = (np.arange(n), central_mag, np.zeros(n), np.zeros(n))
    reds = _satellites(rng, halos, halos.richness - 1, red=True)
    blue_fraction = np.minimum((0.12 + 0.35 * halos.z) * (halos.richness / 20) ** -0.2, 0.6)
    n_blue = rng.poisson(halos.richness * blue_fraction / (1 - blue_fraction))
    blues = _satellites(rng, halos, n_blue, red=False)
    columns: list[np.ndarray] = [np.concatenate(c) for c in zip(centrals, reds, blues, strict=True)]
    halo, below_mstar, east, north = columns
    row = np.arange(len(halo))
    is_central, is_red = row < n, row < n + len(reds[0])

    radius_kpc = 1000 * (halos.richness / 100) ** 0.2 / (COSMOLOGY.h0 / 100)
    radius_arcmin = (radius_kpc / COSMOLOGY.kpc_per_arcmin(halos.z))[halo]
    lon, lat = from_plane(
        east * radius_arcmin, north * radius_arcmin, halos.lon[halo], halos.lat[halo]
    )
    velocity = rng.normal(0, halos.sigma_v[halo] * np.where(is_central, 0.25, 1))
    z = halos.z[halo] + (1 + halos.z[halo]) * velocity / C_KM_S
    mag = mstar_i(halos.z)[halo] + below_mstar
    colors = np.hstack(
        [
            red_colors(rng, z[is_red], mag[is_red], options.scatter_scale),
            blue_colors(rng, z[~is_red], mag[~is_red]),
        ]
    )
    colors += rng.normal(0, _CLUSTER_COLOR_OFFSET_MAG, (4, n))[:, halo]
    members = Galaxies((lon + 180) % 360 - 180, lat, z, mag, colors, is_red, halo, is_central)
    return members.take(np.flatnonzero(mag < options.faintest_i))
