"""The columns of the user's own candidate list, beside a run's results."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.catalog.rows import to_column, to_json

if TYPE_CHECKING:
    from astropy.table import Column, Table

# Longer text is not padded to one width. Our own choice, in characters.
_LONG_TEXT = 200


def add_own_columns(table: "Table", extras: Mapping[int, Mapping[str, Any]]) -> None:
    """Append each candidate's other columns. One that has a name of ours starts with `input_`."""
    rows = [extras.get(key, {}) for key in table["candidate_id"].tolist()]
    # FITS does not tell upper from lower case.
    taken = {name.lower() for name in table.colnames}
    for name in dict.fromkeys(name for row in rows for name in row):
        label = name
        while not label or label.lower() in taken:
            label = f"input_{label}"
        taken.add(label.lower())
        column = _as_column([row.get(name) for row in rows])
        column.description = f"{name}, as imported with the candidate"
        table.add_column(column, name=label, copy=False)


def _as_column(values: list[Any]) -> "Column":
    """JSON values as a column. What no number type holds exactly becomes text."""
    from astropy.table import MaskedColumn

    kinds = set(map(type, values))
    limit = 2**53 if float in kinds else 2**63
    too_long = int in kinds and any(type(v) is int and abs(v) >= limit for v in values)
    if too_long or kinds & {list, dict}:
        values = [v if v is None or type(v) is str else to_json(v) for v in values]
    objects = np.array(values, object)
    if kinds & {str, list, dict} and max(len(v) for v in values if type(v) is str) > _LONG_TEXT:
        # One long remark must not set the width of every row.
        return MaskedColumn(objects, mask=[v is None for v in values], fill_value="")
    return to_column(objects)
