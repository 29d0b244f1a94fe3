from typing import Annotated

from typer import Option

from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_run, tally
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
    from astroclust.api.confirm import Cut, give_verdicts, summary

    wanted = Cut(rule=rule, max_p_false=max_p_false, purity=purity, prior_purity=prior_purity)
    with progress_bars() as progress:
        judged = give_verdicts(run, wanted, workers, scheduler, db, progress)
    statuses = show_run(judged, as_json=as_json)["status"]
    say(f"Run {judged.id}: {tally(statuses)}.")
    if rule == "p_false":
        cut, cuts, fitted = summary(judged)
        if purity and cut:
            say(f"A purity of {purity:g} allows a cut at p_false {cut:.3g}.")
        elif purity:
            say(f"No cut reaches a purity of {purity:g}.")
        else:
            row = list(cuts["max_p_false"]).index(cut)
            if kept := cuts["n_kept"][row]:
                limit = "at most " if fitted["p_real_note"] else ""
                say(
                    f"Expected number of chance matches among the {kept:,} that pass the cut: "
                    f"{limit}{cuts['expected_false'][row]:.1f}."
                )
        say_false_share(fitted)
    elif "unjudged" in statuses:
        say("A candidate stays unjudged where the known clusters set no threshold at its redshift.")
    for note in judged.meta["notes"]:
        say(note)
