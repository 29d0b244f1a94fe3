"""Lists of clusters, and of galaxies with velocities: from VizieR, or shipped with the package."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import surveys
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.columns import Columns
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.archives import vizier
from astroclust.ingest.archives.regions import Cone, Patch, Region, region_of
from astroclust.ingest.archives.services import VIZIER, Client
from astroclust.ingest.archives.stages import Stage, batch_of
from astroclust.ingest.archives.vizier_catalogs import CATALOGS, VizierList, catalog_named
from astroclust.ingest.rows import CandidateIndex, store_candidate_rows, store_galaxy_rows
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
    region = region_of(region)
    stage = candidate_stage(name)
    answer = _read(Client(), stage, region, region.patches())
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
    catalogs = [CATALOGS[name] for name in ("2mrs", "evcc")]
    stage = velocity_stage(catalogs, region)
    with open_catalog(db, create=True) as catalog:
        store_velocities(catalog, Client(), stage, catalogs, region)
        if not surveys.all_surveys(catalog)[stage.target].n_galaxies:
            raise AstroclustError("2MRS and EVCC have no galaxy with a velocity there.")
    return stage.target


def candidate_stage(name: str) -> Stage:
    if name.lower() == SHIPPED:
        key, citation, service = SHIPPED, _SHIPPED_CITATION, None
    else:
        catalog = catalog_named(name)
        if catalog.kind != "candidates":
            raise UsageError(f"{name} lists galaxies. Choose from {', '.join(CLUSTER_CATALOGS)}.")
        key, citation, service = catalog.name, _citation(catalog), VIZIER
    return Stage(kind="candidates", target=key, source=key, citation=citation, service=service)


def velocity_stage(catalogs: Sequence[VizierList], region: Region) -> Stage:
    """Each region gets a survey to itself, so that a run does not depend on other fetches."""
    name = "+".join(sorted(catalog.name for catalog in catalogs))
    place = "" if region == VIRGO_REGION else "".join(f"_{x:.7g}" for x in vars(region).values())
    citation = "; ".join(map(_citation, catalogs))
    return Stage(
        kind="velocities",
        target=name + place,
        survey=name + place,
        source=name,
        citation=citation,
        service=VIZIER,
    )


def store_candidates(db: Database, client: Client, stage: Stage, region: Region) -> None:
    if patches := stage.footprint(db).missing(region.patches()):
        answer = _read(client, stage, region, patches)
        with stage.storing(db, answer.columns, answer.queries, patches) as import_id:
            if len(answer.columns["ra"]):
                batch = batch_of(answer.columns, answer.extra)
                store_candidate_rows(db, import_id, batch, CandidateIndex(db), stage.tally)


def store_velocities(
    db: Database, client: Client, stage: Stage, catalogs: Sequence[VizierList], region: Region
) -> None:
    patches = stage.footprint(db).missing(region.patches())
    if not patches:
        return
    # EVCC first: its velocities are the ones kept.
    ordered = sorted(catalogs, key=lambda catalog: catalog.name != "evcc")
    answers = [vizier.read_catalog(client, catalog, patches) for catalog in ordered]
    rows = _merged([answer.columns for answer in answers], stage)
    queries = [query for answer in answers for query in answer.queries]
    with stage.storing(db, rows, queries, patches) as import_id:
        surveys.ensure_survey(db, stage.target, kind="velocities", filters=None)
        if len(rows["ra"]):
            store_galaxy_rows(db, stage.target, import_id, batch_of(rows), stage, stage.tally)


def _citation(catalog: VizierList) -> str:
    return f"{catalog.citation} (VizieR {catalog.ids[0]})"


def _read(client: Client, stage: Stage, region: Region, patches: Sequence[Patch]) -> vizier.Answer:
    if stage.service is None:
        return read_shipped(region)
    return vizier.read_catalog(client, catalog_named(stage.target), patches)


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
