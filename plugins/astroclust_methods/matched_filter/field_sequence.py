"""Measuring how far the red sequence of a survey's own galaxies lies from a model's.

No redshift is known, so an offset along the model's track in colour cannot be told from a change
of redshift. Each galaxy therefore speaks only across the track. The track bends, and so galaxies
at several redshifts together can pin down what those at one redshift cannot.
"""

import numpy as np
from scipy.spatial import KDTree

from astroclust.colors import REDSHIFTS, STUDENT_T_DOF, ColorModel

from . import likelihood
from .background import MAGS
from .photo_z import templates
from .photometry import Photometry, noise_matrices, to_padded

# All of these are our own choices.
# A galaxy is well measured if most of its bands have a variance, in mag², below this.
_LARGEST_VARIANCE = 0.15**2
# Of the brightest so many such galaxies, this share is used: those with the most like neighbours.
_MOST_GALAXIES = 12_000
_GROUPED_SHARE = 0.15
_FEWEST_GROUPED = 200
# Like neighbours are sought among the nearest so many, and chance is gauged on so many others.
_NEIGHBOURS = 16
_STRANGERS = 48
# The members of a group differ by about this much in each band, in mag.
_LIKE_MAG = 0.03
# A galaxy counts if it may well be red, and is brighter than this m - m*.
_LEAST_RED_PROBABILITY = 0.05
_FAINTEST_DMAG = 1.5
# Along the track, a galaxy may slide by this much in redshift, which is as good as freely.
_SLIDE_Z = 0.3
# The galaxies of a slice of this width in redshift share the model's error there, in mag a band.
_SLICE_Z = 0.1
_SLICE_ERROR_MAG = 0.012
# Red and other galaxies blend, so that each says only about this share of what it would alone.
_CLEAN_SHARE = 1 / 3
# A fit is held within about this of its start, in mag, in directions that the field leaves free.
_TETHER_MAG = 0.3
_MOST_ITERATIONS = 20
_TOLERANCE_MAG = 0.001
# Each step is lengthened by this factor, since the choice of red galaxies lags behind it.
_STEP_FACTOR = 1.5
# Types other than red are broad, so that every third redshift is enough for them.
_BROAD_STRIDE = 3
# Dusty galaxies: their number over that of red ones, their place between the red sequence (0)
# and a typical star-forming galaxy (1) with its scatter, and their extinction at rest-frame 5500 Å
# with its scatter. It falls as 1 / wavelength.
_DUSTY_SHARE = 0.5
_DUSTY_BLUENESS = 0.6
_DUSTY_BLUENESS_SCATTER = 0.15
_DUSTY_MAG = 0.7
_DUSTY_SCATTER_MAG = 0.4


def grouped_galaxies(galaxies: Photometry, vectors: np.ndarray) -> Photometry:
    """The bright galaxies that have the most neighbours of their own colours.

    These are mostly red members of groups, whatever the zero points, since no model is used.
    `vectors` holds the galaxies' unit vectors on the sky.
    """
    well = np.median(galaxies.variances, axis=1) < _LARGEST_VARIANCE
    rows = np.flatnonzero(well & (galaxies.mag > MAGS[0]) & (galaxies.mag < MAGS[-1]))
    rows = rows[np.argsort(galaxies.mag[rows], kind="stable")[:_MOST_GALAXIES]]
    bright = galaxies.take(rows)
    if len(rows) <= _FEWEST_GROUPED:
        return bright
    variances = bright.variances[:, :-1] + bright.variances[:, -1:] + np.float32(2 * _LIKE_MAG**2)

    def likeness(others: np.ndarray) -> np.ndarray:
        chi2 = np.zeros(others.shape, np.float32)
        for color, variance in zip(bright.colors.T.copy(), variances.T.copy(), strict=True):
            chi2 += (color[:, None] - color[others]) ** 2 / (variance[:, None] + variance[others])
        return np.exp(-0.5 * chi2)

    distance, near = (a[:, 1:] for a in KDTree(vectors[rows]).query(vectors[rows], _NEIGHBOURS + 1))
    nearness = np.exp(-2.5 * distance**2 / (np.median(distance[:, -1]) ** 2 + 1e-30))
    strangers = np.random.default_rng(0).integers(len(rows), size=(len(rows), _STRANGERS))
    by_chance = likeness(strangers).mean(axis=1) * nearness.sum(axis=1).mean()
    excess = (np.sum(likeness(near) * nearness, axis=1) - by_chance) / np.sqrt(by_chance + 0.3)
    count = max(round(_GROUPED_SHARE * len(rows)), _FEWEST_GROUPED)
    return bright.take(np.argsort(-excess, kind="stable")[:count])


def band_covariance(model: ColorModel) -> np.ndarray:
    """The covariance of adjacent colours, were each band off by itself by one magnitude."""
    steps = np.diff(np.eye(len(model.bands)), axis=0)
    return steps @ steps.T


