"""Galaxies' photometry in the form that the likelihood reads."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from astroclust.colors import ColorModel

# All of these are our own choices.
#: The variance of a missing band, in mag²: so large that the band says nothing.
MISSING_VARIANCE = 100.0
# The error, in magnitudes, that is assumed where a survey gives none.
_USUAL_ERROR = 0.05
# Past about this error, in magnitudes, a measurement is far from Gaussian, so it is stretched.
_NON_GAUSSIAN_ERROR = 0.45
# Missing bands are filled from the red sequence at this redshift.
_USUAL_Z = 0.5


class Photometry(NamedTuple):
    """One row a galaxy. `mag` is NaN where a galaxy cannot be used; nothing else is NaN."""

    #: The total magnitude in the reference band.
    mag: np.ndarray
    #: Each other band less the reference band, blue to red: shape (n, bands - 1).
    colors: np.ndarray
    #: The variances of those bands, then that of the reference band: shape (n, bands).
    variances: np.ndarray

    @property
    def n_measured(self) -> np.ndarray:
        """How many independent colours each galaxy has."""
        return np.sum(self.variances < MISSING_VARIANCE, axis=1) - 1

    def take(self, rows: np.ndarray) -> "Photometry":
        return Photometry(*(array.take(rows, axis=0) for array in self))


def noise_matrices(variances: np.ndarray) -> np.ndarray:
    """The covariance of each galaxy's colours, which all share the reference band."""
    return variances[:, :-1, None] * np.eye(variances.shape[1] - 1) + variances[:, -1:, None]


def to_padded(model: ColorModel) -> np.ndarray:
    """The matrix from a model's adjacent colours to the colours of `Photometry`."""
    return np.delete(model.band_offsets(), model.bands.index(model.reference_band), axis=0)


def measure(columns: Mapping[str, np.ndarray], model: ColorModel) -> Photometry:
    """Read the model's bands from galaxy columns. A missing band costs only that band."""
    unknown = np.full(len(columns["ra"]), np.nan)
    bands = [band for band in model.bands if band != model.reference_band] + [model.reference_band]
    # A row for each band, so that every step runs along the galaxies.
    mags = np.array([columns[f"mag_{band}"] for band in bands], np.float32)
    errors = np.array([columns.get(f"mag_{band}_err", unknown) for band in bands], np.float32)
    errors[~(errors >= 0)] = _USUAL_ERROR
    errors = np.minimum(errors, MISSING_VARIANCE, out=errors)
    variances = (errors * (1 + (errors / _NON_GAUSSIAN_ERROR) ** 2)) ** 2
    known = np.isfinite(mags) & (variances < MISSING_VARIANCE)
    variances[~known] = MISSING_VARIANCE
    gaps = np.flatnonzero(~known.all(axis=0))
    mags[:, gaps] = _filled(mags[:, gaps].T, variances[:, gaps].T, model, bands).T
    total = columns.get("mag_total", unknown).astype(np.float32)
    if model.total_band:
        total += mags[-1] - mags[bands.index(model.total_band)]
    total = np.where(np.isfinite(total), total, mags[-1])
    total[gaps[known[:, gaps].sum(axis=0) < 2]] = np.nan
    return Photometry(total, np.column_stack(mags[:-1] - mags[-1]), np.column_stack(variances))


def _filled(
    mags: np.ndarray, variances: np.ndarray, model: ColorModel, bands: list[str]
) -> np.ndarray:
    """Missing bands guessed from the nearest measured ones. Their huge variances disown them."""
    known = variances < MISSING_VARIANCE
    usual = np.append(to_padded(model) @ model.colors(_USUAL_Z, model.m_star(_USUAL_Z) + 2), 0)
    order = np.array([model.bands.index(band) for band in bands])
    nearness = 0.2 ** np.abs(order[:, None] - order)
    weight = known / (variances + 0.1)
    level = (weight * np.where(known, mags - usual, 0)) @ nearness / (weight @ nearness + 1e-30)
    return np.where(known, mags, usual + level)
