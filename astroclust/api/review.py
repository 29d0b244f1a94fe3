"""Overruling a run by eye."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from astropy.table import Table

from astroclust.catalog import detections, queries
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import Run
from astroclust.engine.reviewed.remeasuring import measure_again
from astroclust.reviews import deciding
from astroclust.reviews.sample import Sample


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
) -> Table:
    """Record a decision on a candidate. It holds for this run and for every other.

    A decision that only repeats one that stands is not recorded again.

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
        The run that was looked at. The default is that of the candidate's row in `clusters`, or a
        latest run that is not on the candidates.

    Returns
    -------
    astropy.table.Table
        The candidate's one row of `results`, with the decision applied. `meta["decision"]` is
        the decision's id.
    """
    choice = deciding.Choice(
        verdict=verdict, peak=peak, center=center, z=z, z_err=z_err, note=note, settle=settle
    )
    made = deciding.record_decision(db, *_detection(candidate, run, db), choice, reviewer)
    return _row(candidate, run, db, decision=made["id"])


def undo_review(
    candidate: str,
    *,
    decision: int | Literal["last"] | None = None,
    reviewer: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
) -> Table:
    """Undo the reviewer's latest standing decision on a candidate; if they made none, anybody's.

    Parameters
    ----------
    candidate, reviewer, run, db
        As in `review`.
    decision : int or "last", optional
        The id of the one to undo, as `decisions` lists it. "last" is the latest, even if that was
        undone already. With either, a second call changes nothing.

    Returns
    -------
    astropy.table.Table
        The candidate's one row of `results`, without that decision. `meta["undone"]` says what
        was undone.
    """
    said = deciding.undo_decision(db, *_detection(candidate, run, db), reviewer, decision)
    return _row(candidate, run, db, undone=said)


def doubtful(
    run: int | None = None, *, blind_for: str | None = None, db: CatalogPath = None
) -> Table:
    """List the results that still deserve a look, the most doubtful first.

    Parameters
    ----------
    blind_for : str, optional
        A reviewer's name. The list then lacks what they have voted on, and hides all other votes.

    Returns
    -------
    astropy.table.Table
        Rows of `results`, with the reasons in a column `doubts`. Candidates that were accepted
        or rejected while looking at this very run are left out, unless reviewers disagree.
    """
    with open_catalog(db) as catalog:
        sample = Sample.of(catalog, run)
        table = sample.read(catalog, blind_for)
        voted = [key for key, made in sample.made_by(catalog, blind_for or "") if made["verdict"]]
    table = table[(table["doubts"] != "") & ~np.isin(table["key"], voted)]
    del table["key"]
    return table


def decisions(*, db: CatalogPath = None) -> Table:
    """Read the log of decisions made in review.

    Returns
    -------
    astropy.table.Table
        Every decision, oldest first, including those that were undone.
    """
    with open_catalog(db) as catalog:
        return queries.list_decisions(catalog)


def peaks(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> Table:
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
    names = ("peak", "z_phot", "z_phot_err", "richness", "p_false", "center_ra", "center_dec")
    with open_catalog(db) as catalog:
        rows = detections.peaks_of(catalog, _detection(candidate, run, db)[1])
    return Table({k: np.array([r[k] for r in rows], int if k == "peak" else float) for k in names})


def result_of(
    candidate: str, *, blind_for: str | None = None, run: int | None = None, db: CatalogPath = None
) -> Table:
    """A candidate's result and doubts. `blind_for` hides the votes until that reviewer has one."""
    with open_catalog(db) as catalog:
        sample = Sample.of(catalog, run)
        table = sample.read(catalog, blind_for, [sample.key_of(catalog, candidate)])
    del table["key"]
    return table


def _row(candidate: str, run: int | None, db: CatalogPath, **meta: object) -> Table:
    table = result_of(candidate, run=run, db=db)
    del table["doubts"]
    table.meta.update(meta)
    return table


def _detection(candidate: str, run: int | None, db: CatalogPath) -> tuple[Run, detections.Row]:
    with open_catalog(db) as catalog:
        sample = Sample.of(catalog, run)
        return sample.detection(catalog, sample.key_of(catalog, candidate))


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
        The secret that a browser must give. The default is $ASTROCLUST_REVIEW_TOKEN, or
        else a new one. It is part of the address.
    reviewer : str, optional
        The name that the first page proposes.
    run, db : optional
        As in `review`.
    on_ready : callable
        Called with the address to open, once the server listens.
    """
    from astroclust.api.color_model import color_model
    from astroclust.server.serving import serve
    from astroclust.server.site import Site

    with open_catalog(db) as catalog:
        sample = Sample.of(catalog, run)
    for record in sample.runs:
        # An earlier server may have been stopped between a decision and its measurement.
        measure_again(db, record.id)
    site = Site(db, sample, {record.id: color_model(record.id, db=db) for record in sample.runs})
    serve(site, host=host, port=port, token=token, reviewer=reviewer, on_ready=on_ready)
