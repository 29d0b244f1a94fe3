"""Filling a catalog from the archives: which sky to ask for, and the report on it."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import candidates, fetches, galaxies, surveys
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog, writing
from astroclust.columns import Columns, concatenate
from astroclust.drafts import scratch_folder
from astroclust.errors import UsageError
from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.catalog_fetch import Listing, lists_named, read_shipped, store_lists
from astroclust.ingest.archives.queues import MOST_REQUESTS, RequestQueue, plan_queues, run_queues
from astroclust.ingest.archives.regions import (
    ALL_SKY,
    STRIPE_82,
    Box,
    Cone,
    Patch,
    Region,
    region_of,
)
from astroclust.ingest.archives.services import (
    SERVICES,
    STRIPE82,
    VIZIER,
    ArchiveError,
    ArchiveService,
    Client,
    IncompleteFetchError,
)
from astroclust.ingest.archives.stages import Stage
from astroclust.ingest.archives.surveys import SDSS_SPECTRA, SURVEYS, survey_named
from astroclust.ingest.archives.tables import CUTS, ArchiveSurvey
from astroclust.ingest.spectra import match_all_surveys
from astroclust.progress import Progress, silent
from astroclust.sky import geometry

_NOTHING_TO_FETCH = (
    "There are no candidates to fetch galaxies for. Use --region s82, or --catalog with a region, "
    "or `astroclust import candidates` first."
)
_REGION_TOO_LARGE = (
    "The region holds no candidates. Name a list with --catalog, or fetch all its galaxies with "
    "--whole."
)
#: With no candidate in it, a region up to this size is fetched whole without being asked to.
_SMALL_REGION_DEG2 = 10.0
#: Where no region bounds them, random cones lie this far from a candidate, in like sky.
_RANDOM_OFFSET_ARCMIN = (25.0, 90.0)
#: A candidate with no galaxy this near may lie outside the survey.
_BARE_ARCSEC = 120.0
#: Candidates looked up at once, which bounds the memory.
_CENTERS_AT_ONCE = 200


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
    sky = _WantedSky(
        region=area, radius_arcmin=radius_arcmin, n_randoms=n_randoms, seed=seed, whole=whole
    )
    client = Client(timeout_seconds=timeout_seconds, retries=retries)
    if cuts not in (None, *CUTS):
        raise UsageError(f"--cuts takes one of {', '.join(CUTS)}.")
    named = survey_named(survey) if survey else None
    for service in SERVICES:
        service.url()
    listings = lists_named([catalogs] if isinstance(catalogs, str) else catalogs, area)
    kinds = {listing.stage.kind for listing in listings}
    galaxies &= kinds != {"velocities"} or named is not None
    if not (listings or galaxies):
        raise UsageError("--no-galaxies leaves nothing to fetch. Add a --catalog.")
    if not (listings or area or catalog_path(db).exists()):
        raise UsageError(_NOTHING_TO_FETCH)
    with closing(client), _opened(db, dry_run) as catalog:
        chosen = named or _usual_survey(catalog, area)
        cuts = _cuts_of(catalog, chosen, cuts)
        stages = [listing.stage for listing in listings]
        if not dry_run:
            stages += store_lists(catalog, client, listings, progress)
        queues, centers = [], sky.candidates(catalog) if galaxies else {}
        if galaxies:
            if dry_run and any(stage.service is None for stage in stages):
                centers = concatenate([centers, read_shipped(area or ALL_SKY).columns])
            wanted = sky.patches(catalog, centers, listed=bool(listings), keep=not dry_run)
            if not (wanted or listings):
                raise UsageError(_NOTHING_TO_FETCH if area is None else _REGION_TOO_LARGE)
            queues = plan_queues(catalog, chosen, wanted, cuts=cuts, photoz=photoz, spectra=spectra)
        if dry_run:
            return _queries_table(catalog, listings, queues)
        run_queues(catalog, client, queues, progress)
        stages += [queue.stage for queue in queues]
        notes = [f"{s.name}: {note}" for s in stages for note in s.tally.all_notes()]
        if queues and not wanted:
            notes.append("The region holds no candidates, so no galaxies were fetched.")
        elif queues:
            complete = not any(s.error for s in stages if s.kind == "galaxies")
            notes += _finish(catalog, chosen, centers, complete=complete)
    return _report(stages, notes, chosen)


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


@dataclass(frozen=True, kw_only=True)
class _WantedSky:
    """Which sky to fetch."""

    #: None for wherever the stored candidates are.
    region: Region | None
    radius_arcmin: float
    n_randoms: int
    seed: int
    whole: bool

    def __post_init__(self) -> None:
        if not 0.1 <= self.radius_arcmin <= 600:
            raise UsageError("--radius takes 0.1 to 600 arcmin.")
        if not (0 <= self.n_randoms <= 10_000 and 0 <= self.seed < 2**63):
            raise UsageError("--randoms takes 0 to 10000, and --seed a whole number from 0.")
        if self.whole and self.region is None:
            raise UsageError("--whole needs --region, --box or --cone.")

    def candidates(self, db: Database) -> Columns:
        stored = candidates.read_candidates(db)
        inside = (self.region or ALL_SKY).contains(stored["ra"], stored["dec"])
        if inside.sum() > MOST_REQUESTS:
            raise UsageError(
                f"One fetch takes the cones of at most {MOST_REQUESTS:,} candidates. "
                "Fetch them in parts with --box."
            )
        return {name: values[inside] for name, values in stored.items()}

    def patches(self, db: Database, centers: Columns, *, listed: bool, keep: bool) -> list[Patch]:
        """`listed` says that candidates were asked for, so that none means nothing to fetch."""
        region, count = self.region, len(centers["ra"])
        wanted = self._cones(centers["ra"], centers["dec"], "candidate")
        randoms_deg2 = self.n_randoms * Cone(0, 0, self.radius_arcmin).area_deg2
        enough_deg2 = randoms_deg2 if count else 0 if listed else _SMALL_REGION_DEG2
        if region and (self.whole or region.area_deg2 <= enough_deg2):
            return wanted + region.patches()
        if count and self.n_randoms:
            wanted += self._cones(*self._randoms(db, centers, keep=keep), "random")
        return wanted

    def _cones(self, ra: np.ndarray, dec: np.ndarray, role: str) -> list[Patch]:
        centers = zip(ra.tolist(), dec.tolist(), strict=True)
        return [p for center in centers for p in Cone(*center, self.radius_arcmin).patches(role)]

    def _randoms(
        self, db: Database, centers: Columns, *, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = np.random.default_rng([self.seed, 0xFE7C]).random((self.n_randoms, 3))
        if self.region and self.region != ALL_SKY:
            # The coadd ends at the stripe's edges, so whole cones keep away from them.
            edge = STRIPE_82.dec_max - min(self.radius_arcmin / 60, 1.0)
            inner = Box(STRIPE_82.ra_min, STRIPE_82.ra_max, -edge, edge)
            return (inner if self.region == STRIPE_82 else self.region).random_points(shares)
        host = (shares[:, 2] * len(centers["ra"])).astype(int)
        distance = np.interp(shares[:, 0], (0, 1), _RANDOM_OFFSET_ARCMIN)
        offset = distance * np.exp(2j * np.pi * shares[:, 1])
        ra, dec = geometry.from_plane(
            offset.real, offset.imag, centers["ra"][host], centers["dec"][host]
        )
        earlier = fetches.random_cones(db, self.seed)
        reused = min(len(earlier["ra"]), len(ra))
        ra[:reused], dec[:reused] = earlier["ra"][:reused], earlier["dec"][:reused]
        if keep:
            with writing(db):
                fetches.keep_random_cones(db, self.seed, ra, dec)
        return ra, dec


@contextmanager
def _opened(db: CatalogPath, dry_run: bool) -> Iterator[Database]:
    """A dry run leaves no new file behind."""
    if dry_run and not catalog_path(db).exists():
        with scratch_folder() as folder, open_catalog(Path(folder, "db"), create=True) as empty:
            yield empty
    else:
        with open_catalog(db, create=True) as catalog:
            yield catalog


def _usual_survey(db: Database, region: Region | None) -> ArchiveSurvey:
    if region == STRIPE_82:
        return SURVEYS["s82"]
    fetched = list(fetches.fetched_surveys(db))
    if set(fetched) == {part.name for part in SURVEYS["legacy"].parts}:
        return SURVEYS["legacy"]
    return survey_named(fetched[0] if len(fetched) == 1 else "sdss")


def _cuts_of(db: Database, survey: ArchiveSurvey, asked: str | None) -> str:
    """One survey has one selection, or its random positions would not be like its candidates."""
    fetched = fetches.fetched_surveys(db)
    earlier = next((fetched[p.name].get("cuts") for p in survey.parts if p.name in fetched), None)
    if earlier and asked and asked != earlier:
        raise UsageError(
            f"The galaxies of {survey.name} were fetched with --cuts {earlier}. For --cuts "
            f"{asked}, start another catalog with --db."
        )
    return earlier or asked or survey.cuts


def _queries_table(
    db: Database, listings: Sequence[Listing], queues: Sequence[RequestQueue]
) -> Table:
    rows = []
    for listing in listings:
        rows += [
            (listing.stage.kind, VIZIER.address(), vizier.query_text(c, c.ids[0], piece.box))
            for c in listing.catalogs
            for piece in vizier.strips(listing.missing(db))
        ]
    later = any(kind == "candidates" for kind, _, _ in rows) and queues
    notes = ["The cones round VizieR's candidates come on top of these."] if later else []
    for queue in queues:
        if queue.follower:
            queue.follower.waiting += queue.waiting
        address = queue.source.service.address()
        rows += [(queue.stage.kind, address, queue.source.query(p.box)) for p in queue.waiting]
    names = ("stage", "url", "query")
    return Table(rows=rows or None, names=names, dtype=[str] * 3, meta={"notes": notes})


def _finish(db: Database, survey: ArchiveSurvey, centers: Columns, *, complete: bool) -> list[str]:
    """Match the spectra, and say where the survey had nothing."""
    with writing(db):
        matched = match_all_surveys(db)
    counts = {name: record.n_galaxies for name, record in surveys.all_surveys(db).items()}
    names = [part.name for part in survey.parts if counts.get(part.name)] or [survey.name]
    notes = [
        f"Survey {name} holds {counts.get(name, 0):,} galaxies, "
        f"{matched.get(name, 0):,} of them with a spectrum."
        for name in names
    ]
    if survey.north and survey.north.name in names:
        notes.append(
            "Other cameras observed the northern sky, so its galaxies are a survey of their own. "
            f"Run `astroclust cluster --survey {survey.north.name}` for the candidates there."
        )
    if not complete:
        return notes
    bare = 0
    for start in range(0, len(centers["ra"]), _CENTERS_AT_ONCE):
        ra, dec = (centers[name][start : start + _CENTERS_AT_ONCE] for name in ("ra", "dec"))
        nearest = [galaxies.nearest_stored(db, name, ra, dec, _BARE_ARCSEC) for name in names]
        bare += int(np.all([ids == "" for ids in nearest], axis=0).sum())
    if bare:
        notes.append(
            f"{bare:,} of {len(centers['ra']):,} candidates have no galaxy within 2 arcmin, and "
            f"may lie outside the survey. Try --survey {survey.alternative}."
        )
    return notes


def _report(stages: Sequence[Stage], notes: list[str], survey: ArchiveSurvey) -> Table:
    rows = [
        (s.kind, s.name, s.requests, s.tally.read, s.tally.added, s.tally.updated, not s.error)
        for s in stages
    ]
    names = ("stage", "source", "requests", "rows_read", "rows_added", "rows_updated", "complete")
    report = Table(rows=rows or None, names=names, meta={"notes": notes})
    advice = {
        "galaxies": f"To use another service, try --survey {survey.alternative}.",
        "photoz": "The default method needs no photo-z; --no-photoz leaves them out.",
        "spectra": "Photometric redshifts need no spectra; --no-spectra leaves them out.",
    }
    if survey.galaxies.service is STRIPE82:
        advice["galaxies"] += (
            " It covers the stripe too, and needs no other change to the command. Or set "
            f"{STRIPE82.variable} to a server that answers, or save the coadd's galaxies from "
            "SDSS CasJobs (context Stripe82) and use `astroclust import galaxies FILE --survey "
            "s82`."
        )
    mirror = f"{VIZIER.variable} can name a mirror, such as https://vizier.cfa.harvard.edu."
    if problems := [f"{s.error} {advice.get(s.kind, mirror)}" for s in stages if s.error]:
        again = "All that arrived is stored. The same command again asks only for the rest."
        raise IncompleteFetchError("\n".join([*problems, again]), report)
    return report
