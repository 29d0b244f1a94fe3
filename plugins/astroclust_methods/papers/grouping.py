"""K-means and its companions, on the rows of an array. Nothing here is random."""

import numpy as np

_STARTS = 4
_MOST_STEPS = 100
_GOLDEN = (5**0.5 - 1) / 2
_TINY = 1e-12


def unit_range(features: np.ndarray) -> np.ndarray:
    """Each column scaled to [0, 1]. One that is constant, to rounding, becomes 0."""
    low = features.min(axis=0)
    span = features.max(axis=0) - low
    return (features - low) / np.where(span > 1e-9, span, np.inf)


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    return rows / np.maximum(np.sqrt((rows * rows).sum(axis=-1, keepdims=True)), _TINY)


def _squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """From centres (..., k, d) to points (n, d): shape (..., k, n)."""
    lengths = (centers * centers).sum(axis=-1, keepdims=True) + (points * points).sum(axis=1)
    return np.maximum(lengths - 2 * centers @ points.T, 0)


def _starting_centers(points: np.ndarray, k: int) -> np.ndarray:
    """The seeding of k-means++, with a fixed, even sequence for its draws: (starts, k, d)."""
    draws = (np.arange(1, k * _STARTS + 1) * _GOLDEN % 1).reshape(k, _STARTS, 1)
    centers = points[(draws[0] * len(points)).astype(int)]
    for draw in draws[1:]:
        running = _squared_distances(points, centers).min(axis=1).cumsum(axis=1)
        chosen = (running >= draw * running[:, -1:]).argmax(axis=1)
        centers = np.concatenate([centers, points[chosen, None]], axis=1)
    return centers


def kmeans(points: np.ndarray, k: int, *, cosine: bool = False) -> np.ndarray:
    """Each point's distance to each of k centres, shape (n, k), from the best of a few starts.

    The distance is the one that is minimised: squared Euclidean, or 1 - cosine. Where the points
    fill fewer than k groups, there are fewer columns.
    """
    points = unit_length(points) if cosine else points - points.mean(axis=0)
    centers = _starting_centers(points, k)
    groups, labels = np.arange(k)[:, None], None
    for _ in range(_MOST_STEPS):
        distances = _squared_distances(points, centers)
        previous, labels = labels, distances.argmin(axis=1)
        if previous is not None and (labels == previous).all():
            break
        held = (labels[:, None] == groups).astype(float)
        sizes = held.sum(axis=2, keepdims=True)
        centers = np.where(sizes > 0, held @ points / np.maximum(sizes, 1), centers)
        if cosine:
            centers = unit_length(centers)
    assert labels is not None
    best = distances.min(axis=1).sum(axis=1).argmin()
    filled = np.bincount(labels[best], minlength=k) > 0
    return distances[best, filled].T / (2 if cosine else 1)


def share_in_group_of(distances: np.ndarray, row: int) -> np.ndarray:
    """Equation 2 of Mahmoud et al., for the group that holds one row; 0 outside that group."""
    labels = distances.argmin(axis=1)
    # A point can sit on a centre.
    closeness = 1 / np.maximum(distances, _TINY)
    return np.where(labels == labels[row], closeness[:, labels[row]] / closeness.sum(axis=1), 0)
