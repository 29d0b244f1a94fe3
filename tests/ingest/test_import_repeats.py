"""Galaxies listed twice count once, and a corrected redshift replaces the old one."""

import numpy as np
import pytest
from astropy.table import Table, vstack

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import find_survey
from astroclust.engine.tiles import SurveyStore
from astroclust.ingest.files import raw
from astroclust.sky.cosmology import C_KM_S, Cosmology
from astroclust.sky.pixels import pixel_of

ARCSEC = 1 / 3600


def listed_again(galaxies, scatter_arcsec):
    rng = np.random.default_rng(1)
    again = galaxies.copy()
    again["id"] = [f"{name}-tile2" for name in galaxies["id"]]
    again["ra"] = (again["ra"] + rng.normal(0, scatter_arcsec * ARCSEC, len(again))) % 360
    again["dec"] += rng.normal(0, scatter_arcsec * ARCSEC, len(again))
    return again


def richness(source, sky, db):
    report = astroclust.import_galaxies(source, survey="s82", db=db)
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.cluster(workers=1, db=db)
    return report, astroclust.sql("SELECT * FROM peaks", db=db)


@pytest.fixture(scope="module")
def clean(sky, tmp_path_factory):
    return richness(sky.galaxies, sky, tmp_path_factory.mktemp("clean") / "a.db")


@pytest.mark.parametrize("form", ["file", "folder"])
def test_overlapping_tiles_leave_richness_alone(sky, clean, tmp_path, form):
    first = sky.galaxies.copy()
    first["id"] = first["id"].astype(str)
    assert clean[0].rows_added == len(first)  # Its pairs are real, however close.
    again = listed_again(first, 0.15)
    source = vstack([again, first])
    if form == "folder":
        (source := tmp_path / "tiles").mkdir()
        half = len(again) // 2
        vstack([first, again[:half]]).write(source / "a.parquet")
        again[half:].write(source / "b.parquet")
    report, found = richness(source, sky, tmp_path / "a.db")
    assert report.rows_added == pytest.approx(clean[0].rows_added, rel=5e-3)
    assert f"Merged {report.rows_read - report.rows_added:,} duplicates" in " ".join(report.notes)
    assert astroclust.status(db=tmp_path / "a.db")["galaxies"] == report.rows_added
    best = clean[1][clean[1]["peak"] == 1]
    assert len(best) == np.sum(found["peak"] == 1) > 5
    for expected in best:
        peaks = found[found["number"] == expected["number"]]
        same = peaks[np.argmin(np.abs(peaks["z_phot"] - expected["z_phot"]))]
        assert same["richness"] == pytest.approx(expected["richness"], rel=0.05, abs=0.3)
        # Two peaks that are as good as tied may change places.
        assert same["score"] > max(peaks["score"]) - 1 or max(peaks["score"]) < 0


def test_repeats_merge_across_batches_and_real_pairs_stay(cli, monkeypatch):
    rng = np.random.default_rng(0)
    n = 2_500
    monkeypatch.setattr(raw, "BATCH_ROWS", n)
    ra = np.r_[100.0, 100.1, 100.2, 100.3, rng.uniform(120, 160, n), 100, 100.1, 100.2, 100.3]
    dec = np.r_[0, 0, 0, 0, rng.uniform(-20, 20, n), np.array([0.3, 0.7, 0.4, 1.2]) * ARCSEC]
    table = Table({"id": np.arange(n + 8), "ra": ra, "dec": dec, "mag_r": np.full(n + 8, 20.0)})
    table["mag_r"][-2] = 21
    table["mag_i"] = np.r_[np.full(n + 4, np.nan), 19, 19, 19, 19]
    astroclust.import_galaxies(table, survey="sdss", db=cli.db)
    rows = cli.rows("SELECT id + 0 AS id, mag_i FROM galaxies WHERE ra < 110 ORDER BY 1")
    expected = [(0, 19), (1, 19), (2, None), (3, None), (n + 6, 19), (n + 7, 19)]
    assert [tuple(row.values()) for row in rows] == expected


def field(n=4000, side_deg=0.5):
    """As dense as a survey to r = 23."""
    rng = np.random.default_rng(3)
    ra, dec, mag = rng.random((3, n)) * [[side_deg], [side_deg], [5]] + [[150], [0], [18]]
    return Table({"id": np.arange(n).astype(str), "ra": ra, "dec": dec, "mag_r": mag})


