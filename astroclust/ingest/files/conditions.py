"""Find a table's columns by name, look at their first values, and test rows as records ask."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from astroclust.ingest.files.cells import ColumnPiece
from astroclust.ingest.files.raw import Piece, RawColumn, RawTable
from astroclust.ingest.producers import Rows


@cache
def keys_of(names: str) -> tuple[str, ...]:
    """Names with blanks between them, as `RawColumn.key` gives them."""
    return tuple(RawColumn(0, name).key for name in names.split())


class NamedColumns:
    """A table's columns by `RawColumn.key`."""

    def __init__(self, table: RawTable) -> None:
        self.table = table
        self.scalars: dict[str, list[RawColumn]] = {}
        self.vectors: dict[str, RawColumn] = {}
        # A query's result may put its table's name before every column, as in `obj_coord_ra`.
        starts = {re.sub(r"(?<=[_.]).*", "", column.name) for column in table.columns}
        prefix = starts.pop() if len(starts) == 1 < len(table.columns) else ""
        for column in table.columns:
            # Euclid's joined tables do so for the columns of each part.
            bare = re.sub(r"^(mer|phz)_", "", column.name.removeprefix(prefix))
            for key in {column.key, RawColumn(0, bare).key} - {""}:
                if column.length:
                    self.vectors[key] = column
                else:
                    self.scalars.setdefault(key, []).append(column)
        self._samples: dict[int, ColumnPiece] = {}

    def first(self, names: str) -> RawColumn | None:
        """The first of these columns that the table has."""
        return next((self.scalars[key][0] for key in keys_of(names) if key in self.scalars), None)

    def needed_by(self, tests: Iterable[Rows]) -> Iterator[RawColumn]:
        """The columns that the tests look at."""
        for test in tests:
            yield from filter(None, (self.first(test.column), self.first(test.minus)))
            yield from self.needed_by((*test.where, *test.unless))

    def possible(self, tests: Iterable[Rows]) -> tuple[Rows, ...]:
        """The tests whose columns the table has."""
        return tuple(
            test
            for test in tests
            if self.first(test.column) and (not test.minus or self.first(test.minus))
            if len(self.possible(test.where)) == len(test.where)
        )

    def first_piece(self, columns: Iterable[RawColumn]) -> Piece:
        """The first rows of these columns; none if the table is empty."""
        indexes = sorted({column.index for column in columns})
        nothing = Piece(dict.fromkeys(indexes, np.empty(0)), np.empty(0, int))
        return next(iter(self.table.pieces(indexes)), nothing)

    def sample(self, column: RawColumn) -> ColumnPiece:
        """The first rows of a column."""
        if column.index not in self._samples:
            self._samples[column.index] = self.cells(self.first_piece([column]), column)
        return self._samples[column.index]

    def passing(self, tests: Iterable[Rows], piece: Piece) -> np.ndarray:
        """Whether each row passes any of the tests."""
        found = np.zeros(len(piece.lines), bool)
        for test in self.possible(tests):
            rows = self._passing_alone(test, piece) & ~self.passing(test.unless, piece)
            for condition in test.where:
                rows &= self.passing([condition], piece)
            found |= rows
        return found

    def cells(self, piece: Piece, column: RawColumn | None) -> ColumnPiece:
        assert column
        return ColumnPiece(self.table, column.label, piece.cells[column.index], piece.lines)

    def _passing_alone(self, test: Rows, piece: Piece) -> np.ndarray:
        cells = self.cells(piece, self.first(test.column))
        if test.text:
            return cells.matches(test.text)
        if test.bits:
            return np.asarray(cells.flags() & test.bits != 0)
        values = cells.numbers_where_possible()[0]
        if test.minus:
            values = values - self.cells(piece, self.first(test.minus)).numbers_where_possible()[0]
        low = -np.inf if test.at_least is None else test.at_least
        high = np.inf if test.at_most is None else test.at_most
        return (values >= low) & (values <= high)
