import gc
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from platformdirs import user_cache_path

import astroclust
from archive_servers import Archives
from forked_commands import Forker
from scale_tools import copy_survey_fit

# A shell ignores Ctrl-C for its background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

#: Addresses of empty loopback archives, so that a stray fetch never reaches a real one.
EMPTY_ARCHIVES = {}


def pytest_configure(config):
    """Of the user's cache, use only the compiled kernels. The workers inherit these settings."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="astroclust-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("astroclust") / "kernels"))
        os.environ["XDG_CACHE_HOME"] = cache.name
        # The tests already use every core, so the libraries' own threads would only compete.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_finish():
    """The libraries and tests are loaded for good, so the collector need not search them again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _forker():
    with closing(Forker()) as Cli.forker:
        yield


@pytest.fixture(scope="session", autouse=True)
def _empty_archives():
    with Archives() as servers, pytest.MonkeyPatch.context() as patch:
        EMPTY_ARCHIVES.update(servers.env)
        if os.environ.get("ASTROCLUST_LIVE") != "1":
            for name, url in servers.env.items():
                patch.setenv(name, url)
        yield


@pytest.fixture(scope="session")
def data():
    """The real survey files, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data are not in ../shared/data")
    return folder


class Cli:
    """The real command, run in a folder of its own on the default catalog there."""

    def __init__(self, folder):
        self.folder = folder
        self.db = folder / "astroclust.db"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("ASTROCLUST_")}
        self.env |= EMPTY_ARCHIVES

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "astroclust", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, text=True, **pipes | options
        )

    def __call__(self, *arguments, status=0, typed=None, **options):
        if typed is None and not options and self.forker.suits(self.env):
            code, stdout, stderr = self.forker.run(list(map(str, arguments)), self.folder, self.env)
        else:
            with self.start(*arguments, **options) as process:
                stdout, stderr = process.communicate(typed)
            code = process.returncode
        assert "Traceback" not in stderr, stderr
        assert code == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def rows(self, query, *values):
        """Rows as dicts, through plain sqlite3."""
        with closing(sqlite3.connect(self.db)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(query, values)]

    def value(self, query, *values):
        [row] = self.rows(query, *values)
        [value] = row.values()
        return value

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return name


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def sky():
    """A small simulated sky across RA 0."""
    return astroclust.simulate_sky(
        area_deg2=0.6, seed=11, clusters_per_deg2=25, richness_range=(20, 80), candidate_fraction=1
    )


@pytest.fixture(scope="session")
def _sky_catalog(sky, tmp_path_factory):
    db = tmp_path_factory.mktemp("sky") / "astroclust.db"
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    # The survey's fit, which is most of a first run, is made once for all the tests.
    fitted = shutil.copy(db, db.with_name("fitted.db"))
    astroclust.cluster(workers=1, db=fitted)
    copy_survey_fit(fitted, db)
    return db


@pytest.fixture
def filled(cli, _sky_catalog):
    """`cli`, with the galaxies, candidates and spectra of `sky` imported."""
    cli.db.write_bytes(_sky_catalog.read_bytes())
    return cli


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, kept off the network."""
    from playwright.sync_api import sync_playwright

    flags = [
        *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
    ]
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
