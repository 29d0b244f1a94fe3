"""The smooth populations of the phase-space model. `docs/nearby.md` gives the formulae.

Radii are in R200. Parameters come as a stack of vectors, shape (k, p), so that one call gives
every finite difference.
"""

from typing import NamedTuple

import numpy as np

from astroclust.science.dynamics import R200_DOUBT

#: Where infall stops the Hubble flow, in R200. A round number of our own choice.
TURNAROUND = 5.0


class Shape(NamedTuple):
    east_mpc: np.ndarray
    north_mpc: np.ndarray
    velocity_1000: np.ndarray
    log_sigma: np.ndarray
    #: The dispersion goes as 1 + R to minus this.
    dispersion_slope: np.ndarray
    #: Of the cluster's galaxies per Mpc² at R = 0.5.
    log_density: np.ndarray
    log_core: np.ndarray
    log_slope: np.ndarray
    #: Of the radius where orbits end.
    log_splashback: np.ndarray
    #: The infall region's surface density and dispersion, over the cluster's.
    log_infall_density: np.ndarray
    log_infall_sigma: np.ndarray
    #: The field thins outward by this power, as where spectra were taken mostly near the centre.
    field_gradient: np.ndarray

    @classmethod
    def of(cls, stack: np.ndarray) -> "Shape":
        """Each parameter as a column, shape (k, 1)."""
        return cls(*stack[:, :N_SHAPE].T[:, :, None])


N_SHAPE = len(Shape._fields)
#: The parameters that give the centre on the sky, and in phase space. A group's come first too.
CENTER_XY = slice(2)
CENTER = slice(3)
# The mean and width of each Gaussian prior: our own choice, about a cluster with an NFW profile.
_PRIORS = {
    "east_mpc": (0, 1.0),
    "north_mpc": (0, 1.0),
    "velocity_1000": (0, 2.0),
    "log_sigma": (np.log(700), 1.0),
    "dispersion_slope": (0.5, 0.25),
    "log_density": (2, 5.0),
    "log_core": (np.log(0.2), 0.7),
    "log_slope": (0, 0.4),
    "log_splashback": (np.log(2), 0.25),
    "log_infall_density": (np.log(0.2), 1.5),
    "log_infall_sigma": (np.log(0.85), 0.2),
    "field_gradient": (0, 0.2),
}
PRIOR_MEAN, PRIOR_WIDTH = np.array([_PRIORS[name] for name in Shape._fields]).T


class Profiles(NamedTuple):
    """Galaxies per Mpc², dispersions in km/s, and the field's density over its central one."""

    cluster: np.ndarray
    cluster_sigma: np.ndarray
    infall: np.ndarray
    infall_sigma: np.ndarray
    field: np.ndarray


def profiles(s: Shape, r: np.ndarray) -> Profiles:
    core2, outward = np.exp(2 * s.log_core), np.log1p(r)
    fall = np.exp(s.log_slope) * np.log((core2 + r**2) / (core2 + 0.25))
    sigma = np.exp(s.log_sigma - s.dispersion_slope * outward)
    return Profiles(
        cluster=np.exp(s.log_density - fall - (r**2 * np.exp(-2 * s.log_splashback)) ** 2),
        cluster_sigma=sigma,
        infall=np.exp(s.log_density + s.log_infall_density) * _column(r, TURNAROUND),
        infall_sigma=sigma * np.exp(s.log_infall_sigma),
        field=np.exp(-s.field_gradient * outward),
    )


def infall_share_within(edge: float, r: np.ndarray) -> np.ndarray:
    """Of the infalling galaxies seen at projected radius r, the share within `edge` in space."""
    within = np.mean([_column(r, min(edge * f, TURNAROUND)) for f in R200_DOUBT], axis=0)
    return within / np.maximum(_column(r, TURNAROUND), 1e-12)


def _column(r: np.ndarray, edge: float) -> np.ndarray:
    """The integral of 1 / (1 + r²) along a line of sight through a sphere."""
    softened = np.sqrt(1 + r**2)
    return np.arctan(np.sqrt(np.maximum(edge**2 - r**2, 0)) / softened) / softened
