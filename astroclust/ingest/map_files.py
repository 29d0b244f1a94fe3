"""Reading a MOC, a HEALPix map or a healsparse map from its file, onto the equatorial sky."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import hpgeom
import numpy as np
from astropy.io import fits
from astropy.utils.data import get_readable_fileobj

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files.raw import parsing
from astroclust.sky import geometry, pixels
from astroclust.sky.maps import SkyMap

#: A map is held in memory. The whole sky at NSIDE 4096 is within this.
MOST_PIXELS = 250_000_000
_PIXEL_COLUMNS = ("PIXEL", "PIX", "HPIX", "HPXPIXEL", "HEALPIX", "IPIX")
#: Astropy's name of each frame, and how headers and `--frame` spell it.
_FRAMES = {
    "icrs": ("C", "Q", "EQ", "CEL", "EQU", "ICRS", "FK5", "CELESTIAL", "EQUATORIAL"),
    "galactic": ("G", "GAL", "GALACTIC"),
    "barycentricmeanecliptic": ("E", "ECL", "ECLIPTIC"),
}
#: A rotated map is sampled on pixels a quarter as wide as its own, but for this HEALPix order
#: (3.4 arcmin) no finer than it was.
_FINEST_RESAMPLING = 10
#: Pixels, which bounds the memory.
_ROTATED_AT_ONCE = 100_000


@dataclass(frozen=True)
class MapFile:
    """What a file holds. A MOC has the value 1."""

    #: The pixels that have a value. Zeros count only where a map lists its pixels.
    values: SkyMap
    order: int
    #: A few words on its format.
    layout: str
    #: Whether the values may be bits that flag bad sky: whole numbers other than 1.
    may_be_flags: bool = False
    #: The signal-to-noise ratio of a depth, if the header states it.
    n_sigma: float | None = None


def read_map_file(
    path: Path, usual_columns: Sequence[str], column: str | None, frame: str | None
) -> MapFile:
    """Of several columns, `column` is read, or else the first of the usual ones."""
    if not path.is_file():
        raise AstroclustError(f"There is no file {path}.")
    with parsing(path.name, "a MOC, a HEALPix map or a healsparse map"):
        with get_readable_fileobj(path, encoding="binary") as file:
            start = file.read(6)
            if start != b"SIMPLE":
                return _rotated(path, _read_text_moc((start + file.read()).decode()), frame or "C")
        with fits.open(path) as hdus:
            header = {key: hdu.header[key] for hdu in hdus[1::-1] for key in hdu.header}
            tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
            if header.get("PIXTYPE") == "HEALSPARSE":
                found = _read_healsparse(path, usual_columns, column)
            elif not tables:
                raise ValueError("it holds no table")
            elif header.get("ORDERING") in ("NUNIQ", "RANGE"):
                found = _read_fits_moc(tables[0])
            else:
                found = _read_healpix(path, tables[0], header, usual_columns, column)
        found = replace(found, n_sigma=float(header["NSIG"]) if "NSIG" in header else None)
    if not (frame := frame or header.get("COORDSYS") or header.get("COORD")):
        return replace(found, layout=f"{found.layout}, taken to be equatorial (see --frame)")
    return _rotated(path, found, str(frame))


def _from_moc(moc: Any) -> MapFile:
    ranges = np.reshape(moc.to_depth29_ranges, (-1, 2)).astype(np.int64)
    values = SkyMap(ranges, np.ones(len(ranges), np.float32))
    return MapFile(values, moc.max_order, f"a MOC of order {moc.max_order}")


def _read_text_moc(text: str) -> MapFile:
    from mocpy import MOC

    return _from_moc(MOC.from_string(text, "json" if text.lstrip().startswith("{") else "ascii"))


def _read_fits_moc(table: Any) -> MapFile:
    """Astropy reads the cells, since mocpy would take a truncated file for a smaller MOC."""
    from mocpy import MOC

    if table.header.get("MOCDIM", "SPACE") != "SPACE" or len(table.columns) > 1:
        raise ValueError("it is not a plain MOC of the sky")
    cells = np.array(table.data.field(0), np.int64)
    if table.header["ORDERING"] == "RANGE":
        order = table.header.get("MOCORD_S", pixels.INDEX_ORDER)
        return _from_moc(MOC.from_depth29_ranges(order, cells.reshape(-1, 2).astype(np.uint64)))
    orders = np.searchsorted(4 * 4 ** np.arange(pixels.INDEX_ORDER + 1), cells, side="right") - 1
    return _from_moc(MOC.from_healpix_cells(cells - 4 * 4**orders, orders, orders.max(initial=0)))


def _choose(path: Path, names: Sequence[str], usual: Sequence[str], column: str | None) -> str:
    by_key = {name.lower().replace("_", ""): name for name in names}
    wanted = [column] if column else [*usual, *(names if len(names) == 1 else ())]
    for name in wanted:
        if found := by_key.get(name.lower().replace("_", "")):
            return found
    raise UsageError(
        f"{path.name} has the columns {', '.join(names)}. Name the one to read with --column NAME."
    )


def _read_healsparse(path: Path, usual: Sequence[str], column: str | None) -> MapFile:
    from healsparse import HealSparseMap

    sparse = HealSparseMap.read(str(path))
    _require_few(path, sparse.n_valid)
    nested = sparse.valid_pixels
    levels = sparse.get_values_pix(nested)
    layout = f"a healsparse map of NSIDE {sparse.nside_sparse}"
    if sparse.is_rec_array:
        name = _choose(path, levels.dtype.names, [*usual, sparse.primary], column)
        levels, layout = levels[name], f"{layout}, column {name}"
    elif sparse.is_wide_mask_map:
        levels = levels.any(axis=1)
    return _from_pixels(nested, int(sparse.nside_sparse), levels, layout)


def _read_healpix(
    path: Path, table: Any, header: dict[str, Any], usual: Sequence[str], column: str | None
) -> MapFile:
    # redMaPPer states the scheme as NEST = 0 or 1.
    ordering = header.get("ORDERING") or {0: "RING", 1: "NESTED"}.get(header.get("NEST", -1), "")
    if not ordering.upper().startswith(("RING", "NEST")):
        raise ValueError("its header has no ORDERING of RING or NESTED")
    names = table.columns.names
    index = [name for name in names if name.upper() in _PIXEL_COLUMNS]
    if header.get("INDXSCHM") == "EXPLICIT":
        index = index or names[:1]
    others = [name for name in names if name not in index]
    value = _choose(path, others, usual, column) if others else None
    levels = np.ravel(table.data[value]) if value else np.ones(len(table.data))
    nside = int(header["NSIDE"] if index else hpgeom.npixel_to_nside(len(levels)))
    has_value = levels >= 0 if index else levels > 0
    _require_few(path, int(has_value.sum()))
    kept = np.flatnonzero(has_value)
    numbers = np.ravel(table.data[index[0]])[kept].astype(np.int64) if index else kept
    if index and (len(np.unique(numbers)) < len(numbers) or np.any(numbers // nside**2 // 12)):
        raise ValueError(f"its pixels repeat, or are not those of NSIDE {nside}")
    if ordering.upper().startswith("RING"):
        numbers = hpgeom.ring_to_nest(nside, numbers)
    layout = f"a HEALPix map of NSIDE {nside}" + (f", column {value}" if value else "")
    return _from_pixels(numbers, nside, levels[kept], layout)


def _require_few(path: Path, n_pixels: int) -> None:
    if n_pixels > MOST_PIXELS:
        raise AstroclustError(
            f"{path.name} covers {n_pixels:,} pixels, and the limit is {MOST_PIXELS:,}. "
            "Degrade it to a lower NSIDE, or cut it to the sky of your galaxies."
        )


def _from_pixels(nested: np.ndarray, nside: int, levels: np.ndarray, layout: str) -> MapFile:
    if nside.bit_count() != 1:
        raise ValueError(f"its NSIDE, {nside}, is no power of 2")
    kept, order = np.isfinite(levels) & (levels >= 0), nside.bit_length() - 1
    may_be_flags = levels.dtype.kind in "iu" and bool((levels != 1).any())
    values = SkyMap.from_pixels(nested[kept], order, levels[kept])
    return MapFile(values, order, layout, may_be_flags)


def _rotated(path: Path, found: MapFile, frame: str) -> MapFile:
    """The map on the equatorial sky, sampled a few tiles at a time."""
    from astropy.coordinates import SkyCoord

    name = next((name for name, words in _FRAMES.items() if frame.upper() in words), None)
    if name is None:
        raise UsageError(
            f"{path.name}: {frame} is no frame. Give --frame equatorial, galactic or ecliptic."
        )
    if name == "icrs" or not len(found.values.levels):
        return found
    axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=name).icrs
    to_icrs = geometry.unit_vectors(axes.ra.deg, axes.dec.deg)
    order = max(min(found.order + 2, _FINEST_RESAMPLING), found.order, pixels.TILE_ORDER)
    tiles = np.arange(12 * 4**pixels.TILE_ORDER)
    edges = np.column_stack([tiles, tiles + 1]) << 2 * (pixels.INDEX_ORDER - pixels.TILE_ORDER)
    tiles = tiles[[len(found.values.within(*edge).levels) > 0 for edge in edges]]
    centers = geometry.unit_vectors(*pixels.position_of(tiles, pixels.TILE_ORDER)) @ to_icrs
    tiles = pixels.pixel_of(*geometry.from_vectors(centers), pixels.TILE_ORDER)
    for _ in range(2):
        tiles = pixels.with_neighbours(tiles, pixels.TILE_ORDER)
    n_pixels = len(tiles) * 4 ** (order - pixels.TILE_ORDER)
    _require_few(path, n_pixels)
    parts = []
    for some in np.array_split(tiles, min(len(tiles), 1 + n_pixels // _ROTATED_AT_ONCE)):
        nested = pixels.children(some, pixels.TILE_ORDER, order)
        places = geometry.unit_vectors(*pixels.position_of(nested, order)) @ to_icrs.T
        levels = found.values.at(*geometry.from_vectors(places))
        parts.append(SkyMap.from_pixels(nested[levels >= 0], order, levels[levels >= 0]))
    values = SkyMap(np.vstack([p.ranges for p in parts]), np.hstack([p.levels for p in parts]))
    layout = f"{found.layout}, rotated from {_FRAMES[name][-1].lower()} coordinates"
    return replace(found, values=values, layout=layout)
