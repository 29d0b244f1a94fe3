"""Lists of clusters, and of galaxies with velocities: from VizieR, or shipped with the package."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import surveys
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.columns import Columns
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.regions import STRIPE_82, Cone, Patch, Region, region_of
from astroclust.ingest.archives.services import VIZIER, ArchiveError, Client
from astroclust.ingest.archives.stages import Stage, batch_of
from astroclust.ingest.archives.vizier_catalogs import CATALOGS, VizierList, catalog_named
from astroclust.ingest.rows import CandidateIndex, store_candidate_rows, store_galaxy_rows
from astroclust.progress import Progress
from astroclust.science.repeats import SAME_VELOCITY_ARCSEC
from astroclust.sky import geometry

SHIPPED = "mahmoud2016"
_SHIPPED_CITATION = "Mahmoud et al. 2016, doi:10.1016/j.ascom.2016.07.001, Tables 1 and 3"
#: Round M87, this holds all of EVCC.
VIRGO_REGION = Cone(187.7059, 12.3911, 22 * 60.0)
CLUSTER_CATALOGS = (
    SHIPPED,
    *(name for name, catalog in CATALOGS.items() if catalog.kind == "candidates"),
)


def read_shipped(region: Region) -> vizier.Answer:
    """`z_known` is always spectroscopic. The paper's own photo-z is kept apart, in `extra`."""
    text = files(__package__).joinpath(f"{SHIPPED}.csv").read_text("utf-8")
    table = Table.read(text, format="ascii.csv", comment="#")
    table = table[region.contains(table["ra"].data, table["dec"].data)]
    literature, own = (table[name].filled(np.nan).data for name in ("z_literature", "paper_z_spec"))
    columns = {
        "name": table["name"].data.astype(object),
        "ra": table["ra"].data,
        "dec": table["dec"].data,
        "z_known": np.where(np.isnan(literature), own, literature),
    }
    columns["z_known_kind"] = np.where(
        np.isnan(columns["z_known"]), np.array(None), "spectroscopic"
    )
    origin = np.where(np.isnan(literature), "one member's spectrum", "literature")
    kept = [name for name in table.colnames if name not in (*columns, "z_literature")]
    extra = {name: table[name].data for name in kept}
    extra["z_known_origin"] = np.ma.array(origin, mask=np.isnan(columns["z_known"]))
    return vizier.Answer(columns, extra, [])


@dataclass(frozen=True)
class Listing:
    """A list of clusters, or several of velocities, to fetch in a region."""

    stage: Stage
    region: Region
    #: None of them for the shipped list.
    catalogs: Sequence[VizierList] = ()

    @classmethod
    def of_clusters(cls, name: str, region: Region) -> "Listing":
        stage = partial(Stage, kind="candidates")
        if name.lower() == SHIPPED:
            return cls(stage(target=SHIPPED, source=SHIPPED, citation=_SHIPPED_CITATION), region)
        catalog = catalog_named(name)
        if catalog.kind != "candidates":
            raise UsageError(f"{name} lists galaxies. Choose from {', '.join(CLUSTER_CATALOGS)}.")
        name, citation = catalog.name, _citation(catalog)
        return cls(
            stage(target=name, source=name, citation=citation, service=VIZIER), region, [catalog]
        )

    @classmethod
    def of_velocities(cls, catalogs: Sequence[VizierList], region: Region) -> "Listing":
        """Each region gets a survey to itself, so that a run does not depend on other fetches."""
        name = "+".join(sorted(catalog.name for catalog in catalogs))
        place = (
            "" if region == VIRGO_REGION else "".join(f"_{x:.7g}" for x in vars(region).values())
        )
        stage = Stage(
            kind="velocities",
            target=name + place,
            survey=name + place,
            source=name,
            citation="; ".join(map(_citation, catalogs)),
            service=VIZIER,
        )
        return cls(stage, region, catalogs)

    def missing(self, db: Database) -> list[Patch]:
        """The parts of the region that have not been fetched."""
        return self.stage.footprint(db).missing(self.region.patches())

    def read(self, client: Client, patches: Sequence[Patch]) -> vizier.Answer:
        if not self.catalogs:
            return read_shipped(self.region)
        # EVCC first: its velocities are the ones kept.
        ordered = sorted(self.catalogs, key=lambda catalog: catalog.name != "evcc")
        answers = [vizier.read_catalog(client, catalog, patches) for catalog in ordered]
        if self.stage.kind == "candidates":
            return answers[0]
        rows = _merged([answer.columns for answer in answers], self.stage)
        return vizier.Answer(rows, {}, [query for answer in answers for query in answer.queries])

    def store(self, db: Database, client: Client) -> None:
        if not (patches := self.missing(db)):
            return
        stage, answer = self.stage, self.read(client, patches)
        batch = batch_of(answer.columns, answer.extra)
        with stage.storing(db, answer.columns, answer.queries, patches) as import_id:
            if stage.survey:
                surveys.ensure_survey(db, stage.survey, kind="velocities", filters=None)
            if not len(batch.lines):
                return
            if stage.survey:
                store_galaxy_rows(db, stage.survey, import_id, batch, stage, stage.tally)
            else:
                store_candidate_rows(db, import_id, batch, CandidateIndex(db), stage.tally)


