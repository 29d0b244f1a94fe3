"""Compiling the functions that only other kernels call."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def inner(function: F) -> F:
    """Compile a function into the kernels that call it. It may neither make nor return an array.

    It needs no entry from Python and no counting of references, which would be most of the code to
    compile. Its sums may be reordered, so that they run in SIMD lanes, and it must meet no NaN.
    Called from Python, it is the plain function.
    """
    return register_jitable(
        error_model="numpy",
        fastmath={"nsz", "contract", "reassoc", "nnan"},
        no_cfunc_wrapper=True,
        forceinline=True,
        _nrt=False,
    )(function)
