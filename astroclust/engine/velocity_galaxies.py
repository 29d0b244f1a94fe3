"""The galaxies with velocities round some places on the sky, loaded once for them all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from astroclust.catalog.database import open_catalog
from astroclust.catalog.galaxies import REDSHIFT_ORIGIN, redshift_imports
from astroclust.catalog.sky_maps import read_map
from astroclust.catalog.velocities import read_with_redshifts
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.tiles import SurveyStore
from astroclust.ingest.rows import position_names
from astroclust.ingest.spectra import read_spectra
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra, latest_redshifts
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S

#: RA and Dec in degrees, and a radius in arcmin.
Cone = tuple[float, float, float]
Footprint = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Our own choice: a cone is read as pixels about this many orders finer than its radius.
_FINER_ORDERS = 2
# Our own choice: a footprint that holds fewer of the spectra than this is not theirs.
_LEAST_IN_FOOTPRINT = 0.9


@dataclass(frozen=True, eq=False)
class Velocities:
    """Galaxies that each have `cz`, with the survey's footprint if one was imported."""

    columns: Columns
    vectors: np.ndarray
    footprint: Footprint | None

    @classmethod
    def read(cls, store: SurveyStore, cones: list[Cone] | None) -> "Velocities":
        """Those in the cones (by default all); for a photometric survey, other spectra too."""
        record, ranges = store.record, None if cones is None else _ranges(cones)
        names = list(dict.fromkeys([*record.columns, "id", "ra", "dec", "cz", "cz_err"]))
        with open_catalog(store.path) as catalog:
            found = read_with_redshifts(
                catalog,
                record.name,
                [*names, *REDSHIFT_ORIGIN],
                ranges,
                has_own=record.has_redshifts,
            )
            if record.kind == "photometry":
                spectra = read_spectra(catalog, ranges)
                found, spectra = latest_redshifts(found, redshift_imports(found), spectra)
                found = concatenate([found, _others(spectra, found)])
            footprint = read_map(catalog, record.name, "footprint", ranges=ranges)
        own, z = [found["cz"], found["cz_err"]], np.array([found["z_spec"], found["z_spec_err"]])
        found["cz"], found["cz_err"] = np.where(np.isfinite(found["cz"]), own, z * C_KM_S)
        vectors = geometry.unit_vectors(found["ra"], found["dec"]).reshape(-1, 3)
        columns = {name: found[name] for name in names}
        return cls(columns, vectors, None if footprint is None else footprint.share)

    def within(self, ra: float, dec: float, radius_arcmin: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows in a cone, and their separations in arcmin."""
        center = geometry.unit_vectors(ra, dec)
        least = np.cos(np.radians(radius_arcmin / 60)) if radius_arcmin < 180 * 60 else -np.inf
        rows = np.flatnonzero(self.vectors @ center >= least)
        return rows, geometry.chord_to_arcmin(np.linalg.norm(self.vectors[rows] - center, axis=1))

    def footprint_of(self, rows: np.ndarray) -> Footprint | None:
        """The footprint, unless these spectra were taken outside it too."""
        if self.footprint is None or not len(rows):
            return None
        inside = self.footprint(self.columns["ra"][rows], self.columns["dec"][rows]) > 0
        return self.footprint if inside.mean() >= _LEAST_IN_FOOTPRINT else None


def _ranges(cones: list[Cone]) -> np.ndarray:
    """Sorted index ranges that hold the cones, their galaxies' spectra, and little more."""
    found = [np.empty((0, 2), np.int64)]
    for ra, dec, radius_arcmin in cones:
        coarse = int(np.clip(np.log2(0.65 * pixels.area_arcmin2(0) ** 0.5 / radius_arcmin), 0, 20))
        around = pixels.with_neighbours(pixels.pixel_of([ra], [dec], coarse), coarse)
        order = coarse + _FINER_ORDERS + 1
        fine = pixels.children(around if coarse else np.arange(12), coarse, order)
        # No part of a pixel is further from its centre than 1.1 times the root of its area.
        reach = radius_arcmin + MATCH_ARCSEC / 60 + 1.1 * pixels.area_arcmin2(order) ** 0.5
        near = geometry.separation_arcmin(*pixels.position_of(fine, order), ra, dec) <= reach
        found.append(pixels.index_ranges(fine[near], order))
    starts, stops = np.sort(np.vstack(found), axis=0).T
    apart = starts[1:] > stops[:-1]
    opens, closes = np.r_[True, apart][: len(starts)], np.r_[apart, True][: len(starts)]
    return np.column_stack([starts[opens], stops[closes]])


def _others(spectra: Columns, galaxies: Columns) -> Columns:
    """The spectra that are not of these galaxies, each named by its position."""
    spectra = distinct_spectra(spectra)
    places = spectra["ra"], spectra["dec"], galaxies["ra"], galaxies["dec"]
    unmatched = geometry.nearest_within(*places, MATCH_ARCSEC / 60) < 0
    spectra = take_rows(spectra, unmatched)
    return spectra | {"id": position_names(spectra["ra"], spectra["dec"], 6)}
