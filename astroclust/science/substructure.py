"""The Dressler-Shectman test for substructure in a cluster."""

from dataclasses import dataclass

import numpy as np

__all__ = ["FEWEST_GALAXIES", "DresslerShectman", "dressler_shectman"]

#: With fewer, a neighbourhood is a third of the cluster, and the test has no power.
FEWEST_GALAXIES = 15
_MOST_SHUFFLES = 1000
_SHUFFLED_AT_ONCE = 100
# Once this many shuffles have given as much, the p-value is large, and known to a sixth.
_ENOUGH = 36


@dataclass(frozen=True)
class DresslerShectman:
    n: int
    #: The sum of each neighbourhood's departure from the whole; near n without substructure.
    delta: float
    #: The share of shuffles of the velocities that give as much. It is never below 1 / 1001.
    p_value: float


def dressler_shectman(xy: np.ndarray, velocity: np.ndarray, *, seed: int = 0) -> DresslerShectman:
    """Whether neighbourhoods of sqrt(n) galaxies differ in mean velocity or dispersion."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    n = len(velocity)
    if n < FEWEST_GALAXIES or not velocity.std() > 0:
        return DresslerShectman(n, np.nan, np.nan)
    k = round(np.sqrt(n)) + 1
    neighbours = KDTree(xy).query(xy, k)[1].ravel()
    average = csr_array((np.full(n * k, 1 / k), neighbours, np.arange(n + 1) * k), (n, n))
    scaled = ((velocity - velocity.mean()) / velocity.std())[:, None]

    def delta(columns: np.ndarray) -> np.ndarray:
        mean = average @ columns
        sigma = np.sqrt(np.maximum(average @ columns**2 - mean**2, 0))
        return np.sqrt(k * (mean**2 + (sigma - 1) ** 2)).sum(axis=0)

    rng, observed = np.random.default_rng(seed), float(delta(scaled)[0])
    copies, as_large, n_shuffles = scaled.repeat(_SHUFFLED_AT_ONCE, axis=1), 0, 0
    while as_large < _ENOUGH and n_shuffles < _MOST_SHUFFLES:
        as_large += int(np.sum(delta(rng.permuted(copies, axis=0)) >= observed))
        n_shuffles += _SHUFFLED_AT_ONCE
    return DresslerShectman(n, observed, (as_large + 1) / (n_shuffles + 1))
