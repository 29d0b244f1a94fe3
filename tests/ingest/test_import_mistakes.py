"""Files that would be stored wrongly without a word, and input past the limits."""

import gzip
import resource
import sys

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError


@pytest.fixture
def add(cli):
    def add(kind, text, **options):
        source = cli.folder / cli.write("t.csv", text) if isinstance(text, str) else text
        options = {"survey": "sdss"} | options if kind == "galaxies" else options
        return getattr(astroclust, f"import_{kind}")(source, db=cli.db, **options)

    return add


def stored(cli, column, table="galaxies"):
    return [row[column] for row in cli.rows(f"SELECT {column} FROM {table} ORDER BY ra")]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("name,ra,dec\n3XMM J030205.6-000001,3.0349,0", 45.5235),
        ("ra,dec\n9.30,65.1\n9.41,66\n9.52,65.5\n9.35,66.4", 139.5),
    ],
)
def test_hours_on_a_small_patch_are_not_taken_for_degrees(cli, add, text, first):
    with pytest.raises(AstroclustError, match="--column ra=ra:hours"):
        add("candidates", text)
    add("candidates", text, columns={"ra": "ra:hours"})
    assert stored(cli, "ra", "candidates")[0] == pytest.approx(first)


def test_the_catalogs_sky_shows_hours_and_names_show_degrees(cli, add):
    add("galaxies", "ra,dec,mag_r\n150,2,20")
    with pytest.raises(AstroclustError, match="--column ra=ra:hours"):
        add("spectra", "ra,dec,z\n10,2,0.3")
    assert not add("candidates", "name,ra,dec\nRX J0040.0+0200,10,2").notes
    assert stored(cli, "ra", "candidates") == [10]


def test_a_name_that_begins_like_a_comment_is_not_dropped(cli, add):
    for text in ("name,ra,dec\n#1,50,1\nB,60,2", "name,ra,dec\n#A,50,1\n#B,60,2"):
        with pytest.raises(AstroclustError, match=r"line 2: .* a row or a comment"):
            add("candidates", text)
    add("candidates", 'name,ra,dec\n"#1",50,1\n# B,60,2\n#END\nC\u00a0D,70,3')
    assert stored(cli, "name", "candidates") == ["#1", "C D"]


@pytest.mark.parametrize(
    ("kind", "text", "fix"),
    [
        ("galaxies", "ra,dec,mag_r\n50,1,12\n51,1,45\n52,1,8", "mag_r=mag_r:nanomaggies"),
        ("galaxies", "iauname,ra,dec\nA,50,1", "import candidates"),
        ("spectra", "ra,dec,cz\n50,1,1284000\n51,1,950000", "cz=cz:m/s"),
        ("spectra", "ra,dec,cz\n50,1,1284" + "\n51,1,0.41" * 4, "z_spec=cz"),
        ("candidates", "name,ra,dec,pos_err\nPSZ2 G000.04+45.13,229,-1,4.1", "pos_err:arcmin"),
    ],
)
def test_values_of_another_kind_are_refused(add, kind, text, fix):
    with pytest.raises(AstroclustError, match=fix):
        add(kind, text)


def test_bare_positions_join_a_photometric_survey_only_on_request(add):
    add("galaxies", "ra,dec,mag_r\n50,1,20")
    with pytest.raises(AstroclustError, match="import candidates"):
        add("galaxies", "name,ra,dec\nA,60,1")
    assert add("galaxies", "name,ra,dec\nA,60,1", columns={"mag_r": "none"}).rows_added == 1


def test_tractor_bricks_give_their_primary_galaxies(cli, add):
    for brick in (50, 51):
        columns = {
            "BRICKID": [brick] * 4,
            "OBJID": range(4),
            "BRICK_PRIMARY": [True, True, True, False],
            "TYPE": ["DEV", "PSF", "DUP", "EXP"],
            "RA": brick + np.arange(4) / 100,
            "DEC": [1.0] * 4,
            "FLUX_R": [10.0] * 4,
            "FLUX_IVAR_R": [100.0] * 4,
        }
        Table(columns).write(path := cli.folder / f"tractor-{brick}.fits")
        add("galaxies", path, survey="legacy")
    assert stored(cli, "ra") == [50, 51]
    assert stored(cli, "mag_r") == pytest.approx(20 - 2.165 * np.array(stored(cli, "ebv")))


def test_skyserver_stars_and_failed_redshifts_are_left_out(cli, add):
    add("galaxies", "#Table1\nobjid,ra,dec,type,dered_r\n1,50,1,6,19\n2,51,1,3,19")
    add("galaxies", "objid,ra,dec,type,dered_r\n3,52,1,6,19\n4,53,1,-5,19")
    assert stored(cli, "id") == ["2", "3", "4"]
    text = "ra,dec,z,zWarning,class\n50,1,.1,0,GALAXY\n51,1,.2,4,QSO\n52,1,.3,16,\n53,1,.001,0,STAR"
    add("spectra", text)
    assert stored(cli, "z_spec", "spectra") == [0.1, 0.3]
    assert add("spectra", text, columns={"z_warning": "none"}).rows_added == 1


