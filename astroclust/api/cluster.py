"""A run over the candidates."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust import defaults
from astroclust.api.results import results
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.engine.detection_rows import Tables
from astroclust.engine.jobs import tile_jobs
from astroclust.engine.measurement import join_tables, measure_by_tile
from astroclust.engine.record import set_up, write_run
from astroclust.engine.tiles import concatenate
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.science.neighbours import borrowed_from
from astroclust.sky import pixels
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table


def cluster(
    *,
    method: str | Method = defaults.CLUSTER_METHOD,
    parameters: Mapping[str, Any] | None = None,
    survey: str | None = None,
    cosmology: Cosmology | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Find members, redshift and richness for every candidate, as a new run.

    `method` is an installed method's name, or an instance. `workers` defaults to every core;
    `scheduler`, the address of a Dask scheduler, replaces them. Neither changes the rows. A call
    that was interrupted resumes. Returns the run's results; `meta["run"]` is its number.
    """
    with open_catalog(db) as catalog:
        candidates = read_candidates(catalog)
    if not len(candidates["name"]):
        raise AstroclustError(
            "The catalog has no candidates. Add some with `astroclust import candidates FILE`."
        )
    positions = Positions(candidates["ra"], candidates["dec"], candidates["position_err_arcsec"])
    setup = set_up(
        db,
        "cluster",
        method,
        parameters,
        survey=survey,
        cosmology=cosmology,
        seed=seed,
        candidates=positions,
    )
    with tile_jobs(setup, workers=workers, scheduler=scheduler, progress=progress) as runner:
        parts = measure_by_tile(setup.task, positions, runner, title="Candidates")
        detections = join_tables(parts.only("detections"))["detections"]
        detections["candidate"] = names = candidates["name"]
        detections["shares_members_with"] = np.append(names, [None])[
            better_claim(parts.only("members"), len(names))
        ]
        rest = parts.only("members", "peaks", "curves", "galaxies")
        run_id = write_run(setup, {"detections": detections}, parts=rest)
    return results(run_id, db=db)


def better_claim(parts: Iterable[Tables], n_candidates: int) -> np.ndarray:
    """For each result, the one that has the better claim to its members, or -1."""
    claims = []
    for members in (part["members"] for part in parts if part):
        rows = (members["is_member"] > 0) & (members["peak"] == 1)
        claims.append(
            {
                "candidate": members["number"][rows],
                "galaxy": pixels.pixel_of(members["ra"][rows], members["dec"][rows]),
                "separation": members["separation_arcmin"][rows],
            }
        )
    if not claims:
        return np.full(n_candidates, -1)
    return borrowed_from(**concatenate(claims), n_candidates=n_candidates)
