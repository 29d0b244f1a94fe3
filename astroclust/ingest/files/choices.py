"""Which of a file's columns give one of ours, and the `--column` option that says so."""

import difflib
import re
import shlex
from dataclasses import asdict, dataclass, replace
from typing import Any

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files.raw import RawColumn, RawTable
from astroclust.ingest.producers import Rows

#: For each of our columns, the fields of its `Choice`, in a form that JSON can hold.
StoredMapping = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Choice:
    """The source of one of our columns."""

    #: One column, or the parts of a sexagesimal angle.
    columns: tuple[RawColumn, ...]
    #: The place in a vector column, from 0.
    element: int | None = None
    #: The unit that the user gave, which overrides the file's.
    given_unit: str = ""
    #: The unit that the column's name implies.
    implied_unit: str = ""
    by_user: bool = False
    dereddened: bool = False
    #: As in a producer's `Source`. For a screen, `unless` holds the rows that it leaves out.
    unless: tuple[Rows, ...] = ()
    spectroscopic: tuple[Rows, ...] | bool = ()
    photometric: tuple[Rows, ...] | bool = ()
    band_kev: tuple[float, float] | None = None
    #: A column that is added to the values, if the table has it.
    plus: str = ""

    @property
    def tests(self) -> list[Rows]:
        """All the tests of rows that reading this needs."""
        groups = (self.unless, self.spectroscopic, self.photometric, (Rows(self.plus),))
        return [test for group in groups if isinstance(group, tuple) for test in group]

    @property
    def theirs(self) -> str:
        element = "" if self.element is None else f"[{self.element}]"
        return ",".join(column.label for column in self.columns) + element

    @property
    def unit(self) -> str:
        in_name = "arcmin" if self.columns[0].key.endswith("arcmin") else ""
        return self.given_unit or self.columns[0].unit or self.implied_unit or in_name


def base_name(name: str) -> str:
    """Our column that a choice fills. Its fall-backs are named as in `z_spec 2`."""
    return name.partition(" ")[0]


def error_name(name: str) -> str:
    """The name of the choice that is the error of this one."""
    return name.replace(base_name(name), base_name(name) + "_err", 1)


def option(ours: str, theirs: str) -> str:
    """The option as it must be typed in a shell."""
    return "--column " + shlex.quote(f"{ours}={theirs}")


def listing(table: RawTable) -> str:
    """The names of the first 40 columns, for an error message."""
    labels = [column.label[:40] for column in table.columns]
    return ", ".join(labels[:40]) + (f" and {len(labels) - 40} more" if len(labels) > 40 else "")


def _named(table: RawTable, text: str) -> list[RawColumn]:
    text = text.strip()
    number = re.fullmatch(r"#?([0-9]{1,6})", text)
    return (
        [column for column in table.columns if column.label == text]
        or [column for column in table.columns if column.label.lower() == text.lower()]
        or [column for column in table.columns if number and column.index + 1 == int(number[1])]
    )


def parse_choice(table: RawTable, ours: str, text: str) -> Choice | None:
    """Read `NAME`, `3`, `A,B,C` or `NAME[1]`, each with an optional `:unit`; None for `none`."""

    def wrong(problem: str) -> UsageError:
        return UsageError(f"{option(ours, text)}: {problem}")

    def find(label: str) -> RawColumn:
        found = _named(table, label)
        if len(found) > 1:
            numbers = " or ".join(str(column.index + 1) for column in found)
            raise wrong(f"{table.name} has several such columns. Give its number: {numbers}.")
        if not found:
            close = difflib.get_close_matches(label, [column.label for column in table.columns], 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise wrong(f"{table.name} has no column {label!r}.{hint} It has: {listing(table)}.")
        return found[0]

    names, unit, element = text, "", None
    if not _named(table, names):
        if text.strip().lower() in ("", "none", "-"):
            return None
        if ":" in text:
            names, _, unit = text.rpartition(":")
    if not _named(table, names) and (match := re.fullmatch(r"(.+)\[([0-9]{1,6})\]", names)):
        names, element = match[1], int(match[2])
    columns = tuple(map(find, [names] if _named(table, names) else names.split(",")))
    if len(columns) > {"ra": 3, "dec": 4}.get(ours, 1):
        raise wrong("only ra (up to 3) and dec (up to 4, with its sign) take several columns.")
    for column in columns:
        if element is not None and not column.length:
            raise wrong(f"{column.label} is not a vector column.")
        if column.length and (element is None or element >= column.length):
            raise wrong(
                f"{column.label} holds {column.length} values in each row. Name one, from "
                f"{column.label}[0] to {column.label}[{column.length - 1}]."
            )
    return Choice(columns, element, given_unit=unit.strip(), by_user=True)


def store_choices(choices: dict[str, Choice]) -> StoredMapping:
    """The choices as plain data, with each column under its name."""
    return {
        ours: asdict(choice) | {"columns": [column.label for column in choice.columns]}
        for ours, choice in choices.items()
    }


def restore_choices(table: RawTable, mapping: StoredMapping) -> dict[str, Choice]:
    """The choices that `store_choices` kept, for a table with columns of the same names."""
    by_label = {column.label: column for column in table.columns}
    choices = {}
    for ours, stored in mapping.items():
        if absent := [label for label in stored["columns"] if label not in by_label]:
            raise AstroclustError(f"{table.name} has no column {absent[0]}, which gives {ours}.")
        columns = tuple(by_label[label] for label in stored["columns"])
        unless = tuple(map(Rows.from_json, stored["unless"]))
        choices[ours] = replace(Choice(**stored), columns=columns, unless=unless)
    return choices
