import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError
from astroclust.colors import shipped_model, with_total_band
from astroclust.science.accuracy import redshift_scores
from astroclust.science.columns import numbers
from astroclust.sky import geometry
from astroclust.testing import check_method
from astroclust_methods.matched_filter import MatchedFilter
from astroclust_methods.matched_filter.photometry import measure


def clustered(db, galaxies, candidates, survey="s82", **options):
    astroclust.import_galaxies(galaxies, survey=survey, db=db)
    astroclust.import_candidates(candidates, db=db)
    return astroclust.cluster(db=db, **options)


def targets(sky):
    """The true clusters that are candidates, alone on their line of sight."""
    return sky.clusters[sky.clusters["is_candidate"] & (sky.clusters["projected_with"] == "")]


def scores(found, truth):
    return redshift_scores(numbers(found, "z_phot"), np.array(truth), numbers(found, "z_phot_err"))


def test_the_contract():
    check_method(MatchedFilter())


def test_redshift_richness_centre_and_members(cli, sky):
    truth = targets(sky)
    found = clustered(cli.db, sky.galaxies, truth["name", "ra", "dec"])
    assert scores(found, truth["z"])["rms"] < 0.015
    assert np.median(found["richness"] / truth["richness"]) == pytest.approx(1, abs=0.15)
    offset = geometry.separation_arcmin(
        found["center_ra"], found["center_dec"], truth["ra"], truth["dec"]
    )
    assert np.mean(offset < 0.01) > 0.75
    members = astroclust.memberships(db=cli.db)
    real = set(zip(sky.members["cluster"], sky.members["galaxy"].astype(str), strict=True))
    right = np.array([pair in real for pair in members.iterrows("candidate", "galaxy")])
    for low, high in ((0.2, 0.5), (0.5, 0.8), (0.8, 1)):
        rows = (members["probability"] > low) & (members["probability"] <= high)
        assert right[rows].mean() == pytest.approx(members["probability"][rows].mean(), abs=0.15)
    curve = cli.rows("SELECT * FROM curves WHERE number = 0")[0]
    peak = np.nanargmax(np.frombuffer(curve["log_likelihood"], "<f4"))
    assert curve["z_min"] + peak * curve["z_step"] == pytest.approx(found["z_phot"][0], abs=0.02)


def test_rows_are_the_same_for_any_workers_and_a_fit_that_is_kept(filled):
    query = "SELECT score, z_phot, z_phot_err, richness, n_members FROM results WHERE run_id = ?"
    filled("cluster", "--workers", "1")
    filled("cluster", "--workers", "2")
    assert filled.rows(query, 1) == filled.rows(query, 2)


@pytest.mark.parametrize("band", ["g", "i"])
def test_a_missing_band_costs_only_that_band(cli, sky, band):
    galaxies, truth = sky.galaxies.copy(), targets(sky)
    galaxies.remove_columns(["z_phot", "z_phot_err"])
    galaxies[f"mag_{band}"][::2] = np.nan
    found = clustered(cli.db, galaxies, truth["name", "ra", "dec"])
    assert scores(found, truth["z"])["nmad"] < 0.012
    assert np.median(found["richness"] / truth["richness"]) == pytest.approx(1, abs=0.2)


def test_a_total_magnitude_in_a_bluer_band_is_converted(sky):
    columns, model = dict(sky.galaxies.items()), shipped_model("sdss")
    in_r = columns | {"mag_total": columns["mag_total"] + columns["mag_r"] - columns["mag_i"]}
    settled = with_total_band(model, astroclust.Survey.from_columns(in_r, name="sdss"))
    difference = measure(in_r, settled).mag - measure(columns, model).mag
    assert np.nanquantile(np.abs(difference), 0.9) < 0.001


def test_patchy_colours_are_flattened_and_their_errors_widened(cli, caplog):
    sky = astroclust.simulate_sky(
        area_deg2=4,
        depth="single",
        clusters_per_deg2=8,
        richness_range=(25, 60),
        z_range=(0.1, 0.3),
    )
    truth = sky.clusters[sky.clusters["projected_with"] == ""]
    sky.galaxies["mag_i"] += 0.2 * np.sin(2 * np.pi * sky.galaxies["dec"])
    accuracy = scores(clustered(cli.db, sky.galaxies, truth["name", "ra", "dec"]), truth["z"])
    assert "vary over the sky" in caplog.text
    assert accuracy["nmad"] < 0.025
    assert accuracy["within_1_sigma"] > 0.6


def test_the_mask_is_allowed_for(cli, sky):
    truth = targets(sky)
    gone = np.zeros(len(sky.galaxies), bool)
    for cluster in truth:
        east, north = geometry.to_plane(
            sky.galaxies["ra"], sky.galaxies["dec"], cluster["ra"], cluster["dec"]
        )
        gone |= np.hypot(east - 2.2, north) < 1.8
    found = clustered(cli.db, sky.galaxies[~gone], truth["name", "ra", "dec"])
    assert np.ma.median(found["masked_fraction"]) > 0.12
    assert np.ma.median(found["richness"] / truth["richness"]) == pytest.approx(1, abs=0.15)


def test_cut_outs_do_not_pass_for_the_field(cli):
    sky = astroclust.simulate_sky(
        area_deg2=6,
        depth="single",
        clusters_per_deg2=5,
        richness_range=(30, 80),
        z_range=(0.2, 0.4),
    )
    truth = sky.clusters[sky.clusters["projected_with"] == ""]
    near = geometry.nearest_within(
        sky.galaxies["ra"], sky.galaxies["dec"], truth["ra"], truth["dec"], 6
    )
    found = clustered(cli.db, sky.galaxies[near >= 0], truth["name", "ra", "dec"])
    assert np.ma.median(found["richness"] / truth["richness"]) == pytest.approx(1, abs=0.15)


