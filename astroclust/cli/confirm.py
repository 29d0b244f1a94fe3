from typing import Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results, tally
from astroclust.cli._purity import PriorPurity, say_false_share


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
    prior_purity: PriorPurity = None,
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
            purity=purity,
            prior_purity=prior_purity,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    run = table.meta["run"]
    show_results(table, as_json=as_json)
    say(f"Run {run}: {tally(table)}.")
    if rule == "p_false":
        cuts, cut = astroclust.purity(run, db=db), table.meta["p_cut"]
        if purity and cut:
            say(f"A purity of {purity:g} allows a cut at p_false {cut:.3g}.")
        elif purity:
            say(f"No cut reaches a purity of {purity:g}.")
        for row in cuts:
            if row["max_p_false"] == cut and row["n_kept"] and not purity:
                say(f"About {row['expected_false']:.1f} of those confirmed are chance matches.")
        say_false_share(cuts.meta)
    elif "unjudged" in table["status"]:
        say("A candidate stays unjudged where the known clusters set no threshold at its redshift.")
    for note in table.meta["notes"]:
        say(note)
