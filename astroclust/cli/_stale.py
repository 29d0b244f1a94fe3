"""Telling the user that a command has shown a stale run."""

from pathlib import Path

from astroclust.cli._output import say


def say_if_stale(run: int | None, db: Path | None) -> None:
    from astroclust.catalog.database import open_catalog
    from astroclust.catalog.runs import find_run
    from astroclust.catalog.staleness import later_inputs

    with open_catalog(db) as catalog:
        for note in later_inputs(catalog, find_run(catalog, run)):
            say(note)
