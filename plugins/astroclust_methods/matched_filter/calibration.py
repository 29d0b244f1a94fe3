"""From the offsets that a survey's colours show to their likeliest cause, and the correction.

Each cause is a Gaussian prior on the offsets. The measurement chooses between the causes, and is
shrunk by the chosen prior, so that a direction in which the field says little is left alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from astroclust.colors import REDSHIFTS, ColorModel

from .field_sequence import FieldSequence, band_covariance
from .photometry import Photometry

# All of these are our own choices.
# Less sky, or fewer red galaxies, show one or two clusters and not the sequence's bends. Only
# Vega magnitudes are looked for there.
_LEAST_AREA_ARCMIN2 = 250.0
_FEWEST_RED = 30
_FEWEST_GALAXIES = 30
# Among so many grouped galaxies there are always red ones.
_AMPLE_GALAXIES = 1000
# The measurement's own error in each band, in mag: field galaxies are not quite those of clusters.
_METHOD_ERROR_MAG = 0.012
# Colours that vary over the sky are mostly those of PSF magnitudes, which vary with a galaxy's size
# and so with redshift. The measurement is then uncertain by this many times that variation.
_PATCHY_FACTOR = 1.5
# Vega magnitudes are considered only if they raise a galaxy's mean ln likelihood by this much.
# A small field must show more.
_LEAST_VEGA_GAIN = 0.3
_SMALL_FIELD_VEGA_GAIN = 1.0
# Catalogs give in Vega all their bands, those from Y on, from J on, or WISE's: limits in Å.
_VEGA_FROM = (0, 9950, 11_500, 30_000)
# Vega magnitudes are brighter and dust makes them fainter. That tells the two apart with the
# weight of so many galaxies, and no more, since the luminosity function is only roughly known.
_MAGNITUDE_WEIGHT = 10
# The mean and the width of the prior on an E(B-V) that was left in.
_USUAL_EBV = 0.12
_EBV_WIDTH = 0.12
# The width of each band's offset in mag, and the prior probability, for each kind of cause.
_AB = (0.0, 0.85)
_DUST = (0.01, 0.05)
_VEGA = (0.015, 0.03)
_ZERO_POINTS = ((0.05, 0.05), (0.2, 0.02))
# Vega is assumed above this probability; between this and its complement, the run stops.
_SURE = 0.9
# The user is told of offsets above this, in mag. All are recorded.
_NOTABLE_OFFSET_MAG = 0.04
# So much dust varies too much over a field for one correction.
_MOST_EBV = 0.3
# A colour further off than this, in mag, is more likely a wrong column or filter.
_LARGEST_OFFSET_MAG = 0.6
# The most that uncertain offsets add to the error of a redshift, over 1 + z.
_LARGEST_Z_ERR = 0.02
_TOO_DUSTY = "That is too much for one correction, and Vega magnitudes would look much the same."
_CHECK = "Check the filters, the zero points, and that `import` read each column as the right band."
_CURES = (
    "Or fit the colours to known redshifts with `astroclust train`, or take the magnitudes as they "
    "are with --set calibrate=false."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """How a survey's magnitudes differ from a model's."""

    #: "ab", "vega", "dust" or "zero points"; "unmeasured" where the field says too little.
    cause: str
    #: The survey's magnitudes less the model's, in each band.
    offsets: np.ndarray
    #: The covariance of the colours' offsets that is left.
    covariance: np.ndarray
    #: What the user is told, if anything.
    note: str = ""
    #: Why a run must stop, and the cure; empty if it need not.
    refusal: str = ""

    def apply(self, model: ColorModel) -> ColorModel:
        """The model in the survey's own magnitudes."""
        shift = -np.diff(self.offsets)
        return replace(
            model,
            m_stars=model.m_stars + self.offsets[model.bands.index(model.reference_band)],
            means=model.means + shift,
            central_means=model.central_means + shift,
            blue_means=model.blue_means + shift,
            # The members of a cluster share what is left.
            offset_scatters=np.hypot(model.offset_scatters, np.diag(self.covariance).mean() ** 0.5),
            z_err_floors=np.hypot(model.z_err_floors, _redshift_error(model, self.covariance)),
        )

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Calibration":
        arrays = {name: np.array(values[name]) for name in ("offsets", "covariance")}
        return cls(**{**values, **arrays})


