"""Photometric redshifts of single galaxies, from a colour model.

Templates run from the red sequence to beyond a typical star-forming galaxy, and the prior is the
volume times each type's luminosity function.
"""

import numpy as np

from astroclust import Cosmology
from astroclust.colors import REDSHIFTS, ColorModel
from astroclust.method import ReadColumns

from . import likelihood
from .photometry import Photometry, to_padded
from .survey_colors import SurveyColors

# For each type: its place from red (0) to star-forming (1), its abundance at m*, and its
# luminosity function's faint-end slope.
_TYPES = np.array(
    [(0, 1.0, -0.6), (0.3, 0.3, -0.7), (0.6, 0.3, -1.0), (0.9, 0.25, -1.3), (1.25, 0.08, -1.6)]
)
_BLUE_SCATTER = 0.05
_PRIOR_MAGS = np.linspace(8, 30, 221)
_GALAXIES_AT_ONCE = 5000


def _templates(model: ColorModel) -> tuple[np.ndarray, np.ndarray]:
    """Packed populations by type then redshift, and their prior at each of `_PRIOR_MAGS`."""
    mix, cosmology = to_padded(model), Cosmology()
    volume = cosmology.comoving_distance_mpc(REDSHIFTS) ** 2 / cosmology.expansion_rate(REDSHIFTS)
    gap = (model.blue_means - model.means) @ mix.T
    scatter = model.covariances + _BLUE_SCATTER**2 * np.eye(mix.shape[1])
    covariances = mix @ scatter @ mix.T + 0.15**2 * gap[:, :, None] * gap[:, None]
    packed, priors = [likelihood.satellites(model, REDSHIFTS)], []
    for blueness, abundance, slope in _TYPES:
        if blueness:
            packed.append(likelihood.populations(model.means @ mix.T + blueness * gap, covariances))
        # Young stars keep a distant galaxy brighter than a passive one would be.
        m_star = model.m_stars + blueness * (0.3 - REDSHIFTS)
        luminosity = 10 ** (-0.4 * (_PRIOR_MAGS[:, None] - m_star))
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
        z[chosen], error[chosen] = _photo_z(photometry.take(chosen), colors.model(fold))
    return z, error


def _photo_z(photometry: Photometry, model: ColorModel) -> tuple[np.ndarray, np.ndarray]:
    """The mean redshift about each galaxy's likeliest one, and the rms distance from it."""
    packed, prior = _templates(model)
    z_phot, error = np.full((2, len(photometry.mag)), np.nan)
    usable = np.flatnonzero(np.isfinite(photometry.mag))
    for start in range(0, len(usable), _GALAXIES_AT_ONCE):
        rows = usable[start : start + _GALAXIES_AT_ONCE]
        each = likelihood.densities(photometry.take(rows), packed)
        each *= prior[np.searchsorted(_PRIOR_MAGS[:-1], photometry.mag[rows])]
        p = each.reshape(len(rows), len(_TYPES), -1).sum(axis=1, dtype=float) + 1e-300
        p /= p.sum(axis=1, keepdims=True)
        mode = REDSHIFTS[p.argmax(axis=1), None]
        near = p * (np.abs(REDSHIFTS - mode) < 0.12 * (1 + mode))
        z = z_phot[rows] = near @ REDSHIFTS / near.sum(axis=1)
        error[rows] = np.sqrt(np.sum(p * (REDSHIFTS - z[:, None]) ** 2, axis=1) + 0.01**2)
    return z_phot, error
