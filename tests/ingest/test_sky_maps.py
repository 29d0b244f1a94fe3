import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table
from astropy_healpix import HEALPix
from healsparse import HealSparseMap
from hypothesis import given, settings
from hypothesis import strategies as st
from mocpy import MOC

import astroclust
from astroclust import AstroclustError
from astroclust.catalog import sky_maps
from astroclust.catalog.database import open_catalog
from astroclust.ingest import map_files
from astroclust.sky import geometry, pixels
from astroclust.sky.maps import SkyMap

ORDER = 12
CENTER = (45.0, 0.0)


@pytest.fixture(scope="module")
def patch():
    """Pixels within 20 arcmin of a corner that four tiles share, but for a hole of 3 arcmin."""
    near = HEALPix(2**ORDER, order="nested").cone_search_lonlat(*CENTER * u.deg, 20 * u.arcmin)
    return np.sort(near[geometry.separation_arcmin(*pixels.position_of(near, ORDER), *CENTER) > 3])


@pytest.fixture
def db(cli):
    rng = np.random.default_rng(0)
    ra, dec = geometry.from_plane(*rng.uniform(-15, 15, (2, 3000)), *CENTER)
    galaxies = {"ra": ra, "dec": dec, "mag_r": rng.normal(21, 1, 3000)}
    astroclust.import_galaxies(Table(galaxies), survey="sdss", db=cli.db)
    return cli.db


def write_healpix(path, numbers, values, **header):
    table = fits.table_to_hdu(Table({"PIXEL": numbers, "SIGNAL": values * np.ones(len(numbers))}))
    table.header.update({"NSIDE": 2**ORDER, "ORDERING": "NESTED"} | header)
    table.writeto(path)
    return path


def write_healsparse(path, numbers, values):
    sparse = HealSparseMap.make_empty(32, 2**ORDER, values.dtype)
    sparse[numbers] = values
    sparse.write(str(path))
    return path


def stored(db, kind):
    with open_catalog(db) as catalog:
        return sky_maps.read_map(catalog, "sdss", kind)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(0, 47), st.sampled_from([0.5, 1.0])))
def test_a_map_gives_back_its_pixels(levels):
    made = SkyMap.from_pixels(np.array(list(levels), int), 1, np.array(list(levels.values())))
    centers = pixels.position_of(np.arange(48), 1)
    assert made.share(*centers).tolist() == [levels.get(pixel, 0) for pixel in range(48)]
    assert np.all(made.complement().share(*centers) + made.share(*centers) == 1)


@pytest.mark.parametrize("layout", ["moc", "json", "nested", "ring", "healsparse"])
def test_each_format_gives_the_same_footprint(db, tmp_path, patch, layout):
    path = tmp_path / ("mask.json" if layout == "json" else "mask.fits")
    if layout in ("moc", "json"):
        MOC.from_healpix_cells(patch, ORDER, ORDER).save(path, format=path.suffix[1:])
    elif layout == "healsparse":
        write_healsparse(path, patch, np.ones(len(patch), bool))
    else:
        numbers = pixels.ring_numbers(patch, ORDER) if layout == "ring" else patch
        write_healpix(path, numbers, 1, ORDERING=layout.upper())
    astroclust.import_footprint(path, db=db)
    found = stored(db, "footprint")
    assert found.contains(*pixels.position_of(patch, ORDER)).all()
    assert found.area_deg2 * 3600 == pytest.approx(len(patch) * pixels.area_arcmin2(ORDER))


def test_a_whole_sky_map_at_five_sigma(db, tmp_path):
    table = fits.table_to_hdu(Table({"T": np.full((3, 1024), 23.0)}))
    table.header["ORDERING"] = "RING"
    table.writeto(tmp_path / "depth.fits")
    astroclust.import_depth(tmp_path / "depth.fits", sigma=5, db=db)
    assert stored(db, "depth").at(*CENTER) == pytest.approx(22.247, abs=0.001)


