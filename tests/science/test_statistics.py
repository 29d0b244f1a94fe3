import numpy as np
import pytest

from astroclust.science import significance, spectroscopy
from astroclust.science.accuracy import redshift_scores
from astroclust.sky.cosmology import C_KM_S


def redshifts(velocity, z=0.4):
    return z + np.asarray(velocity) * (1 + z) / C_KM_S


@pytest.mark.parametrize("n", [8, 40])
def test_the_dispersion_is_unbiased_and_its_error_honest(n):
    rng = np.random.default_rng(n)
    fits = [spectroscopy.kinematics(redshifts(rng.normal(0, 700, n))) for _ in range(200)]
    sigma = np.array([fit.sigma_v for fit in fits])
    assert sigma.mean() == pytest.approx(700, rel=0.05)
    assert np.mean([fit.sigma_v_err for fit in fits]) == pytest.approx(sigma.std(), rel=0.25)


def test_an_interloper_among_four_spectra_is_dropped():
    z = np.array([0.415, 0.4165, 0.416, 0.27])
    kept = spectroscopy.clip_members(z, spectroscopy.likeliest_redshift(z, np.ones(4)))
    assert list(kept) == [True, True, True, False]
    assert np.isnan(spectroscopy.kinematics(z[kept]).sigma_v)


def test_a_clump_beyond_a_gap_is_dropped():
    velocity = np.r_[np.linspace(-1500, 1500, 25), -4000, -4100, -3900, -3800]
    assert spectroscopy.clip_members(redshifts(velocity), 0.4).sum() == 25


def sample(score, depth=22.0, error=np.nan):
    score, depth, error = np.broadcast_arrays(np.array(score, float), depth, error)
    return {"score": score, "depth_mag": depth, "position_err_arcsec": error}


def test_p_false_counts_ties_and_nothing_found_as_no_better():
    randoms = sample([np.nan] * 499 + [1] * 400 + [5] * 100)
    p, _ = significance.false_match_probability(sample([np.nan, 1, 5, 9]), randoms, 1e9)
    assert p == pytest.approx([1, 0.501, 0.101, 0.001])


def test_a_small_area_sets_the_floor():
    p, floor = significance.false_match_probability(sample([9]), sample(np.zeros(9999)), 700)
    assert p == floor == pytest.approx(0.01, rel=0.01)


def test_candidates_meet_randoms_of_their_own_depth():
    depth = np.repeat([21.0, 23.0], 2000)
    randoms = sample(np.tile(np.linspace(0, 1, 2000), 2) + (depth > 22), depth)
    p, _ = significance.false_match_probability(sample([0.9, 1.9], [21.0, 23.0]), randoms, 1e9)
    assert p == pytest.approx([0.1, 0.1], abs=0.002)


def test_f_cont_is_the_ratio_of_shares():
    randoms = {"z_phot": np.full(100, 0.3), "richness": np.arange(100.0)}
    candidates = {
        "z_phot": np.array([0.3, 0.3, 0.7, np.nan]),
        "richness": np.array([90, 95, 1, 1.0]),
    }
    f_cont = significance.contamination(candidates, randoms)
    assert f_cont == pytest.approx([0.1 / 0.5, 0.05 / 0.25, 0, np.nan], nan_ok=True)


def test_a_missing_redshift_is_an_outlier():
    scores = redshift_scores(np.array([0.2, np.nan, 0.5, 0.3]), np.array([0.2, 0.2, 0.2, np.nan]))
    assert (scores["n"], scores["n_outliers"]) == (3, 2)
