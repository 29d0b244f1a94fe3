"""A run on velocities: Virgo, or another nearby cluster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from astroclust import defaults
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog
from astroclust.catalog.fetches import fetched_targets
from astroclust.catalog.rows import to_json
from astroclust.catalog.spectra import any_spectra
from astroclust.catalog.surveys import all_surveys
from astroclust.engine.driver import make_run
from astroclust.engine.record import RunOptions
from astroclust.engine.velocities.starts import choose_start
from astroclust.engine.velocities.surveys import store_velocities, survey_for_candidates
from astroclust.engine.velocity_run import plan_virgo
from astroclust.method import Method
from astroclust.registry import make_method
from astroclust.run_kinds import VIRGO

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
    survey, db = chosen.survey, chosen.db
    start, others = choose_start(
        center=center,
        cz_km_s=cz_km_s,
        distance_mpc=distance_mpc,
        name=name,
        candidate=candidate,
        run=run,
        db=db,
    )
    # A wrong method is refused before anything is stored or fetched.
    make_method(method, chosen.parameters, VIRGO.method_command)
    report = None
    if source is not None:
        report = store_velocities(source, survey, columns, db)
        survey = report.survey
    if survey is None and candidate is None and not _has_velocities(db, center):
        from astroclust.ingest.archives.catalog_fetch import fetch_velocities

        survey = fetch_velocities(db=db, center=center)
    if candidate is not None and survey is None:
        survey = survey_for_candidates([start, *others], db)
    plan = plan_virgo(start, others)
    table = make_run(plan, replace(chosen, survey=survey)).table()
    if report:
        table.meta["import"] = to_json(vars(report))
    return table


def _has_velocities(db: CatalogPath, center: tuple[float, float] | None) -> bool:
    """Whether the user has stored galaxies for this run; what was fetched does not count."""
    if not catalog_path(db).exists():
        return False
    with open_catalog(db) as catalog:
        fetched = fetched_targets(catalog)
        stored = [
            survey
            for survey in all_surveys(catalog).values()
            if survey.n_galaxies and survey.name not in fetched
        ]
        has_spectra = center is not None and any_spectra(catalog)
    return has_spectra or any(survey.has_redshifts for survey in stored)
