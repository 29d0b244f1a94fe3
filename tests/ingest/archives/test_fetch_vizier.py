"""Candidates and velocities from a loopback VizieR."""

# ruff: noqa: F811
import json

import numpy as np
import pytest

import astroclust
from archive_servers import Reply, info, table_xml, votable
from archive_tools import archives, held  # noqa: F401
from astroclust.api.fetch import IncompleteFetchError, fetch
from astroclust.errors import AstroclustError
from astroclust.ingest.archives.catalog_fetch import cluster_catalog, fetch_velocities
from astroclust.ingest.archives.regions import Box, Cone

MCXC = "J/A+A/534/A109/mcxc"
# On either side of RA 0 in Stripe 82, then just north of it.
PLACES = {"_RAJ2000": [359.9, 0.1, 20.0], "_DEJ2000": [0.1, -0.2, 1.3]}
NAMES = ["J1", "J2", "J3"]
XMM = {"ext": [9.0, 7.0, 8.0], "ePos": [2.0, None, 1.0], "Flux8": [3e-14, 1e-14, 1e-14]}
REDSHIFTS = [0.25, None, 0.1]


@pytest.mark.parametrize(
    ("catalog", "source", "columns", "units", "first"),
    [
        ("mcxc", MCXC, {"MCXC": NAMES, "z": REDSHIFTS}, {}, {"name": "MCXC J1", "z_known": 0.25}),
        (
            "4xmm",
            "IX/69/xmm4d13s",
            {"4XMM": NAMES, **XMM},
            {"Flux8": "mW/m2", "ePos": "arcsec"},
            {"name": "4XMM J1", "position_err_arcsec": 2**0.5, "flux": 3e-14, "z_known": None},
        ),
        ("3xmm", "IX/46/other", {"3XMM": NAMES, **XMM}, {}, {"name": "3XMM J1", "flux": 3e-14}),
        (
            "erass1",
            "J/A+A/685/A106/emain",
            {"Name": [f"1eRASS {n}" for n in NAMES], "zBest": REDSHIFTS, "F500": [5.0] * 3},
            {"F500": "10-17W/m2"},
            {"name": "1eRASS J1", "z_known": 0.25, "flux": 5e-14},
        ),
        (
            "psz2",
            "J/A+A/594/A27/psz2",
            {"Name": ["G1", "G2", "G3"], "z": [0.25, -1.0, 0.1], "e_pos": [2.44775] * 3},
            {"e_pos": "arcmin"},
            {"name": "PSZ2 G1", "position_err_arcsec": 60.0},
        ),
        ("act", "J/ApJS/253/3/clusters", {"Name": NAMES, "z": REDSHIFTS}, {}, {"z_known": 0.25}),
        ("takey2016", "J/A+A/594/A32/table1", {"IAUName": NAMES}, {}, {"name": "3XMM J1"}),
    ],
)
def test_each_catalog_within_the_region(cli, archives, catalog, source, columns, units, first):
    archives.vizier[source] = (PLACES | columns | {"Note": ["<b>", None, "x"]}, units)
    fetch("s82", catalogs=catalog, galaxies=False, db=cli.db)
    one, two = cli.rows("SELECT * FROM candidates ORDER BY name")
    for key, value in first.items():
        assert one[key] == (
            pytest.approx(value, rel=1e-5, abs=0) if type(value) is float else value
        )
    assert (one["ra"], two["ra"], two["z_known"]) == (359.9, 0.1, None)
    assert json.loads(one["extra"])["Note"] == "<b>"
    assert "VizieR" in cli.value("SELECT citation FROM imports")
    assert archives.most_in_flight["vizier"] == 1
    archives.requests.clear()
    fetch("s82", catalogs=catalog, galaxies=False, db=cli.db)
    assert not archives.requests


def test_extended_sources_get_galaxies(cli, archives, held):
    columns = PLACES | XMM | {"4XMM": NAMES, "ext": [9.0, 0.0, 8.0]}
    archives.vizier["IX/69/xmm4d13s"] = (columns, {})
    cli("fetch", "--cone", 0, 0, 30, "--catalog", "4XMM", "--survey", "legacy", "--randoms", 0)
    assert cli.value("SELECT name FROM candidates") == "4XMM J1"
    assert cli.rows(
        "SELECT DISTINCT ra, radius_arcmin FROM fetched_sky WHERE role = 'candidate'"
    ) == [{"ra": 359.9, "radius_arcmin": 10}]
    assert cli.value("SELECT count(*) FROM galaxies") > 30
    # A source catalog's flux is not a cluster's whole flux, so it gives no mass unasked.
    assert cli.rows("SELECT * FROM flux_bands") == []


