"""The field: how many galaxies of each magnitude and colour lie anywhere on a survey's sky.

Colours are a mixture of the model's red sequence at every redshift, which keeps the thin ridge
that members must stand out from, and of broad blobs placed on the survey's own galaxies. Only
the weights are fitted, and each galaxy's errors are folded in, so the fit holds at any noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from astroclust import AstroclustError
from astroclust.colors import REDSHIFTS, ColorModel

from . import likelihood
from .photometry import Photometry

# All of these are our own choices.
#: Counts are tabulated at these magnitudes, and colours at every fifth.
MAGS = np.linspace(8, 30, 221)
COLOR_MAGS = MAGS[::5]
#: The redshifts at which the field has a population of red-sequence galaxies.
RIDGE_REDSHIFTS = np.linspace(0.02, 2.0, 106)
_FEWEST_GALAXIES = 15
# The most broad populations, and the most galaxies fitted in each bin of `COLOR_MAGS`.
_MOST_BLOBS = 64
_MOST_A_BIN = 2500
_EM_ITERATIONS = 25
# Too few galaxies, or too little sky, cannot show narrower structure than these.
_BLOB_WIDTH_MAG = 0.05
_RIDGE_SMOOTHING_Z = 0.03
# The ridge is smoothed more on less sky than this.
_AMPLE_AREA_ARCMIN2 = 3600
# The field's p(z) is smoothed by this, and by more with fewer photo-z than `_AMPLE_PHOTO_Z`.
_PHOTO_Z_SMOOTHING = 0.02
_AMPLE_PHOTO_Z = 20_000
# Neighbouring magnitudes share their galaxies through a Gaussian of this width.
_SMOOTHING_MAG = 0.3
# Gaussian priors on ln counts: their slope per magnitude, and their bend per magnitude squared.
_COUNT_SLOPE = 0.8
_COUNT_SLOPE_WIDTH = 0.2
_COUNT_BEND = -0.03
_COUNT_BEND_WIDTH = 0.02


@dataclass(frozen=True, kw_only=True, eq=False)
class Background:
    #: Galaxies per arcmin² and magnitude over `MAGS`, were none lost near the limit.
    counts: np.ndarray
    #: The share of those that the survey has.
    completeness: np.ndarray
    #: Packed; the ridge at `RIDGE_REDSHIFTS` comes first.
    populations: np.ndarray
    #: Each population's share, over `COLOR_MAGS`.
    weights: np.ndarray
    #: The summed p(z) of the galaxies off the ridge, per galaxy that has a photo-z, over
    #: `COLOR_MAGS` and the model's redshifts; and the share of galaxies that have one.
    blue_redshifts: np.ndarray
    photo_z_share: np.ndarray
    area_arcmin2: float

    def to_json(self) -> dict[str, Any]:
        return {f.name: np.asarray(getattr(self, f.name)).tolist() for f in fields(self)}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Background":
        arrays: dict[str, Any] = {k: np.array(v) for k, v in values.items() if isinstance(v, list)}
        return cls(**{**values, **arrays})

    def density(self, galaxies: Photometry) -> np.ndarray:
        """The field's density at each galaxy, per arcmin², magnitude and unit of colour."""
        each = likelihood.densities(galaxies, self.populations.astype(np.float32))
        colors = np.sum(each * self.weights[_color_bin(galaxies.mag)], axis=1)
        return colors * np.interp(galaxies.mag, MAGS, self.counts)


def fit_background(
    galaxies: Photometry,
    model: ColorModel,
    area_arcmin2: float,
    photo_z: tuple[np.ndarray, np.ndarray] | None = None,
) -> Background:
    """Fit the field to all the galaxies of an area. `photo_z` is their values and errors."""
    usable = np.flatnonzero((galaxies.mag > MAGS[0]) & (galaxies.mag < MAGS[-1]))
    if len(usable) < _FEWEST_GALAXIES or area_arcmin2 <= 0:
        raise AstroclustError(
            f"Only {len(usable)} galaxies have magnitudes in two bands, too few to show what the "
            "field looks like. Import galaxies of more of the sky."
        )
    counts, completeness = _fit_counts(galaxies.mag[usable], area_arcmin2)
    rng = np.random.default_rng(0)
    bins = _color_bin(galaxies.mag[usable])
    rows = {b: rng.permutation(usable[bins == b])[:_MOST_A_BIN] for b in np.unique(bins).tolist()}
    blobs = _blobs(galaxies.take(np.concatenate(list(rows.values()))), rng)
    packed = np.hstack([likelihood.satellites(model, RIDGE_REDSHIFTS), blobs])
    each = {b: likelihood.densities(galaxies.take(some), packed) for b, some in rows.items()}
    weights = _fit_weights(each, model, area_arcmin2)
    blue_redshifts = np.ones((len(COLOR_MAGS), len(REDSHIFTS)))
    share = np.zeros(len(COLOR_MAGS))
    if photo_z is not None:
        blue_redshifts, share = _blue_redshifts(rows, each, weights, *photo_z)
    return Background(
        counts=counts,
        completeness=completeness,
        populations=packed,
        weights=weights,
        blue_redshifts=blue_redshifts,
        photo_z_share=share,
        area_arcmin2=area_arcmin2,
    )


