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
    from .survey_colors import SurveyColors
    from .tiles import Filter


@dataclass(frozen=True)
class MatchedFilter(Method):
    """One likelihood of colours, luminosity, radius, the central galaxy and photo-z."""

    z_min: float = 0.05
    z_max: float = 2.0
    #: One sigma on each axis, for candidates that have no position error of their own.
    position_err_arcsec: float = 15.0
    #: Blue members per red one at z = 0, seen through photo-z; 0 uses colours alone.
    blue_share: float = 0.25
    #: Whether the colour model is first moved onto the red sequence that the survey shows.
    calibrate: bool = True
    #: What `search` lists: the least ln odds against the field, and the least richness.
    min_log_odds: float = 4.0
    min_richness: float = 5.0
    _filter: "Filter | None" = field(default=None, repr=False, compare=False)
    _left_out: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    commands: ClassVar[tuple[str, ...]] = ("cluster", "search", "train")
    uses_whole_tile: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True
    field_radius_arcmin: ClassVar[float] = 15.0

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

    def prepare(self, survey: Survey) -> Self:
        # Imported here, so that listing the methods does not load the compiler.
        from .survey_model import announce, colors_of

        colors = colors_of(survey, calibrated=self.calibrate)
        announce(colors, survey)
        return self._with_colors(survey, colors)

    def _with_colors(self, survey: Survey, colors: "SurveyColors") -> Self:
        from .tiles import Filter

        fitted = Filter.for_colors(survey, colors, self.z_min, self.z_max, self.blue_share)
        return replace(self, _filter=fitted, _left_out=bands_left_out(survey, colors.base))

    @property
    def _prepared(self) -> "Filter":
        if self._filter is None:
            raise AstroclustError("Use the method that `prepare(survey)` returns.")
        return self._filter

    def provenance(self) -> Mapping[str, Any]:
        colors = self._prepared.colors
        calibration = colors.calibration or {}
        offsets = np.round(calibration.get("offsets", []), 4).tolist()
        return {
            "color_model": colors.base.name,
            "color_model_trained": colors.adjustment is not None,
            "color_model_hash": colors.model().fingerprint(),
            "bands": ",".join(colors.base.bands),
            "bands_left_out": self._left_out,
            "calibration": calibration.get("cause"),
            "band_offsets": dict(zip(colors.base.bands, offsets, strict=False)),
            "richness_scale": "redmapper",
        }

    def train(self, survey: Survey, known: KnownRedshifts) -> Trained:
        from .training import train

        return train(survey, known, self._with_colors, calibrated=self.calibrate)

    def red_sequence(self, survey: Survey) -> ColorModel:
        from .survey_model import colors_of

        return colors_of(survey, calibrated=self.calibrate).model()

    def detect_many(self, tile: Tile, positions: Positions) -> Detections:
        given = positions.position_err_arcsec
        error = np.where(given >= 0, given, self.position_err_arcsec)
        return self._prepared.detect(tile, replace(positions, position_err_arcsec=error))

    def remeasure(self, tile: Tile, centers: Positions, z: np.ndarray) -> Detections:
        from .remeasuring import remeasure

        return remeasure(self._prepared, tile, centers, z)

    def search(self, tile: Tile, owns: Owns) -> tuple[Positions, Detections] | None:
        return self._prepared.search(tile, owns, self.min_log_odds, self.min_richness)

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
