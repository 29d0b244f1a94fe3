from pathlib import Path
from typing import Annotated

import typer

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show


def command(
    calibrators: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Clusters of known redshift to fit to, besides the candidates."
        ),
    ] = None,
    column: options.Columns = None,
    method: options.Method = defaults.CLUSTER_METHOD,
    settings: options.Settings = None,
    survey: options.Survey = None,
    workers: options.Workers = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Fit the survey's colour model, and give galaxies photo-z."""
    with progress_bars() as progress:
        table = astroclust.train(
            calibrators=calibrators,
            columns=options.pairs(column, "--column"),
            method=method,
            parameters=options.pairs(settings, "--set"),
            survey=survey,
            workers=workers,
            db=db,
            progress=progress,
        )
    if len(table) or as_json:
        say("Cross-validated accuracy, in (z_phot - z) / (1 + z):")
        show(table, as_json=as_json)
    say("\n".join(table.meta["notes"]))
