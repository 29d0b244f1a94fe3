"""What the user asked to export, and the table that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table, vstack

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.queries import cluster_members
from astroclust.catalog.runs import Run
from astroclust.catalog.surveys import all_surveys
from astroclust.colors.absolute import absolute_magnitudes
from astroclust.column_table import MEMBERSHIPS, RESULTS, SEARCH_P_FALSE, STATUSES, describe
from astroclust.engine.results import add_photometry, read_densities, read_memberships
from astroclust.errors import UsageError
from astroclust.exports import layouts
from astroclust.exports.provenance import paragraph_of, provenance_of, read_chosen
from astroclust.photometry import filters_named
from astroclust.science.columns import numbers, texts
from astroclust.science.physics import lacking_a_band
from astroclust.sky.cosmology import Cosmology

_CAPTIONS = {
    "results": "Cluster candidates",
    "velocities": "Cluster properties from galaxy velocities",
    "members": "Galaxies and their probabilities of membership",
    "table1": "Clusters with published redshifts",
    "table2": "Mean galaxy densities of known clusters",
    "table3": "Cluster candidates with no published redshift",
    "zmask": "Covered share and limiting redshift of each pixel of the search",
    "area": "Area over which the search is volume-limited",
    "randoms": "Random points with the selection of the search",
    "counts": "Comoving density of the volume-limited sample",
}
SEARCH_TABLES = ("zmask", "area", "randoms", "counts")
_PAPER_TABLES = ("table1", "table2", "table3")
_LAYOUTS = ("full", *_PAPER_TABLES, *layouts.PROGRAMS)
# The larger aperture of Mahmoud et al. (2016).
_CIRCLE_KPC = 500
# Randoms for each cluster. More would add nothing but memory.
_MOST_RANDOMS = 1000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options of `export` that make the table. Those that conflict are refused."""

    #: The file's usual extension, without its dot.
    form: str
    members: bool
    statuses: list[str]
    columns: list[str]
    layout: str | None
    table: str | None
    randoms: int
    title: str | None
    authors: str | None
    caption: str | None

    def __post_init__(self) -> None:
        for status in self.statuses:
            if status not in STATUSES:
                raise UsageError(f"A status is one of {', '.join(STATUSES)}, not {status!r}.")
        if self.layout not in (None, *_LAYOUTS):
            raise UsageError(f"The layout is one of {', '.join(_LAYOUTS)}, not {self.layout!r}.")
        if self.table not in (None, *SEARCH_TABLES):
            raise UsageError(f"The table is one of {', '.join(SEARCH_TABLES)}, not {self.table!r}.")
        if self.table and (self.members or self.layout or self.form == "reg"):
            raise UsageError("--table goes with neither --members, --layout nor DS9 regions.")
        if self.form == "healsparse" and (self.table != "zmask" or self.columns):
            raise UsageError("Only --table zmask, with all its columns, is written as healsparse.")
        if self.statuses and self.table in ("zmask", "area", "counts"):
            raise UsageError(f"The table {self.table} has no status to select on.")
        if not 1 <= self.randoms <= _MOST_RANDOMS:
            raise UsageError(f"--randoms, for each cluster, must be 1 to {_MOST_RANDOMS:,}.")
        if self.layout and self.columns:
            raise UsageError("Give --layout or --columns, not both.")
        if self.form == "reg" and (self.layout or self.columns):
            raise UsageError("DS9 regions take no --layout or --columns.")
        if self.members and self.layout in _PAPER_TABLES:
            raise UsageError(f"{self.layout} has no members. Leave out --members or --layout.")
        if self.statuses and self.layout == "table2":
            raise UsageError("table2 lists redshift bins, which have no status.")


