"""What counts and clustering need of a search: its sky, mask, area, randoms and counts."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import runs
from astroclust.catalog.runs import read_null_sample
from astroclust.column_table import Meaning
from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.engine.completeness.selection import least_score
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_values
from astroclust.engine.search_run import is_searched, tiles_of
from astroclust.field import Positions
from astroclust.registry import blaming
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import Cosmology

#: The cuts in richness, and the width in redshift, of the counts.
_LEAST_RICHNESSES = (10, 20, 40)
_Z_BIN = 0.1
#: -d ln N(> richness) / d ln richness is fitted, with this as a prior worth so many clusters.
_USUAL_SLOPE, _PRIOR_CLUSTERS = 2.5, 10
#: The depths over which a cluster's chance of detection is averaged.
_DEPTH_QUANTILES = (np.arange(50) + 0.5) / 50

# fmt: off
MEANINGS = {
    "pixel": Meaning("Nested HEALPix pixel of NSIDE 1024", "pos.healpix"),
    "ra": Meaning("Right ascension (ICRS)", "pos.eq.ra;meta.main", "deg", ".6f"),
    "dec": Meaning("Declination (ICRS)", "pos.eq.dec;meta.main", "deg", ".6f"),
    "fracgood": Meaning("Share of the pixel that was searched", "arith.ratio", "", ".3f"),
    "zmax": Meaning("Redshift to which it is volume-limited", "src.redshift;stat.max", "", ".3f"),
    "z": Meaning("Redshift", "src.redshift", "", ".2f"),
    "area": Meaning("Area that is volume-limited at z", "phys.angArea", "deg2", ".3f"),
    "ztrue": Meaning("Redshift of the cluster that was moved here", "src.redshift", "", ".4f"),
    "lambda_in": Meaning("Its richness", "src.density", "", ".1f"),
    "avg_lambdaout": Meaning("Richness measured for such injections", "src.density", "", ".1f"),
    "weight": Meaning("Its chance of detection here, over its mean", "stat.weight", "", ".3f"),
    "volume_limited": Meaning("1 if ztrue is within the local zmax", "meta.code.qual"),
    "richness_min": Meaning("Least richness counted", "src.density;stat.min"),
    "z_min": Meaning("Lower edge of the bin", "src.redshift;stat.min", "", ".2f"),
    "z_max": Meaning("Upper edge of the bin", "src.redshift;stat.max", "", ".2f"),
    "n": Meaning("Volume-limited detections that pass the cut", "meta.number"),
    "n_false": Meaning("The same among shuffled galaxies", "meta.number"),
    "recovery": Meaning("Detections for each true cluster", "arith.ratio", "", ".3f"),
    "volume_mpc3": Meaning("Comoving volume that is volume-limited", "phys.volume", "Mpc3", ".3e"),
    "density": Meaning("(n - n_false) / recovery / volume", "src.density", "Mpc-3", ".2e"),
    "density_err": Meaning("Its Poisson and injection error", "stat.error", "Mpc-3", ".2e"),
}
# fmt: on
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


@dataclass(frozen=True)
class SearchSelection:
    """A search that `completeness` has been run on."""

    run: runs.Run
    sky: SearchedSky
    #: The injected clusters, and the detections on the real and on the shuffled sky.
    injected: Columns
    found: Columns
    shuffled: Columns

    @classmethod
    def read(cls, catalog: Database, run: runs.Run) -> "SearchSelection":
        sky = SearchedSky(**runs.read_searched_sky(catalog, run.id))
        names = ["ra", "dec", "z_phot", "richness", "score"]
        truth = ["z_true", "richness_true", "confirmed"]
        samples = [
            runs.read_rows(catalog, "injections", run.id, names + truth),
            runs.read_rows(catalog, "detections", run.id, [*names, "p_false"]),
            read_null_sample(catalog, run, names),
        ]
        for sample in samples:
            sample["z_complete"] = sky.z_complete_at(sample["ra"], sample["dec"])
        return cls(run, sky, *samples)

    def zmask(self) -> Columns:
        pixel = self.sky.pixel.astype(np.int64)
        ra, dec = pixels.position_of(pixel, ORDER)
        mask = {"fracgood": self.sky.covered_share, "zmax": self.sky.z_complete}
        return {"pixel": pixel, "ra": ra, "dec": dec, **mask}

    def area(self) -> Columns:
        z = np.arange(0, np.nanmax(self.sky.z_complete, initial=0) + _Z_BIN, 0.01).round(2)
        return {"z": z, "area": self.sky.limited_area_deg2(z)}

    def randoms(self, z: np.ndarray, richness: np.ndarray, each: int, *, cut: bool) -> Columns:
        """Take each cluster to random places, weighted by its chance of being detected there.

        With `cut`, a detection must be confirmed too. A cluster's weights average 1 over the sky.
        """
        from sklearn.linear_model import LogisticRegression, Ridge

        rng, injected = np.random.default_rng(self.run.seed), self.injected
        points = self.sky.draw(rng, each * len(z))
        cluster = np.repeat(np.arange(len(z)), each)
        at_points = _features(z[cluster], richness[cluster], points["z_complete"])
        tried = _features(injected["z_true"], injected["richness_true"], injected["z_complete"])
        seen = injected["confirmed"] > 0 if cut else np.isfinite(injected["score"])
        weight, ln_ratio = np.ones(len(cluster)), np.full(len(cluster), np.nan)
        if len(z) and 0 < seen.mean() < 1:
            chance = LogisticRegression(C=100, max_iter=1000).fit(tried, seen).predict_proba
            depths = np.quantile(points["z_complete"], _DEPTH_QUANTILES)
            usual = np.mean([chance(_features(z, richness, d))[:, 1] for d in depths], axis=0)
            weight = chance(at_points)[:, 1] / usual[cluster]
        if len(z) and (counted := seen & (injected["richness"] > 0)).any():
            measured = np.log(injected["richness"][counted] / injected["richness_true"][counted])
            ln_ratio = Ridge().fit(tried[counted], measured).predict(at_points)
        return {
            "ra": points["ra"],
            "dec": points["dec"],
            "ztrue": z[cluster],
            "lambda_in": richness[cluster],
            "avg_lambdaout": richness[cluster] * np.exp(ln_ratio),
            "weight": weight,
            "volume_limited": z[cluster] <= points["z_complete"],
        }

    def counts(self) -> Columns:
        """The comoving density of the volume-limited sample, in bins about the injected z."""
        cut = least_score(self.run, self.found)
        found, shuffled = (
            take_rows(each, (each["score"] >= cut) & (each["z_phot"] <= each["z_complete"]))
            for each in (self.found, self.shuffled)
        )
        last = np.nanmax(self.sky.z_complete, initial=0)
        rows = []
        for least in _LEAST_RICHNESSES:
            excess = np.log(found["richness"][found["richness"] >= least] / least)
            slope = (len(excess) + _PRIOR_CLUSTERS) / (
                excess.sum() + _PRIOR_CLUSTERS / _USUAL_SLOPE
            )
            for low, high in pairwise(np.arange(_Z_BIN / 2, last + _Z_BIN, _Z_BIN).round(2)):
                n, n_false = (
                    np.count_nonzero(
                        (s["richness"] >= least) & (s["z_phot"] >= low) & (s["z_phot"] < high)
                    )
                    for s in (found, shuffled)
                )
                z, limit = self.injected["z_true"], self.injected["z_complete"]
                alike = take_rows(self.injected, (z >= low) & (z < high) & (limit >= low))
                recovery, recovery_err = _recovery(alike, least, slope)
                volume = _volume_mpc3(self.sky, low, high, self.run.cosmology)
                per_cluster = 1 / (recovery * volume) if recovery * volume > 0 else np.nan
                density = np.maximum(n - n_false, 0) * per_cluster
                poisson = np.sqrt(np.maximum(n + n_false, 1)) * per_cluster
                error = np.hypot(poisson, density * recovery_err * per_cluster * volume)
                rows.append((least, low, high, n, n_false, recovery, volume, density, error))
        names = "richness_min z_min z_max n n_false recovery volume_mpc3 density density_err"
        return {name: np.array([row[k] for row in rows]) for k, name in enumerate(names.split())}


def _features(z: np.ndarray, richness: np.ndarray, z_complete: np.ndarray) -> np.ndarray:
    """What the chance of a detection rests on. It falls ever faster past the local limit."""
    depth = np.nan_to_num(np.log(z / np.maximum(z_complete, 0.01)))
    past = (np.maximum(depth - knot, 0) for knot in (0, 0.2, 0.4))
    return np.column_stack([np.log(richness), z, depth, *past])


def _recovery(injected: Columns, least: float, slope: float) -> tuple[float, float]:
    """Detections above a richness, for each cluster that is truly above it; and the error.

    Each injected richness stands for those round it, which follow a power law. So this holds the
    clusters that are missed, the bias of the richness, and its scatter across the cut.
    """
    levels = np.unique(injected["richness_true"])
    # A far poorer cluster passes only on top of a real one, which is counted already.
    levels = levels[levels >= least / 2]
    if len(levels) < 2 or not levels[0] < least <= levels[-1]:
        return np.nan, np.nan
    middles = np.sqrt(levels[1:] * levels[:-1])
    edges = np.r_[levels[0] ** 2 / middles[0], middles, np.inf] / least
    total = variance = 0.0
    for level, (low, high) in zip(levels, pairwise(edges), strict=True):
        own = take_rows(injected, injected["richness_true"] == level)
        ratio = np.where(own["confirmed"] > 0, np.nan_to_num(own["richness"]) / level, 0)
        passing = np.clip(ratio**slope, high**-slope, low**-slope) - high**-slope
        total, variance = total + passing.mean(), variance + passing.var() / len(passing)
    return total, np.sqrt(variance)


def _volume_mpc3(sky: SearchedSky, low: float, high: float, cosmology: Cosmology) -> float:
    near, far = (cosmology.comoving_distance_mpc(z) for z in (low, sky.z_complete.clip(low, high)))
    return float(np.nansum(sky.area_deg2 * np.radians(1) ** 2 * (far**3 - near**3) / 3))
