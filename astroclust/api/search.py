"""A run with no candidate list."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from astroclust import defaults
from astroclust.catalog.database import CatalogPath
from astroclust.engine.driver import make_run
from astroclust.engine.record import RunOptions
from astroclust.engine.search_run import plan_search
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.reviews.refresh import refresh_run
from astroclust.reviews.remeasuring import measure_again
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table


def search(
    *,
    method: str | Method = defaults.CLUSTER_METHOD,
    parameters: Mapping[str, Any] | None = None,
    survey: str | None = None,
    cosmology: Cosmology | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Find the clusters of a whole survey, as a new run.

    The search is repeated with the photometry shuffled among the galaxies. A detection's `p_false`
    is the number found there with at least its score, over the number found on the real sky.

    Parameters
    ----------
    method, parameters, survey, cosmology, seed, workers, scheduler, db, progress
        As for `cluster`.

    Returns
    -------
    astropy.table.Table
        The run's results. ``meta["shuffled"]`` counts the detections among shuffled galaxies, and
        ``meta["sky_deg2"]`` is the area searched.
    """
    options = RunOptions(
        method=method,
        parameters=parameters,
        survey=survey,
        cosmology=cosmology,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        db=db,
        progress=progress,
    )
    return make_run(
        plan_search(), options, finish=refresh_run, stored=partial(measure_again, db)
    ).table()
