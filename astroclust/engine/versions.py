"""Which code a run is made with."""

import hashlib
import sys
from functools import cache
from importlib.metadata import entry_points, version
from pathlib import Path

from astroclust.registry import GROUP

LIBRARIES = ("astroclust", "numpy", "scipy", "numba", "astropy")


@cache
def library_versions() -> dict[str, str]:
    """Of the libraries that shape results, and of every package that provides a method."""
    plugins = {e.dist.name: e.dist.version for e in entry_points(group=GROUP) if e.dist}
    return plugins | {name: version(name) for name in LIBRARIES}


def source_hash(kind: type) -> str | None:
    """Of the packages that define a class and its bases: code is often edited under one version.

    None for a class of a script, a notebook or a function, which no file tells in full.
    """
    digest = hashlib.sha256()
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "__main__" in packages or "<locals>" in kind.__qualname__:
        return None
    for name in sorted(packages - sys.stdlib_module_names):
        module = sys.modules.get(name)
        folders = getattr(module, "__path__", ())
        files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
        for file in files or [Path(getattr(module, "__file__", None) or "")]:
            if not file.is_file():
                return None
            digest.update(file.read_bytes())
    return digest.hexdigest()