def test_a_position_error_of_arcminutes_is_searched(cli, sky):
    truth = targets(sky)
    places = truth["name", "ra", "dec"].copy()
    places["dec"] += 1.5 / 60
    places["position_err_arcsec"] = 80.0
    found = clustered(cli.db, sky.galaxies, places)
    offset = geometry.separation_arcmin(
        found["center_ra"], found["center_dec"], truth["ra"], truth["dec"]
    )
    assert np.ma.median(offset) < 0.3


def test_both_clusters_of_a_pair_are_found_and_flagged(cli):
    sky = astroclust.simulate_sky(
        area_deg2=0.6,
        clusters_per_deg2=15,
        richness_range=(30, 60),
        projected_fraction=1,
        candidate_fraction=1,
    )
    pairs = sky.clusters[sky.clusters["is_candidate"] & (sky.clusters["projected_with"] != "")]
    found = clustered(cli.db, sky.galaxies, pairs["name", "ra", "dec"])
    z_of = dict(sky.clusters.iterrows("name", "z"))
    both = []
    for number, pair in enumerate(pairs):
        peaks = np.array(
            [row["z_phot"] for row in cli.rows("SELECT * FROM peaks WHERE number = ?", number)]
        )
        both += [
            np.abs(peaks - z).min() < 0.03 * (1 + z)
            for z in (pair["z"], z_of[pair["projected_with"]])
        ]
    assert len(both) >= 6
    assert np.mean(both) > 0.85
    assert np.mean(found["ambiguous"]) > 0.7


@pytest.mark.parametrize(
    ("survey", "kept"), [("legacy", "grz"), ("des", "griz"), ("ps1", "gri"), ("sdss", "ri")]
)
def test_each_shipped_model_runs_on_few_bands_with_no_errors(cli, sky, survey, kept):
    """The sky is in SDSS filters, so other models find the clusters at shifted redshifts."""
    galaxies, truth = sky.galaxies[sky.galaxies["mag_i"] < 21.5], targets(sky)
    truth = truth[truth["z"] < 0.6]
    galaxies = galaxies[["ra", "dec", *(f"mag_{band}" for band in kept)]]
    found = clustered(cli.db, galaxies, truth["name", "ra", "dec"], survey)
    assert np.corrcoef(found["z_phot"], truth["z"])[0, 1] > 0.8
    assert np.median(found["center_offset_arcmin"]) < 0.01


def test_unknown_filters_are_not_guessed(cli, sky):
    with pytest.raises(AstroclustError, match="astroclust train"):
        clustered(cli.db, sky.galaxies, sky.candidates, survey="mine")


def test_training_learns_zero_points_and_leaves_each_cluster_out(cli):
    sky = astroclust.simulate_sky(
        area_deg2=4,
        depth="single",
        clusters_per_deg2=10,
        richness_range=(25, 80),
        z_range=(0.1, 0.4),
        projected_fraction=0,
        color_offsets={"g": 0.15, "r": 0.03, "z": -0.05},
    )
    galaxies, known = sky.galaxies.copy(), sky.clusters["name", "ra", "dec", "z"].copy()
    galaxies.remove_columns(["z_phot", "z_phot_err"])
    as_given = {"calibrate": False}
    before = scores(clustered(cli.db, galaxies, known, "sdss", parameters=as_given), known["z"])
    default = astroclust.cluster(db=cli.db)
    _, trained = cli.json("train")
    assert list(astroclust.cluster(db=cli.db)["z_phot"]) == list(default["z_phot"])
    astroclust.cluster(method="spectral", db=cli.db)
    untrained, _, after, spectral = cli.json("validate")
    assert untrained["bias"] == before["bias"] > 0.02
    assert trained["nmad"] == pytest.approx(after["nmad"], abs=1e-4)
    assert abs(after["bias"]) < 0.004
    assert spectral["nmad"] < 0.03
    assert [run["provenance"].get("color_model_trained") for run in cli.json("runs")] == [
        False,
        True,
        True,
        None,
    ]

    # A cluster's own redshift, made wrong, must not pull its z_phot along.
    known["z"][0] += 0.04
    astroclust.import_candidates(known, db=cli.db)
    moved = astroclust.cluster(db=cli.db)["z_phot"] - default["z_phot"]
    assert abs(moved[0]) < 1e-9 < np.median(np.abs(moved))


def test_training_keeps_the_surveys_own_photo_z(filled):
    filled.rows("UPDATE galaxies SET z_phot = NULL WHERE mag_i > 21")
    own = filled.rows("SELECT id, z_phot FROM galaxies WHERE z_phot IS NOT NULL")
    astroclust.train(db=filled.db)
    assert (
        filled.rows("SELECT id, z_phot FROM galaxies WHERE z_phot_trained IS NULL AND z_phot > 0")
        == own
    )
    assert filled.value("SELECT avg(z_phot IS NOT NULL) FROM galaxies") > 0.99


def test_real_groups_in_sdss(cli, data):
    truth = Table.read(data / "sdss_field/truth.csv")
    clustered(
        cli.db, data / "sdss_field/galaxies.csv.gz", data / "sdss_field/candidates.csv", "sdss"
    )
    found = astroclust.confirm(db=cli.db)
    accuracy = scores(found, truth["z_true"])
    assert accuracy["nmad"] <= 0.013
    assert accuracy["n_outliers"] <= 1
    assert np.sum(found["status"] == "confirmed") >= 24
    pulls = (found["richness"] - truth["richness_redmapper"]) / found["richness_err"]
    assert np.mean(np.abs(pulls) < 1) > 0.55
