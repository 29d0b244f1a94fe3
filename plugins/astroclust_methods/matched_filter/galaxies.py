"""A tile's galaxies and its coverage, indexed for the kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from astroclust import Tile

from .background import MAGS
from .photometry import Photometry

#: The side of the cells by which galaxies are indexed (our own choice).
CELL_ARCMIN = 3.0
#: Within a cell, galaxies are in the order of their magnitudes, rounded down to this.
SORTING_MAG = 2.0**-10


class Cells(NamedTuple):
    """Galaxies sorted by cell of the tile's plane, and within a cell from bright to faint."""

    east: np.ndarray
    north: np.ndarray
    mag: np.ndarray
    #: Cell (i, j) holds the galaxies from start[i * n_north + j] to the next start.
    start: np.ndarray
    n_north: int
    west: float
    south: float


class CoverMap(NamedTuple):
    """A `Coverage` as the kernels read it."""

    covered: np.ndarray
    west_arcmin: float
    south_arcmin: float
    cell_arcmin: float


@dataclass(frozen=True, eq=False)
class Galaxies:
    """The galaxies that the filter can use, numbered in the order of `cells`."""

    cells: Cells
    #: Where each stands in the tile.
    row: np.ndarray
    #: These three are in the tile's order, since most of a tile is never looked at.
    photometry: Photometry
    z_phot: np.ndarray
    z_phot_err: np.ndarray
    covered: CoverMap
    #: The covered sky, less the gaps that are likely to be holes.
    unbroken: CoverMap

    @property
    def east(self) -> np.ndarray:
        return self.cells.east

    @property
    def north(self) -> np.ndarray:
        return self.cells.north

    @property
    def mag(self) -> np.ndarray:
        return self.cells.mag


def index_galaxies(
    tile: Tile, photometry: Photometry, photo_z: tuple[np.ndarray, np.ndarray], faintest_mag: float
) -> Galaxies:
    mag = photometry.mag
    rows = np.flatnonzero((mag > MAGS[0]) & (mag < min(faintest_mag, MAGS[-1] - 1)))
    east, north = tile.offsets_arcmin
    # Cells are laid from the tile's centre, so that the order does not depend on the margin.
    i, j = (np.floor(offsets[rows] / CELL_ARCMIN).astype(np.int64) for offsets in (east, north))
    west, south = i.min(initial=0), j.min(initial=0)
    n_east, n_north = i.max(initial=0) - west + 1, j.max(initial=0) - south + 1
    cell = (i - west) * n_north + (j - south)
    # To sort one integer that holds all three keys is several times quicker than an argsort.
    keys = (cell << 15 | (mag[rows] / SORTING_MAG).astype(np.int64)) << 28 | rows
    rows = np.sort(keys) & (2**28 - 1)
    start = np.append(0, np.cumsum(np.bincount(cell, minlength=n_east * n_north)))
    corner = float(west * CELL_ARCMIN), float(south * CELL_ARCMIN)
    coverage = tile.coverage
    placing = map(float, (coverage.west_arcmin, coverage.south_arcmin, coverage.cell_arcmin))
    covered = CoverMap(np.ascontiguousarray(coverage.covered), *placing)
    return Galaxies(
        cells=Cells(east[rows], north[rows], mag[rows], start, int(n_north), *corner),
        row=rows,
        photometry=photometry,
        z_phot=photo_z[0],
        z_phot_err=photo_z[1],
        covered=covered,
        unbroken=covered._replace(covered=np.ascontiguousarray(coverage.unbroken)),
    )
