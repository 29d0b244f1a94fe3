"""Nothing that is derived outlives what it rests on, and nothing passes to a namesake."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.method import Trained


@dataclass(frozen=True)
class Witness(astroclust.Method):
    """A quick method whose scores depend on the galaxies, filters, a cached fit and its model."""

    commands = ("cluster", "train")
    field_radius_arcmin = 2.0
    offset: float = 0.0

    def prepare(self, survey):
        key = f"mean {survey.sample_key}"
        if key not in survey.cache:
            columns = survey.sample().columns
            survey.cache[key] = np.mean(columns["mag_r"]) + sum(map(ord, survey.filters.name))
        return replace(self, offset=survey.cache[key] + (survey.trained_model or {}).get("z", 0))

    def train(self, survey, known):
        def photo_z(columns, rows):
            return columns["mag_r"][rows] / 100, np.full(len(rows), 0.05)

        model = {"z": np.mean(survey.sample().columns["mag_r"]) + np.sort(known.z).sum()}
        return Trained(model=model, photo_z=photo_z)

    def membership(self, field):
        return np.ones(len(field))

    def detect(self, field):
        z = np.nansum(field["z_phot"]) / len(field) if "z_phot" in field else np.nan
        score = self.offset + field["mag_r"].sum()
        return astroclust.Detection(probability=self.membership(field), score=score, z_phot=z)


def edit(db, change):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(change)


def patch(rng, n, **columns):
    return Table({"ra": rng.uniform(150, 150.4, n), "dec": rng.uniform(2, 2.4, n), **columns})


def galaxies(rng, prefix, n):
    mags = {f"mag_{band}": rng.uniform(18, 22, n) for band in "gr"}
    return patch(rng, n, id=[f"{prefix}-{k}" for k in range(n)], **mags)


def contents(db):
    queries = {
        "galaxies": "SELECT id, ra, dec, mag_g, mag_r FROM galaxies ORDER BY id",
        "candidates": "SELECT name, ra, dec, z_known FROM candidates ORDER BY id",
        "spectra": "SELECT ra, dec, z_spec FROM spectra ORDER BY id",
        "filters": "SELECT filters FROM surveys",
    }
    return {name: astroclust.sql(query, db=db) for name, query in queries.items()}


def measured(db):
    table = astroclust.cluster(method=Witness(), workers=1, db=db)
    names = ("candidate", "status", "score", "z_phot", "z_spec", "z_best", "n_members")
    return {name: table[name].tolist() for name in names}


@pytest.mark.parametrize("seed", range(3))
def test_a_run_depends_on_the_contents_and_not_on_their_history(tmp_path, seed):
    rng, db = np.random.default_rng(seed), tmp_path / "lived-in.db"
    first = galaxies(rng, "first", 1500)
    astroclust.import_galaxies(first, survey="mine", filters="sdss", db=db)
    astroclust.import_candidates(patch(rng, 6, z_known=rng.uniform(0.1, 0.4, 6)), db=db)

    def redden():
        first["mag_r"] += 0.1
        astroclust.import_galaxies(first, db=db)

    def remove():
        if (latest := max(astroclust.imports(db=db)["id"])) > 2:
            astroclust.remove_import(int(latest), db=db)

    def change_filters():
        other = "ps1" if contents(db)["filters"][0][0] == "sdss" else "sdss"
        astroclust.import_galaxies(contents(db)["galaxies"][:30], filters=other, db=db)

    def insert():
        ra = rng.uniform(150.1, 150.3)
        edit(
            db,
            "INSERT INTO galaxies (survey, healpix, id, ra, dec, import_id, mag_g, mag_r) "
            f"VALUES ('mine', 0, 'typed {ra}', {ra}, 2.7, 1, 20, 19)",
        )

    def train():
        astroclust.train(method=Witness(), workers=1, db=db)

    steps = [
        *(redden, remove, remove, change_filters, insert, train, train, train),
        lambda: astroclust.import_galaxies(galaxies(rng, rng.random(), 40), db=db),
        lambda: astroclust.import_candidates(patch(rng, 2), db=db),
        lambda: edit(db, "UPDATE galaxies SET mag_r = mag_r + 0.2 WHERE dec < 2.2"),
        lambda: edit(db, f"DELETE FROM galaxies WHERE abs(dec - {rng.uniform(2, 2.4)}) < 0.01"),
        lambda: edit(db, "UPDATE candidates SET z_known = z_known + 0.01 WHERE id = 1"),
    ]
    states, trained_on = [], None
    for number, step in enumerate(rng.permutation(steps)):
        step()
        now = contents(db)
        state = {name: table.as_array().tolist() for name, table in now.items()}
        known = state | {"candidates": [row for row in state["candidates"] if row[3]]}
        trained_on = known if step is train or known == trained_on else None
        fresh = tmp_path / f"fresh-{number}.db"
        filters = now["filters"][0][0]
        astroclust.import_galaxies(now["galaxies"], survey="mine", filters=filters, db=fresh)
        astroclust.import_candidates(now["candidates"], db=fresh)
        if trained_on:
            astroclust.train(method=Witness(), workers=1, db=fresh)
        assert measured(db) == measured(fresh)
        states.append(state)
        assert astroclust.runs(db=db)["stale"].tolist() == [each != state for each in states]


def test_changed_spectra_outdate_a_run_and_a_model_but_further_ones_only_a_run(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "catalog.db"
    astroclust.import_galaxies(galaxies(rng, "a", 1500), survey="sdss", db=db)
    astroclust.import_candidates(patch(rng, 3), db=db)
    astroclust.import_spectra(patch(rng, 9, z_spec=np.full(9, 0.2)), db=db)
    astroclust.train(method=Witness(), workers=1, db=db)
    measured(db)
    astroclust.import_spectra(patch(rng, 9, z_spec=np.full(9, 0.3)), db=db)
    measured(db)
    edit(db, "UPDATE spectra SET z_spec = 0.25 WHERE id = 1")
    measured(db)
    runs = astroclust.runs(db=db)
    assert (runs["stale"].tolist(), runs["model_id"].tolist()) == ([1, 1, 0], [1, 1, None])


def test_a_run_can_be_calibrated_after_train_but_not_after_an_edit(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "catalog.db"
    astroclust.import_galaxies(galaxies(rng, "a", 3000), survey="sdss", db=db)
    astroclust.import_candidates(patch(rng, 3), db=db)
    measured(db)
    astroclust.train(method=Witness(), workers=1, db=db)
    assert not astroclust.calibrate(randoms=100, method=Witness(), workers=1, db=db).meta["notes"]
    assert astroclust.sql("SELECT count(z_phot) FROM randoms", db=db)[0][0] == 0
    edit(db, "UPDATE galaxies SET mag_g = 21 WHERE id = 'a-0'")
    with pytest.raises(astroclust.AstroclustError, match="galaxies of sdss have changed"):
        astroclust.calibrate(randoms=100, method=Witness(), workers=1, db=db)


def test_decisions_follow_the_candidate_and_not_its_name(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "catalog.db"
    astroclust.import_galaxies(galaxies(rng, "a", 1500), survey="sdss", db=db)
    old = patch(rng, 2, name=["1", "2"], z_known=[0.1, 0.2])
    astroclust.import_candidates(old, db=db)
    measured(db)
    astroclust.review("1", verdict="reject", z=0.33, reviewer="a", db=db)

    def with_list(candidates):
        astroclust.remove_import(int(max(astroclust.imports(db=db)["id"])), db=db)
        astroclust.import_candidates(candidates, db=db)
        return astroclust.cluster(method=Witness(), workers=1, db=db)

    other = with_list(patch(rng, 2, name=["1", "2"], z_known=[0.5, 0.6]))
    assert other["review"].mask.all()
    assert astroclust.results(1, db=db)["z_known"].mask.all()
    assert all("only in" in text for text in astroclust.diff_runs(1, 2, db=db)["changes"])
    assert with_list(old)["z_best"].tolist()[0] == 0.33
    old["name"] = ["2", "1"]
    assert with_list(old)["status"].tolist()[0] == "rejected"
    assert astroclust.results(db=db)["status"].tolist()[1] != "rejected"


def test_only_a_cluster_that_stands_gives_z_best(filled):
    db = filled.db
    away = Table({"name": ["off"], "ra": [100.0], "dec": [40.0], "z_known": [0.58]})
    astroclust.import_candidates(away, db=db)
    astroclust.cluster(workers=1, db=db)
    filled.rows("UPDATE candidates SET z_known = iif(id = 1, 0.9, NULL) WHERE id < 3")
    filled.rows("UPDATE detections SET status = 'unconfirmed' WHERE number < 2")
    best = astroclust.results(db=db)["z_best", "z_best_origin"].as_array().tolist()
    assert [*best[:2], best[-1]] == [(0.9, "known"), (None, None), (0.58, "known")]
    astroclust.review("off", verdict="accept", z=0.5, reviewer="a", db=db)
    off = filled.rows("SELECT status, richness, z_best FROM results WHERE candidate = 'off'")
    assert off == [{"status": "no_data", "richness": None, "z_best": 0.5}]


def test_dynamics_does_not_start_from_a_namesake(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "catalog.db"
    astroclust.import_galaxies(galaxies(rng, "a", 1500), survey="sdss", db=db)
    for ra, z in ((150.1, 0.1), (150.3, 0.2)):
        spectra = {"ra": rng.normal(ra, 0.02, 30), "dec": rng.normal(2.2, 0.02, 30)}
        astroclust.import_spectra(Table(spectra | {"z_spec": rng.normal(z, 0.002, 30)}), db=db)
    listed = Table({"name": ["1"], "ra": [150.1], "dec": [2.2], "z_known": [0.1]})
    astroclust.import_candidates(listed, db=db)
    measured(db)
    astroclust.remove_import(4, db=db)
    listed["ra"], listed["z_known"] = 150.3, 0.2
    astroclust.import_candidates(listed, db=db)
    [row] = astroclust.dynamics(workers=1, db=db)
    assert (row["z_spec"], row["center_ra"]) == pytest.approx((0.2, 150.3), abs=0.03)


def test_a_file_restores_the_rows_that_were_edited(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "catalog.db"
    survey, listed = galaxies(rng, "a", 100), patch(rng, 3)
    states = []
    for _ in range(2):
        astroclust.import_galaxies(survey, survey="sdss", db=db)
        astroclust.import_candidates(listed, db=db)
        states.append([table.as_array().tolist() for table in contents(db).values()])
        edit(db, "UPDATE galaxies SET mag_r = 20")
        edit(db, "DELETE FROM candidates")
    assert states[0] == states[1]
