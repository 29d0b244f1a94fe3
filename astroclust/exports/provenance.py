"""How a run was made and whom to cite: as facts for a file's header, and as a paragraph."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import imports as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.known import summaries
from astroclust.catalog.queries import rows_of_run
from astroclust.catalog.rows import to_json
from astroclust.catalog.runs import Run, chosen_runs, injection_set, read_null_summary, read_rows
from astroclust.columns import Columns
from astroclust.engine.results import read_clusters, read_results
from astroclust.science.columns import numbers, texts
from astroclust.science.density import MAHMOUD_2016
from astroclust.science.mass_relations import TINKER_2008
from astroclust.science.physics import relations
from astroclust.science.scaling import EVRARD_2008
from astroclust.sky.cosmology import Cosmology

_SURVEYS = {
    "sdss|s82|stripe82": "York et al. 2000, AJ, 120, 1579",
    "s82|stripe82": "Annis et al. 2014, ApJ, 794, 120",
    "legacy|ls|decals": "Dey et al. 2019, AJ, 157, 168",
    "ps1|pan-?starrs": "Chambers et al. 2016, arXiv:1612.05560",
}
_LIBRARIES = {
    "Astropy": "Astropy Collaboration 2022, doi:10.3847/1538-4357/ac7c74",
    "NumPy": "Harris et al. 2020, Nature, 585, 357",
    "SciPy": "Virtanen et al. 2020, Nature Methods, 17, 261",
    "Numba": "Lam, Pitrou & Seibert 2015, doi:10.1145/2833157.2833162",
}
_COLOSSUS = "Diemer 2018, ApJS, 239, 35"
_SETTINGS = (
    *("command", "created_at", "method", "parameters", "survey", "model_id", "seed", "h0"),
    *("omega_m", "rule", "max_p_false", "wanted_purity", "prior_purity"),
)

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


@dataclass(frozen=True)
class Citation:
    reference: str
    used_for: str


@dataclass(frozen=True)
class Provenance:
    #: JSON values: run, command, method, parameters, survey, seed, h0, omega_m, inputs, ...
    facts: dict[str, Any]
    citations: tuple[Citation, ...]

    def as_meta(self) -> dict[str, Any]:
        """Plain values for a table's `meta`."""
        return self.facts | {"citations": [asdict(citation) for citation in self.citations]}


def provenance(
    run: int | None = None, *, table: Table | None = None, db: CatalogPath = None
) -> Provenance:
    """How a run was made, and the citations that it owes.

    Parameters
    ----------
    run : int, optional
        By default, those that `export` takes.
    table : astropy.table.Table, optional
        The scaling relations behind its columns are cited. By default, the run's results.

    Returns
    -------
    Provenance
        `facts` holds the settings, versions and inputs, and `citations` the papers.
    """
    with open_catalog(db) as catalog:
        runs = chosen_runs(catalog, run)
    return provenance_of(runs, read_chosen(runs, db) if table is None else table, db)


def provenance_of(runs: Sequence[Run], table: Table, db: CatalogPath) -> Provenance:
    """The facts are the first run's, with the others' under `other_runs`."""
    with open_catalog(db) as catalog:
        known = summaries(catalog)
        each = [_facts(catalog, run) for run in runs]
        each = each or [{"inputs": [_filled(given) for given in stored.candidate_lists(catalog)]}]
        owed = [pair for run, its in zip(runs, each, strict=False) for pair in _owed(run, its)]
    inputs = [given for facts in each for given in facts.get("inputs", ())]
    uses: dict[str, dict[str, None]] = {}
    for reference, use in [
        *owed,
        *_owed_by_inputs(inputs, known),
        *(
            (reference, column)
            for column, references in relations(table).items()
            for reference in references.split("; ")
        ),
        *_owed_by_velocities(table),
        *((reference, library) for library, reference in _LIBRARIES.items()),
    ]:
        uses.setdefault(reference, {})[use] = None
        if reference == TINKER_2008:
            uses[_COLOSSUS] = {"mass function": None}
    facts = {
        "software": f"astroclust {version('astroclust')}",
        **each[0],
        "other_runs": each[1:],
        "crossmatch": [_filled(catalog) for catalog in known],
    }
    citations = tuple(Citation(reference, "; ".join(use)) for reference, use in uses.items())
    return Provenance(_filled(facts), citations)