def lists_named(given: Sequence[str], region: Region | None) -> list[Listing]:
    """The lists of clusters, and last those of velocities as one."""
    names = [name.strip().lower() for entry in given for name in entry.split(",")]
    if not names and region == STRIPE_82:
        names = [SHIPPED]
    listings, velocities = [], []
    for name in dict.fromkeys(n if n == SHIPPED else catalog_named(n).name for n in names):
        if name != SHIPPED and catalog_named(name).kind == "velocities":
            velocities.append(catalog_named(name))
        elif region is None:
            raise UsageError(f"--catalog {name} needs --region s82, --region all, --box or --cone.")
        else:
            listings.append(Listing.of_clusters(name, region))
    if velocities:
        listings.append(Listing.of_velocities(velocities, region or VIRGO_REGION))
    return listings


def store_lists(
    db: Database, client: Client, listings: Sequence[Listing], progress: Progress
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
    part = Listing.of_clusters(SHIPPED, STRIPE_82)
    part.store(db, client)
    failed[-1].stage.error += f" The 57 of its clusters that are in {SHIPPED} stand in."
    return [part.stage]


def cluster_catalog(name: str, region: Region | str = "all") -> Table:
    """Read a list of clusters without storing it.

    Parameters
    ----------
    name
        A list that `fetch` knows, such as "mcxc".
    region
        "s82", "all", a `Box` or a `Cone`. `Cone.around` makes one from positions.

    Returns
    -------
    astropy.table.Table
        The columns are name, ra, dec and z_known (NaN if unknown), with z_known_kind,
        position_err_arcsec, flux and luminosity where the list has them. `meta` holds `catalog`,
        `citation` and `query`.
    """
    listing = Listing.of_clusters(name, region_of(region))
    stage, answer = listing.stage, listing.read(Client(), listing.region.patches())
    columns = {"name": answer.columns["name"].astype(str)}
    columns |= {key: answer.columns[key] for key in ("ra", "dec")}
    columns["z_known"] = np.full(len(columns["ra"]), np.nan)
    columns |= {key: values for key, values in answer.columns.items() if key != "name"}
    kinds = [kind or "" for kind in columns.pop("z_known_kind", ())]
    if any(kinds):
        columns["z_known_kind"] = np.array(kinds)
    query = "\n\n".join(answer.queries)
    return Table(
        columns, meta={"catalog": stage.target, "citation": stage.citation, "query": query}
    )


def fetch_velocities(*, db: CatalogPath = None, center: tuple[float, float] | None = None) -> str:
    """Store the galaxies of 2MRS and EVCC within 22 degrees of a centre.

    A galaxy in both is stored once, with EVCC's velocity. A repeat makes no request.

    Parameters
    ----------
    center
        RA and Dec in degrees. The default is M87, in Virgo.

    Returns
    -------
    str
        The name of the survey that holds them.
    """
    region = VIRGO_REGION if center is None else Cone(*center, VIRGO_REGION.radius_arcmin)
    listing = Listing.of_velocities([CATALOGS["2mrs"], CATALOGS["evcc"]], region)
    with open_catalog(db, create=True) as catalog:
        listing.store(catalog, Client())
        if not surveys.all_surveys(catalog)[listing.stage.target].n_galaxies:
            raise AstroclustError("2MRS and EVCC have no galaxy with a velocity there.")
    return listing.stage.target


def _citation(catalog: VizierList) -> str:
    return f"{catalog.citation} (VizieR {catalog.ids[0]})"


def _merged(lists: Sequence[Columns], stage: Stage) -> Columns:
    """The galaxies with a velocity. One that an earlier list has only adds its magnitude."""
    names = list(dict.fromkeys(name for columns in lists for name in columns))
    merged = {name: np.empty(0, object if name == "name" else float) for name in names}
    for columns in lists:
        count = len(columns["ra"])
        rows = {name: columns.get(name, np.full(count, np.nan)) for name in names}
        rows = stage.sifted(rows, np.ones(count, bool), {"no velocity": np.isnan(rows["cz"])})
        twin = geometry.nearest_within(
            rows["ra"], rows["dec"], merged["ra"], merged["dec"], SAME_VELOCITY_ARCSEC / 60
        )
        stage.tally.skipped["in both catalogs"] += int(np.sum(twin >= 0))
        for name in names:
            if name.startswith("mag_") and name in columns:
                merged[name][twin[twin >= 0]] = rows[name][twin >= 0]
            merged[name] = np.concatenate([merged[name], rows[name][twin < 0]])
    return {"id": merged.pop("name"), **merged}
