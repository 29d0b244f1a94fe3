"""How much of a list is real: each candidate's p_real, and the purity at each cut on p_false."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.catalog.runs import read_null_summary
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.errors import AstroclustError, UsageError
from astroclust.science import mixture, significance

if TYPE_CHECKING:
    from astropy.table import Table

_CUTS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
#: What `significance` reads of candidates and randoms.
COMPARED = ["score", "depth_mag", "position_err_arcsec"]
# Multiples of this fall evenly over 0 to 1.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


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


def check_purity(purity: float | None, what: str) -> None:
    if purity is not None and not 0 < purity < 1:
        raise UsageError(f"The {what} must lie between 0 and 1, such as 0.9.")


def assign_p_real(catalog: Database, run_id: int, randoms: Columns, area_arcmin2: float) -> None:
    """Fit the list, and store p_real and the false share, or the reason for having none."""
    prior_purity = runs.find_run(catalog, run_id).prior_purity
    found = runs.read_rows(catalog, "detections", run_id, ["number", "status", *COMPARED])
    found = take_rows(found, found["status"] != "no_data")
    count = len(found["number"])
    if count < (1 if prior_purity else mixture.FEWEST_FITTED):
        note = (
            f"Fitting the share of false candidates takes {mixture.FEWEST_FITTED} with data, and "
            f"the run has {count}. Give the list's purity: `astroclust confirm --prior-purity P`."
        )
        runs.update_calibration(catalog, run_id, {"p_real_note": note})
        return
    peaks = runs.read_rows(catalog, "peaks", run_id, ["number", "peak", "score"])
    later = take_rows(peaks, peaks["peak"] > 1)
    owner = np.append(np.arange(count), np.searchsorted(found["number"], later["number"]))
    every = concatenate([found | {"peak": np.ones(count)}, later])
    every |= {name: found[name][owner] for name in ("depth_mag", "position_err_arcsec")}
    least, most, floor = significance.p_false_range(every, randoms, area_arcmin2)
    # A false candidate's p_false is uniform only if equal scores are spread over their range.
    spread = least + (most - least) * (_GOLDEN_RATIO * np.arange(1, len(owner) + 1) % 1)
    conditions = significance.conditions_of(found, randoms)
    fit = mixture.fit_mixture(spread[:count], floor.max(), conditions, prior_purity)
    p_real = np.where(np.isfinite(every["score"]), fit.p_real(owner, (least + most) / 2), 0.0)
    runs.update_detections(catalog, run_id, found["number"], {"p_real": p_real[:count]})
    runs.update_peaks(catalog, run_id, every, {"p_real": p_real})
    share = {"false_share": fit.false_share, "false_share_err": fit.false_share_err}
    runs.update_calibration(catalog, run_id, share | {"p_real_note": None})
