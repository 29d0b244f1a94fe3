"""Reading a catalog from VizieR."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io.votable.tree import TableElement
from astropy.table import MaskedColumn, Table
from astroquery.vizier import VizierClass
from requests import Response

from astroclust.columns import Columns, ReadColumns, concatenate, take_rows
from astroclust.errors import AstroclustError
from astroclust.ingest import files
from astroclust.ingest.archives import replies
from astroclust.ingest.archives.regions import ALL_SKY, Box, Patch, Piece, covered
from astroclust.ingest.archives.services import (
    VIZIER,
    ArchiveError,
    Client,
    TransientError,
    TruncatedError,
    failure_text,
)
from astroclust.ingest.archives.vizier_catalogs import CATALOGS, VizierColumn, VizierList
from astroclust.ingest.files.cells import keys_of
from astroclust.ingest.files.quantities import conversion
from astroclust.ingest.producers import PRODUCERS
from astroclust.sky.geometry import wrap_ra

#: A thin box is cut to this length.
_LONGEST_STRIP_DEG = 30.0
#: A box whose reply is cut off is halved down to this size.
_SMALLEST_SPLIT_DEG = 0.01
#: Goes before the catalog's own columns, to keep them apart from ours.
_OWN = "own:"


@dataclass(frozen=True)
class Answer:
    #: Under our names, with `name`, `ra` and `dec`.
    columns: Columns
    #: The catalog's own columns, with None where empty.
    extra: dict[str, np.ndarray]
    queries: list[str]


class _OtherTableError(ArchiveError):
    """The id is unknown, or its tables are not the ones expected."""


def query_text(catalog: VizierList, source: str, box: Box) -> str:
    """The request for the cone round a box."""
    cone = box.enclosing_cone()
    vizier = VizierClass(columns=["**", "_RAJ2000", "_DEJ2000"], row_limit=-1)
    filters = {catalog.positive: ">0"} if catalog.positive else {}
    if cone == ALL_SKY:
        return vizier.query_constraints_async(catalog=source, get_query_payload=True, **filters)
    return vizier.query_region_async(
        SkyCoord(cone.ra, cone.dec, unit="deg"),
        radius=cone.radius_arcmin * units.arcmin,
        catalog=source,
        column_filters=filters,
        frame="icrs",
        get_query_payload=True,
    )


def strips(patches: Sequence[Patch]) -> Iterator[Piece]:
    """A long, thin box in parts, since the cone round the whole would be vast."""
    stack = [Piece((patch,)) for patch in patches]
    while stack:
        piece = stack.pop()
        short, long = sorted(piece.box.sides_deg)
        if long > max(_LONGEST_STRIP_DEG, 3 * short):
            stack += piece.halves()
        else:
            yield piece


def read_catalog(client: Client, catalog: VizierList, patches: Sequence[Patch]) -> Answer:
    """The catalog's rows in the patches, each name once."""
    try:
        for source in catalog.ids[:-1]:
            with suppress(_OtherTableError):
                return _read_source(client, catalog, source, patches)
        return _read_source(client, catalog, catalog.ids[-1], patches)
    except ArchiveError as error:
        raise ArchiveError(f"{catalog.name}: {failure_text(VIZIER, error)}") from None


def check(client: Client) -> None:
    catalog = CATALOGS["mcxc"]
    query = query_text(catalog, catalog.ids[0], Box(187.6, 187.8, 12.3, 12.5))
    _ask(client, catalog, catalog.ids[0], query)


def _read_source(
    client: Client, catalog: VizierList, source: str, patches: Sequence[Patch]
) -> Answer:
    stack, queries, parts = list(strips(patches)), [], []
    while stack:
        piece = stack.pop()
        query = query_text(catalog, source, piece.box)
        try:
            tables = _ask(client, catalog, source, query)
        except TruncatedError:
            if max(piece.box.sides_deg) < _SMALLEST_SPLIT_DEG:
                raise
            stack += piece.halves()
            continue
        queries.append(query)
        for rows in tables:
            parts.append(take_rows(rows, covered(piece.patches, rows["ra"], rows["dec"])))
    if not parts:
        main = "z_known" if catalog.kind == "candidates" else "cz"
        empty = {name: np.empty(0) for name in ("ra", "dec", main, *catalog.values)}
        return Answer({"name": np.empty(0, object), **empty}, {}, queries)
    rows = concatenate(parts)
    # Of the rows of one object, the one with most of our values counts.
    known = sum(np.isfinite(values) for values in rows.values() if values.dtype.kind == "f")
    rows = take_rows(rows, np.argsort(-known, kind="stable"))
    rows = take_rows(rows, np.unique(rows["name"], return_index=True)[1])
    extra = {key.removeprefix(_OWN): rows.pop(key) for key in list(rows) if key.startswith(_OWN)}
    return Answer(rows, extra, queries)


