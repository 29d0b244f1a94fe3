"""Which colour model serves a survey: the trained one, or the shipped one set to its galaxies."""

import logging
from dataclasses import replace

import numpy as np

from astroclust import AstroclustError, Survey
from astroclust.colors import ColorModel, describe_bands, model_of, with_total_band
from astroclust.sky import geometry

from .calibration import Calibration, calibrate
from .field_sequence import band_covariance, grouped_galaxies
from .flattening import PATCHY_MAG, Flattening, fit_flattening
from .photometry import measure
from .survey_colors import FIT_VERSION, KNOTS, Adjustment, SurveyColors

# How fast the red sequence moves, in its most telling colour (our own round figure).
_MAG_PER_REDSHIFT = 3.0
_log = logging.getLogger("astroclust")


def colors_of(survey: Survey, *, calibrated: bool = True) -> SurveyColors:
    """What `train` fitted, or else the model of the survey's filters."""
    if survey.trained_model:
        trained = SurveyColors.from_json(survey.trained_model)
        return replace(trained, base=with_total_band(trained.base, survey))
    base = model_of(survey)
    flattening = flattening_of(survey, base)
    if flattening is None or flattening.spread_mag < PATCHY_MAG or len(base.bands) < 3:
        colors = SurveyColors(base=base)
    else:
        # Such photometry scatters galaxy by galaxy about as much as it does from place to place.
        extra = band_covariance(base) * flattening.spread_mag**2 / 2
        wider = Adjustment(np.zeros((len(KNOTS), len(extra))), np.zeros(len(extra)), extra)
        floors = np.hypot(base.z_err_floors, flattening.spread_mag / _MAG_PER_REDSHIFT)
        base = replace(wider.apply(base), z_err_floors=floors)
        colors = SurveyColors(base=base, flattening=flattening)
    return with_calibration(colors, survey) if calibrated else colors


def announce(colors: SurveyColors, survey: Survey) -> None:
    """Say what a run makes of the survey's photometry, or stop it if that is in doubt."""
    # A model that `train` fitted rests on known redshifts, whatever the field first showed.
    if colors.calibration and colors.adjustment is None:
        if refusal := colors.calibration["refusal"]:
            raise AstroclustError(f"Survey {survey.name}: {refusal}")
        if note := colors.calibration["note"]:
            _log.warning("Survey %s: %s", survey.name, note)
    _log.info(describe_bands(survey, colors.base))
    if colors.flattening and not survey.trained_model:
        _log.warning(
            "The colours of %s vary over the sky by %.2f mag, so they are flattened and the "
            "redshifts' errors widened. `astroclust train` would fit the model to them.",
            survey.name,
            colors.flattening.spread_mag,
        )


def with_calibration(colors: SurveyColors, survey: Survey) -> SurveyColors:
    """Move a model onto the red sequence that the survey shows. Measured once and then kept."""
    key = f"calibration {colors.field_key()} {survey.sample_key}"
    if key not in survey.cache:
        sample = survey.sample()
        parts = [sample.columns, *filter(None, [sample.set_aside])]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        vectors = geometry.unit_vectors(columns["ra"], columns["dec"])
        grouped = grouped_galaxies(colors.photometry(columns), vectors)
        patchy_mag = colors.flattening.spread_mag if colors.flattening else 0.0
        survey.cache[key] = vars(calibrate(grouped, colors.base, sample.area_arcmin2, patchy_mag))
    calibration = Calibration.from_json(survey.cache[key])
    return replace(colors, base=calibration.apply(colors.base), calibration=vars(calibration))


def flattening_of(survey: Survey, base: ColorModel) -> Flattening | None:
    """How to flatten the survey's colours, if they vary over the sky. Fitted once and then kept."""
    key = f"flattening {FIT_VERSION} {base.fingerprint()} {survey.sample_key}"
    if key not in survey.cache:
        columns = survey.sample().columns
        fitted = fit_flattening(measure(columns, base), columns, base.reference_band)
        survey.cache[key] = fitted and vars(fitted)
    return survey.cache[key] and Flattening.from_json(survey.cache[key])
