"""The direction of imports: sources -> catalog -> fields -> method -> catalog -> report."""

import ast
import tomllib
from pathlib import Path

import pytest

import astroclust

ROOT = Path(__file__).parents[1]
#: Lowest first. A part imports only from the layers below its own; within a tuple, not at all.
LAYERS = [
    ("columns", "compiled", "defaults", "errors"),
    ("photometry", "sky"),
    ("field", "sources", "survey"),
    ("colors", "science"),
    ("catalog", "method", "simulation"),
    ("exports", "registry"),
    ("pipeline", "testing"),
    ("report",),
    ("cli",),
    ("__init__", "__main__"),
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
#: What only some parts may import, whatever their layer.
ONLY_FOR = {
    "sqlite3": {"catalog"},
    # The others only name the type of the connection that they hand back to `catalog`.
    "sqlite_utils": {"catalog", "pipeline", "report"},
    "astroclust.catalog": {"exports", "pipeline", "report", "cli"},
    "astroclust.sources": {"pipeline", "cli"},
    "astroclust_methods": set(),
    **dict.fromkeys(("typer", "click", "rich"), frozenset({"cli"})),
    **dict.fromkeys(
        ("astroquery", "http", "pyvo", "requests", "urllib.request"), frozenset({"sources"})
    ),
}
PUBLIC = (
    "astroclust.columns",
    "astroclust.method",
    "astroclust.sky",
    "astroclust.science",
    "astroclust.colors",
)


def nodes(folder):
    """Each syntax node under a folder, with its file's path from that folder."""
    files = sorted((ROOT / folder).rglob("*.py"))
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            yield file.relative_to(ROOT / folder), node


def imported(node):
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "a relative import would escape these checks"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def is_public(name):
    return name == "astroclust" or name.removeprefix("astroclust.") in astroclust.__all__


def core_may(part, name):
    if within(name, f"astroclust.{part}"):
        return True
    if any(within(name, package) and part not in parts for package, parts in ONLY_FOR.items()):
        return False
    if is_public(name):
        return part in ("cli", "testing")
    return not within(name, "astroclust") or LEVEL[name.split(".")[1]] < LEVEL[part]


def plugin_may(name):
    if within(name, "astroclust"):
        return (is_public(name) or within(name, *PUBLIC)) and "._" not in name
    return within(name, "astroclust_methods") or not within(name, *ONLY_FOR)


def test_the_core_imports_downward():
    assert not [
        f"{file}:{node.lineno} imports {name}"
        for file, node in nodes("astroclust")
        for name in imported(node)
        if not core_may(file.parts[0].removesuffix(".py"), name)
    ]


def test_built_in_methods_import_only_what_an_outside_plugin_may():
    assert not [
        f"{file}:{node.lineno} imports {name}"
        for file, node in nodes("plugins/astroclust_methods")
        for name in imported(node)
        if not plugin_may(name)
    ]


def test_the_core_names_a_method_only_as_a_default():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    methods = project["entry-points"]["astroclust.methods"]
    naming = {
        file.as_posix()
        for file, node in nodes("astroclust")
        if isinstance(node, ast.Constant) and node.value in methods
    }
    assert naming == {"defaults.py"}


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("science", "sqlite3"),
        ("science", "astroclust.catalog.rows"),
        ("science", "astroclust.cluster"),
        ("sky", "rich.table.Table"),
        ("colors", "astroclust.sources.files"),
        ("catalog", "astroclust.pipeline.tiles"),
        ("pipeline", "astroclust.report"),
        ("pipeline", "requests"),
    ],
)
def test_the_rules_refuse(part, name):
    assert not core_may(part, name)
    assert is_public(name) or not plugin_may(name)
