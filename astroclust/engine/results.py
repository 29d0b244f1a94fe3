"""Stored runs as tables, with the columns that SQL cannot give."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import known, queries
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.galaxies import read_by_id
from astroclust.catalog.imports import candidate_extras
from astroclust.catalog.physics import read_settings
from astroclust.catalog.rows import to_column, to_json
from astroclust.catalog.runs import Run, find_run
from astroclust.catalog.surveys import all_surveys
from astroclust.column_table import describe, photometry_meanings
from astroclust.engine.reviewed.matching import match_candidates
from astroclust.science.columns import numbers, texts
from astroclust.science.miscentering import Miscentering, fit_miscentering
from astroclust.science.physics import add_physics
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Column, Table

#: Text of more characters than this is not padded to one width.
_LONG_TEXT = 200


@dataclass(frozen=True)
class StoredRun:
    """A run that has been stored, of which you can read as much as you need."""

    #: The run's number.
    id: int
    db: CatalogPath
    #: What the command adds to the `meta` of the results.
    meta: Mapping[str, Any] = field(default_factory=dict)

    def table(self) -> "Table":
        """The run's results, whole."""
        table = read_results(self.id, db=self.db)
        table.meta.update(self.meta)
        return table

    def cells(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """Some columns of the view `results`, as lists. This is far quicker than `table`."""
        with open_catalog(self.db) as catalog:
            return queries.result_cells(catalog, self.id, names)


def read_results(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """The view `results` of a run.

    Added are the central galaxy's photometry, the physical columns, and the columns of the
    candidates' list and of the known clusters that they match.
    """
    record, table = _read("results", "number", run, db)
    with open_catalog(db) as catalog:
        _add_listed_columns(catalog, with_physics(catalog, record, table))
    return table


def read_clusters(catalog: Database, candidate_ids: Collection[int] | None = None) -> "Table":
    """These rows of the view `clusters`, by default all, with what `read_results` adds.

    `meta["runs"]` lists the runs that the rows come from, photometry first and the latest first.
    """
    table = queries.cluster_rows(catalog, candidate_ids)
    ids = {*table["run_id"].tolist(), *table["dynamics_run_id"].tolist()} - {None}
    runs = [find_run(catalog, each) for each in ids]
    runs.sort(key=lambda run: (run.kind.uses_velocities, -run.id))
    table.meta["runs"] = [run.id for run in runs]
    if not runs and candidate_ids is None and known.summaries(catalog):
        matched = match_candidates(catalog)
        table.update(matched[[name for name in matched.colnames if "match" in name]])
    _add_physics(catalog, runs, table)
    if candidate_ids is None:
        _add_listed_columns(catalog, table)
    return table


def with_physics(catalog: Database, record: Run, table: "Table") -> "Table":
    """Add the central's photometry, the physical columns, and the run's rule and cut."""
    _add_physics(catalog, [record], table)
    # A FITS header takes names of up to eight characters.
    verdicts = {"rule": record.rule, "p_cut": record.max_p_false}
    table.meta.update({key: value for key, value in verdicts.items() if value is not None})
    return table


def _add_physics(catalog: Database, runs: list[Run], table: "Table") -> None:
    if runs and not runs[0].kind.uses_velocities:
        add_photometry(catalog, runs[0], table, "central_id", "central_")
    if others := [str(run.id) for run in runs if run.cosmology != runs[0].cosmology]:
        logging.getLogger("astroclust").warning(
            "Run %s used another cosmology than run %d, whose cosmology gives the luminosities "
            "and masses from scaling relations. Repeat it with the same one.",
            " and ".join(others),
            runs[0].id,
        )
    on_scale = [run.id for run in runs if run.provenance.get("richness_scale") == "redmapper"]
    add_physics(
        table,
        runs[0].cosmology if runs else Cosmology(),
        read_settings(catalog),
        redmapper_richness=np.isin(np.ma.filled(table["run_id"], 0), on_scale),
    )


def add_photometry(catalog: Database, record: Run, table: "Table", key: str, prefix: str) -> None:
    """Append every magnitude and error of the galaxies whose ids are in the column `key`.

    They are those of the run's survey or, if the table has the column `survey`, of each row's.
    """
    from astropy.table import MaskedColumn

    ids = np.array(table[key].tolist(), object)
    surveys = np.array(table["survey"].tolist() if "survey" in table.colnames else record.survey)
    found: dict[str, np.ndarray] = {}
    for survey in all_surveys(catalog).values():
        if not np.any(is_its := surveys == survey.name):
            continue
        rows = np.broadcast_to(is_its, len(ids))
        names = [name for name in survey.columns if name.startswith("mag_")]
        for name, values in read_by_id(catalog, survey.name, ids[rows].tolist(), names).items():
            found.setdefault(name, np.full(len(ids), np.nan))[rows] = values
    for name, values in found.items():
        table[prefix + name] = MaskedColumn(values, mask=np.isnan(values), fill_value=np.nan)
    describe(table, photometry_meanings(found, prefix))


def _add_listed_columns(catalog: Database, table: "Table") -> None:
    """Append the other columns of the candidates' list, and those of the matched known clusters."""
    extras = candidate_extras(catalog)
    own = [extras.get(key, {}) for key in table["candidate_id"].tolist()]
    _add_columns(table, own, "", "{}, as imported with the candidate")
    run_ids = table["run_id"].tolist()
    matched = {run_id: known.matched_columns(catalog, run_id) for run_id in set(run_ids)}
    keys = zip(run_ids, table["number"].tolist(), strict=True)
    theirs = [matched[run_id].get(number, {}) for run_id, number in keys]
    _add_columns(table, theirs, "match_", "{} of the matched cluster, as in its catalog")


def _add_columns(table: "Table", rows: list[dict[str, Any]], prefix: str, meaning: str) -> None:
    """A column whose name is taken gets `input_` in front."""
    # FITS does not tell upper from lower case.
    taken = {name.lower() for name in table.colnames}
    for name in dict.fromkeys(name for row in rows for name in row):
        label = name
        while not label or (prefix + label).lower() in taken:
            label = f"input_{label}"
        taken.add((prefix + label).lower())
        column = _as_column([row.get(name) for row in rows])
        column.description = meaning.format(name)
        table.add_column(column, name=prefix + label, copy=False)


def _as_column(values: list[Any]) -> "Column":
    """JSON values as a column. What no number type holds exactly becomes text."""
    from astropy.table import MaskedColumn

    kinds = set(map(type, values))
    limit = 2**53 if float in kinds else 2**63
    too_long = int in kinds and any(type(v) is int and abs(v) >= limit for v in values)
    if too_long or kinds & {list, dict}:
        values = [v if v is None or type(v) is str else to_json(v) for v in values]
    objects = np.array(values, object)
    if kinds & {str, list, dict} and max(len(v) for v in values if type(v) is str) > _LONG_TEXT:
        # One long remark must not set the width of every row.
        return MaskedColumn(objects, mask=[v is None for v in values], fill_value="")
    return to_column(objects)


def read_memberships(
    run: int | None = None, *, candidate: str | None = None, db: CatalogPath = None
) -> "Table":
    """The view `memberships` of a run, or of one of its candidates."""
    order = "number, probability DESC, galaxy"
    return _read("memberships", order, run, db, candidate=candidate)[1]


def read_densities(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """The table `densities` of a run."""
    return _read("densities", "sample, z_min", run, db)[1]


def _read(
    source: str, order: str, run: int | None, db: CatalogPath, **equal: Any
) -> tuple[Run, "Table"]:
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        table = queries.rows_of_run(catalog, source, record.id, order, **equal)
    table.meta.update(run=record.id, method=record.method, survey=record.survey)
    return record, table


def miscentering_of(run: Run, results: "Table") -> Miscentering | None:
    """From the confirmed candidates that have a centre; None if they are too few."""
    if run.kind.null_sample != "randoms":
        return None
    confirmed = texts(results, "status") == "confirmed"
    scale = run.cosmology.kpc_per_arcmin(numbers(results, "z_best"))
    return fit_miscentering(
        np.where(confirmed, numbers(results, "center_offset_kpc"), np.nan),
        numbers(results, "position_err_arcsec") / 60 * scale,
    )
