"""The selection function of a run, from injected clusters."""

import os
from collections.abc import Sequence
from pathlib import Path

from astropy.table import Table

from astroclust.api.calibrate import calibrate
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.imports import imported_hashes
from astroclust.catalog.runs import read_null_summary
from astroclust.catalog.staleness import later_inputs
from astroclust.column_table import COMPLETENESS, describe
from astroclust.engine.calibration import set_up_again
from astroclust.engine.completeness.run import Grid, inject
from astroclust.engine.completeness.selection import read_selection
from astroclust.engine.record import check_seed
from astroclust.errors import UsageError
from astroclust.method import Method
from astroclust.progress import Progress, silent

# More would not fit in memory.
_MOST_INJECTIONS = 2_000_000
_PICTURES = (".png", ".pdf", ".svg")
_Path = str | os.PathLike[str] | None


def completeness(
    run: int | None = None,
    *,
    injections: int | None = None,
    richness: Sequence[float] = (),
    redshifts: Sequence[float] = (),
    miscentered_share: float = 0.0,
    seed: int | None = None,
    out: _Path = None,
    plot: _Path = None,
    overwrite: bool = False,
    method: Method | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Inject clusters into copies of a run's galaxies, and store the share that it confirms.

    The run is calibrated first if that is still to do. Its earlier injections are replaced.

    Parameters
    ----------
    run
        A `cluster` or `search` run; by default, the latest run.
    injections
        How many clusters, shared among the pairs of richness and redshift. By default, 10,000;
        for a search, which must find them blindly, 200 in each square degree.
    richness, redshifts
        The values to inject. By default, 5 to 100, and steps of 0.1 to past the survey's depth.
    miscentered_share
        The share of sources that lie off their central galaxy by more than the position error.
    seed
        Seeds the clusters; by default, the run's seed.
    out, plot, overwrite
        As for `selection_function`.
    method
        As for `calibrate`.

    Returns
    -------
    astropy.table.Table
        What `selection_function` gives.
    """
    if injections is not None and not 1 <= injections <= _MOST_INJECTIONS:
        raise UsageError(f"The number of injections must be 1 to {_MOST_INJECTIONS:,}.")
    _check_files(out, plot, overwrite)
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        calibrated = read_null_summary(catalog, record) is not None
    if record.kind.is_blind and miscentered_share:
        raise UsageError("A search has no sources, so none can be miscentred.")
    if record.kind.null_sample is None:
        raise UsageError(
            f"Run {record.id} is a `{record.command}` run; clusters are injected only for a "
            "`cluster` or `search` run. Choose one with --run."
        )
    seed = record.seed if seed is None else seed
    check_seed(seed)
    # As floats, so that a call in Python and the same one on the command line resume each other.
    values = tuple(map(float, richness)), tuple(map(float, redshifts))
    grid = Grid(injections, *values, float(miscentered_share), seed)
    if not calibrated:
        calibrate(
            record.id, method=method, workers=workers, scheduler=scheduler, db=db, progress=progress
        )
    inject(*set_up_again(record.id, method, workers, scheduler, db, progress), grid)
    return selection_function(record.id, out=out, plot=plot, overwrite=overwrite, db=db)


def selection_function(
    run: int | None = None,
    *,
    out: _Path = None,
    plot: _Path = None,
    overwrite: bool = False,
    db: CatalogPath = None,
) -> Table:
    """Read what `completeness` has stored, for the cut that the run has now.

    Parameters
    ----------
    out
        Also write the table to this file, in any format of `write_table`.
    plot
        Also draw it in this .png, .pdf or .svg file.
    overwrite
        Replace any file. By default, only an export that has not been edited is replaced.

    Returns
    -------
    astropy.table.Table
        For each injected redshift and richness: the share confirmed, and the bias and scatter of
        the measured redshift and richness. ``meta["notes"]`` says if the run is stale.
    """
    _check_files(out, plot, overwrite)
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        table = describe(read_selection(catalog, record), COMPLETENESS)
        notes, imported = later_inputs(catalog, record), imported_hashes(catalog)
    if out:
        from astroclust.exports.writing import refuse_imported, write_table

        refuse_imported(Path(out).expanduser(), set() if overwrite else imported)
        notes += write_table(table, out, overwrite=overwrite)
    if plot:
        from astroclust.report.figures import save_completeness

        save_completeness(table, Path(plot).expanduser())
    table.meta["notes"] = notes
    return table


def _check_files(out: _Path, plot: _Path, overwrite: bool) -> None:
    """Refuse before the work what would be refused after it."""
    if out:
        from astroclust.exports.writing import format_of

        if format_of(out) == "reg":
            raise UsageError(f"{out}: the selection function has no positions to make regions of.")
    for path in (Path(each).expanduser() for each in (out, plot) if each):
        if not path.parent.is_dir():
            raise UsageError(f"{path} cannot be written: there is no folder {path.parent}.")
    if plot and Path(plot).suffix.lower() not in _PICTURES:
        raise UsageError(f"{plot}: the extension must be one of {', '.join(_PICTURES)}.")
    if plot and Path(plot).expanduser().exists() and not overwrite:
        raise UsageError(f"{plot} exists. Choose another name, or replace it with --overwrite.")
