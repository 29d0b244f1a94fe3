"""Tell which producer made a table, and through which filters it was observed."""

import re

from astroclust.ingest.files import aliases
from astroclust.ingest.files.conditions import NamedColumns
from astroclust.ingest.producers import PRODUCERS, Producer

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


def filters_of(producer: Producer, named: NamedColumns) -> str | None:
    """The preset through which most of the first rows were observed."""
    for filters, tests in producer.other_filters.items():
        if not (columns := list(named.needed_by(tests))):
            continue
        rows = named.passing(tests, named.first_piece(columns))
        is_other = 2 * rows.sum() > len(rows)
        if rows.any() and not rows.all():
            named.table.notes.remark(
                f"Some rows were observed through the filters {filters} and some through "
                f"{producer.filters}. Import the two sets as separate surveys"
            )
        if is_other:
            return filters
    return producer.filters
