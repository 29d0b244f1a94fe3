import os
import shutil

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

import astroclust
from astroclust import AstroclustError
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import find_survey
from astroclust.engine.tiles import SurveyStore
from astroclust.ingest import partition_reader, registration
from astroclust.sky import pixels
from scale_tools import Watched, run_rows, write_hats, write_parquet, write_partitions


def register(folder, db, survey="sdss-dr8", **options):
    return astroclust.register_galaxies(folder, survey=survey, workers=1, db=db, **options)


def read(db, survey, ranges=None):
    with open_catalog(db) as catalog:
        return SurveyStore.of(db, find_survey(catalog, survey)).read(ranges)[0]


def assert_read_alike(db):
    tile = pixels.ranges_with_margin(int(pixels.pixel_of(0.2, 0.0, 8)), 8, 3)
    for ranges in (None, tile):
        stored, registered = (read(db, name, ranges) for name in ("sdss", "sdss-dr8"))
        assert len(stored["ra"]) > 10
        np.testing.assert_equal(registered, stored)


@pytest.fixture
def galaxies(sky):
    return sky.galaxies[::10].copy()


def test_a_hats_collection_gives_the_rows_of_an_import(cli, sky):
    galaxies = sky.galaxies[::3].copy()
    galaxies["z_spec"] = np.where(np.arange(len(galaxies)) % 40, np.nan, galaxies["z_phot"])
    astroclust.import_galaxies(galaxies, survey="s82", db=cli.db)
    astroclust.import_candidates(sky.candidates, db=cli.db)
    astroclust.import_spectra(sky.spectra, db=cli.db)
    galaxies.rename_columns(["ra", "dec"], ["east", "north"])
    write_hats(cli.folder / "all/main", galaxies, "east", "north")
    write_hats(cli.folder / "all/margin", galaxies[:50], "east", "north")
    cli.write("all/collection.properties", "hats_primary_table_url=main\n")
    assert "Registered" in cli("import", "galaxies", "all", "--survey", "s82-v2").stdout
    copies = "SELECT count(*) FROM galaxies WHERE survey = 's82-v2'"
    assert cli.value(copies) == 0
    for survey in ("s82", "s82-v2"):
        astroclust.cluster(method="spectral", survey=survey, workers=1, db=cli.db)
        astroclust.calibrate(randoms=100, workers=1, db=cli.db)
    assert run_rows(cli, 2) == run_rows(cli, 1)
    # A member without a magnitude is a spectrum with no galaxy to copy.
    members = cli.value("SELECT count(DISTINCT galaxy) FROM memberships WHERE run_id = 2 AND mag")
    alike = "SELECT count(*) FROM galaxies a JOIN galaxies b USING (id, ra, mag_i, healpix) "
    assert cli.value(alike + "WHERE a.survey < b.survey") == cli.value(copies) == members > 50


@pytest.mark.parametrize("scheme", ["nested", "ring", "wrong", "none"])
def test_no_numbering_of_partitions_loses_galaxies(tmp_path, galaxies, scheme):
    galaxies = galaxies[np.random.default_rng(0).permutation(len(galaxies))]
    nested = pixels.pixel_of(galaxies["ra"], galaxies["dec"], 6)
    numbers, note = {
        "nested": (nested, "Registered"),
        "ring": (pixels.ring_numbers(nested, 6), "ring scheme"),
        "wrong": (nested + 1, "outside their file's pixel"),
        "none": (np.arange(len(nested)) % 3, "outside their file's pixel"),
    }[scheme]
    write_partitions(tmp_path / "hive", galaxies, "nside=64/healpix={}/part-0.parquet", numbers)
    assert note in register(tmp_path / "hive", tmp_path / "db").notes[0]
    astroclust.import_galaxies(galaxies, survey="sdss", db=tmp_path / "db")
    assert_read_alike(tmp_path / "db")


