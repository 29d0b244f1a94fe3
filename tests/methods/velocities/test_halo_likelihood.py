"""The compiled posterior of a set of halos, against the model's own densities."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from astroclust_methods.velocities.halo_likelihood import cost
from astroclust_methods.velocities.halos import Sample

HALOS = np.array([[0, 0, 3, 0.1, np.log(600)], [1, -0.5, 2, -0.8, np.log(250)]])
FLAT_PRIORS = np.tile([0, np.inf], (3, 1))


@pytest.mark.parametrize("n_rings", [0, 5])
def test_the_value_is_the_models_and_the_gradient_is_its_slope(n_rings):
    rng, n = np.random.default_rng(0), 60
    galaxies = np.array([rng.normal(0, 900, n), np.full(n, 50), np.full(n, 5e-5), np.ones(n)])
    sample = Sample(np.arange(n), rng.normal(0, 1, (n, 2)), *galaxies, 0.002, ())
    rings = np.full((2, n_rings), 0.2), np.linspace(0.1, 3, 5)
    given = sample.radius_mpc(HALOS), galaxies, *rings, sample.mpc_per_km_s, FLAT_PRIORS
    values = HALOS[:, 2:].ravel()
    value, gradient = cost(values, *given)
    slopes = approx_fprime(values, lambda moved: cost(moved, *given)[0])
    assert gradient == pytest.approx(slopes, abs=0.05)
    if not n_rings:
        behind = sample.behind(HALOS)
        assert value == pytest.approx(-np.log(behind.background / behind.background_total).sum())
