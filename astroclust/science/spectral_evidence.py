"""Which spectra are those of a cluster found by photometry. `docs/spectra.md` gives the odds."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from astroclust.columns import Columns
from astroclust.science import spectroscopy
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

# All the numbers here are our own choice, round and not fitted.
_APERTURE_KPC = 1000.0
_LARGEST_APERTURE_ARCMIN = 10.0
# How often a sure photometric member, and a sure central galaxy, is at the cluster's velocity.
_MEMBER_PURITY = 0.8
_CENTRAL_PURITY = 0.95
# Interlopers are clustered too: the chance that one lies in the same structure as another.
_SHARED_STRUCTURE = 0.3
# In units of 1 + z: the least and the usual error of z_phot, and how far off in redshift an
# interloper can be and still have a member's colours.
_LEAST_Z_PHOT_ERR = 0.01
_USUAL_Z_PHOT_ERR = 0.02
_INTERLOPER_WIDTH = 0.04
# The shares of z_phot and of interlopers that fall anywhere in a unit range of redshift.
_Z_PHOT_FAILURES = 0.02
_STRAY_INTERLOPERS = 0.2
# Unrelated groups of five spectra or more, per unit redshift. Larger ones are rarer as 1 / n²,
# up to a size beyond which more spectra tell of a deeper survey and not of a rarer group.
_UNRELATED_GROUP_DENSITY = 2.0
_RAREST_GROUP_SIZE = 20
#: So many agreeing spectra are evidence even if none is of a photometric member.
FEWEST_WITHOUT_MEMBERS = 5
# The probability at which a group gives z_spec, and that at which another is its rival.
_ADOPTED_PROBABILITY = 0.75
_RIVAL_PROBABILITY = 0.1
# A group within this many errors of z_phot does not disagree with it.
_AGREEING_PULL = 2.0
# Two spectra of one galaxy differ by less.
_SAME_Z = 0.001


@dataclass(frozen=True)
class _Group:
    """Spectra that agree in velocity."""

    rows: np.ndarray
    z: float
    #: For each photometric member among them, the odds that it is at the cluster's velocity.
    member_odds: np.ndarray


def aperture_arcmin(z: float | np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """The radius within which spectra count at this redshift; the largest where it is NaN."""
    scale = cosmology.kpc_per_arcmin(np.fmax(z, 1e-3))
    return np.asarray(np.fmin(_APERTURE_KPC / scale, _LARGEST_APERTURE_ARCMIN))


def weigh_spectra(
    members: Columns,
    spectra: Columns,
    center: tuple[float, float],
    *,
    z_phot: float,
    z_phot_err: float = np.nan,
    cosmology: Cosmology,
    seed: int = 0,
) -> dict[str, float]:
    """The spectroscopy of a cluster that was found by photometry.

    Parameters
    ----------
    members
        Its possible members that have a spectrum: `ra`, `dec`, `z_spec`, `probability`, and
        optionally `center_probability`.
    spectra
        All spectra round it, those of the members too: `ra`, `dec`, `z_spec` and `z_spec_err`.
    center
        RA and Dec in degrees.

    Returns
    -------
    dict
        The fields of `Kinematics`, from the group of spectra that is likely to be the cluster,
        and `z_spec_rival` and `n_spec_rival`, of a group that disagrees. Unknown is NaN.
    """
    groups = list(_groups(members, spectra, center, z_phot, cosmology))
    sigma = _USUAL_Z_PHOT_ERR * (1 + z_phot)
    if z_phot_err > 0:
        sigma = max(z_phot_err, _LEAST_Z_PHOT_ERR * (1 + z_phot))
    # At most one group is the cluster. That none is has odds of 1.
    log_odds = np.array([_log_odds(group, z_phot, sigma) for group in groups])
    probability = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0.0))

    measured = spectroscopy.Kinematics()
    if np.any(probability >= _ADOPTED_PROBABILITY):
        rows = groups[probability.argmax()].rows
        measured = spectroscopy.kinematics(
            spectra["z_spec"][rows], spectra["z_spec_err"][rows], seed=seed
        )

    def disagrees(z: float) -> bool:
        if measured.n_spec:
            return bool(differ(z, measured.z_spec, MAX_DZ_SPECTRA))
        return abs(z - z_phot) > _AGREEING_PULL * sigma

    outnumbering = max(FEWEST_WITHOUT_MEMBERS, measured.n_spec + 1)
    rivals = [
        (len(group.rows), p, group.z)
        for group, p in zip(groups, probability, strict=True)
        if disagrees(group.z) and (p >= _RIVAL_PROBABILITY or len(group.rows) >= outnumbering)
    ]
    n_rival, _, z_rival = max(rivals, default=(np.nan, np.nan, np.nan))
    return asdict(measured) | {"z_spec_rival": z_rival, "n_spec_rival": n_rival}


def _groups(
    members: Columns,
    spectra: Columns,
    center: tuple[float, float],
    z_phot: float,
    cosmology: Cosmology,
) -> Iterator[_Group]:
    """The groups that hold members, and then the large ones among the other spectra."""
    z, member_z = spectra["z_spec"], members["z_spec"]
    separation = geometry.separation_arcmin(spectra["ra"], spectra["dec"], *center)
    reach = geometry.separation_arcmin(members["ra"], members["dec"], *center) + MATCH_ARCSEC / 60
    central = np.nan_to_num(members.get("center_probability", 0.0))
    chance = central * _CENTRAL_PURITY + (1 - central) * _MEMBER_PURITY * members["probability"]
    free, waiting = np.ones(len(z), bool), chance > 0

    def take(start: float, radius_arcmin: float | np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(free & (separation <= radius_arcmin))
        rows = rows[spectroscopy.clip_members(z[rows], start)]
        free[rows] = False
        return rows

    while waiting.any():
        start = spectroscopy.likeliest_redshift(member_z[waiting], chance[waiting])
        alike = waiting & ~differ(member_z, start, MAX_DZ_SPECTRA)
        rows = take(start, max(float(aperture_arcmin(start, cosmology)), reach[alike].max()))
        inside = waiting & np.isclose(member_z[:, None], z[rows], atol=_SAME_Z, rtol=0).any(axis=1)
        if inside.any():
            yield _Group(rows, float(np.median(z[rows])), chance[inside] / (1 - chance[inside]))
        waiting &= ~inside & (member_z != start)

    radius = aperture_arcmin(z_phot, cosmology)
    while len(rest := z[free & (separation <= radius)]) >= FEWEST_WITHOUT_MEMBERS:
        rows = take(spectroscopy.likeliest_redshift(rest, np.ones(len(rest))), radius)
        if len(rows) < FEWEST_WITHOUT_MEMBERS:
            break
        yield _Group(rows, float(np.median(z[rows])), np.empty(0))


def _log_odds(group: _Group, z_phot: float, sigma: float) -> float:
    """That the group is the cluster, over that it is another structure on the line of sight."""
    as_cluster = as_interloper = 1.0
    if np.isfinite(z_phot):
        width = np.hypot(sigma, _INTERLOPER_WIDTH * (1 + z_phot))
        as_cluster = _density(group.z - z_phot, sigma, _Z_PHOT_FAILURES)
        as_interloper = _density(group.z - z_phot, width, _STRAY_INTERLOPERS)
    by_members = by_coincidence = -np.inf
    if len(group.member_odds):
        best, *others = np.sort(group.member_odds)[::-1]
        # Clusters have blue members too, so an unlikely member is no evidence against its group.
        support = np.log(np.maximum(np.divide(others, _SHARED_STRUCTURE), 1)).sum()
        by_members = np.log(best * as_cluster / as_interloper) + support
    if len(group.rows) >= FEWEST_WITHOUT_MEMBERS:
        size = min(len(group.rows), _RAREST_GROUP_SIZE) / FEWEST_WITHOUT_MEMBERS
        by_coincidence = np.log(as_cluster * size**2 / _UNRELATED_GROUP_DENSITY)
    return float(max(by_members, by_coincidence))


def _density(offset: float, width: float, stray_share: float) -> float:
    """Per unit redshift: Student's t with four degrees of freedom, over a flat floor."""
    student = 0.375 / width * (1 + (offset / width) ** 2 / 4) ** -2.5
    return float((1 - stray_share) * student + stray_share)
