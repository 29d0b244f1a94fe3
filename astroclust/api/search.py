"""A run with no candidate list."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust import defaults
from astroclust.api.cluster import better_claim
from astroclust.api.results import results
from astroclust.catalog.database import CatalogPath
from astroclust.columns import Columns
from astroclust.engine.detection_rows import Tables
from astroclust.engine.jobs import Parts, tile_jobs
from astroclust.engine.measurement import COVERED_SHARE, Task, as_tables, covered_fraction
from astroclust.engine.plugin_output import checked_search
from astroclust.engine.record import set_up, write_run
from astroclust.engine.tiles import concatenate, covered_area_arcmin2
from astroclust.field import Tile, read_only
from astroclust.ingest.rows import position_names
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.registry import blaming
from astroclust.science.significance import false_detection_rate
from astroclust.sky import pixels
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

# Clusters just over a tile's border take galaxies from those inside it, and need their own.
_EXTRA_MARGIN_ARCMIN = 5.0
_OF_RANDOMS = ("ra", "dec", "score", "z_phot", "richness")


def search(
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
    """Find the clusters of a whole survey, as a new run. The arguments are those of `cluster`.

    The search is repeated with the galaxies shuffled among their places. A detection's `p_false`
    is the number found there with at least its score, over the number found on the real sky.
    """
    setup = set_up(db, "search", method, parameters, survey=survey, cosmology=cosmology, seed=seed)
    tiles = np.unique(
        pixels.coarsen(setup.task.store.cells(), pixels.CELL_ORDER, pixels.TILE_ORDER)
    )
    with tile_jobs(setup, workers=workers, scheduler=scheduler, progress=progress) as runner:
        parts = runner.run(partial(_search_tile, setup.task), tiles.tolist(), title="Search")
        each = [part.get("detections", {}) for part in parts.only("detections")]
        counts = [len(found.get("number", ())) for found in each]
        first = np.cumsum(counts) - counts
        found, number = _without_duplicates(concatenate(each), parts, first, counts)
        shuffled = concatenate([part.get("randoms", {}) for part in parts.only("randoms")])
        n_shuffled = len(shuffled.get("score", ()))
        if shuffled:
            shuffled["number"] = np.arange(n_shuffled)
        if found:
            rate, floor = false_detection_rate(found["score"], shuffled.get("score", np.empty(0)))
            found |= {"p_false": rate, "p_false_floor": np.full(len(rate), floor)}
            found["candidate"] = _names(found["ra"], found["dec"])
        area = sum(part["sky"]["area_arcmin2"].sum() for part in parts.only("sky"))
        calibration = {
            "n_randoms": n_shuffled,
            "seed": seed,
            "clearance_arcmin": 0,
            "area_deg2": area / 3600,
        }
        tables = {"calibrations": {k: np.array([v]) for k, v in calibration.items()}}
        rest = _renumbered(parts.only("members", "galaxies"), first, number)
        run_id = write_run(
            setup,
            tables
            | {
                "shuffles": {
                    "n_detections": np.array([n_shuffled]),
                    "area_deg2": np.array([area / 3600]),
                },
                "shuffled_detections": shuffled,
                "randoms": shuffled,
                "detections": found,
            },
            parts=rest,
        )
    table = results(run_id, db=db)
    table.meta.update(shuffled=n_shuffled, sky_deg2=area / 3600)
    return table


def _search_tile(task: Task, pixel: int, threads: int) -> Tables:
    tile, spectra = task.load(pixel, threads, _EXTRA_MARGIN_ARCMIN)

    def owns(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        inside = pixels.pixel_of(ra, dec, pixels.TILE_ORDER) == pixel
        return inside & (covered_fraction(tile, ra, dec) >= COVERED_SHARE)

    tables = {
        "sky": {"area_arcmin2": np.array([covered_area_arcmin2(tile, pixel, pixels.TILE_ORDER)])}
    }
    with blaming(task.method_name):
        real = checked_search(task.method.search(tile, owns))
        shuffled = _shuffled(tile, np.random.default_rng([task.seed, pixel]))
        false = checked_search(task.method.search(shuffled, owns))
    if real:
        tables |= as_tables(task, tile, spectra, real[0], np.arange(len(real[0])), real[1])
    if false:
        values = {**vars(false[0]), **false[1].values}
        tables["randoms"] = {name: values[name] for name in _OF_RANDOMS if name in values}
    return tables


def _shuffled(tile: Tile, rng: np.random.Generator) -> Tile:
    """The same places, each with the light of another galaxy."""
    order = rng.permutation(len(tile))
    moved = {k: read_only(v[order]) for k, v in tile.columns.items() if k not in ("ra", "dec")}
    return replace(tile, columns={**tile.columns, **moved})


def _renumbered(parts: Iterator[Tables], first: np.ndarray, number: np.ndarray) -> Iterator[Tables]:
    """Each tile's rows under the run's numbers, less those whose new number is -1."""
    for part, offset in zip(parts, first, strict=True):
        for name, columns in part.items():
            new = number[columns["number"] + offset]
            part[name] = {k: v[new >= 0] for k, v in (columns | {"number": new}).items()}
        yield part


def _without_duplicates(
    found: Columns, parts: Parts, first: np.ndarray, counts: list[int]
) -> tuple[Columns, np.ndarray]:
    """Two tiles can each choose a centre of their own for one cluster on their border.

    Gives the detections that stay, and the new number of each one that was found.
    """
    every = np.arange(sum(counts))
    owner = better_claim(_renumbered(parts.only("members"), first, every), len(every))
    tile = np.repeat(np.arange(len(counts)), counts)
    stays = (owner < 0) | (tile[owner] == tile)
    number = np.where(stays, np.cumsum(stays) - 1, -1)
    return {k: v[stays] for k, v in (found and found | {"number": number}).items()}, number


def _names(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    seen: Counter[str] = Counter()
    names = []
    for name in position_names(ra, dec, 4):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return np.array(names, object)