def selected_table(
    runs: Sequence[Run], selection: Selection, db: CatalogPath
) -> tuple[Table, list[str]]:
    """The table to write, with its caption and provenance in `meta`, and notes for the user.

    It is of one run or, for several or none, of the view `clusters`.
    """
    content, results = _content(runs, selection), describe(read_chosen(runs, db), RESULTS)
    if runs and runs[0].kind.is_blind:
        results["p_false"].description = SEARCH_P_FALSE
    statuses = selection.statuses or (["confirmed"] if content == "table3" else [])
    methods, notes = paragraph_of(runs, results, db), []
    if content == "results" and (count := lacking_a_band(results)):
        notes.append(f"{count:,} fluxes give no luminosity until `physics --band` states a band.")
    kept = np.isin(texts(results, "status"), statuses) if statuses else np.ones(len(results), bool)
    if content in SEARCH_TABLES:
        table = _of_search(runs[0], content, results[kept], selection, db)
    elif content == "table2":
        table = layouts.paper_densities(read_densities(runs[0].id, db=db))
    elif selection.layout in layouts.PROGRAMS:
        table = _for_program(runs, results, kept, selection, db)
        arrays = [column.name for column in table.itercols() if column.ndim > 1]
        if arrays and selection.form != "fits":
            table.remove_columns(arrays)
            notes.append(f"Only FITS holds arrays, so {', '.join(arrays)} are left out.")
    else:
        table = _laid_out(runs, results, kept, content, selection, db)
    if not len(table):
        notes.append(_why_empty(content, statuses))

    words = {
        "title": selection.title,
        "authors": selection.authors,
        "selection": ", ".join(statuses),
    }
    made_by = "; ".join(f"{run.method}, {run.survey}" for run in runs)
    caption = selection.caption or _CAPTIONS[content] + (f" ({made_by})" if runs else "")
    if "p_false" in table.colnames and "p_false_floor" not in table.colnames:
        p_false = numbers(results, "p_false")
        limits = p_false[kept & (p_false <= numbers(results, "p_false_floor"))]
        if len(limits):
            caption = caption.removesuffix(".")
            caption += f". Values of p_false up to {limits.max():.2g} may be upper limits."
    table.meta = {
        "caption": caption,
        **{name: text for name, text in words.items() if text},
        **({"nside": table.meta["nside"]} if content == "zmask" else {}),
        "methods": methods,
        **provenance_of(runs, table, db).as_meta(),
    }
    return table, notes


def _content(runs: Sequence[Run], selection: Selection) -> str:
    """Which of the tables in `_CAPTIONS` is asked for."""
    has_photometry = any(not run.kind.uses_velocities for run in runs)
    if selection.layout in (*_PAPER_TABLES, "redmapper") and not has_photometry:
        raise UsageError(
            f"{selection.layout} is for runs of `cluster` or `search`. Choose one with --run."
        )
    if selection.table or selection.layout in _PAPER_TABLES:
        return str(selection.table or selection.layout)
    if selection.members and not runs:
        raise UsageError("There are no members before a run. Make one with `astroclust cluster`.")
    if selection.members:
        return "members"
    return "velocities" if runs and not has_photometry else "results"


def _laid_out(
    runs: Sequence[Run],
    results: Table,
    kept: np.ndarray,
    content: str,
    selection: Selection,
    db: CatalogPath,
) -> Table:
    whole, rows = _members(runs, results, db) if selection.members else (results, slice(None))
    table = whole.copy(copy_data=False) if kept.all() else whole[kept[rows]]
    if content in ("table1", "table3"):
        return layouts.paper_clusters(table, known=content == "table1")
    if selection.columns:
        return layouts.chosen(table, selection.columns)
    if selection.layout == "full":
        return table
    if selection.form == "tex":
        return layouts.for_print(table, content)
    if selection.form == "mrt":
        return layouts.for_journal(table)
    if selection.form == "reg" and not selection.members:
        table["radius_arcmin"] = _circle_arcmin(table, runs, content)
        return table
    table.keep_columns(layouts.applicable(whole, content))
    return table


