import numpy as np
import pytest
from astropy.table import Table, join, vstack
from scipy.stats import median_abs_deviation

from astroclust import Cosmology, UsageError
from astroclust.simulation import simulate_patches, simulate_sky
from astroclust.simulation.colors import mstar_i
from astroclust.sky.geometry import nearest_within, separation_arcmin, to_plane

TABLES = ("galaxies", "candidates", "spectra", "clusters", "members")


@pytest.fixture(scope="module")
def sky():
    return simulate_sky()


@pytest.fixture(scope="module")
def rich():
    return simulate_sky(
        seed=1,
        richness_range=(30, 100),
        clusters_per_deg2=40,
        holes_per_deg2=0,
        candidate_fraction=1,
        projected_fraction=0.3,
    )


def member_rows(sky):
    """Members with their photometry, and their cluster's truth as true_*."""
    members, clusters = sky.members.copy(), sky.clusters.copy()
    members.rename_column("galaxy", "id")
    clusters.rename_columns(clusters.colnames, [f"true_{name}" for name in clusters.colnames])
    clusters.rename_column("true_name", "cluster")
    return join(join(members, sky.galaxies, "id"), clusters, "cluster")


def color(table, name):
    return np.array(table[f"mag_{name[0]}"] - table[f"mag_{name[1]}"])


def assert_same(a, b):
    assert a.colnames == b.colnames
    for name in a.colnames:
        np.testing.assert_array_equal(a[name].data, b[name].data)


def test_default_sky_is_like_the_coadd(sky):
    galaxies = sky.galaxies
    photometry = {f"mag_{band}{end}" for band in "ugriz" for end in ("", "_err")}
    others = {"id", "ra", "dec", "mag_total", "z_phot", "z_phot_err"}
    assert set(galaxies.colnames) == photometry | others
    assert len(galaxies) / 2.5 == pytest.approx(48_000, rel=0.08)
    assert galaxies["id"].dtype == np.int64
    assert galaxies["id"].min() > 2**62
    assert galaxies["ra"].min() < 0.1
    assert 359.9 < galaxies["ra"].max() < 360
    counts, edges = np.histogram(galaxies["mag_r"], np.arange(20, 26, 0.1))
    assert 23.8 < edges[counts.argmax()] < 24.5
    assert np.isfinite(galaxies["mag_total"]).all()
    assert 0.02 < np.isnan(galaxies["mag_u"]).mean() < 0.5
    assert (np.isnan(galaxies["mag_u"]) == np.isnan(galaxies["mag_u_err"])).all()


def test_patches_are_the_same_sky_and_the_seed_decides_it():
    options = {"area_deg2": 12, "depth": 21, "seed": 3}
    whole, patches = simulate_sky(**options), list(simulate_patches(**options))
    assert len(patches) == 3
    for name in TABLES:
        assert_same(getattr(whole, name), vstack([getattr(patch, name) for patch in patches]))
    assert len(set(whole.galaxies["id"])) == len(whole.galaxies)
    assert len(set(whole.clusters["name"])) == len(whole.clusters)
    assert np.ptp(whole.galaxies["dec"]) == pytest.approx(2.5, abs=0.01)
    assert all(np.isin(p.members["galaxy"], p.galaxies["id"]).all() for p in patches)
    other = simulate_sky(**options | {"seed": 4})
    assert not np.isin(other.clusters["z"], whole.clusters["z"]).any()


