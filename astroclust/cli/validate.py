from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli._options import Db, Json
from astroclust.cli._output import say_if_stale, show


def command(
    run: Annotated[
        list[int] | None, Option(metavar="N", help="A run to score. Repeatable.  [default: all]")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Score runs' redshifts against z_known, side by side."""
    table = astroclust.validate(run, db=db)
    show(table, as_json=as_json)
    for number in table["run"].tolist():
        say_if_stale(number, db)
