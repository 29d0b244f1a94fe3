"""The density of a galaxy's colours under many populations at once."""

from typing import Any

import numpy as np

from astroclust import kernel
from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift

from .inner import inner
from .photometry import MISSING_VARIANCE, Photometry, to_padded

#: The colour-magnitude relation is straight over this range of m - m*, and level beyond (our own
#: choice).
TILT_RANGE = (-2.0, 2.5)
# These two keep the densities of 11 colours within the range of single precision.
_UNIT_VARIANCE = 0.1
_LEAST_BASE = 4.5e-4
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


@inner
def _power(galaxies: Photometry, g: int) -> int:
    # Twice the exponent is the degrees of freedom plus the bands measured: one more than in the
    # fitted t. Its tail counts field galaxies as members, and puts richness 5% further above
    # redMaPPer's. The extra one is our own choice.
    power = STUDENT_T_DOF
    for band in range(galaxies.variances.shape[1]):
        power += galaxies.variances[g, band] < MISSING_VARIANCE
    return power


@inner
def _student(chi2: Any, inverse_determinant: Any, power: int) -> Any:
    """The density, which falls as (1 + chi2 / dof) ** (-power / 2). Squaring is faster than **."""
    one = np.float32(1)
    base = max(
        np.float32(STUDENT_T_DOF) / (np.float32(STUDENT_T_DOF) + chi2), np.float32(_LEAST_BASE)
    )
    square = base * base
    fourth = square * square
    falloff = (base if power & 2 else one) * (square if power & 4 else one)
    falloff *= (fourth if power & 8 else one) * (fourth * fourth if power & 16 else one)
    return np.sqrt(inverse_determinant * (base if power & 1 else one)) * falloff


@inner
def _tilt(dmag_star: Any) -> Any:
    return min(max(dmag_star, np.float32(TILT_RANGE[0])), np.float32(TILT_RANGE[1]))


@kernel
def _fill_three_colors(
    galaxies: Photometry, p: np.ndarray, first: np.ndarray, start: np.ndarray, flat: np.ndarray
) -> None:
    """Four bands are the commonest case, and written out they take a third of the time."""
    for g in range(len(first)):
        power, out = _power(galaxies, g), np.uint64(start[g])
        one, mag, shared = np.float32(1), galaxies.mag[g], galaxies.variances[g, 3]
        c0, c1, c2 = galaxies.colors[g, 0], galaxies.colors[g, 1], galaxies.colors[g, 2]
        v0, v1, v2 = galaxies.variances[g, 0], galaxies.variances[g, 1], galaxies.variances[g, 2]
        for k in range(np.uint64(first[g]), np.uint64(p.shape[1])):
            # Rows 0-2 are the means, 3-5 the slopes, 6 the pivot and 7-12 the scale matrix.
            tilt = _tilt(mag - p[6, k])
            a10, a20 = p[8, k] + shared, p[10, k] + shared
            i0 = one / (p[7, k] + shared + v0)
            i1 = one / (p[9, k] + shared + v1 - a10 * a10 * i0)
            a21 = p[11, k] + shared - a20 * a10 * i0
            i2 = one / (p[12, k] + shared + v2 - a20 * a20 * i0 - a21 * a21 * i1)
            r0 = c0 - p[0, k] - p[3, k] * tilt
            r1 = c1 - p[1, k] - p[4, k] * tilt - a10 * i0 * r0
            r2 = c2 - p[2, k] - p[5, k] * tilt - a20 * i0 * r0 - a21 * i1 * r1
            chi2 = r0 * r0 * i0 + r1 * r1 * i1 + r2 * r2 * i2
            flat[out + k] = _student(chi2, i0 * i1 * i2, power)


@kernel
def _fill_any_colors(
    galaxies: Photometry, p: np.ndarray, first: np.ndarray, start: np.ndarray, flat: np.ndarray
) -> None:
    n, one = galaxies.colors.shape[1], np.float32(1)
    # The rows of the scratch space: the factor L D, laid out as the scale matrix is; 1 / D; the
    # residuals; and four single rows.
    inverse = n * (n + 1) // 2
    residual, tilt = inverse + n, inverse + 2 * n
    chi2, ratio, product = tilt + 1, tilt + 2, tilt + 3
    w = np.empty((product + 1, p.shape[1]), np.float32)
    for g in range(len(first)):
        mag, colors, variances = galaxies.mag[g], galaxies.colors[g], galaxies.variances[g]
        power, wanted = _power(galaxies, g), range(np.uint64(first[g]), np.uint64(p.shape[1]))
        for k in wanted:
            w[tilt, k], w[chi2, k], w[product, k] = _tilt(mag - p[2 * n, k]), 0, one
        for i in range(n):
            color, row = colors[i], i * (i + 1) // 2
            for k in wanted:
                w[residual + i, k] = color - p[i, k] - p[n + i, k] * w[tilt, k]
            for j in range(i + 1):
                noise = variances[n] + variances[i] if j == i else variances[n]
                for k in wanted:
                    w[row + j, k] = p[2 * n + 1 + row + j, k] + noise
            for j in range(i):
                for k in wanted:
                    w[ratio, k] = w[row + j, k] * w[inverse + j, k]
                for k in wanted:
                    w[residual + i, k] -= w[ratio, k] * w[residual + j, k]
                for m in range(j + 1, i + 1):
                    above = m * (m + 1) // 2 + j
                    for k in wanted:
                        w[row + m, k] -= w[ratio, k] * w[above, k]
            for k in wanted:
                w[inverse + i, k] = one / w[row + i, k]
            for k in wanted:
                w[chi2, k] += w[residual + i, k] * w[residual + i, k] * w[inverse + i, k]
            for k in wanted:
                w[product, k] *= w[inverse + i, k] * np.float32(_UNIT_VARIANCE)
        unit, out = np.float32(_UNIT_VARIANCE ** (-n / 2)), np.uint64(start[g])
        for k in wanted:
            flat[out + k] = _student(w[chi2, k], w[product, k], power) * unit


def fill_densities(
    galaxies: Photometry, packed: np.ndarray, first: np.ndarray, start: np.ndarray, flat: np.ndarray
) -> None:
    """Put galaxy g's density under population k, from first[g] on, at flat[start[g] + k].

    Both ways are an LDL factorisation of the scale matrix plus the galaxy's noise. Their innermost
    loops run over the populations, and so in SIMD lanes.
    """
    fill = _fill_three_colors if galaxies.colors.shape[1] == 3 else _fill_any_colors
    fill(galaxies, packed, first, start, flat)


def densities(galaxies: Photometry, packed: np.ndarray) -> np.ndarray:
    """Student's t density of each galaxy (rows) under each population, up to a common factor."""
    out = np.empty((len(galaxies.mag), packed.shape[1]), np.float32)
    start = packed.shape[1] * np.arange(len(out))
    fill_densities(galaxies, packed, np.zeros_like(start), start, out.ravel())
    return out


@inner
def photo_z_density(z: Any, z_phot: Any, z_phot_err: Any) -> Any:
    """A galaxy's p(z), with long tails and a floor on the width for what photo-z errors omit."""
    one = np.float32(1)
    floor = np.float32(_PHOTO_Z_FLOOR) * (one + z_phot)
    precision = one / (z_phot_err * z_phot_err + floor * floor)
    base = one + (z - z_phot) * (z - z_phot) * (precision / np.float32(5))
    return np.float32(_T5_PEAK) * np.sqrt(precision) / (base * base * base)
