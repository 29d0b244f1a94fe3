"""A run's method at injected clusters, as tile jobs. The stored galaxies are only read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from astroclust.columns import Columns, Tables, take_rows
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task, join_tables
from astroclust.engine.observing import Observing
from astroclust.engine.plugin_output import checked_rows, checked_search, checked_values
from astroclust.engine.search_run import EXTRA_MARGIN_ARCMIN, is_searched
from astroclust.field import Field, Positions, Tile, read_only
from astroclust.method import Detections, Method
from astroclust.registry import blaming
from astroclust.science import density
from astroclust.simulation import injected
from astroclust.sky import geometry, pixels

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
# A blind detection is an injected cluster if that gives it this share of its members.
_MATCHED_SHARE = 1 / 3
_MEASURED = ("score", "z_phot", "richness")


@dataclass(frozen=True)
class Injector:
    """What all the jobs share."""

    task: Task
    observing: Observing
    miscentered_share: float
    seed: int
    #: For a search, the copies of the sky among which the clusters are shared and sought blindly.
    blind_copies: int | None = None


@dataclass(frozen=True)
class _Job:
    pixel: int
    #: `number`, `ra`, `dec`, `position_err_arcsec`, `z_true` and `richness_true`.
    clusters: Columns
    blind_copies: int | None


def measure_injections(injector: Injector, clusters: Columns, runner: Runner) -> Columns:
    """What the method finds at each source, with a cluster put there; by rising `number`."""
    tiles = pixels.pixel_of(clusters["ra"], clusters["dec"], pixels.TILE_ORDER)
    # Clusters of like size pack best, so they go to the same job.
    order = np.lexsort((-_radius_arcmin(injector.task, clusters), tiles))
    jobs = []
    for in_tile in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        n_jobs = math.ceil(len(in_tile) / _CLUSTERS_A_JOB)
        if copies := injector.blind_copies and math.ceil(injector.blind_copies / n_jobs):
            # With a fixed number of copies, each must have its share of the large clusters.
            shares = [in_tile[start::n_jobs] for start in range(n_jobs)]
        else:
            shares = np.array_split(in_tile, n_jobs)
        jobs += [_Job(int(tiles[rows[0]]), take_rows(clusters, rows), copies) for rows in shares]
    sizes = [len(job.clusters["number"]) for job in jobs]
    parts = runner.run(partial(_inject_tile, injector), jobs, title="Injections", sizes=sizes)
    return join_tables(parts)["injections"]


def _radius_arcmin(task: Task, clusters: Columns) -> np.ndarray:
    radius = injected.radius_arcmin(clusters["z_true"], clusters["richness_true"], task.cosmology)
    return np.minimum(radius, task.method.field_radius_arcmin)


def _inject_tile(injector: Injector, job: _Job, threads: int) -> Tables:
    task, clusters = injector.task, job.clusters
    tile, _ = task.load(job.pixel, threads, EXTRA_MARGIN_ARCMIN if job.blind_copies else 0)
    rng = np.random.default_rng([injector.seed, job.pixel, int(clusters["number"][0])])
    sources = Positions(clusters["ra"], clusters["dec"], clusters["position_err_arcsec"])
    centers, galaxies, owner = _galaxies(injector, rng, tile, clusters)
    batch = _batches(centers, _radius_arcmin(task, clusters), clusters["z_true"], job.blind_copies)
    parts = []
    for index in np.unique(batch):
        rows, added = np.flatnonzero(batch == index), batch[owner] == index
        copy = _with_galaxies(tile, take_rows(galaxies, added))
        whose = np.append(np.full(len(tile), -1), np.searchsorted(rows, owner[added]))
        with blaming(task.method_name):
            if job.blind_copies:
                values = _seek(task.method, copy, whose, len(rows))
            else:
                found = _detect(task.method, copy, sources[rows], whose)
                values = dict(checked_values(found, len(rows)).values)
        measured = {"number": clusters["number"][rows], **{k: values[k] for k in _MEASURED}}
        if not job.blind_copies and {"z_phot", "mag_i"} <= tile.columns.keys():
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


def _batches(
    places: np.ndarray, radius: np.ndarray, z: np.ndarray, copies: int | None
) -> np.ndarray:
    """Each cluster's copy of the tile: the first with room, or the roomiest of a fixed number."""
    batch = np.zeros(len(places), int)
    for index in range(1, len(places)):
        spacing = np.where(np.abs(z[:index] - z[index]) < _LIKE_Z, _SPACING, _UNLIKE_SPACING)
        room = np.full(copies, np.inf) if copies else np.ones(batch.max() + 2)
        gaps = np.abs(places[:index] - places[index]) / (spacing * radius[:index])
        np.minimum.at(room, batch[:index], gaps)
        batch[index] = np.argmax(room)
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


def _seek(method: Method, tile: Tile, owners: np.ndarray, n_clusters: int) -> Columns:
    """Search the whole tile, and give each cluster the detection that holds most of its galaxies.

    `owners` gives each galaxy's injected cluster, or -1. One that is not found gets NaN.
    """
    values = {name: np.full(n_clusters, np.nan) for name in _MEASURED}
    if not (searched := checked_search(method.search(tile, partial(is_searched, tile)))):
        return values
    found = checked_values(searched[1], len(searched[0]))
    members = checked_rows(found, len(searched[0]), len(tile)).members
    held = np.zeros((len(searched[0]), n_clusters + 1))
    np.add.at(held, (members["position"], owners[members["row"]]), members["probability"])
    share = held[:, :-1] / np.maximum(held.sum(axis=1, keepdims=True), 1e-9)
    matched = (share >= _MATCHED_SHARE) & (share == share.max(axis=1, keepdims=True))
    best = np.argmax(held[:, :-1] * matched, axis=0)
    return {
        name: np.where(matched.any(axis=0), found.values[name][best], np.nan) for name in values
    }


def _detect(method: Method, tile: Tile, sources: Positions, owners: np.ndarray) -> Detections:
    """`owners` gives the source that each galaxy was injected for, or -1."""
    if method.uses_whole_tile:
        return method.detect_many(tile, sources)
    # A method that works on a field can be shown each cluster alone, however wide its field is.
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
