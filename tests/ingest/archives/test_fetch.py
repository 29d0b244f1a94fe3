"""`fetch` against loopback servers: what is stored is what they hold."""

# ruff: noqa: F811
import json
import threading
import time

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

import astroclust
from archive_servers import (
    FIRST_COADD_ID,
    FIRST_LEGACY_ID,
    FIRST_SDSS_ID,
    FIRST_SPECTRUM_ID,
    Reply,
    load_surveys,
)
from archive_tools import CENTERS, archives, held, inside, small, stored  # noqa: F401
from astroclust.api.fetch import fetch
from astroclust.errors import UsageError
from astroclust.ingest.archives import services
from astroclust.ingest.archives.catalog_fetch import read_shipped
from astroclust.ingest.archives.regions import ALL_SKY, Box, Cone, Footprint, covered, plan
from astroclust.sky import geometry


def test_s82_goes_from_fetch_to_verdicts(cli, archives, sky):
    """The simulated sky is moved so that a cluster lies at a shipped candidate."""
    listed = read_shipped(ALL_SKY).columns
    target = list(listed["name"]).index("3XMM J000436.8+000148")
    middle = Cone.around(sky.galaxies["ra"].data, sky.galaxies["dec"].data, 0)
    near = sky.clusters[sky.clusters["z"] < 0.5]
    cluster = near[
        np.argmin(geometry.separation_arcmin(near["ra"], near["dec"], middle.ra, middle.dec))
    ]

    def moved(table):
        columns = {name: np.ma.filled(table[name].data) for name in table.colnames}
        plane = geometry.to_plane(columns["ra"], columns["dec"], cluster["ra"], cluster["dec"])
        ra, dec = geometry.from_plane(*plane, listed["ra"][target], listed["dec"][target])
        return columns | {"ra": ra, "dec": dec}

    galaxies = moved(sky.galaxies)
    load_surveys(archives, galaxies, moved(sky.spectra), ["s82"])
    cli("fetch", "--region", "s82", "--randoms", 2, "--radius", 15)
    assert cli.value("SELECT count(*) FROM candidates") == 57
    found = stored(cli, FIRST_COADD_ID)
    cones = cli.rows("SELECT DISTINCT ra, dec, role FROM fetched_sky WHERE role != 'region'")
    assert sum(cone["role"] == "random" for cone in cones) == 2
    expected = inside(galaxies, [(cone["ra"], cone["dec"]) for cone in cones], 15)
    expected &= galaxies["mag_r"] < 24.5
    for band in "griz":
        mag, err = galaxies[f"mag_{band}"], galaxies[f"mag_{band}_err"]
        expected &= ~((mag > 25) & (band != "g")) & ~(err > 0.1 * mag)
    assert found["row"].tolist() == np.flatnonzero(expected).tolist()

    asked = len(archives.requests)
    cli("fetch", "--region", "s82", "--randoms", 2, "--radius", 15)
    assert len(archives.requests) == asked

    for method in ("spectral", "matched-filter"):
        cli("cluster", "--method", method, "--workers", 1)
        astroclust.calibrate(randoms=100, workers=1, db=cli.db)
        results = {row["candidate"]: row for row in cli.json("confirm")}
        result = results[listed["name"][target]]
        assert result["z_phot"] == pytest.approx(cluster["z"], abs=0.06), method
        assert result["p_false"] > 0
    assert result["status"] == "confirmed"
    inputs = json.loads(cli.value("SELECT inputs FROM runs WHERE id = 1"))
    assert sorted(row["kind"] for row in inputs) == [
        "candidates",
        "galaxies",
        "photoz",
        "spectra",
        "spectra",
    ]


def test_shipped_redshifts_are_never_the_papers_photo_z(cli, archives):
    fetch("s82", galaxies=False, db=cli.db)
    rows = {row["name"]: row for row in cli.rows("SELECT * FROM candidates")}
    assert sum(row["z_known"] is not None for row in rows.values()) == 45 + 7
    assert rows["3XMM J001737.3-005240"]["z_known"] == 0.2141
    assert rows["3XMM J022931.9+004459"]["z_known"] == 0.61858
    assert rows["3XMM J000436.8+000148"]["z_known"] is None
    assert json.loads(rows["3XMM J000436.8+000148"]["extra"])["paper_z_phot"] == 0.697108
    assert not archives.requests


