from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say_if_stale, show


def command(
    labels: Annotated[
        Path | None, Argument(help="A file of galaxies, with ids or positions.")
    ] = None,
    run: options.Run = None,
    against: Annotated[
        int | None, Option(metavar="N", help="Compare with this run instead of a file.")
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The file's labels.  [default: every row is a member]"),
    ] = None,
    member: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A label of members. Repeatable.  [default: 1, true, yes]"),
    ] = None,
    labelled_only: Annotated[
        bool, Option("--labelled-only", help="Leave out the galaxies that have no label.")
    ] = False,
    candidate: Annotated[
        str | None, Option(metavar="NAME", help="Only this candidate's members.")
    ] = None,
    match_arcsec: Annotated[
        float | None,
        Option(help="How far positions may differ.  [default: 20 for a virgo run, else 2]"),
    ] = None,
    column: options.Columns = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Score a run's members against labels or another run."""
    table = astroclust.compare(
        labels,
        run=run,
        against=against,
        label=label,
        member=member or (),
        labelled_only=labelled_only,
        candidate=candidate,
        match_arcsec=match_arcsec,
        columns=options.pairs(column, "--column"),
        db=db,
    )
    show(table, as_json=as_json)
    say_if_stale(run, db)
