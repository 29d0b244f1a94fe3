"""Magnitude errors for galaxies that came without them, from the scatter of their colours.

The colours are taken to be a mixture of Gaussians, blurred by noise that grows with each band's
magnitude. The mixture and the size of the noise are fitted together, by the extreme deconvolution
of Bovy, Hogg & Roweis (2011) with the noise left free.
"""

from dataclasses import dataclass

import numpy as np

from astroclust.columns import Columns, ReadColumns
from astroclust.photometry import bands_in, reference_band
from astroclust.sky import pixels
from astroclust.sky.limits import LIMIT_QUANTILE, beyond_noise, faint_limit

# Errors grow by this many dex a magnitude: less than a star's 0.4, as faint galaxies are smaller.
_DEX_PER_MAG = 0.3
# Colours cannot show errors below their own scatter, so none is taken to be smaller than 0.03.
_ERROR_RANGE_MAG = (0.03, 3.0)
# A band's error at its faint limit starts from this, and stays in this range.
_USUAL_ERROR_MAG = 0.15
_LIMIT_ERROR_RANGE_MAG = (0.01, 2.0)
# The start counts as much as this many galaxies whose colours are all noise.
_PRIOR_GALAXIES = 3.0
_FITTED_GALAXIES = 2500
_COMPONENTS = 6
_ITERATIONS = 25
# No component is narrower than this, in magnitudes.
_LEAST_WIDTH_MAG = 0.03
# The variance of a missing band, in mag²: so large that the band says nothing.
_MISSING_VARIANCE = 100.0
# So many galaxies with errors of their own set the scale for those without.
_ENOUGH_KNOWN = 20
# The local limit is measured once in each HEALPix pixel of this order (3.4 arcmin).
_LIMIT_ORDER = 10


@dataclass(frozen=True)
class ErrorModel:
    """Each band's errors as a function of magnitude, where the survey has its usual depth."""

    #: By band: the magnitude of its faint limit, and the error there.
    limits: dict[str, float]
    errors: dict[str, float]
    #: The band by which the depth is followed from place to place.
    reference: str

    def fill(self, columns: ReadColumns) -> Columns:
        """The error column of each band, with an estimate wherever it has no value."""
        deeper = _deeper_mag(columns, self.reference, self.limits[self.reference])
        filled = {}
        for band, limit in self.limits.items():
            mag, given = columns[f"mag_{band}"], _given(columns, band)
            growth = _growth(mag - limit - deeper)
            scale = _known_scale(given, growth) or self.errors[band]
            estimate = np.clip(scale * growth, *_ERROR_RANGE_MAG)
            filled[f"mag_{band}_err"] = np.where(np.isfinite(given), given, estimate)
        return filled


def lacking_share(columns: ReadColumns) -> float:
    """The share of the galaxies that have a magnitude but no error, in the worst band."""
    lacking = [
        np.sum(np.isfinite(columns[f"mag_{band}"]) & np.isnan(_given(columns, band)))
        for band in bands_in(columns)
    ]
    return float(max(lacking, default=0) / max(len(columns["ra"]), 1))


def fit_error_model(columns: ReadColumns) -> ErrorModel | None:
    """Fit the errors of a fair sample of a survey. None if it is too small or has no colours."""
    bands = [b for b in bands_in(columns) if np.isfinite(columns[f"mag_{b}"]).sum() > _ENOUGH_KNOWN]
    reference = reference_band([f"mag_{band}" for band in bands])
    if len(bands) < 2 or reference is None:
        return None
    mags = np.column_stack([columns[f"mag_{band}"] for band in bands])
    usual = float(np.nanquantile(columns[f"mag_{reference}"], LIMIT_QUANTILE))
    at_usual_depth = mags - _deeper_mag(columns, reference, usual)[:, None]
    limits = np.nanquantile(at_usual_depth, LIMIT_QUANTILE, axis=0)
    growth = _growth(at_usual_depth - limits)
    known = np.array([_known_scale(_given(columns, b), growth[:, k]) for k, b in enumerate(bands)])
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(np.isfinite(mags).sum(axis=1) > 1))[:_FITTED_GALAXIES]
    if len(rows) <= _ENOUGH_KNOWN:
        return None
    errors = known if known.all() else _deconvolve(mags[rows], growth[rows], known)
    by_band = (dict(zip(bands, values.tolist(), strict=True)) for values in (limits, errors))
    return ErrorModel(next(by_band), next(by_band), reference)


