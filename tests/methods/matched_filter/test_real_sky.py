"""Real photometry with something wrong in it, and blank positions."""

import numpy as np
import pytest
from astropy.table import Table, vstack
from scipy.spatial.transform import Rotation

import astroclust
from astroclust.science.columns import numbers
from astroclust.sky import geometry


@pytest.fixture(scope="module")
def galaxies(data):
    table = Table.read(data / "sdss_field/galaxies.csv.gz", format="csv")
    return table[[name for name in table.colnames if name != "id"]]


@pytest.fixture(scope="module")
def truth(data):
    return Table.read(data / "sdss_field/truth.csv")


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    def measured(galaxies, places, verdicts=False, **options):
        db = tmp_path_factory.mktemp("sky") / "a.db"
        astroclust.import_galaxies(galaxies, db=db, **{"survey": "sdss"} | options)
        astroclust.import_candidates(places["ra", "dec"], db=db)
        found = astroclust.cluster(db=db, workers=1)
        return astroclust.confirm(db=db, workers=1) if verdicts else found

    return measured


@pytest.fixture(scope="module")
def clean(measure, galaxies, truth):
    return measure(galaxies, truth)


def elsewhere(galaxies, count, seed):
    """Places a few arcmin from random galaxies, which is as good as anywhere."""
    rng = np.random.default_rng(seed)
    near = galaxies[rng.choice(len(galaxies), count)]
    offsets = rng.normal(0, 6, (2, count))
    return Table(
        geometry.from_plane(*offsets, near["ra"].data, near["dec"].data), names=["ra", "dec"]
    )


def as_stars(sources, rng, coolest=1.0):
    color = rng.uniform(0.2, 0.2 + coolest, len(sources))
    for band, offset in zip(
        "griz", (1.4 * color, 0.4 * color, 0, 0.05 - 0.25 * color), strict=True
    ):
        sources[f"mag_{band}_err"] = sources["mag_i_err"] + 0.02
        sources[f"mag_{band}"] = rng.normal(sources["mag_total"] + offset, sources["mag_i_err"])
    return sources


def small_errors(galaxies):
    for band in "griz":
        galaxies[f"mag_{band}_err"] /= 3
    return galaxies


def half_off_in_r(galaxies):
    galaxies["mag_r"] += 0.15 * (galaxies["ra"] > np.median(galaxies["ra"]))
    return galaxies


def with_stars(galaxies):
    stars = as_stars(galaxies.copy(), np.random.default_rng(0))
    stars["ra"], stars["dec"] = np.roll(stars["ra"], 7), np.roll(stars["dec"], 7) + 0.01
    return vstack([galaxies, stars])


@pytest.mark.parametrize("spoil", [small_errors, half_off_in_r, with_stars])
def test_a_flaw_leaves_redshifts_and_richness(measure, galaxies, truth, clean, spoil):
    def miss(found):
        return np.ma.median(np.abs(found["z_phot"] - truth["z_true"]) / (1 + truth["z_true"]))

    found = measure(spoil(galaxies.copy()), truth)
    assert miss(found) < miss(clean) + 0.004
    assert np.ma.median(found["richness"] / clean["richness"]) == pytest.approx(1, abs=0.15)


def test_two_bands_with_no_errors(measure, galaxies, truth):
    found, near = measure(galaxies["ra", "dec", "mag_g", "mag_r"], truth), truth["z_true"] < 0.33
    assert np.ma.median(np.abs(found["z_phot"] - truth["z_true"])[near]) < 0.04


def test_a_cut_in_a_bluer_band_is_allowed_for(measure, galaxies, truth, clean):
    found = measure(galaxies[galaxies["mag_g"] < 21.7], truth)
    rich = (clean["richness"] > 12) & (truth["z_true"] > 0.2) & (truth["z_true"] < 0.35)
    assert found["n_members"][rich].sum() < 0.8 * clean["n_members"][rich].sum()
    assert np.median((found["richness"] / clean["richness"])[rich]) == pytest.approx(1, abs=0.2)


def test_other_candidates_and_a_rotation_change_nothing(measure, galaxies, truth, clean):
    more = measure(galaxies, vstack([truth["ra", "dec"], elsewhere(galaxies, 15, 1)]))[: len(truth)]
    for name in ("richness", "score", "z_phot"):
        assert numbers(more, name) == pytest.approx(numbers(clean, name), abs=1e-3)
    tables = galaxies.copy(), truth.copy()
    for table in tables:
        vectors = geometry.unit_vectors(table["ra"], table["dec"])
        table["ra"], table["dec"] = geometry.from_vectors(
            Rotation.random(random_state=0).apply(vectors)
        )
    turned = measure(*tables)
    assert numbers(turned, "score") == pytest.approx(numbers(clean, "score"), abs=0.15)
    # The edges of the field and of its holes are found on a grid, which turns with the sky.
    inside = np.maximum(clean["masked_fraction"], turned["masked_fraction"]) < 0.02
    assert inside.sum() > 20
    assert np.max(np.abs(turned["richness"] / clean["richness"] - 1)[inside]) < 0.05


