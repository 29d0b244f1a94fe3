"""A cluster's mass and size from its velocity dispersion, and the galaxies as seen from it."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from astroclust.field import Field
from astroclust.science import scaling
from astroclust.science.scaling import G
from astroclust.science.spectroscopy import Kinematics, kinematics, rest_frame_velocity
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

__all__ = [
    "KNOWN_RANGE_KM_S",
    "MEMBER_R200",
    "R200_DOUBT",
    "SLOWEST_HUBBLE_FLOW_KM_S",
    "Frame",
    "dispersion_profile",
    "hubble_km_s_mpc",
    "kinematics_of",
    "mass_and_radius",
    "r200_mpc",
    "share_within_r200",
    "surface_density",
    "velocity_numbers",
]

# The share of the dispersion allowed for the scaling relation's scatter, and for seeing a
# triaxial cluster along one line of sight.
_SCATTER = 0.13
#: Below this, cz / H0 says nothing of the distance.
SLOWEST_HUBBLE_FLOW_KM_S = 300.0
#: The range of velocity that is searched for a cluster whose redshift is known.
KNOWN_RANGE_KM_S = 3000.0
#: A member lies within this many R200 of the centre, in space.
MEMBER_R200 = 3.0
# In R200. With this scale, the profile below follows a projected NFW profile of
# concentration 4 inside R200. Orbits end near the next radius.
_SCALE_R200 = 0.2
_SPLASHBACK_R200 = 2.0
# In R200. The dispersion is level inside this radius and falls as R^-1/2 beyond, much as the Jeans
# equation has it for an NFW halo with mildly radial orbits.
_LEVEL_R200 = 0.9
# The centre's dispersion over that of all the galaxies within R200, by `surface_density`.
_CENTRAL_DISPERSION = 1.067
# Equally likely ratios of the true R200 to the one from the dispersion.
R200_DOUBT = (0.83, 0.93, 1.0, 1.07, 1.2)
# The rings of equal width, and the directions, at which the cover of the sky is sampled.
_RINGS = 20
_ANGLES = np.radians(np.arange(0, 360, 15))
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def surface_density(r: np.ndarray) -> np.ndarray:
    """A typical cluster's galaxies per area at r, in R200, over that at its centre."""
    # Plain arithmetic, so that a kernel can compile it for one number.
    return (1 + r / _SCALE_R200) ** -2 / (1 + (r / _SPLASHBACK_R200) ** 4)


def dispersion_profile(r: np.ndarray) -> np.ndarray:
    """A typical cluster's dispersion at projected r, in R200, over that of all within R200."""
    return _CENTRAL_DISPERSION / np.sqrt(np.sqrt(1 + (r / _LEVEL_R200) ** 2))


def share_within_r200(r: np.ndarray) -> np.ndarray:
    """Of the members seen at projected r, in R200, the share that lie within R200 in space.

    The members are those within 3 R200, and follow an NFW profile of concentration 4.
    """
    return np.interp(r, *_shares_within_r200())


@cache
def _shares_within_r200() -> tuple[np.ndarray, np.ndarray]:
    radii, depth = np.linspace(0.01, 1.25, 63)[:, None], np.linspace(0, MEMBER_R200, 301)
    in_space = np.hypot(radii, depth)
    density = (in_space < MEMBER_R200) / (in_space * (1 + 4 * in_space) ** 2)
    inside = np.mean([in_space < edge for edge in R200_DOUBT], axis=0)
    return radii[:, 0], (density * inside).sum(axis=1) / density.sum(axis=1)


def hubble_km_s_mpc(cz: float, cosmology: Cosmology) -> float:
    """H(z) at a velocity in km/s. A negative velocity counts as none."""
    return cosmology.h0 * float(cosmology.expansion_rate(max(cz, 0) / C_KM_S))


def r200_mpc(mass_msun: float, hubble: float) -> float:
    """The radius inside which this mass is at 200 times the critical density."""
    return (G * mass_msun / (100 * hubble**2)) ** (1 / 3)


def mass_and_radius(mass_msun: float, relative_err: float, hubble: float) -> dict[str, Any]:
    """M200, R200 and their errors, under the names of `VelocityFit`."""
    radius_kpc = 1000 * r200_mpc(mass_msun, hubble)
    return {
        "m200_msun": mass_msun,
        "m200_msun_err": mass_msun * relative_err,
        "r200_kpc": radius_kpc,
        "r200_kpc_err": radius_kpc * relative_err / 3,
    }


def kinematics_of(field: Field, rows: np.ndarray) -> Kinematics:
    """`kinematics` of these galaxies of a field, with their `cz_err` where it has them."""
    z_err = field["cz_err"][rows] / C_KM_S if "cz_err" in field else None
    return kinematics(field["cz"][rows] / C_KM_S, z_err, seed=field.seed)


def velocity_numbers(measured: Kinematics) -> dict[str, Any]:
    """Mean velocity, dispersion and their errors, under the names of `VelocityFit`."""
    return {
        "cz": measured.z_spec * C_KM_S,
        "cz_err": measured.z_spec_err * C_KM_S,
        "sigma_v": measured.sigma_v,
        "sigma_v_err": measured.sigma_v_err,
    }


