"""What the spectra say of clusters found by photometry: the redshift, dispersion and members.

The photometry is a prior on which system along the line of sight is the cluster. That system is
then fitted by the same method as in `dynamics`, so that a cluster has one `z_spec` and `sigma_v`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from astroclust import defaults
from astroclust.columns import Columns, ReadColumns, concatenate, take_rows
from astroclust.engine.velocities.galaxies import Cone, Velocities, reach_arcmin
from astroclust.field import Positions
from astroclust.method import MEMBER_PROBABILITY, STORED_PROBABILITY, Method
from astroclust.registry import make_method
from astroclust.science.dynamics import KNOWN_RANGE_KM_S, Frame
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.science.spectroscopy import FEWEST_FOR_DISPERSION, TYPICAL_SIGMA_KM_S
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

# How often a sure photometric member, and a sure central galaxy, is at the cluster's velocity.
_MEMBER_PURITY = 0.8
_CENTRAL_PURITY = 0.95
# In units of 1 + z: the least and the usual error of z_phot, and how far off in redshift an
# interloper can be and still have a member's colours.
_LEAST_Z_PHOT_ERR = 0.01
_USUAL_Z_PHOT_ERR = 0.02
_INTERLOPER_WIDTH = 0.04
# The shares of z_phot and of interlopers that fall anywhere in a unit range of redshift.
_Z_PHOT_FAILURES = 0.02
_STRAY_INTERLOPERS = 0.2
# At this richness the photometry has found the source as often as something else.
_DOUBTFUL_RICHNESS = 8.0
# The probability at which a system gives z_spec, and that at which another is its rival.
_ADOPTED_PROBABILITY = 0.75
_RIVAL_PROBABILITY = 0.1
# A system within this many errors of z_phot does not disagree with it.
_AGREEING_PULL = 2.0
_MEASURED = ("z_spec", "z_spec_err", "sigma_v", "sigma_v_err", "z_spec_rival", "n_spec_rival")


@dataclass(frozen=True)
class Spectroscopy:
    """Of the first peak at each position."""

    #: Columns of `detections`.
    values: Columns
    #: For each spectrum that may be a member: `position`, `spectrum` (its row in `spectra`),
    #: `probability`, and `is_listed` for those to store even if the photometry did not name them.
    members: Columns
    #: Those that were given, and after them any that were read further out.
    spectra: Columns
    #: Whether the photometric members bear out the system that was adopted.
    is_supported: np.ndarray


def spectral_scores(spectra: ReadColumns, positions: Positions, cosmology: Cosmology) -> np.ndarray:
    """At each position, the best score of a system of five spectra or more; NaN if it has none."""
    return _best_systems(spectra, positions, cosmology)[0]


def _best_systems(
    spectra: ReadColumns, positions: Positions, cosmology: Cosmology
) -> tuple[np.ndarray, np.ndarray]:
    """`spectral_scores`, and the redshifts that have them."""
    if len(spectra["ra"]) < FEWEST_FOR_DISPERSION:
        return np.full(len(positions), np.nan), np.full(len(positions), np.nan)
    from astroclust.science.sightlines import Sightlines

    systems = Sightlines.of(spectra, positions, cosmology).systems()
    score = np.where(systems.n >= FEWEST_FOR_DISPERSION, systems.score, -np.inf)
    best = np.arange(len(positions)), score.argmax(axis=1)
    return np.where(np.isfinite(score[best]), score[best], np.nan), systems.z[best]


def cluster_spectroscopy(
    spectra: Columns,
    positions: Positions,
    values: ReadColumns,
    members: ReadColumns,
    cosmology: Cosmology,
    read_further: Callable[[list[Cone]], Columns] | None = None,
) -> Spectroscopy:
    """Choose the cluster among the spectra at each position, and measure it.

    Parameters
    ----------
    spectra
        `ra`, `dec`, `z_spec` and `z_spec_err`.
    values
        What the photometry found: `z_phot`, `z_phot_err`, `richness`, `center_ra`, `center_dec`.
        With `is_chosen`, a reviewer has said that this peak is the cluster.
    members
        Its possible members that have a spectrum: `position`, `spectrum`, `probability`,
        `is_member`, and optionally `center_probability`.
    read_further
        Gives the other spectra in some cones, for fits that reach beyond `spectra`.
    """
    n = len(positions)
    found: Columns = {name: np.full(n, np.nan) for name in (*_MEASURED, "spec_score")}
    found |= {"reason": np.full(n, None), "z_spec_weighted": _weighted_means(spectra, members, n)}
    if not len(spectra["ra"]):
        nobody = np.empty(0, int)
        listed = dict.fromkeys(("position", "spectrum", "probability", "is_listed"), nobody)
        return Spectroscopy(found, listed, spectra, np.zeros(n, bool))
    agreeing, is_supported = _choose(found, spectra, positions, values, members, cosmology)

    at_center = is_supported & np.isfinite(values["center_ra"])
    ra = np.where(at_center, values["center_ra"], positions.ra)
    dec = np.where(at_center, values["center_dec"], positions.dec)
    rich = np.flatnonzero(np.bincount(agreeing["position"], minlength=n) >= FEWEST_FOR_DISPERSION)
    # Rounded, so that the many positions that fall on one cluster share one fit.
    starts = np.column_stack([ra, dec, found["z_spec"].round(3)])[rich]
    if read_further and len(rich):
        cones = {(a, d, reach_arcmin(z * C_KM_S, cosmology)) for a, d, z in starts.tolist()}
        spectra = _joined(spectra, read_further(list(cones)))
    fit, fitted = _fitter(spectra, cosmology), []
    for position, start in zip(rich.tolist(), starts.tolist(), strict=True):
        numbers, rows = fit(*start)
        for name, value in numbers.items():
            found[name][position] = value
        if rows:
            fitted.append(rows | {"position": np.full(len(rows["spectrum"]), position)})
    is_fitted = np.isin(agreeing["position"], [rows["position"][0] for rows in fitted])
    listed = concatenate([take_rows(agreeing, ~is_fitted), *fitted])

    # Only the system that is reported may confirm the candidate.
    score, z = _best_systems(spectra, positions, cosmology)
    is_reported = np.isfinite(found["z_spec"]) & ~differ(z, found["z_spec"], MAX_DZ_SPECTRA)
    found["spec_score"] = np.where(is_reported, score, np.nan)
    return Spectroscopy(found, listed, spectra, is_supported)


def _weighted_means(spectra: ReadColumns, members: ReadColumns, n: int) -> np.ndarray:
    """Of the photometric members, with weights 1/error², or equal ones if any error is unknown."""
    firm = take_rows(members, members["is_member"] > 0)
    position, error = firm["position"], spectra["z_spec_err"][firm["spectrum"]]
    has_errors = np.bincount(position, ~(error > 0), n) == 0
    weight = np.where(has_errors[position], error, 1.0) ** -2
    total = np.bincount(position, weight, n)
    moment = np.bincount(position, weight * spectra["z_spec"][firm["spectrum"]], n)
    return moment / np.where(total > 0, total, np.nan)


def _choose(
    found: Columns,
    spectra: ReadColumns,
    positions: Positions,
    values: ReadColumns,
    members: ReadColumns,
    cosmology: Cosmology,
) -> tuple[Columns, np.ndarray]:
    """Fill in each position's mean redshift and rival. Gives the spectra that agree with it."""
    from astroclust.science.sightlines import Sightlines, redshift_prior

    lines, n = Sightlines.of(spectra, positions, cosmology), len(positions)
    central = np.nan_to_num(members.get("center_probability", 0.0))
    chance = central * _CENTRAL_PURITY + (1 - central) * _MEMBER_PURITY * members["probability"]
    member, rank = np.nonzero(lines.rows[members["position"]] == members["spectrum"][:, None])
    chances = np.zeros(lines.rows.shape)
    chances[members["position"][member], rank] = chance[member]
    systems = lines.systems(chances)

    z_phot, richness = values["z_phot"][:, None], np.nan_to_num(values["richness"][:, None])
    error = np.nan_to_num(values["z_phot_err"][:, None] / (1 + z_phot), nan=_USUAL_Z_PHOT_ERR)
    width, offset = np.maximum(error, _LEAST_Z_PHOT_ERR) * (1 + z_phot), systems.z - z_phot
    wrong = np.where(np.isnan(z_phot), 1, 1 / (1 + (richness / _DOUBTFUL_RICHNESS) ** 3))
    by_crowding = systems.odds(redshift_prior(offset, width, np.maximum(wrong, _Z_PHOT_FAILURES)))
    by_crowding *= systems.n >= FEWEST_FOR_DISPERSION
    if "is_chosen" in values:
        by_crowding *= ~differ(systems.z, z_phot)
    wider = np.hypot(width, _INTERLOPER_WIDTH * (1 + z_phot))
    by_members = np.nan_to_num(np.exp(np.minimum(systems.support, 300)))
    by_members *= redshift_prior(offset, width, _Z_PHOT_FAILURES)
    by_members /= redshift_prior(offset, wider, _STRAY_INTERLOPERS)

    odds, every = by_crowding + by_members, np.arange(n)
    best = every, odds.argmax(axis=1)
    is_apart = differ(systems.z, systems.z[best][:, None], MAX_DZ_SPECTRA)
    # At most one system is the cluster. That none is has odds of 1.
    probability = odds / (1 + odds[best] + (odds * is_apart).max(axis=1))[:, None]
    adopted = probability[best] >= _ADOPTED_PROBABILITY
    disagrees = np.where(adopted[:, None], is_apart, np.abs(offset) > _AGREEING_PULL * width)
    outnumbering = np.maximum(FEWEST_FOR_DISPERSION, adopted * systems.n[best] + 1)[:, None]
    is_rival = disagrees & ((probability >= _RIVAL_PROBABILITY) | (systems.n >= outnumbering))
    rival = every, np.where(is_rival, systems.n, 0).argmax(axis=1)
    found["z_spec_rival"] = np.where(is_rival[rival], systems.z[rival], np.nan)
    found["n_spec_rival"] = np.where(is_rival[rival], systems.n[rival], np.nan)

    position, rank = np.nonzero(lines.agreeing(systems.z[best], chances > 0) & adopted[:, None])
    spectrum, count = lines.rows[position, rank], np.bincount(position, minlength=n)
    count = np.where(count > 0, count, np.nan)
    found["z_spec"] = np.bincount(position, spectra["z_spec"][spectrum], n) / count
    variance = np.bincount(position, np.nan_to_num(spectra["z_spec_err"][spectrum]) ** 2, n) / count
    variance += (TYPICAL_SIGMA_KM_S / C_KM_S * (1 + found["z_spec"])) ** 2
    found["z_spec_err"] = np.sqrt(variance / count)
    agreeing = {
        "position": position,
        "spectrum": spectrum,
        "probability": probability[best][position],
        "is_listed": np.ones(len(position), bool),
    }
    return agreeing, systems.support[best] > 0


