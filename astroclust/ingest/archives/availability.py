"""Asking each archive whether it answers."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from astropy.table import Table

from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.regions import Box
from astroclust.ingest.archives.services import (
    VIZIER,
    ArchiveError,
    ArchiveService,
    Client,
)
from astroclust.ingest.archives.surveys import SDSS_SPECTRA, SURVEYS, survey_named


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
