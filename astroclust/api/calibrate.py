"""Measuring what a run's method finds by chance."""

from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust import defaults
from astroclust.api.results import results
from astroclust.catalog import runs, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.staleness import later_inputs
from astroclust.columns import Columns
from astroclust.engine.jobs import tile_jobs
from astroclust.engine.purity import purity_by_cut
from astroclust.engine.randoms import Randoms, measure_randoms
from astroclust.engine.record import check_seed, keep_fits, set_up
from astroclust.engine.sameness import require_same_scores
from astroclust.engine.tiles import concatenate
from astroclust.engine.verdicts import judge
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.registry import make_method, parameters_of
from astroclust.science import density, significance

if TYPE_CHECKING:
    from astropy.table import Table

FEWEST_RANDOMS, MOST_RANDOMS = 100, 2_000_000
_COMPARED = [
    "number",
    "ra",
    "dec",
    "position_err_arcsec",
    "depth_mag",
    "score",
    "z_phot",
    "richness",
]


def calibrate(
    run: int | None = None,
    *,
    randoms: int = defaults.N_RANDOMS,
    clearance_arcmin: float | None = None,
    seed: int | None = None,
    method: Method | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Run a run's own method at random positions, and give each candidate p_false and f_cont.

    `clearance_arcmin` keeps the randoms from every candidate; by default they keep 2 arcmin from
    those that the sky was cut out round. `seed` defaults to the run's. `method` is needed only for
    a run made with an instance that is not installed. It is given the run's parameters, and must
    give the run's scores. Verdicts already given are brought up to date. Returns the run's
    results; `meta["notes"]` says if the run is stale.
    """
    if not FEWEST_RANDOMS <= randoms <= MOST_RANDOMS:
        raise UsageError(f"The number of randoms must be {FEWEST_RANDOMS} to {MOST_RANDOMS:,}.")
    if clearance_arcmin is not None and not 0 <= clearance_arcmin <= 600:
        raise UsageError("The clearance must be 0 to 600 arcmin.")
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        _require_repeatable(catalog, record, method)
        found = runs.read_rows(
            catalog,
            "detections",
            record.id,
            [*_COMPARED, "candidate", "status", "density_500kpc", "density_1arcmin"],
        )
    seed = record.seed if seed is None else seed
    check_seed(seed)
    positions = Positions(found["ra"], found["dec"], found["position_err_arcsec"])
    setup = set_up(
        db,
        "cluster",
        method or record.method,
        record.parameters,
        survey=record.survey,
        cosmology=record.cosmology,
        seed=record.seed,
        like=record,
        candidates=positions,
    )
    require_same_scores(setup.task, record, found, scheduler)
    summary: dict[str, float | None] = {
        "n_randoms": randoms,
        "seed": seed,
        "clearance_arcmin": clearance_arcmin,
    }
    with tile_jobs(
        setup, settings=dict(summary), workers=workers, scheduler=scheduler, progress=progress
    ) as runner:
        measured = measure_randoms(
            setup,
            positions,
            count=randoms,
            clearance_arcmin=clearance_arcmin,
            seed=seed,
            runner=runner,
        )
        summary["area_deg2"] = measured.area_arcmin2 / 3600
        summary["clearance_arcmin"] = measured.clearance_arcmin
        with open_catalog(db) as catalog, writing(catalog):
            # Another command may have judged the run meanwhile, or deleted it.
            record = runs.find_run(catalog, record.id)
            keep_fits(catalog, setup)
            runs.replace_calibration(catalog, record.id, summary)
            _write(catalog, record.id, found, measured)
            if record.rule:
                judge(catalog, record, record.rule, record.max_p_false)
            notes = later_inputs(catalog, record)
    table = results(record.id, db=db)
    table.meta.update(randoms=randoms, sky_deg2=summary["area_deg2"], notes=notes)
    return table


def _require_repeatable(catalog: Database, run: runs.Run, method: Method | None) -> None:
    if run.command != "cluster":
        raise UsageError(
            f"Run {run.id} is a `{run.command}` run; only a `cluster` run is compared with random "
            "positions. Choose one with --run."
        )
    if surveys.all_surveys(catalog)[run.survey].revision != run.survey_revision:
        raise AstroclustError(
            f"The galaxies of {run.survey} have changed since run {run.id}, so random positions "
            "would not be comparable. Run `astroclust cluster` again."
        )
    if method is None:
        return
    # A class is recorded under its own name until it is installed.
    names = {make_method(method, None, "cluster")[0], type(method).__name__}
    if run.method not in names or parameters_of(method).keys() != run.parameters.keys():
        raise UsageError(f"Run {run.id} was made with the method {run.method!r}, not this one.")


def _write(catalog: Database, run_id: int, found: Columns, measured: Randoms) -> None:
    randoms = {name: measured.tables["detections"][name] for name in _COMPARED}
    runs.add_rows(catalog, run_id, {"randoms": randoms})
    on_sky = {name: values[found["status"] != "no_data"] for name, values in found.items()}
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
        clusters = {k: v[known] for k, v in (found | {"z": found["z_phot"]}).items()}
        field = measured.tables["field_densities"]
        samples = (("known", clusters, None), ("random", field, None), ("random_clipped", field, 3))
        rows = concatenate([_density_bins(*sample) for sample in samples])
        runs.add_rows(catalog, run_id, {"densities": rows})


def _density_bins(sample: str, rows: Columns, clip_sigma: float | None) -> Columns:
    bins = density.bin_statistics(
        rows["z"], rows["density_500kpc"], rows["density_1arcmin"], clip_sigma=clip_sigma
    )
    return {"sample": np.full(len(bins["n"]), sample, object), **bins}


def purity(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """Show what several cuts on p_false would keep.

    Parameters
    ----------
    run
        A calibrated run or a search; by default, the latest run.
    db
        The catalog.

    Returns
    -------
    astropy.table.Table
        For each cut: the candidates kept, the false entries expected, and the purity.
    """
    with open_catalog(db) as catalog:
        return purity_by_cut(catalog, runs.find_run(catalog, run))