def _joined(spectra: Columns, further: Columns) -> Columns:
    """The spectra, and after them those further ones that are of other galaxies."""
    places = further["ra"], further["dec"], spectra["ra"], spectra["dec"]
    is_new = geometry.nearest_within(*places, MATCH_ARCSEC / 60) < 0
    return {name: np.append(values, further[name][is_new]) for name, values in spectra.items()}


@cache
def _velocity_method() -> Method:
    # Searching the entry points takes longer than a fit.
    return make_method(defaults.VIRGO_METHOD, None, "virgo")[1]


def _fitter(
    spectra: ReadColumns, cosmology: Cosmology
) -> Callable[[float, float, float], tuple[dict[str, object], Columns]]:
    """A function of RA, Dec and redshift that gives the cluster's numbers and possible members."""
    columns = {"ra": spectra["ra"], "dec": spectra["dec"], "row": np.arange(len(spectra["ra"]))}
    columns |= {"cz": spectra["z_spec"] * C_KM_S, "cz_err": spectra["z_spec_err"] * C_KM_S}
    galaxies = Velocities.of(columns)

    @cache
    def fit(ra: float, dec: float, z: float) -> tuple[dict[str, object], Columns]:
        field = galaxies.field(ra, dec, z * C_KM_S, cosmology, cz_range_km_s=KNOWN_RANGE_KM_S)
        found = _velocity_method().fit_velocities(field)
        if not found.members.any():
            return {}, {}
        center = Frame(field, found.center_ra, found.center_dec, found.cz)
        radius_kpc = 1000 * center.radius_mpc
        kept = found.probability >= STORED_PROBABILITY
        rows = {
            "spectrum": field["row"],
            "probability": found.probability,
            "is_listed": radius_kpc < np.fmax(found.r200_kpc, 1000),
        }
        numbers = {"z_spec": found.cz / C_KM_S, "z_spec_err": found.cz_err / C_KM_S}
        numbers |= {"sigma_v": found.sigma_v, "sigma_v_err": found.sigma_v_err}
        # Too few members for a dispersion are the rule here, and no cause for doubt.
        reason = found.details.get("warning") if found.sigma_v > 0 else None
        return {**numbers, "reason": reason}, take_rows(rows, kept)

    return fit


