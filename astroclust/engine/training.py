"""What a method is given to train on, and the photo-z that its model gives the galaxies."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, surveys
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.rows import to_json
from astroclust.colors import REDSHIFTS
from astroclust.columns import Columns, concatenate
from astroclust.engine.measurement import Task, measure
from astroclust.engine.tiles import SurveyStore
from astroclust.errors import AstroclustError
from astroclust.field import Positions, Tile
from astroclust.ingest.spectra import read_spectra
from astroclust.method import KnownRedshifts, Method, Trained
from astroclust.photometry import own_photo_z
from astroclust.progress import Progress
from astroclust.registry import blaming
from astroclust.science.accuracy import redshift_scores
from astroclust.sky import pixels
from astroclust.sky.cosmology import Cosmology

# All of these are our own choices. The first three bound the time that training takes.
_MOST_CLUSTERS = 1000
_MOST_TILES = 200
_MOST_TILES_FOR_SPECTRA = 12
# A cluster at a lower redshift is larger on the sky than the field that a method sees.
_LEAST_Z = 0.04
_SPECTRUM_ERR_ARCSEC = 1.0
# Redshifts in one HEALPix pixel of this order (3.4 arcmin) and one such bin count as one cluster.
_CLUSTER_ORDER = 10
_CLUSTER_Z_BIN = 0.01
# A galaxy's photo-z may rest on the photometry of its neighbours out to this distance.
_PHOTO_Z_MARGIN_ARCMIN = 10.0


def known_redshifts(
    catalog: Database, store: SurveyStore, method_name: str, workers: int | None, progress: Progress
) -> KnownRedshifts:
    """The candidates and spectra that lie among a survey's galaxies."""
    known = _choose(_read_redshifts(catalog, store), store.cells())
    positions = Positions(known["ra"], known["dec"], known["position_err_arcsec"])

    def tiles(margin_arcmin: float) -> Iterator[tuple[Tile, np.ndarray]]:
        pixel_of = pixels.pixel_of(positions.ra, positions.dec, pixels.TILE_ORDER)
        wanted = np.unique(pixel_of).tolist()
        for done, pixel in enumerate(wanted):
            progress("Known clusters", done, len(wanted))
            tile, _ = store.load(pixel, pixels.TILE_ORDER, margin_arcmin, Cosmology())
            yield tile, np.flatnonzero(pixel_of == pixel)
        progress("Fitting", 0, None)

    def measured_by(prepared: Method) -> Columns:
        task = Task(
            store=store,
            method_name=method_name,
            method=prepared,
            cosmology=Cosmology(),
            seed=0,
            at_randoms=True,
        )
        found = measure(
            task, positions, title="Cross-validating", workers=workers, progress=progress
        )["detections"]
        names = ("z_phot", "z_phot_err", "richness", "score")
        values = {name: found.get(name, np.full(len(positions), np.nan)) for name in names}
        return values | {"has_data": found["status"] != "no_data"}

    return KnownRedshifts(
        positions=positions,
        z=known["z"],
        is_candidate=known["is_candidate"],
        tiles=tiles,
        measure=measured_by,
    )


def _read_redshifts(catalog: Database, store: SurveyStore) -> Columns:
    """The candidates, then the imported spectra, then the galaxies' own."""
    candidates = read_candidates(catalog)
    parts = [candidates | {"z": candidates["z_known"]}]
    for part in (
        read_spectra(catalog),
        galaxies.read_redshifts(catalog, store.record.name),
    ):
        error = np.full(len(part["ra"]), _SPECTRUM_ERR_ARCSEC)
        parts.append(part | {"z": part["z_spec"], "position_err_arcsec": error})
    names = ("ra", "dec", "z", "position_err_arcsec")
    known = concatenate([{name: part[name] for name in names} for part in parts])
    return known | {"is_candidate": np.arange(len(known["z"])) < len(candidates["ra"])}


