import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import ndtri

from astroclust import Field, UsageError
from astroclust.columns import concatenate
from astroclust.science.dynamics import Frame
from astroclust.science.substructure import dressler_shectman
from astroclust.simulation.nearby import simulate_nearby_cluster
from astroclust.sky import geometry
from astroclust.testing import check_method
from astroclust_methods.velocities.caustic import Caustic
from astroclust_methods.velocities.gapper import ShiftingGapper
from astroclust_methods.velocities.likelihood import evaluate
from astroclust_methods.velocities.mixture import Mixture
from astroclust_methods.velocities.phase_space import PhaseSpace

RA, DEC, CZ = 150.0, 2.0, 9000.0
METHODS = pytest.mark.parametrize(
    "method", [PhaseSpace(), Caustic(), ShiftingGapper()], ids=lambda m: type(m).__name__
)


def field_of(table, ra=RA, dec=DEC, cz=CZ):
    return Field({k: np.array(table[k]) for k in table.keys()}, ra=ra, dec=dec, cz_km_s=cz)  # noqa: SIM118


def uniform_sky(cz, rng):
    ra, dec = geometry.from_plane(*rng.uniform(-180, 180, (2, len(cz))), RA, DEC)
    return {"ra": ra, "dec": dec, "cz": cz}


@pytest.fixture(scope="module")
def cluster():
    return simulate_nearby_cluster(seed=1)


@pytest.fixture(scope="module")
def ensemble():
    tables = [simulate_nearby_cluster(n200=100, seed=seed) for seed in range(96)]
    fields = list(map(field_of, tables))
    return [t.meta for t in tables], fields, list(map(PhaseSpace().fit_velocities, fields))


@METHODS
def test_contract(method):
    check_method(method)


@METHODS
def test_a_simulated_cluster_is_recovered(method, cluster):
    field = field_of(cluster)
    fit = method.fit_velocities(field)
    assert fit.members[field["r_r200"] < 1].mean() > 0.9
    assert field["is_member"][fit.members].mean() > 0.75
    assert fit.sigma_v == pytest.approx(cluster.meta["sigma_v"], rel=0.15)
    assert fit.r200_kpc == pytest.approx(cluster.meta["r200_kpc"], rel=0.25)
    assert abs(fit.cz - CZ) < 3 * fit.cz_err
    assert geometry.separation_arcmin(fit.center_ra, fit.center_dec, RA, DEC) < 5

    edge = fit.details["envelope"]
    separation = geometry.separation_arcmin(
        field["ra"], field["dec"], fit.center_ra, fit.center_dec
    )
    low = np.interp(separation, edge["separation_arcmin"], edge["cz_low"], right=np.inf)
    high = np.interp(separation, edge["separation_arcmin"], edge["cz_high"])
    inside = (low <= field["cz"]) & (field["cz"] <= high)
    assert np.sum(inside != fit.members) < 0.15 * fit.members.sum()


def test_the_dispersion_is_unbiased_and_errors_are_honest(ensemble):
    truths, _, fits = ensemble
    true = np.array([truth["sigma_v"] for truth in truths])
    sigma_v, sigma_v_err, cz, cz_err = np.array(
        [(fit.sigma_v, fit.sigma_v_err, fit.cz, fit.cz_err) for fit in fits]
    ).T
    assert np.mean(sigma_v / true) == pytest.approx(1, abs=0.05)
    assert 0.5 < sigma_v.std() / sigma_v_err.mean() < 1.5
    assert 0.5 < np.std((cz - CZ) / cz_err) < 1.6


@pytest.mark.parametrize(("low", "high"), [(0.05, 0.35), (0.35, 0.65), (0.65, 0.9), (0.9, 1)])
def test_probabilities_are_calibrated(ensemble, low, high):
    _, fields, fits = ensemble
    probability = np.concatenate([fit.probability for fit in fits])
    true = np.concatenate([field["is_member"] for field in fields])
    chosen = (low < probability) & (probability <= high)
    assert true[chosen].mean() == pytest.approx(probability[chosen].mean(), abs=0.08)


def test_the_start_does_not_matter(cluster):
    first = PhaseSpace().fit_velocities(field_of(cluster))
    second = PhaseSpace().fit_velocities(field_of(cluster, RA + 0.3, DEC - 0.4, CZ + 500))
    assert second.numbers() == pytest.approx(first.numbers(), rel=0.01)


