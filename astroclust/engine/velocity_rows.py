"""From a method's fit of a nearby cluster to the rows of a run."""

from typing import Any

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import Tables
from astroclust.engine.velocity_start import Start
from astroclust.field import Field
from astroclust.method import MEMBER_PROBABILITY, VelocityFit, checked_probability
from astroclust.photometry import brightness
from astroclust.science import substructure
from astroclust.science.dynamics import Frame, kinematics_of, velocity_numbers
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S

# The mixture takes in non-members too, so that it shows the groups projected on the cluster.
# Its reach, in R200 and in velocity dispersions, is our own choice.
_MIXTURE_R200 = 2.0
_MIXTURE_SIGMAS = 3.0


def tables_of(start: Start, field: Field, fit: VelocityFit) -> Tables:
    probability = checked_probability(fit.probability, field)
    is_member = fit.members
    values = velocity_numbers(kinematics_of(field, is_member))
    if is_member.any():
        mean = geometry.unit_vectors(field["ra"][is_member], field["dec"][is_member]).sum(axis=0)
        values["center_ra"], values["center_dec"] = geometry.from_vectors(mean)
    values = fit.numbers() | values | {k: v for k, v in fit.numbers().items() if np.isfinite(v)}
    details, subcluster = dict(fit.details), np.full(len(field), np.nan)
    if is_member.sum() >= substructure.FEWEST_GALAXIES:
        frame = Frame(field, values["center_ra"], values["center_dec"], values["cz"])
        r200_mpc = values["r200_kpc"] / 1000
        inside = is_member & ~(frame.radius_mpc > r200_mpc)
        test = substructure.dressler_shectman(
            frame.xy_mpc[inside], frame.velocity[inside], seed=field.seed
        )
        found, subcluster = _subclusters(frame, r200_mpc, values["sigma_v"], probability)
        details = {"dressler_shectman": vars(test), "subclusters": found} | details
    values |= {
        "number": 0,
        "candidate": start.name,
        "ra": start.ra,
        "dec": start.dec,
        "status": "unjudged",
        "z_spec": values["cz"] / C_KM_S,
        "z_spec_err": values["cz_err"] / C_KM_S,
        "n_spec": is_member.sum(),
        "n_members": is_member.sum(),
        "richness": probability.sum(),
        "center_offset_arcmin": geometry.separation_arcmin(
            values["center_ra"], values["center_dec"], start.ra, start.dec
        ),
        "details": to_json(details) if details else None,
    }
    members = {
        "number": np.zeros(len(field), int),
        "galaxy": field["id"],
        **{name: field[name] for name in ("ra", "dec", "cz")},
        "z_spec": field["cz"] / C_KM_S,
        "probability": probability,
        "is_member": is_member,
        "separation_arcmin": field.separation_arcmin,
        "subcluster": subcluster,
    }
    if magnitude := brightness(dict.fromkeys(field)):
        members["mag"] = field[magnitude]
    return {"detections": {k: np.array([v]) for k, v in values.items()}, "members": members}


def _subclusters(
    frame: Frame, r200_mpc: float, sigma_v: float, probability: np.ndarray
) -> tuple[list[dict[str, Any]], np.ndarray]:
    """The mixture's components, and each galaxy's: from 1 for the main body, or NaN."""
    labels = np.full(len(probability), np.nan)
    rows = np.flatnonzero(
        (frame.radius_mpc < _MIXTURE_R200 * r200_mpc)
        & (np.abs(frame.velocity) < _MIXTURE_SIGMAS * sigma_v)
    )
    if len(rows) < substructure.FEWEST_GALAXIES:
        return [], labels
    mixture = substructure.Mixture(frame.xy_mpc[rows] / r200_mpc, frame.velocity[rows])
    found, shares = mixture.decompose()
    order = [0, *1 + np.argsort(-found.number[1:], kind="stable")]
    components = []
    for label, index in enumerate(order, 1):
        labels[rows[shares[index] > MEMBER_PROBABILITY]] = label
        east, north = found.xy[index] * r200_mpc
        place = frame.moved(east, north, found.velocity[index])
        components.append(
            {
                "subcluster": label,
                "ra": place.ra,
                "dec": place.dec,
                "cz": place.cz,
                "sigma_v": found.sigma[index],
                "size_kpc": 1000 * r200_mpc * found.size[index],
                "n": np.sum(labels == label),
                "probability": np.average(probability[rows], weights=shares[index]),
            }
        )
    return components, labels
