"""The field plus any number of haloes, fitted to the galaxies round a peak of their density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize
from scipy.special import ndtr

from astroclust.science.dynamics import Frame
from astroclust_methods.velocities.likelihood import (
    EAST,
    LOG_CONTRAST,
    LOG_SIGMA,
    LOG_SIZE,
    NORTH,
    VELOCITY,
    Sample,
    evaluate,
    gains,
)

#: The log posterior that a further halo must gain. Chance seldom gives it.
HALO_GAIN = 10.0
#: The window, in Mpc and km/s. It holds 3 R200 of a rich cluster, and field on either side.
RADIUS_MPC = 7.0
_HALF_WIDTH_KM_S = 10_000.0
#: Up to this many galaxies beyond the window, the nearest in velocity, are fitted too. They can
#: only be field, so they show where spectra were taken, and a halo must stand out against them.
_MOST_TRACERS = 250
#: Km/s. The last few velocities crowd this closely against a catalog's cut; a natural tail thins.
_SHARP_CUT_KM_S = 150.0
#: The field's velocities are measured beyond this radius in Mpc, in this many sectors.
_FIELD_FROM_MPC = 3.0
_SECTORS = 6
#: Km/s: the bins of the field's velocities, and the widths of a wall and of a smooth trend.
_BIN_KM_S = 100.0
_WALL_KM_S = (100.0, 400.0)
_TREND_KM_S = 2500.0
#: The field is given this many galaxies more, spread evenly, so that an empty ring serves too.
_EVEN_GALAXIES = 4.0
#: Km/s. The scatter of bad redshifts, which are mostly photometric ones.
_STRAY_KM_S = 3300.0
# Gaussian priors, as (mean, width).
#: On the log odds of a bad redshift: 3%, but a third is not ruled out.
_BAD_PRIOR = (-3.5, 2.0)
#: On a halo's parameters. Place and velocity count from where it was first seen, and R200 from
#: that which its dispersion implies.
_HALO_PRIOR = np.array(
    [(0, 0.12), (0, 0.12), (0, 1000), (np.log(450), 0.6), (0, 0.2), (3.7, 1.2)]
).T
#: Further haloes are tried at this many galaxies at most, with this dispersion in km/s.
_MOST_SEEDS = 150
_SEED_SIGMA_KM_S = 280.0
#: Haloes are sought this far out, in Mpc and km/s, and up to this number.
_SEED_REACH = (4.0, 5000.0)
_MOST_HALOES = 10


@dataclass(frozen=True, eq=False)
class Solution:
    """The most probable parameters for a given number of haloes."""

    log_odds_bad: float
    #: Shape (k, 6): the fitted haloes, and where each was first seen.
    haloes: np.ndarray
    seeds: np.ndarray
    log_posterior: float
    #: Shape (n, 2 + k), as `evaluate` gives them.
    density: np.ndarray
    total: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """Each galaxy's probability of being in each halo, shape (n, k)."""
        return np.asarray(self.density[:, 2:] / self.density.sum(axis=1, keepdims=True))


