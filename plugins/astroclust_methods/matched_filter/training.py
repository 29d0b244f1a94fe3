"""From clusters of known redshift, and from spectra, to a survey's colour model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from astroclust import AstroclustError, Method, Positions, Survey
from astroclust.colors import REDSHIFTS, model_of, shipped_model, with_total_band
from astroclust.method import Columns, KnownRedshifts, Trained, Validation

from .background import Background
from .fitting import FEWEST_FOR_SEQUENCE, AdjustmentFit, Neighbours
from .photo_z import galaxy_photo_z
from .survey_colors import SurveyColors
from .survey_model import colors_of, flattening_of, with_calibration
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
# How often the spectra are sorted into red and other types before the fit.
_TYPE_ROUNDS = 3
# The most red galaxies with spectra at which groups are sought.
_MOST_TRIED_SPECTRA = 300
# When two models are compared, no cluster counts as missed by more than this times 1 + z.
_LARGEST_MISS = 0.05


def train(
    survey: Survey,
    known: KnownRedshifts,
    prepare: Callable[[Survey, SurveyColors], Method],
    *,
    calibrated: bool,
) -> Trained:
    """Fit the survey's colours, and keep the fit unless a model at hand does better."""
    start = starting_colors(survey)
    if calibrated:
        start = with_calibration(start, survey)
    models = {"shipped": colors_of(survey, calibrated=calibrated)} if survey.filters else {}
    if known.earlier_model:
        earlier = SurveyColors.from_json(known.earlier_model)
        if earlier.adjustment and set(earlier.base.bands) <= set(survey.bands):
            models["earlier"] = earlier
    near = known_neighbours(known, start) if len(known.z) else None
    count = len(np.unique(near.cluster)) if near else 0
    red = np.empty(0, int)
    if near and count >= FEWEST_CLUSTERS:
        trained, used, red = fit_colors(start, start.background(survey), near, known.positions)
        count = np.sum(known.is_cluster[used]) + len(red)
    if count < FEWEST_CLUSTERS:
        lack = (
            f"Training needs {FEWEST_CLUSTERS} or more clusters of known redshift, or spectra of "
            f"red galaxies, among the galaxies of {survey.name}; there are {count}."
        )
        if not models:
            raise AstroclustError(f"{lack} Import some, or import the galaxies with --filters.")
        name = list(models)[-1]
        return _as_trained(models[name], [], [f"{lack} The {name} model stays in use."])

    fitted = "the whole sequence" if len(used) >= FEWEST_FOR_SEQUENCE else "offsets and scatter"
    n_spectra = np.sum(~known.is_cluster[used])
    notes = [
        f"Fitted {fitted} to {count - len(red):,} clusters and to {len(red):,} red galaxies out "
        f"of {n_spectra:,} with spectra, from the {start.base.name} model."
    ]
    if start.flattening is not None:
        notes.append("Colours vary from place to place, and are flattened on the field's mean.")
    # It is measured as later runs will read it, rounded.
    models["trained"] = SurveyColors.from_json(trained.to_json())
    tried = np.flatnonzero(known.is_cluster)
    if len(tried) < FEWEST_FOR_ERRORS:
        tried = np.append(tried, red[:_MOST_TRIED_SPECTRA])
    found = {name: known.measure(prepare(survey, each), tried) for name, each in models.items()}
    colors, validations, note = _choose(models, found, known)
    return _as_trained(colors, validations, notes + note)


def _choose(
    models: dict[str, SurveyColors], found: dict[str, Columns], known: KnownRedshifts
) -> tuple[SurveyColors, list[Validation], list[str]]:
    """The model that does best on redshifts it has not seen, with errors to match its misses."""
    has_data = found["trained"]["has_data"]
    in_group = ~known.is_cluster & np.any(
        [
            (each["richness"] >= _SPECTRUM_RICHNESS) & (each["score"] > _SPECTRUM_SCORE)
            for each in found.values()
        ],
        axis=0,
    )
    if in_group.sum() < FEWEST_CLUSTERS:
        in_group = ~known.is_cluster & has_data
    samples = {
        "candidates": known.is_candidate & has_data,
        "calibrators": known.is_cluster & ~known.is_candidate & has_data,
        "spectra in groups": in_group,
    }
    # The candidates are what the user cares about, so others judge only where those are too few.
    judges, gauges = (_first_enough(samples, n) for n in (FEWEST_CLUSTERS, FEWEST_FOR_ERRORS))
    best, note = _best_model({name: each["z_phot"] for name, each in found.items()}, known, judges)
    z, z_err = found[best]["z_phot"], found[best]["z_phot_err"]
    # A spectrum far from its group's redshift is a galaxy in front of that group or behind it.
    gauges &= known.is_cluster | (np.abs(z - known.z) < _LARGEST_MISS * (1 + known.z))
    colors = with_honest_errors(models[best], z[gauges], z_err[gauges], known.z[gauges])
    added = colors.base.z_err_floor(z) ** 2 - models[best].base.z_err_floor(z) ** 2
    found[best]["z_phot_err"] = np.sqrt(np.maximum(z_err**2 + added * (1 + z) ** 2, 0))
    validations = [
        Validation(
            sample=sample,
            model=name,
            z_known=known.z[rows],
            z_phot=each["z_phot"][rows],
            z_phot_err=each["z_phot_err"][rows],
        )
        for sample, rows in samples.items()
        if rows.any()
        for name, each in found.items()
    ]
    return colors, validations, note


