"""What known redshifts say of the survey's own: a smooth correction, and the size of the errors.

The fit of the colours leaves the redshifts free to be off in a few ways. Known redshifts measure
those. Each halo is corrected by the ones that lie elsewhere, so no redshift rests on itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from astroclust.method import Columns
from astroclust.sky import geometry

# A halo within this many arcmin of a known redshift is served by a fit that leaves out all those
# within twice as many.
_OWN_ARCMIN = 5.0
# The modes may be wider than the colours' fit says, by these factors, with these probabilities.
_WIDENINGS = np.array([1.0, 2.5, 8.0])
_WIDENING_PRIOR = np.array([0.6, 0.3, 0.1])
# Misses follow Student's t with so many degrees of freedom, since some are of another halo.
_DOF = 3.0
# A draw from it has this share of the information that its weight in least squares suggests.
_T_INFORMATION = (_DOF + 1) / (_DOF + 3)
# 68% of its draws lie within so many times its scale.
_ONE_SIGMA = 1.2
# The errors as they stand weigh as much as so many known redshifts.
_PRIOR_REDSHIFTS = 10.0


@dataclass(frozen=True, eq=False)
class Correction:
    #: The steps in redshift, and `Fit.z_modes`.
    z: np.ndarray
    modes: np.ndarray
    #: For each halo of known redshift: `ra`, `dec`, `z_known`, and the `z_phot` and `variance` that
    #: its galaxies alone give.
    pairs: Columns

    def at(self, ra: np.ndarray, dec: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """What to add to haloes' redshifts, its variance, and the factor on their own variances."""
        modes, pairs = self._modes_at(z), self.pairs
        if not pairs or not len(pairs["ra"]):
            return np.zeros(len(z)), np.sum(modes**2, axis=1), np.ones(len(z))
        fit = geometry.nearest_within(ra, dec, pairs["ra"], pairs["dec"], _OWN_ARCMIN)
        mean, covariance, scale = (each[fit] for each in self._fits)
        return (
            np.sum(modes * mean, axis=1),
            np.einsum("ni,nij,nj->n", modes, covariance, modes),
            scale,
        )

    def corrected_steps(self) -> np.ndarray:
        """The steps in redshift, corrected by all the known redshifts."""
        shift = self._fits[0][-1] @ self.modes if len(self.pairs.get("ra", ())) else 0
        return np.maximum.accumulate(self.z + shift)

    def _modes_at(self, z: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(z, self.z, mode) for mode in self.modes])

    @cached_property
    def _fits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A fit without the surroundings of each known redshift, and last one with them all."""
        pairs = self.pairs
        ra, dec, sigma = pairs["ra"], pairs["dec"], np.sqrt(pairs["variance"])
        used = geometry.separation_arcmin(ra[:, None], dec[:, None], ra, dec) > 2 * _OWN_ARCMIN
        used = np.vstack([used, np.ones(len(ra), bool)])
        design = self._modes_at(pairs["z_phot"]) / sigma[:, None]
        miss, k = (pairs["z_known"] - pairs["z_phot"]) / sigma, design.shape[1]
        products = (design[:, :, None] * design[:, None]).reshape(len(ra), -1)
        mean, scale = np.zeros((len(used), k)), np.ones((len(used), 1))
        for _ in range(10):
            chi2 = (miss - mean @ design.T) ** 2
            weights = used * (_DOF + 1) / (_DOF * scale + chi2)
            # A miss of many sigma is of another halo, and says nothing of the errors.
            near = used * np.exp(-((chi2 / scale / 50) ** 2))
            scale = (
                np.sum(weights * chi2 * near, axis=1, keepdims=True) * scale
                + _PRIOR_REDSHIFTS / _ONE_SIGMA**2
            ) / (near.sum(axis=1, keepdims=True) + _PRIOR_REDSHIFTS)
            information = (weights @ products).reshape(-1, k, k) * _T_INFORMATION
            pull = weights * miss @ design * _T_INFORMATION
            covariances = np.linalg.inv(
                information + np.eye(k) / _WIDENINGS[:, None, None, None] ** 2
            )
            means = np.einsum("wfij,fj->wfi", covariances, pull)
            evidence = np.sum(means * pull, axis=2) + np.linalg.slogdet(covariances)[1]
            prior = np.log(_WIDENING_PRIOR) - k * np.log(_WIDENINGS)
            shares = softmax(evidence / 2 + prior[:, None], axis=0)
            mean = np.einsum("wf,wfi->fi", shares, means)
        return mean, np.einsum("wf,wfij->fij", shares, covariances), scale[:, 0] * _ONE_SIGMA**2
