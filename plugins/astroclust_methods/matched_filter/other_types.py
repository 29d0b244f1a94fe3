"""The colours of the galaxies with spectra that are not red, from which the red must stand out."""

import numpy as np

from astroclust.colors import REDSHIFTS, STUDENT_T_DOF, ColorModel, at_redshift

from .field_sequence import band_covariance
from .photometry import Photometry, noise_matrices, to_padded

# All of these are our own choices.
# How far each kind lies from the red sequence (0) towards a typical star-forming galaxy (1), and
# its scatter in each band, in mag. The last is dusty or odd.
_TYPES = ((0.5, 0.04), (1.0, 0.06), (1.8, 0.08), (0.3, 0.15))
_BLUENESS_SCATTER = 0.2
# The spectra's own types are averaged over this much in redshift, and are trusted as far as the
# model's once there are so many of them.
_SMOOTHING_Z = 0.03
_AMPLE_SPECTRA = 15
_LEAST_SCATTER_MAG = 0.015
# Galaxies that are fading towards the red sequence would pull it blueward: their share of the
# other types, and how far from the sequence they lie, as a share of the way to those.
_GREEN_SHARE = 0.35
_GREEN_PLACE = 0.4


def student_t(chi2: np.ndarray, n_colors: np.ndarray) -> np.ndarray:
    """How a colour density falls from its peak, with the exponent of `likelihood`."""
    return (1 + chi2 / STUDENT_T_DOF) ** (-(STUDENT_T_DOF + n_colors + 1) / 2)


def other_types_density(
    model: ColorModel, z: np.ndarray, galaxies: Photometry, not_red: np.ndarray
) -> np.ndarray:
    """The colour density of each galaxy, were it anything but red at its redshift.

    It comes from the model's star-forming galaxy and, as far as they are many, from the other
    galaxies near that redshift, each weighted by `not_red`.
    """
    mix, noise = to_padded(model), noise_matrices(galaxies.variances)
    departure = galaxies.colors - at_redshift(z, model.means) @ mix.T
    by_band = mix @ band_covariance(model) @ mix.T

    def density(mean: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        inverse, residual = np.linalg.inv(scatter + noise), departure - mean
        chi2 = np.einsum("ni,nij,nj->n", residual, inverse, residual)
        return np.sqrt(np.linalg.det(inverse)) * student_t(chi2, galaxies.n_measured)

    gap = at_redshift(z, model.blue_means - model.means) @ mix.T
    common = at_redshift(z, mix @ model.covariances @ mix.T)
    common += _BLUENESS_SCATTER**2 * gap[:, :, None] * gap[:, None]
    spread = by_band + np.outer(mix.sum(axis=1), mix.sum(axis=1))
    expected = np.mean([density(k * gap, common + width**2 * spread) for k, width in _TYPES], 0)

    weights = np.exp(-0.5 * ((REDSHIFTS[:, None] - z) / _SMOOTHING_Z) ** 2)
    weights *= not_red * (galaxies.n_measured == len(mix))
    count = weights.sum(axis=1)
    weights /= count[:, None] + 1e-30
    mean = weights @ departure
    scatter = np.tensordot(weights, departure[:, :, None] * departure[:, None], 1)
    scatter += _LEAST_SCATTER_MAG**2 * by_band - mean[:, :, None] * mean[:, None]
    trust = at_redshift(z, count**2 / (count**2 + _AMPLE_SPECTRA**2))
    mean, scatter = at_redshift(z, mean), at_redshift(z, scatter)
    seen = (1 - _GREEN_SHARE) * density(mean, scatter)
    seen += _GREEN_SHARE * density(_GREEN_PLACE * mean, _GREEN_PLACE * scatter / 2)
    return (1 - trust) * expected + trust * seen
