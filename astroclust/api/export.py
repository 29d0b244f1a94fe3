"""A run's results or members as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.imports import imported_hashes
from astroclust.catalog.runs import chosen_runs, injection_set
from astroclust.catalog.staleness import later_inputs
from astroclust.errors import UsageError
from astroclust.exports.selection import Selection, selected_table
from astroclust.exports.writing import format_of, refuse_imported, write_as
from astroclust.progress import Progress, silent


def export(
    out: str | os.PathLike[str],
    *,
    run: int | None = None,
    members: bool = False,
    status: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    layout: str | None = None,
    table: str | None = None,
    randoms: int = 50,
    title: str | None = None,
    authors: str | None = None,
    caption: str | None = None,
    overwrite: bool = False,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Write the clusters, or their members, in the format of the file's extension.

    Parameters
    ----------
    out : str or path
        A .fits, .vot, .ecsv, .csv, .parquet, .tex, .mrt or .reg file.
    run : int, optional
        By default, one row for each candidate from the view `clusters`; or the latest run, if that
        is not on the candidates.
    members : bool
        Write the galaxies, not the clusters.
    status : str or sequence of str
        Keep the candidates with these verdicts. By default, all are kept.
    columns : str or sequence of str
        These columns, in this order.
    layout : str, optional
        ``table1``, ``table2`` or ``table3`` of Mahmoud et al. (2016), ``redmapper`` or ``clevar``
        for those programs' columns, or ``full`` for every column.
    table : str, optional
        For a search: ``zmask`` (healsparse, if `out` is .hsp or .fits), ``area``, ``randoms`` or
        ``counts``. `completeness` is run first if that is still to do.
    randoms : int
        How many random points there are for each cluster.
    title, authors, caption : str, optional
        For the header of an MRT file. The caption is also LaTeX's.
    overwrite : bool
        Replace any file. By default, only an export that has not been edited is replaced.

    Returns
    -------
    astropy.table.Table
        The table that was written. ``meta["notes"]`` tells what the format made it change, and
        what was imported too late for the run.
    """
    suffix = Path(out).suffix.lower()
    is_map = suffix in (".hsp", ".hs") or (table == "zmask" and format_of(out) == "fits")
    selection = Selection(
        form="healsparse" if is_map else format_of(out),
        members=members,
        statuses=_listed(status),
        columns=_listed(columns),
        layout=layout,
        table=table,
        randoms=randoms,
        title=title,
        authors=authors,
        caption=caption,
    )
    with open_catalog(db) as catalog:
        runs = chosen_runs(catalog, run)
        late = dict.fromkeys(note for each in runs for note in later_inputs(catalog, each))
        if not overwrite:
            refuse_imported(Path(out).expanduser(), imported_hashes(catalog))
        if table and not (runs and runs[0].kind.is_blind):
            raise UsageError(f"The table {table} is for a `search` run. Choose one with --run.")
        unmeasured = table and injection_set(catalog, runs[0].id) is None
    if unmeasured:
        from astroclust.api.completeness import completeness

        completeness(runs[0].id, db=db, progress=progress)
    written, notes = selected_table(runs, selection, db)
    changes = write_as(selection.form, written, out, overwrite=overwrite)
    written.meta["notes"] = [*changes, *late, *notes]
    return written


def _listed(given: str | Sequence[str]) -> list[str]:
    items = [given] if isinstance(given, str) else given
    return [part.strip() for item in items for part in item.split(",") if part.strip()]
