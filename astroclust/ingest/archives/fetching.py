"""The steps of a fetch: which sky and which lists to ask for, and the report on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import candidates, fetches, galaxies, surveys
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog, writing
from astroclust.columns import Columns
from astroclust.drafts import scratch_folder
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.archives import catalog_fetch as lists
from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.queues import MOST_REQUESTS, RequestQueue
from astroclust.ingest.archives.regions import ALL_SKY, STRIPE_82, Box, Cone, Patch, Region
from astroclust.ingest.archives.services import STRIPE82, VIZIER, ArchiveError, Client
from astroclust.ingest.archives.stages import Stage
from astroclust.ingest.archives.surveys import SURVEYS, survey_named
from astroclust.ingest.archives.tables import ArchiveSurvey
from astroclust.ingest.archives.vizier_catalogs import VizierList, catalog_named
from astroclust.ingest.spectra import match_all_surveys
from astroclust.progress import Progress
from astroclust.sky import geometry

#: With no candidate in it, a region up to this size is fetched whole without being asked to.
_SMALL_REGION_DEG2 = 10.0
#: Where no region bounds them, random cones lie this far from a candidate, in like sky.
_RANDOM_OFFSET_ARCMIN = (25.0, 90.0)
#: A candidate with no galaxy this near may lie outside the survey.
_BARE_ARCSEC = 120.0
#: Candidates looked up at once, which bounds the memory.
_CENTERS_AT_ONCE = 200


@dataclass(frozen=True, kw_only=True)
class WantedSky:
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


class IncompleteFetchError(AstroclustError):
    """A service failed. `report` tells what the others gave, all of which is stored."""

    def __init__(self, message: str, report: Table) -> None:
        super().__init__(message)
        self.report = report


@dataclass(frozen=True)
class _Listing:
    """A list of clusters or of velocities to fetch."""

    stage: Stage
    region: Region
    catalogs: Sequence[VizierList]
    store: Callable[[Database, Client], None]


def lists_named(names: Sequence[str], region: Region | None) -> list[_Listing]:
    names = [name.strip().lower() for entry in names for name in entry.split(",")]
    if not names and region == STRIPE_82:
        names = [lists.SHIPPED]
    found = {c.name: c for name in names if name != lists.SHIPPED for c in [catalog_named(name)]}
    velocities = [catalog for catalog in found.values() if catalog.kind == "velocities"]
    cluster_lists = {lists.SHIPPED} | {c.name for c in found.values() if c.kind == "candidates"}
    clusters = [name for name in (*names, *found) if name in cluster_lists]
    listings = []
    for name in dict.fromkeys(clusters):
        if region is None:
            raise UsageError(f"--catalog {name} needs --region s82, --region all, --box or --cone.")
        stage = lists.candidate_stage(name)
        store = partial(lists.store_candidates, stage=stage, region=region)
        listings.append(_Listing(stage, region, [found[name]] if name in found else [], store))
    if velocities:
        region = region or lists.VIRGO_REGION
        stage = lists.velocity_stage(velocities, region)
        store = partial(lists.store_velocities, stage=stage, catalogs=velocities, region=region)
        listings.append(_Listing(stage, region, velocities, store))
    return listings


def store_lists(
    db: Database, client: Client, listings: Sequence[_Listing], progress: Progress
) -> list[Stage]:
    """Store each list that arrives. Gives the stage of any that had to stand in."""
    for done, listing in enumerate(listings):
        progress("Catalogs", done, len(listings))
        try:
            listing.store(db, client)
        except ArchiveError as error:
            listing.stage.error = str(error)
        progress("Catalogs", done + 1, len(listings))
    clusters = [listing for listing in listings if listing.stage.kind == "candidates"]
    failed = [c for c in clusters if c.stage.error and c.stage.target in ("takey2016", "3xmm")]
    for listing in failed:
        listing.stage.error += " VizieR may not hold it under that id."
    if not failed or len(failed) < len(clusters) or failed[0].region != STRIPE_82:
        return []
    [part] = lists_named([lists.SHIPPED], STRIPE_82)
    part.store(db, client)
    failed[-1].stage.error += f" The 57 of its clusters that are in {lists.SHIPPED} stand in."
    return [part.stage]


@contextmanager
def opened(db: CatalogPath, dry_run: bool) -> Iterator[Database]:
    """A dry run leaves no new file behind."""
    if dry_run and not catalog_path(db).exists():
        with scratch_folder() as folder, open_catalog(Path(folder, "db"), create=True) as empty:
            yield empty
    else:
        with open_catalog(db, create=True) as catalog:
            yield catalog


def usual_survey(db: Database, region: Region | None) -> ArchiveSurvey:
    if region == STRIPE_82:
        return SURVEYS["s82"]
    fetched = list(fetches.fetched_surveys(db))
    if set(fetched) == {part.name for part in SURVEYS["legacy"].parts}:
        return SURVEYS["legacy"]
    return survey_named(fetched[0] if len(fetched) == 1 else "sdss")


def cuts_of(db: Database, survey: ArchiveSurvey, asked: str | None) -> str:
    """One survey has one selection, or its random positions would not be like its candidates."""
    fetched = fetches.fetched_surveys(db)
    earlier = next((fetched[p.name].get("cuts") for p in survey.parts if p.name in fetched), None)
    if earlier and asked and asked != earlier:
        raise UsageError(
            f"The galaxies of {survey.name} were fetched with --cuts {earlier}. For --cuts "
            f"{asked}, start another catalog with --db."
        )
    return earlier or asked or survey.cuts


def with_shipped(centers: Columns, region: Region) -> Columns:
    more = lists.read_shipped(region).columns
    return {name: np.concatenate([centers[name], more[name]]) for name in ("ra", "dec")}


def queries_table(
    db: Database, listings: Sequence[_Listing], queues: Sequence[RequestQueue]
) -> Table:
    rows = []
    for listing in listings:
        missing = listing.stage.footprint(db).missing(listing.region.patches())
        rows += [
            (listing.stage.kind, VIZIER.address(), vizier.query_text(c, c.ids[0], piece.box))
            for c in listing.catalogs
            for piece in vizier.strips(missing)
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


def finish(db: Database, survey: ArchiveSurvey, centers: Columns, *, complete: bool) -> list[str]:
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


def report(stages: Sequence[Stage], notes: list[str], survey: ArchiveSurvey) -> Table:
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
