from pathlib import Path
from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli._options import Db, Run
from astroclust.cli._output import progress_bars, say


def command(
    out: Annotated[
        Path,
        Option(metavar="FILE", help="A .fits, .vot, .ecsv, .csv, .parquet, .tex, .mrt or .reg."),
    ],
    run: Run = None,
    members: Annotated[bool, Option("--members", help="Write galaxies, not clusters.")] = False,
    status: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Keep these verdicts, such as confirmed.  [default: all]"),
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="A,B", help="These columns, in this order.")
    ] = None,
    layout: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="table1, table2 or table3 of Mahmoud et al. (2016); "
            "redmapper or clevar; or full, for every column.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        Option(metavar="NAME", help="For a search: zmask (to a .hsp), area, randoms or counts."),
    ] = None,
    randoms: Annotated[int, Option(help="Random points for each cluster.")] = 50,
    title: Annotated[str | None, Option(metavar="TEXT", help="Your paper's title.")] = None,
    authors: Annotated[str | None, Option(metavar="TEXT", help="Your paper's authors.")] = None,
    caption: Annotated[str | None, Option(metavar="TEXT", help="The table's caption.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is not an unedited export.")
    ] = False,
    db: Db = None,
) -> None:
    """Write the clusters or their members to a file, with provenance and citations."""
    with progress_bars() as progress:
        written = astroclust.export(
            out,
            run=run,
            members=members,
            status=status or (),
            columns=columns or (),
            layout=layout,
            table=table,
            randoms=randoms,
            title=title,
            authors=authors,
            caption=caption,
            overwrite=overwrite,
            db=db,
            progress=progress,
        )
    rows = "1 row" if len(written) == 1 else f"{len(written):,} rows"
    runs = [
        str(m["run"]) for m in (written.meta, *written.meta.get("other_runs", ())) if "run" in m
    ]
    source = f"run{'s' * (len(runs) > 1)} {', '.join(runs)}" if runs else "the candidates"
    beside = f", and provenance to {out}.json" if out.suffix.lower() == ".csv" else ""
    say(f"Wrote {rows} of {source} to {out}{beside}.")
    say(*written.meta["notes"])
