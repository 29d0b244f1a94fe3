"""What the methods for velocities share: finding the cluster near the start."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from astroclust import AstroclustError, Field, Method, UsageError, VelocityFit
from astroclust.science import spectroscopy
from astroclust.science.dynamics import Frame
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import separation_arcmin

#: The size of a cluster's core: Mpc east, Mpc north and km/s.
_CORE = np.array([0.4, 0.4, 600.0])
#: The peak is sought from this many of the galaxies nearest to the start.
_MOST_SEEDS = 100
# Finding the loaded libraries takes longer than a fit.
_libraries = cache(ThreadpoolController)


class NoClusterError(Exception):
    """Why there is taken to be no cluster."""


@dataclass(frozen=True, kw_only=True)
class VelocityMethod(Method):
    """A method that starts from the peak of the density in phase space near the given place."""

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
            with _libraries().limit(limits=1):
                return self._checked_against(start, self.fit_from(self._peak_near(start)))
        except NoClusterError as cause:
            warning = f"No cluster was found: {cause}. Check the position and the velocity."
            return VelocityFit(probability=np.zeros(len(field)), details={"warning": warning})

    def _peak_near(self, start: Frame) -> Frame:
        """The frame about the galaxy at the peak.

        Ending on a galaxy makes all that follows the same from any start below that peak.
        """
        radius, speed = start.radius_mpc, np.abs(start.velocity)
        rows = np.flatnonzero((radius < self.search_mpc + 2) & (speed < self.search_km_s + 3000))
        points = np.column_stack([start.xy_mpc[rows], start.velocity[rows]]) / _CORE
        offset = np.hypot(radius[rows] / self.search_mpc, speed[rows] / self.search_km_s)
        seeds = np.argsort(offset)[: min(_MOST_SEEDS, np.sum(offset < 1))]
        if not len(seeds):
            raise NoClusterError(f"no spectrum lies {self._search_text()}")
        # Of two clumps, the user more likely means the one nearer to the start.
        height = _closeness(points[seeds], points).sum(axis=1) - 0.9
        peak = points[[seeds[np.argmax(height / (1 + (3 * offset[seeds]) ** 2) ** 2)]]]
        # On the sky the start counts as one galaxy, which matters only among a few.
        for _ in range(200):
            weights = _closeness(peak, points)
            before, peak = peak, weights @ points / (weights.sum() + np.array([1, 1, 0]))
            if np.abs(peak - before).max() < 3e-3:
                break
        row = rows[_closeness(peak, points).argmax()]
        return Frame(start.field, *(float(start.field[name][row]) for name in ("ra", "dec", "cz")))

    def _checked_against(self, start: Frame, fit: VelocityFit) -> VelocityFit:
        offset = separation_arcmin(fit.center_ra, fit.center_dec, start.ra, start.dec)
        offset_mpc, offset_km_s = offset * start.mpc_per_arcmin, abs(fit.cz - start.cz)
        if start.field.cz_range_km_s:
            # The start is then only the velocity of one clump, which may be on the cluster's flank.
            offset_km_s = max(offset_km_s - np.nan_to_num(fit.sigma_v) * start.stretch, 0)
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
            warning = f"{warning} {fit.details.get('warning', '')}".strip()
            return replace(fit, details={**fit.details, "warning": warning})
        return fit

    def _search_text(self) -> str:
        return f"within {self.search_mpc:g} Mpc and {self.search_km_s:g} km/s of the start"


def _closeness(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A Gaussian kernel between each place and each point, shape (places, points)."""
    # Held level far out, because underflow is slow.
    return np.exp(-0.5 * np.minimum(cdist(places, points, "sqeuclidean"), 200))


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
    if n_members < spectroscopy.FEWEST_FOR_DISPERSION:
        raise NoClusterError(f"too few galaxies are gathered there ({int(n_members)})")
