"""Tell which producer made a table, and through which filters it was observed."""

import re

import numpy as np

from astroclust.ingest.files import aliases
from astroclust.ingest.files.choices import Choice
from astroclust.ingest.files.conditions import NamedColumns
from astroclust.ingest.producers import PRODUCERS, Producer, Rows

#: The share of a list's names that must be one producer's. Our choice.
_NEARLY_ALL = 0.9


def by_columns(named: NamedColumns) -> Producer | None:
    """The first producer whose signature the table's columns bear."""
    spellings = {*named.scalars, *named.vectors}
    spellings |= {column.name.lower() for column in named.table.columns}
    lines = "\n".join(name for name in spellings if len(name) < 100)
    for producer in PRODUCERS.values():
        for signature in producer.signatures:
            if all(re.search(f"(?m)^({part})$", lines) for part in signature.split()):
                return producer
    return None


def by_names(named: NamedColumns) -> Producer | None:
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
