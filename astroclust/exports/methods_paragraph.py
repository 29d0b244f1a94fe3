"""A paragraph for a paper's methods section, filled in with a run's numbers and citations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from astroclust import defaults
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.queries import rows_of_run
from astroclust.catalog.runs import Run, chosen_runs, read_null_summary, read_rows
from astroclust.columns import Columns
from astroclust.engine.results import read_clusters, read_results
from astroclust.science.columns import numbers, texts
from astroclust.science.mass_relations import TINKER_2008
from astroclust.science.physics import relations
from astroclust.science.scaling import EVRARD_2008
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

_MASSES = {
    "m500_lx_msun": "X-ray luminosity",
    "m500_richness_msun": "richness",
    "m500_sigma_msun": "galaxy velocities",
}
#: How the rows of a run on velocities were measured, by their `estimator`.
_ESTIMATORS = {
    "sparse": "the spectra are few, and a single Gaussian in velocity is fitted above the field",
    "biweight": "the dispersion is the members' biweight scale (Beers et al. 1990)",
    "gapper": "the dispersion is the members' gapper scale (Beers et al. 1990)",
}
_MIXTURE = (
    "Spectroscopic members, redshifts and dispersions come from a mixture of the field and one or "
    "more haloes, fitted to the galaxies' velocities with each one's error and a share of bad "
    "redshifts. Dispersions are in the rest frame, within R200 on the sky."
)
# The richness of the injected clusters whose completeness is quoted: the usual limit of
# redMaPPer's catalogs (Rykoff et al. 2014).
_QUOTED_RICHNESS = 20


def methods_paragraph(run: int | None = None, *, db: CatalogPath = None) -> str:
    """Describe how a run was made and what it found, as a draft for a paper.

    Parameters
    ----------
    run, db : optional
        As in `export`.
    """
    with open_catalog(db) as catalog:
        runs = chosen_runs(catalog, run)
    return paragraph_of(runs, read_chosen(runs, db), db)


def read_chosen(runs: Sequence[Run], db: CatalogPath) -> "Table":
    """The results of one run; for several or none, the view `clusters`."""
    if len(runs) == 1:
        return read_results(runs[0].id, db=db)
    with open_catalog(db) as catalog:
        return read_clusters(catalog)


def paragraph_of(runs: Sequence[Run], results: "Table", db: CatalogPath) -> str:
    """The paragraph, from all the rows that `read_chosen` gives."""
    sentences: list[str] = []
    with open_catalog(db) as catalog:
        for run in runs:
            own = results if len(runs) == 1 else rows_of_run(catalog, "results", run.id, "number")
            if run.kind.uses_velocities:
                sentences += _velocities(run, own)
                continue
            names = ["z_true", "richness_true", "confirmed"]
            sentences += _photometry(run, own)
            sentences += _rule(run, own, read_null_summary(catalog, run) or {})
            sentences += _selection(run, own, read_rows(catalog, "injections", run.id, names))
    if not runs:
        n_known = np.isfinite(numbers(results, "z_known")).sum()
        sentences.append(f"Of {len(results):,} candidates, {n_known:,} have published redshifts.")
    if sum(not run.kind.uses_velocities for run in runs) > 1:
        sentences.append(
            "Each candidate takes its photometry from the survey that sees it best, by depth and "
            "mask at its redshift."
        )
    sentences += [*_outcome(results), *_masses(results)]
    sentences.append(_cosmology(runs[0].cosmology if runs else Cosmology()))
    return " ".join(dict.fromkeys(sentences))


def _cited(references: Iterable[str]) -> str:
    """Authors and year of references such as "Rykoff et al. 2014, ApJ, 785, 104"."""
    return "; ".join(re.sub(r"(\d{4}),.*", r"\1", str(text)) for text in references)


def _method(run: Run) -> str:
    papers = run.provenance.get("citations")
    # That paper turns a dispersion into a mass, and chooses no members.
    papers = [paper for paper in papers if paper != EVRARD_2008] if isinstance(papers, list) else []
    after = f" (after {_cited(papers)})" if papers else ""
    return f"the {run.method} method of astroclust {run.versions['astroclust']}{after}"


def _velocities(run: Run, results: "Table") -> Iterator[str]:
    has_z, has_sigma = (np.isfinite(numbers(results, name)) for name in ("cz", "sigma_v"))
    subject = "one cluster" if run.kind.is_one_cluster else f"{len(results):,} candidates"
    yield f"We analysed the positions and velocities of galaxies round {subject}."
    if not run.kind.is_one_cluster:
        yield f"They give a redshift for {has_z.sum():,} and a dispersion for {has_sigma.sum():,}."
    yield f"We used {_method(run)}."
    estimators = texts(results, "estimator")[has_sigma]
    if defaults.VIRGO_METHOD in estimators:
        yield _MIXTURE
    for name, count in zip(*np.unique(estimators, return_counts=True), strict=True):
        if name in _ESTIMATORS:
            yield f"For {count:,}, {_ESTIMATORS[name]}."
    has_mass = np.isfinite(numbers(results, "m200_msun"))[has_sigma]
    cites = EVRARD_2008 in (run.provenance.get("citations") or ())
    scaled = has_mass & (cites | np.isin(estimators, list(_ESTIMATORS)))
    if scaled.any():
        yield f"For {scaled.sum():,}, M200 follows from the dispersion ({_cited([EVRARD_2008])})."
    if (own := has_mass & ~scaled).any():
        yield f"For {own.sum():,}, M200 is the method's own estimate."
    if distance_mpc := run.provenance.get("start", {}).get("distance_mpc"):
        yield f"We adopt a distance of {distance_mpc:g} Mpc."


def _photometry(run: Run, results: "Table") -> Iterator[str]:
    n = np.sum(texts(results, "computed_status") != "no_data")
    if run.kind.is_blind:
        yield f"We searched {run.survey} with {_method(run)}, and made {n:,} detections."
    else:
        yield (
            f"We looked for the optical counterparts of {len(results):,} candidates, of which "
            f"{n:,} lie on sky covered by {run.survey}, with {_method(run)}."
        )
    if summary := run.provenance.get("summary"):
        yield str(summary)
    if run.provenance.get("fix_redshift"):
        yield "Where a candidate has a published redshift, members and richness are counted there."
    # A method that sums itself up says there what it was fitted to.
    if run.model_id is not None and not summary:
        yield "Its model was trained on known redshifts in this survey."


def _rule(run: Run, results: "Table", null: dict[str, float]) -> Iterator[str]:
    confirmed = texts(results, "computed_status") == "confirmed"
    by_spectra = confirmed & (texts(results, "confirmed_by") == "spectra")
    n_computed = np.sum(confirmed & ~by_spectra)
    if run.rule == "density":
        yield f"The density rule of Mahmoud et al. (2016) confirms {n_computed:,}."
    elif run.rule and run.kind.is_blind:
        yield (
            "We repeated the search with the photometry shuffled among the galaxies, "
            f"and keep the {n_computed:,} with a false-detection rate of at most "
            f"{run.max_p_false:g}."
        )
    elif run.rule:
        aim = f", a cut that aims at a purity of {run.wanted_purity or 0:.0%}"
        sky = f"{null['area_deg2']:,.2f} square degrees"
        if null["null_sky"] == "model":
            sky += " of blank sky, simulated from a fit to the survey,"
        yield (
            f"The same procedure at {null['n_randoms']:,} random positions on "
            f"{sky} gives each candidate's chance of a false "
            f"match. We confirm the {n_computed:,} for which that is at most "
            f"{run.max_p_false or 0:.2g}{aim if run.wanted_purity else ''}."
        )
    p_real = numbers(results, "p_real")[confirmed & ~by_spectra]
    if len(p_real) and np.isfinite(p_real).all():
        yield f"We estimate the purity of that sample at {p_real.mean():.0%}."
    if by_spectra.any():
        yield (
            f"Another {by_spectra.sum():,} are confirmed by spectra alone, which agree in velocity "
            "and crowd at the position more than they do at random positions."
        )
    if null.get("false_share") is not None:
        yield (
            f"Of the candidates that {run.survey} covers, {null['false_share']:.0%} +/- "
            f"{null['false_share_err']:.0%} are either spurious or too faint for it."
        )


def _outcome(results: "Table") -> Iterator[str]:
    confirmed = texts(results, "status") == "confirmed"
    if n_reviewed := np.sum(~np.isin(texts(results, "review"), ["", "noted"])):
        yield f"We reviewed {n_reviewed:,} by eye."
    if (n_reviewed or "survey" in results.colnames) and confirmed.any():
        yield f"In all, {confirmed.sum():,} are confirmed."
    if n := np.sum(confirmed & np.isfinite(numbers(results, "z_spec"))):
        yield f"Spectra of members give a redshift for {n:,} of the confirmed clusters."
        # Runs from before the mixture have no spec_score.
        if np.isfinite(numbers(results, "spec_score")).any():
            yield _MIXTURE


def _selection(run: Run, results: "Table", injections: Columns) -> Iterator[str]:
    z, rich = injections["z_true"], injections["richness_true"] >= _QUOTED_RICHNESS
    if not run.rule or not rich.any():
        return
    yield (
        f"We measured the selection function by injecting {len(z):,} model clusters into the "
        "survey's galaxies."
    )
    if run.kind.is_blind:
        yield "They are sought blindly, and count only if a detection holds their galaxies."
    limits = numbers(results, "z_max")
    limit = np.nanmedian(limits) if np.isfinite(limits).any() else np.nan
    for rows, where in (
        (rich & (z <= limit), f", within the survey's depth (z < {limit:.2f})"),
        (rich & ~(z <= limit), ", beyond the survey's depth" if np.isfinite(limit) else ""),
    ):
        if rows.any():
            span = " to ".join(dict.fromkeys(f"{end:g}" for end in (z[rows].min(), z[rows].max())))
            yield (
                f"Of those of richness {injections['richness_true'][rows].min():g} or more at "
                f"z = {span}{where}, {np.mean(injections['confirmed'][rows] > 0):.0%} are "
                "confirmed."
            )


def _masses(results: "Table") -> Iterator[str]:
    sources = {name: text.split("; ") for name, text in relations(results).items()}
    given = {name: what for name, what in _MASSES.items() if name in sources}
    if not given:
        return
    cited = {name: f" ({_cited(sources[name][:1])})" for name in given}
    if np.isfinite(numbers(results, "m200_msun")).any():
        # The sentences on the fit to velocities have said how that gives a mass.
        cited["m500_sigma_msun"] = ""
    counted = (
        f"{what} for {np.isfinite(numbers(results, name)).sum():,}{cited[name]}"
        for name, what in given.items()
    )
    yield f"We estimate M500c from {' and from '.join(counted)}."
    if weighed := [what for name, what in given.items() if TINKER_2008 in sources[name]]:
        yield (
            f"From {' or '.join(weighed)}, it is the posterior under the halo mass function of "
            f"{_cited([TINKER_2008])}."
        )
    if given.keys() - {"m500_lx_msun"}:
        yield "Masses are converted between overdensities for an NFW profile (Duffy et al. 2008)."
    if np.isfinite(numbers(results, "m500_tension")).any():
        yield "Where a cluster has several proxies, its best mass combines them as independent."
    yield "The errors include each relation's scatter, but not the uncertainty of its calibration."


def _cosmology(cosmology: Cosmology) -> str:
    name = f"the {cosmology.name}" if cosmology.name else "a flat Lambda-CDM"
    return (
        f"We use {name} cosmology with H0 = {cosmology.h0:g} km/s/Mpc and "
        f"Omega_m = {cosmology.omega_m:g}."
    )