def _given(columns: ReadColumns, band: str) -> np.ndarray:
    return columns.get(f"mag_{band}_err", np.full(len(columns["ra"]), np.nan))


def _growth(beyond_limit_mag: np.ndarray) -> np.ndarray:
    return 10 ** (_DEX_PER_MAG * beyond_limit_mag.clip(-10, 3))


def _known_scale(given: np.ndarray, growth: np.ndarray) -> float:
    """The error at the limit, by the galaxies that have errors; 0 if too few do."""
    ratio = (given / growth)[(given > 0) & np.isfinite(growth)]
    return float(np.median(ratio)) if len(ratio) >= _ENOUGH_KNOWN else 0.0


def _deeper_mag(columns: ReadColumns, band: str, usual_limit: float) -> np.ndarray:
    """How much deeper than usual the sky is at each galaxy, beyond what chance would give."""
    ra, dec = columns["ra"], columns["dec"]
    nodes, node = np.unique(pixels.pixel_of(ra, dec, _LIMIT_ORDER), return_inverse=True)
    limit, noise = faint_limit(
        ra, dec, columns[f"mag_{band}"], *pixels.position_of(nodes, _LIMIT_ORDER)
    )
    return beyond_noise(limit - usual_limit, noise)[node]


def _deconvolve(mags: np.ndarray, growth: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each band's error at its limit. `known` holds those that are fixed, and 0 for the rest."""
    n, n_bands = mags.shape
    measured = np.isfinite(mags)
    offsets = mags - np.nanmedian(mags, axis=0)
    offsets = np.where(measured, offsets, np.nanmean(offsets, axis=1, keepdims=True))
    steps = np.diff(np.eye(n_bands), axis=0)
    colors, floor = offsets @ steps.T, _LEAST_WIDTH_MAG**2 * np.eye(n_bands - 1)
    # The components start as slices from blue to red.
    slices = np.array_split(np.argsort(colors.sum(axis=1)), _COMPONENTS)
    means = np.array([np.median(colors[rows], axis=0) for rows in slices])
    widths = np.tile(20 * floor, (_COMPONENTS, 1, 1))
    shares = np.full(_COMPONENTS, 1 / _COMPONENTS)
    errors = np.where(known > 0, known, _USUAL_ERROR_MAG)
    for _ in range(_ITERATIONS):
        noise = np.where(measured, (errors * growth) ** 2, 0)
        variance = np.where(measured, noise, _MISSING_VARIANCE)
        total = widths + (steps * variance[:, None] @ steps.T)[:, None]
        inverse = np.linalg.inv(total)
        residual = colors[:, None] - means
        pull = np.einsum("nkij,nkj->nki", inverse, residual)
        log_p = np.log(shares) - (np.sum(pull * residual, -1) + np.linalg.slogdet(total)[1]) / 2
        weight = np.exp(log_p - log_p.max(axis=1, keepdims=True))
        weight /= weight.sum(axis=1, keepdims=True)
        # The noise is scaled by the scatter that it meets over the scatter that it predicts.
        met = np.einsum("nk,nkb,nb->b", weight, (pull @ steps) ** 2, noise)
        predicted = np.einsum("nk,nkb,nb->b", weight, np.sum(inverse @ steps * steps, -2), noise)
        prior = _PRIOR_GALAXIES * _USUAL_ERROR_MAG / errors
        scaled = errors * np.sqrt((met + prior) / (predicted + _PRIOR_GALAXIES))
        errors = np.where(known > 0, known, scaled.clip(*_LIMIT_ERROR_RANGE_MAG))
        count = weight.sum(axis=0) + 1e-9
        true = np.einsum("kij,nkj->nki", widths, pull)
        move = np.einsum("nk,nki->ki", weight, true) / count[:, None]
        spread = np.einsum("nk,nki,nkj->kij", weight, true - move, true - move)
        unsure = widths @ np.einsum("nk,nkij->kij", weight, inverse) @ widths
        widths = widths + (spread - unsure) / count[:, None, None]
        values, vectors = np.linalg.eigh(widths)
        widths = vectors * np.maximum(values, floor[0, 0])[:, None] @ vectors.transpose(0, 2, 1)
        means, shares = means + move, count / n
    return errors
