"""The kinds of source that a catalog holds, and the density of a source's colours under each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import float32

from astroclust import Cosmology, kernel
from astroclust.colors import REDSHIFTS, STUDENT_T_DOF, ColorModel, at_redshift

from .inner import inner
from .photometry import MAGS, MISSING_VARIANCE, Photometry, band_order
from .profiles import schechter, volume_per_arcmin2

RED, BLUE, DUSTY, STAR, JUNK = range(5)
# The scan's steps in redshift are this times 1 + z, or this times z where that is less.
_STEP = 0.011
_NEARBY_STEP = 0.3
# The colour-magnitude relation is straight over this range of m - m*, and level beyond.
_TILT_RANGE = (-2.0, 3.0)
# Red galaxies scatter more by this share for each magnitude, from the model's scatter at this
# m - m*. That gives centrals the scatter that they have in SDSS.
_WIDENING = 0.15
_SCATTER_DMAG = 0.5
# What the modes of the star-forming spectra leave in each band, in magnitudes.
_BLUE_BAND_SCATTER = 0.03
# The field's red, blue and dusty galaxies: the slope of each luminosity function, its density in
# (h/Mpc)³ and the fall of that with z, and its knee less m* and the brightening of that with z.
# They give the counts of SDSS, DES and COSMOS.
_SLOPES = np.array([-0.6, -1.35, -0.9])
_DENSITIES = np.array([5e-3, 5e-3, 2.5e-3])
_THINNING = np.array([1.0, 0.0, 0.5])
_KNEES = np.array([0.15, 0.35, 0.2])
_BRIGHTENING = np.array([0.0, 0.3, 0.0])
# Stars are black bodies of these temperatures in K, give or take this many magnitudes in a band.
_TEMPERATURES = np.geomspace(2800, 9000, 10)
_STAR_SCATTER = 0.06
# Artefacts scatter this much in each band, in magnitudes.
_JUNK_SCATTERS = np.array([0.3, 0.9])
# The share of stars, and that of artefacts, that a catalog of galaxies is expected to hold.
_STRAY_SHARE = 0.02
# Noise is Gaussian in flux, and not in magnitude, once it is above about this many magnitudes.
_NOISY_MAG = 0.15
# These two keep the densities of 11 colours within the range of single precision.
_UNIT_VARIANCE = 0.1
_LEAST_BASE = 4.5e-4


def scanned_redshifts(last: float) -> np.ndarray:
    """The steps of the scan: an even number, from 0.02 to about `last`."""
    z = [REDSHIFTS[0]]
    while z[-1] < min(last, REDSHIFTS[-1] - 0.03) or len(z) % 2:
        z.append(z[-1] + 1 / (1 / (_STEP * (1 + z[-1])) + 1 / (_NEARBY_STEP * z[-1])))
    return np.array(z)


def to_colors(model: ColorModel) -> np.ndarray:
    """The matrix from a model's adjacent colours to the colours of `Photometry`."""
    return model.band_offsets()[band_order(model)[:-1]]


def from_bands(n_bands: int) -> np.ndarray:
    """The matrix from magnitudes, with the reference band last, to the colours of `Photometry`."""
    return np.column_stack([np.eye(n_bands - 1), -np.ones(n_bands - 1)])