def test_shipped_candidates_agree_with_the_authors_files(data):
    listed = read_shipped(ALL_SKY).columns
    for name, column in (("published_table1.csv", "Z_pub"), ("published_table3.csv", "z_s")):
        for row in Table.read(data / "stripe82" / name, format="ascii.csv"):
            if row["IAUNAME"] == "3XMM J001738.1-005150":
                continue  # In the authors' file, but not in the paper.
            index = list(listed["name"]).index(row["IAUNAME"])
            ours = [listed[key][index] for key in ("ra", "dec", "z_known")]
            assert ours == pytest.approx(
                [row["RA_Xray"], row["DEC_Xray"], row[column]], nan_ok=True
            )


@pytest.mark.parametrize(
    ("survey", "first_id", "filters", "bands"),
    [
        ("s82", FIRST_COADD_ID, "sdss", "ugriz"),
        ("sdss", FIRST_SDSS_ID, "sdss", "ugriz"),
        ("legacy", FIRST_LEGACY_ID, "decam", (*"griz", "w1", "w2")),
        ("des", 1, "decam", "griz"),
    ],
)
def test_each_survey_is_stored_as_held(
    cli, archives, small, held, survey, first_id, filters, bands
):
    small(survey=survey)
    found = stored(cli, first_id)
    shifted = held | {"dec": held["dec"] + 0.2 / 3600 * (survey == "legacy")}
    rows = np.flatnonzero(inside(shifted))
    assert found["row"].tolist() == rows.tolist()
    assert (found["ra"] > 359).any() and (found["ra"] < 1).any()
    for name in ["ra", "z_phot", *(f"mag_{b}{end}" for b in bands for end in ("", "_err"))]:
        assert found[name] == pytest.approx(held[name][rows], abs=1e-4), name
    total = {"s82": held["ra"] * np.nan, "sdss": held["mag_i"] - 0.1}.get(survey, held["mag_z"])
    assert found["mag_total"] == pytest.approx(total[rows], nan_ok=True)
    assert np.isfinite(found["z_spec"]).tolist() == (rows < 200).tolist()
    assert cli.rows("SELECT filters, n_galaxies FROM surveys") == [
        {"filters": filters, "n_galaxies": len(rows)}
    ]
    ids = {row["id"] for row in cli.rows("SELECT id FROM fetched_spectra")}
    assert ids == {str(FIRST_SPECTRUM_ID + int(n)) for n in np.flatnonzero(inside(held)[:200])}
    queries = [row["query"] for row in cli.rows("SELECT query FROM fetches")]
    assert sorted(queries) == sorted(q for q in archives.asked() if "COUNT(*)" not in q)
    for row in cli.rows("SELECT * FROM imports WHERE kind != 'candidates'"):
        assert row["citation"] and row["created_at"] and row["query"] in queries


def test_each_set_of_cuts(cli, archives, small, held):
    rows = np.flatnonzero(inside(held))[-9:]
    changes = (
        *("run = 94", "flags_r = 0x10040000", "dered_r = 15.5", "dered_r = 24.6", "dered_g = 25.2"),
        *("err_z = 3", "flags_r = 0x10000020", "dered_u = -9999.2, err_u = -9999", "dered_u = 26"),
    )
    for row, change in zip(rows, changes, strict=True):
        sql = f"UPDATE Galaxy SET {change} WHERE objID = ?"
        archives.change("stripe82", sql, FIRST_COADD_ID + int(row))
    small()
    kept = np.isin(rows, stored(cli, FIRST_COADD_ID)["row"])
    assert np.array(changes)[kept].tolist() == [changes[n] for n in (2, 4, 7, 8)]
    cli.db.unlink()
    small(cuts="paper")
    assert np.isin(rows, stored(cli, FIRST_COADD_ID)["row"]).tolist() == [False] * 7 + [True] * 2
    assert cli.value("SELECT count(*) FROM galaxies WHERE mag_u IS NULL AND mag_u_err IS NULL") == 1
    with pytest.raises(UsageError, match="fetched with --cuts paper"):
        small(cuts="basic")
    cli.db.unlink()
    small(cuts="basic")
    assert np.isin(rows, stored(cli, FIRST_COADD_ID)["row"]).tolist() == [False] * 2 + [True] * 7


