import numpy as np
import pytest

from astroclust.science.magnitude_errors import fit_error_model


@pytest.fixture(scope="module")
def columns(sky):
    names = ["ra", "dec", *(f"mag_{band}{end}" for band in "griz" for end in ("", "_err"))]
    return {name: np.array(np.ma.filled(sky.galaxies[name], np.nan), float) for name in names}


def test_errors_are_read_from_the_colours(columns):
    bare = {name: values for name, values in columns.items() if not name.endswith("_err")}
    for name, estimate in fit_error_model(bare).fill(bare).items():
        assert 0.65 < np.nanmedian(estimate / columns[name]) < 1.5


def test_given_errors_stay_and_set_the_scale(columns):
    some = columns | {"mag_r_err": 3 * columns["mag_r_err"]}
    some["mag_r_err"][::2] = np.nan
    ratio = fit_error_model(some).fill(some)["mag_r_err"] / columns["mag_r_err"]
    assert np.nanmax(np.abs(ratio[1::2] - 3)) < 1e-9
    assert np.nanmedian(ratio[::2]) == pytest.approx(3, rel=0.1)
