"""Stored images and their tiles."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlite_utils import Database

from astroclust.catalog.database import writing
from astroclust.catalog.rows import insert_row, insert_sql

#: A cut-out of another name is looked at if its centre is this near in Dec, in degrees.
_NEAR_DEG = 0.02
_HAS_PIXELS = "EXISTS (SELECT 1 FROM image_tiles WHERE image_id = images.id)"


class ImageTile(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    pixels: bytes


def store_image(db: Database, image: Mapping[str, Any], tiles: Iterable[ImageTile]) -> int:
    """Store an image in place of the same file, or of the same cut-out, and give its id."""
    with writing(db):
        db.execute(
            "DELETE FROM images WHERE candidate IS :candidate AND "
            "iif(candidate IS NULL, sha256 = :sha256, source = :source AND kind = :kind)",
            dict(image),
        )
        image_id = insert_row(db, "images", image)
        sql = insert_sql("image_tiles", ["image_id", *ImageTile._fields])
        db.conn.executemany(sql, ((image_id, *tile) for tile in tiles))
    return image_id


def delete_imported(db: Database, source: str) -> int:
    with writing(db):
        sql = "DELETE FROM images WHERE candidate IS NULL AND instr(source || '[', ? || '[') = 1"
        return db.execute(sql, [source]).rowcount


def cutouts_of(db: Database, candidate: str, kind: str) -> dict[str, dict[str, Any]]:
    """A candidate's cut-outs by their map, each with `has_pixels`."""
    sql = f"SELECT *, {_HAS_PIXELS} AS has_pixels FROM images WHERE candidate = ? AND kind = ?"
    return {row["source"]: row for row in db.query(sql, [candidate, kind])}


def recent_ages_seconds(db: Database) -> list[float]:
    """How long ago each cut-out of the last minute came."""
    rows = db.execute(
        "SELECT (julianday('now') - julianday(created_at)) * 86400 AS age FROM images "
        "WHERE candidate IS NOT NULL AND age BETWEEN 0 AND 60"
    )
    return [age for (age,) in rows]


def images_near(db: Database, candidate: str, dec: float, reach_deg: float) -> list[dict[str, Any]]:
    """The images that may show a place, newest first. Their RA is not looked at."""
    sql = (
        "SELECT * FROM images WHERE (candidate = :candidate OR dec BETWEEN :south AND :north "
        "OR (candidate IS NULL AND abs(dec - :dec) < radius_arcmin / 60 + :reach)) "
        f"AND {_HAS_PIXELS} ORDER BY id DESC"
    )
    band = {"south": dec - _NEAR_DEG, "north": dec + _NEAR_DEG}
    return list(db.query(sql, {"candidate": candidate, "dec": dec, "reach": reach_deg} | band))


def tiles_in(db: Database, image_id: int, box: tuple[int, int, int, int]) -> Iterator[ImageTile]:
    """The tiles that overlap a box of pixels: least x and y, then greatest."""
    rows = db.execute(
        "SELECT x, y, width, height, pixels FROM image_tiles WHERE image_id = ? "
        "AND x + width > ? AND y + height > ? AND x < ? AND y < ?",
        [image_id, *box],
    )
    return map(ImageTile._make, rows)
