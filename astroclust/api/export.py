"""A run's results or members as a file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from astroclust.catalog import provenance as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.rows import to_column, to_json
from astroclust.catalog.runs import Run, find_run
from astroclust.catalog.staleness import later_inputs
from astroclust.column_table import MEMBERSHIPS, RESULTS, SEARCH_P_FALSE, STATUSES, describe
from astroclust.engine.results import read_densities, read_memberships, read_results
from astroclust.errors import AstroclustError, UsageError
from astroclust.exports import cells, layouts, seal
from astroclust.exports.provenance import provenance
from astroclust.exports.writing import format_of, write_table
from astroclust.science.columns import numbers, texts
from astroclust.science.physics import lacking_a_band

_CAPTIONS = {
    "results": "Cluster candidates",
    "virgo": "Cluster properties from galaxy velocities",
    "members": "Galaxies and their probabilities of membership",
    "table1": "Clusters with published redshifts",
    "table2": "Mean galaxy densities of known clusters",
    "table3": "Cluster candidates with no published redshift",
}
_LAYOUTS = ("full", "table1", "table2", "table3")
_CIRCLE_KPC = 500
_LONG_TEXT = 200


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

    `status` keeps the candidates with those verdicts. `layout` is `table1`, `table2` or `table3`
    of Mahmoud et al. (2016), or `full` for every column where LaTeX and MRT would choose.
    Returns the table that was written; `meta["notes"]` tells what the format made it change,
    and what was imported too late for the run.
    """
    form, statuses, names = format_of(out), _listed(status), _listed(columns)
    _check_choices(form, statuses, names, layout, members=members)
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        notes = later_inputs(catalog, record)
        if not overwrite:
            _refuse_input(Path(out).expanduser(), stored.imported_hashes(catalog))
    kind = "members" if members else "virgo" if record.command == "virgo" else "results"
    if layout and layout != "full":
        if record.command == "virgo":
            raise UsageError(f"{layout} is for runs of `cluster`; run {record.id} is of `virgo`.")
        kind = layout
    statuses = statuses or (["confirmed"] if kind == "table3" else [])

    if kind == "table2":
        table = layouts.paper_densities(read_densities(record.id, db=db))
    else:
        table = _members(record, db) if members else _results(record, db)
    if kind == "results" and (count := lacking_a_band(table)):
        notes.append(f"{count:,} fluxes give no luminosity until `physics --band` states a band.")
    if statuses:
        table = table[np.isin(texts(table, "status"), statuses)]
    limits = _upper_limits(table)
    if kind in ("table1", "table3"):
        table = layouts.paper_clusters(table, known=kind == "table1")
    elif names:
        table = layouts.chosen(table, names)
    elif form == "reg" and not members:
        table["radius_arcmin"] = _radius_arcmin(table, record)
    elif form == "tex" and not layout:
        table = layouts.for_print(table, kind)
    elif form == "mrt" and not layout:
        table = layouts.for_journal(table)

    words = {"title": title, "authors": authors, "selection": ", ".join(statuses)}
    caption = caption or f"{_CAPTIONS[kind]} ({record.method}, {record.survey})"
    if limits and "p_false" in table.colnames and "p_false_floor" not in table.colnames:
        caption = f"{caption.removesuffix('.')}. {limits}"
    table.meta = {
        "caption": caption,
        **{name: text for name, text in words.items() if text},
        **provenance(record.id, table=table, db=db).as_meta(),
    }
    table.meta["notes"] = write_table(table, out, overwrite=overwrite) + notes
    if not len(table):
        table.meta["notes"].append(_why_empty(kind, statuses))
    return table


def _upper_limits(table: Table) -> str:
    """What a table must say of p_false if it leaves out the floor."""
    if "p_false" not in table.colnames:
        return ""
    p_false = numbers(table, "p_false")
    limits = p_false[p_false <= numbers(table, "p_false_floor")]
    if not len(limits):
        return ""
    return f"Values of p_false up to {limits.max():.2g} may be upper limits."


def _listed(given: str | Sequence[str]) -> list[str]:
    items = [given] if isinstance(given, str) else given
    return [part.strip() for item in items for part in item.split(",") if part.strip()]


