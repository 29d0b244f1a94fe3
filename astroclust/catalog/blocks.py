"""The galaxies of each sky cell as arrays: a copy of `galaxies` that is quick to read.

Triggers drop the block of a cell whose rows change, and such a cell is read from its rows until
it is packed again. So a read is never stale, whoever changed the table.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, surveys
from astroclust.catalog.database import writing
from astroclust.catalog.rows import in_ranges, quoted
from astroclust.galaxy_ids import StoredIds
from astroclust.sky import pixels

#: Cells packed in one transaction, so that no other command waits long. Our own choice.
_CELLS_AT_ONCE = 100


def names_read(survey: surveys.SurveyRecord) -> tuple[str, ...]:
    """The survey's columns, with those that say where its redshifts came from."""
    return survey.columns + (galaxies.REDSHIFT_ORIGIN if survey.has_redshifts else ())


def pack(db: Database, survey: surveys.SurveyRecord) -> None:
    """Give a block to each cell of a stored survey that lacks one with the survey's columns."""
    if survey.is_registered or _is_sparse(survey) or not survey.n_galaxies:
        return
    names = _numeric(survey)
    missing = db.execute(
        "SELECT cell FROM survey_cells AS c WHERE survey = ?1 AND NOT EXISTS "
        "(SELECT 1 FROM galaxy_blocks WHERE survey = ?1 AND cell = c.cell AND names = ?2)",
        [survey.name, json.dumps(names)],
    ).fetchall()
    for start in range(0, len(missing), _CELLS_AT_ONCE):
        with writing(db):
            for (cell,) in missing[start : start + _CELLS_AT_ONCE]:
                healpix, numbers, ids = _from_rows(db, survey.name, names, _range_of(cell))
                # A block with no galaxies would outlast its survey, as no trigger would drop it.
                if len(ids):
                    db.execute(
                        "INSERT OR REPLACE INTO galaxy_blocks VALUES (?, ?, ?, ?, ?, ?)",
                        [survey.name, cell, json.dumps(names), *_as_block(healpix, numbers, ids)],
                    )


def read_galaxies(
    db: Database, survey: surveys.SurveyRecord, ranges: np.ndarray | None
) -> dict[str, Any]:
    """The columns of `names_read`, in sorted HEALPix index ranges or everywhere, in sky order.

    All are arrays but `id`, which may be a `StoredIds`.
    """
    if _is_sparse(survey):
        return galaxies.read_galaxies(db, survey.name, names_read(survey), ranges)
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    names = _numeric(survey)
    all_numbers, all_rows, id_lists, starts = [np.empty((len(names), 0))], [np.arange(0)], [], [0]
    for cell in _cells_in(db, survey.name, ranges):
        spans = ranges.clip(*_range_of(cell)[0])
        spans = spans[spans[:, 0] < spans[:, 1]]
        block = db.execute(
            "SELECT healpix, numbers, ids FROM galaxy_blocks "
            "WHERE survey = ? AND cell = ? AND names = ?",
            [survey.name, cell, json.dumps(names)],
        ).fetchone() or _as_block(*_from_rows(db, survey.name, names, spans))
        healpix = np.frombuffer(block[0], "<i8")
        numbers = np.frombuffer(block[1], "<f8").reshape(len(names), -1)
        rows = np.flatnonzero(pixels.in_ranges(healpix, spans))
        all_numbers.append(numbers if len(rows) == len(healpix) else numbers.take(rows, axis=1))
        all_rows.append(starts[-1] + rows)
        id_lists.append(block[2])
        starts.append(starts[-1] + len(healpix))
    found: dict[str, Any] = dict(zip(names, np.concatenate(all_numbers, axis=1), strict=True))
    found["id"] = StoredIds(id_lists, np.array(starts), np.concatenate(all_rows))
    return {name: found[name] for name in names_read(survey)}


def _is_sparse(survey: surveys.SurveyRecord) -> bool:
    """A list of velocities has a galaxy or two in a cell, so its rows are quicker than blocks."""
    return survey.kind == "velocities"


def _as_block(
    healpix: np.ndarray, numbers: np.ndarray, ids: np.ndarray
) -> tuple[bytes, bytes, str]:
    return healpix.tobytes(), numbers.tobytes(), json.dumps(ids.tolist())


def _numeric(survey: surveys.SurveyRecord) -> list[str]:
    return sorted(set(names_read(survey)) - {"id"})


def _range_of(cell: int) -> np.ndarray:
    return pixels.index_ranges(np.array([cell]), pixels.CELL_ORDER)


def _cells_in(db: Database, survey: str, ranges: np.ndarray) -> list[int]:
    """The survey's cells that the ranges touch, in order."""
    ends = pixels.coarsen(ranges - [0, 1], pixels.INDEX_ORDER, pixels.CELL_ORDER)
    rows = db.execute(
        "SELECT DISTINCT cell FROM json_each(?) AS span CROSS JOIN survey_cells ON cell BETWEEN "
        "json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]') "
        "WHERE survey = ? ORDER BY cell",
        [json.dumps(ends.tolist()), survey],
    )
    return [cell for (cell,) in rows]


def _from_rows(
    db: Database, survey: str, names: Sequence[str], ranges: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The galaxies' HEALPix indices, their numbers of shape (len(names), n), and their ids."""
    source, spans = in_ranges("galaxies", ranges)
    listed = ", ".join(f"galaxies.{quoted(name)}" for name in ("healpix", "id", *names))
    cursor = db.execute(f"SELECT {listed} FROM {source} WHERE survey = ?", [spans, survey])
    rows = np.fromiter(cursor, [("healpix", "<i8"), ("id", object), *((n, "<f8") for n in names)])
    return rows["healpix"], np.array([rows[name] for name in names], "<f8"), rows["id"].copy()