def _first_enough(samples: dict[str, np.ndarray], fewest: int) -> np.ndarray:
    """The first samples that together have so many rows, or else all of them."""
    joined = np.logical_or.accumulate(list(samples.values()))
    return next((rows for rows in joined if rows.sum() >= fewest), joined[-1])


def _as_trained(colors: SurveyColors, validations: list[Validation], notes: list[str]) -> Trained:
    photo_z = partial(galaxy_photo_z, colors)
    return Trained(model=colors.to_json(), validations=validations, notes=notes, photo_z=photo_z)


def _best_model(
    z_phot: dict[str, np.ndarray], known: KnownRedshifts, judges: np.ndarray
) -> tuple[str, list[str]]:
    """The model whose redshifts miss by least (in a tie, the latest), and what to say of it.

    Many spectra lie in front of their groups or behind them. So where no cluster is a judge, the
    new fit gives way only to a lead of more than its standard error.
    """
    miss = {
        name: np.fmin(np.abs(z - known.z) / (1 + known.z), _LARGEST_MISS)[judges]
        for name, z in z_phot.items()
    }
    best = min(reversed(miss), key=lambda name: miss[name].sum())
    if best == "trained":
        return best, []
    lead = miss["trained"] - miss[best]
    if known.is_cluster[judges].any() or lead.sum() > np.linalg.norm(lead):
        return best, [f"The {best} model does better on redshifts left out, so it stays in use."]
    return "trained", [
        f"The {best} model's lead on these spectra may be chance, so the new one is used."
    ]


def starting_colors(survey: Survey) -> SurveyColors:
    """The shipped model nearest to the survey, flattened if its colours vary over the sky."""
    bands = survey.bands
    guess = "sdss" if "u" in bands else "decam" if "i" not in bands else "ps1"
    if survey.filters:
        base = model_of(survey)
    else:
        base = with_total_band(shipped_model(guess).for_bands(bands), survey)
    return SurveyColors(base=base, flattening=flattening_of(survey, base))


def fit_colors(
    start: SurveyColors, background: Background, near: Neighbours, places: Positions
) -> tuple[SurveyColors, np.ndarray, np.ndarray]:
    """Fit to all the known redshifts, and again without each fold.

    Also gives the indices, in `places`, of those used and of the spectra that are of red galaxies.
    """
    # Clusters come in the order of their worth, so it is the last that are dropped.
    near = near.take(np.argsort(near.cluster, kind="stable"))
    near = near.take(near.has_spectrum | (np.arange(len(near.z)) < _MOST_NEIGHBOURS))
    used, cluster = np.unique(near.cluster, return_inverse=True)
    folds, left_out = deal_folds(places.ra[used], places.dec[used])
    if np.min(np.sum(~left_out, axis=1)) < FEWEST_CLUSTERS / 2:
        raise AstroclustError(
            "The known redshifts lie too close together to be left out in turn. "
            "Training needs them spread over 20 arcmin or more."
        )
    # The red sequence and the other types are fitted in turn, each to what the other leaves.
    spectra = near.take(near.has_spectrum)
    not_red = np.zeros(len(spectra.z))
    for _ in range(_TYPE_ROUNDS if len(not_red) else 0):
        fit = AdjustmentFit(start.base, background, spectra, not_red)
        not_red = 1 - fit.fit(np.ones(len(not_red), bool))[1]
    fit = AdjustmentFit(start.base, background, near, not_red)
    whole, share = fit.fit(np.ones(len(cluster), bool))
    held_out = tuple(fit.fit(~out[cluster])[0] if out.any() else whole for out in left_out)
    red = near.cluster[near.has_spectrum & (share > 0.5)]
    return replace(start, adjustment=whole, held_out=held_out, folds=folds), used, red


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
