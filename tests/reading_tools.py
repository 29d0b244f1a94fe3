"""Shared by the tests of the file reader."""

import numpy as np
import pytest
from astropy.table import Table

from astroclust.errors import AstroclustError
from astroclust.ingest.files import read
from astroclust.ingest.files.cells import NamedColumns
from astroclust.ingest.files.formats import open_file


def load(folder, source, kind="galaxies", **mapping):
    """Every column of a table, a path, or a file's content."""
    if isinstance(source, str | bytes):
        content = source.encode() if isinstance(source, str) else source
        source = folder / "table.csv"
        source.write_bytes(content)
    batches = list(read(source, kind, columns=mapping).batches())
    return {n: np.concatenate([batch.columns[n] for batch in batches]) for n in batches[0].columns}


def refusal(folder, source, kind="galaxies", **mapping):
    with pytest.raises(AstroclustError) as caught:
        load(folder, source, kind, **mapping)
    return str(caught.value)


def assert_columns(found, expected):
    for name, values in expected.items():
        if isinstance(values[0], str):
            assert found[name].tolist() == values
        else:
            np.testing.assert_allclose(found[name], values, rtol=1e-5, err_msg=name, strict=False)
            assert len(found[name]) == len(values)


def read_table(path):
    """A file's columns under their own names, as an import keeps those that it does not read."""
    named = NamedColumns(table := open_file(str(path)))
    pieces = [*table.pieces([c.index for c in table.columns])] or [named.first_piece(table.columns)]
    cells = {c.label: [named.cells(piece, c).natural() for piece in pieces] for c in table.columns}
    return Table({label: np.ma.concatenate(parts) for label, parts in cells.items()})
