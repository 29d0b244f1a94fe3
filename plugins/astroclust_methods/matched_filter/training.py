"""Which model serves a survey, and what `train` shows and stores of it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from astroclust import AstroclustError, Method, Positions, Survey, Tile
from astroclust.colors import describe_bands, filters_like, model_of, star_forming_tracks
from astroclust.method import Columns, KnownRedshifts, ReadColumns, Trained, Validation
from astroclust.sky import geometry

from . import detections
from .finder import compiling_sources
from .fitting import fit_survey
from .known import Correction
from .model import Fit, SurveyModel
from .populations import Populations, scanned_redshifts

# Raise this whenever the fit changes, so that those kept in catalogs are made afresh.
_VERSION = 4
# Known redshifts are read until there are so many haloes, or for so many tiles.
_MOST_PAIRS = 400
_MOST_TILES = 60
# A spectrum gives its halo's redshift if it is of a red member of a halo that is at least so rich.
_LEAST_RICHNESS = 5.0
_SAME_GALAXY_ARCMIN = 1.5 / 60
# Without curves, so many known redshifts are needed to stand in for them.
_FEWEST_FOR_UNKNOWN_FILTERS = 10
_log = logging.getLogger("astroclust")


def _stored(survey: Survey) -> Mapping[str, Any]:
    """What `train` stored, unless it is of a release with another model."""
    model = survey.trained_model or {}
    return model if model.get("version") == _VERSION else {}


def survey_model(
    survey: Survey, blue_share: float, *, calibrate: bool, guess_filters: bool = False
) -> SurveyModel:
    """The model that `train` stored, or else one that is fitted now, or was before."""
    stored = _stored(survey)
    if survey.filters is None and (stored or guess_filters):
        survey = replace(survey, filters=filters_like(survey.bands))
    colors = model_of(survey)
    assert survey.filters
    star_forming, cosmology = star_forming_tracks(survey.filters, colors.bands), survey.cosmology
    key = f"fit {_VERSION} {colors.fingerprint()} {blue_share} {calibrate} {cosmology.omega_m}"
    if not stored and key not in survey.cache:
        with compiling_sources():
            fit = fit_survey(
                survey.sample(), colors, star_forming, cosmology, blue_share, calibrate=calibrate
            )
        survey.cache[key] = fit.to_json()
    fit = Fit.from_json(stored["fit"] if stored else survey.cache[key])
    z = scanned_redshifts(np.inf)[: len(fit.z_scatter)]
    return SurveyModel(colors, Populations.of(colors, star_forming, z), fit, cosmology, blue_share)


def announce(model: SurveyModel, survey: Survey) -> None:
    """Say what a run makes of the survey's photometry, or stop it if that is in doubt."""
    fit = model.fit
    if survey.trained_model and not _stored(survey):
        _log.warning(
            "The model that an earlier version trained for %s is not used. Runs now fit the "
            "catalog's known redshifts; for --calibrators, run `astroclust train` again.",
            survey.name,
        )
    # A model that `train` stored was checked against known redshifts.
    if fit.refusal and not _stored(survey):
        raise AstroclustError(f"Survey {survey.name}: {fit.refusal}")
    for note in _notes(fit):
        _log.warning("Survey %s: %s", survey.name, note)
    _log.info(describe_bands(survey, model.colors))


def _notes(fit: Fit) -> list[str]:
    notes = [fit.note] if fit.note else []
    if fit.reader.gain.any():
        notes.append("The colours vary over the sky, and are corrected by their local mean.")
    if fit.error_scale > 1.5:
        notes.append(
            f"The magnitudes' errors are too small, and are taken {fit.error_scale:.1f} times."
        )
    return notes


def correction(model: SurveyModel, survey: Survey) -> Correction:
    """What the catalog's known redshifts say, or those that `train` stored with its calibrators."""
    pairs = _stored(survey).get("pairs", {})
    if not pairs and survey.known:
        key = f"pairs {model.fit.z_modes.sum()} {model.fit.offsets.sum()} {survey.known_key}"
        if key not in survey.cache:
            survey.cache[key] = _pairs(model, survey.known())
        pairs = survey.cache[key]
    return Correction(model.steps.z, model.fit.z_modes, {k: np.array(v) for k, v in pairs.items()})


def _pairs(model: SurveyModel, known: KnownRedshifts) -> dict[str, list[float]]:
    """The `Correction.pairs` of the haloes at the known positions."""
    parts: list[Columns] = []
    for tile, rows in known.tiles(0.0):
        parts.append(
            _pairs_in(model, tile, known.positions[rows], known.z[rows], known.is_cluster[rows])
        )
        if len(parts) >= _MOST_TILES or sum(len(part["ra"]) for part in parts) >= _MOST_PAIRS:
            break
    return {
        name: np.concatenate([part[name] for part in parts])[: 2 * _MOST_PAIRS].tolist()
        for name in (parts[0] if parts else ())
    }


