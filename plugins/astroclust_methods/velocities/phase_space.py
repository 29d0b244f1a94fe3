"""The default method for nearby clusters. `docs/nearby.md` describes it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from astroclust import VelocityFit
from astroclust.science import spectroscopy
from astroclust.science.dynamics import MEMBER_R200, Frame
from astroclust.science.scaling import EVRARD_2008
from astroclust_methods.velocities.locating import (
    VelocityMethod,
    core_members,
    require_enough,
)
from astroclust_methods.velocities.model import Model, Solution
from astroclust_methods.velocities.peaks import NoClusterError
from astroclust_methods.velocities.populations import TURNAROUND
from astroclust_methods.velocities.window import Window

# All these constants are our own choices.
#: Rounds of fitting and then moving the window. Groups are sought in the first few.
_MOST_ROUNDS = 8
_GROUP_ROUNDS = 2
#: In Mpc and km/s: a small group's own range holds too little field to measure it.
_SMALLEST_WINDOW = (3.0, 2500.0)
#: A fit whose dispersion leaves this range has found no cluster.
_SIGMA_RANGE_KM_S = (60.0, 2000.0)


@dataclass(frozen=True, kw_only=True)
class PhaseSpace(VelocityMethod):
    """Fits cluster, infall region and field in projected radius and velocity."""

    #: A member lies within this many R200 of the centre, in space.
    member_r200: float = MEMBER_R200
    #: The log-likelihood that a cluster must gain over the field alone.
    min_gain: float = 12.0

    papers: ClassVar = {"virgo": [EVRARD_2008]}
    fewest_within_r200: ClassVar[float] = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(2, TURNAROUND, "member_r200")
        self._require(0, 1e6, "min_gain")

    @property
    def _member_r200(self) -> float:
        return self.member_r200

    def fit_from(self, frame: Frame) -> VelocityFit:
        frame, solution = self._solve(frame)
        model, rows = solution.model, solution.model.window.rows
        center = frame.moved(*solution.center)
        probability = np.zeros(len(frame.field))
        probability[rows] = (
            model.probabilities(solution.parameters, self.member_r200).sum(axis=0).clip(0, 1)
        )
        inside = (probability * (center.radius_mpc < model.r200_mpc))[rows]
        n_inside = inside.sum()
        gain = solution.gain()
        if gain < self.min_gain:
            raise NoClusterError(
                f"a cluster fits no better than the field alone (it gains {gain:.1f} in "
                f"log-likelihood; min_gain is {self.min_gain:g})"
            )
        require_enough(n_inside)
        sigma_v, sigma_v_err = self._dispersion(solution)
        # The maximum-likelihood dispersion of a small sample is low by this.
        sigma_v *= 1 + 0.75 / n_inside
        # Spectra that end inside R200 miss the slower galaxies. The correction is good to half.
        ratio = center.coverage(model.r200_mpc)[1]
        sigma_v, sigma_v_err = (
            sigma_v / ratio,
            np.hypot(sigma_v_err, sigma_v * (ratio - 1) / 2) / ratio,
        )
        position_err, velocity_err = solution.center_err
        details: dict[str, Any] = {
            "log_likelihood_gain": gain,
            "n_fitted": len(rows),
            "n_within_r200": float(n_inside),
            "envelope": self._envelope(frame, solution),
        }
        return VelocityFit(
            probability=probability,
            center_ra=center.ra,
            center_dec=center.dec,
            center_err_arcmin=position_err / frame.mpc_per_arcmin,
            cz=frame.moved(0, 0, model.mean_velocity(solution.parameters, inside)).cz,
            cz_err=max(velocity_err, sigma_v / np.sqrt(n_inside)) * center.stretch,
            sigma_v=sigma_v,
            sigma_v_err=sigma_v_err,
            details=details,
            **center.mass_from(sigma_v, sigma_v_err),
        )

    def _dispersion(self, solution: Solution) -> tuple[float, float]:
        return solution.measure(partial(solution.model.dispersion, member_r200=self.member_r200))

    def _solve(self, frame: Frame) -> tuple[Frame, Solution]:
        """Fit, then move and resize the window to suit the fit, until it stays as it is."""
        sigma_v = float(spectroscopy.dispersion(frame.velocity[core_members(frame)]))
        sigma_v = float(np.clip(sigma_v, 150, 1200))
        solution = None
        for done in range(_MOST_ROUNDS):
            r200 = frame.r200_mpc(sigma_v)
            reach = np.maximum([TURNAROUND * r200, 4.5 * sigma_v], _SMALLEST_WINDOW)
            window = Window.of(frame, *reach)
            require_enough(len(window.rows))
            model = Model(window, r200)
            guess = model.continuing(solution) if solution else model.first_guess(sigma_v)
            # Groups are sought in the first rounds only, so that the rest can settle.
            searching = done < _GROUP_ROUNDS
            solution = model.fit_with_groups(guess) if searching else model.fit(guess)
            before, (sigma_v, _) = sigma_v, self._dispersion(solution)
            if not _SIGMA_RANGE_KM_S[0] < sigma_v < _SIGMA_RANGE_KM_S[1]:
                raise NoClusterError(f"the fit gives a dispersion of {sigma_v:.0f} km/s")
            change = np.abs([*solution.center, sigma_v - before]) / [r200, r200, before, before]
            if (change.max() < 0.02 and not searching) or done == _MOST_ROUNDS - 1:
                break
            frame = frame.moved(*solution.center)
        assert solution is not None
        return frame, solution

    def _envelope(self, frame: Frame, solution: Solution) -> dict[str, list[float]]:
        """Where the probability falls to one half."""
        model = solution.model
        reach = min(self.member_r200 * model.r200_mpc, model.window.sides_mpc.max())
        radius = np.linspace(0, reach, 60)
        velocity = np.linspace(model.window.low_km_s, model.window.high_km_s, 300)
        places = solution.center[:2] + np.outer(np.repeat(radius, len(velocity)), [1, 0])
        grid = places, np.tile(velocity, len(radius))
        inside = model.smooth_probability(solution.parameters, self.member_r200, *grid) >= 0.5
        inside = inside.reshape(len(radius), -1)
        radius, inside = radius[inside.any(axis=1)], inside[inside.any(axis=1)]
        low, high = velocity[inside.argmax(axis=1)], velocity[::-1][inside[:, ::-1].argmax(axis=1)]
        return frame.envelope(radius, low, high)