def _facts(catalog: Database, run: Run) -> dict[str, Any]:
    facts = {
        "run": run.id,
        **{name: getattr(run, name) for name in _SETTINGS},
        "method_provenance": run.provenance,
        "cosmology": run.cosmology.name,
        "calibration": read_null_summary(catalog, run),
        "injections": injection_set(catalog, run.id),
        "versions": run.versions,
        "inputs": [_filled(given) for given in stored.inputs_of(catalog, run)],
    }
    return _filled(facts)


def meta_lines(meta: Mapping[str, Any]) -> list[str]:
    """A table's `meta` as `name: value` lines, with a line for each item of a list."""
    lines = []
    for name, value in meta.items():
        for item in value if isinstance(value, list) else [value]:
            if name == "citations":
                lines.append(f"cite: {item['reference']} ({item['used_for']})")
            else:
                lines.append(f"{name}: {item if isinstance(item, str) else to_json(item)}")
    return lines


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, {}, [])}


def _owed_by_velocities(table: Table) -> Iterator[tuple[str, str]]:
    if "estimator" in table.colnames and set(texts(table, "estimator")) - {
        "",
        defaults.VIRGO_METHOD,
    }:
        yield "Beers, Flynn & Gebhardt 1990, AJ, 100, 32", "biweight and gapper estimators"
    if "details" in table.colnames and any("dressler" in text for text in texts(table, "details")):
        yield "Dressler & Shectman 1988, AJ, 95, 985", "substructure test"


def _owed(run: Run, facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    own = run.provenance.get("citations") or []
    for reference in own if isinstance(own, list) else [own]:
        yield str(reference), f"method {run.method}"
    if run.rule == "density":
        yield MAHMOUD_2016, "density rule"
    inputs = facts.get("inputs", ())
    archived = any(given.get("citation") and given["kind"] == "galaxies" for given in inputs)
    for names, reference in _SURVEYS.items():
        if not archived and re.match(f"({names})(dr)?(?![a-z])", run.survey.lower()):
            yield reference, f"survey {run.survey}"


def _owed_by_inputs(
    inputs: list[dict[str, Any]], known: list[dict[str, Any]]
) -> Iterator[tuple[str, str]]:
    for given in inputs:
        if given.get("citation"):
            yield given["citation"], given["kind"]
        if given.get("options", {}).get("deredden"):
            yield "Schlafly & Finkbeiner 2011, ApJ, 737, 103", "extinction"
        if given.get("options", {}).get("dust_map"):
            yield "Schlegel, Finkbeiner & Davis 1998, ApJ, 500, 525", "dust map"
    for catalog in known:
        if catalog["citation"]:
            yield catalog["citation"], f"cross-match with {catalog['name']}"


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


def read_chosen(runs: Sequence[Run], db: CatalogPath) -> Table:
    """The results of one run; for several or none, the view `clusters`."""
    if len(runs) == 1:
        return read_results(runs[0].id, db=db)
    with open_catalog(db) as catalog:
        return read_clusters(catalog)


def paragraph_of(runs: Sequence[Run], results: Table, db: CatalogPath) -> str:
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


def _velocities(run: Run, results: Table) -> Iterator[str]:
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


def _photometry(run: Run, results: Table) -> Iterator[str]:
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


def _rule(run: Run, results: Table, null: dict[str, float]) -> Iterator[str]:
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


def _outcome(results: Table) -> Iterator[str]:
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


def _selection(run: Run, results: Table, injections: Columns) -> Iterator[str]:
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


def _masses(results: Table) -> Iterator[str]:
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