def _check_choices(
    form: str, statuses: list[str], names: list[str], layout: str | None, *, members: bool
) -> None:
    for status in statuses:
        if status not in STATUSES:
            raise UsageError(f"A status is one of {', '.join(STATUSES)}, not {status!r}.")
    if layout not in (None, *_LAYOUTS):
        raise UsageError(f"The layout is one of {', '.join(_LAYOUTS)}, not {layout!r}.")
    if layout and names:
        raise UsageError("Give --layout or --columns, not both.")
    if form == "reg" and (layout or names):
        raise UsageError("DS9 regions take no --layout or --columns.")
    if members and layout not in (None, "full"):
        raise UsageError(f"{layout} has no members. Leave out --members or --layout.")
    if statuses and layout == "table2":
        raise UsageError("table2 lists redshift bins, which have no status.")


def _refuse_input(path: Path, imported: set[str]) -> None:
    """An unedited export may otherwise be replaced, but not once it has been imported."""
    if os.access(path, os.R_OK) and path.is_file() and seal.sha256(path) in imported:
        raise AstroclustError(
            f"{path} was imported into this catalog. "
            "Choose another name, or replace it with --overwrite."
        )


def _results(run: Run, db: CatalogPath) -> Table:
    table = read_results(run.id, db=db)
    if run.command != "cluster":
        describe(table, RESULTS)
        if run.command == "search":
            table["p_false"].description = SEARCH_P_FALSE
        return table
    with open_catalog(db) as catalog:
        extras = stored.candidate_extras(catalog)
    describe(table, RESULTS)
    rows = [extras.get(name, {}) for name in table["candidate"].tolist()]
    theirs = list(dict.fromkeys(name for row in rows for name in row))
    ours = {name.lower() for name in table.colnames}
    renamed = [f"input_{name}" if not name or name.lower() in ours else name for name in theirs]
    free = cells.unique_names([*table.colnames, *renamed])[len(table.colnames) :]
    for name, label in zip(theirs, free, strict=True):
        column = _as_column([row.get(name) for row in rows])
        column.description = f"{name}, as imported with the candidate"
        table.add_column(column, name=label, copy=False)
    return table


def _as_column(values: list[Any]) -> Column:
    """JSON values as a column. What no number type holds exactly becomes text."""
    kinds = set(map(type, values))
    limit = 2**53 if float in kinds else 2**63
    too_long = int in kinds and any(type(v) is int and abs(v) >= limit for v in values)
    if too_long or kinds & {list, dict}:
        values = [v if v is None or type(v) is str else to_json(v) for v in values]
    objects = np.array(values, object)
    if kinds & {str, list, dict} and max(len(v) for v in values if type(v) is str) > _LONG_TEXT:
        # One long remark must not set the width of every row.
        return MaskedColumn(objects, mask=[v is None for v in values], fill_value="")
    return to_column(objects)


def _members(run: Run, db: CatalogPath) -> Table:
    table = read_memberships(run.id, db=db)
    with open_catalog(db) as catalog:
        verdicts = stored.verdicts(catalog, run)
    place = np.searchsorted(verdicts["number"], table["number"])
    for name in ("status", "review"):
        table[name] = verdicts[name][place]
    return describe(table, MEMBERSHIPS)


def _radius_arcmin(results: Table, run: Run) -> np.ndarray:
    """500 kpc, or for a run on velocities R200."""
    radius_kpc = numbers(results, "r200_kpc") if run.command == "virgo" else _CIRCLE_KPC
    scale = run.cosmology.kpc_per_arcmin(numbers(results, "z_best"))
    if distance_mpc := run.provenance.get("start", {}).get("distance_mpc"):
        scale = np.full(len(results), 1000 * distance_mpc * np.radians(1 / 60))
    return np.asarray(radius_kpc / np.where(scale > 0, scale, np.nan))


def _why_empty(kind: str, statuses: list[str]) -> str:
    with_status = f" with status {' or '.join(statuses)}" if statuses else ""
    return {
        "members": f"The run has no galaxies of candidates{with_status}.",
        "table1": f"No candidate{with_status} has a z_known.",
        "table2": "table2 needs galaxies with photo-z and an i band, candidates with z_known, "
        "and `astroclust calibrate`.",
        "table3": f"No candidate{with_status} lacks a z_known. `confirm` gives verdicts.",
    }.get(kind, f"The run has no candidate{with_status}.")
