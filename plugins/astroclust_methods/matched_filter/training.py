"""From the galaxies round clusters of known redshift to a survey's colour model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from astroclust import AstroclustError, Method, Positions, Survey
from astroclust.colors import REDSHIFTS, shipped_model
from astroclust.method import KnownRedshifts, Trained, Validation

from .background import Background
from .fitting import FEWEST_FOR_SEQUENCE, Neighbours, fit_adjustment
from .photo_z import galaxy_photo_z
from .survey_colors import SurveyColors, colors_of, flattening_of
from .training_clusters import deal_folds, known_neighbours

# All of these are our own choices.
FEWEST_CLUSTERS = 10
# The error floor is a quantile, which fewer clusters do not pin down.
FEWEST_FOR_ERRORS = 20
# The least error floor, in z over 1 + z.
_LEAST_Z_ERR_FLOOR = 0.003
# The number of galaxies that are fitted, which bounds the time that it takes.
_MOST_NEIGHBOURS = 15_000
# A spectrum counts as a cluster's, in the printed accuracy, above this richness and score.
_SPECTRUM_RICHNESS = 10.0
_SPECTRUM_SCORE = 1.0
# When two models are compared, no cluster counts as missed by more than this times 1 + z.
_LARGEST_MISS = 0.05


def train(survey: Survey, known: KnownRedshifts, prepare: Callable[[Survey], Method]) -> Trained:
    """Fit the survey's colours, and keep the fit unless the shipped model does better."""
    start = starting_colors(survey)
    shipped = colors_of(survey) if survey.filters else SurveyColors(base=start.base)
    near = known_neighbours(known, start) if len(known.z) else None
    count = len(np.unique(near.cluster)) if near else 0
    if near is None or count < FEWEST_CLUSTERS:
        lack = (
            f"Training needs {FEWEST_CLUSTERS} or more candidates with z_known, or "
            f"spectra, among the galaxies of {survey.name}; there are {count}."
        )
        if survey.filters is None:
            raise AstroclustError(f"{lack} Import some, or import the galaxies with --filters.")
        return _as_trained(
            shipped, [], [f"{lack} The shipped {start.base.name} model stays in use."]
        )
    colors = fit_colors(start, start.background(survey), near, known.positions)
    before, after = (
        known.measure(prepare(replace(survey, trained_model=each.to_json())))
        for each in (shipped, colors)
    )
    sample, scored = "candidates", known.is_candidate & after["has_data"]
    if scored.sum() < FEWEST_CLUSTERS:
        sample = "spectra in groups"
        scored |= (after["richness"] >= _SPECTRUM_RICHNESS) & (after["score"] > _SPECTRUM_SCORE)
    validations = [
        Validation(
            sample=sample,
            model=name,
            z_known=known.z[scored],
            z_phot=found["z_phot"][scored],
            z_phot_err=found["z_phot_err"][scored],
        )
        for name, found in (("shipped", before), ("trained", after))
    ]
    fitted = "the whole sequence" if count >= FEWEST_FOR_SEQUENCE else "offsets and scatter"
    notes = [f"Fitted {fitted} to {count:,} known redshifts, from the {start.base.name} model."]
    if start.flattening is not None:
        notes.append("Colours vary from place to place, and are flattened on the field's mean.")
    of_shipped, in_use = validations
    if survey.filters is not None and _total_miss(of_shipped) < _total_miss(in_use):
        notes.append("The shipped model does better on clusters left out, so it stays in use.")
        colors, in_use = shipped, of_shipped
    if sample == "candidates":
        colors = with_honest_errors(colors, in_use.z_phot, in_use.z_phot_err, in_use.z_known)
    return _as_trained(colors, validations, notes)


def _as_trained(colors: SurveyColors, validations: list[Validation], notes: list[str]) -> Trained:
    photo_z = partial(galaxy_photo_z, colors)
    return Trained(model=colors.to_json(), validations=validations, notes=notes, photo_z=photo_z)


def _total_miss(found: Validation) -> float:
    miss = np.abs(found.z_phot - found.z_known) / (1 + found.z_known)
    return float(np.fmin(miss, _LARGEST_MISS).sum())


def starting_colors(survey: Survey) -> SurveyColors:
    """The shipped model nearest to the survey, flattened if its colours vary over the sky."""
    bands = survey.bands
    guess = "sdss" if "u" in bands else "decam" if "i" not in bands else "ps1"
    base = shipped_model(survey.filters.name if survey.filters else guess).for_bands(bands)
    return SurveyColors(base=base, flattening=flattening_of(survey, base))


def fit_colors(
    start: SurveyColors, background: Background, near: Neighbours, places: Positions
) -> SurveyColors:
    """Fit to all the clusters, and again without each fold. `near.cluster` indexes `places`."""
    # Clusters come in the order of their worth, so it is the last that are dropped.
    near = near.take(np.argsort(near.cluster, kind="stable")[:_MOST_NEIGHBOURS])
    used, cluster = np.unique(near.cluster, return_inverse=True)
    folds, left_out = deal_folds(places.ra[used], places.dec[used])
    if np.min(np.sum(~left_out, axis=1)) < FEWEST_CLUSTERS / 2:
        raise AstroclustError(
            "The clusters of known redshift lie too close together to be left out in turn. "
            "Training needs them spread over a square degree or more."
        )
    whole = fit_adjustment(start.base, background, near)
    held_out = tuple(
        fit_adjustment(start.base, background, near.take(~out[cluster])) if out.any() else whole
        for out in left_out
    )
    return replace(start, adjustment=whole, held_out=held_out, folds=folds)


def with_honest_errors(
    colors: SurveyColors, z: np.ndarray, z_err: np.ndarray, z_true: np.ndarray
) -> SurveyColors:
    """Set the error floor so that 68% of the cross-validated redshifts are within their errors."""
    known = np.isfinite(z)
    if known.sum() < FEWEST_FOR_ERRORS:
        return colors
    z, z_err, z_true = z[known], z_err[known], z_true[known]
    statistical = (z_err / (1 + z)) ** 2 - colors.base.z_err_floor(z) ** 2
    needed = np.quantile(((z - z_true) / (1 + z)) ** 2 - statistical, 0.68)
    floor = float(np.sqrt(max(needed, _LEAST_Z_ERR_FLOOR**2)))
    # Beyond the training clusters nothing was measured, so the floor there can only rise.
    measured = np.full_like(colors.base.z_err_floors, floor)
    beyond = np.maximum(colors.base.z_err_floors, floor)
    floors = np.where(np.quantile(z_true, 0.95) + 0.05 >= REDSHIFTS, measured, beyond)
    return replace(colors, base=replace(colors.base, z_err_floors=floors))
