"""Columns, units and missing values."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table

from astroclust.errors import UsageError
from astroclust.ingest.files import ColumnUse, read
from reading_tools import assert_columns, load, read_table, refusal

NAN = np.nan
M87 = {"ra": [187.705833], "dec": [12.391111]}


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ("ra,dec\n12:30:49.4,+12:23:28", {}),
        ("RAJ2000,DEJ2000\n12 30 49.4,+12 23 28", {}),
        ("ra,dec\n12h30m49.4s,12d23m28s", {}),
        ("ra,dec\n187d42m21s,12°23'28''", {}),
        ("ra;dec\n12:30:49,4;12:23:28,0", {}),
        ("ra,dec\n187:42:21,12:23:28", {"ra": "ra:deg"}),
        ("ra,dec\n-172.294167,12.391111", {}),
        ("RA (h),Dec (J2000)\n12.5137222,12.391111", {}),
        ("ra_hours,dec\n12.5137222,12.391111", {}),
        ("ra,dec\n12.5137222,12.391111", {"ra": "ra:hours"}),
        ("ra,dec\nrad,rad\n3.27608481,0.21626569", {}),
        ("RAh,RAm,RAs,DE-,DEd,DEm,DEs\n12,30,49.4,+,12,23,28", {}),
        ("RA;;;Dec;;\n12;30;49.4;12;23;28", {}),
        ("n;;RA;;;Dec;;q\n;hh;mm;ss.s;dd;mm;ss;\nx;12;30;49.4;12;23;28;1", {}),
        ("a,b,c,d,e,f\n12,30,49.4,12,23,28", {"ra": "a,b,c", "dec": "D,E,F"}),
        ("M87 12 30 49.4 +12 23 28", {"ra": "2,3,4", "dec": "5,6,7"}),
    ],
)
def test_positions(tmp_path, text, mapping):
    assert_columns(load(tmp_path, text, "candidates", **mapping), M87)


@pytest.mark.parametrize(
    "text",
    [
        "ra,dec\n02:00:00,-00:30:00",
        "ra,dec\n30,\u221200 30",
        "ra,DEd,DEm,DEs\n30,-00,30,00",
        "ra,DEd,DEm,DEs\n30,0,-30,0",
        "ra,DE-,DEd,DEm,DEs\n30,-,0,30,0",
    ],
)
def test_just_south_of_the_equator(tmp_path, text):
    assert_columns(load(tmp_path, text), {"ra": [30], "dec": [-0.5]})


def test_a_sign_lost_from_minus_zero_is_refused(tmp_path):
    text = "ra,DEd,DEm,DEs\n30,-1,5,0\n" + "30,0,30,0\n" * 3
    assert "sign is lost" in refusal(tmp_path, text)
    table = Table({"ra": [30.0], "DEd": [0], "DEm": [30], "DEs": [0.0]})
    assert "sign is lost" in refusal(tmp_path, table)
    assert load(tmp_path, table, dec="DEd,DEm,DEs:deg")["dec"] == [0.5]


def test_undeclared_hours_are_refused_where_they_show(tmp_path):
    text = "ra,dec\n" + "".join(f"{ra + 0.9},5\n" for ra in range(24))
    assert "--column ra=ra:hours" in refusal(tmp_path, text)
    assert load(tmp_path, text, ra="ra:deg")["ra"][-1] == 23.9


def test_b1950_is_refused(tmp_path):
    text = "#Column\tRA\t(F8.4)\tRight ascension (B1950)\nRA\tDE\n30.5\t2.5\n"
    assert "B1950" in refusal(tmp_path, text)


@pytest.mark.parametrize(
    ("header", "mapping"),
    [
        ("mag_g,mag_r,mag_r_err", {}),
        ("dered_g,dered_r,err_r", {}),
        ("modelMag_g,modelMag_r,modelMagErr_r", {}),
        ("g,r,Err_r", {}),
        ("gmag,rmag,e_rmag", {}),
        ("MAG_AUTO_G,MAG_AUTO_R,MAGERR_AUTO_R", {}),
        ("gMeanKronMag,rMeanKronMag,rMeanKronMagErr", {}),
        ("Mag G,Mag R (mag),Mag R Err", {}),
        ("a,b2,c", {"mag_g": "a", "mag_r": "b2", "mag_r_err": "c"}),
    ],
)
def test_magnitude_aliases(tmp_path, header, mapping):
    found = load(tmp_path, f"ra,dec,{header}\n30,1,20.5,19.5,0.1", **mapping)
    assert set(found) == {"ra", "dec", "mag_g", "mag_r", "mag_r_err"}
    assert_columns(found, {"mag_g": [20.5], "mag_r": [19.5], "mag_r_err": [0.1]})


def test_bands_come_from_one_kind_of_magnitude(tmp_path):
    text = "ra,dec,gPSFMag,rPSFMag,gKronMag,rKronMag\n30,1,21,20,19,18"
    assert "--column mag_g=gKronMag or --column mag_g=gPSFMag" in refusal(tmp_path, text)
    assert_columns(load(tmp_path, text, mag_g="gPSFMag"), {"mag_g": [21], "mag_r": [20]})


@pytest.mark.parametrize("others", ["mag_g,mag_r", "dered_g,dered_r"])
def test_naming_one_more_band_keeps_the_others(tmp_path, others):
    found = load(tmp_path, f"ra,dec,{others},z\n30,1,21,20,19", mag_z="z")
    assert_columns(found, {"mag_g": [21], "mag_r": [20], "mag_z": [19]})


def test_dereddened_magnitudes_are_preferred_and_declared():
    names = ["ra", "dec", "g", "r", "i", "z", "dered_g", "dered_r", "dered_z", "_r"]
    reading = read(
        Table(rows=[[30, 1, 20, 19, 18, 14, 19.5, 18.5, 13.5, 2]], names=names), "galaxies"
    )
    assert reading.dereddened
    assert ColumnUse("mag_r", "dered_r", "dereddened magnitude") in reading.columns
    assert reading.ignored == ["g", "r", "i", "z", "_r"]


def test_fluxes(tmp_path):
    legacy = "ra,dec,flux_g,flux_ivar_g\n30,1,10,4\n30,1,-0.2,4"
    assert_columns(load(tmp_path, legacy), {"mag_g": [20, NAN], "mag_g_err": [0.054287, NAN]})
    text = "ra,dec,flux_g,flux_r,fluxerr_r\n30,1,100,1000,100"
    assert "mag_g=flux_g:nanomaggies" in refusal(tmp_path, text)
    expected = {"mag_g": [25], "mag_r": [22.5], "mag_r_err": [0.108574]}
    assert_columns(load(tmp_path, text, mag_g="flux_g:zp=30"), expected)
    assert_columns(load(tmp_path, text, mag_g="flux_g:uJy"), {"mag_g": [18.9]})
    mixed = "ra,dec,f,mag_g_err\n30,1,10,0.3"
    assert_columns(load(tmp_path, mixed, mag_g="f:nanomaggies"), {"mag_g_err": [0.3]})


@pytest.mark.parametrize(
    ("kind", "others", "value", "meaning"),
    [
        ("galaxies", "g,r,i", 18, "mag_z"),
        ("velocities", "cz,g,r,i", 18, "mag_z"),
        ("candidates", "a", 0.3, "z_known"),
        ("spectra", "a", 0.3, "z_spec"),
        ("velocities", "K", 0.3, "z_spec"),
        ("galaxies", "a", 0.3, None),
        ("galaxies", "mag_g,mag_r", 0.3, None),
        ("galaxies", "g,r,i", 0.3, None),
        ("spectra", "g,r,i", 0.3, None),
        ("candidates", "g,r,i", 0.3, None),
        ("velocities", "gmag,rmag", 0.3, None),
    ],
)
def test_bare_z(tmp_path, kind, others, value, meaning):
    text = f"ra,dec,z,{others}\n30,1,{value}" + ",19" * len(others.split(","))
    if meaning is None:
        meaning = "z_known" if kind == "candidates" else "z_spec"
        assert f"--column {meaning}=z" in refusal(tmp_path, text, kind)
        assert load(tmp_path, text, kind, **{meaning: "z"})[meaning] == [value]
    else:
        assert load(tmp_path, text, kind)[meaning] == [value]


def test_missing_is_judged_per_quantity(tmp_path):
    text = "ra,dec,mag_r,z_phot,cz\n99,1,99,-1,99\n30,1,-9999.1,null,-999\n"
    text += "30,1,,0,-300\n-999,-999,18,.1,5\n"
    expected = {"ra": [99, 30, 30], "mag_r": [NAN] * 3, "z_phot": [NAN] * 3, "cz": [99, NAN, -300]}
    assert_columns(load(tmp_path, text), expected)
    reading = read(tmp_path / "table.csv", "velocities")
    assert [batch.lines.tolist() for batch in reading.batches()] == [[2, 4]]
    assert "Rows skipped for having no position: 1 (line 5)" in reading.notes
    assert "Rows skipped for having no velocity: 1 (line 3)" in reading.notes


def test_a_velocity_that_repeats_like_a_mark_is_one(tmp_path):
    text = "ra,dec,cz\n30,1,1200\n" + "30,1,-99\n" * 4
    assert load(tmp_path, text, "velocities")["cz"].tolist() == [1200]


def test_units_are_converted(tmp_path):
    spectra = load(tmp_path, "ra,dec,cz,e_cz\n30,1,29979.2458,29.9792458", "spectra")
    assert_columns(spectra, {"z_spec": [0.1], "z_spec_err": [1e-4]})
    assert "cz" not in spectra
    text = "ra,dec,Flux,e_Flux,poserr\ndeg,deg,10-17W/m2,,arcmin\n30,1,2,1,0.5"
    expected = {"flux": [2e-14], "flux_err": [1e-14], "position_err_arcsec": [30]}
    assert_columns(load(tmp_path, text, "candidates"), expected)
    scaled = load(tmp_path, "ra,dec,flux\n30,1,2", "candidates", flux="flux:1e-14")
    assert_columns(scaled, {"flux": [2e-14]})
    assert "flux" not in load(tmp_path, "ra,dec,flux (mJy)\n30,1,2", "candidates")


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("ra,dec\n30,1\n\n30,91", "galaxies", "table.csv, line 4, column dec: '91'"),
        ("ra,dec\n361,1", "galaxies", "line 2, column ra: '361'"),
        ("ra,dec\n12:61:00,1", "galaxies", "over 60"),
        ("ra,dec\n187:42:21,1", "galaxies", "--column ra=ra:deg"),
        ("ra,dec,mag_r\n30,1,>22", "galaxies", "column mag_r: '>22' is not a number"),
        ("ra,dec,mag_r\n30,1,-21.5", "galaxies", "apparent magnitude"),
        ("ra,dec,z\n30,1,1500", "spectra", "--column cz=z"),
        ("ra,dec,cz\n30,1,0.004", "velocities", "--column z_spec=cz"),
        ('ra,dec,cz\n30.5,1,"11,706"', "velocities", "ambiguous"),
        ("ra;dec;cz\n30,5;1,5;11.706", "velocities", "ambiguous"),
        ("ra,dec,flux\n30,1,2.5", "candidates", "flux=flux:1e-14"),
        ("id,ra,dec\n1.2377E+18,30,1", "galaxies", "lost digits"),
        ("id,ra,dec\n" + "1237668623551880000,30,1\n" * 5, "galaxies", "lost digits"),
        ("RA_Xray,RAJ2000,dec\n30,30,1", "candidates", "--column ra=RAJ2000 or"),
        ("RA_BCG,DEC_BCG\n30,1", "candidates", "--column ra=RA_BCG --column dec=DEC_BCG"),
        ("ra,ra,dec\n30,31,1", "candidates", "--column ra=1 or --column ra=2"),
        ("ra,dec\n30,1", "spectra", "--column z_spec=NAME"),
        ("ra,dec,z_phot\n30,1,0.2", "attachments", "--column id=NAME"),
        ("ra,dec,cz\n30,1,0", "velocities", "no usable rows"),
    ],
)
def test_refusals(tmp_path, text, kind, message):
    assert message in refusal(tmp_path, text, kind)


def test_ra_and_dec_are_not_mixed_from_two_positions(tmp_path):
    text = "RA_Xray,DEC_Xray,RA_BCG,DEC_BCG\n30,1,31,2"
    assert "dec=DEC_BCG" in refusal(tmp_path, text, "candidates", ra="RA_BCG")


@pytest.mark.parametrize(
    "mapping", [{"ra": "nowhere"}, {"colour": "ra"}, {"cz": "ra,dec"}, {"ra": "ra[0]"}, {"ra": "9"}]
)
def test_a_wrong_mapping_is_a_usage_error(mapping):
    with pytest.raises(UsageError):
        read(Table({"ra": [30.0], "dec": [1.0]}), "galaxies", columns=mapping)


def test_a_column_can_be_left_out(tmp_path):
    assert set(load(tmp_path, "id,ra,dec\n1.2E+18,30,1", id="none")) == {"ra", "dec"}


def test_ids_stay_as_written(tmp_path):
    ids = ["18446744073709551615", "007", "1E0657-56", "NA", ""]
    text = "id,z_phot\n" + "".join(f"{name},0.2\n" for name in ids)
    assert load(tmp_path, text, "attachments")["id"].tolist() == ids[:-1]
    assert "lost digits" in refusal(tmp_path, Table({"id": [1.2e18]}), "attachments")


def test_candidates_keep_their_other_columns(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(
        "ra,dec,big,obs,M,note,M\n30,1,18446744073709551615,007,1.5,a b,1\n31,1,,08,,,2\n"
    )
    (batch,) = read(path, "candidates").batches()
    assert {name: values.tolist() for name, values in batch.extra.items()} == {
        "big": [2**64 - 1, None],
        "obs": ["007", "08"],
        "M": [1.5, None],
        "note": ["a b", ""],
        "M_7": [1, 2],
    }


def test_tables_in_memory(tmp_path):
    table = QTable({"where": SkyCoord([2] * u.hourangle, [1] * u.deg), "cz": [5e5] * u.m / u.s})
    table["mag_r"] = MaskedColumn([18.0], mask=[True])
    assert_columns(load(tmp_path, table), {"ra": [30], "dec": [1], "cz": [500], "mag_r": [NAN]})
    before = read(table, "galaxies").sha256
    assert read(table.copy(), "galaxies").sha256 == before
    table["cz"] *= 2
    assert read(table, "galaxies").sha256 != before


def test_read_table_keeps_every_row_of_labels(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("Labels\n\nid,flag,n\nA,H,\nB,M,\n")
    table = read_table(path)
    assert table.colnames == ["id", "flag", "n"]
    assert table["flag"].tolist() == ["H", "M"]


def test_huchra_as_found_equals_the_cleaned_file(data):
    found = load(None, data / "virgo/huchra2007_as_found.csv", "velocities")
    clean = Table.read(data / "virgo/huchra2007.csv")
    assert len(clean) == 17_466
    assert found["id"].tolist() == clean["id"].tolist()
    for name in ("ra", "dec", "mag_k", "cz"):
        np.testing.assert_allclose(found[name], clean[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "kind", "theirs"),
    [
        ("cluster_catalogs/act_ed56.fits", "candidates", {"ra": "RADeg", "z_known": "z"}),
        ("cluster_catalogs/mcxc.fits", "candidates", {"dec": "decDeg", "z_known": "z"}),
        ("cluster_catalogs/geach2011.tsv", "candidates", {"dec": "DEJ2000", "z_known": "z"}),
        ("cluster_catalogs/takey2016_masses.csv", "candidates", {"dec": "DEC", "z_known": "z"}),
        ("stripe82/published_table1.csv", "candidates", {"dec": "DEC_Xray", "z_known": "Z_pub"}),
        ("stripe82/published_table3.csv", "candidates", {"ra": "RA_Xray"}),
        ("virgo/2mrs_window.csv", "velocities", {"cz": "cz", "mag_k": "Kcmag"}),
        ("virgo/evcc.csv", "velocities", {"cz": "cz"}),
        ("sdss_field/galaxies.csv.gz", "galaxies", {"mag_z": "mag_z", "mag_u_err": "mag_u_err"}),
        ("sdss_cones/spectra.csv", "spectra", {"z_spec": "z_spec"}),
        ("ps1_fields/galaxies.csv.gz", "galaxies", {"mag_total": "mag_total"}),
    ],
)
def test_published_tables_agree_with_astropy(data, file, kind, theirs):
    found = load(None, data / file, kind)
    options = {"unit_parse_strict": "silent"} if "fits" in file else {"format": "ascii.csv"}
    table = Table.read(data / file, **options)
    for ours, name in theirs.items():
        values = np.array(table[name], dtype=float)
        np.testing.assert_array_equal(found[ours], np.where(values == -999, NAN, values))


def test_the_papers_lists_need_column_numbers(data):
    path = data / "stripe82/known_54.csv"
    assert "--column ra=N" in refusal(None, path, "candidates")
    assert len(load(None, path, "candidates", name="2", ra="3", dec="4")["name"]) == 54


def test_a_path_may_begin_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "list.csv").write_text("name,ra,dec\nA,30,1\n")
    [batch] = read("~/list.csv", "candidates").batches()
    assert batch.columns["name"].tolist() == ["A"]
