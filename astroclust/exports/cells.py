"""Columns as Arrow arrays, which turn into text fast, and the escapes that formats share."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column

# A backslash is escaped only where it could be taken for an escape, so the change can be undone.
_LOOKS_ESCAPED = r"\\(?=u[0-9a-f]{4}|U[0-9a-f]{8})"
#: Each writer puts this where its format has room for a remark, and a checksum replaces the zeros.
BLANK_SEAL = "astroclust-export-" + "0" * 32
NOT_ASCII = "[^ -~]"
CONTROL = "[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]"


def to_arrow(column: Column) -> pa.Array:
    """Masked values and NaN become null. Booleans become 0 and 1."""
    values, null = np.asarray(column), np.ma.getmaskarray(column)
    if null.all():
        kind = {"f": pa.float64(), "i": pa.int64()}.get(values.dtype.kind, pa.string())
        return pa.nulls(len(values), kind)
    if values.dtype.kind == "f":
        return pa.array(values.astype(float), mask=null | np.isnan(values))
    if values.dtype.kind in "iub" and values.max() <= np.iinfo(np.int64).max:
        return pa.array(values.astype(np.int64), mask=np.asarray(null))
    texts = (
        list(map(str, values))
        if values.dtype == object
        else values.astype(str, copy=False).tolist()
    )
    return pa.array(texts, pa.string(), mask=np.asarray(null))


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type))


def width(texts: pa.Array) -> int:
    """The longest text's length, and at least 1."""
    return int(pc.max(pc.utf8_length(texts)).as_py() or 1)


def escape(text: str, unsafe: str = NOT_ASCII) -> str:
    """Write the characters that match `unsafe` as \\uXXXX or \\UXXXXXXXX."""

    def code(match: re.Match[str]) -> str:
        number = ord(match[0])
        return f"\\u{number:04x}" if number < 0x10000 else f"\\U{number:08x}"

    return re.sub(f"{unsafe}|{_LOOKS_ESCAPED}", code, text)


def change_where(texts: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Apply a slow change to just the cells that hold `pattern`."""
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    changed = [change(text) for text in texts.filter(found).to_pylist()]
    return pc.replace_with_mask(texts, found, pa.array(changed, pa.string())) if changed else texts


def escaped(name: str, texts: pa.Array, unsafe: str, notes: list[str]) -> pa.Array:
    """`escape` for a column. Adds a note if it changed anything."""
    safe = change_where(texts, rf"{unsafe}|\\[uU]", lambda text: escape(text, unsafe))
    if not safe.equals(texts):
        notes.append(
            f"In {name}, characters that this format cannot hold are written as \\uXXXX, "
            "by their Unicode numbers."
        )
    return safe


def printed(numbers: pa.Array, style: str) -> pa.Array:
    """Floats in a `.Nf` or `.Ne` style. Infinities become null."""
    values = numbers.to_numpy(zero_copy_only=False)
    known, decimals = np.isfinite(values), int(style[1:-1])
    values = values[known]
    if style.endswith("e") or np.abs(values).max(initial=0) >= 10.0 ** (15 - decimals):
        texts = pa.array(list(map(f"%{style}".__mod__, values.tolist())), pa.string())
    else:
        scaled = np.rint(values * 10**decimals).astype(np.int64)
        texts = pc.ascii_lpad(pa.array(np.abs(scaled)).cast(pa.string()), decimals + 1, "0")
        if decimals:
            texts = pc.binary_replace_slice(texts, -decimals, -decimals, ".")
        if (scaled < 0).any():
            texts = joined(pc.if_else(scaled < 0, "-", ""), texts)
    return texts if known.all() else texts.take(pa.array(np.cumsum(known) - 1, mask=~known))


def as_printed(column: Column, values: pa.Array) -> tuple[pa.Array, str]:
    """A column of numbers as text, and its style: its own, else the shortest that loses nothing."""
    if not pa.types.is_floating(values.type):
        return values.cast(pa.string()), ""
    style = column.meta.get("style") or _exact_style(values.drop_null().to_numpy())
    return printed(values, style), style


def _exact_style(values: np.ndarray) -> str:
    values = values[np.isfinite(values)]
    if np.abs(values).max(initial=0) < 1e9:
        for decimals in range(1, 10):
            if np.array_equal(values.round(decimals), values):
                return f".{decimals}f"
    digits = pc.replace_substring_regex(pa.array(values).cast(pa.string()), r"^[-0.]+|\.|e.*", "")
    return f".{max(width(pc.ascii_rtrim(digits, '0')) - 1, 1)}e"


def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    """Row by row, the parts end to end. Null counts as empty."""
    return pc.binary_join_element_wise(*parts, between, null_handling="replace")


def write_rows(
    file: BinaryIO, columns: Sequence[pa.Array], start: str, between: str, end: str
) -> None:
    rows_at_once = 5_000
    for first in range(0, len(columns[0]), rows_at_once):
        cells = [column.slice(first, rows_at_once).cast(pa.string()) for column in columns]
        rows = joined(start, joined(*cells, between=between), end)
        file.write(rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()])


def write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode())


def unique_names(names: Iterable[str]) -> list[str]:
    """Names that differ even where letter case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name}_{number}"
        taken[free.lower()] = free
    return list(taken.values())


def plain_names(names: Iterable[str]) -> list[str]:
    """Column names of ASCII letters, digits and underscores."""
    return unique_names(re.sub(r"[^A-Za-z0-9_]", "_", name)[:60] or "_" for name in names)
