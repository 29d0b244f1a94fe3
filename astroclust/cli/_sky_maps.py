"""The commands `import footprint` and `import depth`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import astroclust
from astroclust.cli._options import Db, Json, Survey
from astroclust.cli._output import import_text, show_json


def footprint(
    file: Annotated[Path, Argument(metavar="FILE", help="A MOC, or a HEALPix or healsparse mask.")],
    survey: Survey = None,
    invert: Annotated[
        bool, Option("--invert", help="The file marks the sky to leave out.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say which sky a survey covers."""
    _show(vars(astroclust.import_footprint(file, survey=survey, invert=invert, db=db)), as_json)


def depth(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A HEALPix or healsparse map of limiting magnitudes.")
    ],
    survey: Survey = None,
    sigma: Annotated[
        float, Option(metavar="N", help="The signal-to-noise ratio at those magnitudes.")
    ] = 10.0,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say how deep a survey is from place to place."""
    _show(vars(astroclust.import_depth(file, survey=survey, sigma=sigma, db=db)), as_json)


def _show(report: dict[str, object], as_json: bool) -> None:
    if as_json:
        show_json(report)
    else:
        print(import_text(report))
