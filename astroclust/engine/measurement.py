"""One method at many positions, as independent tile jobs. Candidates and randoms both go here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from astroclust.catalog.checkpoints import open_checkpoints
from astroclust.columns import Tables, concatenate, take_rows
from astroclust.engine.detection_rows import describe
from astroclust.engine.jobs import Parts, Runner
from astroclust.engine.plugin_output import checked_rows, checked_values
from astroclust.engine.tiles import SurveyStore
from astroclust.engine.velocities.members import spectral_scores
from astroclust.errors import AstroclustError
from astroclust.field import Positions, Tile
from astroclust.method import Detections, Method
from astroclust.progress import Progress
from astroclust.registry import blaming
from astroclust.science import density
from astroclust.science.depth import local_depth_mag
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import Cosmology

#: A position has data when this share of the circle of this radius round it is covered.
COVERED_RADIUS_ARCMIN = 1.5
COVERED_SHARE = 0.5
DENSITY_REDSHIFTS = (density.BIN_EDGES[1:] + density.BIN_EDGES[:-1]) / 2
# The core's own measures, such as depth and density, need this much sky round a tile.
_LEAST_MARGIN_ARCMIN = 10.0
# These two bound the memory of a job.
_LARGEST_FIELD_ARCMIN = 180.0
_POSITIONS_A_JOB = 5000
# A random's density counts only if this share of its circle is covered.
_DENSITY_COVERED_SHARE = 0.95


@dataclass(frozen=True, kw_only=True)
class Task:
    """What all the jobs of a run share."""

    store: SurveyStore
    method_name: str
    #: Already prepared for the survey.
    method: Method
    cosmology: Cosmology
    seed: int
    #: Randoms need their scores and the field's densities, but no members.
    at_randoms: bool = False

    def load(
        self, pixel: int, threads: int, beyond_arcmin: float = 0.0
    ) -> tuple[Tile, dict[str, np.ndarray]]:
        """A tile with the margin that the method needs, and its spectra."""
        margin = max(self.method.field_radius_arcmin, _LEAST_MARGIN_ARCMIN)
        if not margin <= _LARGEST_FIELD_ARCMIN:
            raise AstroclustError(f"A field's radius is at most {_LARGEST_FIELD_ARCMIN:g} arcmin.")
        return self.store.load(
            pixel,
            pixels.TILE_ORDER,
            margin + beyond_arcmin,
            self.cosmology,
            seed=self.seed,
            threads=threads,
        )


@dataclass(frozen=True)
class _Job:
    pixel: int
    positions: Positions
    numbers: np.ndarray


def measure(
    task: Task,
    positions: Positions,
    *,
    title: str,
    workers: int | None,
    progress: Progress,
    scheduler: str | None = None,
) -> Tables:
    """Tables of what was found. Their `number` is the position's index, and rises."""
    with open_checkpoints(None) as checkpoints:
        runner = Runner(
            checkpoints=checkpoints, workers=workers, scheduler=scheduler, progress=progress
        )
        return join_tables(measure_by_tile(task, positions, runner, title=title))


