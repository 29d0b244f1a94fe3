"""A tile's galaxies, indexed for the kernels, and their odds of being members at each redshift."""

from typing import NamedTuple

import numpy as np

from astroclust import Tile, kernel

from .background import COLOR_MAGS, MAGS, RIDGE_REDSHIFTS
from .inner import inner
from .likelihood import densities, photo_z_density
from .photometry import Photometry
from .profiles import FAINTEST_DMAG, RAMP_MAG
from .tables import BRIGHTEST_DMAG, DMAG_STEP, Tables

# The first three are our own choices.
#: The side of the cells by which galaxies are indexed.
CELL_ARCMIN = 1.5
#: A galaxy fainter than m* plus this many magnitudes is never taken for the central.
FAINTEST_CENTRAL_DMAG = 0.6
# A galaxy is left out at redshifts where, even in the core of a rich cluster, it would have
# odds below about 0.01.
_NEGLIGIBLE = 1e-4
#: The levels of coverage. Only an unbroken cell lies in no gap that is likely to be a hole.
COVERED, UNBROKEN = 1, 2
#: `Odds.first` of a galaxy whose odds are not yet worked out, and of one that is waiting for that.
UNKNOWN, _AWAITED = -1, -2
# So many galaxies' densities fit in the processor's cache.
_GALAXIES_AT_ONCE = 512
# More than single precision can lose of a magnitude.
_ROUNDING_MAG = 0.001
_N_RIDGE = len(RIDGE_REDSHIFTS)
_FIRST_MAG = MAGS[0]
_MAG_STEP = MAGS[1] - MAGS[0]
_COLOR_MAG_STEP = COLOR_MAGS[1] - COLOR_MAGS[0]
# A galaxy's odds as any member, as a red member, and as the central less its magnitude term.
_ODDS = np.dtype([("member", np.float32), ("red", np.float32), ("central", np.float32)])


class Galaxies(NamedTuple):
    """Sorted by cell of the tile's plane, and within a cell from bright to faint."""

    #: Where each stands in the tile.
    row: np.ndarray
    east: np.ndarray
    north: np.ndarray
    photometry: Photometry
    z_phot: np.ndarray
    z_phot_err: np.ndarray
    #: Cell (i, j) holds the galaxies from cell_start[i * n_north + j] to the next start.
    cell_start: np.ndarray
    n_north: int
    west: float
    south: float
    #: For each cell of the tile's coverage: 0, `COVERED` or `UNBROKEN`.
    covered: np.ndarray
    #: The west and south edges of `covered`, and the size of its cells.
    covered_west_arcmin: float
    covered_south_arcmin: float
    covered_cell_arcmin: float


class Odds(NamedTuple):
    """Each galaxy's colour-and-magnitude odds against the field, filled in on first use.

    Galaxy g has values at the redshift steps first[g] to last[g], at start[g] + step in the pool.
    """

    start: np.ndarray
    first: np.ndarray
    last: np.ndarray
    #: Records of `_ODDS`, and how many of them are filled.
    pool: np.ndarray
    used: np.ndarray
    #: The share of each galaxy that no other cluster has claimed.
    free: np.ndarray
    #: The galaxies whose odds a kernel needs before it can go on, and their number.
    awaited: np.ndarray
    n_awaited: np.ndarray


def index_galaxies(
    tile: Tile, photometry: Photometry, photo_z: tuple[np.ndarray, np.ndarray], faintest_mag: float
) -> Galaxies:
    rows = np.flatnonzero(
        (photometry.mag > MAGS[0]) & (photometry.mag < min(faintest_mag, MAGS[-1] - 1))
    )
    east, north = (offsets[rows] for offsets in tile.offsets_arcmin)
    # Cells are laid from the tile's centre, so that the order does not depend on the margin.
    i, j = (np.floor(offsets / CELL_ARCMIN).astype(np.int64) for offsets in (east, north))
    west, south = i.min(initial=0), j.min(initial=0)
    n_east, n_north = i.max(initial=0) - west + 1, j.max(initial=0) - south + 1
    cell = (i - west) * n_north + (j - south)
    order = np.argsort(cell * 64.0 + photometry.mag[rows], kind="stable")
    rows, coverage = rows[order], tile.coverage
    return Galaxies(
        row=rows,
        east=east[order],
        north=north[order],
        photometry=photometry.take(rows),
        z_phot=photo_z[0][rows],
        z_phot_err=photo_z[1][rows],
        cell_start=np.searchsorted(cell[order], np.arange(n_east * n_north + 1)),
        n_north=int(n_north),
        west=float(west * CELL_ARCMIN),
        south=float(south * CELL_ARCMIN),
        covered=coverage.covered.astype(np.uint8) + coverage.unbroken,
        covered_west_arcmin=float(coverage.west_arcmin),
        covered_south_arcmin=float(coverage.south_arcmin),
        covered_cell_arcmin=float(coverage.cell_arcmin),
    )


