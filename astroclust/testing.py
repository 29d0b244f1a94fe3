"""The contract that every method must keep, as checks for its author to run.

    from astroclust.testing import check_method, method_checks

    def test_contract():
        check_method(MyMethod())

    @pytest.mark.parametrize("check", method_checks(MyMethod()), ids=str)
    def test_each_clause(check):
        check()

The checks run on small simulated fields, and fail with `AssertionError`.
"""

import dataclasses
import json
import pickle
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import ReadColumns, take_rows
from astroclust.engine import plugin_output
from astroclust.engine.training import checked_trained
from astroclust.errors import AstroclustError
from astroclust.field import Field, Positions, Tile
from astroclust.method import (
    Detection,
    KnownRedshifts,
    Method,
    Owns,
    VelocityFit,
    checked_probability,
)
from astroclust.registry import parameter_fields, type_of
from astroclust.run_kinds import RUN_KINDS
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology
from astroclust.survey import Survey

__all__ = ["Check", "check_method", "example_field", "method_checks"]

# The example cluster: its position in degrees, its redshift, and its velocity as a nearby one.
_RA, _DEC, _Z, _CZ_KM_S = 150.0, 2.0, 0.3, 7000.0
_SETTABLE = (float, int, bool, str)


@dataclass(frozen=True)
class Check:
    """One clause of the contract, for one method. Call it to run it."""

    name: str
    run: Callable[[], None]

    def __str__(self) -> str:
        return self.name

    def __call__(self) -> None:
        try:
            self.run()
        except AssertionError as error:
            raise AssertionError(f"{self.name}: {error}") from error
        except Exception as error:
            raise AssertionError(f"{self.name}: {type(error).__name__}: {error}") from error


def method_checks(method: Method) -> list[Check]:
    """Every check that applies to a method, for the commands that it says it serves."""
    if not isinstance(method, Method):
        raise TypeError("Pass an instance of a subclass of astroclust.Method, like MyMethod().")

    def bound(clause: Callable[..., None], *command: str) -> Check:
        name = "-".join([*command, clause.__name__.lstrip("_")])
        return Check(name, lambda: clause(method, *command))

    checks = [bound(_declaration), bound(_parameters)]
    for command in ("cluster", "virgo"):
        clauses = _CLAUSES if command in method.commands else (_clean_refusal,)
        checks += [bound(clause, command) for clause in clauses]
    if "cluster" in method.commands:
        checks.append(bound(_many_positions))
    if "search" in method.commands:
        checks += [bound(_search_repeatable), bound(_search_ownership)]
    if "train" in method.commands:
        checks += [bound(_train_repeatable), bound(_train_on_nothing)]
    return checks


def check_method(method: Method) -> None:
    """Run every check, and raise one `AssertionError` that lists all the failures."""
    failures = []
    for check in method_checks(method):
        try:
            check()
        except AssertionError as error:
            failures.append(error)
    if failures:
        listed = "".join(f"\n- {failure}" for failure in failures)
        message = f"{type(method).__name__} breaks the contract of a method:{listed}"
        raise AssertionError(message) from failures[0]


def example_field(command: str = "cluster", *, seed: int = 0) -> Field:
    """A simulated cluster and its background, as `cluster` or `virgo` would give it.

    The cluster is at z = 0.3, or cz = 7000 km/s. Its members are the rows below 60 of the
    columns: `field.rows < 60`.
    """
    return _field(_galaxies(command, seed=seed), command)