@pytest.mark.parametrize("scatter_arcsec", [0.1, 0.8, 1.5])
@pytest.mark.parametrize("n_again", [400, 4000])
def test_repeats_merge_whatever_their_scatter(tmp_path, scatter_arcsec, n_again):
    again = listed_again(field()[:n_again], scatter_arcsec)
    again["mag_r"] += np.random.default_rng(4).normal(0, 0.03, n_again)
    report = astroclust.import_galaxies(vstack([field(), again]), survey="sdss", db=tmp_path / "a")
    assert report.rows_added == pytest.approx(4000, rel=0.01)


@pytest.mark.parametrize("scatter_arcsec", [0.2, 0.8])
def test_an_infrared_file_joins_the_optical_one(cli, scatter_arcsec):
    optical, infrared = field()[:3600], listed_again(field()[400:], scatter_arcsec)
    infrared.rename_column("mag_r", "mag_j")
    for table in (optical, infrared):
        report = astroclust.import_galaxies(table, survey="kids", dereddened=True, db=cli.db)
    assert report.rows_added == pytest.approx(400, abs=0.01 * 3600)
    right = cli.value("SELECT count(*) FROM galaxies WHERE mag_j = mag_r")
    # One in a hundred has a neighbour that is nearer than its own second position.
    assert right >= 0.98 * 3200


@pytest.mark.parametrize("route", ["spectra", "file"])
def test_spectra_repeated_three_arcsec_apart_count_once(tmp_path, route):
    rng = np.random.default_rng(5)
    ra, dec, z = rng.normal([150, 0, 0.2], [0.04, 0.04, 0.003], (80, 3)).T
    once = Table({"ra": ra, "dec": dec, "z_spec": z})
    again = Table({"ra": ra, "dec": dec + 3 * ARCSEC, "z_spec": z + rng.normal(0, 2e-4, 80)})
    members = []
    for table in (once, vstack([once, again])):
        db = tmp_path / f"{len(table)}.db"
        astroclust.import_candidates(Table({"ra": [150.0], "dec": [0.0], "z": [0.2]}), db=db)
        if route == "spectra":
            astroclust.import_spectra(table, db=db)
        found = astroclust.dynamics(table if route == "file" else None, db=db)
        members.append(found["n_members"][0])
    assert members[0] > 50
    assert members[1] == pytest.approx(members[0], abs=2)


def test_stacked_velocity_lists_count_each_galaxy_once(data, tmp_path):
    once = Table.read(data / "virgo" / "huchra2007.csv")["id", "ra", "dec", "cz"]
    again = listed_again(once[once["cz"] < 3000], 3)
    again["cz"] += np.random.default_rng(2).normal(0, 25, len(again))
    members = [
        astroclust.virgo(table, db=tmp_path / f"{len(table)}.db")["n_members"][0]
        for table in (once, vstack([once, again]))
    ]
    assert members[1] == pytest.approx(members[0], rel=0.02)


def redshifts_seen(db):
    """What a run is given."""
    with open_catalog(db) as catalog:
        store = SurveyStore.of(db, find_survey(catalog, None))
    return store.load(int(pixel_of(100.0, 1.0, 5)), 5, 5.0, Cosmology())[1]["z_spec"].tolist()


def give(db, kind, z):
    table = Table({"ra": [100 + z * ARCSEC], "dec": [1.0]})
    table["cz" if kind == "cz" else "z_spec"] = [z * C_KM_S if kind == "cz" else z]
    if z == 0.2 and kind != "cz":
        table["z_spec_err"] = [1e-5]
    if kind == "spectra":
        return astroclust.import_spectra(table, db=db)
    table["mag_r"] = [18.0]
    return astroclust.import_galaxies(table, survey="sdss", db=db)


@pytest.mark.parametrize("first", ["spectra", "z_spec", "cz"])
@pytest.mark.parametrize("second", ["spectra", "z_spec", "cz"])
def test_the_later_redshift_wins_and_its_removal_brings_back_the_earlier(cli, first, second):
    galaxy = Table({"ra": [100.0], "dec": [1.0], "mag_r": [18.0]})
    astroclust.import_galaxies(galaxy, survey="sdss", db=cli.db)
    for kind, z in [(first, 0.2), (second, 0.3), (first, 0.2)]:
        give(cli.db, kind, z)
        assert redshifts_seen(cli.db) == pytest.approx([z])
        assert cli.value("SELECT coalesce(z_spec, cz / ?) FROM galaxies", C_KM_S) == pytest.approx(
            z
        )
    for number, z in [(4, [0.3]), (3, [0.2]), (2, [])]:
        astroclust.remove_import(number, db=cli.db)
        assert redshifts_seen(cli.db) == pytest.approx(z)
