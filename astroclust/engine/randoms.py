"""Running a method at random positions on the covered sky."""

from dataclasses import dataclass, replace

import numpy as np

from astroclust import defaults
from astroclust.columns import Tables, concatenate, take_rows
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task, join_tables, measure_by_tile
from astroclust.engine.missing_sky import fetch_advice
from astroclust.engine.record import Setup
from astroclust.engine.spot_check import Repeats
from astroclust.engine.tiles import rough_area_arcmin2
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.science.significance import TRIAL_RADIUS_ARCMIN
from astroclust.sky import geometry, pixels

# The figures below are our own choices.
#: With fewer independent places than this, a p_false of 0.05 cannot be told.
FEWEST_TRIALS = 50
LEAST_AREA_ARCMIN2 = FEWEST_TRIALS * np.pi * TRIAL_RADIUS_ARCMIN**2
# Loading a tile costs far more than a position does, so a vast survey is sampled in part.
_FEWEST_RANDOMS_A_TILE = 50
_FEWEST_TILES = 100
_MOST_DRAWS_AT_ONCE = 1_000_000
# The covered share is known only roughly, and falling short means loading every tile again.
_SPARE = 1.12
# With less than this share of the least area by that rough figure, no randoms are tried.
_HOPELESS_SHARE = 0.5
# Our own test for a cut-out: little of a ring round the candidate has galaxies. The ring passes
# outside a cone of 10-15 arcmin, while half of it is still on a survey at the survey's edge.
_RING_RADIUS_ARCMIN = 30.0
_RING_POINTS = 16
_CUT_OUT_RING_SHARE = 1 / 3


class TooLittleSkyError(AstroclustError):
    """The covered sky cannot hold enough independent random positions."""


@dataclass(frozen=True)
class Randoms:
    tables: Tables
    #: The covered sky, less any clearance, that they were drawn from.
    area_arcmin2: float
    #: 0 if they kept clear of no candidate.
    clearance_arcmin: float


def measure_randoms(
    setup: Setup,
    candidates: Positions,
    *,
    count: int,
    clearance_arcmin: float | None,
    seed: int,
    runner: Runner,
    repeats: Repeats,
) -> Randoms:
    """The first `count` seeded draws that have data.

    They take their position errors from the candidates, and pass the same test for coverage.
    They keep `clearance_arcmin` from every candidate; if it is None, they keep the default
    clearance from the candidates on cut-outs only. The `repeats` are measured with the first
    draws, so that no tile is loaded for them alone.
    """
    # A stream of its own, so that no user's `default_rng(seed)` positions repeat these.
    rng = np.random.default_rng([seed, 0xCA11B])
    task = replace(setup.task, at_randoms=True)
    all_cells = task.store.cells()
    cell_area = pixels.area_arcmin2(pixels.CELL_ORDER)
    cells = _some_tiles(all_cells, max(_FEWEST_TILES, count // _FEWEST_RANDOMS_A_TILE), rng)
    drawn_area = len(cells) * cell_area
    avoided = candidates
    if clearance_arcmin is None:
        # A false candidate can fall on a listed cluster, so the randoms must be able to as well.
        # But sky that was cut out round the candidates holds far more than its share of clusters.
        avoided = candidates[_on_cut_outs(candidates, all_cells)]
        clearance_arcmin = defaults.CLEARANCE_ARCMIN if len(avoided) else 0.0

    def draw(size: int) -> Positions:
        ra, dec = pixels.position_of(
            rng.choice(cells, size), pixels.CELL_ORDER, *rng.random((2, size))
        )
        near = geometry.nearest_within(ra, dec, avoided.ra, avoided.dec, clearance_arcmin)
        return Positions(ra, dec, rng.choice(candidates.position_err_arcsec, size))[near < 0]

    covered_share = min(1.0, rough_area_arcmin2(setup.survey) / (len(all_cells) * cell_area))
    share = covered_share * len(draw(10_000)) / 10_000
    if covered_share * drawn_area < _HOPELESS_SHARE * LEAST_AREA_ARCMIN2:
        raise _too_little_sky(setup, candidates, covered_share * drawn_area, 0.0)
    parts: list[Tables] = []
    draws = tried = kept = 0
    while kept < count:
        size = int(min(_SPARE * (count - kept) / max(share, 1e-3) + 200, _MOST_DRAWS_AT_ONCE))
        positions = draw(size)
        if len(positions):
            part = _measure(task, positions, runner, None if parts else repeats)
            for columns in part.values():
                columns["number"] += tried
            parts.append(part)
            kept += int(np.sum(part["detections"]["status"] != "no_data"))
        draws, tried = draws + size, tried + len(positions)
        share = kept / draws
        if share * drawn_area < LEAST_AREA_ARCMIN2:
            # Another attempt would end the same way, so there is nothing to resume.
            runner.checkpoints.clear()
            raise _too_little_sky(setup, candidates, share * drawn_area, clearance_arcmin)
    tables = join_tables(parts)
    detections = tables["detections"]
    chosen = detections["number"][detections["status"] != "no_data"][:count]
    for name, columns in tables.items():
        rows = np.isin(columns["number"], chosen)
        tables[name] = take_rows(columns, rows)
    return Randoms(tables, share * drawn_area, clearance_arcmin)


def _measure(task: Task, drawn: Positions, runner: Runner, repeats: Repeats | None) -> Tables:
    if repeats is None:
        return join_tables(measure_by_tile(task, drawn, runner, title="Randoms"))
    both = Positions(**concatenate([vars(drawn), vars(repeats.positions)]))
    tables = join_tables(measure_by_tile(task, both, runner, title="Randoms"))
    try:
        repeats.check({name: values[len(drawn) :] for name, values in tables["detections"].items()})
    except AstroclustError:
        runner.checkpoints.clear()
        raise
    return {
        table: take_rows(columns, columns["number"] < len(drawn))
        for table, columns in tables.items()
    }


def _on_cut_outs(candidates: Positions, cells: np.ndarray) -> np.ndarray:
    """Whether each candidate lies on a small patch of sky of its own, not within a survey."""

    def in_cells(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        return np.isin(pixels.pixel_of(ra, dec, pixels.CELL_ORDER), cells)

    on_sky = in_cells(candidates.ra, candidates.dec)
    ra, dec = candidates.ra[on_sky], candidates.dec[on_sky]
    ring = _RING_RADIUS_ARCMIN * np.exp(2j * np.pi * np.arange(_RING_POINTS) / _RING_POINTS)
    covered = [in_cells(*geometry.from_plane(step.real, step.imag, ra, dec)) for step in ring]
    on_cut_out = np.zeros(len(candidates), bool)
    on_cut_out[on_sky] = np.mean(covered, axis=0) < _CUT_OUT_RING_SHARE
    return on_cut_out


def _some_tiles(cells: np.ndarray, most_tiles: int, rng: np.random.Generator) -> np.ndarray:
    tiles = pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)
    return cells[np.isin(tiles, rng.permutation(np.unique(tiles))[:most_tiles])]


def _too_little_sky(
    setup: Setup, candidates: Positions, area_arcmin2: float, clearance_arcmin: float
) -> TooLittleSkyError:
    clear = (
        f" further than {clearance_arcmin:g} arcmin from a candidate" if clearance_arcmin else ""
    )
    return TooLittleSkyError(
        f"Too little sky for random positions: the galaxies cover {area_arcmin2:.0f} arcmin²"
        f"{clear}, and a false-match "
        f"probability needs {LEAST_AREA_ARCMIN2:.0f}. "
        + fetch_advice(setup.survey.name, candidates)
    )
