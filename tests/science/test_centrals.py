"""The central galaxy's columns, the miscentring fit and the methods paragraph."""

import numpy as np
import pytest
from pytest import approx

import astroclust
from astroclust.science.miscentering import fit_miscentering


def offsets(rng, n, share=0.7, scales=(40, 300)):
    error = rng.uniform(10, 90, n)
    sigma = np.hypot(np.where(rng.random(n) < share, *scales), error)
    return rng.rayleigh(sigma), error


@pytest.mark.parametrize("n", [150, 800])
def test_the_fit_recovers_simulated_values_within_its_errors(n):
    rng, pulls = np.random.default_rng(n), []
    for _ in range(20):
        fit = list(vars(fit_miscentering(*offsets(rng, n))).values())
        pulls.append((np.array(fit[1::2]) - [0.7, 40, 300]) / fit[2::2])
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.7
    assert np.std(pulls, axis=0) == approx(1, abs=0.4)


def test_position_errors_are_not_taken_for_miscentring():
    offset, error = offsets(np.random.default_rng(0), 3000)
    assert fit_miscentering(offset, error * np.nan).sigma_centered_kpc > 55
    centered = fit_miscentering(*offsets(np.random.default_rng(0), 30, share=1))
    assert centered.centered_share > 0.85 and np.isnan(centered.sigma_miscentered_kpc)
    assert fit_miscentering(offset[:9], error[:9]) is None


def test_centrals_members_and_the_paragraph_of_a_run(filled, sky):
    astroclust.cluster(workers=1, db=filled.db)
    astroclust.calibrate(randoms=300, workers=1, db=filled.db)
    results = astroclust.confirm(db=filled.db)
    members = astroclust.export(filled.folder / "members.fits", members=True, db=filled.db)
    galaxies = {str(row["id"]): row for row in sky.galaxies[sky.galaxies["mag_i"] < 22]}
    assert results["central_id"].tolist().count(None) == results["center_ra"].tolist().count(None)
    row = results[np.ma.argmax(results["richness"])]
    central = galaxies[row["central_id"]]
    assert (row["center_ra"], row["central_mag_g"]) == approx((central["ra"], central["mag_g"]))
    own = members[(members["candidate"] == row["candidate"]) & (members["is_member"] > 0)]
    others = own[own["galaxy"] != row["central_id"]]
    assert row["magnitude_gap"] == approx(others["mag_r"].min() - central["mag_r"])
    assert 0.3 < row["central_probability"] <= 1

    [moved] = astroclust.review(row["candidate"], center=others["galaxy"][0], db=filled.db)
    assert moved["central_id"] == others["galaxy"][0]
    assert moved["central_mag_z"] == approx(others["mag_z"][0])

    [fit] = filled.json("miscentering")
    paragraph = astroclust.methods_paragraph(db=filled.db)
    assert 0.5 < fit["centered_share"] <= 1
    assert "centred" not in paragraph and "300 random positions" in paragraph
    assert f"confirm the {np.sum(results['status'] == 'confirmed')} " in paragraph
