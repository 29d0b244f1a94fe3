"""What the sheet of one result shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.catalog.database import CatalogPath
from astroclust.catalog.runs import Run, find_run
from astroclust.catalog.surveys import all_surveys
from astroclust.colors.model import ColorModel
from astroclust.columns import Columns, concatenate
from astroclust.engine.tiles import SurveyStore
from astroclust.report.backdrop import Backdrop, read_backdrop
from astroclust.report.contents import Result
from astroclust.report.panels import panels
from astroclust.report.plot import Panel
from astroclust.report.scenes import LISTED_GALAXIES, Scanner, Scene, scenes
from astroclust.report.velocities import System
from astroclust.science.spectroscopy import rest_frame_velocity

#: The longest table of a cluster that was fitted from velocities.
_MOST_NEARBY_MEMBERS = 5000


@dataclass(frozen=True, kw_only=True)
class Sheet:
    #: The run that measured the result.
    run: Run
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

    def unlisted_rows(self) -> np.ndarray:
        """The rows of the galaxies that are drawn, but are not in the table."""
        plots = (plot for panel in self.panels.values() for plot in panel.plots)
        drawn = [mark.rows for plot in plots for mark in plot.marks if mark.rows is not None]
        rows = np.unique(np.concatenate([[-1], *drawn]))
        return rows[rows >= self.n_listed]


def sheets(
    catalog: Database,
    db: CatalogPath,
    results: Sequence[Result],
    red_sequences: Mapping[int, ColorModel | None],
    scanner: Scanner | None = None,
) -> Iterator[Sheet]:
    """A sheet for each result, in any order. The red sequences go by the runs' numbers."""
    for run_id in sorted({result["run_id"] for result in results}):
        run, model = find_run(catalog, run_id), red_sequences.get(run_id)
        own = [result for result in results if result["run_id"] == run_id]
        if run.kind.uses_velocities:
            yield from (_velocity_sheet(catalog, run, result) for result in own)
            continue
        store = SurveyStore.of(db, all_surveys(catalog)[run.survey])
        curves = scanner.curves(own) if scanner else {}
        for scene in scenes(catalog, store, run, own, model):
            curve = scene.curve or curves.get(scene.result["number"])
            yield _photometric_sheet(catalog, run, replace(scene, curve=curve), model)


def _photometric_sheet(
    catalog: Database, run: Run, scene: Scene, model: ColorModel | None
) -> Sheet:
    n_likely, drawn = len(scene.members["ra"]), panels(scene, model)
    if scene.result.get("dynamics_run_id"):
        drawn = {"sky": drawn["sky"]} | _phase_space(catalog, scene.result) | drawn
    return Sheet(
        run=run,
        result=scene.result,
        center=(scene["ra"], scene["dec"]),
        half_width_arcmin=scene.half_width_arcmin,
        panels=drawn,
        galaxies=_galaxies_of(scene),
        n_listed=min(n_likely, LISTED_GALAXIES),
        n_likely=n_likely,
        band=scene.magnitude_band,
        peaks=scene.peaks,
        own=reporting.own_columns(catalog, scene.result["candidate_id"]),
    )


def _phase_space(catalog: Database, result: Result) -> dict[str, Panel]:
    """That of the `dynamics` run behind a row of `clusters`, whose galaxies the sheet lacks."""
    run, number = find_run(catalog, result["dynamics_run_id"]), result["dynamics_number"]
    measured = reporting.result_of(catalog, run.id, number)
    system = System(run, measured, reporting.members_of(catalog, run.id, number))
    if not (panel := system.panels(Backdrop()).get("phase_space")):
        return {}
    panel.plots[0].marks[:] = [replace(mark, rows=None) for mark in panel.plots[0].marks]
    return {"phase_space": replace(panel, title=f"Phase space, in run {run.id}")}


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


def _velocity_sheet(catalog: Database, run: Run, result: Result) -> Sheet:
    system = System(run, result, reporting.members_of(catalog, run.id, result["number"]))
    center, half, n_members = system.center, system.half_width_arcmin, int(system.is_member.sum())
    return Sheet(
        run=run,
        result=result,
        center=center,
        half_width_arcmin=half,
        panels=system.panels(read_backdrop(catalog, None, result["candidate"], center, half)),
        galaxies=system.galaxies,
        n_listed=min(n_members, _MOST_NEARBY_MEMBERS),
        n_likely=n_members,
    )
