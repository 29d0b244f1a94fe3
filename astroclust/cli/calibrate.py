from typing import Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show


def command(
    run: options.Run = None,
    randoms: Annotated[int, Option(help="How many random positions.")] = defaults.N_RANDOMS,
    clearance: Annotated[
        float | None,
        Option(
            metavar="ARCMIN",
            help="Their least distance from a candidate.  [default: 2 on cut-outs, else 0]",
        ),
    ] = None,
    seed: Annotated[int | None, Option(help="Seeds the positions.  [default: the run's]")] = None,
    prior_purity: options.PriorPurity = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Measure what a run's method finds at random positions."""
    with progress_bars() as progress:
        table = astroclust.calibrate(
            run,
            randoms=randoms,
            clearance_arcmin=clearance,
            seed=seed,
            prior_purity=prior_purity,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    run = table.meta["run"]
    cuts = astroclust.purity(run, db=db)
    show(cuts, as_json=as_json)
    densities = astroclust.densities(run, db=db)
    if len(densities) and not as_json:
        print("\nGalaxies per arcmin², within 500 kpc and 1 arcmin:")
        show(densities, columns=densities.colnames[1:])
    say(f"Run {run}: {randoms:,} random positions on {table.meta['sky_deg2']:.2f} deg².")
    if floors := [floor for floor in table["p_false_floor"].tolist() if floor is not None]:
        say(f"The least p_false that these can show is {min(floors):.2g}.")
    for sentence in cuts.meta["summary"]:
        say(sentence)
    for note in table.meta["notes"]:
        say(note)
