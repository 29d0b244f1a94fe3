"""The method of Mahmoud, Takey & Shoukry (2016). `docs/papers.md` describes it."""

from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np

from astroclust import Field, VelocityFit
from astroclust.science.density import MAHMOUD_2016
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S
from astroclust_methods.papers import embedding
from astroclust_methods.papers.algorithm import FEWEST_GALAXIES, ColourGrouping
from astroclust_methods.papers.grouping import kmeans, share_in_group_of

#: The standard deviation of a Gaussian over its median absolute deviation.
_SIGMA_PER_MAD = 1.4826
# Below this, a spread of velocities is the luck of a few galaxies.
_SMALLEST_SIGMA_KM_S = 50.0


@dataclass(frozen=True, kw_only=True)
class Spectral(ColourGrouping):
    """Spectral clustering in colour and magnitude (Mahmoud et al. 2016). Needs griz and photo-z."""

    distance: embedding.Distance = "euclidean"
    sigma: float = 1.0
    self_tune: bool = False
    neighbour: int = 7
    max_k: int = 6
    radius_mpc: float = 3.0
    clip_sigma: float = 3.0

    papers: ClassVar = {"cluster": [MAHMOUD_2016], "virgo": [MAHMOUD_2016]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("distance", get_args(embedding.Distance))
        self._require(0.01, 100, "sigma", "radius_mpc")
        self._require(1, 100, "neighbour", "clip_sigma")
        self._require(2, 20, "max_k")

    def group(self, features: np.ndarray) -> np.ndarray:
        return self._group(features, self.distance, self_tune=self.self_tune)

    def _group(
        self, features: np.ndarray, distance: embedding.Distance, *, self_tune: bool
    ) -> np.ndarray:
        points, stand_in = embedding.landmarks(features)
        if self_tune:
            similarity = embedding.local_affinity(points, distance, self.neighbour)
            # As many groups as points would align perfectly.
            most = max(2, min(self.max_k, len(points) // FEWEST_GALAXIES))
            vectors = embedding.best_aligned(embedding.leading_vectors(similarity, most))
        else:
            similarity = embedding.affinity(points, distance, self.sigma)
            vectors = embedding.leading_vectors(similarity, self.k)
        return kmeans(vectors, vectors.shape[1], cosine=True)[stand_in]

    def fit_velocities(self, field: Field) -> VelocityFit:
        """Algorithm 1 in position and velocity: take the group at the start, then settle."""
        assert field.cz_km_s is not None
        radius = self._radius_arcmin(field, field.cz_km_s)
        window = self.velocity_window_km_s * (1 + field.cz_km_s / C_KM_S)
        scaled = (field.features - [0, 0, field.cz_km_s]) / [radius, radius, window]
        near = np.flatnonzero((field.separation_arcmin < 2 * radius) & (np.abs(scaled[:, 2]) < 1))
        members = np.zeros(len(field), bool)
        if len(near) < FEWEST_GALAXIES:
            return VelocityFit(probability=members.astype(float))

        # The paper's sigma and k suit colours; here only the data can set them.
        distances = self._group(scaled[near], "euclidean", self_tune=True)
        share = share_in_group_of(distances, int(np.linalg.norm(scaled[near], axis=1).argmin()))
        members[near] = (share > 0) & (share >= min(self.threshold, share.max()))

        vectors = geometry.unit_vectors(field["ra"], field["dec"])
        for _ in range(self.max_iterations):
            east, north = np.median(field.offsets_arcmin[members], axis=0)
            center = geometry.from_plane(east, north, field.ra, field.dec)
            offset = np.abs(field["cz"] - np.median(field["cz"][members]))
            spread = max(_SIGMA_PER_MAD * np.median(offset[members]), _SMALLEST_SIGMA_KM_S)
            apart = np.linalg.norm(vectors - geometry.unit_vectors(*center), axis=1)
            previous = members
            members = (apart < geometry.chord(radius)) & (
                offset < min(self.clip_sigma * spread, window)
            )
            if members.sum() < FEWEST_GALAXIES:
                return VelocityFit(probability=np.zeros(len(field)))
            if (members == previous).all():
                break
        return VelocityFit(
            probability=members.astype(float),
            center_ra=float(center[0]),
            center_dec=float(center[1]),
            details={"groups": distances.shape[1], "radius_arcmin": radius},
        )

    def _radius_arcmin(self, field: Field, cz_km_s: float) -> float:
        distance_mpc = field.distance_mpc or float(
            field.cosmology.comoving_distance_mpc(max(cz_km_s, 0) / C_KM_S) / (1 + cz_km_s / C_KM_S)
        )
        return float(60 * np.degrees(np.arctan2(self.radius_mpc, distance_mpc)))
