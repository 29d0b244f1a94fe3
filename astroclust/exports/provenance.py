"""How a run was made, and whom a paper that uses it should cite."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from astroclust.catalog import provenance as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.injections import injection_set
from astroclust.catalog.rows import to_json
from astroclust.catalog.runs import Run, find_run
from astroclust.engine.null_samples import read_null_summary
from astroclust.engine.results import read_results
from astroclust.science.columns import texts
from astroclust.science.density import MAHMOUD_2016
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
        By default, the latest.
    table : astropy.table.Table, optional
        The scaling relations behind its columns are cited. By default, the run's results.
    db : str or path, optional
        The catalog.

    Returns
    -------
    Provenance
        `facts` holds the settings, versions and inputs, and `citations` the papers.
    """
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        inputs = stored.inputs_of(catalog, record)
        calibration = read_null_summary(catalog, record)
        injected = injection_set(catalog, record.id)
        known = stored.known_catalogs(catalog)
        has_spectroscopy = stored.has_spectroscopy(catalog, record)
    table = read_results(record.id, db=db) if table is None else table
    facts = {
        "software": f"astroclust {version('astroclust')}",
        "run": record.id,
        "command": record.command,
        "created_at": record.created_at,
        "method": record.method,
        "parameters": record.parameters,
        "method_provenance": record.provenance,
        "survey": record.survey,
        "model_id": record.model_id,
        "seed": record.seed,
        "h0": record.h0,
        "omega_m": record.omega_m,
        "cosmology": record.cosmology.name,
        "rule": record.rule,
        "max_p_false": record.max_p_false,
        "wanted_purity": record.wanted_purity,
        "prior_purity": record.prior_purity,
        "calibration": calibration,
        "injections": injected,
        "versions": record.versions,
        "inputs": [_filled(given) for given in inputs],
        "crossmatch": [_filled(catalog) for catalog in known],
    }
    uses: dict[str, dict[str, None]] = {}
    for reference, use in [
        *_owed(record, inputs, known, has_spectroscopy=has_spectroscopy),
        *((reference, column) for column, reference in relations(table).items()),
        *_substructure_test(table),
        *((reference, library) for library, reference in _LIBRARIES.items()),
    ]:
        uses.setdefault(reference, {})[use] = None
    citations = tuple(Citation(reference, "; ".join(use)) for reference, use in uses.items())
    return Provenance(_filled(facts), citations)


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


def _substructure_test(table: "Table") -> Iterator[tuple[str, str]]:
    if "details" in table.colnames and any("dressler" in text for text in texts(table, "details")):
        yield "Dressler & Shectman 1988, AJ, 95, 985", "substructure test"


def _owed(
    run: Run, inputs: list[dict[str, Any]], known: list[dict[str, Any]], *, has_spectroscopy: bool
) -> Iterator[tuple[str, str]]:
    own = run.provenance.get("citations") or []
    for reference in own if isinstance(own, list) else [own]:
        yield str(reference), f"method {run.method}"
    if run.rule == "density":
        yield MAHMOUD_2016, "density rule"
    if has_spectroscopy:
        yield "Beers, Flynn & Gebhardt 1990, AJ, 100, 32", "biweight and gapper estimators"
    archived = any(given.get("citation") and given["kind"] == "galaxies" for given in inputs)
    for names, reference in _SURVEYS.items():
        if not archived and re.match(f"({names})(dr)?(?![a-z])", run.survey.lower()):
            yield reference, f"survey {run.survey}"
    for given in inputs:
        if given.get("citation"):
            yield given["citation"], given["kind"]
        if given["options"].get("deredden"):
            yield "Schlafly & Finkbeiner 2011, ApJ, 737, 103", "extinction"
        if given["options"].get("dust_map"):
            yield "Schlegel, Finkbeiner & Davis 1998, ApJ, 500, 525", "dust map"
    for catalog in known:
        if catalog["citation"]:
            yield catalog["citation"], f"cross-match with {catalog['name']}"
