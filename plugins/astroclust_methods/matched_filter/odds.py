"""Each galaxy's odds of being a member at each redshift, worked out when a place first needs it."""

import weakref
from typing import NamedTuple

import numpy as np
from numpy import float32

from astroclust import kernel

from . import profiles
from .background import COLOR_MAGS, MAGS, RIDGE_REDSHIFTS
from .galaxies import Galaxies
from .inner import LANES, inner
from .likelihood import densities, fill_densities, photo_z_density
from .tables import Tables

# All of these are our own choices.
#: A galaxy fainter than m* plus this many magnitudes is never taken for the central.
FAINTEST_CENTRAL_DMAG = 0.6
#: So many odds of each kind are kept, in 36 MB. To work them out again costs less than the
#: memory for a whole tile would.
POOL_SIZE = 3_000_000
# A galaxy is left out at redshifts where, even in the core of a rich cluster, it would have
# odds below about 0.01.
_NEGLIGIBLE = 1e-4
# Odds are held to this, so that no product overflows in single precision.
_LARGEST_ODDS = float32(1e25)
# Only a galaxy brighter than this m - m* is kept for its odds as the central alone.
_LONE_CENTRAL_DMAG = -1.0
# The densities of members and of centrals in m - m* are tabulated from here, with this step.
_BRIGHTEST_DMAG = -5.0
_DMAG_STEP = 0.01
_DMAGS = _BRIGHTEST_DMAG + _DMAG_STEP * (np.arange(800) + 0.5)
_AS_MEMBER = profiles.luminosity(_DMAGS).astype(float32)
_AS_CENTRAL = (_DMAGS < FAINTEST_CENTRAL_DMAG) * profiles.central_brightness(
    _DMAGS, profiles.LOG_USUAL_RICHNESS, profiles.USUAL_CENTRAL_SCATTER
).astype(float32)
_N_RIDGE = len(RIDGE_REDSHIFTS)
_FIRST_MAG = MAGS[0]
_MAG_STEP = MAGS[1] - MAGS[0]
_COLOR_MAG_STEP = COLOR_MAGS[1] - COLOR_MAGS[0]
# Memory passes from one tile's pool to the next, since its first use costs more than the odds do.
_spare_memory: list[np.ndarray] = []


class Odds(NamedTuple):
    """Colour-and-magnitude odds against the field.

    Galaxy g has them at the redshift steps from first[g] up to last[g], at start[g] + step.
    """

    start: np.ndarray
    first: np.ndarray
    last: np.ndarray
    #: As any member, as a red one, and as the central of a cluster of the usual richness.
    member: np.ndarray
    red: np.ndarray
    central: np.ndarray


class OddsPool:
    """The odds of the galaxies that were last needed."""

    def __init__(self, galaxies: Galaxies, tables: Tables) -> None:
        self._galaxies, self._tables = galaxies, tables
        # For each of `MAGS`, the first step with so faint an m*, or a few before that, to leave
        # SIMD loops no remainder.
        first = np.searchsorted(np.maximum.accumulate(tables.m_star), MAGS)
        self._first_steps = np.maximum(first - (first - len(tables.z)) % LANES, 0)
        n = len(galaxies.row)
        ranges = np.empty(n, np.int64), *np.empty((2, n), np.int16)
        try:
            memory = _spare_memory.pop()
        except IndexError:
            memory = np.empty((3, POOL_SIZE), float32)
        weakref.finalize(self, _spare_memory.append, memory)
        self.odds = Odds(*ranges, *memory)
        #: The galaxies that have odds, or are about to be given them.
        self.seen = np.zeros(n, bool)
        self.used = 0

    def clear(self) -> None:
        self.seen[:], self.used = False, 0

    def _first_step(self, m_star: np.ndarray) -> np.ndarray:
        """A step no later than the first that has so faint an m*."""
        return self._first_steps.take(((m_star - _FIRST_MAG) / _MAG_STEP).astype(int), mode="clip")

    def add(self, galaxy: np.ndarray) -> bool:
        """Work out the odds of more galaxies. With no room for them, clear the pool and say so."""
        t, mag = self._tables, self._galaxies.mag[galaxy]
        first = self._first_step(mag - profiles.FAINTEST_DMAG - profiles.RAMP_MAG)
        ends = self.used + np.cumsum(len(t.z) - first)
        if ends[-1] > len(self.odds.member):
            if self.used:
                self.clear()
                return False
            self.odds = Odds(*self.odds[:3], *np.empty((3, ends[-1]), float32))
        self.used, start, odds = int(ends[-1]), ends - len(t.z), self.odds
        rows = self._galaxies.row[galaxy]
        photometry = self._galaxies.photometry.take(rows)
        first_central = self._first_step(mag - FAINTEST_CENTRAL_DMAG)
        fill_densities(photometry, t.satellites, first, start, odds.red)
        fill_densities(photometry, t.centrals, first_central, start, odds.central)
        odds.start[galaxy], odds.first[galaxy] = start, first
        photo_z = self._galaxies.z_phot[rows], self._galaxies.z_phot_err[rows]
        in_field = densities(photometry, t.field)
        _to_odds(galaxy, mag, *photo_z, first_central, in_field, t, odds)
        return True


