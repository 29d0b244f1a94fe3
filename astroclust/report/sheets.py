"""What the sheet of one result shows."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.catalog.runs import Run
from astroclust.colors.model import ColorModel
from astroclust.columns import Columns, concatenate
from astroclust.engine.tiles import SurveyStore
from astroclust.report.backdrop import read_backdrop
from astroclust.report.contents import Result
from astroclust.report.nearby_panels import half_width_arcmin, nearby_panels
from astroclust.report.panels import panels
from astroclust.report.plot import Panel
from astroclust.report.rescanning import Scanner
from astroclust.report.scenes import LISTED_GALAXIES, Scene, scenes
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry

#: The longest table of a cluster that was fitted from velocities. Our choice.
_MOST_NEARBY_MEMBERS = 5000


@dataclass(frozen=True, kw_only=True)
class Sheet:
    result: Result
    #: The middle of the sky panel, and its reach.
    center: tuple[float, float]
    half_width_arcmin: float
    panels: dict[str, Panel]
    #: The plots' marks point into these. The first `n_listed` of `n_likely` are in the table.
    galaxies: Columns
    n_listed: int
    n_likely: int
    #: The band of `galaxies["mag"]`, where it is known.
    band: str = ""
    peaks: list[dict[str, Any]] = field(default_factory=list)
    #: The other columns of the candidate's file.
    own: dict[str, Any] = field(default_factory=dict)

    @property
    def details(self) -> dict[str, Any]:
        return details_of(self.result)

    def unlisted_rows(self) -> np.ndarray:
        """The rows of the galaxies that are drawn, but are not in the table."""
        plots = (plot for panel in self.panels.values() for plot in panel.plots)
        drawn = [mark.rows for plot in plots for mark in plot.marks if mark.rows is not None]
        rows = np.unique(np.concatenate([[-1], *drawn]))
        return rows[rows >= self.n_listed]


def details_of(result: Result) -> dict[str, Any]:
    """The method's own values, but for the envelope, which is drawn."""
    details = json.loads(result["details"] or "{}")
    return {name: value for name, value in details.items() if name != "envelope"}


def sheets(
    catalog: Database,
    store: SurveyStore,
    run: Run,
    results: Sequence[Result],
    model: ColorModel | None,
    scanner: Scanner | None = None,
) -> Iterator[Sheet]:
    """A sheet for each result, in any order."""
    if run.kind.uses_velocities:
        for result in results:
            yield _nearby_sheet(catalog, run, result)
        return
    curves = scanner.curves(results) if scanner else {}
    for stored in scenes(catalog, store, run, results, model):
        scene = replace(stored, curve=stored.curve or curves.get(stored.result["number"]))
        name, n_likely = scene.result["candidate"], len(scene.members["ra"])
        yield Sheet(
            result=scene.result,
            center=(scene["ra"], scene["dec"]),
            half_width_arcmin=scene.half_width_arcmin,
            panels=panels(scene, model),
            galaxies=_galaxies_of(scene),
            n_listed=min(n_likely, LISTED_GALAXIES),
            n_likely=n_likely,
            band=scene.magnitude_band,
            peaks=scene.peaks,
            own=reporting.own_columns(catalog, name) if run.kind.lists_candidates else {},
        )


def _galaxies_of(scene: Scene) -> Columns:
    """In the order of `Scene.pointing_rows`, with the magnitude that the plots use."""
    seen, spectra = scene.galaxies, scene.spectra
    z_spec = np.full(len(seen["ra"]) + 1, np.nan)
    z_spec[spectra["row"]] = spectra["z_spec"]
    others: Columns = {name: seen[name] for name in ("ra", "dec", "z_phot") if name in seen}
    others |= {"galaxy": seen["id"], "mag": scene.magnitude, "z_spec": z_spec[:-1]}
    galaxies = concatenate([scene.members | {"mag": scene.of_members(scene.magnitude)}, others])
    galaxies["velocity"] = rest_frame_velocity(galaxies["z_spec"], scene["z_spec"])
    return galaxies


def _nearby_sheet(catalog: Database, run: Run, result: Result) -> Sheet:
    prefix = "" if result["center_ra"] is None else "center_"
    center = result[f"{prefix}ra"], result[f"{prefix}dec"]
    galaxies = reporting.members_of(catalog, run.id, result["number"])
    del galaxies["z_spec"]
    galaxies["separation_arcmin"] = geometry.separation_arcmin(
        galaxies["ra"], galaxies["dec"], *center
    )
    n_members, half = int(np.sum(galaxies["is_member"] > 0)), half_width_arcmin(galaxies)
    backdrop = read_backdrop(catalog, None, result["candidate"], center, half)
    return Sheet(
        result=result,
        center=center,
        half_width_arcmin=half,
        panels=nearby_panels(result, galaxies, center, backdrop),
        galaxies=galaxies,
        n_listed=min(n_members, _MOST_NEARBY_MEMBERS),
        n_likely=n_members,
    )
