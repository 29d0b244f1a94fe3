"""A `search` run: the method on every tile, and again with the galaxies shuffled."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from astroclust.columns import Columns, Tables, concatenate, take_rows, unread
from astroclust.engine.candidate_run import better_claim
from astroclust.engine.driver import Findings, Plan
from astroclust.engine.jobs import Parts, Runner
from astroclust.engine.measurement import COVERED_SHARE, Task, as_tables, covered_fraction
from astroclust.engine.plugin_output import checked_search
from astroclust.engine.record import Setup
from astroclust.engine.sampling import covered_area_arcmin2
from astroclust.errors import AstroclustError
from astroclust.field import Tile
from astroclust.ingest.rows import position_names
from astroclust.photometry import reference_band
from astroclust.registry import blaming
from astroclust.run_kinds import SEARCH
from astroclust.science.depth import local_depth_mag
from astroclust.science.significance import false_detection_rate
from astroclust.sky import pixels
from astroclust.sky.limits import faint_limit_on_plane

#: Clusters just over a tile's border take galaxies from those inside it, and need their own.
EXTRA_MARGIN_ARCMIN = 5.0
# Photometry is shuffled among places whose depth, read in pixels of this order, is this alike.
_DEPTH_ORDER = 10
_LIKE_DEPTH_MAG = 0.1
_SHUFFLED_COLUMNS = ("ra", "dec", "score", "z_phot", "richness")


def plan_search() -> Plan:
    """Plan a run over a whole survey, with no candidate list."""
    return Plan(SEARCH, _measure)


def tiles_of(task: Task) -> dict[int, int]:
    """The survey's tiles in rising order, each with its number of cells that hold galaxies."""
    tiles = pixels.coarsen(task.store.cells(), pixels.CELL_ORDER, pixels.TILE_ORDER)
    return Counter(np.sort(tiles).tolist())


