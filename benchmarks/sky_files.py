"""Maps and images round a position, for the benchmarks that import them."""

import os
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from astroclust.sky import pixels


def write_map(path: Path, ra: np.ndarray, dec: np.ndarray, level: float, order: int = 9) -> None:
    """A HEALPix map with one value in each pixel that holds a position."""
    nested = np.unique(pixels.pixel_of(np.asarray(ra), np.asarray(dec), order))
    columns = {"PIXEL": nested, "VALUE": np.full(len(nested), level)}
    Table(columns, meta={"NSIDE": 2**order, "ORDERING": "NESTED"}).write(path)


def _placing(ra: float, dec: float, side: int) -> dict[str, object]:
    header = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
    return header | {"CRPIX1": side / 2, "CRPIX2": side / 2, "CDELT1": -0.001, "CDELT2": 0.001}


def write_image(path: Path, ra: float, dec: float, side: int) -> None:
    """Poisson noise, in pixels of 3.6 arcsec."""
    counts = np.random.default_rng(0).poisson(3, (side, side)).astype(np.float32)
    fits.writeto(path, counts, fits.Header(_placing(ra, dec, side)))


def write_blank_image(path: Path, side: int) -> None:
    header = fits.PrimaryHDU(np.zeros((1, 1), np.uint8)).header
    header.update(_placing(150, 0, side), NAXIS1=side, NAXIS2=side)
    header.tofile(path)
    _pad(path, side**2)


def write_fine_map(path: Path) -> None:
    """A HEALPix mask of NSIDE 8192 that covers a third of the sky."""
    table = fits.BinTableHDU.from_columns([fits.Column("VALUE", "1024B")])
    n_pixels = 12 * 8192**2
    table.header.update(NAXIS2=n_pixels // 1024, ORDERING="NESTED")
    with path.open("wb") as file:
        for header in (fits.PrimaryHDU().header, table.header):
            file.write(header.tostring().encode())
        np.ones(n_pixels // 3, np.uint8).tofile(file)
    _pad(path, n_pixels * 2 // 3)


def _pad(path: Path, n_bytes: int) -> None:
    """Add zeros, to the end of a FITS block. They take no room on most disks."""
    size = path.stat().st_size + n_bytes
    os.truncate(path, size + -size % 2880)
