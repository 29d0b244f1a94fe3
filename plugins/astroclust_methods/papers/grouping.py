"""K-means and its companions, on the rows of an array."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist

#: K-means takes the best of this many seeded starts, since one may end in a poor minimum.
_STARTS = 4
#: Stands in for a length or a distance of zero.
_TINY = 1e-12


def unit_range(features: np.ndarray) -> np.ndarray:
    """Each column scaled to [0, 1]. One that is constant, to rounding, becomes 0."""
    low = features.min(axis=0)
    span = features.max(axis=0) - low
    return (features - low) / np.where(span > 1e-9, span, np.inf)


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), _TINY)


def kmeans(points: np.ndarray, k: int, *, cosine: bool = False) -> np.ndarray:
    """Each point's distance to each of k centres. The same points give the same answer.

    Parameters
    ----------
    points
        Shape (n, d).
    k
        The number of groups.
    cosine
        Group the points by direction alone, and give distances as 1 - cosine.

    Returns
    -------
    numpy.ndarray
        Squared Euclidean distances unless `cosine`, shape (n, k). Where the points fill fewer
        than k groups, there are fewer columns.
    """
    # scikit-learn takes half a second to import, and listing the methods imports this module.
    from sklearn import config_context
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    points = unit_length(points) if cosine else points
    with (
        # On a few dozen points, checking the arguments is much of the cost.
        config_context(assume_finite=True, skip_parameter_validation=True),
        # It warns when there are fewer distinct points than groups; the empty ones are dropped.
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        fit = KMeans(min(k, len(points)), n_init=_STARTS, random_state=0).fit(points)
    centers = fit.cluster_centers_[np.unique(fit.labels_)]
    if cosine:
        return np.maximum(1 - points @ unit_length(centers).T, 0)
    return np.asarray(cdist(points, centers, "sqeuclidean"))


def share_in_group_of(distances: np.ndarray, row: int) -> np.ndarray:
    """Equation 2 of Mahmoud et al., for the group that holds one row; 0 outside that group."""
    labels = distances.argmin(axis=1)
    # A point can sit on a centre.
    closeness = 1 / np.maximum(distances, _TINY)
    return np.where(labels == labels[row], closeness[:, labels[row]] / closeness.sum(axis=1), 0)
