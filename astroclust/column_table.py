"""The one table of columns: what each means, its unit and UCD, and the digits that it gets.

The terminal, the report and the exports all read it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from astropy.table import Table


@dataclass(frozen=True)
class Meaning:
    """What a column holds, and how it is printed."""

    description: str
    #: The IVOA's Unified Content Descriptor.
    ucd: str
    #: As astropy parses it.
    unit: str = ""
    #: For MRT and LaTeX: `.Nf` or `.Ne`. Empty for text and whole numbers.
    style: str = ""
    #: The heading in LaTeX, where the column's name will not do.
    latex: str = ""
    #: For the terminal and the report, where that differs from `style`.
    shown: str = ""


M = Meaning
_Z, _Z_PHOT, _SIGMA = "src.redshift", "src.redshift.phot", "phys.veloc.dispersion"
_ANGLE, _RADIUS, _CZ = "pos.angDistance", "phys.size.radius", "spect.dopplerVeloc.opt"
_RA, _DEC, _P = "pos.eq.ra", "pos.eq.dec", "stat.probability"
_DENSITY, _PER_ARCMIN2, _SHARE = "src.density", "arcmin-2", "stat.value;arith.ratio"

# fmt: off
_VALUES = {
    "run_id": M("Number of the run", "meta.id;meta.dataset"),
    "number": M("Place of the candidate in the run", "meta.record"),
    "candidate": M("Name of the candidate", "meta.id;meta.main", latex="Name"),
    "ra": M("Right ascension of the candidate (ICRS)", f"{_RA};meta.main", "deg", ".6f", "RA",
            shown=".5f"),
    "dec": M("Declination of the candidate (ICRS)", f"{_DEC};meta.main", "deg", ".6f", "Dec",
             shown=".5f"),
    "status": M("Verdict: confirmed, unconfirmed, unjudged, no_data, or rejected in review",
                "meta.code.status", latex="Status"),
    "z_phot": M("Photometric redshift", _Z_PHOT, "", ".4f", r"$z_\mathrm{phot}$", shown=".3f"),
    "z_spec": M("Spectroscopic redshift, from clipped spectra", _Z, "", ".5f",
                r"$z_\mathrm{spec}$", shown=".4f"),
    "n_spec": M("Number of spectra behind z_spec", "meta.number", latex=r"$N_\mathrm{spec}$"),
    "z_spec_weighted": M("Unclipped weighted mean of the members' spectra", _Z, "", ".5f",
                         shown=".4f"),
    "z_spec_rival": M("Redshift of spectra that disagree with the adopted one", _Z, "", ".5f",
                      shown=".4f"),
    "n_spec_rival": M("Number of spectra behind z_spec_rival", "meta.number"),
    "withheld": M("Why a luminosity or mass is not given", "meta.note"),
    "z_best": M("Redshift to quote", f"{_Z};meta.main", "", ".5f",
                r"$z_\mathrm{best}$", shown=".4f"),
    "z_best_origin": M("Origin of z_best: review, spectroscopic, known or photometric", "meta.code",
                       latex="Origin"),
    "z_known": M("Redshift imported with the candidate", _Z, "", ".5f", r"$z_\mathrm{pub}$",
                 shown=".4f"),
    "sigma_v": M("Rest-frame velocity dispersion", _SIGMA, "km/s", ".0f", r"$\sigma_v$"),
    "richness": M("Richness, as the method defines it", "src.density", "", ".1f", r"$\lambda$"),
    "n_members": M("Number of member galaxies", "meta.number", latex=r"$N_\mathrm{mem}$"),
    "score": M("Ranking statistic of the method", "stat.value", "", ".3f", shown=".1f"),
    "p_false": M("Share of random positions that score as high", _P, "", ".2e",
                 r"$p_\mathrm{false}$", shown=".3g"),
    "p_false_floor": M("Least p_false that the random positions can show", f"{_P};stat.min", "",
                       ".2e", shown=".3g"),
    "f_cont": M("Contamination of a sample cut at this richness and redshift", _SHARE, "",
                ".2e", r"$f_\mathrm{cont}$", shown=".3g"),
    "center_ra": M("Right ascension of the optical centre (ICRS)", _RA, "deg", ".6f",
                   r"RA$_\mathrm{opt}$", shown=".5f"),
    "center_dec": M("Declination of the optical centre (ICRS)", _DEC, "deg", ".6f",
                    r"Dec$_\mathrm{opt}$", shown=".5f"),
    "center_err_arcmin": M("Uncertainty of the optical centre", "stat.error;pos.eq", "arcmin",
                           ".3f", shown=".2f"),
    "center_offset_arcmin": M("Angle from the candidate to the optical centre", _ANGLE, "arcmin",
                              ".3f", shown=".2f"),
    "center_offset_kpc": M("Distance from the candidate to the optical centre, at z_best",
                           "pos.distance", "kpc", ".0f"),
    "ambiguous": M("1 if a second redshift is nearly as likely, or is a cluster too",
                   "meta.code.qual"),
    "shares_members_with": M("Neighbour with a better claim to the members", "meta.id.assoc"),
    "covered_fraction": M("Share of the sky within 1.5 arcmin that the survey covers",
                          _SHARE, "", ".3f", shown=".2f"),
    "masked_fraction": M("Share of the cluster lost to the mask", _SHARE, "", ".3f", shown=".2f"),
    "depth_mag": M("Local 10-sigma limiting magnitude", "phot.mag;stat.max", "mag", ".2f"),
    "z_max": M("Redshift beyond which the survey is too shallow", f"{_Z};stat.max", "", ".3f"),
    "density_500kpc": M("Density of members within 500 kpc", _DENSITY, _PER_ARCMIN2, ".3f",
                        shown=".3g"),
    "density_1arcmin": M("Density of members within 1 arcmin", _DENSITY, _PER_ARCMIN2, ".3f",
                         shown=".3g"),
    "flag_500kpc": M("1 if density_500kpc passes the density rule", "meta.code"),
    "flag_1arcmin": M("1 if density_1arcmin passes the density rule", "meta.code"),
    "cz": M("Mean radial velocity of the members", _CZ, "km/s", ".0f", "$cz$"),
    "r200_kpc": M("Radius of 200 times the critical density", _RADIUS, "kpc", ".0f", "$R_{200}$"),
    "m200_msun": M("Mass within r200_kpc", "phys.mass", "solMass", ".2e", "$M_{200}$", shown=".3g"),
    "details": M("The method's own values, as JSON", "meta.note"),
    "computed_status": M("Verdict before any review", "meta.code.status"),
    "peak": M("Redshift peak in use; other than 1 where chosen in review", "meta.code"),
    "review": M("What was decided by eye; empty where all is as computed", "meta.code"),
    "review_note": M("Note made in review", "meta.note"),
    "review_warning": M("Why a decision may no longer fit this run", "meta.note"),
    "reviewed_by": M("Who made the latest decision", "meta.curation"),
    "reviewed_at": M("Time of the latest decision (UTC)", "time.processing"),
    "match_status": M("Against the catalogs compared: known, new or conflict", "meta.code",
                      latex="Match"),
    "match_catalog": M("Catalog of the matched cluster", "meta.ref"),
    "match_name": M("Name of the matched cluster", "meta.id.cross"),
    "match_z": M("Redshift of the matched cluster", _Z, "", ".5f", shown=".4f"),
    "match_offset_arcmin": M("Angle to the matched cluster", _ANGLE, "arcmin", ".3f", shown=".2f"),
    "match_offset_kpc": M("Projected distance to the matched cluster", "pos.distance", "kpc",
                          ".0f"),
    "compared_with": M("Catalogs that the cross-match compared", "meta.ref"),
    "position_err_arcsec": M("Position error, 1 sigma on each axis", "stat.error;pos.eq",
                             "arcsec", ".2f", shown=".1f"),
    "flux": M("X-ray flux, as imported", "phot.flux;em.X-ray", "erg/(s cm2)", ".3e",
              r"$F_\mathrm{X}$", shown=".3g"),
    "flux_min_kev": M("Lower edge of the band of flux", "em.energy;stat.min", "keV", ".2f"),
    "flux_max_kev": M("Upper edge of the band of flux", "em.energy;stat.max", "keV", ".2f"),
    "z_known_kind": M("Whether z_known is spectroscopic or photometric", "meta.code"),
    "luminosity": M("X-ray luminosity, as imported", "phys.luminosity;em.X-ray", "erg / s", ".3e",
                    shown=".3g"),
    "luminosity_min_kev": M("Lower edge of the band of luminosity", "em.energy;stat.min", "keV",
                            ".2f"),
    "luminosity_max_kev": M("Upper edge of the band of luminosity", "em.energy;stat.max", "keV",
                            ".2f"),
    "lx_origin": M("What L_X is computed from: flux or luminosity", "meta.code"),
    "central_id": M("The survey's own id of the central galaxy", "meta.id.assoc"),
    "central_probability": M("Probability that this galaxy is the central", _P, "", ".3f"),
    "central_mag": M("Magnitude of the central galaxy, in the band of the members' mag",
                     "phot.mag", "mag", ".3f", shown=".2f"),
    "central_z_spec": M("Spectroscopic redshift of the central galaxy", _Z, "", ".5f",
                        shown=".4f"),
    "magnitude_gap": M("Magnitude of the brightest other member less that of the central",
                       "phot.mag;arith.diff", "mag", ".3f", shown=".2f"),
    "p_real": M("Probability that the candidate is a real cluster and this its counterpart", _P,
                "", ".3f", r"$p_\mathrm{real}$"),
    "p_real_note": M("Why p_real is not given", "meta.note"),
    "votes": M("Each reviewer's latest verdict", "meta.curation"),
    "n_accept": M("Reviewers who accept it", "meta.number"),
    "n_reject": M("Reviewers who reject it", "meta.number"),
    "n_unsure": M("Reviewers who are unsure", "meta.number"),
    "dispute": M("What the reviewers have yet to agree on", "meta.note"),
    "settled_by": M("Who overruled the differing votes", "meta.curation"),
    "estimator": M("How the redshift and dispersion were measured from velocities", "meta.code"),
    "reason": M("Why a measurement from velocities is missing or in doubt", "meta.note"),
    "r200_coverage": M("Share of the galaxies within R200 that lie where there are spectra",
                       _SHARE, "", ".2f"),
    "candidate_id": M("The candidate's id in the catalog", "meta.id"),
    "confirmed_by": M("What confirms it: photometry, spectra, both or review", "meta.code",
                      latex="Evidence"),
    "spec_score": M("Log odds that the spectra here crowd in one halo", "stat.value", "", ".3f",
                    shown=".1f"),
    "p_false_spec": M("Share of random positions with spectra whose spec_score is as high", _P, "",
                      ".2e", shown=".3g"),
    "z_richness": M("Redshift at which richness and members were counted", _Z, "", ".4f",
                    shown=".3f"),
    "z_complete": M("Redshift to which the survey holds 0.2 L* red galaxies here",
                    f"{_Z};stat.max", "", ".3f"),
    "volume_limited": M("1 if the survey is deep enough here to count the whole richness",
                        "meta.code.qual"),
    "m500_tension": M("Largest difference between two proxies' masses, in sigma", "stat.value", "",
                      ".1f"),
    "m500_known_msun": M("M500c imported with the candidate; never used in ours", "phys.mass",
                         "solMass", ".2e", r"$M_\mathrm{500,pub}$", shown=".3g"),
    "null_sky": M("Where the randoms behind p_false lay: survey, or model for a blank sky",
                  "meta.code"),
    "survey": M("The survey that sees this cluster best", "meta.id;meta.dataset", latex="Survey"),
    "surveys_disagree": M("1 if another survey that sees it gives another verdict or redshift",
                          "meta.code.qual"),
    "dynamics_run_id": M("Number of the run on velocities", "meta.id;meta.dataset"),
    "dynamics_number": M("Place of the candidate in the run on velocities", "meta.record"),
}

#: The luminosities and masses that scaling relations give.
PHYSICAL = {
    "lx_erg_s": M("X-ray luminosity at rest-frame 0.1-2.4 keV, K-corrected at the M-T temperature",
                  "phys.luminosity;em.X-ray", "erg / s", ".3e", r"$L_\mathrm{X}$", shown=".3g"),
    "m500_lx_msun": M("M500c from the X-ray luminosity", "phys.mass", "solMass", ".2e",
                      r"$M_{500}(L_\mathrm{X})$", shown=".3g"),
    "r500_kpc": M("R500c from the X-ray luminosity", _RADIUS, "kpc", ".0f", "$R_{500}$"),
    "m200m_richness_msun": M("M200m from the richness", "phys.mass", "solMass", ".2e",
                             r"$M_\mathrm{200m}(\lambda)$", shown=".3g"),
    "m200_sigma_msun": M("M200c from the velocity dispersion", "phys.mass", "solMass", ".2e",
                         r"$M_{200}(\sigma)$", shown=".3g"),
    "m500_richness_msun": M("M500c from the richness, for an NFW halo", "phys.mass", "solMass",
                            ".2e", r"$M_{500}(\lambda)$", shown=".3g"),
    "m500_sigma_msun": M("M500c from the velocities, for an NFW halo", "phys.mass", "solMass",
                         ".2e", r"$M_{500}(\sigma)$", shown=".3g"),
    "m500_best_msun": M("M500c from all the proxies that the cluster has", "phys.mass", "solMass",
                        ".2e", "$M_{500}$", shown=".3g"),
}
_VALUES |= PHYSICAL

MEMBERSHIPS = {
    **{name: _VALUES[name] for name in ("run_id", "number")},
    "candidate": M("Name of the candidate", "meta.id.parent", latex="Cluster"),
    "galaxy": M("The survey's own id of the galaxy", "meta.id;meta.main", latex="Galaxy"),
    "ra": replace(_VALUES["ra"], description="Right ascension of the galaxy (ICRS)"),
    "dec": replace(_VALUES["dec"], description="Declination of the galaxy (ICRS)"),
    "probability": M("Probability of membership", _P, "", ".3f", r"$p_\mathrm{mem}$"),
    "probability_r200": M("Probability of lying within R200 of the centre, in space", _P, "",
                          ".3f"),
    "red_probability": M("Probability that the member is on the red sequence", _P, "", ".3f"),
    "absolute_mag": M("Absolute AB magnitude in rest-frame SDSS r, at the cluster's redshift",
                      "phys.magAbs", "mag", ".3f", shown=".2f"),
    "is_member": M("1 if counted as a member", "meta.code.member", latex="Member"),
    "center_probability": M("Probability of being the central galaxy", _P, "", ".3f", shown=".2f"),
    "separation_arcmin": M("Angle from the candidate's position", _ANGLE, "arcmin", ".3f",
                           shown=".2f"),
    "mag": M("Magnitude in r, else the total magnitude or the first band", "phot.mag", "mag",
             ".3f", "$m$", shown=".2f"),
    "z_phot": replace(_VALUES["z_phot"], description="Photometric redshift of the galaxy"),
    "z_spec": replace(_VALUES["z_spec"], description="Spectroscopic redshift of the galaxy"),
    "cz": replace(_VALUES["cz"], description="Radial velocity of the galaxy"),
    "subcluster": M("Component that the galaxy belongs to", "meta.code.member", shown=".0f"),
    "status": replace(_VALUES["status"], description="Verdict on the candidate"),
    "review": _VALUES["review"],
}

DENSITIES = {
    "run_id": _VALUES["run_id"],
    "sample": M("Sample: known, random or random_clipped", "meta.code.class"),
    "bin": M("Number of the redshift bin", "meta.id", latex="Bin"),
    "z_min": M("Lower edge of the bin", f"{_Z};stat.min", "", ".2f", r"$z_\mathrm{min}$"),
    "z_max": M("Upper edge of the bin", f"{_Z};stat.max", "", ".2f", r"$z_\mathrm{max}$"),
    "n": M("Number of clusters or positions in the bin", "meta.number", latex="$N$"),
    "mean_500kpc": M("Mean density within 500 kpc", f"{_DENSITY};stat.mean", _PER_ARCMIN2, ".2f",
                     r"$\mu_\mathrm{500\,kpc}$", shown=".3g"),
    "std_500kpc": M("Standard deviation of the density within 500 kpc", f"stat.stdev;{_DENSITY}",
                    _PER_ARCMIN2, ".2f", r"$\sigma_\mathrm{500\,kpc}$", shown=".3g"),
    "mean_1arcmin": M("Mean density within 1 arcmin", f"{_DENSITY};stat.mean", _PER_ARCMIN2,
                      ".2f", r"$\mu_\mathrm{1\,arcmin}$", shown=".3g"),
    "std_1arcmin": M("Standard deviation of the density within 1 arcmin", f"stat.stdev;{_DENSITY}",
                     _PER_ARCMIN2, ".2f", r"$\sigma_\mathrm{1\,arcmin}$", shown=".3g"),
}

TARGETS = MEMBERSHIPS | {
    "ra_hms": M("Right ascension (ICRS), as hours:minutes:seconds", _RA),
    "dec_dms": M("Declination (ICRS), as degrees:minutes:seconds", _DEC),
    "priority": M("Rank among the cluster's targets; 1 is first", "meta.code"),
    "is_central": M("1 for the galaxy at the cluster's centre", "meta.code"),
    "z_cluster": M("Best redshift of the cluster", _Z, "", ".4f"),
}

# Columns that only the terminal and the report show.
_SUMMARIES = {
    "bias": M("Bias of z_phot, over 1 + z", "stat.error.sys", shown=".4f"),
    "nmad": M("Robust scatter of z_phot, over 1 + z", "stat.mad", shown=".4f"),
    "rms": M("Root mean square error of z_phot, over 1 + z", "stat.rms", shown=".4f"),
    "within_1_sigma": M("Share of z_phot within their error", "stat.value", shown=".2f"),
    "expected_false": M("Number of chance matches to expect", "meta.number", shown=".1f"),
    "velocity": M("Rest-frame velocity about z_spec", _CZ, "km/s", shown=".0f"),
}

COMPLETENESS = {
    "z_true": M("Redshift of the injected clusters", _Z, "", ".3f", "$z$"),
    "richness_true": M("Richness of the injected clusters", _DENSITY, "", ".0f", r"$\lambda$"),
    "n_injected": M("Number of injected clusters", "meta.number"),
    "completeness": M("Share of the injected clusters that are confirmed", _SHARE, "", ".3f"),
    "recovered": M("Share confirmed with z_phot within 0.05 (1 + z) of the truth", _SHARE, "",
                   ".3f"),
    "n_detected": M("Confirmed detections nearest to this richness and redshift, in a search",
                    "meta.number"),
    "purity": M("Share of those that shuffled galaxies do not account for", _SHARE, "", ".3f"),
    "z_bias": M("Median of (z_phot - z) / (1 + z) of those confirmed", "stat.median", "", ".4f"),
    "z_scatter": M("NMAD of (z_phot - z) / (1 + z) of those confirmed", "stat.stdev", "", ".4f"),
    "ln_richness_bias": M("Median of ln(measured / true richness) of those recovered",
                          "stat.median", "", ".3f"),
    "ln_richness_scatter": M("NMAD of ln(measured / true richness) of those recovered",
                             "stat.stdev", "", ".3f"),
}
# fmt: on

# A method may add values of its own. The last word of a name tells its unit, or the first its kind.
_SHOWN_BY_WORD = {
    "arcsec": ".1f",
    "arcmin": ".2f",
    "kpc": ".0f",
    "z": ".3f",
    "cz": ".0f",
    "sigma": ".0f",
    "richness": ".1f",
}

STATUSES = ("confirmed", "unconfirmed", "unjudged", "rejected", "no_data")
#: In a search, p_false is measured on shuffled galaxies and means something else.
SEARCH_P_FALSE = "False-detection rate of the best cut on score that keeps this detection"

#: Each measured value may have an uncertainty, named `<value>_err`.
RESULTS = _VALUES | {
    f"{name}_err": replace(
        value,
        description=f"Uncertainty of {name}"
        + (", with the relation's scatter" if name in PHYSICAL and name != "lx_erg_s" else ""),
        ucd=f"stat.error;{value.ucd.removesuffix(';meta.main')}",
        latex=r"$\pm$",
    )
    for name, value in _VALUES.items()
    if value.style and not value.ucd.startswith("stat.error")
}
COLUMNS = _SUMMARIES | COMPLETENESS | DENSITIES | TARGETS | RESULTS


@cache
def shown_format(name: str) -> str:
    """The format of a column's floats in the terminal and the report, such as ``".3f"``."""
    meaning = COLUMNS.get(name)
    if meaning and (known := meaning.shown or meaning.style):
        return known
    words = name.removesuffix("_err").split("_")
    return _SHOWN_BY_WORD.get(words[-1]) or _SHOWN_BY_WORD.get(words[0], ".3g")


