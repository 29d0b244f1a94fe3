"""Overruling a run by eye."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from astroclust.catalog import detections, queries
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import find_run
from astroclust.engine.results import read_results
from astroclust.reviews import deciding
from astroclust.reviews.blind import read_for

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
    settle: bool = False,
    reviewer: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
) -> "Table":
    """Record a decision on a candidate. It holds for this run and for every other.

    Parameters
    ----------
    candidate : str
        The candidate's name.
    verdict : {"accept", "reject", "unsure"}, optional
        The reviewer's vote. It overrules the run's status, unless another vote contradicts it.
    peak : int, optional
        The redshift peak to use, counted from 1 among this run's `peaks`.
    center : (float, float) or str, optional
        The centre, as RA and Dec in degrees or as a galaxy's id. Members and richness are
        measured again about it.
    z, z_err : float, optional
        The redshift that becomes `z_best`, and its error. Members and richness are measured
        again at it.
    note : str, optional
        The reason for the decision.
    settle : bool
        With a verdict, overrules the other reviewers' votes so far.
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
    choice = deciding.Choice(
        verdict=verdict, peak=peak, center=center, z=z, z_err=z_err, note=note, settle=settle
    )
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        found = deciding.find_detection(catalog, record, candidate)
    deciding.record_decision(db, record, found, choice, reviewer)
    return read_results(record.id, number=found["number"], db=db)


def undo_review(
    candidate: str, *, reviewer: str | None = None, run: int | None = None, db: CatalogPath = None
) -> "Table":
    """Undo the reviewer's latest standing decision on a candidate, or else anybody's latest.

    Parameters
    ----------
    candidate, reviewer, run, db
        As in `review`.

    Returns
    -------
    astropy.table.Table
        The candidate's one row of `results`, without that decision.
    """
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        found = deciding.find_detection(catalog, record, candidate)
    deciding.undo_decision(db, record, found, reviewer)
    return read_results(record.id, number=found["number"], db=db)


def doubtful(
    run: int | None = None, *, blind_for: str | None = None, db: CatalogPath = None
) -> "Table":
    """List the results that still deserve a look, the most doubtful first.

    Parameters
    ----------
    run, db : optional
        As in `results`.
    blind_for : str, optional
        A reviewer's name. The list then lacks what they have voted on, and hides all other votes.

    Returns
    -------
    astropy.table.Table
        Rows of `results`, with the reasons in a column `doubts`. Candidates that were accepted
        or rejected while looking at this very run are left out, unless reviewers disagree.
    """
    return deciding.still_doubtful(run, db, blind_for)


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


def result_of(
    candidate: str, *, blind_for: str | None = None, run: int | None = None, db: CatalogPath = None
) -> "Table":
    """The one result of a candidate. `blind_for` hides the votes until that reviewer has one."""
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        found = deciding.find_detection(catalog, record, candidate)
        return read_for(catalog, record, blind_for, [found["number"]])


def serve_review(
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: str | None = None,
    reviewer: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve a run for review in the browser, until interrupted.

    Parameters
    ----------
    host : str
        The address to listen on. By default only this machine can connect.
    port : int
        The port; 0 takes any that is free.
    token : str, optional
        The secret that a browser must give. The default is $ASTROCLUST_REVIEW_TOKEN. Beyond
        loopback there always is one: if none is given, it is made up.
    reviewer : str, optional
        The name that the first page proposes.
    run, db : optional
        As in `review`.
    on_ready : callable
        Called with the address to open, once the server listens.
    """
    from astroclust.api.color_model import color_model
    from astroclust.server.serving import serve

    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
    red_sequence = color_model(record.id, db=db)
    serve(
        db,
        record,
        red_sequence,
        host=host,
        port=port,
        token=token,
        reviewer=reviewer,
        on_ready=on_ready,
    )