def empty_odds(galaxies: Galaxies, tables: Tables) -> Odds:
    n = len(galaxies.row)
    faintest = np.maximum.accumulate(tables.m_star) + FAINTEST_DMAG + RAMP_MAG + 0.2
    steps = len(tables.z) - np.searchsorted(faintest, galaxies.photometry.mag)
    return Odds(
        start=np.zeros(n, np.int64),
        first=np.full(n, UNKNOWN, np.int16),
        last=np.zeros(n, np.int16),
        # Only the part that is written to takes memory.
        pool=np.empty(int(steps.sum()) + len(tables.z), _ODDS),
        used=np.zeros(1, np.int64),
        free=np.ones(n),
        awaited=np.empty(n, np.int64),
        n_awaited=np.zeros(1, np.int64),
    )


def fill_odds(galaxies: Galaxies, t: Tables, odds: Odds, rows: np.ndarray) -> None:
    """Work out the odds of some galaxies at each redshift at which they could matter."""
    # Galaxies of like brightness matter at the same redshifts.
    rows = rows[np.argsort(galaxies.photometry.mag[rows])]
    for start in range(0, len(rows), _GALAXIES_AT_ONCE):
        some = rows[start : start + _GALAXIES_AT_ONCE]
        photometry = galaxies.photometry.take(some)
        brightest = photometry.mag[0]
        first = np.argmax(brightest - t.m_star < FAINTEST_DMAG + RAMP_MAG + _ROUNDING_MAG)
        first_central = np.sum(
            np.maximum.accumulate(t.m_star) + FAINTEST_CENTRAL_DMAG + _ROUNDING_MAG < brightest
        )
        _store_odds(
            some,
            photometry.mag,
            galaxies.z_phot[some],
            galaxies.z_phot_err[some],
            densities(photometry, t.field),
            densities(photometry, np.ascontiguousarray(t.satellites[:, first:])),
            densities(photometry, np.ascontiguousarray(t.centrals[:, first_central:])),
            t,
            odds,
            np.empty((4, len(t.z)), np.float32),
        )


def fill_awaited(galaxies: Galaxies, t: Tables, odds: Odds) -> bool:
    """Work out the odds that `gather` found missing, and say if there were any."""
    rows, odds.n_awaited[0] = odds.awaited[: odds.n_awaited[0]], 0
    fill_odds(galaxies, t, odds, rows)
    return len(rows) > 0


@inner
def _matters(dmag_star: float, scale: float, member: float, central: float) -> bool:
    return max(member, central if dmag_star < -1 else 0.0) * scale**2 > _NEGLIGIBLE


@kernel
def _store_odds(
    rows: np.ndarray,
    mags: np.ndarray,
    z_phot: np.ndarray,
    z_phot_err: np.ndarray,
    in_field: np.ndarray,
    as_satellite: np.ndarray,
    as_central: np.ndarray,
    t: Tables,
    odds: Odds,
    scratch: np.ndarray,
) -> None:
    """From colour densities to odds. The last two densities cover only the last steps."""
    first_satellite, first_central = (
        len(t.z) - as_satellite.shape[1],
        len(t.z) - as_central.shape[1],
    )
    z, m_star, scale = t.z[first_satellite:], t.m_star[first_satellite:], t.scale[first_satellite:]
    n, faintest = len(z), len(t.luminosity) - 1
    brightness, member, red, central = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(len(rows)):
        g, mag = rows[i], mags[i]
        place = (mag - _FIRST_MAG) / _COLOR_MAG_STEP
        low, high_share = int(place), place - int(place)
        field = ridge = 1e-30
        for k in range(t.field.shape[1]):
            weight = (
                t.field_weights[low, k] * (1 - high_share)
                + t.field_weights[low + 1, k] * high_share
            )
            field += weight * in_field[i, k]
            ridge = field if k < _N_RIDGE else ridge
        count = t.field_counts[int((mag - _FIRST_MAG) / _MAG_STEP + 0.5)]
        # Photo-z speak only for the share of the galaxy that is off the red sequence, since its
        # colours have spoken for the rest.
        blueness = (1 - ridge / field) / count if z_phot[i] > 0 else 0.0
        per_field = 1 / (field * count)
        # Plain loops run in SIMD lanes.
        for k in range(n):
            dmag_star = mag - m_star[k]
            index = min(max(0, int((dmag_star - BRIGHTEST_DMAG) * (1 / DMAG_STEP))), faintest)
            is_bright = dmag_star < FAINTEST_DMAG + RAMP_MAG
            brightness[k] = t.luminosity[np.uint64(index)] if is_bright else 0
        for k in range(n):
            member[k] = red[k] = brightness[k] * as_satellite[i, k] * per_field
        if blueness > 0:
            blue, middle, error = (
                t.blue[int(place + 0.5)][first_satellite:],
                z_phot[i],
                z_phot_err[i],
            )
            for k in range(n):
                in_z = photo_z_density(z[k], middle, error)
                member[k] += brightness[k] * blueness * in_z * blue[k]
        for k in range(n):
            central[k] = 0
        for step in range(first_central, len(t.z)):
            if mag - t.m_star[step] < FAINTEST_CENTRAL_DMAG:
                central[step - first_satellite] = as_central[i, step - first_central] * per_field
        first, last, start = 0, n, odds.used[0]
        while first < last and not _matters(
            mag - m_star[first], scale[first], member[first], central[first]
        ):
            first += 1
        while first < last and not _matters(
            mag - m_star[last - 1], scale[last - 1], member[last - 1], central[last - 1]
        ):
            last -= 1
        for k in range(first, last):
            entry = odds.pool[np.uint64(start + k - first)]
            entry.member, entry.red, entry.central = member[k], red[k], central[k]
        first, last = first + first_satellite, last + first_satellite
        odds.start[g], odds.first[g], odds.last[g] = start - first, first, last
        odds.used[0] += last - first


