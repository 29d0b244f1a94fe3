"""From a method's fit of one cluster's velocities to the rows of a run."""

from typing import Any

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import Tables, take_rows
from astroclust.engine.velocities.starts import Start
from astroclust.field import Field
from astroclust.method import VelocityFit, checked_probability
from astroclust.photometry import brightness
from astroclust.science import dynamics, spectroscopy, substructure
from astroclust.science.dynamics import Frame, kinematics_of, velocity_numbers
from astroclust.science.scaling import HIGHEST_SIGMA_KM_S
from astroclust.science.spectroscopy import TYPICAL_SIGMA_KM_S
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S

# A cluster in a list is stored with the galaxies of this probability or more, and with all that
# lie within 3 R200 and this velocity.
_LEAST_PROBABILITY = 0.01
_LISTED_KM_S = 4000.0
# A system whose centre is this near a candidate is its own, however small its R200.
_LEAST_REACH_MPC = 0.6
_MASS = ("r200_kpc", "r200_kpc_err", "m200_msun", "m200_msun_err")
_TEXT = ("candidate", "status", "estimator", "reason", "details", "shares_members_with")


def no_fit(field: Field, reason: str) -> VelocityFit:
    return VelocityFit(probability=np.zeros(len(field)), details={"warning": reason})


def tables_of(
    number: int, start: Start, field: Field, fit: VelocityFit, method_name: str, *, list_all: bool
) -> Tables:
    """The cluster's rows of `detections` and `members`, and its `claims` on galaxies."""
    values, details = _measurements(field, fit, method_name)
    frame = Frame(field, values["center_ra"], values["center_dec"], values["cz"])
    if fit.members.any() and (reason := _why_another_system(start, frame, values)):
        return tables_of(
            number, start, field, no_fit(field, reason), method_name, list_all=list_all
        )

    probability, is_member = checked_probability(fit.probability, field), fit.members
    r200_mpc = values["r200_kpc"] / 1000
    members = {
        "number": np.full(len(field), number),
        "galaxy": field["id"],
        **{name: field[name] for name in ("ra", "dec", "cz")},
        "z_spec": field["cz"] / C_KM_S,
        "probability": probability,
        "probability_r200": np.full(len(field), np.nan),
        "is_member": is_member,
        "separation_arcmin": field.separation_arcmin,
        "subcluster": np.full(len(field), np.nan if fit.subcluster is None else fit.subcluster),
    }
    if magnitude := brightness(dict.fromkeys(field)):
        members["mag"] = field[magnitude]
    listed = is_member | (probability >= _LEAST_PROBABILITY)
    strength, coverage = np.zeros(len(field)), np.nan
    if is_member.any():
        sigma_v = np.nan_to_num(values["sigma_v"], nan=TYPICAL_SIGMA_KM_S)
        size_mpc = np.nan_to_num(r200_mpc, nan=frame.r200_mpc(sigma_v))
        r = frame.radius_mpc / size_mpc
        listed |= (r < dynamics.MEMBER_R200) & (np.abs(frame.velocity) < _LISTED_KM_S)
        # The log of the density in phase space that a typical cluster like this one has there.
        strength = np.log(probability.sum() * dynamics.surface_density(r) / size_mpc**2 / sigma_v)
        strength -= 0.5 * (frame.velocity / sigma_v / dynamics.dispersion_profile(r)) ** 2
        if r200_mpc > 0:
            members["probability_r200"] = probability * dynamics.share_within_r200(r)
            coverage = frame.coverage(r200_mpc)[0]
    if is_member.sum() >= substructure.FEWEST_GALAXIES:
        inside = is_member & ~(frame.radius_mpc > r200_mpc)
        test = substructure.dressler_shectman(
            frame.xy_mpc[inside], frame.velocity[inside], seed=field.seed
        )
        details = {"dressler_shectman": vars(test)} | details

    doubts = [details.pop("warning", None), start.doubt if is_member.any() else None]
    reason = " ".join(filter(None, doubts)) or (None if is_member.any() else "It has no members.")
    ra, dec = start.listed[:2] if start.listed else (start.ra, start.dec)
    values |= {
        "number": number,
        "candidate": start.name,
        "ra": ra,
        "dec": dec,
        "status": "unjudged" if is_member.any() or _has_spectra(field) else "no_data",
        "z_spec": values["cz"] / C_KM_S,
        "z_spec_err": values["cz_err"] / C_KM_S,
        "n_spec": is_member.sum(),
        "n_members": is_member.sum(),
        "richness": probability.sum(),
        "center_offset_arcmin": geometry.separation_arcmin(frame.ra, frame.dec, ra, dec),
        "r200_coverage": coverage,
        "shares_members_with": None,
        "reason": reason,
        "details": to_json(details) if details else None,
    }
    claims = {name: members[name] for name in ("number", "galaxy", "probability", "is_member")}
    return {
        "detections": {k: np.array([v], object if k in _TEXT else None) for k, v in values.items()},
        "members": take_rows(members, listed | list_all),
        "claims": take_rows(
            claims | {"log_strength": strength}, listed & (is_member | (probability > 0))
        ),
    }


