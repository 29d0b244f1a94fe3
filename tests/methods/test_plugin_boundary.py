"""The built-in methods are plugins in fact: they have no way in that an outside one lacks."""

import ast
import importlib
import shutil
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
METHODS = ROOT / "plugins" / "astroclust_methods"
PUBLIC_PARTS = {"method", "colors", "science", "sky", "survey"}


def nodes(folder):
    files = sorted(folder.rglob("*.py"))
    assert files
    return ((file, node) for file in files for node in ast.walk(ast.parse(file.read_bytes())))


def is_public(module, name):
    package, *parts = module.split(".")
    listed = getattr(importlib.import_module(module), "__all__", ())
    return package != "astroclust" or (name in listed and set(parts[:1]) <= PUBLIC_PARTS)


@pytest.mark.parametrize(
    ("module", "name"), [("astroclust.engine.tiles", "SurveyStore"), ("astroclust.method", "np")]
)
def test_other_names_are_not_public(module, name):
    assert not is_public(module, name)


def test_built_in_methods_import_only_public_names():
    assert not [
        f"{file.name}: {node.module}.{alias.name}"
        for file, node in nodes(METHODS)
        if isinstance(node, ast.ImportFrom) and not node.level
        for alias in node.names
        if not is_public(node.module, alias.name)
    ]


def test_the_core_names_a_method_only_as_a_default():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    methods = project["entry-points"]["astroclust.methods"]
    naming = {
        file.name
        for file, node in nodes(ROOT / "astroclust")
        if isinstance(node, ast.Constant) and node.value in methods
    }
    assert naming == {"defaults.py"}


def test_a_copy_of_the_matched_filter_works_under_another_name(filled):
    site = filled.folder / "site"
    shutil.copytree(METHODS / "matched_filter", site / "outside")
    assert "astroclust_methods" not in "".join(f.read_text("utf-8") for f in site.rglob("*.py"))
    record = site / "outside-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[astroclust.methods]\ncopy = outside:MatchedFilter\n")
    filled.env["PYTHONPATH"] = str(site)
    method = ("--method", "copy", "--workers", 1)

    filled("train", *method)
    assert filled.value("SELECT method FROM models") == "copy"
    for options in ((), method):
        assert sum(0.1 < row["z_phot"] < 0.8 for row in filled.json("cluster", *options)) > 10
    assert filled.rows("SELECT method, model_id FROM runs") == [
        {"method": "matched-filter", "model_id": None},
        {"method": "copy", "model_id": 1},
    ]
    filled("report", "--out", "report")
    assert any(
        "model-band" in page.read_text("utf-8") for page in filled.folder.rglob("report/*/*.html")
    )
    assert len(filled.json("search", *method)) > 5
