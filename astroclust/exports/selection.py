"""What the user asked to export, and the table that answers it."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from astroclust.catalog.database import CatalogPath
from astroclust.catalog.runs import Run
from astroclust.column_table import STATUSES
from astroclust.engine.results import read_densities, read_results
from astroclust.errors import UsageError
from astroclust.exports import layouts, tables
from astroclust.exports.methods_paragraph import paragraph_of
from astroclust.exports.provenance import provenance
from astroclust.science.columns import numbers, texts
from astroclust.science.physics import lacking_a_band

_CAPTIONS = {
    "results": "Cluster candidates",
    "velocities": "Cluster properties from galaxy velocities",
    "members": "Galaxies and their probabilities of membership",
    "table1": "Clusters with published redshifts",
    "table2": "Mean galaxy densities of known clusters",
    "table3": "Cluster candidates with no published redshift",
}
_PAPER_TABLES = ("table1", "table2", "table3")
_OF_RESULTS = ("results", "velocities", "table1", "table3")
_LAYOUTS = ("full", *_PAPER_TABLES)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options of `export` that choose rows and columns. Those that conflict are refused."""

    #: The file's usual extension, without its dot.
    form: str
    members: bool
    statuses: list[str]
    columns: list[str]
    layout: str | None

    def __post_init__(self) -> None:
        for status in self.statuses:
            if status not in STATUSES:
                raise UsageError(f"A status is one of {', '.join(STATUSES)}, not {status!r}.")
        if self.layout not in (None, *_LAYOUTS):
            raise UsageError(f"The layout is one of {', '.join(_LAYOUTS)}, not {self.layout!r}.")
        if self.layout and self.columns:
            raise UsageError("Give --layout or --columns, not both.")
        if self.form == "reg" and (self.layout or self.columns):
            raise UsageError("DS9 regions take no --layout or --columns.")
        if self.members and self.layout in _PAPER_TABLES:
            raise UsageError(f"{self.layout} has no members. Leave out --members or --layout.")
        if self.statuses and self.layout == "table2":
            raise UsageError("table2 lists redshift bins, which have no status.")


def selected_table(
    run: Run,
    selection: Selection,
    *,
    title: str | None,
    authors: str | None,
    caption: str | None,
    db: CatalogPath,
) -> tuple[Table, list[str]]:
    """The table to write, with its caption and provenance in `meta`, and notes for the user."""
    content = _content(run, selection)
    statuses = selection.statuses or (["confirmed"] if content == "table3" else [])
    if content == "table2":
        table = layouts.paper_densities(read_densities(run.id, db=db))
    else:
        table = tables.members(run, db) if selection.members else tables.results(run, db)
    results = table if content in _OF_RESULTS else read_results(run.id, db=db)
    methods, notes = paragraph_of(run, results, db), []
    if content == "results" and (count := lacking_a_band(table)):
        notes.append(f"{count:,} fluxes give no luminosity until `physics --band` states a band.")
    if statuses:
        table = table[np.isin(texts(table, "status"), statuses)]
    limits = _upper_limits(table)
    table = _laid_out(table, content, selection, run)
    if not len(table):
        notes.append(_why_empty(content, statuses))

    words = {"title": title, "authors": authors, "selection": ", ".join(statuses)}
    caption = caption or f"{_CAPTIONS[content]} ({run.method}, {run.survey})"
    if limits and "p_false" in table.colnames and "p_false_floor" not in table.colnames:
        caption = f"{caption.removesuffix('.')}. {limits}"
    table.meta = {
        "caption": caption,
        **{name: text for name, text in words.items() if text},
        "methods": methods,
        **provenance(run.id, table=table, db=db).as_meta(),
    }
    return table, notes


def _content(run: Run, selection: Selection) -> str:
    """Which of the tables in `_CAPTIONS` is asked for."""
    if selection.layout in _PAPER_TABLES:
        if run.kind.uses_velocities:
            raise UsageError(
                f"{selection.layout} is for runs of `cluster`; run {run.id} is of `{run.command}`."
            )
        return selection.layout
    if selection.members:
        return "members"
    return "velocities" if run.kind.uses_velocities else "results"


def _laid_out(table: Table, content: str, selection: Selection, run: Run) -> Table:
    if content in ("table1", "table3"):
        return layouts.paper_clusters(table, known=content == "table1")
    if selection.columns:
        return layouts.chosen(table, selection.columns)
    if selection.form == "tex" and not selection.layout:
        return layouts.for_print(table, content)
    if selection.form == "mrt" and not selection.layout:
        return layouts.for_journal(table)
    if selection.form == "reg" and not selection.members:
        table["radius_arcmin"] = tables.radius_arcmin(table, run)
    return table


def _upper_limits(table: Table) -> str:
    """What a table must say of p_false if it leaves out the floor."""
    if "p_false" not in table.colnames:
        return ""
    p_false = numbers(table, "p_false")
    limits = p_false[p_false <= numbers(table, "p_false_floor")]
    if not len(limits):
        return ""
    return f"Values of p_false up to {limits.max():.2g} may be upper limits."


def _why_empty(content: str, statuses: list[str]) -> str:
    with_status = f" with status {' or '.join(statuses)}" if statuses else ""
    return {
        "members": f"The run has no galaxies of candidates{with_status}.",
        "table1": f"No candidate{with_status} has a z_known.",
        "table2": "table2 needs galaxies with photo-z and an i band, candidates with z_known, "
        "and `astroclust calibrate`.",
        "table3": f"No candidate{with_status} lacks a z_known. `confirm` gives verdicts.",
    }.get(content, f"The run has no candidate{with_status}.")
