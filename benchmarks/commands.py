"""CPU time of every command, and of its Python call, on a small and a large simulated catalog.

    python benchmarks/commands.py [AREA_DEG2 ...]

The baseline of a command is its Python call: the difference is start-up and printing. Each works
on a catalog of its own, with one worker. fetch.py times `fetch`, and review.py
`review --serve`.
"""

import os
import shlex
import sys
import time
from contextlib import chdir
from functools import partial

import numpy as np
from astropy.table import Table
from sky_files import write_image, write_map
from tools import astroclust_cli, scratch

import astroclust as ac

#: For each deg²: random positions, both as candidates and to calibrate, and injected clusters.
_POSITIONS_PER_DEG2, _INJECTIONS_PER_DEG2 = 300, 200
_EXPORT_FORMATS = ("fits", "vot", "ecsv", "csv", "parquet", "tex", "mrt", "reg")


def write_inputs(folder, area_deg2):
    """Write the files, and give the first candidate."""
    sky = ac.simulate_sky(
        area_deg2=area_deg2,
        seed=404,
        clusters_per_deg2=40,
        candidate_fraction=1,
        z_known_fraction=1,
    )
    sky.candidates["flux"] = 1e-13
    tables = {
        "galaxies": sky.galaxies,
        "candidates": sky.candidates,
        "positions": sky.random_positions(round(_POSITIONS_PER_DEG2 * area_deg2), seed=1),
        "spectra": sky.spectra,
        "photoz": sky.galaxies["id", "z_phot"],
        "known": sky.clusters["name", "ra", "dec", "z"],
    }
    rng = np.random.default_rng(0)
    nearby = rng.normal((187.7, 12.4, 1100), (2, 2, 600), (round(300 * area_deg2), 3))
    tables["nearby"] = Table(nearby, names=("ra", "dec", "cz"))
    for name, table in tables.items():
        table.meta.clear()
        table.write(folder / f"{name}.fits")
    for suffix in ("csv", "parquet"):
        sky.galaxies.write(folder / f"galaxies.{suffix}")
    for name, level in (("footprint", 1), ("depth", 23)):
        write_map(folder / f"{name}.fits", sky.galaxies["ra"], sky.galaxies["dec"], level)
    first = sky.candidates[0]
    write_image(folder / "image.fits", first["ra"], first["dec"], round(900 * area_deg2**0.5))
    print(f"{len(sky.galaxies):,} simulated galaxies, {len(sky.candidates):,} clusters")
    return first


def steps(first, area_deg2):
    """Each command with its Python call, in the order of the work."""
    name, ra, dec = str(first["name"]), float(first["ra"]), float(first["dec"])
    injections = round(_INJECTIONS_PER_DEG2 * area_deg2)
    randoms = max(100, round(_POSITIONS_PER_DEG2 * area_deg2))
    return {
        "import galaxies ../galaxies.fits --survey s82": partial(
            ac.import_galaxies, "../galaxies.fits", survey="s82"
        ),
        "import galaxies ../galaxies.csv --survey s82 --db csv.db": partial(
            ac.import_galaxies, "../galaxies.csv", survey="s82", db="csv.db"
        ),
        "import galaxies --deredden ../galaxies.parquet --survey s82 --db dust.db": partial(
            ac.import_galaxies, "../galaxies.parquet", survey="s82", deredden=True, db="dust.db"
        ),
        f"dust --at {ra} {dec}": partial(ac.reddening, ra, dec),
        "import candidates ../candidates.fits": partial(ac.import_candidates, "../candidates.fits"),
        "import candidates ../positions.fits": partial(ac.import_candidates, "../positions.fits"),
        "import spectra ../spectra.fits": partial(ac.import_spectra, "../spectra.fits"),
        "import photoz ../photoz.fits": partial(ac.import_photoz, "../photoz.fits"),
        "import footprint ../footprint.fits": partial(ac.import_footprint, "../footprint.fits"),
        "import depth ../depth.fits": partial(ac.import_depth, "../depth.fits"),
        "import image ../image.fits --kind xray": partial(
            ac.import_image, "../image.fits", kind="xray"
        ),
        f"cluster --at {ra} {dec}": partial(ac.cluster, at=(ra, dec)),
        "cluster": ac.cluster,
        f"calibrate --randoms {randoms} --clearance 0": partial(
            ac.calibrate, randoms=randoms, clearance_arcmin=0
        ),
        "confirm": ac.confirm,
        f"completeness --injections {injections}": partial(ac.completeness, injections=injections),
        "status": ac.status,
        "methods": ac.methods,
        "imports": ac.imports,
        "runs": ac.runs,
        "runs diff 1 2": partial(ac.diff_runs, 1, 2),
        "sql 'SELECT * FROM results'": partial(ac.sql, "SELECT * FROM results"),
        "validate": ac.validate,
        "review --list": ac.doubtful,
        f"review '{name}' --accept": partial(ac.review, name, verdict="accept"),
        "crossmatch ../known.fits": partial(ac.crossmatch, "../known.fits"),
        "physics --band 0.5 2": lambda: (ac.set_flux_band(0.5, 2), ac.physics()),
        "miscentering": ac.miscentering,
        "targets --out targets.csv": lambda: ac.write_table(ac.targets(), "targets.csv"),
        **{
            f"export --out results.{suffix}": partial(ac.export, f"results.{suffix}")
            for suffix in _EXPORT_FORMATS
        },
        "export --members --out members.csv": partial(ac.export, "members.csv", members=True),
        "report --out report": partial(ac.write_report, "report"),
        "dynamics": ac.dynamics,
        "report --out velocities": partial(ac.write_report, "velocities"),
        "search": ac.search,
        "compare --run 4 --against 2": partial(ac.compare, run=4, against=2),
        "train": ac.train,
        "virgo --file ../nearby.fits": partial(ac.virgo, "../nearby.fits"),
        "virgo --method caustic": partial(ac.virgo, method="caustic"),
        "virgo --method shifting-gapper": partial(ac.virgo, method="shifting-gapper"),
        "compare --run 5 --against 6": partial(ac.compare, run=5, against=6),
        "runs delete 4 --yes": partial(ac.delete_run, 4),
        "imports --remove 5 --yes": partial(ac.remove_import, 5),
        "demo --db demo.db": partial(ac.demo, db="demo.db"),
    }


def main(areas_deg2):
    os.environ.pop("ASTROCLUST_DB", None)
    os.environ.update(LOKY_MAX_CPU_COUNT="1", ASTROCLUST_OFFLINE="1")
    for area_deg2 in areas_deg2:
        with scratch() as folder:
            first = write_inputs(folder, area_deg2)
            for side in ("command", "python"):
                (folder / side).mkdir()
            print(f"  {'CPU seconds':46}command  Python")
            for line, call in steps(first, area_deg2).items():
                with chdir(folder / "command"):
                    seconds = astroclust_cli(*shlex.split(line)).cpu_seconds
                with chdir(folder / "python"):
                    start = time.process_time()
                    call()
                print(
                    f"  {line[:45]:46}{seconds:7.2f}{time.process_time() - start:8.2f}", flush=True
                )


if __name__ == "__main__":
    main([float(area) for area in sys.argv[1:]] or (1, 10))
