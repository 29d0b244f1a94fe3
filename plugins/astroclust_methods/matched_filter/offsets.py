"""How a survey's magnitudes differ from the model's, why, and what that leaves unknown.

Each halo gives its red colours and its m*. Its redshift is free, so it speaks only across the
track that those follow. But the track bends, and m* moves along it too, so many haloes fix the
whole offset. Each possible cause is a Gaussian prior, and the haloes choose between them.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from astroclust.colors import ColorModel, at_redshift

from .model import Fit
from .photometry import band_order, mag_bin
from .populations import Populations, from_bands, noise_matrices

# The prior probability of each cause, and its width in each band in magnitudes, beyond the
# model's own error. Even good surveys differ by 0.03 in how they measure a galaxy's colour.
_AB = (0.5, 0.0)
_ZERO_POINTS = ((0.3, 0.03), (0.05, 0.15))
_DUST = (0.1, 0.01)
_VEGA = (0.01, 0.02)
# The mean and the width of the prior on an E(B-V) that was left in.
_USUAL_EBV = 0.1
# Catalogs give in Vega all their bands, those from Y on, from J on, or WISE's: limits in Å.
_VEGA_FROM = (0, 9950, 11_500, 30_000)
# The m* of haloes is fainter than the model's by this, give or take this, in magnitudes: groups are
# fainter than rich clusters, and total magnitudes miss more or less of a galaxy's light.
_TOTAL_MEAN = 0.1
_TOTAL_WIDTH = 0.12
# The red sequence's own errors are free at knots this far apart in ln(1 + z).
_KNOT_SPACING = 0.1
# Each is as wide as the galaxies' own scatter, times the model's `offset_scatters` times this per
# magnitude.
_KNOT_WIDTH = 10.0
# The colour offset that a halo's members share is this share of their own scatter, and one of
# these many magnitudes in each band.
_SHARED_SCATTER = 0.35
_PATCHINESS = np.geomspace(0.003, 0.1, 10)
# The local mean colours leave this share of the variance that they take out.
_LEFT_VARIATION = 0.5
# Of the model's least error of a redshift, this share is common to all haloes at that redshift.
_FLOOR_SHARE = 0.6
# The scan's steps scatter the redshifts by this, times 1 + z.
_LEAST_Z_SCATTER = 0.003
# A halo's redshift is free by this much, times 1 + z, and its misses follow Student's t.
_FREE_Z = 0.05
_DOF = 4
_MOST_MODES = 14
# Vega is assumed above this probability; between this and its complement, the run stops.
_SURE = 0.9
# In magnitudes: the user is told of offsets above the first, and those above the second are more
# likely a wrong column or filter.
_NOTABLE_OFFSET = 0.04
_LARGEST_OFFSET = 0.6
# So much dust varies too much over a field for one correction.
_MOST_EBV = 0.3
_CURES = (
    "Or fit the colours to known redshifts with `astroclust train`, or take the magnitudes as they "
    "are with --set calibrate=false."
)


class Haloes(NamedTuple):
    """What each halo's members show."""

    step: np.ndarray
    #: The red colours at the m* of that step, and their covariance.
    colors: np.ndarray
    covariance: np.ndarray
    m_star: np.ndarray
    m_star_variance: np.ndarray


class _Cause(NamedTuple):
    name: str
    probability: float
    #: The mean of each band's offset, and the covariance of those.
    mean: np.ndarray
    covariance: np.ndarray


