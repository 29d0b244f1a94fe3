"""The finished jobs of an unfinished run, in a file of their own beside the catalog.

Kept apart, they never lock the catalog against the workers that read it, and leave no gap in it.
"""

import glob
import io
import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from astroclust.columns import Columns
from astroclust.drafts import remove_abandoned
from astroclust.errors import AstroclustError


class Checkpoints:
    """Tables of columns, by the key of their job. Nothing in the file is ever unpickled."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._connection = connection
        #: None where they last only as long as this process.
        self.path = path

    def keys(self) -> set[str]:
        with _using(self.path):
            return {key for (key,) in self._connection.execute("SELECT key FROM jobs")}

    def save(self, key: str, tables: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        rows = [(key, name, _encode(columns)) for name, columns in tables.items()]
        with _using(self.path), self._connection as connection:
            if connection.execute("INSERT OR IGNORE INTO jobs VALUES (?)", [key]).rowcount:
                connection.executemany("INSERT INTO job_tables VALUES (?, ?, ?)", rows)

    def clear(self) -> None:
        with _using(self.path), self._connection as connection:
            connection.execute("DELETE FROM jobs")
            connection.execute("DELETE FROM job_tables")

    def load(self, key: str, names: Collection[str] | None = None) -> dict[str, Columns]:
        with _using(self.path):
            query = "SELECT rowid, name FROM job_tables WHERE key = ? ORDER BY rowid"
            tables = {}
            for row, name in self._connection.execute(query, [key]).fetchall():
                if names is None or name in names:
                    with self._connection.blobopen("job_tables", "content", row) as blob:
                        tables[name] = _decode(blob.read())
            return tables


def checkpoints_path(catalog: Path, key: str) -> Path:
    """`key` is 16 hexadecimal digits."""
    return catalog.with_name(f"{catalog.name}-unfinished-{key}")


@cache
def remove_abandoned_checkpoints(catalog: Path) -> None:
    """Once in a process, delete those of the runs that nobody has taken up again."""
    pattern = f"{glob.escape(catalog.name)}-unfinished-{'[0-9a-f]' * 16}"
    for ending in ("", "-journal"):
        remove_abandoned(catalog.parent.glob(pattern + ending))


@contextmanager
def open_checkpoints(path: Path | None) -> Iterator[Checkpoints]:
    """The file is removed if the block ends well, or if it holds nothing."""
    with _using(path):
        try:
            connection = _claim(path)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            # The same run is under way in another process.
            path, connection = None, _claim(None)
    checkpoints, needed = Checkpoints(connection, path), True
    try:
        yield checkpoints
        needed = False
    finally:
        with closing(connection):
            needed = needed and bool(checkpoints.keys())
        if path and not needed:
            path.unlink(missing_ok=True)
            # A killed attempt's journal stays if this one had nothing to add.
            Path(f"{path}-journal").unlink(missing_ok=True)


@contextmanager
def _using(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # On damaged bytes, zipfile and NumPy raise anything.
        raise AstroclustError(
            f"The finished tiles cannot be kept in {path or 'a temporary file'}: {error}. Check "
            "that the folder can be written to and has room. If the file is damaged, delete it."
        ) from error


def _claim(path: Path | None) -> sqlite3.Connection:
    """Open and lock the file. The lock ends with the process, however that ends."""
    connection = sqlite3.connect(path or "", timeout=0)
    try:
        connection.executescript(
            "PRAGMA page_size = 65536; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS jobs (key TEXT PRIMARY KEY);"
            "CREATE TABLE IF NOT EXISTS job_tables "
            "(key TEXT, name TEXT, content BLOB, PRIMARY KEY (key, name));"
            "COMMIT"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _encode(columns: Mapping[str, np.ndarray]) -> bytes:
    """An .npz archive. Columns of text and None go as JSON, where NumPy would pickle."""
    arrays = {}
    for name, values in columns.items():
        if values.dtype == object:
            text = json.dumps(values.tolist())
            arrays[f"json {name}"] = np.frombuffer(text.encode(), np.uint8)
        else:
            arrays[f"array {name}"] = values
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def _decode(content: bytes) -> Columns:
    columns = {}
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        for label, values in archive.items():
            form, _, name = label.partition(" ")
            if form == "json":
                values = np.array(json.loads(values.tobytes()), object)
            columns[name] = values
    return columns
