"""The density of galaxies in projected phase space, and its fit as a Poisson process.

A vector of parameters holds the `Shape`, the field's log density at each knot in velocity, and
then any number of groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import BFGS
from scipy.special import ndtr

from astroclust_methods.velocities import groups, populations
from astroclust_methods.velocities.groups import Group
from astroclust_methods.velocities.halos import normal
from astroclust_methods.velocities.populations import (
    CENTER,
    CENTER_XY,
    N_SHAPE,
    Shape,
    infall_share_within,
    profiles,
)
from astroclust_methods.velocities.window import Window

# All these constants are our own choices.
#: The spacing of the knots between which the field's density is interpolated.
_KNOT_KM_S = 500.0
#: Walls and voids change the log of the field's density by about this from knot to knot.
_FIELD_STEP = 0.6
#: Spectra that stay inside the cluster cannot tell it from a wall, so the field is kept smooth.
_SMOOTH_FIELD_STEP = 0.1
_MOST_GROUPS = 10
_MOST_STEPS = 80
#: The steps after which BFGS starts afresh: the information at a first guess is soon out of date.
_FRESH_CURVATURE_AT = (1, 2, 4, 8, 16)
#: The finite difference in each shape parameter.
_STEP = 1e-5


def _by_distinct_rows(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """A costly function of each element of a stack, in which many rows repeat the first."""
    if len(x) == 1:
        return function(x)
    values, differs = np.empty_like(x), (x != x[0]).any(axis=1)
    values[:] = function(x[0])
    values[differs] = function(x[differs])
    return values


def _nudged(parameters: np.ndarray) -> np.ndarray:
    """The vector, then a copy for each shape parameter with that one raised a little."""
    return parameters + _STEP * np.eye(N_SHAPE + 1, len(parameters), -1)


@dataclass(frozen=True, eq=False)
class Model:
    """The model of one window, with R200 held fixed."""

    window: Window
    r200_mpc: float
    #: False leaves out the cluster and its infall region.
    has_cluster: bool = True

    @cached_property
    def knots(self) -> np.ndarray:
        low, high = self.window.low_km_s, self.window.high_km_s
        return np.linspace(low, high, max(round((high - low) / _KNOT_KM_S), 1) + 1)

    @property
    def _field(self) -> slice:
        return slice(N_SHAPE, N_SHAPE + len(self.knots))

    def groups_in(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[self._field.stop :].reshape(-1, groups.N_PARAMETERS)

    def with_groups(self, parameters: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.append(parameters[: self._field.stop], others)

    @cached_property
    def _galaxy_hats(self) -> np.ndarray:
        """How much each knot counts at each galaxy, shape (n, knots)."""
        spacing = self.knots[1] - self.knots[0]
        return np.maximum(1 - np.abs(self.window.velocity[:, None] - self.knots) / spacing, 0)

    @cached_property
    def _hat_areas(self) -> np.ndarray:
        return np.trapezoid(np.eye(len(self.knots)), self.knots)

    @cached_property
    def _smooth_prior(self) -> tuple[np.ndarray, np.ndarray]:
        n = len(self.knots)
        steps = np.diff(np.eye(n), axis=0)
        steps /= _FIELD_STEP if self.window.sees_surroundings else _SMOOTH_FIELD_STEP
        precision = np.diag(np.append(populations.PRIOR_WIDTH**-2.0, np.full(n, 1 / (9 * n))))
        precision[self._field, self._field] += steps.T @ steps
        area = self.window.quadrature(np.zeros((1, 2)))[1].sum()
        level = np.log(0.3 * len(self.window.rows) / area / self._hat_areas.sum())
        return np.append(populations.PRIOR_MEAN, np.full(n, level)), precision

    @cached_property
    def _priors(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The prior's mean and inverse covariance, for each number of groups met so far."""
        return {}

    def _prior(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offset from the prior's mean, and its inverse covariance."""
        n = len(self.groups_in(parameters))
        if n not in self._priors:
            mean, smooth = self._smooth_prior
            precision = np.diag(np.append(0 * mean, np.tile(groups.PRIOR_WIDTH**-2.0, n)))
            precision[: len(mean), : len(mean)] = smooth
            self._priors[n] = np.append(mean, np.tile(groups.PRIOR_MEAN, n)), precision
        mean, precision = self._priors[n]
        return parameters - mean, precision

    def first_guess(self, sigma_v: float) -> np.ndarray:
        inside = np.hypot(*self.window.xy_mpc.T) < self.r200_mpc
        n = np.sum(inside & (np.abs(self.window.velocity) < 2 * sigma_v)) + 1
        guess = self._smooth_prior[0].copy()
        guess[Shape._fields.index("log_sigma")] = np.log(1.2 * sigma_v)
        guess[Shape._fields.index("log_density")] = np.log(n / (5 * self.r200_mpc**2))
        return guess

    def continuing(self, earlier: "Solution") -> np.ndarray:
        """An earlier solution's parameters, for this model about the centre that it found."""
        before, parameters = earlier.model, earlier.parameters
        *_, velocity = earlier.center
        field = np.interp(self.knots + velocity, before.knots, parameters[before._field])
        shape, moved = parameters[:N_SHAPE].copy(), before.groups_in(parameters).copy()
        moved[:, CENTER] -= shape[CENTER]
        shape[CENTER] = 0
        return np.concatenate([shape, field, moved.ravel()])

    def _smooth(
        self, stack: np.ndarray, xy_mpc: np.ndarray, velocity: np.ndarray, error: np.ndarray | float
    ) -> tuple[np.ndarray, ...]:
        """Cluster and infall per Mpc² and km/s, the field's radial factor, and R / R200."""
        s = Shape.of(stack)
        r = np.sqrt((xy_mpc[:, 0] - s.east_mpc) ** 2 + (xy_mpc[:, 1] - s.north_mpc) ** 2)
        r /= self.r200_mpc
        p, offset = profiles(s, r), velocity - 1000 * s.velocity_1000
        cluster = p.cluster * normal(offset, p.cluster_sigma**2 + error**2)
        return cluster, p.infall * normal(offset, p.infall_sigma**2 + error**2), p.field, r

    def _expected(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The window's number of cluster and infall galaxies, and the field's effective area."""
        s = Shape.of(stack)
        radius, area = self.window.quadrature(stack[:, CENTER_XY])
        p = profiles(s, radius / self.r200_mpc)
        low, high = (v - 1000 * s.velocity_1000 for v in self.knots[[0, -1]])
        seen = [
            _by_distinct_rows(ndtr, high / sigma) - _by_distinct_rows(ndtr, low / sigma)
            for sigma in (p.cluster_sigma, p.infall_sigma)
        ]
        return (area * (p.cluster * seen[0] + p.infall * seen[1])).sum(1), (area * p.field).sum(1)

    def _terms(self, stack: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each galaxy's density and the expected total, then the field's factors in both.

        The field's levels and the groups are those of the first vector.
        """
        w, levels, found = self.window, np.exp(stack[0, self._field]), self.groups_in(stack[0])
        cluster, infall, field, _ = self._smooth(stack, w.xy_mpc, w.velocity, w.velocity_err)
        number, area = self._expected(stack)
        density = self.has_cluster * (cluster + infall) + field * (self._galaxy_hats @ levels)
        total = self.has_cluster * number + area * (self._hat_areas @ levels)
        if len(found):
            density += groups.densities(found, w).sum(axis=0)
            total += groups.numbers(found).sum()
        return density, total, field[0], area[0]

    def _log_posterior(self, parameters: np.ndarray) -> float:
        density, total, *_ = self._terms(parameters[None])
        offset, precision = self._prior(parameters)
        return float(np.log(density).sum() - total[0] - offset @ precision @ offset / 2)

    def _scoring(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior's gradient, and the information matrix."""
        density, total, field, area = self._terms(_nudged(parameters))
        levels, found = np.exp(parameters[self._field]), self.groups_in(parameters)
        slopes = [(density[1:] - density[0]) / _STEP, (self._galaxy_hats * levels).T * field]
        total_slopes = [(total[1:] - total[0]) / _STEP, area * self._hat_areas * levels]
        if len(found):
            slopes.append(groups.slopes(found, self.window))
            by_number = np.outer(groups.numbers(found), np.eye(groups.N_PARAMETERS)[-1])
            total_slopes.append(by_number.ravel())
        scores = np.vstack(slopes) / density[0]
        gradient = scores.sum(axis=1) - np.concatenate(total_slopes)
        offset, precision = self._prior(parameters)
        information = scores @ scores.T + precision
        # The galaxies alone say nothing of the curvature at a knot that has none.
        information[self._field, self._field] += np.diag(np.maximum(-gradient[self._field], 0))
        return gradient - precision @ offset, information

    def fit(self, guess: np.ndarray, *, tolerance: float = 0.002) -> "Solution":
        """Maximise the posterior by SciPy's BFGS update, started from the information matrix.

        The steps are taken here and not by `scipy.optimize.minimize`, because the result depends
        on the path: on 2MRS, `minimize` gives Virgo 241 or 242 members in place of 250.
        """
        parameters, best = guess, self._log_posterior(guess)
        # With no cluster in the model, a group that could move would take its place.
        free = slice(None if self.has_cluster else self._field.stop)
        gradient, information = self._scoring(parameters)
        curvature = information
        for done in range(1, _MOST_STEPS):
            step = np.zeros(len(parameters))
            step[free] = np.linalg.solve(curvature[free, free], gradient[free])
            if step @ gradient < tolerance:
                break
            step /= max(1, np.abs(step).max())
            for trial in parameters + step / 3.0 ** np.arange(6)[:, None]:
                if (value := self._log_posterior(trial)) > best:
                    break
            else:
                break
            step, before = trial - parameters, gradient
            parameters, best = trial, value
            gradient, information = self._scoring(parameters)
            if done in _FRESH_CURVATURE_AT:
                bfgs = BFGS(min_curvature=0, init_scale=information)
                bfgs.initialize(len(parameters), "hess")
            bfgs.update(step, before - gradient)
            curvature = bfgs.get_matrix()
        return Solution(self, parameters, np.linalg.inv(information), best)

    def fit_with_groups(self, guess: np.ndarray) -> "Solution":
        """`fit`, with a group added wherever the galaxies ask for one."""
        parameters = self.fit(guess, tolerance=1).parameters
        found, w = self.groups_in(parameters), self.window
        allowed = self._off_center(parameters, w.xy_mpc, w.velocity)
        density = self._terms(parameters[None])[0][0]
        added = groups.propose(w, density, allowed, _MOST_GROUPS - len(found))
        solution = self.fit(np.append(parameters, added), tolerance=0.3)

        parameters, found = solution.parameters, self.groups_in(solution.parameters)
        share = np.minimum(self._group_shares(parameters), 1 - 1e-9)
        keep = -np.log1p(-share).sum(axis=1) - groups.numbers(found) > groups.MIN_GAIN
        # A group's number is poorly known where the smooth populations could take its place.
        keep &= Group.of(self.groups_in(np.diag(solution.covariance))).log_number < 0.4**2
        keep &= self._off_center(parameters, *Group.of(found).place)
        return solution if keep.all() else self.fit(self.with_groups(parameters, found[keep]))

    def _group_shares(self, parameters: np.ndarray) -> np.ndarray:
        """Each galaxy's probability of being in each group, shape (g, n)."""
        density = self._terms(parameters[None])[0]
        return groups.densities(self.groups_in(parameters), self.window) / density

    def _radius_r200(self, parameters: np.ndarray, xy_mpc: np.ndarray) -> np.ndarray:
        """The projected distance from the fitted centre, in R200."""
        return np.hypot(*(xy_mpc - parameters[CENTER_XY]).T) / self.r200_mpc

    def _off_center(
        self, parameters: np.ndarray, xy_mpc: np.ndarray, velocity: np.ndarray
    ) -> np.ndarray:
        """Whether a group there would be something other than the cluster's own core."""
        s = Shape(*parameters[:N_SHAPE])
        r = self._radius_r200(parameters, xy_mpc)
        return np.hypot(r / 0.4, (velocity - 1000 * s.velocity_1000) / 2 / np.exp(s.log_sigma)) > 1

    def _populations(
        self,
        parameters: np.ndarray,
        xy_mpc: np.ndarray,
        velocity: np.ndarray,
        error: np.ndarray | float,
    ) -> tuple[np.ndarray, ...]:
        """Cluster, infall and field per Mpc² and km/s, and R / R200, each of shape (n,)."""
        cluster, infall, field, r = self._smooth(parameters[None], xy_mpc, velocity, error)
        levels = np.interp(velocity, self.knots, np.exp(parameters[self._field]))
        return cluster[0], infall[0], field[0] * levels, r[0]

    def smooth_probability(
        self,
        parameters: np.ndarray,
        member_r200: float,
        xy_mpc: np.ndarray,
        velocity: np.ndarray,
        error: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """That something seen here, in no group, is within `member_r200` of the centre in space."""
        cluster, infall, field, r = self._populations(parameters, xy_mpc, velocity, error)
        members = cluster * (r < member_r200) + infall * infall_share_within(member_r200, r)
        return members / (cluster + infall + field)

    def group_probability(self, parameters: np.ndarray, member_r200: float) -> np.ndarray:
        """That each group is within `member_r200` of the centre in space."""
        found, typical = self.groups_in(parameters), parameters.copy()
        # Tides break a group up in one crossing, so it is either falling in or in the field.
        # The groups may be most of what falls in, so the smooth rest gives only a lower limit.
        index = Shape._fields.index("log_infall_density")
        typical[index] = max(typical[index], populations.PRIOR_MEAN[index])
        _, infall, field, r = self._populations(typical, *Group.of(found).place, 0.0)
        return infall * infall_share_within(member_r200, r) / (infall + field)

    def probabilities(self, parameters: np.ndarray, member_r200: float) -> np.ndarray:
        """That each galaxy is a member in no group, and a member in a group: shape (2, n).

        A group belongs to the cluster, or not, as a whole.
        """
        w = self.window
        alone = self.smooth_probability(
            parameters, member_r200, w.xy_mpc, w.velocity, w.velocity_err
        )
        whole = self.group_probability(parameters, member_r200)
        share = self._group_shares(parameters)
        return np.array([(1 - share.sum(axis=0)) * alone, whole @ share])

    def dispersion(self, stack: np.ndarray, member_r200: float) -> np.ndarray:
        """Of the members within R200 on the sky, subclusters included: shape (k,)."""
        w, s = self.window, Shape.of(stack)
        r = self._radius_r200(stack[0], w.xy_mpc)
        alone, grouped = self.probabilities(stack[0], member_r200) * (r < 1)
        # The model's dispersions, unlike the velocities' own, are free of cuts and errors.
        p = profiles(s, r)
        infall = p.infall * infall_share_within(member_r200, r)
        variance = (p.cluster * p.cluster_sigma**2 + infall * p.infall_sigma**2) / np.maximum(
            p.cluster + infall, 1e-300
        )
        squares = variance @ alone + (w.velocity - 1000 * s.velocity_1000) ** 2 @ grouped
        return np.sqrt(squares / max(alone.sum() + grouped.sum(), 1e-9))

    def mean_velocity(self, parameters: np.ndarray, weights: np.ndarray) -> float:
        """The weighted mean of the galaxies' velocities, less the shift that a cut gives it."""
        w, s = self.window, Shape.of(parameters[None])
        r = self._radius_r200(parameters, w.xy_mpc)
        sigma = profiles(s, r).cluster_sigma[0]
        low, high = ((v - 1000 * s.velocity_1000.item()) / sigma for v in self.knots[[0, -1]])
        shift = sigma * (normal(low, 1.0) - normal(high, 1.0)) / (ndtr(high) - ndtr(low))
        return float(np.average(w.velocity - shift, weights=weights))


@dataclass(frozen=True, eq=False)
class Solution:
    """A model's best parameters, with their covariance."""

    model: Model
    parameters: np.ndarray
    covariance: np.ndarray
    log_posterior: float

    @property
    def center(self) -> tuple[float, float, float]:
        """Mpc east and north, and km/s."""
        east, north, velocity = self.parameters[CENTER]
        return east, north, 1000 * velocity

    @property
    def center_err(self) -> tuple[float, float]:
        """Mpc in each coordinate, and km/s."""
        east, north, velocity = np.diag(self.covariance)[CENTER]
        return float(np.sqrt((east + north) / 2)), float(1000 * np.sqrt(velocity))

    def measure(self, quantity: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
        """A function of the shape parameters, and its error."""
        values = quantity(_nudged(self.parameters))
        slopes = (values[1:] - values[0]) / _STEP
        variance = slopes @ self.covariance[:N_SHAPE, :N_SHAPE] @ slopes
        return float(values[0]), float(np.sqrt(variance))

    def gain(self) -> float:
        """The log posterior over that of field and groups with no cluster."""
        model = Model(self.model.window, self.model.r200_mpc, has_cluster=False)
        guess = model.with_groups(model._smooth_prior[0], model.groups_in(self.parameters))
        return self.log_posterior - model.fit(guess, tolerance=0.3).log_posterior
