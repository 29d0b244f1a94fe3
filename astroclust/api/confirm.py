"""Giving verdicts."""

from typing import TYPE_CHECKING

from astroclust import defaults
from astroclust.api.calibrate import calibrate
from astroclust.api.results import results
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.staleness import later_inputs
from astroclust.engine.null_samples import read_null_summary
from astroclust.engine.randoms import TooLittleSkyError
from astroclust.engine.verdicts import RULES, judge
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    from astropy.table import Table


def confirm(
    run: int | None = None,
    *,
    rule: str = "p_false",
    max_p_false: float = defaults.MAX_P_FALSE,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Confirm a run's candidates or not, calibrating first if that is still to do.

    Parameters
    ----------
    run
        By default, the latest.
    rule
        "p_false", or "density" for the rule of Mahmoud et al.
    max_p_false
        The rule "p_false" confirms at or below this.
    workers, scheduler, db, progress
        As for `cluster`.

    Returns
    -------
    astropy.table.Table
        The run's results. ``meta["notes"]`` says if the run is stale.
    """
    if rule not in RULES:
        raise UsageError(f"The rule must be one of {', '.join(RULES)}, not {rule!r}.")
    if not 0 < max_p_false < 1:
        raise UsageError("The cut on p_false must lie between 0 and 1.")
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        calibrated = read_null_summary(catalog, record) is not None
    if not calibrated:
        try:
            calibrate(record.id, workers=workers, scheduler=scheduler, db=db, progress=progress)
        except TooLittleSkyError:
            # The density rule compares with known clusters, and can do without randoms.
            if rule != "density":
                raise
    with open_catalog(db) as catalog, writing(catalog):
        judge(catalog, record, rule, max_p_false)
        notes = later_inputs(catalog, record)
    table = results(record.id, db=db)
    table.meta["notes"] = notes
    return table
