"""Spectra, maps, images and curves in real layouts: each row of input_cases/cases.csv."""

import csv
import shutil

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import astroclust
from astroclust.catalog import sky_maps
from astroclust.catalog.database import open_catalog
from astroclust.curves import read_band
from astroclust.errors import AstroclustError
from astroclust.ingest.images import pixels_at
from astroclust.sky import geometry, pixels

TWO = {"z_spec": [0.2213, 0.2198]}
#: The stored rows, or words of the refusal.
TABLES = {
    "spectra_type_letter.csv": {"z_spec": [0.2213]},
    "spectra_qop.csv": TWO,
    "spectra_nq.csv": TWO,
    "spectra_failed_fit.csv": {"z_spec": [0.0413, 0.0398]},
    "spectra_alpha_delta.csv": {"z_spec": [0.6213, 0.6198], "dec": [2.201, 2.212]},
    "spectra_two_epochs.csv": {"ra": [150.101, 150.112], "dec": [2.201, 2.212]},
    "spectra_desi_fiberstatus.csv": TWO,
    "spectra_redrock.fits": "Join its REDSHIFTS",
    "galaxies_photoobj.fits": {
        "id": ["1237000000000000011", "1237000000000000012"],
        "cz": [None] * 2,
        "mag_total": [17.9 - 0.04] * 2,
    },
    "galaxies_skyserver_cz.csv": {"cz": [None] * 2, "z_spec": [None] * 2},
    "galaxies_allwise.csv": {"mag_w1": [15.21, 16.02], "mag_w2_err": [0.07, 0.12]},
    "galaxies_2mass.csv": {"mag_j": [15.21, 16.02], "mag_k_err": [0.08, 0.13]},
    "galaxies_eazy.cat": "mag_f606w=f_f606w:UNIT",
    "galaxies_euclid_hats.csv": {"mag_total": [pytest.approx(22.049 - 0.016, abs=0.006)]},
    "galaxies_desc_cmodel.csv": {"mag_r": [20.0]},
    "candidates_numbered_phrases.tbl": {"ra": [35.512, 150.101], "z_known": [0.52, 0.31]},
}
DEPTHS = {"depth_record.hsp": 22.5, "depth_second_column.fits": 22.5}
DEPTHS |= {"depth_five_bands.fits": 22.5, "depth_nsig5.fits": 21.75}
#: The options, the area in deg², and the least covered share at a galaxy.
FOOTPRINTS = {
    **dict.fromkeys(("mask_nest_keyword.fits", "mask_coordsys_cel.fits"), ({}, 3.724, 1)),
    **dict.fromkeys(("mask_pix_column.fits", "mask_hpxpixel.fits"), ({}, 3.724, 1)),
    **dict.fromkeys(
        ("moc_no_mocorder.fits", "moc_gzipped.fits.gz", "moc_text.moc"), ({}, 3.606, 1)
    ),
    "mask_galactic_coord_keyword.fits": ({}, None, 1),
    "mask_galactic_unlabelled.fits": ({"frame": "galactic"}, None, 1),
    "mask_masked_share.fits": ({"invert": True}, None, 0.95),
    "mask_zero_is_good.hsp": ({"invert": True}, 2.570, None),
}
CURVES = {"filter_3400nm.txt": 33_850, "filter_svo.xml": 12_475}
CURVES |= {"filter_three_columns.txt": 12_475, "filter_energy.txt": 12_475}
#: Words of the refusal, if there is one.
IMAGES = {"image_ecliptic.fits": "Ecliptic", "image_tnx.fits": "TNX", "image_cube.fits": "8 planes"}
IMAGES |= dict.fromkeys(f"image_{n}.fits" for n in ("car_past_180", "cunit_degree", "leftover_sip"))
IMAGES |= dict.fromkeys(f"image_{n}.fits" for n in ("cd_and_pc", "two_chips", "iqu"))


@pytest.fixture
def cases(data):
    return data / "input_cases"


@pytest.fixture
def db(cli, cases):
    astroclust.import_galaxies(cases / "galaxies.csv", survey="sdss", db=cli.db)
    return cli.db


def stored_map(db, kind):
    with open_catalog(db) as catalog:
        return sky_maps.read_map(catalog, "sdss", kind)


def test_no_case_is_left_out(cases):
    listed = csv.DictReader((cases / "cases.csv").read_text().splitlines())
    assert {row["file"] for row in listed} == {*TABLES, *DEPTHS, *FOOTPRINTS, *CURVES, *IMAGES}


@pytest.mark.parametrize("name", TABLES)
def test_tables(cli, cases, name):
    kind, expected = name.split("_")[0], TABLES[name]
    options = {"survey": "mine", "db": cli.db} if kind == "galaxies" else {"db": cli.db}
    run = getattr(astroclust, f"import_{kind}")
    if isinstance(expected, str):
        with pytest.raises(AstroclustError, match=expected):
            run(cases / name, **options)
        return
    run(cases / name, **options)
    rows = cli.rows(f"SELECT * FROM {kind} ORDER BY ra")
    for column, values in expected.items():
        assert [row[column] for row in rows] == pytest.approx(values), column


def test_the_cure_for_an_eazy_table_reads_its_bands_and_errors(cli, cases):
    curves = {"f606w": "acs_wfc_f606w", "f814w": "acs_wfc_f814w"}
    columns = {"mag_f606w": "f_f606w:zp=25"}
    astroclust.import_galaxies(
        cases / "galaxies_eazy.cat", survey="mine", columns=columns, curves=curves, db=cli.db
    )
    [row] = cli.rows("SELECT mag_f814w, mag_f814w_err FROM galaxies WHERE id = '1'")
    assert list(row.values()) == pytest.approx([22.6663, 0.00886], abs=1e-4)


