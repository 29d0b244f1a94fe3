"""Whole commands beside those of another install: python ratios.py BASELINE_PYTHON [CASE ...]

Each install imports the same files into a catalog of its own, and has compiled before it is timed.
Memory is that of a command's processes together.
"""

import os
import shutil
import subprocess
import sys
from itertools import product

import numpy as np
from astropy.table import Table, vstack
from tools import DATA, field_positions, run, run_family, scratch

SDSS = DATA / "sdss_field"
PYTHONS = {"baseline": sys.argv[1], "now": sys.executable}
# Otherwise both would import the code in the working folder.
os.environ["PYTHONSAFEPATH"] = "1"
_TIMED_CALLS = """
import shutil, sys, time, astroclust
for _ in range(4):
    db = shutil.copy(*sys.argv[1:3])
    astroclust.import_candidates(sys.argv[3], db=db)
    start = time.perf_counter()
    astroclust.cluster(db=db)
    print(time.perf_counter() - start)
"""


def catalogs(folder, galaxies, survey, *options):
    for name, python in PYTHONS.items():
        db = ("--db", folder / f"{name}.db")
        run(
            python,
            "-m",
            "astroclust",
            "import",
            "galaxies",
            galaxies,
            "--survey",
            survey,
            *options,
            *db,
        )


def compare(title, folder, candidates, *commands, cold=False, rounds=3):
    """Time the commands in turn on a fresh copy of each install's catalog. Medians are printed."""
    seconds, memory = ({name: [] for name in PYTHONS} for _ in range(2))
    for _, (name, python) in product(range(rounds), PYTHONS.items()):
        db = ("--db", shutil.copy(folder / f"{name}.db", folder / "copy.db"))
        run(python, "-m", "astroclust", "import", "candidates", candidates, *db)
        os.sync()
        with scratch() as cache:
            env = {"NUMBA_CACHE_DIR": str(cache)} if cold else {}
            costs = [run_family(python, "-m", "astroclust", c, *db, env=env) for c in commands]
        seconds[name].append(sum(cost.seconds for cost in costs))
        memory[name].append(max(cost.peak_mb for cost in costs))
    took = {name: np.median(seconds[name]) for name in PYTHONS}
    parts = [f"{name} {took[name]:.1f} s, {np.median(memory[name]):.0f} MB" for name in PYTHONS]
    print(f"{title}: {'; '.join(parts)}; {took['baseline'] / took['now']:.2f} times as fast")
    return took


def compare_in_python(title, folder, candidates):
    """Time `cluster` on a fresh catalog, in a Python that has loaded all that it needs."""
    took = {}
    for name, python in PYTHONS.items():
        arguments = folder / f"{name}.db", folder / "copy.db", candidates
        printed = subprocess.check_output([python, "-c", _TIMED_CALLS, *arguments], text=True)
        took[name] = np.median([float(seconds) for seconds in printed.split()[1:]])
    parts = [f"{name} {took[name]:.1f} s" for name in PYTHONS]
    print(f"{title}: {'; '.join(parts)}; {took['baseline'] / took['now']:.2f} times as fast")


def sdss(folder):
    catalogs(folder, SDSS / "galaxies.csv.gz", "sdss")
    listed = SDSS / "candidates.csv"
    compare("the first run, with compiling", folder, listed, "cluster", cold=True)
    compare("29 candidates", folder, listed, "cluster")
    galaxies = Table.read(SDSS / "galaxies.csv.gz", format="ascii.csv")
    field_positions(galaxies, 10_000, seed=0).write(folder / "dense.csv")
    compare("10,000 positions", folder, folder / "dense.csv", "cluster")
    compare_in_python("the same, from a running Python", folder, folder / "dense.csv")

    rng = np.random.default_rng(0)
    ra, sine = rng.uniform([0, -1], [360, 1], (12_000, 2)).T
    elsewhere = Table({"ra": ra, "dec": np.degrees(np.arcsin(sine))})
    vstack([Table.read(listed)["ra", "dec"], elsewhere]).write(folder / "all_sky.csv")
    compare(
        "those 29 in an all-sky list of 12,029", folder, folder / "all_sky.csv", "cluster", rounds=1
    )


def further(folder):
    """What each position adds, between 10,000 and 110,000 of them."""
    catalogs(folder, SDSS / "galaxies.csv.gz", "sdss")
    galaxies, took = Table.read(SDSS / "galaxies.csv.gz", format="ascii.csv"), []
    for count in (10_000, 110_000):
        field_positions(galaxies, count, seed=0).write(folder / f"{count}.csv")
        took.append(compare(f"{count:,} positions", folder, folder / f"{count}.csv", "cluster"))
    before, now = ((took[1][name] - took[0][name]) / 100 for name in PYTHONS)
    print(f"each further: {before:.3f} ms to {now:.3f} ms; {before / now:.2f} times as fast")


def simulated(folder, area_deg2, cases):
    # Simulated in a process of its own, whose memory the timed commands would otherwise inherit.
    script = (
        f"import astroclust, sys; sky = astroclust.simulate_sky(area_deg2={area_deg2}, seed=5); "
        "sky.galaxies.write(sys.argv[1]); sky.candidates.write(sys.argv[2])"
    )
    run(sys.executable, "-c", script, folder / "galaxies.fits", folder / "candidates.csv")
    catalogs(folder, folder / "galaxies.fits", "s82")
    for commands in cases:
        title = f"{' and '.join(commands)} on a simulated {area_deg2} deg²"
        compare(
            title, folder, folder / "candidates.csv", *commands, rounds=3 if area_deg2 < 100 else 1
        )


CASES = {
    "sdss": sdss,
    "further": further,
    "10": lambda folder: simulated(folder, 10, [("cluster", "confirm"), ("search",), ("train",)]),
    "270": lambda folder: simulated(folder, 270, [("cluster", "confirm")]),
}

if __name__ == "__main__":
    with scratch() as folder:
        for name, python in PYTHONS.items():
            for command in ("demo", "search"):
                run(python, "-m", "astroclust", command, "--db", folder / f"{name}.db")
    for case in sys.argv[2:] or CASES:
        with scratch() as folder:
            CASES[case](folder)
