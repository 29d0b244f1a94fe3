"""A simulated redshift survey round one cluster, built in three dimensions.

The cluster is a flattened NFW halo whose velocities solve the Jeans equation. Round it, groups
and single galaxies fall in and join the Hubble flow. None of this is a fitted model's form.
"""

import numpy as np
from astropy.table import Table

from astroclust.errors import UsageError
from astroclust.science.dynamics import hubble_km_s_mpc, r200_mpc
from astroclust.science.scaling import G
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

# A true member lies within this of the centre, in space.
MEMBER_R200 = 3.0
# Of the orbits: the beta of the Jeans equation.
_ANISOTROPY = 0.25
_DEPTH_KM_S = 6000.0
_REACH_R200 = 8.0
_GROUP_SHARE = 0.35
_GROUP_MEAN_SIZE = 5
# The grid of the profiles, in R200.
_RADII = np.geomspace(0.003, 12, 400)


def simulate_nearby_cluster(
    *,
    m200_msun: float = 5e14,
    n200: int = 150,
    ra: float = 150.0,
    dec: float = 2.0,
    cz_km_s: float = 9000.0,
    field_density: float = 1.0,
    cz_err_km_s: float = 30.0,
    cosmology: Cosmology | None = None,
    seed: int = 0,
) -> Table:
    """Galaxies with `id`, `ra`, `dec`, `cz`, `cz_err`, and the truth: `r_r200` and `is_member`.

    `n200` galaxies are expected inside R200, and `field_density` is in units of the cosmic mean
    that goes with that. A member lies within 3 R200 in space. `meta` has `r200_kpc`, `m200_msun`
    and `sigma_v`: the true dispersion of the members drawn within R200 on the sky.
    """
    if not (1e12 <= m200_msun <= 1e16 and 1 <= n200 <= 1e5 and cz_km_s >= 1000):
        raise UsageError("m200_msun must be 1e12-1e16, n200 1-100,000 and cz_km_s 1000 or more.")
    cosmology, rng = cosmology or Cosmology(), np.random.default_rng(seed)
    hubble = hubble_km_s_mpc(cz_km_s, cosmology)
    r200 = r200_mpc(m200_msun, hubble)
    v200 = np.sqrt(G * m200_msun / r200)
    # From here on, lengths are in R200 and velocities in V200, in which H is 0.1.
    mean_density = n200 / (4 / 3 * np.pi) * cosmology.omega_m / 200
    halo, halo_velocity = _halo(n200, rng)
    depth = _DEPTH_KM_S / (0.1 * v200)
    outer, outer_velocity = _surroundings(mean_density, field_density, depth, rng)
    position = np.vstack([halo, outer])
    velocity = v200 * np.concatenate([halo_velocity, outer_velocity])

    z = cz_km_s / C_KM_S
    east, north = position[:, :2].T * 1000 * r200 / cosmology.kpc_per_arcmin(z)
    radius = np.linalg.norm(position, axis=1)
    is_member = radius < MEMBER_R200
    inside = is_member & (np.hypot(*position[:, :2].T) < 1)
    sky = geometry.from_plane(east, north, ra, dec)
    columns = {
        "id": np.arange(len(radius)),
        "ra": sky[0],
        "dec": sky[1],
        "cz": rng.normal(cz_km_s + velocity * (1 + z), cz_err_km_s),
        "cz_err": np.full(len(radius), cz_err_km_s),
        "r_r200": radius,
        "is_member": is_member,
    }
    sigma_v = float(np.sqrt(np.mean(velocity[inside] ** 2))) if inside.any() else np.nan
    meta = {"r200_kpc": 1000 * r200, "m200_msun": m200_msun, "sigma_v": sigma_v}
    return Table(columns, meta=meta)


def _directions(n: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.normal(size=(n, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _draw_radii(density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    number = np.cumsum(4 * np.pi * _RADII**2 * density * np.gradient(_RADII))
    return np.interp(rng.uniform(0, number[-1], rng.poisson(number[-1])), number, _RADII)


def _halo(n200: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions, and velocities along the line of sight."""
    concentration = rng.lognormal(np.log(4), 0.25)
    x = concentration * _RADII
    mass = np.log1p(x) - x / (1 + x)
    mass /= np.interp(1, _RADII, mass)
    nfw = np.gradient(mass, _RADII) / (4 * np.pi * _RADII**2)
    weight = nfw * _RADII ** (2 * _ANISOTROPY)
    pressure = np.cumsum((weight * mass / _RADII**2 * np.gradient(_RADII))[::-1])[::-1]

    radius = _draw_radii(n200 * nfw / (1 + (_RADII / 2) ** 6), rng)
    direction = _directions(len(radius), rng)
    variance = np.interp(radius, _RADII, pressure / weight)
    velocity = rng.normal(0, np.sqrt(variance * (1 - _ANISOTROPY * (1 - direction[:, 2] ** 2))))
    position, axis = radius[:, None] * direction, _directions(1, rng)[0]
    return 0.9 * position + 0.35 * np.outer(position @ axis, axis), velocity


def _surroundings(
    mean_density: float, field_density: float, depth: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The infalling excess and the field, partly in groups."""
    # Each centre becomes one galaxy or a group, so there are fewer centres than galaxies.
    grouped = _GROUP_SHARE / _GROUP_MEAN_SIZE
    centres_per_galaxy = 1 - _GROUP_SHARE + grouped
    density = mean_density * centres_per_galaxy
    radius = _draw_radii(density * 35 * _RADII**-1.5 / (1 + _RADII**-4.0), rng)
    half_sides = np.array([_REACH_R200, _REACH_R200, depth])
    n_field = rng.poisson(field_density * density * 8 * half_sides.prod())
    field = rng.uniform(-1, 1, (n_field, 3)) * half_sides
    centres = np.vstack([radius[:, None] * _directions(len(radius), rng), field])

    r = np.linalg.norm(centres, axis=1)
    outflow = 0.1 * r - 0.95 * np.maximum(r, 1) ** -0.42
    velocity = rng.normal(outflow * centres[:, 2] / r, 0.12 + 0.35 / (1 + (r / 2) ** 2))
    is_group = rng.random(len(r)) < grouped / centres_per_galaxy
    sizes = np.where(is_group, rng.geometric(1 / _GROUP_MEAN_SIZE, len(r)), 1)
    spread = np.repeat(0.07 * np.cbrt(sizes - 1), sizes)
    position = rng.normal(np.repeat(centres, sizes, axis=0), spread[:, None])
    seen = (np.abs(position[:, :2]) < _REACH_R200).all(axis=1)
    return position[seen], rng.normal(np.repeat(velocity, sizes), spread)[seen]