def measure_by_tile(task: Task, positions: Positions, runner: Runner, *, title: str) -> Parts:
    """The tables of `measure`, a job at a time, so that they need not fit in memory."""
    tiles = pixels.pixel_of(positions.ra, positions.dec, pixels.TILE_ORDER)
    # Covered sky lies nearer to a galaxy than a cell is wide, so the rest needs no tile.
    near = pixels.touches(positions.ra, positions.dec, task.store.cells(), pixels.CELL_ORDER)
    order = np.flatnonzero(near)[np.argsort(tiles[near], kind="stable")]
    jobs = [
        _Job(int(tiles[numbers[0]]), positions[numbers], numbers)
        for in_tile in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1)
        if len(in_tile)
        for numbers in np.array_split(in_tile, -(-len(in_tile) // _POSITIONS_A_JOB))
    ]
    sizes = [len(job.numbers) for job in jobs]
    parts = runner.run(partial(_measure_tile, task), jobs, title=title, sizes=sizes)
    if near.all():
        return parts
    far = np.flatnonzero(~near)
    rows = _placed(positions[far], far, np.zeros(len(far)), "no_data")
    return replace(parts, ready=[{"detections": rows}])


def join_tables(parts: Iterable[Tables]) -> Tables:
    """The tables of several jobs as one set, in the order of `number`."""
    parts, tables = list(parts), {}
    for name in {name: None for part in parts for name in part}:
        if columns := concatenate([part.get(name, {}) for part in parts]):
            order = np.argsort(columns["number"], kind="stable")
            tables[name] = take_rows(columns, order)
    return tables


def _measure_tile(task: Task, job: _Job, threads: int) -> Tables:
    tile, spectra = task.load(job.pixel, threads)
    covered = covered_fraction(tile, job.positions.ra, job.positions.dec)
    has_data = covered >= COVERED_SHARE
    off = ~has_data
    parts = [{"detections": _placed(job.positions[off], job.numbers[off], covered[off], "no_data")}]
    if has_data.any():
        positions = job.positions[has_data]
        with blaming(task.method_name):
            found = task.method.detect_many(tile, positions)
        parts.append(as_tables(task, tile, spectra, positions, job.numbers[has_data], found))
    return join_tables(parts)


def covered_fraction(tile: Tile, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    east, north = geometry.to_plane(ra, dec, tile.ra, tile.dec)
    return tile.coverage.fraction(east, north, COVERED_RADIUS_ARCMIN)


def as_tables(
    task: Task,
    tile: Tile,
    spectra: dict[str, np.ndarray],
    positions: Positions,
    numbers: np.ndarray,
    found: Detections,
    *,
    recount: bool = True,
) -> Tables:
    """What a method found at positions that have data, as rows for the catalog."""
    with blaming(task.method_name):
        found = checked_values(found, len(positions))
        tables = {"detections": dict(found.values)}
        if not task.at_randoms:
            found = checked_rows(found, len(positions), len(tile))
            method = task.method if recount else None
            tables = describe(task.store, method, tile, spectra, positions, found)
    if task.at_randoms:
        tables["detections"]["spec_score"] = spectral_scores(spectra, positions, task.cosmology)
    else:
        row = tables["members"].pop("row")
    if task.store.record.is_registered and not task.at_randoms:
        # An error that was only estimated is no part of the survey.
        own = [
            name for name in tile.columns if name in task.store.record.columns or "_err" not in name
        ]
        tables["galaxies"] = {name: tile.columns[name][row[row >= 0]] for name in own}
        tables["galaxies"]["position"] = tables["members"]["position"][row >= 0]
    for name in tables.keys() - {"detections"}:
        tables[name]["number"] = numbers[tables[name].pop("position")]
    detections = tables["detections"]
    covered = covered_fraction(tile, positions.ra, positions.dec)
    detections |= _placed(positions, numbers, covered, "unjudged")
    east, north = geometry.to_plane(positions.ra, positions.dec, tile.ra, tile.dec)
    detections["depth_mag"] = local_depth_mag(tile, east, north)
    if {"z_phot", "mag_i"} <= tile.columns.keys():
        if task.at_randoms:
            tables["field_densities"] = _field_densities(tile, positions, numbers)
        else:
            wide, core = density.tile_densities(tile, positions, detections["z_phot"][:, None])
            detections |= {"density_500kpc": wide[:, 0], "density_1arcmin": core[:, 0]}
    return tables


def _placed(
    positions: Positions, numbers: np.ndarray, covered: np.ndarray, status: str
) -> dict[str, np.ndarray]:
    return {
        "number": numbers,
        **vars(positions),
        "covered_fraction": covered,
        "status": np.full(len(numbers), status, object),
    }


def _field_densities(
    tile: Tile, positions: Positions, numbers: np.ndarray
) -> dict[str, np.ndarray]:
    z = np.tile(DENSITY_REDSHIFTS, (len(positions), 1))
    wide, core = density.tile_densities(tile, positions, z)
    # A circle that runs off the covered sky would read as an empty field.
    radius = density.aperture_arcmin(z, tile.cosmology)
    east, north = geometry.to_plane(positions.ra, positions.dec, tile.ra, tile.dec)
    covered = np.column_stack([tile.coverage.fraction(east, north, r) for r in radius.T])
    return {
        "number": np.repeat(numbers, z.shape[1]),
        "z": z.ravel(),
        "density_500kpc": np.where(covered >= _DENSITY_COVERED_SHARE, wide, np.nan).ravel(),
        "density_1arcmin": core.ravel(),
    }
