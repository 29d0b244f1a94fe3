"""Groups in the window: subclusters, and neighbours that a smooth field cannot stand for.

A set of them is an array of shape (g, 6), with the fields of `Group` as its columns.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from astroclust.science.groups import find_groups, plummer_density
from astroclust_methods.velocities.window import Window


class Group(NamedTuple):
    east_mpc: np.ndarray
    north_mpc: np.ndarray
    velocity_1000: np.ndarray
    #: Of the Plummer radius in Mpc, the dispersion in km/s, and the number of galaxies.
    log_size: np.ndarray
    log_sigma: np.ndarray
    log_number: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray) -> "Group":
        """Each parameter as a view of its column, shape (g,)."""
        return cls(*groups.T)

    @property
    def place(self) -> tuple[np.ndarray, np.ndarray]:
        """Mpc east and north, shape (g, 2), and km/s."""
        return np.column_stack([self.east_mpc, self.north_mpc]), 1000 * self.velocity_1000


N_PARAMETERS = len(Group._fields)
# The mean and width of each Gaussian prior: our own choice, about a typical poor group.
_PRIORS = {
    "east_mpc": (0, 100),
    "north_mpc": (0, 100),
    "velocity_1000": (0, 100),
    "log_size": (np.log(0.3), 0.5),
    "log_sigma": (np.log(250), 0.4),
    "log_number": (np.log(15), 1.5),
}
PRIOR_MEAN, PRIOR_WIDTH = np.array([_PRIORS[name] for name in Group._fields]).T
#: The log-likelihood that a group must gain. Our own choice: chance gives it in few windows.
MIN_GAIN = 10.0
#: Galaxies tried as a group's centre. Our own choice, for speed.
_MOST_SEEDS = 250


def _offsets(groups: np.ndarray, window: Window) -> tuple[np.ndarray, ...]:
    """The galaxies' offsets east, north and in velocity; the groups' size² and dispersion²."""
    group = Group(*groups.T[:, :, None])
    east, north = window.xy_mpc.T
    return (
        east - group.east_mpc,
        north - group.north_mpc,
        window.velocity - 1000 * group.velocity_1000,
        np.exp(2 * group.log_size),
        np.exp(2 * group.log_sigma),
    )


def numbers(groups: np.ndarray) -> np.ndarray:
    """The number of galaxies in each group."""
    return np.exp(Group.of(groups).log_number)


def densities(groups: np.ndarray, window: Window) -> np.ndarray:
    """Per Mpc² and km/s at each galaxy, shape (g, n)."""
    x, y, v, size2, sigma2 = _offsets(groups, window)
    return numbers(groups)[:, None] * plummer_density(x**2 + y**2, v, size2, sigma2)


def slopes(groups: np.ndarray, window: Window) -> np.ndarray:
    """The derivatives of `densities` by each parameter, shape (6 g, n)."""
    x, y, v, size2, sigma2 = _offsets(groups, window)
    pull = 4 / (size2 + x**2 + y**2)
    of_log = Group(
        east_mpc=x * pull,
        north_mpc=y * pull,
        velocity_1000=1000 * v / sigma2,
        log_size=2 - size2 * pull,
        log_sigma=v**2 / sigma2 - 1,
        log_number=np.ones_like(x),
    )
    return (np.stack(of_log, axis=1) * densities(groups, window)[:, None]).reshape(-1, x.shape[1])


def propose(window: Window, density: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Groups of typical size at the allowed galaxies where `density` falls furthest short."""
    seeds = np.flatnonzero(allowed)
    seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
    trials = np.tile(PRIOR_MEAN, (len(seeds), 1))
    trial = Group.of(trials)
    trial.east_mpc[:], trial.north_mpc[:] = window.xy_mpc[seeds].T
    trial.velocity_1000[:], trial.log_number[:] = window.velocity[seeds] / 1000, 0
    # Half the gain is enough here: fitting a group's place and size will add to it.
    found = islice(find_groups(densities(trials, window), density, MIN_GAIN / 2), most)
    chosen = [Group(*trials[row])._replace(log_number=np.log(number)) for row, number in found]
    return np.reshape(chosen, (-1, N_PARAMETERS))