@dataclass(frozen=True, eq=False)
class Frame:
    """A field in projected phase space: Mpc on the sky and rest-frame km/s from a centre."""

    field: Field
    ra: float
    dec: float
    cz: float

    @classmethod
    def at_start(cls, field: Field) -> "Frame":
        """The frame about the position and velocity that the fit starts from."""
        assert field.cz_km_s is not None
        return cls(field, field.ra, field.dec, field.cz_km_s)

    @cached_property
    def mpc_per_arcmin(self) -> float:
        """From the field's measured distance if it has one, else from the velocity."""
        if self.field.distance_mpc is not None:
            return float(np.radians(self.field.distance_mpc / 60))
        z = max(self.cz, SLOWEST_HUBBLE_FLOW_KM_S) / C_KM_S
        return float(self.field.cosmology.kpc_per_arcmin(z)) / 1000

    @property
    def hubble(self) -> float:
        """H(z), in km/s/Mpc."""
        return hubble_km_s_mpc(self.cz, self.field.cosmology)

    @property
    def stretch(self) -> float:
        """1 + z: a difference in cz over the rest-frame velocity that makes it."""
        return 1 + self.cz / C_KM_S

    @cached_property
    def xy_mpc(self) -> np.ndarray:
        """East and north, shape (n, 2)."""
        offsets = geometry.to_plane(self.field["ra"], self.field["dec"], self.ra, self.dec)
        return np.column_stack(offsets) * self.mpc_per_arcmin

    @cached_property
    def radius_mpc(self) -> np.ndarray:
        """Each galaxy's projected distance from the centre."""
        return np.hypot(*self.xy_mpc.T)

    @cached_property
    def velocity(self) -> np.ndarray:
        """Each galaxy's rest-frame velocity, in km/s."""
        return rest_frame_velocity(self.field["cz"] / C_KM_S, self.cz / C_KM_S)

    @cached_property
    def velocity_err(self) -> np.ndarray:
        """Each galaxy's error in the rest frame, in km/s. An unknown error counts as none."""
        if "cz_err" not in self.field:
            return np.zeros(len(self.field))
        return np.asarray(np.nan_to_num(self.field["cz_err"]) / self.stretch)

    def in_footprint(self, xy_mpc: np.ndarray) -> np.ndarray:
        """The covered share of the sky at points of shape (n, 2); 1 where there is no footprint."""
        if self.field.footprint is None:
            return np.ones(len(xy_mpc))
        east, north = xy_mpc.T / self.mpc_per_arcmin
        place = geometry.from_plane(east, north, self.ra, self.dec)
        return np.asarray(self.field.footprint(*place), float)

    def in_outline(self, xy_mpc: np.ndarray, reach_mpc: float) -> np.ndarray:
        """Which points, of shape (n, 2), lie inside the outline of the galaxies within a reach."""
        extents = _DIRECTIONS @ self.xy_mpc[self.radius_mpc < reach_mpc].T
        if extents.shape[1] < 2:
            return np.zeros(len(xy_mpc), bool)
        # The true outline lies beyond the last galaxy, by about as much as that leads the next.
        before, last = np.partition(extents, -2)[:, -2:].T
        return np.asarray((xy_mpc @ _DIRECTIONS.T <= 2 * last - before).all(axis=1))

    def coverage(self, r200_mpc: float) -> tuple[float, float]:
        """How much of the cluster lies in the footprint and inside the outline of the spectra.

        Returns
        -------
        share : float
            Of the galaxies within R200 on the sky.
        dispersion_ratio : float
            The dispersion expected of that share, over that of them all.
        """
        r = (np.arange(_RINGS) + 0.5) / _RINGS
        points = (r200_mpc * r[:, None, None] * _DIRECTIONS).reshape(-1, 2)
        covered = self.in_outline(points, 5 * r200_mpc) * self.in_footprint(points)
        covered = covered.reshape(_RINGS, -1).mean(axis=1)
        number, variance = r * surface_density(r), dispersion_profile(r) ** 2
        if not covered.any():
            return 0.0, 1.0
        seen = np.average(variance, weights=number * covered) / np.average(variance, weights=number)
        return float(np.average(covered, weights=number)), float(np.sqrt(seen))

    def moved(self, east_mpc: float, north_mpc: float, velocity: float) -> "Frame":
        """The frame about a point of this one."""
        scale = self.mpc_per_arcmin
        ra, dec = geometry.from_plane(east_mpc / scale, north_mpc / scale, self.ra, self.dec)
        cz = float(self.cz + velocity * self.stretch)
        return replace(self, ra=float(ra), dec=float(dec), cz=cz)

    def r200_mpc(self, sigma_v: float) -> float:
        """R200 of a cluster here with this dispersion in km/s."""
        return float(self.mass_from(sigma_v, 0.0)["r200_kpc"]) / 1000

    def mass_from(self, sigma_v: float, sigma_v_err: float) -> dict[str, Any]:
        """`mass_and_radius` by the scaling relation, with its scatter in the errors."""
        z = max(self.cz, 0) / C_KM_S
        mass_msun = float(scaling.m200_from_dispersion(sigma_v, z, self.field.cosmology))
        scatter = float(np.hypot(sigma_v_err / max(sigma_v, 1), _SCATTER))
        return mass_and_radius(mass_msun, scatter * scaling.DISPERSION_SLOPE, self.hubble)

    def envelope(
        self, radius_mpc: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> dict[str, list[float]]:
        """Bounds in rest-frame velocity, as `details["envelope"]` holds them."""
        return {
            "separation_arcmin": (radius_mpc / self.mpc_per_arcmin).round(3).tolist(),
            "cz_low": (self.cz + low * self.stretch).round().tolist(),
            "cz_high": (self.cz + high * self.stretch).round().tolist(),
        }
