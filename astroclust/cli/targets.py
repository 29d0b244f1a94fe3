from pathlib import Path
from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say, show


def command(
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the list, in the extension's format.")
    ] = None,
    mag_limit: Annotated[
        float | None, Option(metavar="MAG", help="The faintest magnitude; r where there is one.")
    ] = None,
    min_separation: Annotated[
        float, Option(metavar="ARCSEC", help="The least distance between two targets.")
    ] = 0.0,
    min_probability: Annotated[
        float, Option(metavar="P", help="The least membership probability, but for centrals.")
    ] = 0.2,
    per_cluster: Annotated[
        int | None, Option(metavar="N", help="The most targets for each cluster.")
    ] = None,
    candidate: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this candidate. Repeatable.")
    ] = None,
    unconfirmed: Annotated[
        bool, Option("--unconfirmed", help="Include the unconfirmed candidates.")
    ] = False,
    sexagesimal: Annotated[
        bool, Option("--sexagesimal", help="Add the positions as hh:mm:ss and dd:mm:ss.")
    ] = False,
    charts: Annotated[
        Path | None,
        Option(metavar="PATH", help="Finding charts: one PDF file, or a folder of PNG files."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is not an unedited export.")
    ] = False,
    run: options.Run = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """List galaxies for spectroscopic follow-up."""
    table = astroclust.targets(
        run,
        candidates=candidate or (),
        mag_limit=mag_limit,
        min_separation_arcsec=min_separation,
        min_probability=min_probability,
        per_cluster=per_cluster,
        unconfirmed=unconfirmed,
        sexagesimal=sexagesimal,
        db=db,
    )
    if charts and len(table):
        from astroclust.report.charts import write_charts

        write_charts(table, charts.expanduser(), overwrite=overwrite, db=db)
        say(f"The finding charts are in {charts}.")
    if out:
        say(*astroclust.write_table(table, out, overwrite=overwrite))
    if as_json or not out:
        show(table, as_json=as_json)
    clusters = len(set(table["candidate"].tolist()))
    runs = ", ".join(map(str, table.meta.get("runs", [table.meta["run"]])))
    say(f"Run {runs}. Targets: {len(table):,}. Clusters: {clusters:,}.")
    if skipped := table.meta["skipped"]:
        say(f"Left out: {', '.join(skipped)}.")
    if table.meta["mag"]:
        say(f"mag is {table.meta['mag']}.")
    say(*table.meta["notes"])
