"""What a method is given to train on, and the photo-z that its model gives the galaxies."""

import pickle
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import open_catalog
from astroclust.catalog.rows import to_json
from astroclust.colors import REDSHIFTS
from astroclust.columns import Columns, concatenate, take_rows, unread
from astroclust.engine.measurement import COVERED_SHARE, Task, covered_fraction
from astroclust.engine.plugin_output import checked_values
from astroclust.engine.tiles import SurveyStore
from astroclust.errors import AstroclustError
from astroclust.field import Positions, Tile
from astroclust.ingest import files
from astroclust.ingest.spectra import read_spectra
from astroclust.method import KnownRedshifts, Method, Trained
from astroclust.photometry import own_photo_z
from astroclust.progress import Progress
from astroclust.registry import blaming
from astroclust.science.accuracy import redshift_scores
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry, pixels

# These four bound the time that training takes.
_MOST_CLUSTERS = 1000
_MOST_SPECTRA = 4000
_MOST_TILES = 200
_MOST_TILES_FOR_SPECTRA = 3
# A cluster at a lower redshift is larger on the sky than the field that a method sees.
_LEAST_Z = 0.02
_SPECTRUM_ERR_ARCSEC = 1.0
# A calibrator this near to a candidate of known redshift is that candidate.
_SAME_CLUSTER_ARCMIN = 2.0
_KNOWN = ("ra", "dec", "z_known", "position_err_arcsec")
_MEASURED = ("z_phot", "z_phot_err", "richness", "score")


def read_calibrators(reading: files.Reading) -> Columns:
    """The positions and redshifts of a table of clusters."""
    found = concatenate([batch.columns for batch in reading.batches()])
    if not np.isfinite(found.get("z_known", np.nan)).any():
        raise AstroclustError(
            f"{reading.name} gives no redshifts, which calibrators need. "
            "--column z_known=NAME names the column."
        )
    return {name: found.get(name, np.full(len(found["ra"]), np.nan)) for name in _KNOWN}


def _choose_redshifts(
    catalog: Database, store: SurveyStore, calibrators: Columns | None
) -> Columns:
    """The candidates, calibrators and spectra of known redshift that lie among the galaxies."""
    candidates = read_candidates(catalog)
    cells = store.cells()
    clusters = _covered({name: candidates[name] for name in _KNOWN}, cells)
    parts = [clusters | {"is_candidate": np.ones(len(clusters["ra"]), bool)}]
    if calibrators:
        more = _in_range(_covered(calibrators, cells))
        twin = geometry.nearest_within(
            more["ra"], more["dec"], clusters["ra"], clusters["dec"], _SAME_CLUSTER_ARCMIN
        )
        parts.append(
            take_rows(more, twin < 0) | {"is_candidate": np.zeros(len(twin), bool)[twin < 0]}
        )
    clusters = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    clusters = _at_most(clusters, _MOST_CLUSTERS, _MOST_TILES)

    given = [read_spectra(catalog)]
    if store.record.has_redshifts:
        given.append(galaxies.read_redshifts(catalog, store.record.name))
    ra, dec, z = (np.concatenate([part[k] for part in given]) for k in ("ra", "dec", "z_spec"))
    spectra = {"ra": ra, "dec": dec, "z_known": z, "is_candidate": np.zeros(len(z), bool)}
    spectra["position_err_arcsec"] = np.full(len(z), _SPECTRUM_ERR_ARCSEC)
    spectra = _at_most(_in_range(_covered(spectra, cells)), _MOST_SPECTRA, _MOST_TILES_FOR_SPECTRA)
    known = {name: np.concatenate([clusters[name], spectra[name]]) for name in clusters}
    return known | {"is_cluster": np.arange(len(known["ra"])) < len(clusters["ra"])}


def _covered(known: Columns, cells: np.ndarray) -> Columns:
    cell = pixels.pixel_of(known["ra"], known["dec"], pixels.CELL_ORDER)
    return take_rows(known, np.isin(cell, cells) & np.isfinite(known["z_known"]))


def _in_range(known: Columns) -> Columns:
    return take_rows(known, (known["z_known"] > _LEAST_Z) & (known["z_known"] < REDSHIFTS[-1]))


def _at_most(known: Columns, most: int, most_tiles: int) -> Columns:
    """Rows in random order, candidates first, from the tiles that have the most of them."""
    tiles = pixels.pixel_of(known["ra"], known["dec"], pixels.TILE_ORDER)
    found, counts = np.unique(tiles, return_counts=True)
    rows = np.flatnonzero(np.isin(tiles, found[np.argsort(-counts, kind="stable")[:most_tiles]]))
    rows = np.random.default_rng(0).permutation(rows)
    return take_rows(known, rows[np.argsort(~known["is_candidate"][rows], kind="stable")][:most])