@pytest.mark.parametrize("ids", ["label", "none"])
def test_columns_are_read_as_an_import_reads_them(tmp_path, galaxies, ids):
    count = np.arange(len(galaxies))
    table = Table(
        {
            "label": np.char.add("G", count.astype(str)),
            "RA": galaxies["ra"] / 15,
            "DEC": np.where(count % 97, galaxies["dec"], -999),
            "flux": 10 ** (9 - 0.4 * np.column_stack([galaxies["mag_g"], galaxies["mag_r"]])),
            "mag_i": np.where(count % 7, galaxies["mag_i"], 99).astype("f4"),
            "z_phot": MaskedColumn(galaxies["z_phot"], mask=count % 5 == 0),
            "ebv": count % 9 / 100,
            "remark": np.full(len(count), "unused"),
        },
        units={"RA": "hourangle"},
    )[np.r_[1, 2, count]]
    (tmp_path / "files").mkdir()
    for name, rows in (("whole", table), ("files/a", table[:900]), ("files/b", table[900:])):
        rows.write(tmp_path / f"{name}.parquet")
    columns = {"id": ids, "mag_g": "flux[0]:nanomaggies", "mag_r": "flux[1]:nanomaggies"}
    options = {"columns": columns, "deredden": True, "db": tmp_path / "db"}
    stored = astroclust.import_galaxies(tmp_path / "whole.parquet", survey="sdss", **options)
    registered = register(tmp_path / "files", **options)
    assert (registered.rows_added, registered.columns) == (stored.rows_added, stored.columns)
    assert_read_alike(tmp_path / "db")


@pytest.mark.parametrize("stored_guesses", [True, False])
def test_a_part_of_a_file_is_read_as_the_whole_was(tmp_path, stored_guesses):
    """Alone, the first patch would pass for SDSS's stars, with redshifts in place of magnitudes."""
    ra = np.r_[100 + np.arange(5) / 100, 140 + np.arange(40) / 100]
    near = ra < 120
    table = Table({"objid": np.arange(45), "ra": ra, "dec": np.full(45, 20.0)})
    table["type"], table["mag_r"] = np.where(near, 6, 2), np.where(near, 5.0, 15.0)
    write_parquet(tmp_path / "files/all.parquet", table)
    register(tmp_path / "files", tmp_path / "db")
    with open_catalog(tmp_path / "db") as db:
        if not stored_guesses:
            # As an earlier release left it.
            with db.conn:
                db.execute("UPDATE survey_files SET guesses = NULL")
        ranges = pixels.ranges_near(ra[near], table["dec"].data[near], 1.0)
        found = partition_reader.read_galaxies(db, find_survey(db, None), ranges)
    assert sorted(found["id"]) == ["0", "1", "2", "3", "4"]


def test_changed_files_are_noticed_and_moved_ones_keep_their_runs(cli, sky, galaxies):
    numbers = pixels.pixel_of(galaxies["ra"], galaxies["dec"], 5)
    folder = write_partitions(cli.folder / "old", galaxies, "healpix={}/part.parquet", numbers)
    register(folder, cli.db)
    astroclust.import_candidates(sky.candidates, db=cli.db)
    file = min(folder.rglob("*.parquet"))
    content = file.read_bytes()

    def refused(cause):
        with pytest.raises(AstroclustError, match=f"{cause}.* since the survey"):
            astroclust.cluster(method=Watched(), workers=1, db=cli.db)

    file.unlink()
    refused("is missing")
    file.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])
    refused("has changed")
    file.write_bytes(content)
    write_parquet(folder / "more.parquet", sky.galaxies[1:2])
    refused("is new")
    (folder / "more.parquet").unlink()
    os.utime(file, (0, 0))
    astroclust.cluster(method=Watched(), workers=1, db=cli.db)

    register(shutil.move(folder, cli.folder / "new"), cli.db)
    astroclust.calibrate(method=Watched(), randoms=100, workers=1, db=cli.db)
    write_parquet(cli.folder / "new/more.parquet", sky.galaxies[1:2])
    assert register(cli.folder / "new", cli.db).rows_added == len(galaxies) + 1
    with pytest.raises(AstroclustError, match="have changed since run 1"):
        astroclust.calibrate(method=Watched(), db=cli.db)


