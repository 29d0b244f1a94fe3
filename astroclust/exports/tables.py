"""A run's results and members, with the descriptions and extra columns of an export."""

import numpy as np
from astropy.table import Table

from astroclust.catalog import provenance as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import Run
from astroclust.column_table import MEMBERSHIPS, RESULTS, SEARCH_P_FALSE, describe
from astroclust.engine.results import add_photometry, read_memberships, read_results
from astroclust.science.columns import numbers

# The radius of a cluster's circle in DS9: the larger aperture of Mahmoud et al. (2016).
_CIRCLE_KPC = 500


def results(run: Run, db: CatalogPath) -> Table:
    """The run's results, followed by the other columns of the user's candidate list."""
    table = describe(read_results(run.id, db=db), RESULTS)
    if run.kind.null_sample == "shuffled":
        table["p_false"].description = SEARCH_P_FALSE
    return table


def members(run: Run, db: CatalogPath) -> Table:
    """The run's memberships, with the galaxies' photometry and each candidate's verdict."""
    table = read_memberships(run.id, db=db)
    with open_catalog(db) as catalog:
        verdicts = stored.verdicts(catalog, run)
        add_photometry(catalog, run, table, "galaxy", "")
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