def weigh_spectra(
    members: Columns,
    spectra: Columns,
    center: tuple[float, float],
    *,
    z_phot: float,
    z_phot_err: float = np.nan,
    richness: float,
    cosmology: Cosmology,
) -> dict[str, float]:
    """`cluster_spectroscopy` of a peak chosen in review, whose members have `ra` and `dec`."""
    places = members["ra"], members["dec"], spectra["ra"], spectra["dec"]
    spectrum = geometry.nearest_within(*places, MATCH_ARCSEC / 60)
    added = {"spectrum": spectrum, "position": 0 * spectrum, "is_member": 0 * spectrum}
    ra, dec, error = np.array([[*center, np.nan]]).T
    values = {"z_phot": z_phot, "z_phot_err": z_phot_err, "richness": richness, "is_chosen": True}
    found = cluster_spectroscopy(
        spectra,
        Positions(ra, dec, error),
        {k: np.array([v]) for k, v in values.items()} | {"center_ra": ra, "center_dec": dec},
        take_rows(members | added, spectrum >= 0),
        cosmology,
    )
    counted = found.members["is_listed"] | np.isin(found.members["spectrum"], spectrum)
    n_spec = int(np.sum(counted & (found.members["probability"] >= MEMBER_PROBABILITY)))
    return {"n_spec": n_spec} | {name: float(found.values[name][0]) for name in _MEASURED}
