"""Matching a table to its producer's record: the columns to read, and the rows to leave out."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files import aliases
from astroclust.ingest.files.aliases import MASS, Kind
from astroclust.ingest.files.cells import NamedColumns, keys_of
from astroclust.ingest.files.choices import Choice, base_name, error_name, option
from astroclust.ingest.files.quantities import conversion, holds_counts, known_values
from astroclust.ingest.files.raw import RawColumn, RawTable
from astroclust.ingest.producers import PRODUCERS, Producer, Rows, Source
from astroclust.ingest.producers.imaging import SDSS, SDSS_WARNINGS
from astroclust.ingest.producers.records import PHOTOMETRIC_WORDS, false
from astroclust.ingest.producers.spectroscopy import DOUBTFUL_REDSHIFTS, STARS

#: The share of a list's names that must be one producer's.
_NEARLY_ALL = 0.9
#: Our unit, and the range in which the median of any real list lies.
_USUAL = {
    "flux": ("erg/(s cm2)", 1e-19, 1e-6),
    "luminosity": ("erg/s", 1e38, 1e48),
    MASS: ("Msun", 1e12, 1e16),
    "cz": ("km/s", 0, np.inf),
}
#: For each such column, the end of the note "Rows skipped for ...".
SCREENS = {
    "type": "being stars, or not single galaxies",
    "primary": "not being primary",
    "quality": "being masked or flagged",
    "z_warning": "a redshift warning",
    "z_kind": "a redshift that is not spectroscopic",
    "cameras": "being observed by other cameras",
}
#: Those that speak of the redshift alone. A galaxy with magnitudes only loses that.
OF_REDSHIFT = ("z_warning", "z_kind")

_TYPE = "spectype class type morphtype objecttype otype"
#: For tables whose producer is unknown, or does not describe the column.
_GENERAL = {
    # The last codes are NED's and SIMBAD's for stars, and for systems of galaxies.
    "type": (Rows(_TYPE, r"(?i)^(star|psf|dup|\*|GClstr|GGroup|GPair|GTrpl|ClG|GrG|CGG|SCG)$"),),
    "primary": (false("brickprimary"),),
    "quality": (),
    "z_warning": (Rows("zwarning zwarn", bits=SDSS_WARNINGS),),
    "z_kind": (
        Rows(f"{aliases.REDSHIFT_KIND} zflag redshiftflag zsource", PHOTOMETRIC_WORDS),
        # NED's codes, in a table that has lost the columns by which NED is recognised.
        Rows("redshiftflag zflag", r"^[PMI](UN|SE|ML|ST|MU|CO|LU|MF|LE|TO)"),
    ),
}
#: A column that rates redshifts. One whose best rating is 4 to 6 follows 2dF's scale.
_RATINGS = "zquality redshiftquality quality zqual qualityflag zq qz qf qflag q zflag zconf"
#: SDSS's codes of an unknown object, a galaxy and a star. Any other number shows Hubble types.
_SDSS_TYPES = (0, 3, 6)


class Matching:
    """The choices made so far, and the columns that are still free."""

    def __init__(self, table: RawTable, kind: Kind) -> None:
        self.table, self.kind = table, kind
        self.named = NamedColumns(table)
        self.by_key = dict(self.named.scalars)
        self.producer: Producer | None = None
        #: None marks a column that is absent by the user's word, or is not needed.
        self.chosen: dict[str, Choice | None] = {}

    @property
    def found(self) -> dict[str, Choice]:
        return {ours: choice for ours, choice in self.chosen.items() if choice}

    @property
    def has_bare_bands(self) -> bool:
        return sum(band in self.by_key for band in "gri") >= 2

    def refusal(self, problem: str, fix: str) -> AstroclustError:
        return AstroclustError(f"{self.table.name} {problem}. {fix}.")

    def unused(self, keys: Iterable[str]) -> list[RawColumn]:
        """The columns of these names that are not yet spoken for."""
        named = [column for key in dict.fromkeys(keys) for column in self.by_key.get(key, ())]
        used = {c.index for choice in self.found.values() for c in choice.columns} if named else ()
        return [column for column in dict.fromkeys(named) if column.index not in used]

    def take(self, ours: str, keys: Iterable[str]) -> None:
        """Choose for `ours` the one unused column among `keys`, unless it is settled already."""
        if ours in self.chosen or not (columns := self.unused(keys)):
            return
        name = base_name(ours)
        if len(columns) > 1 and name in aliases.REDSHIFTS:
            columns = [c for c in columns if not holds_counts(self.values(name, c))] or columns
        if len(columns) > 1:
            labels = [column.label for column in columns]
            if len(set(labels)) < len(labels):
                labels = [str(column.index + 1) for column in columns]
            raise self.refusal(
                f"has several columns that could be {name}: {', '.join(c.label for c in columns)}",
                "Choose with " + " or ".join(option(name, label) for label in labels),
            )
        implied = "hours" if re.fullmatch(r"rah(ours?|r)", columns[0].key) else ""
        self.chosen[ours] = Choice((columns[0],), implied_unit=implied)

    def take_first(self, ours: str, names: str) -> None:
        """As `take`, but of several names the earlier wins."""
        for key in keys_of(names):
            self.take(ours, [key])

    def amend(self, ours: str, **fields: object) -> None:
        self.chosen[ours] = replace(self.found[ours], **fields)  # type: ignore[arg-type]

    def values(self, ours: str, column: RawColumn) -> np.ndarray:
        """The first values of a column if it were `ours`, with NaN for those that mean none."""
        return known_values(ours, self.named.sample(column))


def producer_by_columns(named: NamedColumns) -> Producer | None:
    """The first producer whose signature the table's columns bear."""
    spellings = {*named.scalars, *named.vectors}
    spellings |= {column.name.lower() for column in named.table.columns}
    lines = "\n".join(name for name in spellings if len(name) < 100)
    for producer in PRODUCERS.values():
        for signature in producer.signatures:
            if all(re.search(f"(?m)^({part})$", lines) for part in signature.split()):
                return producer
    return None


