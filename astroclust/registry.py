"""Finding methods among the installed packages, and setting their parameters."""

import dataclasses
import inspect
import math
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points, version
from typing import TYPE_CHECKING, Any, Literal

from astroclust.errors import AstroclustError, UsageError
from astroclust.method import Method

if TYPE_CHECKING:
    from astropy.table import Table

GROUP = "astroclust.methods"
LIBRARIES = ("astroclust", "numpy", "scipy", "numba", "astropy")
#: The classes of the instances that this process was given, so that a run's method is found again.
_NOT_INSTALLED: dict[str, type[Method]] = {}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=GROUP), key=lambda e: e.name)}


def load_method(name: str) -> type[Method]:
    """The class of an installed method. No other plugin is imported."""
    installed = _installed()
    if name in _NOT_INSTALLED.keys() - installed:
        return _NOT_INSTALLED[name]
    if name not in installed:
        raise UsageError(f"There is no method {name!r}; installed are {', '.join(installed)}.")
    try:
        loaded = installed[name].load()
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise AstroclustError(f"The method {name!r} failed to load: {cause}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Method)):
        raise AstroclustError(f"The method {name!r} is not a subclass of astroclust.Method.")
    return loaded


def parameter_fields(method: Method | type[Method]) -> list[dataclasses.Field[Any]]:
    fields: Any = dataclasses.fields(method) if dataclasses.is_dataclass(method) else ()
    return [field for field in fields if field.init and not field.name.startswith("_")]


def type_of(kind: type[Method], field: dataclasses.Field[Any]) -> Any:
    # Resolving every hint would fail on a private field whose type is imported only for checkers.
    return typing.get_type_hints(kind)[field.name] if isinstance(field.type, str) else field.type


def parameters_of(method: Method) -> dict[str, Any]:
    return {field.name: getattr(method, field.name) for field in parameter_fields(method)}


def make_method(
    method: str | Method, parameters: Mapping[str, Any] | None, command: str
) -> tuple[str, Method]:
    """The name and an instance of a method. Parameters given as text are converted."""
    if isinstance(method, str):
        name, kind, values = method, load_method(method), {}
    else:
        kind, values = type(method), parameters_of(method)
        target = f"{kind.__module__}:{kind.__qualname__}"
        name = next((e.name for e in _installed().values() if e.value == target), kind.__name__)
        _NOT_INSTALLED[name] = kind
    if command not in kind.commands:
        *others, last = kind.commands or ("no command",)
        served = f"{', '.join(others)} and {last}" if others else last
        raise UsageError(f"The method {name!r} works in {served} only.")
    known = {field.name: field for field in parameter_fields(kind)}
    with blaming(name):
        for key, value in (parameters or {}).items():
            if key not in known:
                raise UsageError(
                    f"The method {name!r} has no parameter {key!r}; "
                    f"it has {', '.join(known) or 'none'}."
                )
            hint = type_of(kind, known[key])
            values[key] = _convert(key, value, hint) if isinstance(value, str) else value
        return name, kind(**values)


def _convert(key: str, text: str, hint: Any) -> Any:
    options = typing.get_args(hint)
    if typing.get_origin(hint) is Literal:
        choices = {str(option): option for option in options}
        if text not in choices:
            raise UsageError(f"{key} must be one of {', '.join(choices)}, not {text!r}.")
        return choices[text]
    if type(None) in options:
        return None if text.lower() == "none" else _convert(key, text, options[0])
    try:
        value = _BOOLEANS[text.lower()] if hint is bool else hint(text)
    except (KeyError, ValueError, TypeError):
        value = math.nan
    if isinstance(value, float) and math.isnan(value):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(hint, hint)
        raise UsageError(f"{key} must be {wanted}, not {text!r}.")
    return value


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever a method raises into an error that names it."""
    try:
        yield
    except UsageError:
        raise
    except AstroclustError as error:
        raise AstroclustError(f"The method {name!r} stopped: {error}") from error
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise AstroclustError(f"The method {name!r} failed: {cause}") from error


def package_of(name: str) -> dict[str, str]:
    """The distribution that provides a method, and its version."""
    entry = _installed().get(name)
    return {entry.dist.name: entry.dist.version} if entry and entry.dist else {}


@cache
def library_versions() -> dict[str, str]:
    """Of the libraries that shape results, and of every package that provides a method."""
    plugins = {e.dist.name: e.dist.version for e in entry_points(group=GROUP) if e.dist}
    return plugins | {name: version(name) for name in LIBRARIES}


def methods() -> "Table":
    """The installed methods. One that fails to load is listed with its error."""
    from astropy.table import Table

    rows = []
    for name in _installed():
        row = {"name": name, "package": "".join(package_of(name))}
        try:
            kind = load_method(name)
            with blaming(name):
                defaults = parameters_of(kind())
            row |= {
                "commands": " ".join(kind.commands),
                "summary": (inspect.getdoc(kind) or "").partition("\n")[0],
                "parameters": " ".join(f"{key}={value}" for key, value in defaults.items()),
                "error": "",
            }
        except AstroclustError as error:
            row |= {"commands": "", "summary": "", "parameters": "", "error": str(error)}
        rows.append(row)
    return Table(rows)
