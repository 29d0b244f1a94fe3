"""Time and memory at a usual size and at ten times that, on simulated input.

    python benchmarks/growth.py [CASE ...]

The baseline of each case is its own smaller size: linear growth is a ratio of 10 or less. The
case `refusals` gives input past each limit, which must be refused by name, with nothing stored.
"""

import multiprocessing
import os
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
from sky_files import write_blank_image, write_fine_map, write_image, write_map
from tools import astroclust_cli, scratch


def write(path, **columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(path, rows, "%.9g", ",", header=",".join(columns), comments="")


def patch(rng, n, side_deg):
    return {"ra": 150 + side_deg * (rng.random(n) - 0.5), "dec": side_deg * (rng.random(n) - 0.5)}


def photometry(rng, n):
    i = rng.uniform(17, 22, n)
    colours = {"g": 2.0, "r": 0.5, "i": 0.0, "z": -0.35}
    bands = {f"mag_{band}": i + rng.normal(c, 0.05, n) for band, c in colours.items()}
    errors = {f"{name}_err": np.full(n, 0.03) for name in bands}
    return bands | errors | {"z_phot": rng.normal(0.3, 0.02, n), "z_phot_err": np.full(n, 0.02)}


def galaxies(folder, rng, n):
    write(
        folder / "g.csv", id=np.arange(n), **patch(rng, n, (n / 1e4) ** 0.5), **photometry(rng, n)
    )
    return [("import", "galaxies", folder / "g.csv", "--survey", "sdss")]


def listed_twice(folder, rng, n):
    once = patch(rng, n, (n / 1e4) ** 0.5) | photometry(rng, n)
    twice = {name: np.tile(values, 2) for name, values in once.items()}
    twice["dec"] = twice["dec"] + rng.normal(0, 0.8 / 3600, 2 * n)
    write(folder / "g.csv", id=np.arange(2 * n), **twice)
    return [("import", "galaxies", folder / "g.csv", "--survey", "sdss")]


def dereddened(folder, rng, n):
    return [(*galaxies(folder, rng, n)[0], "--deredden")]


def with_redshifts(kind, folder, rng, n):
    write(folder / "t.csv", **patch(rng, n, 50), z=rng.uniform(0.05, 0.8, n))
    return [("import", kind, folder / "t.csv")]


def photoz(folder, rng, n):
    write(folder / "z.csv", id=rng.permutation(n), z_phot=rng.uniform(0.1, 1, n))
    return [*galaxies(folder, rng, n), ("import", "photoz", folder / "z.csv")]


def crowded(method, folder, rng, n_galaxies, n_candidates):
    """Galaxies and candidates all within an arcminute or so of each other, in a wider field."""
    n_field = max(4_000, 4 * n_galaxies)
    field = photometry(rng, n_field) | {"z_phot": rng.uniform(0.05, 0.9, n_field)}
    write(folder / "f.csv", **patch(rng, n_field, 0.6), **field)
    write(folder / "g.csv", **patch(rng, n_galaxies, 0.03), **photometry(rng, n_galaxies))
    write(folder / "c.csv", **patch(rng, n_candidates, 0.015))
    return [
        ("import", "galaxies", folder / "g.csv", "--survey", "sdss"),
        ("import", "galaxies", folder / "f.csv"),
        ("import", "candidates", folder / "c.csv"),
        ("cluster", "--method", method, "--workers", 1),
    ]


def virgo(folder, rng, n):
    """A fortieth of the galaxies are in the cluster."""
    inside = np.arange(n) < n // 40
    write(
        folder / "v.csv",
        ra=np.where(inside, rng.normal(187.7, 2, n), rng.uniform(160, 215, n)),
        dec=np.where(inside, rng.normal(12.4, 2, n), rng.uniform(-15, 40, n)),
        cz=np.where(inside, rng.normal(1100, 650, n), 30_000 * rng.random(n) ** 0.7),
    )
    return [("virgo", "--file", folder / "v.csv")]


def sky_map(kind, level, folder, rng, n):
    """Nearly n pixels of 13 arcsec, scattered so that they do not merge, and galaxies in them."""
    places = patch(rng, n, (n / 1e4) ** 0.5)
    write_map(folder / "map.fits", *places.values(), level, order=14)
    some = {name: values[:1000] for name, values in places.items()}
    write(folder / "g.csv", **some, **photometry(rng, 1000))
    return [
        ("import", "galaxies", folder / "g.csv", "--survey", "sdss"),
        ("import", kind, folder / "map.fits"),
    ]


def image(folder, _rng, n):
    write_image(folder / "image.fits", 150, 0, round(n**0.5))
    return [("import", "image", folder / "image.fits", "--kind", "xray")]


def removal(folder, rng, n):
    """Taking photo-z back restores a value in every galaxy."""
    return [*photoz(folder, rng, n), ("imports", "--remove", 2, "--yes")]


def after_a_run(folder, _rng, n):
    """A confirmed run on n clusters, at 40 a square degree, and the commands that may follow."""
    import astroclust

    sky = astroclust.simulate_sky(
        area_deg2=n / 40,
        seed=5,
        clusters_per_deg2=40,
        candidate_fraction=1,
        z_known_fraction=1,
        richness_range=(20, 80),
    )
    sky.candidates["flux"] = 1e-13
    db, (name, ra, dec) = folder / "a.db", sky.candidates["name", "ra", "dec"][0]
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    astroclust.cluster(workers=1, db=db)
    astroclust.confirm(workers=1, db=db)
    completeness = ("completeness", "--injections", 8 * n, "--workers", 1)
    return [
        completeness,
        ("physics", "--band", 0.5, 2, "--relation", "mcxc"),
        ("review", name, "--accept", "--by", "tester"),
        ("miscentering",),
        ("cluster", "--fix-redshift", "--workers", 1),
        ("dynamics", "--workers", 1),
        # With runs of both kinds, these read the view `clusters`.
        ("sql", "SELECT * FROM clusters"),
        ("export", "--out", folder / "clusters.fits"),
        ("export", "--layout", "clevar", "--members", "--out", folder / "clevar.fits"),
        ("export", "--layout", "redmapper", "--out", folder / "redmapper.fits"),
        ("cluster", "--at", ra, dec, "--workers", 1),
        ("search", "--workers", 1),
        completeness,
        ("export", "--table", "zmask", "--out", folder / "zmask.hsp"),
        ("export", "--table", "area", "--out", folder / "area.fits"),
        ("export", "--table", "randoms", "--out", folder / "randoms.fits"),
    ]


#: The commands of each case, and its usual size. All are measured after a run, else the last.
CASES = {
    "galaxies": (galaxies, 50_000),
    "listed-twice": (listed_twice, 25_000),
    "deredden": (dereddened, 50_000),
    "candidates": (partial(with_redshifts, "candidates"), 150_000),
    "spectra": (partial(with_redshifts, "spectra"), 50_000),
    "photoz": (photoz, 20_000),
    "spectral-matrix": (partial(crowded, "spectral", n_candidates=3), 2_000),
    "overlapping": (lambda folder, rng, n: crowded("kmeans", folder, rng, 100, n), 300),
    "virgo": (virgo, 17_500),
    "footprint": (partial(sky_map, "footprint", 1), 300_000),
    "depth": (partial(sky_map, "depth", 23), 300_000),
    "image": (image, 2_000_000),
    "remove": (removal, 20_000),
    "after-a-run": (after_a_run, 30),
}
#: Commands that go past a limit, and the words of the refusal that name it.
REFUSALS = {
    "import footprint fine.fits": "250,000,000",
    "import depth fine.fits": "250,000,000",
    "import depth small.fits --sigma 101": "1 to 100",
    "import image wide.fits --kind xray": "250,000,000",
    "imports --remove 99999999999999999999 --yes": "no import",
    "cluster --at 150 91": "90",
    "dust --at 150 91": "90",
    "completeness --injections 2000001": "2,000,000",
    "completeness --richness 501": "2 to 500",
    "completeness --redshifts 2.1": "0.02 to 2",
    "completeness --miscentered 1.1": "0 to 1",
    "export --table randoms --randoms 1001 --out r.fits": "1 to 1,000",
    "dynamics --seed 4294967296": "4294967295",
    "physics --luminosity-band 0.5 21": "0.05-20",
    "physics --relation mcxc --band 0.5 21": "0.05-20",
    "physics --relation unknown": "mcxc",
    "review first --redshift 3.1": "at most at 3",
    "miscentering": "at least 10",
}


def prepare_refusals(folder):
    write_fine_map(folder / "fine.fits")
    write_map(folder / "small.fits", np.array([150.0]), np.array([0.0]), 23)
    write_blank_image(folder / "wide.fits", 16_000)
    rng = np.random.default_rng(0)
    return [*crowded("kmeans", folder, rng, 100, 3), *with_redshifts("spectra", folder, rng, 100)]


def refusals(pool):
    """Print what each refusal costs, and count those that fail."""
    faults = 0
    with scratch() as folder:
        db = folder / "a.db"
        for command in pool.apply(prepare_refusals, (folder,)):
            astroclust_cli(*command, "--db", db)
        for line, words in REFUSALS.items():
            before, start = db.read_bytes(), sum(os.times()[2:4])
            command = [sys.executable, "-m", "astroclust", "--db", db, *shlex.split(line)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            print(f"{line:46} {sum(os.times()[2:4]) - start:.1f} CPU s", flush=True)
            is_clear = done.returncode and words in done.stderr and "Traceback" not in done.stderr
            if not is_clear or db.read_bytes() != before:
                faults += 1
                print(f"  not refused cleanly: {done.stderr[-300:]}")
    return faults


def prepare(name, folder, n):
    return CASES[name][0](folder, np.random.default_rng(0), n)


def has_members(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT count(*) FROM members").fetchone()[0] > 0


def measure(pool, name, n):
    """The cost of each measured command of a case, after its label."""
    with scratch() as folder:
        commands = pool.apply(prepare, (name, folder, n))
        costs = [astroclust_cli(*command, "--db", folder / "a.db") for command in commands]
        if not commands[-1][0].startswith("import") and not has_members(folder / "a.db"):
            sys.exit(f"{name}: the run found no members, so it measures nothing.")
    if name != "after-a-run":
        return [(name, costs[-1])]
    labels = [" ".join(word for word in words[:3] if isinstance(word, str)) for words in commands]
    return list(zip(labels, costs, strict=True))


def main():
    # A child starts with its parent's peak memory, so the input is made elsewhere.
    with multiprocessing.Pool(1) as pool:
        names = sys.argv[1:] or [*CASES, "refusals"]
        for name in (name for name in names if name != "refusals"):
            usual = CASES[name][1]
            both = (measure(pool, name, n) for n in (usual, 10 * usual))
            for (label, small), (_, large) in zip(*both, strict=True):
                print(
                    f"{label:32} {usual:,} -> {10 * usual:,}: "
                    f"{small.cpu_seconds:.1f} -> {large.cpu_seconds:.1f} CPU s, "
                    f"{small.peak_mb:.0f} -> {large.peak_mb:.0f} MB",
                    flush=True,
                )
        if "refusals" in names and refusals(pool):
            sys.exit("Some input past a limit was not refused cleanly.")


if __name__ == "__main__":
    main()
