"""Members and richness at a moved centre or a set redshift."""

import numpy as np
import pytest
from pytest import approx

import astroclust
from astroclust import review, undo_review
from astroclust.sky import geometry
from review_tools import judged, result


@pytest.fixture(scope="module")
def _measured(_sky_catalog, tmp_path_factory):
    db = tmp_path_factory.mktemp("measured") / "astroclust.db"
    db.write_bytes(_sky_catalog.read_bytes())
    results = astroclust.cluster(workers=1, db=db)
    return db.read_bytes(), results[np.ma.argmax(results["n_spec"])]["candidate"]


@pytest.fixture
def name(cli, _measured):
    """The candidate with the most spectra, of a matched-filter run in `cli`'s catalog."""
    cli.db.write_bytes(_measured[0])
    return _measured[1]


def members(cli, name, run=1):
    query = "SELECT galaxy, probability FROM memberships WHERE candidate = ? AND run_id = ?"
    return {row["galaxy"]: row["probability"] for row in cli.rows(query, name, run)}


def test_the_runs_own_centre_and_redshift_give_its_values_back(cli, name):
    before, listed = result(cli, name), members(cli, name)
    [again] = review(name, z=before["z_richness"], db=cli.db)
    for column in ("richness", "n_members", "z_spec", "n_spec"):
        assert again[column] == approx(before[column], rel=0.01), column

    review(name, peak=1, db=cli.db)
    [after] = review(name, center=(before["center_ra"], before["center_dec"]), db=cli.db)
    assert cli.value("SELECT count(*) FROM remeasurements") == 1
    assert after["richness"] == approx(before["richness"], rel=0.01)
    assert len(listed.keys() & members(cli, name).keys()) > 0.9 * len(listed)


def test_a_centre_on_the_outskirts_has_fewer_members_in_this_run_and_the_next(cli, name):
    before, listed = result(cli, name), members(cli, name)
    galaxies = cli.rows("SELECT id, ra, dec FROM galaxies WHERE mag_i < 20")
    ra, dec = (np.array([galaxy[key] for galaxy in galaxies]) for key in ("ra", "dec"))
    kpc = geometry.separation_arcmin(ra, dec, before["center_ra"], before["center_dec"])
    kpc *= astroclust.Cosmology().kpc_per_arcmin(before["z_phot"])
    chosen = galaxies[np.argmin(abs(kpc - 1500))]["id"]

    cli("review", name, "--center-galaxy", chosen)
    moved, now = result(cli, name), members(cli, name)
    assert 0 < moved["richness"] < 0.7 * before["richness"]
    assert moved["n_members"] == sum(p >= 0.5 for p in now.values()) < before["n_members"]
    assert now[chosen] == 1
    assert review(name, verdict="accept", db=cli.db)["richness"][0] == moved["richness"]

    astroclust.cluster(workers=1, db=cli.db)
    assert result(cli, name, 2)["richness"] == approx(moved["richness"])
    assert members(cli, name, 2) == approx(now)
    for _ in range(2):
        undo_review(name, db=cli.db)
    assert (result(cli, name), members(cli, name)) == (before, listed)
    assert cli.value("SELECT count(*) FROM members WHERE peak = 0") == 0


def test_another_redshift_loses_the_members_and_one_out_of_range_is_unknown(cli, name):
    before = result(cli, name)
    [row] = review(name, z=before["z_phot"] + 0.25, db=cli.db)
    assert row["richness"] < 0.3 * before["richness"]
    assert "p_false" in row["review_warning"]
    review(name, z=2.5, db=cli.db)
    row = result(cli, name)
    assert (row["richness"], row["n_members"], members(cli, name)) == (None, None, {})


def test_a_correction_that_was_interrupted_is_not_logged_twice(cli, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("astroclust.reviews.deciding.measure_again", lambda *_: None)
        for z in (0.31, 0.3):
            review(name, z=z, db=cli.db)
    [row] = review(name, z=0.3, db=cli.db)
    assert row["richness"] >= 0
    assert list(astroclust.decisions(db=cli.db)["z"]) == [0.31, 0.3]


def test_galaxies_that_changed_since_the_run_are_not_measured(cli, name, caplog):
    cli.rows("UPDATE galaxies SET mag_r = mag_r + 0.01")
    review(name, z=0.3, db=cli.db)
    assert result(cli, name)["richness"] is None and "have changed" in caplog.text


def test_a_method_that_cannot_leaves_null_and_says_so(cli, name):
    run = astroclust.cluster(method="kmeans", workers=1, db=cli.db).meta["run"]
    before = result(cli, name, run)
    assert before["n_members"]
    done = cli("review", name, "--center", before["ra"], before["dec"])
    row = result(cli, name, run)
    assert (row["richness"], row["n_members"], members(cli, name, run)) == (None, None, {})
    assert row["z_best"] == before["z_best"] and "cannot measure" in done.stderr
    assert result(cli, name)["richness"] > 0


def test_spectra_at_another_redshift_are_dropped_with_the_members(cli, tmp_path_factory):
    judged(cli, tmp_path_factory)
    review("pair", z=0.203, db=cli.db)
    assert result(cli, "pair")["n_spec"] == 6
    review("pair", z=0.4, db=cli.db)
    row = result(cli, "pair")
    assert [row[name] for name in ("n_spec", "sigma_v", "richness")] == [None] * 3


def test_a_chosen_central_is_a_member_even_if_it_is_too_bright_for_the_filter(cli, name):
    far = cli.rows("SELECT * FROM results ORDER BY z_phot DESC")[0]
    near = "abs(ra - ?) < 0.2 AND abs(dec - ?) < 0.2"
    # A spectrum elsewhere would rightly count against the galaxy.
    unobserved = "mag_i > 0 AND z_spec IS NULL"
    query = f"SELECT id FROM galaxies WHERE {near} AND {unobserved} ORDER BY mag_i LIMIT 1"
    brightest = cli.value(query, far["ra"], far["dec"])
    [row] = review(far["candidate"], center=brightest, db=cli.db)
    assert members(cli, far["candidate"])[brightest] == 1 and row["richness"] >= 1
