"""What each archive's columns mean, and each source's way from `fetch` to a verdict."""

# ruff: noqa: F811
import numpy as np
import pytest
from astropy.table import Table

import astroclust
from archive_servers import (
    FIRST_COADD_ID,
    FIRST_LEGACY_ID,
    FIRST_PS1_ID,
    FIRST_SPECTRUM_ID,
    load_desi,
    load_surveys,
    plain_galaxies,
)
from archive_tools import archives, held, inside, small, stored  # noqa: F401
from astroclust.api.fetch import fetch
from astroclust.errors import AstroclustError
from astroclust.ingest.archives.regions import Cone
from astroclust.sky import dust, geometry

NO_SPECTRA = {"ra": [], "dec": [], "z_spec": []}
#: For each list: its id, the columns of two clusters, and the first one's name. The first has a
#: spectroscopic redshift of 0.25, and the second another of 0.4.
LISTS = {
    "spt": (
        "J/ApJ/878/55/table5",
        {"SPT-CL": ["J1", "J2"], "z": [0.25, 0.4], "e_z": [None, 0.03], "n_z": ["+", None]},
        "SPT-CL J1",
    ),
    "mcxc2": (
        "J/A+A/688/A187/mcxcii",
        {"MCXC": ["J1", "J2"], "z": [0.25, 0.4], "zType": ["S", "P"], "L500": [2.0, 3.0]},
        "MCXC J1",
    ),
    "rassmcmf": (
        "J/MNRAS/526/3757/catalog",
        {"Name": ["2RXS J1", "2RXS J2"], "zsp1": [0.25, -1.0], "zph1": [0.27, 0.4]},
        "2RXS J1",
    ),
    "redmapper": (
        "J/ApJS/224/1/cat_dr8",
        {"Name": ["RMJ1", "RMJ2"], "zspec": [0.25, -1.0], "zlambda": [0.27, 0.4]},
        "RMJ1",
    ),
    "wenhan2024": (
        "J/ApJS/272/39/table2",
        {"Name": ["J1", "J2"], "zCl": [0.25, 0.4], "f_zCl": [1, 0]},
        "WH J1",
    ),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_lists_redshifts_come_with_their_kind(cli, archives, name):
    source, columns, first = LISTS[name]
    archives.vizier[source] = ({"_RAJ2000": [1.0, 2.0], "_DEJ2000": [0.0, 0.0]} | columns, {})
    fetch("s82", catalogs=name, galaxies=False, db=cli.db)
    one, two = cli.rows("SELECT * FROM candidates ORDER BY ra")
    assert (one["name"], one["z_known"], one["z_known_kind"]) == (first, 0.25, "spectroscopic")
    assert (two["z_known"], two["z_known_kind"]) == (0.4, "photometric")
    if name == "mcxc2":
        assert (one["luminosity"], one["luminosity_max_kev"]) == pytest.approx((2e44, 2.4))
    astroclust.crossmatch(catalog=name, db=cli.db)
    assert cli.value("SELECT count(*) FROM known_clusters") == 2


def test_evcc_falls_back_on_its_second_velocity(cli, archives):
    columns = {"_RAJ2000": [187.0, 187.5, 188.0], "_DEJ2000": [12.0] * 3, "EVCC": [1, 2, 3]}
    columns |= {"cz": [900.0, None, None], "cz2": [950.0, -200.0, None], "rmag": [14.0] * 3}
    archives.vizier["J/ApJS/215/22/table2"] = (columns, {"cz": "km/s", "cz2": "km/s"})
    fetch(catalogs="evcc", db=cli.db)
    assert cli.rows("SELECT id, cz, mag_r FROM galaxies ORDER BY ra") == [
        {"id": "EVCC 1", "cz": 900, "mag_r": 14},
        {"id": "EVCC 2", "cz": -200, "mag_r": 14},
    ]


def test_boss_galaxies_take_the_fit_without_quasars(cli, archives, small, held):
    rows = np.flatnonzero(inside(held))[:3]
    boss = "z = 2.1, z_noqso = 0.55, zErr_noqso = 2e-4, class_noqso = 'GALAXY'"
    changes = (
        f"{boss}, class = 'STAR', zWarning = 4",
        f"{boss}, zWarning_noqso = 4",
        f"{boss}, class = 'QSO', sourceType = 'QSO'",
    )
    for row, change in zip(rows, changes, strict=True):
        sql = f"UPDATE SpecObj SET {change} WHERE specObjID = ?"
        archives.change("sdss", sql, str(FIRST_SPECTRUM_ID + int(row)))
    small(survey="legacy")
    found = stored(cli, FIRST_LEGACY_ID)
    assert found["z_spec"][:3] == pytest.approx([0.55, np.nan, 2.1], nan_ok=True)
    assert found["z_spec_err"][0] == 2e-4


def test_desi_spectra_are_screened_and_follow_those_of_sdss(cli, archives, small, held):
    near = np.flatnonzero(inside(held, radius=9))
    rows = np.append(near[-5:], near[0])
    load_desi(
        archives,
        {"ra": held["ra"][rows], "dec": held["dec"][rows], "z_spec": 0.777},
        zwarn=[0, 4, 0, 0, 0, 0],
        zcat_primary=list("ttfttt"),
        coadd_fiberstatus=[0, 0, 0, 512, 0, 8],
        spectype=["GALAXY"] * 4 + ["STAR", "GALAXY"],
    )
    small(survey="legacy")
    found = stored(cli, FIRST_LEGACY_ID)
    assert found["row"][found["z_spec"] == 0.777].tolist() == [rows[5], rows[0]]
    assert np.isin(rows, found["row"]).tolist() == [True] * 4 + [False, True]
    assert cli.value("SELECT class FROM fetched_spectra WHERE id = '-3'") == "GALAXY"


def test_desi_asks_more_of_the_bright_survey(cli, archives, small, held):
    rows = np.flatnonzero(inside(held, radius=9))[-4:]
    spectra = {"ra": held["ra"][rows], "dec": held["dec"][rows], "z_spec": [0.71, 0.72, 0.73, 0.74]}
    load_desi(
        archives, spectra, deltachi2=[14.0, 16, 39, 41], program=["dark"] * 2 + ["bright"] * 2
    )
    small(survey="legacy")
    kept = cli.rows("SELECT z_spec FROM spectra WHERE z_spec > 0.7 ORDER BY 1")
    assert [row["z_spec"] for row in kept] == [0.72, 0.74]


@pytest.mark.parametrize(
    ("survey", "first_id"), [("legacy", FIRST_LEGACY_ID), ("s82", FIRST_COADD_ID)]
)
def test_photoz_that_use_i_come_first(cli, archives, small, held, survey, first_id):
    sql = "UPDATE ls_dr10.photo_z SET z_phot_median_i = 0.95, z_phot_std_i = 0.01 WHERE ls_id % 2"
    archives.change("datalab", sql)
    small(survey=survey)
    found = stored(cli, first_id)
    has_i = (FIRST_LEGACY_ID + found["row"]) % 2 == 1
    assert found["z_phot"] == pytest.approx(np.where(has_i, 0.95, held["z_phot"][found["row"]]))
    assert found["z_phot_err"] == pytest.approx(np.where(has_i, 0.01, 0.03))


@pytest.mark.parametrize("has_3xmm", [False, True])
def test_stripe_82_goes_on_without_a_list_that_vizier_lacks(cli, archives, held, has_3xmm):
    if has_3xmm:
        source = {"_RAJ2000": [0.2], "_DEJ2000": [0.1], "3XMM": ["J1"], "ext": [9.0]}
        archives.vizier["IX/46/xmm3r5s"] = (source, {})
    with pytest.raises(AstroclustError, match=r"takey2016: VizieR .* under that id") as caught:
        fetch(
            "s82",
            catalogs="takey2016,3xmm",
            survey="des",
            n_randoms=0,
            spectra=False,
            photoz=False,
            db=cli.db,
        )
    assert ("mahmoud2016 stand in" in str(caught.value)) != has_3xmm
    assert cli.value("SELECT count(*) FROM candidates") == (1 if has_3xmm else 57)
    assert archives.asked("datalab")


def test_northern_legacy_galaxies_are_a_survey_of_their_own(cli, archives):
    rng = np.random.default_rng(0)
    galaxies = plain_galaxies(rng.uniform(179.9, 180.1, 60), rng.uniform(32.3, 32.45, 60), rng)
    load_surveys(archives, galaxies, NO_SPECTRA, ["legacy"])
    report = fetch(Cone(180, 32.375, 10), survey="legacy", db=cli.db)
    assert "cluster --survey legacy-north" in report.meta["notes"][-1]
    north = int(np.sum(galaxies["dec"] + 0.2 / 3600 > 32.375))
    assert cli.rows("SELECT name, filters, n_galaxies FROM surveys ORDER BY name") == [
        {"name": "legacy", "filters": "decam", "n_galaxies": 60 - north},
        {"name": "legacy-north", "filters": "legacy-north", "n_galaxies": north},
    ]
    assert stored(cli, FIRST_LEGACY_ID)["z_phot"] == pytest.approx(galaxies["z_phot"])
    for row in cli.rows("SELECT citation FROM imports WHERE kind = 'galaxies'"):
        assert "Zhou et al. 2023" in row["citation"]
    archives.requests.clear()
    fetch(Cone(180, 32.375, 10), db=cli.db)
    assert not archives.requests


def test_photoz_by_position_are_cited(cli, small):
    small()
    assert "Zhou et al. 2023" in cli.value("SELECT citation FROM imports WHERE kind = 'photoz'")


def test_pan_starrs_is_screened_and_dereddened(cli, archives):
    rng = np.random.default_rng(0)
    galaxies = plain_galaxies(rng.uniform(59.8, 60.2, 40), rng.uniform(-0.2, 0.2, 40), rng)
    load_surveys(archives, galaxies, NO_SPECTRA, ["ps1"])
    changes = (
        "iPSFMag = iKronMag",
        "primaryDetection = 0",
        "nStackDetections = 1",
        "gApMag = -999.0",
    )
    for row, change in enumerate(changes):
        sql = f"UPDATE StackObjectView SET {change} WHERE objID = ?"
        archives.change("mast", sql, FIRST_PS1_ID + row)
    archives.change("mast", "INSERT INTO StackObjectView SELECT * FROM StackObjectView")
    fetch(Cone(60, 0, 20), survey="ps1", db=cli.db)
    found = stored(cli, FIRST_PS1_ID)
    assert found["row"].tolist() == list(range(3, 40)) and np.isnan(found["mag_g"][0])
    ebv = dust.ebv_at(found["ra"], found["dec"], dust.best_map())
    assert ebv.min() > 0.1
    assert found["mag_r"] == pytest.approx(galaxies["mag_r"][3:] - 2.271 * ebv)
    assert found["mag_total"] == pytest.approx(galaxies["mag_i"][3:] - 0.1 - 1.682 * ebv)
    assert astroclust.check_archives(survey="ps1")["ok"][-1]


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "--deredden"), ({"dereddened": True, "filters": "legacy-north"}, "legacy-north")],
)
def test_a_fetch_never_joins_unlike_magnitudes(cli, archives, small, options, words):
    mine = Table({"id": ["a"], "ra": [30.0], "dec": [1.0], "mag_g": [19.0], "mag_r": [18.0]})
    astroclust.import_galaxies(mine, survey="legacy", **options, db=cli.db)
    with pytest.raises(AstroclustError, match=words):
        small(survey="legacy")
    assert not archives.requests
    astroclust.import_galaxies(mine, survey="legacy", filters="decam", deredden=True, db=cli.db)
    small(survey="legacy")
    assert cli.value("SELECT count(*) FROM galaxies") > 100


