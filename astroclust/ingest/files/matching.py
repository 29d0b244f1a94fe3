"""The state of matching one table's columns to ours, which each step of it adds to."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files import aliases
from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.choices import Choice, base_name, option
from astroclust.ingest.files.conditions import NamedColumns, keys_of
from astroclust.ingest.files.quantities import holds_counts, known_values
from astroclust.ingest.files.raw import RawColumn, RawTable
from astroclust.ingest.producers import Producer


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
