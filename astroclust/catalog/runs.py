"""Runs, and the rows that belong to them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, insert_row, to_columns, update_columns
from astroclust.columns import Columns, ReadColumns
from astroclust.errors import AstroclustError, UsageError
from astroclust.run_kinds import RUN_KINDS, RunKind
from astroclust.sky.cosmology import Cosmology


@dataclass(frozen=True, kw_only=True)
class Run:
    """A row of the table `runs`, with its JSON read."""

    id: int
    command: str
    method: str
    parameters: dict[str, Any]
    survey: str
    survey_revision: str
    model_id: int | None
    provenance: dict[str, Any]
    seed: int
    h0: float
    omega_m: float
    cosmology_name: str | None
    versions: dict[str, str]
    inputs: list[dict[str, Any]]
    #: See staleness.py.
    fingerprint: dict[str, Any]
    rule: str | None
    max_p_false: float | None
    wanted_purity: float | None
    prior_purity: float | None
    created_at: str

    @property
    def kind(self) -> RunKind:
        return RUN_KINDS[self.command]

    @property
    def cosmology(self) -> Cosmology:
        return Cosmology(self.h0, self.omega_m, name=self.cosmology_name)


def find_run(db: Database, run_id: int | None = None) -> Run:
    """The run of this number, by default the latest."""
    ids = [row[0] for row in db.execute("SELECT id FROM runs ORDER BY id")]
    if not ids:
        raise AstroclustError("The catalog has no run yet. Make one with `astroclust cluster`.")
    if run_id is not None and run_id not in ids:
        raise UsageError(f"There is no run {run_id}; `astroclust runs` lists them.")
    row = db.table("runs").get(ids[-1] if run_id is None else run_id)
    for key in ("parameters", "provenance", "versions", "inputs", "fingerprint"):
        row[key] = json.loads(row[key])
    return Run(**{field.name: row[field.name] for field in fields(Run)})


def add_run(db: Database, record: Mapping[str, Any]) -> Run:
    return find_run(db, insert_row(db, "runs", record))


def add_rows(db: Database, run_id: int, tables: Mapping[str, ReadColumns]) -> None:
    """Add a run's rows to each of the named tables. A column of NaN needs no writing."""
    for table, columns in tables.items():
        if known := {name: values for name, values in columns.items() if _any_known(values)}:
            insert_columns(db, table, {"run_id": run_id, **known})


def _any_known(values: np.ndarray) -> bool:
    return np.asarray(values).dtype.kind != "f" or not np.isnan(values).all()


def all_runs(db: Database) -> list[Run]:
    return [find_run(db, run_id) for (run_id,) in db.execute("SELECT id FROM runs").fetchall()]


def remove_run(db: Database, run_id: int) -> None:
    db.execute("DELETE FROM runs WHERE id = ?", [run_id])


def read_rows(db: Database, table: str, run_id: int, names: list[str]) -> dict[str, np.ndarray]:
    """Columns of a run's detections, peaks, members or randoms, by rising `number`."""
    sql = f"SELECT {', '.join(names)} FROM {table} WHERE run_id = ? ORDER BY number"
    return to_columns(db.execute(sql, [run_id]), text=["candidate", "status", "galaxy"])


def read_members(db: Database, run_id: int) -> dict[str, np.ndarray]:
    """The `number` and `galaxy` of the members as computed, whatever review has chosen."""
    sql = "SELECT number, galaxy FROM members WHERE run_id = ? AND peak = 1 AND is_member"
    return to_columns(db.execute(sql, [run_id]), text=["galaxy"])


def update_detections(db: Database, run_id: int, number: np.ndarray, values: ReadColumns) -> None:
    update_columns(db, "detections", {"run_id": run_id, "number": number}, values)


def update_peaks(db: Database, run_id: int, peaks: ReadColumns, values: ReadColumns) -> None:
    keys = {"run_id": run_id, "number": peaks["number"], "peak": peaks["peak"]}
    update_columns(db, "peaks", keys, values)


def replace_calibration(db: Database, run_id: int, record: Mapping[str, Any]) -> None:
    db.execute("DELETE FROM calibrations WHERE run_id = ?", [run_id])
    insert_row(db, "calibrations", {"run_id": run_id, **record})


def update_calibration(db: Database, run_id: int, values: Mapping[str, Any]) -> None:
    update_columns(db, "calibrations", {"run_id": [run_id]}, values)


def update_run(db: Database, run_id: int, values: Mapping[str, Any]) -> None:
    update_columns(db, "runs", {"id": [run_id]}, values)


def chosen_runs(db: Database, run_id: int | None = None) -> list[Run]:
    """The runs that a command works on. Unless that is exactly one, it reads the view `clusters`.

    With no `run_id`, they are those that the view takes, photometry first and the latest first.
    A latest run that is not on the candidates, such as a search, is taken by itself.
    """
    if run_id is None and not db.table("runs").count and db.table("candidates").count:
        return []
    run = find_run(db, run_id)
    on_candidates = (
        "SELECT 1 FROM identified_detections WHERE run_id = ?1 AND candidate_id "
        "AND ?1 IN (SELECT id FROM current_runs)"
    )
    if run_id is not None or not db.execute(on_candidates, [run.id]).fetchone():
        return [run]
    if db.execute("SELECT count(*) FROM current_runs").fetchone() == (1,):
        return [run]
    pairs = db.execute("SELECT DISTINCT run_id, dynamics_run_id FROM clusters")
    taken = [find_run(db, each) for each in {each for pair in pairs for each in pair} - {None}]
    return sorted(taken, key=lambda run: (run.kind.uses_velocities, -run.id))


def read_null_summary(db: Database, run: Run) -> dict[str, Any] | None:
    """The run's row of `calibrations` or `shuffles`; None if it has no p_false yet."""
    table = "shuffles" if run.kind.null_sample == "shuffled" else "calibrations"
    return next(iter(db.table(table).rows_where("run_id = ?", [run.id])), None)


def read_null_sample(db: Database, run: Run, names: list[str]) -> Columns:
    """Columns of the run's `randoms` or `shuffled_detections`."""
    table = "shuffled_detections" if run.kind.null_sample == "shuffled" else "randoms"
    return read_rows(db, table, run.id, names)


def injection_set(db: Database, run_id: int) -> dict[str, Any] | None:
    return next(iter(db.table("injection_sets").rows_where("run_id = ?", [run_id])), None)


def replace_injections(
    db: Database, run_id: int, record: Mapping[str, Any], tables: Mapping[str, ReadColumns]
) -> None:
    db.execute("DELETE FROM injection_sets WHERE run_id = ?", [run_id])
    insert_row(db, "injection_sets", {"run_id": run_id, **record})
    add_rows(db, run_id, tables)


def read_searched_sky(db: Database, run_id: int) -> Columns:
    sql = "SELECT pixel, covered, z_complete FROM searched_sky WHERE run_id = ? ORDER BY pixel"
    return to_columns(db.execute(sql, [run_id]), text=["covered"])


def replace_selection(
    db: Database, run_id: int, number: Any, verdicts: ReadColumns, selection: ReadColumns
) -> None:
    update_columns(db, "injections", {"run_id": run_id, "number": number}, verdicts)
    db.execute("DELETE FROM completeness WHERE run_id = ?", [run_id])
    add_rows(db, run_id, {"completeness": selection})
