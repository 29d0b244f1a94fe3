"""The other clusters and groups beside a cluster, or in front of it or behind."""

from collections.abc import Iterator

import numpy as np

from astroclust.science.dynamics import surface_density
from astroclust.science.groups import find_groups
from astroclust_methods.velocities.halos import CONTRAST_PRIOR, Halo, Sample, normal
from astroclust_methods.velocities.peaks import other_peaks

# All these constants are our own choices.
#: Neighbours are sought this far out, in Mpc, at this many peaks of density.
_REACH_MPC = 3.5
_MOST_PEAKS = 4
#: The dispersions, in km/s, from which the cluster is fitted: a wide one can hide from the first.
_FIRST_SIGMAS_KM_S = (400.0, 1100.0)
#: A group on the line of sight is sought with these dispersions, within this many Mpc.
_GROUP_SIGMAS_KM_S = (100.0, 350.0)
_SIGHT_MPC = 1.0
#: The log-likelihood that a neighbour must gain: by its distance on the sky, in the larger R200,
#: or by that in velocity, over the sum of the two dispersions. A nearer one is a subcluster.
_GAIN_BY_R200 = ((0.7, 1.5), (20.0, 9.0))
_GAIN_BY_SIGMAS = ((1.5, 2.7), (20.0, 6.0))
#: The most that the positions may add to the gain of a neighbour on the line of sight.
_MOST_GAIN_IN_LINE = 2.0


def apart_from_neighbours(sample: Sample) -> tuple[Sample, Halo, float]:
    """The sample with its other halos as background; the halo at the origin, and its gain."""
    near = sample.only(np.hypot(*sample.xy_mpc.T) < _REACH_MPC)
    firsts = [Halo(0, 0, CONTRAST_PRIOR[0], 0, np.log(sigma)) for sigma in _FIRST_SIGMAS_KM_S]
    fits = [near.fit(np.array([first]), count_in_mpc=_REACH_MPC) for first in firsts]
    halos, best = max(fits, key=lambda fit: fit[1])
    for added in _trials(near, halos, firsts[0]):
        # Alone, the first halo may have spread over both, so it starts afresh.
        again = firsts[0]._replace(log_contrast=halos[0, 2])
        trial, value = near.fit(np.vstack([again, halos[1:], added]), count_in_mpc=_REACH_MPC)
        gain, needed = value - best, _gain_needed(trial, near)
        if gain > needed and np.hypot(added.east_mpc, added.north_mpc) < _SIGHT_MPC / 2:
            # Two halos in line can mimic any profile on the sky, so their velocities must show it.
            gain = near.fit(trial)[1] - near.fit(halos)[1] + _MOST_GAIN_IN_LINE
        if gain > needed:
            halos, best = trial, value
    without = np.log(near.background).sum()
    if len(halos) > 1:
        without = near.fit(halos[1:], count_in_mpc=_REACH_MPC)[1]
    return sample.behind(halos[1:]), Halo(*halos[0]), best - without


def _trials(sample: Sample, alone: np.ndarray, typical: Halo) -> Iterator[Halo]:
    """Where another halo could be: at a peak of density, or at a clump of velocities in line."""
    typical = typical._replace(log_contrast=alone[0, 2] - 1)
    for east, north, velocity in other_peaks(sample.xy_mpc, sample.velocity, _MOST_PEAKS):
        yield typical._replace(east_mpc=east, north_mpc=north, velocity_1000=velocity / 1000)
    core = sample.only(np.hypot(*sample.xy_mpc.T) < _SIGHT_MPC).behind(alone)
    if not len(core.rows):
        return
    density = len(core.rows) * core.background / core.background_total
    for sigma in _GROUP_SIGMAS_KM_S:
        trials = normal(core.velocity - core.velocity[:, None], sigma**2 + core.velocity_err**2)
        for row, _ in find_groups(trials, density, 0.0):
            weight = trials[row] * surface_density(np.hypot(*core.xy_mpc.T) / _SIGHT_MPC) ** 0.5
            east, north = weight @ core.xy_mpc / weight.sum()
            yield Halo(east, north, typical.log_contrast, core.velocity[row] / 1000, np.log(sigma))
            break


def _gain_needed(halos: np.ndarray, sample: Sample) -> float:
    """The more a neighbour overlaps the first halo, the more easily it is only a part of that."""
    first, others = Halo(*halos[0]), Halo(*halos[1:].T)
    sigma, sigmas = np.exp(first.log_sigma), np.exp(others.log_sigma)
    on_sky = np.hypot(others.east_mpc, others.north_mpc) / sample.r200_mpc(
        np.maximum(sigma, sigmas)
    )
    in_velocity = 1000 * np.abs(others.velocity_1000 - first.velocity_1000) / (sigma + sigmas)
    needed = np.minimum(
        np.interp(on_sky, *_GAIN_BY_R200, left=np.inf),
        np.interp(in_velocity, *_GAIN_BY_SIGMAS, left=np.inf),
    )
    return float(needed[-1] if np.isfinite(needed).all() else np.inf)
