"""Loading a survey from the catalog, a tile at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import blocks, partitions, sky_maps, surveys
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog
from astroclust.columns import Columns, ColumnsWithIds, take_rows
from astroclust.engine import sampling
from astroclust.field import Positions, Tile
from astroclust.hashing import hash_of
from astroclust.ingest import partition_reader
from astroclust.ingest.spectra import read_spectra
from astroclust.photometry import bands_in, filters_named
from astroclust.science.magnitude_errors import ErrorModel, fit_error_model, lacking_share
from astroclust.science.repeats import distinct_spectra, latest_redshifts
from astroclust.sky import pixels
from astroclust.sky.cosmology import C_KM_S, Cosmology
from astroclust.survey import Sample, Survey

_SPECTROSCOPIC = ("z_spec", "z_spec_err", "cz", "cz_err")
# Errors are estimated where more than this share of a tile's galaxies lack one.
_LACKING_SHARE = 0.02
# Raise the number whenever the fit changes, so that fits kept in catalogs are made afresh.
_ERRORS_KEY = "magnitude errors 1"
_AREA_KEY = "area"


@dataclass(frozen=True)
class SurveyStore:
    """Where a survey's galaxies lie. It is small, so that a job can carry it to any worker."""

    path: Path
    record: surveys.SurveyRecord

    @classmethod
    def of(cls, db: CatalogPath, record: surveys.SurveyRecord) -> "SurveyStore":
        return cls(catalog_path(db).resolve(), record)

    def cells(self) -> np.ndarray:
        """The sorted cells that hold galaxies."""
        with open_catalog(self.path) as db:
            return surveys.cells_of(db, self.record.name)

    def check_files(self) -> None:
        """Refuse a registered survey whose folder has gained or lost anything."""
        if self.record.is_registered:
            partition_reader.check_files(self.path, self.record)

    def read(self, ranges: np.ndarray | None) -> tuple[Columns, Columns]:
        """The galaxies in HEALPix index ranges, and the imported spectra there."""
        with open_catalog(self.path) as db:
            found, imported = self._read(db, ranges)
        return found | {"id": np.asarray(found["id"])}, imported

    def _read(self, db: Database, ranges: np.ndarray | None) -> tuple[Columns, Columns]:
        if self.record.is_registered:
            found = partition_reader.read_galaxies(db, self.record, ranges)
        else:
            found = blocks.read_galaxies(db, self.record, ranges)
        imported = read_spectra(db, ranges)
        if not self.record.has_redshifts:
            return found, imported
        if self.record.is_registered:
            registered_by = partitions.registration(db, self.record.name)["id"]
            given_by = np.full(len(found["ra"]), registered_by)
        else:
            given_by = found.pop("redshift_import_id")
        return latest_redshifts(found, given_by, imported)

    def load(
        self,
        pixel: int,
        order: int,
        margin_arcmin: float,
        cosmology: Cosmology,
        *,
        seed: int = 0,
        threads: int = 1,
    ) -> tuple[Tile, Columns]:
        """A tile that holds no spectroscopy, and apart from it all the spectra of that sky.

        Galaxies off the survey's maps are left out, and missing magnitude errors are estimated.
        """
        tile, spectra = self._load_as_stored(pixel, order, margin_arcmin, cosmology)
        if lacking_share(tile.columns) > _LACKING_SHARE and self.error_model:
            tile = tile.with_photometry(self.error_model.fill(tile.columns))
        return replace(tile, seed=seed, threads=threads), spectra

    def _load_as_stored(
        self, pixel: int, order: int, margin_arcmin: float, cosmology: Cosmology
    ) -> tuple[Tile, Columns]:
        ranges = pixels.ranges_with_margin(pixel, order, margin_arcmin)
        with open_catalog(self.path) as db:
            found, imported = self._read(db, ranges)
            footprint = sky_maps.read_map(db, self.record.name, "footprint", ranges)
            depth_map = sky_maps.read_map(db, self.record.name, "depth", ranges)
        own = own_spectra(found)
        merged = distinct_spectra({k: np.concatenate([own[k], imported[k]]) for k in own})
        for sky_map in filter(None, (footprint, depth_map)):
            inside = sky_map.contains(found["ra"], found["dec"])
            found = take_rows(found, inside)
        columns = ColumnsWithIds({k: v for k, v in found.items() if k not in _SPECTROSCOPIC})
        ra, dec = map(float, pixels.position_of(pixel, order))
        return Tile(columns, ra, dec, cosmology, footprint=footprint, depth_map=depth_map), merged

    @cached_property
    def error_model(self) -> ErrorModel | None:
        """The magnitude errors of the galaxies that have none; None if they cannot be told."""
        with open_catalog(self.path) as db:
            kept = surveys.read_cache(db, self.record)
        if _ERRORS_KEY in kept:
            return kept[_ERRORS_KEY] and ErrorModel(**kept[_ERRORS_KEY])
        return fit_error_model(self._sample(self._load_as_stored, None).columns)

    def fits_made(self) -> dict[str, Any]:
        """What loading has had to fit so far, to be kept in the survey's cache."""
        if "error_model" not in vars(self):
            return {}
        return {_ERRORS_KEY: self.error_model and vars(self.error_model)}

    def sample(self, avoid: Positions | None = None) -> Sample:
        """A fair sample of the field, clear of the candidates in `avoid` if they would spoil it."""
        return self._sample(self.load, avoid)

    def _sample(self, load: Callable[..., tuple[Tile, Columns]], avoid: Positions | None) -> Sample:
        def load_patch(pixel: int, order: int, margin_arcmin: float) -> Tile:
            return load(pixel, order, margin_arcmin, Cosmology())[0]

        return sampling.draw_sample(self.cells(), self.record.n_galaxies, load_patch, avoid)

    def survey(
        self,
        db: Database,
        cosmology: Cosmology,
        model_id: int | None,
        avoid: Positions | None = None,
    ) -> Survey:
        """`avoid` holds the candidates, which a fair sample of the field may have to leave out."""
        record = self.record
        if not sampling.candidates_matter(avoid, self.cells()):
            avoid = None
        fits = surveys.read_cache(db, record)
        bands = bands_in(record.columns) if record.kind == "photometry" else ()
        if any(f"mag_{band}_err" not in record.columns for band in bands):
            fits[_ERRORS_KEY] = self.error_model and vars(self.error_model)

        @cache
        def sample() -> Sample:
            drawn = self.sample(avoid)
            per_galaxy = drawn.whole_area_arcmin2 / max(1, sum(p.own.sum() for p in drawn.patches))
            fits[_AREA_KEY] = per_galaxy * record.n_galaxies
            return drawn

        sample_key = hash_of({"ra": avoid.ra, "dec": avoid.dec}) if avoid else ""
        sample_key += f" photo-z {record.photo_z_model}" if record.photo_z_model else ""
        return Survey(
            name=record.name,
            columns=tuple(name for name in record.columns if name not in _SPECTROSCOPIC),
            sample=sample,
            sample_key=sample_key,
            filters=filters_named(record.filters) if record.filters else None,
            cosmology=cosmology,
            trained_model=surveys.read_model(db, model_id),
            cache=fits,
        )


def rough_area_arcmin2(survey: Survey) -> float:
    """The covered sky of a stored survey, from the density of galaxies in its sample."""
    if _AREA_KEY not in survey.cache:
        survey.sample()
    return survey.cache[_AREA_KEY]


def own_spectra(found: Columns) -> Columns:
    """The redshifts that galaxies carry themselves, as z_spec or as cz."""
    unknown = np.full(len(found["ra"]), np.nan)
    z, z_err, cz, cz_err = (found.get(name, unknown) for name in _SPECTROSCOPIC)
    z, z_err = np.where(np.isfinite(z), [z, z_err], [cz / C_KM_S, cz_err / C_KM_S])
    columns = {"ra": found["ra"], "dec": found["dec"], "z_spec": z, "z_spec_err": z_err}
    return take_rows(columns, np.isfinite(z))
