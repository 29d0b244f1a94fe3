"""Asking each archive whether it answers."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from astropy.table import Table

from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.regions import Box
from astroclust.ingest.archives.services import (
    SERVICES,
    VIZIER,
    ArchiveError,
    ArchiveService,
    Client,
)
from astroclust.ingest.archives.surveys import SPECTRA, SURVEYS


def check_archives(*, timeout_seconds: float = 30.0) -> Table:
    """Ask each service one tiny question, with the columns that a fetch asks for.

    Returns
    -------
    astropy.table.Table
        A row for each built-in service: `service`, `url`, `ok`, `seconds` and `problem`.
    """
    client = Client(timeout_seconds=timeout_seconds, retries=0)
    sources = (SPECTRA, SURVEYS["s82"].galaxies, SURVEYS["legacy"].galaxies)
    speck = Box(10.0, 10.003, 0.0, 0.003)
    questions: dict[ArchiveService, Callable[[], object]] = {
        source.service: partial(source.read, client, speck) for source in sources
    }
    questions[VIZIER] = partial(vizier.check, client)

    def ask(service: ArchiveService) -> tuple[str, str, bool, float, str]:
        address, start, problem = service.address(), time.monotonic(), ""
        try:
            questions[service]()
        except ArchiveError as error:
            problem = str(error)
        return service.name, address, not problem, round(time.monotonic() - start, 2), problem

    with ThreadPoolExecutor(len(SERVICES)) as pool:
        rows = list(pool.map(ask, SERVICES))
    return Table(rows=rows, names=("service", "url", "ok", "seconds", "problem"))
