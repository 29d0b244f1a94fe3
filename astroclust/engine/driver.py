"""The one way that a run is made: set the method up, measure, and write the rows.

Each kind of run gives a `Plan`: see candidate_run.py, search_run.py and velocity_run.py.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from astroclust.catalog import partitions, runs
from astroclust.catalog.database import open_catalog, writing
from astroclust.columns import Tables
from astroclust.engine.jobs import Runner
from astroclust.engine.record import RunOptions, Setup, keep_fits, run_record, set_up
from astroclust.engine.results import StoredRun
from astroclust.engine.resuming import resumable_jobs
from astroclust.engine.reviewed.refresh import refresh_run
from astroclust.engine.reviewed.remeasuring import measure_again
from astroclust.field import Positions
from astroclust.run_kinds import RunKind


@dataclass(frozen=True)
class Findings:
    """What a run has measured."""

    tables: Tables
    #: Further tables, taken one at a time so that they need not fit in memory. A table
    #: `galaxies` holds the members of a registered survey, which the catalog keeps.
    parts: Iterable[Tables] = ()
    #: Stored with the run, beside what the method says of itself.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    #: Added to the `meta` of the results, and not stored.
    meta: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """What one run is to measure."""

    kind: RunKind
    measure: Callable[[Setup, Runner], Findings]
    #: The candidates that it measures or starts from, if any.
    candidates: Positions | None = None
    #: What was asked for beyond the options of every run. It is stored in the provenance.
    asked: Mapping[str, Any] = field(default_factory=dict)


def make_run(plan: Plan, options: RunOptions) -> StoredRun:
    """Carry out a plan, and store it as a new run in one transaction, with review applied."""
    setup = set_up(plan.kind, options, plan.candidates)
    with resumable_jobs(setup, options) as runner:
        findings = plan.measure(setup, runner)
        record = run_record(setup, {**findings.provenance, **plan.asked})
        with open_catalog(setup.task.store.path) as catalog, writing(catalog):
            keep_fits(catalog, setup)
            run_id = runs.add_run(catalog, record)
            for part in map(dict, chain([findings.tables], findings.parts)):
                if members := part.pop("galaxies", None):
                    partitions.keep_galaxies(catalog, setup.task.store.record, members)
                runs.add_rows(catalog, run_id, part)
            refresh_run(catalog, runs.find_run(catalog, run_id))
    measure_again(options.db, run_id)
    return StoredRun(run_id, options.db, findings.meta)