def _galaxies(command: str, *, ra: float = _RA, seed: int = 0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    n = 600 if command == "virgo" else 2000
    member = np.arange(n) < 60
    core, half_side = (25, 300) if command == "virgo" else (0.6, 14)
    east, north = np.where(
        member, rng.normal(0, core, (2, n)), rng.uniform(-half_side, half_side, (2, n))
    )
    columns = dict(zip(("ra", "dec"), geometry.from_plane(east, north, ra, _DEC), strict=True))
    if command == "virgo":
        cz = np.where(member, rng.normal(_CZ_KM_S, 600, n), rng.uniform(500, 30_000, n))
        return columns | {"cz": cz, "cz_err": np.full(n, 30.0), "mag_r": rng.uniform(12, 17, n)}
    mag_i = np.where(member, rng.uniform(17.5, 21, n), 22.5 - rng.exponential(1.0, n))
    colours = {
        "u": (4.0, 2.2),
        "g": (2.05, 1.3),
        "r": (0.55, 0.45),
        "i": (0, 0),
        "z": (-0.35, -0.25),
    }
    for band, (red, blue) in colours.items():
        scatter = rng.normal(size=n)
        colour = np.where(member, red * (1 + 0.03 * scatter), blue * (1 + 0.4 * scatter))
        columns[f"mag_{band}"] = mag_i + colour
        columns[f"mag_{band}_err"] = np.minimum(0.01 + 10 ** (0.4 * (mag_i + colour - 25.5)), 1)
    columns["z_phot"] = np.where(member, rng.normal(_Z, 0.02, n), rng.uniform(0.05, 0.95, n))
    return columns | {"z_phot_err": rng.uniform(0.015, 0.05, n), "mag_total": mag_i}


def _field(columns: ReadColumns, command: str, *, ra: float = _RA) -> Field:
    if command == "virgo":
        return Field(columns, ra=ra, dec=_DEC, cz_km_s=_CZ_KM_S)
    return Field(columns, ra=ra, dec=_DEC)


def _require(condition: object, complaint: str) -> None:
    # Unlike `assert`, this holds under `python -O`.
    if not condition:
        raise AssertionError(complaint)


def _prepared(method: Method, command: str) -> Method:
    survey = Survey.from_columns(_galaxies(command), name="sdss")
    ready = plugin_output.checked_method(method.prepare(survey))
    plugin_output.checked_provenance(ready)
    return ready


def _measure(ready: Method, field: Field, command: str) -> Detection | VelocityFit:
    if RUN_KINDS[command].uses_velocities:
        return plugin_output.checked_fit(ready.fit_velocities(field), field)
    return plugin_output.checked_detection(ready.detect(field), field)


def _outcome(ready: Method, columns: ReadColumns, command: str, *, ra: float = _RA) -> ReadColumns:
    """All that a method says of a field, checked, with galaxies in the order of the columns."""
    field = _field(columns, command, ra=ra)
    if command == "cluster":
        near = field.separation_arcmin <= ready.field_radius_arcmin
        if not near.any():
            return {}
        field = _field(take_rows(columns, np.sort(field.rows[near])), command, ra=ra)
    found = _measure(ready, field, command)
    numbers = {name: np.array(float(value)) for name, value in found.numbers().items()}
    _require(not (found.center_ra < 0 or found.center_ra >= 360), "it must give RA in [0, 360)")
    json.dumps(dict(found.details))
    back = np.argsort(field.rows)
    return numbers | {
        "center_ra": (numbers["center_ra"] - ra + 180) % 360 - 180,
        "membership": checked_probability(ready.membership(field), field)[back],
        "probability": np.asarray(found.probability, float)[back],
        "is_member": found.members[back],
    }


def _require_same(
    first: ReadColumns, second: ReadColumns, when: str, tolerance: float = 1e-6
) -> None:
    for name, values in first.items():
        same = np.shape(values) == np.shape(second[name]) and np.allclose(
            values, second[name], rtol=tolerance, atol=tolerance, equal_nan=True
        )
        _require(same, f"{name} changes {when}")


def _declaration(method: Method) -> None:
    kind = type(method)
    options = vars(kind).get("__dataclass_params__")
    _require(options and options.frozen, "the class needs @dataclass(frozen=True)")
    # A dataclass without a docstring is given its signature as one.
    summary = (kind.__doc__ or "").strip()
    _require(summary and not summary.startswith(f"{kind.__name__}("), "it needs a docstring")
    _require(
        RUN_KINDS.keys() & set(method.commands), f"commands must hold {' or '.join(RUN_KINDS)}"
    )


def _parameters(method: typing.Any) -> None:
    for parameter in parameter_fields(method):
        name, hint = parameter.name, type_of(type(method), parameter)
        _require(parameter.default is not dataclasses.MISSING, f"{name} needs a default")
        if typing.get_args(hint)[1:] == (type(None),):
            hint = typing.get_args(hint)[0]
            if parameter.default is None and hint in _SETTABLE:
                continue
        if typing.get_origin(hint) is typing.Literal:
            choices = typing.get_args(hint)
            _require(all(isinstance(c, str) for c in choices), f"{name} must choose among strings")
            fits = parameter.default in choices
        else:
            _require(hint in _SETTABLE, f"{name} must be a float, int, bool, str or Literal")
            fits = isinstance(parameter.default, (int, float) if hint is float else hint)
        _require(fits, f"the default of {name} is not of its type")
    dataclasses.replace(method)


def _clean_refusal(method: Method, command: str) -> None:
    try:
        _measure(_prepared(method, command), example_field(command), command)
    except AstroclustError:
        return


def _shapes_and_ranges(method: Method, command: str) -> None:
    _outcome(_prepared(method, command), _galaxies(command), command)


def _deterministic(method: Method, command: str) -> None:
    ready, columns = _prepared(method, command), _galaxies(command)
    first = _outcome(ready, columns, command)
    _outcome(ready, _galaxies(command, seed=1), command)
    for again in (ready, _prepared(method, command)):
        _require_same(first, _outcome(again, columns, command), "between calls; use field.seed", 0)


def _picklable(method: Method, command: str) -> None:
    ready, columns = _prepared(method, command), _galaxies(command)
    first = _outcome(ready, columns, command)
    copy = pickle.loads(pickle.dumps(ready))
    _require_same(first, _outcome(copy, columns, command), "in a pickled copy")


def _row_order(method: Method, command: str) -> None:
    ready, columns = _prepared(method, command), _galaxies(command)
    backwards = _outcome(ready, take_rows(columns, np.arange(len(columns["ra"]))[::-1]), command)
    restored = {name: np.flip(values) for name, values in backwards.items()}
    _require_same(_outcome(ready, columns, command), restored, "with the order of the rows")


def _tiny_fields(method: Method, command: str) -> None:
    ready, columns = _prepared(method, command), _galaxies(command)
    nearest = _field(columns, command).rows
    for rows in (nearest[:1], nearest[:2], nearest[:3], nearest[:5], nearest[[0] * 8]):
        _outcome(ready, take_rows(columns, rows), command)


def _with_gaps(columns: ReadColumns) -> Iterator[Mapping[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    optional = [name for name in columns if name not in ("ra", "dec", "cz")]
    for share in (0.1, 1.0):
        gaps = rng.random((len(optional), len(columns["ra"]))) < share
        yield dict(columns) | {
            name: np.where(gap, np.nan, columns[name])
            for name, gap in zip(optional, gaps, strict=True)
        }


def _unknown_values(method: Method, command: str) -> None:
    ready = _prepared(method, command)
    for columns in _with_gaps(_galaxies(command)):
        _outcome(ready, columns, command)


def _across_ra_zero(method: Method, command: str) -> None:
    ready = _prepared(method, command)
    elsewhere = _outcome(ready, _galaxies(command), command)
    for ra in (0.001, 359.999):
        on_seam = _outcome(ready, _galaxies(command, ra=ra), command, ra=ra)
        _require_same(elsewhere, on_seam, "when the field lies across RA 0", 1e-4)


def _many_positions(method: Method) -> None:
    ready = _prepared(method, "cluster")
    tile = Tile(_galaxies("cluster"), _RA, _DEC, Cosmology())
    # The cluster, two places beside it, and one with no galaxies.
    ra, dec = geometry.from_plane([0, 3, 0, -2], [0, 1, 600, -3], _RA, _DEC)
    positions = Positions(ra, dec, np.full(4, np.nan))
    together = ready.detect_many(tile, positions)
    plugin_output.checked_rows(
        plugin_output.checked_values(together, len(positions)), len(positions), len(tile)
    )
    _require(np.all(np.diff(together.members["position"]) >= 0), "members must rise by position")
    if ready.uses_whole_tile:
        for index in range(len(positions)):
            alone = ready.detect_many(tile, positions[index : index + 1]).values
            _require_same(
                alone, take_rows(together.values, np.array([index])), "with other positions"
            )
        return
    one_by_one = Method.detect_many(ready, tile, positions)
    members = [
        take_rows(found.members, np.lexsort((found.members["row"], found.members["position"])))
        for found in (one_by_one, together)
    ]
    when = "between detect and detect_many"
    _require_same(one_by_one.values, together.values, when)
    _require_same(members[0], members[1], when)


def _searched(ready: Method, owns: Owns) -> ReadColumns:
    """The positions and numbers that a search of the example tile gives, checked."""
    tile = Tile(_galaxies("cluster"), _RA, _DEC, Cosmology())
    found = plugin_output.checked_search(ready.search(tile, owns))
    if found is None:
        return {"ra": np.empty(0), "dec": np.empty(0)}
    positions, detections = found
    plugin_output.checked_rows(detections, len(positions), len(tile))
    return {"ra": positions.ra, "dec": positions.dec, **detections.values}


def _everywhere(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    return np.ones(len(ra), bool)


def _search_repeatable(method: Method) -> None:
    ready = _prepared(method, "cluster")
    first = _searched(ready, _everywhere)
    again = _searched(pickle.loads(pickle.dumps(ready)), _everywhere)
    _require_same(first, again, "between searches; use tile.seed")


def _search_ownership(method: Method) -> None:
    ready = _prepared(method, "cluster")
    south = _searched(ready, lambda ra, dec: dec < _DEC)["dec"]
    north = _searched(ready, lambda ra, dec: dec >= _DEC)["dec"]
    _require((south < _DEC).all() and (north >= _DEC).all(), "it must report only what it owns")
    _require_same(
        {"the list": np.sort(_searched(ready, _everywhere)["dec"])},
        {"the list": np.sort(np.append(south, north))},
        "when two tiles share the sky",
    )


def _trained(method: Method, n_known: int) -> Mapping[str, typing.Any] | None:
    """The model as it comes back from the catalog, having run; None after a clean refusal.

    The example cluster is known `n_known` times, 0 or 1.
    """
    columns = _galaxies("cluster")
    survey, tile = Survey.from_columns(columns, name="sdss"), Tile(columns, _RA, _DEC, Cosmology())
    positions = Positions(*np.tile([[_RA], [_DEC], [np.nan]], n_known))

    def measure(ready: Method, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        found = plugin_output.checked_values(ready.detect_many(tile, positions), n_known)
        return {**found.values, "has_data": np.ones(n_known, bool)}

    known = KnownRedshifts(
        positions=positions,
        z=np.full(n_known, _Z),
        is_candidate=np.ones(n_known, bool),
        is_cluster=np.ones(n_known, bool),
        tiles=lambda _: iter([(tile, np.arange(n_known))] if n_known else []),
        measure=measure,
    )
    try:
        trained = method.train(survey, known)
    except AstroclustError:
        return None
    model: Mapping[str, typing.Any] = json.loads(to_json(checked_trained(trained).model))
    _outcome(method.prepare(dataclasses.replace(survey, trained_model=model)), columns, "cluster")
    return model


def _train_repeatable(method: Method) -> None:
    _require(_trained(method, 1) == _trained(method, 1), "the model changes between calls")


def _train_on_nothing(method: Method) -> None:
    _trained(method, 0)


_CLAUSES = (
    _shapes_and_ranges,
    _deterministic,
    _picklable,
    _row_order,
    _tiny_fields,
    _unknown_values,
    _across_ra_zero,
)
