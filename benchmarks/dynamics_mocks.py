"""Simulated clusters with few or many spectra, in worlds that differ from the fitted models."""

import numpy as np

from astroclust.simulation.nearby import simulate_nearby_cluster
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

#: plain: Gaussian velocities of one dispersion, and a cored profile that ends at R200.
#: infall: a flattened NFW halo with radial orbits, infall and groups (`simulate_nearby_cluster`).
#: fibres: the same, with the core three times less complete than the outskirts, and a hole.
#: cone: the same, with spectra only within 0.6 R200.
WORLDS = ("plain", "infall", "fibres", "cone")
COSMOLOGY = Cosmology()
HALF_SIDE_MPC = 8.0


def r200_mpc(sigma, z):
    return np.sqrt(3) * sigma / (10 * COSMOLOGY.h0 * COSMOLOGY.expansion_rate(z))


def cored_cluster(n, sigma, z, rng):
    """Mpc east and north, and km/s."""
    radius = r200_mpc(sigma, z) * 0.15 * np.sqrt((1 + 0.15**-2) ** rng.random(n) - 1)
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack(
        [radius * np.cos(angle), radius * np.sin(angle), rng.normal(0, sigma, n)]
    )


def neighbour(z, rng):
    """Another cluster, 1.5-4 Mpc away at a like velocity, or in front or behind."""
    n, sigma = round(5 * 20 ** rng.random()), rng.uniform(250, 800)
    if rng.random() < 0.5:
        away, velocity = rng.uniform(1.5, 4), rng.normal(0, 1000)
    else:
        away, velocity = rng.uniform(0, 2), rng.choice([-1, 1]) * rng.uniform(3000, 7000)
    angle = rng.uniform(0, 2 * np.pi)
    place = np.array([away * np.cos(angle), away * np.sin(angle), velocity])
    return cored_cluster(n, sigma, z, rng) + place


def _halo_with_infall(sigma, z, rng):
    """Mpc east and north and km/s; who is a member within R200 on the sky; R200; sigma."""
    mass = 1e15 / (0.7 * COSMOLOGY.expansion_rate(z)) * (sigma / 1083) ** 3
    table = simulate_nearby_cluster(
        m200_msun=mass, n200=600, cz_km_s=z * C_KM_S, cz_err_km_s=1e-3, seed=rng.integers(2**31)
    )
    xy = np.column_stack(geometry.to_plane(table["ra"], table["dec"], 150, 2))
    xy *= COSMOLOGY.kpc_per_arcmin(z) / 1000
    points = np.column_stack([xy, (table["cz"] - z * C_KM_S) / (1 + z)])
    r200 = table.meta["r200_kpc"] / 1000
    counted = np.array(table["is_member"]) & (np.hypot(*xy.T) < r200)
    return points, counted, r200, table.meta["sigma_v"]


def draw(world, n, z, ra, dec, rng):
    """A cluster with `n` member spectra within R200.

    Gives its galaxies' columns, its true dispersion, and that of the `n` that were drawn.
    """
    sigma = float(np.clip(330 * (n / 5) ** 0.25 * rng.lognormal(0, 0.25), 250, 1300))
    if world == "plain":
        n_field = rng.poisson(rng.uniform(1, 5) * (2 * HALF_SIDE_MPC) ** 2)
        field = rng.uniform(-1, 1, (n_field, 3)) * [HALF_SIDE_MPC, HALF_SIDE_MPC, 12_000]
        points, reach = np.vstack([cored_cluster(n, sigma, z, rng), field]), np.inf
        drawn = points[:n, 2]
    else:
        points, counted, r200, sigma = _halo_with_infall(sigma, z, rng)
        radius, reach = np.hypot(*points[:, :2].T), 0.6 * r200 if world == "cone" else np.inf
        chance = 1.0 * (radius < reach)
        if world == "fibres":
            chance *= (0.33 + 0.67 * np.minimum(radius / r200, 1)) * (
                np.hypot(*(points[:, :2] / r200 - [0.7, 0]).T) > 0.4
            )
        # Spectra are taken in a random order until the cluster has its share.
        turn = np.where(chance > 0, rng.random(len(chance)) / np.maximum(chance, 1e-9), np.inf)
        observed = (turn <= np.sort(turn[counted])[n - 1]) & (chance > 0)
        points, drawn = points[observed], points[observed & counted, 2]
    if rng.random() < 0.5:
        other = neighbour(z, rng)
        points = np.vstack([points, other[np.hypot(*other[:, :2].T) < reach]])
    east, north = points[:, :2].T * 1000 / COSMOLOGY.kpc_per_arcmin(z)
    columns = dict(zip(("ra", "dec"), geometry.from_plane(east, north, ra, dec), strict=True))
    cz = rng.normal(z * C_KM_S + points[:, 2] * (1 + z), 40)
    return columns | {"cz": cz, "cz_err": np.full(len(cz), 40.0)}, sigma, float(drawn.std(ddof=1))
