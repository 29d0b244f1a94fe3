import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given, settings
from hypothesis import strategies as st

from astroclust import Cosmology
from astroclust.sky import geometry, pixels
from astroclust.sky.coverage import Coverage

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
ras, decs = st.floats(0, 360, exclude_max=True), st.floats(-90, 90)


@seeded
@given(ras, decs, ras, decs)
def test_separation_agrees_with_astropy(ra1, dec1, ra2, dec2):
    expected = SkyCoord(ra1, dec1, unit="deg").separation(SkyCoord(ra2, dec2, unit="deg")).arcmin
    assert geometry.separation_arcmin(ra1, dec1, ra2, dec2) == pytest.approx(expected, abs=1e-3)


@seeded
@given(ras, decs, st.floats(-3000, 3000), st.floats(-3000, 3000))
def test_the_plane_keeps_distances_and_inverts(ra, dec, east, north):
    there = geometry.from_plane(east, north, ra, dec)
    assert 0 <= there[0] < 360
    distance = geometry.separation_arcmin(*there, ra, dec)
    assert distance == pytest.approx(np.hypot(east, north), abs=1e-6)
    assert geometry.to_plane(*there, ra, dec) == pytest.approx((east, north), abs=1e-6)


def test_east_is_rising_ra():
    assert geometry.to_plane(0.5, 0, 359.5, 0) == pytest.approx((60, 0), abs=1e-9)


def ring_is_in(ranges, ra, dec, radius):
    angle = np.linspace(0, 2 * np.pi, 90)
    index = pixels.pixel_of(
        *geometry.from_plane(radius * np.cos(angle), radius * np.sin(angle), ra, dec)
    )
    return np.all(np.searchsorted(ranges.ravel(), index, "right") % 2 == 1)


@seeded
@given(ras, decs, st.floats(0.01, 100))
def test_ranges_hold_the_whole_circle(ra, dec, radius):
    assert ring_is_in(pixels.ranges_near(np.array([ra]), np.array([dec]), radius), ra, dec, radius)


@seeded
@given(st.integers(0, 12 * 4**5 - 1), st.sampled_from([0, 0.3, 1]), st.sampled_from([0, 1]))
def test_a_margin_holds_circles_round_a_tiles_edge(tile, dx, dy):
    ra, dec = pixels.position_of(tile, 5, dx, dy)
    assert ring_is_in(pixels.ranges_with_margin(tile, 5, 15), ra, dec, 15)


@pytest.mark.parametrize(("h0", "omega_m"), [(70, 0.3), (67.4, 0.315)])
def test_distances_agree_with_astropy(h0, omega_m):
    z = np.array([0.004, 0.1, 0.55, 1.4])
    ours, theirs = Cosmology(h0, omega_m), FlatLambdaCDM(h0, omega_m)
    assert ours.kpc_per_arcmin(z) == pytest.approx(theirs.kpc_proper_per_arcmin(z).value, rel=1e-4)
    assert ours.luminosity_distance_mpc(z) == pytest.approx(
        theirs.luminosity_distance(z).value, rel=1e-4
    )


@pytest.mark.parametrize("per_arcmin2", [1.2, 13])
def test_coverage_finds_edges_and_holes(per_arcmin2):
    east, north = np.random.default_rng(1).uniform(-30, 30, (2, int(3600 * per_arcmin2)))
    kept = np.hypot(east, north) > 6
    coverage = Coverage.from_galaxies(east[kept], north[kept])
    area = coverage.covered.sum() * coverage.cell_arcmin**2
    assert area == pytest.approx(3600 - 36 * np.pi, rel=0.05)
    assert list(coverage.fraction(np.array([0, 15, 33, 900.0]), np.zeros(4), 1.5)) == [0, 1, 0, 0]
