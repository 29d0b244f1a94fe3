from typing import Annotated

import typer
from typer import Option

import astroclust
from astroclust.cli._options import Db, Json
from astroclust.cli._output import say, show
from astroclust.errors import UsageError

_COLUMNS = ("id", "kind", "source", "survey", "rows_read", "rows_added", "rows_updated")


def command(
    remove: Annotated[
        int | None,
        Option(metavar="N", help="Take import N back, and restore the values that it replaced."),
    ] = None,
    remove_survey: Annotated[
        str | None, Option(metavar="NAME", help="Remove a survey with all its imports.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the imports, or remove one. Runs that rested on it are kept, and become stale."""
    if remove is not None and remove_survey is not None:
        raise UsageError("Give either --remove or --remove-survey.")
    listed = astroclust.imports(db=db)
    if remove is not None:
        for row in (row for row in listed if row["id"] == remove and not yes):
            what = f"{row['source']}, {row['kind']}, {row['created_at']}"
            typer.confirm(f"Remove import {remove} ({what})?", abort=True, err=True)
        notes = astroclust.remove_import(remove, db=db)
    elif remove_survey is not None:
        if not yes and remove_survey.lower() in listed["survey"].tolist():
            typer.confirm(f"Remove the survey {remove_survey}?", abort=True, err=True)
        notes = astroclust.remove_survey(remove_survey, db=db)
    else:
        show(
            listed,
            as_json=as_json,
            columns=(*_COLUMNS, "created_at"),
            json_columns=("options", "columns", "notes"),
        )
        return
    say(*notes)
