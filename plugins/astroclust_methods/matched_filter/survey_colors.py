"""A survey's colour model: a shipped one, and whatever `train` has changed in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from astroclust import Survey
from astroclust.colors import REDSHIFTS, ColorModel, own_photo_z
from astroclust.method import ReadColumns
from astroclust.sky import pixels

from .background import Background, fit_background
from .flattening import Flattening
from .photometry import Photometry, measure
from .profiles import CENTRAL_DMAG

# All of these are our own choices.
#: The sky is dealt into folds by pixels of this order (7 arcmin).
FOLD_ORDER = 9
# The order of the folds in a stored model that does not state one.
_UNSTATED_FOLD_ORDER = 7
#: The redshifts at which an adjustment to the colours is tabulated.
KNOTS = np.linspace(0, 2.0, 41)
# The error, over 1 + z, that is assumed where a survey's photo-z come without any.
_USUAL_PHOTO_Z_ERR = 0.05
#: Raise this whenever the field's fit changes, so that fits kept in catalogs are made afresh.
FIT_VERSION = 5


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Changes to a model's adjacent colours."""

    #: Added to the colours, at the first so many of `KNOTS`.
    offsets: np.ndarray
    #: Added to their slopes with magnitude.
    slopes: np.ndarray
    #: The scale matrix becomes `scatter_scale` squared times the model's, plus this.
    covariance: np.ndarray
    scatter_scale: float = 1.0

    def apply(self, model: ColorModel) -> ColorModel:
        knots = KNOTS[: len(self.offsets)]
        shift = np.column_stack([np.interp(REDSHIFTS, knots, column) for column in self.offsets.T])
        return replace(
            model,
            means=model.means + shift,
            central_means=model.central_means + shift + CENTRAL_DMAG * self.slopes,
            blue_means=model.blue_means + shift,
            slopes=model.slopes + self.slopes,
            # A part of any further scatter is taken to be common to a cluster.
            offset_scatters=np.hypot(
                model.offset_scatters, 0.25 * np.diag(self.covariance).mean() ** 0.5
            ),
            covariances=self.scatter_scale**2 * model.covariances + self.covariance,
            central_covariances=self.scatter_scale**2 * model.central_covariances + self.covariance,
        )

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Adjustment":
        offsets, slopes, extra = (np.array(values[k]) for k in ("offsets", "slopes", "covariance"))
        return cls(offsets, slopes, extra, values["scatter_scale"])


@dataclass(frozen=True, kw_only=True, eq=False)
class SurveyColors:
    base: ColorModel
    adjustment: Adjustment | None = None
    #: Fits that each leave out one fold of the training clusters.
    held_out: tuple[Adjustment, ...] = ()
    #: The fold of each pixel that has a training cluster in it or near it.
    folds: Mapping[int, int] = field(default_factory=dict)
    fold_order: int = FOLD_ORDER
    #: For a survey whose colours vary from place to place.
    flattening: Flattening | None = None
    #: The fields of the `Calibration` that `base` already includes, for the run's record.
    calibration: Mapping[str, Any] | None = None

    def model(self, fold: int = -1) -> ColorModel:
        """The model fitted without a fold's clusters; for -1, the one fitted to all."""
        adjustment = self.adjustment if fold < 0 else self.held_out[fold]
        return adjustment.apply(self.base) if adjustment else self.base

    def fold_at(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """Which model serves each position, so that none rests on that position's own redshift."""
        found, inverse = np.unique(pixels.pixel_of(ra, dec, self.fold_order), return_inverse=True)
        return np.array([self.folds.get(pixel, -1) for pixel in found.tolist()], int)[inverse]

    def photometry(self, columns: ReadColumns) -> Photometry:
        measured = measure(columns, self.base)
        if self.flattening is None:
            return measured
        return self.flattening.apply(measured, columns, self.base.reference_band)

    def photo_z(self, columns: ReadColumns) -> tuple[np.ndarray, np.ndarray]:
        """The survey's own photo-z and their errors; NaN where there are none."""
        z = own_photo_z(columns)
        error = columns.get("z_phot_err", np.nan)
        return z, np.where(error > 0, error, _USUAL_PHOTO_Z_ERR * (1 + z))

    def field_key(self) -> str:
        """Differs between models under which a fit to the field may differ."""
        # The error floor is set after the field is fitted, and has no part in it.
        model = replace(self.model(), z_err_floors=np.zeros(0))
        return f"{FIT_VERSION} {model.fingerprint()} {self.flattening is None}"

    def background(self, survey: Survey) -> Background:
        """The field of the survey under this model, fitted once and then kept."""
        key = f"background {self.field_key()} {survey.sample_key}"
        if key not in survey.cache:
            sample = survey.sample()
            photometry, photo_z = self.photometry(sample.columns), self.photo_z(sample.columns)
            survey.cache[key] = fit_background(
                photometry, self.model(), sample.area_arcmin2, photo_z
            ).to_json()
        return Background.from_json(survey.cache[key])

    def to_json(self) -> dict[str, Any]:
        return {
            "base": self.base.to_json(),
            "adjustment": self.adjustment and vars(self.adjustment),
            "held_out": [vars(adjustment) for adjustment in self.held_out],
            "folds": list(self.folds.items()),
            "fold_order": self.fold_order,
            "calibration": self.calibration,
            "flattening": self.flattening and vars(self.flattening),
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "SurveyColors":
        return cls(
            base=ColorModel.from_json(values["base"]),
            adjustment=values["adjustment"] and Adjustment.from_json(values["adjustment"]),
            held_out=tuple(map(Adjustment.from_json, values["held_out"])),
            folds=dict(values["folds"]),
            fold_order=values.get("fold_order", _UNSTATED_FOLD_ORDER),
            calibration=values.get("calibration"),
            flattening=values["flattening"] and Flattening.from_json(values["flattening"]),
        )
