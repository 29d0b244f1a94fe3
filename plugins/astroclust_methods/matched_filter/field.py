"""The field: how many sources of each kind lie anywhere on a survey's sky, and which it holds.

The luminosity functions of an average field are the prior, so a cut-out still has a field. The
survey's own galaxies move it as far as their number and their sky allow.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .photometry import MAGS, MISSING_VARIANCE, Photometry, mag_bin
from .populations import STAR, Populations

#: The field's excess over the average one is fitted at these magnitudes.
NODES = MAGS[::10]
_MAG_STEP = MAGS[1] - MAGS[0]
_EM_ITERATIONS = 8
# Neighbouring magnitudes share their galaxies through a Gaussian of this width.
_SMOOTHING_MAG = 0.5
# So do neighbouring redshifts, in ln(1 + z), on a square degree. Less sky shows its own groups.
_SMOOTHING_Z = 0.025
# The average field weighs as much as this many galaxies.
_PRIOR_GALAXIES = 3.0
# The slope of ln counts with magnitude differs from the average field's by about this.
_SLOPE_WIDTH = 0.03
# A cut is no sharper than this, in magnitudes. It is no wider than these: in the total magnitude,
# and in any other band, where a wide one could stand in for an error of the model's colours.
_SHARPEST_CUT = 0.03
_WIDEST_CUTS = (0.5, 0.3)
# So many galaxies of the average field are drawn, to be compared with the survey's.
_DRAWS = 5000
# The share of galaxies that escape a cut, through a fault in their photometry.
_ESCAPING = 1e-3


class Selection(NamedTuple):
    """A catalog holds a galaxy if it passes a soft cut in each band of `Photometry`."""

    limits: np.ndarray
    widths: np.ndarray

    def share(self, mag: np.ndarray, colors: np.ndarray) -> np.ndarray:
        """The share that is held of galaxies with these photometry, at the usual depth."""
        share = expit((self.limits[-1] - mag) / self.widths[-1]) * np.ones(colors.shape[:-1])
        for band in np.flatnonzero(self.limits[:-1] < MAGS[-1]):
            share = share * expit((self.limits[band] - mag - colors[..., band]) / self.widths[band])
        return share

    def table(self, populations: Populations) -> np.ndarray:
        """The same for each population: shape (`MAGS`, populations)."""
        every, mag = np.arange(len(populations.kind)), MAGS[:, None]
        return self.share(mag, populations.colors(every, mag))


def draw_like(
    rng: np.random.Generator, mag: np.ndarray, counts: np.ndarray, populations: Populations
) -> tuple[np.ndarray, np.ndarray]:
    """A random population, and random colours, for a field galaxy of each magnitude."""
    running = np.cumsum(counts / counts.sum(axis=1, keepdims=True))
    which = np.searchsorted(running, mag_bin(mag) + rng.uniform(1e-9, 1 - 1e-9, len(mag)))
    which %= counts.shape[1]
    return which, populations.draw(rng, which, mag)


def fit_selection(
    galaxies: Photometry,
    deeper: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    populations: Populations,
) -> Selection:
    """The cuts that turn the average field's `counts` into the survey's.

    It is a Poisson likelihood, in which the field's density at each galaxy cancels.
    """
    # Imported here, since a fit that is kept does without it.
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    mags = galaxies.magnitudes() - deeper[:, None]
    first, last = np.quantile(mags[:, -1], [0.02, 0.98])
    # A band that many galaxies lack is not one that they were selected in.
    cut = np.mean(galaxies.variances < 1, axis=0) > 0.98
    cut[-1] = True
    drawn = np.linspace(first, last + 3, _DRAWS)
    colors = draw_like(rng, drawn, counts, populations)[1]
    model = (drawn[:, None] + np.pad(colors, ((0, 0), (0, 1))))[:, cut]
    density = np.interp(drawn, MAGS, counts.sum(axis=1))
    kept = mags[:, -1] >= first
    mags, weights = mags[kept][:, cut], weights[kept] / weights[kept].sum()
    measured = galaxies.variances[kept][:, cut] < MISSING_VARIANCE
    mags = np.where(measured | (np.arange(cut.sum()) == cut.sum() - 1), mags, 0)
    # Clustering, and not the number of galaxies, limits how well the counts' slope is known.
    stiffness = 1 / (_SLOPE_WIDTH**2 * min(len(mags), 1000))

    def cost(p: np.ndarray) -> tuple[float, np.ndarray]:
        slope, (limits, widths) = p[0], p[1:].reshape(2, -1)
        value, gradient = 0.5 * stiffness * slope**2, np.zeros_like(p)
        for sources, sign in ((mags, -1), (model, 1)):
            x = (limits - sources) / widths
            passed = expit(x)
            share = passed.prod(axis=1)
            if sign < 0:
                weight = weights
                value -= weight @ (np.log(share + _ESCAPING) + slope * (sources[:, -1] - last))
                pull = weight * share / (share + _ESCAPING)
            else:
                weight = density * share * np.exp(slope * (drawn - last))
                value += np.log(weight.sum())
                pull = weight = weight / weight.sum()
            moves = np.r_[pull @ (1 - passed), -pull @ ((1 - passed) * x)] / np.tile(widths, 2)
            gradient += sign * np.r_[weight @ (sources[:, -1] - last), moves]
        gradient[0] += stiffness * slope
        return value, gradient

    ends = np.quantile(mags, 0.99, axis=0)
    widest = [_WIDEST_CUTS[1]] * (len(ends) - 1) + [_WIDEST_CUTS[0]]
    bounds = [(-1, 1), *((end - 3, end + 5) for end in ends), *((_SHARPEST_CUT, w) for w in widest)]
    start = np.r_[0, ends[:-1] + 0.5, ends[-1] - 0.2, np.full(len(ends), 0.15)]
    fitted = minimize(
        cost, start, jac=True, bounds=bounds, options={"maxiter": 300, "ftol": 1e-10}
    ).x
    selection = Selection(np.full(len(cut), 2 * MAGS[-1]), np.ones(len(cut)))
    selection.limits[cut], selection.widths[cut] = fitted[1:].reshape(2, -1)
    return selection


def averaged_over_depth(table: np.ndarray, deeper: np.ndarray) -> np.ndarray:
    """A table over `MAGS`, averaged over places that are so much deeper than usual."""
    rows = np.rint(np.quantile(deeper, np.linspace(0.05, 0.95, 10)) / _MAG_STEP).astype(int)
    every = np.arange(len(MAGS))
    return np.mean([table[(every - row).clip(0, len(MAGS) - 1)] for row in rows], axis=0)


def with_excess(counts: np.ndarray, log_excess: np.ndarray) -> np.ndarray:
    """The average field's counts, times an excess that is given at `NODES`."""
    return counts * np.exp(_to_nodes().T @ log_excess)