class FieldSequence:
    """Some galaxies, to be compared with a model. Offsets are theirs less its, band by band."""

    def __init__(self, galaxies: Photometry, model: ColorModel) -> None:
        self._galaxies, self._model, self._mix = galaxies, model, to_padded(model)
        self._packed, self._prior = _all_types(model)
        self._noise = noise_matrices(galaxies.variances)
        slide = _SLIDE_Z * np.gradient(model.means, REDSHIFTS, axis=0)
        across = model.covariances + slide[:, :, None] * slide[:, None]
        self._scatter = self._mix @ across @ self._mix.T

    def log_likelihood(self, offsets: np.ndarray) -> float:
        """The mean, over the galaxies, of the ln density of their colours at their magnitudes."""
        return float(np.log(self._densities(offsets)[1].sum(axis=1) + 1e-30).mean())

    def fit(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The offsets of adjacent colours, their covariance, and the number of red galaxies.

        The reference band keeps the offset that it has in `start`.
        """
        model = self._model
        dimming = start[model.bands.index(model.reference_band)]
        first = colors = -np.diff(start)
        tether = np.eye(len(colors)) / _TETHER_MAG**2
        errors = []
        for _ in range(_MOST_ITERATIONS):
            information, score, n_red = self._pull(model.band_offsets() @ colors + dimming)
            errors.append(np.linalg.inv(information + tether))
            step = errors[-1] @ (score - tether @ (colors - first))
            colors = colors + _STEP_FACTOR * step
            if np.abs(step).max() < _TOLERANCE_MAG:
                break
        # Galaxies of one redshift can slide onto a bend of the track, and seem well placed there.
        return colors, max(errors[0], errors[-1], key=np.trace), n_red

    def _densities(self, offsets: np.ndarray) -> tuple[Photometry, np.ndarray]:
        """The galaxies less the offsets, and the density of each under each population."""
        dimming = offsets[self._model.bands.index(self._model.reference_band)]
        mag, colors, variances = self._galaxies
        colors = (colors + self._mix @ np.diff(offsets)).astype(np.float32)
        moved = Photometry((mag - dimming).astype(np.float32), colors, variances)
        prior = self._prior[np.searchsorted(MAGS[:-1], moved.mag)]
        return moved, likelihood.densities(moved, self._packed) * prior

    def _pull(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The Fisher information and score of a further offset of the colours."""
        model, mix = self._model, self._mix
        moved, each = self._densities(offsets)
        as_red = each[:, : len(REDSHIFTS)]
        red, step = as_red.sum(axis=1) / (each.sum(axis=1) + 1e-30), as_red.argmax(axis=1)
        dmag_star = moved.mag - model.m_stars[step]
        rows = np.flatnonzero((red > _LEAST_RED_PROBABILITY) & (dmag_star < _FAINTEST_DMAG))
        step, tilt = step[rows], dmag_star[rows, None].clip(*likelihood.TILT_RANGE)
        residual = moved.colors[rows] - (model.means[step] + model.slopes[step] * tilt) @ mix.T
        inverse = np.linalg.inv(self._scatter[step] + self._noise[rows])
        pulled = np.einsum("nij,nj->ni", inverse, residual)
        chi2 = np.sum(pulled * residual, axis=1)
        tail = (STUDENT_T_DOF + moved.n_measured[rows]) / (STUDENT_T_DOF + chi2)
        slices = REDSHIFTS[step] // _SLICE_Z
        weights = (np.unique(slices)[:, None] == slices) * red[rows] * tail * _CLEAN_SHARE
        information = mix.T @ np.tensordot(weights, inverse, 1) @ mix
        # However many galaxies a slice has, it says no more than its shared error allows.
        shared = band_covariance(model) * _SLICE_ERROR_MAG**2
        damping = np.linalg.inv(np.eye(len(mix)) + information @ shared)
        score = np.einsum("sij,sj->i", damping, weights @ pulled @ mix)
        return np.sum(damping @ information, axis=0), score, float(red[rows].sum())


def _all_types(model: ColorModel) -> tuple[np.ndarray, np.ndarray]:
    """Packed populations, the red sequence first, and their prior at each of `MAGS`.

    Dusty star-forming galaxies are added to the photo-z templates: they would otherwise pass for
    red ones, and redden the sequence in the infrared.
    """
    packed, prior = templates(model)
    n, mix = len(REDSHIFTS), to_padded(model)
    dust = -np.diff(5500 / model.wavelengths) * (1 + REDSHIFTS[:, None])
    gap = model.blue_means - model.means
    scatter = 2 * model.covariances + _DUSTY_SCATTER_MAG**2 * dust[:, :, None] * dust[:, None]
    scatter += _DUSTY_BLUENESS_SCATTER**2 * gap[:, :, None] * gap[:, None]
    means = model.means + _DUSTY_BLUENESS * gap + _DUSTY_MAG * dust
    packed = np.hstack([packed, likelihood.populations(means @ mix.T, mix @ scatter @ mix.T)])
    prior = np.hstack([prior, _DUSTY_SHARE * prior[:, :n]])
    kept = np.r_[np.arange(n), np.arange(n, packed.shape[1], _BROAD_STRIDE)]
    prior[:, n:] *= _BROAD_STRIDE
    return np.ascontiguousarray(packed[:, kept]), prior[:, kept]
