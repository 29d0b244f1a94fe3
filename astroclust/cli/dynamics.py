import json
from pathlib import Path
from typing import Annotated

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import import_text, progress_bars, say, show_results

_COLUMNS = (
    *("candidate", "z_spec", "n_members", "sigma_v", "sigma_v_err"),
    *("r200_kpc", "m200_msun", "estimator"),
)


def command(
    file: Annotated[
        Path | None, Option(help="Galaxies with velocities.  [default: the stored spectra]")
    ] = None,
    method: options.Method = defaults.VIRGO_METHOD,
    run: Annotated[
        int | None,
        Option(metavar="N", help="Measure this run's results.  [default: the candidates]"),
    ] = None,
    settings: options.Settings = None,
    column: options.Columns = None,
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
    """Measure every candidate's dispersion and mass from velocities."""
    with progress_bars() as progress:
        table = astroclust.dynamics(
            file,
            method=method,
            parameters=options.pairs(settings, "--set"),
            run=run,
            columns=options.pairs(column, "--column"),
            survey=survey,
            cosmology=options.cosmology(cosmology, h0, omega_m),
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            db=db,
            progress=progress,
        )
    if "import" in table.meta:
        say(import_text(json.loads(table.meta["import"])))
    show_results(table, as_json=as_json, columns=_COLUMNS)
    n_redshifts, n_dispersions, n_reasons = (
        sum(value is not None for value in table[name].tolist())
        for name in ("z_spec", "sigma_v", "reason")
    )
    say(
        f"Run {table.meta['run']}: of {len(table):,} candidates, {method} gives {n_redshifts:,} a "
        f"redshift and {n_dispersions:,} a dispersion."
    )
    if n_reasons:
        say(f"For {n_reasons:,}, the column `reason` says what is missing or in doubt.")