def known_redshifts(
    task: Task,
    threads: int,
    progress: Progress,
    calibrators: Columns | None = None,
    earlier_model: Mapping[str, Any] | None = None,
) -> KnownRedshifts:
    """The known redshifts on a task's survey, with tiles as its method would see them."""
    with open_catalog(task.store.path) as catalog:
        known = _choose_redshifts(catalog, task.store, calibrators)
    positions = Positions(known["ra"], known["dec"], known["position_err_arcsec"])
    pixel_of = pixels.pixel_of(positions.ra, positions.dec, pixels.TILE_ORDER)

    def by_tile(
        title: str, rows: np.ndarray, margin_arcmin: float = 0.0
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        # The tiles that have the most clusters come first, and then those with the most spectra.
        wanted, tile_of = np.unique(pixel_of[rows], return_inverse=True)
        worth = np.bincount(tile_of, np.where(known["is_cluster"][rows], _MOST_SPECTRA, 1))
        beyond = max(margin_arcmin - task.method.field_radius_arcmin, 0.0)
        for done, pixel in enumerate(wanted[np.argsort(-worth, kind="stable")].tolist()):
            progress(title, done, len(wanted))
            yield task.load(pixel, threads, beyond)[0], rows[pixel_of[rows] == pixel]
        progress("Fitting", 0, None)

    def measure(prepared: Method, rows: np.ndarray | None = None) -> Columns:
        values = {name: np.full(len(positions), np.nan) for name in _MEASURED}
        has_data = np.zeros(len(positions), bool)
        wanted = np.arange(len(positions)) if rows is None else rows
        for tile, inside in by_tile("Cross-validating", wanted):
            share = covered_fraction(tile, positions.ra[inside], positions.dec[inside])
            covered = inside[share >= COVERED_SHARE]
            has_data[covered] = True
            if len(covered):
                found = checked_values(prepared.detect_many(tile, positions[covered]), len(covered))
                for name in values:
                    values[name][covered] = found.values.get(name, np.nan)
        return values | {"has_data": has_data}

    return KnownRedshifts(
        positions=positions,
        z=known["z_known"],
        is_candidate=known["is_candidate"],
        is_cluster=known["is_cluster"],
        earlier_model=earlier_model,
        tiles=lambda margin: by_tile("Known redshifts", np.arange(len(positions)), margin),
        measure=measure,
    )


def checked_trained(trained: Any) -> Trained:
    """What `Method.train` gave, or an error that says how it breaks the contract."""
    if not isinstance(trained, Trained):
        raise AstroclustError(f"train must give a Trained, but gave {type(trained).__name__}")
    if not to_json(trained.model).startswith("{"):
        raise AstroclustError("the model that train gives must be a dictionary")
    return trained


def estimate_photo_z(
    task: Task, trained: Trained, progress: Progress, file: IO[bytes]
) -> tuple[int, dict[str, float]]:
    """Work out photo-z where the survey has none of its own, and set them aside in a file.

    Gives the number of tiles, and their accuracy against the spectra.
    """
    assert trained.photo_z
    cells = task.store.cells()
    tiles = np.unique(pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)).tolist()
    with_spectra = [np.empty((3, 0))]
    for done, pixel in enumerate(tiles):
        progress("Photo-z", done, len(tiles))
        tile, spectra = task.load(pixel, 1)
        columns = tile.columns
        inside = pixels.pixel_of(columns["ra"], columns["dec"], pixels.TILE_ORDER) == pixel
        rows = np.flatnonzero(inside & np.isnan(own_photo_z(columns)))
        with blaming(task.method_name):
            estimates = np.array(trained.photo_z(columns, rows), float)
            if estimates.shape != (2, len(rows)):
                raise AstroclustError("photo_z must give a redshift and an error for each row")
        found = np.isfinite(estimates[0])
        rows, (z, error) = rows[found], estimates[:, found]
        ids = np.asarray(unread(columns)["id"][rows])
        pickle.dump({"id": ids, "z_phot": z, "z_phot_err": error, "z_phot_trained": z}, file)
        ra, dec = columns["ra"][rows], columns["dec"][rows]
        own = geometry.nearest_within(spectra["ra"], spectra["dec"], ra, dec, MATCH_ARCSEC / 60)
        matched = own[own >= 0]
        with_spectra.append(np.array([z[matched], spectra["z_spec"][own >= 0], error[matched]]))
    return len(tiles), redshift_scores(*np.hstack(with_spectra))


def store_photo_z(catalog: Database, survey: str, file: IO[bytes], n_tiles: int) -> int:
    """Write what `estimate_photo_z` set aside. Gives the number of galaxies."""
    file.seek(0)
    return sum(galaxies.update_by_id(catalog, survey, pickle.load(file)) for _ in range(n_tiles))