@pytest.mark.parametrize("center", [(200, -40), (0, 90), (77, -90)])
def test_any_center_gives_the_same_sky_turned(center):
    home, moved = (simulate_sky(area_deg2=0.3, center=c) for c in [(0, 0), center])
    for name in ("galaxies", "candidates", "spectra", "clusters"):
        a, b = getattr(home, name), getattr(moved, name)
        expected, found = to_plane(a["ra"], a["dec"], 0, 0), to_plane(b["ra"], b["dec"], *center)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_richness_counts_the_bright_red_members_inside_the_radius(rich):
    rows = member_rows(rich)
    east, north = to_plane(rows["true_ra"], rows["true_dec"], 0, 0)
    rows = rows[(abs(east) < 39) & (abs(north) < 39) & (rows["true_z"] > 0.2)]
    separation = separation_arcmin(rows["ra"], rows["dec"], rows["true_ra"], rows["true_dec"])
    radius_kpc = 1000 / 0.7 * (rows["true_richness"] / 100) ** 0.2
    inside = separation * Cosmology().kpc_per_arcmin(rows["true_z"]) < radius_kpc
    bright = rows["mag_i"] < mstar_i(rows["true_z"].data) + 1.75
    _, first, cluster = np.unique(rows["cluster"].data, return_index=True, return_inverse=True)
    counted = np.bincount(cluster, inside & bright & rows["is_red"])
    ratio = counted / rows["true_richness"][first]
    assert len(ratio) > 40
    assert np.mean(ratio) == pytest.approx(1, abs=0.015)
    assert np.std(ratio) < 0.04
    assert (~inside).mean() > 0.1
    assert (~bright).mean() > 0.1
    assert (np.bincount(cluster, rows["is_central"]) == 1).all()
    near, far = (rows[bright & cut] for cut in (rows["true_z"] < 0.4, rows["true_z"] > 0.6))
    assert 0.9 > near["is_red"].mean() > far["is_red"].mean() + 0.04


def test_candidates_are_off_by_their_errors_and_some_are_false(rich):
    both = join(rich.candidates, rich.clusters, "name")
    assert both["is_candidate"].all()
    assert len(both) == rich.clusters["is_candidate"].sum() == len(rich.candidates) - 8
    offsets = to_plane(both["ra_1"], both["dec_1"], both["ra_2"], both["dec_2"])
    assert np.std(60 * np.array(offsets) / both["position_err_arcsec"].data) == pytest.approx(
        1, abs=0.2
    )
    known = np.isfinite(both["z_known"])
    assert 0 < known.sum() == np.isfinite(rich.candidates["z_known"]).sum() < len(both)
    assert (both["z_known"] == both["z"])[known].all()


def test_projected_pairs_share_a_line_of_sight_and_one_candidate(rich):
    a = rich.clusters[rich.clusters["projected_with"] != ""]
    b = a[np.searchsorted(a["name"].data, a["projected_with"].data)]
    assert len(a) == 30
    assert (b["projected_with"] == a["name"]).all()
    assert (a["is_candidate"] != b["is_candidate"]).all()
    assert abs(a["z"] - b["z"]).min() >= 0.15
    assert separation_arcmin(a["ra"], a["dec"], b["ra"], b["dec"]).max() < 1.5
    assert ((a["z"] < b["z"]) | (a["richness"] > b["richness"]))[a["is_candidate"]].all()


def test_redshifts_of_members(rich):
    rows = member_rows(rich)
    pull = (rows["z_phot"] - rows["true_z"]) / rows["z_phot_err"]
    assert 0.95 < median_abs_deviation(pull, scale="normal") < 1.25
    assert 0.01 < np.mean(abs(pull) > 4) < 0.06
    spectra = rich.spectra
    match = nearest_within(rows["ra"], rows["dec"], spectra["ra"], spectra["dec"], 1e-4)
    rows["z_spec"] = spectra["z_spec"][match]
    rows = rows[(match >= 0) & ~rows["is_central"]]
    velocity = 299_792 * (rows["z_spec"] - rows["true_z"]) / (1 + rows["true_z"])
    assert np.std(velocity / rows["true_sigma_v"]) == pytest.approx(1, abs=0.2)
    assert rows["mag_i"].max() < 20


