from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say, say_if_stale, show_results
from astroclust.errors import UsageError

if TYPE_CHECKING:
    from astropy.table import Table

_COLUMNS = (
    *("candidate", "status", "z_best", "z_known", "match_status", "match_catalog", "match_name"),
    *("match_z", "match_offset_arcmin", "match_offset_kpc"),
)


def command(
    file: Annotated[
        Path | None, Argument(help="Known clusters. With none, show the matches so far.")
    ] = None,
    catalog: Annotated[
        str | None,
        Option(metavar="NAME", help="Fetch one from VizieR: mcxc, erass1, psz2, act or takey2016."),
    ] = None,
    name: Annotated[
        str | None, Option(help="What to call the catalog.  [default: the file's name]")
    ] = None,
    radius_kpc: Annotated[
        float | None,
        Option(metavar="KPC", help="The largest offset.  [default: 500, plus position errors]"),
    ] = None,
    max_dz: Annotated[
        float | None,
        Option(metavar="DZ", help="Redshifts agree within this times 1 + z.  [default: 0.05]"),
    ] = None,
    column: options.Columns = None,
    remove: Annotated[
        str | None, Option(metavar="NAME", help="Forget a catalog and its matches.")
    ] = None,
    run: options.Run = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Compare with known clusters: known, new, or in conflict."""
    given = {"catalog": catalog, "name": name, "radius_kpc": radius_kpc, "max_dz": max_dz}
    chosen: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if file is None and catalog is None and (chosen or column):
        raise UsageError("--name, --radius-kpc, --max-dz and --column go with a file or --catalog.")
    if remove is not None:
        if file or catalog:
            raise UsageError("--remove needs a call of its own.")
        astroclust.remove_crossmatch(remove, db=db)
        say(f"Removed {remove}.")
        return
    columns = options.pairs(column, "--column")
    table = astroclust.crossmatch(file, columns=columns, **chosen, run=run, db=db)
    say(*table.meta["notes"])
    show_results(table, as_json=as_json, columns=[c for c in _COLUMNS if c in table.colnames])
    _tell_tally(table)
    if "run" in table.meta:
        say_if_stale(table.meta["run"], db)


def _tell_tally(table: "Table") -> None:
    counts = Counter(table["match_status"].tolist())
    whose = f"Run {table.meta['run']}" if "run" in table.meta else "Candidates"
    known, new, conflict = (counts[status] for status in ("known", "new", "conflict"))
    say(f"{whose}: {known:,} known, {new:,} new, {conflict:,} in conflict.")
    if counts[None]:
        say(f"{counts[None]:,} lie outside the sky of every catalog, and were not compared.")
