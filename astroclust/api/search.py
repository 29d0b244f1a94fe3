"""A run with no candidate list."""

from typing import TYPE_CHECKING, Any

from astroclust import defaults
from astroclust.engine.driver import make_run
from astroclust.engine.record import RunOptions
from astroclust.engine.search_run import plan_search

if TYPE_CHECKING:
    from astropy.table import Table


@defaults.with_options(RunOptions)
def search(**options: Any) -> "Table":
    """Find the clusters of a whole survey, as a new run.

    The search is repeated with the photometry shuffled among the galaxies. A detection's `p_false`
    is the number found there with at least its score, over the number found on the real sky.

    Parameters
    ----------
    **options
        See `RunOptions`.

    Returns
    -------
    astropy.table.Table
        The run's results. ``meta["shuffled"]`` counts the detections among shuffled galaxies, and
        ``meta["sky_deg2"]`` is the area searched.
    """
    return make_run(plan_search(), RunOptions(**options)).table()
