"""The index and the sheets, from their templates."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from astroclust.catalog.database import CatalogPath
from astroclust.column_table import COLUMNS, MEMBERSHIPS, RESULTS
from astroclust.columns import Columns
from astroclust.exports.provenance import provenance
from astroclust.report import wording
from astroclust.report.contents import Contents, Result, number_of
from astroclust.report.drawing import Drawn
from astroclust.report.folder import INDEX
from astroclust.report.panels import LISTED_GALAXIES, Panel
from astroclust.report.scenes import Scene
from astroclust.science.spectroscopy import rest_frame_velocity

_ASSETS = ("report.css", "report.js")
_INDEX_COLUMNS = (
    *("ra", "dec", "z_best", "z_phot", "z_spec", "n_spec", "z_known", "richness", "sigma_v"),
    *("p_false", "center_offset_kpc"),
)
_KEY_NUMBERS = (
    *("z_phot", "z_spec", "z_known", "richness", "sigma_v", "p_false", "n_members"),
    *("center_offset_kpc", "lx_erg_s", "m500_lx_msun"),
)
_NEARBY_KEY_NUMBERS = (
    *("n_members", "cz", "sigma_v", "r200_kpc", "m200_msun"),
    *("center_ra", "center_dec"),
)
_GALAXY_COLUMNS = (
    *("ra", "dec", "separation_arcmin", "mag", "probability", "center_probability", "z_phot"),
    *("z_spec", "velocity", "cz", "subcluster"),
)
_HEADINGS = {
    "ra": "RA",
    "dec": "Dec",
    "center_ra": "centre RA",
    "center_dec": "centre Dec",
    "center_offset_kpc": "offset, kpc",
    "separation_arcmin": "arcmin",
    "center_probability": "p central",
    "n_members": "members",
    "sigma_v": "sigma_v, km/s",
    "velocity": "v, km/s",
    "cz": "cz, km/s",
    "r200_kpc": "R200, kpc",
    "lx_erg_s": "L_X, erg/s",
    "m500_lx_msun": "M500, M\N{SUN}",
    "m200_msun": "M200, M\N{SUN}",
}
_MOST_NEARBY_MEMBERS = 5000


@dataclass(frozen=True, kw_only=True)
class Pages:
    folder: Path
    contents: Contents
    #: The results that get a sheet, in the order of the index.
    listed: Sequence[Result]
    figures: Sequence[Drawn]
    db: CatalogPath

    @cached_property
    def _templates(self) -> jinja2.Environment:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("astroclust.report"),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters.update(shown=wording.shown, cell=wording.cell, sheet=wording.sheet_name)
        templates.filters["heading"] = lambda column: _HEADINGS.get(column, column)
        templates.globals.update(
            report_id=hashlib.sha256(repr((self.contents.run, self.listed)).encode()).hexdigest(),
            meanings=RESULTS,
            galaxy_meanings=COLUMNS | MEMBERSHIPS,
            contents=self.contents,
            run=self.contents.run,
            listed=self.listed,
            figures=self.figures,
            key_numbers=self._key_numbers,
        )
        return templates

    @cached_property
    def _places(self) -> dict[str, int]:
        return {result["candidate"]: place for place, result in enumerate(self.listed)}

    def _key_numbers(self, result: Result) -> list[str]:
        names = _NEARBY_KEY_NUMBERS if self.contents.is_nearby else _KEY_NUMBERS
        set_by_eye = ["z_best"] if result["z_best_origin"] == "review" else []
        return set_by_eye + [name for name in names if result[name] is not None]

    def _write(self, name: str, template: str, **values: Any) -> None:
        page = self._templates.get_template(template).render(values)
        (self.folder / name).write_text(page, "utf-8")

    def write_index(self) -> None:
        for name in _ASSETS:
            asset = files("astroclust.report") / "templates" / name
            (self.folder / "assets" / name).write_bytes(asset.read_bytes())
        columns = [n for n in _INDEX_COLUMNS if any(r[n] is not None for r in self.listed)]
        self._write(
            INDEX,
            "index.html",
            root="",
            columns=columns,
            details=self._nearby_details(),
            provenance=provenance(self.contents.run.id, db=self.db),
        )

    def _nearby_details(self) -> dict[str, Any]:
        return _details(self.listed[0]) if self.contents.is_nearby and self.listed else {}

    def write_sheet(self, scene: Scene, panels: dict[str, Panel], own: dict[str, Any]) -> None:
        galaxies = {name: values[:LISTED_GALAXIES] for name, values in scene.members.items()}
        galaxies["velocity"] = rest_frame_velocity(galaxies["z_spec"], scene["z_spec"])
        self._write_sheet(
            scene.result,
            galaxies,
            n_galaxies=len(scene.members["ra"]),
            half_width_arcmin=scene.half_width_arcmin,
            panels=panels,
            peaks=scene.peaks,
            own=own,
        )

    def write_nearby_sheet(self, result: Result, galaxies: Columns) -> None:
        rows = np.flatnonzero(galaxies["is_member"])
        self._write_sheet(
            result,
            {k: v[rows[:_MOST_NEARBY_MEMBERS]] for k, v in galaxies.items() if k != "z_spec"},
            n_galaxies=len(rows),
            half_width_arcmin=30.0,
            panels={},
            peaks=[],
            own={},
        )

    def _write_sheet(
        self, result: Result, galaxies: Columns, *, half_width_arcmin: float, **values: Any
    ) -> None:
        columns = [n for n in _GALAXY_COLUMNS if n in galaxies and np.isfinite(galaxies[n]).any()]
        cells = [wording.shown_all(galaxies[name], name) for name in columns]
        neighbour = self._places.get(result["shares_members_with"])
        self._write(
            f"sheets/{wording.sheet_name(result)}",
            "sheet.html",
            root="../",
            result=result,
            place=self._places[result["candidate"]],
            neighbour=None if neighbour is None else self.listed[neighbour],
            links=wording.links(result["ra"], result["dec"], half_width_arcmin),
            decisions=_decisions(result, values["peaks"]),
            frame=wording.review_frame(result["candidate"], self.contents.run.id, self.db),
            galaxy_columns=columns,
            galaxies=list(zip(galaxies["galaxy"], galaxies["is_member"], *cells, strict=True)),
            details=_details(result),
            **values,
        )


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


def _details(result: Result) -> dict[str, Any]:
    details = json.loads(result["details"] or "{}")
    return {name: value for name, value in details.items() if name != "envelope"}
