"""The galaxies with velocities round some places on the sky, loaded once for them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import hpgeom
import numpy as np

from astroclust.catalog.database import open_catalog
from astroclust.catalog.galaxies import REDSHIFT_ORIGIN, redshift_imports
from astroclust.catalog.sky_maps import read_map
from astroclust.catalog.velocities import read_with_redshifts
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.tiles import SurveyStore
from astroclust.field import Field
from astroclust.ingest.rows import position_names
from astroclust.ingest.spectra import read_spectra
from astroclust.science import repeats
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S, Cosmology

#: RA and Dec in degrees, and a radius in arcmin.
Cone = tuple[float, float, float]
Footprint = Callable[[np.ndarray, np.ndarray], np.ndarray]

#: A candidate's galaxies are taken within these, in kpc and km/s: past a rich cluster's infall
#: region. So many more, the nearest in velocity and on the sky, show where there are spectra.
_REACH_KPC = 8000.0
_DEPTH_KM_S = 12_000.0
_MORE_IN_VELOCITY = 350
_MORE_ON_SKY = 50
#: A cone is read as HEALPix pixels of this order (7 arcmin).
_READ_ORDER = 9
#: A footprint that holds fewer of the spectra than this is not theirs.
_LEAST_IN_FOOTPRINT = 0.9


def reach_arcmin(cz_km_s: float, cosmology: Cosmology) -> float:
    """How far out a candidate's galaxies are taken. NaN if it has no redshift."""
    z = np.maximum(cz_km_s, SLOWEST_HUBBLE_FLOW_KM_S) / C_KM_S
    return float(_REACH_KPC / cosmology.kpc_per_arcmin(z))


def imported_spectra(store: SurveyStore, cones: list[Cone]) -> Columns:
    with open_catalog(store.path) as catalog:
        return repeats.distinct_spectra(read_spectra(catalog, _ranges(cones)))


@dataclass(frozen=True, eq=False)
class Velocities:
    """Galaxies that each have `cz`, from south to north; and the survey's footprint, if any."""

    columns: Columns
    vectors: np.ndarray
    footprint: Footprint | None

    @classmethod
    def of(cls, columns: Columns, footprint: Footprint | None = None) -> Self:
        columns = take_rows(columns, np.argsort(columns["dec"], kind="stable"))
        vectors = geometry.unit_vectors(columns["ra"], columns["dec"]).reshape(-1, 3)
        return cls(columns, vectors, footprint)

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
                ranges if record.n_galaxies else _ranges([]),
                has_own=record.has_redshifts,
            )
            if record.kind == "photometry":
                spectra = read_spectra(catalog, ranges)
                found, spectra = repeats.latest_redshifts(found, redshift_imports(found), spectra)
                found = concatenate([found, _others(spectra, found)])
            footprint = read_map(catalog, record.name, "footprint", ranges=ranges)
        own, z = [found["cz"], found["cz_err"]], np.array([found["z_spec"], found["z_spec_err"]])
        found["cz"], found["cz_err"] = np.where(np.isfinite(found["cz"]), own, z * C_KM_S)
        if record.kind == "photometry":
            later = repeats.repeated_redshifts(found["ra"], found["dec"], found["cz"] / C_KM_S)[1]
            found = take_rows(found, np.delete(np.arange(len(found["ra"])), later))
        return cls.of({name: found[name] for name in names}, footprint.share if footprint else None)

    def within(self, ra: float, dec: float, radius_arcmin: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows in a cone, and the cosines of their separations."""
        radius = min(radius_arcmin / 60, 181)
        first, last = np.searchsorted(self.columns["dec"], [dec - radius, dec + radius])
        cosine = self.vectors[first:last] @ geometry.unit_vectors(ra, dec)
        rows = np.flatnonzero(cosine >= (np.cos(np.radians(radius)) if radius < 180 else -2))
        return first + rows, cosine[rows]

    def field(
        self,
        ra: float,
        dec: float,
        cz_km_s: float,
        cosmology: Cosmology,
        *,
        is_whole: bool = False,
        **setting: Any,
    ) -> Field:
        """What a method sees of a cluster: the galaxies round it, or if `is_whole`, them all."""
        reach = np.inf if is_whole else np.nan_to_num(reach_arcmin(cz_km_s, cosmology))
        rows, cosine = self.within(ra, dec, reach)
        if not is_whole:
            offset = np.abs(self.columns["cz"][rows] - cz_km_s) / (1 + cz_km_s / C_KM_S)
            count = np.sum(offset < _DEPTH_KM_S) + _MORE_IN_VELOCITY
            if count < len(rows):
                nearest = np.argpartition(-cosine, _MORE_ON_SKY)[:_MORE_ON_SKY]
                rows = rows[np.union1d(np.argpartition(offset, count)[:count], nearest)]
        columns, footprint = take_rows(self.columns, rows), self.footprint
        if footprint and len(rows):
            inside = footprint(columns["ra"], columns["dec"]) > 0
            footprint = footprint if inside.mean() >= _LEAST_IN_FOOTPRINT else None
        if "id" in columns:
            unnamed = np.flatnonzero(columns["id"] == "")
            places = columns["ra"][unnamed], columns["dec"][unnamed]
            columns["id"][unnamed] = position_names(*places, 6)
        setting |= {"cz_km_s": cz_km_s, "cosmology": cosmology, "footprint": footprint}
        return Field(columns, ra=ra, dec=dec, **setting)


def _ranges(cones: list[Cone]) -> np.ndarray:
    """Sorted index ranges that hold the cones, their galaxies' spectra, and little more."""
    found = [np.empty(0, np.int64)]
    for ra, dec, radius_arcmin in cones:
        radius = min(radius_arcmin / 60 + repeats.MATCH_ARCSEC / 3600, 179.9)
        found.append(hpgeom.query_circle(2**_READ_ORDER, ra, dec, radius, inclusive=True))
    return pixels.index_ranges(np.unique(np.concatenate(found)), _READ_ORDER)


def _others(spectra: Columns, galaxies: Columns) -> Columns:
    """The spectra that are not of these galaxies. They are named only when a fit takes them."""
    spectra = repeats.best_spectra(spectra)
    places = spectra["ra"], spectra["dec"], galaxies["ra"], galaxies["dec"]
    unmatched = geometry.nearest_within(*places, repeats.MATCH_ARCSEC / 60) < 0
    spectra = take_rows(spectra, unmatched)
    return spectra | {"id": np.full(len(spectra["ra"]), "", object)}