@pytest.mark.parametrize(
    ("survey", "table", "key", "dropped", "blanked"),
    [
        (
            "legacy",
            "ls_dr10.tractor",
            ("ls_id", FIRST_LEGACY_ID),
            [
                "type = 'PSF '",
                "type = 'DUP'",
                "brick_primary = 0",
                "maskbits = 2",
                "maskbits = 32768",
            ],
            ["flux_g = -0.1, maskbits = 4096", "flux_g = 0.0", "flux_ivar_g = 0.0"],
        ),
        (
            "des",
            "des_dr2.main",
            ("coadd_object_id", 1),
            ["extended_class_coadd = -9", "flags_i = 4", "imaflags_iso_i = 1"],
            ["mag_auto_g_dered = 98.9, magerr_auto_g = 99.0"],
        ),
    ],
)
def test_stars_and_missing_values(cli, archives, small, held, survey, table, key, dropped, blanked):
    rows = np.flatnonzero(inside(held, radius=9))
    for row, change in zip(rows, dropped + blanked, strict=False):
        sql = f"UPDATE {table} SET {change} WHERE {key[0]} = ?"
        archives.change("datalab", sql, key[1] + int(row))
    sql = "UPDATE ls_dr10.photo_z SET z_phot_median = -99.0, z_phot_std = -99.0 WHERE ls_id = ?"
    archives.change("datalab", sql, FIRST_LEGACY_ID + int(rows[-1]))
    small(survey=survey)
    found = stored(cli, key[1])
    assert sorted(set(rows) - set(found["row"])) == rows[: len(dropped)].tolist()
    blank = found["row"][np.isnan(found["mag_g"]) & np.isnan(found["mag_g_err"])]
    assert blank.tolist() == rows[len(dropped) : len(dropped + blanked)].tolist()
    assert found["row"][np.isnan(found["z_phot"])].tolist() == [rows[-1]]


def test_a_failed_or_absent_sdss_photoz_is_unknown(cli, archives, small, held):
    failed, absent = (int(row) for row in np.flatnonzero(inside(held))[:2])
    archives.change(
        "sdss", "UPDATE Photoz SET zErr = -9999 WHERE objID = ?", FIRST_SDSS_ID + failed
    )
    archives.change("sdss", "DELETE FROM Photoz WHERE objID = ?", FIRST_SDSS_ID + absent)
    small(survey="sdss")
    found = stored(cli, FIRST_SDSS_ID)
    assert found["row"][np.isnan(found["z_phot"])].tolist() == [failed, absent]


@pytest.mark.parametrize("late", ["sdss", "stripe82"])
def test_spectroscopic_stars_go_whichever_reply_is_first(cli, archives, small, held, late):
    star, doubtful = (int(row) for row in np.flatnonzero(inside(held))[:2])
    for row, change in ((star, "class = 'STAR', z = 0.0001"), (doubtful, "zWarning = 4")):
        sql = f"UPDATE SpecObj SET {change} WHERE specObjID = ?"
        archives.change("sdss", sql, str(FIRST_SPECTRUM_ID + row))
    archives.faults[late] = lambda query: time.sleep(0.3)
    small()
    found = stored(cli, FIRST_COADD_ID)
    assert set(np.flatnonzero(inside(held))) - set(found["row"]) == {star}
    assert found["row"][0] == doubtful and np.isnan(found["z_spec"][0])
    assert cli.value("SELECT count(*) FROM spectra") == inside(held)[:200].sum() - 2
    assert cli.value("SELECT n_galaxies FROM surveys") == len(found["row"])