@inner
def gather(
    galaxies: Galaxies,
    t: Tables,
    odds: Odds,
    east: float,
    north: float,
    first: int,
    last: int,
    radius: float,
    slack: float,
    reach: float,
    out: np.ndarray,
) -> int:
    """List in `out` the galaxies near a place that matter at some step from first to last.

    Near is within `radius` Mpc/h, or `reach` arcmin if that is less, plus `slack` arcmin.
    Gives their number, or -1 if `fill_awaited` must come first. To work the odds out from here
    would double the time that compiling takes.
    """
    n, is_whole = 0, True
    reach = min(reach, radius / t.scale[first]) + slack
    n_east = (len(galaxies.cell_start) - 1) // galaxies.n_north
    x, y = (east - galaxies.west) / CELL_ARCMIN, (north - galaxies.south) / CELL_ARCMIN
    span, longest_stride = reach / CELL_ARCMIN, 256
    while longest_stride >= last - first:
        longest_stride //= 2
    for i in range(max(0, int(x - span)), min(n_east, int(x + span) + 1)):
        for j in range(max(0, int(y - span)), min(galaxies.n_north, int(y + span) + 1)):
            gap = max(i - x, x - i - 1, 0.0) ** 2 + max(j - y, y - j - 1, 0.0) ** 2
            if gap > span**2:
                continue
            # The further the cell, the lower the redshifts that reach it, and so the brighter
            # the galaxies that can matter.
            beyond = np.sqrt(gap) * CELL_ARCMIN - slack
            step, stride = first, longest_stride
            while stride:
                if step + stride < last and t.scale[step + stride] * beyond < radius:
                    step += stride
                stride //= 2
            faintest = t.m_star[step] + FAINTEST_DMAG + RAMP_MAG
            cell = i * galaxies.n_north + j
            for g in range(galaxies.cell_start[cell], galaxies.cell_start[cell + 1]):
                if galaxies.photometry.mag[g] > faintest:
                    break
                distance = np.sqrt(
                    (galaxies.east[g] - east) ** 2 + (galaxies.north[g] - north) ** 2
                )
                if distance > reach:
                    continue
                if odds.first[g] < 0:
                    if odds.first[g] == UNKNOWN:
                        odds.first[g], odds.awaited[odds.n_awaited[0]] = _AWAITED, g
                        odds.n_awaited[0] += 1
                    is_whole = False
                    continue
                nearest = max(odds.first[g], first)
                if (
                    nearest < min(odds.last[g], last)
                    and (distance - slack) * t.scale[nearest] < radius
                ):
                    out[n] = g
                    n += 1
    return n if is_whole else -1


@inner
def is_covered(galaxies: Galaxies, east: float, north: float, level: int) -> bool:
    """Whether a point of the tile's plane has at least this level of coverage."""
    n_east, n_north = galaxies.covered.shape
    i = int((east - galaxies.covered_west_arcmin) / galaxies.covered_cell_arcmin)
    j = int((north - galaxies.covered_south_arcmin) / galaxies.covered_cell_arcmin)
    return galaxies.covered[min(max(i, 0), n_east - 1), min(max(j, 0), n_north - 1)] >= level


@inner
def fill_ring_cover(
    galaxies: Galaxies, t: Tables, east: float, north: float, level: int, out: np.ndarray
) -> None:
    """The share of each ring round a place that has at least this level of coverage."""
    for ring in range(len(t.ring_east)):
        hits = 0
        for point in range(t.ring_east.shape[1]):
            x, y = east + t.ring_east[ring, point], north + t.ring_north[ring, point]
            hits += is_covered(galaxies, x, y, level)
        out[ring] = hits / t.ring_east.shape[1]