def test_stored_and_registered_galaxies_do_not_mix(tmp_path, galaxies):
    write_parquet(tmp_path / "files/all.parquet", galaxies)
    register(tmp_path / "files", tmp_path / "db")
    with pytest.raises(AstroclustError, match="cannot add"):
        astroclust.import_galaxies(galaxies, db=tmp_path / "db")
    astroclust.import_galaxies(galaxies, survey="sdss", db=tmp_path / "db")
    with pytest.raises(AstroclustError, match="are stored in the catalog"):
        register(tmp_path / "files", tmp_path / "db", "sdss")


@pytest.mark.parametrize(
    "cause",
    [
        "ring scheme",
        "outside the nested",
        "lacks 1 of the partitions",
        "margin catalog",
        "have an id in common",
        "at another position",
        "differ in mag_u",
        "cannot be read as Parquet",
        "they were not degrees",
        "no Parquet files",
        "a narrow strip",
        "within a few arcsec",
        "import candidates",
    ],
)
def test_a_faulty_folder_is_refused_whole(cli, galaxies, monkeypatch, cause):
    monkeypatch.setattr(registration, "_IDS_COMPARED", 500)
    folder = cli.folder / "survey"
    nested = pixels.pixel_of(galaxies["ra"], galaxies["dec"], 5)
    write_parquet(folder / "a.parquet", galaxies[:2000])
    rest, hats = galaxies[2000:], "Norder=5/Dir=0/Npix={}/part.parquet"
    match cause:
        case "ring scheme":
            write_partitions(folder, rest, hats, pixels.ring_numbers(nested[2000:], 5))
        case "outside the nested":
            write_partitions(folder, rest, hats, nested[2000:] + 1)
        case "lacks 1 of the partitions":
            min(write_hats(folder, rest).rglob("Npix=*")).unlink()
        case "margin catalog":
            cli.write("survey/properties", "dataproduct_type=margin")
        case "have an id in common":
            write_parquet(folder / "b.parquet", galaxies[1900:])
        case "at another position":
            rest["id"][5] = rest["id"][50]
            write_parquet(folder / "b.parquet", rest)
        case "differ in mag_u":
            del rest["mag_u", "mag_u_err"]
            write_parquet(folder / "b.parquet", rest)
        case "cannot be read as Parquet":
            (folder / "b.parquet").write_bytes((folder / "a.parquet").read_bytes()[:5000])
        case "they were not degrees":
            galaxies["ra"] /= 15
            write_parquet(folder / "a.parquet", galaxies)
        case "a narrow strip":
            galaxies["ra"] = 3 + galaxies["ra"] % 1 / 15
            write_parquet(folder / "a.parquet", galaxies[:2000])
            write_parquet(folder / "b.parquet", galaxies[2000:])
        case "within a few arcsec":
            galaxies["ra"][:1001], galaxies["dec"][:1001] = 0.0, 0.0
            write_parquet(folder / "a.parquet", galaxies)
        case "import candidates":
            galaxies["richness"] = 30.0
            write_parquet(folder / "a.parquet", galaxies["id", "ra", "dec", "richness"])
        case "no Parquet files":
            (folder / "a.parquet").unlink()
    with pytest.raises(AstroclustError, match=cause):
        register(folder, cli.db)
    assert not cli.db.exists() or cli.value("SELECT count(*) FROM surveys") == 0


def test_partitions_that_hold_only_stars_are_passed_over(tmp_path, galaxies):
    part = np.arange(len(galaxies)) % 3
    galaxies["type"] = np.where(part == 1, "GALAXY", "STAR")
    write_partitions(tmp_path / "hive", galaxies, "part-{}.parquet", part)
    report = register(tmp_path / "hive", tmp_path / "db")
    assert report.rows_added == len(read(tmp_path / "db", "sdss-dr8")["ra"]) == np.sum(part == 1)
    assert f"not being galaxies: {np.sum(part != 1):,}." in " ".join(report.notes)
    (tmp_path / "hive/part-1.parquet").unlink()
    with pytest.raises(AstroclustError, match="no usable rows"):
        register(tmp_path / "hive", tmp_path / "other")
