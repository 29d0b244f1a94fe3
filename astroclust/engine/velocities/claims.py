"""Settling which cluster a galaxy belongs to, where several fits of one run claim it."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.spatial import KDTree

from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.method import MEMBER_PROBABILITY, VelocityFit
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.science.spectroscopy import TYPICAL_SIGMA_KM_S, rest_frame_velocity
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

# Two fits are of one system if their centres are within this share of the smaller
# R200 (or the next figure, in kpc, where R200 is unknown), and their velocities within one sigma.
_SAME_R200 = 0.5
_TYPICAL_R200_KPC = 1000.0
_MEASURED = (
    *(field.name for field in fields(VelocityFit) if field.type is float),
    *("z_spec", "z_spec_err", "center_offset_arcmin", "r200_coverage"),
)


@dataclass(frozen=True, eq=False)
class Settlement:
    """A run's results once no galaxy is a member twice, and the claims that changed."""

    detections: Columns
    #: The numbers of the results that turned out to be another's system.
    repeats: np.ndarray
    #: `key`, in rising order, `probability` and `is_member`.
    changed: Columns

    @classmethod
    def of(cls, parts: list[Tables], cosmology: Cosmology) -> "Settlement":
        """From the jobs' `detections`, which are numbered from 0 on, and their `claims`."""
        found = concatenate([part["detections"] for part in parts])
        found = take_rows(found, np.argsort(found["number"]))
        owner = _same_system(found, cosmology)
        repeats = np.flatnonzero(owner >= 0)
        claims = concatenate([part["claims"] for part in parts])
        claims = take_rows(claims, owner[claims["number"]] < 0)
        probability, is_member = _shared_out(claims)

        number, n = claims["number"], len(owner)
        found["richness"] += np.bincount(number, probability - claims["probability"], n)
        found["n_members"] = found["n_spec"] = np.bincount(number[is_member], minlength=n)
        for row in repeats.tolist():
            _give_way(found, row, found["candidate"][owner[row]])
        rows = np.flatnonzero(
            (probability != claims["probability"]) | (is_member != claims["is_member"])
        )
        key = _keys(number[rows], claims["galaxy"][rows])
        changed = {"key": key, "probability": probability[rows], "is_member": is_member[rows]}
        order = np.argsort(key)
        return cls(found, repeats, take_rows(changed, order))

    def members(self, fitted: Columns) -> Columns:
        """Rows of `members` as they were fitted, with the settled probabilities."""
        settled = {name: values.copy() for name, values in fitted.items()}
        key = _keys(fitted["number"], fitted["galaxy"])
        rows = np.flatnonzero(np.isin(key, self.changed["key"]))
        place = np.searchsorted(self.changed["key"], key[rows])
        for name in ("probability", "is_member"):
            settled[name][rows] = self.changed[name][place]
        kept = settled["probability"][rows] / np.maximum(fitted["probability"][rows], 1e-300)
        settled["probability_r200"][rows] *= kept
        lost = np.isin(fitted["number"], self.repeats)
        for name in ("probability", "is_member"):
            settled[name][lost] = 0
        for name in ("probability_r200", "subcluster"):
            settled[name][lost] = np.nan
        return settled


def _keys(number: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
    return np.strings.add(np.strings.add(number.astype(str), " "), galaxy.astype(str))


def _same_system(found: Columns, cosmology: Cosmology) -> np.ndarray:
    """For each result, the one that has the same system and lies nearer to it, or -1."""
    owner, rows = np.full(len(found["number"]), -1), np.flatnonzero(found["n_members"] > 0)
    offset, names = found["center_offset_arcmin"][rows], found["candidate"][rows].astype(str)
    rows = rows[np.lexsort((names, offset))]
    z = found["z_spec"][rows]
    scale = cosmology.kpc_per_arcmin(np.maximum(z, SLOWEST_HUBBLE_FLOW_KM_S / C_KM_S))
    r200_kpc = np.nan_to_num(found["r200_kpc"][rows], nan=_TYPICAL_R200_KPC)
    sigma = np.nan_to_num(found["sigma_v"][rows], nan=TYPICAL_SIGMA_KM_S)
    centers = geometry.unit_vectors(found["center_ra"][rows], found["center_dec"][rows])
    reach = geometry.chord(np.nan_to_num(_SAME_R200 * r200_kpc / scale))
    around = KDTree(centers).query_ball_point(centers, reach, return_sorted=True)
    for this, others in enumerate(around):
        for other in others:
            if other >= this or owner[rows[other]] >= 0:
                continue
            velocity = abs(rest_frame_velocity(z[this], z[other]))
            if this in around[other] and velocity < max(sigma[this], sigma[other]):
                owner[rows[this]] = rows[other]
                break
    return owner


def _give_way(found: Columns, row: int, owner: str) -> None:
    """Leave a result with no measurement, and the name of the candidate that has its system."""
    reason = f"Its spectra are those of {owner}, which lies nearer to their centre."
    blank = dict.fromkeys(_MEASURED, np.nan) | {"richness": 0, "estimator": None, "reason": reason}
    blank |= {"shares_members_with": owner, "details": None}
    for name, value in blank.items():
        found[name][row] = value


def _shared_out(claims: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Each claim's probability and membership, such that a galaxy's probabilities sum to 1 at most.

    Each fit was made alone. Where they claim more than the whole of a galaxy, its probability of
    being in any of them is split in proportion to their densities at its place and velocity.
    """
    p, claimed = claims["probability"], claims["is_member"]
    galaxy = np.unique(claims["galaxy"].astype(str), return_inverse=True)[1]
    contested = ((np.bincount(galaxy, p) > 1) | (np.bincount(galaxy, claimed) > 1))[galaxy]
    strength = claims["log_strength"] + np.log(np.maximum(p, 1e-300))
    strongest, in_none = np.full(len(p), -np.inf), np.ones(len(p))
    np.maximum.at(strongest, galaxy, strength)
    np.multiply.at(in_none, galaxy, 1 - p)
    weight = np.exp(strength - strongest[galaxy])
    share = weight / np.bincount(galaxy, weight)[galaxy]
    settled = np.where(contested, np.minimum(p, (1 - in_none[galaxy]) * share), p)
    order = np.lexsort((-settled, galaxy))
    is_first = np.zeros(len(p), bool)
    is_first[order[np.unique(galaxy[order], return_index=True)[1]]] = True
    wins = is_first & (settled >= np.minimum(p, MEMBER_PROBABILITY))
    return settled, claimed & (wins | ~contested)
