"""Fitting a colour model to galaxies with spectra, and to those round clusters of known redshift.

Expectation-maximisation: each galaxy is shared between central, red satellite, blue member and
field by the model as it stands, and the model is refitted to the red shares. A galaxy with a
spectrum is shared in the same way between the red sequence and the other types at its redshift.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.optimize import nnls

from astroclust.colors import STUDENT_T_DOF, ColorModel, at_redshift

from . import likelihood, profiles
from .background import MAGS, Background
from .other_types import other_types_density, student_t
from .photometry import Photometry, noise_matrices, to_padded
from .survey_colors import KNOTS, Adjustment

# All of these are our own choices.
#: With this many known redshifts the sequence is fitted at every redshift, not just shifted.
FEWEST_FOR_SEQUENCE = 100
_ITERATIONS = 30
# Prior widths, in magnitudes, of a colour's offset, its drift per unit redshift, its slope per
# magnitude, and its departure from those at any one redshift.
_OFFSET_PRIOR = 0.3
_DRIFT_PRIOR = 1.0
_SLOPE_PRIOR = 0.03
_WIGGLE_PRIOR = 0.02
# Such a departure is a Gaussian bump of this width in redshift.
_WIGGLE_WIDTH_Z = 0.04
# The extra scatter starts at this, and is held there for so many iterations.
_FIRST_SCATTER_MAG = 0.12
_WIDE_ITERATIONS = 5
# Spectra start with only this share of it, or the red sequence would spread over the other types.
_SPECTRUM_FIRST_SHARE = 0.03
# The odds that a galaxy with a spectrum is red are at least these.
_LEAST_RED_ODDS = 0.3
# The scatter then moves by this share of each Fisher-scoring step.
_SCATTER_STEP = 0.6
# A cluster's galaxies share their errors of calibration, so past this many they add little.
_FULL_WEIGHT_MEMBERS = 10
# Blue members per red one.
_BLUE_SHARE = 0.35
# A galaxy is dropped once its share of being red is below this.
_LEAST_SHARE = 3e-3


@dataclass(frozen=True)
class Neighbours:
    """One row for each galaxy near each training cluster, and for each galaxy with a spectrum."""

    #: Which known redshift the row belongs to, and its value.
    cluster: np.ndarray
    z: np.ndarray
    #: True where the redshift is the galaxy's own.
    has_spectrum: np.ndarray
    #: The chance per arcmin² of a satellite, and of the central, being at the galaxy's place.
    satellite_here: np.ndarray
    central_here: np.ndarray
    mag: np.ndarray
    colors: np.ndarray
    variances: np.ndarray

    @property
    def photometry(self) -> Photometry:
        return Photometry(self.mag, self.colors, self.variances)

    def take(self, rows: np.ndarray) -> "Neighbours":
        return Neighbours(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class _Roles:
    """One row for each way in which a galaxy could be red: as a satellite, or as the central."""

    galaxy: np.ndarray
    is_central: np.ndarray
    #: The odds of the role against the galaxy's other explanations, but for its colour density
    #: and, for a satellite, the richness.
    odds: np.ndarray
    #: The colours less the model's, and the terms that the offsets are a sum of.
    departure: np.ndarray
    basis: np.ndarray
    intrinsic: np.ndarray
    noise: np.ndarray
    n_colors: np.ndarray

    def take(self, rows: np.ndarray) -> "_Roles":
        return _Roles(*(getattr(self, field.name)[rows] for field in fields(self)))


class AdjustmentFit:
    """What the fits to all the known redshifts, and to all but some, have in common."""

    def __init__(
        self, base: ColorModel, background: Background, near: Neighbours, not_red: np.ndarray
    ) -> None:
        """`not_red` is the chance that each galaxy with a spectrum is of another type."""
        self._near, self._mix = near, to_padded(base)
        _, first, self._cluster = np.unique(near.cluster, return_index=True, return_inverse=True)
        self._is_spectrum = near.has_spectrum[first]
        self._in_z, prior = _redshift_terms(near.z[first], len(first) >= FEWEST_FOR_SEQUENCE)
        d = self._mix.shape[1]
        self._precision = np.kron(np.diag(np.append(prior, _SLOPE_PRIOR) ** -2), np.eye(d))
        # Extra scatter comes in single bands, or as a reddening of all the colours together.
        self._modes = np.vstack([-np.diff(np.eye(d + 1)), np.full(d, 0.5)])
        seen = profiles.luminosity(MAGS[:, None] - base.m_star(near.z[first]))
        self._seen = background.completeness @ seen * (MAGS[1] - MAGS[0])

        dmag_star = near.mag - base.m_star(near.z)
        central = profiles.central_brightness(dmag_star, np.log(15), 0.6) * near.central_here
        satellite = profiles.luminosity(dmag_star) * near.satellite_here
        counts = np.interp(near.mag, MAGS, background.counts)
        self._blue_odds = _BLUE_SHARE * np.stack([satellite, central]) / counts
        field = background.density(near.photometry) + 1e-30
        odds = np.stack([satellite, central]) / field
        spectra = near.take(near.has_spectrum)
        others = other_types_density(base, spectra.z, spectra.photometry, not_red)
        odds[0, near.has_spectrum] = 1 / (others + 1e-30)

        role, galaxy = np.nonzero(odds > 0)
        z, is_central = near.z[galaxy], role == 1
        tilt = dmag_star[galaxy].clip(*likelihood.TILT_RANGE)
        means = at_redshift(z, base.means) + at_redshift(z, base.slopes) * tilt[:, None]
        means[is_central] = at_redshift(z[is_central], base.central_means)
        tilt[is_central] = profiles.CENTRAL_DMAG
        intrinsic = at_redshift(z, self._mix @ base.covariances @ self._mix.T)
        intrinsic[is_central] = at_redshift(
            z[is_central], self._mix @ base.central_covariances @ self._mix.T
        )
        self._roles = _Roles(
            galaxy=galaxy,
            is_central=is_central,
            odds=odds[role, galaxy],
            departure=near.colors[galaxy] - means @ self._mix.T,
            basis=np.column_stack([*(np.interp(z, KNOTS, term) for term in self._in_z.T), tilt]),
            intrinsic=intrinsic,
            noise=noise_matrices(near.variances[galaxy]),
            n_colors=near.photometry.n_measured[galaxy],
        )

    def fit(self, kept: np.ndarray) -> tuple[Adjustment, np.ndarray]:
        """The changes that make the model fit the rows `kept`, and each row's red share."""
        mix, modes = self._mix, self._modes @ self._mix.T
        roles = self._roles.take(kept[self._roles.galaxy])
        n_spectra = np.sum(kept & self._near.has_spectrum)
        terms = np.zeros((roles.basis.shape[1], mix.shape[1]))
        amounts = np.r_[1.0, np.full(len(modes), _FIRST_SCATTER_MAG**2)]
        # For a spectrum, the odds that a galaxy of the sample is red stand in for the richness.
        richness = np.where(self._is_spectrum, 0.5, 10.0)
        for iteration in range(_ITERATIONS):
            # The scatter stays wide at first, so that the means can find a distant sequence.
            if iteration == 0 or iteration > _WIDE_ITERATIONS:
                extra = modes.T * amounts[1:] @ modes
                if iteration == 0:
                    own = self._near.has_spectrum[roles.galaxy, None, None]
                    extra = np.where(own, _SPECTRUM_FIRST_SHARE, 1) * extra
                inverse = np.linalg.inv(amounts[0] * roles.intrinsic + extra + roles.noise)
                peak = np.sqrt(np.linalg.det(inverse))
            residual = roles.departure - roles.basis @ terms @ mix.T
            pulled = np.einsum("nij,nj->ni", inverse, residual)
            chi2 = np.sum(pulled * residual, axis=-1)
            share = self._shares(roles, peak * student_t(chi2, roles.n_colors), richness)
            tail = (STUDENT_T_DOF + roles.n_colors) / (STUDENT_T_DOF + chi2)
            if iteration >= _WIDE_ITERATIONS - 2:
                rows = share > _LEAST_SHARE
                roles = roles.take(rows)
                inverse, peak, pulled = inverse[rows], peak[rows], pulled[rows]
                share, tail = share[rows], tail[rows]
            cluster = self._cluster[roles.galaxy]
            satellites = np.bincount(cluster, share * ~roles.is_central, len(richness))
            red = satellites[self._is_spectrum].sum()
            richness = (satellites + 1) / (self._seen + 0.2)
            richness[self._is_spectrum] = max((red + 1) / (n_spectra - red + 2), _LEAST_RED_ODDS)
            weight = share / (1 + np.bincount(cluster, share)[cluster] / _FULL_WEIGHT_MEMBERS)
            weighted = inverse * (weight * tail)[:, None, None]
            terms = _fit_means(roles.basis, mix, weighted, roles.departure, self._precision)
            if iteration >= _WIDE_ITERATIONS:
                fitted = _fit_scatter(roles, modes, inverse, pulled, weight, tail)
                amounts += (fitted - amounts) * (
                    1 if iteration == _WIDE_ITERATIONS else _SCATTER_STEP
                )
        extra = self._modes.T * amounts[1:] @ self._modes
        adjustment = Adjustment(self._in_z @ terms[:-1], terms[-1], extra, float(amounts[0] ** 0.5))
        return adjustment, np.bincount(roles.galaxy, share, len(kept))

    def _shares(self, roles: _Roles, density: np.ndarray, richness: np.ndarray) -> np.ndarray:
        """The probability of each role, given its density in colour."""
        each = richness[self._cluster]
        odds = roles.odds * density * np.where(roles.is_central, 1, each[roles.galaxy])
        total = 1 + np.bincount(roles.galaxy, odds, len(each))
        total += each * self._blue_odds[0] + self._blue_odds[1]
        return odds / total[roles.galaxy]


