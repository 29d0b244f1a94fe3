"""The fingerprint of what a run, a trained model or a cached fit rests on, and its one check.

A fingerprint is made from the catalog's rows as they are, and not from the history of its
imports. It has these parts:

- `galaxies`, `filters` and `maps`: the survey. Cached fits last as long as these do.
- `known_redshifts` and `spectra`: the candidates that have a `z_known`, and the spectra.
- `candidates`: their names and places, for a run that lists them.
- `columns`, `photo_z_model` and `last_import`, which say how it was taken and are not compared.

Runs and models of an earlier release lack the parts that were not kept then.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import blocks, imports
from astroclust.catalog.rows import insert_row, to_columns
from astroclust.catalog.runs import Run
from astroclust.catalog.surveys import SurveyRecord, all_surveys
from astroclust.errors import AstroclustError
from astroclust.hashing import hash_of

Fingerprint = dict[str, Any]

_IN_WORDS = {
    "galaxies": "galaxies of {}",
    "filters": "filters of {}",
    "maps": "maps of {}",
    "candidates": "candidates",
    "known_redshifts": "candidates' redshifts",
    "spectra": "spectra",
}
#: The rows behind each part that is not the survey's, as far as the import :last.
_ROWS = {
    "candidates": "SELECT name, ra, dec, position_err_arcsec FROM candidates ORDER BY id",
    "known_redshifts": "SELECT ra, dec, z_known FROM candidates "
    "WHERE z_known IS NOT NULL AND import_id <= :last ORDER BY id",
    # A later import that corrects a spectrum changes what was known.
    "spectra": "SELECT ra, dec, z_spec, z_spec_err FROM spectra WHERE import_id <= :last "
    "OR import_id IN (SELECT id FROM imports WHERE rows_updated) ORDER BY id",
}
_ALL_IMPORTS = 2**63 - 1


def fingerprint(db: Database, survey: SurveyRecord, *, lists_candidates: bool) -> Fingerprint:
    """What something that is derived from this survey now would rest on."""
    parts = ["known_redshifts", "spectra"] if survey.kind == "photometry" else []
    parts += ["candidates"] if lists_candidates else []
    return {
        **survey.fingerprint,
        **{part: _hash(db, part, _ALL_IMPORTS) for part in parts},
        "columns": list(survey.columns),
        "photo_z_model": survey.photo_z_model,
        "last_import": db.execute("SELECT max(id) FROM imports").fetchone()[0],
    }


def changes(db: Database, survey: str, then: Fingerprint, last: int = _ALL_IMPORTS) -> list[str]:
    """The parts of a fingerprint that no longer hold, but for what imports after `last` add."""
    now = all_surveys(db)[survey].fingerprint
    now |= {part: _hash(db, part, last) for part in _ROWS if part in then}
    return [part for part in now if now[part] != then.get(part, now[part])]


def _hash(db: Database, part: str, last: int) -> str:
    return hash_of(to_columns(db.execute(_ROWS[part], {"last": last}), text=["name"]))


def _in_words(parts: Iterable[str], survey: str) -> str:
    return " and the ".join(_IN_WORDS[part].format(survey) for part in parts)


def survey_as_seen(db: Database, run: Run) -> SurveyRecord:
    """A run's survey without the photo-z of a later `train`. Refuses one that has changed."""
    survey = all_surveys(db)[run.survey]
    then = {part: run.fingerprint[part] for part in survey.fingerprint}
    if changed := changes(db, run.survey, then):
        raise AstroclustError(
            f"The {_in_words(changed, run.survey)} have changed since run {run.id}, so its "
            f"measurements cannot be repeated. Run `astroclust {run.command}` again."
        )
    columns = tuple(run.fingerprint["columns"])
    return replace(survey, columns=columns, photo_z_model=run.fingerprint.get("photo_z_model"))


def require_unchanged(db: Database, survey: SurveyRecord) -> None:
    """Refuse to store what was derived from a survey that has changed since it was read."""
    if survey.name not in all_surveys(db) or changes(db, survey.name, survey.fingerprint):
        raise AstroclustError(
            f"Another command changed the galaxies of {survey.name} meanwhile. "
            "Nothing was written; run this one again."
        )


def later_inputs(db: Database, run: Run) -> list[str]:
    """Sentences on what has changed since the run; nothing if the run is current."""
    changed = changes(db, run.survey, run.fingerprint)
    if not changed and "last_import" in run.fingerprint:
        return []
    last = max((given["id"] for given in run.inputs), default=0)
    with_candidates = run.kind.lists_candidates or "known_redshifts" in changed
    inputs = imports.input_hashes(db, run.survey, candidates=with_candidates)
    later = _named(given for given in inputs if given["id"] > last)
    standing = imports.standing(db)
    removed = _named(given for given in run.inputs if given["id"] not in standing)
    causes = [f"the removal of {removed}"] if removed else []
    causes += [f"the import of {later}"] if later else []
    if changed and not causes:
        causes = [f"a change to the {_in_words(changed, run.survey)}"]
    if not causes:
        return []
    return [
        f"Run {run.id} is stale: it was measured before {' and '.join(causes)}. "
        f"Run `astroclust {run.command}` again."
    ]


def _named(inputs: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(dict.fromkeys(f"{given['source']} ({given['kind']})" for given in inputs))


def withdraw_outdated_models(db: Database) -> list[str]:
    """Within a transaction, withdraw each model whose inputs have changed, with its photo-z.

    Further redshifts do not make a model wrong, so it outlasts their import. Gives sentences.
    """
    blocks.catch_up(db)
    notes = {}
    for model in list(db.query("SELECT * FROM models WHERE withdrawn_at IS NULL")):
        then, survey = json.loads(model["fingerprint"]), model["survey"]
        last = then["last_import"] or 0
        if changed := changes(db, survey, then, last):
            db.execute(
                "UPDATE models SET withdrawn_at = strftime('%Y-%m-%dT%H:%M:%SZ') WHERE id = ?",
                [model["id"]],
            )
            notes[survey] = (
                f"The {_in_words(changed, survey)} have changed since `train`, so its model is "
                "withdrawn with its photo-z. Run `astroclust train` again."
            )
    for survey in notes:
        # A model that still stands is a later one, whose photo-z took the place of these.
        if db.table("models").count_where("survey = ? AND withdrawn_at IS NULL", [survey]):
            continue
        for table in ("galaxies", "replaced_galaxies"):
            db.execute(
                f"UPDATE {table} SET z_phot = NULL, z_phot_err = NULL, z_phot_trained = NULL "
                "WHERE survey = ? AND z_phot = z_phot_trained",
                [survey],
            )
    blocks.catch_up(db)
    return list(notes.values())


def add_model(db: Database, survey: str, method: str, model: Mapping[str, Any]) -> int:
    """Within a transaction, store what `train` has fitted to the catalog as it is now."""
    blocks.catch_up(db)
    rests_on = fingerprint(db, all_surveys(db)[survey], lists_candidates=False)
    row = {"survey": survey, "method": method, "model": model, "fingerprint": rests_on}
    return insert_row(db, "models", row)
