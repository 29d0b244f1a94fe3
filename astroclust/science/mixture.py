"""p_real: a list as a mixture of false candidates and real clusters. See docs/verdicts.md.

All of it works on u, a peak's p_false, which is uniform for a false candidate whatever the method.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: With fewer candidates the share of false ones cannot be fitted.
FEWEST_FITTED = 20
# A purity that the user gives counts as much as this many candidates of known nature.
_PRIOR_WEIGHT = 20
# The trial shares of real clusters, as the edges of cells that narrow towards 0 and 1.
_SHARE_EDGES = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2
# Real counterparts have a density of u that is level below a knee and a power law above it.
_KNEES = np.geomspace(1e-5, 0.1, 13)
_POWERS = np.array([-0.45, -0.3, -0.15, 0.01, 0.15, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0])
# The power law may also be tapered by these powers of 1 - u.
_TAPERS = np.array([0, 5, 15])
# A population that mostly fails this cut on u cannot be told from false candidates.
_VISIBLE_P_FALSE = 0.05
_LEAST_VISIBLE_SHARE = 0.6
_BINS = 24
# The faintest real counterparts blend into the false candidates, so the real share is uncertain
# by this part of itself however long the list.
_SHAPE_ERROR = 0.03
# A list may be split at these quantiles of depth or position error, into parts of this size.
_SPLIT_QUANTILES = (0.25, 0.5, 0.75)
_FEWEST_IN_A_PART = 30


@dataclass(frozen=True)
class Mixture:
    """A fitted list. Each candidate belongs to a part, which has curves of its own."""

    #: The share of candidates with no counterpart that the galaxies can show.
    false_share: float
    false_share_err: float
    part: np.ndarray
    log_u: np.ndarray
    #: Shape (parts, bins), over `log_u`: the weight of a peak's being the counterpart, and that
    #: of there being none as good as it.
    counterpart: np.ndarray
    none: np.ndarray

    def p_real(self, candidate: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The probability of each peak, given its candidate's index and its u.

        At most one of a candidate's peaks is its counterpart, so they share one probability.
        """
        last = np.zeros(len(self.part))
        np.maximum.at(last, candidate, u)
        weight = self._curve(self.counterpart, self.part[candidate], u)
        total = np.bincount(candidate, weight, len(last))[candidate]
        return weight / (total + self._curve(self.none, self.part[candidate], last[candidate]))

    def _curve(self, curves: np.ndarray, part: np.ndarray, u: np.ndarray) -> np.ndarray:
        values = np.empty(len(u))
        for index, curve in enumerate(np.log(curves)):
            values[part == index] = np.interp(np.log(u[part == index]), self.log_u, curve)
        return np.exp(values)


