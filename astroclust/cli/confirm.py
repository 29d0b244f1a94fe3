from typing import Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_run, tally


def command(
    run: options.Run = None,
    rule: Annotated[
        str, Option(metavar="NAME", help="p_false, or density for the rule of Mahmoud et al.")
    ] = "p_false",
    max_p_false: Annotated[
        float | None,
        Option(
            metavar="P",
            help="Confirm at or below this false-match probability.  "
            f"[default: {defaults.MAX_P_FALSE}]",
        ),
    ] = None,
    purity: Annotated[
        float | None,
        Option(metavar="P", help="Choose the cut so that this share of those confirmed is real."),
    ] = None,
    prior_purity: options.PriorPurity = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Give verdicts, calibrating first if that is still to do."""
    with progress_bars() as progress:
        judged = astroclust.run_confirm(
            run,
            rule=rule,
            max_p_false=max_p_false,
            purity=purity,
            prior_purity=prior_purity,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    statuses = show_run(judged, as_json=as_json)["status"]
    say(f"Run {judged.id}: {tally(statuses)}.")
    say(*judged.meta["summary"], *judged.meta["notes"])
