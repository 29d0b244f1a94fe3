"""The contract suite passes good methods and names the fault of bad ones."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from astroclust import AstroclustError, Method, Positions
from astroclust.method import Trained
from astroclust.testing import check_method, method_checks
from astroclust_methods.papers.kmeans import KMeans
from astroclust_methods.papers.spectral import Spectral


@dataclass(frozen=True)
class Good(Method):
    """Galaxies near the centre."""

    def membership(self, field):
        return np.exp(-field.separation_arcmin)


def variant(**attributes):
    """`Good` with some attributes replaced."""
    body = {"__doc__": "A variant.", "__module__": __name__} | attributes
    return dataclass(frozen=True)(type("Variant", (Good,), body))()


def refuse_velocities(self, field):
    if field.cz_km_s is not None:
        raise AstroclustError("This method needs colours.")
    return Good.membership(self, field)


@dataclass(frozen=True)
class ColoursOnly(Good):
    """Refuses velocities, and says so."""

    commands: ClassVar = ("cluster",)
    membership = refuse_velocities


class Undecorated(Good):
    """Its fields would be no parameters."""

    scale: float = 1.0


def detecting(**numbers):
    return variant(detect=lambda self, field: replace(Good.detect(self, field), **numbers))


def giving(probability):
    return variant(membership=lambda self, field: probability(field))


@pytest.mark.parametrize(
    "method",
    [
        Good(),
        ColoursOnly(),
        Spectral(),
        Spectral(self_tune=True),
        Spectral(distance="squared_correlation", k=3),
        KMeans(),
        KMeans(clip=True, groups=2),
        KMeans(clip=True, space="2d"),
    ],
    ids=lambda method: type(method).__name__,
)
def test_good_methods_pass(method):
    check_method(method)


def searching(place):
    """A search that finds one cluster, at `place(tile)`, whoever owns it."""

    def search(self, tile, owns):
        positions = Positions(*np.array([[*place(tile), np.nan]]).T)
        found = Good.detect_many(self, tile, positions)
        return positions, replace(found, values={"score": np.ones(1)})

    return variant(
        commands=("search",), search=search, __reduce__=lambda self: (searching, (place,))
    )


def at_center(tile):
    return tile.ra, tile.dec


def anywhere(tile):
    return tile.ra, tile.dec + np.random.default_rng().random() / 60


def training(fit):
    return variant(commands=("cluster", "train"), train=lambda self, survey, known: fit(known))


BAD = [
    ("train_repeatable", "must give a Trained", training(lambda known: {})),
    (
        "train_repeatable",
        "between calls",
        training(lambda known: Trained(model={"z": np.random.default_rng().random()})),
    ),
    ("train_on_nothing", "IndexError", training(lambda known: Trained(model={"z": known.z[0]}))),
    ("search_ownership", "only what it owns", searching(at_center)),
    ("search_repeatable", "seed", searching(anywhere)),
    ("declaration", "frozen=True", Undecorated()),
    ("declaration", "docstring", variant(__doc__=None)),
    ("parameters", "must be a float", variant(__annotations__={"bands": tuple}, bands=("g",))),
    ("parameters", "not of its type", variant(__annotations__={"k": int}, k=0.5)),
    ("cluster-shapes_and_ranges", "one probability for each", giving(lambda f: np.ones(3))),
    ("cluster-shapes_and_ranges", "outside", giving(lambda f: f.separation_arcmin)),
    ("cluster-shapes_and_ranges", "unknown is NaN", detecting(z_phot=-1.0)),
    ("cluster-shapes_and_ranges", "RA in", detecting(center_ra=-0.1)),
    ("cluster-shapes_and_ranges", "JSON", detecting(details={"spectrum": np.ones(3)})),
    (
        "cluster-shapes_and_ranges",
        "Method from prepare",
        variant(prepare=lambda self, survey: None),
    ),
    ("virgo-shapes_and_ranges", "needs colours", variant(membership=refuse_velocities)),
    ("virgo-deterministic", "seed", giving(lambda f: np.random.default_rng().random(len(f)))),
    ("cluster-picklable", "pickle", variant()),
    ("cluster-row_order", "order", giving(lambda f: f.rows < 60)),
    ("cluster-tiny_fields", "IndexError", giving(lambda f: f["mag_r"] < f["mag_r"][5])),
    ("cluster-unknown_values", "NaN", giving(lambda f: 1 / f["mag_r"])),
    ("virgo-across_ra_zero", "RA 0", giving(lambda f: np.abs(f["ra"] - f.ra) < 1)),
    (
        "virgo-clean_refusal",
        "ZeroDivisionError",
        variant(commands=("cluster",), fit_velocities=lambda self, field: 1 / 0),
    ),
    (
        "many_positions",
        "detect_many",
        variant(detect_many=lambda self, t, p: Good.detect_many(self, t, p[::-1])),
    ),
]


@pytest.mark.parametrize(("name", "complaint", "method"), BAD, ids=[f"{n}-{c}" for n, c, _ in BAD])
def test_each_check_catches_its_fault(name, complaint, method):
    (check,) = (check for check in method_checks(method) if str(check) == name)
    with pytest.raises(AssertionError, match=f"(?is)^{name}: .*{complaint}"):
        check()


def test_check_method_lists_every_failure():
    with pytest.raises(AssertionError, match=r"(?s)cluster-row_order.*virgo-row_order"):
        check_method(giving(lambda field: field.rows < 60))


def test_a_class_is_not_an_instance():
    with pytest.raises(TypeError, match="instance"):
        check_method(Good)


def test_the_example_plugin_passes_its_own_tests():
    example = Path(__file__).parents[2] / "plugins" / "example"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    run = subprocess.run(command, cwd=example, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
