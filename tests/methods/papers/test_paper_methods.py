"""The two papers' methods, on simulated fields and on the real ones."""

import numpy as np
import pytest
from astropy.table import Table

from astroclust import AstroclustError, Cosmology, Field, Positions, Tile, UsageError
from astroclust.science import density
from astroclust.sky import geometry
from astroclust.testing import example_field
from astroclust_methods.papers import algorithm, spectral
from astroclust_methods.papers.kmeans import KMeans
from astroclust_methods.papers.spectral import Spectral

METHODS = [
    Spectral(),
    Spectral(distance="squared_correlation"),
    Spectral(distance="squared_euclidean"),
    Spectral(self_tune=True),
    KMeans(),
]
each_method = pytest.mark.parametrize(
    "method", METHODS, ids=["spectral", "correlation", "squared", "self-tuned", "kmeans"]
)


def columns_of(field):
    return {name: field[name].copy() for name in field}


def read_columns(path):
    table = Table.read(path)
    return {
        name: np.ma.filled(table[name].data.astype(float), np.nan) for name in table.colnames[1:]
    }


def core(z_phot, mag_i, colour):
    """Galaxies within 1 arcmin of (10, 0), whose adjacent bands differ by `colour`."""
    rng = np.random.default_rng(0)
    n = len(z_phot)
    columns = {"ra": 10 + rng.uniform(-0.01, 0.01, n), "dec": rng.uniform(-0.01, 0.01, n)}
    for step, band in zip((2, 1, 0, -1), "griz", strict=True):
        columns[f"mag_{band}"] = np.add(mag_i, step * np.array(colour)) + rng.normal(0, 0.02, n)
    return Field(columns | {"z_phot": np.array(z_phot)}, ra=10, dec=0)


def blobs(k, n):
    labels = np.arange(n) * k // n
    return np.eye(k)[labels] + np.random.default_rng(0).normal(0, 0.04, (n, k)), labels


def same_partition(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


@pytest.mark.parametrize("cosine", [False, True])
def test_kmeans_separates_blobs(cosine):
    points, labels = blobs(4, 80)
    assert same_partition(algorithm.kmeans(points, 4, cosine=cosine).argmin(axis=1), labels)


@each_method
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("distinct", "copies"), [(3, 1), (1, 6), (2, 5), (3, 8)])
def test_few_or_identical_galaxies_are_grouped_repeatably(method, distinct, copies):
    points = np.random.default_rng(0).random((distinct, 10)).repeat(copies, axis=0)
    first = method.group(points)
    assert np.isfinite(first).all()
    for _ in range(5):
        assert method.group(points) == pytest.approx(first, abs=1e-9)


def test_equation_2_also_at_zero_distance():
    distances = np.array([[1, 4], [0, 1], [3, 1.0]])
    assert algorithm.share_in_group_of(distances, 0) == pytest.approx([0.8, 1, 0])


def test_equation_1():
    points = np.array([[0, 1, 2.0], [4, 1, -1]])
    squared_correlation = (1 - np.corrcoef(points)[0, 1]) ** 2
    cases = {"euclidean": 5, "squared_euclidean": 25, "squared_correlation": squared_correlation}
    for name, distance in cases.items():
        assert spectral.affinity(points, name, 2)[0, 1] == pytest.approx(np.exp(-distance / 8))


@pytest.mark.parametrize(("k", "n"), [(2, 60), (3, 60), (5, 100), (3, spectral.MOST_POINTS + 500)])
def test_self_tuning_finds_the_number_of_groups(k, n):
    points, labels = blobs(k, n)
    assert same_partition(Spectral(self_tune=True).group(points).argmin(axis=1), labels)


def test_self_tuning_separates_rings_that_kmeans_cuts():
    angle = np.linspace(0, 2 * np.pi, 160, endpoint=False)
    ring = np.arange(160) % 2
    points = (0.2 + 0.8 * ring)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    assert same_partition(Spectral(self_tune=True).group(points).argmin(axis=1), ring)
    assert not same_partition(KMeans().group(points).argmin(axis=1), ring)


@each_method
def test_the_brightest_galaxys_group_wins_over_a_larger_one(method):
    field = core([0.21] * 9 + [0.62] * 14, [18] * 9 + [21] * 14, [0.9] * 9 + [0.3] * 14)
    found = method.detect(field)
    assert found.details["z_tentative"] == pytest.approx(0.225)
    assert found.z_phot == pytest.approx(0.21)
    assert sorted(field.rows[found.members]) == list(range(9))


@pytest.mark.parametrize("z", [0.04, 0.99])
def test_the_peak_can_be_an_end_bin(z):
    field = core([z] * 6 + [0.5] * 6, [18] * 6 + [21] * 6, [0.9] * 6 + [0.3] * 6)
    assert Spectral().detect(field).z_phot == pytest.approx(z)


@each_method
def test_members_redshift_and_bcg_are_the_papers(method):
    field = example_field()
    found = method.detect(field)
    members = found.members
    assert found.details["converged"]
    assert found.z_phot == pytest.approx(0.3, abs=0.01)
    assert found.z_phot == pytest.approx(
        np.average(field["z_phot"][members], weights=field["z_phot_err"][members] ** -2)
    )
    assert members.sum() == pytest.approx(density.counts(field, found.z_phot)[0], abs=1)
    assert found.richness == pytest.approx(np.sum(members & (field.rows < 60)), abs=5)
    bcg = np.where(members, field["mag_r"], np.inf).argmin()
    assert (found.center_ra, found.center_dec) == (field["ra"][bcg], field["dec"][bcg])