def test_the_documented_hats_folder_may_have_w3_and_w4(cli):
    rng = np.random.default_rng(0)
    table = Table({"ls_id": FIRST_LEGACY_ID + np.arange(20), "ra": rng.uniform(150, 150.2, 20)})
    table["dec"], table["ebv"] = rng.uniform(2, 2.2, 20), 0.02
    for band in ("g", "r", "i", "z", "w1", "w2", "w3", "w4"):
        table[f"flux_{band}"] = rng.uniform(-50 if band > "w2" and band != "z" else 1, 50, 20)
        table[f"flux_ivar_{band}"], table[f"mw_transmission_{band}"] = 100.0, 0.95
    folder = cli.folder / "ls_dr10_hats" / "dataset" / "Norder=0" / "Dir=0"
    folder.mkdir(parents=True)
    table.to_pandas().to_parquet(folder / "Npix=6.parquet")
    cli("import", "galaxies", "ls_dr10_hats", "--survey", "legacy", "--deredden")
    [survey] = cli.rows("SELECT n_galaxies, columns FROM surveys")
    assert survey["n_galaxies"] == 20
    assert "mag_w2" in survey["columns"] and "mag_w3" not in survey["columns"]


@pytest.mark.parametrize(
    ("survey", "dec", "lists"),
    [
        ("legacy", 20.0, ["spt", "mcxc2"]),
        ("legacy-north", 55.0, ["rassmcmf", "redmapper"]),
        ("ps1", 55.0, ["wenhan2024"]),
    ],
)
def test_each_new_source_goes_from_fetch_to_verdicts(cli, archives, sky, survey, dec, lists):
    """A simulated cluster is on every list, and only DESI has spectra of it."""
    middle = Cone.around(sky.galaxies["ra"].data, sky.galaxies["dec"].data, 0)
    near = sky.clusters[sky.clusters["z"] < 0.5]
    offsets = geometry.separation_arcmin(near["ra"], near["dec"], middle.ra, middle.dec)
    cluster = near[np.argmin(offsets)]

    def moved(table):
        columns = {name: np.ma.filled(table[name].data) for name in table.colnames}
        plane = geometry.to_plane(columns["ra"], columns["dec"], cluster["ra"], cluster["dec"])
        columns["ra"], columns["dec"] = geometry.from_plane(*plane, 180.0, dec)
        return {name: values[np.hypot(*plane) < 14] for name, values in columns.items()}

    galaxies = moved(sky.galaxies)
    load_surveys(archives, galaxies, NO_SPECTRA, [survey.removesuffix("-north")])
    core = np.argsort(geometry.separation_arcmin(galaxies["ra"], galaxies["dec"], 180, dec))[:30]
    z_spec = cluster["z"] + np.random.default_rng(0).normal(0, 0.002, len(core))
    load_desi(archives, {name: galaxies[name][core] for name in ("ra", "dec")} | {"z_spec": z_spec})
    for name in lists:
        source, columns, _ = LISTS[name]
        archives.vizier[source] = ({"_RAJ2000": [180.0, 2.0], "_DEJ2000": [dec, 0.0]} | columns, {})
    asked = survey.removesuffix("-north")
    fetch(Cone(180, dec, 13), catalogs=lists, survey=asked, whole=True, n_randoms=0, db=cli.db)
    assert cli.value("SELECT name FROM surveys WHERE n_galaxies") == survey
    cli("cluster", "--workers", 1)
    results = cli.json("confirm")
    assert {row["candidate"] for row in results} == {LISTS[name][2] for name in lists}
    assert any(row["z_spec"] == pytest.approx(cluster["z"], abs=0.005) for row in results)
