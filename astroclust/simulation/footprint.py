"""The covered sky: a strip along a great circle, with holes and uneven depth.

Everything is drawn in the strip's own longitude and latitude (degrees, zero at its centre) and
turned to RA and Dec last, so RA 0 and the poles are not special.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from astroclust.simulation.options import SkyOptions
from astroclust.sky.geometry import from_vectors, separation_arcmin, unit_vectors

# The strip of sky is at most as high as Stripe 82, and is made in patches of this length.
MAX_HEIGHT_DEG = 2.5
PATCH_LENGTH_DEG = 2.0


@dataclass(frozen=True, eq=False)
class Footprint:
    center: tuple[float, float]
    lon_range: tuple[float, float]
    max_lat: float
    holes: np.ndarray  # rows of longitude, latitude and radius in arcmin
    depth_variation_mag: float
    depth_phases: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, options: SkyOptions) -> Self:
        max_lat = min(MAX_HEIGHT_DEG, np.sqrt(options.area_deg2)) / 2
        max_lon = options.area_deg2 / np.degrees(np.sin(np.radians(max_lat))) / 4
        strip = cls(
            center=options.center,
            lon_range=(-max_lon, max_lon),
            max_lat=max_lat,
            holes=np.empty((0, 3)),
            depth_variation_mag=options.depth_variation_mag,
            depth_phases=rng.uniform(0, 2 * np.pi, 2),
        )
        n = round(options.holes_per_deg2 * options.area_deg2)
        radius_arcmin = 0.7 * 4 ** rng.random(n)
        return replace(strip, holes=np.column_stack([*strip.uniform(rng, n), radius_arcmin]))

    @property
    def area_deg2(self) -> float:
        """Holes included."""
        return float(np.ptp(self.lon_range) * 2 * np.degrees(np.sin(np.radians(self.max_lat))))

    def patches(self) -> list[Self]:
        count = int(np.ceil(np.ptp(self.lon_range) / PATCH_LENGTH_DEG))
        edges = np.linspace(*self.lon_range, count + 1)
        return [replace(self, lon_range=(edges[k], edges[k + 1])) for k in range(count)]

    def uniform(self, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Points anywhere in the strip, holes included."""
        sin_lat = rng.uniform(-1, 1, n) * np.sin(np.radians(self.max_lat))
        return rng.uniform(*self.lon_range, n), np.degrees(np.arcsin(sin_lat))

    def uniform_covered(self, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Points in the strip and outside the holes."""
        lon, lat = self.uniform(rng, n)
        while (lost := ~self.covers(lon, lat)).any():
            lon[lost], lat[lost] = self.uniform(rng, int(lost.sum()))
        return lon, lat

    def covers(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        covered = (lon >= self.lon_range[0]) & (lon <= self.lon_range[1])
        covered &= abs(lat) <= self.max_lat
        order = np.argsort(lon)
        reach_deg = self.holes[:, 2:] / 59  # generous: a degree of longitude is a little short
        spans = np.searchsorted(lon[order], self.holes[:, :1] + reach_deg * [-1, 1])
        occupied = spans[:, 1] > spans[:, 0]
        for hole, (start, end) in zip(self.holes[occupied], spans[occupied], strict=True):
            near = order[start:end]
            covered[near] &= separation_arcmin(lon[near], lat[near], hole[0], hole[1]) > hole[2]
        return covered

    def extra_depth_mag(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Bands across the strip, as from camera columns, and slow waves along it."""
        across = np.sin(2 * np.pi * lat / 0.84 + self.depth_phases[0])
        along = np.sin(2 * np.pi * lon / 1.9 + self.depth_phases[1])
        return self.depth_variation_mag * (across + along) / 2

    def to_sky(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """RA and Dec."""
        ra, dec = self.center
        axes = unit_vectors([ra, ra + 90, ra], [dec, 0, dec + 90])
        return from_vectors(np.einsum("ni,ij->nj", unit_vectors(lon, lat), axes))
