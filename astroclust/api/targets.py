"""A list of galaxies for spectroscopic follow-up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from astroclust.catalog.database import CatalogPath
from astroclust.column_table import TARGETS, describe
from astroclust.reviews.targets import choose_targets

if TYPE_CHECKING:
    from astropy.table import Table


def targets(
    run: int | None = None,
    *,
    candidates: Sequence[str] = (),
    mag_limit: float | None = None,
    min_separation_arcsec: float = 0.0,
    min_probability: float = 0.2,
    per_cluster: int | None = None,
    unconfirmed: bool = False,
    db: CatalogPath = None,
) -> "Table":
    """List galaxies without a spectrum: each cluster's central one first, then by probability.

    Parameters
    ----------
    run, db : optional
        As in `results`.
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

    Returns
    -------
    astropy.table.Table
        One row for each galaxy, which is listed once. `meta["skipped"]` says how many were left
        out, and why. `meta["notes"]` says if the run is stale.
    """
    table = choose_targets(
        run,
        candidates=candidates,
        mag_limit=mag_limit,
        min_separation_arcsec=min_separation_arcsec,
        min_probability=min_probability,
        per_cluster=per_cluster,
        unconfirmed=unconfirmed,
        db=db,
    )
    return describe(table, TARGETS)