def _choose(known: Columns, covered_cells: np.ndarray) -> Columns:
    """One row for each cluster on the covered sky: candidates first, each kind in random order."""
    ra, dec, z, is_candidate = (known[name] for name in ("ra", "dec", "z", "is_candidate"))
    cells = pixels.pixel_of(ra, dec, pixels.CELL_ORDER)
    usable = np.isin(cells, covered_cells) & (z > _LEAST_Z) & (z < REDSHIFTS[-1])
    # Tiles are slow to load, so only those with the most known redshifts are used.
    tiles = pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)
    for kind, most in ((is_candidate, _MOST_TILES), (~is_candidate, _MOST_TILES_FOR_SPECTRA)):
        found, counts = np.unique(tiles[usable & kind], return_counts=True)
        usable &= ~kind | np.isin(tiles, found[np.argsort(-counts, kind="stable")[:most]])
    rows = np.flatnonzero(usable)
    # Spectra of one cluster would count its galaxies again and again.
    cluster = np.column_stack(
        [pixels.pixel_of(ra[rows], dec[rows], _CLUSTER_ORDER), np.rint(z[rows] / _CLUSTER_Z_BIN)]
    )
    rows = rows[np.unique(cluster, axis=0, return_index=True)[1]]
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(~is_candidate[rows], kind="stable")][:_MOST_CLUSTERS]
    return {name: values[rows] for name, values in known.items()}


def checked_trained(trained: Any) -> Trained:
    """What `Method.train` gave, or an error that says how it breaks the contract."""
    if not isinstance(trained, Trained):
        raise AstroclustError(f"train must give a Trained, but gave {type(trained).__name__}")
    if not to_json(trained.model).startswith("{"):
        raise AstroclustError("the model that train gives must be a dictionary")
    return trained


def give_photo_z(
    catalog: Database, store: SurveyStore, method_name: str, trained: Trained, progress: Progress
) -> tuple[int, dict[str, float]]:
    """Fill in photo-z where the survey has none of its own. Gives the count and their accuracy."""
    assert trained.photo_z
    survey = store.record.name
    added = ["z_phot", "z_phot_err", "z_phot_trained"]
    names = list(dict.fromkeys([*store.record.columns, *added, "z_spec"]))
    cells = surveys.cells_of(catalog, survey)
    tiles = np.unique(pixels.coarsen(cells, pixels.CELL_ORDER, pixels.TILE_ORDER)).tolist()
    made, with_spectra = 0, [np.empty((3, 0))]
    for done, pixel in enumerate(tiles):
        progress("Photo-z", done, len(tiles))
        ranges = pixels.ranges_with_margin(pixel, pixels.TILE_ORDER, _PHOTO_Z_MARGIN_ARCMIN)
        columns = galaxies.read_galaxies(catalog, survey, names, ranges)
        inside = pixels.pixel_of(columns["ra"], columns["dec"], pixels.TILE_ORDER) == pixel
        rows = np.flatnonzero(inside & np.isnan(own_photo_z(columns)))
        # The photo-z are scored against the spectra, so the method does not see those.
        hidden = ("z_spec", "z_spec_err", "cz", "cz_err")
        photometry = {name: values for name, values in columns.items() if name not in hidden}
        with blaming(method_name):
            estimates = np.array(trained.photo_z(photometry, rows), float)
            if estimates.shape != (2, len(rows)):
                raise AstroclustError("photo_z must give a redshift and an error for each row")
        found = np.isfinite(estimates[0])
        rows, (z, error) = rows[found], estimates[:, found]
        values = {"id": columns["id"][rows], "z_phot": z, "z_phot_err": error, "z_phot_trained": z}
        made += galaxies.update_by_id(catalog, survey, values)
        z_spec = columns["z_spec"][rows]
        with_spectra.append(np.array([z, z_spec, error])[:, np.isfinite(z_spec)])
    if made:
        cause = hashlib.sha256(to_json(trained.model).encode()).hexdigest()
        surveys.record_change(catalog, survey, cause=cause, columns=added)
    return made, redshift_scores(*np.hstack(with_spectra))
