"""The posterior of a set of halos, compiled: one cluster's fits ask for it over a hundred times."""

import math
from typing import Any

import numpy as np

from astroclust import kernel
from astroclust.science.dynamics import surface_density

#: The galaxies of even the coldest group are spread about this far, in Mpc. Our own choice.
SMALLEST_HALO_MPC = 0.4
#: The finite difference in the dispersion, as a share of it. Our own choice.
_STEP = 0.001

_surface_density: Any = kernel(surface_density)


@kernel
def _on_sky(radius_mpc: float, r200_mpc: float, wider_mpc: float) -> tuple[float, float]:
    """The profile, and the slope of its log by that of the dispersion, which widens it."""
    profile = _surface_density(radius_mpc / r200_mpc)
    return profile, (_surface_density(radius_mpc / wider_mpc) / profile - 1) / _STEP


@kernel
def cost(
    values: np.ndarray,
    radius_mpc: np.ndarray,
    galaxies: np.ndarray,
    ring_shares: np.ndarray,
    ring_radii_mpc: np.ndarray,
    mpc_per_km_s: float,
    priors: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Minus the log posterior of k halos, and its gradient by `values`.

    Parameters
    ----------
    values
        The `log_contrast`, `velocity_1000` and `log_sigma` of each halo in turn, shape (3 k,).
    radius_mpc
        Each galaxy's distance from each halo, shape (k, n).
    galaxies
        A `Sample`'s `velocity`, `velocity_err`, `background` and `background_total`, shape (4, n).
    ring_shares, ring_radii_mpc
        The share of the observed sky in each ring about each halo, shape (k, rings), and the
        rings' radii. With no rings, only the velocities are fitted.
    mpc_per_km_s
        R200 over the dispersion.
    priors
        The mean and width of the Gaussian prior on each of a halo's values, shape (3, 2).
    """
    n_halos, n = radius_mpc.shape
    n_rings = ring_shares.shape[1]
    velocity, velocity_err = galaxies[0], galaxies[1]
    seen, expected = galaxies[2].copy(), galaxies[3].copy()
    # The slopes of `seen` and of `expected` at each galaxy, by each value.
    seen_slopes, expected_slopes = np.zeros((3 * n_halos, n)), np.zeros((3 * n_halos, n))
    # Where positions count, every galaxy has the same `expected`: the mean over the rings.
    in_rings, ring_slopes = 1.0, np.zeros(3 * n_halos)
    for halo in range(n_halos):
        by_contrast, by_velocity, by_sigma = 3 * halo, 3 * halo + 1, 3 * halo + 2
        contrast, sigma = math.exp(values[by_contrast]), math.exp(values[by_sigma])
        r200_mpc = math.hypot(sigma * mpc_per_km_s, SMALLEST_HALO_MPC)
        wider_mpc = math.hypot((1 + _STEP) * sigma * mpc_per_km_s, SMALLEST_HALO_MPC)
        for i in range(n):
            profile, widening = _on_sky(radius_mpc[halo, i], r200_mpc, wider_mpc)
            variance = sigma**2 + velocity_err[i] ** 2
            offset = velocity[i] - 1000 * values[by_velocity]
            line = math.exp(-0.5 * offset**2 / variance) / math.sqrt(2 * math.pi * variance)
            density = contrast * profile * line
            spreading = (offset**2 / variance - 1) * sigma**2 / variance + widening
            seen[i] += density
            seen_slopes[by_contrast, i] = density
            seen_slopes[by_velocity, i] = density * 1000 * offset / variance
            seen_slopes[by_sigma, i] = density * spreading
            expected[i] += contrast * profile
            expected_slopes[by_contrast, i] = contrast * profile
            expected_slopes[by_sigma, i] = contrast * profile * widening
        for ring in range(n_rings):
            profile, widening = _on_sky(ring_radii_mpc[ring], r200_mpc, wider_mpc)
            number = contrast * profile * ring_shares[halo, ring]
            in_rings += number
            ring_slopes[by_contrast] += number
            ring_slopes[by_sigma] += number * widening

    total, gradient = 0.0, np.zeros(3 * n_halos)
    for i in range(n):
        total -= math.log(seen[i] / (in_rings if n_rings else expected[i]))
    for k in range(3 * n_halos):
        mean, width = priors[k % 3, 0], priors[k % 3, 1]
        pull = (values[k] - mean) / width
        total += pull**2 / 2
        gradient[k] = pull / width
        for i in range(n):
            due = ring_slopes[k] / in_rings if n_rings else expected_slopes[k, i] / expected[i]
            gradient[k] += due - seen_slopes[k, i] / seen[i]
    return total, gradient