def test_random_positions_follow_the_galaxies_around_holes():
    sky, unbroken = (
        simulate_sky(area_deg2=0.5, clusters_per_deg2=0, holes_per_deg2=n) for n in (50, 0)
    )
    randoms, galaxies = sky.random_positions(20_000, seed=0), sky.galaxies
    assert len(set(randoms["name"])) == 20_000
    assert len(galaxies) < 0.95 * len(unbroken.galaxies)
    for a, b in [(randoms, galaxies), (galaxies, randoms)]:
        assert np.mean(nearest_within(a["ra"], a["dec"], b["ra"], b["dec"], 0.6) < 0) < 0.002
    assert_same(randoms, sky.random_positions(20_000, seed=0))


def cell_variance_over_poisson(galaxies):
    counts = np.histogram2d(*to_plane(galaxies["ra"], galaxies["dec"], 0, 0), bins=20)[0]
    return counts.var() / counts.mean()


def test_an_empty_field_is_mildly_clustered_and_its_depth_can_vary():
    options = {"area_deg2": 1, "clusters_per_deg2": 0, "false_per_deg2": 0, "holes_per_deg2": 0}
    even, uneven = (simulate_sky(**options, depth_variation_mag=v) for v in (0, 0.8))
    assert len(even.clusters) == len(even.members) == len(even.candidates) == 0
    assert 1.2 < cell_variance_over_poisson(even.galaxies) < 4
    assert cell_variance_over_poisson(uneven.galaxies) > 6


def test_color_offsets_shift_only_their_bands():
    plain, shifted = (simulate_sky(area_deg2=0.1, color_offsets=o) for o in ({}, {"g": 0.07}))
    for name in plain.galaxies.colnames:
        expected = plain.galaxies[name].data + (0.07 if name == "mag_g" else 0)
        np.testing.assert_allclose(shifted.galaxies[name].data, expected)


def test_scatter_scale_widens_the_red_sequence():
    def width(scale):
        options = {"z_range": (0.2, 0.2), "clusters_per_deg2": 100, "scatter_scale": scale}
        rows = member_rows(simulate_sky(area_deg2=0.3, **options))
        return median_abs_deviation(color(rows[rows["is_red"] & (rows["mag_i"] < 19.5)], "gr"))

    assert 2.2 < width(3) / width(1) < 3.2


@pytest.mark.parametrize(
    "options",
    [
        {"area_deg2": 0},
        {"area_deg2": float("nan")},
        {"center": (0, 91)},
        {"seed": -1},
        {"depth": "deep"},
        {"richness_range": (50, 20)},
        {"color_offsets": {"y": 0.1}},
    ],
)
def test_bad_options_are_refused_at_the_call(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        simulate_patches(**options)


def test_single_epoch_sky_resembles_real_sdss(data):
    real = Table.read(data / "sdss_field" / "galaxies.csv.gz", format="ascii.csv")
    mock = simulate_sky(area_deg2=3.4, depth="single").galaxies
    real, mock = (t[(t["mag_total"] > 18) & (t["mag_total"] < 20.5)] for t in (real, mock))
    assert len(mock) == pytest.approx(len(real), rel=0.15)
    for name in ("gr", "ri", "iz"):
        found, expected = (np.nanpercentile(color(t, name), [25, 50, 75]) for t in (mock, real))
        np.testing.assert_allclose(found, expected, atol=0.08)


def test_centrals_have_the_colors_of_real_ones(data):
    real = Table.read(data / "red_galaxies" / "centrals.csv.gz", format="ascii.csv")
    for z in (0.15, 0.3, 0.45):
        options = {"z_range": (z, z), "clusters_per_deg2": 1000, "richness_range": (20, 30)}
        rows = member_rows(simulate_sky(area_deg2=0.2, **options))
        for name in ("gr", "ri", "iz"):
            expected = np.median(color(real[abs(real["z_spec"] - z) < 0.01], name))
            found = np.median(color(rows[rows["is_central"]], name))
            assert found == pytest.approx(expected, abs=0.025)
