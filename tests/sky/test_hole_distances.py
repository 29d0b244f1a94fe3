import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from astroclust.sky.coverage import _squared_distance


@pytest.mark.parametrize("reach", [2, 5.5, 10.9, 11, 40, 200])
def test_distances_are_exact_within_reach(reach):
    marked = np.random.default_rng(0).random((90, 130)) < 0.002
    exact = np.rint(distance_transform_edt(~marked) ** 2)
    found, within = _squared_distance(marked, reach), exact <= reach**2
    assert np.array_equal(found[within], exact[within])
    assert np.all(found[~within] > reach**2)