class Offsets:
    """The unknowns are each band's offset, that of m*, and the red colours' at each knot."""

    def __init__(
        self,
        model: ColorModel,
        populations: Populations,
        field_offsets: np.ndarray,
        field_covariance: np.ndarray,
        calibrate: bool,
    ) -> None:
        """The field's mean colours give a first, rough measure of the offsets."""
        self.model, self.calibrate, n = model, calibrate, len(model.bands)
        k = populations.n_steps
        self.z, self.scatter = populations.z[:k], populations.covariances[:k]
        self.track = np.column_stack([populations.means[:k], populations.m_star[:k]])
        # The slope is taken over a few steps, so that a wrinkle of the track does not rule it.
        ahead, behind = (np.clip(np.arange(k) + move, 0, k - 1) for move in (2, -2))
        self.along = (self.track[ahead] - self.track[behind]) / (self.z[ahead] - self.z[behind])[
            :, None
        ]
        self.along[:, -1] = np.gradient(self.track[:, -1], self.z)
        knots = np.arange(0, np.log1p(self.z[-1]) + _KNOT_SPACING, _KNOT_SPACING)
        self.hats = np.maximum(1 - np.abs(np.log1p(self.z)[:, None] - knots) / _KNOT_SPACING, 0)
        #: What each unknown adds to the track: shape (steps, colours and m*, unknowns).
        self.design = np.zeros((k, n, n + 1 + len(knots) * (n - 1)))
        self.design[:, :-1, :n], self.design[:, -1, n - 1 : n + 1] = from_bands(n), 1
        self.design[:, :-1, n + 1 :] = np.kron(self.hats[:, None], np.eye(n - 1))
        # The spectrum is off by less where real galaxies were measured in the survey's own bands.
        nearest = self.hats.argmax(axis=0)
        doubt = at_redshift(self.z[nearest], model.offset_scatters) * _KNOT_WIDTH
        self.knot_prior = block_diag(*self.scatter[nearest] * doubt[:, None, None] ** 2)
        rows = np.pad(from_bands(n), ((0, 0), (0, self.design.shape[2] - n)))
        weighted = np.linalg.solve(field_covariance, rows).T
        self.field = weighted @ rows, weighted @ field_offsets
        self.unknowns = np.zeros(self.design.shape[2])

    def fitted(self, fit: Fit, haloes: Haloes | None) -> Fit:
        """The fit with the offsets that the field and these haloes give."""
        self.variation = fit.reader.variation
        causes, n, patchiness = _causes(self.model), len(self.model.bands), _PATCHINESS[3]
        for _ in range(3 if haloes else 1):
            information, pull = self.field
            if haloes:
                patchiness, more, further = self._measured(haloes)
                information, pull = information + more, pull + further
            shares, means, covariances = self._posteriors(causes, information, pull)
            is_vega = np.array([cause.name == "vega" for cause in causes])
            p_vega = shares[is_vega].sum()
            # Causes of one system of magnitudes are averaged, so that nothing jumps between them.
            shares = shares * (is_vega == (p_vega > 0.5))
            shares /= shares.sum()
            self.unknowns = shares @ means
        apart = means - self.unknowns
        left = np.tensordot(shares, covariances, 1) + apart.T * shares @ apart
        if not self.calibrate:
            left, self.unknowns = left + np.outer(self.unknowns, self.unknowns), 0 * self.unknowns
        fit = replace(
            fit,
            offsets=self.unknowns[:n],
            m_star_offset=float(self.unknowns[n]),
            red_offsets=self.hats @ self.unknowns[n + 1 :].reshape(-1, n - 1),
            **self._redshift_errors(fit, patchiness, left),
        )
        if not self.calibrate:
            return fit
        return replace(fit, **_verdict(self.model, causes[shares.argmax()], fit.offsets, p_vega))

    def _shared(self, patchiness: float) -> np.ndarray:
        """At each step, the covariance of the colour offset that a halo's members share."""
        each_band = from_bands(len(self.model.bands))
        return (
            _SHARED_SCATTER**2 * self.scatter
            + _LEFT_VARIATION * self.variation
            + patchiness**2 * each_band @ each_band.T
        )

    def _measured(self, haloes: Haloes) -> tuple[float, np.ndarray, np.ndarray]:
        """The likeliest patchiness, and the two sums of the haloes' least squares."""
        step = haloes.step
        design, along = self.design[step], self.along[step] * _FREE_Z * (1 + self.z[step, None])
        seen = np.column_stack([haloes.colors, haloes.m_star]) - self.track[step]
        residual, n = seen - design @ self.unknowns, seen.shape[1]
        total = np.tile(along[:, :, None] * along[:, None], (len(_PATCHINESS), 1, 1, 1))
        total[..., -1, -1] += haloes.m_star_variance
        total[..., :-1, :-1] += haloes.covariance + [self._shared(p)[step] for p in _PATCHINESS]
        inverse = np.linalg.inv(total)
        chi2 = np.einsum("hi,phij,hj->ph", residual, inverse, residual)
        cost = np.sum((_DOF + n) * np.log1p(chi2 / _DOF) + np.linalg.slogdet(total)[1], axis=1)
        chance = softmax(-cost / 2 - 0.5 * np.log(_PATCHINESS / 0.01) ** 2)
        patchiness = np.exp(chance @ np.log(_PATCHINESS))
        trusted = np.einsum("p,ph,phij->hij", chance, (_DOF + n) / (_DOF + chi2), inverse)
        weighted = (trusted @ design).reshape(-1, design.shape[2]).T
        return patchiness, weighted @ design.reshape(-1, design.shape[2]), weighted @ seen.ravel()

    def _posteriors(
        self, causes: list[_Cause], information: np.ndarray, pull: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cause's probability, and the mean and covariance of the unknowns under it."""
        evidence, means, covariances = [], [], []
        for cause in causes:
            prior = block_diag(cause.covariance, _TOTAL_WIDTH**2, self.knot_prior)
            # Where the colours vary over the sky, their mean may be off in the same way.
            prior[: len(self.variation), : len(self.variation)] += self.variation
            start = np.pad(np.append(cause.mean, _TOTAL_MEAN), (0, len(self.knot_prior)))
            narrowing = np.eye(len(prior)) + prior @ information
            covariance, left = np.linalg.solve(narrowing, prior), pull - information @ start
            fit = left @ covariance @ left + (pull + left) @ start - np.linalg.slogdet(narrowing)[1]
            evidence.append(np.log(cause.probability) + fit / 2)
            means.append(start + covariance @ left)
            covariances.append(covariance)
        return softmax(evidence), np.array(means), np.array(covariances)

    def _redshift_errors(self, fit: Fit, patchiness: float, left: np.ndarray) -> dict[str, Any]:
        """What offsets of the colours do to a redshift, as the scan weighs the colours."""
        mags = np.pad(self.track[:, :-1], ((0, 0), (0, 1))) + self.track[:, -1:]
        errors = np.take_along_axis(fit.usual_errors, mag_bin(mags), axis=0)
        variances = np.nan_to_num(errors * fit.error_scale, nan=10) ** 2 + fit.error_floors**2
        along = self.along[:, :-1]
        weights = np.linalg.solve(self.scatter + noise_matrices(variances), along[..., None])[
            ..., 0
        ]
        weights /= (
            np.sum(weights * along, axis=1, keepdims=True) + 1 / (0.3 * (1 + self.z[:, None])) ** 2
        )
        scatter = np.sqrt(np.einsum("ki,kij,kj->k", weights, self._shared(patchiness), weights))
        response = np.einsum("ki,kiu->ku", weights, self.design[:, :-1]) / (1 + self.z[:, None])
        covariance = response @ left @ response.T
        # The colours of real galaxies are tied to their redshifts only so well.
        floor = at_redshift(self.z, self.model.z_err_floors) * _FLOOR_SHARE
        apart = np.log1p(self.z)[:, None] - np.log1p(self.z)
        covariance += np.outer(floor, floor) * np.exp(-0.5 * (apart / _KNOT_SPACING) ** 2)
        width = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(width, width))
        modes = (vectors * np.sqrt(values.clip(0))).T[-_MOST_MODES:] * width
        return {
            "z_scatter": np.hypot(scatter, _LEAST_Z_SCATTER * (1 + self.z)),
            "z_modes": modes * (1 + self.z),
        }


