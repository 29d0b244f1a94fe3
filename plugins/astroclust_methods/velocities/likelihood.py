"""The likelihood of the mixture, compiled. `docs/velocities.md` gives the formula.

It is that of each galaxy's velocity, given its place on the sky. So holes, edges and fibres that
could not be placed drop out: they thin the field and the haloes alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from astroclust import kernel
from astroclust.science import dynamics

_surface_density: Any = kernel(dynamics.surface_density)
_dispersion_profile: Any = kernel(dynamics.dispersion_profile)

#: A halo's parameters: Mpc east and north, km/s, and the logs of its dispersion in km/s, of its
#: R200 in Mpc, and of its galaxies at its centre over the field's at all velocities.
EAST, NORTH, VELOCITY, LOG_SIGMA, LOG_SIZE, LOG_CONTRAST = range(6)
#: Mpc. Softens the profile's cusp, which would pin a centre to the nearest galaxy.
SOFTENING_MPC = 0.05
#: The relative step in radius that gives the slopes of the profiles.
_STEP = 1e-6


class Sample(NamedTuple):
    """The galaxies that are fitted, as arrays of shape (n,)."""

    east: np.ndarray
    north: np.ndarray
    velocity: np.ndarray
    variance: np.ndarray
    #: The field's probability per km/s at each velocity.
    field: np.ndarray
    #: The velocities between which the catalog could hold a galaxy.
    low: float
    high: float


@kernel
def _gaussian(x: float) -> float:
    return math.exp(-0.5 * x * x) / math.sqrt(2 * math.pi) if abs(x) < 8 else 0.0


@kernel
def _below(x: float) -> float:
    return 0.5 * math.erfc(-x / math.sqrt(2)) if abs(x) < 6 else 1.0 * (x > 0)


@kernel
def evaluate(
    sample: Sample, haloes: np.ndarray, density: np.ndarray, total: np.ndarray, scores: np.ndarray
) -> float:
    """The log-likelihood of haloes of shape (k, 6). It fills in the last three arguments.

    Parameters
    ----------
    density, total
        Each component's density per km/s at each galaxy, and its integral over the velocities.
        Shape (n, 1 + k): the field, and each halo.
    scores
        The derivatives of each galaxy's log-likelihood, shape (n, 6 k).
    """
    values, of_total = np.exp(np.minimum(haloes, 30.0)), np.empty(haloes.size)
    log_likelihood = 0.0
    for i in range(len(sample.velocity)):
        density[i, 0], total[i, 0] = above, under = sample.field[i], 1.0
        for k in range(len(haloes)):
            dx, dy = sample.east[i] - haloes[k, EAST], sample.north[i] - haloes[k, NORTH]
            radius2 = dx * dx + dy * dy + SOFTENING_MPC**2
            r = math.sqrt(radius2) / values[k, LOG_SIZE]
            surface = _surface_density(r)
            slope = (_surface_density(r * (1 + _STEP)) / surface - 1) / _STEP
            surface *= values[k, LOG_CONTRAST]
            profile = _dispersion_profile(r)
            fall = (_dispersion_profile(r * (1 + _STEP)) / profile - 1) / _STEP
            sigma2 = (values[k, LOG_SIGMA] * profile) ** 2
            width, mean = math.sqrt(sigma2 + sample.variance[i]), haloes[k, VELOCITY]
            x = (sample.velocity[i] - mean) / width
            low, high = (sample.low - mean) / width, (sample.high - mean) / width
            line, seen = surface * _gaussian(x) / width, surface * (_below(high) - _below(low))
            at_low, at_high = surface * _gaussian(low), surface * _gaussian(high)
            # The derivatives of the density, and then those of its integral.
            for out, by_contrast, by_mean, by_width in (
                (scores[i], line, line * x, line * (x * x - 1)),
                (of_total, seen, at_low - at_high, low * at_low - high * at_high),
            ):
                at, by_sigma = 6 * k, by_width * sigma2 / width**2
                outward = by_contrast * slope + by_sigma * fall
                out[at + EAST], out[at + NORTH] = -outward * dx / radius2, -outward * dy / radius2
                out[at + VELOCITY], out[at + LOG_SIGMA] = by_mean / width, by_sigma
                out[at + LOG_SIZE], out[at + LOG_CONTRAST] = -outward, by_contrast
            density[i, 1 + k], total[i, 1 + k] = line, seen
            above, under = above + line, under + seen
        log_likelihood += math.log(above / under)
        above, under = 1 / above, 1 / under
        for p in range(haloes.size):
            scores[i, p] = scores[i, p] * above - of_total[p] * under
    return log_likelihood


@kernel
def gains(sample: Sample, trials: np.ndarray, density: np.ndarray, total: np.ndarray) -> np.ndarray:
    """What each trial halo, shape (k, 6), adds to the log-likelihood of a model held fixed."""
    found = np.zeros(len(trials))
    for k in range(len(trials)):
        sigma, size = math.exp(trials[k, LOG_SIGMA]), math.exp(trials[k, LOG_SIZE])
        contrast = math.exp(trials[k, LOG_CONTRAST])
        for i in range(len(density)):
            dx, dy = sample.east[i] - trials[k, EAST], sample.north[i] - trials[k, NORTH]
            if dx * dx + dy * dy < (2 * size) ** 2:
                r = math.sqrt(dx * dx + dy * dy + SOFTENING_MPC**2) / size
                surface = contrast * _surface_density(r)
                line = _gaussian((sample.velocity[i] - trials[k, VELOCITY]) / sigma) / sigma
                found[k] += math.log((1 + surface * line / density[i]) / (1 + surface / total[i]))
    return found


@kernel
def on_grid(lines: np.ndarray, weight: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The sums over n galaxies of log(line x weight + rest), shape (a, b, c).

    `lines` has shape (a, b, n), and `weight` and `rest` have shape (n, c).
    """
    found = np.zeros((lines.shape[0], lines.shape[1], weight.shape[1]))
    product = np.ones(weight.shape[1])
    for a, b in np.ndindex(lines.shape[:2]):
        for i in range(len(weight)):
            for c in range(len(product)):
                product[c] *= lines[a, b, i] * weight[i, c] + rest[i, c]
            # Logs are slow, so one is taken for as many galaxies as cannot underflow.
            if i % 24 == 23 or i == len(weight) - 1:
                for c in range(len(product)):
                    found[a, b, c] += math.log(product[c])
                    product[c] = 1.0
    return found
