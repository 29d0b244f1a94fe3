"""The selection function of a blind search, and the tables that other programs read."""

import numpy as np
import pytest
from astropy.table import Table
from healsparse import HealSparseMap
from pytest import approx
from test_jobs import dask_cluster

import astroclust
from astroclust.engine.completeness.search_tables import _recovery
from astroclust.engine.search_run import _shuffled
from astroclust.sky import geometry

GRID = {"richness": (5, 14, 20, 50), "redshifts": (0.2, 0.3, 1.5), "injections": 96}


@pytest.fixture(scope="module")
def _searched(tmp_path_factory):
    """A square degree with a hole, whose eastern half ends 1.2 mag brighter."""
    sky = astroclust.simulate_sky(
        area_deg2=1, center=(150, 0), depth="single", holes_per_deg2=0, clusters_per_deg2=30, seed=2
    )
    galaxies = sky.galaxies
    hole = geometry.separation_arcmin(galaxies["ra"], galaxies["dec"], 149.8, 0.1) < 5
    lost = (galaxies["ra"] > 150) & (galaxies["mag_i"] > 20.3)
    db = tmp_path_factory.mktemp("search") / "astroclust.db"
    astroclust.import_galaxies(galaxies[~hole & ~lost], survey="sdss", db=db)
    astroclust.search(workers=1, db=db)
    astroclust.confirm(max_p_false=0.2, db=db)
    astroclust.completeness(**GRID, workers=1, db=db)
    return db


@pytest.fixture
def searched(cli, _searched):
    cli.db.write_bytes(_searched.read_bytes())
    return cli


def test_injected_clusters_must_be_found(searched):
    cells = {
        (r["z_true"], r["richness_true"]): r for r in searched.json("completeness", "--stored")
    }
    assert cells[0.2, 50]["completeness"] == cells[0.3, 50]["completeness"] == 1
    assert cells[0.3, 5]["completeness"] < 0.8
    # At a known place, an unseen cluster would be confirmed by chance.
    assert all(row["completeness"] == 0 for (z, _), row in cells.items() if z == 1.5)
    n_confirmed = searched.value("SELECT count(*) FROM results WHERE status = 'confirmed'")
    assert sum(row["n_detected"] for row in cells.values()) == n_confirmed > 0
    assert cells[0.3, 20]["purity"] > 0.7
    assert "sought blindly" in astroclust.methods_paragraph(db=searched.db)


def test_the_rows_are_the_same_when_resumed_on_dask(searched):
    def rows():
        return [searched.rows(f"SELECT * FROM {name}") for name in ("injections", "searched_sky")]

    def interrupt(title, done, total):
        if title == "Injections" and done:
            raise KeyboardInterrupt

    before = rows()
    searched.rows("DELETE FROM injections")
    with pytest.raises(KeyboardInterrupt):
        astroclust.completeness(**GRID, workers=1, progress=interrupt, db=searched.db)
    grid = ("--richness", "5,14,20,50", "--redshifts", "0.2,0.3,1.5", "--injections", 96)
    with dask_cluster(searched) as (address, _):
        said = searched("completeness", *grid, "--scheduler", address).stderr
    assert "Injections: resuming with 1 of" in said
    assert rows() == before


def test_a_method_that_has_changed_is_refused(searched):
    searched.rows("UPDATE detections SET score = 2 * score")
    assert "no longer gives the scores" in searched("completeness", status=1).stderr


def test_the_mask_area_and_randoms_follow_the_survey(searched):
    for _ in range(2):
        searched("export", "--table", "zmask", "--out", "zmask.hsp")
    zmask = HealSparseMap.read(str(searched.folder / "zmask.hsp"))
    deep, shallow, hole = zmask.get_values_pos([149.7, 150.3, 149.8], [-0.2, 0, 0.1])
    assert deep["zmax"] > shallow["zmax"] + 0.05 > 0.15
    assert deep["fracgood"] == 1 and hole["fracgood"] < 0.1

    area = astroclust.export(searched.folder / "area.csv", table="area", db=searched.db)
    between = (deep["zmax"] + shallow["zmax"]) / 2
    assert np.interp([0.1, between], area["z"], area["area"]) == approx([0.98, 0.48], abs=0.12)
    assert area["area"][-1] == 0

    searched("export", "--table", "randoms", "--status", "confirmed", "--out", "randoms.fits")
    randoms = Table.read(searched.folder / "randoms.fits")
    found = searched.rows("SELECT richness FROM results WHERE status = 'confirmed' ORDER BY number")
    assert randoms["lambda_in"].tolist() == np.repeat([r["richness"] for r in found], 50).tolist()
    assert geometry.separation_arcmin(randoms["ra"], randoms["dec"], 149.8, 0.1).min() > 3.5
    assert randoms["weight"].mean() == approx(1, abs=0.05)
    assert np.average(randoms["ra"] < 150, weights=randoms["weight"]) > 0.5


