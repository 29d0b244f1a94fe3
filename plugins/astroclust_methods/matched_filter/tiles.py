"""The filter of one survey, applied to the positions of a tile."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from astroclust import Cosmology, Detections, Positions, Survey, Tile
from astroclust.method import Columns, Owns
from astroclust.sky import geometry

from . import percolation
from .background import LIMIT_QUANTILE, Background
from .finder import (
    Finder,
    Peaks,
)
from .galaxies import Galaxies, index_galaxies
from .output import PEAK_VALUES, as_tables, first_peaks
from .peaks import find_peaks
from .photometry import Photometry
from .profiles import FAINTEST_DMAG, RAMP_MAG
from .scan import unclaimed_positions
from .survey_colors import SurveyColors, colors_of
from .tables import (
    LIMIT_SHIFTS,
    Z_STEP,
    depth_limits,
    make_tables,
)

# All of these are our own choices.
# Positions scanned in one batch, which bounds the memory.
_PLACES_AT_ONCE = 250
# `search` looks this far in redshift past the depth of sound data.
_SEARCH_OVERSHOOT_Z = 0.05
# On less sky the clusters are most of the field, and a richness above it would mean nothing.
_LEAST_FIELD_ARCMIN2 = 360.0
# The local limit is measured on so many galaxies, round the nodes of a grid with this spacing.
_LIMIT_NEIGHBOURS = 100
_LIMIT_GRID_ARCMIN = 2.0
# Chance, and a cluster's own bright galaxies, move the local limit by up to this.
_LIMIT_NOISE_MAG = 0.15
# Past this a position says too little to pick one cluster, and the tile's margin ends.
_LARGEST_ERROR_ARCMIN = 4.0


@dataclass(frozen=True, eq=False)
class Filter:
    colors: SurveyColors
    background: Background
    z: np.ndarray
    blue_share: float

    @classmethod
    def for_survey(cls, survey: Survey, z_min: float, z_max: float, blue_share: float) -> "Filter":
        colors = colors_of(survey)
        if colors.flattening and not survey.trained_model:
            logging.getLogger("astroclust").warning(
                "The colours of %s vary over the sky by %.2f mag, so they are flattened and the "
                "redshifts' errors widened. `astroclust train` would fit the model to them.",
                survey.name,
                colors.flattening.spread_mag,
            )
        z = z_min + Z_STEP * np.arange(round((z_max - z_min) / Z_STEP) + 1)
        return cls(colors, colors.background(survey), z, blue_share)

    def index(self, tile: Tile) -> tuple[Galaxies, Photometry]:
        photometry = self.colors.photometry(tile.columns)
        faintest = self.colors.base.m_star(self.z).max() + FAINTEST_DMAG + RAMP_MAG
        return index_galaxies(
            tile, photometry, self.colors.photo_z(tile.columns), faintest
        ), photometry

    def finder(self, galaxies: Galaxies, cosmology: Cosmology, fold: int = -1) -> Finder:
        model = self.colors.model(fold)
        tables = make_tables(model, self.background, self.z, cosmology, self.blue_share)
        return Finder(galaxies, tables, model)

    def limit_shifts(
        self, tile: Tile, photometry: Photometry, east: np.ndarray, north: np.ndarray
    ) -> np.ndarray:
        """How much deeper than the survey the sky at each place is, as a table index."""
        usable = np.isfinite(photometry.mag)
        shift = np.zeros(len(east))
        if usable.sum() >= _LIMIT_NEIGHBOURS:
            nodes, node = np.unique(
                np.round((east + 1j * north) / _LIMIT_GRID_ARCMIN), return_inverse=True
            )
            tree = KDTree(np.column_stack(tile.offsets_arcmin)[usable], balanced_tree=False)
            at = np.column_stack([nodes.real, nodes.imag]) * _LIMIT_GRID_ARCMIN
            near = tree.query(at, _LIMIT_NEIGHBOURS, workers=tile.threads)[1]
            rank = round(LIMIT_QUANTILE * _LIMIT_NEIGHBOURS)
            shift = (
                np.partition(photometry.mag[usable][near], rank)[node, rank]
                - self.background.faint_mag
            )
            shift -= np.clip(shift, -_LIMIT_NOISE_MAG, _LIMIT_NOISE_MAG)
        return np.rint(np.interp(shift, LIMIT_SHIFTS, np.arange(len(LIMIT_SHIFTS)))).astype(
            np.int64
        )

    def detect(self, tile: Tile, positions: Positions) -> Detections:
        galaxies, photometry = self.index(tile)
        east, north = geometry.to_plane(positions.ra, positions.dec, tile.ra, tile.dec)
        error = np.minimum(positions.position_err_arcsec / 60, _LARGEST_ERROR_ARCMIN)
        shift = self.limit_shifts(tile, photometry, east, north)
        z_max, z_last = depth_limits(self.colors.base, self.background, shift)
        wanted = (self.z <= z_last[:, None]) & (len(galaxies.row) > 0)
        curves = np.empty(wanted.shape)

        def work(job: tuple[int, np.ndarray]) -> list[tuple[int, np.ndarray, Peaks]]:
            finder, found = self.finder(galaxies, tile.cosmology, job[0]), []
            for rows in np.array_split(job[1], -(-len(job[1]) // _PLACES_AT_ONCE)):
                places = unclaimed_positions(east[rows], north[rows], error[rows], shift[rows])
                curves[rows], peaks = find_peaks(finder, places, wanted[rows])
                found += [(rank, rows, each) for rank, each in enumerate(peaks, 1)]
            return found

        folds = self.colors.fold_at(positions.ra, positions.dec)
        # Each thread takes a strip of the tile, so that few galaxies are worked out twice.
        order = np.argsort(east, kind="stable")
        jobs = [
            (fold, rows)
            for fold in np.unique(folds).tolist()
            for rows in np.array_split(order[folds[order] == fold], tile.threads)
            if len(rows)
        ]
        with ThreadPoolExecutor(tile.threads) as pool:
            found = [each for part in pool.map(work, jobs) for each in part]
        peaks, members = as_tables(tile, galaxies, found)
        self._withhold_richness(peaks)
        values = first_peaks(peaks, len(east))
        values["z_max"] = np.minimum(z_max, self.z[-1])
        return Detections(
            values,
            members,
            peaks={name: peaks[name] for name in ("position", "peak", *PEAK_VALUES)},
            curves=(self.z, np.where(wanted, curves, np.nan)),
        )

    def search(
        self, tile: Tile, owns: Owns, least_log_odds: float, least_richness: float
    ) -> tuple[Positions, Detections] | None:
        galaxies, photometry = self.index(tile)
        finder = self.finder(galaxies, tile.cosmology)
        galaxy, z = percolation.seeds(finder)
        if not len(galaxy):
            return None
        shift = self.limit_shifts(tile, photometry, galaxies.east[galaxy], galaxies.north[galaxy])
        # With no source to point the way, a few galaxies past the limit make no cluster.
        z_last = depth_limits(self.colors.base, self.background, shift)[0] + _SEARCH_OVERSHOOT_Z
        waiting = {"galaxy": galaxy, "z": z, "shift": shift, "z_last": z_last}
        waiting = {name: values[z <= z_last] for name, values in waiting.items()}
        found, count = [], 0
        for taken in percolation.percolate(finder, waiting, least_log_odds):
            taken.values["score"] = taken.values["log_odds"]
            found.append((1, count + taken.values["place"], taken))
            count += len(taken.values["place"])
        if not found:
            return None
        peaks, members = as_tables(tile, galaxies, found)
        kept = (peaks["richness"] >= least_richness) & owns(peaks["ra"], peaks["dec"])
        if not kept.any():
            return None
        self._withhold_richness(peaks)
        members = {name: values[kept[members["position"]]] for name, values in members.items()}
        members["position"] = (np.cumsum(kept) - 1)[members["position"]]
        values = {name: peaks[name][kept] for name in (*PEAK_VALUES, "masked_fraction")}
        z_max = depth_limits(self.colors.base, self.background, peaks["shift"][kept])[0]
        positions = Positions(peaks["ra"][kept], peaks["dec"][kept], np.full(kept.sum(), np.nan))
        return positions, Detections(values | {"z_max": np.minimum(z_max, self.z[-1])}, members)

    def _withhold_richness(self, peaks: Columns) -> None:
        if self.background.area_arcmin2 < _LEAST_FIELD_ARCMIN2:
            peaks["richness"][:] = peaks["richness_err"][:] = np.nan