class _Cause(NamedTuple):
    name: str
    #: The mean of each band's offset, and the covariance of those.
    mean: np.ndarray
    covariance: np.ndarray
    probability: float


def calibrate(
    grouped: Photometry, model: ColorModel, area_arcmin2: float, patchy_mag: float
) -> Calibration:
    """Compare galaxies that `grouped_galaxies` chose with a model.

    `patchy_mag` is the scatter of the survey's colours over the sky, which makes them less sure.
    """
    # Where nothing is measured, the model's own error stays whole.
    unknown = band_covariance(model) * model.color_error_mag**2
    plain = Calibration(cause="unmeasured", offsets=np.zeros(len(model.bands)), covariance=unknown)
    if len(grouped.mag) < _FEWEST_GALAXIES:
        return plain
    field = FieldSequence(grouped, model)
    as_given = field.log_likelihood(plain.offsets)
    in_vega = [-model.ab_minus_vega * (model.wavelengths > limit) for limit in _VEGA_FROM]
    vega = max(in_vega, key=field.log_likelihood)
    vega_gain = field.log_likelihood(vega) - as_given
    start = vega if vega_gain > _LEAST_VEGA_GAIN else plain.offsets
    if area_arcmin2 < _LEAST_AREA_ARCMIN2 and vega_gain < _SMALL_FIELD_VEGA_GAIN:
        return plain
    colors, error, n_red = field.fit(start)
    if n_red < _FEWEST_RED and len(grouped.mag) >= _AMPLE_GALAXIES:
        refusal = f"No red sequence lies near the model's. {_CHECK} {_CURES}"
        return replace(plain, refusal=refusal)
    if n_red < _FEWEST_RED and vega_gain < _SMALL_FIELD_VEGA_GAIN:
        return plain
    error = error + band_covariance(model) * (
        _METHOD_ERROR_MAG**2 + (_PATCHY_FACTOR * patchy_mag) ** 2
    )
    return _judge(field, model, _causes(model, in_vega if start is vega else []), colors, error)


def _causes(model: ColorModel, in_vega: list[np.ndarray]) -> list[_Cause]:
    """The reasons for which magnitudes may differ from the model's; true AB ones come first."""

    def cause(name: str, mean: np.ndarray, width: float, probability: float) -> _Cause:
        variance = model.color_error_mag**2 + width**2
        return _Cause(name, mean, variance * np.eye(len(mean)), probability)

    none, extinction = np.zeros(len(model.bands)), model.extinction
    dust = cause("dust", _USUAL_EBV * extinction, *_DUST)
    by_ebv = _EBV_WIDTH**2 * np.outer(extinction, extinction)
    distinct = {offsets.tobytes(): offsets for offsets in in_vega if offsets.any()}
    return [
        cause("ab", none, *_AB),
        dust._replace(covariance=dust.covariance + by_ebv),
        *(cause("zero points", none, *each) for each in _ZERO_POINTS),
        *(cause("vega", offsets, *_VEGA) for offsets in distinct.values()),
    ]


