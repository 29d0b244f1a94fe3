from typing import Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results, tally


def command(
    run: options.Run = None,
    rule: Annotated[
        str, Option(metavar="NAME", help="p_false, or density for the rule of Mahmoud et al.")
    ] = "p_false",
    max_p_false: Annotated[
        float, Option(metavar="P", help="Confirm at or below this false-match probability.")
    ] = defaults.MAX_P_FALSE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Give verdicts, calibrating first if that is still to do."""
    with progress_bars() as progress:
        table = astroclust.confirm(
            run,
            rule=rule,
            max_p_false=max_p_false,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    run = table.meta["run"]
    show_results(table, as_json=as_json)
    say(f"Run {run}: {tally(table)}.")
    if rule == "p_false":
        for row in astroclust.purity(run, db=db):
            if row["max_p_false"] == max_p_false and row["n_kept"]:
                say(f"About {row['expected_false']:.1f} of those confirmed are chance matches.")
    elif "unjudged" in table["status"]:
        say("A candidate stays unjudged where the known clusters set no threshold at its redshift.")
    for note in table.meta["notes"]:
        say(note)
