"""Where a search could have found a cluster, and to which redshift it is volume-limited there."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from astroclust.columns import Columns, Tables, concatenate
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_values
from astroclust.engine.search_run import is_searched, tiles_of
from astroclust.field import Positions
from astroclust.registry import blaming
from astroclust.sky import geometry, pixels

#: The limit in redshift is kept in pixels of 3.4 arcmin, and the mask in 64ths of those.
ORDER = 10
_MASK_ORDER = 13
_PARTS = 4 ** (_MASK_ORDER - ORDER)


@dataclass(frozen=True)
class SearchedSky:
    """The rows of the table `searched_sky`, by rising `pixel`."""

    pixel: np.ndarray
    covered: np.ndarray
    z_complete: np.ndarray

    @classmethod
    def measure(cls, task: Task, runner: Runner) -> "SearchedSky":
        parts = runner.run(partial(_map_tile, task), list(tiles_of(task)), title="Mask")
        return cls(**concatenate([part.get("searched_sky", {}) for part in parts]))

    @cached_property
    def _mask(self) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(self.covered)), np.uint8))
        return bits.reshape(-1, _PARTS)

    @cached_property
    def covered_share(self) -> np.ndarray:
        return np.asarray(self._mask.mean(axis=1))

    @property
    def area_deg2(self) -> np.ndarray:
        """Of each pixel."""
        return self.covered_share * pixels.area_arcmin2(ORDER) / 3600

    def limited_area_deg2(self, z: np.ndarray) -> np.ndarray:
        """The area that is volume-limited at each redshift."""
        return np.array([self.area_deg2[self.z_complete >= each].sum() for each in z])

    def draw(self, rng: np.random.Generator, count: int) -> Columns:
        """`ra`, `dec` and `z_complete` of uniform random points."""
        row = rng.choice(len(self.pixel), count, p=self.covered_share / self.covered_share.sum())
        part, missed = np.zeros(count, int), np.arange(count)
        while len(missed):
            part[missed] = rng.integers(_PARTS, size=len(missed))
            missed = missed[self._mask[row[missed], part[missed]] == 0]
        fine = self.pixel[row].astype(np.int64) * _PARTS + part
        ra, dec = pixels.position_of(fine, _MASK_ORDER, *rng.random((2, count)))
        return {"ra": ra, "dec": dec, "z_complete": self.z_complete[row]}

    def z_complete_at(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """NaN off the map."""
        pixel = pixels.pixel_of(ra, dec, ORDER)
        row = np.searchsorted(self.pixel, pixel).clip(max=len(self.pixel) - 1)
        return np.where(self.pixel[row] == pixel, self.z_complete[row], np.nan)


def _map_tile(task: Task, tile_pixel: int, threads: int) -> Tables:
    tile, _ = task.load(tile_pixel, threads)
    fine = pixels.children(tile_pixel, pixels.TILE_ORDER, _MASK_ORDER)
    ra, dec = pixels.position_of(fine, _MASK_ORDER)
    east, north = geometry.to_plane(ra, dec, tile.ra, tile.dec)
    mask = tile.coverage.contains(east, north)
    mask[mask] = is_searched(tile, ra[mask], dec[mask])
    mask = mask.reshape(-1, _PARTS)
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return {}
    # The method is asked at the mean of each pixel's covered parts.
    east, north = (np.average(v.reshape(-1, _PARTS)[rows], 1, mask[rows]) for v in (east, north))
    places = Positions(*geometry.from_plane(east, north, tile.ra, tile.dec), np.zeros(len(rows)))
    with blaming(task.method_name):
        values = checked_values(task.method.detect_many(tile, places), len(rows)).values
    return {
        "searched_sky": {
            "pixel": fine[rows * _PARTS] // _PARTS,
            "covered": np.array([np.packbits(bits).tobytes().hex() for bits in mask[rows]], object),
            "z_complete": values.get("z_complete", np.full(len(rows), np.nan)),
        }
    }
