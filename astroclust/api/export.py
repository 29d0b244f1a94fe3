"""A run's results or members as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.provenance import imported_hashes
from astroclust.catalog.runs import find_run
from astroclust.catalog.staleness import later_inputs
from astroclust.exports.selection import Selection, selected_table
from astroclust.exports.writing import format_of, refuse_imported, write_table


def export(
    out: str | os.PathLike[str],
    *,
    run: int | None = None,
    members: bool = False,
    status: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    layout: str | None = None,
    title: str | None = None,
    authors: str | None = None,
    caption: str | None = None,
    overwrite: bool = False,
    db: CatalogPath = None,
) -> Table:
    """Write a run's results, or its members, in the format of the file's extension.

    Parameters
    ----------
    out : str or path
        A .fits, .vot, .ecsv, .csv, .parquet, .tex, .mrt or .reg file.
    run : int, optional
        By default, the latest.
    members : bool
        Write the galaxies, not the clusters.
    status : str or sequence of str
        Keep the candidates with these verdicts. By default, all are kept.
    columns : str or sequence of str
        These columns, in this order.
    layout : str, optional
        ``table1``, ``table2`` or ``table3`` of Mahmoud et al. (2016), or ``full`` for every column
        in LaTeX and MRT.
    title, authors, caption : str, optional
        For the header of an MRT file. The caption is also LaTeX's.
    overwrite : bool
        Replace any file. By default, only an export that has not been edited is replaced.
    db : str or path, optional
        The catalog.

    Returns
    -------
    astropy.table.Table
        The table that was written. ``meta["notes"]`` tells what the format made it change, and
        what was imported too late for the run.
    """
    selection = Selection(
        form=format_of(out),
        members=members,
        statuses=_listed(status),
        columns=_listed(columns),
        layout=layout,
    )
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        late = later_inputs(catalog, record)
        if not overwrite:
            refuse_imported(Path(out).expanduser(), imported_hashes(catalog))
    table, notes = selected_table(
        record, selection, title=title, authors=authors, caption=caption, db=db
    )
    table.meta["notes"] = write_table(table, out, overwrite=overwrite) + late + notes
    return table


def _listed(given: str | Sequence[str]) -> list[str]:
    items = [given] if isinstance(given, str) else given
    return [part.strip() for item in items for part in item.split(",") if part.strip()]
