"""Overruling a run by eye."""

from typing import TYPE_CHECKING

import numpy as np

from astroclust.catalog import detections, queries
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.runs import find_run
from astroclust.engine.results import read_results
from astroclust.reviews import deciding

if TYPE_CHECKING:
    from astropy.table import Table


def review(
    candidate: str,
    *,
    verdict: str | None = None,
    peak: int | None = None,
    center: tuple[float, float] | str | None = None,
    z: float | None = None,
    z_err: float | None = None,
    note: str | None = None,
    reviewer: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
) -> "Table":
    """Record a decision on a candidate. It holds for this run and for every other.

    Parameters
    ----------
    candidate : str
        The candidate's name.
    verdict : {"accept", "reject"}, optional
        Overrules the run's status.
    peak : int, optional
        The redshift peak to use, counted from 1 among this run's `peaks`.
    center : (float, float) or str, optional
        The centre, as RA and Dec in degrees or as the id of one of the candidate's galaxies.
    z, z_err : float, optional
        The redshift that becomes `z_best`, and its error.
    note : str, optional
        The reason for the decision.
    reviewer : str, optional
        Who decides. The default is $ASTROCLUST_REVIEWER, else the login name.
    run : int, optional
        The run that was looked at. The default is the latest.
    db : path, optional
        The catalog. The default is $ASTROCLUST_DB, else ./astroclust.db.

    Returns
    -------
    astropy.table.Table
        The candidate's one row of `results`, with the decision applied.
    """
    choice = deciding.Choice(verdict=verdict, peak=peak, center=center, z=z, z_err=z_err, note=note)
    with open_catalog(db) as catalog, writing(catalog):
        record = find_run(catalog, run)
        found = deciding.find_detection(catalog, record, candidate)
        deciding.record_decision(catalog, record, found, choice, reviewer)
    return read_results(record.id, number=found["number"], db=db)


def undo_review(
    candidate: str, *, reviewer: str | None = None, run: int | None = None, db: CatalogPath = None
) -> "Table":
    """Undo the latest standing decision on a candidate.

    Parameters
    ----------
    candidate, reviewer, run, db
        As in `review`.

    Returns
    -------
    astropy.table.Table
        The candidate's one row of `results`, without that decision.
    """
    with open_catalog(db) as catalog, writing(catalog):
        record = find_run(catalog, run)
        found = deciding.find_detection(catalog, record, candidate)
        deciding.undo_decision(catalog, record, found, reviewer)
    return read_results(record.id, number=found["number"], db=db)


def doubtful(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """List the results that still deserve a look, the most doubtful first.

    Parameters
    ----------
    run, db : optional
        As in `results`.

    Returns
    -------
    astropy.table.Table
        Rows of `results`, with the reasons in a column `doubts`. Candidates that were accepted
        or rejected while looking at this very run are left out.
    """
    return deciding.still_doubtful(run, db)


def decisions(*, db: CatalogPath = None) -> "Table":
    """Read the log of decisions made in review.

    Parameters
    ----------
    db : path, optional
        The catalog. The default is $ASTROCLUST_DB, else ./astroclust.db.

    Returns
    -------
    astropy.table.Table
        Every decision, oldest first, including those that were undone.
    """
    with open_catalog(db) as catalog:
        return queries.list_decisions(catalog)


def peaks(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> "Table":
    """List a candidate's redshift peaks as the run computed them.

    Parameters
    ----------
    candidate, run, db
        As in `review`.

    Returns
    -------
    astropy.table.Table
        One row for each peak, the best first. Unknown values are NaN.
    """
    from astropy.table import Table

    names = ("peak", "z_phot", "z_phot_err", "richness", "p_false", "center_ra", "center_dec")
    with open_catalog(db) as catalog:
        found = deciding.find_detection(catalog, find_run(catalog, run), candidate)
        rows = detections.peaks_of(catalog, found)
    return Table({k: np.array([r[k] for r in rows], int if k == "peak" else float) for k in names})


def result_of(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> "Table":
    """The one result of a candidate."""
    with open_catalog(db) as catalog:
        found = deciding.find_detection(catalog, find_run(catalog, run), candidate)
    return read_results(found["run_id"], number=found["number"], db=db)
