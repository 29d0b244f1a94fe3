"""How much of a list is real, and the rules that turn a run's measurements into verdicts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs, surveys
from astroclust.catalog.queries import rows_of
from astroclust.catalog.runs import read_null_sample, read_null_summary
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.reviewed.matching import match_run
from astroclust.errors import AstroclustError, UsageError
from astroclust.science import density, mixture, significance
from astroclust.science.columns import numbers

if TYPE_CHECKING:
    from astropy.table import Table

RULES = ("p_false", "density")
#: Spectra confirm at this share of the cut, so they add at most that share to the false rate.
SPECTRA_SHARE = 0.2
#: Spectra that were taken only at the candidates leave the randoms none to compare with. So the
#: share of blank places that reach a score is never taken to be below A exp(-score / B): that of
#: places in zCOSMOS with 80 spectra within 3 arcmin.
_FOLLOW_UP = (0.2, 3.0)
# The coadd measures i = 22.5 or so to 10 sigma, and single-epoch SDSS about 21.
_COADD_LIKE_DEPTH_MAG = 21.9
_READ = [
    *("number", "status", "p_false", "p_false_floor", "p_real", "z_phot", "n_spec", "depth_mag"),
    *("density_500kpc", "density_1arcmin", "spec_score", "position_err_arcsec"),
]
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


def judge(
    catalog: Database, run: runs.Run, rule: str, max_p_false: float | None, purity: float | None
) -> None:
    """Write the status of each candidate that has data. A `purity` chooses the cut on p_false."""
    found = _with_data(catalog, run)
    found |= _weigh_spectra(catalog, run, found)
    if rule == "density":
        verdicts, max_p_false = by_density(catalog, run, found), None
    else:
        if purity:
            max_p_false = _cut_for_purity(catalog, run, found, purity)
        verdicts = _by_p_false(found, max_p_false or 0.0)
    by_photometry = verdicts["status"] == "confirmed"
    by_spectra = found["p_false_spec"] <= SPECTRA_SHARE * (max_p_false or 0.0)
    grounds = np.array([None, "photometry", "spectra", "both"])
    verdicts["confirmed_by"] = grounds[by_photometry + 2 * by_spectra]
    verdicts["status"] = np.where(by_spectra, "confirmed", verdicts["status"]).astype(object)
    verdicts |= {name: found[name] for name in ("p_false_spec", "p_real")}
    runs.update_detections(catalog, run.id, found["number"], verdicts)
    cut = {"rule": rule, "max_p_false": max_p_false, "wanted_purity": purity}
    runs.update_run(catalog, run.id, cut)
    # The cross-match goes by z_best, which a verdict can change.
    match_run(catalog, run)


def _weigh_spectra(catalog: Database, run: runs.Run, found: Columns) -> Columns:
    """How often the spectra crowd so at a random position, and what that does to p_real."""
    score = found["spec_score"]
    summary = read_null_summary(catalog, run) if run.kind.null_sample == "randoms" else None
    if summary is None or np.isnan(score).all():
        return {"p_false_spec": np.full(len(score), np.nan)}
    randoms = read_null_sample(catalog, run, ["spec_score", "depth_mag", "position_err_arcsec"])
    randoms["score"], area_arcmin2 = randoms["spec_score"], summary["area_deg2"] * 3600
    p = significance.false_match_probability(found | {"score": score}, randoms, area_arcmin2)[0]
    p = np.maximum(p, _FOLLOW_UP[0] * np.exp(-score / _FOLLOW_UP[1])).clip(max=1)
    # Of the candidates whose spectra would confirm them by default, this share is real.
    is_strong = p <= SPECTRA_SHARE * defaults.MAX_P_FALSE
    n_false = len(p) * (summary["false_share"] or 0.0) * SPECTRA_SHARE * defaults.MAX_P_FALSE
    purity = is_strong * (1 - n_false / (1 + is_strong.sum()))
    return {"p_false_spec": p, "p_real": np.maximum(found["p_real"], purity.clip(0, 0.99))}


def _with_data(catalog: Database, run: runs.Run) -> Columns:
    found = runs.read_rows(catalog, "detections", run.id, _READ)
    return take_rows(found, found["status"] != "no_data")


def _cut_for_purity(catalog: Database, run: runs.Run, found: Columns, purity: float) -> float:
    if run.kind.null_sample == "shuffled":
        # There, p_false is already the false share of the cut.
        return round(1 - purity, 12)
    if note := (read_null_summary(catalog, run) or {}).get("p_real_note"):
        raise AstroclustError(f"A cut on purity needs p_real. {note}")
    floor = found["p_false_floor"].max(initial=0)
    return mixture.cut_for_purity(found["p_false"], found["p_real"], purity, floor)


def _status(confirmed: np.ndarray) -> np.ndarray:
    return np.where(confirmed, "confirmed", "unconfirmed").astype(object)


def _by_p_false(found: Columns, max_p_false: float) -> Columns:
    floor = found["p_false_floor"].max(initial=0)
    if 0 < max_p_false < floor:
        raise AstroclustError(
            f"The sky and randoms at hand cannot show a p_false below {floor:.2g}, so a cut at "
            f"{max_p_false:g} cannot be applied. Raise the cut, or use more sky or more randoms."
        )
    return {"status": _status(found["p_false"] <= max_p_false)}


def by_density(catalog: Database, run: runs.Run, found: Columns) -> Columns:
    """The density rule's status and flags for any positions, by the thresholds of the run."""
    density.usable(dict.fromkeys(surveys.all_surveys(catalog)[run.survey].columns, np.empty(0)))
    reference, field = _reference_densities(catalog, run, _with_data(catalog, run))
    z = found["z_phot"]
    wide, core, confirmed = density.density_rule(
        z, found["density_500kpc"], found["density_1arcmin"], found["n_spec"], reference, field
    )
    judged = np.isfinite(density.thresholds(z, reference, field)[0])
    return {
        # Where nothing was found there is no cluster; where no bin holds z, there is no verdict.
        "status": np.where(judged | np.isnan(z), _status(confirmed), "unjudged"),
        "flag_500kpc": np.where(judged, wide, np.nan),
        "flag_1arcmin": np.where(judged, core, np.nan),
    }