@inner
def _matters(t: Tables, odds: Odds, g: int, mag: float32, step: int) -> bool:
    entry, dmag_star = odds.start[g] + step, mag - t.m_star[step]
    best = odds.member[entry]
    if dmag_star < _LONE_CENTRAL_DMAG:
        best = max(best, odds.central[entry] / _AS_CENTRAL[_dmag_index(dmag_star)])
    return best * t.scale[step] ** 2 > _NEGLIGIBLE


@inner
def _dmag_index(dmag_star: float32) -> np.uint32:
    index = (dmag_star - float32(_BRIGHTEST_DMAG)) * float32(1 / _DMAG_STEP)
    return np.uint32(np.int32(min(max(index, float32(0)), float32(len(_DMAGS) - 1))))


@inner
def _mixture(t: Tables, each: np.ndarray, place: float, begin: int, end: int) -> float32:
    """The sum of some field populations, at a fractional index of `COLOR_MAGS`."""
    low, share, total = int(place), float32(place - int(place)), float32(0)
    for k in range(np.uint64(begin), np.uint64(end)):
        below, above = t.field_weights[low, k], t.field_weights[low + 1, k]
        total += (below + share * (above - below)) * each[k]
    return total


@kernel
def _to_odds(
    galaxy: np.ndarray,
    mags: np.ndarray,
    z_phot: np.ndarray,
    z_phot_err: np.ndarray,
    first_central: np.ndarray,
    in_field: np.ndarray,
    t: Tables,
    odds: Odds,
) -> None:
    """Turn the colour densities in `odds.red` and `odds.central` into odds."""
    end = np.uint64(len(t.z))
    for i in range(len(galaxy)):
        g, mag = galaxy[i], mags[i]
        place = (mag - _FIRST_MAG) / _COLOR_MAG_STEP
        ridge = _mixture(t, in_field[i], place, 0, _N_RIDGE) + 1e-30
        field = ridge + _mixture(t, in_field[i], place, _N_RIDGE, in_field.shape[1])
        count = t.field_counts[int((mag - _FIRST_MAG) / _MAG_STEP + 0.5)]
        per_field = float32(min(1 / (field * count), 1e30))
        # Photo-z speak only for the share of the galaxy that is off the red sequence, since its
        # colours have spoken for the rest.
        blueness, middle, error = float32(0), float32(0), float32(0)
        if z_phot[i] > 0:
            blueness = float32((1 - ridge / field) / count)
            middle, error = float32(z_phot[i]), float32(z_phot_err[i])
        start, first, blue_row = (
            np.uint64(odds.start[g]),
            np.uint64(odds.first[g]),
            int(place + 0.5),
        )
        for step in range(first, end):
            odds.member[start + step] = _AS_MEMBER[_dmag_index(mag - t.m_star[step])]
        for step in range(first, end):
            red = odds.red[start + step] * odds.member[start + step] * per_field
            odds.red[start + step] = min(red, _LARGEST_ODDS)
        for step in range(first, end):
            blue = blueness * photo_z_density(t.z[step], middle, error) * t.blue[blue_row, step]
            odds.member[start + step] = odds.member[start + step] * blue + odds.red[start + step]
        for step in range(first, np.uint64(first_central[i])):
            odds.central[start + step] = 0
        for step in range(np.uint64(first_central[i]), end):
            brightness = _AS_CENTRAL[_dmag_index(mag - t.m_star[step])]
            central = odds.central[start + step] * brightness * per_field
            odds.central[start + step] = min(central, _LARGEST_ODDS)
        low, high = int(odds.first[g]), len(t.z)
        while low < high and not _matters(t, odds, g, mag, low):
            low += 1
        while low < high and not _matters(t, odds, g, mag, high - 1):
            high -= 1
        odds.first[g], odds.last[g] = low, high
