"""Opening a catalog: its path, its migrations, its transactions and its errors."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlite_utils import Database, Migrations

from astroclust.catalog import blocks
from astroclust.catalog.checkpoints import remove_abandoned_checkpoints
from astroclust.errors import AstroclustError

CatalogPath = str | os.PathLike[str] | None

#: They are installed inside the package, but lie beside it in a clone.
_MIGRATIONS = next(filter(Path.is_dir, (p / "migrations" for p in Path(__file__).parents[1:3])))
#: Marks the file as a catalog: "ACLU" in ASCII, as the first migration sets it.
_APPLICATION_ID = 0x41434C55
#: How long to wait for another command's lock: enough to import a few million galaxies.
_WAIT_SECONDS = 60
#: A longer wait is announced.
_QUIET_WAIT_SECONDS = 2
#: Instructions of SQLite's virtual machine between two looks for Ctrl-C: about 10 ms.
_STEPS_BETWEEN_SIGNALS = 1_000_000
_CAUSES = {
    "SQLITE_BUSY": "is in use by another command. Try again when that has ended",
    "SQLITE_CANTOPEN": "cannot be opened. Check that its folder exists and can be written to",
    "SQLITE_CORRUPT": "is damaged. Restore it from a copy",
    "SQLITE_FULL": "cannot grow, because the disk is full. The unfinished step was undone",
    "SQLITE_IOERR": "could not be read or written. Check the disk and the space left on it",
    "SQLITE_NOTADB": "is not an astroclust catalog. Choose another file with --db",
    "SQLITE_READONLY": "is read-only, or its folder is. Work on a copy that you can write to",
}


def catalog_path(path: CatalogPath = None) -> Path:
    """The given path, else $ASTROCLUST_DB, else ./astroclust.db."""
    return Path(path or os.environ.get("ASTROCLUST_DB") or "astroclust.db").expanduser()


@contextmanager
def open_catalog(path: CatalogPath = None, *, create: bool = False) -> Iterator[Database]:
    """A catalog with the current schema. SQLite's failures become clear errors."""
    file = catalog_path(path)
    if file.is_dir():
        raise AstroclustError(f"{file} is a folder. Name a catalog file with --db.")
    if not create and not file.exists():
        raise _no_catalog(f"There is no catalog at {file}")
    try:
        with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as connection:
            db = Database(connection, execute_plugins=False, recursive_triggers=False)
            # Python sees Ctrl-C only when it runs, which a long query would never let it.
            connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
            _check_file(db, file, create=create)
            _migrate(db, file)
            remove_abandoned_checkpoints(file.resolve())
            # An import passes all its arrays through a temporary table: see blocks.py.
            connection.executescript(
                "PRAGMA foreign_keys = ON; "
                "PRAGMA temp.page_size = 65536; PRAGMA temp.secure_delete = OFF"
            )
            if blocks.is_behind(db):
                with writing(db):
                    blocks.note_edits(db)
            yield db
    except sqlite3.Error as error:
        family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if family == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        if family not in _CAUSES:
            raise
        raise AstroclustError(f"{file} {_CAUSES[family]}.") from error


def require_writable(path: CatalogPath) -> None:
    """Refuse before long work that could not be stored."""
    file = catalog_path(path).resolve()
    if file.exists() and not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
        raise AstroclustError(f"{catalog_path(path)} {_CAUSES['SQLITE_READONLY']}.")


@contextmanager
def writing(db: Database) -> Iterator[None]:
    """One transaction. It takes the write lock first, so that two writers queue."""
    if db.conn.in_transaction:
        yield
        return
    _when_free(db, "BEGIN IMMEDIATE")
    with db.conn:
        yield
        blocks.catch_up(db)


def _when_free(db: Database, sql: str) -> list[Any]:
    """Wait for a lock here and not in SQLite, where the wait is silent and deaf to Ctrl-C."""
    start, told = time.monotonic(), False
    db.execute("PRAGMA busy_timeout = 200")
    try:
        while True:
            try:
                return db.execute(sql).fetchall()
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - start
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or waited > _WAIT_SECONDS:
                    raise
            if waited > _QUIET_WAIT_SECONDS and not told:
                logging.getLogger("astroclust").warning(
                    "Waiting up to %d s for another command that is writing.", _WAIT_SECONDS
                )
                told = True
    finally:
        db.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")


def _no_catalog(cause: str) -> AstroclustError:
    return AstroclustError(
        f"{cause}. Start one with `astroclust import` or `astroclust fetch`, "
        "or name another with --db."
    )


def _check_file(db: Database, file: Path, *, create: bool) -> None:
    [(has_tables, application_id, page_bytes)] = _when_free(
        db,
        "SELECT EXISTS (SELECT 1 FROM sqlite_master), application_id, page_size "
        "FROM pragma_application_id, pragma_page_size",
    )
    if has_tables and application_id != _APPLICATION_ID:
        raise AstroclustError(f"{file} {_CAUSES['SQLITE_NOTADB']}.")
    # SQLite notices missing pages, but reads the lost end of the last one as zeros.
    if file.stat().st_size % page_bytes:
        raise AstroclustError(f"{file} {_CAUSES['SQLITE_CORRUPT']}.")
    if not has_tables and not create:
        raise _no_catalog(f"{file} is empty, and not yet a catalog")


def _migrate(db: Database, file: Path) -> None:
    steps = {step.name: step for step in _MIGRATIONS.glob("*.sql")}
    ledger, applied = Migrations.migrations_table, set()
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [ledger]).fetchone():
        query = f"SELECT name FROM {ledger} WHERE migration_set = 'astroclust'"
        applied = {name for (name,) in db.execute(query)}
    if applied - steps.keys():
        raise AstroclustError(
            f"{file} was written by a newer version of astroclust. Upgrade astroclust to open it."
        )
    if applied != steps.keys():
        migrations = Migrations("astroclust")
        for name in sorted(steps):
            migrations(name=name)(partial(_run_script, script=steps[name].read_text("utf-8")))  # type: ignore[type-var]
        # Larger pages than the usual 4 kB are filled sooner. It bears only on a new file.
        db.execute("PRAGMA page_size = 8192")
        with writing(db):
            migrations.apply(db)


def _run_script(db: Database, script: str) -> None:
    # sqlite3's executescript would commit, and that of sqlite-utils is quadratic in time.
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
