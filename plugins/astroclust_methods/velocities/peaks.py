"""The peaks of the galaxies' density in projected phase space."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from astroclust.science.dynamics import Frame

# All these constants are our own choices.
#: The size of a cluster's core: Mpc east, Mpc north and km/s.
_KERNEL = np.array([0.4, 0.4, 600.0])
#: Galaxies tried as a peak.
_MOST_SEEDS = 200
#: Another peak lies at least this many kernels away, and has this many galaxies under its own.
_APART_KERNELS = 2.2
_LEAST_HEIGHT = 2.0


class NoClusterError(Exception):
    """Why there is taken to be no cluster."""


def densest(start: Frame, seeds: np.ndarray, preference: np.ndarray, reach_mpc: float) -> Frame:
    """The frame about the peak above the seed where density times `preference` is highest."""
    seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
    points = _scaled(start)
    density = _closeness(points[seeds], points[start.radius_mpc < reach_mpc]).sum(axis=1)
    best = points[seeds[np.argmax(density * preference[seeds])]]
    return peak_above(start.moved(*(best * _KERNEL)))


def peak_above(frame: Frame) -> Frame:
    """The frame about the galaxy nearest to the density peak above the origin."""
    # The second climb has the scale of the cluster's own velocity, not of the start's.
    peak = _climb(_climb(frame))
    # Ending on a galaxy makes all that follows the same from any start below this peak.
    row, field = (_scaled(peak) ** 2).sum(axis=1).argmin(), frame.field
    return Frame(field, *(float(field[name][row]) for name in ("ra", "dec", "cz")))


def along_line_of_sight(start: Frame, search_km_s: float) -> Frame:
    """The frame at the same place, and at the velocity of the peak there nearest to the start's."""
    weight = 1 / (1 + (start.radius_mpc / _KERNEL[0]) ** 2)
    rows = np.flatnonzero((weight > 0.05) & (np.abs(start.velocity) < search_km_s + 3000))
    velocity, weight = start.velocity[rows, None] / _KERNEL[2], weight[rows]
    if not (np.abs(start.velocity[rows]) < search_km_s).any():
        raise NoClusterError(f"no spectrum near it lies within {search_km_s:g} km/s of the start")
    peak = np.zeros((1, 1))
    for _ in range(200):
        pull = _closeness(peak, velocity) * weight
        before, peak = peak, pull @ velocity / pull.sum()
        if np.abs(peak - before) < 1e-4:
            break
    # Ending on a galaxy's velocity makes all that follows the same from any start below this peak.
    row = rows[np.abs(velocity - peak).argmin()]
    return Frame(start.field, start.ra, start.dec, float(start.field["cz"][row]))


def other_peaks(xy_mpc: np.ndarray, velocity: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """The highest peaks apart from the origin, each as Mpc east, Mpc north and km/s."""
    points = np.column_stack([xy_mpc, velocity]) / _KERNEL
    seeds = points[:: len(points) // _MOST_SEEDS + 1]
    # A few steps uphill take the seeds on the flanks of a peak to it.
    for _ in range(3):
        pull = _closeness(seeds, points)
        height = pull.sum(axis=1)
        seeds = pull @ points / height[:, None]
    taken = np.zeros(3)
    for _ in range(most):
        height[np.linalg.norm(seeds - taken, axis=1) < _APART_KERNELS] = 0
        if height.max(initial=0) < _LEAST_HEIGHT:
            return
        taken = seeds[height.argmax()]
        yield taken * _KERNEL


def _scaled(frame: Frame) -> np.ndarray:
    return np.column_stack([frame.xy_mpc, frame.velocity]) / _KERNEL


def _closeness(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The kernel between each place and each point, shape (places, points)."""
    # Held level far out, because underflow is slow.
    return np.exp(-0.5 * np.minimum(cdist(places, points, "sqeuclidean"), 200))


def _climb(frame: Frame) -> Frame:
    """The frame about the density peak above the origin, by mean shift."""
    points, peak = _scaled(frame), np.zeros((1, 3))
    points = points[(np.abs(points) < 8).all(axis=1)]
    for _ in range(200):
        weights = _closeness(peak, points)
        before, peak = peak, weights @ points / weights.sum()
        if np.abs(peak - before).max() < 1e-4:
            break
    return frame.moved(*(peak[0] * _KERNEL))