def test_the_iteration_is_bounded():
    cut_short = Spectral(max_iterations=1).detect(example_field()).details
    assert (cut_short["iterations"], cut_short["converged"]) == (1, False)
    repeating = Spectral(z_tolerance=0).detect(example_field()).details
    assert repeating["iterations"] < 10


@each_method
def test_a_cluster_outranks_blank_sky_without_ties(method):
    field = example_field()
    angle = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    east, north = np.append(0, 8 * np.cos(angle)), np.append(0, 8 * np.sin(angle))
    positions = Positions(*geometry.from_plane(east, north, field.ra, field.dec), east * np.nan)
    tile = Tile(columns_of(field), field.ra, field.dec, Cosmology())
    score = method.detect_many(tile, positions).values["score"]
    blank = score[1:][np.isfinite(score[1:])]
    assert len(set(blank)) == len(blank) > 10
    assert score[0] > 5 * blank.max()


@each_method
def test_too_few_galaxies_is_nothing_found(method):
    found = method.detect(core([0.3, 0.3, 1.5], [19] * 3, [0.5] * 3))
    assert np.isnan([found.score, found.z_phot]).all()
    assert not found.probability.any()
    tile = Tile(columns_of(core([1.5] * 4, [19] * 4, [0.5] * 4)), 10, 0, Cosmology())
    position = Positions(np.array([10.0]), np.zeros(1), np.zeros(1))
    assert np.isnan(method.detect_many(tile, position).values["score"]).all()


@pytest.mark.parametrize(("name", "advice"), [("z_phot", "astroclust train"), ("mag_z", "mag_z")])
def test_a_missing_column_is_named(name, advice):
    field = example_field()
    columns = columns_of(field)
    del columns[name]
    with pytest.raises(AstroclustError, match=advice):
        Spectral().detect(Field(columns, ra=field.ra, dec=field.dec))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Spectral, "sigma", 0),
        (Spectral, "sigma", np.nan),
        (Spectral, "distance", "taxicab"),
        (Spectral, "threshold", 80),
        (KMeans, "k", 0),
        (KMeans, "z_phot_min", 2),
        (KMeans, "space", "4d"),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises(UsageError, match=name):
        kind(**{name: value})


def test_spectral_takes_the_group_at_the_start_not_its_richer_neighbour():
    rng = np.random.default_rng(0)
    poor = np.arange(260) < 60
    east = rng.normal(np.where(poor, 0, 130), 15)
    ra, dec = geometry.from_plane(east, rng.normal(0, 15, 260), 0, 0)
    columns = {"ra": ra, "dec": dec, "cz": rng.normal(np.where(poor, 7000, 9000), 300)}
    field = Field(columns, ra=0.2, dec=0.1, cz_km_s=7200)
    members = field.rows[Spectral().fit_velocities(field).members]
    assert len(members) > 54
    assert poor[members].all()


def test_clipping_takes_kmeans_from_the_background_to_the_cluster():
    field = example_field("virgo")
    assert "clip=true" in KMeans().fit_velocities(field).details["warning"]
    fit = KMeans(clip=True).fit_velocities(field)
    assert "warning" not in fit.details
    assert np.mean(field.rows[fit.members] < 60) > 0.9


@each_method
def test_five_sdss_clusters(data, method):
    galaxies = read_columns(data / "sdss_cones" / "galaxies.csv")
    tile = Tile(galaxies, 0, 0, Cosmology())
    truth = read_columns(data / "sdss_cones" / "truth.csv")
    found = method.detect_many(tile, Positions(truth["ra"], truth["dec"], np.full(5, np.nan)))
    assert np.all(np.abs(found.values["z_phot"] - truth["z_true"]) < 0.025 * (1 + truth["z_true"]))


@pytest.mark.parametrize("turn", [0, 180])
def test_selim_centre_of_virgo_wherever_ra_zero_lies(data, turn):
    galaxies = read_columns(data / "virgo" / "huchra2007.csv")
    galaxies["ra"] = (galaxies["ra"] + turn) % 360
    field = Field(galaxies, ra=(187.7059 + turn) % 360, dec=12.3911, cz_km_s=1100)
    for space in ("2d", "3d"):
        fit = KMeans(space=space).fit_velocities(field)
        assert fit.center_ra == pytest.approx((185.79 + turn) % 360, abs=0.005)
        assert fit.center_dec == pytest.approx(10.18, abs=0.005)


def test_spectral_finds_virgo(data):
    galaxies = read_columns(data / "virgo" / "huchra2007.csv")
    field = Field(galaxies, ra=187.7059, dec=12.3911, cz_km_s=1100, distance_mpc=16.5)
    fit = Spectral().fit_velocities(field)
    assert geometry.separation_arcmin(fit.center_ra, fit.center_dec, field.ra, field.dec) < 120
    assert 900 < np.median(field["cz"][fit.members]) < 1500
    assert 250 < fit.members.sum() < 600
