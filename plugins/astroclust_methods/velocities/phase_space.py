"""The default method for velocities: one cluster, read off the mixture that is fitted round it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from astroclust import VelocityFit
from astroclust.method import MEMBER_PROBABILITY, STORED_PROBABILITY
from astroclust.science.dynamics import (
    KNOWN_RANGE_KM_S,
    MEMBER_R200,
    R200_DOUBT,
    Frame,
    dispersion_profile,
)
from astroclust.science.scaling import EVRARD_2008
from astroclust.science.spectroscopy import FEWEST_FOR_DISPERSION, TYPICAL_SIGMA_KM_S
from astroclust.sky.geometry import separation_arcmin
from astroclust_methods.velocities.likelihood import LOG_SIGMA, LOG_SIZE, VELOCITY, on_grid
from astroclust_methods.velocities.locating import NoClusterError, VelocityMethod
from astroclust_methods.velocities.mixture import HALO_GAIN, Mixture, Solution, normal

#: Two galaxies at one velocity are a pair, and no sign of a cluster.
_FEWEST_MEMBERS = 3
#: Mpc. The dispersion is measured within R200, or this if more: a group has few galaxies to spare.
_SMALLEST_APERTURE_MPC = 0.8
#: The outskirts reach this many apertures. A halo this much larger than its dispersion implies
#: is a wall.
_OUTSKIRTS = 1.5
#: Two haloes that touch on the sky, or lie this near, are one cluster unless a gap parts their
#: velocities: of this times the sum of their dispersions, and of this many km/s.
_TOUCHING_MPC = 1.0
_GAP_SIGMAS = 1.7
_GAP_KM_S = 2000.0
#: A neighbour is named if it is in line within this many km/s, or richer and within this many Mpc.
_IN_LINE_KM_S = 4000.0
_BESIDE_MPC = 3.5
#: A halo and its infall region, each over the mean field, at the cluster's own velocity and
#: 0.8 R200; and the infall's dispersion over the halo's. They do not depend on the number of
#: spectra. The values were chosen on `simulate_nearby_cluster` and Virgo together.
_HALO_CONTRAST = 9.0
_INFALL_CONTRAST = 13.0
_INFALL_SIGMA = 0.55
#: In R200. The centre is a mean of the members, which count a quarter as much at this radius.
_CORE_R200 = 0.4
#: Km/s. Only a halo wider than this can be two clusters in line.
_WIDE_KM_S = 650.0
#: The dispersion's prior is flat in its log between these, in km/s, and beyond them falls as a
#: Gaussian of the next width.
_USUAL_SIGMA_KM_S = (200.0, 1100.0)
_UNUSUAL_WIDTH = 0.35
#: Mpc. How far a cluster's peak usually lies from the start.
_START_MPC = 0.5
#: The price in log evidence of a usual halo with a few members. `min_gain` allows for it.
_USUAL_PRICE = 4.5
#: What a cluster's redshifts may be like: the share that are photometric, their scatter in km/s,
#: and the prior probability. The first row is a clean list.
_STRAYS = np.array(
    [(0, 3300, 0.6)]
    + [(share, scatter, 0.4 / 6) for share in (0.12, 0.25, 0.4) for scatter in (2200, 5000)]
).T
#: A list that is less likely than this to be clean gets a warning.
_CLEAN = 0.4
#: The density of groups, which falls by e for each step in dispersion, and the usual error of
#: their centres. They follow what random places in zCOSMOS and Stripe 82 show.
_GROUPS_PER_MPC3 = 3e-4
_GROUP_SIGMA_KM_S = 300.0
_CENTERING_MPC = 0.1
#: A system that is likelier than this to be there by chance gets a warning.
_MOST_CHANCE = 0.01
#: The dispersion's scatter over its posterior's width, in simulated clusters of any richness. The
#: posterior allows for more interlopers and bad redshifts than most lists have.
_ERROR_SCALE = 0.9
#: A dispersion with a larger relative error than this is not given.
_WIDEST_ERROR = 0.63
#: The grid on which the posterior is summed.
_CONTRAST_STEPS = np.linspace(-1, 1, 5)
_MEAN_STEPS = np.linspace(-1, 1, 11)
_SIGMA_STEPS = np.linspace(-1, 1, 31)


@dataclass(frozen=True, kw_only=True)
class PhaseSpace(VelocityMethod):
    """Fits the cluster, its neighbours and the field together, in position and velocity."""

    #: A member lies within this many R200 of the centre, in space.
    member_r200: float = MEMBER_R200
    #: The log-likelihood that the cluster must gain over the field and its neighbours alone.
    min_gain: float = 6.0

    papers: ClassVar = {"virgo": [EVRARD_2008]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(2, 5, "member_r200")
        self._require(0, 1e6, "min_gain")

    def fit_from(self, frame: Frame) -> VelocityFit:
        near = (frame.radius_mpc < 2) & (np.abs(frame.velocity) < 2500)
        is_copy = np.isin(frame.field["cz"], _copied(frame.field["cz"][near]))
        core = near & ~is_copy & (frame.radius_mpc < 1)
        if core.sum() < _FEWEST_MEMBERS:
            raise NoClusterError(f"too few spectra agree in velocity there ({core.sum()})")
        mixture = Mixture(frame, ~is_copy)
        sigma = np.clip(np.sort(np.abs(frame.velocity[core]))[2 * core.sum() // 3], 200, 1000)
        parts = _Cluster(mixture, mixture.decompose(sigma))
        cluster, doubts = _whole(parts)

        gain, own = cluster.gain(), cluster.fitted.shares @ cluster.is_own
        n_members = np.sum(own >= MEMBER_PROBABILITY)
        # The further from the start, the more places there were for a chance clump.
        start = separation_arcmin(frame.ra, frame.dec, frame.field.ra, frame.field.dec)
        needed = self.min_gain + 2 * np.log1p((start * frame.mpc_per_arcmin / _START_MPC) ** 2)
        needed += cluster.fitted.prices[cluster.index] - _USUAL_PRICE
        if n_members < _FEWEST_MEMBERS or gain < needed:
            raise NoClusterError(
                f"a cluster fits no better than the field alone (it gains {gain:.1f} in "
                f"log-likelihood, and needs {needed:.1f} and {_FEWEST_MEMBERS} members)"
            )
        found = cluster.kinematics()
        member = cluster.probability(found, self.member_r200)
        east, north, center_err_mpc = cluster.center
        center = frame.moved(east, north, found.velocity)
        probability, labels = np.zeros(len(frame.field)), np.full(len(frame.field), np.nan)
        subclusters, label = parts.subclusters(frame, member)
        n = len(mixture.rows)
        probability[mixture.rows], labels[mixture.rows] = member[:n], label[:n]

        numbers: dict[str, Any] = {}
        if n_members < FEWEST_FOR_DISPERSION:
            doubts = ["Its few members give a redshift but no dispersion."]
        elif found.sigma_err > _WIDEST_ERROR * found.sigma:
            doubts = ["The velocities give a redshift, but leave the dispersion open."]
        else:
            sigma, error = np.array([found.sigma, found.sigma_err]) * frame.stretch / center.stretch
            numbers = {"sigma_v": sigma, "sigma_v_err": error, **center.mass_from(sigma, error)}
        if _chance(center, found.sigma, gain - needed) > _MOST_CHANCE:
            doubts.append("Such a system may lie here by chance. A precise redshift would tell.")
        if numbers and found.clean < _CLEAN:
            doubts.append("Some of its redshifts scatter as photometric ones would.")
        if n_copies := np.sum(is_copy & near):
            doubts.append(f"{n_copies} spectra repeat one redshift exactly, and were left out.")
        details = {
            "log_likelihood_gain": gain,
            "n_fitted": n,
            "envelope": center.envelope(*self._envelope(found.sigma, mixture.mpc_per_km_s)),
            "subclusters": subclusters,
        }
        return VelocityFit(
            probability=probability,
            subcluster=labels,
            center_ra=center.ra,
            center_dec=center.dec,
            center_err_arcmin=center_err_mpc / frame.mpc_per_arcmin,
            cz=center.cz,
            cz_err=found.velocity_err * frame.stretch,
            details=details | ({"warning": " ".join(doubts)} if doubts else {}),
            **numbers,
        )

    def _envelope(self, sigma: float, mpc_per_km_s: float) -> tuple[np.ndarray, ...]:
        """Radii, and the velocities between which a galaxy in no other halo is a member."""
        r, x = np.linspace(0, self.member_r200, 31), np.linspace(0, 5, 51)
        inside = _in_sphere(r[:, None], x, self.member_r200) >= MEMBER_PROBABILITY
        reach = x[inside.argmin(axis=1)][inside[:, 0]] * sigma
        return r[inside[:, 0]] * sigma * mpc_per_km_s, -reach, reach


def _in_sphere(
    r: np.ndarray, x: np.ndarray, member_r200: float, variance: Any = 0.0, *, is_group: bool = False
) -> np.ndarray:
    """That something seen r R200 from the centre and x dispersions away is a member."""
    profile = dispersion_profile(r)
    infall = normal(x, np.sqrt((_INFALL_SIGMA * profile) ** 2 + variance)) * _INFALL_SIGMA
    odds = _INFALL_CONTRAST * infall / (0.2 + np.maximum(r, 1)) ** 2
    # Tides break a group up in one crossing, so one that is still whole is not in the halo.
    if not is_group:
        halo = normal(x, np.sqrt(profile**2 + variance)) / (0.2 + r)
        odds += _HALO_CONTRAST * halo
    odds *= np.sqrt(2 * np.pi)
    # The share of a column through an r^-3 profile that lies within the sphere.
    share = np.sqrt(np.maximum(1 - np.divide.outer(r / member_r200, R200_DOUBT) ** 2, 0))
    return np.asarray(odds / (1 + odds) * share.mean(axis=-1))


def _chance(center: Frame, sigma: float, margin: float) -> float:
    """Roughly the share of blank places that have such a system as near, in the range searched.

    It may be a real group, or noise, which seldom gains `margin` more than a cluster needs.
    """
    field = center.field
    searched_km_s = field.cz_range_km_s or KNOWN_RANGE_KM_S
    offset = separation_arcmin(center.ra, center.dec, field.ra, field.dec) * center.mpc_per_arcmin
    # Spectra that show a system here will reach about twice as far.
    depth_mpc = min(searched_km_s, 2 * abs(center.cz)) / center.hubble
    volume = np.pi * (offset**2 + _CENTERING_MPC**2) * depth_mpc
    groups = _GROUPS_PER_MPC3 * np.exp(-sigma / _GROUP_SIGMA_KM_S) * volume
    return float(groups + _MOST_CHANCE * np.exp(-margin) * searched_km_s / KNOWN_RANGE_KM_S)


def _copied(cz: np.ndarray) -> np.ndarray:
    """The velocities that are mere copies, as where rows were given their cluster's redshift.

    Rounding makes equal values too, but then other values are nearly as common.
    """
    values, count = np.unique(cz, return_counts=True)
    return values[count > 0.03 * len(cz) + 3 * np.sort(np.append(count, [1, 1]))[-2]]


def _whole(cluster: "_Cluster") -> tuple["_Cluster", list[str]]:
    """The cluster as one halo with its subclusters, but apart from another in line; and doubts."""
    mixture = cluster.mixture
    while cluster.is_own.sum() > 1:
        cluster = _Cluster(mixture, mixture.merged(cluster.fitted, cluster.is_own))
    if cluster.sigma > _WIDE_KM_S:
        part = _Cluster(mixture, mixture.split(cluster.fitted, cluster.index))
        gain = part.fitted.log_posterior - cluster.fitted.log_posterior
        apart = np.ptp(part.fitted.haloes[[cluster.index, -1], VELOCITY])
        if gain > HALO_GAIN and part.is_own.sum() == 1:
            cluster = part
        elif gain > 0 and apart > _GAP_KM_S:
            return cluster, [f"It may be two systems in line, {apart:.0f} km/s apart."]
    return cluster, cluster.doubt()


@dataclass(frozen=True)
class _Kinematics:
    velocity: float
    velocity_err: float
    sigma: float
    sigma_err: float
    #: The probability that there are no photometric redshifts among the spectra.
    clean: float


class _Cluster:
    """The halo of a solution that holds most of the galaxies near the origin."""

    def __init__(self, mixture: Mixture, fitted: Solution) -> None:
        self.mixture, self.sample, self.fitted = mixture, mixture.sample, fitted
        s, haloes = self.sample, fitted.haloes
        near = normal(np.hypot(s.east, s.north), 0.6) * normal(s.velocity, 1000)
        self.index = int((near @ fitted.shares).argmax())
        self.halo = haloes[self.index]
        self.sigma = np.exp(self.halo[LOG_SIGMA])
        self.r200_mpc = self.sigma * mixture.mpc_per_km_s
        self.aperture_mpc = max(self.r200_mpc, _SMALLEST_APERTURE_MPC)
        #: Of each halo from this one, on the sky and in velocity.
        self.offsets_mpc = np.hypot(*(haloes[:, :2] - self.halo[:2]).T)
        self.offsets_km_s = haloes[:, VELOCITY] - self.halo[VELOCITY]
        sigmas = np.exp(haloes[:, LOG_SIGMA])
        reach_mpc = np.maximum(np.hypot(sigmas, self.sigma) * mixture.mpc_per_km_s, _TOUCHING_MPC)
        gap_km_s = np.maximum(_GAP_SIGMAS * (sigmas + self.sigma), _GAP_KM_S)
        #: For each halo, whether it is this one or a part of the same cluster.
        self.is_own = (self.offsets_mpc < reach_mpc) & (np.abs(self.offsets_km_s) < gap_km_s)
        self.is_own &= np.exp(haloes[:, LOG_SIZE]) < _OUTSKIRTS * sigmas * mixture.mpc_per_km_s
        self.is_own[self.index] = True

    def gain(self) -> float:
        """The log-likelihood over that of the field and the neighbours alone."""
        f, is_other = self.fitted, np.append(True, ~self.is_own)
        whole = f.density.sum(axis=1) / f.total.sum(axis=1)
        gains = np.log(whole * (f.total @ is_other) / (f.density @ is_other))
        # Further out, a halo gains by mending the field's model, which says nothing of a cluster.
        return float(gains[self.radius_mpc < _OUTSKIRTS * self.aperture_mpc].sum())

    def probability(self, found: _Kinematics, member_r200: float) -> np.ndarray:
        """That each galaxy is a member."""
        f, s, others = self.fitted, self.sample, ~self.is_own
        r = self.radius_mpc / (found.sigma * self.mixture.mpc_per_km_s)
        x = (s.velocity - found.velocity) / found.sigma
        alone = _in_sphere(r, x, member_r200, s.variance / found.sigma**2)
        # A neighbour's galaxies share its distance, of which its mean velocity tells.
        x = (f.haloes[others, VELOCITY] - found.velocity) / found.sigma
        grouped = _in_sphere(r[:, None], x, member_r200, is_group=True)
        # But one in the infall region that is nearly as hot as the cluster is spread in depth.
        heat = np.exp(2 * f.haloes[others, LOG_SIGMA]) / found.sigma**2
        spread = np.minimum(heat, 1) * (np.abs(x) * found.sigma < _GAP_KM_S)
        inside = alone + (f.shares[:, others] * (grouped - alone[:, None])) @ (1 - spread)
        return np.asarray(inside.clip(0, 1))

    def doubt(self) -> list[str]:
        """Names a neighbour that could as well be taken for a part of the cluster."""
        number = self.fitted.shares.sum(axis=0)
        number /= number[self.index]
        speed = np.abs(self.offsets_km_s)
        in_line = (self.offsets_mpc < _OUTSKIRTS * self.aperture_mpc) & (speed < _IN_LINE_KM_S)
        # Counted in, it would move the mean by a good part of the dispersion.
        in_line &= number * speed > 0.2 * self.sigma
        beside = (self.offsets_mpc < _BESIDE_MPC) & (speed < _GAP_KM_S) & (number > 2)
        near = np.flatnonzero(~self.is_own & (in_line | beside))
        return [
            f"Another system, {self.offsets_mpc[k]:.1f} Mpc and {abs(self.offsets_km_s[k]):.0f} "
            "km/s away, is not counted in the dispersion."
            for k in near[np.argsort(-number[near])][:1]
        ]

    @cached_property
    def radius_mpc(self) -> np.ndarray:
        return np.asarray(
            np.hypot(self.sample.east - self.center[0], self.sample.north - self.center[1])
        )

    @cached_property
    def center(self) -> tuple[float, float, float]:
        """Where the members crowd, in Mpc east and north, and the error in each coordinate."""
        places = np.column_stack([self.sample.east, self.sample.north])
        center, core2 = self.halo[:2], (_CORE_R200 * self.r200_mpc) ** 2
        near = np.hypot(*(places - center).T) < _OUTSKIRTS * self.aperture_mpc
        places, member = places[near], self.fitted.shares[near] @ self.is_own
        for _ in range(15):
            squares = ((places - center) ** 2).sum(axis=1)
            weight = member / (core2 + squares) ** 2
            center = weight @ places / weight.sum()
        # The sandwich error of this weighted mean, which holds whatever the true profile is.
        curvature = max(weight @ (1 - 2 * squares / (core2 + squares)), weight.sum() / 4)
        return center[0], center[1], float(np.sqrt(weight**2 @ squares / 2) / curvature)

    def kinematics(self) -> _Kinematics:
        """Of all its galaxies within R200 on the sky, subclusters included.

        The posterior is summed on a grid, since with few galaxies its peak alone misleads.
        """
        s, rows = self.sample, self.radius_mpc < self.aperture_mpc
        share, velocity = self.fitted.shares[rows] @ self.is_own, s.velocity[rows]
        n, fitted_mean = max(share.sum(), 2), self.halo[VELOCITY]
        mean = (share @ velocity + fitted_mean) / (share.sum() + 1)
        spread = np.sqrt((share @ (velocity - mean) ** 2 + self.sigma**2) / (share.sum() + 1))
        reach = 4 * max(spread, TYPICAL_SIGMA_KM_S) / np.sqrt(n) + abs(mean - fitted_mean) / 2
        means = (mean + fitted_mean) / 2 + _MEAN_STEPS * reach
        log_sigma = np.log(spread * self.sigma) / 2 + _SIGMA_STEPS * (3.5 / np.sqrt(n) + 0.12)
        log_factor = _CONTRAST_STEPS * min(3 * np.sqrt(1 / n + 1 / max(len(share) - n, 1)), 2)

        log_p = self._log_likelihood(rows, means, np.exp(log_sigma), np.exp(log_factor))
        unusual = log_sigma - log_sigma.clip(*np.log(_USUAL_SIGMA_KM_S))
        log_p -= (log_factor[:, None] ** 2 + (unusual[:, None, None] / _UNUSUAL_WIDTH) ** 2) / 2
        weight = np.exp(log_p - log_p.max()).sum(axis=2) * _STRAYS[2]
        weight /= weight.sum()
        of_mean, of_sigma = weight.sum(axis=(1, 2)), weight.sum(axis=(0, 2))

        # Percentiles, because a galaxy that may be an interloper gives the posterior a long tail.
        lower, upper = np.interp([0.16, 0.84], of_sigma.cumsum() - of_sigma / 2, log_sigma)
        mean, best = of_mean @ means, of_sigma @ np.exp(log_sigma)
        mean_err = np.sqrt(of_mean @ (means - mean) ** 2)
        error = _ERROR_SCALE * best * (upper - lower) / 2
        return _Kinematics(mean, mean_err, best, error, weight[..., 0].sum())

    def _log_likelihood(
        self, rows: np.ndarray, means: np.ndarray, sigmas: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """For each mean, dispersion, factor on the fitted contrast, and row of `_STRAYS`."""
        s, velocity, sigma = self.sample, self.sample.velocity[rows], sigmas[:, None]
        profile = dispersion_profile(self.radius_mpc[rows] / self.r200_mpc)
        width = np.sqrt((sigma * profile) ** 2 + s.variance[rows])
        low, high = ((limit - means[:, None, None]) / sigma for limit in (s.low, s.high))
        lines = normal(velocity - means[:, None, None], width) / (ndtr(high) - ndtr(low))
        bad, scatter, _ = _STRAYS
        strays = bad * normal(velocity[:, None, None] - means.mean(), scatter)
        strays /= ndtr((s.high - means.mean()) / scatter) - ndtr((s.low - means.mean()) / scatter)

        is_own = np.append(False, self.is_own)[:, None]
        density, total = self.fitted.density[rows, None], self.fitted.total[rows, None]
        surface = factors[:, None] * (total @ is_own)
        whole = total @ ~is_own + surface
        good, rest = surface * (1 - bad) / whole, (density @ ~is_own + surface * strays) / whole
        flat = (each.reshape(len(velocity), factors.size * bad.size) for each in (good, rest))
        return on_grid(lines, *flat).reshape(means.size, sigmas.size, factors.size, bad.size)

    def subclusters(
        self, frame: Frame, member: np.ndarray
    ) -> tuple[list[dict[str, Any]], np.ndarray]:
        """The haloes that may hold members, this one first; and each galaxy's, or NaN."""
        shares, labels, listed = self.fitted.shares, np.full(len(member), np.nan), []
        order = np.lexsort((-shares.sum(axis=0), np.arange(shares.shape[1]) != self.index))
        probability = member @ shares / (shares.sum(axis=0) + 1e-300)
        for label, k in enumerate(order[probability[order] >= STORED_PROBABILITY], 1):
            halo = self.fitted.haloes[k]
            place = frame.moved(*halo[: VELOCITY + 1])
            labels[shares[:, k] > MEMBER_PROBABILITY] = label
            listed.append(
                {
                    "subcluster": label,
                    "ra": place.ra,
                    "dec": place.dec,
                    "cz": place.cz,
                    "sigma_v": float(np.exp(halo[LOG_SIGMA])),
                    "size_kpc": float(1000 * np.exp(halo[LOG_SIZE])),
                    "n": int(np.sum(labels == label)),
                    "probability": float(probability[k]),
                }
            )
        return listed, labels
