"""The galaxies of each sky cell as arrays, which are read fifty times faster than rows.

The rows of `galaxies` are the truth. Triggers note the cells in which anyone changes them, and
`catch_up` derives all else: each cell's hash, and the survey's count, columns and revision.
The arrays lie in the user's cache folder, named by their hash. So they cannot be stale, and
where they are missing the rows are read.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from sqlite_utils import Database

from astroclust.catalog.rows import in_ranges, insert_columns, quoted, update_columns
from astroclust.catalog.surveys import SurveyRecord, all_surveys
from astroclust.columns import StoredIds, concatenate
from astroclust.errors import AstroclustError
from astroclust.sky import pixels

#: Fewer rows than this are read as quickly as a file is opened.
_FEWEST_CACHED = 32
#: Room for about 25 million galaxies. Larger surveys are registered, and need no cache.
_CACHE_BYTES = 4 * 2**30
#: Cells whose rows are read together. A deep survey has 20,000 galaxies in each.
_CELLS_AT_ONCE = 16

_OWN_Z = "iif(spectrum_id IS NULL, z_spec, own_z_spec)"
#: SQL for a galaxy's own values, without the copy of a spectrum or the photo-z from `train`.
_OWN = {
    "z_spec": _OWN_Z,
    "z_spec_err": "iif(spectrum_id IS NULL, z_spec_err, own_z_spec_err)",
    "z_phot": "iif(z_phot = z_phot_trained, NULL, z_phot)",
    "z_phot_err": "iif(z_phot = z_phot_trained, NULL, z_phot_err)",
}
#: SQL for the columns that are no measurement, and so leave a survey's revision as it is.
_DERIVED = {
    "z_phot_trained": "iif(z_phot = z_phot_trained, z_phot, NULL)",
    "z_phot_trained_err": "iif(z_phot = z_phot_trained, z_phot_err, NULL)",
    "redshift_import_id": f"iif(coalesce({_OWN_Z}, cz) IS NULL, NULL, "
    "coalesce(redshift_import_id, import_id))",
}
_NOT_VALUES = {
    *("survey", "healpix", "id", "import_id", "spectrum_id", "own_z_spec", "own_z_spec_err"),
}


@dataclass(frozen=True)
class _Block:
    """The galaxies of one cell, in the order of the table."""

    #: The columns that have a value here, sorted.
    names: list[str]
    healpix: np.ndarray
    #: Shape (len(names), n).
    numbers: np.ndarray
    #: A JSON list.
    ids: bytes

    @classmethod
    def from_bytes(cls, names: list[str], n: int, content: bytes) -> "_Block":
        numbers = np.frombuffer(content, "<f8", n * len(names), offset=8 * n).reshape(-1, n)
        return cls(
            names, np.frombuffer(content, "<i8", n), numbers, content[8 * n + numbers.nbytes :]
        )

    def to_bytes(self) -> bytes:
        return b"".join([self.healpix.data, self.numbers.data, self.ids])

    @cached_property
    def hashes(self) -> tuple[str, str]:
        """Of the measurements, and of everything."""
        digest, found = hashlib.sha256(self.ids), []
        for derived in (False, True):
            for name, values in zip(self.names, self.numbers, strict=True):
                if (name in _DERIVED) == derived:
                    digest.update(name.encode())
                    digest.update(values.data)
            found.append(digest.hexdigest()[:32])
        return found[0], found[1]


def _by_cell(columns: Mapping[str, np.ndarray]) -> Iterator[tuple[int, _Block]]:
    """Split galaxies that are sorted by `healpix`."""
    names = sorted(columns.keys() - {"healpix", "id"})
    healpix = np.ascontiguousarray(columns["healpix"], "<i8")
    cells, starts = np.unique(_cell_of(healpix), return_index=True)
    for cell, edges in zip(cells.tolist(), pairwise([*starts, len(healpix)]), strict=True):
        rows = slice(*edges)
        # SQLite keeps neither the sign of a zero nor the bits of a NaN.
        numbers = np.array([columns[name][rows] for name in names], "<f8") + 0.0
        unknown = np.isnan(numbers)
        numbers[unknown] = np.nan
        filled, ids = ~unknown.all(axis=1), json.dumps(columns["id"][rows].tolist()).encode()
        yield cell, _Block(list(compress(names, filled)), healpix[rows], numbers[filled], ids)


def _cell_of(healpix: np.ndarray) -> np.ndarray:
    return pixels.coarsen(healpix, pixels.INDEX_ORDER, pixels.CELL_ORDER)


def read_galaxies(db: Database, survey: SurveyRecord, ranges: np.ndarray | None) -> dict[str, Any]:
    """A survey's columns in sorted HEALPix index ranges, or everywhere, in sky order.

    `id` is a `StoredIds`. Spectroscopic redshifts are those of the galaxies' own files, and
    `redshift_import_id` says which import gave each.
    """
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    blocks = _blocks_in(db, survey.name, ranges)
    names = [name for name in (*survey.columns, *_DERIVED) if name != "id"]
    row_of = {name: row for row, name in enumerate(dict.fromkeys(names))}
    inside = [np.flatnonzero(pixels.in_ranges(block.healpix, ranges)) for block in blocks]
    numbers = np.empty((len(row_of), sum(map(len, inside))))
    starts = np.cumsum([0, *(len(block.healpix) for block in blocks)])
    done = 0
    for block, rows in zip(blocks, inside, strict=True):
        values = block.numbers if len(rows) == len(block.healpix) else block.numbers[:, rows]
        known = dict(zip(block.names, values, strict=True))
        for name, row in row_of.items():
            numbers[row, done : done + len(rows)] = known.get(name, np.nan)
        done += len(rows)
    found: dict[str, Any] = dict(zip(row_of, numbers, strict=True))
    among_all = np.concatenate([np.arange(0), *map(np.add, inside, starts)])
    found["id"] = StoredIds([block.ids for block in blocks], starts, among_all)
    if "z_phot_trained" in survey.columns:
        trained = np.isfinite(found["z_phot_trained"])
        found["z_phot"][trained] = found["z_phot_trained"][trained]
        found["z_phot_err"][trained] = found["z_phot_trained_err"][trained]
    origin = ["redshift_import_id"] if survey.has_redshifts else []
    return {name: found[name] for name in (*survey.columns, *origin)}


def _blocks_in(db: Database, survey: str, ranges: np.ndarray) -> list[_Block]:
    listed = db.execute(
        "SELECT DISTINCT cell, n_galaxies, columns, block FROM json_each(?) AS span "
        "CROSS JOIN survey_cells ON cell BETWEEN json_extract(span.value, '$[0]') "
        "AND json_extract(span.value, '$[1]') WHERE survey = ?",
        [json.dumps(_cell_of(ranges - [0, 1]).tolist()), survey],
    )
    folder = _cache_folder()
    blocks = {cell: _load(folder / key, json.loads(names), n) for cell, n, names, key in listed}
    for rows in _read_rows(db, survey, sorted(cell for cell in blocks if not blocks[cell])):
        for cell, block in _by_cell(rows):
            blocks[cell] = block
            _save(block)
    return [block for _, block in sorted(blocks.items()) if block]


def _read_rows(db: Database, survey: str, cells: Sequence[int]) -> Iterator[dict[str, np.ndarray]]:
    """The galaxies of sorted cells, a few cells at a time."""
    if not cells:
        return
    stored = db.table("galaxies").columns_dict
    values = {name: quoted(name) for name in stored if name not in _NOT_VALUES} | _OWN | _DERIVED
    dtype = np.dtype([("healpix", "<i8"), ("id", object), *((name, "<f8") for name in values)])
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        some = np.array(cells[start : start + _CELLS_AT_ONCE])
        source, spans = in_ranges("galaxies", pixels.index_ranges(some, pixels.CELL_ORDER))
        query = f"SELECT healpix, galaxies.id, {', '.join(values.values())} FROM {source}"
        try:
            rows = np.fromiter(db.execute(f"{query} WHERE survey = ?", [spans, survey]), dtype)
        except ValueError:
            for name in values.keys() & stored.keys():
                _require(db, survey, name, f"typeof({quoted(name)}) IN ('real', 'null')")
            raise
        yield {name: rows[name] for name in ("healpix", "id", *values)}


def _require(db: Database, survey: str, name: str, condition: str) -> None:
    query = f"SELECT id, {quoted(name)} FROM galaxies WHERE survey = ? AND NOT {condition}"
    if wrong := db.execute(query, [survey]).fetchone():
        raise AstroclustError(
            f"In the table `galaxies`, {wrong[0]} of {survey} has {name} = {wrong[1]!r}. "
            "Correct it with the SQLite client that changed it. An unknown value is NULL."
        )


@contextmanager
def unwatched(db: Database) -> Iterator[None]:
    """Within a transaction, write to `galaxies` without noting the cells that change."""
    query = "SELECT name, sql FROM sqlite_master WHERE name IN ('galaxy_added', 'galaxy_changed')"
    triggers = dict(db.execute(query))
    for name in triggers:
        db.execute(f"DROP TRIGGER {name}")
    yield
    for sql in triggers.values():
        db.execute(sql)


def note_changed(db: Database, survey: str, healpix: np.ndarray) -> None:
    cells = {"survey": survey, "cell": np.unique(_cell_of(healpix))}
    insert_columns(db, "changed_cells", cells, "ON CONFLICT DO NOTHING")


def note_added(db: Database, survey: str, import_id: int, rows: Mapping[str, np.ndarray]) -> None:
    """Set aside rows that were just added, sorted by `healpix`, to save reading them back."""
    _, place, counts = np.unique(_cell_of(rows["healpix"]), return_inverse=True, return_counts=True)
    few = counts[place] < _FEWEST_CACHED
    note_changed(db, survey, rows["healpix"][few])
    rows = {name: values[~few] if few.any() else values for name, values in rows.items()}
    redshifts = [np.isfinite(rows[name]) for name in ("z_spec", "cz") if name in rows]
    if redshifts:
        rows["redshift_import_id"] = np.where(np.any(redshifts, axis=0), import_id, np.nan)
    db.execute("CREATE TEMP TABLE IF NOT EXISTS added_blocks (survey, cell, names, n, content)")
    db.execute("CREATE INDEX IF NOT EXISTS added_by_cell ON added_blocks (survey, cell)")
    db.conn.executemany(
        "INSERT INTO added_blocks VALUES (?, ?, ?, ?, ?)",
        (
            (survey, cell, json.dumps(block.names), len(block.healpix), block.to_bytes())
            for cell, block in _by_cell(rows)
        ),
    )


def is_behind(db: Database) -> bool:
    """Whether rows have changed that `catch_up` has yet to read."""
    return db.execute("SELECT 1 FROM changed_cells").fetchone() is not None


def note_edits(db: Database) -> None:
    """Mark the imports whose galaxies another program has changed."""
    db.execute(
        "UPDATE imports SET rows_edited = 1 WHERE survey IN "
        "(SELECT survey FROM changed_cells JOIN surveys ON name = survey WHERE location IS NULL)"
    )


def catch_up(db: Database) -> None:
    """Within a transaction, bring all that describes the galaxies in line with their rows."""
    added = db.execute("SELECT 1 FROM temp.sqlite_master WHERE name = 'added_blocks'").fetchone()
    query = "SELECT DISTINCT survey FROM changed_cells"
    if added:
        # Rows that were set aside are a whole cell only if that was empty before.
        db.execute(
            "INSERT OR IGNORE INTO changed_cells "
            "SELECT survey, cell FROM added_blocks JOIN survey_cells USING (survey, cell)"
        )
        query += " UNION SELECT survey FROM added_blocks"
    for (name,) in db.execute(query).fetchall():
        db.execute("INSERT OR IGNORE INTO surveys (name, kind) VALUES (?, 'photometry')", [name])
        survey = all_surveys(db)[name]
        if not survey.is_registered:
            before = _revision(db, name)
            if added:
                _describe(db, name, _added_blocks(db, name))
            _describe(db, name, _changed_blocks(db, name))
            _sum_up(db, survey, before)
        db.execute("DELETE FROM changed_cells WHERE survey = ?", [name])
    if added:
        db.execute("DROP TABLE added_blocks")


def _added_blocks(db: Database, survey: str) -> Iterator[tuple[int, _Block]]:
    pieces = db.execute(
        "SELECT cell, names, n, content FROM added_blocks WHERE survey = ?1 "
        "AND cell NOT IN (SELECT cell FROM changed_cells WHERE survey = ?1) ORDER BY cell",
        [survey],
    )
    for cell, group in groupby(pieces, itemgetter(0)):
        blocks = [_Block.from_bytes(json.loads(names), n, data) for _, names, n, data in group]
        if len(blocks) == 1 and np.diff(blocks[0].healpix).all():
            yield cell, blocks[0]
            continue
        rows = concatenate(
            [
                dict(zip(block.names, block.numbers, strict=True))
                | {"healpix": block.healpix, "id": np.array(json.loads(block.ids), object)}
                for block in blocks
            ]
        )
        order = np.argsort(rows["healpix"])
        if not np.diff(rows["healpix"][order]).all():
            order = np.lexsort((rows["id"], rows["healpix"]))
        yield from _by_cell({name: values[order] for name, values in rows.items()})


def _changed_blocks(db: Database, survey: str) -> Iterator[tuple[int, _Block]]:
    """Read the changed cells. A galaxy whose `healpix` does not fit its position is moved."""
    query = "SELECT cell FROM changed_cells WHERE survey = ? ORDER BY cell"
    while cells := [cell for (cell,) in db.execute(query, [survey])]:
        db.execute(f"DELETE FROM survey_cells WHERE survey = ? AND cell IN ({query})", [survey] * 2)
        db.execute("DELETE FROM changed_cells WHERE survey = ?", [survey])
        for rows in _read_rows(db, survey, cells):
            if not (np.all(abs(rows["dec"]) <= 90) and np.isfinite(rows["ra"]).all()):
                _require(db, survey, "dec", "abs(dec) <= 90")
                _require(db, survey, "ra", "abs(ra) <= 360")
            healpix = pixels.pixel_of(rows["ra"], rows["dec"])
            moved = healpix != rows["healpix"]
            keys = {"survey": survey, "id": rows["id"][moved]}
            update_columns(db, "galaxies", keys, {"healpix": healpix[moved]})
            yield from _by_cell(rows)


def _describe(db: Database, survey: str, blocks: Iterator[tuple[int, _Block]]) -> None:
    for cell, block in blocks:
        _save(block)
        db.conn.execute(
            "REPLACE INTO survey_cells VALUES (?, ?, ?, ?, ?, ?)",
            [survey, cell, len(block.healpix), json.dumps(block.names), *block.hashes],
        )


def _revision(db: Database, survey: str) -> str | None:
    """A hash of a survey's measurements; None before an upgraded catalog's rows are first read."""
    query = "SELECT digest FROM survey_cells WHERE survey = ? ORDER BY cell"
    digests = [digest for (digest,) in db.execute(query, [survey])]
    return None if None in digests else hashlib.sha256("".join(digests).encode()).hexdigest()


def _sum_up(db: Database, survey: SurveyRecord, before: str | None) -> None:
    query = "SELECT columns, sum(n_galaxies) FROM survey_cells WHERE survey = ? GROUP BY columns"
    counts = dict(db.execute(query, [survey.name]))
    filled = {"id"}.union(*map(json.loads, counts)) - {"redshift_import_id"}
    if "z_phot_trained" in filled:
        filled |= {"z_phot", "z_phot_err"}
    in_order = dict.fromkeys([*survey.columns, *db.table("galaxies").columns_dict])
    now = _revision(db, survey.name)
    db.execute(
        "UPDATE surveys SET n_galaxies = ?, columns = ?, revision = ? WHERE name = ?",
        [
            sum(counts.values()),
            json.dumps([name for name in in_order if name in filled]),
            # An upgraded catalog keeps the revision that its runs name, until a galaxy changes.
            survey.revision if before in (None, now) else now,
            survey.name,
        ],
    )


def drop_cached(db: Database) -> None:
    """Delete the arrays of a catalog that will not be used again."""
    for (name,) in db.execute("SELECT block FROM survey_cells WHERE block IS NOT NULL"):
        with suppress(OSError):
            (_cache_folder() / name).unlink()


def _cache_folder() -> Path:
    return user_cache_path("astroclust") / "galaxies"


def _load(file: Path, names: list[str], n: int) -> _Block | None:
    with suppress(OSError, ValueError):
        if n >= _FEWEST_CACHED:
            block = _Block.from_bytes(names, n, file.read_bytes())
            # A file is cut short while it is being written, or if its writer was killed.
            if block.ids.endswith(b'"]'):
                os.utime(file)
                return block
    return None


def _save(block: _Block) -> None:
    """The cache only saves time, so a folder that is full or read-only is no error."""
    if len(block.healpix) < _FEWEST_CACHED:
        return
    file = _cache_folder() / block.hashes[1]
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        # Each writer gets a file to itself, so that two cannot interleave.
        file.unlink(missing_ok=True)
        with file.open("xb") as stream:
            stream.write(block.to_bytes())
        # One write in 256 makes room, by deleting the files that were used longest ago.
        if file.name.startswith("00"):
            files = {each: each.stat() for each in file.parent.iterdir()}
            room = _CACHE_BYTES
            for each in sorted(files, key=lambda each: -files[each].st_mtime):
                room -= files[each].st_size
                if room < 0:
                    each.unlink()