@dataclass(frozen=True, eq=False)
class Populations:
    """A row for each: red galaxies at every step, each star-forming kind at every second, stars
    and artefacts. Colours are those of `Photometry`, and follow Student's t."""

    kind: np.ndarray
    z: np.ndarray
    z_step: np.ndarray
    m_star: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, model: ColorModel, star_forming: np.ndarray, z: np.ndarray) -> "Populations":
        order, mix = band_order(model), to_colors(model)
        less_reference = from_bands(len(order))
        each_band = less_reference @ less_reference.T
        z_step = np.gradient(z)
        red = [at_redshift(z, track) @ mix.T for track in (model.means, model.slopes)]
        scatter = mix @ at_redshift(z, model.covariances) @ mix.T
        rows: list[tuple[Any, ...]] = [
            (RED, z, z_step, model.m_star(z), *red, scatter + _between_steps(red[0]))
        ]
        pairs, pair_step = z.reshape(-1, 2).mean(axis=1), z_step.reshape(-1, 2).sum(axis=1)
        for kind, tracks in zip((BLUE, DUSTY), star_forming[..., order], strict=True):
            mags = at_redshift(pairs, tracks.swapaxes(0, 1))
            colors = mags @ less_reference.T
            scatter = np.einsum("zmi,zmj->zij", colors[:, 2:], colors[:, 2:])
            scatter += _BLUE_BAND_SCATTER**2 * each_band + _between_steps(colors[:, 0])
            rows.append(
                (kind, pairs, pair_step, mags[:, 0, -1], *colors.swapaxes(0, 1)[:2], scatter)
            )
        wavelengths = model.wavelengths[order]
        planck = wavelengths**3 * np.expm1(1.4388e8 / wavelengths / _TEMPERATURES[:, None])
        stars = 2.5 * np.log10(planck) @ less_reference.T
        junk = np.tile(stars[len(stars) // 2 - 1], (len(_JUNK_SCATTERS), 1))
        for kind, means, scatter in (
            (STAR, stars, _STAR_SCATTER**2 * each_band + _between_steps(stars)),
            (JUNK, junk, np.multiply.outer(_JUNK_SCATTERS**2, each_band)),
        ):
            rows.append((kind, *np.zeros((3, len(means))), means, 0 * means, scatter))
        kinds = np.concatenate([np.full(len(row[1]), row[0]) for row in rows])
        return cls(kinds, *map(np.concatenate, list(zip(*rows, strict=True))[1:]))

    @property
    def n_steps(self) -> int:
        return int(np.sum(self.kind == RED))

    def shifted(self, bands: np.ndarray, red: np.ndarray) -> "Populations":
        """With an offset added to every magnitude, and one at each step to the red colours."""
        means = self.means + bands[:-1] - bands[-1]
        means[: self.n_steps] += red
        return replace(self, means=means, m_star=self.m_star + bands[-1])

    def colors(self, which: np.ndarray, mag: np.ndarray) -> np.ndarray:
        """The mean colours of some populations at some magnitudes."""
        tilt = np.clip(mag - self.m_star[which], *_TILT_RANGE)
        return self.means[which] + self.slopes[which] * tilt[..., None]

    def scatter(self, which: np.ndarray, mag: np.ndarray) -> np.ndarray:
        """Their scale matrices."""
        tilt = np.clip(mag - self.m_star[which], *_TILT_RANGE)
        width = 1 + _WIDENING * (self.kind[which] == RED) * (tilt - _SCATTER_DMAG)
        return self.covariances[which] * width[:, None, None] ** 2

    def draw(self, rng: np.random.Generator, which: np.ndarray, mag: np.ndarray) -> np.ndarray:
        """Random colours."""
        normal = rng.standard_normal((len(mag), self.means.shape[1]))
        normal *= np.sqrt(STUDENT_T_DOF / rng.chisquare(STUDENT_T_DOF, (len(mag), 1)))
        roots = np.linalg.cholesky(self.scatter(which, mag))
        return self.colors(which, mag) + np.einsum("nij,nj->ni", roots, normal)

    def usual_counts(self, cosmology: Cosmology) -> np.ndarray:
        """Sources per arcmin² and magnitude in an average field: shape (`MAGS`, populations)."""
        galaxy = self.kind < STAR
        kind, z = self.kind[galaxy], self.z[galaxy]
        knee = self.m_star[galaxy] + _KNEES[kind] - _BRIGHTENING[kind] * z
        density = _DENSITIES[kind] * np.exp(-_THINNING[kind] * z) * self.z_step[galaxy]
        counts = schechter(np.minimum(MAGS[:, None] - knee, 9), _SLOPES[kind])
        counts *= density * volume_per_arcmin2(z, cosmology)
        strays = _STRAY_SHARE / np.bincount(self.kind)[self.kind[~galaxy]]
        return np.hstack([counts, np.outer(counts.sum(axis=1) + 1e-6, strays)])

    def densities(self, galaxies: Photometry) -> np.ndarray:
        """Each galaxy's density (rows) under each population, up to a factor of its own."""
        out = np.empty((len(galaxies.mag), len(self.kind)), float32)
        _fill_densities(galaxies, self._packed, out)
        return out

    @cached_property
    def _packed(self) -> np.ndarray:
        row, column = np.tril_indices(self.means.shape[1])
        widening = _WIDENING * (self.kind == RED)
        parts = [self.m_star, widening, self.means, self.slopes, self.covariances[:, row, column]]
        return np.ascontiguousarray(np.column_stack(parts).T, float32)


def _between_steps(means: np.ndarray) -> np.ndarray:
    """The scatter of colours that are spread along a track, between one step and the next."""
    step = np.gradient(means, axis=0)
    return step[:, :, None] * step[:, None] / 8


def noise_matrices(variances: np.ndarray) -> np.ndarray:
    """The covariance of each galaxy's colours, which all share the reference band."""
    return variances[:, :-1, None] * np.eye(variances.shape[1] - 1) + variances[:, -1:, None]


@inner
def in_flux(residual: Any, variance: Any) -> Any:
    """A galaxy's magnitude less a model's, as far as its noise, which is Gaussian in flux, sees it.

    A model that is far fainter than a noisy measurement is off by no more than the measured flux.
    The cubic follows (exp(x) - 1) / x.
    """
    noisy = float32(0.921) * variance / (variance + float32(_NOISY_MAG**2))
    residual = np.maximum(residual, float32(-1.5) / (noisy + float32(1e-6)))
    x = noisy * residual
    return residual * (float32(1) + x * (float32(0.45) + x * float32(0.1)))


@inner
def _student(chi2: Any, inverse_determinant: Any, power: int) -> Any:
    """The density, which falls as (1 + chi2 / dof) ** (-power / 2). Squaring is faster than **."""
    one = float32(1)
    base = max(float32(STUDENT_T_DOF) / (float32(STUDENT_T_DOF) + chi2), float32(_LEAST_BASE))
    square = base * base
    fourth = square * square
    falloff = (base if power & 2 else one) * (square if power & 4 else one)
    falloff *= (fourth if power & 8 else one) * (fourth * fourth if power & 16 else one)
    return np.sqrt(inverse_determinant * (base if power & 1 else one)) * falloff


@kernel
def _fill_densities(galaxies: Photometry, p: np.ndarray, out: np.ndarray) -> None:
    """An LDL factorisation of each scale matrix plus the galaxy's noise.

    The innermost loops run over the populations, and so in SIMD lanes.
    """
    n, one = galaxies.colors.shape[1], float32(1)
    # The rows of the scratch space: the factor L D, laid out as the scale matrix is; 1 / D; the
    # residuals; and five single rows.
    inverse = n * (n + 1) // 2
    residual, tilt = inverse + n, inverse + 2 * n
    width, chi2, ratio, product = tilt + 1, tilt + 2, tilt + 3, tilt + 4
    w, every = np.empty((product + 1, p.shape[1]), float32), range(np.uint64(p.shape[1]))
    for g in range(len(out)):
        mag, shared, power = galaxies.mag[g], galaxies.variances[g, n], STUDENT_T_DOF - 1
        for band in range(n + 1):
            power += galaxies.variances[g, band] < MISSING_VARIANCE
        for k in every:
            dmag = min(max(mag - p[0, k], float32(_TILT_RANGE[0])), float32(_TILT_RANGE[1]))
            widening = one + p[1, k] * (dmag - float32(_SCATTER_DMAG))
            w[tilt, k], w[width, k], w[chi2, k], w[product, k] = dmag, widening * widening, 0, one
        for i in range(n):
            color, own, row = galaxies.colors[g, i], galaxies.variances[g, i], i * (i + 1) // 2
            felt = own if own < MISSING_VARIANCE else float32(0)
            for k in every:
                w[residual + i, k] = in_flux(
                    color - p[2 + i, k] - p[2 + n + i, k] * w[tilt, k], felt
                )
            for j in range(i + 1):
                noise = shared + own if j == i else shared
                for k in every:
                    w[row + j, k] = p[2 + 2 * n + row + j, k] * w[width, k] + noise
            for j in range(i):
                for k in every:
                    w[ratio, k] = w[row + j, k] * w[inverse + j, k]
                for k in every:
                    w[residual + i, k] -= w[ratio, k] * w[residual + j, k]
                for m in range(j + 1, i + 1):
                    above = m * (m + 1) // 2 + j
                    for k in every:
                        w[row + m, k] -= w[ratio, k] * w[above, k]
            for k in every:
                w[inverse + i, k] = one / w[row + i, k]
            for k in every:
                w[chi2, k] += w[residual + i, k] * w[residual + i, k] * w[inverse + i, k]
            for k in every:
                w[product, k] *= w[inverse + i, k] * float32(_UNIT_VARIANCE)
        for k in every:
            out[g, k] = _student(w[chi2, k], w[product, k], power)