def _members(runs: Sequence[Run], results: Table, db: CatalogPath) -> tuple[Table, np.ndarray]:
    """The memberships with photometry and verdicts, and each one's row of `results`."""
    with open_catalog(db) as catalog:
        table = read_memberships(runs[0].id, db=db) if len(runs) == 1 else cluster_members(catalog)
        order = np.argsort(names := texts(results, "candidate"))
        rows = order[np.searchsorted(names, texts(table, "candidate"), sorter=order)]
        z, parts = layouts.measured_redshifts(results)[rows], []
        for run in runs:
            own = np.flatnonzero(numbers(table, "run_id") == run.id)
            part, survey = table[own], all_surveys(catalog)[run.survey]
            add_photometry(catalog, run, part, "galaxy", "")
            # A nearby cluster's redshift is no measure of its distance.
            if survey.filters and not run.kind.is_one_cluster:
                mags = {name: numbers(part, name) for name in part.colnames if "mag_" in name}
                absolute = absolute_magnitudes(
                    mags, z[own], filters_named(survey.filters), run.cosmology
                )
                part["absolute_mag"] = np.ma.masked_invalid(absolute)
            for name in ("status", "review"):
                part[name] = results[name][rows[own]]
            parts.append((part, rows[own]))
    if parts:
        table = vstack([part for part, _ in parts], metadata_conflicts="silent")
        rows = np.concatenate([own for _, own in parts])
    return describe(table, MEMBERSHIPS), rows


def _for_program(
    runs: Sequence[Run], results: Table, kept: np.ndarray, selection: Selection, db: CatalogPath
) -> Table:
    """Other programs take no cluster without a redshift."""
    members, rows = _members(runs, results, db)
    results["match_id"], members["match_id"] = np.arange(len(results)) + 1, rows + 1
    kept = kept & np.isfinite(layouts.measured_redshifts(results))
    layout = layouts.PROGRAMS[str(selection.layout)][selection.members]
    return layout(results[kept], members[kept[rows]], runs[0].cosmology if runs else Cosmology())


def _of_search(
    run: Run, content: str, clusters: Table, selection: Selection, db: CatalogPath
) -> Table:
    # Imported here, since other exports do not need the engine.
    from astroclust.engine.completeness.search_tables import MEANINGS, ORDER, SearchSelection

    with open_catalog(db) as catalog:
        search = SearchSelection.read(catalog, run)
    if content != "randoms" and np.isnan(search.sky.z_complete).all():
        raise UsageError(f"The table {content} needs z_complete, which {run.method} does not give.")
    if content == "randoms":
        z, richness = (numbers(clusters, name) for name in ("z_richness", "richness"))
        known, cut = np.isfinite(z) & (richness > 0), selection.statuses == ["confirmed"]
        columns = search.randoms(z[known], richness[known], selection.randoms, cut=cut)
    else:
        columns = {"zmask": search.zmask, "area": search.area, "counts": search.counts}[content]()
    table = describe(Table({k: np.ma.masked_invalid(v) for k, v in columns.items()}), MEANINGS)
    table.meta["nside"] = 2**ORDER
    return layouts.chosen(table, selection.columns) if selection.columns else table


def _circle_arcmin(table: Table, runs: Sequence[Run], content: str) -> np.ndarray:
    """The radius of each cluster's circle in DS9: 500 kpc, or for a run on velocities R200."""
    radius_kpc = numbers(table, "r200_kpc") if content == "velocities" else _CIRCLE_KPC
    scale = (runs[0].cosmology if runs else Cosmology()).kpc_per_arcmin(numbers(table, "z_best"))
    if runs and (distance_mpc := runs[0].provenance.get("start", {}).get("distance_mpc")):
        scale = np.full(len(table), 1000 * distance_mpc * np.radians(1 / 60))
    return np.asarray(radius_kpc / np.where(scale > 0, scale, np.nan))


def _why_empty(content: str, statuses: list[str]) -> str:
    with_status = f" with status {' or '.join(statuses)}" if statuses else ""
    return {
        "members": f"The run has no galaxies of candidates{with_status}.",
        "table1": f"No candidate{with_status} has a z_known.",
        "table2": "table2 needs galaxies with photo-z and an i band, candidates with z_known, "
        "and `astroclust calibrate`.",
        "table3": f"No candidate{with_status} lacks a z_known. `confirm` gives verdicts.",
    }.get(content, f"The run has no candidate{with_status}.")
