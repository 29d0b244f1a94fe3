"""A stored image on the plane of a sky panel: north up, and east to the left."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image
from sqlite_utils import Database

from astroclust.catalog.images import ImageTile, tiles_in
from astroclust.ingest.images import TILE_PIXELS, decoded, pixels_at
from astroclust.sky import geometry

#: The WCS is worked out exactly on a mesh of this many cells a side, and interpolated within them.
CELLS = 16
#: Neighbouring sheets share a large image's tiles, of up to 9 MB each. Our own choice.
_TILES_KEPT = 12


def resampled(
    catalog: Database,
    image: Mapping[str, Any],
    center: tuple[float, float],
    half_width_arcmin: float,
    side: int,
) -> tuple[Image.Image, Image.Image] | None:
    """The image's values and weights, `side` pixels square, or None if it lies elsewhere.

    The weight is 255 where the image is known, and 0 where it is not; a map's values are 0 there.
    `side` is a multiple of `CELLS`.
    """
    boxes, corners = _mesh(image, center, half_width_arcmin, side)
    if not len(boxes):
        return None
    # Finer pixels are averaged first. A map's are made no finer than the panel's, since sampling
    # would miss most of its photons.
    doublings = np.log2(2 * half_width_arcmin * 60 / side / image["pixel_arcsec"])
    is_optical = image["kind"] == "optical"
    factor = int(np.clip(2 ** (np.floor if is_optical else np.ceil)(doublings), 1, TILE_PIXELS))
    low = (np.floor(corners.min(axis=(0, 1)) / factor) - 1).clip(0)
    high = np.minimum(corners.max(axis=(0, 1)) + factor, (image["width"], image["height"]))
    (left, bottom), (right, top) = (factor * low).astype(int), np.ceil(high).astype(int)
    size = -((left - right) // factor), -((bottom - top) // factor)
    values, weights = Image.new("RGB" if is_optical else "F", size), Image.new("L", size)
    for tile in tiles_in(catalog, image["id"], (int(left), int(bottom), int(right), int(top))):
        pixels, known = _reduced(tile, image["kind"], factor)
        at = (tile.x - left) // factor, (tile.y - bottom) // factor
        values.paste(pixels, at)
        weights.paste(known, at)
    quads = (corners / factor - low).reshape(len(boxes), 8)
    mesh = list(zip(boxes.tolist(), quads.tolist(), strict=True))
    smooth, nearest = Image.Resampling.BILINEAR, Image.Resampling.NEAREST
    weights = weights.transform(
        (side, side), Image.Transform.MESH, mesh, nearest if is_optical else smooth
    )
    if not weights.getbbox():
        return None
    return values.transform((side, side), Image.Transform.MESH, mesh, smooth), weights


@lru_cache(_TILES_KEPT)
def _reduced(tile: ImageTile, kind: str, factor: int) -> tuple[Image.Image, Image.Image]:
    """A tile's values and weights, averaged over `factor` pixels a side."""
    pixels = decoded(tile, kind)
    known = Image.new("L", pixels.size, 255)
    if kind != "optical":
        finite = np.isfinite(numbers := np.asarray(pixels))
        pixels = Image.fromarray(np.where(finite, numbers, 0))
        known = Image.fromarray(finite * np.uint8(255))
    return pixels.reduce(factor), known.reduce(factor)


def _mesh(
    image: Mapping[str, Any], center: tuple[float, float], half_width_arcmin: float, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cells that touch the image: their boxes in the panel, and their corners in the image."""
    steps = np.linspace(half_width_arcmin, -half_width_arcmin, CELLS + 1)
    wcs = WCS(fits.Header.fromstring(image["wcs"]), fix=False)
    points = np.dstack(pixels_at(wcs, *geometry.from_plane(*np.meshgrid(steps, steps), *center)))
    row, column = np.divmod(np.arange(CELLS**2), CELLS)
    boxes = np.column_stack([column, row, column + 1, row + 1]) * (side // CELLS)
    # Pillow takes the corners anticlockwise from the upper left.
    down, across = np.array([0, 1, 1, 0]), np.array([0, 0, 1, 1])
    corners = points[row[:, None] + down, column[:, None] + across]
    low, high = corners.min(axis=1), corners.max(axis=1)
    touches = ((high > 0) & (low < (image["width"], image["height"]))).all(axis=1)
    if touches.any():
        # A cell across the seam of an all-sky map would stretch over the whole of it.
        extent = (high - low).max(axis=1)
        touches &= extent <= 4 * np.nanmedian(extent)
    return boxes[touches], corners[touches]
