"""Kill each writing command at random moments, and check what it leaves.

    python benchmarks/kills.py [KILLS [COMMAND ...]]

The commands run in order on a small simulated sky, with loopback servers for the archives. Each
is first run undisturbed. After each SIGKILL the catalog must be sound and keep its earlier rows,
and running the command again must give the undisturbed rows and files, and leave no scratch.

`miscentering` is left out, as it writes nothing.

Commands are forks of this process, so that no time goes on imports. Their page cache is tiny, so
that an unfinished transaction reaches the catalog file as a large one would.
"""

import gc
import hashlib
import importlib
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import HTTPServer
from pathlib import Path

import numpy as np
import requests
from astropy.table import Table
from platformdirs import user_cache_path
from sky_files import write_image, write_map
from tools import scratch

import astroclust
from astroclust.cli import main as astroclust_main

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from archive_servers import Archives, load_surveys, plain_galaxies
from dust_tools import dust_server
from scale_tools import write_partitions

#: By name: the arguments, and the share of the kills, which is small for slow commands.
COMMANDS = {
    "import galaxies": ("import galaxies ../galaxies.fits --survey s82", 16),
    "import candidates": ("import candidates ../candidates.fits", 16),
    "import spectra": ("import spectra ../spectra.fits", 14),
    "import photoz": ("import photoz ../photoz.fits", 12),
    "import footprint": ("import footprint ../footprint.fits", 8),
    "import depth": ("import depth ../depth.fits", 8),
    "import image": ("import image ../image.fits --kind xray", 8),
    "train": ("train", 4),
    "cluster": ("cluster", 14),
    "confirm": ("confirm --max-p-false 0.2", 4),
    "calibrate": ("calibrate --randoms 300 --seed 1", 10),
    "completeness": ("completeness --injections 40 --richness 10,40 --redshifts 0.3", 8),
    "review": ("review first --reject --note star --by tester", 14),
    "second vote": ("review first --accept --by other", 8),
    "settle": ("review first --accept --settle --by tester", 8),
    "undo": ("review first --undo --by tester", 8),
    "review --redshift": ("review first --redshift 0.3 --by other", 8),
    "review --serve": ("review --serve --port 0", 10),
    "crossmatch": ("crossmatch ../known.fits", 14),
    "physics": ("physics --band 0.5 2", 12),
    "physics settings": ("physics --relation mcxc --prefer-z-known", 8),
    "export": ("export --out results.csv", 14),
    "report": ("report --out report --max-sheets 1", 4),
    "cluster --at": ("cluster --at {ra} {dec}", 6),
    "fix-redshift": ("cluster --fix-redshift", 6),
    "dynamics": ("dynamics", 8),
    "export clusters": ("export --out clusters.fits", 6),
    "layout": ("export --layout redmapper --members --out redmapper.fits", 6),
    "search": ("search", 4),
    "search completeness": ("completeness --injections 60 --richness 10,40 --redshifts 0.3", 4),
    "zmask": ("export --table zmask --out zmask.hsp", 6),
    "area": ("export --table area --out area.ecsv", 6),
    "randoms": ("export --table randoms --out randoms.fits", 6),
    "virgo": ("virgo --file ../velocities.fits", 10),
    "runs delete": ("runs delete 1 --yes", 12),
    "imports --remove": ("imports --remove 4 --yes", 10),
    "register": ("import galaxies ../partitions --survey parts --filters sdss", 12),
    "remove survey": ("imports --remove-survey parts --yes", 8),
    "fetch": ("fetch --cone 150 2 5 --whole --survey sdss --randoms 0", 12),
    "import --deredden": ("import galaxies ../galaxies.fits --survey sdss --deredden", 6),
    "dust": ("dust --download", 6),
    "demo": ("demo --db demo.db", 2),
}
_TIMES = ("created_at", "applied_at", "fetched_at", "removed_at", "undone_at", "withdrawn_at")
# A fetch that resumes is recorded as a second import.
_HISTORY = ("imports", "fetches", "fetch_id", "import_id", "block", "revision")
#: A command that takes longer is taken to hang, and fails.
_HUNG_SECONDS = 120
_FORK = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Moment:
    """A delay after the start, or after a write (an SQL statement or a file operation)."""

    write: int = 0
    delay_seconds: float = 0.0


def _decide_and_stop() -> None:
    """Send the review server one decision, as its page would, and then stop it as Ctrl-C does."""
    printed = re.compile(r"(http://\S+/)(\?token=\S+)\n")
    while not (address := printed.search(Path("../output").read_text())):
        time.sleep(0.01)
    decision = {"number": 1, "verdict": "accept", "z": 0.35, "reviewer": "browser", "seen": []}
    with requests.Session() as session:
        session.trust_env = False
        reply = session.post(f"{address[1]}decisions{address[2]}", json=decision)
    if not reply.ok:
        print(reply.text, flush=True)
        os._exit(1)
    os.kill(os.getpid(), signal.SIGINT)


