from typing import TYPE_CHECKING, Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results

if TYPE_CHECKING:
    from astropy.table import Table


def command(
    at: Annotated[
        tuple[float, float] | None,
        Option(metavar="RA DEC", help="One position in degrees, in place of the candidates."),
    ] = None,
    method: options.Method = defaults.CLUSTER_METHOD,
    settings: options.Settings = None,
    survey: options.Survey = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    cosmology: options.CosmologyName = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Find each candidate's members, redshift and richness."""
    with progress_bars() as progress:
        table = astroclust.cluster(
            at=at,
            method=method,
            parameters=options.pairs(settings, "--set"),
            survey=survey,
            cosmology=options.cosmology(cosmology, h0, omega_m),
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    show_results(table, as_json=as_json)
    run = f"Run {table.meta['run']}: {method}"
    if at is None:
        say(f"{run} on {len(table):,} candidates. Next: `astroclust confirm`.")
    else:
        say(f"{run} at {table['candidate'][0]}{_outcome(table)}")
        for note in table.meta["notes"]:
            say(note)


def _outcome(table: "Table") -> str:
    [row] = table
    found = [
        f"{words} {row[name]:.{digits}f} ± {row[f'{name}_err']:.{digits}f}"
        for name, words, digits in (("z_phot", "z =", 3), ("richness", "richness", 0))
        if row[f"{name}_err"] > 0
    ]
    return f" finds {' and '.join(found)}." if found else "."
