"""Defaults that the Python API and the CLI share. Importing this costs nothing."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

VIRGO_METHOD = "phase-space"
CLUSTER_METHOD = "matched-filter"
N_RANDOMS = 10_000
#: Random positions keep this far from a candidate that the sky was cut out round.
CLEARANCE_ARCMIN = 2.0
MAX_P_FALSE = 0.05
H0 = 70.0
OMEGA_M = 0.3


def with_options(
    shared: Callable[..., Any], *, without: Collection[str] = ()
) -> Callable[[_Function], _Function]:
    """Show the parameters of `shared` in place of a function's `**options`, to help() and typer."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [
            parameter
            for name, parameter in inspect.signature(shared).parameters.items()
            if name not in signature.parameters and name not in without
        ]
        vars(function)["__signature__"] = signature.replace(parameters=own + added)
        return function

    return decorate
