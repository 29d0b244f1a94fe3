"""The density of a galaxy's colours under many populations at once."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from astroclust import kernel
from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift

from .photometry import MISSING_VARIANCE, Photometry, to_padded

#: The colour-magnitude relation is straight over this range of m - m*, and level beyond (our own
#: choice).
TILT_RANGE = (-2.0, 2.5)
# These two keep the densities of 11 colours within the range of single precision.
_UNIT_VARIANCE = 0.1
_LEAST_BASE = 3e-4
# Photo-z errors omit at least this much, times 1 + z (our own choice).
_PHOTO_Z_FLOOR = 0.02
# The peak of Student's t with 5 degrees of freedom and unit scale.
_T5_PEAK = 0.3796


def populations(
    means: np.ndarray,
    covariances: np.ndarray,
    tilt: np.ndarray | None = None,
) -> np.ndarray:
    """Pack k populations of the n colours of `Photometry`, a column each.

    The rows are the n means, their n slopes with magnitude, the magnitude that those pivot on,
    and the lower triangle of the scale matrix. `tilt` holds the slopes and the pivot.
    """
    row, column = np.tril_indices(means.shape[1])
    tilt = np.zeros((len(means), means.shape[1] + 1)) if tilt is None else tilt
    packed = np.column_stack([means, tilt, covariances[:, row, column]])
    return np.ascontiguousarray(packed.T, np.float32)


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, slopes and scale matrices of packed populations."""
    # There are 2 n + 1 + n (n + 1) / 2 rows.
    n = round((np.sqrt(17 + 8 * len(packed)) - 5) / 2)
    row, column = np.tril_indices(n)
    covariances = np.empty((packed.shape[1], n, n))
    covariances[:, row, column] = covariances[:, column, row] = packed[2 * n + 1 :].T
    return packed[:n].T, packed[n : 2 * n].T, covariances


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

    This is an LDL factorisation of the scale matrix plus the galaxy's noise, a colour at a time.
    Every innermost loop runs over the populations, so that it runs in SIMD lanes.
    """
    n, count = galaxies.colors.shape[1], p.shape[1]
    one, mag, shared = np.float32(1), galaxies.mag[g], galaxies.variances[g, n]
    # The factor L D, laid out as the scale matrix is; then 1 / D, the residuals, and three more.
    inverse = n * (n + 1) // 2
    residual, tilt = inverse + n, inverse + 2 * n
    chi2, ratio = tilt + 1, tilt + 2
    w = np.empty((ratio + 1, count), np.float32)
    for k in range(count):
        w[tilt, k] = min(
            max(mag - p[2 * n, k], np.float32(TILT_RANGE[0])), np.float32(TILT_RANGE[1])
        )
        w[chi2, k], out[k] = 0, one
    dimensions = -1 if shared >= MISSING_VARIANCE else 0
    for i in range(n):
        color, own, row = galaxies.colors[g, i], galaxies.variances[g, i], i * (i + 1) // 2
        dimensions += own < MISSING_VARIANCE
        for k in range(count):
            w[residual + i, k] = color - p[i, k] - p[n + i, k] * w[tilt, k]
        for j in range(i + 1):
            noise = shared + own if j == i else shared
            for k in range(count):
                w[row + j, k] = p[2 * n + 1 + row + j, k] + noise
        for j in range(i):
            for k in range(count):
                w[ratio, k] = w[row + j, k] * w[inverse + j, k]
            for k in range(count):
                w[residual + i, k] -= w[ratio, k] * w[residual + j, k]
            for m in range(j + 1, i + 1):
                above = m * (m + 1) // 2 + j
                for k in range(count):
                    w[row + m, k] -= w[ratio, k] * w[above, k]
        for k in range(count):
            w[inverse + i, k] = one / w[row + i, k]
        for k in range(count):
            w[chi2, k] += w[residual + i, k] * w[residual + i, k] * w[inverse + i, k]
        for k in range(count):
            out[k] *= w[inverse + i, k] * np.float32(_UNIT_VARIANCE)
    # The density falls as the power (STUDENT_T_DOF + dimensions) / 2, which is found by squaring.
    power = STUDENT_T_DOF + dimensions
    unit = np.float32(_UNIT_VARIANCE ** (-n / 2))
    for k in range(count):
        base = max(one / (one + w[chi2, k] / np.float32(STUDENT_T_DOF)), np.float32(_LEAST_BASE))
        square = base * base
        fourth = square * square
        falloff = (base if power & 2 else one) * (square if power & 4 else one)
        falloff *= (fourth if power & 8 else one) * (fourth * fourth if power & 16 else one)
        out[k] = np.sqrt(out[k] * (base if power & 1 else one)) * unit * falloff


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
