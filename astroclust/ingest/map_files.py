"""Reading a MOC, a HEALPix map or a healsparse map from its file."""

from pathlib import Path
from typing import Any

import hpgeom
import numpy as np
from astropy.io import fits

from astroclust.errors import AstroclustError
from astroclust.sky.maps import SkyMap

#: Our own limit, as a map is held in memory. The whole sky at NSIDE 4096 is within it.
MOST_PIXELS = 250_000_000
_PIXEL_COLUMNS = ("PIXEL", "HPIX", "HEALPIX", "IPIX")
_EQUATORIAL = ("C", "Q", "EQU", "ICRS", "CELESTIAL", "EQUATORIAL", "FK5")
_MOC_TEXT_FORMATS = {".json": "json", ".txt": "ascii"}


class _TooFineError(Exception):
    """Holds the number of pixels that a map covers."""


def read_map_file(path: Path) -> tuple[SkyMap, str]:
    """The positive values of a map, and a few words on its format. A MOC has the value 1."""
    if not path.is_file():
        raise AstroclustError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in _MOC_TEXT_FORMATS:
            return _read_moc(path, _MOC_TEXT_FORMATS[path.suffix.lower()])
        with fits.open(path) as hdus:
            if any(hdu.header.get("PIXTYPE") == "HEALSPARSE" for hdu in hdus):
                return _read_healsparse(path)
            tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
            if not tables:
                raise ValueError("it holds no table")
            frame = str(tables[0].header.get("COORDSYS") or "C").upper()
            if frame not in _EQUATORIAL:
                raise AstroclustError(
                    f"{path.name} has COORDSYS = {frame}. Rotate it to equatorial coordinates, "
                    "for example with healpy.Rotator."
                )
            if tables[0].header.get("ORDERING") in ("NUNIQ", "RANGE"):
                return _read_moc(path, "fits")
            return _read_healpix(tables[0])
    except _TooFineError as error:
        raise AstroclustError(
            f"{path.name} covers {error.args[0]:,} pixels, and the limit is {MOST_PIXELS:,}. "
            "Degrade it to a lower NSIDE, or cut it to the sky of your galaxies."
        ) from None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise AstroclustError(
            f"{path.name} cannot be read as a MOC, a HEALPix map or a healsparse map: {error}"
        ) from error


def _read_moc(path: Path, layout: str) -> tuple[SkyMap, str]:
    from mocpy import MOC

    moc = MOC.load(path, layout)
    ranges = np.reshape(moc.to_depth29_ranges, (-1, 2)).astype(np.int64)
    return SkyMap(ranges, np.ones(len(ranges), np.float32)), f"a MOC of order {moc.max_order}"


def _read_healsparse(path: Path) -> tuple[SkyMap, str]:
    from healsparse import HealSparseMap

    sparse = HealSparseMap.read(str(path))
    _require_few(sparse.n_valid)
    nested = sparse.valid_pixels
    levels = sparse.get_values_pix(nested)
    layout = f"a healsparse map of NSIDE {sparse.nside_sparse}"
    if sparse.is_rec_array:
        levels, layout = levels[sparse.primary], f"{layout}, column {sparse.primary}"
    elif sparse.is_wide_mask_map:
        levels = levels.any(axis=1)
    return _positive(nested, int(sparse.nside_sparse), levels), layout


def _read_healpix(table: Any) -> tuple[SkyMap, str]:
    ordering = str(table.header.get("ORDERING", "")).upper()
    if not ordering.startswith(("RING", "NEST")):
        raise ValueError("its header has no ORDERING of RING or NESTED")
    index = [name for name in table.columns.names if name.upper() in _PIXEL_COLUMNS]
    value = next((name for name in table.columns.names if name not in index), None)
    levels = np.ravel(table.data[value]) if value else np.ones(len(table.data))
    nside = int(table.header["NSIDE"] if index else hpgeom.npixel_to_nside(len(levels)))
    _require_few(int(np.count_nonzero(levels > 0)))
    kept = np.flatnonzero(levels > 0)
    numbers = np.ravel(table.data[index[0]])[kept].astype(np.int64) if index else kept
    if index and (len(np.unique(numbers)) < len(numbers) or np.any(numbers // nside**2 // 12)):
        raise ValueError(f"its pixels repeat, or are not those of NSIDE {nside}")
    if ordering.startswith("RING"):
        numbers = hpgeom.ring_to_nest(nside, numbers)
    layout = f"a HEALPix map of NSIDE {nside}" + (f", column {value}" if value else "")
    return _positive(numbers, nside, levels[kept]), layout


def _require_few(n_pixels: int) -> None:
    if n_pixels > MOST_PIXELS:
        raise _TooFineError(n_pixels)


def _positive(nested: np.ndarray, nside: int, levels: np.ndarray) -> SkyMap:
    if nside.bit_count() != 1:
        raise ValueError(f"its NSIDE, {nside}, is no power of 2")
    kept = np.isfinite(levels) & (levels > 0)
    return SkyMap.from_pixels(nested[kept], nside.bit_length() - 1, levels[kept])
