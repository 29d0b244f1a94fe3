"""The caustic technique of Diaferio (1999). `docs/velocities.md` describes it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from astroclust import VelocityFit
from astroclust.science import dynamics
from astroclust.science.dynamics import Frame
from astroclust.science.scaling import G
from astroclust_methods.velocities.locating import (
    VelocityMethod,
    core_members,
    recentred,
    require_enough,
)

# The size of the grid in phase space, and the number of contours tried.
_N_RADII = 80
_N_VELOCITIES = 161
_N_LEVELS = 120


@dataclass(frozen=True, kw_only=True)
class Caustic(VelocityMethod):
    """Members lie below the escape velocity, traced by a density contour in phase space."""

    radius_mpc: float = 4.0
    window_km_s: float = 4000.0
    #: The kernel's width in velocity over its width in H0 times radius.
    q: float = 25.0
    #: Scales the kernel.
    smoothing: float = 1.0
    #: The steepest that the caustic may rise, as d ln A / d ln r.
    max_slope: float = 2.0
    #: The factor between the integral of the squared caustic and G M.
    filling: float = 0.7

    papers: ClassVar = {"virgo": ["Diaferio 1999, MNRAS, 309, 610"]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0.5, 30, "radius_mpc")
        self._require(500, 20_000, "window_km_s")
        self._require(1, 100, "q")
        self._require(0.1, 10, "smoothing", "max_slope", "filling")

    def fit_from(self, frame: Frame) -> VelocityFit:
        core = core_members(frame)
        frame = recentred(frame, core)
        near = (frame.radius_mpc < self.radius_mpc) & (np.abs(frame.velocity) < self.window_km_s)
        require_enough(near.sum())
        radii = np.linspace(0, self.radius_mpc, _N_RADII)
        velocities = np.linspace(-self.window_km_s, self.window_km_s, _N_VELOCITIES)
        density = self._density(frame, near, radii, velocities)

        # By the virial theorem, the mean squared escape velocity is four times that of members.
        levels = density[:, _N_VELOCITIES // 2].max() * np.geomspace(0.005, 1, _N_LEVELS)
        amplitudes = self._amplitudes(density, levels, radii, velocities)
        weights = density.sum(axis=1) * (radii <= max(frame.radius_mpc[core].mean(), radii[1]))
        target = 4 * np.mean(frame.velocity[core] ** 2)
        best = np.abs(amplitudes**2 @ weights / weights.sum() - target).argmin()
        amplitude = amplitudes[best]
        is_member = near & (np.abs(frame.velocity) < np.interp(frame.radius_mpc, radii, amplitude))

        relative_err = levels[best] / np.maximum(density.max(axis=1), levels[best])
        mass = self._mass(radii, amplitude, relative_err, frame.hubble)
        # Past the last spectra the caustic is the kernel's, and its mass would be too low.
        if mass and mass["r200_kpc"] > 1000 * frame.radius_mpc[near].max():
            mass = {}
        inside = is_member & ~(frame.radius_mpc > mass.get("r200_kpc", np.nan) / 1000)
        require_enough(inside.sum())
        measured = dynamics.kinematics_of(frame.field, inside)
        shown = slice(np.flatnonzero(amplitude)[-1] + 2)
        return VelocityFit(
            probability=is_member.astype(float),
            center_ra=frame.ra,
            center_dec=frame.dec,
            details={"envelope": frame.envelope(radii[shown], -amplitude[shown], amplitude[shown])},
            **dynamics.velocity_numbers(measured),
            **mass,
        )

    def _density(
        self, frame: Frame, near: np.ndarray, radii: np.ndarray, velocities: np.ndarray
    ) -> np.ndarray:
        """An adaptive Gaussian kernel estimate, mirrored in radius: shape (radii, velocities)."""
        unit = self.q * frame.field.cosmology.h0
        x, y = frame.radius_mpc[near, None], frame.velocity[near, None] / unit

        def estimate(width: np.ndarray) -> np.ndarray:
            images = np.array([x, -x, 2 * radii[-1] - x])
            across = np.exp(-0.5 * ((radii - images) / width) ** 2).sum(axis=0)
            return (across / width**2).T @ np.exp(-0.5 * ((velocities / unit - y) / width) ** 2)

        # Silverman's rule, then narrower where a first estimate is dense.
        width = self.smoothing * np.sqrt((x.var() + y.var()) / 2) / len(x) ** (1 / 6)
        width = np.full_like(x, max(width, radii[1]))
        cells = np.searchsorted(radii, x), np.searchsorted(velocities / unit, y)
        pilot = np.log(estimate(width)[cells] + 1e-300)
        return estimate(width * np.exp((pilot.mean() - pilot) / 2))

    def _amplitudes(
        self, density: np.ndarray, levels: np.ndarray, radii: np.ndarray, velocities: np.ndarray
    ) -> np.ndarray:
        """For each level and radius, the nearer of its contours above and below the cluster."""
        middle = len(velocities) // 2
        outward = np.minimum.accumulate(np.minimum(density[:, middle:], density[:, middle::-1]), 1)
        amplitudes = np.column_stack(
            [np.interp(levels, column[::-1], velocities[middle:][::-1]) for column in outward]
        )
        # An escape velocity does not rise outward: a steep rise is a neighbouring structure.
        for ring in range(2, len(radii)):
            rise = radii[ring] / radii[ring - 1]
            before = amplitudes[:, ring - 1]
            steep = amplitudes[:, ring] > before * rise**self.max_slope
            steep &= amplitudes[:, :ring].any(axis=1)
            amplitudes[steep, ring] = before[steep] * rise**0.25
        return amplitudes

    def _mass(
        self, radii: np.ndarray, amplitude: np.ndarray, relative_err: np.ndarray, hubble: float
    ) -> dict[str, Any]:
        """M200 and R200 from the mass profile; nothing if it does not reach R200."""
        shells = self.filling / G * amplitude[1:] ** 2 * np.diff(radii)
        mass, error = np.cumsum(shells), np.cumsum(2 * shells * relative_err[1:])
        excess = (G * mass / (100 * hubble**2)) ** (1 / 3) - radii[1:]
        denser = np.flatnonzero(excess > 0)
        if not len(denser) or denser[-1] == len(mass) - 1:
            return {}
        crossing = [denser[-1] + 1, denser[-1]]
        m200 = float(np.interp(0, excess[crossing], mass[crossing]))
        return dynamics.mass_and_radius(m200, error[denser[-1]] / mass[denser[-1]], hubble)
