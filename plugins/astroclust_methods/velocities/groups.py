"""Groups in the window: subclusters, and neighbours that a smooth field cannot stand for.

Each is a Plummer profile on the sky times a Gaussian in velocity. A set of them is an array of
shape (g, 6): Mpc east, Mpc north, 1000 km/s, and the logs of size, dispersion and number.
"""

import numpy as np

from astroclust_methods.velocities.window import Window

PRIOR_MEAN = np.array([0, 0, 0, np.log(0.3), np.log(250), np.log(15)])
PRIOR_WIDTH = np.array([100, 100, 100, 0.5, 0.4, 1.5])
N_PARAMETERS = len(PRIOR_MEAN)
#: The log-likelihood that a group must gain. Chance gives this in few windows.
MIN_GAIN = 10.0
_MOST_SEEDS = 250


def _offsets(groups: np.ndarray, window: Window) -> tuple[np.ndarray, ...]:
    east, north, velocity, log_size, log_sigma, _ = groups.T[:, :, None]
    return (
        window.xy_mpc[:, 0] - east,
        window.xy_mpc[:, 1] - north,
        window.velocity - 1000 * velocity,
        np.exp(2 * log_size),
        np.exp(2 * log_sigma),
    )


def numbers(groups: np.ndarray) -> np.ndarray:
    return np.exp(groups[:, -1])


def densities(groups: np.ndarray, window: Window) -> np.ndarray:
    """Per Mpc² and km/s at each galaxy, shape (g, n)."""
    x, y, v, size2, sigma2 = _offsets(groups, window)
    peak = numbers(groups)[:, None] * size2 / np.pi / np.sqrt(2 * np.pi * sigma2)
    return peak / (size2 + x**2 + y**2) ** 2 * np.exp(-np.minimum(v**2 / (2 * sigma2), 50))


def slopes(groups: np.ndarray, window: Window) -> np.ndarray:
    """The derivatives of `densities` by each parameter, shape (6 g, n)."""
    x, y, v, size2, sigma2 = _offsets(groups, window)
    pull = 4 / (size2 + x**2 + y**2)
    of_log = [x * pull, y * pull, 1000 * v / sigma2, 2 - size2 * pull, v**2 / sigma2 - 1, x**0]
    return (np.stack(of_log, axis=1) * densities(groups, window)[:, None]).reshape(-1, x.shape[1])


def propose(window: Window, density: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Groups of typical size at the allowed galaxies where `density` falls furthest short."""
    seeds = np.flatnonzero(allowed)
    seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
    trials = np.tile(PRIOR_MEAN, (len(seeds), 1))
    trials[:, :2], trials[:, 2] = window.xy_mpc[seeds], window.velocity[seeds] / 1000
    shapes = densities(trials, window) / numbers(trials)[:, None]
    chosen = []
    for _ in range(most):
        contrast = shapes / density
        number = np.full(len(trials), 10.0)
        for _ in range(3):
            excess = number[:, None] * contrast
            number = (excess / (1 + excess)).sum(axis=1)
        gain = np.log1p(number[:, None] * contrast).sum(axis=1) - number
        # Fitting its place and size, and the rest with it, will add to a group's gain.
        promising = gain > MIN_GAIN / 2
        if not promising.any():
            break
        best = gain.argmax()
        chosen.append(np.append(trials[best, :-1], np.log(number[best])))
        density = density + number[best] * shapes[best]
        trials, shapes = trials[promising], shapes[promising]
    return np.reshape(chosen, (-1, N_PARAMETERS))
