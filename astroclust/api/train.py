"""Adapting a survey's colour model to its own photometry."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import galaxies, spectra, surveys
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog, require_writable, writing
from astroclust.colors import seeds, training
from astroclust.colors.adapted import SurveyColors, colors_of
from astroclust.colors.fitting import FEWEST_FOR_SEQUENCE, Neighbours
from astroclust.colors.model import REDSHIFTS
from astroclust.colors.photo_z import photo_z
from astroclust.columns import Columns
from astroclust.engine.measurement import Task, measure
from astroclust.engine.record import require_unchanged
from astroclust.engine.tiles import SurveyStore, concatenate
from astroclust.engine.workers import limit_linear_algebra
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.progress import Progress, silent
from astroclust.registry import make_method
from astroclust.science.accuracy import OUTLIER, redshift_scores
from astroclust.sky import pixels
from astroclust.sky.cosmology import Cosmology
from astroclust.survey import Survey

if TYPE_CHECKING:
    from astropy.table import Table

_MOST_CLUSTERS = 1000
_MOST_TILES = 200
_MOST_TILES_FOR_SPECTRA = 12
_SPECTRUM_ERR_ARCSEC = 1.0
# A spectrum counts as a cluster's, in the printed accuracy, where the method finds this much.
_SPECTRUM_RICHNESS, _SPECTRUM_SCORE = 10.0, 1.0


@dataclass(frozen=True)
class _Known:
    """Places of known redshift: the candidates, then the spectra."""

    positions: Positions
    z: np.ndarray
    is_candidate: np.ndarray


def train(
    *,
    survey: str | None = None,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Fit a survey's colour model to candidates with `z_known` and to spectra.

    Galaxies that have no photo-z get one. Later runs use the model; earlier ones keep theirs.
    Returns the cross-validated accuracy; `meta["notes"]` says what was fitted.
    """
    from astropy.table import Table

    require_writable(db)
    with open_catalog(db) as catalog:
        store = SurveyStore.of(db, surveys.find_survey(catalog, survey))
        known = _known_places(catalog, store)
        seen = store.survey(catalog, Cosmology(), None, known.positions[known.is_candidate])
    store.check_files()
    with limit_linear_algebra():
        colors, rows, notes = _fit(store, seen, known, workers, progress)
        with open_catalog(db) as catalog, writing(catalog):
            require_unchanged(catalog, store.record)
            model = colors.to_json()
            model_id = surveys.add_model(catalog, store.record.name, model)
            if store.record.is_registered:
                notes.append("The galaxies of a registered survey are not given photo-z.")
            else:
                made, scores = _give_photo_z(catalog, store, colors, progress)
                notes.append(f"{made:,} galaxies were given a photo-z.")
                rows += [{"sample": "galaxies", "model": "in use", **scores}] * bool(scores["n"])
    names = ["sample", "model", *redshift_scores(np.empty(0), np.empty(0))]
    table = Table({name: [row[name] for row in rows] for name in names})
    table.meta.update(survey=store.record.name, model=model_id, notes=notes)
    return table


def _known_places(catalog: Database, store: SurveyStore) -> _Known:
    candidates, measured = read_candidates(catalog), spectra.read_spectra(catalog)
    own = galaxies.read_redshifts(catalog, store.record.name)
    error = candidates["position_err_arcsec"]
    parts = [candidates | {"z": candidates["z_known"], "error": error}]
    for part in (measured, own):
        parts.append(part | {"z": part["z_spec"], "error": 0 * part["ra"] + _SPECTRUM_ERR_ARCSEC})
    places = concatenate([{k: part[k] for k in ("ra", "dec", "z", "error")} for part in parts])
    is_candidate = np.arange(len(places["z"])) < len(error)
    cells = pixels.pixel_of(places["ra"], places["dec"], pixels.CELL_ORDER)
    usable = np.isin(cells, store.cells()) & (places["z"] > 0.04) & (places["z"] < REDSHIFTS[-1])
    # Tiles are slow to load, so only those with the most to teach are used.
    tiles = pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)
    for kind, most in ((is_candidate, _MOST_TILES), (~is_candidate, _MOST_TILES_FOR_SPECTRA)):
        found, counts = np.unique(tiles[usable & kind], return_counts=True)
        usable &= ~kind | np.isin(tiles, found[np.argsort(-counts, kind="stable")[:most]])
    rows = np.flatnonzero(usable)
    # Spectra of one cluster would count its galaxies again and again.
    structure = pixels.pixel_of(places["ra"][rows], places["dec"][rows], 10) * 200
    structure += np.rint(places["z"][rows] / 0.01).astype(int)
    rows = np.random.default_rng(0).permutation(rows[np.unique(structure, return_index=True)[1]])
    rows = rows[np.argsort(~is_candidate[rows], kind="stable")][:_MOST_CLUSTERS]
    positions = Positions(places["ra"][rows], places["dec"][rows], places["error"][rows])
    return _Known(positions, places["z"][rows], is_candidate[rows])


def _neighbours(
    store: SurveyStore, start: SurveyColors, known: _Known, progress: Progress
) -> Neighbours:
    tiles = pixels.pixel_of(known.positions.ra, known.positions.dec, pixels.TILE_ORDER)
    parts, wanted = [], np.unique(tiles).tolist()
    for done, pixel in enumerate(wanted):
        progress("Known clusters", done, len(wanted))
        tile, _ = store.load(pixel, pixels.TILE_ORDER, seeds.REACH_ARCMIN, Cosmology())
        rows = np.flatnonzero(tiles == pixel)
        light = start.light(tile.columns)
        near = seeds.neighbours(tile, light, start.base, known.positions[rows], known.z[rows], rows)
        parts.append(vars(near))
    return Neighbours(**concatenate(parts))


