"""Fetching galaxies, photo-z and spectra box by box, with a queue of requests for each source."""

import sys
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from threading import Thread

from sqlite_utils import Database

from astroclust.catalog import fetches, imports, surveys
from astroclust.columns import Columns
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.archives import stages
from astroclust.ingest.archives.regions import Footprint, Patch, Piece, covered, plan
from astroclust.ingest.archives.services import (
    ArchiveError,
    Client,
    TooSlowError,
    TruncatedError,
    failure_text,
    without_login,
)
from astroclust.ingest.archives.stages import Stage
from astroclust.ingest.archives.surveys import DESI_SPECTRA, SDSS_SPECTRA
from astroclust.ingest.archives.tables import ArchiveSurvey, ArchiveTable, Faults
from astroclust.photometry import filters_named, filters_of
from astroclust.progress import Progress

#: For one source in one fetch.
MOST_REQUESTS = 20_000
#: A source is given up after this many boxes in a row have failed all their retries.
_FAILURES_IN_A_ROW = 3
#: A box whose reply is cut off, or too slow, is halved down to this size.
_SMALLEST_SPLIT_DEG = 0.003
#: A server that is still too slow after this many halvings in a row is down.
_MOST_SLOW_HALVINGS = 7
#: About this many requests of an earlier command only counted rows, and left no record.
_COUNTS_UNRECORDED = 12


@dataclass(eq=False)
class RequestQueue:
    """The requests still to make of one source."""

    stage: Stage
    source: ArchiveTable
    #: The sky that earlier commands fetched.
    before: Footprint
    waiting: deque[Piece] = field(default_factory=deque)
    #: The queue that gets each box once this one has stored it.
    follower: "RequestQueue | None" = None
    #: A queue whose import must begin first, since of two spectra the later import's counts.
    after: "RequestQueue | None" = None
    running: int = 0
    #: The failures, and the replies that were too slow, since the last good one.
    failures: int = 0
    slow: int = 0

    @property
    def can_ask(self) -> bool:
        first = self.after
        if first and first.stage.id is None and (first.running or first.can_ask):
            return False
        return bool(self.waiting) and self.failures < _FAILURES_IN_A_ROW

    def should_split(self, piece: Piece, error: Exception) -> bool:
        if max(piece.box.sides_deg) <= _SMALLEST_SPLIT_DEG:
            return False
        if isinstance(error, TooSlowError):
            return self.slow <= _MOST_SLOW_HALVINGS * self.source.service.in_flight
        return isinstance(error, TruncatedError)

    def add(self, patches: Sequence[Patch]) -> None:
        pieces = plan(
            self.before.missing(patches),
            self.source.most_deg2,
            most_radius_deg=self.source.most_radius_deg,
            sparse=self.source is SDSS_SPECTRA,
        )
        self.waiting += islice(pieces, MOST_REQUESTS + 1)
        if len(self.waiting) > MOST_REQUESTS:
            raise UsageError(
                f"This would take more than {MOST_REQUESTS:,} requests. Fetch it in parts with "
                "--box, or download the survey's files and use `astroclust import`."
            )


def plan_queues(
    db: Database,
    survey: ArchiveSurvey,
    wanted: Sequence[Patch],
    *,
    cuts: str,
    photoz: bool,
    spectra: bool,
) -> list[RequestQueue]:
    """The queue of the galaxies comes first."""

    def queue(kind: str, target: str, source: ArchiveTable) -> RequestQueue:
        stage = Stage(
            kind=kind,
            target=target,
            survey=None if kind == "spectra" else target,
            source=source.name,
            citation=source.citation,
            service=source.service,
        )
        return RequestQueue(stage, source, stage.footprint(db))

    queues = []
    for part in survey.parts:
        galaxies = queue("galaxies", part.name, part.galaxies)
        galaxies.stage.options["cuts"] = cuts
        system = filters_named(part.filters) if part.filters else filters_of(part.name)
        galaxies.stage.filters = system.name if system else None
        galaxies.add([patch for patch in wanted if patch.box.dec_max > part.lowest_dec])
        if galaxies.waiting:
            _require_like_photometry(db, part.name, galaxies.stage.filters)
        if galaxies.waiting or part is survey:
            queues.append(galaxies)
    if photoz and survey.photoz:
        follower = queues[0].follower = queue("photoz", survey.name, survey.photoz)
        follower.add(queues[0].before.patches)
        queues.append(follower)
    if spectra:
        sdss, desi = queue("spectra", "sdss", SDSS_SPECTRA), queue("spectra", "desi", DESI_SPECTRA)
        desi.after = sdss
        sdss.add(wanted)
        desi.add(wanted)
        queues += [sdss, desi]
    return queues


