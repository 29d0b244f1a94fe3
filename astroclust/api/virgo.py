"""A run on velocities: Virgo, or another nearby cluster."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from astroclust import defaults
from astroclust.engine.record import RunOptions
from astroclust.engine.velocities.starts import choose_start
from astroclust.engine.velocities.surveys import survey_for_candidates, survey_for_nearby
from astroclust.engine.velocity_run import plan_virgo, run_plan
from astroclust.method import Method

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source


@defaults.with_options(RunOptions)
def virgo(
    source: "Source | None" = None,
    *,
    method: str | Method = defaults.VIRGO_METHOD,
    center: tuple[float, float] | None = None,
    cz_km_s: float | None = None,
    distance_mpc: float | None = None,
    candidate: str | None = None,
    run: int | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> "Table":
    """Find the members of Virgo, or of another cluster, from velocities, as a new run.

    Parameters
    ----------
    source
        Galaxies with velocities, which are stored as a survey of their own. By default, a stored
        survey and its spectra are used; if there is none, 2MRS and EVCC are fetched.
    center, cz_km_s
        Where another cluster is: its RA and Dec in degrees, and its velocity.
    distance_mpc
        Its distance; by default, that which its velocity gives.
    candidate, run
        Fit this candidate instead, as `run` or else the latest run found it.
    name
        The cluster's name in the results.
    columns
        The columns of `source`, by our names for them.
    method, **options
        See `RunOptions`.

    Returns
    -------
    astropy.table.Table
        The run's one result. ``meta["import"]`` tells, as JSON, how `source` was read.
    """
    chosen = RunOptions(method=method, **options)
    start, others = choose_start(
        center=center,
        cz_km_s=cz_km_s,
        distance_mpc=distance_mpc,
        name=name,
        candidate=candidate,
        run=run,
        db=chosen.db,
    )
    survey: Callable[[], str | None] = partial(survey_for_nearby, center, chosen.db)
    if candidate is not None:
        survey = partial(survey_for_candidates, [start, *others], chosen.db)
    return run_plan(plan_virgo(start, others), chosen, source, columns, survey)
