"""Which results deserve a look by eye, and why."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from astroclust import defaults
from astroclust.science.columns import numbers, texts
from astroclust.science.redshifts import MAX_DZ, MAX_DZ_SPECTRA, differ
from astroclust.science.scaling import HIGHEST_SIGMA_KM_S
from astroclust.sky.cosmology import Cosmology

#: A p_false within this factor of the cut is near it: other randoms could move it across.
_NEAR_THE_CUT = 2.0
#: The largest masked fraction that redMaPPer's catalogs allow (Rykoff et al. 2016).
_MOST_MASKED = 0.2
#: The same limit, on the share of the core that the survey covers.
_LEAST_COVERED = 0.8
#: An optical centre further off than this is outside the core, and may be another cluster's.
_LARGEST_OFFSET_KPC = 500.0
#: The usual least richness of redMaPPer's catalogs (Rykoff et al. 2014).
_RICH_CLUSTER = 20.0


class _Reason(NamedTuple):
    """One reason for doubt."""

    #: Whether it holds, for each result.
    rows: np.ndarray
    #: Its wording, with a field for each of the columns in `values`.
    text: str
    values: Sequence[np.ndarray] = ()


def doubts(results: Table) -> np.ndarray:
    """For each row of a run's results, the reasons to doubt it, gravest first; "" for none.

    A candidate that was accepted or rejected is settled. A warning on its review stays a doubt,
    unless a column `voted_here` says that the vote was cast on this very run. The cut on p_false
    is the column `p_cut`, else `meta["p_cut"]`, else the default.
    """
    reasons = np.full(len(results), "", object)
    for rows, text, values in _reasons(results):
        for row in np.flatnonzero(rows):
            reason = text.format(*(column[row] for column in values)).rstrip(".")
            reasons[row] += f"; {reason}" if reasons[row] else reason
    return reasons.astype(str)


def most_doubtful_first(results: Table) -> np.ndarray:
    """Row indices of all results: by their gravest doubt, then the next; the undoubted last."""
    return np.lexsort([~reason.rows for reason in _reasons(results)][::-1])


def _tolerance(z: np.ndarray, z_err: np.ndarray) -> np.ndarray:
    """In units of 1 + z: the better a redshift is measured, the less another may differ."""
    return np.asarray(np.fmin(3 * z_err / (1 + z), MAX_DZ).clip(MAX_DZ_SPECTRA))


def _reasons(results: Table) -> Iterator[_Reason]:
    """Every reason for doubt, the gravest first."""

    def number(name: str) -> np.ndarray:
        return numbers(results, name) if name in results.columns else np.full(len(results), np.nan)

    text = partial(texts, results)
    status, review, warning = text("status"), text("review"), text("review_warning")
    z_phot, z_spec, z_known, z_best = map(number, ("z_phot", "z_spec", "z_known", "z_best"))
    p_false, usual_cut = number("p_false"), results.meta.get("p_cut") or defaults.MAX_P_FALSE
    cut = np.nan_to_num(number("p_cut"), nan=usual_cut)
    settled = (status == "rejected") | np.char.startswith(review, "accepted")
    pending = ~settled & (status != "no_data")
    # Far above the cut nothing was found, and the redshift of nothing is not worth a look.
    found = pending & ((status == "confirmed") | ~(p_false > _NEAR_THE_CUT * cut))
    expected = np.isfinite(z_known) | np.isin(text("match_status"), ["known", "conflict"])
    # Where a cluster is known to be, another redshift is news however weak the detection.
    notable = found | (pending & expected)
    computed = text("z_best_origin") != "review"
    z_open = found & computed
    # Where z_best is z_known or unknown, it is the measured redshift that must agree with others.
    adopted = (text("z_best_origin") == "known") | np.isnan(z_best)
    z_best = np.where(adopted, z_phot, z_best)
    max_dz = _tolerance(z_best, np.where(adopted, number("z_phot_err"), number("z_best_err")))
    off_known = computed & differ(z_best, z_known, max_dz)
    match_z = number("match_z")
    # A catalog that only repeats z_known adds nothing to that doubt.
    repeated = off_known & ~differ(match_z, z_known, MAX_DZ_SPECTRA)
    off_match = (text("match_status") == "conflict") | (computed & differ(z_best, match_z, max_dz))

    dispute, reason = text("dispute"), text("reason")
    yield _Reason(dispute != "", "{}", [dispute])
    yield _Reason((warning != "") & ~(settled & (number("voted_here") > 0)), "{}", [warning])
    # That there are too few spectra casts no doubt on what the photometry found.
    of_velocities = np.isnan(z_phot) | np.isfinite(number("sigma_v"))
    yield _Reason(pending & of_velocities & (reason != ""), "{}", [reason])
    off_spectra = differ(z_phot, z_spec, _tolerance(z_phot, number("z_phot_err")))
    yield _Reason(z_open & off_spectra, "z_spec {:.3f} against z_phot {:.3f}", [z_spec, z_phot])
    rival, n_rival = number("z_spec_rival"), number("n_spec_rival")
    yield _Reason(
        notable & computed & np.isfinite(rival),
        "spectra at z = {:.3f} (n = {:.0f}) against {:.3f}",
        [rival, n_rival, z_best],
    )
    yield _Reason(notable & off_known, "z_known {:.3f} against {:.3f}", [z_known, z_best])
    catalog = text("match_catalog")
    yield _Reason(notable & off_match & ~repeated, "{} has it at z = {:.3f}", [catalog, match_z])
    yield _Reason(pending & (number("surveys_disagree") > 0), "another survey disagrees")
    neighbour = text("shares_members_with")
    yield _Reason(notable & (neighbour != ""), "shares members with {}", [neighbour])
    peak_open = z_open & (np.char.find(review, "peak") < 0)
    yield _Reason(peak_open & (number("ambiguous") > 0), "a second redshift is likely")
    sigma = number("sigma_v")
    yield _Reason(
        found & (sigma > HIGHEST_SIGMA_KM_S),
        "sigma_v {:.0f} is too high for one cluster",
        [sigma],
    )
    tension = number("m500_tension")
    yield _Reason(found & (tension > 3), "its mass proxies disagree by {:.1f} sigma", [tension])
    if results.meta.get("rule") != "density":
        # At the floor p_false is an upper limit, and the candidate may be far from the cut.
        near = (p_false > np.fmax(cut / _NEAR_THE_CUT, number("p_false_floor") * 1.001)) & (
            p_false <= cut * _NEAR_THE_CUT
        )
        yield _Reason(pending & near, "p_false {:.2g} is near the cut", [p_false])
    yield _Reason(pending & expected & (status == "unconfirmed"), "known, but not confirmed")
    z_max = number("z_max")
    yield _Reason(found & (z_best > z_max), "beyond the depth limit of z = {:.2f}", [z_max])
    masked, covered = number("masked_fraction"), number("covered_fraction")
    yield _Reason(found & (masked > _MOST_MASKED), "{:.0%} masked", [masked])
    at_edge = (covered < _LEAST_COVERED) & ~(masked > _MOST_MASKED)
    yield _Reason(found & at_edge, "only {:.0%} of the core is covered", [covered])
    center_open = np.char.find(review, "centre") < 0
    offset, arcmin = number("center_offset_kpc"), number("center_offset_arcmin")
    # An unconfirmed candidate has no offset in kpc to quote, but its members have a redshift.
    unquoted = arcmin * Cosmology().kpc_per_arcmin(number("z_richness"))
    offset = np.where(np.isnan(offset), unquoted, offset)
    error_arcmin = np.nan_to_num(number("position_err_arcsec")) / 60
    # The share of the offset that three sigma of the position error does not explain.
    unexplained = np.sqrt(np.clip(1 - (3 * error_arcmin / np.fmax(arcmin, 1e-6)) ** 2, 0, 1))
    far = center_open & (offset * unexplained > _LARGEST_OFFSET_KPC)
    # An unconfirmed candidate on a rich cluster's outskirts still shows that cluster's numbers.
    rich = pending & (number("richness") >= _RICH_CLUSTER)
    yield _Reason((found | rich) & far, "the optical centre is {:.0f} kpc away", [offset])
    no_center = ((status == "confirmed") | rich) & np.isnan(number("center_ra"))
    yield _Reason(pending & no_center, "no central galaxy was found")
