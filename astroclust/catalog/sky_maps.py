"""Storing a survey's footprint and depth map, and reading them back by sky region."""

import json

import numpy as np
from sqlite_utils import Database

from astroclust.sky import pixels
from astroclust.sky.maps import SkyMap

#: The kinds of import that are maps. Of each kind, a survey's latest one holds.
KINDS = ("footprint", "depth")
_TILE_BITS = 2 * (pixels.INDEX_ORDER - pixels.TILE_ORDER)


def store_map(db: Database, import_id: int, sky_map: SkyMap) -> None:
    rows = (
        (import_id, tile, part.ranges.astype("<i8").tobytes(), part.levels.astype("<f4").tobytes())
        for tile in range(12 * 4**pixels.TILE_ORDER)
        if len((part := sky_map.within(tile << _TILE_BITS, tile + 1 << _TILE_BITS)).levels)
    )
    db.conn.executemany("INSERT INTO sky_maps VALUES (?, ?, ?, ?)", rows)


def current_import(db: Database, survey: str, kind: str) -> int | None:
    """The import of the survey's map of this kind, if it has one."""
    sql = "SELECT max(id) FROM imports WHERE survey = ? AND kind = ? AND removed_at IS NULL"
    return db.execute(sql, [survey, kind]).fetchone()[0]


def read_map(
    db: Database, survey: str, kind: str, ranges: np.ndarray | None = None
) -> SkyMap | None:
    """A survey's map, if it has one: all of it, or the tiles that sorted index ranges touch."""
    if (import_id := current_import(db, survey, kind)) is None:
        return None
    tiles = np.arange(12 * 4**pixels.TILE_ORDER)
    if ranges is not None:
        first, last = ranges[:, 0] >> _TILE_BITS, ranges[:, 1] - 1 >> _TILE_BITS
        tiles = tiles[np.searchsorted(first, tiles, side="right") > np.searchsorted(last, tiles)]
    rows = db.execute(
        "SELECT ranges, levels FROM sky_maps WHERE import_id = ? "
        "AND tile IN (SELECT value FROM json_each(?)) ORDER BY tile",
        [import_id, json.dumps(tiles.tolist())],
    ).fetchall()
    return SkyMap(
        np.frombuffer(b"".join(row[0] for row in rows), "<i8").reshape(-1, 2),
        np.frombuffer(b"".join(row[1] for row in rows), "<f4"),
    )
