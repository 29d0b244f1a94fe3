"""Columns in which a survey marks rows that are not galaxies, or not to be trusted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from astroclust.ingest.files.cells import ColumnPiece


@dataclass(frozen=True)
class Screen:
    #: Ends the phrase "Rows skipped for".
    why: str
    rejects: Callable[[ColumnPiece], np.ndarray]


def _is_star(column: ColumnPiece) -> np.ndarray:
    types, _ = column.numbers_where_possible()
    # SDSS has 3 for a galaxy and 6 for a star; other numbers show that these are Hubble types.
    is_sdss = "objid" in {other.key for other in column.table.columns}
    is_sdss = is_sdss and bool(np.isin(types[np.isfinite(types)], (0, 3, 6)).all())
    return column.matches(r"(?i)^(star|psf|dup)$") | ((types == 6) & is_sdss)


def _has_warning(column: ColumnPiece) -> np.ndarray:
    flags = column.numbers()
    # SDSS sets 16, for many outlying pixels, on good spectra of high signal.
    return (flags > 0) & (flags != 16)


SCREENS = {
    "type": Screen("being stars or point sources", _is_star),
    "primary": Screen("not being primary", lambda column: column.matches(r"(?i)^(f|false|0)$")),
    "z_warning": Screen("a redshift warning", _has_warning),
}
