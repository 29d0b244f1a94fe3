"""The form that tables take inside the package: arrays of one length, by name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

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


@dataclass(frozen=True)
class StoredIds:
    """A column of ids. It can be indexed like an array, and `np.asarray` makes it one.

    The ids are left as stored until they are asked for, since a run needs few of a tile's.
    """

    #: Lists of ids as JSON, and the number of ids before each list.
    lists: Sequence[bytes]
    starts: np.ndarray
    #: Where the column's ids stand among all those.
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "StoredIds":
        return replace(self, rows=self.rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        every = np.empty(self.starts[-1], object)
        for part in np.unique(np.searchsorted(self.starts, self.rows, side="right") - 1).tolist():
            every[self.starts[part] : self.starts[part + 1]] = json.loads(self.lists[part])
        return every[self.rows]


class ColumnsWithIds(Mapping[str, np.ndarray]):
    """Read-only columns whose `id` becomes an array when it is first asked for."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        #: The columns as they are now, with `id` perhaps still a `StoredIds`.
        self.stored = dict(columns)

    def __getitem__(self, name: str) -> np.ndarray:
        self.stored[name] = np.asarray(self.stored[name])
        values: np.ndarray = self.stored[name].view()
        values.flags.writeable = False
        return values

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


def unread(columns: Mapping[str, np.ndarray]) -> Mapping[str, Any]:
    """The same columns, with `id` left as it is."""
    return columns.stored if isinstance(columns, ColumnsWithIds) else columns
