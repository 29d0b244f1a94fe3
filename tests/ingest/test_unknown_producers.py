"""The rules for tables that no record describes. All the values are invented."""

import csv
import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Table

from astroclust.errors import UsageError
from astroclust.ingest.files import read
from reading_tools import assert_columns, load, refusal

NAN = np.nan


def notes(folder, text, kind):
    (path := folder / "table.csv").write_text(text)
    reading = read(path, kind)
    list(reading.batches())
    return " ".join(reading.notes)


def first_cure(message):
    option = re.search(r"--column ('[^']*'|\S*[\w\]])", message)[1]
    return dict([shlex.split(option)[0].split("=")])


@pytest.mark.parametrize(
    "text",
    [
        "ra,dec,z,z_type\n30,1,0.11,spec\n31,1,0.2,phot",
        "ra,dec,z,z_phot\n30,1,0.11,0.13\n31,1,0.2,0.2",
        "ra,dec,redshift,z flag\n30,1,0.11,SLS\n31,1,0.2,PUN",
        "ra,dec,redshift,otype\n30,1,0.11,G\n31,1,0.2,ClG",
        "ra,dec,Redshift (z),Redshift\n30,1,0.11,3\n31,1,,1",
    ],
)
def test_only_a_galaxys_spectrum_is_a_z_spec(tmp_path, text):
    assert_columns(load(tmp_path, text, "spectra"), {"z_spec": [0.11]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ra,dec,redshift\n30,1,3\n31,1,1", "a count or a flag"),
        ("ra,dec,z,z_err\n30,1,0.2,0.03\n31,1,0.3,0.04", "photometric"),
        ("ra,dec,z,richness\n30,1,0.2,40", "list of clusters"),
    ],
)
def test_other_redshifts_are_refused_as_spectra(tmp_path, text, message):
    assert message in refusal(tmp_path, text, "spectra")


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("ra,dec,MAG_AUTO\n30,1,19", "galaxies", {"mag_r": [19]}),
        ("ra,dec,my_g_mag,my_r_mag\n30,1,20,19", "galaxies", {"mag_g": [20], "mag_r": [19]}),
        ("ra,dec,Specz,redshift\n30,1,.1,.1\n31,1,,.2", "velocities", {"z_spec": [0.1, 0.2]}),
    ],
)
def test_the_first_cure_gives_the_right_result(tmp_path, text, kind, expected):
    cure = first_cure(refusal(tmp_path, text, kind))
    assert_columns(load(tmp_path, text, kind, **cure), expected)


def test_a_vector_of_bands_is_not_passed_over():
    source = Table({"ra": [30.0], "dec": [1.0], "RMAG": [19.7], "MAG": [[22, 21, 19.5, 19, 18]]})
    source["MAG_ERR"] = [[0.5, 0.4, 0.3, 0.2, 0.1]]
    found = load(None, source, **first_cure(refusal(None, source)))
    assert_columns(found, {"mag_u": [22], "mag_r": [19.5], "mag_r_err": [0.3]})


def test_empty_magnitudes_beside_full_ones_are_refused(tmp_path):
    assert "psfMag_g" in refusal(tmp_path, "ra,dec,mag_g,mag_r,psfMag_g\n30,1,,,20")


def test_naming_one_band_maps_the_rest(tmp_path):
    names = [f"aper3_{band}{end}" for band in ("r", "Ks", "W1", "VIS") for end in ("", "_err")]
    text = f"ra,dec,{','.join(names)}\n30,1,20,.1,19,.2,18,.3,17,.4"
    expected = {"mag_ks": [19], "mag_w1_err": [0.3], "mag_vis": [17], "mag_r_err": [0.1]}
    assert_columns(load(tmp_path, text, mag_r="aper3_r"), expected)


def test_a_band_that_has_a_filter_is_looked_for():
    source = Table({"ra": [30.0], "dec": [1.0], "F814W_mag": [20.0], "J0660_mag": [19.0]})
    reading = read(source, "galaxies", bands=["F814W", "j0660"])
    assert {"mag_f814w", "mag_j0660"} <= {use.ours for use in reading.columns}


def test_the_emptier_rival_never_wins_silently(tmp_path):
    found = load(tmp_path, "ra,dec,zspec,zphot\n30,1,0.21,0.2\n31,1,,0.3", "candidates")
    assert_columns(found, {"z_known": [0.21, 0.3]})
    assert found["z_known_kind"].tolist() == ["spectroscopic", "photometric"]
    text = "ra,dec,z,cz\n30,1,0.2,\n31,1,,29979.2458"
    assert_columns(load(tmp_path, text, "spectra"), {"z_spec": [0.2, 0.1]})
    assert "cz=Vhel" in notes(tmp_path, "ra,dec,cz,Vhel\n30,1,900,900\n31,1,,800", "velocities")
    text = "ra,dec,mag_g,mag_r,gmag,rmag\n30,1,20,19,20,19\n31,1,,,20,19"
    assert "mag_g=gmag" in notes(tmp_path, text, "galaxies")


def test_names_are_found_or_their_loss_is_announced(tmp_path):
    assert load(tmp_path, ",ra,dec\nA 1,30,1\nA 2,31,1", "candidates")["name"][1] == "A 2"
    assert "named by position" in notes(tmp_path, "n,ra,dec\n5,30,1", "candidates")
    assert "position: 1 (line 3)" in notes(tmp_path, "name,ra,dec\na,30,1\n,31,1", "candidates")
    linked = 'name,ra,dec,cz\n"<a href=""#"">NGC 1</a>",30,1,900'
    assert load(tmp_path, linked, "velocities")["id"] == ["NGC 1"]


