"""Measuring what a run's method finds by chance."""

from astropy.table import Table

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.engine.calibration import calibrate_run
from astroclust.engine.verdicts import check_purity, purity_by_cut
from astroclust.errors import UsageError
from astroclust.method import Method
from astroclust.progress import Progress, silent

# Fewer randoms resolve no p_false of 0.01, and more would not fit in memory.
FEWEST_RANDOMS = 100
MOST_RANDOMS = 2_000_000
# Ten degrees: a larger value was given in another unit.
_LARGEST_CLEARANCE_ARCMIN = 600


def calibrate(
    run: int | None = None,
    *,
    randoms: int = defaults.N_RANDOMS,
    clearance_arcmin: float | None = None,
    seed: int | None = None,
    prior_purity: float | None = None,
    method: Method | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Run a run's own method at random positions, for each candidate's p_false, p_real and f_cont.

    Verdicts that were already given are brought up to date.

    Parameters
    ----------
    run
        A `cluster` run; by default, the latest run.
    randoms
        How many random positions.
    clearance_arcmin
        Their least distance from every candidate. By default they keep 2 arcmin from the
        candidates that the sky was cut out round, and avoid no others.
    seed
        Seeds the positions; by default, the run's seed.
    prior_purity
        The share of the list that you expect to be real. p_real needs it for fewer than 20
        candidates. It is kept with the run.
    method
        Needed only for a run made with an instance that is not installed. It is given the run's
        parameters, and must give the run's scores.

    Returns
    -------
    astropy.table.Table
        The run's results. ``meta["notes"]`` says if the run is stale.
    """
    if not FEWEST_RANDOMS <= randoms <= MOST_RANDOMS:
        raise UsageError(f"The number of randoms must be {FEWEST_RANDOMS} to {MOST_RANDOMS:,}.")
    if clearance_arcmin is not None and not 0 <= clearance_arcmin <= _LARGEST_CLEARANCE_ARCMIN:
        raise UsageError(f"The clearance must be 0 to {_LARGEST_CLEARANCE_ARCMIN} arcmin.")
    check_purity(prior_purity, "prior purity")
    return calibrate_run(
        run,
        count=randoms,
        clearance_arcmin=clearance_arcmin,
        seed=seed,
        prior_purity=prior_purity,
        method=method,
        workers=workers,
        scheduler=scheduler,
        db=db,
        progress=progress,
    ).table()


def purity(run: int | None = None, *, db: CatalogPath = None) -> Table:
    """Show what several cuts on p_false would keep.

    Parameters
    ----------
    run
        A calibrated run or a search; by default, the latest run.

    Returns
    -------
    astropy.table.Table
        For each cut: the candidates kept, the false entries expected, and the purity. Its
        ``meta`` has the list's `false_share` and `false_share_err`, or in `p_real_note` why not.
    """
    with open_catalog(db) as catalog:
        return purity_by_cut(catalog, runs.find_run(catalog, run))
