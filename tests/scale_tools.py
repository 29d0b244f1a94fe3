"""A method whose tile jobs can be watched and stopped, and skies laid out in partitions."""

import os
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet

import astroclust
from astroclust.sky import pixels


@dataclass(frozen=True)
class Watched(astroclust.Method):
    """Notes each job in ./jobs. Where ./hold says N, jobs after the first N wait for it to go.

    Where there is a file ./slow, the first job is slow enough for workers to be started.
    """

    folder: str = ""
    scale_arcmin: float = 0.5
    field_radius_arcmin = 2.0

    def membership(self, field):
        return np.exp(-field.separation_arcmin / self.scale_arcmin)

    def detect_many(self, tile, positions):
        if self.folder:
            with Path(self.folder, "jobs").open("a") as log:
                print(os.getpid(), file=log)
            place, hold = len(jobs(self.folder)), Path(self.folder, "hold")
            if place == 1 and Path(self.folder, "slow").exists():
                time.sleep(1.2)
            free = int(hold.read_text()) if hold.exists() else place
            wait_until(lambda: place <= free or not hold.exists())
        return super().detect_many(tile, positions)


def install_watched(cli):
    """Give the command the method `watched`, and return the options that choose it."""
    record = cli.folder / "site" / "watched-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: watched\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[astroclust.methods]\nwatched = scale_tools:Watched")
    # A copy of its own, so that a test can edit it.
    (record.parent / "scale_tools.py").write_text(Path(__file__).read_text())
    cli.env["PYTHONPATH"] = str(record.parent)
    return ["--method", "watched", "--set", f"folder={cli.folder}"]


def jobs(folder):
    """The process of each job begun so far."""
    log = Path(folder, "jobs")
    return [int(pid) for pid in log.read_text().split()] if log.exists() else []


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_rows(cli, run):
    tables = ("detections", "members", "peaks", "curves", "randoms", "densities")
    tables += ("shuffles", "shuffled_detections")
    query = "SELECT * FROM {} WHERE run_id = ?"
    return {t: [r | {"run_id": 0} for r in cli.rows(query.format(t), run)] for t in tables}


def write_parquet(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: np.asarray(table[name]) for name in table.colnames}
    parquet.write_table(pa.table(columns), path, **options)


def write_partitions(folder, table, name, numbers):
    for number in np.unique(numbers):
        write_parquet(folder / name.format(number), table[numbers == number], row_group_size=700)
    return folder


def write_hats(folder, galaxies, ra="ra", dec="dec"):
    """Even pixels of order 4 are kept whole, and odd ones are split to order 7."""
    table = galaxies.copy()
    table.add_column(pixels.pixel_of(table[ra], table[dec]), name="_healpix_29", index=0)
    table.sort("_healpix_29")
    coarse = pixels.pixel_of(table[ra], table[dec], 4) % 2 == 0
    listing = ["Norder,Npix"]
    for order, part in ((4, table[coarse]), (7, table[~coarse])):
        numbers = pixels.pixel_of(part[ra], part[dec], order)
        for number in np.unique(numbers):
            name = f"dataset/Norder={order}/Dir={number // 10_000 * 10_000}/Npix={number}.parquet"
            write_parquet(folder / name, part[numbers == number], row_group_size=700)
            listing.append(f"{order},{number}")
    write_parquet(folder / "dataset/_common_metadata", table[:0])
    write_parquet(folder / "data_thumbnail.parquet", table[:5])
    (folder / "partition_info.csv").write_text("\n".join(listing))
    (folder / "hats.properties").write_text(
        f"#HATS catalog\ndataproduct_type=object\nhats_col_ra={ra}\nhats_col_dec={dec}\n"
    )
    return folder


def copy_survey_fit(fitted, db):
    """Spare a catalog the fit of its survey, if `fitted` has the same galaxies."""
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("ATTACH ? AS fitted", [str(fitted)])
        connection.execute("REPLACE INTO survey_cache SELECT * FROM fitted.survey_cache")
