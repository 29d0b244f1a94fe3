from typing import Annotated, Any

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import Cells, progress_bars, say, show_run


@defaults.with_options(options.run_options)
def command(
    at: Annotated[
        tuple[float, float] | None,
        Option(metavar="RA DEC", help="One position in degrees, in place of the candidates."),
    ] = None,
    fix_redshift: Annotated[
        bool, Option("--fix-redshift", help="Count members and richness at each z_known.")
    ] = False,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Find each candidate's members, redshift and richness."""
    with progress_bars() as progress:
        stored = astroclust.run_cluster(
            at=at, fix_redshift=fix_redshift, progress=progress, **options.run_options(**shared)
        )
    cells = show_run(stored, as_json=as_json)
    run = f"Run {stored.id}: {shared['method']}"
    if at is None:
        say(f"{run} on {len(cells['candidate']):,} candidates. Next: `astroclust confirm`.")
    else:
        say(f"{run} at {cells['candidate'][0]}{_outcome(cells)}")
    say(*stored.meta.get("notes", ()))


def _outcome(cells: Cells) -> str:
    row = {name: value for name, [value] in cells.items()}
    found = [
        f"{words} {row[name]:.{digits}f} ± {row[f'{name}_err']:.{digits}f}"
        for name, words, digits in (("z_phot", "z =", 3), ("richness", "richness", 0))
        if row[name] is not None and row[f"{name}_err"]
    ]
    return f" finds {' and '.join(found)}." if found else "."
