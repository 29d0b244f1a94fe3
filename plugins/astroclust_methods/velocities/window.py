"""The part of phase space that is fitted: where the catalog could have held a galaxy."""

from dataclasses import dataclass, replace

import numpy as np

from astroclust.science.dynamics import Frame

# All these constants are our own choices.
# Values crowd up to a cut, where a natural tail thins out.
_SHARP_CUT_KM_S = 150.0
# Spectra that reach no further out see the field only along the line of sight, so take more of it.
_INSIDE_MPC = 1.5
_PENCIL_KM_S = 10_000.0
#: No galaxy further from the cluster than this, in Mpc, has a say in its fit.
REACH_MPC = 12.0
# Of the polygon that stands for a circle.
_SIDES = 24
_ANGLES = 2 * np.pi * np.arange(_SIDES) / _SIDES
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# How fast a ray along each normal nears each side.
_APPROACH = np.maximum(_NORMALS @ _NORMALS.T, 1e-9)
# Gauss-Legendre quadrature along each ray, moved to the range 0-1.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


@dataclass(frozen=True, eq=False)
class Window:
    """A convex polygon on the sky times a range of velocity, and the galaxies in it."""

    #: How far each side is from the frame's origin.
    sides_mpc: np.ndarray
    low_km_s: float
    high_km_s: float
    rows: np.ndarray
    xy_mpc: np.ndarray
    velocity: np.ndarray
    velocity_err: np.ndarray
    #: The share of the sky in the footprint, at each point of `quadrature`.
    covered: np.ndarray | float = 1.0

    @classmethod
    def of(cls, frame: Frame, radius_mpc: float, half_width_km_s: float) -> "Window":
        """A circle, less what lies beyond the catalog's edges on the sky and in velocity."""
        around = np.flatnonzero(frame.radius_mpc < max(radius_mpc, min(2 * radius_mpc, REACH_MPC)))
        heights = frame.xy_mpc[around] @ _NORMALS.T
        edge, crowding = _edge(heights, 2)
        sides = np.minimum(edge + crowding, radius_mpc)
        # A catalog's cut in velocity, such as cz > 0, holds all over the sky.
        edge, crowding = _edge(frame.velocity[frame.radius_mpc < REACH_MPC, None] * [-1, 1], 4)
        limits = np.where(crowding < _SHARP_CUT_KM_S, edge + crowding / 4, np.inf)
        if sides.max() <= _INSIDE_MPC:
            half_width_km_s = _PENCIL_KM_S
        low, high = np.minimum(limits, half_width_km_s) * [-1, 1]
        velocity = frame.velocity[around]
        rows = around[(heights <= sides).all(axis=1) & (low <= velocity) & (velocity <= high)]
        # The field's own order depends on the start, and the fit must not.
        rows = rows[np.lexsort((frame.radius_mpc[rows], frame.velocity[rows]))]
        seen = frame.xy_mpc[rows], frame.velocity[rows], frame.velocity_err[rows]
        window = cls(sides, low, high, rows, *seen)
        radius = window.quadrature(np.zeros((1, 2)))[0].reshape(_SIDES, -1, 1)
        points = (radius * _NORMALS[:, None]).reshape(-1, 2)
        return replace(window, covered=frame.in_footprint(points))

    @property
    def sees_surroundings(self) -> bool:
        return bool(self.sides_mpc.max() > _INSIDE_MPC)

    def quadrature(self, center_mpc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Radii and areas that integrate over the polygon, about centres (k, 2): shape (k, m)."""
        gaps = np.maximum(self.sides_mpc - center_mpc @ _NORMALS.T, 1e-3)
        reach = (gaps[:, None, :] / _APPROACH).min(axis=2)[:, :, None]
        # Nodes go as the square, to resolve the core.
        radius = reach * _NODES**2
        area = radius * reach * (2 * _NODES * _WEIGHTS * 2 * np.tan(np.pi / _SIDES))
        return radius.reshape(len(gaps), -1), area.reshape(len(gaps), -1) * self.covered


def _edge(values: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's largest value, and how far below it lies the one `depth` places down."""
    last = np.sort(np.partition(values, -min(depth + 1, len(values)), axis=0)[-depth - 1 :], axis=0)
    return last[-1], last[-1] - last[0] + 1e-3
