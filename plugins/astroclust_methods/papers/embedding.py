"""The spectral embedding of Ng, Jordan & Weiss, and its self-tuning form."""

from typing import Literal

import numpy as np
from scipy.linalg import qr
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from astroclust_methods.papers.grouping import unit_length

Distance = Literal["euclidean", "squared_euclidean", "squared_correlation"]

#: Rows of the affinity matrix, whose solving takes n³. A 1 arcmin circle of the coadd holds 40.
MOST_POINTS = 1000
#: Keeps the graph connected where an affinity underflows.
_WEAKEST_AFFINITY = 1e-100
#: Rounds of assigning points to axes and rotating the axes to them.
_ALIGNMENT_STEPS = 5
#: Alignment costs, which run from 0 to 1, count as equal within this.
_EQUALLY_ALIGNED = 0.001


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
