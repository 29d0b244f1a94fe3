"""Which sky a fetch asks for."""

from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import candidates, fetches
from astroclust.catalog.database import writing
from astroclust.columns import Columns
from astroclust.errors import UsageError
from astroclust.ingest.archives.lanes import MOST_REQUESTS
from astroclust.ingest.archives.regions import ALL_SKY, STRIPE_82, Box, Cone, Patch, Region
from astroclust.sky import geometry

# These sizes are our own choices.
#: With no candidate in it, a region up to this size is fetched whole without being asked to.
_SMALL_REGION_DEG2 = 10.0
#: Where no region bounds them, random cones lie this far from a candidate, in like sky.
_RANDOM_OFFSET_ARCMIN = (25.0, 90.0)


@dataclass(frozen=True, kw_only=True)
class WantedSky:
    """Which sky to fetch."""

    #: None for wherever the stored candidates are.
    region: Region | None
    radius_arcmin: float
    n_randoms: int
    seed: int
    whole: bool

    def __post_init__(self) -> None:
        if not 0.1 <= self.radius_arcmin <= 600:
            raise UsageError("--radius takes 0.1 to 600 arcmin.")
        if not (0 <= self.n_randoms <= 10_000 and 0 <= self.seed < 2**63):
            raise UsageError("--randoms takes 0 to 10000, and --seed a whole number from 0.")
        if self.whole and self.region is None:
            raise UsageError("--whole needs --region, --box or --cone.")

    def candidates(self, db: Database) -> Columns:
        stored = candidates.read_candidates(db)
        inside = (self.region or ALL_SKY).contains(stored["ra"], stored["dec"])
        if inside.sum() > MOST_REQUESTS:
            raise UsageError(
                f"One fetch takes the cones of at most {MOST_REQUESTS:,} candidates. "
                "Fetch them in parts with --box."
            )
        return {name: values[inside] for name, values in stored.items()}

    def patches(self, db: Database, centers: Columns, *, listed: bool, keep: bool) -> list[Patch]:
        """`listed` says that candidates were asked for, so that none means nothing to fetch."""
        region, count = self.region, len(centers["ra"])
        wanted = self._cones(centers["ra"], centers["dec"], "candidate")
        randoms_deg2 = self.n_randoms * Cone(0, 0, self.radius_arcmin).area_deg2
        enough_deg2 = randoms_deg2 if count else 0 if listed else _SMALL_REGION_DEG2
        if region and (self.whole or region.area_deg2 <= enough_deg2):
            return wanted + region.patches()
        if count and self.n_randoms:
            wanted += self._cones(*self._randoms(db, centers, keep=keep), "random")
        return wanted

    def _cones(self, ra: np.ndarray, dec: np.ndarray, role: str) -> list[Patch]:
        centers = zip(ra.tolist(), dec.tolist(), strict=True)
        return [p for center in centers for p in Cone(*center, self.radius_arcmin).patches(role)]

    def _randoms(
        self, db: Database, centers: Columns, *, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = np.random.default_rng([self.seed, 0xFE7C]).random((self.n_randoms, 3))
        if self.region and self.region != ALL_SKY:
            # The coadd ends at the stripe's edges, so whole cones keep away from them.
            edge = STRIPE_82.dec_max - min(self.radius_arcmin / 60, 1.0)
            inner = Box(STRIPE_82.ra_min, STRIPE_82.ra_max, -edge, edge)
            return (inner if self.region == STRIPE_82 else self.region).random_points(shares)
        host = (shares[:, 2] * len(centers["ra"])).astype(int)
        distance = np.interp(shares[:, 0], (0, 1), _RANDOM_OFFSET_ARCMIN)
        offset = distance * np.exp(2j * np.pi * shares[:, 1])
        ra, dec = geometry.from_plane(
            offset.real, offset.imag, centers["ra"][host], centers["dec"][host]
        )
        earlier = fetches.random_cones(db, self.seed)
        reused = min(len(earlier["ra"]), len(ra))
        ra[:reused], dec[:reused] = earlier["ra"][:reused], earlier["dec"][:reused]
        if keep:
            with writing(db):
                fetches.keep_random_cones(db, self.seed, ra, dec)
        return ra, dec