@pytest.mark.parametrize("cut", ["velocity", "edge", "cone"])
def test_a_catalogs_cuts_do_not_move_the_answer(cut):
    table = simulate_nearby_cluster(n200=500, seed=2)
    kept = {
        "velocity": table["cz"] > CZ - 900,
        "edge": table["dec"] > DEC - 0.1,
        "cone": geometry.separation_arcmin(table["ra"], table["dec"], RA, DEC) < 35,
    }[cut]
    fit = PhaseSpace().fit_velocities(field_of(table[kept]))
    assert fit.sigma_v == pytest.approx(table.meta["sigma_v"], rel=0.1)
    assert abs(fit.cz - CZ) < 100
    assert geometry.separation_arcmin(fit.center_ra, fit.center_dec, RA, DEC) < 6


def test_a_cluster_far_from_the_start_comes_with_a_warning(cluster):
    assert "warning" not in PhaseSpace().fit_velocities(field_of(cluster)).details
    fit = PhaseSpace(search_mpc=3).fit_velocities(field_of(cluster, RA + 1))
    assert fit.members.any()
    assert "may not be the one you mean" in fit.details["warning"]


def test_a_list_of_members_alone_is_a_cluster(cluster):
    fit = PhaseSpace().fit_velocities(field_of(cluster[cluster["r_r200"] < 1][:40]))
    assert fit.members.mean() > 0.9


def test_a_neighbour_is_left_out(cluster):
    rng = np.random.default_rng(0)
    ra, dec = geometry.from_plane(*rng.normal([[75], [0]], 6, (2, 80)), RA, DEC)
    added = {"ra": ra, "dec": dec, "cz": rng.normal(CZ + 1700, 300, 80)}
    field = field_of({k: np.append(values, cluster[k]) for k, values in added.items()})
    fit = PhaseSpace().fit_velocities(field)
    assert fit.members[field.rows < 80].mean() < 0.1
    assert fit.sigma_v == pytest.approx(cluster.meta["sigma_v"], rel=0.12)


@pytest.mark.parametrize("n_in_wall", [0, 500])
def test_neither_field_nor_wall_is_a_cluster(n_in_wall):
    for rng in map(np.random.default_rng, range(30)):
        cz = np.append(rng.uniform(3000, 15_000, 2000), rng.normal(CZ, 300, n_in_wall))
        fit = PhaseSpace().fit_velocities(field_of(uniform_sky(cz, rng)))
        assert not fit.probability.any()
        assert np.isnan(fit.sigma_v)
        assert "No cluster was found" in fit.details["warning"]


@METHODS
def test_equal_velocities_are_no_cluster(method, cluster):
    fit = method.fit_velocities(
        field_of({"ra": cluster["ra"], "dec": cluster["dec"], "cz": np.full(len(cluster), CZ)})
    )
    assert "No cluster was found" in fit.details["warning"]


def test_a_parameter_out_of_range_is_refused():
    with pytest.raises(UsageError, match="member_r200 must be from 2 to 5"):
        PhaseSpace(member_r200=9)


def relaxed(n, sigma, rng, east_arcmin=0.0, cz=CZ):
    radius = sigma / 60 * np.sqrt(26 ** rng.random(n) - 1)
    angle = rng.uniform(0, 2 * np.pi, n)
    ra, dec = geometry.from_plane(
        east_arcmin + radius * np.cos(angle), radius * np.sin(angle), RA, DEC
    )
    return {"ra": ra, "dec": dec, "cz": cz + sigma * ndtri(rng.permutation(n) / n + 0.5 / n)}


def fitted(*parts, seed=0):
    rng = np.random.default_rng(seed)
    field = field_of(concatenate([*parts, uniform_sky(rng.uniform(1000, 20_000, 400), rng)]))
    return field, PhaseSpace().fit_velocities(field)


def p_of_substructure(field, fit):
    return dressler_shectman(field.offsets_arcmin[fit.members], field["cz"][fit.members]).p_value


