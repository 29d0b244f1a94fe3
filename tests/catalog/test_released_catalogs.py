"""Catalogs that earlier releases wrote (scripts/write_released_catalog.py) open whole."""

import lzma
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

import pytest

RELEASES = sorted((Path(__file__).parent / "released").glob("*.db.xz"))
#: What the manual of the first release describes. The other tables stand behind the views.
DOCUMENTED = (
    *("results", "memberships", "candidates", "galaxies", "spectra", "runs", "imports", "surveys"),
    *("models", "peaks", "curves", "calibrations", "randoms", "densities", "decisions"),
    *("known_catalogs", "known_clusters", "detections", "reviews"),
)


def read(db, table, columns="*"):
    # An unconfirmed peak no longer gives z_best. What was measured there is in `detections`.
    where = "WHERE computed_status != 'unconfirmed' AND peak = 1" if table == "results" else ""
    with closing(sqlite3.connect(db)) as connection:
        cursor = connection.execute(f"SELECT {columns} FROM {table} {where}")
        return ", ".join(f'"{column[0]}"' for column in cursor.description), Counter(cursor)


@pytest.fixture(params=RELEASES, ids=lambda file: file.name.partition(".")[0])
def released(request, cli):
    cli.db.write_bytes(lzma.decompress(request.param.read_bytes()))
    return cli


def test_every_value_is_kept(released):
    before = {table: read(released.db, table) for table in DOCUMENTED}
    assert [run["command"] for run in released.json("runs")] == ["cluster", "search", "virgo"]
    for table, (columns, rows) in before.items():
        assert rows, table
        assert read(released.db, table, columns)[1] == rows, table
    assert released.value("PRAGMA integrity_check") == "ok"
    assert not released.rows("PRAGMA foreign_key_check")


@pytest.mark.parametrize("run", [1, 2, 3])
def test_each_run_exports_and_reports(released, run):
    released("export", "--run", run, "--out", "run.csv")
    released("report", "--run", run, "--out", "report")
    name = released.value("SELECT candidate FROM results WHERE run_id = ? LIMIT 1", run)
    assert name in (released.folder / "run.csv").read_text("utf-8")
    assert list((released.folder / "report").rglob("*.html"))


def test_work_goes_on_with_its_model_and_decisions(released):
    verdicts = "SELECT candidate, votes FROM results WHERE run_id = ? AND votes IS NOT NULL"
    assert not any(run["stale"] for run in released.json("runs"))
    released("cluster", "--workers", 1)
    assert released.value("SELECT model_id FROM runs WHERE id = 4") == 1
    assert released.rows(verdicts, 4) == released.rows(verdicts, 1) != []
    shifts = released.rows(
        "SELECT abs(new.z_phot - old.z_phot) / old.z_phot_err AS shift, "
        "abs(new.z_phot - old.z_spec) / (1 + old.z_spec) AS miss FROM detections AS new "
        "JOIN detections AS old USING (candidate) "
        "WHERE new.run_id = 4 AND old.run_id = 1 AND old.status = 'confirmed'"
    )
    # The releases had another filter, so the two agree only within the errors.
    assert median(row["shift"] for row in shifts) < 1
    assert median(row["miss"] for row in shifts) < 0.01
