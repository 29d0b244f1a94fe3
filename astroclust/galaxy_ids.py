"""Galaxies' ids, left as stored until they are asked for. A run needs few of a tile's."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class StoredIds:
    """A column of ids. It can be indexed like an array, and `np.asarray` makes it one."""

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