def _fit(
    store: SurveyStore, survey: Survey, known: _Known, workers: int | None, progress: Progress
) -> tuple[SurveyColors, list[dict[str, Any]], list[str]]:
    """The model to use, rows of accuracy, and notes."""
    start = training.starting_colors(survey)
    shipped = colors_of(survey) if survey.filters else SurveyColors(base=start.base)
    near = _neighbours(store, start, known, progress) if len(known.z) else None
    count = len(np.unique(near.cluster)) if near else 0
    if near is None or count < training.FEWEST_CLUSTERS:
        lack = (
            f"Training needs {training.FEWEST_CLUSTERS} or more candidates with z_known, or "
            f"spectra, among the galaxies of {survey.name}; there are {count}."
        )
        if survey.filters is None:
            raise AstroclustError(f"{lack} Import some, or import the galaxies with --filters.")
        return shipped, [], [f"{lack} The shipped {start.base.name} model stays in use."]
    progress("Fitting", 0, None)
    trained = training.fit_colors(start, start.background(survey), near, known.positions)

    def found_with(colors: SurveyColors) -> Columns:
        name, method = make_method(defaults.CLUSTER_METHOD, None, "cluster")
        method = method.prepare(replace(survey, trained_model=colors.to_json()))
        task = Task(
            store=store,
            method_name=name,
            method=method,
            cosmology=Cosmology(),
            seed=0,
            at_randoms=True,
        )
        tables = measure(
            task, known.positions, title="Cross-validating", workers=workers, progress=progress
        )
        unknown = np.full(len(known.z), np.nan)
        return (
            dict.fromkeys(("z_phot", "z_phot_err", "richness", "score"), unknown)
            | tables["detections"]
        )

    before, after = found_with(shipped), found_with(trained)
    sample, scored = "candidates", known.is_candidate & (after["status"] != "no_data")
    if scored.sum() < training.FEWEST_CLUSTERS:
        sample = "spectra in groups"
        scored |= (after["richness"] >= _SPECTRUM_RICHNESS) & (after["score"] > _SPECTRUM_SCORE)
    z = known.z[scored]
    rows = [
        {"sample": sample, "model": name}
        | redshift_scores(found["z_phot"][scored], z, found["z_phot_err"][scored])
        for name, found in (("shipped", before), ("trained", after))
    ]
    fitted = "the whole sequence" if count >= FEWEST_FOR_SEQUENCE else "offsets and scatter"
    notes = [f"Fitted {fitted} to {count:,} known redshifts, from the {start.base.name} model."]
    if start.flattening is not None:
        notes.append("Colours vary from place to place, and are flattened on the field's mean.")
    misses = [
        np.fmin(np.abs(found["z_phot"][scored] - z) / (1 + z), OUTLIER).sum()
        for found in (before, after)
    ]
    if survey.filters is not None and misses[0] < misses[1]:
        notes.append("The shipped model does better on clusters left out, so it stays in use.")
        trained, after = shipped, before
    if sample == "candidates":
        trained = training.with_honest_errors(
            trained, after["z_phot"][scored], after["z_phot_err"][scored], z
        )
    return trained, rows, notes


def _give_photo_z(
    catalog: Database, store: SurveyStore, colors: SurveyColors, progress: Progress
) -> tuple[int, dict[str, float]]:
    """Fill in photo-z where the survey has none of its own. Gives the count and their accuracy."""
    name = store.record.name
    names = list(dict.fromkeys([*store.record.columns, "z_phot", "z_phot_trained", "z_spec"]))
    cells = surveys.cells_of(catalog, name)
    tiles = np.unique(pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)).tolist()
    made, checks = 0, [np.empty((3, 0))]
    for done, pixel in enumerate(tiles):
        progress("Photo-z", done, len(tiles))
        margin = 0.0 if colors.flattening is None else seeds.REACH_ARCMIN
        ranges = pixels.ranges_with_margin(pixel, pixels.TILE_ORDER, margin)
        columns = galaxies.read_galaxies(catalog, name, names, ranges)
        wanted = np.isnan(colors.photo_z(columns)[0])
        wanted &= pixels.pixel_of(columns["ra"], columns["dec"], pixels.TILE_ORDER) == pixel
        light, folds = colors.light(columns), colors.fold_at(columns["ra"], columns["dec"])
        wanted &= np.isfinite(light.mag)
        for fold in np.unique(folds[wanted]):
            rows = np.flatnonzero(wanted & (folds == fold))
            z, error = photo_z(light.take(rows), colors.model(fold))
            values = {
                "id": columns["id"][rows],
                "z_phot": z,
                "z_phot_err": error,
                "z_phot_trained": z,
            }
            made += galaxies.update_by_id(catalog, name, values)
            checks.append(
                np.array([z, columns["z_spec"][rows], error])[
                    :, np.isfinite(columns["z_spec"][rows])
                ]
            )
    if made:
        added = ["z_phot", "z_phot_err", "z_phot_trained"]
        surveys.record_change(catalog, name, cause=colors.model().fingerprint(), columns=added)
    return made, redshift_scores(*np.hstack(checks))
