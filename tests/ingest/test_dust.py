"""Dereddening by a file's own columns, by the coarse map and by the downloaded one."""

import threading

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import all_surveys
from astroclust.ingest.partition_reader import read_galaxies
from astroclust.sky import dust
from dust_tools import dust_server

SDSS_R = 2.285
IMPORT = ("import", "galaxies", "g.csv", "--survey", "sdss")


def test_the_coarse_map_has_the_published_reddening():
    # The full map has about 0.02 in COSMOS, and 0.16 towards the Perseus cluster.
    ebv = dust.ebv_at(np.array([150.1, 49.95]), np.array([2.2, 41.51]))
    assert ebv == pytest.approx([0.02, 0.16], rel=0.2)


@pytest.mark.parametrize(
    ("options", "expected"), [((), 20 - SDSS_R * 0.1), (("--dereddened",), 20)]
)
def test_magnitudes_beside_their_reddening_are_raw_unless_told(cli, options, expected):
    cli.write("g.csv", "ra,dec,mag_r,ebv\n150.1,2.2,20,0.1\n")
    cli(*IMPORT, *options)
    assert cli.value("SELECT mag_r FROM galaxies") == pytest.approx(expected)


def test_the_map_fills_in_missing_reddening_and_unknown_bands_are_named(cli):
    cli.write("g.csv", "ra,dec,mag_r,mag_q,ebv\n150.1,2.2,20,20,0.1\n49.95,41.51,20,20,\n")
    printed = cli(*IMPORT, "--column", "mag_q=mag_q").stdout
    assert "not known: mag_q" in printed
    perseus = cli.rows("SELECT mag_r, mag_q, ebv FROM galaxies WHERE dec > 40")[0]
    assert perseus["ebv"] == pytest.approx(0.16, rel=0.2)
    assert (perseus["mag_r"], perseus["mag_q"]) == pytest.approx((20 - SDSS_R * perseus["ebv"], 20))


def test_a_folder_is_dereddened_as_its_file_is(cli, sky):
    (cli.folder / "parts").mkdir()
    Table(sky.galaxies[:3000]).write(cli.folder / "parts" / "0.parquet")
    for source, survey in (("parts/0.parquet", "sdss"), ("parts", "s82")):
        astroclust.import_galaxies(cli.folder / source, survey=survey, deredden=True, db=cli.db)
    with open_catalog(cli.db) as catalog:
        read = read_galaxies(catalog, all_surveys(catalog)["s82"], None)
    stored = cli.value("SELECT avg(mag_g) FROM galaxies WHERE survey = 'sdss'")
    assert np.nanmean(read["mag_g"]) == pytest.approx(stored)
    assert stored < np.nanmean(sky.galaxies["mag_g"][:3000]) - 0.05


@pytest.fixture
def served(cli):
    folder = cli.folder / "served"
    with dust_server(folder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cli.env["ASTROCLUST_DUST_URL"] = f"http://127.0.0.1:{server.server_port}"
        cli.env["XDG_CACHE_HOME"] = cli.env["HOME"] = str(cli.folder / "home")
        yield folder
        server.shutdown()


def test_the_full_map_is_downloaded_once_and_then_used(cli, served):
    places = SkyCoord([30, 200], [60, -35], unit="deg", frame="galactic").icrs
    cli.write("g.csv", "ra,dec,mag_r\n" + "".join(f"{p.ra.deg},{p.dec.deg},20\n" for p in places))
    assert "coarse" in cli(*IMPORT, "--deredden").stdout
    cli("dust", "--download")
    cli.env["ASTROCLUST_OFFLINE"] = "1"
    cli("dust", "--download")
    assert "full" in cli(*IMPORT, "--deredden").stdout
    found = [row["mag_r"] for row in cli.rows("SELECT mag_r FROM galaxies ORDER BY mag_r DESC")]
    assert found == pytest.approx(20 - SDSS_R * np.array([0.6, 1.35]), abs=0.002)


def test_no_broken_map_is_kept_and_offline_forbids_the_request(cli, served):
    south = served / dust.FULL_MAP_FILES[1]
    for broken in (south.read_bytes()[:50_000], b"<html>Down for maintenance</html>"):
        south.write_bytes(broken)
        assert "not a whole map" in cli("dust", "--download", status=1).stderr
    assert "coarse" in cli("dust").stderr
    cli.env["ASTROCLUST_OFFLINE"] = "1"
    assert "ASTROCLUST_OFFLINE" in cli("dust", "--download", status=1).stderr
