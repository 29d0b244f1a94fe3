"""Fitting a colour model to the galaxies round clusters of known redshift.

Expectation-maximisation: each galaxy is shared between central, red satellite, blue member and
field by the model as it stands, and the model is refitted to the red shares.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.optimize import nnls

from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift

from . import likelihood, profiles
from .background import MAGS, Background
from .photometry import Photometry, noise_matrices, to_padded
from .survey_colors import KNOTS, Adjustment

# All of these are our own choices.
#: With this many clusters the sequence is fitted at every redshift, not just shifted.
FEWEST_FOR_SEQUENCE = 100
_ITERATIONS = 30
# Prior widths, in magnitudes, of a colour's offset, its drift per unit redshift, its slope per
# magnitude, and its departure from those at any one redshift.
_OFFSET_PRIOR = 0.3
_DRIFT_PRIOR = 1.0
_SLOPE_PRIOR = 0.03
_WIGGLE_PRIOR = 0.02
# Such a departure is a Gaussian bump of this width in redshift.
_WIGGLE_WIDTH_Z = 0.04
# The extra scatter starts at this, and is held there for so many iterations.
_FIRST_SCATTER_MAG = 0.12
_WIDE_ITERATIONS = 5
# A cluster's galaxies share their errors of calibration, so past this many they add little.
_FULL_WEIGHT_MEMBERS = 10
# Blue members per red one.
_BLUE_SHARE = 0.35


@dataclass(frozen=True)
class Neighbours:
    """One row for each galaxy near each training cluster."""

    cluster: np.ndarray
    z: np.ndarray
    #: The chance per arcmin² of a satellite, and of the central, being at the galaxy's place.
    satellite_here: np.ndarray
    central_here: np.ndarray
    mag: np.ndarray
    colors: np.ndarray
    variances: np.ndarray

    def take(self, rows: np.ndarray) -> "Neighbours":
        return Neighbours(*(getattr(self, field.name)[rows] for field in fields(self)))


def fit_adjustment(base: ColorModel, background: Background, near: Neighbours) -> Adjustment:
    """The changes to `base` that make it fit the clusters' galaxies."""
    mix = to_padded(base)
    d = mix.shape[1]
    _, first, cluster = np.unique(near.cluster, return_index=True, return_inverse=True)
    dmag_star = near.mag - base.m_star(near.z)
    counts = np.interp(near.mag, MAGS, background.counts)
    field = background.density(Photometry(near.mag, near.colors, near.variances)) + 1e-30
    seen = background.completeness @ profiles.luminosity(MAGS[:, None] - base.m_star(near.z[first]))
    seen *= MAGS[1] - MAGS[0]
    central = profiles.central_brightness(dmag_star, np.log(15), 0.6) * near.central_here
    satellite = profiles.luminosity(dmag_star) * near.satellite_here

    # Each galaxy stands twice: as a satellite, and as the central.
    tilt = np.stack(
        [dmag_star.clip(*likelihood.TILT_RANGE), np.full(len(cluster), profiles.CENTRAL_DMAG)]
    )
    means = [at_redshift(near.z, base.means) + at_redshift(near.z, base.slopes) * tilt[0, :, None]]
    departure = near.colors - np.stack([*means, at_redshift(near.z, base.central_means)]) @ mix.T
    intrinsic = np.stack(
        [at_redshift(near.z, c) for c in (base.covariances, base.central_covariances)]
    )
    intrinsic = mix @ intrinsic @ mix.T
    noise = noise_matrices(near.variances)
    in_z, prior = _redshift_terms(near.z[first], sequence=len(first) >= FEWEST_FOR_SEQUENCE)
    hats = np.column_stack([np.interp(near.z, KNOTS, term) for term in in_z.T])
    basis = np.concatenate([np.broadcast_to(hats, (2, *hats.shape)), tilt[..., None]], axis=-1)
    precision = np.kron(np.diag(np.append(prior, _SLOPE_PRIOR) ** -2), np.eye(d))
    # Extra scatter comes in single bands, or as a reddening of all the colours together.
    modes = np.vstack([-np.diff(np.eye(d + 1)), np.full(d, 0.5)])
    extras = np.einsum("ki,kj->kij", modes, modes)

    terms = np.zeros((basis.shape[-1], d))
    amounts = np.r_[1.0, np.full(len(modes), _FIRST_SCATTER_MAG**2)]
    richness = np.full(len(first), 10.0)
    for iteration in range(_ITERATIONS):
        extra = np.tensordot(amounts[1:], extras, 1)
        inverse = np.linalg.inv(amounts[0] * intrinsic + mix @ extra @ mix.T + noise)
        residual = departure - basis @ terms @ mix.T
        pulled = np.einsum("...ij,...j->...i", inverse, residual)
        chi2 = np.sum(pulled * residual, axis=-1)
        density = (1 + chi2 / STUDENT_T_DOF) ** (
            -(STUDENT_T_DOF + near.colors.shape[1]) / 2
        ) * np.sqrt(np.linalg.det(inverse))
        expected = np.stack([richness[cluster] * satellite, central])
        odds = expected * density / field
        share = odds / (1 + odds.sum(axis=0) + _BLUE_SHARE * expected.sum(axis=0) / counts)
        richness = (np.bincount(cluster, share[0]) + 1) / (seen + 0.2)
        share /= 1 + np.bincount(cluster, share.sum(axis=0))[cluster] / _FULL_WEIGHT_MEMBERS
        used = share > 1e-3
        weight, tail = (
            share[used],
            (STUDENT_T_DOF + near.colors.shape[1]) / (STUDENT_T_DOF + chi2[used]),
        )
        terms = _fit_means(
            basis[used],
            mix,
            inverse[used] * (weight * tail)[:, None, None],
            departure[used],
            precision,
        )
        # The scatter stays wide at first, so that the means can find a distant sequence.
        if iteration >= _WIDE_ITERATIONS:
            parts = np.broadcast_to(
                mix @ extras @ mix.T,
                (used.sum(), len(modes), near.colors.shape[1], near.colors.shape[1]),
            )
            parts = np.concatenate([intrinsic[used][:, None], parts], axis=1)
            own_noise = np.broadcast_to(noise, inverse.shape)[used]
            fitted = _fit_scatter(parts, inverse[used], own_noise, pulled[used], weight, tail)
            amounts = (amounts + fitted) / 2
    extra = np.tensordot(amounts[1:], extras, 1)
    return Adjustment(in_z @ terms[:-1], terms[-1], extra, float(np.sqrt(amounts[0])))


