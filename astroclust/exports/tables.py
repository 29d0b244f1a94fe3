"""A run's results and members, with the descriptions and extra columns of an export."""

from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from astroclust.catalog import provenance as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.rows import to_column, to_json
from astroclust.catalog.runs import Run
from astroclust.column_table import MEMBERSHIPS, RESULTS, SEARCH_P_FALSE, describe
from astroclust.engine.results import read_memberships, read_results
from astroclust.exports import cells
from astroclust.science.columns import numbers

# The radius of a cluster's circle in DS9: the larger aperture of Mahmoud et al. (2016).
_CIRCLE_KPC = 500
# Longer text is not padded to one width. Our own choice, in characters.
_LONG_TEXT = 200


def results(run: Run, db: CatalogPath) -> Table:
    """The run's results, followed by the other columns of the user's candidate list."""
    table = describe(read_results(run.id, db=db), RESULTS)
    if run.kind.null_sample == "shuffled":
        table["p_false"].description = SEARCH_P_FALSE
    if not run.kind.lists_candidates:
        return table
    with open_catalog(db) as catalog:
        extras = stored.candidate_extras(catalog)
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


def members(run: Run, db: CatalogPath) -> Table:
    """The run's memberships, with each candidate's status and review."""
    table = read_memberships(run.id, db=db)
    with open_catalog(db) as catalog:
        verdicts = stored.verdicts(catalog, run)
    place = np.searchsorted(verdicts["number"], table["number"])
    for name in ("status", "review"):
        table[name] = verdicts[name][place]
    return describe(table, MEMBERSHIPS)


def radius_arcmin(table: Table, run: Run) -> np.ndarray:
    """The radius of each cluster's circle: 500 kpc, or for a run on velocities R200."""
    radius_kpc = numbers(table, "r200_kpc") if run.kind.uses_velocities else _CIRCLE_KPC
    scale = run.cosmology.kpc_per_arcmin(numbers(table, "z_best"))
    if distance_mpc := run.provenance.get("start", {}).get("distance_mpc"):
        scale = np.full(len(table), 1000 * distance_mpc * np.radians(1 / 60))
    return np.asarray(radius_kpc / np.where(scale > 0, scale, np.nan))
