"""The density of a galaxy's colours under many populations at once."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from astroclust import kernel
from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift

from .photometry import N_COLORS, Photometry, to_padded

#: The colour-magnitude relation is straight over this range of m - m*, and level beyond (our own
#: choice).
TILT_RANGE = (-2.0, 2.5)
# The rows of packed populations: mean colours, their slopes with magnitude, the magnitude at
# which the means hold, and the lower triangle of the scale matrix.
_MEAN0, _MEAN1, _MEAN2, _MEAN3, _SLOPE0, _SLOPE1, _SLOPE2, _SLOPE3, _PIVOT = range(9)
_C00, _C10, _C11, _C20, _C21, _C22, _C30, _C31, _C32, _C33 = range(9, 19)
# Photo-z errors omit at least this much, times 1 + z (our own choice).
_PHOTO_Z_FLOOR = 0.02
# The peak of Student's t with 5 degrees of freedom and unit scale.
_T5_PEAK = 0.3796


def populations(
    means: np.ndarray,
    covariances: np.ndarray,
    tilt: np.ndarray | None = None,
) -> np.ndarray:
    """Pack k populations, in the colours of `Photometry`, as shape (19, k).

    `tilt` holds each one's four slopes with magnitude, and the magnitude that they pivot on.
    """
    row, column = np.tril_indices(N_COLORS)
    tilt = np.zeros((len(means), 5)) if tilt is None else tilt
    packed = np.column_stack([means, tilt, covariances[:, row, column]])
    return np.ascontiguousarray(packed.T, np.float32)


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, slopes and scale matrices of packed populations."""
    row, column = np.tril_indices(N_COLORS)
    covariances = np.empty((packed.shape[1], N_COLORS, N_COLORS))
    covariances[:, row, column] = covariances[:, column, row] = packed[_C00:].T
    return packed[:_SLOPE0].T, packed[_SLOPE0:_PIVOT].T, covariances


def satellites(model: ColorModel, z: np.ndarray) -> np.ndarray:
    mix = to_padded(model)
    covariances = mix @ at_redshift(z, model.covariances) @ mix.T
    return populations(
        at_redshift(z, model.means) @ mix.T,
        covariances,
        np.column_stack([at_redshift(z, model.slopes) @ mix.T, model.m_star(z)]),
    )


def centrals(model: ColorModel, z: np.ndarray) -> np.ndarray:
    mix = to_padded(model)
    covariances = mix @ at_redshift(z, model.central_covariances) @ mix.T
    return populations(at_redshift(z, model.central_means) @ mix.T, covariances)


@kernel
def fill_densities(galaxies: Photometry, g: int, p: np.ndarray, out: np.ndarray) -> None:
    """Student's t density of galaxy g under each population, up to one common factor.

    The 4 x 4 Cholesky factorisation is written out so that the loop runs in SIMD lanes.
    """
    one, mag, shared = np.float32(1), galaxies.mag[g], galaxies.variances[g, 4]
    c0, c1 = galaxies.colors[g, 0], galaxies.colors[g, 1]
    c2, c3 = galaxies.colors[g, 2], galaxies.colors[g, 3]
    v0, v1 = galaxies.variances[g, 0] + shared, galaxies.variances[g, 1] + shared
    v2, v3 = galaxies.variances[g, 2] + shared, galaxies.variances[g, 3] + shared
    for k in range(p.shape[1]):
        tilt = min(max(mag - p[_PIVOT, k], np.float32(TILT_RANGE[0])), np.float32(TILT_RANGE[1]))
        a10, a20, a30 = p[_C10, k] + shared, p[_C20, k] + shared, p[_C30, k] + shared
        i0 = one / (p[_C00, k] + v0)
        i1 = one / (p[_C11, k] + v1 - a10 * a10 * i0)
        a21 = p[_C21, k] + shared - a20 * a10 * i0
        a31 = p[_C31, k] + shared - a30 * a10 * i0
        i2 = one / (p[_C22, k] + v2 - a20 * a20 * i0 - a21 * a21 * i1)
        a32 = p[_C32, k] + shared - a30 * a20 * i0 - a31 * a21 * i1
        i3 = one / (p[_C33, k] + v3 - a30 * a30 * i0 - a31 * a31 * i1 - a32 * a32 * i2)
        r0 = c0 - p[_MEAN0, k] - p[_SLOPE0, k] * tilt
        r1 = c1 - p[_MEAN1, k] - p[_SLOPE1, k] * tilt - a10 * i0 * r0
        r2 = c2 - p[_MEAN2, k] - p[_SLOPE2, k] * tilt - a20 * i0 * r0 - a21 * i1 * r1
        r3 = (
            c3 - p[_MEAN3, k] - p[_SLOPE3, k] * tilt - a30 * i0 * r0 - a31 * i1 * r1 - a32 * i2 * r2
        )
        chi2 = r0 * r0 * i0 + r1 * r1 * i1 + r2 * r2 * i2 + r3 * r3 * i3
        base = one / (one + chi2 / np.float32(STUDENT_T_DOF))
        cube = base * base * base  # the power is (STUDENT_T_DOF + 4) / 2
        out[k] = cube * cube * np.sqrt(i0 * i1 * i2 * i3)


@kernel
def _fill_all(galaxies: Photometry, packed: np.ndarray, out: np.ndarray) -> None:
    for g in range(len(out)):
        fill_densities(galaxies, g, packed, out[g])


def densities(galaxies: Photometry, packed: np.ndarray) -> np.ndarray:
    """Shape (n galaxies, k populations)."""
    out = np.empty((len(galaxies.mag), packed.shape[1]), np.float32)
    _fill_all(galaxies, packed, out)
    return out


@register_jitable
def photo_z_density(z: Any, z_phot: Any, z_phot_err: Any) -> Any:
    """A galaxy's p(z), with long tails and a floor on the width for what photo-z errors omit."""
    variance = z_phot_err**2 + (_PHOTO_Z_FLOOR * (1 + z_phot)) ** 2
    return _T5_PEAK / np.sqrt(variance) / (1 + (z - z_phot) ** 2 / (5 * variance)) ** 3