@pytest.mark.parametrize("name", DEPTHS)
def test_depths(db, cases, name):
    astroclust.import_depth(cases / name, db=db)
    assert stored_map(db, "depth").at(150.5, 2.5) == pytest.approx(DEPTHS[name], abs=0.01)


def test_the_user_names_a_maps_column(cli, db, cases):
    cli("import", "depth", cases / "depth_five_bands.fits", "--column", "depth_u")
    assert stored_map(db, "depth").at(150.5, 2.5) == 21
    with pytest.raises(AstroclustError, match=r"DEPTH_U, DEPTH_G.*--column NAME"):
        astroclust.import_footprint(cases / "depth_five_bands.fits", db=db)


@pytest.mark.parametrize("name", FOOTPRINTS)
def test_footprints(db, cases, name):
    options, area, share = FOOTPRINTS[name]
    astroclust.import_footprint(cases / name, db=db, **options)
    found, galaxies = stored_map(db, "footprint"), Table.read(cases / "galaxies.csv")
    assert area is None or found.area_deg2 == pytest.approx(area, abs=0.001)
    assert share is None or found.share(galaxies["ra"], galaxies["dec"]).min() == pytest.approx(
        share
    )


def test_a_galactic_mask_is_rotated(db, cases):
    astroclust.import_footprint(cases / "mask_galactic_coord_keyword.fits", db=db)
    ring = fits.getdata(cases / "mask_galactic_coord_keyword.fits")["T"]
    nested = np.arange(len(ring))
    sky = SkyCoord(*pixels.position_of(nested, 6), unit="deg", frame="galactic").icrs
    covered = stored_map(db, "footprint").contains(sky.ra.deg, sky.dec.deg)
    assert np.array_equal(covered, ring[pixels.ring_numbers(nested, 6)] > 0)


def test_doubtful_masks_are_not_taken_silently(db, cases):
    with pytest.raises(AstroclustError, match="0 is good, add --invert"):
        astroclust.import_footprint(cases / "mask_zero_is_good.hsp", db=db)
    try:
        said = " ".join(
            astroclust.import_footprint(cases / "mask_galactic_unlabelled.fits", db=db).notes
        )
    except AstroclustError as error:
        said = str(error)
    assert "taken to be equatorial" in said


def test_a_truncated_moc_leaves_the_footprint_alone(db, cases):
    astroclust.import_footprint(cases / "moc_no_mocorder.fits", db=db)
    cut = db.with_name("cut.fits")
    cut.write_bytes((cases / "moc_no_mocorder.fits").read_bytes()[: 2 * 2880 + 300])
    with pytest.raises(AstroclustError, match="cannot be read"):
        astroclust.import_footprint(cut, db=db)
    assert stored_map(db, "footprint").area_deg2 == pytest.approx(3.606, abs=0.001)


@pytest.mark.parametrize("name", CURVES)
def test_curves(cases, name):
    assert read_band(cases / name).wavelength == pytest.approx(CURVES[name], rel=0.005)


def test_a_curve_of_energy_becomes_one_of_photons(cases):
    energy, photons = (read_band(cases / name) for name in ("filter_energy.txt", "filter_svo.xml"))
    assert 10 < photons.wavelength - energy.wavelength < 50


def test_a_curve_must_lie_where_its_band_does(cli, cases):
    lines = (cases / "filter_3400nm.txt").read_text().splitlines()
    curves = {"w1": cli.folder / cli.write("w1.txt", "\n".join(lines[1:]))}
    with pytest.raises(AstroclustError, match="w1 lies near 33,500"):
        astroclust.import_galaxies(
            cases / "galaxies_w1.csv", survey="sdss", curves=curves, db=cli.db
        )


@pytest.mark.parametrize("name", IMAGES)
def test_images(cli, cases, name):
    kind = "optical" if "cube" in name else "xray"
    if IMAGES[name]:
        with pytest.raises(AstroclustError, match=IMAGES[name]):
            astroclust.import_image(cases / name, kind=kind, db=cli.db)
        return
    extension = 2 if "chips" in name else 0
    astroclust.import_image(f"{cases / name}[{extension}]", kind=kind, db=cli.db)
    [image] = cli.rows("SELECT * FROM images")
    assert geometry.separation_arcmin(image["ra"], image["dec"], 150.5, 2.5) < 0.3
    assert image["pixel_arcsec"] == pytest.approx(4, rel=0.01)
    plane = fits.getdata(cases / name, extension).reshape(-1, 96, 96)[0]
    x, y = pixels_at(WCS(fits.Header.fromstring(image["wcs"])), 150.5167, 2.5083)
    assert (y, x) == pytest.approx(np.add(np.unravel_index(plane.argmax(), (96, 96)), 0.5), abs=1.5)


def test_an_image_that_is_left_out_is_named(cli, cases):
    shutil.copy(cases / "image_two_chips.fits", cli.folder / "a.fits")
    assert "'a.fits[2]'" in cli("import", "image", "a.fits", "--kind", "xray").stderr
    astroclust.import_image(cli.folder / "a.fits[CCD2]", kind="xray", db=cli.db)
    assert cli.value("SELECT count(*) FROM images") == 2
    astroclust.remove_image("a.fits", db=cli.db)
    assert cli.value("SELECT count(*) FROM images") == 0


def test_a_title_gives_a_curve_no_unit_and_no_kind(tmp_path):
    for name, title in (("a", ""), ("b", "# Dark Energy Survey r, 150 nm wide\n")):
        (tmp_path / name).write_text(f"{title}5600 0\n5700 1\n7100 1\n7200 0\n")
    assert read_band(tmp_path / "a").response == read_band(tmp_path / "b").response
