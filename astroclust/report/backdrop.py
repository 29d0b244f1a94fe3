"""What lies under the marks of a sky panel: an image, X-ray and SZ contours, and the mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import contourpy
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image
from scipy.ndimage import gaussian_filter
from sqlite_utils import Database

from astroclust.catalog.images import ImageTile, images_near, tiles_in
from astroclust.engine.tiles import SurveyStore
from astroclust.ingest.images import TILE_PIXELS, decoded, pixels_at
from astroclust.report.plot import Plot
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import Cosmology

#: The least and the most on a side, which keep a sheet sharp and small.
_PICTURE_PIXELS = (512, 1280)
#: An image that fills this share of the panel shows the other galaxies itself.
_SHARE_THAT_NEEDS_NO_DOTS = 0.5
_MAP_PIXELS = 160
_BEYOND_THE_IMAGE = "#2b313a"
#: The sigma of the smoothing, as a share of the panel's half-width: 50 kpc, as a rule.
_SMOOTHING = 0.05
#: The service resamples a map to the pixels asked for, which hides how coarse its own are.
_LEAST_SMOOTHING_ARCSEC = {"ov-gso/P/RASS": 60.0}
_LOWEST_CONTOUR_SIGMAS = 3.0
_MOST_CONTOURS = 5
#: The HEALPix order of the sky on which the mask is worked out, and the sky added round the panel.
_MASK_ORDER = 11
_MASK_MARGIN_ARCMIN = 3.0
_CALLED = {"xray": "X-ray", "sz": "SZ"}

Stored = Mapping[str, Any]
#: The WCS is worked out exactly on a mesh of this many cells a side, and interpolated within them.
_CELLS = 16
#: Neighbouring sheets share a large image's tiles, of up to 9 MB each.
_TILES_KEPT = 12


@dataclass
class Backdrop:
    """Lines and outlines have shape (n, 2), in half-widths east and north, with NaN at breaks."""

    picture: Image.Image | None = None
    #: How much of the panel the picture fills.
    pictured_share: float = 0.0
    contours: dict[str, np.ndarray] = field(default_factory=dict)
    mask: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)

    def draw(self, plot: Plot) -> None:
        if self.picture:
            plot.picture = self.picture
            plot.legend["picture"] = "image"
        if self.pictured_share > _SHARE_THAT_NEEDS_NO_DOTS:
            plot.hidden.add("field")
        if self.mask is not None:
            plot.area("mask", *plot.y.end * self.mask.T, key="masked")
        for kind, lines in self.contours.items():
            plot.line(kind, *plot.y.end * lines.T, key=_CALLED[kind])


def read_backdrop(
    catalog: Database,
    store: SurveyStore | None,
    candidate: str,
    center: tuple[float, float],
    half_width_arcmin: float,
) -> Backdrop:
    """It is empty where no image is stored. The mask is that of `store`."""
    backdrop, half = Backdrop(), half_width_arcmin
    stored = _showing(catalog, candidate, center, half)
    _add_picture(backdrop, catalog, [i for i in stored if i["kind"] == "optical"], center, half)
    for kind in _CALLED:
        _add_contours(backdrop, catalog, [i for i in stored if i["kind"] == kind], center, half)
    if backdrop.notes and store:
        backdrop.mask = _mask(store, center, half)
    return backdrop


def _showing(
    catalog: Database, candidate: str, center: tuple[float, float], half: float
) -> list[Stored]:
    """The user's own images that overlap the panel, newest first; then a cut-out of each kind."""
    near = images_near(catalog, candidate, center[1], np.sqrt(2) * half / 60)
    ra, dec, radius = (np.array([i[k] for i in near]) for k in ("ra", "dec", "radius_arcmin"))
    apart = geometry.separation_arcmin(ra, dec, *center)
    own: list[Stored] = []
    cutouts: dict[str, Stored] = {}
    for index in np.flatnonzero(apart < radius + np.sqrt(2) * half):
        image = near[index]
        if image["candidate"] is None:
            own.append(image)
        elif apart[index] < radius[index] / 2:
            chosen = cutouts.setdefault(image["kind"], image)
            if image["candidate"] == candidate != chosen["candidate"]:
                cutouts[image["kind"]] = image
    return [*own, *cutouts.values()]


def _add_picture(
    backdrop: Backdrop,
    catalog: Database,
    images: Sequence[Stored],
    center: tuple[float, float],
    half: float,
) -> None:
    """A mosaic, in which each image fills what those before it leave open."""
    if not images:
        return
    finest = min(image["pixel_arcsec"] for image in images)
    side = int(np.clip(2 * half * 60 / finest, *_PICTURE_PIXELS)) // _CELLS * _CELLS
    picture = Image.new("RGB", (side, side), _BEYOND_THE_IMAGE)
    unfilled, sources = np.ones((side, side), bool), []
    for image in images:
        if unfilled.any() and (found := _resampled(catalog, image, center, half, side)):
            filled = unfilled & (np.asarray(found[1]) > 0)
            if filled.any():
                picture.paste(found[0], mask=Image.fromarray(filled))
                unfilled &= ~filled
                sources.append(image["source"])
    if sources:
        backdrop.picture, backdrop.pictured_share = picture, 1 - unfilled.mean()
        backdrop.notes.append(f"Image: {', '.join(sources)}.")


