"""Substructure in a cluster: the Dressler-Shectman test, and a mixture of subclusters.

Positions are offsets from the cluster's centre, shape (n, 2), and velocities are in km/s in its
rest frame.
"""

from dataclasses import dataclass, replace

import numpy as np

from astroclust.science.groups import find_groups, plummer_density

__all__ = ["FEWEST_GALAXIES", "Components", "DresslerShectman", "Mixture", "dressler_shectman"]

# All these constants are our own choices.
FEWEST_GALAXIES = 15
_SHUFFLES = 1000
_SHUFFLED_AT_ONCE = 100
_MOST_COMPONENTS = 8
#: Floors, without which a component would shrink onto one galaxy.
_SMALLEST_SIZE_R200 = 0.04
_SMALLEST_SIGMA_KM_S = 100.0
#: A trial subcluster of this size and dispersion is put at this many galaxies at most.
_SEED_SIZE_R200 = 0.15
_SEED_SIGMA_KM_S = 250.0
_MOST_SEEDS = 300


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
    as_large = sum(
        np.sum(delta(rng.permuted(scaled.repeat(_SHUFFLED_AT_ONCE, axis=1), axis=0)) >= observed)
        for _ in range(_SHUFFLES // _SHUFFLED_AT_ONCE)
    )
    return DresslerShectman(n, observed, float(as_large + 1) / (_SHUFFLES + 1))


@dataclass(frozen=True, eq=False)
class Components:
    """One row a component; the first is the cluster's main body. Lengths are in R200."""

    xy: np.ndarray
    velocity: np.ndarray
    sigma: np.ndarray
    size: np.ndarray
    #: How many galaxies each holds. The rest are in a uniform background.
    number: np.ndarray

    def plus(self, other: "Components") -> "Components":
        return Components(*(np.concatenate([v, vars(other)[k]]) for k, v in vars(self).items()))


@dataclass(frozen=True, eq=False)
class Mixture:
    """A King profile, Plummer profiles and a background, each with its own velocities.

    scikit-learn's mixtures have only Gaussian components, and no uniform background.
    """

    xy_r200: np.ndarray
    velocity: np.ndarray

    def decompose(self) -> tuple[Components, np.ndarray]:
        """The components that the BIC asks for, and each galaxy's share in each: shape (k, n)."""
        n = len(self.velocity)
        start = [[0.0, 0.0]], [0.0], [self.velocity.std() + _SMALLEST_SIGMA_KM_S], [0.2], [0.8 * n]
        found, likelihood = self._refine(Components(*map(np.array, start)))
        while len(found.number) < _MOST_COMPONENTS:
            trial, better = self._refine(found.plus(self._likeliest_addition(found)))
            if better - likelihood < 3 * np.log(n):
                break
            found, likelihood = trial, better
        return found, self._shares(found)[0]

    def _squared_radii(self, c: Components) -> np.ndarray:
        east, north = self.xy_r200.T
        return (east - c.xy[:, :1]) ** 2 + (north - c.xy[:, 1:]) ** 2

    @property
    def _reach2(self) -> float:
        return max((self.xy_r200**2).sum(axis=1).max(), _SMALLEST_SIZE_R200**2)

    def _subcluster_profiles(self, c: Components) -> np.ndarray:
        """Plummer profiles, scaled to hold one galaxy within the sample's reach: shape (k, n)."""
        size2, offset = c.size[:, None] ** 2, self.velocity - c.velocity[:, None]
        profiles = plummer_density(self._squared_radii(c), offset, size2, c.sigma[:, None] ** 2)
        return profiles * (1 + size2 / self._reach2)

    def _main_profile(self, c: Components) -> np.ndarray:
        """The first component as a King profile, scaled in the same way: shape (n,)."""
        r2, size2 = self._squared_radii(c)[0], c.size[0] ** 2
        sky = 1 / (np.pi * (size2 + r2) * np.log1p(self._reach2 / size2))
        variance = c.sigma[0] ** 2 * _variance_profile(r2)
        line = np.exp(-0.5 * (self.velocity - c.velocity[0]) ** 2 / variance)
        return np.asarray(sky * line / np.sqrt(2 * np.pi * variance))

    def _shares(self, c: Components) -> tuple[np.ndarray, np.ndarray]:
        """Each galaxy's share in each component, and the total density there."""
        volume = np.pi * self._reach2 * (np.ptp(self.velocity) + _SMALLEST_SIGMA_KM_S)
        profiles = np.vstack([self._main_profile(c), self._subcluster_profiles(c)[1:]])
        densities = c.number[:, None] * profiles
        total = densities.sum(axis=0) + max(len(self.velocity) - c.number.sum(), 1) / volume
        return densities / total, total

    def _refine(self, c: Components) -> tuple[Components, float]:
        """Expectation-maximisation. Gives the log-likelihood too."""
        n, is_main, before = len(self.velocity), np.arange(len(c.number)) == 0, -np.inf
        c = replace(c, number=c.number * min(1, 0.95 * n / c.number.sum()))
        for _ in range(100):
            share, total = self._shares(c)
            likelihood = float(np.log(total).sum())
            if abs(likelihood - before) < 0.02:
                break
            before, share = likelihood, share + 1e-12
            r2, size2, number = self._squared_radii(c), c.size**2, share.sum(axis=1)
            pull = share / (size2[:, None] + r2)
            # The size at which galaxies lie as far out as the profile has them.
            x = self._reach2 / size2
            expected = np.where(is_main, 1 - x / (1 + x) / np.log1p(x), x / (1 + x) / 2)
            size = c.size * np.sqrt((pull * r2).sum(axis=1) / number / expected)
            weight = share / np.where(is_main[:, None], _variance_profile(r2), 1)
            velocity = weight @ self.velocity / weight.sum(axis=1)
            variance = (weight * (self.velocity - velocity[:, None]) ** 2).sum(axis=1) / number
            c = Components(
                xy=pull @ self.xy_r200 / pull.sum(axis=1)[:, None],
                velocity=velocity,
                sigma=np.maximum(np.sqrt(variance), _SMALLEST_SIGMA_KM_S),
                size=np.clip(size, _SMALLEST_SIZE_R200, np.where(is_main, 1.0, 0.4)),
                number=number,
            )
        return c, likelihood

    def _likeliest_addition(self, found: Components) -> Components:
        """A typical group, at the galaxy where it would raise the likelihood most."""
        seeds = np.argsort(self.velocity, kind="stable")[:: len(self.velocity) // _MOST_SEEDS + 1]
        ones = np.ones(len(seeds))
        trials = Components(
            self.xy_r200[seeds],
            self.velocity[seeds],
            _SEED_SIGMA_KM_S * ones,
            _SEED_SIZE_R200 * ones,
            ones,
        )
        row, number = next(find_groups(self._subcluster_profiles(trials), self._shares(found)[1]))
        best = Components(*(values[[row]] for values in vars(trials).values()))
        return replace(best, number=np.array([number]))


def _variance_profile(r2: np.ndarray) -> np.ndarray:
    """The main body's variance in velocity, over that at R200 / 2. It falls outward."""
    return 1.5 / (1 + np.sqrt(r2))