def _redshift_terms(z: np.ndarray, sequence: bool) -> tuple[np.ndarray, np.ndarray]:
    """Functions over `KNOTS` that the offsets are a sum of, and the prior width of each."""
    # A drift is not carried beyond the redshifts that show it.
    low, high = np.quantile(z, [0.02, 0.98]) if sequence else (z.min(), z.max())
    terms = [np.ones(len(KNOTS)), KNOTS.clip(low, high) - np.median(z)]
    centers = KNOTS[sequence & (np.abs(KNOTS - KNOTS.clip(low, high)) < _WIGGLE_WIDTH_Z)]
    bumps = np.exp(-0.5 * ((centers[:, None] - KNOTS) / _WIGGLE_WIDTH_Z) ** 2)
    widths = np.r_[_OFFSET_PRIOR, _DRIFT_PRIOR, np.full(len(bumps), _WIGGLE_PRIOR)]
    return np.column_stack([*terms, *bumps]), widths


def _fit_means(
    basis: np.ndarray, mix: np.ndarray, weight: np.ndarray, departure: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Generalised least squares; shape (terms, colours)."""
    (n, k), d = basis.shape, mix.shape[1]
    spread = ((mix.T @ weight @ mix)[:, :, None] * basis[:, None, :, None]).reshape(n, d * k * d)
    target = basis.T @ np.einsum("nij,nj->ni", weight, departure) @ mix
    normal = (basis.T @ spread).reshape(k * d, k * d) + prior
    return np.linalg.solve(normal, target.ravel()).reshape(k, d)


def _fit_scatter(
    roles: _Roles,
    modes: np.ndarray,
    inverse: np.ndarray,
    pulled: np.ndarray,
    weight: np.ndarray,
    tail: np.ndarray,
) -> np.ndarray:
    """One Fisher-scoring step for the amounts of the model's scatter and of each mode, all >= 0."""
    own, solved = inverse @ roles.intrinsic, inverse @ modes.T
    information = np.empty((len(modes) + 1,) * 2)
    information[0, 0] = weight @ np.sum(own * own.transpose(0, 2, 1), axis=(1, 2))
    information[0, 1:] = weight @ np.sum(solved * (roles.intrinsic @ solved), axis=1)
    information[1:, 0] = information[0, 1:]
    information[1:, 1:] = np.tensordot(weight, (modes @ solved) ** 2, 1)
    observed = np.column_stack(
        [np.einsum("ni,nij,nj->n", pulled, roles.intrinsic, pulled), (pulled @ modes.T) ** 2]
    )
    from_noise = np.column_stack(
        [
            np.sum(own * (roles.noise @ inverse), axis=(1, 2)),
            np.sum(solved * (roles.noise @ solved), axis=1),
        ]
    )
    target = weight @ (tail[:, None] * observed - from_noise)
    # The model's own scatter is the first part, and is held near its present size.
    information[0, 0] += 20
    target[0] += 20
    root = np.linalg.cholesky(information + 1e-6 * np.diag(np.diag(information) + 1))
    return np.maximum(nnls(root.T, np.linalg.solve(root, target))[0], np.eye(len(target))[0] * 0.1)
