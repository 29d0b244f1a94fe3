"""Tables in the layouts of known producers. All the values are invented."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.ingest.files import read, read_reply
from astroclust.ingest.producers import PRODUCERS
from reading_tools import assert_columns, load, read_table, refusal

NAN = np.nan
S, P = "spectroscopic", "photometric"


def table(**columns):
    """A table with positions. A single value stands for the same in every row."""
    rows = max(len(v) if isinstance(v, list) else 1 for v in columns.values())
    cells = {k: v if isinstance(v, list) else [v] * rows for k, v in columns.items()}
    return Table({"RA": 150 + 0.1 * np.arange(rows), "DEC": [2.0] * rows} | cells)


def bands(pattern, values, names="gri"):
    return {pattern.format(band): values for band in names}


#: For each: the table, the kept rows' values, its filters, and whether its magnitudes are raw.
GALAXIES = {
    "sdss": (
        table(
            objID=[1, 2, 3],
            type=[3, 6, 3],
            flags=[2**60, 0, 2**60 + 0x40000],
            **bands("dered_{}", 19.0),
            **bands("modelMag_{}", 19.5),
            cModelMag_i=18.6,
            extinction_i=0.1,
        ),
        {"id": ["1"], "mag_r": [19], "mag_total": [18.5]},
        ("sdss", False),
    ),
    "legacy": (
        table(
            RELEASE=9011,
            BRICKID=5,
            OBJID=[1, 2, 3, 4],
            TYPE=["DEV", "PSF", "EXP", "REX"],
            MASKBITS=[2**12, 0, 2**15, 0],
            **bands("FLUX_{}", [10.0, 1, 1, 100], ["G", "R", "W1", "W3"]),
            **bands("FLUX_IVAR_{}", 4.0, ["G", "R", "W1"]),
            **bands("MW_TRANSMISSION_{}", 0.1, ["G", "R", "W1"]),
        ),
        {"mag_r": [20, 17.5], "mag_w1": [20, 17.5], "extinction_r": [2.5, 2.5]},
        ("legacy-north", True),
    ),
    "des": (
        table(
            COADD_OBJECT_ID=[1, 2, 3],
            EXT_MASH=[4, 0, 3],
            FLAGS_I=[3, 0, 4],
            **bands("MAG_AUTO_{}", 21.0),
            **bands("BDF_MAG_{}_CORRECTED", 20.0),
            **bands("BDF_MAG_ERR_{}", 0.1),
            DNF_Z=0.4,
            DNF_ZSIGMA=0.03,
        ),
        {"mag_r": [20], "mag_r_err": [0.1], "z_phot": [0.4], "z_phot_err": [0.03]},
        ("decam", False),
    ),
    "ps1": (
        table(objID=[1, 2, 3], **bands("{}KronMag", 19.0), **bands("{}PSFMag", [20, 19.01, -999])),
        {"id": ["1", "3"], "mag_r": [19, 19], "mag_total": [19, 19]},
        ("ps1", True),
    ),
    "hsc": (
        table(
            object_id=[1, 2, 3],
            i_extendedness_value=[1, 0, 1],
            isprimary=[True, True, False],
            **bands("{}_cmodel_mag", 20.0),
            **bands("{}_cmodel_magsigma", 0.1),
            **bands("a_{}", 0.05),
        ),
        {"mag_r": [20], "mag_r_err": [0.1], "extinction_r": [0.05]},
        ("hsc", True),
    ),
    "rubin": (
        table(refExtendedness=[1, 0], **bands("{}_psfMag", 22.0), **bands("{}_cModelFlux", 1e4)),
        {"mag_r": [21.4]},
        ("lsst", True),
    ),
    "kids": (
        table(
            SG2DPHOT=[0, 1],
            **bands("MAG_GAAP_{}", 20.0, ["g", "r", "i1", "Ks"]),
            MAG_AUTO=19.0,
            EXTINCTION_r=0.1,
            Z_B=0.3,
        ),
        {"mag_i": [20], "mag_ks": [20], "mag_total": [18.9], "z_phot": [0.3]},
        ("kids", False),
    ),
    "euclid": (
        table(
            object_id=[-1, -2],
            spurious_flag=[0, 1],
            **bands("flux_{}_2fwhm_aper", 1.0, ["vis", "h", "g_ext_decam"]),
            flux_detection_total=10.0,
        ),
        {"id": ["-1"], "mag_vis": [23.9], "mag_g": [23.9], "mag_total": [21.4]},
        ("euclid", True),
    ),
    "sextractor": (
        table(NUMBER=[1, 2], X_WORLD=150.0, MAG_AUTO_R=19.0, CLASS_STAR=[0.1, 0.99]),
        {"mag_r": [19]},
        (None, False),
    ),
}


@pytest.mark.parametrize("name", GALAXIES)
def test_galaxies(name):
    source, expected, (filters, is_raw) = GALAXIES[name]
    reading = read(source, "galaxies")
    assert (reading.producer.name, reading.filters, reading.is_raw) == (name, filters, is_raw)
    assert f"Recognised the columns of {reading.producer.title}" in reading.notes
    found = load(None, source)
    assert_columns(found, expected)
    assert "mag_w3" not in found


def test_sdss_vectors_hold_its_five_bands():
    source = table(RUN=1, CAMCOL=2, MODELMAG=(22, 21, 20, 19, 18), EXTINCTION=(5, 4, 3, 2, 1))
    assert_columns(load(None, source), {"mag_r": [20], "mag_z": [18], "extinction_r": [3]})


def test_an_archives_reply_is_read_as_a_file_is():
    source, expected, _ = GALAXIES["legacy"]
    reply = {name.lower(): np.asarray(source[name]) for name in source.colnames}
    columns, skipped = read_reply(reply, "galaxies", PRODUCERS["legacy"])
    assert skipped["type"].tolist() == [False, True, False, False]
    assert skipped["quality"].tolist() == [False, False, True, False]
    assert columns["mag_r"][[0, 3]] == pytest.approx(expected["mag_r"])
    empty, _ = read_reply({k: v[:0] for k, v in reply.items()}, "galaxies", PRODUCERS["legacy"])
    assert len(empty["mag_r"]) == 0


SPECTRA = {
    "sdss": (
        table(
            z=[0.1, 2.5, 2.4, 0.3, 0.4],
            zErr=1e-4,
            zWarning=[0, 4, 0, 4, 0],
            z_noqso=[0, 0.55, 0.7, 0, 0.4],
            zErr_noqso=2e-4,
            zWarning_noqso=[0, 0, 0, 0, 4],
            sourceType=["GALAXY", "LRG", "QSO", "GALAXY", "LRG"],
        ),
        {"z_spec": [0.1, 0.55, 2.4], "z_spec_err": [1e-4, 2e-4, 1e-4]},
    ),
    "desi": (
        table(
            TARGETID=[1, 2, 3, 4],
            Z=[0.1, 0.2, 0.3, 0.4],
            ZWARN=[0, 16, 0, 0],
            SPECTYPE=["GALAXY", "GALAXY", "STAR", "GALAXY"],
            ZCAT_PRIMARY=[True, True, True, False],
        ),
        {"z_spec": [0.1]},
    ),
    "ned": (
        table(
            Object_Name=list("abcdefg"),
            Type=["G", "G", "G", "G", "GClstr", "*", "IrS"],
            Redshift=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
            Redshift_Flag=["SLS", "PUN", "SED", "SLS?", "SUN", "SLS", ""],
        ),
        {"z_spec": [0.1, 0.7]},
    ),
    "redmapper-members": (
        table(MEM_MATCH_ID=1, Z=0.25, R=0.3, P=0.9, Z_SPEC=[-1, 0.26, -1]),
        {"z_spec": [0.26]},
    ),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_spectra(name):
    source, expected = SPECTRA[name]
    assert read(source, "spectra").producer.name == name
    assert_columns(load(None, source, "spectra"), expected)


def test_a_galaxy_outlives_its_doubtful_redshift():
    source = table(specObjID=[1, 2], redshift=0.2, zWarning=[0, 4], **bands("dered_{}", 19.0))
    assert_columns(load(None, source), {"z_spec": [0.2, NAN], "mag_r": [19, 19]})


def test_sdss_photoz_is_no_spectrum():
    source = table(objID=[1, 2], z=0.21, zErr=0.002, photoErrorClass=1)
    assert "no column of spectroscopic redshifts" in refusal(None, source, "spectra")
    assert_columns(load(None, source, "attachments"), {"z_phot": [0.21, 0.21]})


def test_evcc_falls_back_row_by_row():
    source = table(EVCC=[1, 2], cz=[1200, NAN], cz2=[1300, 900])
    assert_columns(load(None, source, "velocities"), {"cz": [1200, 900]})


CLUSTERS = {
    "erosita": (
        table(
            DETUID=["a", "b", "c"],
            BEST_Z=0.2,
            BEST_Z_TYPE=["cg_spec_z", "photo_z", "lit_z"],
            F500=47.0,
            L500=140.0,
        ),
        {"flux": [4.7e-13] * 3, "flux_max_kev": [2.3] * 3, "luminosity": [1.4e44] * 3},
        [S, P, None],
    ),
    "redmapper": (
        table(NAME=["a", "b"], Z_LAMBDA=0.2, LAMBDA=40.0, Z_SPEC=[-1, 0.21]),
        {"z_known": [0.2, 0.21]},
        [P, S],
    ),
    "spt": (
        table(SPT_ID=["a", "b"], z=0.5, n_z=["+", ""], e_z=[NAN, 0.04]),
        {"name": ["a", "b"]},
        [S, P],
    ),
    "act": (
        table(fixed_y_c=1.0, SNR=5.0, redshift=0.5, redshiftType=["spec", "phot"]),
        {"z_known": [0.5, 0.5]},
        [S, P],
    ),
    "mcxc": (
        table(MCXC="J0000.1+0816", OName="x", L500=2.0, z=0.1, zType="S"),
        {"name": ["J0000.1+0816"], "luminosity": [2e44], "luminosity_min_kev": [0.1]},
        [S],
    ),
    "planck": (
        table(MCXC="J1", NAME="a", Y5R500=1.0, POS_ERR=2.447747, REDSHIFT=0.2),
        {"name": ["a"], "position_err_arcsec": [60]},
        [None],
    ),
    "xmm": (
        table(IAUNAME="a", POSERR=2.0, SC_POSERR=1.0, EP_8_FLUX=2e-14, SC_EP_8_FLUX=1e-14, z=0.2),
        {"position_err_arcsec": [2**0.5], "flux": [2e-14]},
        [None],
    ),
}


@pytest.mark.parametrize("name", CLUSTERS)
def test_clusters(name):
    source, expected, kinds = CLUSTERS[name]
    assert read(source, "candidates").producer.name == name
    found = load(None, source, "candidates")
    assert_columns(found, expected)
    assert found["z_known_kind"].tolist() == kinds
    assert ("flux_max_kev" in found) == (name == "erosita")


@pytest.mark.parametrize(("value", "unit"), [(47, "10-17W/m2"), (4.7e-13, ""), (47, "ergs/cm^2 s")])
def test_erass1_flux_in_any_copy(value, unit):
    source = table(DETUID="a", F500=float(value))
    source["F500"].unit = unit or None
    assert_columns(load(None, source, "candidates"), {"flux": [4.7e-13]})


def test_what_describes_a_value_is_stored_and_goes_with_it(cli):
    CLUSTERS["erosita"][0].write(cli.folder / "erass.fits")
    done = cli("import", "candidates", "erass.fits")
    assert "Recognised the columns of eROSITA" in done.stdout + done.stderr
    described = "SELECT z_known_kind || flux_max_kev FROM candidates WHERE name = 'a'"
    assert cli.value(described) == "spectroscopic2.3"
    assert cli.value("SELECT extra ->> 'L500' FROM candidates WHERE id = 1") == 140
    cli.write("mine.csv", "name,ra,dec,z,flux\na,150,2,0.3,1e-14")
    cli("import", "candidates", "mine.csv")
    either = "SELECT coalesce(z_known_kind, flux_max_kev) FROM candidates WHERE name = 'a'"
    assert cli.value(either) is None
    cli("imports", "--remove", "2", "--yes")
    assert cli.value(described) == "spectroscopic2.3"


def test_a_flux_never_stops_a_crossmatch(tmp_path):
    db = tmp_path / "c.db"
    astroclust.import_candidates(table(name="mine"), db=db)
    matched = astroclust.crossmatch(table(name="known", F500=47.0), name="list", db=db)
    assert "known" in list(matched[0])


def test_kids_dr3_gets_its_zero_points():
    source = table(
        **bands("MAG_GAAP_{}", 20.0),
        **bands("ZPT_OFFSET_{}", 0.05),
        **bands("EXT_SFD_{}", 0.1),
        MAG_AUTO_R=19.0,
    )
    expected = {"mag_g": [20.05], "mag_total": [19.05], "extinction_total": [0.1]}
    assert_columns(load(None, source), expected)


@pytest.mark.parametrize(("options", "is_corrected"), [({}, True), ({"dereddened": True}, False)])
def test_a_known_surveys_raw_magnitudes_are_dereddened(cli, options, is_corrected):
    astroclust.import_galaxies(GALAXIES["ps1"][0], survey="mine", db=cli.db, **options)
    expected = 19 - is_corrected * 2.271 * astroclust.reddening(150, 2)[0]
    assert cli.value("SELECT mag_r FROM galaxies WHERE id = '1'") == pytest.approx(expected)


@pytest.mark.parametrize("form", ["table", "folder"])
def test_legacy_north_and_south_become_two_surveys(cli, form):
    source = table(ls_id=[1, 2, 3, 4], release=[9011, 9011, 10000, 9011], **bands("flux_{}", 10.0))
    if form == "folder":
        (folder := cli.folder / "parts").mkdir()
        source[:2].write(folder / "a.parquet")
        source[2:].write(folder / "b.parquet")
        source = folder
    report = astroclust.import_galaxies(source, survey="mine", db=cli.db)
    assert "3 northern galaxies" in report.notes[-1]
    assert cli.rows("SELECT name, filters, n_galaxies FROM surveys ORDER BY name") == [
        {"name": "mine", "filters": "decam", "n_galaxies": 1},
        {"name": "mine-north", "filters": "legacy-north", "n_galaxies": 3},
    ]


def test_a_galaxy_is_kept_without_one_of_its_bands(cli):
    source = table(
        ls_id=[1, 2], flux_g=[-0.1, 1.0], flux_r=10.0, **bands("flux_ivar_{}", 4.0, "gr")
    )
    astroclust.import_galaxies(source, survey="legacy", db=cli.db)
    assert cli.value("SELECT id FROM galaxies WHERE mag_g IS NULL AND mag_r > 0") == "1"


def test_a_flagged_redshift_may_be_any_number():
    source = table(z=[0.3, 25.0, 0.001], NQ=[4, 1, 4])
    assert_columns(load(None, source, "spectra"), {"z_spec": [0.3]})


@pytest.mark.parametrize(
    ("file", "theirs", "unit", "has_errors"),
    [
        ("psz2.fits", "MSZ", 1e14, True),
        ("act_ed56.fits", "M500cUPP", 1e14, True),
        ("mcxc.fits", "M500", 1e14, False),
        ("erass1_sample.csv", "m500_1e13", 1e13, False),
    ],
)
def test_a_lists_own_masses(data, file, theirs, unit, has_errors):
    path = data / "cluster_catalogs" / file
    found, published = load(None, path, "candidates"), np.ma.filled(read_table(path)[theirs], NAN)
    assert_columns(found, {"m500_known_msun": np.where(published > 0, unit * published, NAN)})
    assert ("m500_known_msun_err" in found) == has_errors
    if has_errors:
        assert 0.05 < np.nanmedian(found["m500_known_msun_err"] / found["m500_known_msun"]) < 0.3
