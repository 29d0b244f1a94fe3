"""How pure a run's catalog is at each cut on p_false."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.columns import Columns, take_rows
from astroclust.engine.null_samples import read_null_summary
from astroclust.errors import AstroclustError

if TYPE_CHECKING:
    from astropy.table import Table

_CUTS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def purity_by_cut(catalog: Database, run: runs.Run) -> "Table":
    """`purity_columns` as a table."""
    from astropy.table import Table

    columns, fitted = purity_columns(catalog, run)
    return Table(columns, meta=fitted | {"summary": false_share_in_words(fitted)})


def purity_columns(catalog: Database, run: runs.Run) -> tuple[Columns, dict[str, Any]]:
    """For each cut that the run can resolve: candidates kept, false ones expected, and purity.

    Also gives the run's number, and what was fitted of the list's share of false candidates.
    """
    if (summary := read_null_summary(catalog, run)) is None:
        raise AstroclustError(f"Run {run.id} is not calibrated: run `astroclust calibrate`.")
    found = runs.read_rows(catalog, "detections", run.id, ["p_false", "p_false_floor", "p_real"])
    found = take_rows(found, np.argsort(found["p_false"])[: np.isfinite(found["p_false"]).sum()])
    cuts = np.union1d(_CUTS, [run.max_p_false or defaults.MAX_P_FALSE])
    cuts = cuts[~(cuts < np.fmin.reduce(found["p_false_floor"], initial=np.nan))]
    kept = np.searchsorted(found["p_false"], cuts, "right")
    if run.kind.is_blind:
        # There, p_false is already the false share of the cut.
        expected = kept * np.append(0, found["p_false"])[kept]
    elif summary["false_share"] is None:
        # A list too short for p_real has only the limit that holds if all of it is false.
        expected = np.minimum(len(found["p_false"]) * cuts, kept)
    else:
        expected = np.append(0, np.cumsum(1 - found["p_real"]))[kept]
    table = {"max_p_false": cuts, "n_kept": kept, "expected_false": expected}
    table["purity"] = 1 - expected / np.where(kept > 0, kept, np.nan)
    fitted = {name: summary.get(name) for name in ("false_share", "false_share_err", "p_real_note")}
    return table, {"run": run.id, **fitted}


def false_share_in_words(fitted: Mapping[str, Any]) -> list[str]:
    """The fitted share of false candidates, or why there is no p_real."""
    if fitted["p_real_note"]:
        return [f"p_real is not given. {fitted['p_real_note']}"]
    if fitted["false_share"] is None:
        return []
    return [
        f"{fitted['false_share']:.1%} ± {fitted['false_share_err']:.1%} of the list is false, "
        "or has a counterpart too faint for these galaxies."
    ]