def _add_contours(
    backdrop: Backdrop,
    catalog: Database,
    images: Sequence[Stored],
    center: tuple[float, float],
    half: float,
) -> None:
    """Of one map, since units differ: the first that covers the centre, else the first at all."""
    read = [(image, _resampled(catalog, image, center, half, _MAP_PIXELS)) for image in images]
    maps = [(image, np.array(found[0]), np.array(found[1])) for image, found in read if found]
    if not maps:
        return
    middle = slice(2 * _MAP_PIXELS // 5, 3 * _MAP_PIXELS // 5)
    image, values, weights = max(maps, key=lambda each: np.mean(each[2][middle, middle]) > 127)
    least = max(image["pixel_arcsec"], _LEAST_SMOOTHING_ARCSEC.get(image["source"], 0))
    sigma_arcsec = max(_SMOOTHING * half * 60, least)
    sigma = min(sigma_arcsec / (2 * half * 60), 0.5) * _MAP_PIXELS
    excess, noise = _smoothed(values.astype(float), weights / 255, sigma)
    kind, note = image["kind"], f"{image['source']}, smoothed by {sigma_arcsec:.0f}\u2033"
    core = np.nan_to_num(excess[middle, middle])
    # A cluster is bright in a map of y, but dark in one of temperature below 217 GHz.
    if kind == "sz" and -core.min() > core.max():
        excess, note = -excess, f"{note}, as a decrement"
    peak = np.nan_to_num(excess).max()
    lowest = max(_LOWEST_CONTOUR_SIGMAS * noise, peak / 2**_MOST_CONTOURS)
    if peak > lowest:
        count = min(_MOST_CONTOURS, int(np.ceil(2 * np.log2(peak / lowest))))
        lines = _generator(excess).multi_lines(np.geomspace(lowest, peak, count, endpoint=False))
        backdrop.contours[kind] = _joined([line for level in lines for line in level])
    else:
        note += f"; nothing rises {_LOWEST_CONTOUR_SIGMAS:g}\u03c3 above the background"
    backdrop.notes.append(f"{_CALLED[kind]}: {note}.")


def _smoothed(values: np.ndarray, weights: np.ndarray, sigma: float) -> tuple[np.ndarray, float]:
    """The smoothed map less its median, with NaN where it is unknown, and its noise."""
    known = weights >= 0.5 * weights.max()
    smooth = gaussian_filter(values, sigma) / gaussian_filter(weights, sigma).clip(1e-6)
    excess = np.where(known, smooth - np.median(smooth[known]), np.nan)
    # Where most pixels have no photon the spread is nil, and shot noise sets the floor.
    shot = np.std((values - smooth * weights)[known]) / (2 * np.sqrt(np.pi) * sigma)
    return excess, max(1.4826 * np.median(np.abs(excess[known])), shot)


def _mask(store: SurveyStore, center: tuple[float, float], half: float) -> np.ndarray | None:
    """The outlines of the sky that the survey does not cover."""
    pixel = int(pixels.pixel_of(*center, _MASK_ORDER))
    margin = np.sqrt(2) * half + _MASK_MARGIN_ARCMIN
    tile, _ = store.load(pixel, _MASK_ORDER, margin, Cosmology())
    steps = half * _pixel_centers(_MAP_PIXELS)
    east, north = np.meshgrid(steps, steps)
    ra, dec = geometry.from_plane(east, north, *center)
    covered = tile.coverage.contains(*geometry.to_plane(ra, dec, tile.ra, tile.dec))
    if covered.all():
        return None
    outlines, offsets = _generator(1.0 - covered).filled(0.5, 2)
    rings = [np.split(points, ends[1:-1]) for points, ends in zip(outlines, offsets, strict=True)]
    return _joined([ring for polygon in rings for ring in polygon])


def _pixel_centers(side: int) -> np.ndarray:
    """In half-widths east, from the left, or north, from the top."""
    return 1 - (2 * np.arange(side) + 1) / side


def _generator(values: np.ndarray) -> Any:
    steps = _pixel_centers(len(values))
    return contourpy.contour_generator(steps, steps, values)


def _joined(lines: list[np.ndarray]) -> np.ndarray:
    gap = np.full((1, 2), np.nan)
    return np.concatenate([gap, *(part for line in lines for part in (line, gap))])


def _resampled(
    catalog: Database,
    image: Mapping[str, Any],
    center: tuple[float, float],
    half_width_arcmin: float,
    side: int,
) -> tuple[Image.Image, Image.Image] | None:
    """The image's values and weights, `side` pixels square, or None if it lies elsewhere.

    The weight is 255 where the image is known, and 0 where it is not; a map's values are 0 there.
    `side` is a multiple of `_CELLS`.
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
    steps = np.linspace(half_width_arcmin, -half_width_arcmin, _CELLS + 1)
    wcs = WCS(fits.Header.fromstring(image["wcs"]), fix=False)
    points = np.dstack(pixels_at(wcs, *geometry.from_plane(*np.meshgrid(steps, steps), *center)))
    row, column = np.divmod(np.arange(_CELLS**2), _CELLS)
    boxes = np.column_stack([column, row, column + 1, row + 1]) * (side // _CELLS)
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
