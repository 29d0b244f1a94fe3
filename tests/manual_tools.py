"""Simulated files and archives under the names that the manual's examples use."""

import gzip

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack

import astroclust
from archive_servers import FIRST_COADD_ID, load_surveys
from astroclust.ingest.archives.catalog_fetch import read_shipped
from astroclust.ingest.archives.regions import ALL_SKY
from astroclust.sky import geometry
from scale_tools import copy_survey_fit

#: The candidate that the pages review.
REVIEWED = "3XMM J002223.3+001201"


def write_files(folder, sky):
    sky.galaxies.write(folder / "photometry.fits")
    sky.spectra.write(folder / "redshifts.tsv", format="ascii.tab")
    for name in ("clusters.csv", "erass1.fits", "act_ed56.fits"):
        listed = sky.candidates.copy()
        listed["z_lambda"] = 0.3
        listed.write(folder / name)
    (folder / "ls_dr10_hats").mkdir()
    part = sky.galaxies[:2000]
    part["ebv"] = 0.02
    astroclust.write_table(part, folder / "ls_dr10_hats" / "part.parquet")
    photoz = {"id": FIRST_COADD_ID + np.arange(500), "z_phot": np.linspace(0.1, 0.8, 500)}
    Table(photoz).write(folder / "reis.fits")

    virgo, coma = (
        astroclust.simulate_nearby_cluster(ra=ra, dec=dec, cz_km_s=cz, n200=50, field_density=0.1)
        for ra, dec, cz in [(187.7, 12.4, 1100), (194.95, 27.98, 6900)]
    )
    near = vstack([virgo, coma], metadata_conflicts="silent")
    near["id"], near.meta = np.arange(len(near)), {}
    near["MemIn"] = np.where(near["is_member"] & (near["id"] < len(virgo)), "M", "P")
    near["id", "ra", "dec", "cz"].write(folder / "velocities.csv")
    near["id", "MemIn"].write(folder / "evcc.csv")
    near[near["MemIn"] == "M"]["ra", "dec"].write(folder / "members.csv")
    for name, level in (("footprint.fits", 1.0), ("depth.fits", 24.0)):
        whole_sky = fits.table_to_hdu(Table({"SIGNAL": np.full(12, level)}))
        whole_sky.header["ORDERING"] = "NESTED"
        whole_sky.writeto(folder / name)


def judge(folder, sky, sky_catalog):
    """A catalog with two confirmed runs, in which `REVIEWED` has a second peak."""
    db = folder / "judged.db"
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    copy_survey_fit(sky_catalog, db)
    pair = sky.clusters[sky.clusters["is_candidate"] & (sky.clusters["projected_with"] != "")]
    listed = Table.read(folder / "erass1.fits")
    listed["name"] = np.where(
        listed["name"] == pair["name"][0], REVIEWED, listed["name"].astype(str)
    )
    listed.write(folder / "erass1.fits", overwrite=True)
    astroclust.import_candidates(folder / "erass1.fits", db=db)
    for z_max in (0.9, 1.0):
        astroclust.cluster(parameters={"z_max": z_max}, workers=1, db=db)
    astroclust.calibrate(randoms=200, workers=1, db=db)
    astroclust.confirm(db=db)


def _cut_out(table, cluster, ra, dec):
    east, north = geometry.to_plane(table["ra"].data, table["dec"].data, *cluster["ra", "dec"])
    near = np.hypot(east, north) < 10
    part = table[near]
    part["ra"], part["dec"] = geometry.from_plane(east[near], north[near], ra, dec)
    return part


def _archived_candidates():
    """A dozen of the shipped candidates that lie apart, with `REVIEWED` first."""
    listed = Table(dict(read_shipped(ALL_SKY).columns))
    listed = listed[np.isfinite(listed["z_known"])]
    chosen = []
    for row in sorted(listed, key=lambda row: row["name"] != REVIEWED):
        apart = (np.hypot(row["ra"] - o["ra"], row["dec"] - o["dec"]) > 0.4 for o in chosen)
        if len(chosen) < 12 and all(apart):
            chosen.append(row)
    return chosen


def link_files(source, folder):
    for path in source.iterdir():
        (folder / path.name).symlink_to(path)
    # A sample of the brighter galaxies is enough to try the commands on.
    if (galaxies := folder / "galaxies.csv.gz").exists():
        table = Table.read(galaxies, format="ascii.csv")
        galaxies.unlink()
        with gzip.open(galaxies, "wt") as file:
            table[table["mag_z"] < 23].write(file, format="ascii.csv")


def write_erosita_list(folder):
    """The archives' clusters under eRASS1's column names, and half of them as a known catalog."""
    listed = Table(rows=[dict(row) for row in _archived_candidates()])
    listed["name", "ra", "dec", "z_known"][::2].write(folder / "known.csv")
    names = [f"source-{number}" for number in range(len(listed))]
    erass = Table({"NAME": names, "RA": listed["ra"], "DEC": listed["dec"]})
    erass["POS_ERR"], erass["F500"], erass["EXT_LIKE"], erass["PCONT"] = 12.0, 5.0, 10.0, 0.0
    erass.write(folder / "erass1.fits", overwrite=True)


def with_two_peaks():
    """The name of a candidate that has a second peak in the latest run."""
    latest = astroclust.sql(
        "SELECT candidate FROM results JOIN peaks USING (run_id, number) "
        "WHERE peaks.peak = 2 ORDER BY run_id DESC"
    )
    return latest["candidate"][0]


def fill_archives(archives, sky, folder):
    """Put a simulated cluster of the right redshift at a dozen of the shipped candidates."""
    chosen = _archived_candidates()
    bright = sky.galaxies[sky.galaxies["mag_i"] < 21.5]
    pasted = []
    for table in (bright, sky.spectra):
        parts = []
        for row in chosen:
            cluster = sky.clusters[np.argmin(np.abs(sky.clusters["z"] - row["z_known"]))]
            parts.append(_cut_out(table, cluster, row["ra"], row["dec"]))
        pasted.append(
            {name: np.concatenate([p[name].data for p in parts]) for name in table.columns}
        )
    load_surveys(archives, *pasted)

    places = {"_RAJ2000": [0.1, 359.0], "_DEJ2000": [0.1, 1.0], "z": [0.2, 0.3]}
    archives.vizier["J/A+A/534/A109/mcxc"] = (places | {"MCXC": ["J1", "J2"]}, {})
    for source in ("J/ApJS/253/3/clusters", "J/A+A/594/A27/psz2"):
        archives.vizier[source] = (places | {"Name": ["J1", "J2"]}, {})
    near = Table.read(folder / "velocities.csv")
    near = {name: near[name].tolist() for name in near.columns}
    columns = {"_RAJ2000": near["ra"], "_DEJ2000": near["dec"], "cz": near["cz"]}
    archives.vizier["J/ApJS/215/22/table2"] = (columns | {"EVCC": near["id"]}, {})
    archives.vizier["J/ApJS/199/26/table3"] = (columns | {"ID": list(map(str, near["id"]))}, {})
