"""What the methods for nearby clusters share: finding the cluster near the start."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from astroclust import AstroclustError, Field, Method, UsageError, VelocityFit
from astroclust.science import spectroscopy
from astroclust.science.dynamics import MEMBER_R200, Frame
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import separation_arcmin
from astroclust_methods.velocities.peaks import (
    NoClusterError,
    along_line_of_sight,
    densest,
    peak_above,
)
from astroclust_methods.velocities.sparse import fit_sparse

#: Of a method's own fit. Our own choice.
FEWEST_MEMBERS = 5
# Our own choices. No fit looks further than this from the cluster's velocity, in km/s; but this
# many of the nearest galaxies are kept at any velocity, to show where spectra were taken.
_DEPTH_KM_S = 21_000.0
_ALWAYS_KEPT = 2000
_SETTING = (
    "ra",
    "dec",
    "position_err_arcsec",
    "cz_km_s",
    "cz_range_km_s",
    "distance_mpc",
    "footprint",
    "cosmology",
    "seed",
)


@dataclass(frozen=True, kw_only=True)
class VelocityMethod(Method):
    """A method that starts from the densest place in phase space near the given one."""

    commands: ClassVar[tuple[str, ...]] = ("virgo",)
    #: With fewer members than this within R200, the sparse fit stands. Our own choice.
    fewest_within_r200: ClassVar[float] = FEWEST_MEMBERS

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
        start = Frame.at_start(self._slice_of(field))
        try:
            # On matrices this small, threads cost ten times what they save.
            with _libraries().limit(limits=1):
                fit = self._checked_against(start, self._best_fit(start))
        except NoClusterError as cause:
            warning = f"No cluster was found: {cause}. Check the position and the velocity."
            return VelocityFit(probability=np.zeros(len(field)), details={"warning": warning})
        probability = np.zeros(len(field))
        probability[start.field.rows] = fit.probability
        return replace(fit, probability=probability)

    def _slice_of(self, field: Field) -> Field:
        """The field less what lies far in front or behind, which in a deep survey is most of it."""
        near = np.abs(Frame.at_start(field).velocity) < self.search_km_s + _DEPTH_KM_S
        near[:_ALWAYS_KEPT] = True
        rows = np.flatnonzero(near)
        return Field(
            {name: field[name] for name in ("ra", "dec", "cz", "cz_err") if name in field},
            rows=rows,
            separation_arcmin=field.separation_arcmin[rows],
            **{name: getattr(field, name) for name in _SETTING},
        )

    def _best_fit(self, start: Frame) -> VelocityFit:
        """The method's own fit where the spectra support it, and else the sparse one."""
        range_km_s = start.field.cz_range_km_s or 2 * self.search_km_s
        try:
            here = along_line_of_sight(start, self.search_km_s)
            sparse = fit_sparse(here, range_km_s, self._member_r200)
        except NoClusterError as cause:
            # Nothing is at the start itself, but that may be only roughly known.
            with suppress(NoClusterError):
                return self.fit_from(self._densest(start))
            raise cause from None
        if sparse.details["n_within_r200"] >= self.fewest_within_r200:
            with suppress(NoClusterError):
                center = Frame(start.field, sparse.center_ra, sparse.center_dec, sparse.cz)
                fit = self.fit_from(peak_above(center))
                if _is_same_system(fit, sparse, center):
                    return fit
        # A position that was only typed may lie on a cluster's flank, which is no system itself.
        if np.isnan(start.field.position_err_arcsec):
            with suppress(NoClusterError):
                host = self._checked_against(start, self.fit_from(self._densest(start)))
                if self._holds(host, sparse, start):
                    return host
        return sparse

    def _holds(self, host: VelocityFit, part: VelocityFit, start: Frame) -> bool:
        """Whether a well-sampled cluster has a poorer system within its R200 and its velocities."""
        center = Frame(start.field, host.center_ra, host.center_dec, host.cz)
        inside = 1000 * center.radius_mpc < host.r200_kpc
        offset = separation_arcmin(part.center_ra, part.center_dec, center.ra, center.dec)
        return bool(
            host.probability[inside].sum() >= max(self.fewest_within_r200, part.probability.sum())
            and 1000 * offset * center.mpc_per_arcmin < host.r200_kpc
            and abs(part.cz - host.cz) / center.stretch < 2 * host.sigma_v
        )

    @property
    def _member_r200(self) -> float:
        return MEMBER_R200

    def _densest(self, start: Frame) -> Frame:
        offset = np.hypot(start.radius_mpc / self.search_mpc, start.velocity / self.search_km_s)
        seeds = np.flatnonzero(
            (start.radius_mpc < self.search_mpc) & (np.abs(start.velocity) < self.search_km_s)
        )
        require_enough(len(seeds))
        # Of two clumps, the user more likely means the one nearer to the start.
        return densest(start, seeds, np.exp(-2 * offset**2), self.search_mpc + 2)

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
            return replace(fit, details={**fit.details, "warning": warning})
        return fit

    def _search_text(self) -> str:
        return f"within {self.search_mpc:g} Mpc and {self.search_km_s:g} km/s of the start"


# Finding the loaded libraries takes longer than a sparse fit.
_libraries = cache(ThreadpoolController)


def _is_same_system(fit: VelocityFit, sparse: VelocityFit, center: Frame) -> bool:
    """Whether a fit that was free to move has stayed with the cluster at the start."""
    offset = separation_arcmin(fit.center_ra, fit.center_dec, center.ra, center.dec)
    offset_kpc = 1000 * offset * center.mpc_per_arcmin
    offset_km_s = abs(fit.cz - center.cz) / center.stretch
    return not (offset_kpc > 0.6 * sparse.r200_kpc or offset_km_s > sparse.sigma_v)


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
