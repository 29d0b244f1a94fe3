"""Calibrating a run: comparing its candidates with its method's scores at random positions."""

import logging
from dataclasses import replace

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.staleness import later_inputs
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.completeness.selection import judge_injections
from astroclust.engine.driver import resumable_jobs
from astroclust.engine.randoms import Randoms, measure_randoms
from astroclust.engine.record import RunOptions, Setup, check_seed, keep_fits, set_up
from astroclust.engine.results import StoredRun
from astroclust.engine.spot_check import SpotCheck
from astroclust.engine.verdicts import assign_p_real, judge
from astroclust.errors import UsageError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.progress import Progress
from astroclust.registry import make_method, parameters_of
from astroclust.science import density, significance

_COMPARED = (
    "number",
    "ra",
    "dec",
    "position_err_arcsec",
    "depth_mag",
    "score",
    "z_phot",
    "richness",
    "spec_score",
)
# Standard deviations. Randoms denser than this are taken to lie on clusters.
_CLIP_SIGMA = 3


def calibrate_run(
    run_id: int | None,
    *,
    count: int = defaults.N_RANDOMS,
    clearance_arcmin: float | None = None,
    seed: int | None = None,
    prior_purity: float | None = None,
    method: Method | None = None,
    workers: int | None,
    scheduler: str | None,
    db: CatalogPath,
    progress: Progress,
) -> StoredRun:
    """Measure `count` randoms and store what follows from them. See `astroclust.calibrate`."""
    with open_catalog(db) as catalog:
        run = runs.find_run(catalog, run_id)
    if run.kind.null_sample != "randoms":
        raise UsageError(
            f"Run {run.id} is a `{run.command}` run; only a `cluster` run is compared with random "
            "positions. Choose one with --run."
        )
    run, found, options, setup = set_up_again(run.id, method, workers, scheduler, db, progress)
    seed = run.seed if seed is None else seed
    check_seed(seed)
    with resumable_jobs(setup, options, (count, seed, clearance_arcmin)) as runner:
        randoms = measure_randoms(
            setup,
            found,
            count=count,
            clearance_arcmin=clearance_arcmin,
            seed=seed,
            runner=runner,
            repeats=SpotCheck.of(run, found),
        )
        summary = {
            "n_randoms": len(randoms.tables["detections"]["number"]),
            "seed": seed,
            "clearance_arcmin": randoms.clearance_arcmin,
            "null_sky": randoms.sky,
            "area_deg2": randoms.area_arcmin2 / 3600,
        }
        with open_catalog(db) as catalog, writing(catalog):
            # Another command may have judged the run meanwhile, or deleted it.
            run = runs.find_run(catalog, run.id)
            keep_fits(catalog, setup)
            runs.replace_calibration(catalog, run.id, summary)
            _write(catalog, run.id, found, randoms)
            runs.update_run(catalog, run.id, {"prior_purity": prior_purity or run.prior_purity})
            assign_p_real(catalog, run.id, randoms.tables["detections"], randoms.area_arcmin2)
            if run.rule:
                judge(catalog, run, run.rule, run.max_p_false, run.wanted_purity)
            judge_injections(catalog, run.id)
            notes = later_inputs(catalog, run)
    if randoms.sky == "model":
        logging.getLogger("astroclust").warning(
            "The galaxies cover too little sky away from the candidates, so the random positions "
            "lay on a blank sky that was simulated from the survey's model."
        )
    return StoredRun(
        run.id,
        db,
        {"randoms": summary["n_randoms"], "sky_deg2": summary["area_deg2"], "notes": notes},
    )


def set_up_again(
    run_id: int | None,
    method: Method | None,
    workers: int | None,
    scheduler: str | None,
    db: CatalogPath,
    progress: Progress,
) -> tuple[runs.Run, Columns, RunOptions, Setup]:
    """A `cluster` run, its detections, and its method as it was prepared for them."""
    with open_catalog(db) as catalog:
        run = runs.find_run(catalog, run_id)
        _require_repeatable(run, method)
        names = [*_COMPARED, "candidate", "status", "density_500kpc", "density_1arcmin"]
        found = runs.read_rows(catalog, "detections", run.id, names)
    options = replace(
        RunOptions.of(run, db),
        method=method or run.method,
        workers=workers,
        scheduler=scheduler,
        progress=progress,
    )
    positions = Positions(found["ra"], found["dec"], found["position_err_arcsec"])
    avoided = positions if run.kind.lists_candidates else None
    return run, found, options, set_up(run.kind, options, avoided, like=run)


def _require_repeatable(run: runs.Run, method: Method | None) -> None:
    if method is None:
        return
    # A class is recorded under its own name until it is installed.
    names = {make_method(method, None, run.command)[0], type(method).__name__}
    if run.method not in names or parameters_of(method).keys() != run.parameters.keys():
        raise UsageError(f"Run {run.id} was made with the method {run.method!r}, not this one.")


def _write(catalog: Database, run_id: int, found: Columns, measured: Randoms) -> None:
    randoms = {name: measured.tables["detections"][name] for name in _COMPARED}
    runs.add_rows(catalog, run_id, {"randoms": randoms})
    on_sky = take_rows(found, found["status"] != "no_data")
    p_false, floor = significance.false_match_probability(on_sky, randoms, measured.area_arcmin2)
    f_cont = significance.contamination(on_sky, randoms)
    runs.update_detections(
        catalog,
        run_id,
        on_sky["number"],
        {"p_false": p_false, "p_false_floor": floor, "f_cont": f_cont},
    )
    peaks = runs.read_rows(catalog, "peaks", run_id, ["number", "peak", "score"])
    peaks |= {
        k: found[k][peaks["number"].astype(int)] for k in ("depth_mag", "position_err_arcsec")
    }
    p_false, _ = significance.false_match_probability(peaks, randoms, measured.area_arcmin2)
    runs.update_peaks(catalog, run_id, peaks, {"p_false": p_false})
    if "field_densities" in measured.tables:
        known = np.isfinite(runs.read_rows(catalog, "results", run_id, ["z_known"])["z_known"])
        clusters = take_rows(found | {"z": found["z_phot"]}, known)
        field = measured.tables["field_densities"]
        samples = (
            ("known", clusters, None),
            ("random", field, None),
            ("random_clipped", field, _CLIP_SIGMA),
        )
        rows = concatenate([_density_bins(*sample) for sample in samples])
        runs.add_rows(catalog, run_id, {"densities": rows})


def _density_bins(sample: str, rows: Columns, clip_sigma: float | None) -> Columns:
    bins = density.bin_statistics(
        rows["z"], rows["density_500kpc"], rows["density_1arcmin"], clip_sigma=clip_sigma
    )
    return {"sample": np.full(len(bins["n"]), sample, object), **bins}
