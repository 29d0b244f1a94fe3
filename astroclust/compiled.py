"""Compiling inner loops with numba, and keeping the machine code in the user's cache folder."""

import gc
import hashlib
import inspect
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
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


@contextmanager
def compiling_beside(function: Any, *arguments: Any) -> Iterator[None]:
    """Compile a kernel in a second process, while the block compiles others in this one.

    Numba compiles one function at a time, so this halves the wait of a first run. Nothing is
    started if the kernel is cached already, or if there is no cache or no second core.

    Parameters
    ----------
    function : callable
        A `kernel` of an importable module.
    *arguments
        Values of the types that it will be called with.
    """
    from joblib import cpu_count

    folder = function.stats.cache_path
    if not folder or any(Path(folder).glob(f"*.{function.__name__}-*.nbi")) or cpu_count() < 2:
        yield
        return
    order = function.__module__, function.__name__, tuple(map(numba.typeof, arguments))
    # If the process fails, the kernel is compiled here when it is called, and errors show then.
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as c; c._compile_ordered()"],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    ) as process:
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            pickle.dump(order, process.stdin)
        yield


def _compile_ordered() -> None:
    gc.disable()
    module, name, types = pickle.load(sys.stdin.buffer)
    getattr(import_module(module), name).compile(types)
    # The cache is written, and to tear numba down would only keep the parent waiting.
    os._exit(0)


@cache
def _cache_folder(package: Path) -> str:
    """Where a package's kernels are kept, or "" if that cannot be written.

    Numba notices a change only in a kernel's own file, not in what it calls or in the constants
    that it imports. So each state of the package, `colors` and `science` has its own folder.
    """
    # Cached code names its module, so a copy of the package elsewhere must not share it.
    digest = hashlib.sha256(os.fsencode(package))
    core = Path(__file__).parent
    for folder in (package, core / "colors", core / "science"):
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