def fit_excess(
    galaxies: Photometry,
    weights: np.ndarray,
    counts: np.ndarray,
    exposure: np.ndarray,
    populations: Populations,
    area_arcmin2: float,
    *,
    shape: bool,
) -> np.ndarray:
    """ln of the survey's field over the average one, at `NODES`, by expectation-maximisation.

    `exposure` is the area times the share held, and `weights` how many field galaxies each galaxy
    stands for. The populations are fixed and each galaxy has its own errors, which scikit-learn's
    mixtures do not allow.
    """
    to_nodes, rows = _to_nodes(), mag_bin(galaxies.mag)
    across_mag = _gaussian(NODES, _SMOOTHING_MAG)
    kind = populations.kind
    width = _SMOOTHING_Z * max(1, 3600 / area_arcmin2) ** 0.3
    across_z = _gaussian(np.log1p(populations.z), width) * (kind[:, None] == kind)
    across_z[kind >= STAR] = np.eye(len(kind))[kind >= STAR]
    expected = across_mag @ to_nodes @ (counts * exposure * _MAG_STEP)
    shares = (across_mag @ to_nodes[:, rows] * weights).astype(np.float32)
    # A few galaxies at one magnitude say less than the survey's level at all of them.
    level = (shares.sum() + _PRIOR_GALAXIES) / (expected.sum() + _PRIOR_GALAXIES)
    level = (shares.sum(axis=1) + 10 * level) / (expected.sum(axis=1) + 10)
    expected = (level[:, None] * expected) @ across_z
    log_excess = np.zeros_like(expected)
    densities = populations.densities(galaxies)
    for _ in range(_EM_ITERATIONS if shape else 0):
        mixture = densities * with_excess(counts, log_excess).astype(np.float32)[rows]
        found = shares / (mixture.sum(axis=1) + np.float32(1e-35)) @ mixture
        log_excess = np.log((found @ across_z + _PRIOR_GALAXIES) / (expected + _PRIOR_GALAXIES))
    return log_excess + np.log(level)[:, None]


def _to_nodes() -> np.ndarray:
    """The share of each of `MAGS` in each of `NODES`."""
    return np.maximum(1 - np.abs(NODES[:, None] - MAGS) / (NODES[1] - NODES[0]), 0)


def _gaussian(grid: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((grid[:, None] - grid) / width) ** 2)