def test_v_is_a_velocity_unless_it_is_a_magnitude(tmp_path):
    found = load(tmp_path, "ra,dec,V,SigV\n30,1,1100,20", "velocities")
    assert_columns(found, {"cz": [1100], "cz_err": [20]})
    assert "no column" in refusal(tmp_path, "ra,dec,V\n30,1,15.2", "velocities")


def test_magnitudes_do_not_stop_velocities(tmp_path):
    text = "ra,dec,cz,gPSFMag,rPSFMag,gKronMag,rKronMag\n30,1,900,21,20,19,18"
    assert_columns(load(tmp_path, text, "velocities"), {"cz": [900]})
    assert "No magnitudes are read" in notes(tmp_path, "ra,dec,cz,Bmag\n30,1,900,-19", "velocities")


def test_apertures_are_not_offered_as_bands():
    source = Table({"ra": [30.0], "dec": [1.0], "MAG_APER": [[22, 21, 20, 19]], "MAG_AUTO": [18.0]})
    assert first_cure(refusal(None, source)) == {"mag_r": "MAG_AUTO"}


@pytest.mark.parametrize(
    "text",
    [
        "# List\n# column 1: Name\n# column 2: RA [h]\n# column 3: Dec [deg]\nA 2 1\n",
        "## List\n# 0 NAME name\n# 1 RA deg\n# 2 DEC deg\nA 30 1\n",
        "#name ra dec\nA\t30\t1\n",
    ],
)
def test_headers_in_comments(tmp_path, text):
    assert_columns(load(tmp_path, text, "candidates"), {"name": ["A"], "ra": [30], "dec": [1]})


def test_ids_that_are_declared_short_keep_their_digits(tmp_path):
    types = {"id": "short", "ra": "double", "dec": "double"}
    fields = "".join(f'<FIELD name="{name}" datatype="{kind}"/>' for name, kind in types.items())
    row = "<DATA><TABLEDATA><TR><TD>5100201</TD><TD>30</TD><TD>1</TD></TR></TABLEDATA></DATA>"
    text = f"<VOTABLE><RESOURCE><TABLE>{fields}{row}</TABLE></RESOURCE></VOTABLE>"
    assert load(tmp_path, text, "candidates")["name"] == ["5100201"]


def test_ldac_objects_are_read_and_not_the_header(tmp_path):
    header = fits.BinTableHDU(Table({"card": ["END"]}), name="LDAC_IMHEAD")
    objects = fits.BinTableHDU(Table({"ra": [30.0], "dec": [1.0]}), name="LDAC_OBJECTS")
    fits.HDUList([fits.PrimaryHDU(), header, objects]).writeto(tmp_path / "ldac.fits")
    assert_columns(load(None, tmp_path / "ldac.fits"), {"ra": [30]})


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_pandas_and_pyarrow_tables(library):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**62 + 1, None], "Int64"),
            "ra": [30.0, 31.0],
            "dec": [1, 2],
            "mag_r": pd.array([None, 19.0], "Float64"),
            "type": pd.Categorical(["DEV", None]),
            "m": [[20.0, 21.0], [22.0, 23.0]],
        }
    )
    if library == "pandas":
        source = frame.assign(remark=["a", 3]).set_index("id")
    else:
        source = pa.Table.from_pandas(frame)
    expected = {"id": [str(2**62 + 1), ""], "mag_r": [NAN, 19], "mag_g": [21, 23], "dec": [1, 2]}
    assert_columns(load(None, source, mag_g="m[1]"), expected)
    assert read(source, "galaxies").sha256 == read(source, "galaxies").sha256
    with pytest.raises(UsageError, match="pandas"):
        read([1, 2], "galaxies")


def test_the_shared_cases(data):
    """Each gives its first row's values, at once or by the first cure of its refusal."""
    with (data / "file_cases/cases.csv").open() as file:
        cases = list(csv.DictReader(file))
    assert cases
    for case in cases:
        path, kind = data / "file_cases" / case["file"], case["kind"].replace("virgo", "velocities")
        given = dict(word.split("=") for word in case["options"].split() if "=" in word)
        if "clear refusal" in case["note"]:
            assert "line of dashes" in refusal(None, path, kind)
            continue
        if path.stem in ("sparse_specz", "mag_vector", "sextractor_no_band"):
            given = first_cure(refusal(None, path, kind))
        found = load(None, path, kind, **given)
        assert len(found["ra"]) == int(case["rows"]), path
        assert [found["ra"][0], found["dec"][0]] == pytest.approx(
            [float(case["ra"]), float(case["dec"])]
        )
        if case["name"]:
            assert found.get("name", found.get("id"))[0] == case["name"], path
        if case["redshift"]:
            names = ["cz"] if "cz" in case["redshift"] else ["z_known", "z_spec"]
            value = next(found[name][0] for name in names if name in found)
            assert value == pytest.approx(float(case["redshift"].split()[-1])), path
        if case["magnitude"]:
            expected = float(re.search(r"[\d.]+", case["magnitude"])[0])
            assert found["mag_r"][0] == pytest.approx(expected), path
