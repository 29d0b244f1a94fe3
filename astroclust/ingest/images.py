"""A FITS image as the catalog stores it: its place on the sky, and its pixels in tiles."""

import io
import re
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
from astroclust.ingest.files.raw import parsing
from astroclust.sky import geometry

KINDS = ("optical", "xray", "sz")
#: A gigabyte of floats in the catalog.
MOST_PIXELS = 250_000_000
TILE_PIXELS = 1024
_JPEG_QUALITY = 92
#: An optical image is black this many sigma below its sky, and white at this percentile or this
#: many sigma above, whichever is higher. Between them it is stretched by asinh.
_BLACK_SIGMAS, _WHITE_SIGMAS, _WHITE_PERCENTILE = 0.5, 100.0, 99.9
_SOFTENING = 30.0
_SAMPLED_A_SIDE = 1000
_SKY_AXIS = re.compile(r"RA--|DEC-|[GE]L(ON|AT)")


@contextmanager
def open_image(
    file: Path | io.BytesIO, name: str, kind: str, extension: str | None = None
) -> Iterator[tuple[WCS, np.ndarray, list[int]]]:
    """An image's WCS, its pixels, and the numbers of the file's other images on the sky.

    Without the number or name of an `extension`, the first image on the sky is read. The pixels
    have the shape (planes, height, width), and three planes are red, green and blue.
    """
    with parsing(name, "a whole FITS image"), fits.open(file) as hdus:
        images = {
            number: hdu
            for number, hdu in enumerate(hdus)
            if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)
            if extension is None or extension.lower() in (str(number), hdu.name.lower())
        }
        if not images:
            raise AstroclustError(
                f"{name} holds no image. Bin an event list, or project a HEALPix map, into one."
            )
        on_sky = [n for n, hdu in images.items() if _SKY_AXIS.match(hdu.header.get("CTYPE1", ""))]
        if not on_sky:
            raise AstroclustError(
                f"{name} has no celestial WCS on its first two axes (CTYPE1 and CTYPE2, such as "
                "RA---TAN and DEC--TAN), so it cannot be placed on the sky."
            )
        hdu = images[on_sky[0]]
        yield _celestial_wcs(hdu, hdus, name), _planes(hdu, name, kind), on_sky[1:]


def _celestial_wcs(hdu: Any, hdus: fits.HDUList, name: str) -> WCS:
    """The WCS as its author meant it, where astropy would follow a keyword that is left over."""
    header, ctype = hdu.header.copy(), hdu.header["CTYPE1"]
    if ctype.startswith(("ELON", "ELAT")) or ctype[5:8] in ("TNX", "ZPX"):
        raise AstroclustError(
            f"{name} has CTYPE1 = {ctype}. Ecliptic axes, and IRAF's TNX and ZPX, cannot be read: "
            "reproject it to RA---TAN, as with SWarp or reproject."
        )
    if not ctype.endswith("-SIP"):
        for key in ("A_ORDER", "B_ORDER", "AP_ORDER", "BP_ORDER"):
            header.remove(key, ignore_missing=True)
    for axis in "12":
        if header.get(f"CUNIT{axis}", "").lower().startswith("deg"):
            header[f"CUNIT{axis}"] = "deg"
    if "CD1_1" in header and "PC1_1" in header:
        pc = [[header.get(f"PC{i}_{j}", i == j) for j in "12"] for i in "12"]
        pc = np.diag([header.get(f"CDELT{i}", 1) for i in "12"]) @ pc
        cd = np.array([[header.get(f"CD{i}_{j}", 0) for j in "12"] for i in "12"])
        if not np.allclose(pc, np.eye(2)) and abs(pc - cd).max() > 1e-3 * abs(cd).max():
            raise AstroclustError(f"{name} has CD and PC matrices that differ. Delete the old one.")
        del header["PC?_?"], header["CDELT?"]
    wcs = WCS(header, hdus, naxis=2)
    wcs_to_celestial_frame(wcs)
    scale = wcs.pixel_scale_matrix
    if ctype.endswith(("-CAR", "-CEA")) and not (wcs.wcs.crval[1] or scale[0, 1] or scale[1, 0]):
        # A cut-out of such a map may lie over 180 degrees from its reference point, where
        # wcslib gives no position. Along the equator that point can be moved.
        shift = (hdu.shape[-1] + 1) / 2 - wcs.wcs.crpix[0]
        wcs.wcs.crval = (wcs.wcs.crval[0] + shift * scale[0, 0]) % 360, 0
        wcs.wcs.crpix += [shift, 0]
    return wcs


def _planes(hdu: Any, name: str, kind: str) -> np.ndarray:
    *others, height, width = hdu.shape
    if height * width > MOST_PIXELS:
        raise AstroclustError(
            f"{name} has {width:,} by {height:,} pixels, and the limit is {MOST_PIXELS:,} in all. "
            "Bin it, or import cut-outs."
        )
    n_planes, axis = int(np.prod(others)), hdu.header.get("CTYPE3", "")
    if axis == "STOKES":
        # The intensity comes first.
        n_planes //= others[-1] if others else 1
    are_bands = kind == "optical" and (n_planes <= 4 or "BANDS" in hdu.header)
    if n_planes > 1 and not are_bands:
        raise AstroclustError(
            f"{name} is a cube: it has {n_planes} planes. Save one, or their sum, as an image."
        )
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
    if np.isnan(ra[0]):
        raise ValueError("its WCS puts its centre off the sky")
    # The corners of an all-sky map are nowhere.
    radii = np.nan_to_num(geometry.separation_arcmin(ra, dec, ra[0], dec[0]), nan=180 * 60)
    return {
        "ra": float(ra[0]),
        "dec": float(dec[0]),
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