def test_a_new_candidate_costs_one_cone_and_a_users_photoz_stays(cli, archives, small, held):
    small(n_randoms=2, photoz=False)
    row = np.flatnonzero(inside(held))[0]
    reis = Table({"objid": [FIRST_COADD_ID + row], "z_phot": [0.987]})
    astroclust.import_photoz(reis, db=cli.db)
    astroclust.import_candidates(Table({"ra": [0.3], "dec": [0.2]}), db=cli.db)
    archives.requests.clear()
    small(n_randoms=2)
    assert sum("COUNT(*)" not in query for query in archives.asked("stripe82")) == 1
    found = stored(cli, FIRST_COADD_ID)
    assert set(np.flatnonzero(inside(held, [*CENTERS, (0.3, 0.2)]))) <= set(found["row"])
    expected = np.where(found["row"] == row, 0.987, held["z_phot"][found["row"]])
    assert found["z_phot"] == pytest.approx(expected)


def test_imported_galaxies_keep_their_values(cli, small, held):
    row = np.flatnonzero(inside(held))[0]
    mine = Table(
        {"id": ["mine"], "ra": held["ra"][[row]], "dec": held["dec"][[row]], "mag_r": [17]}
    )
    astroclust.import_galaxies(mine, survey="s82", dereddened=True, db=cli.db)
    small()
    assert cli.value("SELECT mag_r FROM galaxies WHERE id = 'mine'") == 17
    assert cli.value("SELECT count(*) FROM galaxies") == inside(held).sum()


def test_a_box_across_ra_0_is_fetched_whole(cli, archives, held):
    cli("fetch", "--box", -0.2, 0.1, -0.1, 0.2)
    ra = (held["ra"] + 180) % 360 - 180
    rows = np.flatnonzero((ra >= -0.2) & (ra <= 0.1) & (held["dec"] >= -0.1) & (held["dec"] <= 0.2))
    assert stored(cli, FIRST_SDSS_ID)["row"].tolist() == rows.tolist()
    archives.requests.clear()
    fetch(Cone(0.0, 0.05, 3), db=cli.db)
    assert not archives.requests


def test_a_killed_fetch_resumes(cli, archives, small, held):
    astroclust.import_candidates(Table(rows=CENTERS, names=("ra", "dec")), db=cli.db)
    release, served = threading.Event(), iter(range(1))

    def hang_after_one(query):
        if "COUNT(*)" not in query and next(served, None) is None:
            release.wait(30)
            return Reply("")
        return None

    archives.faults["stripe82"] = hang_after_one
    with cli.start("fetch", "--survey", "s82", "--randoms", 0) as process:
        sql = "SELECT query FROM fetches WHERE stage = 'galaxies'"
        while not (done := cli.rows(sql)) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    release.set()
    assert 0 < cli.value("SELECT count(*) FROM galaxies") < inside(held).sum()
    archives.faults.clear()
    small()
    assert archives.asked().count(done[0]["query"]) == 1
    found = stored(cli, FIRST_COADD_ID)
    assert found["row"].tolist() == np.flatnonzero(inside(held)).tolist()
    assert found["z_phot"] == pytest.approx(held["z_phot"][found["row"]])


def test_the_rate_limit_is_shared_by_one_host_and_outlasts_a_command(
    cli, archives, held, monkeypatch
):
    monkeypatch.setattr(services, "WINDOW_SECONDS", 2.2)
    archives.latency = 0.01
    for seed in (0, 1):
        centers = Table({"ra": 20.0 + 100 * seed + np.arange(40), "dec": np.zeros(40)})
        astroclust.import_candidates(centers, db=cli.db)
        fetch(survey="s82", n_randoms=0, photoz=False, db=cli.db)
    # DESI's spectra come from Data Lab, which has no such limit.
    times = np.sort([request.time for request in archives.requests if request.service != "datalab"])
    assert len(times) > 80
    assert (times[60:] - times[:-60]).min() > 2.0
    assert 1 < archives.most_in_flight["stripe82"] <= 3


