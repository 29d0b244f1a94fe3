"""The filter of one survey, applied to the positions of a tile."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from astroclust import Cosmology, Detections, Positions, Survey, Tile
from astroclust.colors import REDSHIFTS, ColorModel
from astroclust.method import Owns
from astroclust.sky import geometry, pixels
from astroclust.survey import Sample

from . import percolation
from .background import Background
from .cut_outs import Detect, field_error, without_members
from .finder import (
    PEAK_HALF_WIDTH,
    Finder,
    Peaks,
)
from .galaxies import Galaxies, index_galaxies
from .local_fields import LocalFields, fit_local_fields
from .neighbours import unclaimed_positions
from .odds import POOL_SIZE
from .output import PEAK_VALUES, as_tables, evenly_spaced, first_peaks
from .peaks import find_peaks
from .photometry import Photometry
from .profiles import FAINTEST_DMAG, RAMP_MAG
from .survey_colors import SurveyColors
from .tables import (
    LIMIT_SHIFTS,
    Tables,
    depth_limits,
    make_tables,
    scanned_redshifts,
)

# All of these are our own choices.
# The most positions in one batch, which bounds the memory.
_PLACES_AT_ONCE = 1000
# About so much sky, in arcmin², is read for one position.
_PLACE_ARCMIN2 = 80.0
# `search` looks this far in redshift past the depth of sound data.
_SEARCH_OVERSHOOT_Z = 0.05
# The scan reaches sky that is this much deeper, in magnitudes, than any that the sample showed.
_UNSAMPLED_DEPTH_MAG = 0.5
# Raise this whenever the local fields' fit changes, so that those kept in catalogs are made afresh.
_FIT_VERSION = 2
# Past this a position says too little to pick one cluster, and the tile's margin ends.
_LARGEST_ERROR_ARCMIN = 4.0


@dataclass(frozen=True, eq=False)
class Filter:
    colors: SurveyColors
    fields: LocalFields
    z: np.ndarray
    blue_share: float

    @classmethod
    def for_colors(
        cls, survey: Survey, colors: SurveyColors, z_min: float, z_max: float, blue_share: float
    ) -> "Filter":
        """The filter of a survey under a colour model."""
        z = scanned_redshifts(z_min, z_max)
        return cls.for_fields(colors, _local_fields(survey, colors, blue_share), z, blue_share)

    @classmethod
    def for_fields(
        cls, colors: SurveyColors, fields: LocalFields, z: np.ndarray, blue_share: float
    ) -> "Filter":
        """The filter at those of the redshifts that the survey's depth can reach."""
        deepest = np.searchsorted(LIMIT_SHIFTS, [_UNSAMPLED_DEPTH_MAG])
        reach = max(depth_limits(colors.base, each, deepest)[1][0] for each in fields.backgrounds)
        return cls(colors, fields, z[z <= max(reach, z[0] + PEAK_HALF_WIDTH)], blue_share)

    def index(self, tile: Tile) -> tuple[Galaxies, Photometry]:
        photometry = self.colors.photometry(tile.columns)
        faintest = self.colors.base.m_star(self.z).max() + FAINTEST_DMAG + RAMP_MAG
        return index_galaxies(
            tile, photometry, self.colors.photo_z(tile.columns), faintest
        ), photometry

    def finder(
        self, galaxies: Galaxies, cosmology: Cosmology, fold: int = -1, part: int = 0
    ) -> Finder:
        error = field_error(self.fields.backgrounds[part].area_arcmin2)
        return Finder(galaxies, *_tables_and_model(self, cosmology, fold, part), error)

    def depth_limits(self, part: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """At each place, the last redshift with sound data and the last with any: shape (2, n)."""
        each = [depth_limits(self.colors.base, field, shift) for field in self.fields.backgrounds]
        return np.array(each)[part, :, np.arange(len(part))].T

    def detect(self, tile: Tile, positions: Positions) -> Detections:
        galaxies, photometry = self.index(tile)
        east, north = geometry.to_plane(positions.ra, positions.dec, tile.ra, tile.dec)
        error = np.minimum(positions.position_err_arcsec / 60, _LARGEST_ERROR_ARCMIN)
        part, shift = self.fields.locate(tile, photometry.mag, east, north)
        z_max, z_last = self.depth_limits(part, shift)
        wanted = (self.z <= z_last[:, None]) & (len(galaxies.row) > 0)
        curves = np.empty(wanted.shape, np.float32)

        def work(job: tuple[int, int, np.ndarray]) -> list[tuple[int, np.ndarray, Peaks]]:
            finder, found = self.finder(galaxies, tile.cosmology, *job[:2]), []
            for rows in _batches(finder, job[2], len(east)):
                places = unclaimed_positions(east[rows], north[rows], error[rows], shift[rows])
                curves[rows], peaks = find_peaks(finder, places, wanted[rows])
                found += [(rank, rows, each) for rank, each in enumerate(peaks, 1)]
            return found

        folds = self.colors.fold_at(positions.ra, positions.dec)
        # Places that lie together are taken together, so that few galaxies are worked out twice.
        order = np.argsort(pixels.pixel_of(positions.ra, positions.dec), kind="stable")
        jobs = [
            (fold, each, rows)
            for fold, each in np.unique(np.column_stack([folds, part]), axis=0).tolist()
            for rows in np.array_split(
                order[((folds == fold) & (part == each))[order]], tile.threads
            )
            if len(rows)
        ]
        with ThreadPoolExecutor(tile.threads) as pool:
            found = [each for done in pool.map(work, jobs) for each in done]
        peaks, members = as_tables(tile, galaxies, found)
        values = first_peaks(peaks, len(east))
        values["z_max"] = np.minimum(z_max, self.z[-1])
        return Detections(
            values,
            members,
            peaks={name: peaks[name] for name in ("position", "peak", *PEAK_VALUES)},
            curves=evenly_spaced(self.z, np.where(wanted, curves, np.nan)),
        )

    def search(
        self, tile: Tile, owns: Owns, least_log_odds: float, least_richness: float
    ) -> tuple[Positions, Detections] | None:
        galaxies, photometry = self.index(tile)
        part, shift = self.fields.locate(tile, photometry.mag, galaxies.east, galaxies.north)
        z_max = self.depth_limits(part, shift)[0]
        found, count, free = [], 0, np.ones(len(part))
        for each in np.unique(part).tolist():
            finder = self.finder(galaxies, tile.cosmology, part=each)
            # A galaxy that a cluster has taken stays taken across the border of two depths.
            finder.free[:] = free
            galaxy, z = percolation.seeds(finder, part == each)
            # With no source to point the way, a few galaxies past the limit make no cluster.
            z_last = z_max[galaxy] + _SEARCH_OVERSHOOT_Z
            waiting = {"galaxy": galaxy, "z": z, "shift": shift[galaxy], "z_last": z_last}
            waiting = {k: v[z <= z_last] for k, v in waiting.items()}
            for taken in percolation.percolate(finder, waiting, least_log_odds):
                taken.values["score"] = taken.values["log_odds"]
                found.append((1, count + taken.values["place"], taken))
                count += len(taken.values["place"])
            free = finder.free
        if not found:
            return None
        peaks, members = as_tables(tile, galaxies, found)
        kept = (peaks["richness"] >= least_richness) & owns(peaks["ra"], peaks["dec"])
        if not kept.any():
            return None
        members = {name: values[kept[members["position"]]] for name, values in members.items()}
        members["position"] = (np.cumsum(kept) - 1)[members["position"]]
        values = {name: peaks[name][kept] for name in (*PEAK_VALUES, "masked_fraction")}
        z_max = z_max[peaks["seed"][kept]]
        positions = Positions(peaks["ra"][kept], peaks["dec"][kept], np.full(kept.sum(), np.nan))
        return positions, Detections(values | {"z_max": np.minimum(z_max, self.z[-1])}, members)


@lru_cache(maxsize=16)
def _tables_and_model(
    fitted: Filter, cosmology: Cosmology, fold: int, part: int
) -> tuple[Tables, ColorModel]:
    """They are the same in every tile."""
    model, background = fitted.colors.model(fold), fitted.fields.backgrounds[part]
    return make_tables(model, background, fitted.z, cosmology, fitted.blue_share), model


def _batches(finder: Finder, rows: np.ndarray, n_in_tile: int) -> Iterator[np.ndarray]:
    """Batches of places whose odds fit in the pool, since each place is scanned many times."""
    sky, m_star = finder.galaxies.covered, np.maximum.accumulate(finder.tables.m_star)
    first = np.searchsorted(m_star + FAINTEST_DMAG, finder.galaxies.mag[::100])
    share = min(_PLACE_ARCMIN2 / (sky.covered.sum() * sky.cell_arcmin**2 + 1), 1.7 / n_in_tile)
    odds_a_place = 100 * np.sum(len(m_star) - first) * share
    size = np.clip(POOL_SIZE / (odds_a_place + 1), 1, _PLACES_AT_ONCE)
    for batch in np.array_split(rows, int(np.ceil(len(rows) / size))):
        if finder.pool.used + odds_a_place * len(batch) > POOL_SIZE:
            finder.pool.clear()
        yield batch


def _local_fields(survey: Survey, colors: SurveyColors, blue_share: float) -> LocalFields:
    """The survey's fields under this model, fitted once and then kept."""
    key = f"local fields {_FIT_VERSION} {colors.field_key()} {blue_share} {survey.sample_key}"
    if key in survey.cache:
        return LocalFields.from_json(survey.cache[key])
    whole = survey.sample()

    def background(part: Sample) -> Background:
        of_part = survey if part is whole else replace(survey, sample=lambda: part, cache={})
        return colors.background(of_part)

    def fields(sample: Sample) -> LocalFields:
        return fit_local_fields(sample, colors.photometry(sample.columns).mag, background)

    def detector(sample: Sample) -> Detect:
        z = scanned_redshifts(0.05, REDSHIFTS[-1])
        return Filter.for_fields(colors, fields(sample), z, blue_share).detect

    cleared = without_members(whole, colors.photometry(whole.columns).mag, detector)
    survey.cache[key] = fields(cleared).to_json()
    return LocalFields.from_json(survey.cache[key])
