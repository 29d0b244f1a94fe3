"""Columns in which a survey marks rows that are not galaxies, or not to be trusted."""

import numpy as np

from astroclust.ingest.files.cells import ColumnPiece

#: For each such column, the end of the note "Rows skipped for ...".
SCREENS = {
    "type": "being stars or point sources",
    "primary": "not being primary",
    "z_warning": "a redshift warning",
}

# Codes of the `type` and `zWarning` columns, from the SDSS schema.
_SDSS_UNKNOWN = 0
_SDSS_GALAXY = 3
_SDSS_STAR = 6
#: SDSS sets this warning on good spectra of high signal too.
_SDSS_MANY_OUTLIERS = 16


def has_sdss_types(column: ColumnPiece) -> bool:
    """Whether a `type` column holds SDSS's codes. Any other number shows Hubble types."""
    types, _ = column.numbers_where_possible()
    only_codes = np.isin(types[np.isfinite(types)], (_SDSS_UNKNOWN, _SDSS_GALAXY, _SDSS_STAR)).all()
    return bool(only_codes) and any(other.key == "objid" for other in column.table.columns)


def rejected(ours: str, column: ColumnPiece, *, sdss_types: bool) -> np.ndarray:
    """Whether the column `ours`, one of `SCREENS`, rules out each row."""
    if ours == "type":
        is_star = column.matches(r"(?i)^(star|psf|dup)$")
        return is_star | (sdss_types & (column.numbers_where_possible()[0] == _SDSS_STAR))
    if ours == "primary":
        return column.matches(r"(?i)^(f|false|0)$")
    flags = column.numbers()
    return (flags > 0) & (flags != _SDSS_MANY_OUTLIERS)