def test_a_dry_run_sends_and_stores_nothing(cli, archives):
    printed = cli("fetch", "--region", "s82", "--dry-run").stdout
    assert all(word in printed for word in ("run IN (106, 206)", "SpecObj", "q3c_radial_query"))
    assert not archives.requests and not cli.db.exists()


def test_check_names_the_service_that_is_down(cli, archives, held):
    archives.vizier["J/A+A/534/A109/mcxc"] = ({"_RAJ2000": [], "_DEJ2000": []}, {})
    archives.fail("stripe82", Reply("No server is available", 503))
    done = cli("fetch", "--check", "--json", status=1)
    assert [row["ok"] for row in json.loads(done.stdout)] == [True, False, True, True]
    assert "Stripe 82" in done.stderr and len(archives.requests) == 4 and not cli.db.exists()


@pytest.mark.parametrize(
    ("service", "given", "url"),
    [
        (services.SDSS, "/", "/dr18/SkyServerWS/SearchTools/SqlSearch"),
        (services.SDSS, "/dr17", "/dr17/SkyServerWS/SearchTools/SqlSearch"),
        (services.SDSS, "/dr18/en/tools/search/x_results.aspx", None),
        (services.STRIPE82, "/mirror/stripe82/", "/mirror/stripe82/en/tools/search/x_sql.asp"),
        (services.VIZIER, "/viz-bin", "/viz-bin/votable"),
        (services.VIZIER, "/viz-bin/votable", None),
        (services.DATALAB, "/tap", "/tap/sync"),
        (services.DATALAB, "/proxy", "/proxy/tap/sync"),
    ],
)
def test_an_address_is_completed(archives, monkeypatch, service, given, url):
    monkeypatch.setenv(service.variable, archives.url + given)
    assert service.url() == archives.url + (url or given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no candidates"),
        ({"region": "s83"}, "no region"),
        ({"region": "s82", "survey": "hsc"}, "no survey"),
        ({"region": "s82", "catalogs": "abell"}, "no catalog"),
        ({"region": Cone(0, 0, 5), "galaxies": False}, "nothing to fetch"),
        ({"catalogs": "mcxc"}, "needs --region"),
        ({"region": "s82", "radius_arcmin": np.nan}, "--radius"),
        ({"region": Box(0, 40, 0, 40)}, "--whole"),
        ({"region": "all", "whole": True}, "20,000 requests"),
    ],
)
def test_a_wrong_call_sends_nothing(cli, archives, options, message):
    with pytest.raises(UsageError, match=message):
        fetch(**options, db=cli.db)
    assert not archives.requests


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    ra=st.sampled_from([0.0, 359.9, 180.0]) | st.floats(0, 360),
    dec=st.sampled_from([90.0, -89.9]) | st.floats(-90, 90),
    seed=st.integers(0, 1000),
)
def test_a_plan_covers_each_wanted_position_once(ra, dec, seed):
    rng = np.random.default_rng(seed)
    centers = geometry.from_plane(*rng.uniform(-30, 30, (2, 8)), ra, dec)
    cones = [Cone(float(x), float(y), 10) for x, y in zip(*centers, strict=True)]
    wanted = [patch for cone in cones for patch in cone.patches()]
    points = geometry.from_plane(*rng.uniform(-45, 45, (2, 3000)), ra, dec)
    in_cones = np.any([cone.contains(*points) for cone in cones], axis=0)
    pieces = list(plan(wanted, 0.3))
    assert np.sum([piece.box.contains(*points) for piece in pieces], axis=0).max() == 1
    patches = [patch for piece in pieces for patch in piece.patches]
    assert (covered(patches, *points) == in_cones).all()
    assert not Footprint(patches).missing(wanted)
    rest = Footprint(patches[::2]).missing(wanted)
    assert (covered(patches[::2] + rest, *points) == in_cones).all()
