"""Listing the imports, and removing an import or a survey. Runs that rested on it become stale."""

import shlex
from collections.abc import Mapping
from typing import Any

from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import imports as history
from astroclust.catalog import partitions, queries, runs, sky_maps, staleness, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.engine.reviewed.standing import refresh_all_runs
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.spectra import match_spectra


def imports(*, db: CatalogPath = None) -> Table:
    """List what has been imported or fetched.

    Returns
    -------
    astropy.table.Table
        One row for each import that has not been removed, the earliest first.
    """
    with open_catalog(db) as catalog:
        return queries.list_imports(catalog)


def remove_import(number: int, *, db: CatalogPath = None) -> list[str]:
    """Take an import back: delete the rows it added, and restore the values it replaced.

    Parameters
    ----------
    number
        The import's `id`, as `imports` lists it.

    Returns
    -------
    list of str
        Sentences on what was done, and on the runs that are now stale.

    Raises
    ------
    AstroclustError
        If the earlier state cannot be restored exactly. Nothing is changed then.
    """
    with open_catalog(db) as catalog, writing(catalog):
        notes = _remove_import(catalog, number)
        if history.kind_of(catalog, number) == "candidates":
            refresh_all_runs(catalog)
        return notes


def remove_survey(name: str, *, db: CatalogPath = None) -> list[str]:
    """Remove a survey with all its imports. The files of a registered one are left alone.

    Returns
    -------
    list of str
        Sentences on what was done, and on the runs that are now stale.
    """
    with open_catalog(db) as catalog, writing(catalog):
        names = {record["survey"] for record in history.standing(catalog).values()}
        stored = {key: value for key, value in surveys.all_surveys(catalog).items() if key in names}
        if name.lower() not in stored:
            listed = ", ".join(stored) or "none"
            raise UsageError(f"There is no survey {name!r}; the catalog has {listed}.")
        return _remove_survey(catalog, stored[name.lower()])


def _remove_import(db: Database, number: int) -> list[str]:
    standing = history.standing(db)
    if number not in standing:
        raise UsageError(f"There is no import {number}; `astroclust imports` lists them.")
    record = standing[number]
    if record["kind"] in sky_maps.KINDS:
        history.mark_removed(db, number)
        return [f"Removed import {number} ({record['source']}).", *_outdated(db, {number})]
    survey = surveys.all_surveys(db).get(record["survey"])
    of_galaxies = [other for other in standing.values() if other["kind"] not in sky_maps.KINDS]
    if survey and sum(other["survey"] == survey.name for other in of_galaxies) == 1:
        return _remove_survey(db, survey)
    if survey and survey.is_registered:
        if partitions.registration(db, survey.name)["id"] == number:
            raise AstroclustError(
                f"Import {number} replaced an earlier registration of {survey.name}. Import "
                f"the folder that you want again, or use {_removing(survey.name)}."
            )
        notes = [f"Removed import {number}, which a later registration had replaced."]
    else:
        notes = _take_back(db, record)
    history.mark_removed(db, number)
    return notes + _outdated(db, {number})


def _remove_survey(db: Database, survey: surveys.SurveyRecord) -> list[str]:
    numbers = {n for n, record in history.standing(db).items() if record["survey"] == survey.name}
    history.empty_survey(db, survey.name)
    for number in numbers:
        history.mark_removed(db, number)
    said = f"Removed the survey {survey.name}, with its {survey.n_galaxies:,} galaxies."
    return [said, *_outdated(db, numbers)]


def _take_back(db: Database, record: Mapping[str, Any]) -> list[str]:
    number, name = record["id"], record["survey"]
    table = "galaxies" if name else record["kind"]
    _require_reversible(db, record, table)
    deleted, restored = history.take_back(db, table, number)
    notes = [
        f"Removed import {number} ({record['source']}): deleted {deleted:,} {table}"
        + (f", and restored the earlier values of {restored:,}." if restored else ".")
    ]
    for survey in surveys.all_surveys(db).values():
        if survey.kind == "photometry" and (survey.name == name or table == "spectra"):
            match_spectra(db, survey.name)
    return notes


def _require_reversible(db: Database, record: Mapping[str, Any], table: str) -> None:
    number, name = record["id"], record["survey"]
    if later := history.later_overlapping(db, record):
        raise AstroclustError(
            f"Import {number} cannot be removed yet, because later imports may have changed or "
            f"repeated its rows. First remove import {', then '.join(map(str, later))}, and "
            "afterwards import again what you want to keep."
        )
    if (
        table != "spectra"
        and record["rows_updated"]
        and not history.any_replaced(db, table, number)
    ):
        cure = f"use {_removing(name)}" if name else "start a new catalog with --db"
        raise AstroclustError(
            f"Import {number} replaced stored values, and the version of astroclust that made it "
            f"did not keep them. Import the right values over them, or {cure}."
        )


def _removing(survey: str) -> str:
    return f"`astroclust imports --remove-survey {shlex.quote(survey)}`"


def _outdated(db: Database, removed: set[int]) -> list[str]:
    """Withdraw the models that rested on removed imports, and name the runs that did."""
    notes = staleness.withdraw_outdated_models(db)
    stale = [
        str(run.id)
        for run in runs.all_runs(db)
        if removed & {given["id"] for given in run.inputs} and staleness.later_inputs(db, run)
    ]
    if stale:
        notes.append(f"These runs rested on it, and are kept but stale: {', '.join(stale)}.")
    return notes
