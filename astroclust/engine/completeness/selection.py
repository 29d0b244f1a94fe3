"""The selection function: a run's cut, applied to its injected clusters."""

from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.catalog.queries import rows_of_run
from astroclust.catalog.runs import read_null_sample, read_null_summary
from astroclust.columns import Columns, take_rows
from astroclust.engine.verdicts import COMPARED, by_density
from astroclust.errors import AstroclustError
from astroclust.science import significance
from astroclust.science.accuracy import OUTLIER, nmad

if TYPE_CHECKING:
    from astropy.table import Table

_READ = [
    *("number", "z_true", "richness_true", "z_phot", "richness", *COMPARED),
    *("density_500kpc", "density_1arcmin"),
]
# Fewer clusters give no bias or scatter.
_FEWEST_FOR_SCATTER = 10


def judge_injections(catalog: Database, run_id: int) -> None:
    """Bring a run's selection function, if it has one, into step with its randoms and its cut."""
    run = runs.find_run(catalog, run_id)
    summary = read_null_summary(catalog, run)
    if summary is None or runs.injection_set(catalog, run_id) is None:
        return
    found = runs.read_rows(catalog, "injections", run_id, _READ)
    if run.kind.is_blind:
        _judge_search(catalog, run, found)
        return
    randoms = read_null_sample(catalog, run, COMPARED)
    p_false, _ = significance.false_match_probability(found, randoms, summary["area_deg2"] * 3600)
    if run.rule == "density":
        unobserved = {"n_spec": np.zeros(len(p_false))}
        confirmed = by_density(catalog, run, found | unobserved)["status"] == "confirmed"
    else:
        confirmed = p_false <= _cut(run)
    verdicts = {"p_false": p_false, "confirmed": confirmed}
    selection = _summarise(found | verdicts)
    runs.replace_selection(catalog, run_id, found["number"], verdicts, selection)


def _judge_search(catalog: Database, run: runs.Run, injected: Columns) -> None:
    names = ["score", "z_phot", "richness"]
    real = runs.read_rows(catalog, "detections", run.id, [*names, "p_false"])
    least, order = least_score(run, real), np.argsort(real["score"])
    # An injected cluster has the p_false of the best real detection that it matches in score.
    beaten = np.searchsorted(real["score"][order], injected["score"], "right")
    p_false = np.append(1.0, real["p_false"][order])[beaten]
    verdicts = {
        "p_false": np.where(np.isfinite(injected["score"]), p_false, np.nan),
        "confirmed": injected["score"] >= least,
    }
    selection = _summarise(injected | verdicts)
    n_real, n_false = (
        _count_by_cell(selection, take_rows(sample, sample["score"] >= least))
        for sample in (real, read_null_sample(catalog, run, names))
    )
    purity = (1 - n_false / np.where(n_real > 0, n_real, np.nan)).clip(0)
    selection |= {"n_detected": n_real, "purity": purity}
    runs.replace_selection(catalog, run.id, injected["number"], verdicts, selection)


def least_score(run: runs.Run, detections: Columns) -> float:
    """The score from which a search's detections pass its cut; infinite if none does."""
    return float(detections["score"][detections["p_false"] <= _cut(run)].min(initial=np.inf))


def _count_by_cell(cells: Columns, found: Columns) -> np.ndarray:
    """How many detections lie nearest to each injected redshift and richness."""
    z, richness = np.unique(cells["z_true"]), np.unique(cells["richness_true"])
    z_edges = np.r_[-np.inf, (z[1:] + z[:-1]) / 2, np.inf]
    richness_edges = np.r_[0, np.sqrt(richness[1:] * richness[:-1]), np.inf]
    return np.histogram2d(found["z_phot"], found["richness"], [z_edges, richness_edges])[0].ravel()


def _cut(run: runs.Run) -> float:
    return defaults.MAX_P_FALSE if run.max_p_false is None else run.max_p_false


def _summarise(found: Columns) -> Columns:
    z_offset = (found["z_phot"] - found["z_true"]) / (1 + found["z_true"])
    ratio = np.where(found["richness"] > 0, found["richness"], np.nan) / found["richness_true"]
    has_redshifts = np.isfinite(z_offset).any()
    recovered = found["confirmed"] & ((np.abs(z_offset) <= OUTLIER) | ~has_redshifts)
    cells = []
    for z, richness in np.unique(np.c_[found["z_true"], found["richness_true"]], axis=0):
        rows = (found["z_true"] == z) & (found["richness_true"] == richness)
        count, confirmed = rows.sum(), rows & found["confirmed"]
        # Laplace's estimate of the share keeps the error above 0 where all or none are confirmed.
        smoothed = (confirmed.sum() + 1) / (count + 2)
        cells.append(
            {
                "z_true": z,
                "richness_true": richness,
                "n_injected": count,
                "completeness": confirmed.sum() / count,
                "completeness_err": np.sqrt(smoothed * (1 - smoothed) / (count + 3)),
                "recovered": recovered[rows].mean() if has_redshifts else np.nan,
                **_bias_and_scatter("z", z_offset[confirmed]),
                **_bias_and_scatter("ln_richness", np.log(ratio[rows & recovered])),
            }
        )
    return {name: np.array([cell[name] for cell in cells]) for name in cells[0]}


def _bias_and_scatter(name: str, offsets: np.ndarray) -> dict[str, float]:
    known = offsets[np.isfinite(offsets)]
    enough = len(known) >= _FEWEST_FOR_SCATTER
    return {
        f"{name}_bias": float(np.median(known)) if enough else np.nan,
        f"{name}_scatter": nmad(known) if enough else np.nan,
    }


def read_selection(catalog: Database, run: runs.Run) -> "Table":
    """The run's rows of `completeness`. `meta` says what was injected, and names the cut."""
    record = runs.injection_set(catalog, run.id)
    if record is None:
        raise AstroclustError(f"Run {run.id} has no injections: run `astroclust completeness`.")
    table = rows_of_run(catalog, "completeness", run.id, "z_true, richness_true")
    del table["run_id"], record["run_id"], record["created_at"]
    if not run.kind.is_blind:
        del table["n_detected"], table["purity"]
    cut = {"rule": "density"} if run.rule == "density" else {"rule": "p_false", "p_cut": _cut(run)}
    table.meta.update(run=run.id, method=run.method, survey=run.survey, **cut, **record)
    return table
