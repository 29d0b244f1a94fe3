"""A list of galaxies for spectroscopic follow-up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.column_table import TARGETS, describe
from astroclust.errors import UsageError
from astroclust.reviews import targets as choosing

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure


def targets(
    run: int | None = None,
    *,
    candidates: Sequence[str] = (),
    mag_limit: float | None = None,
    min_separation_arcsec: float = 0.0,
    min_probability: float = 0.2,
    per_cluster: int | None = None,
    unconfirmed: bool = False,
    sexagesimal: bool = False,
    db: CatalogPath = None,
) -> "Table":
    """List galaxies without a spectrum: each cluster's central one first, then by probability.

    Parameters
    ----------
    run : int, optional
        The run's number. The default is the view `clusters`, or a latest run that is not on the
        candidates.
    candidates : sequence of str, optional
        The clusters' names. The default is all that are confirmed or unjudged.
    mag_limit : float, optional
        The faintest magnitude, in the band that `meta["mag"]` names.
    min_separation_arcsec : float, optional
        The least distance between two targets, also of different clusters.
    min_probability : float, optional
        The least membership probability. It does not apply to central galaxies.
    per_cluster : int, optional
        The most targets for each cluster.
    unconfirmed : bool, optional
        Whether the default clusters include the unconfirmed ones.
    sexagesimal : bool, optional
        Whether to add `ra_hms` and `dec_dms`, such as "12:34:56.789" and "+01:23:45.67".

    Returns
    -------
    astropy.table.Table
        One row for each galaxy, which is listed once. `meta["skipped"]` says how many were left
        out, and why. `meta["notes"]` says if the run is stale.
    """
    table = choosing.choose_targets(
        run,
        candidates=candidates,
        mag_limit=mag_limit,
        min_separation_arcsec=min_separation_arcsec,
        min_probability=min_probability,
        per_cluster=per_cluster,
        unconfirmed=unconfirmed,
        db=db,
    )
    if sexagesimal:
        positions = choosing.sexagesimal(table["ra"].value, table["dec"].value)
        after = table.colnames.index("dec") + 1
        table.add_columns(positions, [after, after], names=["ra_hms", "dec_dms"])
    return describe(table, TARGETS)


def finding_charts(targets: "Table", *, db: CatalogPath = None) -> dict[str, "Figure"]:
    """Draw each cluster's targets, numbered by priority, on its image or among its galaxies.

    Parameters
    ----------
    targets : astropy.table.Table
        What `targets` gave, or some of its rows.

    Returns
    -------
    dict of matplotlib.figure.Figure
        An A4 page for each cluster, by its name.
    """
    from astroclust.report.charts import charts

    if "run" not in targets.meta:
        raise UsageError("Finding charts need the table that `targets` gave, with its `meta`.")
    with open_catalog(db) as catalog:
        return {result["candidate"]: chart for result, chart in charts(catalog, targets, db)}
