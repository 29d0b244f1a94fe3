"""Telling an answer from a failure. HTTP 200 proves nothing at any of these services."""

import io
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import votable
from astropy.io.votable.tree import TableElement, VOTableFile
from pyarrow import csv
from requests import Response

from astroclust.columns import Columns
from astroclust.ingest.archives.services import (
    ArchiveError,
    RateLimitError,
    TooSlowError,
    TransientError,
    TruncatedError,
)
from astroclust.ingest.files.formats import with_long_integers

#: Words of an error message which show that the query was too slow, or that the failure may pass.
_TOO_SLOW = re.compile(r"maximum execution time|time[d -]*out", re.I)
_PASSING = re.compile(
    r"deadlock|not currently reachable|connect|too many|temporar|unavailable", re.I
)


def excerpt(text: str) -> str:
    """A server's words on one short line, without markup."""
    words = re.sub(r"<[^<>]*>|[\x00-\x1f\x7f-\x9f]", " ", text[:20_000])
    return " ".join(words.split())[:300] or "an empty reply"


def refusal(message: str) -> ArchiveError:
    """The error for what a server said; one that may pass if it speaks of load or an outage."""
    if "queries allowed per minute" in message:
        return RateLimitError(excerpt(message))
    if _PASSING.search(message):
        return TransientError(excerpt(message))
    return (TooSlowError if _TOO_SLOW.search(message) else ArchiveError)(excerpt(message))


def check_status(response: Response) -> None:
    status = response.status_code
    if status == 200:
        return
    message = f"HTTP {status}: {excerpt(response.text)}"
    if status == 429:
        raise RateLimitError(message)
    if status in (408, 504) or "maximum execution time" in message:
        raise TooSlowError(message)
    raise (TransientError if status >= 500 else ArchiveError)(message)


def read_skyserver(response: Response, names: Sequence[str], text: Collection[str]) -> Columns:
    """The named columns of SkyServer's CSV: those in `text` as strings, the rest as floats."""
    body = response.content
    if b"Response Buffer Limit Exceeded" in body:
        raise TruncatedError("Response Buffer Limit Exceeded")
    if said := re.search(rb'"ErrorMessage"\s*:\s*"((?:[^"\\]|\\.)*)', body[:20_000]):
        raise refusal(f"HTTP {response.status_code}: {said[1].decode(errors='replace')}")
    check_status(response)
    body = body.removeprefix(b"\xef\xbb\xbf").strip().removeprefix(b"#Table1").lstrip()
    if body.strip(b'".') == b"No objects have been found":
        return {name: np.empty(0, object if name in text else float) for name in names}
    start = body[:20_000].decode(errors="replace")
    if re.search(r'^"?(ERROR|error_message)', start, re.M):
        raise refusal(start)
    if not body or start.startswith("<"):
        raise TransientError(f"it sent no table but: {excerpt(start)}")
    header = [name.strip(' "\r').lower() for name in start.partition("\n")[0].split(",")]
    _require(names, header)
    types = {name: pa.string() if name in text else pa.float64() for name in names}
    try:
        table = csv.read_csv(
            io.BytesIO(body + b"\n"),
            csv.ReadOptions(column_names=header, skip_rows=1, use_threads=False),
            convert_options=csv.ConvertOptions(column_types=types, include_columns=names),
        )
    except pa.ArrowInvalid as error:
        raise TransientError(f"its table is cut off or damaged: {excerpt(str(error))}") from None
    return {name: np.array(table[name]) for name in names}


def read_votable(response: Response) -> VOTableFile:
    """A VOTable that reports neither an error nor an overflow."""
    try:
        document = votable.parse(io.BytesIO(with_long_integers(response.content)), verify="ignore")
    except Exception:  # astropy raises many kinds for a damaged document.
        check_status(response)
        said = excerpt(response.text)
        kind = TooSlowError if "maximum execution time" in said else TransientError
        raise kind(f"it sent no whole VOTable but: {said}") from None
    infos = list(document.iter_info())
    infos += [info for table in document.iter_tables() for info in table.infos]
    statuses = {info.value: info.content for info in infos if info.name == "QUERY_STATUS"}
    errors = [info.value for info in infos if info.name == "Error"]
    if errors or "ERROR" in statuses:
        raise refusal(errors[0] if errors else statuses["ERROR"] or "an unexplained error")
    check_status(response)
    if "OVERFLOW" in statuses:
        raise TruncatedError("the reply is marked OVERFLOW")
    return document


def read_tap(response: Response, names: Sequence[str], text: Collection[str]) -> Columns:
    """Like `read_skyserver`, for a TAP service."""
    table = next(read_votable(response).iter_tables(), None)
    if table is None:
        raise TransientError("its reply holds no table")
    found = {name.lower(): values for name, values in cells_of(table).items()}
    _require(names, found)
    return {name: (as_text if name in text else as_floats)(found[name]) for name in names}


def cells_of(table: TableElement) -> dict[str, np.ma.MaskedArray]:
    return {field.name: table.array[field.ID] for field in table.fields}


def as_text(values: np.ma.MaskedArray) -> np.ndarray:
    if values.dtype.kind == "f" and values.count():
        raise ArchiveError("it sent ids as floating-point numbers, which cannot hold them")
    text = np.strings.strip(np.ma.getdata(values).astype(str))
    return np.where(np.ma.getmaskarray(values), "", text).astype(object)


def as_floats(values: np.ma.MaskedArray) -> np.ndarray:
    data: Any = np.ma.getdata(values)
    unknown = np.ma.getmaskarray(values)
    if data.dtype.kind in "OUS":
        data = as_text(values)
        unknown = data == ""
    try:
        return np.where(unknown, np.nan, data).astype(float)
    except ValueError as error:
        raise ArchiveError(f"it sent text for a number: {excerpt(str(error))}") from None


def _require(names: Sequence[str], found: Collection[str]) -> None:
    if missing := [name for name in names if name not in found]:
        raise ArchiveError(
            f"its reply has no column {', '.join(missing)}, but {excerpt(', '.join(found))}"
        )
