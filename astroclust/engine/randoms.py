"""Running a method at random positions: on the covered sky, or else on its own blank sky."""

from dataclasses import dataclass, replace

import numpy as np

from astroclust import defaults
from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task, as_tables, join_tables, measure_by_tile
from astroclust.engine.record import Setup
from astroclust.engine.spot_check import SpotCheck
from astroclust.engine.tiles import rough_area_arcmin2
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Positions, Tile
from astroclust.registry import blaming
from astroclust.science.significance import TRIAL_RADIUS_ARCMIN, independent_trials
from astroclust.sky import geometry, pixels

#: With fewer independent places than this, a p_false of 0.05 cannot be told.
FEWEST_TRIALS = 50
LEAST_AREA_ARCMIN2 = FEWEST_TRIALS * np.pi * TRIAL_RADIUS_ARCMIN**2
# Loading a tile costs far more than a position does, so a vast survey is sampled in part: so many
# tiles at least, and this many arcmin² for each random.
_FEWEST_TILES = 20
_ARCMIN2_A_RANDOM = 25.0
_ARCMIN2_NEAR_ONE = 5.0
_ON_BLANK_SKY = 8
_MOST_DRAWS_AT_ONCE = 1_000_000
# The covered share is known only roughly, and falling short means loading every tile again.
_SPARE = 1.12
# With less than this share of the least area by that rough figure, no randoms are tried.
_HOPELESS_SHARE = 0.5
# Sky was cut out round the candidates if its separate pieces hold at most so many each, on average,
# and no more than so many cells (10 deg²).
_CANDIDATES_A_CUT_OUT = 4
_CELLS_A_CUT_OUT = 200
# There, randoms keep this many kpc from each candidate, up to so many arcmin. If that is over this
# share of the sky, the rest is still the clusters' outskirts.
_CLUSTER_KPC = 1300.0
_LARGEST_CLEARANCE_ARCMIN = 15.0
_CONES_SHARE = 0.6
# A cone of this radius holds three times the least sky for a p_false.
_CONE_ARCMIN = 20
# Of the surveys that can be fetched, this one covers the most sky.
_WIDEST_SURVEY = "legacy"


class TooLittleSkyError(AstroclustError):
    """The covered sky cannot hold enough independent random positions."""


@dataclass(frozen=True)
class Randoms:
    tables: Tables
    #: The covered sky, less any clearance, that they were drawn from.
    area_arcmin2: float
    #: 0 if they kept clear of no candidate.
    clearance_arcmin: float
    #: "survey", or "model" if they lay on the method's blank sky.
    sky: str = "survey"


def measure_randoms(
    setup: Setup,
    found: Columns,
    *,
    count: int,
    clearance_arcmin: float | None,
    seed: int,
    runner: Runner,
    repeats: SpotCheck,
) -> Randoms:
    """Measure `count` seeded random positions, like those of the run's detections in `found`.

    They take their position errors from the candidates, and pass the same test for coverage.
    They keep `clearance_arcmin` from every candidate; if it is None, they keep clear of the
    candidates' clusters on cut-outs only.
    """
    # A stream of its own, so that no user's `default_rng(seed)` positions repeat these.
    rng = np.random.default_rng([seed, 0xCA11B])
    task, area = replace(setup.task, at_randoms=True), rough_area_arcmin2(setup.survey)
    candidates = Positions(found["ra"], found["dec"], found["position_err_arcsec"])
    clearance = np.full(len(candidates), clearance_arcmin or 0.0)
    has_data = found["status"] != "no_data"

    def on_blank_sky() -> Randoms | None:
        with blaming(task.method_name):
            tile = task.method.blank_sky(seed)
        if tile is None:
            return None
        repeats.measure_and_check(task, runner.scheduler)
        return _on_blank_sky(task, tile, candidates, count, rng)

    # A false candidate can fall on a listed cluster, so the randoms must be able to as well. But
    # sky that was cut out round the candidates holds far more than its share of clusters.
    if clearance_arcmin is None and _is_cut_out(candidates[has_data], task.store.cells()):
        radius = _CLUSTER_KPC / task.cosmology.kpc_per_arcmin(found["z_phot"])
        clearance = np.fmax(radius, defaults.CLEARANCE_ARCMIN).clip(max=_LARGEST_CLEARANCE_ARCMIN)
        clearance *= has_data
        if np.pi * np.sum(clearance**2) > _CONES_SHARE * area:
            if randoms := on_blank_sky():
                return randoms
            clearance = defaults.CLEARANCE_ARCMIN * has_data
    try:
        return _on_survey(setup, candidates, clearance, count, rng, runner, repeats)
    except TooLittleSkyError:
        if randoms := on_blank_sky():
            return randoms
        raise