def _pairs_in(
    model: SurveyModel, tile: Tile, places: Positions, z: np.ndarray, is_cluster: np.ndarray
) -> Columns:
    """One pair for each halo: with its own known redshift, or the median of its red members'."""
    blind = Correction(model.steps.z, 0 * model.fit.z_modes, {})
    found = detections.detect(model, blind, tile, detections.with_error(places, 15.0), (0, np.inf))
    values, first_peak = found.values, found.members["peak"] == 1
    members = {name: column[first_peak] for name, column in found.members.items()}
    position, ra, dec = members["position"], tile.columns["ra"], tile.columns["dec"]
    away = geometry.separation_arcmin(
        ra[members["row"]], dec[members["row"]], places.ra[position], places.dec[position]
    )
    is_red = members["probability"] * members["red_probability"] > 0.5
    usable = is_cluster.copy()
    usable[position[(away < _SAME_GALAXY_ARCMIN) & is_red]] = True
    usable &= is_cluster | (values["richness"] > _LEAST_RICHNESS)
    # A halo is known by its likeliest member.
    likeliest, order = np.full(len(z), -1), np.argsort(members["probability"], kind="stable")
    likeliest[position[order]] = members["row"][order]
    rows = np.flatnonzero(usable & (likeliest >= 0))
    rows = rows[np.lexsort((z[rows], ~is_cluster[rows], likeliest[rows]))]
    galaxy, first, count = np.unique(likeliest[rows], return_index=True, return_counts=True)
    chosen = rows[np.where(is_cluster[rows[first]], first, first + count // 2)]
    order = np.argsort(~is_cluster[chosen], kind="stable")
    galaxy, chosen = galaxy[order], chosen[order]
    return {
        "ra": ra[galaxy],
        "dec": dec[galaxy],
        "z_known": z[chosen],
        "z_phot": values["z_phot"][chosen],
        "variance": values["z_phot_err"][chosen] ** 2,
    }


def train(
    survey: Survey,
    known: KnownRedshifts,
    model: SurveyModel,
    prepared: Callable[[SurveyModel, Correction], Method],
) -> Trained:
    """The fit that `cluster` would make, with its accuracy on the known redshifts."""
    pairs = _pairs(model, known)
    count = len(pairs.get("ra", ()))
    if (survey.filters is None or model.fit.refusal) and count < _FEWEST_FOR_UNKNOWN_FILTERS:
        raise AstroclustError(
            f"Training needs {_FEWEST_FOR_UNKNOWN_FILTERS} or more clusters of known redshift, or "
            f"groups with spectra, among the galaxies of {survey.name}; there are {count}. Import "
            "some, or import the galaxies with --filters."
        )
    fits = {"shipped": {}, "trained": {name: np.array(values) for name, values in pairs.items()}}
    corrections = {k: Correction(model.steps.z, model.fit.z_modes, v) for k, v in fits.items()}
    clusters, validations = np.flatnonzero(known.is_cluster), []
    found = {
        name: known.measure(prepared(model, each), clusters) for name, each in corrections.items()
    }
    for sample, wanted in (
        ("candidates", known.is_candidate),
        ("calibrators", ~known.is_candidate),
    ):
        for name, each in found.items():
            if (rows := wanted & each["has_data"]).any():
                z, error = each["z_phot"][rows], each["z_phot_err"][rows]
                validations.append(
                    Validation(
                        sample=sample, model=name, z_known=known.z[rows], z_phot=z, z_phot_err=error
                    )
                )
    for name, fitted in corrections.items() if count and not known.is_cluster.all() else ():
        used = fits["trained"]
        shift, variance, scale = fitted.at(used["ra"], used["dec"], used["z_phot"])
        z, error = used["z_phot"] + shift, np.sqrt(scale * used["variance"] + variance)
        validations.append(
            Validation(
                sample="all haloes", model=name, z_known=used["z_known"], z_phot=z, z_phot_err=error
            )
        )

    def photo_z(columns: ReadColumns, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        center = geometry.from_vectors(
            geometry.unit_vectors(columns["ra"], columns["dec"]).sum(axis=0)
        )
        tile = Tile(columns, float(center[0]), float(center[1]), model.cosmology)
        return model.photo_z(model.read(tile)[0].take(rows))

    # Runs read the catalog's own redshifts afresh, so that they see any that are added.
    has_calibrators = np.any(known.is_cluster & ~known.is_candidate)
    return Trained(
        model={
            "version": _VERSION,
            "fit": model.fit.to_json(),
            "pairs": pairs if has_calibrators else {},
        },
        validations=validations,
        notes=[
            f"Fitted the survey's colours, and its redshifts to those of {count:,} haloes.",
            *_notes(model.fit),
        ],
        photo_z=photo_z,
    )