@pytest.mark.parametrize("region", ["all", Box(340, 20, -20, 20)])
def test_an_overflow_is_split_and_nothing_is_stored(cli, archives, region):
    rng = np.random.default_rng(0)
    ra, dec = (rng.uniform(-15, 15, 70) % 360).tolist(), rng.uniform(-15, 15, 70).tolist()
    names = [f"J{n:02}" for n in range(70)]
    archives.vizier[MCXC] = ({"_RAJ2000": ra, "_DEJ2000": dec, "MCXC": names, "z": [0.1] * 70}, {})
    archives.caps["vizier"] = 25
    table = cluster_catalog("mcxc", region)
    assert table.colnames == ["name", "ra", "dec", "z_known"]
    assert table["ra"].tolist() == ra and "Piffaretti" in table.meta["citation"]


def test_an_empty_region_is_an_empty_table(archives):
    archives.vizier[MCXC] = (PLACES | {"MCXC": NAMES, "z": REDSHIFTS}, {})
    assert len(cluster_catalog("mcxc", Cone(100, 50, 60))) == 0
    assert len(cluster_catalog("mahmoud2016", Cone(100, 50, 60))) == 0


ROW = (["_RAJ2000", "_DEJ2000", "MCXC", "z"], [[1.0, 0.0, "J1", 0.1]], {})


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "Table or Catalog not found"),
        (Reply(votable(table_xml("VII/110A/table3", *ROW))), "sent VII/110A/table3"),
        (Reply(votable(table_xml(MCXC, ROW[0][:3], [ROW[1][0][:3]], {}))), "has the columns"),
        (Reply(votable(info("Error", "The database is not currently reachable."))), "reachable"),
        (Reply(votable(table_xml(MCXC, *ROW))[:-50]), "no whole VOTable"),
        (Reply("<html><body>Maintenance</body></html>"), "Maintenance"),
        (Reply("Unavailable", 503), "HTTP 503"),
        (Reply(votable(info("QUERY_STATUS", "OVERFLOW"))), "OVERFLOW"),
    ],
)
def test_a_fault_is_named_and_other_lists_are_kept(cli, archives, reply, words):
    archives.fail("vizier", reply)
    with pytest.raises(IncompleteFetchError, match=f"mcxc: VizieR.*{words}"):
        fetch("s82", catalogs=["mcxc", "mahmoud2016"], galaxies=False, db=cli.db)
    assert cli.value("SELECT source FROM imports") == "mahmoud2016"


def test_velocities_are_merged_once(cli, archives):
    rng = np.random.default_rng(1)
    ra, dec = rng.normal(187.7, 2, 60), rng.normal(12.4, 2, 60)
    cz = [-250.0, *rng.normal(1100, 500, 58).tolist(), None]
    evcc = {"_RAJ2000": ra[:40].tolist(), "_DEJ2000": dec[:40].tolist(), "EVCC": list(range(1, 41))}
    archives.vizier["J/ApJS/215/22/table1"] = (evcc, {})
    archives.vizier["J/ApJS/215/22/table2"] = (evcc | {"cz": cz[:40], "rmag": [14.0] * 40}, {})
    ids = [f"1230{n:04}+1223000" for n in range(30)]
    near = {"_RAJ2000": ra[30:].tolist(), "_DEJ2000": (dec[30:] + 3 / 3600).tolist(), "ID": ids}
    shifted = [value and value + 5 for value in cz[30:]]
    archives.vizier["J/ApJS/199/26/table3"] = (near | {"cz": shifted, "Kcmag": [9.0] * 30}, {})

    name = fetch_velocities(db=cli.db)
    found = [row["cz"] for row in cli.rows("SELECT cz FROM galaxies ORDER BY cz")]
    assert found == sorted(cz[:40] + shifted[10:-1])
    assert cli.value("SELECT count(*) FROM galaxies WHERE mag_r AND mag_k") == 10
    assert cli.rows("SELECT name, kind FROM surveys") == [{"name": name, "kind": "velocities"}]
    assert fetch_velocities(db=cli.db) == name
    fetch(catalogs="evcc,2mrs", db=cli.db)
    assert len(archives.requests) == 2
    assert astroclust.virgo(survey=name, method="kmeans", db=cli.db)["n_members"][0] > 5
    for _ in range(2):
        [row] = cli.json("virgo", "--db", "bare.db", "--method", "kmeans")
        assert (row["n_members"] > 5, len(archives.requests)) == (True, 4)
    with pytest.raises(AstroclustError, match="no galaxy with a velocity"):
        fetch_velocities(db=cli.db, center=(10.0, -40.0))