def _reference_densities(
    catalog: Database, run: runs.Run, found: Columns
) -> tuple[Columns, Columns]:
    """The run's own known clusters and field; at coadd depth, the paper's where they fall short.

    The paper's thresholds are applied as published, so their bins have no field.
    """
    known = np.isfinite(runs.read_rows(catalog, "results", run.id, ["z_known"])["z_known"])
    rows = known[found["number"].astype(int)]
    own = density.bin_statistics(
        *(found[name][rows] for name in ("z_phot", "density_500kpc", "density_1arcmin"))
    )
    field = _field_densities(catalog, run)
    enough = np.isfinite(density.thresholds(own["z_min"], own, field)[0])
    depths = found["depth_mag"][np.isfinite(found["depth_mag"])]
    if len(depths) and np.median(depths) >= _COADD_LIKE_DEPTH_MAG:
        return (
            {k: np.where(enough, own[k], v) for k, v in density.PUBLISHED_TABLE_2.items()},
            {k: np.where(enough, v, np.nan) for k, v in field.items()},
        )
    if not np.any(own["n"] >= 2):
        raise AstroclustError(
            "The density rule compares with known clusters, two or more in a redshift bin. The "
            "paper's own table holds only at the depth of the Stripe 82 coadd, and this survey is "
            "not known to be as deep. Import candidates with z_known, or use the default rule."
        )
    return own, field


def _field_densities(catalog: Database, run: runs.Run) -> Columns:
    """The bins of the run's randoms, without those on clusters; all NaN if it has none."""
    clauses = "WHERE run_id = ? AND sample = 'random_clipped' ORDER BY z_min"
    rows = rows_of(catalog, "densities", clauses, [run.id])
    if not len(rows):
        return density.bin_statistics([], [], [])
    return {name: numbers(rows, name) for name in density.PUBLISHED_TABLE_2}
