"""Filling a catalog from the archives."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from astropy.table import Table

from astroclust.catalog.database import CatalogPath, catalog_path
from astroclust.errors import UsageError
from astroclust.ingest.archives import fetching, vizier
from astroclust.ingest.archives.fetching import IncompleteFetchError, WantedSky
from astroclust.ingest.archives.queues import plan_queues, run_queues
from astroclust.ingest.archives.regions import ALL_SKY, Box, Region, region_of
from astroclust.ingest.archives.services import (
    SERVICES,
    VIZIER,
    ArchiveError,
    ArchiveService,
    Client,
)
from astroclust.ingest.archives.surveys import SDSS_SPECTRA, SURVEYS, survey_named
from astroclust.ingest.archives.tables import CUTS
from astroclust.progress import Progress, silent

__all__ = ["IncompleteFetchError", "fetch"]

_NOTHING_TO_FETCH = (
    "There are no candidates to fetch galaxies for. Use --region s82, or --catalog with a region, "
    "or `astroclust import candidates` first."
)
_REGION_TOO_LARGE = (
    "The region holds no candidates. Name a list with --catalog, or fetch all its galaxies with "
    "--whole."
)


def fetch(
    region: Region | str | None = None,
    *,
    catalogs: Sequence[str] | str = (),
    survey: str | None = None,
    radius_arcmin: float = 10.0,
    n_randoms: int = 100,
    seed: int = 0,
    whole: bool = False,
    cuts: str | None = None,
    galaxies: bool = True,
    photoz: bool = True,
    spectra: bool = True,
    dry_run: bool = False,
    timeout_seconds: float = 300.0,
    retries: int = 4,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Fetch candidates, then galaxies, photo-z and spectra round them and at random positions.

    What is already stored is not asked for again.

    Parameters
    ----------
    region
        "s82", "all", a `Box` or a `Cone`. The default is wherever the stored candidates are.
    catalogs
        Lists of clusters or of velocities to fetch in the region, such as "mcxc" or "2mrs".
    survey
        The survey to take galaxies from. The default is "s82" for that region, else the one
        fetched before, else "sdss".
    radius_arcmin
        The radius of the cone round each candidate and each random position.
    n_randoms, seed
        The number of random cones, which calibration needs, and the seed that places them.
    whole
        Whether to fetch all of the region, and not only the cones.
    cuts
        "basic", "clean" or "paper". A survey keeps the cuts of its first fetch.
    galaxies, photoz, spectra
        Whether to fetch each of these. Without galaxies, only the lists are fetched.
    dry_run
        Whether only to list the queries. Nothing is sent or stored then.
    timeout_seconds, retries
        The wait for a reply, and the further tries of a request that failed.

    Returns
    -------
    astropy.table.Table
        A row for each source, with ``meta["notes"]``. With `dry_run`, a row for each query.

    Raises
    ------
    IncompleteFetchError
        If a service failed. The others still finish, and all that arrived is stored.
    """
    area = None if region is None or region == "candidates" else region_of(region)
    sky = WantedSky(
        region=area, radius_arcmin=radius_arcmin, n_randoms=n_randoms, seed=seed, whole=whole
    )
    client = Client(timeout_seconds=timeout_seconds, retries=retries)
    if cuts not in (None, *CUTS):
        raise UsageError(f"--cuts takes one of {', '.join(CUTS)}.")
    named = survey_named(survey) if survey else None
    for service in SERVICES:
        service.url()
    listings = fetching.lists_named([catalogs] if isinstance(catalogs, str) else catalogs, area)
    kinds = {listing.stage.kind for listing in listings}
    galaxies &= kinds != {"velocities"} or named is not None
    if not (listings or galaxies):
        raise UsageError("--no-galaxies leaves nothing to fetch. Add a --catalog.")
    if not (listings or area or catalog_path(db).exists()):
        raise UsageError(_NOTHING_TO_FETCH)
    with closing(client), fetching.opened(db, dry_run) as catalog:
        chosen = named or fetching.usual_survey(catalog, area)
        cuts = fetching.cuts_of(catalog, chosen, cuts)
        stages = [listing.stage for listing in listings]
        if not dry_run:
            stages += fetching.store_lists(catalog, client, listings, progress)
        queues, centers = [], sky.candidates(catalog) if galaxies else {}
        if galaxies:
            if dry_run and any(stage.service is None for stage in stages):
                centers = fetching.with_shipped(centers, area or ALL_SKY)
            wanted = sky.patches(catalog, centers, listed=bool(listings), keep=not dry_run)
            if not (wanted or listings):
                raise UsageError(_NOTHING_TO_FETCH if area is None else _REGION_TOO_LARGE)
            queues = plan_queues(catalog, chosen, wanted, cuts=cuts, photoz=photoz, spectra=spectra)
        if dry_run:
            return fetching.queries_table(catalog, listings, queues)
        run_queues(catalog, client, queues, progress)
        stages += [queue.stage for queue in queues]
        notes = [f"{s.name}: {note}" for s in stages for note in s.tally.all_notes()]
        if queues and not wanted:
            notes.append("The region holds no candidates, so no galaxies were fetched.")
        elif queues:
            complete = not any(s.error for s in stages if s.kind == "galaxies")
            notes += fetching.finish(catalog, chosen, centers, complete=complete)
    return fetching.report(stages, notes, chosen)


def check_archives(*, survey: str | None = None, timeout_seconds: float = 30.0) -> Table:
    """Ask each service one tiny question, with the columns that a fetch asks for.

    Parameters
    ----------
    survey
        A survey, such as "ps1", whose service is asked beside SDSS's two, VizieR and Data Lab.

    Returns
    -------
    astropy.table.Table
        A row for each service: `service`, `url`, `ok`, `seconds` and `problem`.
    """
    client = Client(timeout_seconds=timeout_seconds, retries=0)
    speck = Box(10.0, 10.003, 0.0, 0.003)
    questions: dict[ArchiveService, Callable[[], object]] = {}
    for source in (SDSS_SPECTRA, SURVEYS["s82"].galaxies):
        questions[source.service] = partial(source.read, client, speck)
    questions[VIZIER] = partial(vizier.check, client)
    for name in ("legacy", survey or "legacy"):
        source = survey_named(name).galaxies
        questions[source.service] = partial(source.read, client, speck)

    def ask(service: ArchiveService) -> tuple[str, str, bool, float, str]:
        start, problem = time.monotonic(), ""
        try:
            questions[service]()
        except ArchiveError as error:
            problem = str(error)
        seconds = round(time.monotonic() - start, 2)
        return service.name, client.address(service), not problem, seconds, problem

    with ThreadPoolExecutor(len(questions)) as pool:
        rows = list(pool.map(ask, questions))
    return Table(rows=rows, names=("service", "url", "ok", "seconds", "problem"))
