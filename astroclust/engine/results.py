"""A stored run as tables: its results with their physical columns, its members and densities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.galaxies import read_by_id
from astroclust.catalog.physics import read_settings
from astroclust.catalog.provenance import candidate_extras
from astroclust.catalog.queries import result_cells, rows_of_run
from astroclust.catalog.runs import Run, find_run
from astroclust.catalog.surveys import all_surveys
from astroclust.column_table import describe, photometry_meanings
from astroclust.engine.candidate_columns import add_own_columns
from astroclust.science.physics import add_physics

if TYPE_CHECKING:
    from astropy.table import Table


@dataclass(frozen=True)
class StoredRun:
    """What a command has stored. Its caller reads as much of that as it needs."""

    id: int
    db: CatalogPath
    #: What the command adds to the `meta` of the results.
    meta: Mapping[str, Any] = field(default_factory=dict)

    def table(self) -> "Table":
        """The run's results, whole."""
        table = read_results(self.id, db=self.db)
        table.meta.update(self.meta)
        return table

    def cells(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """Some columns of the view `results`. To print those takes neither astropy nor physics."""
        with open_catalog(self.db) as catalog:
            return result_cells(catalog, self.id, names)


def read_results(
    run: int | None = None, *, number: int | None = None, db: CatalogPath = None
) -> "Table":
    """The view `results` of a run, or its row `number`, and the columns that SQL cannot give.

    Those are the central galaxy's photometry, the physical columns and the candidates' own.
    """
    record, table = _read("results", "number", run, db, number=number)
    with open_catalog(db) as catalog:
        with_physics(catalog, record, table)
        if record.kind.lists_candidates and number is None:
            add_own_columns(table, candidate_extras(catalog))
    return table


def add_photometry(catalog: Database, record: Run, table: "Table", key: str, prefix: str) -> None:
    """Append every magnitude and error of the galaxies whose ids are in the column `key`."""
    from astropy.table import MaskedColumn

    names = [n for n in all_surveys(catalog)[record.survey].columns if n.startswith("mag_")]
    found = read_by_id(catalog, record.survey, table[key].tolist(), names)
    for name, values in found.items():
        table[prefix + name] = MaskedColumn(values, mask=np.isnan(values), fill_value=np.nan)
    describe(table, photometry_meanings(found, prefix))


def with_physics(catalog: Database, record: Run, table: "Table") -> "Table":
    """Add the central's photometry, the physical columns, and the run's rule and cut."""
    if not record.kind.uses_velocities:
        add_photometry(catalog, record, table, "central_id", "central_")
    on_scale = record.provenance.get("richness_scale") == "redmapper"
    add_physics(table, record.cosmology, read_settings(catalog), redmapper_richness=on_scale)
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