class Mixture:
    """The galaxies in the window about a frame's origin, and the fits to them."""

    def __init__(self, frame: Frame, usable: np.ndarray) -> None:
        near = usable & (frame.radius_mpc < RADIUS_MPC)
        low, high = (sign * _limit(sign * frame.velocity[near]) for sign in (-1, 1))
        # The field's own order depends on the start, and the fit must not.
        rows = np.flatnonzero(near)
        rows = rows[np.lexsort((frame.radius_mpc[rows], np.abs(frame.velocity[rows])))]
        inside = (low <= frame.velocity[rows]) & (frame.velocity[rows] <= high)
        self.rows, n = np.append(rows[inside], rows[~inside][:_MOST_TRACERS]), inside.sum()
        velocity, (east, north) = frame.velocity[self.rows], frame.xy_mpc[self.rows].T.copy()
        stray = normal(velocity, _STRAY_KM_S) / np.diff(ndtr(np.divide([low, high], _STRAY_KM_S)))
        field = np.interp(velocity, *_field_density(east[:n], north[:n], velocity[:n], low, high))
        ring = np.hypot(east, north) > _FIELD_FROM_MPC
        in_window = (ring[:n].sum() + _EVEN_GALAXIES) / (ring.sum() + _EVEN_GALAXIES)
        field[:n], field[n:], stray[n:] = in_window * field[:n], 1.0, 0.0
        variance = frame.velocity_err[self.rows] ** 2
        self.sample = Sample(east, north, velocity, variance, field, stray, low, high)
        self.log_contrast = _HALO_PRIOR[0, LOG_CONTRAST] + np.log(in_window)
        #: R200 over the dispersion, in Mpc per km/s.
        self.mpc_per_km_s = frame.r200_mpc(700.0) / 700

    def halo(self, east: float, north: float, velocity: float, sigma: float) -> np.ndarray:
        """A typical halo of this dispersion."""
        logs = np.log([sigma, sigma * self.mpc_per_km_s])
        return np.array([east, north, velocity, *logs, self.log_contrast])

    def fit(self, haloes: np.ndarray, seeds: np.ndarray, bad: float = _BAD_PRIOR[0]) -> Solution:
        """Maximise the posterior, starting from these haloes and log odds of a bad redshift."""
        first, (mean, precision) = np.append(bad, haloes), self._prior(seeds)
        n = len(self.rows)
        density, total = np.empty((2, n, 2 + len(haloes)))
        scores, ones = np.empty((n, len(first))), np.ones(n)
        evaluate(self.sample, first, density, total, scores)
        # In units of their errors the parameters are nearly independent, and few steps are needed.
        units = dtrtri(np.linalg.cholesky(scores.T @ scores + precision), lower=True)[0]

        def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = first + steps @ units
            pull = precision @ (parameters - mean)
            log_likelihood = evaluate(self.sample, parameters, density, total, scores)
            return pull @ (parameters - mean) / 2 - log_likelihood, units @ (pull - ones @ scores)

        best = minimize(cost, 0 * first, jac=True, method="L-BFGS-B", options={"gtol": 0.03}).x
        log_posterior = -cost(best)[0]
        best = first + best @ units
        return Solution(best[0], best[1:].reshape(-1, 6), seeds, log_posterior, density, total)

    def _prior(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the inverse covariance of all the parameters."""
        means = np.tile(_HALO_PRIOR[0], (len(seeds), 1))
        means[:, : VELOCITY + 1] = seeds[:, : VELOCITY + 1]
        means[:, LOG_CONTRAST] = self.log_contrast
        means[:, LOG_SIZE] = means[:, LOG_SIGMA] + np.log(self.mpc_per_km_s)
        # Each row of `terms` is a combination of parameters that is independent of the others.
        terms = np.eye(1 + means.size)
        sizes = 1 + LOG_SIZE + 6 * np.arange(len(seeds))
        terms[sizes, sizes - LOG_SIZE + LOG_SIGMA] = -1
        terms /= np.append(_BAD_PRIOR[1], np.tile(_HALO_PRIOR[1], len(seeds)))[:, None]
        return np.append(_BAD_PRIOR[0], means), terms.T @ terms

    def decompose(self, sigma: float) -> Solution:
        """Fit a halo at the origin, and add others for as long as each gains `HALO_GAIN`."""
        first = self.halo(0, 0, 0, sigma)[None]
        best = self.fit(first, first)
        while len(best.haloes) < _MOST_HALOES:
            trial = self._with_another(best)
            if trial is None or trial.log_posterior < best.log_posterior + HALO_GAIN:
                break
            best = trial
        return best

    def _with_another(self, fitted: Solution) -> Solution | None:
        """The fit with one more halo, at the galaxy where a typical group would gain most."""
        s, reach = self.sample, _SEED_REACH
        rows = np.flatnonzero((np.hypot(s.east, s.north) < reach[0]) & (abs(s.velocity) < reach[1]))
        rows = rows[:: len(rows) // _MOST_SEEDS + 1]
        density, total = fitted.density.sum(axis=1), fitted.total.sum(axis=1)
        trials = np.tile(self.halo(0, 0, 0, _SEED_SIGMA_KM_S), (2, len(rows), 1))
        trials[..., [EAST, NORTH, VELOCITY]] = np.transpose([s.east, s.north, s.velocity])[rows]
        trials[..., LOG_CONTRAST] = np.log(np.outer([0.05, 0.4], total[rows])) + self.log_contrast
        trials = trials.reshape(-1, 6)
        gain = gains(s, trials, density, total)
        # Fitting the halo's place and size, and the rest with it, will add to its gain.
        if gain.max(initial=0) < HALO_GAIN / 4:
            return None
        added = trials[gain.argmax()]
        haloes, seeds = (np.vstack([old, added]) for old in (fitted.haloes, fitted.seeds))
        return self.fit(haloes, seeds, fitted.log_odds_bad)

    def split(self, fitted: Solution, index: int) -> Solution:
        """The fit with one halo taken as two on one line of sight. The second comes last."""
        parts = np.tile(fitted.haloes[index], (2, 1))
        parts[:, VELOCITY] += np.exp(parts[:, LOG_SIGMA]) * [0.9, -0.9]
        parts[:, [LOG_SIGMA, LOG_SIZE]] += np.log(0.45)
        haloes, seeds = (np.vstack([old, parts[1]]) for old in (fitted.haloes, fitted.seeds))
        haloes[index] = seeds[index] = parts[0]
        return self.fit(haloes, seeds, fitted.log_odds_bad)

    def merged(self, fitted: Solution, parts: np.ndarray) -> Solution:
        """The fit with some haloes taken as one, which comes first."""
        s, weight = self.sample, fitted.shares @ parts
        east, north, mean = np.average([s.east, s.north, s.velocity], axis=1, weights=weight)
        sigma = np.sqrt(np.average((s.velocity - mean) ** 2, weights=weight))
        whole = self.halo(east, north, mean, sigma)
        whole[LOG_CONTRAST] = fitted.haloes[parts, LOG_CONTRAST].max()
        haloes, seeds = (np.vstack([whole, old[~parts]]) for old in (fitted.haloes, fitted.seeds))
        seeds[0, : NORTH + 1] = 0
        return self.fit(haloes, seeds, fitted.log_odds_bad)


def _field_density(
    east: np.ndarray, north: np.ndarray, velocity: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Velocities, and the field's probability per km/s at each, from a ring round the origin."""
    n_bins, ring = int((high - low) / _BIN_KM_S) + 1, np.hypot(east, north) > _FIELD_FROM_MPC
    step = (high - low) / n_bins
    sector = (np.arctan2(east[ring], north[ring]) / (2 * np.pi) * _SECTORS // 1).astype(int)
    counts = np.zeros((_SECTORS, n_bins))
    np.add.at(counts, (sector, ((velocity[ring] - low) // step).astype(int).clip(0, n_bins - 1)), 1)
    # More galaxies resolve a thinner wall.
    walls = gaussian_filter1d(counts, np.clip(4000 / np.sqrt(ring.sum() + 1), *_WALL_KM_S) / step)
    # A wall crosses the whole ring. What only one or two sectors hold is another halo.
    walls = np.minimum(walls, 1.5 * np.sort(walls, axis=0)[-3]).sum(axis=0)
    density = np.maximum(walls, gaussian_filter1d(walls, _TREND_KM_S / step))
    density += _EVEN_GALAXIES / n_bins
    return low + step * (np.arange(n_bins) + 0.5), density / (density.sum() * step)


def normal(offset: np.ndarray, width: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum((offset / width) ** 2, 200)) / (np.sqrt(2 * np.pi) * width)


def _limit(velocity: np.ndarray) -> float:
    """How far up the window goes: to the catalog's own cut, such as cz > 0, if it shows one."""
    last = np.sort(velocity)[-5:]
    crowding = last[-1] - last[0]
    # Among a few galaxies, the last five are the cluster itself.
    is_cut = len(velocity) >= 30 and crowding < _SHARP_CUT_KM_S
    return min(last[-1] + crowding / 4 + 1, _HALF_WIDTH_KM_S) if is_cut else _HALF_WIDTH_KM_S
