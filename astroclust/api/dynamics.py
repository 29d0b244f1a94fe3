"""A run on velocities over all the candidates."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from astroclust import defaults
from astroclust.engine.record import RunOptions
from astroclust.engine.velocities.starts import candidate_starts
from astroclust.engine.velocities.surveys import survey_for_candidates
from astroclust.engine.velocity_run import plan_dynamics, run_plan
from astroclust.errors import AstroclustError
from astroclust.method import Method

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source


@defaults.with_options(RunOptions)
def dynamics(
    source: "Source | None" = None,
    *,
    method: str | Method = defaults.VIRGO_METHOD,
    run: int | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> "Table":
    """Find members, redshift, dispersion and mass for every candidate, from velocities.

    A call that was interrupted resumes when it is made again.

    Parameters
    ----------
    source
        Galaxies with velocities or redshifts, which are stored as a survey of their own. By
        default, the stored spectra are used.
    run
        Measure the results of this run, such as a search. By default, the catalog's candidates
        are measured, each starting from the latest run on photometry that has it.
    columns
        The columns of `source`, by our names for them.
    method, **options
        See `RunOptions`. Any method that serves `virgo` serves here.

    Returns
    -------
    astropy.table.Table
        The run's results, a row for each candidate. ``meta["run"]`` is its number, and
        ``meta["import"]`` tells, as JSON, how `source` was read.
    """
    chosen = RunOptions(method=method, **options)
    starts = candidate_starts(run, chosen.db)
    if not starts:
        raise AstroclustError(
            "The catalog has no candidates. Add some with `astroclust import candidates FILE`."
            if run is None
            else f"Run {run} has no results."
        )
    survey = partial(survey_for_candidates, starts, chosen.db)
    return run_plan(plan_dynamics(starts), chosen, source, columns, survey)
