"""Halos in front of a field, as a model of the galaxies' places and velocities.

A set of halos is an array of shape (k, 5), with the fields of `Halo` as its columns.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from astroclust.science.dynamics import Frame, surface_density
from astroclust_methods.velocities.halo_likelihood import SMALLEST_HALO_MPC, cost

# All these constants are our own choices.
#: Galaxies are used within this velocity of the cluster, in km/s.
WINDOW_KM_S = 10_000.0
SIGMA_RANGE_KM_S = (60.0, 2000.0)
#: The mean and width of the Gaussian prior on `Halo.log_contrast`.
CONTRAST_PRIOR = (3.0, 2.5)
#: The same for `Halo.log_sigma`. It only steadies the search, and is not in the dispersion given.
_SIGMA_PRIOR = (np.log(400), 1.0)
#: The sky is summed in rings along these spokes, out to a little beyond the last spectrum.
_SPOKES = np.column_stack([f(np.arange(16) * np.pi / 8) for f in (np.cos, np.sin)])
_RING_EDGES_MPC = np.append(0, np.geomspace(0.03, 7.5, 28))
_RING_RADII_MPC = (_RING_EDGES_MPC[1:] + _RING_EDGES_MPC[:-1]) / 2
_OUTLINE_MARGIN_MPC = 0.1
#: The ring, in Mpc, in which the field's velocities are measured, and its number of sectors.
_RING_MPC = (3.0, 8.0)
_SECTORS = 6
#: In km/s: the bins of the field's velocities, and the widths of a wall and of a smooth trend.
_BIN_KM_S = 100.0
_WALL_KM_S = (150.0, 500.0)
_TREND_KM_S = 2500.0
#: The field is given this many galaxies more, spread evenly, so that an empty ring serves too.
_EVEN_GALAXIES = 4.0
#: This many galaxies show where a catalog was cut in velocity, though not nearer than the next.
_FEWEST_FOR_CUT = 25
_NARROWEST_CUT_KM_S = 3000.0


class Halo(NamedTuple):
    east_mpc: float
    north_mpc: float
    #: Of its galaxies at its centre over the field's in the whole window.
    log_contrast: float
    velocity_1000: float
    log_sigma: float


def normal(offset: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * offset**2 / variance) / np.sqrt(2 * np.pi * variance)


@dataclass(frozen=True, eq=False)
class Sample:
    """The galaxies near a frame's origin, and what else than the halos could lie at each."""

    rows: np.ndarray
    xy_mpc: np.ndarray
    velocity: np.ndarray
    velocity_err: np.ndarray
    #: The background's density per km/s at each galaxy's velocity, and its integral there.
    background: np.ndarray
    background_total: np.ndarray
    #: R200 over the dispersion, in Mpc per km/s.
    mpc_per_km_s: float
    #: How far the spectra reach along each spoke.
    outline_mpc: tuple[float, ...]
    contrast_prior: tuple[float, float] = CONTRAST_PRIOR

    @classmethod
    def of(cls, frame: Frame) -> "Sample":
        near = (frame.radius_mpc < _RING_MPC[1]) & (np.abs(frame.velocity) < WINDOW_KM_S)
        rows = np.flatnonzero(near)
        # The field's own order depends on the start, and the fit must not.
        rows = rows[np.lexsort((frame.radius_mpc[rows], frame.velocity[rows]))]
        xy, velocity = frame.xy_mpc[rows], frame.velocity[rows]
        background = _field_density(xy, velocity)
        errors, scale = frame.velocity_err[rows], frame.r200_mpc(700.0) / 700
        around = frame.xy_mpc[frame.radius_mpc < _RING_MPC[1]]
        outline = (around @ _SPOKES.T).max(axis=0, initial=0) + _OUTLINE_MARGIN_MPC
        return cls(
            rows, xy, velocity, errors, background, np.ones(len(rows)), scale, tuple(outline)
        )

    def only(self, chosen: np.ndarray) -> "Sample":
        arrays = {k: v[chosen] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def radius_mpc(self, halos: np.ndarray) -> np.ndarray:
        """Each galaxy's distance from each halo, shape (k, n)."""
        return np.hypot(self.xy_mpc[:, 0] - halos[:, :1], self.xy_mpc[:, 1] - halos[:, 1:2])

    def r200_mpc(self, sigma: np.ndarray | float) -> np.ndarray:
        """The scale on the sky of a halo with this dispersion."""
        return np.hypot(sigma * self.mpc_per_km_s, SMALLEST_HALO_MPC)

    def densities(self, halos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each halo's density per km/s at each galaxy, and its integral there: shape (k, n)."""
        log_contrast, velocity_1000, log_sigma = halos.T[2:, :, None]
        sigma = np.exp(log_sigma)
        total = np.exp(log_contrast) * surface_density(
            self.radius_mpc(halos) / self.r200_mpc(sigma)
        )
        line = normal(self.velocity - 1000 * velocity_1000, sigma**2 + self.velocity_err**2)
        return total * line, total

    def behind(self, halos: np.ndarray) -> "Sample":
        """The sample with these halos counted as background."""
        density, total = self.densities(halos)
        return replace(
            self,
            background=self.background + density.sum(axis=0),
            background_total=self.background_total + total.sum(axis=0),
        )

    def fit(self, halos: np.ndarray, count_in_mpc: float | None = None) -> tuple[np.ndarray, float]:
        """The best halos at the same places on the sky, and their log posterior.

        By default the positions are taken as they come and only the velocities are fitted, so
        holes, edges and fibres that could not be placed do not enter. With `count_in_mpc`, the
        spectra are taken to be even within that radius and their own outline, and where they crowd
        counts too. That tells apart neighbours of one velocity.
        """
        rings = np.empty((len(halos), 0))
        if count_in_mpc is not None:
            rings = self._ring_shares(halos[:, :2], count_in_mpc)
        priors = np.array([self.contrast_prior, (0, np.inf), _SIGMA_PRIOR])
        galaxies = np.array(
            [self.velocity, self.velocity_err, self.background, self.background_total]
        )
        given = self.radius_mpc(halos), galaxies, rings, _RING_RADII_MPC, self.mpc_per_km_s, priors
        bounds = [
            limits
            for velocity_1000 in halos[:, 3]
            for limits in ((-5, 15), velocity_1000 + np.array([-2, 2]), np.log(SIGMA_RANGE_KM_S))
        ]
        first = halos[:, 2:].ravel()
        best = minimize(cost, first, given, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
        return np.hstack([halos[:, :2], best.x.reshape(-1, 3)]), -float(best.fun)

    def _ring_shares(self, places: np.ndarray, radius_mpc: float) -> np.ndarray:
        """The share of the observed sky in each ring about each place, shape (k, rings)."""
        sides = np.minimum(self.outline_mpc, radius_mpc)
        gaps = sides - np.vstack([[0, 0], places]) @ _SPOKES.T
        reach = (np.maximum(gaps, 0)[:, None] / np.maximum(_SPOKES @ _SPOKES.T, 1e-9)).min(axis=2)
        areas = np.diff(np.minimum(_RING_EDGES_MPC, reach[:, :, None]) ** 2).sum(axis=1)
        return np.asarray(areas[1:] / areas[0].sum())


def _field_density(xy_mpc: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """The field's probability per km/s at each velocity, from the ring round the origin."""
    low, high = -WINDOW_KM_S, WINDOW_KM_S
    if len(velocity) >= _FEWEST_FOR_CUT:
        low = min(velocity.min(), -_NARROWEST_CUT_KM_S)
        high = max(velocity.max(), _NARROWEST_CUT_KM_S)
    edges = np.linspace(low, high, round((high - low) / _BIN_KM_S) + 1)
    in_ring = np.hypot(*xy_mpc.T) > _RING_MPC[0]
    sectors = np.linspace(-np.pi, np.pi, _SECTORS + 1)
    counts = np.histogram2d(np.arctan2(*xy_mpc[in_ring].T), velocity[in_ring], (sectors, edges))[0]
    # More galaxies resolve a thinner wall.
    widths = np.clip(4000 / np.sqrt(in_ring.sum() + 1), *_WALL_KM_S), _TREND_KM_S
    smoothed = np.array([gaussian_filter1d(counts, width / _BIN_KM_S) for width in widths])
    # A wall crosses the whole ring. What only one or two sectors hold is another cluster.
    smoothed = np.minimum(smoothed, 1.5 * np.sort(smoothed, axis=1)[:, -3:-2]).sum(axis=1)
    density = smoothed.max(axis=0) + _EVEN_GALAXIES / (len(edges) - 1)
    density /= density.sum() * (edges[1] - edges[0])
    return np.asarray(np.interp(velocity, (edges[1:] + edges[:-1]) / 2, density))
