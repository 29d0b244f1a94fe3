"""The built-in methods take from `science` and `sky` only what any plugin may."""

import ast
from importlib import import_module
from pathlib import Path

import astroclust_methods

PACKAGES = ("astroclust.science", "astroclust.sky")


def names_used(path):
    """Pairs of module and name, from imports and from attributes of imported modules."""
    nodes, modules = list(ast.walk(ast.parse(path.read_text(encoding="utf-8")))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(PACKAGES):
            for alias in node.names:
                yield node.module, alias.name
                if node.module in PACKAGES:
                    modules[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                else:
                    yield tuple(node.module.rsplit(".", 1))
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            yield modules[node.value.id], node.attr


def test_the_built_in_methods_use_only_public_names():
    paths = Path(astroclust_methods.__file__).parent.rglob("*.py")
    used = {pair for path in paths for pair in names_used(path)}
    assert ("astroclust.sky.geometry", "unit_vectors") in used
    assert {(m, n) for m, n in used if n not in getattr(import_module(m), "__all__", ())} == set()