def _causes(model: ColorModel) -> list[_Cause]:
    """The reasons for which magnitudes may differ from the model's."""

    def cause(name: str, mean: np.ndarray, probability: float, width: float) -> _Cause:
        variance = model.color_error_mag**2 + width**2
        return _Cause(name, probability, mean, variance * np.eye(len(mean)))

    order = band_order(model)
    none, reddening = np.zeros(len(order)), _USUAL_EBV * model.extinction[order]
    dust = cause("dust", reddening, *_DUST)
    in_vega = (-(model.ab_minus_vega * (model.wavelengths > limit))[order] for limit in _VEGA_FROM)
    distinct = {offsets.tobytes(): offsets for offsets in in_vega if offsets.any()}
    return [
        cause("ab", none, *_AB),
        dust._replace(covariance=dust.covariance + np.outer(reddening, reddening)),
        *(cause("zero points", none, *each) for each in _ZERO_POINTS),
        *(cause("vega", offsets, *_VEGA) for offsets in distinct.values()),
    ]


def _verdict(
    model: ColorModel, cause: _Cause, offsets: np.ndarray, p_vega: float
) -> dict[str, Any]:
    """The cause's name, what the user is told, and why a run must stop."""
    blue_to_red = np.argsort(band_order(model))
    colors, reddening = -np.diff(offsets[blue_to_red]), -np.diff(model.extinction)
    pairs = zip(model.bands, model.bands[1:], colors, strict=False)
    listed = ", ".join(f"{blue}-{red} {offset:+z.2f}" for blue, red, offset in pairs)
    ebv = reddening @ colors / (reddening @ reddening)
    name, note, refusal = cause.name, "", ""
    if 1 - _SURE < p_vega < _SURE:
        refusal = (
            f"The colours lie far from the model's ({listed}), as either Vega magnitudes or "
            "dust and wrong zero points would make them. Convert Vega magnitudes to AB, or import "
            f"raw ones with --deredden. {_CURES}"
        )
    elif name == "vega":
        bands = [
            band for band, mean in zip(model.bands, cause.mean[blue_to_red], strict=True) if mean
        ]
        note = f"The colours show that {', '.join(bands)} are Vega magnitudes, "
        note += "and are corrected for that."
    elif name == "dust" and ebv > 0:
        looks = f"The colours are off as if by dust with E(B-V) = {ebv:.2f} ({listed})."
        cure = "If the magnitudes are not dereddened, import them with --deredden."
        note = f"{looks} One correction is made for the whole survey. {cure}"
        if ebv > _MOST_EBV:
            refusal = f"{looks} That is too much for one correction. {cure} {_CURES}"
    elif np.abs(colors).max() > _LARGEST_OFFSET:
        refusal = (
            f"The colours lie far from the model's ({listed}), and neither Vega magnitudes nor "
            "dust explain it. Check the filters, the zero points, and that `import` read each "
            f"column as the right band. {_CURES}"
        )
    elif np.abs(colors).max() > _NOTABLE_OFFSET:
        name = "zero points"
        note = f"The colours are off from the model's ({listed}), and are corrected for that."
    return {"cause": name, "note": note, "refusal": refusal}
