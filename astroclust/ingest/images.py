"""A FITS image as the catalog stores it: its place on the sky, and its pixels in tiles."""

import io
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales, wcs_to_celestial_frame
from PIL import Image

from astroclust.catalog.images import ImageTile
from astroclust.errors import AstroclustError
from astroclust.sky import geometry

KINDS = ("optical", "xray", "sz")
# The figures below are our own choices.
#: A gigabyte of floats in the catalog.
MOST_PIXELS = 250_000_000
TILE_PIXELS = 1024
_JPEG_QUALITY = 92
#: An optical image is black this many sigma below its sky, and white at this percentile or this
#: many sigma above, whichever is higher. Between them it is stretched by asinh.
_BLACK_SIGMAS, _WHITE_SIGMAS, _WHITE_PERCENTILE = 0.5, 100.0, 99.9
_SOFTENING = 30.0
_SAMPLED_A_SIDE = 1000


@contextmanager
def open_image(file: Path | io.BytesIO, name: str, kind: str) -> Iterator[tuple[WCS, np.ndarray]]:
    """The first image that has a celestial WCS, of shape (planes, height, width).

    Three planes are red, green and blue.
    """
    with warnings.catch_warnings():
        # astropy mends old headers, and says so at length.
        warnings.simplefilter("ignore")
        try:
            with fits.open(file) as hdus:
                hdu, wcs = _first_image(hdus, name)
                yield wcs, _planes(hdu, name, kind)
        except (OSError, TypeError, ValueError, KeyError, EOFError, fits.VerifyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise AstroclustError(f"{name} is not a whole, readable FITS image: {cause}") from None


def _first_image(hdus: fits.HDUList, name: str) -> tuple[Any, WCS]:
    images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]
    if not images:
        raise AstroclustError(
            f"{name} holds no image. Bin an event list, or project a HEALPix map, into one first."
        )
    for hdu in images:
        wcs = WCS(hdu.header, hdus, naxis=2)
        if wcs.has_celestial:
            wcs_to_celestial_frame(wcs)
            return hdu, wcs
    raise AstroclustError(
        f"{name} has no celestial WCS on its first two axes (CTYPE1 and CTYPE2, such as RA---TAN "
        "and DEC--TAN), so it cannot be placed on the sky."
    )


def _planes(hdu: Any, name: str, kind: str) -> np.ndarray:
    *others, height, width = hdu.shape
    if height * width > MOST_PIXELS:
        raise AstroclustError(
            f"{name} has {width:,} by {height:,} pixels, and the limit is {MOST_PIXELS:,} in all. "
            "Bin it, or import cut-outs."
        )
    if (n_planes := int(np.prod(others))) > 1 and kind != "optical":
        raise AstroclustError(f"{name} has {n_planes} planes. Save the one to draw as an image.")
    planes = np.asarray(hdu.data).reshape(-1, height, width)
    if "BANDS" in hdu.header:
        # The Legacy Surveys' cut-outs run from blue to red.
        planes = planes[::-1]
    return planes[:3] if n_planes >= 3 else planes[:1]


def placement(wcs: WCS, width: int, height: int) -> dict[str, Any]:
    """The columns of `images` that say where an image lies."""
    steps = np.array([0.5, 0, 0.25, 0.75, 1])
    x, y = np.meshgrid(steps * width - 0.5, steps * height - 0.5)
    sky = wcs.pixel_to_world(x.ravel(), y.ravel()).icrs
    ra, dec = sky.ra.deg, sky.dec.deg
    # The corners of an all-sky map are nowhere.
    radii = np.nan_to_num(geometry.separation_arcmin(ra, dec, ra[0], dec[0]), nan=180 * 60)
    return {
        "ra": float(np.nan_to_num(ra[0])),
        "dec": float(np.nan_to_num(dec[0])),
        "radius_arcmin": float(radii.max()),
        "pixel_arcsec": float(3600 * proj_plane_pixel_scales(wcs).mean()),
        "width": width,
        "height": height,
        "wcs": wcs.to_header_string(relax=True),
    }


def pixels_at(wcs: WCS, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where ICRS positions lie in an image of any frame. Its first pixel runs from 0 to 1."""
    with warnings.catch_warnings():
        # A distortion cannot be inverted far outside its image, where no pixel is read anyway.
        warnings.simplefilter("ignore")
        x, y = wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg"))
    return x + 0.5, y + 0.5


def tiles_of(planes: np.ndarray, kind: str) -> Iterator[ImageTile]:
    """The tiles that hold any known pixel."""
    limits = _display_limits(planes) if kind == "optical" else None
    for y in range(0, planes.shape[1], TILE_PIXELS):
        for x in range(0, planes.shape[2], TILE_PIXELS):
            part = planes[:, y : y + TILE_PIXELS, x : x + TILE_PIXELS].astype("<f4", order="C")
            if np.isfinite(part).any():
                pixels = _jpeg(part, *limits) if limits else zlib.compress(part.tobytes(), 1)
                yield ImageTile(x, y, part.shape[2], part.shape[1], pixels)


def decoded(tile: ImageTile, kind: str) -> Image.Image:
    """A tile in colour or, for a map, as floats. Its first row is that of the least y."""
    if kind == "optical":
        return Image.open(io.BytesIO(tile.pixels), formats=["JPEG"]).convert("RGB")
    values = np.frombuffer(zlib.decompress(tile.pixels), "<f4")
    return Image.fromarray(values.reshape(tile.height, tile.width))


def _display_limits(planes: np.ndarray) -> tuple[np.ndarray, float]:
    """The black of each plane, and how far above it white is."""
    step = 1 + max(planes.shape[1:]) // _SAMPLED_A_SIDE
    sample = np.ma.masked_invalid(planes[:, ::step, ::step].reshape(len(planes), -1).astype(float))
    # Mosaics are padded with zeros, which are not sky.
    if np.ma.masked_equal(sample, 0).count() > 0.05 * sample.size:
        sample = np.ma.masked_equal(sample, 0)
    sky = np.ma.median(sample, axis=1).filled(0)
    above = (sample - sky[:, None]).compressed()
    if not above.any():
        return sky, 1.0
    sigma = 1.4826 * np.median(np.abs(above))
    white = max(_WHITE_SIGMAS * sigma, np.percentile(above, _WHITE_PERCENTILE))
    # An image that is already stretched for display has no such range.
    highest = np.abs(above).max()
    return sky - _BLACK_SIGMAS * sigma, float(min(white, highest) if sigma else highest)


def _jpeg(planes: np.ndarray, black: np.ndarray, white: float) -> bytes:
    scaled = np.nan_to_num((planes - black[:, None, None]) / white).clip(0, 1)
    grey = np.rint(255 * np.arcsinh(_SOFTENING * scaled) / np.arcsinh(_SOFTENING)).astype(np.uint8)
    picture = Image.fromarray(np.dstack(list(grey)) if len(grey) == 3 else grey[0])
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return jpeg.getvalue()