@dataclass(frozen=True)
class _Grid:
    """Every trial model. Arrays have the axes share, shape and bin of u."""

    edges: np.ndarray
    prior_purity: float | None

    @cached_property
    def real_share(self) -> np.ndarray:
        return ((_SHARE_EDGES[1:] + _SHARE_EDGES[:-1]) / 2)[:, None, None]

    @cached_property
    def log_prior(self) -> np.ndarray:
        from scipy.special import betainc

        # With no purity given, this is Jeffreys' prior.
        mean, weight = (self.prior_purity, _PRIOR_WEIGHT) if self.prior_purity else (0.5, 1)
        mass = np.diff(betainc(weight * mean, weight * (1 - mean), _SHARE_EDGES))
        return np.log(np.maximum(mass, 1e-300) / len(self.beyond))[:, None]

    @cached_property
    def beyond(self) -> np.ndarray:
        """For each shape, the share of real counterparts whose u is above each edge."""
        knee, power, taper = (each.reshape(-1, 1) for each in np.meshgrid(_KNEES, _POWERS, _TAPERS))
        u = np.append(self.edges, _VISIBLE_P_FALSE)
        tail = (1 + u / knee) ** -power
        end = (1 + 1 / knee) ** -power
        share = (tail - end) / (1 - end) * (1 - u) ** taper
        return share[share[:, -1] <= 1 - _LEAST_VISIBLE_SHARE, :-1]

    @cached_property
    def mass(self) -> np.ndarray:
        """The chance that the best peak falls in each bin: the counterpart, or a chance one."""
        no_counterpart = 1 - self.real_share + self.real_share * self.beyond
        return -np.diff(no_counterpart * (1 - self.edges))

    @cached_property
    def log_mass(self) -> np.ndarray:
        return np.log(self.mass)

    def posterior(self, bins: np.ndarray) -> tuple[np.ndarray, float]:
        """Each model's probability, and the ln evidence, given the candidates' bins."""
        counts = np.bincount(bins, minlength=_BINS).astype(float)
        log_weight = self.log_prior + np.einsum("ijk,k", self.log_mass, counts)
        weight = np.exp(log_weight - log_weight.max())
        return weight / weight.sum(), float(log_weight.max() + np.log(weight.sum()))

    def curves(self, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two curves of `Mixture`, averaged over the models."""
        unbeaten = 1 - (self.edges[1:] + self.edges[:-1]) / 2
        is_counterpart = self.real_share * -np.diff(self.beyond) * unbeaten / self.mass
        p = np.einsum("ij,ijk", posterior, is_counterpart).clip(1e-12, 1 - 1e-12)
        beyond = (self.beyond[:, 1:] + self.beyond[:, :-1]) / 2
        none = np.einsum("ij,ijk", posterior, 1 - self.real_share * (1 - beyond))
        return none * p / (1 - p), none


def fit_mixture(
    u: np.ndarray, floor: float, conditions: np.ndarray, prior_purity: float | None = None
) -> Mixture:
    """Fit the share of false candidates, and the distribution of the real ones.

    Parameters
    ----------
    u
        The p_false of each candidate's best peak, shape (n,), with ties spread evenly.
    floor
        Values of u up to this cannot be told apart.
    conditions
        Each candidate's depth and position error, on any rising scale: shape (n, 2).
    prior_purity
        The share of real clusters that is expected before the galaxies are seen.
    """
    grid = _Grid(np.append(0, np.geomspace(floor, 1, _BINS)), prior_purity)
    bins = np.searchsorted(grid.edges[1:-1] * (1 + 1e-9), u)
    part, curves, real, variance = np.zeros(len(u), int), [], 0.0, 0.0
    for index, rows in enumerate(_parts(grid, bins, conditions, np.arange(len(u)))):
        posterior, _ = grid.posterior(bins[rows])
        part[rows] = index
        curves.append(grid.curves(posterior))
        share, weight = grid.real_share.ravel() * len(rows) / len(u), posterior.sum(axis=1)
        real += weight @ share
        variance += weight @ (share - weight @ share) ** 2
    variance += (_SHAPE_ERROR * real) ** 2
    log_edges = np.log(grid.edges[1:])
    log_u = np.append(log_edges[0], (log_edges[1:] + log_edges[:-1]) / 2)
    counterpart, none = np.transpose(curves, (1, 0, 2))
    return Mixture(float(1 - real), float(np.sqrt(variance)), part, log_u, counterpart, none)


def _parts(
    grid: _Grid, bins: np.ndarray, conditions: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """The rows, split by depth or position error for as long as separate fits are likelier."""
    splits = [
        (rows[values <= limit], rows[values > limit])
        for values in conditions[rows].T
        for limit in np.unique(np.quantile(values, _SPLIT_QUANTILES))
        if _FEWEST_IN_A_PART <= np.sum(values <= limit) <= len(rows) - _FEWEST_IN_A_PART
    ]
    evidence = [sum(grid.posterior(bins[side])[1] for side in split) for split in splits]
    # The best of several splits has had several chances.
    if not splits or max(evidence) - np.log(len(splits)) <= grid.posterior(bins[rows])[1]:
        return [rows]
    best = splits[np.argmax(evidence)]
    return [part for side in best for part in _parts(grid, bins, conditions, side)]


def cut_for_purity(p_false: np.ndarray, p_real: np.ndarray, purity: float, floor: float) -> float:
    """The loosest cut on p_false, from `floor` up, whose mean p_real reaches `purity`; else 0."""
    order = np.argsort(p_false)
    cuts = np.unique(np.maximum(p_false[p_false < 1], floor))
    kept = np.searchsorted(p_false[order], cuts, "right")
    return float(cuts[np.cumsum(p_real[order])[kept - 1] >= purity * kept].max(initial=0))
