"""Nested HEALPix pixels, on plain arrays."""

import hpgeom
import numpy as np
from numpy.typing import ArrayLike

from astroclust.sky import geometry

__all__ = [
    "CELL_ORDER",
    "INDEX_ORDER",
    "TILE_ORDER",
    "area_arcmin2",
    "children",
    "coarsen",
    "in_ranges",
    "index_ranges",
    "pixel_of",
    "position_of",
    "ranges_near",
    "ranges_with_margin",
    "ring_numbers",
    "touches",
    "with_neighbours",
]

#: The order of the index stored with each galaxy; any coarser pixel is a range of it.
INDEX_ORDER = 29
#: Cells (14 arcmin) record roughly where a survey has galaxies.
CELL_ORDER = 8
#: Tiles (1.8 degrees) are what a run loads at a time.
TILE_ORDER = 5
#: A tile's margin is made of these pixels (1.7 arcmin).
_MARGIN_ORDER = 11


def pixel_of(ra: ArrayLike, dec: ArrayLike, order: int = INDEX_ORDER) -> np.ndarray:
    """The pixel that holds each position, given in degrees; -1 where that is unknown."""
    known = np.isfinite(np.add(ra, dec))
    ra, dec = np.where(known, ra, 0.0), np.where(known, np.clip(dec, -90, 90), 0.0)
    finest = np.where(known, hpgeom.angle_to_pixel(2**INDEX_ORDER, ra, dec), -1)
    return coarsen(finest, INDEX_ORDER, order)


def coarsen(pixels: np.ndarray, order: int, to_order: int) -> np.ndarray:
    """The pixel of the lower order that holds each pixel."""
    return pixels >> 2 * (order - to_order)


def children(pixels: ArrayLike, order: int, to_order: int) -> np.ndarray:
    """All the pixels of the higher order within these, as one flat array."""
    count = 4 ** (to_order - order)
    return (np.reshape(pixels, (-1, 1)).astype(np.int64) * count + np.arange(count)).ravel()


def position_of(
    pixels: ArrayLike, order: int, dx: ArrayLike = 0.5, dy: ArrayLike = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """A point in each pixel: the centre, or equal-area offsets dx and dy in [0, 1]."""
    if np.ndim(dx) or np.ndim(dy) or (dx, dy) != (0.5, 0.5):
        # The finest pixel there: the nested scheme interleaves the bits of the two offsets.
        depth = INDEX_ORDER - order
        x, y = (
            np.minimum(np.multiply(d, 2**depth), 2**depth - 1).astype(np.int64) for d in (dx, dy)
        )
        within = sum((x >> bit & 1 | (y >> bit & 1) << 1) << 2 * bit for bit in range(depth))
        pixels, order = (np.asarray(pixels, np.int64) << 2 * depth) + within, INDEX_ORDER
    ra, dec = hpgeom.pixel_to_angle(2**order, pixels)
    return ra, dec


def area_arcmin2(order: int) -> float:
    """The area of one pixel."""
    return 4 * np.pi * (60 * 180 / np.pi) ** 2 / (12 * 4**order)


def with_neighbours(pixels: ArrayLike, order: int) -> np.ndarray:
    """These pixels and all that touch them, sorted."""
    around = _neighbours(pixels, order)
    return np.union1d(pixels, around[around >= 0])


def touches(ra: np.ndarray, dec: np.ndarray, pixels: np.ndarray, order: int) -> np.ndarray:
    """Whether each position lies in one of the pixels, or in a pixel that touches one."""
    own = pixel_of(ra, dec, order)
    return np.isin(own, pixels) | np.isin(_neighbours(own, order), pixels).any(axis=1)


def _neighbours(pixels: ArrayLike, order: int) -> np.ndarray:
    # A few pixels have seven neighbours; the eighth comes back as -1.
    return hpgeom.neighbors(2**order, np.ravel(pixels).astype(np.int64))


def index_ranges(pixels: np.ndarray, order: int) -> np.ndarray:
    """The half-open ranges of the stored index that sorted pixels cover, shape (n, 2)."""
    if not len(pixels):
        return np.empty((0, 2), np.int64)
    breaks = np.diff(pixels) > 1
    ranges = np.column_stack([pixels[np.r_[True, breaks]], pixels[np.r_[breaks, True]] + 1])
    return ranges << 2 * (INDEX_ORDER - order)


def in_ranges(index: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Whether each value of the stored index lies in one of the sorted ranges."""
    return np.searchsorted(ranges.ravel(), index, side="right") % 2 == 1


def ring_numbers(pixels: np.ndarray, order: int) -> np.ndarray:
    """What nested pixels are called in the ring scheme."""
    return hpgeom.nest_to_ring(2**order, pixels)


def ranges_with_margin(pixel: int, order: int, margin_arcmin: float) -> np.ndarray:
    """Index ranges that hold a pixel and all the sky within the margin of it."""
    # Pixels are compared by their centres, so the reach allows for their size.
    reach = margin_arcmin + 2.2 * area_arcmin2(_MARGIN_ORDER) ** 0.5
    coarse = max(order, CELL_ORDER)
    around = own = children(pixel, order, coarse)
    for _ in range(int(np.ceil(margin_arcmin / _least_width_arcmin(coarse)))):
        around = with_neighbours(around, coarse)
    around = children(np.setdiff1d(around, own), coarse, _MARGIN_ORDER)
    inside = children(pixel, order, _MARGIN_ORDER)
    near = geometry.nearest_within(
        *position_of(around, _MARGIN_ORDER), *position_of(inside, _MARGIN_ORDER), reach
    )
    return index_ranges(np.sort(np.r_[inside, around[near >= 0]]), _MARGIN_ORDER)


def ranges_near(ra: np.ndarray, dec: np.ndarray, radius_arcmin: float) -> np.ndarray:
    """Index ranges that hold all the sky within the radius of any of the positions."""
    order = int(np.clip(np.log2(_least_width_arcmin(0) / radius_arcmin), 0, INDEX_ORDER))
    return index_ranges(with_neighbours(np.unique(pixel_of(ra, dec, order)), order), order)


def _least_width_arcmin(order: int) -> float:
    return 0.65 * area_arcmin2(order) ** 0.5
