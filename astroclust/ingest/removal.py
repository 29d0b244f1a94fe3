"""Removing an import or a survey. Runs that rested on it stay, and become stale.

Each function works inside the caller's transaction, and gives sentences on what it did.
"""

import shlex
from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import (
    imports,
    partitions,
    replaced,
    runs,
    sky_maps,
    staleness,
    surveys,
)
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.spectra import match_spectra


def remove_import(db: Database, number: int) -> list[str]:
    """Delete the rows that an import added, and restore the values that it replaced."""
    standing = imports.standing(db)
    if number not in standing:
        raise UsageError(f"There is no import {number}; `astroclust imports` lists them.")
    record = standing[number]
    if record["kind"] in sky_maps.KINDS:
        imports.mark_removed(db, number)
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
    imports.mark_removed(db, number)
    return notes + _outdated(db, {number})


def remove_survey(db: Database, name: str) -> list[str]:
    """Remove a survey with all its imports."""
    names = {record["survey"] for record in imports.standing(db).values()}
    stored = {key: value for key, value in surveys.all_surveys(db).items() if key in names}
    if name.lower() not in stored:
        listed = ", ".join(stored) or "none"
        raise UsageError(f"There is no survey {name!r}; the catalog has {listed}.")
    return _remove_survey(db, stored[name.lower()])


def _remove_survey(db: Database, survey: surveys.SurveyRecord) -> list[str]:
    numbers = {n for n, record in imports.standing(db).items() if record["survey"] == survey.name}
    imports.empty_survey(db, survey.name)
    for number in numbers:
        imports.mark_removed(db, number)
    said = f"Removed the survey {survey.name}, with its {survey.n_galaxies:,} galaxies."
    return [said, *_outdated(db, numbers)]


def _take_back(db: Database, record: Mapping[str, Any]) -> list[str]:
    number, name = record["id"], record["survey"]
    table = "galaxies" if name else record["kind"]
    _require_reversible(db, record, table)
    deleted, restored = imports.take_back(db, table, number)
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
    if later := imports.later_overlapping(db, record):
        raise AstroclustError(
            f"Import {number} cannot be removed yet, because later imports may have changed or "
            f"repeated its rows. First remove import {', then '.join(map(str, later))}, and "
            "afterwards import again what you want to keep."
        )
    if table != "spectra" and record["rows_updated"] and not replaced.any_kept(db, table, number):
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
