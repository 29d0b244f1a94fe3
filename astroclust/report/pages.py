"""The index and the sheets as HTML. The report writes them to files, and the server sends them."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath
from astroclust.catalog.runs import Run, find_run
from astroclust.colors.model import ColorModel
from astroclust.column_table import COLUMNS, MEMBERSHIPS, RESULTS
from astroclust.engine.reviewed.remeasuring import UNCOUNTED
from astroclust.engine.reviewed.standing import decisions_by_number
from astroclust.engine.reviewed.votes import chosen_centers
from astroclust.exports.provenance import paragraph_of, provenance_of
from astroclust.report import plot, wording
from astroclust.report.contents import Contents, Result, number_of
from astroclust.report.scenes import Scanner
from astroclust.report.sheets import Sheet, sheets

#: Holds the templates, and beside them the styles and scripts that pages seek in `assets/`.
TEMPLATES = Path(__file__).with_name("templates")
ASSETS = ("report.css", "report.js", "listing.js", "plots.js")

_INDEX_COLUMNS = (
    *("ra", "dec", "z_best", "z_phot", "n_spec", "z_known", "richness", "sigma_v", "p_false"),
    *("p_real", "m500_best_msun", "center_offset_kpc"),
)
_NEARBY_INDEX_COLUMNS = (
    *("center_ra", "center_dec", "z_best", "n_members", "cz", "sigma_v", "r200_kpc"),
    *("m200_msun", "estimator"),
)
_KEY_NUMBERS = (
    *("z_phot", "z_spec", "z_known", "richness", "n_members", "sigma_v", "p_false", "p_false_spec"),
    *("p_real", "center_offset_kpc", "r200_kpc", "lx_erg_s", "m500_best_msun", "m500_known_msun"),
)
_NEARBY_KEY_NUMBERS = (
    *("n_members", "cz", "z_spec", "z_known", "sigma_v", "r200_kpc", "m200_msun"),
    *("m500_best_msun", "m500_known_msun", "estimator"),
)
_GALAXY_COLUMNS = (
    *("ra", "dec", "separation_arcmin", "mag", "probability", "center_probability", "z_phot"),
    *("z_spec", "velocity", "cz", "subcluster"),
)
#: What pointing shows of a galaxy that is not in the table.
_POINTED_COLUMNS = ("ra", "dec", "mag", "z_phot", "z_spec", "cz")


@cache
def _environment(packages: tuple[str, ...]) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "astroclust.report")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        shown=wording.shown,
        cell=wording.cell,
        sheet=wording.sheet_name,
        heading=wording.heading,
        plain=wording.plain,
        details=lambda result: json.loads(result["details"] or "{}"),
        element=plot.element,
        data_uri=plot.data_uri,
    )
    templates.globals.update(
        meanings=RESULTS, galaxy_meanings=COLUMNS | MEMBERSHIPS, key_numbers=_key_numbers
    )
    return templates


@dataclass(frozen=True, kw_only=True)
class Pages:
    """Renders the pages of one run. Values given to a page overrule its own."""

    contents: Contents
    #: The results that have a row and a sheet, in the order of the index.
    listed: Sequence[Result]
    db: CatalogPath
    #: By the runs' numbers.
    red_sequences: Mapping[int, ColorModel | None] = field(default_factory=dict)
    #: Packages with a folder `templates`, whose files may extend the report's.
    template_packages: tuple[str, ...] = ()
    #: Links carry it, so that a browser does not show the pages that it kept of an older report.
    edition: str = field(default_factory=lambda: secrets.token_hex(4))

    def index(self, template: str = "index.html", **values: Any) -> str:
        contents = self.contents
        names = _NEARBY_INDEX_COLUMNS if contents.is_nearby else _INDEX_COLUMNS
        columns = [n for n in names if any(r.get(n) is not None for r in self.listed)]
        if contents.run.kind.is_blind:
            # A search has no other position than its centres.
            columns = [name for name in columns if name != "center_offset_kpc"]
        if len({row.get("survey") for row in self.listed}) > 1:
            columns.append("survey")
        own = {
            "figures": [],
            "columns": {name: _order([row[name] for row in self.listed]) for name in columns},
            "methods": paragraph_of(contents.sample.runs, contents.results, self.db),
            "provenance": provenance_of(contents.sample.runs, contents.results, self.db),
        }
        return self.render(template, own | values)

    def sheets(
        self,
        catalog: Database,
        results: Sequence[Result],
        template: str = "sheet.html",
        **values: Any,
    ) -> Iterator[tuple[Result, str]]:
        """The sheets of rows of the sample, which need not be listed, in sky order."""
        results = [_with_chosen_centers(catalog, result) for result in results]
        for sheet in sheets(catalog, self.db, results, self.red_sequences, self._scanner):
            own = self._of_sheet(sheet) | _galaxy_table(sheet)
            yield sheet.result, self.render(template, own | values)

    def render(self, template: str, values: dict[str, Any]) -> str:
        """Any template, with the values that all pages have."""
        shared = {"contents": self.contents, "listed": self.listed, "edition": self.edition}
        page = _environment(self.template_packages).get_template(template)
        shared |= {"sample": self.contents.sample, "run": self.contents.run, "root": ""}
        return page.render(shared | values)

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self.contents.run, self.db)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {result["candidate"]: place for place, result in enumerate(self.listed)}

    def _of_sheet(self, sheet: Sheet) -> dict[str, Any]:
        result, results = sheet.result, self.contents.results
        place, neighbour = self._places.get(result["candidate"], -1), result["shares_members_with"]
        # With no list, as in the server, every result has a sheet.
        is_linked = neighbour and (not self.listed or neighbour in self._places)
        keys = results["key"][results["candidate"] == neighbour] if is_linked else []
        return {
            "root": "../",
            "sheet": sheet,
            "result": result,
            "place": place,
            "previous": self.listed[place - 1] if place > 0 else None,
            "next": self.listed[place + 1] if 0 <= place < len(self.listed) - 1 else None,
            "neighbour": {"candidate": neighbour, "key": keys[0]} if len(keys) else None,
            "uncounted": UNCOUNTED if is_uncounted(sheet.run, result) else None,
            "links": wording.links(*sheet.center, sheet.half_width_arcmin),
            "decisions": _decisions(result, sheet.peaks),
            "frame": wording.review_frame(result["candidate"], sheet.run.id, self.db),
        }


def _with_chosen_centers(catalog: Database, result: Result) -> Result:
    """Add `chosen_centers`: in a dispute, the reviewers who hold to each RA and Dec."""
    held = defaultdict(list)
    if result["dispute"]:
        run, number = find_run(catalog, result["run_id"]), result["number"]
        for made in chosen_centers(decisions_by_number(catalog, run, [number]).get(number, [])):
            held[made["center_ra"], made["center_dec"]].append(made["reviewer"])
    centers = {center: " and ".join(names) for center, names in held.items()}
    return {**result, "chosen_centers": centers if len(centers) > 1 else {}}


def _key_numbers(result: Result, run: Run) -> list[str]:
    names = _NEARBY_KEY_NUMBERS if run.kind.uses_velocities else _KEY_NUMBERS
    not_measured = ["z_best"] if result["z_best_origin"] in ("review", "known") else []
    return not_measured + [name for name in names if result.get(name) is not None]


def is_uncounted(run: Run, result: Result) -> bool:
    """Whether a moved centre or a set redshift has left the result without members."""
    is_moved = "centre" in (result["review"] or "") or result["z_best_origin"] == "review"
    return is_moved and result["n_members"] is None and not run.kind.uses_velocities


def _order(values: list[Any]) -> str:
    """The rows that have a value, in rising order. A page sorts by this, not by rounded text."""
    known = [row for row, value in enumerate(values) if value is not None and value == value]
    return " ".join(map(str, sorted(known, key=values.__getitem__)))


def _galaxy_table(sheet: Sheet) -> dict[str, Any]:
    """The table's cells, and the fewer that the other drawn galaxies show when pointed at."""
    galaxies, listed, unlisted = sheet.galaxies, np.arange(sheet.n_listed), sheet.unlisted_rows()

    def cells(names: Sequence[str], rows: np.ndarray) -> dict[str, list[str]]:
        known = [n for n in names if n in galaxies and np.isfinite(galaxies[n][rows]).any()]
        return {name: wording.shown_all(galaxies[name][rows], name) for name in known}

    headings = {name: wording.heading(name) for name in _GALAXY_COLUMNS}
    headings["mag"] = f"{sheet.band} mag".strip()
    table, pointed = cells(_GALAXY_COLUMNS, listed), cells(_POINTED_COLUMNS, unlisted)
    ids, is_member = galaxies["galaxy"], galaxies["is_member"][listed]
    # Formatted numbers need no escaping, which cell by cell took half of a sheet's rendering.
    numbers = [Markup("<td>" + "<td>".join(row)) for row in zip(*table.values(), strict=True)]
    return {
        "galaxy_columns": {n: (headings[n], _order(galaxies[n][listed].tolist())) for n in table},
        "galaxies": list(zip(ids[listed], is_member, numbers, strict=True)),
        "pointed": {
            "rows": unlisted.tolist(),
            "ids": ids[unlisted].astype(str).tolist(),
            "columns": [
                [headings[name], " ".join(texts).replace(wording.UNKNOWN, "")]
                for name, texts in pointed.items()
            ],
        },
    }


def _decisions(result: Result, peaks: list[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """The key, the name and the options of each review command that fits the result."""
    choices = [("a", "Accept", "--accept"), ("r", "Reject", "--reject")]
    others = (peak["peak"] for peak in peaks if peak["peak"] != result["peak"])
    choices += [(str(peak), f"Peak {peak}", f"--peak {peak}") for peak in others]
    if number_of(result, "z_known") > 0:
        choices.append(("z", "Use z_known", f"--redshift {result['z_known']:.6g}"))
    if result["reviewed_at"]:
        choices.append(("u", "Undo", "--undo"))
    return choices