def _blue_redshifts(
    rows: dict[int, np.ndarray],
    each: dict[int, np.ndarray],
    weights: np.ndarray,
    z_phot: np.ndarray,
    z_phot_err: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The fields `blue_redshifts` and `photo_z_share`, from each bin's galaxies and densities."""
    summed = np.zeros((len(COLOR_MAGS), len(REDSHIFTS)))
    n_all, n_known = np.zeros((2, len(COLOR_MAGS)))
    for b, some in rows.items():
        known = np.isfinite(z_phot[some])
        mixture = each[b][known] * weights[b].astype(np.float32)
        blueness = mixture[:, len(RIDGE_REDSHIFTS) :].sum(axis=1) / (mixture.sum(axis=1) + 1e-30)
        values = REDSHIFTS, z_phot[some[known], None], z_phot_err[some[known], None]
        summed[b] = blueness @ likelihood.photo_z_density(*(v.astype(np.float32) for v in values))
        n_all[b], n_known[b] = len(some), known.sum()
    # A few hundred photo-z would show their own clusters, and not the field.
    width = _PHOTO_Z_SMOOTHING * max(1, (_AMPLE_PHOTO_Z / (n_known.sum() + 1)) ** 0.5)
    blur, near = _gaussian_weights(REDSHIFTS, width), _gaussian_weights(COLOR_MAGS, _SMOOTHING_MAG)
    smoothed, with_photo_z = near @ summed @ (blur / blur.sum(axis=0)), near @ n_known
    # One galaxy's worth of a flat p(z) keeps an empty bin from meaning "impossible".
    return (smoothed + 1) / (with_photo_z[:, None] + 1), with_photo_z / (near @ n_all + 1e-30)


def _color_bin(mag: np.ndarray) -> np.ndarray:
    return np.rint(np.interp(mag, COLOR_MAGS, np.arange(len(COLOR_MAGS)))).astype(int)


def _gaussian_weights(grid: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((grid[:, None] - grid) / width) ** 2)


def _fit_counts(mag: np.ndarray, area_arcmin2: float) -> tuple[np.ndarray, np.ndarray]:
    """A gently bending power law up to where the counts turn over; what is short of it is lost."""
    step = MAGS[1] - MAGS[0]
    seen = np.bincount(np.rint((mag - MAGS[0]) / step).astype(int), minlength=len(MAGS))
    turn = MAGS[np.argmax(_gaussian_weights(MAGS, 0.2) @ seen)] - 0.5
    x = MAGS - turn
    basis = np.column_stack([np.ones_like(x), x, np.clip(x, -5, 0) * (2 * x - np.clip(x, -5, 0))])
    # A Poisson fit, held near the slope and bend that galaxy counts have everywhere.
    prior = np.array([0, _COUNT_SLOPE, _COUNT_BEND])
    precision = np.diag([0, _COUNT_SLOPE_WIDTH**-2, _COUNT_BEND_WIDTH**-2])
    used = x <= 0
    p = prior + np.array([np.log((seen[used].sum() + 1) * step * _COUNT_SLOPE), 0, 0])
    for _ in range(15):
        expected = np.exp(basis[used] @ p)
        gradient = basis[used].T @ (seen[used] - expected) - precision @ (p - prior)
        p += np.linalg.solve(basis[used].T * expected @ basis[used] + precision, gradient)
    expected = np.exp(basis @ p)
    blur = _gaussian_weights(MAGS, 0.1)
    ratio = np.where(used, 1, (blur @ (seen / expected * ~used) + blur @ used) / blur.sum(axis=1))
    # A few dozen galaxies stray from the law by chance, which says nothing of the field.
    chance = 1.5 / np.sqrt(blur @ expected)
    ratio = np.where(ratio > 1, np.maximum(ratio - chance, 1), ratio)
    # Where the counts stand above the law, they are what the field has.
    counts = expected * np.maximum(ratio, 1) / (step * area_arcmin2)
    return counts, np.minimum.accumulate(np.minimum(ratio, 1))


def _blobs(sample: Photometry, rng: np.random.Generator) -> np.ndarray:
    """Populations that tile the colours of the galaxies, by K-means, and one that spans them.

    Each colour of each galaxy has its own weight, so that a missing band does not pull a mean.
    scikit-learn's K-means takes only one weight a galaxy.
    """
    colors = sample.colors.astype(float)
    # Differences of neighbouring bands are nearer to independent than the colours themselves.
    noise = sample.variances[:, :-1] + sample.variances[:, -1:]
    weight = 1 / (noise + 0.1**2)
    count = int(np.clip(np.sqrt(len(colors)) / 2.5, 3, _MOST_BLOBS))
    means = colors[rng.choice(len(colors), count, replace=False)]
    middle = np.average(colors, axis=0, weights=weight)
    means = np.where(np.abs(means - middle) < 3, means, middle)
    terms = np.hstack([weight, -2 * weight * colors]).astype(np.float32)

    def by_blob(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(label, column, count) for column in values.T])

    for _ in range(10):
        label = np.argmin(terms @ np.hstack([means**2, means]).T.astype(np.float32), axis=1)
        means = (by_blob(weight * colors) + middle) / (by_blob(weight) + 1)
    # Each blob is as wide as its galaxies are, and leans the way that all of them do.
    scaled = np.sqrt(weight) * (colors - middle)
    whole = scaled.T @ scaled / (np.sqrt(weight).T @ np.sqrt(weight))
    spread = (by_blob(weight * (colors - means[label]) ** 2) + 1) / (by_blob(weight) + 25)
    covariances = 0.7 * spread[:, None] * np.eye(len(middle)) + 0.02 * whole
    covariances += _BLOB_WIDTH_MAG**2 / 4 * np.eye(len(middle))
    widest = 2 * whole + 0.1 * np.eye(len(middle))
    return likelihood.populations(np.vstack([means, middle]), np.vstack([covariances, [widest]]))


