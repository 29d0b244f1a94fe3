"""The view `clusters`: one row for each candidate, from all surveys and runs."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.catalog.runs import chosen_runs


def chosen(db):
    with open_catalog(db) as catalog:
        return [run.id for run in chosen_runs(catalog)]


@pytest.fixture(scope="module")
def _two_surveys(sky, tmp_path_factory):
    """Run 1 is on the deep north, 2 on the shallow whole, and 3 on the spectra."""
    db = tmp_path_factory.mktemp("surveys") / "catalog.db"
    shallow = sky.galaxies[sky.galaxies["mag_i"] < 20.5]
    deep = sky.galaxies[sky.galaxies["dec"] > np.median(sky.galaxies["dec"])]
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    for name, galaxies in (("deep", deep), ("shallow", shallow)):
        astroclust.import_galaxies(galaxies, survey=name, filters="sdss", db=db)
        astroclust.cluster(survey=name, workers=1, db=db)
        astroclust.calibrate(randoms=200, workers=1, db=db)
        astroclust.confirm(max_p_false=0.1, db=db)
    first = astroclust.memberships(2, candidate=sky.candidates["name"][0], db=db)["ra", "dec"][:25]
    z = astroclust.results(2, db=db)["z_best"][0]
    first["z_spec"] = np.random.default_rng(0).normal(z, 0.003, len(first))
    astroclust.import_spectra(first, db=db)
    astroclust.dynamics(survey="shallow", workers=1, db=db)
    return db


@pytest.fixture
def db(cli, _two_surveys):
    cli.db.write_bytes(_two_surveys.read_bytes())
    return cli.db


def test_each_candidate_comes_from_the_survey_that_sees_it_best(db, sky, cli):
    table, deep = astroclust.clusters(db=db), astroclust.results(1, db=db)
    assert list(table["candidate"]) == list(sky.candidates["name"])
    assert table.meta["runs"] == chosen(db) == [2, 1, 3]
    well_inside = deep["masked_fraction"].filled(1) < 0.02
    assert set(table["survey"][well_inside]) == {"deep"}
    assert set(table["survey"][deep["status"] == "no_data"]) == {"shallow"}
    assert list(table["richness"][well_inside]) == list(deep["richness"][well_inside])
    assert not table["central_mag_r"].mask[table["central_id"].filled("") != ""].any()
    before = cli.rows("SELECT survey FROM clusters")
    cli.rows("UPDATE detections SET score = 1e3, p_false = 0 WHERE run_id = 2")
    assert cli.rows("SELECT survey FROM clusters") == before


def test_it_has_the_columns_of_results(db):
    results, clusters = (
        astroclust.sql(f"SELECT * FROM {view}", db=db).colnames for view in ("results", "clusters")
    )
    assert clusters[: len(results)] == results


def test_dynamics_and_their_review_join_the_photometry(db, cli):
    table, dynamics = astroclust.clusters(db=db), astroclust.results(3, db=db)
    rows = np.flatnonzero(~dynamics["m200_msun"].mask & (table["status"] == "confirmed"))
    assert len(rows) and all(table["richness"][rows] > 0)
    for name in ("m200_msun", "sigma_v", "z_best"):
        assert list(table[name][rows]) == list(dynamics[name][rows])
    name = table["candidate"][rows[0]]
    astroclust.review(name, run=3, verdict="reject", reviewer="a", db=db)
    assert cli.value("SELECT status FROM clusters WHERE candidate = ?", name) == "rejected"


def test_surveys_that_disagree_are_flagged(db, cli):
    cli.rows("UPDATE detections SET status = 'confirmed', z_phot = 0.2 WHERE status != 'no_data'")
    assert cli.value("SELECT sum(surveys_disagree) FROM clusters") == 0
    cli.rows("UPDATE detections SET z_phot = 0.4 WHERE run_id = 1")
    in_both = cli.value("SELECT count(*) FROM detections WHERE run_id = 1 AND status != 'no_data'")
    assert cli.value("SELECT sum(surveys_disagree) FROM clusters") == in_both > 0


def test_targets_come_from_both_surveys(db):
    targets, table = astroclust.targets(db=db), astroclust.clusters(db=db)
    assert set(table["survey"][np.isin(table["candidate"], targets["candidate"])]) == {
        "deep",
        "shallow",
    }
    name = table["candidate"][(table["survey"] == "deep") & (table["status"] == "confirmed")][0]
    own = astroclust.targets(1, candidates=[name], db=db)
    assert list(astroclust.targets(candidates=[name], db=db)["galaxy"]) == list(own["galaxy"])


def test_a_match_brings_the_other_catalogs_columns(db, sky):
    known = sky.candidates["name", "ra", "dec"][:3]
    known["M500"], known["z"], known["status"] = [1.0, 2.0, 3.0], [0.1] * 3, ["a", "b", "c"]
    astroclust.crossmatch(known, name="theirs", db=db)
    table = astroclust.clusters(db=db)
    assert table["match_M500"][:3].tolist() == [1.0, 2.0, 3.0]
    assert table["match_input_status"][:3].tolist() == ["a", "b", "c"]


def test_a_list_with_no_run_and_a_run_at_one_place(filled):
    db = filled.db
    assert chosen(db) == []
    table = astroclust.clusters(db=db)
    assert set(table["status"]) == {"unjudged"}
    assert table["z_best"].tolist() == table["z_known"].tolist()
    astroclust.cluster(workers=1, db=db)
    astroclust.import_candidates(Table({"name": ["late"], "ra": [9.0], "dec": [9.0]}), db=db)
    assert chosen(db) == [1]
    assert astroclust.clusters(db=db)["run_id"].tolist()[-2:] == [1, None]
    astroclust.cluster(at=(9, 9), workers=1, db=db)
    assert chosen(db) == [2]
    assert astroclust.clusters(db=db).meta["runs"] == [1]
