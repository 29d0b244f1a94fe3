"""The real archives. Opt in with ASTROCLUST_LIVE=1 on a machine with a network."""

import os

import pytest

import astroclust
from astroclust import check_archives, fetch
from astroclust.ingest.archives.catalog_fetch import (
    CLUSTER_CATALOGS,
    cluster_catalog,
    fetch_velocities,
)
from astroclust.ingest.archives.regions import Cone

pytestmark = pytest.mark.skipif(
    os.environ.get("ASTROCLUST_LIVE") != "1", reason="set ASTROCLUST_LIVE=1 to ask the archives"
)


def test_every_service_answers():
    table = check_archives()
    assert table["ok"].all(), table["problem"].tolist()


@pytest.mark.parametrize("survey", ["s82", "sdss", "legacy", "des", "ps1"])
def test_a_known_cluster_has_galaxies(cli, survey):
    fetch(Cone(4.40608, -0.87794, 2), survey=survey, db=cli.db)
    photoz = "" if survey == "ps1" else " AND z_phot > 0"
    assert cli.value(f"SELECT count(*) FROM galaxies WHERE mag_r < 21{photoz}") > 15
    assert cli.value("SELECT count(*) FROM spectra WHERE abs(z_spec - 0.214) < 0.01") > 0


@pytest.mark.parametrize("name", CLUSTER_CATALOGS)
def test_each_catalog_has_clusters(name):
    assert len(cluster_catalog(name, Cone(30, -55, 300) if name == "spt" else "s82")) > 0


def test_virgo_has_velocities(cli):
    assert astroclust.virgo(survey=fetch_velocities(db=cli.db), db=cli.db)["n_members"][0] > 300
