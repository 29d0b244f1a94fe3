"""The field plus any number of haloes, fitted to the galaxies round a peak of their density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from astroclust.science.dynamics import Frame
from astroclust.sky.cosmology import C_KM_S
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
#: The most places that are added to show where spectra were taken. See `_tracers`.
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
#: The means and widths of Gaussian priors on a halo's parameters. Place and velocity count from
#: where it was first seen, and R200 from that which its dispersion implies.
_HALO_PRIOR = np.array(
    [(0, 0.12), (0, 0.12), (0, 1000), (np.log(450), 0.6), (0, 0.2), (3.7, 1.2)]
).T
#: Each row is a combination of the parameters that is independent of the others.
_TERMS = np.eye(6)
_TERMS[LOG_SIZE, LOG_SIGMA] = -1
_PRECISION = _TERMS.T @ np.diag(_HALO_PRIOR[1] ** -2) @ _TERMS
#: Further haloes are tried at this many galaxies at most, with this dispersion in km/s.
_MOST_SEEDS = 300
_SEED_SIGMA_KM_S = 280.0
#: Haloes are sought this far out, in Mpc and km/s, and up to this number.
_SEED_REACH = (4.0, 5000.0)
_MOST_HALOES = 10


@dataclass(frozen=True, eq=False)
class Solution:
    """The most probable parameters for a given number of haloes."""

    #: Shape (k, 6): the fitted haloes, and where each was first seen.
    haloes: np.ndarray
    seeds: np.ndarray
    log_posterior: float
    #: What each halo's parameters cost in log evidence, by Laplace's approximation: more where
    #: they are unusual, or must be finely tuned.
    prices: np.ndarray
    #: Shape (n, 1 + k), as `evaluate` gives them.
    density: np.ndarray
    total: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """Each galaxy's probability of being in each halo, shape (n, k)."""
        return np.asarray(self.density[:, 1:] / self.density.sum(axis=1, keepdims=True))


