"""Checking what a method returns, in a run and in the contract suite alike.

In a run, call these inside `blaming`, so that the error names the method.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import take_rows
from astroclust.errors import AstroclustError
from astroclust.field import Field, Positions
from astroclust.method import Detection, Detections, Method, VelocityFit, checked_probability

_Kind = TypeVar("_Kind")
_Membership = TypeVar("_Membership", Detection, VelocityFit)
_ALWAYS = ("score", "z_phot", "z_phot_err", "richness", "center_ra", "center_dec")
_OF_MEMBERS = ("position", "row", "probability", "is_member")
_NEVER_NEGATIVE = ("z_phot", "richness", "sigma_v", "r200_kpc", "m200_msun")


def checked_method(prepared: Any) -> Method:
    if not isinstance(prepared, Method):
        raise AstroclustError("it must return a Method from prepare()")
    radius = prepared.field_radius_arcmin
    if not (isinstance(radius, Real) and radius > 0):
        raise AstroclustError(f"field_radius_arcmin must be a positive number, not {radius!r}")
    return prepared


def checked_provenance(method: Method) -> Mapping[str, Any]:
    provenance = method.provenance()
    if not isinstance(provenance, Mapping):
        raise AstroclustError("it must return a dict from provenance()")
    to_json(provenance)
    return provenance


def checked_values(found: Any, n_positions: int) -> Detections:
    """With every number that the core needs, as floats."""
    detections = _require(found, Detections)
    values = dict.fromkeys(_ALWAYS, np.full(n_positions, np.nan))
    values |= {name: np.asarray(column, float) for name, column in detections.values.items()}
    for name, column in values.items():
        if name not in Detections.names() or column.shape != (n_positions,):
            raise AstroclustError(f"{name!r} is not a number of Detection, one for each position")
    _check_numbers(values)
    return replace(detections, values=values)


def checked_rows(found: Detections, n_positions: int, n_galaxies: int) -> Detections:
    """With members and peaks that point at real positions and galaxies, each once."""
    members = _columns(
        "members", found.members, _OF_MEMBERS, ("center_probability", "red_probability", "peak")
    )
    _check_keys("members", members, {"position": n_positions, "row": n_galaxies})
    if not ((members["is_member"] == 0) | (members["is_member"] == 1)).all():
        raise AstroclustError("is_member must be true or false")
    if (np.diff(members["position"]) < 0).any():
        order = np.argsort(members["position"], kind="stable")
        members = take_rows(members, order)
    peaks = found.peaks
    if peaks is not None:
        peaks = _columns("peaks", peaks, ("position", "peak"), (*_ALWAYS, "richness_err"))
        _check_keys("peaks", peaks, {"position": n_positions})
        _check_numbers(peaks)
    if found.details is not None and len(found.details) != n_positions:
        raise AstroclustError("details must have one entry for each position")
    if found.curves is not None:
        z, curves = found.curves
        if len(z) < 2 or np.shape(curves) != (n_positions, len(z)) or not (np.diff(z) > 0).all():
            raise AstroclustError("curves must be rising redshifts, and a row for each position")
    return replace(found, members=members, peaks=peaks)


def checked_search(found: Any) -> tuple[Positions, Detections] | None:
    if found is None:
        return None
    if not (isinstance(found, tuple) and len(found) == 2):
        raise AstroclustError("it must return Positions and Detections, or None, from search()")
    given = _require(found[0], Positions)
    places = _columns("positions", vars(given), vars(given))
    if not (np.isfinite(places["ra"]) & (np.abs(places["dec"]) <= 90)).all():
        raise AstroclustError("it gave a position that is not on the sky")
    detections = checked_values(found[1], len(given))
    if np.isnan(detections.values["score"]).any():
        raise AstroclustError("each cluster of a search needs a score")
    return (Positions(**places), detections) if len(given) else None


def checked_fit(found: Any, field: Field) -> VelocityFit:
    return _checked_membership(found, VelocityFit, field)


def checked_detection(found: Any, field: Field) -> Detection:
    return _checked_membership(found, Detection, field)


def _checked_membership(found: Any, kind: type[_Membership], field: Field) -> _Membership:
    result = _require(found, kind)
    checked_probability(result.probability, field)
    if result.members.shape != (len(field),):
        raise AstroclustError(f"is_member must have a value for each of the {len(field)} galaxies")
    _check_numbers({name: np.array(float(value)) for name, value in result.numbers().items()})
    return result


def _require(value: Any, kind: type[_Kind]) -> _Kind:
    if not isinstance(value, kind):
        raise AstroclustError(f"it gave {type(value).__name__} in place of {kind.__name__}")
    return value


def _check_numbers(values: Mapping[str, np.ndarray]) -> None:
    for name, column in values.items():
        if np.isinf(column).any():
            raise AstroclustError(f"it gave an infinite {name}; unknown is NaN")
        if (name in _NEVER_NEGATIVE or name.endswith("_err")) and (column < 0).any():
            raise AstroclustError(f"it gave a negative {name}; unknown is NaN")
    if (np.abs(values.get("center_dec", 0)) > 90).any():
        raise AstroclustError("it gave a centre that is not on the sky; unknown is NaN")


def _columns(
    what: str, table: Mapping[str, Any], needed: Collection[str], optional: Collection[str] = ()
) -> dict[str, np.ndarray]:
    if not set(needed) <= set(table) <= {*needed, *optional}:
        others = f", and may have {', '.join(optional)}" if optional else ""
        raise AstroclustError(f"{what} must have the columns {', '.join(needed)}{others}")
    columns = {name: np.asarray(values) for name, values in table.items()}
    shapes = {values.shape for values in columns.values()}
    numeric = all(values.dtype.kind in "biuf" for values in columns.values())
    if not numeric or len(shapes) > 1 or len(shapes.pop()) != 1:
        raise AstroclustError(f"the columns of {what} must be numbers, and of one length")
    return columns


def _check_keys(what: str, columns: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
    indices, sizes = dict(columns), dict(sizes)
    if "peak" in columns:
        indices["peak"], sizes["peak"] = columns["peak"] - 1, int(columns["peak"].max(initial=1))
    try:
        keys = np.ravel_multi_index([indices[name] for name in sizes], list(sizes.values()))
    except (TypeError, ValueError):
        raise AstroclustError(
            f"the {' and '.join(sizes)} of {what} must be whole numbers, and in range"
        ) from None
    if not np.diff(np.sort(keys)).all():
        raise AstroclustError(f"two of its {what} have the same {' and '.join(sizes)}")
