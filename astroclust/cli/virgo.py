import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import import_text, say, show, show_results

_COLUMNS = (
    *("candidate", "center_ra", "center_dec", "cz", "cz_err", "sigma_v", "sigma_v_err"),
    *("r200_kpc", "m200_msun", "m200_msun_err", "n_members"),
)


@defaults.with_options(options.run_options, without=("workers", "scheduler"))
def command(
    file: Annotated[
        Path | None, Option(help="Galaxies with velocities.  [default: the stored survey]")
    ] = None,
    method: options.Method = defaults.VIRGO_METHOD,
    center: Annotated[
        tuple[float, float] | None,
        Option(metavar="RA DEC", help="Where another cluster is, in degrees."),
    ] = None,
    cz: Annotated[float | None, Option(metavar="KM_S", help="That cluster's velocity.")] = None,
    distance: Annotated[
        float | None, Option(metavar="MPC", help="Its distance.  [default: from the velocity]")
    ] = None,
    candidate: Annotated[
        str | None, Option(metavar="NAME", help="Fit the spectra round this candidate instead.")
    ] = None,
    run: Annotated[
        int | None,
        Option(metavar="N", help="The run that found it.  [default: the latest that has it]"),
    ] = None,
    name: Annotated[str | None, Option(help="That cluster's name in the results.")] = None,
    column: options.Columns = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Find the members of Virgo, or another nearby cluster."""
    table = astroclust.virgo(
        file,
        center=center,
        cz_km_s=cz,
        distance_mpc=distance,
        candidate=candidate,
        run=run,
        name=name,
        columns=options.pairs(column, "--column"),
        **options.run_options(method=method, **shared),
    )
    if "import" in table.meta:
        say(import_text(json.loads(table.meta["import"])))
    show_results(table, as_json=as_json, columns=_COLUMNS)
    details = json.loads(table["details"].tolist()[0] or "{}")
    if not as_json:
        _show_substructure(details)
    if reason := table["reason"].tolist()[0]:
        say(f"Warning: {reason}")
    say(f"Run {table.meta['run']}: {method}. The view `memberships` lists the galaxies.")


def _show_substructure(details: dict[str, Any]) -> None:
    from astropy.table import Table

    test = details.get("dressler_shectman", {})
    if test.get("p_value") is not None:
        print(
            f"\nDressler-Shectman test on {test['n']} members: "
            f"delta = {test['delta']:.0f}, p = {test['p_value']:.3f}"
        )
    if details.get("subclusters"):
        print()
        show(Table(details["subclusters"]))
