"""The galaxies of each sky cell as arrays: a copy of `galaxies` that is quick to read.

Triggers drop the block of a cell whose rows change, and such a cell is read from its rows until
it is packed again. So a read is never stale, whoever changed the table.
"""

import json
from collections.abc import Sequence

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, surveys
from astroclust.catalog.database import writing
from astroclust.catalog.rows import in_ranges, quoted
from astroclust.columns import Columns
from astroclust.sky import pixels

#: Cells packed in one transaction, so that no other command waits long. Our own choice.
_CELLS_AT_ONCE = 100


def names_read(survey: surveys.SurveyRecord) -> tuple[str, ...]:
    """The survey's columns, with those that say where its redshifts came from."""
    has_redshifts = {"z_spec", "cz"} & set(survey.columns)
    return survey.columns + (galaxies.REDSHIFT_ORIGIN if has_redshifts else ())


def pack(db: Database, survey: surveys.SurveyRecord) -> None:
    """Give a block to each cell of a stored survey that lacks one with the survey's columns."""
    if survey.is_registered or not survey.n_galaxies:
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
                    block = healpix.tobytes(), numbers.tobytes(), json.dumps(ids.tolist())
                    db.execute(
                        "INSERT OR REPLACE INTO galaxy_blocks VALUES (?, ?, ?, ?, ?, ?)",
                        [survey.name, cell, json.dumps(names), *block],
                    )


def read_galaxies(db: Database, survey: surveys.SurveyRecord, ranges: np.ndarray | None) -> Columns:
    """The columns of `names_read`, in sorted HEALPix index ranges or everywhere, in sky order."""
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    names = _numeric(survey)
    all_numbers, all_ids = [np.empty((len(names), 0))], [np.empty(0, object)]
    for cell in _cells_in(db, survey.name, ranges):
        block = db.execute(
            "SELECT healpix, numbers, ids FROM galaxy_blocks "
            "WHERE survey = ? AND cell = ? AND names = ?",
            [survey.name, cell, json.dumps(names)],
        ).fetchone()
        if block:
            inside = pixels.in_ranges(np.frombuffer(block[0], "<i8"), ranges)
            rows = slice(None) if inside.all() else inside
            numbers = np.frombuffer(block[1], "<f8").reshape(len(names), -1)[:, rows]
            ids = np.array(json.loads(block[2]), object)[rows]
        else:
            spans = ranges.clip(*_range_of(cell)[0])
            _, numbers, ids = _from_rows(db, survey.name, names, spans[spans[:, 0] < spans[:, 1]])
        all_numbers.append(numbers)
        all_ids.append(ids)
    found = {name: np.concatenate([n[k] for n in all_numbers]) for k, name in enumerate(names)}
    found["id"] = np.concatenate(all_ids)
    return {name: found[name] for name in names_read(survey)}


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
