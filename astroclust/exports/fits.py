"""A FITS binary table."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.table import Table

from astroclust.exports import cells, seal
from astroclust.exports.provenance import meta_lines

_NULL = np.iinfo(np.int64).min
_KEYWORDS = {
    "software": "CREATOR",
    "run": "RUN",
    "method": "METHOD",
    "survey": "SURVEY",
    "seed": "SEED",
    "h0": "H0",
    "omega_m": "OMEGA_M",
    "cosmology": "COSMO",
    "rule": "RULE",
}


def write_fits(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    names = cells.plain_names(table.colnames)
    arrays = [_stored(column.name, cells.to_arrow(column), notes) for column in table.itercols()]
    hdu = fits.table_to_hdu(Table(arrays, names=names, copy=False), character_as_bytes=True)
    hdu.name, header = "CATALOG", hdu.header
    for number, (column, array) in enumerate(zip(table.itercols(), arrays, strict=True), 1):
        cards = {
            "TUNIT": column.unit and column.unit.to_string("fits"),
            "TNULL": array.dtype.kind == "i" and _NULL,
            "TUCD": column.meta.get("ucd"),
            "TCOMM": cells.escape(column.description or ""),
        }
        header.update({f"{key}{number}": value for key, value in cards.items() if value})
    header.update(RADESYS="ICRS", LONGSTRN="OGIP 1.0")
    for name, keyword in _KEYWORDS.items():
        if (value := table.meta.get(name)) is not None:
            header[keyword] = cells.escape(value) if isinstance(value, str) else value
    for line in [*meta_lines(table.meta), *notes]:
        header.add_comment(cells.escape(line))
    primary = fits.PrimaryHDU()
    primary.header["SEAL"] = seal.BLANK
    fits.HDUList([primary, hdu]).writeto(file)
    return notes


def _stored(name: str, values: pa.Array, notes: list[str]) -> np.ndarray:
    if cells.is_text(values):
        texts = cells.escaped(name, values, cells.NOT_ASCII, notes).fill_null("")
        return np.array(texts.to_pylist(), f"S{cells.width(texts)}")
    if pa.types.is_integer(values.type):
        values = values.fill_null(_NULL)
    return np.asarray(values.to_numpy(zero_copy_only=False))
