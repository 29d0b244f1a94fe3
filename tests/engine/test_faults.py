"""Whatever goes wrong round a command, it says so plainly and leaves nothing half written."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.catalog import database
from astroclust.drafts import scratch_folder
from astroclust.errors import AstroclustError
from scale_tools import Watched, install_watched, jobs, wait_until

PLACE = Table({"ra": [100.0], "dec": [2.0]})


def names(cli):
    return {path.name for path in cli.folder.iterdir()}


@contextmanager
def locked(cli):
    """As by an import too large for SQLite's cache."""
    with closing(sqlite3.connect(cli.db)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def test_a_killed_command_loses_nothing_and_can_be_run_again(cli):
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    command = [sys.executable, script, "6", "import candidates", "physics", "fetch"]
    done = subprocess.run(command, env=cli.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    _, kills, in_a_write, *_ = done.stdout.splitlines()[-1].split()
    assert int(kills) == 6
    assert int(in_a_write) >= 2


def test_a_full_disk_undoes_the_step(filled, sky):
    before = filled.db.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(AstroclustError, match="disk"):
            astroclust.import_galaxies(sky.galaxies[:2000], survey="sdss", db=filled.db)
        with pytest.raises(AstroclustError, match="disk"):
            astroclust.cluster(method=Watched(), workers=1, db=filled.db)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert filled.db.read_bytes() == before
    astroclust.cluster(method=Watched(), workers=1, db=filled.db)
    assert names(filled) == {"astroclust.db"}


@pytest.mark.parametrize("part", ["db", "folder"])
def test_a_read_only_catalog_can_be_read_and_refuses_work_at_once(filled, part):
    # Permissions bind root only once it gives up the capability to override them.
    bound = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if bound and (not shutil.which("setpriv") or subprocess.call([*bound, "true"])):
        pytest.skip("permissions do not bind this user")

    def call(*arguments):
        command = [*bound, sys.executable, "-m", "astroclust", *arguments]
        options = {"cwd": filled.folder, "env": filled.env, "capture_output": True, "text": True}
        return subprocess.run(command, check=False, **options)

    method = install_watched(filled)
    getattr(filled, part).chmod(0o555)
    try:
        assert "candidates" in call("status").stdout
        assert call("cluster", *method).stderr.startswith("Error: astroclust.db is read-only")
    finally:
        getattr(filled, part).chmod(0o755)
    assert not jobs(filled.folder)


def test_commands_that_start_a_catalog_together_all_succeed(cli):
    lists = [cli.write(f"{n}.csv", f"ra,dec\n{100 + n},2\n") for n in range(2)]
    with locked(cli):
        started = [cli.start("import", "candidates", name) for name in lists]
        assert all("Waiting" in process.stderr.readline() for process in started)
    assert [(process.communicate()[1], process.returncode) for process in started] == [("", 0)] * 2
    assert cli.value("SELECT count(*) FROM candidates") == 2


def test_a_reader_gives_up_on_a_long_write(filled, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0)
    with locked(filled), pytest.raises(AstroclustError, match="in use by another command"):
        astroclust.status(db=filled.db)


def test_a_run_lets_others_read_and_write_and_stops_at_ctrl_c(filled):
    method = install_watched(filled)
    filled.write("hold", "0")
    with filled.start("cluster", *method, "--workers", 1) as run:
        wait_until(lambda: jobs(filled.folder))
        astroclust.import_candidates(PLACE, db=filled.db)
        assert astroclust.status(db=filled.db)["runs"] == 0
        run.send_signal(signal.SIGINT)
        assert (run.communicate(), run.returncode) == (("", ""), 130)
    assert names(filled) == {"astroclust.db", "site", "hold", "jobs"}


def test_a_run_deleted_while_it_is_calibrated(filled):
    first, _ = (astroclust.cluster(method=Watched(), workers=1, db=filled.db) for _ in range(2))

    def delete(*_):
        filled.rows("DELETE FROM runs WHERE id = ?", first.meta["run"])

    with pytest.raises(AstroclustError, match="no run 1"):
        astroclust.calibrate(1, randoms=100, method=Watched(), db=filled.db, progress=delete)
    assert filled.value("SELECT count(*) FROM calibrations") == 0


def test_ctrl_c_stops_an_endless_query(filled):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    def is_reading():
        with closing(sqlite3.connect(filled.db, timeout=0)) as connection:
            try:
                connection.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                return True
        return False

    with filled.start("sql", f"{endless}, surveys") as query:
        try:
            wait_until(lambda: sum(is_reading() for _ in range(100)) == 100)
            query.send_signal(signal.SIGINT)
            assert (query.communicate(timeout=30), query.returncode) == (("", ""), 130)
        finally:
            query.kill()


def test_output_that_cannot_be_written(filled):
    filled.env.pop("PYTHONUNBUFFERED", None)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert filled("status", stdout=closed, status=1).stderr == ""
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            [line] = filled("status", stdout=full, status=1).stderr.splitlines()
        assert "No space left" in line


def test_a_terminal_that_is_not_utf8(filled):
    filled.env["PYTHONIOENCODING"] = "ascii"
    assert r"\u03a9" in filled("sql", "SELECT char(937)").stdout
    assert "UTF-8" in filled("sql", os.fsdecode(b"SELECT '\xe9'"), status=1).stderr


@pytest.mark.parametrize("kept", [1, 50, 8192, -4096, -100])
def test_a_truncated_catalog_is_refused_untouched(filled, kept):
    filled.db.write_bytes(before := filled.db.read_bytes()[:kept])
    for call in (astroclust.status, lambda db: astroclust.import_candidates(PLACE, db=db)):
        with pytest.raises(AstroclustError, match=r"damaged|not an astroclust catalog"):
            call(db=filled.db)
    assert filled.db.read_bytes() == before


def test_a_folder_or_an_empty_file_is_no_catalog(cli):
    with pytest.raises(AstroclustError, match="is a folder"):
        astroclust.import_candidates(PLACE, db=cli.folder)
    cli.db.touch()
    with pytest.raises(AstroclustError, match="is empty"):
        astroclust.status(db=cli.db)
    assert astroclust.import_candidates(PLACE, db=cli.db).rows_added == 1


def test_a_stopped_demo_leaves_no_catalog_in_its_own_way(cli, sky, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("astroclust.api.demo.simulate_sky", lambda seed: sky)
    with pytest.raises(KeyboardInterrupt):
        astroclust.demo(db=cli.db, progress=interrupt)
    assert not names(cli)


def test_the_folder_of_a_killed_demo_goes_with_the_next(cli):
    with cli.start("demo", "--db", "demo.db") as demo:
        while not names(cli) and demo.poll() is None:
            time.sleep(0.01)
        demo.kill()
    [left] = names(cli)
    assert left.startswith(".astroclust-")
    assert "exists" in cli("demo", "--db", cli.write("demo.db", ""), status=1).stderr
    assert list(names(cli)) == ["demo.db"]


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "astroclust-mine").mkdir()
    os.utime(tmp_path / "astroclust-mine", (0, 0))
    with scratch_folder() as in_use, scratch_folder() as abandoned:
        os.utime(abandoned, (0, 0))
        with scratch_folder():
            assert Path(in_use).exists()
            assert not Path(abandoned).exists()
    assert [path.name for path in tmp_path.iterdir()] == ["astroclust-mine"]


def test_migrations_apply_from_any_step_or_not_at_all(cli, monkeypatch):
    steps = sorted(database._MIGRATIONS.glob("*.sql"))
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"

    def migrate(chosen):
        with monkeypatch.context() as patch:
            folder = cli.folder / "steps"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for step in chosen:
                shutil.copy(step, folder)
            patch.setattr(database, "_MIGRATIONS", folder)
            # Only a whole schema has the tables that this reads.
            patch.setattr(database, "blocks", Mock(is_behind=lambda db: False))
            with database.open_catalog(cli.db, create=True):
                pass

    migrate(steps)
    whole = cli.rows(schema)
    broken = cli.folder / cli.write("9999_bad.sql", "CREATE TABLE half (x); DROP TABLE absent;")
    for done in range(1, len(steps)):
        cli.db.unlink()
        migrate(steps[:done])
        cli.rows("INSERT INTO surveys (name, kind, n_galaxies) VALUES ('mine', 'photometry', 1)")
        before = cli.db.read_bytes()
        assert cli.rows(schema) != whole
        with pytest.raises(sqlite3.OperationalError, match="absent"):
            migrate([*steps, broken])
        assert cli.db.read_bytes() == before
        assert astroclust.status(db=cli.db)["surveys"][0]["name"] == "mine"
        assert cli.rows(schema) == whole


def test_a_velocity_run_lists_only_the_inputs_that_it_read(filled):
    values = np.random.default_rng(0).normal((187.7, 12.4, 1100), (1, 1, 600), (12, 3))
    astroclust.virgo(Table(values, names=("ra", "dec", "cz")), method=Watched(), db=filled.db)
    inputs = json.loads(filled.value("SELECT inputs FROM runs"))
    assert [given["kind"] for given in inputs] == ["velocities"]
