"""Runs on velocities: `dynamics` fits a list of clusters, and `virgo` one, with the same code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.engine.driver import Findings, Plan, make_run
from astroclust.engine.jobs import Parts, Runner
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_fit
from astroclust.engine.record import RunOptions, Setup
from astroclust.engine.velocities.claims import Settlement
from astroclust.engine.velocities.galaxies import Velocities, reach_arcmin
from astroclust.engine.velocities.rows import no_fit, tables_of
from astroclust.engine.velocities.starts import Start, core_arcmin, sharpened
from astroclust.engine.velocities.surveys import store_velocities
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Field, MissingColumnError, Positions
from astroclust.method import VelocityFit
from astroclust.registry import blaming, make_method
from astroclust.run_kinds import DYNAMICS, VIRGO
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.sky import geometry, pixels

if TYPE_CHECKING:
    from astropy.table import Table

# Fewer velocities than this are not worth giving to a method.
_FEWEST_GALAXIES = 3
# A job holds up to this many candidates of one HEALPix pixel of this order (7 degrees across).
_JOB_CANDIDATES = 120
_JOB_ORDER = 3
# A start that moves to a lower redshift needs a wider cone. This much is read in case.
_SPARE = 1.03


def plan_dynamics(starts: Sequence[Start]) -> Plan:
    """Plan a run with a row for each start."""
    return Plan(DYNAMICS, partial(_measure_list, starts), _positions(starts))


def plan_virgo(start: Start, others: Sequence[Start]) -> Plan:
    """Plan a run on one cluster. Those of `others` that lie near it may claim its galaxies."""
    positions = _positions([start]) if start.is_candidate else None
    return Plan(VIRGO, partial(_measure_one, start, others), positions)


def run_plan(
    plan: Plan,
    options: RunOptions,
    source: "str | PathLike[str] | Table | None",
    columns: Mapping[str, str] | None,
    default_survey: Callable[[], str | None],
) -> "Table":
    """Make the run on the galaxies of `source`, or else on a stored survey."""
    # A wrong method is refused before anything is stored or fetched.
    make_method(options.method, options.parameters, plan.kind.method_command)
    if source is None:
        return make_run(plan, replace(options, survey=options.survey or default_survey())).table()
    report = store_velocities(source, options.survey, columns, options.db)
    table = make_run(plan, replace(options, survey=report.survey)).table()
    table.meta["import"] = to_json(vars(report))
    return table


def _positions(starts: Sequence[Start]) -> Positions:
    return Positions(
        *np.array([(start.ra, start.dec, np.nan) for start in starts]).reshape(-1, 3).T
    )


def _measure_list(starts: Sequence[Start], setup: Setup, runner: Runner) -> Findings:
    parts = _fit_all(starts, setup.task, runner)
    settlement = Settlement.of(list(parts.only("detections", "claims")), setup.task.cosmology)
    members = ({"members": settlement.members(part["members"])} for part in parts.only("members"))
    earlier = sorted({start.run for start in starts if start.run is not None})
    return Findings({"detections": settlement.detections}, members, {"start_runs": earlier})


def _measure_one(start: Start, others: Sequence[Start], setup: Setup, runner: Runner) -> Findings:
    task = setup.task
    [own] = runner.run(partial(_fit_job, task, True), [[(0, start)]], title="Velocities")
    start = replace(start, cz_km_s=own["starts"]["cz_km_s"].item())
    places = _positions(others)
    separation = geometry.separation_arcmin(places.ra, places.dec, start.ra, start.dec)
    near = np.flatnonzero(separation < reach_arcmin(start.cz_km_s, task.cosmology))
    rivals = _fit_all([others[row] for row in near.tolist()], task, runner, first=1)
    settlement = Settlement.of([own, *rivals.only("detections", "claims")], task.cosmology)
    tables = {
        "detections": {name: values[:1] for name, values in settlement.detections.items()},
        "members": settlement.members(own["members"]),
    }
    return Findings(tables, provenance={"start": vars(start)})


def _fit_all(starts: Sequence[Start], task: Task, runner: Runner, *, first: int = 0) -> Parts:
    """Fit each start, as the results that are numbered from `first`."""
    jobs = [[(first + row, starts[row]) for row in rows] for rows in _by_sky(_positions(starts))]
    sizes = [len(job) for job in jobs]
    return runner.run(partial(_fit_job, task, False), jobs, title="Clusters", sizes=sizes)


def _by_sky(places: Positions) -> Iterator[list[int]]:
    """Groups of rows that lie close together, and so share their spectra."""
    index = pixels.pixel_of(places.ra, places.dec)
    order = np.argsort(index, kind="stable")
    pixel = pixels.coarsen(index[order], pixels.INDEX_ORDER, _JOB_ORDER)
    for rows in np.split(order, np.flatnonzero(np.diff(pixel)) + 1):
        for begin in range(0, len(rows), _JOB_CANDIDATES):
            yield rows[begin : begin + _JOB_CANDIDATES].tolist()


def _fit_job(task: Task, list_all: bool, job: list[tuple[int, Start]], threads: int) -> Tables:
    """The rows of some clusters, and in the table `starts` the velocities that they began at."""
    cosmology, found, speeds = task.cosmology, [], []
    for (number, _), (start, galaxies) in zip(job, _read([s for _, s in job], task), strict=True):
        field = galaxies.field(
            start.ra,
            start.dec,
            start.cz_km_s,
            cosmology,
            is_whole=not start.is_candidate,
            position_err_arcsec=start.listed[2] if start.listed else np.nan,
            cz_range_km_s=start.cz_range_km_s,
            distance_mpc=start.distance_mpc,
            seed=task.seed,
        )
        fit = _fit(task, start, field)
        with blaming(task.method_name):
            found.append(tables_of(number, start, field, fit, task.method_name, list_all=list_all))
        speeds.append(start.cz_km_s)
    tables: dict[str, Columns] = {name: concatenate([t[name] for t in found]) for name in found[0]}
    return tables | {"starts": {"cz_km_s": np.array(speeds)}}


def _read(starts: list[Start], task: Task) -> list[tuple[Start, Velocities]]:
    """Each start, moved if rough to the velocity that the spectra there share; and its galaxies."""
    if not starts[0].is_candidate:
        return [(start, Velocities.read(task.store, None)) for start in starts]
    cosmology = task.cosmology
    cores = [(s.ra, s.dec, core_arcmin(s, cosmology)) for s in starts]
    # Reading takes longer than fitting, so the first cones are wide enough to serve most fits.
    spare = [_SPARE * reach_arcmin(s.cz_km_s, cosmology) for s in starts]
    cones = [(ra, dec, np.fmax(a, b)) for (ra, dec, a), b in zip(cores, spare, strict=True)]
    first = Velocities.read(task.store, cones)
    moved = []
    for start, core in zip(starts, cores, strict=True):
        near = take_rows(first.columns, first.within(*core)[0])
        moved.append(sharpened(start, near, cosmology) if start.is_rough else start)
    wider = {
        start: (ra, dec, reach)
        for start, (ra, dec, radius) in zip(moved, cones, strict=True)
        if (reach := reach_arcmin(start.cz_km_s, cosmology)) > radius
    }
    second = Velocities.read(task.store, list(wider.values()))
    return [(start, second if start in wider else first) for start in moved]


def _fit(task: Task, start: Start, field: Field) -> VelocityFit:
    if len(field) < _FEWEST_GALAXIES:
        if not start.is_candidate:
            raise AstroclustError(
                f"Only {len(field)} galaxies of {task.store.record.name} have a velocity. "
                "Give a list of galaxies with cz or z_spec with --file."
            )
        return no_fit(field, f"Too few spectra lie near it ({len(field)}).")
    if start.distance_mpc is None and start.cz_km_s < SLOWEST_HUBBLE_FLOW_KM_S:
        return no_fit(field, "Its velocity gives no distance: use `virgo` with --distance.")
    with blaming(task.method_name):
        try:
            fit = task.method.fit_velocities(field)
        except AstroclustError as refusal:
            # A method may refuse one candidate's galaxies; any other fault would spoil every row.
            if isinstance(refusal, MissingColumnError | UsageError) or not start.is_candidate:
                raise
            return no_fit(field, f"{task.method_name} refused it: {refusal}")
        return checked_fit(fit, field)
