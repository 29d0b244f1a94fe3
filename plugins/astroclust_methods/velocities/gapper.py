"""The shifting gapper. `docs/velocities.md` describes it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from astroclust import VelocityFit
from astroclust.science import dynamics
from astroclust.science.dynamics import Frame
from astroclust.science.scaling import EVRARD_2008
from astroclust_methods.velocities.locating import (
    VelocityMethod,
    core_members,
    recentred,
    require_enough,
)


@dataclass(frozen=True, kw_only=True)
class ShiftingGapper(VelocityMethod):
    """In rings round the centre, drops the galaxies beyond a gap in velocity."""

    gap_km_s: float = 1000.0
    #: A ring is at least this wide, and holds at least this many galaxies.
    ring_mpc: float = 0.6
    ring_galaxies: int = 15
    radius_mpc: float = 3.0
    window_km_s: float = 4000.0

    papers: ClassVar = {"virgo": ["Fadda et al. 1996, ApJ, 473, 670", EVRARD_2008]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(10, 20_000, "gap_km_s", "window_km_s")
        self._require(0.05, 30, "ring_mpc", "radius_mpc")
        self._require(2, 10_000, "ring_galaxies")

    def fit_from(self, frame: Frame) -> VelocityFit:
        frame = recentred(frame, core_members(frame))
        near = (frame.radius_mpc < self.radius_mpc) & (np.abs(frame.velocity) < self.window_km_s)
        rows = np.flatnonzero(near)
        rows = rows[np.argsort(frame.radius_mpc[rows], kind="stable")]
        # Dropping galaxies shifts the rings, which can open new gaps.
        while True:
            require_enough(len(rows))
            rings = self._rings(rows, frame.radius_mpc[rows])
            kept = np.concatenate([ring[self._main_body(frame.velocity[ring])] for ring in rings])
            if len(kept) == len(rows):
                break
            rows = kept

        is_member = np.zeros(len(frame.field), bool)
        is_member[rows] = True
        r200 = frame.r200_mpc(dynamics.kinematics_of(frame.field, rows).sigma_v)
        inside = rows[frame.radius_mpc[rows] < r200]
        require_enough(len(inside))
        measured = dynamics.kinematics_of(frame.field, inside)
        steps = [
            (frame.radius_mpc[row], frame.velocity[ring].min(), frame.velocity[ring].max())
            for ring in rings
            for row in ring[[0, -1]]
        ]
        return VelocityFit(
            probability=is_member.astype(float),
            center_ra=frame.ra,
            center_dec=frame.dec,
            details={"envelope": frame.envelope(*np.transpose(steps))},
            **dynamics.velocity_numbers(measured),
            **frame.mass_from(measured.sigma_v, measured.sigma_v_err),
        )

    def _rings(self, rows: np.ndarray, radius_mpc: np.ndarray) -> list[np.ndarray]:
        """`rows`, in order of radius, cut into rings. Too few left over join the last."""
        edges = [0]
        while True:
            wide = int(np.searchsorted(radius_mpc, radius_mpc[edges[-1]] + self.ring_mpc))
            edge = max(wide, edges[-1] + self.ring_galaxies)
            if edge > len(rows) - self.ring_galaxies:
                return np.split(rows, edges[1:])
            edges.append(edge)

    def _main_body(self, velocity: np.ndarray) -> np.ndarray:
        """Which velocities no gap parts from the one nearest to the cluster's."""
        ordered = np.sort(velocity)
        body = np.searchsorted(ordered[1:][np.diff(ordered) > self.gap_km_s], velocity, "right")
        return body == body[np.abs(velocity).argmin()]
