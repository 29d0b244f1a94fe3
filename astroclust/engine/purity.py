"""How pure a run's catalog is at each cut on p_false."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.columns import Columns
from astroclust.engine.null_samples import read_null_summary
from astroclust.errors import AstroclustError
from astroclust.science import significance

if TYPE_CHECKING:
    from astropy.table import Table

# Cuts on p_false: our own round figures.
_CUTS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def purity_by_cut(catalog: Database, run: runs.Run) -> "Table":
    """`purity_columns` as a table."""
    from astropy.table import Table

    columns, fitted = purity_columns(catalog, run)
    return Table(columns, meta=fitted)


def purity_columns(catalog: Database, run: runs.Run) -> tuple[Columns, dict[str, Any]]:
    """For each cut that the run can resolve: candidates kept, false ones expected, and purity.

    Also gives the run's number, and what was fitted of the list's share of false candidates.
    """
    if (summary := read_null_summary(catalog, run)) is None:
        raise AstroclustError(f"Run {run.id} is not calibrated: run `astroclust calibrate`.")
    found = runs.read_rows(catalog, "detections", run.id, ["p_false", "p_false_floor"])
    cuts = np.union1d(_CUTS, [run.max_p_false or defaults.MAX_P_FALSE])
    floor = np.fmin.reduce(found["p_false_floor"], initial=np.nan)
    table = significance.purity_table(
        found["p_false"], cuts[~(cuts < floor)], of_search=run.kind.is_blind
    )
    fitted = {name: summary.get(name) for name in ("false_share", "false_share_err", "p_real_note")}
    return table, {"run": run.id, **fitted}