def test_a_long_id_loses_its_thousands_marks(cli, add):
    add("galaxies", 'objid,ra,dec,mag_r\n"1,237,663,784,734,341,531",50,1,20')
    assert stored(cli, "id") == ["1237663784734341531"]


def test_des_gives_its_dereddened_magnitudes(cli, add):
    add("galaxies", "RA,DEC,MAG_AUTO_R,MAG_AUTO_R_DERED,MAGERR_AUTO_R\n50,-5,21.2,21.1,0.03")
    assert (stored(cli, "mag_r"), stored(cli, "mag_r_err")) == ([21.1], [0.03])


def test_a_survey_never_mixes_raw_and_dereddened_magnitudes(cli, add):
    header = "ra,dec,mag_g,mag_r,ebv\n"
    add("galaxies", header + "50,1,21,20,0.1", deredden=True)
    for text in ("ra,dec,mag_g,mag_r\n60,1,21,20", "ra,dec,mag_r\n50,1,20"):
        with pytest.raises(AstroclustError, match="not known to be dereddened"):
            add("galaxies", text)
    add("galaxies", header + "60,1,21,20,0.1", columns={"mag_g": "mag_g:dered"})
    assert stored(cli, "mag_r") == pytest.approx([19.7715, 20])
    add("galaxies", "ra,dec,mag_g,mag_r\n50,1,21,20", survey="des")
    with pytest.raises(AstroclustError, match="new --survey"):
        add("galaxies", "ra,dec,dered_g,dered_r\n60,1,21,20", survey="des")


def test_rounded_positions_do_not_double_a_survey(cli, add):
    ra, dec = 50 + np.random.default_rng(0).random((2, 40))
    add("galaxies", Table({"ra": ra, "dec": dec, "mag_r": [20.0] * 40}))
    rounded = Table({"ra": ra.round(3), "dec": dec.round(3), "mag_r": [20.5] * 40})
    assert add("galaxies", rounded).rows_updated == 40
    assert len(stored(cli, "id")) == 40


def test_a_revised_list_does_not_double_its_candidates(cli, add):
    add("candidates", "name,ra,dec\nA,50,1\nB,60,1\nB,60.01,1")
    assert add("candidates", "name,ra,dec\nB,60.01,1").rows_added == 0
    with pytest.raises(AstroclustError, match="line 2: 'A' is stored 36 arcsec from here"):
        add("candidates", "name,ra,dec\nA,50,1.01")
    add("candidates", "name,ra,dec,z\nAbell 1,50,1,0.2")
    assert stored(cli, "name", "candidates") == ["A", "B", "B #2"]
    assert stored(cli, "z_known", "candidates") == [0.2, None, None]


def test_python_takes_a_folder_as_the_command_does(cli, add):
    (folder := cli.folder / "parts").mkdir()
    columns = {"ra": [50.0, 50.1], "dec": [1.0, 1.0], "mag_r": [20.0, 21.0], "type": ["PSF", "DEV"]}
    Table(columns).write(folder / "a.parquet")
    assert add("galaxies", folder).rows_added == 1
    assert cli.value("SELECT location FROM surveys") == str(folder.resolve())


PAST_LIMITS = {
    "times its size": lambda: gzip.compress(b"\n" * 2**22) * 1000,
    "unpacks to over": lambda: gzip.compress(b"\n" * 2**23),
    "1,000,000 characters": lambda: b"ra,dec\n50,1\n" + b"1" * 3_000_000,
    "more bands": lambda: (
        "ra,dec" + "".join(f",mag_f{k}" for k in range(4000)) + "\n50,1" + ",20" * 4000
    ).encode(),
    "within a few arcsec": lambda: b"ra,dec,mag_r\n" + b"50,1,20\n" * 100_000,
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize("cause", PAST_LIMITS)
def test_input_past_a_limit_is_refused_within_a_memory_cap(cli, cause):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)

    (cli.folder / "t").write_bytes(PAST_LIMITS[cause]())
    cli.env["OPENBLAS_NUM_THREADS"] = "1"
    said = cli("import", "galaxies", "t", "--survey", "sdss", status=1, preexec_fn=cap)
    assert cause in said.stderr


def test_a_survey_never_mixes_two_cameras(add):
    add("galaxies", "ra,dec,dered_g,dered_r\n50,1,21,20", survey="des")
    hsc = "object_id,ra,dec,g_cmodel_mag,r_cmodel_mag,i_extendedness_value\n1,60,1,21,20,1"
    with pytest.raises(AstroclustError, match="through the hsc filters"):
        add("galaxies", hsc, survey="des", dereddened=True)


def test_curves_given_as_filters_are_refused(cli, sky):
    with pytest.raises(astroclust.UsageError, match="Give curves as `curves`"):
        astroclust.import_galaxies(sky.galaxies[:9], survey="x", filters={"r": "hsc-r"}, db=cli.db)