def _judge(
    field: FieldSequence,
    model: ColorModel,
    causes: list[_Cause],
    colors: np.ndarray,
    error: np.ndarray,
) -> Calibration:
    """Weigh the causes by the measured offsets of the colours, whose covariance is `error`."""
    steps = -np.diff(np.eye(len(model.bands)), axis=0)
    evidence, means, covariances = [], [], []
    for _, mean, prior, probability in causes:
        total = steps @ prior @ steps.T + error
        inverse, residual = np.linalg.inv(total), colors - steps @ mean
        chi2 = residual @ inverse @ residual
        evidence.append(np.log(probability) - (chi2 + np.linalg.slogdet(total)[1]) / 2)
        gain = prior @ steps.T @ inverse
        means.append(mean + gain @ residual)
        covariances.append(steps @ (prior - gain @ steps @ prior) @ steps.T)
    is_vega = np.array([cause.name == "vega" for cause in causes])
    by_magnitudes = is_vega.any() and np.array([field.log_likelihood(mean) for mean in means])
    weights = softmax(np.array(evidence) + _MAGNITUDE_WEIGHT * by_magnitudes)
    p_vega, best = weights[is_vega].sum(), int(weights.argmax())
    # Causes of one system of magnitudes are averaged, so that nothing jumps between them.
    weights = softmax(np.where(is_vega == is_vega[best], evidence, -np.inf))
    offsets, left = weights @ means, np.tensordot(weights, covariances, 1)
    name, measured = causes[best].name, _listed(model, steps @ offsets)
    found = Calibration(cause=name, offsets=offsets, covariance=left)

    if 1 - _SURE < p_vega < _SURE:
        refusal = (
            f"The colours lie far from the model's ({measured}), as either Vega magnitudes or "
            "dust and wrong zero points would make them. Convert Vega magnitudes to AB, or import "
            f"raw ones with --deredden. {_CURES}"
        )
        return replace(found, refusal=refusal)
    if name == "vega":
        return replace(found, note=_vega_note(model, causes[best].mean))
    if name == "dust":
        reddening = steps @ model.extinction
        ebv = reddening @ steps @ means[best] / (reddening @ reddening)
        looks = f"The colours are off as if by dust with E(B-V) = {ebv:.2f} ({measured})."
        cure = "If the magnitudes are not dereddened, import them with --deredden."
        if ebv > _MOST_EBV:
            return replace(found, refusal=f"{looks} {_TOO_DUSTY} {cure} {_CURES}")
        # Colours that are too blue cannot be the work of dust.
        if ebv > 0:
            note = f"{looks} One correction is made for the whole survey. {cure}"
            return replace(found, note=note)
        found = replace(found, cause="zero points")
    if np.abs(colors).max() > _LARGEST_OFFSET_MAG:
        refusal = (
            f"The colours lie far from the model's ({_listed(model, colors)}), and neither Vega "
            f"magnitudes nor dust explain it. {_CHECK} {_CURES}"
        )
        return replace(found, refusal=refusal)
    if np.abs(steps @ offsets).max() > _NOTABLE_OFFSET_MAG:
        note = f"The colours are off from the model's ({measured}), and are corrected for that."
        return replace(found, note=note)
    return found


def _listed(model: ColorModel, colors: np.ndarray) -> str:
    pairs = zip(model.bands, model.bands[1:], colors, strict=False)
    return ", ".join(f"{blue}-{red} {offset:+z.2f}" for blue, red, offset in pairs)


def _vega_note(model: ColorModel, offsets: np.ndarray) -> str:
    bands = ", ".join(band for band, offset in zip(model.bands, offsets, strict=True) if offset)
    return f"The colours show that {bands} are Vega magnitudes, and are corrected for that."


def _redshift_error(model: ColorModel, covariance: np.ndarray) -> np.ndarray:
    """The error, over 1 + z, that offsets of this covariance give a cluster at each redshift."""
    # The slope is taken over about 0.05 in z, so that a flat step of the track does not rule it.
    ahead, behind = (np.clip(np.arange(len(REDSHIFTS)) + k, 0, len(REDSHIFTS) - 1) for k in (3, -3))
    slope = (model.means[ahead] - model.means[behind]) / (REDSHIFTS[ahead] - REDSHIFTS[behind])[
        :, None
    ]
    weights = np.linalg.solve(model.covariances, slope[..., None])[..., 0]
    weights /= np.sum(weights * slope, axis=1, keepdims=True)
    error = np.sqrt(np.einsum("zi,ij,zj->z", weights, covariance, weights))
    return np.minimum(error / (1 + REDSHIFTS), _LARGEST_Z_ERR)
