"""p_real on lists drawn with a known truth, from a distribution outside the fitted family."""

import numpy as np
import pytest
from scipy.special import ndtr

from astroclust.science.mixture import cut_for_purity, fit_mixture

FLOOR = 1e-3


def drawn(false_share, n, seed=0, significance=3.2):
    """Each candidate's p_false, and whether its best peak is its counterpart."""
    rng = np.random.default_rng(seed)
    own = np.where(rng.random(n) < false_share, 1, ndtr(-rng.normal(significance, 0.9, n)))
    chance = rng.random(n)
    return np.maximum(np.minimum(own, chance), FLOOR), own < chance


def fitted(u, conditions=None, prior=None):
    fit = fit_mixture(u, FLOOR, np.zeros((len(u), 2)) if conditions is None else conditions, prior)
    return fit, fit.p_real(np.arange(len(u)), u)


@pytest.mark.parametrize("false_share", [0, 0.1, 0.5, 0.9, 1])
def test_p_real_is_the_share_that_is_right(false_share):
    u, right = drawn(false_share, 100_000)
    fit, p_real = fitted(u)
    assert abs(fit.false_share - false_share) < 2 * fit.false_share_err + 1e-3 < 0.07
    assert p_real.sum() == pytest.approx(right.sum(), rel=0.1, abs=1e-3 * len(u))
    bins = np.digitize(p_real, [0.2, 0.5, 0.8])
    for rows in (bins == k for k in range(4) if np.sum(bins == k) > 200):
        assert p_real[rows].mean() == pytest.approx(right[rows].mean(), abs=0.07)


def test_sources_with_poor_positions_are_fitted_apart():
    (good, _), (poor, right) = drawn(0.1, 2000), drawn(0.8, 2000, seed=1, significance=2.5)
    _, p_real = fitted(np.append(good, poor), np.c_[np.zeros(4000), np.repeat([1, 2], 2000)])
    assert p_real[2000:].sum() == pytest.approx(right.sum(), rel=0.15)


def test_two_equal_peaks_share_one_probability():
    fit, alone = fitted(np.full(50, FLOOR))
    both = fit.p_real(np.array([0, 0]), np.full(2, FLOOR))
    assert alone[0] > 0.99
    assert both == pytest.approx([0.5, 0.5], abs=0.01)


def test_the_prior_decides_a_short_list():
    low, high = (fitted(np.array([0.03]), prior=prior)[1][0] for prior in (0.1, 0.9))
    assert low < 0.3 < 0.8 < high


def test_the_cut_for_a_purity_is_the_loosest_that_reaches_it():
    p_false, p_real = np.array([0.001, 0.01, 0.1, 1]), np.array([0.98, 0.9, 0.3, 0])
    cuts = [cut_for_purity(p_false, p_real, purity, FLOOR) for purity in (0.99, 0.9, 0.1)]
    assert cuts == [0, 0.01, 0.1]
