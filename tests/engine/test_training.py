"""`train` and `color_model` serve any method, and keep each method's model apart."""

from dataclasses import dataclass

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import astroclust
from astroclust.errors import AstroclustError, UsageError
from astroclust.method import Trained, Validation


@dataclass(frozen=True)
class Plain(astroclust.Method):
    def membership(self, field):
        return np.full(len(field), 0.9)

    def provenance(self):
        return {"color_model": "my own"}

    def prepare(self, survey):
        assert survey.trained_model is None
        return self


@dataclass(frozen=True)
class Median(Plain):
    """Puts every cluster, and every galaxy, at the median of the known redshifts."""

    commands = ("cluster", "train")
    _z: float = np.nan

    def prepare(self, survey):
        return Median(_z=survey.trained_model["z"])

    def detect(self, field):
        return astroclust.Detection(probability=self.membership(field), z_phot=self._z, score=1.0)

    def train(self, survey, known):
        z = float(np.median(known.z))
        found = known.measure(Median(_z=z))
        check = Validation(
            sample="all",
            model="median",
            z_known=known.z,
            z_phot=found["z_phot"],
            z_phot_err=found["z_phot_err"],
        )

        def photo_z(columns, rows):
            assert "z_spec" not in columns
            return np.full(len(rows), z), np.full(len(rows), 0.1)

        return Trained(model={"z": z}, validations=[check], photo_z=photo_z)


def test_a_model_goes_to_its_own_method_alone(filled):
    table = astroclust.train(method=Median(), workers=1, db=filled.db)
    assert table["model"][0] == "median" and table["n"][0] > 10
    (stored,) = filled.rows("SELECT method, model ->> 'z' AS z FROM models")
    found = astroclust.cluster(method=Median(), workers=1, db=filled.db)
    assert stored == {"method": "Median", "z": pytest.approx(found["z_phot"][0])}
    astroclust.cluster(method=Plain(), workers=1, db=filled.db)
    assert list(astroclust.sql("SELECT model_id IS NULL AS n FROM runs", db=filled.db)["n"]) == [
        0,
        1,
    ]


def test_a_method_that_does_not_train_is_refused(filled):
    with pytest.raises(UsageError, match="works in cluster and virgo only"):
        astroclust.train(method=Plain(), db=filled.db)


def test_a_faulty_photo_z_is_blamed_and_stores_nothing(filled):
    class Faulty(Median):
        def train(self, survey, known):
            return Trained(model={}, photo_z=lambda columns, rows: np.zeros((2, len(rows) + 1)))

    with pytest.raises(AstroclustError, match=r"'Faulty' stopped: photo_z must give"):
        astroclust.train(method=Faulty(), db=filled.db)
    assert not filled.rows("SELECT id FROM models")


def test_a_run_whose_method_is_not_installed_has_no_red_sequence(filled, caplog):
    astroclust.cluster(method=Plain(), workers=1, db=filled.db)
    filled.rows("UPDATE runs SET method = 'Gone'")
    assert astroclust.color_model(db=filled.db) is None
    assert "There is no method 'Gone'" in caplog.text


def test_a_red_sequence_is_made_again_with_the_threads_of_its_run(filled, monkeypatch):
    astroclust.cluster(method="kmeans", workers=1, db=filled.db)
    seen = []
    monkeypatch.setattr(
        astroclust.Method, "red_sequence", lambda *_: seen.extend(threadpool_info())
    )
    with threadpool_limits(2):
        astroclust.color_model(db=filled.db)
    assert {pool["num_threads"] for pool in seen if pool["user_api"] == "blas"} == {1}