class Mixture:
    """The galaxies in the window about a frame's origin, and the fits to them."""

    def __init__(self, frame: Frame, usable: np.ndarray) -> None:
        near = usable & (frame.radius_mpc < RADIUS_MPC)
        low, high = (sign * _limit(sign * frame.velocity[near]) for sign in (-1, 1))
        # The field's own order depends on the start, and the fit must not.
        rows = np.flatnonzero(near)
        rows = rows[np.lexsort((frame.radius_mpc[rows], np.abs(frame.velocity[rows])))]
        inside = (low <= frame.velocity[rows]) & (frame.velocity[rows] <= high)
        #: The galaxies in the window. In `sample` they come first, and the tracers after them.
        self.rows = rows[inside]
        xy, velocity = frame.xy_mpc[self.rows], frame.velocity[self.rows]
        in_ring = np.hypot(*xy.T) > _FIELD_FROM_MPC
        tracers = _tracers(frame, rows[~inside], in_ring.sum())
        # The field's share within the window: that of the ring, or if it is empty, of them all.
        n_ring = in_ring.sum() + np.sum(np.hypot(*tracers.T) > _FIELD_FROM_MPC)
        of_all = len(xy) / (len(xy) + len(tracers))
        in_window = (in_ring.sum() + _EVEN_GALAXIES * of_all) / (n_ring + _EVEN_GALAXIES)
        field = np.interp(velocity, *_field_density(xy[in_ring], velocity[in_ring], low, high))
        east, north = np.vstack([xy, tracers]).T.copy()
        ones = np.ones(len(tracers))
        self.sample = Sample(
            east,
            north,
            velocity=np.append(velocity, C_KM_S * ones),
            variance=np.append(frame.velocity_err[self.rows] ** 2, ones),
            field=np.append(in_window * field, ones),
            low=low,
            high=high,
        )
        self.log_contrast = _HALO_PRIOR[0, LOG_CONTRAST] + np.log(in_window)
        #: R200 over the dispersion, in Mpc per km/s.
        self.mpc_per_km_s = frame.r200_mpc(700.0) / 700

    def halo(self, east: float, north: float, velocity: float, sigma: float) -> np.ndarray:
        """A typical halo of this dispersion."""
        logs = np.log([sigma, sigma * self.mpc_per_km_s])
        return np.array([east, north, velocity, *logs, self.log_contrast])

    def fit(self, first: np.ndarray, seeds: np.ndarray) -> Solution:
        """Maximise the posterior, starting from these haloes."""
        mean = np.tile(self.halo(0, 0, 0, np.exp(_HALO_PRIOR[0, LOG_SIGMA])), (len(seeds), 1))
        mean[:, : VELOCITY + 1] = seeds[:, : VELOCITY + 1]
        n = len(self.sample.east)
        density, total = np.empty((2, n, 1 + len(first)))
        scores, ones = np.empty((n, first.size)), np.ones(n)
        evaluate(self.sample, first, density, total, scores)
        # In units of their errors the parameters are nearly independent, and few steps are needed.
        curvature = scores.T @ scores + np.kron(np.eye(len(first)), _PRECISION)
        units = dtrtri(np.linalg.cholesky(curvature), lower=True)[0]

        def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
            haloes = first + (steps @ units).reshape(-1, 6)
            pull = ((haloes - mean) @ _PRECISION).ravel()
            value = pull @ (haloes - mean).ravel() / 2
            value -= evaluate(self.sample, haloes, density, total, scores)
            return value, units @ (pull - ones @ scores)

        steps = np.zeros(first.size)
        steps = minimize(cost, steps, jac=True, method="L-BFGS-B", options={"gtol": 0.03}).x
        log_posterior, haloes = -cost(steps)[0], first + (steps @ units).reshape(-1, 6)
        own = scores.reshape(n, -1, 6).transpose(1, 2, 0)
        narrowing = np.linalg.solve(_PRECISION, own @ own.transpose(0, 2, 1) + _PRECISION)
        unusual = ((haloes - mean) @ _PRECISION * (haloes - mean)).sum(axis=1)
        prices = (unusual + np.linalg.slogdet(narrowing)[1]) / 2
        return Solution(haloes, seeds, log_posterior, prices, density, total)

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
        if gain.max(initial=0) < HALO_GAIN / 2:
            return None
        added = trials[gain.argmax()]
        haloes, seeds = (np.vstack([old, added]) for old in (fitted.haloes, fitted.seeds))
        return self.fit(haloes, seeds)

    def split(self, fitted: Solution, index: int) -> Solution:
        """The fit with one halo taken as two on one line of sight. The second comes last."""
        parts = np.tile(fitted.haloes[index], (2, 1))
        parts[:, VELOCITY] += np.exp(parts[:, LOG_SIGMA]) * [0.9, -0.9]
        parts[:, [LOG_SIGMA, LOG_SIZE]] += np.log(0.45)
        haloes, seeds = (np.vstack([old, parts[1]]) for old in (fitted.haloes, fitted.seeds))
        haloes[index] = seeds[index] = parts[0]
        return self.fit(haloes, seeds)

    def merged(self, fitted: Solution, parts: np.ndarray) -> Solution:
        """The fit with some haloes taken as one, which comes first."""
        s, weight = self.sample, fitted.shares @ parts
        east, north, mean = np.average([s.east, s.north, s.velocity], axis=1, weights=weight)
        sigma = np.sqrt(np.average((s.velocity - mean) ** 2, weights=weight))
        whole = self.halo(east, north, mean, sigma)
        whole[LOG_CONTRAST] = fitted.haloes[parts, LOG_CONTRAST].max()
        haloes, seeds = (np.vstack([whole, old[~parts]]) for old in (fitted.haloes, fitted.seeds))
        seeds[0, : NORTH + 1] = 0
        return self.fit(haloes, seeds)


def _tracers(frame: Frame, beyond: np.ndarray, n_ring: int) -> np.ndarray:
    """Places that can only be field, against which a halo stands out on the sky. Shape (n, 2).

    They are those of the galaxies beyond the window. A catalog that ends with the window, but
    fills the ring, is taken to be a survey: its lack is made up by an even sunflower of points.
    """
    n = max(min(n_ring, _MOST_TRACERS) - len(beyond), 0)
    turn = np.arange(n) + 0.5
    angle = np.pi * (3 - np.sqrt(5)) * turn
    even = (RADIUS_MPC * np.sqrt(turn / n) * [np.cos(angle), np.sin(angle)]).T
    if n:
        even = even[frame.in_outline(even, RADIUS_MPC)]
    return np.vstack([frame.xy_mpc[beyond[:_MOST_TRACERS]], even])


def _field_density(
    xy: np.ndarray, velocity: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Velocities, and the field's probability per km/s at each, from the galaxies of the ring."""
    n_bins = int((high - low) / _BIN_KM_S) + 1
    step = (high - low) / n_bins
    sector = (np.arctan2(*xy.T) / (2 * np.pi) * _SECTORS // 1).astype(int)
    counts = np.zeros((_SECTORS, n_bins))
    np.add.at(counts, (sector, ((velocity - low) // step).astype(int).clip(0, n_bins - 1)), 1)
    # More galaxies resolve a thinner wall.
    walls = gaussian_filter1d(counts, np.clip(4000 / np.sqrt(len(xy) + 1), *_WALL_KM_S) / step)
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