def _redshift_terms(z: np.ndarray, *, sequence: bool) -> tuple[np.ndarray, np.ndarray]:
    """Functions over `KNOTS` that the offsets are a sum of, and the prior width of each."""
    # A drift is not carried beyond the redshifts that show it.
    terms = [np.ones(len(KNOTS)), KNOTS.clip(z.min(), z.max()) - np.median(z)]
    bumps = np.exp(-0.5 * ((KNOTS[:, None] - KNOTS) / _WIGGLE_WIDTH_Z) ** 2)[
        : None if sequence else 0
    ]
    return np.column_stack([*terms, *bumps]), np.r_[
        _OFFSET_PRIOR, _DRIFT_PRIOR, np.full(len(bumps), _WIGGLE_PRIOR)
    ]


def _fit_means(
    basis: np.ndarray, mix: np.ndarray, weight: np.ndarray, departure: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Generalised least squares; shape (terms, colours)."""
    (n, k), d = basis.shape, mix.shape[1]
    spread = ((mix.T @ weight @ mix)[:, :, None] * basis[:, None, :, None]).reshape(n, d * k * d)
    target = basis.T @ np.einsum("nij,nj->ni", weight, departure) @ mix
    normal = (basis.T @ spread).reshape(k * d, k * d) + prior
    return np.linalg.solve(normal, target.ravel()).reshape(k, d)


def _fit_scatter(
    parts: np.ndarray,
    inverse: np.ndarray,
    noise: np.ndarray,
    pulled: np.ndarray,
    weight: np.ndarray,
    tail: np.ndarray,
) -> np.ndarray:
    """One Fisher-scoring step for the amount of each part of the scale matrix, none negative."""
    left = inverse[:, None] @ parts
    information = np.einsum("n,naij,nbji->ab", weight, left, left, optimize=True)
    observed = tail[:, None] * np.einsum("ni,naij,nj->na", pulled, parts, pulled, optimize=True)
    target = weight @ (observed - np.einsum("naij,nji->na", left, inverse @ noise))
    # The model's own scatter is the first part, and is held near its present size.
    information[0, 0] += 20
    target[0] += 20
    root = np.linalg.cholesky(information + 1e-6 * np.diag(np.diag(information) + 1))
    return np.maximum(nnls(root.T, np.linalg.solve(root, target))[0], np.eye(len(target))[0] * 0.25)