def _child(arguments: str, folder: Path, moment: Moment | None) -> None:
    os.chdir(folder)
    tempfile.tempdir = str(folder.parent)
    output = os.open("../output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(output, stream)
    signal.alarm(_HUNG_SECONDS)
    writes: list[bool] = []

    def reached() -> None:
        if moment and moment.write == len(writes):
            kill = (os.getpid(), signal.SIGKILL)
            if not moment.delay_seconds:
                os.kill(*kill)
            timer = threading.Timer(moment.delay_seconds, os.kill, kill)
            timer.daemon = True
            timer.start()

    def wrote(commits: bool) -> None:
        writes.append(commits)
        reached()

    def on_sql(sql: str) -> None:
        if re.match(r"\s*(INSERT|UPDATE|DELETE|CREATE|ALTER|COMMIT)", sql):
            wrote(sql.startswith("COMMIT"))

    def on_event(event: str, details: tuple) -> None:
        if event == "os.rename" or (event == "open" and details[2] & os.O_CREAT):
            wrote(event == "os.rename")

    def connect(*given, real=sqlite3.connect, **options) -> sqlite3.Connection:
        connection = real(*given, **options)
        connection.execute("PRAGMA cache_size = 5")
        connection.set_trace_callback(on_sql)
        return connection

    if arguments.startswith("dust"):
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    if "--serve" in arguments:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_decide_and_stop, daemon=True).start()
    sqlite3.connect = connect
    sys.addaudithook(on_event)
    sys.argv = ["astroclust", *shlex.split(arguments)]
    began = time.perf_counter()
    reached()
    try:
        astroclust_main()
    finally:
        moment = None
        Path("../seconds").write_text(str(time.perf_counter() - began))
        Path("../writes").write_bytes(bytes(writes))
        Path("../modules").write_text(" ".join(sys.modules))


def run(arguments: str, folder: Path, moment: Moment | None = None) -> int:
    process = _FORK.Process(target=_child, args=(arguments, folder, moment))
    process.start()
    process.join()
    return process.exitcode


def contents(folder: Path, ignored: tuple[str, ...]) -> set[tuple]:
    """Each row of each catalog, checked for soundness, and the hash of each other file."""
    found = set()
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            if db.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise AssertionError(f"{path.name} fails integrity_check")
            if db.execute("PRAGMA foreign_key_check").fetchall():
                raise AssertionError(f"{path.name} fails foreign_key_check")
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                listed = ", ".join(f'"{name}"' for name in names if name not in ignored)
                if table not in ignored:
                    rows = db.execute(f"SELECT {listed} FROM {table}")
                    found |= {(path.name, table, *row) for row in rows}
    # Besides times and hashes, each report draws a random name for its edition.
    editions = [re.escape(path.read_bytes()) for path in folder.glob("*/assets/edition.txt")]
    varying = b"|".join([rb"\d{4}-\d\d-\d\d[T ][\d:]+", rb"[0-9a-f]{64}", *editions])
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_file() and not re.search(r"^\.|/\.|\.db", name):
            timeless = re.sub(varying, b"", path.read_bytes())
            found.add(("file", name, hashlib.sha256(timeless).hexdigest()))
    return found


def leftovers(folder: Path) -> set[tuple]:
    paths = (*folder.rglob(".*"), *folder.glob("*.db-unfinished-*"))
    # A report's list of its own files is meant to stay.
    return {(path.name,) for path in paths if path.name != ".astroclust-report.json"}


def moments(rng: np.random.Generator, seconds: float, commits: np.ndarray) -> Iterator[Moment]:
    """In turn: at a write, within a commit or rename, at a write, and at any time."""
    while True:
        yield Moment(rng.integers(len(commits)) + 1)
        yield Moment(rng.choice(np.flatnonzero(commits)) + 1, rng.uniform(0, 0.002))
        yield Moment(rng.integers(len(commits)) + 1)
        yield Moment(0, rng.uniform(0, seconds))
        seconds *= 0.8  # The first run was the slowest, as it had imports to do.