def _ask(client: Client, catalog: VizierList, source: str, query: str) -> list[Columns]:
    def read(response: Response) -> list[Columns]:
        try:
            document = replies.read_votable(response)
        except ArchiveError as error:
            unknown = "not found" in str(error) and not isinstance(error, TransientError)
            raise (_OtherTableError(str(error)) if unknown else error) from None
        tables = list(document.iter_tables())
        for table in tables:
            if not f"{table.name}/".lower().startswith(f"{source}/".lower()):
                raise ArchiveError(f"it sent {replies.excerpt(str(table.name))} for {source}")
        filled = [table for table in tables if len(table.array)]
        usable = [rows for table in filled if (rows := _rows(catalog, table)) is not None]
        if filled and not usable:
            needed = ", ".join("/".join(names) for names in _needed(catalog))
            found = replies.excerpt(", ".join(column.name for column in filled[0].fields))
            raise _OtherTableError(f"no table of {source} has the columns {needed}; it has {found}")
        return usable

    return client.ask(VIZIER, lambda session, url: session.post(url, data=query), read)


def _needed(catalog: VizierList) -> list[tuple[str, ...]]:
    needed = [("_RAJ2000",), ("_DEJ2000",), catalog.name_columns]
    needed += [value.names for value in catalog.values.values() if value.required]
    needed += [catalog.needs] if catalog.needs else []
    return needed + ([(catalog.positive,)] if catalog.positive else [])


def _rows(catalog: VizierList, table: TableElement) -> Columns | None:
    """Our columns beside the table's own; None if it lacks one that is needed."""
    cells = {name: _as_printed(v) for name, v in replies.cells_of(table).items() if v.ndim == 1}
    spelled = {name.lower(): name for name in reversed(cells)}

    def find(names: Sequence[str]) -> str | None:
        exact = [name for name in names if name in cells]
        return next(iter(exact + [spelled[n.lower()] for n in names if n.lower() in spelled]), None)

    if not all(map(find, _needed(catalog))):
        return None
    ra, dec = (replies.as_floats(cells.pop(name)) for name in ("_RAJ2000", "_DEJ2000"))
    names = replies.as_text(cells[str(find(catalog.name_columns))])
    ours = {"ra": wrap_ra(ra), "dec": dec}
    ours["name"] = np.array(
        [
            f"{catalog.acronym} {name or f'J{x:08.4f}{y:+08.4f}'}".strip()
            if re.match(r"[JG]\d|[\d+-]*$", name)
            else name
            for name, x, y in zip(names, ra, dec, strict=True)
        ],
        object,
    )
    unit_of = {column.name: str(column.unit or "") for column in table.fields}
    if catalog.producer:
        ours |= _by_producer(catalog, cells, unit_of)
    for name, value in catalog.values.items():
        given = ours.get(name, np.full(len(ra), np.nan))
        ours[name] = np.where(np.isnan(given), value.otherwise, given)
        if theirs := find(value.names):
            numbers = replies.as_floats(cells[theirs]) * _factor(value, unit_of[theirs])
            known = np.isfinite(numbers) & (value.signed | (numbers > 0))
            known &= np.isnan(given)
            ours[name][known] = numbers[known]
    # As objects, since one name can have different types in a catalog's tables.
    own = {_OWN + name: np.array(values.tolist(), object) for name, values in cells.items()}
    wanted = np.isfinite(ra) & (np.abs(dec) <= 90)
    if catalog.positive:
        wanted &= replies.as_floats(cells[str(find([catalog.positive]))]) > 0
    return take_rows(ours | own, wanted)


def _by_producer(catalog: VizierList, cells: ReadColumns, unit_of: dict[str, str]) -> Columns:
    """The values that the producer's record describes, read as those of a file are."""
    producer = PRODUCERS[str(catalog.producer)]
    # The list's other columns are only kept, so none of them may stop the reading.
    described = []
    for ours, sources in producer.sources.items():
        for source in sources if ours not in ("name", "id", "ra", "dec") else ():
            groups = (source.unless, source.spectroscopic, source.photometric)
            described += [rows.column for g in groups if isinstance(g, tuple) for rows in g]
            described += [source.errors, *(f"{name} e_{name}" for name in source.names.split())]
    keys = keys_of(" ".join(described))
    # Names and positions are settled already.
    reply = Table({name: np.zeros(len(next(iter(cells.values())))) for name in ("ra", "dec")})
    for name, values in cells.items():
        if set(keys_of(name)) & set(keys):
            reply[name] = MaskedColumn(values, unit=unit_of[name] or None)
    is_clusters = catalog.kind == "candidates"
    try:
        columns, _ = files.read_reply(
            reply, "candidates" if is_clusters else "velocities", producer
        )
    except AstroclustError as error:
        raise ArchiveError(f"it sent a bad value: {replies.excerpt(str(error))}") from None
    return {name: values for name, values in columns.items() if name not in ("ra", "dec")}


def _factor(value: VizierColumn, stated_unit: str) -> float:
    if value.unit is None:
        return value.factor
    unit = stated_unit or value.usual_unit
    return value.factor * ((unit and conversion(unit, value.unit)) or np.nan)


def _as_printed(values: np.ma.MaskedArray) -> np.ma.MaskedArray:
    """Single precision widened so that 0.2141 stays 0.2141."""
    if values.dtype != np.float32:
        return values
    return np.ma.array(values.data.astype(str).astype(float), mask=np.ma.getmaskarray(values))