def photometry_meanings(names: Iterable[str], prefix: str = "") -> dict[str, Meaning]:
    """For columns of the galaxies such as `mag_g` and `mag_g_err`, under a prefix."""
    meanings = {}
    for name in names:
        band = name.removeprefix("mag_").removesuffix("_err")
        what = "Total magnitude" if band == "total" else f"Magnitude in {band}"
        meaning = M(f"{what} of the {prefix.replace('_', ' ')}galaxy", "phot.mag", "mag", ".3f")
        if name.endswith("_err"):
            meaning = M(f"Uncertainty of {prefix}mag_{band}", "stat.error;phot.mag", "mag", ".3f")
        meanings[prefix + name] = meaning
    return meanings


def describe(table: "Table", meanings: dict[str, Meaning]) -> "Table":
    """Give the table's columns their descriptions, units and UCDs, in place.

    Parameters
    ----------
    table : astropy.table.Table
        A column that is not in `meanings` is left as it is.
    meanings : dict
        `RESULTS`, `MEMBERSHIPS`, `DENSITIES` or `TARGETS`.

    Returns
    -------
    astropy.table.Table
        The same table.
    """
    for name in meanings.keys() & table.colnames:
        meaning, column = meanings[name], table[name]
        column.description, column.unit = meaning.description, meaning.unit or None
        if source := column.meta.get("source"):
            column.description += f" ({source})"
        column.meta.update(ucd=meaning.ucd, style=meaning.style, latex=meaning.latex)
    return table
