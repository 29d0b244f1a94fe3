"""Photometric redshifts of single galaxies, from a colour model.

Templates run from the red sequence to beyond a typical star-forming galaxy, and the prior is the
volume times each type's luminosity function.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from astroclust import Cosmology
from astroclust.colors import REDSHIFTS, ColorModel
from astroclust.method import ReadColumns

from . import likelihood
from .background import MAGS
from .photometry import Photometry, to_padded
from .survey_colors import SurveyColors


class _GalaxyType(NamedTuple):
    #: From the red sequence (0) to a typical star-forming galaxy (1).
    blueness: float
    #: Relative to red galaxies, at m*.
    abundance: float
    faint_end_slope: float


# All of these are our own choices.
_TYPES = (
    _GalaxyType(blueness=0, abundance=1.0, faint_end_slope=-0.6),
    _GalaxyType(blueness=0.3, abundance=0.3, faint_end_slope=-0.7),
    _GalaxyType(blueness=0.6, abundance=0.3, faint_end_slope=-1.0),
    _GalaxyType(blueness=0.9, abundance=0.25, faint_end_slope=-1.3),
    _GalaxyType(blueness=1.25, abundance=0.08, faint_end_slope=-1.6),
)
# Off the red sequence, each colour scatters by this much more, and the blueness by this.
_BLUE_SCATTER_MAG = 0.05
_BLUENESS_SCATTER = 0.15
# The mean redshift is taken within this times 1 + z of the likeliest one.
_PEAK_HALF_WIDTH = 0.12
_LEAST_Z_ERR = 0.01
# Galaxies in one batch, which bounds the memory.
_GALAXIES_AT_ONCE = 5000


def templates(model: ColorModel) -> tuple[np.ndarray, np.ndarray]:
    """Packed populations by type then redshift, and their prior at each of `MAGS`."""
    mix, cosmology = to_padded(model), Cosmology()
    volume = cosmology.comoving_distance_mpc(REDSHIFTS) ** 2 / cosmology.expansion_rate(REDSHIFTS)
    gap = (model.blue_means - model.means) @ mix.T
    scatter = model.covariances + _BLUE_SCATTER_MAG**2 * np.eye(mix.shape[1])
    covariances = mix @ scatter @ mix.T + _BLUENESS_SCATTER**2 * gap[:, :, None] * gap[:, None]
    packed, priors = [likelihood.satellites(model, REDSHIFTS)], []
    for blueness, abundance, slope in _TYPES:
        if blueness:
            packed.append(likelihood.populations(model.means @ mix.T + blueness * gap, covariances))
        # Young stars keep a distant galaxy brighter than a passive one would be.
        m_star = model.m_stars + blueness * (0.3 - REDSHIFTS)
        luminosity = 10 ** (-0.4 * (MAGS[:, None] - m_star))
        tail = (1 + luminosity / 6) ** -6
        priors.append(volume * abundance * luminosity ** (slope + 1) * tail)
    prior = np.hstack(priors)
    return np.hstack(packed), (prior / prior.sum(axis=1, keepdims=True)).astype(np.float32)


def galaxy_photo_z(
    colors: SurveyColors, columns: ReadColumns, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Redshifts and errors of some rows, each from a model that left its own cluster out."""
    photometry = colors.photometry(columns).take(rows)
    folds = colors.fold_at(columns["ra"][rows], columns["dec"][rows])
    z, error = np.full((2, len(rows)), np.nan)
    for fold in np.unique(folds):
        chosen = np.flatnonzero(folds == fold)
        z[chosen], error[chosen] = _photo_z(photometry.take(chosen), *_fold_templates(colors, fold))
    return z, error


@lru_cache(maxsize=16)
def _fold_templates(colors: SurveyColors, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """They are the same in every tile."""
    return templates(colors.model(fold))


def _photo_z(
    photometry: Photometry, packed: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean redshift about each galaxy's likeliest one, and the rms distance from it."""
    z_phot, error = np.full((2, len(photometry.mag)), np.nan)
    usable = np.flatnonzero(np.isfinite(photometry.mag))
    for start in range(0, len(usable), _GALAXIES_AT_ONCE):
        rows = usable[start : start + _GALAXIES_AT_ONCE]
        each = likelihood.densities(photometry.take(rows), packed)
        each *= prior[np.searchsorted(MAGS[:-1], photometry.mag[rows])]
        p = each.reshape(len(rows), len(_TYPES), -1).sum(axis=1, dtype=float) + 1e-300
        p /= p.sum(axis=1, keepdims=True)
        mode = REDSHIFTS[p.argmax(axis=1), None]
        near = p * (np.abs(REDSHIFTS - mode) < _PEAK_HALF_WIDTH * (1 + mode))
        z = z_phot[rows] = near @ REDSHIFTS / near.sum(axis=1)
        error[rows] = np.sqrt(np.sum(p * (REDSHIFTS - z[:, None]) ** 2, axis=1) + _LEAST_Z_ERR**2)
    return z_phot, error