def trial(name: str, kills: int, root: Path) -> Counter:
    """Kill one command, and leave in root/done what it makes when undisturbed."""
    first = Table.read(root / "candidates.fits")[0]
    arguments = COMMANDS[name][0].format(ra=first["ra"], dec=first["dec"])
    ignored = _TIMES + _HISTORY * (name == "fetch")
    done, work, start = root / "done", root / "work", root / "start"
    shutil.rmtree(start, ignore_errors=True)
    done.rename(start)

    def attempt(moment: Moment | None) -> int:
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(start, work)
        return run(arguments, work, moment)

    if attempt(None):
        raise AssertionError(f"{name}: {(root / 'output').read_text()}")
    for module in (root / "modules").read_text().split():
        with suppress(ImportError):
            importlib.import_module(module)
    gc.freeze()
    work.rename(done)
    before, after = contents(start, ignored), contents(done, ignored)
    if before == after:
        raise AssertionError(f"{name} wrote nothing")
    rng = np.random.default_rng(list(COMMANDS).index(name))
    seconds = float((root / "seconds").read_text())
    chosen, tally = moments(rng, seconds, np.fromfile(root / "writes", bool)), Counter()
    while tally["kills"] < kills:
        moment = next(chosen)
        if attempt(moment) != -signal.SIGKILL:
            continue
        tally["kills"] += 1
        tally["in a write"] += any(work.glob("*.db-journal")) or any(work.rglob(".*/"))
        tally["leftovers"] += any(leftovers(work))
        # The command, not this check, must be the one to meet the journal.
        shutil.rmtree(root / "copy", ignore_errors=True)
        left = contents(shutil.copytree(work, root / "copy"), ignored)
        tally["undone" if left == before else "complete" if left == after else "part way"] += 1
        faults = {"lost": (before & after) - left}
        if left != after:
            if run(arguments, work):
                faults["failed again"] = {((root / "output").read_text(),)}
            faults["differs"] = contents(work, ignored) ^ after
        elif leftovers(work):
            # The work is done, so the command may refuse, but it must still tidy up.
            run(arguments, work)
        faults["left over"] = leftovers(work)
        for fault, rows in faults.items():
            if rows:
                print(f"{name}, {moment}: {fault}: {sorted({row[:2] for row in rows})}")
        tally["faults"] += any(faults.values())
    return tally


def write_inputs(root: Path) -> None:
    sky = astroclust.simulate_sky(
        area_deg2=0.25, seed=11, clusters_per_deg2=40, richness_range=(20, 80), candidate_fraction=1
    )
    galaxies, candidates = sky.galaxies[sky.galaxies["mag_i"] < 21], sky.candidates[:6]
    candidates["name"] = ["first", *candidates["name"][1:]]
    candidates["flux"] = 1e-13
    candidates["z_known"] = 0.3
    photoz = galaxies["id", "z_phot"][::2]
    photoz["z_phot"] += 0.001
    tables = {
        "galaxies": galaxies,
        "candidates": candidates,
        "spectra": sky.spectra,
        "photoz": photoz,
        "known": candidates["name", "ra", "dec"],
        "velocities": _velocities(),
    }
    for name, table in tables.items():
        table.meta.clear()
        table.write(root / f"{name}.fits")
    for name, level in (("footprint", 1), ("depth", 21.5)):
        write_map(root / f"{name}.fits", galaxies["ra"], galaxies["dec"], level)
    write_image(root / "image.fits", candidates["ra"][0], candidates["dec"][0], 300)
    write_partitions(root / "partitions", galaxies, "{}.parquet", np.asarray(galaxies["dec"] > 0))


def _velocities() -> Table:
    rng = np.random.default_rng(0)
    return Table(rng.normal((187.7, 12.4, 1100), (2, 2, 600), (150, 3)), names=("ra", "dec", "cz"))


def _archives() -> Archives:
    rng, servers = np.random.default_rng(3), Archives()
    galaxies = plain_galaxies(rng.uniform(149.9, 150.1, 600), rng.uniform(1.9, 2.1, 600), rng)
    spectra = {name: galaxies[name][:100] for name in ("ra", "dec")}
    load_surveys(servers, galaxies, spectra | {"z_spec": rng.uniform(0.1, 0.6, 100)})
    return servers


@contextmanager
def serving(server: HTTPServer) -> Iterator[HTTPServer]:
    """Run a loopback server in a process of its own, so that this one has no threads to fork."""
    process = _FORK.Process(target=server.serve_forever, daemon=True)
    process.start()
    try:
        yield server
    finally:
        process.kill()
        server.server_close()


def main(kills: int, names: list[str]) -> int:
    os.environ.pop("ASTROCLUST_DB", None)
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    weights = np.cumsum([0] + [COMMANDS[name][1] for name in names])
    counts = np.diff(weights * kills // weights[-1])
    columns = ("kills", "in a write", "undone", "part way", "complete", "leftovers", "faults")
    total = Counter()

    def show(name: str, cells: object) -> None:
        print(f"{name:18}", *(f"{cell:>10}" for cell in cells), flush=True)

    show("", columns)
    with (
        scratch() as root,
        serving(_archives()) as archives,
        serving(dust_server(root / "dust")) as dust,
    ):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("astroclust") / "kernels"))
        os.environ["XDG_CACHE_HOME"] = str(root / "cache")
        os.environ.update(archives.env, ASTROCLUST_DUST_URL=f"http://127.0.0.1:{dust.server_port}")
        write_inputs(root)
        (root / "done").mkdir()
        for name, count in zip(names, counts, strict=True):
            tally = trial(name, count, root)
            total.update(tally)
            show(name, [tally[column] for column in columns])
    show("all", [total[column] for column in columns])
    return total["faults"]


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or list(COMMANDS)) > 0)