def test_blank_positions_pass_at_the_stated_rate(measure, galaxies):
    p_false = numbers(measure(galaxies, elsewhere(galaxies, 4000, 2), True), "p_false")
    assert 0.04 <= np.mean(p_false[np.isfinite(p_false)] <= 0.05) <= 0.06


def test_the_blank_sky_judges_as_the_real_one_does(galaxies):
    columns = {name: np.array(galaxies[name]) for name in galaxies.colnames}
    survey = astroclust.Survey.from_columns(columns, name="sdss")
    from astroclust_methods.matched_filter import MatchedFilter

    method, scores = MatchedFilter().prepare(survey), []
    for tile in (survey.sample().patches[0].tile, method.blank_sky(0)):
        places = elsewhere(Table({k: tile.columns[k] for k in ("ra", "dec")}), 4000, 3)
        errors = np.full(len(places), np.nan)
        found = method.detect_many(
            tile, astroclust.Positions(places["ra"].data, places["dec"].data, errors)
        )
        scores.append(np.nan_to_num(found.values["score"], nan=-99))
    assert 0.025 < np.mean(scores[0] > np.quantile(scores[1], 0.95)) < 0.07


@pytest.mark.parametrize("kind", ["globular cluster", "artefacts"])
def test_a_clump_is_not_a_cluster(measure, galaxies, kind):
    rng, places, parts = np.random.default_rng(0), elsewhere(galaxies, 8, 4), [galaxies]
    for place in places:
        size, width = (40, 0.4) if kind == "artefacts" else (300, 1.0)
        sources = as_stars(galaxies[rng.choice(len(galaxies), size)], rng, 0.5)
        for band in "grz" if kind == "artefacts" else "":
            sources[f"mag_{band}"] += rng.normal(0, 0.6, size)
        sources["ra"], sources["dec"] = geometry.from_plane(
            *rng.normal(0, width, (2, size)), *place
        )
        parts.append(sources)
    assert np.sum(measure(vstack(parts), places, True)["status"] == "confirmed") <= 1


def test_pointed_follow_up_gets_verdicts(measure, data):
    curves = {path.stem: path for path in (data / "gogreen/filters").iterdir()}
    truth = Table.read(data / "gogreen/truth.csv")
    found = measure(data / "gogreen/galaxies.csv.gz", truth, True, survey="own", curves=curves)
    assert set(found["status"]) == {"confirmed"}
    assert set(found["null_sky"]) == {"model"}
    assert np.all(np.abs(found["z_phot"] - truth["z_true"]) < 0.03 * (1 + truth["z_true"]))


@pytest.mark.parametrize(("cut", "reference"), [("ks", "ks"), ("r", "i")])
def test_a_catalog_cut_in_a_redder_band_is_measured_in_it(data, tmp_path, cut, reference):
    curves = {path.stem: path for path in (data / "gogreen/filters").iterdir()}
    table = Table.read(data / "gogreen/galaxies.csv.gz", format="csv")
    table = table[np.ma.filled(table[f"mag_{cut}"] < 23.5, False)]
    astroclust.import_galaxies(table, survey="own", curves=curves, db=tmp_path / "a.db")
    astroclust.cluster(at=(86.656, -53.758), db=tmp_path / "a.db", workers=1)
    assert astroclust.color_model(db=tmp_path / "a.db").reference_band == reference


def test_a_cluster_at_a_redshift_of_three_hundredths(measure):
    from astroclust.colors import shipped_model
    from astroclust.simulation.injected import arcmin_per_mpc_h, draw_members

    sky = astroclust.simulate_sky(area_deg2=3, center=(50, 0), depth=20.5, holes_per_deg2=0)
    model, z, rng = shipped_model("sdss"), np.array([0.03]), np.random.default_rng(0)
    members = draw_members(rng, z, np.array([60.0]), model, 19.0)
    offset = members["offset"] * arcmin_per_mpc_h(z, astroclust.Cosmology())
    added = Table(geometry.from_plane(offset.real, offset.imag, 50, 0), names=["ra", "dec"])
    for band, mag in zip(model.bands, members["mags"].T, strict=True):
        added[f"mag_{band}"], added[f"mag_{band}_err"] = mag, 0.01
    place = Table({"ra": [50.0], "dec": [0.0]})
    [found] = measure(vstack([sky.galaxies[added.colnames], added]), place)
    assert abs(found["z_phot"] - 0.03) < min(0.012, 2.5 * found["z_phot_err"])
