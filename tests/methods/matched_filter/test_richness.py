"""Richness on simulated sky that has been spoiled, against that of the clean sky."""

from functools import partial
from itertools import count

import numpy as np
import pytest
from astropy.table import vstack

import astroclust
from astroclust.engine.calibration import calibrate_run
from astroclust.sky import geometry


@pytest.fixture(scope="module")
def shallow():
    return astroclust.simulate_sky(
        area_deg2=1.5,
        center=(50, 0),
        seed=3,
        depth=22.8,
        holes_per_deg2=0,
        clusters_per_deg2=10,
        richness_range=(25, 80),
        z_range=(0.25, 0.55),
        candidate_fraction=1,
        projected_fraction=0,
    )


@pytest.fixture(scope="module")
def galaxies(shallow):
    return shallow.galaxies[[name for name in shallow.galaxies.colnames if name != "id"]]


@pytest.fixture(scope="module")
def places(shallow):
    truth = shallow.clusters[shallow.clusters["is_candidate"]]
    return np.array(truth["ra"]), np.array(truth["dec"])


@pytest.fixture(scope="module")
def measure(shallow, tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("richness"), count()

    def measured(galaxies):
        db = folder / f"{next(numbers)}.db"
        astroclust.import_galaxies(galaxies, survey="sdss", db=db)
        truth = shallow.clusters[shallow.clusters["is_candidate"]]
        astroclust.import_candidates(truth["name", "ra", "dec"], db=db)
        return astroclust.cluster(workers=1, db=db)

    return measured


@pytest.fixture(scope="module")
def clean(measure, galaxies):
    return measure(galaxies)


def near(galaxies, ra, dec, radius_arcmin):
    return geometry.nearest_within(galaxies["ra"], galaxies["dec"], ra, dec, radius_arcmin) >= 0


def assert_as_clean(found, clean):
    assert "no_data" not in found["status"]
    assert np.ma.median(found["richness"] / clean["richness"]) == pytest.approx(1, abs=0.1)


def test_shallower_sky_elsewhere(measure, galaxies, clean):
    other = galaxies[galaxies["mag_total"] < 20.6]
    other["ra"] += 20
    assert_as_clean(measure(vstack([galaxies, other])), clean)


def test_no_magnitude_errors(measure, galaxies, clean):
    kept = [name for name in galaxies.colnames if name[:4] != "mag_" or name[-4:] != "_err"]
    assert_as_clean(measure(galaxies[kept]), clean)


def test_beside_a_hole(measure, galaxies, places, clean):
    found = measure(galaxies[~near(galaxies, *geometry.from_plane(1.8, 0, *places), 1.5)])
    assert_as_clean(found, clean)
    assert 0.12 < np.ma.median(found["masked_fraction"]) < 0.3


def test_cut_outs(measure, galaxies, places, clean):
    assert_as_clean(measure(galaxies[near(galaxies, *places, 3)]), clean)


def test_a_dense_clump(measure, galaxies, places, clean):
    clump, center = galaxies[::4], galaxies[~near(galaxies, *places, 8)][0]
    offsets = np.random.default_rng(0).uniform(-1, 1, (2, len(clump)))
    clump = clump.copy()
    clump["ra"], clump["dec"] = geometry.from_plane(*offsets, center["ra"], center["dec"])
    assert_as_clean(measure(vstack([galaxies, clump])), clean)


def test_one_position_on_one_cut_out(cli, galaxies, places, clean):
    best = np.argmax(clean["richness"])
    ra, dec = (values[[best]] for values in places)
    astroclust.import_galaxies(galaxies[near(galaxies, ra, dec, 3)], survey="sdss", db=cli.db)
    said = cli("cluster", "--at", *ra, *dec, "--workers", 1).stderr
    assert "blank sky" in said
    refusal = cli("cluster", "--at", *ra, *dec, "--method", "spectral", "--workers", 1).stderr
    assert "No verdict" in refusal
    assert f"astroclust fetch --cone {ra[0]:.5f} {dec[0]:.5f} 20 --whole --survey sdss" in refusal
    [found] = astroclust.results(1, db=cli.db)
    assert (found["status"], found["null_sky"]) == ("confirmed", "model")
    assert found["z_phot"] == pytest.approx(clean["z_phot"][best], abs=0.03)
    assert found["richness_err"] > 1.5 * clean["richness_err"][best]
    assert abs(found["richness"] - clean["richness"][best]) < 2 * found["richness_err"]
    assert found["n_members"] > 10

    elsewhere = astroclust.cluster(at=(200, -5), workers=1, db=cli.db)
    assert "do not cover" in elsewhere.meta["notes"][0]
    with pytest.raises(astroclust.UsageError, match="degrees"):
        astroclust.cluster(at=(10, 95), db=cli.db)


def test_one_position_on_a_survey_gets_its_verdict(cli, galaxies, places, clean, monkeypatch):
    monkeypatch.setitem(calibrate_run.__kwdefaults__, "count", 200)
    ra, dec = (values[[np.argmax(clean["score"])]] for values in places)
    astroclust.import_galaxies(galaxies[near(galaxies, ra, dec, 20)], survey="sdss", db=cli.db)
    assert astroclust.cluster(at=(*ra, *dec), workers=1, db=cli.db)["status"] == ["confirmed"]


def test_one_position_that_was_stored_but_not_judged_resumes(cli, galaxies, places, monkeypatch):
    monkeypatch.setitem(calibrate_run.__kwdefaults__, "count", 100)
    ra, dec = (values[:1] for values in places)
    astroclust.import_galaxies(galaxies[near(galaxies, ra, dec, 20)], survey="sdss", db=cli.db)
    at = partial(astroclust.cluster, at=(*ra, *dec), workers=1, db=cli.db)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("astroclust.api.cluster.run_confirm", interrupt)
        for seed in (1, 0):
            with pytest.raises(KeyboardInterrupt):
                at(seed=seed)
    resumed = at()
    assert resumed.meta["run"] == 2
    assert resumed["p_false"][0] > 0
    assert at().meta["run"] == 3


def test_real_cones_have_a_richness(cli, data):
    astroclust.import_galaxies(data / "sdss_cones/galaxies.csv", survey="sdss", db=cli.db)
    astroclust.import_candidates(data / "sdss_cones/candidates.csv", db=cli.db)
    found = astroclust.cluster(workers=1, db=cli.db)[2:4]
    assert np.all(np.abs(found["z_phot"] - 0.23) < 0.02)
    assert np.all(found["richness"] > 3 * found["richness_err"])