def test_a_mask_of_stars_must_be_inverted(db, tmp_path):
    path = write_healpix(tmp_path / "stars.fits", pixels.pixel_of([45.0], [0.1], ORDER), 1)
    with pytest.raises(AstroclustError, match="--invert"):
        astroclust.import_footprint(path, db=db)
    astroclust.import_footprint(path, invert=True, db=db)
    assert stored(db, "footprint").contains([45, 45], [0.1, 0.2]).tolist() == [False, True]


def test_bad_maps_are_refused_and_leave_nothing(db, tmp_path, patch):
    (tmp_path / "text.fits").write_text("ra,dec\n1,2\n")
    (tmp_path / "notes.txt").write_text("ra,dec\n1,2\n")
    for path, cause in [
        (tmp_path / "absent.fits", "no file"),
        (tmp_path / "text.fits", "cannot be read"),
        (tmp_path / "notes.txt", "cannot be read"),
        (write_healpix(tmp_path / "a.fits", patch, 22, COORDSYS="X"), "--frame equatorial"),
        (write_healpix(tmp_path / "b.fits", patch, 22, ORDERING=""), "ORDERING"),
        (write_healpix(tmp_path / "c.fits", patch, 22, ORDERING="RING"), "0% of the galaxies"),
        (write_healpix(tmp_path / "d.fits", patch, 900), "not limiting magnitudes"),
    ]:
        with pytest.raises(AstroclustError, match=cause):
            astroclust.import_depth(path, db=db)
    assert len(astroclust.imports(db=db)) == 1


def test_maps_drive_a_run_and_its_randoms_and_can_be_removed(filled, sky):
    ra, dec = (float(sky.candidates[name][0]) for name in ("ra", "dec"))
    near = HEALPix(2**ORDER, order="nested").cone_search_lonlat(0 * u.deg, 0 * u.deg, 1 * u.deg)
    away = geometry.separation_arcmin(*pixels.position_of(near, ORDER), ra, dec)
    write_healpix(filled.folder / "mask.fits", near[away > 4], 1)
    write_healsparse(filled.folder / "depth.hsp", near, np.full(len(near), 23.25, np.float32))
    assert "lie outside it" in filled("import", "footprint", "mask.fits").stdout
    assert filled.json("import", "depth", "depth.hsp")["kind"] == "depth"
    assert astroclust.import_depth(filled.folder / "depth.hsp", db=filled.db).rows_added == 0

    found = astroclust.cluster(workers=1, db=filled.db)
    assert found["status"][0] == "no_data"
    assert filled.rows("SELECT DISTINCT depth_mag FROM detections WHERE score") == [
        {"depth_mag": 23.25}
    ]
    astroclust.calibrate(randoms=300, workers=1, db=filled.db)
    randoms = astroclust.sql("SELECT ra, dec FROM randoms", db=filled.db)
    assert geometry.separation_arcmin(randoms["ra"], randoms["dec"], ra, dec).min() > 3

    number = filled.value("SELECT id FROM imports WHERE kind = 'footprint'")
    assert "stale" in " ".join(astroclust.remove_import(number, db=filled.db))
    assert astroclust.cluster(workers=1, db=filled.db)["status"][0] != "no_data"


def test_the_real_footprint_of_cosmos(cli, data):
    places = Table.read(data / "cosmos/galaxies.csv.gz", format="ascii.csv")["ra", "dec", "mag_z"]
    astroclust.import_galaxies(places, survey="sdss", db=cli.db)
    astroclust.import_footprint(data / "cosmos/footprint.moc.fits", db=cli.db)
    assert stored(cli.db, "footprint").contains(places["ra"], places["dec"]).mean() > 0.9


@pytest.mark.parametrize("write", [write_healpix, write_healsparse])
def test_a_map_of_too_many_pixels_is_refused(db, patch, write, monkeypatch):
    path = write(db.with_name("fine.fits"), patch, np.ones(len(patch)))
    monkeypatch.setattr(map_files, "MOST_PIXELS", len(patch) - 1)
    with pytest.raises(AstroclustError, match=f"fine.fits covers {len(patch):,} pixels"):
        astroclust.import_footprint(path, db=db)
    monkeypatch.setattr(map_files, "MOST_PIXELS", len(patch))
    assert astroclust.import_footprint(path, db=db).rows_added
