"""How a run was made, and whom a paper that uses it should cite."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import imports as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.rows import to_json
from astroclust.catalog.runs import Run, chosen_runs, injection_set, read_null_summary
from astroclust.exports.methods_paragraph import read_chosen
from astroclust.science.columns import texts
from astroclust.science.density import MAHMOUD_2016
from astroclust.science.mass_relations import TINKER_2008
from astroclust.science.physics import relations

if TYPE_CHECKING:
    from astropy.table import Table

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
    run: int | None = None, *, table: "Table | None" = None, db: CatalogPath = None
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


def provenance_of(runs: Sequence[Run], table: "Table", db: CatalogPath) -> Provenance:
    """The facts are the first run's, with the others' under `other_runs`."""
    with open_catalog(db) as catalog:
        known = stored.known_catalogs(catalog)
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


def _owed_by_velocities(table: "Table") -> Iterator[tuple[str, str]]:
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
