import io
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest
from astropy.table import Table, vstack

import astroclust
from astroclust.catalog.checkpoints import open_checkpoints
from conftest import Cli
from scale_tools import Watched, has_ended, install_watched, jobs, run_rows, wait_until, write_hats

TILES = 8


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """Four tiles that meet at RA 0 and four that meet at the pole, with a run in one process."""
    cli = Cli(tmp_path_factory.mktemp("reference"))
    options = {"area_deg2": 0.25, "depth": "single", "clusters_per_deg2": 30, "seed": 3}
    skies = [astroclust.simulate_sky(center=center, **options) for center in ((0, 0), (0, 90))]
    skies[1].galaxies["id"] += 10**7
    cli.galaxies = vstack([sky.galaxies for sky in skies])
    places = [sky.random_positions(40, seed=seed) for seed, sky in enumerate(skies)]
    places.append(Table({"name": ["origin", "pole"], "ra": [0.0, 0.0], "dec": [0.0, 90.0]}))
    astroclust.import_galaxies(cli.galaxies, survey="sdss", db=cli.db)
    astroclust.import_candidates(vstack(places), db=cli.db)
    astroclust.import_spectra(vstack([sky.spectra for sky in skies]), db=cli.db)
    cli.without_runs = cli.db.read_bytes()
    astroclust.cluster(method=Watched(), workers=1, db=cli.db)
    cli.clustered = run_rows(cli, 1)
    astroclust.calibrate(method=Watched(), randoms=100, workers=1, db=cli.db)
    cli.calibrated = run_rows(cli, 1)
    return cli


@pytest.fixture
def method(cli, reference):
    cli.db.write_bytes(reference.without_runs)
    return install_watched(cli)


def unfinished(cli):
    return sorted(cli.folder.glob("astroclust.db-unfinished-*[0-9a-f]"))


