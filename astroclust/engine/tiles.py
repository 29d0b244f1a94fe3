"""Loading a survey from the catalog, a tile at a time."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, models, partitions, sky_maps, surveys
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog
from astroclust.columns import Columns, concatenate
from astroclust.field import Positions, Tile, read_only
from astroclust.hashing import hash_of
from astroclust.ingest import partition_reader
from astroclust.ingest.spectra import read_spectra
from astroclust.photometry import filters_named
from astroclust.science.repeats import distinct_spectra, latest_redshifts
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S, Cosmology
from astroclust.sky.maps import SkyMap
from astroclust.survey import Sample, Survey

_SPECTROSCOPIC = ("z_spec", "z_spec_err", "cz", "cz_err")
# The figures below are our own choices.
# A sample of the field ends at this many galaxies, or this many patches.
_SAMPLE_GALAXIES = 60_000
_SAMPLE_MOST_PATCHES = 150
# The HEALPix order of a patch (27 arcmin across), and the margin in which its edge is judged.
_SAMPLE_ORDER = 7
_SAMPLE_MARGIN_ARCMIN = 3.0
# The sample keeps this far from candidates, unless they take a negligible share of the sky or
# would leave too little of it.
_AVOIDED_ARCMIN = 3.0
_NEGLIGIBLE_SHARE = 0.08
_LEAST_CLEAR_SHARE = 0.3
# An area is measured on the centres of pixels this many orders finer.
_GRID_ORDERS = 6


@dataclass(frozen=True)
class SurveyStore:
    """Where a survey's galaxies lie. It is small, so that a job can carry it to any worker."""

    path: Path
    record: surveys.SurveyRecord

    @classmethod
    def of(cls, db: CatalogPath, record: surveys.SurveyRecord) -> "SurveyStore":
        return cls(catalog_path(db).resolve(), record)

    @property
    def has_redshifts(self) -> bool:
        """Whether any galaxy has a spectroscopic redshift from its own file."""
        return bool({"z_spec", "cz"} & set(self.record.columns))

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
        found, imported = self._read(ranges)
        found.pop("spectrum_id", None)
        return found, imported

    def _read(self, ranges: np.ndarray | None) -> tuple[Columns, Columns]:
        with open_catalog(self.path) as db:
            if self.record.is_registered:
                found = partition_reader.read_galaxies(db, self.record, ranges)
            else:
                names = self.record.columns
                if self.has_redshifts:
                    names += galaxies.REDSHIFT_ORIGIN
                found = galaxies.read_galaxies(db, self.record.name, names, ranges)
            imported = read_spectra(db, ranges)
            if not self.has_redshifts:
                return found, imported
            if self.record.is_registered:
                given_by = np.full(
                    len(found["ra"]), partitions.registration(db, self.record.name)["id"]
                )
            else:
                given_by = galaxies.redshift_imports(found)
                del found["redshift_import_id"], found["import_id"]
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
        """A tile that holds no spectroscopy, and apart from it all the spectra of that sky."""
        ranges = pixels.ranges_with_margin(pixel, order, margin_arcmin)
        found, imported = self._read(ranges)
        if "spectrum_id" in found:
            # These are copies of imported spectra, which count at their own positions.
            found["z_spec"][np.isfinite(found.pop("spectrum_id"))] = np.nan
        own = own_spectra(found)
        merged = distinct_spectra({k: np.concatenate([own[k], imported[k]]) for k in own})
        footprint, depth_map = self.maps(ranges)
        for sky_map in filter(None, (footprint, depth_map)):
            inside = sky_map.contains(found["ra"], found["dec"])
            found = {name: values[inside] for name, values in found.items()}
        columns = {k: read_only(v) for k, v in found.items() if k not in _SPECTROSCOPIC}
        ra, dec = map(float, pixels.position_of(pixel, order))
        return Tile(columns, ra, dec, cosmology, seed, threads, footprint, depth_map), merged

    def maps(self, ranges: np.ndarray | None = None) -> tuple[SkyMap | None, SkyMap | None]:
        """The survey's footprint and depth map near HEALPix index ranges, where it has them."""
        with open_catalog(self.path) as db:
            name = self.record.name
            return (
                sky_maps.read_map(db, name, "footprint", ranges),
                sky_maps.read_map(db, name, "depth", ranges),
            )

    def sample(self, avoid: Positions | None = None) -> Sample:
        """The galaxies of patches picked at random, and the area that they cover.

        The sky near `avoid` is left out where it is so large a share that its clusters would
        pass for the field, unless too little would be left.
        """
        patches = np.unique(pixels.coarsen(self.cells(), pixels.CELL_ORDER, _SAMPLE_ORDER))
        parts, grids = [], []
        for patch in np.random.default_rng(0).permutation(patches)[:_SAMPLE_MOST_PATCHES]:
            tile, _ = self.load(patch, _SAMPLE_ORDER, _SAMPLE_MARGIN_ARCMIN, Cosmology())
            inside = (
                pixels.pixel_of(tile.columns["ra"], tile.columns["dec"], _SAMPLE_ORDER) == patch
            )
            parts.append({name: values[inside] for name, values in tile.columns.items()})
            grids.append(_covered_points(tile, patch, _SAMPLE_ORDER))
            if sum(len(part["ra"]) for part in parts) >= _SAMPLE_GALAXIES:
                break
        found, grid = concatenate(parts), concatenate(grids)
        area = len(grid["ra"]) * pixels.area_arcmin2(_SAMPLE_ORDER + _GRID_ORDERS)
        if avoid is not None and area:
            clear, kept = (
                geometry.nearest_within(c["ra"], c["dec"], avoid.ra, avoid.dec, _AVOIDED_ARCMIN) < 0
                for c in (grid, found)
            )
            if _LEAST_CLEAR_SHARE < clear.mean() < 1 - _NEGLIGIBLE_SHARE:
                return Sample({k: v[kept] for k, v in found.items()}, area * clear.mean())
        return Sample(found, area)

    def survey(
        self,
        db: Database,
        cosmology: Cosmology,
        model_id: int | None,
        avoid: Positions | None = None,
    ) -> Survey:
        """`avoid` holds the candidates, which a fair sample of the field may have to leave out."""
        record = self.record
        # The cells may be as little as a tenth covered.
        reached = len(avoid or ()) * np.pi * _AVOIDED_ARCMIN**2 * 10
        if reached < _NEGLIGIBLE_SHARE * len(self.cells()) * pixels.area_arcmin2(pixels.CELL_ORDER):
            avoid = None
        return Survey(
            name=record.name,
            columns=tuple(name for name in record.columns if name not in _SPECTROSCOPIC),
            sample=cache(partial(self.sample, avoid)),
            sample_key=hash_of({"ra": avoid.ra, "dec": avoid.dec}) if avoid else "",
            filters=filters_named(record.filters) if record.filters else None,
            cosmology=cosmology,
            trained_model=models.read_model(db, model_id),
            cache=surveys.read_cache(db, record),
        )


def _covered_points(tile: Tile, pixel: int, order: int) -> Columns:
    fine = order + _GRID_ORDERS
    ra, dec = pixels.position_of(pixels.children(pixel, order, fine), fine)
    covered = tile.coverage.contains(*geometry.to_plane(ra, dec, tile.ra, tile.dec))
    return {"ra": ra[covered], "dec": dec[covered]}


def covered_area_arcmin2(tile: Tile, pixel: int, order: int) -> float:
    return len(_covered_points(tile, pixel, order)["ra"]) * pixels.area_arcmin2(
        order + _GRID_ORDERS
    )


def own_spectra(found: Columns) -> Columns:
    """The redshifts that galaxies carry themselves, as z_spec or as cz."""
    unknown = np.full(len(found["ra"]), np.nan)
    z, z_err, cz, cz_err = (found.get(name, unknown) for name in _SPECTROSCOPIC)
    z, z_err = np.where(np.isfinite(z), [z, z_err], [cz / C_KM_S, cz_err / C_KM_S])
    columns = {"ra": found["ra"], "dec": found["dec"], "z_spec": z, "z_spec_err": z_err}
    return {name: values[np.isfinite(z)] for name, values in columns.items()}
