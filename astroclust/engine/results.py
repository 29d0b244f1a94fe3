"""A stored run as tables: its results with their physical columns, its members and densities."""

from typing import TYPE_CHECKING, Any

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.queries import rows_of_run
from astroclust.catalog.runs import Run, find_run
from astroclust.science.physics import add_physics

if TYPE_CHECKING:
    from astropy.table import Table


def read_results(
    run: int | None = None, *, number: int | None = None, db: CatalogPath = None
) -> "Table":
    """The view `results` of a run, or its row `number`, with luminosity, masses and radius."""
    return with_physics(*_read("results", "number", run, db, number=number))


def with_physics(record: Run, table: "Table") -> "Table":
    """Add the physical columns, and the run's rule and cut, to rows of the view `results`."""
    on_scale = record.provenance.get("richness_scale") == "redmapper"
    add_physics(table, record.cosmology, redmapper_richness=on_scale)
    # A FITS header takes names of up to eight characters.
    verdicts = {"rule": record.rule, "p_cut": record.max_p_false}
    table.meta.update({key: value for key, value in verdicts.items() if value is not None})
    return table


def read_memberships(
    run: int | None = None, *, candidate: str | None = None, db: CatalogPath = None
) -> "Table":
    """The view `memberships` of a run, or of one of its candidates."""
    order = "number, probability DESC, galaxy"
    return _read("memberships", order, run, db, candidate=candidate)[1]


def read_densities(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """The table `densities` of a run."""
    return _read("densities", "sample, z_min", run, db)[1]


def _read(
    source: str, order: str, run: int | None, db: CatalogPath, **equal: Any
) -> tuple[Run, "Table"]:
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        table = rows_of_run(catalog, source, record.id, order, **equal)
    table.meta.update(run=record.id, method=record.method, survey=record.survey)
    return record, table
