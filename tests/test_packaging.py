"""The built wheel and an outside plugin, each installed as users install them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from astropy.table import Table

ROOT = Path(__file__).parents[1]


def install(project, folder):
    source = shutil.copytree(
        project, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True, capture_output=True)
    return folder / "site"


def test_the_wheel_holds_every_file_under_our_own_names(tmp_path):
    site = install(ROOT, tmp_path)
    places = {
        "astroclust": "astroclust",
        "migrations": "astroclust/migrations",
        "plugins/astroclust_methods": "astroclust_methods",
    }
    for source, target in places.items():
        for file in (ROOT / source).rglob("*.*"):
            if "__pycache__" not in file.parts:
                assert (site / target / file.relative_to(ROOT / source)).exists(), file
    assert {p.name.split("-")[0] for p in site.iterdir()} == {
        "astroclust",
        "astroclust_methods",
        "bin",
    }
    # Without site, no editable install stands in. Python in a clone takes the clone's package.
    libraries = [path for path in sys.path if path.endswith("-packages")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    (tmp_path / "c.csv").write_text("ra,dec\n1,2\n")
    for folder in (site, tmp_path / "source"):
        command = ["-m", "astroclust", "import", "candidates", "../c.csv"]
        subprocess.run([sys.executable, "-S", *command], cwd=folder, env=env, check=True)


def test_the_example_plugin_runs_in_cluster_and_virgo(filled):
    filled.env["PYTHONPATH"] = str(install(ROOT / "plugins" / "example", filled.folder))
    assert all(row["z_phot"] > 0 for row in filled.json("cluster", "--method", "nearest"))
    ra, dec, cz = np.random.default_rng(0).normal([187.7, 12.4, 1100], [1, 1, 500], (200, 3)).T
    Table({"ra": ra, "dec": dec, "cz": cz}).write(filled.folder / "near.csv")
    [row] = filled.json(
        "virgo", "--file", "near.csv", "--method", "nearest", "--set", "scale_arcmin=120"
    )
    assert row["n_members"] > 50
    assert abs(row["cz"] - 1100) < 150
