from typing import Annotated

from typer import Option

from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import Cells, progress_bars, say, show_run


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
    from astroclust.api.cluster import measure_candidates
    from astroclust.engine.record import RunOptions

    with progress_bars() as progress:
        chosen = RunOptions(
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
        stored = measure_candidates(chosen, at)
    cells = show_run(stored, as_json=as_json)
    run = f"Run {stored.id}: {method}"
    if at is None:
        say(f"{run} on {len(cells['candidate']):,} candidates. Next: `astroclust confirm`.")
    else:
        say(f"{run} at {cells['candidate'][0]}{_outcome(cells)}")
        for note in stored.meta["notes"]:
            say(note)


def _outcome(cells: Cells) -> str:
    row = {name: value for name, [value] in cells.items()}
    found = [
        f"{words} {row[name]:.{digits}f} ± {row[f'{name}_err']:.{digits}f}"
        for name, words, digits in (("z_phot", "z =", 3), ("richness", "richness", 0))
        if row[name] is not None and row[f"{name}_err"]
    ]
    return f" finds {' and '.join(found)}." if found else "."
