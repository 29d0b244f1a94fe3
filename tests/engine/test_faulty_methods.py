"""A method that raises, exits or returns nonsense is named, and nothing is written."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.errors import AstroclustError
from astroclust.field import Positions

STEPS = {
    "prepare": "cluster",
    "provenance": "cluster",
    "membership": "cluster",
    "detect": "cluster",
    "detect_many": "cluster",
    "search": "search",
    "fit_velocities": "virgo",
}


class Sound(astroclust.Method):
    commands = ("cluster", "search", "virgo")

    def membership(self, field):
        return np.full(len(field), 0.9)

    def search(self, tile, owns):
        place = Positions(np.array([187.7]), np.array([12.4]), np.array([np.nan]))
        if not owns(place.ra, place.dec).any():
            return None
        return place, changed(self.detect_many(tile, place), "values", score=[1.0])


def changed(found, table, **columns):
    return replace(found, **{table: {**getattr(found, table), **columns}})


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    db, rng = tmp_path_factory.mktemp("methods") / "astroclust.db", np.random.default_rng(0)
    values = rng.normal((187.7, 12.4, 1100, 20), (0.02, 0.02, 600, 1), (200, 4))
    galaxies = Table(values, names=("ra", "dec", "z_spec", "mag_i"))
    galaxies["z_spec"] = abs(galaxies["z_spec"]) / 3e5 + 0.001
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_candidates(Table({"ra": [187.7], "dec": [12.4]}), db=db)
    return db


def call(command, method, db):
    options = {"survey": "sdss"} if command == "virgo" else {"workers": 1}
    return getattr(astroclust, command)(method=method, db=db, **options)


def refusal(db, step, spoil):
    def spoiled(self, *arguments):
        found = getattr(Sound, step)(self, *arguments)
        return None if found is None else spoil(found)

    before = db.read_bytes()
    with pytest.raises(AstroclustError, match="The method 'Faulty'") as caught:
        call(STEPS[step], type("Faulty", (Sound,), {step: spoiled})(), db)
    assert db.read_bytes() == before
    return str(caught.value)


@pytest.mark.parametrize("command", ["cluster", "search", "virgo"])
def test_the_unspoiled_method_runs(catalog, cli, command):
    cli.db.write_bytes(catalog.read_bytes())
    if command != "virgo":
        # A spectrum would overrule the method on its galaxy's membership.
        cli.rows("UPDATE galaxies SET z_spec = NULL")
    assert call(command, Sound(), cli.db)["n_members"].tolist() == [200]


@pytest.mark.parametrize("step", STEPS)
def test_any_step_may_raise_exit_or_return_the_wrong_thing(catalog, step):
    assert "ZeroDivisionError" in refusal(catalog, step, lambda _: 1 / 0)
    assert "SystemExit" in refusal(catalog, step, lambda _: sys.exit(0))
    refusal(catalog, step, lambda _: "nonsense")


@pytest.mark.parametrize(
    ("step", "spoil", "cause"),
    [
        ("provenance", lambda _: {(1, 2): 3}, "keys must be"),
        ("detect", lambda f: replace(f, z_phot_err=-1.0), "negative z_phot_err"),
        ("detect", lambda f: replace(f, center_ra=1.0, center_dec=99.0), "not on the sky"),
        ("detect_many", lambda f: changed(f, "members", row=f.members["row"] - 1), "in range"),
        ("detect_many", lambda f: changed(f, "members", row=f.members["row"] * 0), "the same"),
        ("detect_many", lambda f: changed(f, "members", peak=f.members["row"]), "in range"),
        ("detect_many", lambda f: changed(f, "members", odd=f.members["row"]), "columns"),
        ("detect_many", lambda f: changed(f, "members", is_member=[1]), "one length"),
        ("detect_many", lambda f: replace(f, peaks={"position": [5], "peak": [1]}), "in range"),
        ("detect_many", lambda f: replace(f, curves=([0, 1], np.ones((3, 2)))), "curves"),
        ("detect_many", lambda f: replace(f, details=[{}, {}]), "details"),
        ("search", lambda f: (replace(f[0], ra=np.array([np.nan])), f[1]), "not on the sky"),
        ("search", lambda f: (f[0], changed(f[1], "values", score=[np.nan])), "needs a score"),
        ("fit_velocities", lambda f: replace(f, sigma_v=-5.0), "negative sigma_v"),
        ("fit_velocities", lambda f: replace(f, m200_msun=np.inf), "infinite m200_msun"),
        ("fit_velocities", lambda f: replace(f, is_member=np.array([3, 4])), "is_member"),
    ],
)
def test_nonsense_is_refused_with_its_cause(catalog, step, spoil, cause):
    assert cause in refusal(catalog, step, spoil)
