"""A fair sample of a survey's sky, from which methods learn what the field looks like."""

from collections.abc import Callable

import numpy as np

from astroclust.columns import Columns, ReadColumns, concatenate, take_rows
from astroclust.field import Positions, Tile
from astroclust.sky import geometry, pixels
from astroclust.survey import Patch, Sample

# A patch is a HEALPix pixel of order 7 (27 arcmin across) where a cell holds more galaxies than the
# first of these, and of order 5 where it holds fewer than the second: nearby clusters are wide.
_GALAXIES_A_CELL = (1200, 300)
# Its margin at order 7, in arcmin.
_MARGIN_ARCMIN = 3.0
# A sample ends at this many galaxies, or this many patches.
_MOST_GALAXIES = 60_000
_MOST_PATCHES = 150
# The sample keeps this far from candidates, unless they take a negligible share of the sky or
# would leave too small a share of it, or too small an area.
_AVOIDED_ARCMIN = 3.0
_NEGLIGIBLE_SHARE = 0.08
_LEAST_CLEAR_SHARE = 0.3
_LEAST_CLEAR_ARCMIN2 = 360.0
# It then keeps only this far from them, where the cores are, if so many galaxies remain.
_CORE_ARCMIN = 1.2
_LEAST_CLEAR_GALAXIES = 40
# An area is measured on the centres of pixels of this order (26 arcsec).
_GRID_ORDER = 13
_POINT_ARCMIN2 = pixels.area_arcmin2(_GRID_ORDER)
# So many of those are kept to stand for the sample's sky.
_MOST_POINTS = 4000


def candidates_matter(candidates: Positions | None, cells: np.ndarray) -> bool:
    """Whether the candidates' surroundings could be more than a negligible share of the sky."""
    # The cells may be as little as a tenth covered.
    reached = len(candidates or ()) * np.pi * _AVOIDED_ARCMIN**2 * 10
    return reached >= _NEGLIGIBLE_SHARE * len(cells) * pixels.area_arcmin2(pixels.CELL_ORDER)


def draw_sample(
    cells: np.ndarray,
    n_galaxies: int,
    load: Callable[[int, int, float], Tile],
    avoid: Positions | None = None,
) -> Sample:
    """The galaxies of patches picked at random, and the area that they cover.

    The sky near `avoid` is left out where it is so large a share that its clusters would pass for
    the field, unless too little would be left. `load` takes a pixel, its order and a margin.
    """
    coarser = sum(n_galaxies < most * len(cells) for most in _GALAXIES_A_CELL)
    order, patches, grids = 7 - coarser, [], []
    every = np.unique(pixels.coarsen(cells, pixels.CELL_ORDER, order))
    for pixel in np.random.default_rng(0).permutation(every)[:_MOST_PATCHES]:
        tile = load(pixel, order, _MARGIN_ARCMIN * 2**coarser)
        own = pixels.pixel_of(tile.columns["ra"], tile.columns["dec"], order) == pixel
        patches.append(Patch(tile, own))
        mine = cells[pixels.coarsen(cells, pixels.CELL_ORDER, order) == pixel]
        grids.append(_covered_points(tile, mine, pixels.CELL_ORDER, _GRID_ORDER))
        if sum(patch.own.sum() for patch in patches) >= _MOST_GALAXIES:
            break
    galaxies = concatenate([take_rows(patch.tile.columns, patch.own) for patch in patches])
    whole_area = sum(len(grid["ra"]) for grid in grids) * _POINT_ARCMIN2
    if avoid and (radius := _clearance(galaxies, concatenate(grids), avoid)):
        galaxies = take_rows(galaxies, _is_clear(galaxies, avoid, radius))
        grids = [take_rows(grid, _is_clear(grid, avoid, radius)) for grid in grids]
    n_points = sum(len(grid["ra"]) for grid in grids)
    stride = max(1, -(-n_points // _MOST_POINTS))
    points = [_points(patch.tile, grid, stride) for patch, grid in zip(patches, grids, strict=True)]
    return Sample(
        galaxies, n_points * _POINT_ARCMIN2, concatenate(points), tuple(patches), whole_area
    )


def covered_area_arcmin2(tile: Tile, pixel: int, order: int) -> float:
    """The covered area of one pixel of a tile."""
    count = len(_covered_points(tile, np.array([pixel]), order, order + 6)["ra"])
    return count * pixels.area_arcmin2(order + 6)


def _clearance(galaxies: Columns, grid: Columns, avoid: Positions) -> float:
    """How far the sample keeps from the candidates, in arcmin."""
    clear = _is_clear(grid, avoid, _AVOIDED_ARCMIN)
    if not len(clear) or clear.mean() > 1 - _NEGLIGIBLE_SHARE:
        return 0.0
    if clear.mean() > _LEAST_CLEAR_SHARE and clear.sum() * _POINT_ARCMIN2 > _LEAST_CLEAR_ARCMIN2:
        return _AVOIDED_ARCMIN
    outside = _is_clear(galaxies, avoid, _CORE_ARCMIN)
    is_enough = outside.sum() >= _LEAST_CLEAR_GALAXIES and outside.mean() > _LEAST_CLEAR_SHARE
    return _CORE_ARCMIN if is_enough else 0.0


def _is_clear(places: ReadColumns, avoid: Positions, radius_arcmin: float) -> np.ndarray:
    ra, dec = places["ra"], places["dec"]
    return geometry.nearest_within(ra, dec, avoid.ra, avoid.dec, radius_arcmin) < 0


def _covered_points(tile: Tile, parents: np.ndarray, order: int, fine: int) -> Columns:
    children = np.concatenate([pixels.children(pixel, order, fine) for pixel in parents])
    ra, dec = pixels.position_of(children, fine)
    covered = tile.coverage.contains(*geometry.to_plane(ra, dec, tile.ra, tile.dec))
    return {"ra": ra[covered], "dec": dec[covered]}


def _points(tile: Tile, grid: Columns, stride: int) -> Columns:
    points = take_rows(grid, slice(None, None, stride))
    offsets = geometry.to_plane(points["ra"], points["dec"], tile.ra, tile.dec)
    return points | {"depth_mag": tile.mapped_depth_mag(*offsets)}
