"""A fair sample of a survey's sky, from which methods learn what the field looks like."""

from collections.abc import Callable

import numpy as np

from astroclust.columns import Columns, ReadColumns, concatenate, take_rows
from astroclust.field import Positions, Tile
from astroclust.sky import geometry, pixels
from astroclust.survey import CrowdedPatch, Sample

# The figures below are our own choices.
#: The HEALPix order of a patch (27 arcmin across), and the margin in which its edge is judged.
PATCH_ORDER = 7
PATCH_MARGIN_ARCMIN = 3.0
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
# With less than this share of the sky clear, the clusters' outskirts still weigh on the field.
_CROWDED_CLEAR_SHARE = 0.6
# An area is measured on the centres of pixels this many orders finer.
_GRID_ORDERS = 6
_POINT_ARCMIN2 = pixels.area_arcmin2(PATCH_ORDER + _GRID_ORDERS)
# So many of those are kept to stand for the sample's sky.
_MOST_POINTS = 4000


def candidates_matter(candidates: Positions | None, cells: np.ndarray) -> bool:
    """Whether the candidates' surroundings could be more than a negligible share of the sky."""
    # The cells may be as little as a tenth covered.
    reached = len(candidates or ()) * np.pi * _AVOIDED_ARCMIN**2 * 10
    return reached >= _NEGLIGIBLE_SHARE * len(cells) * pixels.area_arcmin2(pixels.CELL_ORDER)


def draw_sample(
    cells: np.ndarray, load_patch: Callable[[int], Tile], avoid: Positions | None = None
) -> Sample:
    """The galaxies of patches picked at random, and the area that they cover.

    The sky near `avoid` is left out where it is so large a share that its clusters would pass for
    the field, unless too little would be left.
    """
    patches = np.unique(pixels.coarsen(cells, pixels.CELL_ORDER, PATCH_ORDER))
    tiles, rows, grids = [], [], []
    for patch in np.random.default_rng(0).permutation(patches)[:_MOST_PATCHES]:
        tile = load_patch(patch)
        own = pixels.pixel_of(tile.columns["ra"], tile.columns["dec"], PATCH_ORDER) == patch
        tiles.append(tile)
        rows.append(np.flatnonzero(own))
        grids.append(_covered_points(tile, patch, PATCH_ORDER))
        if sum(map(len, rows)) >= _MOST_GALAXIES:
            break
    radius, crowded = _clearance(tiles, rows, grids, avoid) if avoid else (0.0, False)
    set_aside = None
    if avoid and radius:
        kept = [r[_is_clear(t.columns, avoid, radius)[r]] for t, r in zip(tiles, rows, strict=True)]
        set_aside = _galaxies(tiles, list(map(np.setdiff1d, rows, kept)))
        rows, grids = kept, [take_rows(grid, _is_clear(grid, avoid, radius)) for grid in grids]
    stride = max(1, -(-sum(len(grid["ra"]) for grid in grids) // _MOST_POINTS))
    return Sample(
        _galaxies(tiles, rows),
        sum(len(grid["ra"]) for grid in grids) * _POINT_ARCMIN2,
        points=concatenate([_points(t, g, stride) for t, g in zip(tiles, grids, strict=True)]),
        crowded=_crowded_patches(tiles, rows, avoid) if avoid and crowded else (),
        set_aside=set_aside,
    )


def covered_area_arcmin2(tile: Tile, pixel: int, order: int) -> float:
    """The covered area of one pixel of a tile."""
    count = len(_covered_points(tile, pixel, order)["ra"])
    return count * pixels.area_arcmin2(order + _GRID_ORDERS)


def _galaxies(tiles: list[Tile], rows: list[np.ndarray]) -> Columns:
    return concatenate([take_rows(t.columns, r) for t, r in zip(tiles, rows, strict=True)])


def _clearance(
    tiles: list[Tile], rows: list[np.ndarray], grids: list[Columns], avoid: Positions
) -> tuple[float, bool]:
    """How far the sample keeps from the candidates, in arcmin, and whether it is still crowded."""
    clear = _is_clear(concatenate(grids), avoid, _AVOIDED_ARCMIN)
    if not len(clear) or clear.mean() > 1 - _NEGLIGIBLE_SHARE:
        return 0.0, False
    if clear.mean() > _LEAST_CLEAR_SHARE and clear.sum() * _POINT_ARCMIN2 > _LEAST_CLEAR_ARCMIN2:
        return _AVOIDED_ARCMIN, bool(clear.mean() < _CROWDED_CLEAR_SHARE)
    outside = _is_clear(_galaxies(tiles, rows), avoid, _CORE_ARCMIN)
    is_enough = outside.sum() >= _LEAST_CLEAR_GALAXIES and outside.mean() > _LEAST_CLEAR_SHARE
    return _CORE_ARCMIN if is_enough else 0.0, True


def _is_clear(places: ReadColumns, avoid: Positions, radius_arcmin: float) -> np.ndarray:
    ra, dec = places["ra"], places["dec"]
    return geometry.nearest_within(ra, dec, avoid.ra, avoid.dec, radius_arcmin) < 0


def _covered_points(tile: Tile, pixel: int, order: int) -> Columns:
    fine = order + _GRID_ORDERS
    ra, dec = pixels.position_of(pixels.children(pixel, order, fine), fine)
    covered = tile.coverage.contains(*geometry.to_plane(ra, dec, tile.ra, tile.dec))
    return {"ra": ra[covered], "dec": dec[covered]}


def _points(tile: Tile, grid: Columns, stride: int) -> Columns:
    points = take_rows(grid, slice(None, None, stride))
    offsets = geometry.to_plane(points["ra"], points["dec"], tile.ra, tile.dec)
    return points | {"depth_mag": tile.mapped_depth_mag(*offsets)}


def _crowded_patches(
    tiles: list[Tile], rows: list[np.ndarray], candidates: Positions
) -> tuple[CrowdedPatch, ...]:
    patches, start = [], 0
    for tile, own in zip(tiles, rows, strict=True):
        galaxies = tile.columns["ra"], tile.columns["dec"]
        near = geometry.nearest_within(candidates.ra, candidates.dec, *galaxies, _AVOIDED_ARCMIN)
        if len(own) and np.any(near >= 0):
            in_sample = np.full(len(tile), -1)
            in_sample[own] = start + np.arange(len(own))
            patches.append(CrowdedPatch(tile, candidates[near >= 0], in_sample))
        start += len(own)
    return tuple(patches)
