"""How well the optical centres agree with the sources' positions. See docs/physical.md."""

from dataclasses import dataclass

import numpy as np

#: With fewer offsets, three numbers cannot be told apart.
FEWEST_OFFSETS = 10
# The clusters that a component needs for its scale to be given.
_FEWEST_FOR_A_SCALE = 4
# The flat priors: the well-centred share, and the two scales in kpc.
_LIMITS = np.array([[0.0, 1.0], [0.0, 300.0], [100.0, 1500.0]])
# The posterior is taken on a grid of this many points a side, which then closes in on it so often.
_GRID, _ZOOMS = 24, 3
# The grid keeps all that is within this of the best ln likelihood.
_KEPT_LOG_LIKELIHOOD = 9.0
# Offsets are grouped to 3%, and position errors to 15%, so that a long list costs no more.
_LOG_STEPS = np.array([[0.03], [0.15]])


@dataclass(frozen=True)
class Miscentering:
    """The posterior mean and standard deviation of each number of the fit. Unknown is NaN."""

    n: int
    centered_share: float
    centered_share_err: float
    sigma_centered_kpc: float
    sigma_centered_kpc_err: float
    sigma_miscentered_kpc: float
    sigma_miscentered_kpc_err: float


def fit_miscentering(offset_kpc: np.ndarray, position_err_kpc: np.ndarray) -> Miscentering | None:
    """Fit two circular Gaussians, each widened by each source's own position error.

    Parameters
    ----------
    offset_kpc, position_err_kpc
        Shape (n,). An offset that is NaN is left out. The error is one sigma on each axis, and
        counts as 0 where it is NaN.

    Returns
    -------
    Miscentering or None
        None if there are fewer than `FEWEST_OFFSETS`.
    """
    known = np.isfinite(offset_kpc)
    if known.sum() < FEWEST_OFFSETS:
        return None
    values = np.array([offset_kpc[known], np.nan_to_num(position_err_kpc[known])])
    keys = np.round(np.log1p(values) / _LOG_STEPS)
    _, group, count = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    offset2, error2 = (np.bincount(group.ravel(), row**2) / count for row in values)

    def density(sigma_kpc: np.ndarray) -> np.ndarray:
        variance = sigma_kpc[:, None] ** 2 + error2
        return np.asarray(np.exp(-offset2 / (2 * variance)) / variance + 1e-300)

    limits = _LIMITS
    for _ in range(_ZOOMS):
        edges = np.linspace(limits[:, 0], limits[:, 1], _GRID + 1).T
        axes = (edges[:, 1:] + edges[:, :-1]) / 2
        narrow, wide = density(axes[1])[:, None], density(axes[2])[None]
        log_likelihood = np.array([np.log(f * narrow + (1 - f) * wide) @ count for f in axes[0]])
        log_likelihood[:, axes[1][:, None] >= axes[2]] = -np.inf
        kept = np.array(np.nonzero(log_likelihood > log_likelihood.max() - _KEPT_LOG_LIKELIHOOD))
        ends = np.column_stack([kept.min(axis=1) - 1, kept.max(axis=1) + 2]).clip(0, _GRID)
        limits = np.take_along_axis(edges, ends, axis=1)
    weight = np.exp(log_likelihood - log_likelihood.max())
    numbers = []
    for grid in np.meshgrid(*axes, indexing="ij"):
        mean = np.average(grid, weights=weight)
        numbers += [float(mean), float(np.sqrt(np.average((grid - mean) ** 2, weights=weight)))]
    # The scale of a component that holds next to no cluster would be the prior's alone.
    n = int(known.sum())
    for share, scale in ((numbers[0], slice(2, 4)), (1 - numbers[0], slice(4, 6))):
        if n * share < _FEWEST_FOR_A_SCALE:
            numbers[scale] = [np.nan, np.nan]
    return Miscentering(n, *numbers)
