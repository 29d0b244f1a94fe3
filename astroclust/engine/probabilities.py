"""Giving each candidate of a calibrated run, and each of its peaks, a p_real."""

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import runs
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.errors import UsageError
from astroclust.science import mixture, significance

#: What `significance` reads of candidates and randoms.
COMPARED = ["score", "depth_mag", "position_err_arcsec"]
# Multiples of this fall evenly over 0 to 1.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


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
