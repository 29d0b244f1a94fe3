"""Fetching galaxies, photo-z and spectra box by box, from several services at once."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from threading import Thread

from sqlite_utils import Database

from astroclust.catalog import fetches
from astroclust.columns import Columns
from astroclust.errors import UsageError
from astroclust.ingest.archives import stages
from astroclust.ingest.archives.regions import Footprint, Patch, Piece, covered, plan
from astroclust.ingest.archives.services import ArchiveError, Client, TruncatedError, failure_text
from astroclust.ingest.archives.stages import Stage
from astroclust.ingest.archives.surveys import SPECTRA
from astroclust.ingest.archives.tables import ArchiveSurvey, ArchiveTable, Faults
from astroclust.photometry import filters_named, filters_of
from astroclust.progress import Progress

# These limits are our own choices.
#: For one source in one fetch.
MOST_REQUESTS = 20_000
#: A source is given up after this many boxes in a row have failed all their retries.
_FAILURES_IN_A_ROW = 3
#: A box whose reply is cut off is halved down to this size.
_SMALLEST_SPLIT_DEG = 0.003


@dataclass(eq=False)
class Lane:
    """The requests still to make of one source."""

    stage: Stage
    source: ArchiveTable
    #: The sky that earlier commands fetched.
    before: Footprint
    waiting: deque[Piece] = field(default_factory=deque)
    #: The lane that gets each box once this one has stored it.
    follower: "Lane | None" = None
    running: int = 0
    failures: int = 0

    def add(self, patches: Sequence[Patch]) -> None:
        sparse = self.source is SPECTRA
        pieces = plan(self.before.missing(patches), self.source.most_deg2, sparse=sparse)
        self.waiting += islice(pieces, MOST_REQUESTS + 1)
        if len(self.waiting) > MOST_REQUESTS:
            raise UsageError(
                f"This would take more than {MOST_REQUESTS:,} requests. Fetch it in parts with "
                "--box, or download the survey's files and use `astroclust import`."
            )


def plan_lanes(
    db: Database,
    survey: ArchiveSurvey,
    wanted: Sequence[Patch],
    *,
    cuts: str,
    photoz: bool,
    spectra: bool,
) -> list[Lane]:
    """The lane of the galaxies comes first."""

    def lane(kind: str, target: str, source: ArchiveTable) -> Lane:
        stage = Stage(
            kind=kind,
            target=target,
            survey=None if kind == "spectra" else target,
            source=source.name,
            citation=source.citation,
            service=source.service,
        )
        return Lane(stage, source, stage.footprint(db))

    galaxies = lane("galaxies", survey.name, survey.galaxies)
    galaxies.stage.options["cuts"] = cuts
    system = filters_named(survey.filters) if survey.filters else filters_of(survey.name)
    galaxies.stage.filters = system.name if system else None
    galaxies.add(wanted)
    lanes = [galaxies]
    if photoz and survey.photoz:
        galaxies.follower = lane("photoz", survey.name, survey.photoz)
        galaxies.follower.add(galaxies.before.patches)
        lanes.append(galaxies.follower)
    if spectra:
        lanes.append(lane("spectra", "sdss", SPECTRA))
        lanes[-1].add(wanted)
    return lanes


def run_lanes(db: Database, client: Client, lanes: Sequence[Lane], progress: Progress) -> None:
    """Threads ask and parse; this one alone writes. A failure ends up in its stage's `error`."""
    arrived: SimpleQueue[tuple[Lane, Piece, tuple[Columns, Faults] | Exception]] = SimpleQueue()

    def ask(lane: Lane, piece: Piece) -> None:
        try:
            arrived.put((lane, piece, lane.source.read(client, piece.box)))
        except Exception as error:
            arrived.put((lane, piece, error))

    for service in {lane.source.service for lane in lanes}:
        if ages := fetches.recent_ages_seconds(db, service.address()):
            # An interrupted command also had requests in flight.
            client.remember(service, ages + [min(ages)] * service.in_flight)
    busy: Counter[str] = Counter()
    while True:
        for lane in lanes:
            service, stage = lane.source.service, lane.stage
            alive = lane.failures < _FAILURES_IN_A_ROW
            while alive and lane.waiting and busy[service.name] < service.in_flight:
                # Daemons, so that Ctrl-C need not wait for a slow server.
                Thread(target=ask, args=(lane, lane.waiting.popleft()), daemon=True).start()
                busy[service.name] += 1
                lane.running += 1
            if total := stage.requests + lane.running + len(lane.waiting):
                progress(stage.name, stage.requests, total)
        if not busy.total():
            return
        lane, piece, reply = arrived.get()
        busy[lane.source.service.name] -= 1
        lane.running -= 1
        if isinstance(reply, TruncatedError) and max(piece.box.sides_deg) > _SMALLEST_SPLIT_DEG:
            lane.waiting.extendleft(piece.halves())
        elif isinstance(reply, ArchiveError):
            lane.failures += 1
            lane.stage.error = lane.stage.error or failure_text(lane.source.service, reply)
        elif isinstance(reply, Exception):
            raise reply
        else:
            lane.failures = 0
            _store(db, lane, piece, *reply)
            if lane.follower:
                lane.follower.waiting.append(piece)


def _store(db: Database, lane: Lane, piece: Piece, rows: Columns, faults: Faults) -> None:
    stage, box = lane.stage, piece.box
    with stage.storing(db, rows, [lane.source.query(box)], piece.patches) as import_id:
        if stage.kind == "photoz":
            stages.store_photoz(db, stage, import_id, piece, rows)
            return
        wanted = covered(piece.patches, rows["ra"], rows["dec"])
        wanted &= ~covered(lane.before.near(box), rows["ra"], rows["dec"])
        store = stages.store_galaxies if stage.kind == "galaxies" else stages.store_spectra
        store(db, stage, import_id, wanted, rows, faults)
