"""Compiling inner loops with numba, and keeping the machine code in the user's cache folder."""

import hashlib
import inspect
import logging
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

# Looser flags would let freshly compiled and cached code round differently.
_FAST_MATH: Any = {"nsz", "contract"}
_kernels: set[Callable[..., Any]] = set()


class _Announcer(event.Listener):
    """Says why the work pauses, once, when a kernel is not found in the cache."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func in _kernels:
            self.said = True
            logging.getLogger("astroclust").info(
                "Compiling the inner loops for this computer. It takes a few seconds, once."
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: F) -> F:
    """Compile a function with numba, so that threads can run it side by side.

    Division by zero follows NumPy's rules. The machine code is cached in the user's cache folder,
    and is made afresh when any file in the function's own folder changes.

    Parameters
    ----------
    function : callable
        A function of numbers, arrays and named tuples of them, in numba's subset of Python.

    Returns
    -------
    callable
        The compiled function, which other kernels may call.
    """
    # Inlining lets numba drop the reference counting on arrays that kernels pass to each other,
    # which would cost the matched filter a sixth more time.
    options: Any = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    _kernels.add(function)
    config: Any = numba.config
    # Numba reads the folder when a function is decorated; other packages keep their own.
    usual, config.CACHE_DIR = config.CACHE_DIR, folder
    try:
        return numba.njit(cache=bool(folder), nogil=True, fastmath=_FAST_MATH, **options)(function)
    finally:
        config.CACHE_DIR = usual


@cache
def _cache_folder(package: Path) -> str:
    """Where a package's kernels are kept, or "" if that cannot be written.

    Numba notices a change only in a kernel's own file, not in what it calls or in the constants
    that it imports. So each state of the package and of `astroclust.colors` has its own folder.
    """
    # Cached code names its module, so a copy of the package elsewhere must not share it.
    digest = hashlib.sha256(os.fsencode(package))
    for folder in (package, Path(__file__).parent / "colors"):
        for file in sorted(folder.glob("*.py")):
            digest.update(file.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("astroclust") / "kernels"
    folder = Path(root, digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)
