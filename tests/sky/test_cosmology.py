import numpy as np
import pytest
from astropy.cosmology import WMAP9, Planck18
from astropy.table import Table

from astroclust import Cosmology, UsageError, virgo
from astroclust.catalog.database import open_catalog
from astroclust.catalog.runs import find_run
from astroclust.sky import cosmology
from astroclust.testing import example_field

Z = np.array([0.004, 0.1, 0.55, 1.4, 9.0])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cosmology, "user_cache_path", lambda _: tmp_path / "cache")
    cosmology._table.cache_clear()
    return tmp_path / "cache"


def distances_in_a_new_session():
    cosmology._table.cache_clear()
    return Cosmology().comoving_distance_mpc(Z).tolist()


@pytest.mark.parametrize("theirs", [Planck18, WMAP9])
def test_a_named_cosmology_has_its_radiation_and_neutrinos(theirs, cache):
    ours = Cosmology.named(theirs.name.lower())
    assert ours == Cosmology(theirs.H0.value, theirs.Om0, name=theirs.name)
    assert ours.expansion_rate(Z) == pytest.approx(theirs.efunc(Z), rel=1e-6)
    assert ours.luminosity_distance_mpc(Z) == pytest.approx(
        theirs.luminosity_distance(Z).value, rel=1e-6
    )


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UsageError, match=r"no cosmology 'Planck99'.*Planck18"):
        Cosmology.named("Planck99")


def test_distances_are_the_same_from_a_saved_or_damaged_table(cache):
    computed = distances_in_a_new_session()
    (saved,) = cache.rglob("*.npy")
    assert distances_in_a_new_session() == computed
    for length in (1000, 20, 0):
        saved.write_bytes(saved.read_bytes()[:length])
        assert distances_in_a_new_session() == computed


def test_a_cache_folder_that_cannot_be_made_is_done_without(cache):
    cache.write_text("a file is in the way")
    assert distances_in_a_new_session()[1] == pytest.approx(418.45, abs=0.01)


def test_a_run_keeps_its_named_cosmology(tmp_path):
    field, db = example_field("virgo"), tmp_path / "run.db"
    galaxies = Table({name: field[name] for name in ("ra", "dec", "cz")})
    planck = Cosmology.named("Planck18")
    virgo(galaxies, center=(field.ra, field.dec), cz_km_s=field.cz_km_s, cosmology=planck, db=db)
    with open_catalog(db) as catalog:
        assert find_run(catalog).cosmology == planck