def producer_by_names(named: NamedColumns) -> Producer | None:
    """The producer that named nearly all of a list's clusters, whose columns may be renamed."""
    if not (column := named.first(" ".join(aliases.RANKS["name"]))):
        return None
    names = named.sample(column)
    for producer in PRODUCERS.values():
        pattern = producer.name_pattern
        if pattern and names.matches(f"^({pattern})").sum() > _NEARLY_ALL * len(names.lines):
            return producer
    return None


def filters_of(producer: Producer, named: NamedColumns) -> tuple[str, ...]:
    """The presets through which the rows were observed, the producer's own first."""
    if not producer.filters:
        return ()
    other, tests = producer.other_filters or ("", ())
    if not (columns := sorted({column.index for column in named.needed_by(tests)})):
        return (producer.filters,)
    found = {x for p in named.table.pieces(columns) for x in np.unique(named.passing(tests, p))}
    return tuple(other if is_other else producer.filters for is_other in sorted(found))


def other_cameras(producer: Producer, named: NamedColumns, preset: str) -> Choice:
    """The screen that leaves out the rows which were not observed through a preset."""
    other, tests = producer.other_filters or ("", ())
    columns = tuple(dict.fromkeys(named.needed_by(tests)))
    if preset == other:
        tests = (Rows(columns[0].key, "^", unless=tests),)
    return Choice(columns, unless=tests)


def take_sources(matching: Matching, ours: str, *, with_units: bool) -> None:
    """Choose the producer's sources of `ours`, or describe the one that the user chose.

    `with_units` is false where only the rows' names tell the producer, which proves no unit.
    """
    sources = matching.producer.sources.get(ours, ()) if matching.producer else ()
    if ours in matching.chosen:
        for source in sources:
            given = matching.found.get(ours)
            if given and given.columns[0].key in keys_of(source.names):
                _describe(matching, ours, ours, source, with_units=with_units)
        return
    # A column under our own name was made by the user, who knows best.
    own = ours.replace("_", "")
    if own in matching.by_key and not any(own in keys_of(source.names) for source in sources):
        return
    count = 0
    for source in sources:
        if source.beside and not matching.named.first(source.beside):
            continue
        name = f"{ours} {count + 1}" if count else ours
        for key in keys_of(source.names):
            is_band = key == "z" and matching.has_bare_bands
            matching.take(name, [] if is_band else [key])
        if name in matching.found:
            count += 1
            _describe(matching, ours, name, source, with_units=with_units)
            # Fluxes in two apertures cannot stand in for each other.
            if source.band_kev:
                return


