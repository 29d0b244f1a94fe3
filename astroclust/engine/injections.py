"""A run's method at injected clusters, as tile jobs. The stored galaxies are only read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from astroclust.columns import Columns, Tables, take_rows
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task, join_tables
from astroclust.engine.observing import Observing
from astroclust.engine.plugin_output import checked_values
from astroclust.field import Field, Positions, Tile, read_only
from astroclust.method import Detections, Method
from astroclust.registry import blaming
from astroclust.science import density
from astroclust.simulation import injected
from astroclust.sky import geometry, pixels

# The figures below are our own choices.
#: One sigma on each axis, for candidates that have no position error.
USUAL_POSITION_ERR_ARCSEC = 15.0
# In Mpc/h, one sigma on each axis: the offset of a miscentred source from its central galaxy.
_MISCENTERING = 0.15
# Clusters that share a copy of a tile lie this many of the larger one's richness radii apart.
# Those further apart than `_LIKE_Z` cannot pass for each other's members, and may lie nearer.
_SPACING = 2.0
_UNLIKE_SPACING = injected.EXTENT
_LIKE_Z = 0.15
# Members are drawn to this many mag past the survey's end, since noise brings some in.
_SPARE_MAG = 0.7
# This bounds the memory of a job.
_CLUSTERS_A_JOB = 5000
_MEASURED = ("score", "z_phot", "richness")


@dataclass(frozen=True)
class Injector:
    """What all the jobs share."""

    task: Task
    observing: Observing
    miscentered_share: float
    seed: int


@dataclass(frozen=True)
class _Job:
    pixel: int
    #: `number`, `ra`, `dec`, `position_err_arcsec`, `z_true` and `richness_true`.
    clusters: Columns


def measure_injections(injector: Injector, clusters: Columns, runner: Runner) -> Columns:
    """What the method finds at each source, with a cluster put there; by rising `number`."""
    tiles = pixels.pixel_of(clusters["ra"], clusters["dec"], pixels.TILE_ORDER)
    # Clusters of like size pack best, so they go to the same job.
    order = np.lexsort((-_radius_arcmin(injector.task, clusters), tiles))
    jobs = [
        _Job(int(tiles[rows[0]]), take_rows(clusters, rows))
        for in_tile in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1)
        for rows in np.array_split(in_tile, -(-len(in_tile) // _CLUSTERS_A_JOB))
    ]
    sizes = [len(job.clusters["number"]) for job in jobs]
    parts = runner.run(partial(_inject_tile, injector), jobs, title="Injections", sizes=sizes)
    return join_tables(parts)["injections"]


def _radius_arcmin(task: Task, clusters: Columns) -> np.ndarray:
    radius = injected.radius_arcmin(clusters["z_true"], clusters["richness_true"], task.cosmology)
    return np.minimum(radius, task.method.field_radius_arcmin)


def _inject_tile(injector: Injector, job: _Job, threads: int) -> Tables:
    task, clusters = injector.task, job.clusters
    tile, _ = task.load(job.pixel, threads)
    rng = np.random.default_rng([injector.seed, job.pixel, int(clusters["number"][0])])
    sources = Positions(clusters["ra"], clusters["dec"], clusters["position_err_arcsec"])
    centers, galaxies, owner = _galaxies(injector, rng, tile, clusters)
    batch = _batches(centers, _radius_arcmin(task, clusters), clusters["z_true"])
    parts = []
    for index in range(batch.max() + 1):
        rows, added = np.flatnonzero(batch == index), batch[owner] == index
        copy = _with_galaxies(tile, take_rows(galaxies, added))
        with blaming(task.method_name):
            found = _detect(task.method, copy, sources[rows], np.searchsorted(rows, owner[added]))
            values = checked_values(found, len(rows)).values
        measured = {"number": clusters["number"][rows], **{k: values[k] for k in _MEASURED}}
        if {"z_phot", "mag_i"} <= tile.columns.keys():
            wide, core = density.tile_densities(copy, sources[rows], values["z_phot"][:, None])
            measured |= {"density_500kpc": wide[:, 0], "density_1arcmin": core[:, 0]}
        parts.append({"injections": measured})
    return join_tables(parts)


def _galaxies(
    injector: Injector, rng: np.random.Generator, tile: Tile, clusters: Columns
) -> tuple[np.ndarray, Columns, np.ndarray]:
    """The clusters' centres on the tile's plane, their observed galaxies, and whose each is."""
    observing, z = injector.observing, clusters["z_true"]
    scale = injected.arcmin_per_mpc_h(z, tile.cosmology)
    error = np.nan_to_num(clusters["position_err_arcsec"], nan=USUAL_POSITION_ERR_ARCSEC) / 60
    miscentered = rng.random(len(z)) < injector.miscentered_share
    spread = np.hypot(error, miscentered * _MISCENTERING * scale)
    east, north = rng.normal(
        geometry.to_plane(clusters["ra"], clusters["dec"], tile.ra, tile.dec), spread
    )
    centers = east + 1j * north
    members = injected.draw_members(
        rng, z, clusters["richness_true"], observing.model, observing.faintest_mag + _SPARE_MAG
    )
    owner = members["cluster"]
    members |= {"z": z[owner], "place": centers[owner] + members["offset"] * scale[owner]}
    return centers, *observing.observe(rng, tile, members, centers)


def _batches(places: np.ndarray, radius: np.ndarray, z: np.ndarray) -> np.ndarray:
    """For each cluster, the first copy of the tile that has room. The largest come first."""
    batch = np.zeros(len(places), int)
    for index in range(1, len(places)):
        spacing = np.where(np.abs(z[:index] - z[index]) < _LIKE_Z, _SPACING, _UNLIKE_SPACING)
        taken = batch[:index][np.abs(places[:index] - places[index]) < spacing * radius[:index]]
        batch[index] = np.argmin(np.bincount(taken, minlength=taken.max(initial=0) + 2))
    return batch


def _with_galaxies(tile: Tile, added: Columns) -> Tile:
    columns = {
        name: read_only(np.concatenate([values, added[name].astype(values.dtype)]))
        for name, values in tile.columns.items()
    }
    copy = replace(tile, columns=columns)
    # The mask is that of the real galaxies. The offsets are only kept to save time.
    offsets = geometry.to_plane(added["ra"], added["dec"], tile.ra, tile.dec)
    vars(copy).update(
        coverage=tile.coverage,
        offsets_arcmin=tuple(map(np.append, tile.offsets_arcmin, offsets)),
    )
    return copy


def _detect(method: Method, tile: Tile, sources: Positions, owner: np.ndarray) -> Detections:
    """`owner` gives the source of each injected galaxy; those are the tile's last rows."""
    if method.uses_whole_tile:
        return method.detect_many(tile, sources)
    # A method that works on a field can be shown each cluster alone, however wide its field is.
    owners = np.append(np.full(len(tile) - len(owner), -1), owner)
    return Method.detect_many(method, _OneAtATime(tile, owners), sources)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _OneAtATime:
    """Gives a tile's fields, each without the galaxies that were injected for other sources."""

    tile: Tile
    owners: np.ndarray

    def fields(self, positions: Positions, radius_arcmin: float) -> Iterator[Field]:
        for index, field in enumerate(self.tile.fields(positions, radius_arcmin)):
            owners = self.owners[field.rows]
            kept = (owners < 0) | (owners == index)
            yield Field(
                self.tile.columns,
                ra=field.ra,
                dec=field.dec,
                rows=field.rows[kept],
                separation_arcmin=field.separation_arcmin[kept],
                position_err_arcsec=field.position_err_arcsec,
                cosmology=field.cosmology,
                seed=field.seed,
            )
