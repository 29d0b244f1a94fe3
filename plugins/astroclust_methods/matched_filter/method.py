"""The matched filter as a plugin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from astroclust import (
    AstroclustError,
    Detection,
    Detections,
    Field,
    Method,
    Positions,
    Survey,
    Tile,
    UsageError,
)
from astroclust.colors import ColorModel, bands_left_out
from astroclust.method import KnownRedshifts, Owns, Trained

if TYPE_CHECKING:
    from .known import Correction
    from .model import SurveyModel


@dataclass(frozen=True)
class MatchedFilter(Method):
    """The field plus a few haloes, from colours, luminosities, radii and central galaxies."""

    z_min: float = 0.02
    z_max: float = 2.0
    #: One sigma on each axis, for candidates that have no position error of their own.
    position_err_arcsec: float = 15.0
    #: Star-forming members for each red one at z = 0; 0 uses the red ones alone.
    blue_share: float = 0.25
    #: Whether the colours are fitted to the survey, and the redshifts to those that are known.
    calibrate: bool = True
    #: What `search` lists: the least ln odds against the field, and the least richness.
    min_log_odds: float = 0.0
    min_richness: float = 5.0
    _model: "SurveyModel | None" = field(default=None, repr=False, compare=False)
    _known: "Correction | None" = field(default=None, repr=False, compare=False)
    _left_out: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    commands: ClassVar[tuple[str, ...]] = ("cluster", "search", "train")
    uses_whole_tile: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True
    field_radius_arcmin: ClassVar[float] = 20.0

    papers: ClassVar = {
        command: ["Rykoff et al. 2014, ApJ, 785, 104"] for command in ("cluster", "search")
    }

    def __post_init__(self) -> None:
        if not 0.02 <= self.z_min <= self.z_max - 0.05 <= 1.95:
            raise UsageError("z_min and z_max must lie in 0.02-2, at least 0.05 apart.")
        if not 0 <= self.position_err_arcsec <= 600:
            raise UsageError("position_err_arcsec must be 0 to 600.")
        if not 0 <= self.blue_share <= 2:
            raise UsageError("blue_share must be 0 to 2.")
        if not (self.min_log_odds >= 0 and self.min_richness >= 0):
            raise UsageError("min_log_odds and min_richness cannot be negative.")

    # The other modules are imported where they are used, so that listing the methods does not
    # load the compiler.
    def prepare(self, survey: Survey) -> Self:
        from .training import announce, correction, survey_model

        model = survey_model(survey, self.blue_share, calibrate=self.calibrate)
        announce(model, survey)
        known = correction(model, survey if self.calibrate else replace(survey, known=None))
        return replace(
            self, _model=model, _known=known, _left_out=bands_left_out(survey, model.colors)
        )

    @property
    def _fitted(self) -> "tuple[SurveyModel, Correction]":
        if self._model is None or self._known is None:
            raise AstroclustError("Use the method that `prepare(survey)` returns.")
        return self._model, self._known

    def provenance(self) -> Mapping[str, Any]:
        model, known = self._fitted
        return model.describe(len(known.pairs.get("ra", ()))) | {"bands_left_out": self._left_out}

    def train(self, survey: Survey, known: KnownRedshifts) -> Trained:
        from .training import survey_model, train

        model = survey_model(survey, self.blue_share, calibrate=self.calibrate, guess_filters=True)
        return train(survey, known, model, lambda m, k: replace(self, _model=m, _known=k))

    def red_sequence(self, survey: Survey) -> ColorModel:
        from .training import survey_model

        return survey_model(survey, self.blue_share, calibrate=self.calibrate).red_sequence()

    def blank_sky(self, seed: int) -> Tile:
        from .blank_sky import blank_sky

        return blank_sky(self._fitted[0], seed)

    def detect_many(self, tile: Tile, positions: Positions) -> Detections:
        from .detections import detect, with_error

        places = with_error(positions, self.position_err_arcsec)
        return detect(*self._fitted, tile, places, (self.z_min, self.z_max))

    def remeasure(self, tile: Tile, centers: Positions, z: np.ndarray) -> Detections:
        from .detections import remeasure

        return remeasure(*self._fitted, tile, centers, z)

    def search(self, tile: Tile, owns: Owns) -> tuple[Positions, Detections] | None:
        from .detections import search

        least = self.min_log_odds, self.min_richness
        return search(*self._fitted, tile, owns, (self.z_min, self.z_max), least)

    def detect(self, field: Field) -> Detection:
        columns = {name: field[name] for name in field}
        place = np.array([[field.ra], [field.dec], [field.position_err_arcsec]])
        found = self.detect_many(
            Tile(columns, field.ra, field.dec, field.cosmology), Positions(*place)
        )
        first = found.members["peak"] == 1
        probability = np.zeros(len(field))
        probability[found.members["row"][first]] = found.members["probability"][first]
        numbers: dict[str, Any] = {name: float(value[0]) for name, value in found.values.items()}
        return Detection(probability=probability, **numbers)

    def membership(self, field: Field) -> np.ndarray:
        return self.detect(field).probability
