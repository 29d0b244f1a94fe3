"""The command that `cluster` and `search` both are: a method over the tiles of a survey."""

from collections.abc import Callable
from typing import Any

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results


def tile_run(function: str, summary: str, outcome: Callable[[Any], str]) -> Callable[..., None]:
    """A command that calls the public function of this name, and says `outcome(results)`."""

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
        with progress_bars() as progress:
            table = getattr(astroclust, function)(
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
        say(f"Run {table.meta['run']}: {method} {outcome(table)}. Next: `astroclust confirm`.")

    command.__doc__ = summary
    return command