def _describe(
    matching: Matching, ours: str, name: str, source: Source, *, with_units: bool
) -> None:
    def possible(tests: object) -> object:
        return matching.named.possible(tests) if isinstance(tests, tuple) else tests

    matching.amend(
        name,
        unless=possible(source.unless),
        spectroscopic=possible(source.spectroscopic),
        photometric=possible(source.photometric),
        band_kev=source.band_kev,
    )
    if ours == MASS:
        # The error is the mean of the two sides.
        sides = tuple(matching.unused(keys_of(source.errors)))
        matching.chosen.setdefault(error_name(name), Choice(sides) if sides else None)
    elif ours != "z_spec" or matching.found[name].columns[0].key != "zspec":
        matching.take_first(error_name(name), source.errors)
    choice = matching.found[name]
    if not source.unit or not with_units or choice.given_unit:
        return
    if ours not in _USUAL:
        matching.amend(name, implied_unit=source.unit)
        return
    as_stated, as_recorded = (
        is_usual(matching, ours, choice, u) for u in (choice.unit, source.unit)
    )
    if as_recorded and not as_stated:
        for each in {name, error_name(name)} & matching.found.keys():
            matching.amend(each, given_unit=source.unit)


def is_usual(matching: Matching, ours: str, choice: Choice, unit: str) -> bool:
    """Whether, in this unit, the column's first values are of a size that `ours` can have."""
    target, low, high = _USUAL[ours]
    if (factor := conversion(unit, target)) is None:
        return False
    values = matching.values(ours, choice.columns[0])
    values = np.abs(values[np.isfinite(values)])
    return not len(values) or bool(low <= factor * np.median(values) <= high)


def match_screens(matching: Matching) -> None:
    """Choose the tests of each screen: the producer's, or else the general ones."""
    named, producer, chosen = matching.named, matching.producer, matching.chosen
    for ours in aliases.NAMES[matching.kind]:
        if ours not in SCREENS or chosen.get(ours, True) is None:
            continue
        given = chosen.get(ours)
        if ours in OF_REDSHIFT and not given and not {"z_spec", "cz"} & set(matching.found):
            continue
        tests = named.possible(producer.screens.get(ours, ()) if producer else ())
        flags = named.possible({"type": STARS, "z_warning": DOUBTFUL_REDSHIFTS}.get(ours, ()))
        if given:
            key = given.columns[0].key
            tests = tuple(test for test in tests + flags if key in keys_of(test.column))
            general = _GENERAL[ours] or (Rows("", bits=-1),)
            tests = tuple(replace(test, column=key) for test in tests or general)
        else:
            tests = (tests or named.possible(_GENERAL[ours])) + flags
        tests += _by_values(matching, ours, tests)
        if tests:
            columns = dict.fromkeys(filter(None, (named.first(test.column) for test in tests)))
            chosen[ours] = Choice(tuple(columns), by_user=bool(given), unless=tests)


def _by_values(matching: Matching, ours: str, tests: tuple[Rows, ...]) -> tuple[Rows, ...]:
    """Tests that the table's values call for."""
    named, spec = matching.named, matching.found.get("z_spec")
    may_be_sdss = matching.producer is SDSS or (not matching.producer and named.first("objid"))
    if ours == "type" and may_be_sdss and tests and (column := named.first(tests[0].column)):
        types = named.sample(column).numbers_where_possible()[0]
        if np.isin(types[np.isfinite(types)], _SDSS_TYPES).all():
            return (Rows(column.key, at_least=_SDSS_TYPES[-1], at_most=_SDSS_TYPES[-1]),)
    if ours == "z_warning" and not tests and (column := named.first(_RATINGS)):
        ratings = named.sample(column).numbers_where_possible()[0]
        ratings = ratings[np.isfinite(ratings)]
        if holds_counts(ratings) and 4 <= ratings.max() <= 6:
            return (Rows(column.key, at_most=2), Rows(column.key, at_least=6))
        if len(np.unique(ratings)) > 1:
            matching.table.notes.remark(
                f"{column.label} may rate the redshifts, on a scale that is not known. None is "
                "left out for it, so take any doubtful ones out of the file"
            )
    if ours == "z_kind" and spec and (key := spec.columns[0].key) in ("z", "redshift"):
        # A "best" redshift is a copy of the photo-z wherever there is no spectrum.
        found = named.possible([Rows(key, minus=aliases.PHOTOMETRIC, at_least=0, at_most=0)])
        if (column := named.first("type")) and named.sample(column).matches(
            PHOTOMETRIC_WORDS
        ).any():
            found += (Rows("type", PHOTOMETRIC_WORDS),)
        return found
    return ()
