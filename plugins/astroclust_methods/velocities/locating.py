"""What the methods for nearby clusters share: finding the cluster near the start."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from astroclust import AstroclustError, Field, Method, UsageError, VelocityFit
from astroclust.science import spectroscopy
from astroclust.science.dynamics import Frame
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import separation_arcmin

# All these constants are our own choices.
FEWEST_MEMBERS = 5
#: The size of a cluster's core: Mpc east, Mpc north and km/s.
_KERNEL = np.array([0.4, 0.4, 600.0])
#: Galaxies tried as the densest place.
_MOST_SEEDS = 200


class NoClusterError(Exception):
    """Why there is taken to be no cluster."""


@dataclass(frozen=True, kw_only=True)
class VelocityMethod(Method):
    """A method that starts from the densest place in phase space near the given one."""

    commands: ClassVar[tuple[str, ...]] = ("virgo",)

    #: How far the cluster may be from the start.
    search_mpc: float = 2.0
    search_km_s: float = 1500.0

    def __post_init__(self) -> None:
        self._require(0.05, 20, "search_mpc")
        self._require(50, 10_000, "search_km_s")

    def _require(self, low: float, high: float, *names: str) -> None:
        for name in names:
            if not low <= getattr(self, name) <= high:
                raise UsageError(f"{name} must be from {low:g} to {high:g}.")

    @abstractmethod
    def fit_from(self, frame: Frame) -> VelocityFit:
        """The cluster near the frame's origin, or `NoClusterError`."""

    def membership(self, field: Field) -> np.ndarray:
        return self.fit_velocities(field).probability

    def fit_velocities(self, field: Field) -> VelocityFit:
        if field.cz_km_s is None:
            raise AstroclustError("It needs velocities: use it with `astroclust virgo`.")
        start = Frame.at_start(field)
        try:
            # On matrices this small, threads cost ten times what they save.
            with threadpool_limits(1):
                fit = self.fit_from(self._densest(start))
            return self._checked_against(start, fit)
        except NoClusterError as cause:
            warning = f"No cluster was found: {cause}. Check the position and the velocity."
            return VelocityFit(probability=np.zeros(len(field)), details={"warning": warning})

    def _densest(self, start: Frame) -> Frame:
        offset = np.hypot(start.radius_mpc / self.search_mpc, start.velocity / self.search_km_s)
        seeds = np.flatnonzero(
            (start.radius_mpc < self.search_mpc) & (np.abs(start.velocity) < self.search_km_s)
        )
        if len(seeds) < FEWEST_MEMBERS - 2:
            raise NoClusterError(f"too few galaxies ({len(seeds)}) lie {self._search_text()}")
        seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
        points = _scaled(start)
        near = points[start.radius_mpc < self.search_mpc + 2]
        density = np.array([_closeness(near, point).sum() for point in points[seeds]])
        # Of two clumps, the user more likely means the one nearer to the start.
        best = points[seeds[np.argmax(density * np.exp(-2 * offset[seeds] ** 2))]]
        # The second climb has the scale of the cluster's own velocity, not of the start's.
        peak = _climb(_climb(start.moved(*(best * _KERNEL))))
        # Ending on a galaxy makes all that follows the same from any start below this peak.
        row, field = (_scaled(peak) ** 2).sum(axis=1).argmin(), start.field
        return Frame(field, *(float(field[name][row]) for name in ("ra", "dec", "cz")))

    def _checked_against(self, start: Frame, fit: VelocityFit) -> VelocityFit:
        offset = separation_arcmin(fit.center_ra, fit.center_dec, start.ra, start.dec)
        offset_mpc, offset_km_s = offset * start.mpc_per_arcmin, abs(fit.cz - start.cz)
        if offset_mpc > self.search_mpc or offset_km_s / start.stretch > self.search_km_s:
            raise NoClusterError(
                f"the fit ends at RA {fit.center_ra:.2f}, Dec {fit.center_dec:.2f}, "
                f"cz {fit.cz:.0f}, which is not {self._search_text()}"
            )
        if 1000 * offset_mpc > fit.r200_kpc or offset_km_s / start.stretch > 2 * fit.sigma_v:
            warning = (
                f"The system found is {offset:.1f} arcmin and {offset_km_s:.0f} km/s from the "
                "start, so it may not be the one you mean. The parameters search_mpc and "
                "search_km_s narrow the search."
            )
            return replace(fit, details={**fit.details, "warning": warning})
        return fit

    def _search_text(self) -> str:
        return f"within {self.search_mpc:g} Mpc and {self.search_km_s:g} km/s of the start"


def _scaled(frame: Frame) -> np.ndarray:
    return np.column_stack([frame.xy_mpc, frame.velocity]) / _KERNEL


def _closeness(points: np.ndarray, to: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * ((points - to) ** 2).sum(axis=1))


def _climb(frame: Frame) -> Frame:
    """The frame about the density peak above the origin, by mean shift."""
    points, peak = _scaled(frame), np.zeros(3)
    points = points[(np.abs(points) < 8).all(axis=1)]
    for _ in range(200):
        weights = _closeness(points, peak)
        before, peak = peak, weights @ points / weights.sum()
        if np.abs(peak - before).max() < 1e-4:
            break
    return frame.moved(*(peak * _KERNEL))


def core_members(frame: Frame, radius_mpc: float = 1.0) -> np.ndarray:
    """The rows of the galaxies near the origin that survive clipping in velocity."""
    rows = np.flatnonzero((frame.radius_mpc < radius_mpc) & (np.abs(frame.velocity) < 3000))
    z = frame.field["cz"][rows] / C_KM_S
    rows = rows[spectroscopy.clip_members(z, frame.cz / C_KM_S)]
    require_enough(len(rows))
    return rows


def recentred(frame: Frame, rows: np.ndarray) -> Frame:
    """The frame about these galaxies' median position and mean velocity."""
    east, north = np.median(frame.xy_mpc[rows], axis=0)
    return frame.moved(east, north, frame.velocity[rows].mean())


def require_enough(n_members: float) -> None:
    if n_members < FEWEST_MEMBERS:
        raise NoClusterError(
            f"too few galaxies are gathered there ({int(n_members)}; {FEWEST_MEMBERS} are needed)"
        )
