"""The arrays that runs read always say what the table `galaxies` says."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.catalog import blocks, galaxies, surveys
from astroclust.catalog.database import open_catalog
from astroclust.ingest.files import raw
from astroclust.sky import pixels


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "astroclust" / "galaxies"


def edit(path, change):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(change)


def check(path):
    """Gives the survey's record."""
    with open_catalog(path) as db:
        survey = surveys.find_survey(db, None)
        names = [name for name in survey.columns if name != "z_spec"]
        for ranges in (pixels.ranges_near(np.array([150.2]), np.array([2.2]), 2.0), None):
            rows = galaxies.read_galaxies(db, survey.name, names, ranges)
            arrays = blocks.read_galaxies(db, survey, ranges)
            assert len(rows["id"])
            for name, values in rows.items():
                np.testing.assert_array_equal(arrays[name], values, strict=True)
        assert len(rows["id"]) == survey.n_galaxies == db["galaxies"].count
        cells = pixels.pixel_of(rows["ra"], rows["dec"], pixels.CELL_ORDER)
        assert surveys.cells_of(db, survey.name).tolist() == sorted(set(cells))
    return survey


def table_of(n):
    values = np.random.default_rng(0).uniform((150, 2, 18, 17), (150.5, 2.5, 22, 21), (n, 4))
    table = Table(values, names=("ra", "dec", "mag_r", "mag_i"))
    table["id"] = [f'é "{n}"' for n in range(n)]
    return table


@pytest.mark.parametrize("own_redshifts", [False, True])
def test_blocks_follow_every_change(tmp_path, own_redshifts):
    db, table = tmp_path / "catalog.db", table_of(600)
    if own_redshifts:
        table["z_spec"] = np.where(np.arange(600) % 9, np.nan, 0.2)
    astroclust.import_galaxies(table[:500], survey="sdss", db=db)
    check(db)
    table["mag_g"] = table["mag_r"] + 1
    astroclust.import_galaxies(table[400:], survey="sdss", db=db)
    before = check(db)
    spectra = table["ra", "dec"][::7]
    spectra["z_spec"] = 0.3
    astroclust.import_spectra(spectra, db=db)
    edit(db, "UPDATE galaxies SET mag_r = mag_r")
    assert check(db) == before
    added = "INTO galaxies (survey, healpix, id, ra, dec, import_id) VALUES ('sdss', 0"
    revisions = {before.revision}
    for change in (
        "UPDATE galaxies SET mag_r = NULL WHERE dec < 2.1",
        "DELETE FROM galaxies WHERE dec > 2.45",
        "UPDATE galaxies SET ra = ra + 1 WHERE dec > 2.4",
        f"INSERT {added}, 'new', 10, -20, 1)",
        f"REPLACE {added}, 'new', 30, 20, 1)",
        "UPDATE galaxies SET mag_g = NULL",
    ):
        edit(db, change)
        revisions.add(check(db).revision)
    assert len(revisions) == 7
    assert check(db).columns.count("mag_g") == 0


def test_arrays_from_batches_are_those_of_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "BATCH_ROWS", 1000)
    db, table = tmp_path / "catalog.db", table_of(3000)
    table["mag_r"][::5], table["z_spec"] = np.nan, np.where(np.arange(3000) % 99, np.nan, 0.2)
    astroclust.import_galaxies(table, survey="sdss", db=db)
    cells = astroclust.sql("SELECT * FROM survey_cells", db=db)
    edit(db, "UPDATE galaxies SET ra = ra")
    assert all(astroclust.sql("SELECT * FROM survey_cells", db=db) == cells)


def test_the_cache_can_be_damaged_or_thrown_away(tmp_path, cache):
    astroclust.import_galaxies(table_of(600), survey="sdss", db=tmp_path / "catalog.db")
    whole = {file: file.read_bytes() for file in cache.iterdir()}
    assert whole
    for place, (file, content) in enumerate(whole.items()):
        file.write_bytes(content[: -7 if place % 2 else 100])
    check(tmp_path / "catalog.db")
    assert {file: file.read_bytes() for file in cache.iterdir()} == whole
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    check(tmp_path / "catalog.db")


@pytest.mark.parametrize("value", ["mag_r = 'faint'", "dec = 95.0"])
def test_a_bad_edit_is_named(tmp_path, value):
    astroclust.import_galaxies(table_of(60), survey="sdss", db=tmp_path / "catalog.db")
    edit(tmp_path / "catalog.db", f"UPDATE galaxies SET {value} WHERE id LIKE '%\"7\"'")
    with pytest.raises(astroclust.AstroclustError, match=f'"7" of sdss has {value}'):
        astroclust.status(db=tmp_path / "catalog.db")