def _require_like_photometry(db: Database, survey: str, filters: str | None) -> None:
    """Refuse to add to a survey whose magnitudes are raw, or were taken through other filters."""
    if not (stored := surveys.filled_survey(db, survey)):
        return
    if filters and stored.filters and (theirs := filters_named(stored.filters).name) != filters:
        raise AstroclustError(
            f"The galaxies stored in {survey} have the filters {theirs}, and the archive's have "
            f"{filters}. Fetch into another catalog with --db."
        )
    is_raw = imports.were_dereddened(db, survey, sys.maxsize) is False
    if is_raw and (stored.is_registered or imports.any_older(db, survey, sys.maxsize)):
        raise AstroclustError(
            f"The archive's magnitudes are dereddened, and those stored in {survey} are as their "
            "file gave them. Import the file again with --deredden, or with --dereddened if they "
            "are dereddened already, or fetch into another catalog with --db."
        )


def run_queues(
    db: Database, client: Client, queues: Sequence[RequestQueue], progress: Progress
) -> None:
    """Threads ask and parse; this one alone writes. A failure ends up in its stage's `error`."""
    arrived: SimpleQueue[tuple[RequestQueue, Piece, tuple[Columns, Faults] | Exception]] = (
        SimpleQueue()
    )

    def ask(queue: RequestQueue, piece: Piece) -> None:
        try:
            arrived.put((queue, piece, queue.source.read(client, piece.box)))
        except Exception as error:
            arrived.put((queue, piece, error))

    for service in {queue.source.service for queue in queues}:
        addresses = map(without_login, service.urls())
        if ages := [age for url in addresses for age in fetches.recent_ages_seconds(db, url)]:
            # An interrupted command also had requests in flight.
            unrecorded = service.in_flight + min(len(ages), _COUNTS_UNRECORDED)
            client.remember(service, ages + [min(ages)] * unrecorded)
    busy: Counter[str] = Counter()
    while True:
        for queue in queues:
            service, stage = queue.source.service, queue.stage
            while queue.can_ask and busy[service.name] < service.in_flight:
                # Daemons, so that Ctrl-C need not wait for a slow server.
                Thread(target=ask, args=(queue, queue.waiting.popleft()), daemon=True).start()
                busy[service.name] += 1
                queue.running += 1
            if total := stage.requests + queue.running + len(queue.waiting):
                progress(stage.name, stage.requests, total)
        if not busy.total():
            return
        queue, piece, reply = arrived.get()
        busy[queue.source.service.name] -= 1
        queue.running -= 1
        queue.slow += isinstance(reply, TooSlowError)
        if isinstance(reply, Exception) and queue.should_split(piece, reply):
            queue.waiting.extendleft(piece.halves())
        elif isinstance(reply, ArchiveError):
            queue.failures += 1
            queue.stage.error = queue.stage.error or failure_text(queue.source.service, reply)
        elif isinstance(reply, Exception):
            raise reply
        else:
            queue.failures = queue.slow = 0
            queue.stage.address = client.address(queue.source.service)
            _store(db, queue, piece, *reply)
            if queue.follower:
                queue.follower.waiting.append(piece)


def _store(db: Database, queue: RequestQueue, piece: Piece, rows: Columns, faults: Faults) -> None:
    stage, box = queue.stage, piece.box
    with stage.storing(db, rows, [queue.source.query(box)], piece.patches) as import_id:
        if stage.kind == "photoz":
            stages.store_photoz(db, stage, import_id, piece, rows)
            return
        wanted = covered(piece.patches, rows["ra"], rows["dec"])
        wanted &= ~covered(queue.before.near(box), rows["ra"], rows["dec"])
        store = stages.store_galaxies if stage.kind == "galaxies" else stages.store_spectra
        store(db, stage, import_id, wanted, rows, faults)
