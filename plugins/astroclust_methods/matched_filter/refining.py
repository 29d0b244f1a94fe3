"""A cluster's redshift from its securest red members, allowing for an offset that they share.

The scan takes galaxies to be independent. But errors of calibration, of dust and of the model
move a whole cluster's colours together, so a colour that changes slowly with redshift deserves
less weight than its many members give it.
"""

import numpy as np

from astroclust.colors import STUDENT_T_DOF

from . import likelihood, profiles
from .photometry import Photometry, noise_matrices
from .tables import Tables

# The redshift steps tried on either side of the scan's, which is 0.05 (1 + z) (our own choice).
_STEPS = np.arange(-12, 13)
# The m - m* over which the luminosity function is summed.
_DMAG_GRID = np.arange(-4, profiles.FAINTEST_DMAG, 0.1)


def refined_redshifts(
    t: Tables,
    offsets: np.ndarray,
    step: np.ndarray,
    richness: np.ndarray,
    cluster: np.ndarray,
    photometry: Photometry,
    red: np.ndarray,
    central: np.ndarray,
) -> np.ndarray:
    """The redshift of each cluster, which the scan put at `step`.

    `offsets` is the covariance of the shared offset at each step. `cluster`, `photometry`, `red`
    and `central` have one row a member, in the order of the clusters; each cluster has some.
    """
    starts = np.searchsorted(cluster, np.arange(len(step)))
    trials = step[:, None] + _STEPS
    allowed = (trials >= 0) & (trials < len(t.z))
    trials = trials.clip(0, len(t.z) - 1)
    dmag_star = photometry.mag[:, None] - t.m_star[trials][cluster]
    means, slopes, covariances = likelihood.unpack(t.satellites)
    tilt = dmag_star.clip(*likelihood.TILT_RANGE)[..., None]
    expected = means[trials][cluster] + slopes[trials][cluster] * tilt
    expected += central[:, None, None] * (
        likelihood.unpack(t.centrals)[0][trials][cluster] - expected
    )
    residual = photometry.colors[:, None] - expected

    weight, middle = red**2, residual[:, len(_STEPS) // 2]
    inverse = np.linalg.inv(covariances[step][cluster] + noise_matrices(photometry.variances))
    chi2 = np.einsum("ni,nij,nj->n", middle, inverse, middle)
    tail = (STUDENT_T_DOF + photometry.n_measured) / (STUDENT_T_DOF + chi2)
    inverse *= (weight * tail)[:, None, None]
    spread = np.linalg.inv(np.add.reduceat(inverse, starts))
    mean = np.add.reduceat(residual @ inverse, starts) @ spread
    log_odds = -0.5 * np.sum(mean @ np.linalg.inv(spread + offsets[step]) * mean, axis=-1)

    # Magnitudes count too, over the range in which the members were chosen.
    log_richness = np.log(np.maximum(richness, 5))[cluster, None]
    as_central = profiles.central_brightness(dmag_star, log_richness, profiles.CENTRAL_SCATTER)
    chosen = _DMAG_GRID + t.m_star[step, None]
    seen = chosen <= np.maximum.reduceat(photometry.mag, starts)[:, None] + 0.1
    total = profiles.schechter(chosen[:, None] - t.m_star[trials][..., None]) @ seen[..., None]
    as_satellite = (profiles.schechter(dmag_star) + 1e-6) / (total[cluster, :, 0] + 1e-6)
    each = central[:, None] * np.log(as_central + 1e-3)
    each += (weight * (1 - central))[:, None] * np.log(as_satellite)
    log_odds = np.where(allowed, log_odds + np.add.reduceat(each, starts), -np.inf)
    posterior = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    return np.sum(posterior * t.z[trials], axis=1) / posterior.sum(axis=1)
