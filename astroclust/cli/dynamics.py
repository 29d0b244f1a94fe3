import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import import_text, progress_bars, say, show_results

_COLUMNS = (
    *("candidate", "z_spec", "n_members", "sigma_v", "sigma_v_err"),
    *("r200_kpc", "m200_msun", "estimator"),
)


@defaults.with_options(options.run_options)
def command(
    file: Annotated[
        Path | None, Option(help="Galaxies with velocities.  [default: the stored spectra]")
    ] = None,
    method: options.Method = defaults.VIRGO_METHOD,
    run: Annotated[
        int | None,
        Option(metavar="N", help="Measure this run's results.  [default: the candidates]"),
    ] = None,
    column: options.Columns = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Measure every candidate's dispersion and mass from velocities."""
    with progress_bars() as progress:
        table = astroclust.dynamics(
            file,
            run=run,
            columns=options.pairs(column, "--column"),
            **options.run_options(method=method, **shared),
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