def _on_blank_sky(
    task: Task, tile: Tile, candidates: Positions, count: int, rng: np.random.Generator
) -> Randoms:
    low, high = tile.plane_tree.mins, tile.plane_tree.maxes
    area = float(np.prod(high - low))
    # More than a few randoms for each independent place would tell no more.
    count = min(count, int(_ON_BLANK_SKY * independent_trials(count, area)))
    errors = rng.choice(candidates.position_err_arcsec, count)
    east, north = rng.uniform(low, high, (count, 2)).T
    positions = Positions(*geometry.from_plane(east, north, tile.ra, tile.dec), errors)
    with blaming(task.method_name):
        found = task.method.detect_many(tile, positions)
    spectra = dict.fromkeys(("ra", "dec", "z_spec", "z_spec_err"), np.empty(0))
    tables = as_tables(task, tile, spectra, positions, np.arange(len(errors)), found)
    return Randoms(tables, area, 0.0, "model")


def _on_survey(
    setup: Setup,
    candidates: Positions,
    clearance: np.ndarray,
    count: int,
    rng: np.random.Generator,
    runner: Runner,
    repeats: SpotCheck,
) -> Randoms:
    """The first `count` draws that have data. The `repeats` are measured with the first of them,
    so that no tile is loaded for them alone."""
    task = replace(setup.task, at_randoms=True)
    all_cells, cell_area = task.store.cells(), pixels.area_arcmin2(pixels.CELL_ORDER)
    covered_share = min(1.0, rough_area_arcmin2(setup.survey) / (len(all_cells) * cell_area))
    cells = _some_tiles(all_cells, count / (covered_share * cell_area), candidates, rng)
    drawn_area = len(cells) * cell_area
    avoided, radius = candidates[clearance > 0], clearance[clearance > 0]
    clearance_arcmin = round(float(np.median(radius)), 1) if len(radius) else 0.0

    def draw(size: int) -> Positions:
        ra, dec = pixels.position_of(
            rng.choice(cells, size), pixels.CELL_ORDER, *rng.random((2, size))
        )
        near = geometry.nearest_within(ra, dec, avoided.ra, avoided.dec, radius.max(initial=0))
        is_clear, rows = near < 0, near[near >= 0]
        away = geometry.separation_arcmin(
            ra[~is_clear], dec[~is_clear], avoided.ra[rows], avoided.dec[rows]
        )
        is_clear[near >= 0] = away > radius[rows]
        return Positions(ra, dec, rng.choice(candidates.position_err_arcsec, size))[is_clear]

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


def _measure(task: Task, drawn: Positions, runner: Runner, repeats: SpotCheck | None) -> Tables:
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


def _is_cut_out(candidates: Positions, cells: np.ndarray) -> bool:
    """Whether the sky is small pieces round the candidates, and not a survey that they lie in."""
    from scipy.sparse.csgraph import connected_components

    if not 0 < len(cells) <= _CELLS_A_CUT_OUT * len(candidates):
        return False
    tree = geometry.quick_tree(geometry.unit_vectors(*pixels.position_of(cells, pixels.CELL_ORDER)))
    adjacent = geometry.chord(1.5 * pixels.area_arcmin2(pixels.CELL_ORDER) ** 0.5)
    piece = connected_components(tree.sparse_distance_matrix(tree, adjacent), directed=False)[1]
    holding = piece[tree.query(geometry.unit_vectors(candidates.ra, candidates.dec))[1]]
    return len(candidates) <= _CANDIDATES_A_CUT_OUT * len(np.unique(holding))


def _some_tiles(
    cells: np.ndarray, randoms: float, candidates: Positions, rng: np.random.Generator
) -> np.ndarray:
    """The cells of the tiles that are used, given the randoms over the covered area of a cell.

    They are a random choice, or for a lone candidate the nearest.
    """
    tile_of = pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)
    tiles, sizes = np.unique(tile_of, return_counts=True)
    order, fewest, arcmin2 = rng.permutation(len(tiles)), _FEWEST_TILES, _ARCMIN2_A_RANDOM
    if len(candidates) == 1:
        middles = pixels.position_of(tiles, pixels.TILE_ORDER)
        order = np.argsort(geometry.separation_arcmin(*middles, candidates.ra, candidates.dec))
        fewest, arcmin2 = 1, _ARCMIN2_NEAR_ONE
    enough = np.searchsorted(np.cumsum(sizes[order]), randoms * arcmin2) + 1
    return cells[np.isin(tile_of, tiles[order[: max(fewest, enough)]])]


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


def fetch_advice(survey: str, candidates: Positions) -> str:
    """Sentences with the `fetch` that gets enough sky round these candidates."""
    # Imported here, so that a run does not wait for the archives' modules.
    from astroclust.ingest.archives.surveys import survey_named

    try:
        name, opening = survey_named(survey).name, "To get it from the archive:"
    except UsageError:
        name = _WIDEST_SURVEY
        opening = f"Import more of {survey}, or try the Legacy Surveys:"
    if len(candidates) > 1:
        commands = [f"fetch --survey {name}", f"cluster --survey {name}"]
    else:
        # A catalog of its own keeps the archive's photometry apart from that of the cut-out.
        at, db = f"{candidates.ra[0]:.5f} {candidates.dec[0]:.5f}", "--db wider.db"
        commands = [
            f"fetch --cone {at} {_CONE_ARCMIN} --whole --survey {name} {db}",
            f"cluster --at {at} {db}",
        ]
    return "\n".join([opening, *(f"  astroclust {command}" for command in commands)])
