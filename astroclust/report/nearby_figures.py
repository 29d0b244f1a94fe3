"""The figures of a `virgo` run. The first three follow Selim et al. (2020)."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.columns import Columns
from astroclust.report import drawing, dynamics_figures
from astroclust.report.contents import Contents, Result, number_of
from astroclust.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, RED, Drawing, legend, points
from astroclust.sky import geometry

_SUBCLUSTER_COLORS = (RED, BLUE, GREEN, ORANGE, "#8a4fb8", "#6b4a2f")
_HALF_WINDOW_KM_S = 3500.0


@dataclass(frozen=True)
class _Cluster:
    result: Result
    #: Every galaxy of the run, with `x` for its unwrapped RA and `degrees` from the centre.
    galaxies: Columns
    is_member: np.ndarray
    center: tuple[float, float]
    seam: float
    #: The velocities that are worth drawing beside the members'.
    window_km_s: tuple[float, float]
    in_window: np.ndarray

    def draw(self, axes: Any, names: tuple[str, ...], others: np.ndarray) -> None:
        """Some of the other galaxies in grey, and the members by subcluster."""
        columns = np.array([self.galaxies[name] for name in names])
        points(axes, *columns[:, others & ~self.is_member], color=GREY, label="other galaxies")
        group = np.nan_to_num(self.galaxies["subcluster"], nan=-np.inf)
        groups = np.unique(group[self.is_member])
        for index, value in enumerate(np.r_[groups[np.isfinite(groups)], groups[np.isinf(groups)]]):
            name = f"subcluster {value:g}" if np.isfinite(value) else "other members"
            points(
                axes,
                *columns[:, self.is_member & (group == value)],
                color=_SUBCLUSTER_COLORS[index % len(_SUBCLUSTER_COLORS)],
                markersize=float(np.clip(60 / np.sqrt(self.is_member.sum()), 1.8, 4.5)),
                label=name if len(groups) > 1 else "members",
            )

    def mark_center(self, axes: Any) -> None:
        ra, dec = drawing.unwrapped(self.center[0], self.seam), self.center[1]
        axes.plot(ra, dec, "+", color=INK, markersize=12, markeredgewidth=1.5, label="centre")


def of_run(catalog: Database, contents: Contents) -> list[Drawing]:
    """The figures of a run on velocities: of its one cluster, or of its list."""
    if not contents.run.kind.is_one_cluster:
        return dynamics_figures.drawings(catalog, contents)
    [result] = contents.rows([0])
    galaxies = reporting.members_of(catalog, contents.run.id, result["number"])
    if not len(galaxies["cz"]):
        return []
    return drawings(result, galaxies, contents.run.provenance["start"]["cz_km_s"])


def drawings(result: Result, galaxies: Columns, start_km_s: float | None) -> list[Drawing]:
    prefix = "" if result["center_ra"] is None else "center_"
    center = result[f"{prefix}ra"], result[f"{prefix}dec"]
    seam, is_member, cz = drawing.seam_of(galaxies["ra"]), galaxies["is_member"] > 0, galaxies["cz"]
    galaxies = galaxies | {
        "x": drawing.unwrapped(galaxies["ra"], seam),
        "thousands": cz / 1000,
        "degrees": geometry.separation_arcmin(galaxies["ra"], galaxies["dec"], *center) / 60,
    }
    middle = result["cz"] if result["cz"] is not None else start_km_s or np.median(cz)
    half = max(_HALF_WINDOW_KM_S, 1.3 * np.abs(cz[is_member] - middle).max(initial=0))
    window = max(middle - half, min(cz.min(), middle) - 300), middle + half
    cluster = _Cluster(result, galaxies, is_member, center, seam, window, abs(cz - middle) <= half)
    figures = [
        ("members", "Members on the sky and in phase space", _members),
        ("sky", "All the galaxies", _everything),
        ("sky_3d", "Position and velocity", _three_dimensions),
        ("velocities", "Velocities", _velocities),
    ]
    return [Drawing(name, title, partial(draw, cluster)) for name, title, draw in figures]


def _everything(cluster: _Cluster, figure: Figure) -> str:
    axes, galaxies = figure.subplots(), cluster.galaxies
    cluster.draw(axes, ("x", "dec"), ~cluster.is_member)
    cluster.mark_center(axes)
    drawing.label_sky(axes)
    drawing.keep_shapes(axes, galaxies["dec"], adjustable="box")
    legend(figure, axes)
    return f"All {len(galaxies['ra']):,} galaxies that have a velocity, with the members."


def _members(cluster: _Cluster, figure: Figure) -> str:
    (sky, phase), galaxies = figure.subplots(1, 2), cluster.galaxies
    radii = galaxies["degrees"][cluster.is_member]
    reach = 1.3 * radii.max() if radii.any() else galaxies["degrees"].max() or 1.0
    near = cluster.in_window & (galaxies["degrees"] <= reach)
    cluster.draw(sky, ("x", "dec"), near)
    cluster.mark_center(sky)
    caption = f"The {len(radii):,} members, and the other galaxies near them in place and velocity."
    if len(radii):
        radius, around = np.percentile(radii, 90), np.linspace(0, 2 * np.pi, 181)
        ra, dec = geometry.from_plane(
            60 * radius * np.cos(around), 60 * radius * np.sin(around), *cluster.center
        )
        ra = np.unwrap(drawing.unwrapped(ra, cluster.seam), period=360)
        sky.plot(ra, dec, "--", color=INK, linewidth=0.8)
        caption += f" The dashed circle of {radius:.3g}° holds 90% of the members."
    drawing.label_sky(sky)
    drawing.keep_shapes(sky, np.array([cluster.center[1]]))

    cluster.draw(phase, ("degrees", "cz"), near)
    if envelope := json.loads(cluster.result["details"] or "{}").get("envelope"):
        degrees = np.array(envelope["separation_arcmin"], float) / 60
        for edge in ("cz_low", "cz_high"):
            phase.plot(degrees, np.array(envelope[edge], float), color=INK, label="envelope")
    phase.axhline(number_of(cluster.result, "cz"), color=INK, linewidth=0.6, linestyle=":")
    phase.set(xlabel="Distance from the centre (deg)", ylabel="cz (km/s)")
    phase.set(xlim=(0, reach), ylim=cluster.window_km_s)
    legend(figure, sky, phase)
    return caption


def _three_dimensions(cluster: _Cluster, figure: Figure) -> str:
    both = figure.subplots(1, 2, subplot_kw={"projection": "3d", "computed_zorder": False})
    for axes, others in zip(both, (~cluster.is_member, cluster.in_window), strict=True):
        cluster.draw(axes, ("x", "dec", "thousands"), others)
        drawing.label_sky(axes)
        axes.set_zlabel("cz (1,000 km/s)")
        axes.view_init(elev=18, azim=-62)
        axes.set_box_aspect((1, 1, 0.95), zoom=0.88)
        axes.locator_params(nbins=5)
    legend(figure, *both)
    return "Velocity stands in for depth. Left, all galaxies; right, those near the members in cz."


def _velocities(cluster: _Cluster, figure: Figure) -> str:
    axes, cz, degrees = figure.subplots(), cluster.galaxies["cz"], cluster.galaxies["degrees"]
    reach = degrees[cluster.is_member if cluster.is_member.any() else ...].max()
    edges = np.linspace(*cluster.window_km_s, 41).tolist()
    axes.hist(cz[degrees <= reach], edges, color=GREY, label=f"all within {reach:.3g}°")
    axes.hist(cz[cluster.is_member], edges, color=RED, label="members")
    axes.set(xlabel="cz (km/s)", ylabel="Number", xlim=cluster.window_km_s)
    legend(figure, axes)
    return "The members among all the galaxies that lie no further out than the last of them."
