"""A cluster's mass and size from its velocity dispersion, and the galaxies as seen from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from astroclust.field import Field
from astroclust.science import scaling
from astroclust.science.scaling import G
from astroclust.science.spectroscopy import Kinematics, kinematics, rest_frame_velocity
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

__all__ = [
    "SLOWEST_HUBBLE_FLOW_KM_S",
    "Frame",
    "hubble_km_s_mpc",
    "kinematics_of",
    "mass_and_radius",
    "r200_mpc",
    "velocity_numbers",
]

# The share of the dispersion allowed for the scaling relation's scatter, and for seeing a
# triaxial cluster along one line of sight. Our own choice.
_SCATTER = 0.13
#: Below this, cz / H0 says nothing of the distance. Our own choice.
SLOWEST_HUBBLE_FLOW_KM_S = 300.0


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