def is_searched(tile: Tile, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Whether a detection with this centre is kept."""
    return covered_fraction(tile, ra, dec) >= COVERED_SHARE


def require_same_scores(task: Task, run_id: int, found: Columns, runner: Runner) -> None:
    """Search one small tile again, and refuse if its best detection has changed."""
    tile_of = pixels.pixel_of(found["ra"], found["dec"], pixels.TILE_ORDER)
    if not len(tile_of):
        return
    pixel = min(np.unique(tile_of).tolist(), key=tiles_of(task).__getitem__)
    [tables] = runner.run(partial(_search_tile, task, shuffle=False), [pixel], title="Checking")
    now = tables.get("detections", {}).get("score", np.empty(0))
    if not np.isclose(now, found["score"][tile_of == pixel].max(), rtol=1e-3).any():
        raise AstroclustError(
            f"The method {task.method_name!r} no longer gives the scores of run {run_id}. Its "
            "code, version or model has changed. Run `astroclust search` again."
        )


def _measure(setup: Setup, runner: Runner) -> Findings:
    tiles, work = tiles_of(setup.task), partial(_search_tile, setup.task)
    parts = runner.run(work, list(tiles), title="Search", costs=list(tiles.values()))

    # Each tile numbers its detections from 0.
    by_tile = [part.get("detections", {}) for part in parts.only("detections")]
    counts = [len(found.get("number", ())) for found in by_tile]
    first_numbers = np.cumsum(counts) - counts
    found, number = _without_duplicates(concatenate(by_tile), parts, first_numbers, counts)

    shuffled = _joined(parts, "shuffled_detections")
    chance_scores = shuffled.get("score", np.empty(0))
    if shuffled:
        shuffled["number"] = np.arange(len(chance_scores))
    if found:
        rate, floor = false_detection_rate(found["score"], chance_scores)
        found |= {"p_false": rate, "p_false_floor": np.full(len(rate), floor)}
        found["candidate"] = _names(found["ra"], found["dec"])
    area_deg2 = _joined(parts, "sky")["area_arcmin2"].sum() / 3600
    shuffle = {"n_detections": np.array([len(chance_scores)]), "area_deg2": np.array([area_deg2])}
    return Findings(
        {"shuffles": shuffle, "shuffled_detections": shuffled, "detections": found},
        _renumbered(parts.only("members", "galaxies"), first_numbers, number),
        meta={"shuffled": len(chance_scores), "sky_deg2": area_deg2},
    )


def _joined(parts: Parts, table: str) -> Columns:
    return concatenate([part.get(table, {}) for part in parts.only(table)])


def _search_tile(task: Task, pixel: int, threads: int, *, shuffle: bool = True) -> Tables:
    tile, spectra = task.load(pixel, threads, EXTRA_MARGIN_ARCMIN)

    def owns(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        inside = pixels.pixel_of(ra, dec, pixels.TILE_ORDER) == pixel
        return inside & is_searched(tile, ra, dec)

    tables = {
        "sky": {"area_arcmin2": np.array([covered_area_arcmin2(tile, pixel, pixels.TILE_ORDER)])}
    }
    with blaming(task.method_name):
        real = checked_search(task.method.search(tile, owns))
        rng = np.random.default_rng([task.seed, pixel])
        false = shuffle and checked_search(task.method.search(_shuffled(tile, rng), owns))
    if real:
        # Counted again alone, a cluster would take back the galaxies that its neighbours hold.
        numbers = np.arange(len(real[0]))
        tables |= as_tables(task, tile, spectra, real[0], numbers, real[1], recount=False)
    if false:
        values = {**vars(false[0]), **false[1].values}
        tables["shuffled_detections"] = {
            name: values[name] for name in _SHUFFLED_COLUMNS if name in values
        }
    return tables


def _shuffled(tile: Tile, rng: np.random.Generator) -> Tile:
    """The null catalog: each galaxy takes the photometry of another at like depth."""
    pixel = pixels.pixel_of(tile.columns["ra"], tile.columns["dec"], _DEPTH_ORDER)
    _, first, pixel = np.unique(pixel, return_index=True, return_inverse=True)
    east, north = (offsets[first] for offsets in tile.offsets_arcmin)
    # Depth shows in the errors, in where the catalog ends, or in both.
    mag = tile.columns.get(f"mag_{reference_band(tile.columns)}", np.full(len(tile), np.nan))
    limit = faint_limit_on_plane(tile.plane_tree, mag, east, north)[0]
    depth = np.nansum([local_depth_mag(tile, east, north), limit], axis=0)[pixel]
    # Two rankings by depth, each blurred by chance, pair the galaxies off.
    takers, givers = np.argsort(rng.normal(depth, _LIKE_DEPTH_MAG, (2, len(tile))))
    order = np.empty(len(tile), int)
    order[takers] = givers
    moved = {k: v[order] for k, v in unread(tile.columns).items() if k not in ("ra", "dec")}
    return tile.with_photometry(moved)


def _renumbered(
    parts: Iterator[Tables], first_numbers: np.ndarray, number: np.ndarray
) -> Iterator[Tables]:
    """Each tile's rows under the run's numbers, less those whose new number is -1."""
    for part, offset in zip(parts, first_numbers, strict=True):
        for name, columns in part.items():
            new = number[columns["number"] + offset]
            part[name] = take_rows(columns | {"number": new}, new >= 0)
        yield part


def _without_duplicates(
    found: Columns, parts: Parts, first_numbers: np.ndarray, counts: list[int]
) -> tuple[Columns, np.ndarray]:
    """Two tiles can each choose a centre of their own for one cluster on their border.

    Gives the detections that stay, and the new number of each one that was found.
    """
    every = np.arange(sum(counts))
    if not found:
        return found, every
    owner = better_claim(_renumbered(parts.only("claims"), first_numbers, every), len(every))
    tile = np.repeat(np.arange(len(counts)), counts)
    stays = (owner < 0) | (tile[owner] == tile)
    number = np.where(stays, np.cumsum(stays) - 1, -1)
    return take_rows(found | {"number": number}, stays), number


def _names(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Names from positions, numbered where two would be the same."""
    seen: Counter[str] = Counter()
    names = []
    for name in position_names(ra, dec, 4):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return np.array(names, object)