def _has_spectra(field: Field) -> bool:
    """Whether any galaxy, at any redshift, lies where the members of a rich cluster would."""
    if not len(field):
        return False
    start = Frame.at_start(field)
    return bool(field.separation_arcmin[0] * start.mpc_per_arcmin < start.r200_mpc(1000))


def _measurements(
    field: Field, fit: VelocityFit, method_name: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fit's numbers, with what it left unknown measured from its members; and its details."""
    values: dict[str, Any] = fit.numbers()
    details, is_member = dict(fit.details), fit.members
    if not is_member.any():
        return values | {"estimator": None}, details
    estimator = details.pop("estimator", method_name)
    # A method that gives its velocity's error has left unknown what cannot be measured.
    if np.isnan(fit.cz_err):
        own = velocity_numbers(kinematics_of(field, is_member))
        values |= {name: value for name, value in own.items() if np.isnan(values[name])}
        if np.isnan(fit.sigma_v):
            has_sigma = np.isfinite(values["sigma_v"])
            estimator = spectroscopy.estimator_name(is_member.sum()) if has_sigma else "mean"
    if np.isnan(fit.center_ra):
        mean = geometry.unit_vectors(field["ra"][is_member], field["dec"][is_member]).sum(axis=0)
        values["center_ra"], values["center_dec"] = map(float, geometry.from_vectors(mean))
    if values["sigma_v"] > HIGHEST_SIGMA_KM_S:
        values |= dict.fromkeys(_MASS, np.nan)
        details.setdefault(
            "warning", "The dispersion is too high for one cluster: it gives no mass."
        )
    elif np.isnan([fit.sigma_v, fit.m200_msun, fit.r200_kpc]).all() and values["sigma_v"] > 0:
        frame = Frame(field, values["center_ra"], values["center_dec"], values["cz"])
        values |= frame.mass_from(values["sigma_v"], values["sigma_v_err"])
    return values | {"estimator": str(estimator)}, details


def _why_another_system(start: Start, frame: Frame, values: dict[str, Any]) -> str | None:
    """Says so if a candidate lies outside the system that was found for it."""
    if start.listed is None:
        return None
    offset = float(geometry.separation_arcmin(frame.ra, frame.dec, start.ra, start.dec))
    limit = np.fmax(values["r200_kpc"] / 1000, _LEAST_REACH_MPC) / frame.mpc_per_arcmin
    limit += np.hypot(3 * start.listed[2] / 60, 2 * np.nan_to_num(values["center_err_arcmin"]))
    if not offset > limit:
        return None
    return (
        f"The nearest system, at z = {frame.cz / C_KM_S:.4f}, is {offset:.1f} arcmin away, which "
        "is beyond its own R200."
    )