def test_a_relaxed_cluster_shows_no_substructure():
    fits = [fitted(relaxed(150, 700, np.random.default_rng(k)), seed=k) for k in range(20)]
    assert 0.25 < np.mean([p_of_substructure(*each) for each in fits]) < 0.7
    assert sum(len(fit.details["subclusters"]) > 1 for _, fit in fits) <= 1


def test_a_subcluster_is_found_and_stays_a_member():
    rng = np.random.default_rng(0)
    field, fit = fitted(relaxed(40, 150, rng, 25, CZ + 900), relaxed(250, 700, rng))
    assert p_of_substructure(field, fit) < 0.01
    part = fit.details["subclusters"][1]
    assert part["cz"] == pytest.approx(CZ + 900, abs=100)
    assert np.mean((fit.subcluster == 2) == (field.rows < 40)) > 0.95
    assert fit.members[field.rows < 40].all()


@pytest.mark.parametrize("sigma", [400, 550, 700])
@pytest.mark.parametrize("seed", range(3))
def test_two_clusters_in_line_are_parted_or_named(sigma, seed):
    rng = np.random.default_rng(seed)
    _, fit = fitted(relaxed(25, sigma, rng), relaxed(25, sigma, rng, cz=CZ + 2575), seed=seed)
    assert "system" in fit.details["warning"]
    if sigma < 500:
        assert fit.sigma_v == pytest.approx(sigma, rel=0.25)


@pytest.mark.parametrize("scatter_km_s", [3000, 6000])
def test_photometric_redshifts_among_the_spectra_widen_it_little(scatter_km_s):
    ratios = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        clean, rough = relaxed(40, 600, rng), relaxed(20, 600, rng)
        rough["cz"] = rng.normal(rough["cz"], scatter_km_s)
        ratios.append(fitted(clean, rough)[1].sigma_v / fitted(clean)[1].sigma_v)
    assert np.median(ratios) == pytest.approx(1, abs=0.15)


def test_many_photometric_redshifts_are_named():
    rng = np.random.default_rng(0)
    clean, rough = relaxed(100, 600, rng), relaxed(50, 600, rng)
    rough["cz"] = rng.normal(rough["cz"], 3000)
    fit = fitted(clean, rough)[1]
    assert "photometric" in fit.details["warning"]
    assert abs(fit.sigma_v - 600) < 2 * fit.sigma_v_err


def test_a_sparse_cluster_stands_out_from_its_own_infall():
    tables = [simulate_nearby_cluster(m200_msun=1e15, n200=20, seed=seed) for seed in range(40)]
    assert sum(PhaseSpace().fit_velocities(field_of(table)).sigma_v > 0 for table in tables) >= 37


@pytest.mark.parametrize("n_copies", [6, 40])
def test_rows_that_repeat_the_clusters_redshift_are_left_out(n_copies):
    rng = np.random.default_rng(0)
    clean, copies = relaxed(30, 600, rng), relaxed(n_copies, 600, rng)
    copies["cz"][:] = CZ
    fit = fitted(clean, copies)[1]
    assert fit.sigma_v == pytest.approx(fitted(clean)[1].sigma_v, rel=0.03)
    assert f"{n_copies} spectra repeat" in fit.details["warning"]


def test_rounded_redshifts_are_not_copies():
    cluster = relaxed(60, 500, np.random.default_rng(0))
    fit = fitted(cluster | {"cz": 300 * np.round(cluster["cz"] / 300)})[1]
    assert "warning" not in fit.details
    assert fit.sigma_v == pytest.approx(500, rel=0.1)


def test_the_compiled_gradient_is_that_of_the_likelihood(cluster):
    kept = cluster[cluster["cz"] > CZ - 900]
    mixture = Mixture(Frame.at_start(field_of(kept)), np.ones(len(kept), bool))
    assert mixture.sample.low > -1000
    parameters = np.r_[mixture.halo(0.1, 0, 100, 700), mixture.halo(1, -1, -500, 300)]
    n = len(mixture.sample.velocity)
    scores = np.empty((n, len(parameters)))

    def log_likelihood(parameters):
        return evaluate(mixture.sample, parameters.reshape(-1, 6), *np.empty((2, n, 3)), scores)

    by_differences = approx_fprime(parameters, log_likelihood, 1e-6)
    log_likelihood(parameters)
    assert scores.sum(axis=0) == pytest.approx(by_differences, rel=1e-3, abs=1e-4)
