"""Groups of galaxies in projected phase space: their profile, and the search for them."""

from collections.abc import Iterator

import numpy as np

__all__ = ["find_groups", "plummer_density"]

# These three are our own choices.
#: The galaxies that a trial group starts with, and the steps that then fit their number.
_FIRST_NUMBER = 10.0
_NUMBER_STEPS = 3
#: The Gaussian is held level beyond 10 sigma, so that it never underflows.
_LARGEST_EXPONENT = 50


def plummer_density(
    radius2: np.ndarray, velocity: np.ndarray, size2: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """A Plummer (1911) profile on the sky times a Gaussian in velocity. Arguments broadcast.

    Parameters
    ----------
    radius2, size2
        The squares of the distance from the centre and of the Plummer radius, in one unit.
    velocity, variance
        The offset from the group's velocity in km/s, and the square of its dispersion.

    Returns
    -------
    numpy.ndarray
        The density per unit area and km/s. Its integral is 1.
    """
    line = np.exp(-np.minimum(velocity**2 / (2 * variance), _LARGEST_EXPONENT))
    return size2 / np.pi / np.sqrt(2 * np.pi * variance) / (size2 + radius2) ** 2 * line


def find_groups(
    trials: np.ndarray, density: np.ndarray, min_gain: float = -np.inf
) -> Iterator[tuple[int, float]]:
    """Add trial groups to a model one by one, each time the one that fits the galaxies best.

    Parameters
    ----------
    trials
        Each trial group's `plummer_density` at each galaxy, shape (n_trials, n).
    density
        The model's density at each galaxy before any is added, shape (n,).
    min_gain
        The search ends when no trial adds this much to the Poisson log-likelihood.

    Yields
    ------
    index : int
        The row of `trials`.
    number : float
        The number of galaxies that fits it best.
    """
    remaining = np.arange(len(trials))
    while True:
        contrast = trials[remaining] / density
        number = np.full(len(remaining), _FIRST_NUMBER)
        for _ in range(_NUMBER_STEPS):
            excess = number[:, None] * contrast
            number = (excess / (1 + excess)).sum(axis=1)
        gain = np.log1p(number[:, None] * contrast).sum(axis=1) - number
        promising = gain > min_gain
        if not promising.any():
            return
        best = gain.argmax()
        yield int(remaining[best]), float(number[best])
        density = density + number[best] * trials[remaining[best]]
        remaining = remaining[promising]
