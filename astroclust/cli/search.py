import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results


def command(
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
    """Find clusters with no candidate list."""
    with progress_bars() as progress:
        table = astroclust.search(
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
    say(
        f"Run {table.meta['run']}: {method} found {len(table):,} clusters on "
        f"{table.meta['sky_deg2']:.2f} deg², and {table.meta['shuffled']:,} with the galaxies "
        "shuffled. Next: `astroclust confirm`."
    )
