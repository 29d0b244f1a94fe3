"""Galaxies' photometry in the form that the likelihood reads."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from astroclust.colors import MOST_BANDS, ColorModel

N_COLORS = MOST_BANDS - 1
# The rest are our own choices.
#: The variance of a missing band, in mag²: so large that the band says nothing.
MISSING_VARIANCE = 100.0
# The error, in magnitudes, that is assumed where a survey gives none.
_USUAL_ERROR = 0.05
# Past about this error, in magnitudes, a measurement is far from Gaussian, so it is stretched.
_NON_GAUSSIAN_ERROR = 0.45
# Total magnitudes that are fainter than the reference band's by this much are of a bluer band.
_FAINTER_TOTAL_MAG = 0.15


class Photometry(NamedTuple):
    """One row a galaxy. `mag` is NaN where a galaxy cannot be used; nothing else is NaN."""

    #: The total magnitude in the reference band.
    mag: np.ndarray
    #: Each other band less the reference band, padded to shape (n, 4).
    colors: np.ndarray
    #: The variances of those bands, then that of the reference band: shape (n, 5).
    variances: np.ndarray

    def take(self, rows: np.ndarray) -> "Photometry":
        return Photometry(*(np.ascontiguousarray(array[rows]) for array in self))


def noise_matrices(variances: np.ndarray) -> np.ndarray:
    """The covariance of each galaxy's colours, which all share the reference band."""
    return variances[:, :N_COLORS, None] * np.eye(N_COLORS) + variances[:, N_COLORS:, None]


def to_padded(model: ColorModel) -> np.ndarray:
    """The matrix from a model's adjacent colours to the colours of `Photometry`."""
    others = np.delete(model.band_offsets(), model.bands.index(model.reference_band), axis=0)
    return np.vstack([others, np.zeros((N_COLORS - len(others), len(others)))])


def _other_band(total: np.ndarray, measured: np.ndarray, filled: np.ndarray) -> np.ndarray | float:
    """What makes a total magnitude the reference band's, if it is plainly that of a bluer band.

    A total is never fainter than its own band's aperture magnitude.
    """
    gaps = [gap[np.isfinite(gap)] for gap in total - measured.T]
    medians = np.array([np.median(gap) if len(gap) else np.inf for gap in gaps])
    if not _FAINTER_TOTAL_MAG < medians[N_COLORS] < np.inf:
        return 0.0
    return filled[:, np.argmin(np.abs(medians))] - filled[:, N_COLORS]


def measure(columns: Mapping[str, np.ndarray], model: ColorModel) -> Photometry:
    """Read the model's bands from galaxy columns. A missing band costs only that band."""
    n = len(columns["ra"])
    bands = [band for band in model.bands if band != model.reference_band]
    slots = [*range(len(bands)), N_COLORS]
    mags, variances = np.full((2, n, MOST_BANDS), np.nan)
    for slot, band in zip(slots, [*bands, model.reference_band], strict=True):
        mags[:, slot] = columns[f"mag_{band}"]
        error = columns.get(f"mag_{band}_err", np.full(n, np.nan))
        error = np.where(error >= 0, error, _USUAL_ERROR)
        variances[:, slot] = (error * (1 + (error / _NON_GAUSSIAN_ERROR) ** 2)) ** 2
    known = np.isfinite(mags) & (variances < MISSING_VARIANCE)
    variances[~known] = MISSING_VARIANCE
    # A missing band is filled with a usual value, which its huge variance then disowns.
    usual = np.append(to_padded(model) @ model.colors(0.3, model.m_star(0.3) + 2), 0)
    weight = np.where(known, 1 / (variances + 0.1), 1e-12)
    guess = np.sum(weight * np.where(known, mags - usual, 0), axis=1) / weight.sum(axis=1)
    mags = np.where(known, mags, guess[:, None] + usual)
    total = columns.get("mag_total", mags[:, N_COLORS])
    total = total - _other_band(total, np.where(known, mags, np.nan), mags)
    total = np.where(np.isfinite(total), total, mags[:, N_COLORS])
    total = np.where(known.sum(axis=1) >= 2, total, np.nan)
    colors = mags[:, :N_COLORS] - mags[:, N_COLORS:]
    return Photometry(*(np.ascontiguousarray(a, np.float32) for a in (total, colors, variances)))
