"""A paragraph for a paper's methods section, filled in with a run's numbers and citations."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import Run, find_run, read_rows
from astroclust.columns import Columns
from astroclust.engine.miscentering import miscentering_of
from astroclust.engine.null_samples import read_null_summary
from astroclust.engine.results import read_results
from astroclust.science.columns import numbers, texts
from astroclust.science.physics import relations

if TYPE_CHECKING:
    from astropy.table import Table

_MASSES = {
    "m500_lx_msun": "X-ray luminosity",
    "m200m_richness_msun": "richness",
    "m200_sigma_msun": "velocity dispersion",
}
# The richness of the injected clusters whose completeness is quoted: the usual limit of
# redMaPPer's catalogs (Rykoff et al. 2014).
_QUOTED_RICHNESS = 20


def methods_paragraph(run: int | None = None, *, db: CatalogPath = None) -> str:
    """Describe how a run was made and what it found, as a draft for a paper.

    Parameters
    ----------
    run, db : optional
        As in `results`.
    """
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
    return paragraph_of(record, read_results(record.id, db=db), db)


def paragraph_of(run: Run, results: "Table", db: CatalogPath) -> str:
    """The paragraph, from all the run's results."""
    with open_catalog(db) as catalog:
        null = read_null_summary(catalog, run) or {}
        names = ["z_true", "richness_true", "confirmed"]
        injections = read_rows(catalog, "injections", run.id, names)
    return " ".join(
        [
            *_measurement(run, results),
            *_verdicts(run, results, null),
            *_selection(injections),
            *_centers(run, results),
            *_masses(run, results),
        ]
    )


def _cited(references: Iterable[str]) -> str:
    """Authors and year of references such as "Rykoff et al. 2014, ApJ, 785, 104"."""
    return "; ".join(re.sub(r"(\d{4}),.*", r"\1", str(text)) for text in references)


def _measurement(run: Run, results: "Table") -> Iterator[str]:
    papers = run.provenance.get("citations")
    method = f"the {run.method} method of astroclust {run.versions['astroclust']}"
    if isinstance(papers, list) and papers:
        method += f" (after {_cited(papers)})"
    n = int(np.sum(texts(results, "status") != "no_data"))
    if run.kind.uses_velocities:
        n = int(np.isfinite(numbers(results, "sigma_v")).sum())
        yield (
            f"We selected members by their positions and velocities with {method}, and measured a "
            f"velocity dispersion for {n:,} of {len(results):,} systems."
        )
    elif run.kind.is_blind:
        yield f"We searched the galaxies of {run.survey} with {method}, and found {n:,} systems."
    else:
        yield (
            f"We looked for the optical counterparts of {len(results):,} candidates, of which "
            f"{n:,} lie on sky covered by {run.survey}, with {method}."
        )
    if run.model_id is not None:
        yield "Its model was trained on known redshifts in this survey."
    if not run.kind.uses_velocities and (n := np.isfinite(numbers(results, "z_spec")).sum()):
        yield f"Spectra of members give a redshift for {n:,} of them."


def _verdicts(run: Run, results: "Table", null: dict[str, float]) -> Iterator[str]:
    if run.rule is None:
        return
    confirmed = texts(results, "status") == "confirmed"
    n_computed = int(np.sum(texts(results, "computed_status") == "confirmed"))
    if run.rule == "density":
        yield f"The density rule of Mahmoud et al. (2016) confirms {n_computed:,}."
    elif run.kind.is_blind:
        yield (
            "We repeated the search with the photometry shuffled among the galaxies' positions, "
            f"and keep the {n_computed:,} with a false-detection rate of at most "
            f"{run.max_p_false:g}."
        )
    else:
        cut = f"a false-match probability of at most {run.max_p_false or 0:.2g}"
        if run.wanted_purity:
            cut = f"a cut that aims at a purity of {run.wanted_purity:.0%}"
        yield (
            f"The same procedure at {null['n_randoms']:,} random positions on "
            f"{null['area_deg2']:.1f} square degrees gives each candidate's chance of a false "
            f"match. We confirm the {n_computed:,} with {cut}."
        )
    if n_reviewed := int(np.sum(texts(results, "review") != "")):
        yield f"After a decision by eye on {n_reviewed:,}, {confirmed.sum():,} are confirmed."
    p_real = numbers(results, "p_real")[confirmed]
    if len(p_real) and np.isfinite(p_real).all():
        if null.get("false_share") is not None and null.get("false_share_err") is not None:
            yield (
                f"A mixture of chance matches and real clusters puts the false share of the list "
                f"at {null['false_share']:.2f} +/- {null['false_share_err']:.2f}."
            )
        yield f"The probabilities of the confirmed clusters imply a purity of {p_real.mean():.0%}."


def _selection(injections: Columns) -> Iterator[str]:
    rich = injections["richness_true"] >= _QUOTED_RICHNESS
    if rich.any():
        z, share = injections["z_true"][rich], np.mean(injections["confirmed"][rich] > 0)
        yield (
            f"We measured the selection function by injecting {len(rich):,} model clusters into "
            f"the survey's galaxies; of those with a richness of {_QUOTED_RICHNESS} or more, on a "
            f"grid from z = {z.min():.2f} to {z.max():.2f}, {share:.0%} are confirmed."
        )


def _centers(run: Run, results: "Table") -> Iterator[str]:
    if not (fit := miscentering_of(run, results)):
        return
    yield (
        f"Allowing for the position errors, a share of {fit.centered_share:.2f} +/- "
        f"{fit.centered_share_err:.2f} of {fit.n:,} optical centres is well centred."
    )
    for which, sigma, error in (
        ("well-centred", fit.sigma_centered_kpc, fit.sigma_centered_kpc_err),
        ("miscentred", fit.sigma_miscentered_kpc, fit.sigma_miscentered_kpc_err),
    ):
        if np.isfinite(sigma):
            yield f"The {which} ones scatter by {sigma:.0f} +/- {error:.0f} kpc on each axis."


def _masses(run: Run, results: "Table") -> Iterator[str]:
    sources = relations(results)
    if used := [f"{what} ({_cited([sources[k]])})" for k, what in _MASSES.items() if k in sources]:
        yield (
            f"Masses follow from scaling relations with {' and '.join(used)}, and their errors "
            "include each relation's scatter."
        )
    name = run.cosmology.name or "flat Lambda-CDM"
    yield f"We use a {name} cosmology with H0 = {run.h0:g} km/s/Mpc and Omega_m = {run.omega_m:g}."