def _fit_weights(each: dict[int, np.ndarray], model: ColorModel, area_arcmin2: float) -> np.ndarray:
    """Expectation-maximisation, smoothed so that the sample's own clusters leave no mark.

    The populations are fixed, and each galaxy's errors are already in `each`, which holds the
    densities of each bin's galaxies. scikit-learn's mixtures allow neither.
    """
    n_ridge, n_populations = len(RIDGE_REDSHIFTS), next(iter(each.values())).shape[1]
    dmag_star = COLOR_MAGS[:, None] - model.m_star(RIDGE_REDSHIFTS)
    # Red galaxies as a luminosity function would have them: the start, and a weak prior.
    prior = np.ones((len(COLOR_MAGS), n_populations))
    luminosity = 10 ** (-0.4 * np.maximum(dmag_star, -6))
    ridge = RIDGE_REDSHIFTS**2 * luminosity**0.5 * np.exp(-luminosity / 1.5) + 1e-30
    prior[:, :n_ridge] = ridge / ridge.sum(axis=1, keepdims=True) * (n_populations - n_ridge) / 2
    prior /= prior.sum(axis=1, keepdims=True)
    across_z = _gaussian_weights(
        RIDGE_REDSHIFTS, _RIDGE_SMOOTHING_Z * max(1, (_AMPLE_AREA_ARCMIN2 / area_arcmin2) ** 0.5)
    )
    across_mag = _gaussian_weights(COLOR_MAGS, _SMOOTHING_MAG)
    weights = prior
    for _ in range(_EM_ITERATIONS):
        found = np.zeros_like(weights)
        for b, block in each.items():
            mixture = block @ weights[b].astype(np.float32) + np.float32(1e-30)
            found[b] = weights[b] * (1 / mixture @ block)
        # What is smoothed is the excess over the prior, so that its shape is kept.
        expected = prior * found.sum(axis=1, keepdims=True)
        found, expected = across_mag @ found, across_mag @ expected
        for table in (found, expected):
            table[:, :n_ridge] = table[:, :n_ridge] @ across_z
        weights = prior * (found + 0.3) / (expected + 0.3)
        weights /= weights.sum(axis=1, keepdims=True)
    return weights