@contextmanager
def held(cli, *arguments, free, until):
    """A command in mid-run: `free` jobs may finish, and `until` have begun."""
    (cli.folder / "jobs").unlink(missing_ok=True)
    cli.write("hold", str(free))
    with cli.start(*arguments, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: len(jobs(cli.folder)) >= until or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process
        finally:
            process.kill()
            (cli.folder / "hold").unlink(missing_ok=True)


def finish(cli, process):
    (cli.folder / "hold").unlink()
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 0, messages


def test_members_come_from_every_tile_that_meets_at_a_point(cli, method, reference):
    # Spectra would add members of their own.
    cli.rows("DELETE FROM spectra")
    astroclust.cluster(method=Watched(), workers=1, db=cli.db)
    query = "SELECT count(*) FROM memberships WHERE candidate = ?"
    for name, dec in (("origin", 0), ("pole", 90)):
        field = astroclust.Field(dict(reference.galaxies.columns), ra=0, dec=dec)
        assert cli.value(query, name) == np.sum(Watched().membership(field) >= 0.05) > 5


def test_local_cores_give_the_same_rows_though_a_worker_is_killed(cli, method, reference):
    cli.write("slow", "")
    with held(cli, "cluster", *method, "--workers", 2, free=1, until=3) as process:
        worker, _ = set(jobs(cli.folder)) - {process.pid}
        os.kill(worker, signal.SIGKILL)
        # The jobs of both workers begin again, in new processes.
        wait_until(lambda: len(jobs(cli.folder)) == 5)
        finish(cli, process)
    assert len(jobs(cli.folder)) == TILES + 2
    assert jobs(cli.folder).count(process.pid) == 1
    assert run_rows(cli, 1) == reference.clustered


def test_a_killed_run_is_not_seen_takes_its_workers_along_and_resumes(cli, method, reference):
    cli.write("slow", "")
    with held(cli, "cluster", *method, "--workers", 2, free=3, until=5) as process:
        process.kill()
        one, other = set(jobs(cli.folder)) - {process.pid}
        wait_until(lambda: has_ended(one) and has_ended(other), seconds=10)
    assert cli.value("SELECT count(*) FROM runs") == cli.value("SELECT count(*) FROM results") == 0
    messages = cli("cluster", *method, "--workers", 1).stderr
    [kept] = re.findall("resuming with ([1-3]) of 8", messages)
    assert len(jobs(cli.folder)) == 5 + TILES - int(kept)
    assert run_rows(cli, 1) == reference.clustered

    calibrate = ("calibrate", "--randoms", 100, "--workers", 1)
    with held(cli, *calibrate, free=2, until=3) as process:
        process.send_signal(signal.SIGINT)
        assert "The same command resumes" in process.communicate(timeout=60)[1]
    assert run_rows(cli, 1) == reference.clustered
    assert "resuming with 2 of 8" in cli(*calibrate).stderr
    assert run_rows(cli, 1) == reference.calibrated
    assert not list(cli.folder.glob("astroclust.db-*"))


def test_ctrl_c_stops_the_workers_quietly(cli, method):
    cli.write("slow", "")
    with held(cli, "cluster", *method, "--workers", 2, free=1, until=3) as process:
        for pid in set(jobs(cli.folder)):
            os.kill(pid, signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
        assert all(map(has_ended, jobs(cli.folder)))
    assert "The same command resumes" in messages
    assert not re.search("Traceback|Warning", messages), messages
    assert cli.value("SELECT count(*) FROM runs") == 0


def interrupt(db, **options):
    def stop(title, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        astroclust.cluster(**{"method": Watched()} | options, workers=1, db=db, progress=stop)


def test_finished_tiles_serve_only_the_same_run(cli, method, monkeypatch):
    spectrum = Table({"ra": [0.01], "dec": [0.0], "z_spec": [0.3]})
    for count, options in enumerate(
        [{}, {"seed": 1}, {"cosmology": astroclust.Cosmology(68)}, {"method": Watched("", 0.4)}], 1
    ):
        interrupt(cli.db, **options)
        assert len(unfinished(cli)) == count
    interrupt(cli.db)
    assert len(unfinished(cli)) == 4
    astroclust.import_spectra(spectrum, db=cli.db)
    interrupt(cli.db)
    astroclust.import_galaxies(spectrum, db=cli.db)
    interrupt(cli.db)
    edited = cli.folder / "site" / "scale_tools.py"
    edited.write_text(edited.read_text() + "# mended\n")
    monkeypatch.setattr(sys.modules["scale_tools"], "__file__", str(edited))
    interrupt(cli.db)
    assert len(unfinished(cli)) == 7


def test_the_tiles_of_an_abandoned_run_go_after_a_week(cli, method):
    interrupt(cli.db)
    [abandoned] = unfinished(cli)
    interrupt(cli.db, seed=1)
    [recent] = set(unfinished(cli)) - {abandoned}
    journal, own = (
        cli.folder / cli.write(abandoned.name + end, "") for end in ("-journal", ".txt")
    )
    for file, days in ((abandoned, 8), (journal, 8), (own, 8), (recent, 6)):
        os.utime(file, (0, file.stat().st_mtime - days * 86_400))
    cli("status")
    assert set(cli.folder.glob("astroclust.db-*")) == {recent, own}


def test_a_changed_candidate_is_measured_again(cli, method):
    interrupt(cli.db)
    cli.rows("UPDATE candidates SET position_err_arcsec = 7")
    astroclust.cluster(method=Watched(), workers=1, db=cli.db)
    assert cli.value("SELECT min(coalesce(position_err_arcsec, 0)) FROM detections") == 7


def test_checkpoints_keep_values_exactly_and_are_not_shared(tmp_path):
    columns = {"x": np.array([0.1, np.nan]), "text": np.array(["é\0", None], object)}
    columns["blob"] = np.array([b"\0\xff\0", b"\0\0\0"], "V3")
    with open_checkpoints(tmp_path / "kept") as kept:
        kept.save("job", {"table": columns})
        np.testing.assert_equal(kept.load("job"), {"table": columns})
        with open_checkpoints(tmp_path / "kept") as rival:
            assert not rival.keys()
        assert (tmp_path / "kept").exists()
    assert not list(tmp_path.iterdir())


def test_a_pickle_among_the_checkpoints_is_refused(cli, method):
    interrupt(cli.db)
    pickled = io.BytesIO()
    np.savez(pickled, **{"array number": np.array([{}], object)})
    with closing(sqlite3.connect(*unfinished(cli))) as connection, connection:
        connection.execute("UPDATE job_tables SET content = ?", [pickled.getvalue()])
    with pytest.raises(astroclust.AstroclustError, match=r"allow_pickle.*delete it"):
        astroclust.cluster(method=Watched(), workers=1, db=cli.db)
    assert cli.value("SELECT count(*) FROM runs") == 0


@contextmanager
def dask_cluster(cli):
    """A scheduler and two workers on loopback. Gives the address and the three processes."""
    processes, described = [], cli.folder / "scheduler.json"
    env = cli.env | {"DASK_TEMPORARY_DIRECTORY": str(cli.folder)}

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", described]
        processes.append(subprocess.Popen(command, env=env, **quiet))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        wait_until(lambda: described.exists() and described.read_text().endswith("}"))
        yield json.loads(described.read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_rows_though_a_worker_is_killed(cli, method, reference):
    astroclust.register_galaxies(
        write_hats(cli.folder / "hats", reference.galaxies), survey="hats", db=cli.db
    )
    with dask_cluster(cli) as (address, (scheduler, *workers)):
        command = ("cluster", *method, "--scheduler", address)
        with held(cli, *command, "--survey", "hats", free=2, until=4) as process:
            assert set(jobs(cli.folder)) == {worker.pid for worker in workers}
            workers[0].kill()
            finish(cli, process)
        assert run_rows(cli, 1) == reference.clustered
        cli("calibrate", "--randoms", 100, "--scheduler", address)
        assert run_rows(cli, 1) == reference.calibrated
        assert set(jobs(cli.folder)) == {worker.pid for worker in workers}

        with held(cli, *command, "--survey", "sdss", free=2, until=3) as process:
            scheduler.kill()
            messages = process.communicate(timeout=60)[1]
        assert process.returncode == 1
        assert "was lost" in messages
        assert "Traceback" not in messages, messages
    assert cli.value("SELECT count(*) FROM runs") == 1


def test_the_default_method_gives_the_same_rows_everywhere(cli, method):
    astroclust.search(workers=1, db=cli.db)
    astroclust.cluster(workers=1, db=cli.db)
    searched, clustered = run_rows(cli, 1), run_rows(cli, 2)
    assert {row["dec"] > 80 for row in searched["detections"]} == {True, False}
    cli("search", "--workers", 2)
    with dask_cluster(cli) as (address, (_, *workers)):
        with cli.start("search", "--scheduler", address, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda: unfinished(cli))
            workers[0].kill()
            assert process.wait(120) == 0
        cli("cluster", "--scheduler", address)
    assert run_rows(cli, 3) == run_rows(cli, 4) == searched
    assert run_rows(cli, 5) == clustered


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "at least 1"),
        ({"scheduler": " "}, "needs an address"),
        ({"scheduler": "nothing://127.0.0.1"}, "not a scheduler's address"),
    ],
)
def test_wrong_calls_leave_nothing(cli, method, options, cause):
    with pytest.raises(astroclust.UsageError, match=cause):
        astroclust.cluster(method=Watched(), db=cli.db, **options)
    assert not unfinished(cli)


def test_completeness_and_dynamics_resume_and_run_on_dask(cli, method, monkeypatch):
    monkeypatch.syspath_prepend(cli.env["PYTHONPATH"])
    astroclust.cluster(method="watched", workers=1, db=cli.db)
    astroclust.calibrate(randoms=100, workers=1, db=cli.db)
    start = cli.db.read_bytes()
    grid = {"injections": 16, "richness": [20], "redshifts": [0.3]}
    commands = (
        ("completeness --injections 16 --richness 20 --redshifts 0.3", grid, ["injections"]),
        ("dynamics", {}, ["detections", "members"]),
    )

    def taken_back(tables):
        rows = [cli.rows(f"SELECT * FROM {table}") for table in tables]
        cli.db.write_bytes(start)
        return rows

    def kill_after_one_job(name, options):
        script = (
            "import astroclust, os\n"
            "def die(title, done, total):\n"
            "    if done and title in ('Injections', 'Clusters'): os.kill(os.getpid(), 9)\n"
            f"astroclust.{name}(workers=1, progress=die, **{options})"
        )
        status = subprocess.call([sys.executable, "-c", script], cwd=cli.folder, env=cli.env)
        assert status == -signal.SIGKILL

    with dask_cluster(cli) as (address, _):
        for line, options, tables in commands:
            call = getattr(astroclust, line.split()[0])
            before = taken_back(tables)
            kill_after_one_job(call.__name__, options)
            assert "resuming with 1 of" in cli(*line.split(), "--workers", 1).stderr
            assert not unfinished(cli)
            resumed = taken_back(tables)
            call(scheduler=address, db=cli.db, **options)
            assert taken_back(tables) == resumed != before
