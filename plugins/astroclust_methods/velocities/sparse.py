"""A cluster from a few spectra: one Gaussian among field and neighbours, at a given place.

`docs/dynamics.md` gives the formulae.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from astroclust import VelocityFit
from astroclust.science.dynamics import MEMBER_R200, Frame, dispersion_profile, surface_density
from astroclust.science.spectroscopy import FEWEST_FOR_DISPERSION
from astroclust_methods.velocities.halos import (
    SIGMA_RANGE_KM_S,
    Halo,
    Sample,
    normal,
)
from astroclust_methods.velocities.neighbours import apart_from_neighbours
from astroclust_methods.velocities.peaks import NoClusterError

# All these constants are our own choices.
#: The log of the Bayes factor that a cluster needs over field and neighbours alone.
_LEAST_LOG_ODDS = 2.5
#: What it must gain on top of that in the fit to positions too; and a gain that is enough alone.
_LEAST_GAIN = 3.0
_CROWDED_GAIN = 14.0
#: The error of the log of the contrast that the fit to positions gives.
_CONTRAST_DOUBT = 1.0
#: Two galaxies at one velocity are a pair, and no sign of a cluster.
_FEWEST_MEMBERS = 3
#: The aperture is R200, but no less than this, in Mpc: a poor group has few galaxies to spare.
_SMALLEST_APERTURE_MPC = 1.0
_APERTURE_ROUNDS = 3
#: The prior is flat in the log of the dispersion between these, in km/s, and beyond them falls
#: as a Gaussian of the next width.
_USUAL_SIGMA_KM_S = (200.0, 1300.0)
_UNUSUAL_WIDTH = 0.3
#: A dispersion with a larger relative error than this is not given.
_WIDEST_ERROR = 0.7
#: The grid of the posterior: its points in contrast, velocity and dispersion.
_GRID = (9, 15, 25)
#: The centre is that of a cored profile with this radius, in R200.
_CENTER_CORE_R200 = 0.3


@dataclass(frozen=True)
class _Posterior:
    log_contrast: float
    velocity: float
    velocity_err: float
    sigma: float
    sigma_err: float
    #: The log of the Bayes factor, for a prior of one per km/s on the velocity.
    log_evidence: float


def fit_sparse(frame: Frame, range_km_s: float, member_r200: float = MEMBER_R200) -> VelocityFit:
    """The cluster at the frame's origin, or `NoClusterError`.

    `range_km_s` is how wide a range of velocity was searched for it. The wider that is, the more
    easily field galaxies agree by chance.
    """
    sample, halo, gain = apart_from_neighbours(Sample.of(frame))
    # The counts on the sky give the contrast roughly, since the spectra may not be even.
    sample = replace(sample, contrast_prior=(halo.log_contrast, _CONTRAST_DOUBT))
    radius = np.hypot(*sample.xy_mpc.T)
    for _ in range(_APERTURE_ROUNDS):
        r200_mpc = float(sample.r200_mpc(np.exp(halo.log_sigma)))
        in_aperture = radius < max(r200_mpc, _SMALLEST_APERTURE_MPC)
        inside = sample.only(in_aperture)
        halo = Halo(*inside.fit(np.array([halo]))[0][0])
        found = _posterior(inside, halo, r200_mpc)
        halo = Halo(0, 0, found.log_contrast, found.velocity / 1000, np.log(found.sigma))
        if abs(sample.r200_mpc(found.sigma) / r200_mpc - 1) < 0.05:
            break

    r, seen = radius / frame.r200_mpc(found.sigma), radius / sample.r200_mpc(found.sigma)
    variance = (found.sigma * dispersion_profile(seen)) ** 2 + sample.velocity_err**2
    density = np.exp(found.log_contrast) * surface_density(seen) * (r < member_r200)
    density *= normal(sample.velocity - found.velocity, variance)
    share = density / (density + sample.background)
    n_members = int(np.sum(share[in_aperture] >= 0.5))
    log_odds = found.log_evidence - np.log(range_km_s)
    # In a wall, the velocities alone say little, and it is the crowding that shows a cluster.
    is_crowded = gain > _CROWDED_GAIN and log_odds > -_LEAST_LOG_ODDS
    is_seen = is_crowded or min(log_odds, gain - _LEAST_GAIN) > _LEAST_LOG_ODDS
    if n_members < _FEWEST_MEMBERS or not is_seen:
        raise NoClusterError(
            f"too few spectra agree in velocity to tell a cluster from the field ({n_members} of "
            f"the {len(inside.rows)} near it)"
        )
    if not np.ptp(sample.velocity[share >= 0.5]):
        raise NoClusterError("the galaxies there all have the same velocity")

    probability = np.zeros(len(frame.field))
    probability[sample.rows] = share
    east, north, center_err_mpc = _center(inside, share[in_aperture], r200_mpc)
    center = frame.moved(east, north, found.velocity)
    fit = VelocityFit(
        probability=probability,
        center_ra=center.ra,
        center_dec=center.dec,
        center_err_arcmin=center_err_mpc / frame.mpc_per_arcmin,
        cz=center.cz,
        cz_err=found.velocity_err * frame.stretch,
        details={
            "estimator": "sparse-redshift",
            "log_odds": log_odds,
            "n_fitted": len(inside.rows),
            "n_within_r200": float(share[r < 1].sum()),
        },
    )
    if n_members < FEWEST_FOR_DISPERSION:
        warning = f"{n_members} members give a redshift but no dispersion."
    elif found.sigma_err > _WIDEST_ERROR * found.sigma:
        warning = "The velocities give a redshift, but leave the dispersion open."
    else:
        sigma_v, sigma_v_err = np.array([found.sigma, found.sigma_err]) * frame.stretch
        sigma_v, sigma_v_err = sigma_v / center.stretch, sigma_v_err / center.stretch
        return replace(
            fit,
            sigma_v=sigma_v,
            sigma_v_err=sigma_v_err,
            details={**fit.details, "estimator": "sparse"},
            **center.mass_from(sigma_v, sigma_v_err),
        )
    return replace(fit, details={**fit.details, "warning": warning})


def _posterior(sample: Sample, best: Halo, r200_mpc: float) -> _Posterior:
    """Sum over a grid about the best halo, since with few galaxies the peak alone misleads."""
    density = sample.densities(np.array([best]))[0][0]
    n_in = max((density / (density + sample.background)).sum(), 2)
    n_out = max(len(density) - n_in, 1)
    reach = min(4 * np.sqrt(1 / n_in + 1 / n_out), 3 * _CONTRAST_DOUBT)
    log_contrast = best.log_contrast + reach * np.linspace(-1, 1, _GRID[0])
    reach = 5 * max(np.exp(best.log_sigma), _USUAL_SIGMA_KM_S[0]) / np.sqrt(n_in)
    velocity = 1000 * best.velocity_1000 + reach * np.linspace(-1, 1, _GRID[1])
    reach = 4 / np.sqrt(n_in) + 0.1
    limits = np.clip(best.log_sigma + np.array([-reach, reach]), *np.log(SIGMA_RANGE_KM_S))
    log_sigma = np.linspace(limits[0], limits[1], _GRID[2])

    r = np.hypot(*sample.xy_mpc.T) / r200_mpc
    total = np.outer(np.exp(log_contrast), surface_density(r))
    variance = np.outer(np.exp(log_sigma), dispersion_profile(r)) ** 2 + sample.velocity_err**2
    line = normal(sample.velocity - velocity[:, None, None], variance) / sample.background
    log_p = np.log1p(total[:, None, None] * line).sum(axis=-1)
    log_p -= np.log1p(total / sample.background_total).sum(axis=-1)[:, None, None]

    usual, (mean, width) = np.log(_USUAL_SIGMA_KM_S), sample.contrast_prior
    log_p -= 0.5 * ((log_sigma - log_sigma.clip(*usual)) / _UNUSUAL_WIDTH) ** 2
    log_p -= np.log(np.ptp(usual) + np.sqrt(2 * np.pi) * _UNUSUAL_WIDTH)
    log_p += np.log(normal(log_contrast - mean, width**2))[:, None, None]
    log_sum = float(logsumexp(log_p))
    weight = np.exp(log_p - log_sum)
    of_contrast, of_velocity, of_sigma = (weight.sum(axis=k) for k in ((1, 2), (0, 2), (0, 1)))
    # Percentiles, because a galaxy that may be an interloper gives the posterior a long tail.
    edges = np.append(log_sigma, 2 * log_sigma[-1] - log_sigma[-2]) - np.diff(log_sigma)[0] / 2
    low, middle, high = np.interp([0.16, 0.5, 0.84], np.append(0, of_sigma.cumsum()), edges)
    sigma = np.exp(middle)
    cell = np.prod([axis[1] - axis[0] for axis in (log_contrast, velocity, log_sigma)])
    return _Posterior(
        log_contrast=float(of_contrast @ log_contrast),
        velocity=float(of_velocity @ velocity),
        velocity_err=_spread(velocity, of_velocity),
        sigma=float(sigma),
        sigma_err=float(sigma * (high - low) / 2),
        log_evidence=log_sum + float(np.log(cell)),
    )


def _spread(values: np.ndarray, weight: np.ndarray) -> float:
    return float(np.sqrt(weight @ (values - weight @ values) ** 2))


def _center(sample: Sample, share: np.ndarray, r200_mpc: float) -> tuple[float, float, float]:
    """Where the members crowd, in Mpc east and north, and the error in each coordinate."""
    center, core2 = np.zeros(2), (_CENTER_CORE_R200 * r200_mpc) ** 2
    for _ in range(20):
        offsets = sample.xy_mpc - center
        softened = core2 + (offsets**2).sum(axis=1)
        center = center + (share / softened) @ offsets / (share / softened).sum()
    # The sandwich error of this weighted mean, which holds whatever the true profile is.
    scatter = np.sum((share / softened) ** 2 * (softened - core2)) / 2
    curvature = np.sum(share * core2 / softened**2)
    return center[0], center[1], float(np.sqrt(scatter) / curvature)
