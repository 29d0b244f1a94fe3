"""Giving verdicts."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.runs import read_null_sample, read_null_summary
from astroclust.catalog.staleness import later_inputs
from astroclust.engine.calibration import calibrate_run
from astroclust.engine.completeness.selection import judge_injections
from astroclust.engine.randoms import TooLittleSkyError
from astroclust.engine.results import StoredRun
from astroclust.engine.verdicts import (
    COMPARED,
    RULES,
    assign_p_real,
    check_purity,
    false_share_in_words,
    judge,
    purity_columns,
)
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    from astropy.table import Table


def run_confirm(
    run: int | None = None,
    *,
    rule: str = "p_false",
    max_p_false: float | None = None,
    purity: float | None = None,
    prior_purity: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> StoredRun:
    """Give and store the verdicts of `confirm`, without loading the run's table.

    Parameters
    ----------
    rule
        "p_false", or "density" for the rule of Mahmoud et al.
    max_p_false
        The rule "p_false" confirms at or below this; by default, 0.05.
    purity
        In place of `max_p_false`: take the loosest cut that keeps a mean p_real of this or more.
    prior_purity
        The share of the list that you expect to be real. p_real needs it for fewer than 20
        candidates. It is kept with the run.

    Returns
    -------
    StoredRun
        ``meta["summary"]`` says how pure the catalog is, and ``meta["notes"]`` if the run is stale.
    """
    if rule not in RULES:
        raise UsageError(f"The rule must be one of {', '.join(RULES)}, not {rule!r}.")
    check_purity(purity, "purity")
    check_purity(prior_purity, "prior purity")
    if purity and (max_p_false is not None or rule != "p_false"):
        raise UsageError("A purity chooses the cut on p_false, so give no other cut or rule.")
    max_p_false = defaults.MAX_P_FALSE if max_p_false is None else max_p_false
    if not 0 < max_p_false < 1:
        raise UsageError("The cut on p_false must lie between 0 and 1.")
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        calibrated = read_null_summary(catalog, record) is not None
    if prior_purity and record.kind.null_sample != "randoms":
        raise UsageError(f"Run {record.id} is not a `cluster` run, so it takes no prior purity.")
    if not calibrated:
        try:
            calibrate_run(record.id, workers=workers, scheduler=scheduler, db=db, progress=progress)
        except TooLittleSkyError:
            # The density rule compares with known clusters, and can do without randoms.
            if rule != "density":
                raise
    with open_catalog(db) as catalog, writing(catalog):
        _update_p_real(catalog, record, prior_purity)
        judge(catalog, record, rule, max_p_false, purity)
        judge_injections(catalog, record.id)
        notes = later_inputs(catalog, record)
        summary = _summary(catalog, runs.find_run(catalog, record.id))
    return StoredRun(record.id, db, {"summary": summary, "notes": notes})


@defaults.with_options(run_confirm)
def confirm(run: int | None = None, **options: Any) -> "Table":
    """Confirm a run's candidates or not, calibrating first if that is still to do.

    Parameters
    ----------
    run, **options
        See `run_confirm`.

    Returns
    -------
    astropy.table.Table
        The run's results. ``meta["notes"]`` says if the run is stale.
    """
    return run_confirm(run, **options).table()


def _summary(catalog: Database, run: runs.Run) -> list[str]:
    """Sentences on the cut and on the purity that it gives."""
    if run.rule == "density":
        if "unjudged" not in runs.read_rows(catalog, "detections", run.id, ["status"])["status"]:
            return []
        return ["A candidate stays unjudged where the known clusters set no threshold at its z."]
    cuts, fitted = purity_columns(catalog, run)
    sentences = []
    if run.wanted_purity and not run.max_p_false:
        sentences.append(f"No cut reaches a purity of {run.wanted_purity:g}.")
    elif run.wanted_purity:
        cut = f"a cut at p_false {run.max_p_false:.3g}"
        sentences.append(f"A purity of {run.wanted_purity:g} allows {cut}.")
    for row in np.flatnonzero((cuts["max_p_false"] == run.max_p_false) & (cuts["n_kept"] > 0)):
        limit = "at most " if fitted["p_real_note"] else ""
        sentences.append(
            f"Expected number of chance matches among the {cuts['n_kept'][row]:,} that pass the "
            f"cut: {limit}{cuts['expected_false'][row]:.1f}."
        )
    return sentences + false_share_in_words(fitted)


def _update_p_real(catalog: Database, run: runs.Run, prior_purity: float | None) -> None:
    """Fit the list to the stored randoms, if the prior is new or it has not been fitted yet."""
    summary = read_null_summary(catalog, run)
    if summary is None or run.kind.null_sample != "randoms":
        return
    if prior_purity:
        runs.update_run(catalog, run.id, {"prior_purity": prior_purity})
    if prior_purity or summary["false_share"] is None:
        randoms = read_null_sample(catalog, run, COMPARED)
        assign_p_real(catalog, run.id, randoms, summary["area_deg2"] * 3600)
