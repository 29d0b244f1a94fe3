"""The form that tables take inside the package: arrays of one length, by name."""

from collections.abc import Mapping

import numpy as np

Columns = dict[str, np.ndarray]
#: For an argument that is only read.
ReadColumns = Mapping[str, np.ndarray]
#: Columns by the name of the catalog table that they go to.
Tables = dict[str, Columns]


def take_rows(columns: ReadColumns, rows: np.ndarray | slice) -> Columns:
    """The same rows of every column."""
    return {name: values[rows] for name, values in columns.items()}


def concatenate(parts: list[Columns]) -> Columns:
    """Join tables end to end. A column that a part lacks is unknown there."""
    parts = [part for part in parts if part]
    joined = {}
    for name, example in {k: v for part in parts for k, v in part.items()}.items():
        unknown = None if example.dtype == object else np.nan
        joined[name] = np.concatenate(
            [
                part[name] if name in part else np.full(len(next(iter(part.values()))), unknown)
                for part in parts
            ]
        )
    return joined