def test_the_report_draws_the_counts(searched):
    counts = astroclust.export(searched.folder / "counts.ecsv", table="counts", db=searched.db)
    [row] = counts[(counts["richness_min"] == 10) & (counts["z_min"] == 0.15)]
    distance = astroclust.Cosmology().comoving_distance_mpc(np.array([0.15, 0.25]))
    assert row["volume_mpc3"] == approx(np.radians(1) ** 2 * np.ptp(distance**3) / 3, rel=0.25)
    assert astroclust.figure("density", db=searched.db).axes[0].lines


def test_the_layouts_of_other_programs_agree_with_each_other(searched):
    def written(layout, **options):
        path = searched.folder / "out.fits"
        astroclust.export(path, layout=layout, status="confirmed", **options, db=searched.db)
        return Table.read(path)

    clusters, members = written("redmapper"), written("redmapper", members=True)
    assert set(members["MEM_MATCH_ID"]) == set(clusters["MEM_MATCH_ID"])
    best = clusters[np.argmax(clusters["LAMBDA"])]
    own = members[members["MEM_MATCH_ID"] == best["MEM_MATCH_ID"]]
    assert own["ID"][np.argmin(own["R"])] == best["ID_CENT"][0]
    assert (best["RA_CENT"][0], own["R"].min()) == approx((best["RA"], 0), abs=1e-6)
    assert np.trapezoid(best["PZ"], best["PZBINS"]) == approx(1, abs=0.01)
    assert members["MAG"].shape == (len(members), 5)
    halos, galaxies = written("clevar"), written("clevar", members=True)
    assert set(galaxies["id_cluster"]) == set(halos["id"]) == set(clusters["NAME"])
    assert np.median(galaxies["radius"] / members["R"].clip(1e-9)) == approx(1 / 0.7)
    assert "Only FITS" in searched("export", "--layout", "redmapper", "--out", "x.csv").stderr


def test_the_tables_of_a_search_are_refused_elsewhere(filled):
    assert "`search` run" in filled("export", "--table", "area", "--out", "a.csv", status=2).stderr
    assert "healsparse" in filled("export", "--out", "a.hsp", status=2).stderr


def test_photometry_is_shuffled_within_depths():
    rng, n = np.random.default_rng(0), 20_000
    ra, dec = rng.uniform(0, 1, (2, n))
    mag = np.where(ra < 0.5, 21, 23) - rng.exponential(1, n)
    tile = astroclust.Tile({"ra": ra, "dec": dec, "mag_i": mag}, 0.5, 0.5, astroclust.Cosmology())
    shuffled = _shuffled(tile, rng).columns["mag_i"]
    assert np.array_equal(np.sort(shuffled), np.sort(mag)) and np.mean(shuffled == mag) < 0.01
    assert np.mean(shuffled[ra < 0.45] > 21) < 0.02


@pytest.mark.parametrize(("bias", "scatter"), [(0, 0), (0.1, 0), (0, 0.2)])
def test_recovery_is_that_of_a_power_law(bias, scatter):
    true = np.repeat([10.0, 14, 20, 30, 50], 20_000)
    measured = true * np.random.default_rng(0).lognormal(bias, scatter, len(true))
    injected = {"richness_true": true, "richness": measured, "confirmed": np.ones(len(true))}
    expected = np.exp(2.5 * bias + (2.5 * scatter) ** 2 / 2)
    assert _recovery(injected, 20, 2.5)[0] == approx(expected, rel=0.02)
