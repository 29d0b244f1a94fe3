"""Footprints and depth maps, whatever file they came from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from astroclust.sky import pixels

__all__ = ["SkyMap"]


@dataclass(frozen=True, eq=False)
class SkyMap:
    """A value on part of the sky: a footprint's covered share, or a depth in magnitudes."""

    #: Sorted, half-open ranges of the nested HEALPix index of `pixels.INDEX_ORDER`, shape (n, 2).
    ranges: np.ndarray
    #: The value in each range, shape (n,).
    levels: np.ndarray

    @classmethod
    def from_pixels(cls, nested: np.ndarray, order: int, levels: np.ndarray) -> "SkyMap":
        """A map from distinct pixels of one order. Runs of one value are joined."""
        by_pixel = np.argsort(nested, kind="stable")
        nested, levels = nested[by_pixel].astype(np.int64), levels[by_pixel].astype(np.float32)
        first = np.ones(len(nested), bool)
        first[1:] = (np.diff(nested) > 1) | (np.diff(levels) != 0)
        ranges = np.column_stack([nested[first], nested[np.roll(first, -1)] + 1])
        return cls(ranges << 2 * (pixels.INDEX_ORDER - order), levels[first])

    @property
    def area_deg2(self) -> float:
        """The area on which the map has a value."""
        count = np.diff(self.ranges).sum(dtype=float)
        return float(count * pixels.area_arcmin2(pixels.INDEX_ORDER) / 3600)

    def at(self, ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
        """The value at each position, given in degrees; NaN off the map."""
        edge = np.searchsorted(self.ranges.ravel(), pixels.pixel_of(ra, dec), side="right")
        return np.where(edge % 2 == 1, np.append(self.levels, np.nan)[edge // 2], np.nan)

    def contains(self, ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
        """Whether the map has a value at each position."""
        return np.isfinite(self.at(ra, dec))

    def share(self, ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
        """A footprint's covered share at each position, which is 0 off the map."""
        return np.nan_to_num(self.at(ra, dec))

    def where(self, kept: np.ndarray) -> "SkyMap":
        """The map in some of its ranges."""
        return SkyMap(self.ranges[kept], self.levels[kept])

    def complement(self) -> "SkyMap":
        """The footprint that this one, of shares from 0 to 1, leaves of the whole sky."""
        edges = np.r_[0, self.ranges.ravel(), 12 * 4**pixels.INDEX_ORDER]
        levels = np.ones(len(edges) - 1, np.float32)
        levels[1::2] -= self.levels
        whole = SkyMap(np.column_stack([edges[:-1], edges[1:]]), levels)
        return whole.where((np.diff(edges) > 0) & (levels > 0))

    def within(self, start: int, end: int) -> "SkyMap":
        """The part of the map in one range of the index."""
        first = np.searchsorted(self.ranges[:, 1], start, side="right")
        last = np.searchsorted(self.ranges[:, 0], end)
        return SkyMap(self.ranges[first:last].clip(start, end), self.levels[first:last])
