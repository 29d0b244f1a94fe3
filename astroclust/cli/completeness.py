from pathlib import Path
from typing import Annotated, Any

from typer import Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show
from astroclust.errors import UsageError


def command(
    run: options.Run = None,
    injections: Annotated[
        int | None,
        Option(help="How many clusters to inject.  [default: 10000; for a search, 200 a deg²]"),
    ] = None,
    richness: Annotated[
        str, Option(metavar="A,B", help="The richnesses to inject.  [default: 5 to 100]")
    ] = "",
    redshifts: Annotated[
        str, Option(metavar="A,B", help="The redshifts to inject.  [default: steps of 0.1]")
    ] = "",
    miscentered: Annotated[
        float, Option(metavar="SHARE", help="The share of sources that lie off their cluster.")
    ] = 0.0,
    seed: Annotated[int | None, Option(help="Seeds the clusters.  [default: the run's]")] = None,
    stored: Annotated[
        bool, Option("--stored", help="Use the run's earlier injections, and make none.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table, in a format of `export`.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it in a .png, .pdf or .svg.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is not an unedited export.")
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Measure the share of clusters that a run confirms, by injecting them."""
    files: dict[str, Any] = {"out": out, "plot": plot, "overwrite": overwrite, "db": db}
    if stored:
        table = astroclust.selection_function(run, **files)
    else:
        with progress_bars() as progress:
            table = astroclust.completeness(
                run,
                injections=injections,
                richness=_numbers(richness, "--richness"),
                redshifts=_numbers(redshifts, "--redshifts"),
                miscentered_share=miscentered,
                seed=seed,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                **files,
            )
    show(table, as_json=as_json)
    meta = table.meta
    cut = f"p_false ≤ {meta['p_cut']:.3g}" if "p_cut" in meta else "the density rule"
    say(
        f"Run {meta['run']}: {meta['n_injections']:,} injected clusters, judged by {cut}. "
        "The figures hold for clusters like the injected ones."
    )
    say(*meta["notes"])


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise UsageError(f"{option} takes numbers with commas between, not {text!r}.") from None
