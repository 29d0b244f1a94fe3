"""The method of Mahmoud, Takey & Shoukry (2016). `docs/methods.md` describes it."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from scipy.linalg import qr
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from astroclust import Field, VelocityFit
from astroclust.science.density import MAHMOUD_2016
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S
from astroclust_methods.papers.algorithm import (
    FEWEST_GALAXIES,
    ColourGrouping,
    kmeans,
    share_in_group_of,
    unit_length,
)

#: The standard deviation of a Gaussian over its median absolute deviation.
_SIGMA_PER_MAD = 1.4826
# Below this, a spread of velocities is the luck of a few galaxies.
_SMALLEST_SIGMA_KM_S = 50.0
Distance = Literal["euclidean", "squared_euclidean", "squared_correlation"]

#: Rows of the affinity matrix, whose solving takes n³. A 1 arcmin circle of the coadd holds 40.
MOST_POINTS = 1000
#: Keeps the graph connected where an affinity underflows.
_WEAKEST_AFFINITY = 1e-100
#: Rounds of assigning points to axes and rotating the axes to them.
_ALIGNMENT_STEPS = 5
#: Alignment costs, which run from 0 to 1, count as equal within this.
_EQUALLY_ALIGNED = 0.001


@dataclass(frozen=True, kw_only=True)
class Spectral(ColourGrouping):
    """Spectral clustering in colour and magnitude (Mahmoud et al. 2016). Needs griz and photo-z."""

    distance: Distance = "euclidean"
    sigma: float = 1.0
    self_tune: bool = False
    neighbour: int = 7
    max_k: int = 6
    radius_mpc: float = 3.0
    clip_sigma: float = 3.0

    papers: ClassVar = {"cluster": [MAHMOUD_2016], "virgo": [MAHMOUD_2016]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("distance", get_args(Distance))
        self._require(0.01, 100, "sigma", "radius_mpc")
        self._require(1, 100, "neighbour", "clip_sigma")
        self._require(2, 20, "max_k")

    def group(self, features: np.ndarray) -> np.ndarray:
        return self._group(features, self.distance, self_tune=self.self_tune)

    def _group(self, features: np.ndarray, distance: Distance, *, self_tune: bool) -> np.ndarray:
        points, stand_in = landmarks(features)
        if self_tune:
            similarity = local_affinity(points, distance, self.neighbour)
            # As many groups as points would align perfectly.
            most = max(2, min(self.max_k, len(points) // FEWEST_GALAXIES))
            vectors = best_aligned(leading_vectors(similarity, most))
        else:
            similarity = affinity(points, distance, self.sigma)
            vectors = leading_vectors(similarity, self.k)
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


def _separations(points: np.ndarray, distance: Distance) -> np.ndarray:
    if distance != "squared_correlation":
        return cdist(points, points)
    shapes = unit_length(points - points.mean(axis=1, keepdims=True))
    return np.maximum(1 - shapes @ shapes.T, 0)


def affinity(points: np.ndarray, distance: Distance, sigma: float) -> np.ndarray:
    """Equation 1 of Mahmoud et al."""
    power = 1 if distance == "euclidean" else 2
    return np.exp(-(_separations(points, distance) ** power) / (2 * sigma**2))


def local_affinity(points: np.ndarray, distance: Distance, neighbour: int) -> np.ndarray:
    """exp(-d² / (sigma_i sigma_j)), where sigma is the distance to a point's nth neighbour."""
    separations = _separations(points, distance)
    rank = min(neighbour, len(points) - 1)
    sigma = np.maximum(np.partition(separations, rank, axis=1)[:, rank], 1e-9)
    return np.exp(-(separations**2) / np.outer(sigma, sigma))


def leading_vectors(similarity: np.ndarray, k: int) -> np.ndarray:
    """The first k eigenvectors of the normalised affinity with its diagonal zeroed.

    The shape is (n, k), or (n, n - 1) where k is more than that.
    """
    from sklearn.manifold import spectral_embedding

    similarity = np.maximum(similarity, _WEAKEST_AFFINITY)
    np.fill_diagonal(similarity, 0)
    vectors = spectral_embedding(
        similarity, n_components=min(k, len(similarity) - 1), drop_first=False, random_state=0
    )
    # scikit-learn divides each row by the root of its degree; Ng, Jordan & Weiss do not.
    return np.asarray(vectors * np.sqrt(similarity.sum(axis=1, keepdims=True)))


def best_aligned(vectors: np.ndarray) -> np.ndarray:
    """As many of the eigenvectors, two or more, as there are groups.

    With the right number, some rotation leaves each point on one axis alone. Of numbers that
    come equally near to that, the largest is taken (Zelnik-Manor & Perona).
    """
    sizes = np.arange(2, vectors.shape[1] + 1)
    costs = np.array([_misalignment(vectors[:, :size]) for size in sizes])
    return vectors[:, : sizes[costs <= costs.min() + _EQUALLY_ALIGNED].max()]


def _misalignment(vectors: np.ndarray) -> float:
    k = vectors.shape[1]
    rows = unit_length(vectors)
    # Pivoting picks k rows that are nearly at right angles: a first guess at the axes.
    axes = vectors[qr(vectors.T, mode="r", pivoting=True)[1][:k]].T
    for _ in range(_ALIGNMENT_STEPS):
        left, _, right = np.linalg.svd(axes)
        squares = (rows @ left @ right) ** 2
        axes = rows.T @ np.eye(k)[squares.argmax(axis=1)]
    return float(np.mean(1 / np.maximum(squares.max(axis=1), 1 / k)) - 1) / k


def landmarks(points: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """At most `MOST_POINTS` of the points, and for every point the one that stands for it."""
    if len(points) <= MOST_POINTS:
        return points, slice(None)
    sample = points[np.linspace(0, len(points) - 1, MOST_POINTS).astype(int)]
    return sample, KDTree(sample).query(points)[1]
