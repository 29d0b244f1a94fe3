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
    #: The probability per km/s at each velocity: for the field, and for a bad redshift in a halo.
    field: np.ndarray
    stray: np.ndarray
    #: The velocities between which the catalog could hold a galaxy.
    low: float
    high: float


@kernel
def _gaussian(x: float) -> float:
    # Held level far out, because underflow is slow.
    return math.exp(-0.5 * min(x * x, 200.0)) / math.sqrt(2 * math.pi)


@kernel
def _below(x: float) -> float:
    return 0.5 * math.erfc(-x / math.sqrt(2)) if abs(x) < 6 else 1.0 * (x > 0)


@kernel
def evaluate(
    sample: Sample,
    parameters: np.ndarray,
    density: np.ndarray,
    total: np.ndarray,
    scores: np.ndarray,
) -> float:
    """The log-likelihood. It fills in the last three arguments.

    Parameters
    ----------
    parameters
        The log odds of a bad redshift, and then the haloes.
    density, total
        Each component's density per km/s at each galaxy, and its integral over the velocities.
        Shape (n, 2 + haloes): the field, the haloes' bad redshifts, and each halo.
    scores
        The derivatives of each galaxy's log-likelihood, shape (n, parameters).
    """
    values, of_total = np.exp(np.minimum(parameters, 30.0)), np.empty(len(parameters))
    bad, log_likelihood = values[0] / (1 + values[0]), 0.0
    for i in range(len(sample.velocity)):
        in_haloes = seen_in_haloes = every = 0.0
        for k in range(density.shape[1] - 2):
            at = 1 + 6 * k
            dx, dy = sample.east[i] - parameters[at], sample.north[i] - parameters[at + NORTH]
            radius2 = dx * dx + dy * dy + SOFTENING_MPC**2
            r = math.sqrt(radius2) / values[at + LOG_SIZE]
            surface = _surface_density(r)
            slope = (_surface_density(r * (1 + _STEP)) / surface - 1) / _STEP
            surface *= values[at + LOG_CONTRAST]
            profile = _dispersion_profile(r)
            fall = (_dispersion_profile(r * (1 + _STEP)) / profile - 1) / _STEP
            sigma2 = (values[at + LOG_SIGMA] * profile) ** 2
            width, mean = math.sqrt(sigma2 + sample.variance[i]), parameters[at + VELOCITY]
            x = (sample.velocity[i] - mean) / width
            low, high = (sample.low - mean) / width, (sample.high - mean) / width
            good = (1 - bad) * surface
            line, seen = good * _gaussian(x) / width, good * (_below(high) - _below(low))
            at_low = good * _gaussian(low) if low > -6 else 0.0
            at_high = good * _gaussian(high) if high < 6 else 0.0
            own = sigma2 / width**2
            # The derivatives of the density, and then those of its integral.
            for out, by_contrast, by_mean, by_sigma in (
                (
                    scores[i],
                    line + bad * surface * sample.stray[i],
                    line * x / width,
                    line * (x * x - 1) * own,
                ),
                (
                    of_total,
                    seen + bad * surface,
                    (at_low - at_high) / width,
                    (low * at_low - high * at_high) * own,
                ),
            ):
                outward = by_contrast * slope + by_sigma * fall
                out[at + EAST], out[at + NORTH] = -outward * dx / radius2, -outward * dy / radius2
                out[at + VELOCITY], out[at + LOG_SIGMA] = by_mean, by_sigma
                out[at + LOG_SIZE], out[at + LOG_CONTRAST] = -outward, by_contrast
            density[i, 2 + k], total[i, 2 + k] = line, seen
            in_haloes, seen_in_haloes = in_haloes + line, seen_in_haloes + seen
            every += surface
        density[i, 0], total[i, 0] = sample.field[i], 1.0
        density[i, 1], total[i, 1] = bad * every * sample.stray[i], bad * every
        above = 1 / (density[i, 0] + density[i, 1] + in_haloes)
        under = 1 / (1 + total[i, 1] + seen_in_haloes)
        log_likelihood += math.log(under / above)
        for p in range(1, len(parameters)):
            scores[i, p] = scores[i, p] * above - of_total[p] * under
        scores[i, 0] = ((1 - bad) * density[i, 1] - bad * in_haloes) * above
        scores[i, 0] -= ((1 - bad) * total[i, 1] - bad * seen_in_haloes) * under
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
