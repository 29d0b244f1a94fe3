"""The plots on the sheet of a cluster that was fitted from velocities."""

import json

import numpy as np

from astroclust.columns import Columns
from astroclust.report.backdrop import Backdrop
from astroclust.report.contents import Result, number_of
from astroclust.report.plot import TALL, WIDE, Axis, Panel, Plot, span
from astroclust.report.sky_panel import sky_plot
from astroclust.sky import geometry

# These are our own choices for display, and change no result.
_HALF_WINDOW_KM_S = 3500.0
_MOST_OTHERS = 3000
_SUBCLUSTER_STYLES = 6
_LARGEST_HALF_WIDTH_ARCMIN = 3000.0
#: A wider map is labelled in degrees.
_WIDEST_IN_ARCMIN = 120.0


def half_width_arcmin(galaxies: Columns) -> float:
    """The reach of the plots, which holds the members."""
    radii = galaxies["separation_arcmin"]
    reach = radii[galaxies["is_member"] > 0].max(initial=0) or radii.max(initial=0)
    return float(np.clip(1.15 * reach, 2.0, _LARGEST_HALF_WIDTH_ARCMIN))


def nearby_panels(
    result: Result, galaxies: Columns, center: tuple[float, float], backdrop: Backdrop
) -> dict[str, Panel]:
    """`galaxies` are all that the fit saw, with `separation_arcmin` from `center`."""
    if not len(galaxies["ra"]):
        return {}
    half, cz, is_member = half_width_arcmin(galaxies), galaxies["cz"], galaxies["is_member"] > 0
    scale, unit = (1 / 60, "degrees") if half > _WIDEST_IN_ARCMIN else (1.0, "arcmin")
    radius, mean = scale * galaxies["separation_arcmin"], number_of(result, "cz")
    window = span(np.r_[cz[is_member], mean], 2 * _HALF_WINDOW_KM_S)
    if not is_member.any():
        window = span(cz, 2 * _HALF_WINDOW_KM_S)
    speeds = Axis("cz, km/s", *window, TALL)
    others = np.flatnonzero(~is_member & speeds.holds(cz) & (radius < np.sqrt(2) * half * scale))
    note = "The other galaxies are those in the velocity range of the phase-space panel."
    if len(others) > _MOST_OTHERS:
        others = others[np.argsort(radius[others])[:_MOST_OTHERS]]
        note += f" The {_MOST_OTHERS:,} nearest the centre are drawn."

    sky = sky_plot(half * scale, unit)
    backdrop.draw(sky)
    east, north = geometry.to_plane(galaxies["ra"], galaxies["dec"], *center)
    _draw(sky, galaxies, scale * east, scale * north, others)
    start = geometry.to_plane(result["ra"], result["dec"], *center)
    sky.symbols("position", scale * start[0], scale * start[1], "cross", key="start of the fit")
    if result["center_ra"] is not None:
        sky.symbols("center", 0, 0, "diamond", key="centre")

    phase = Plot("Phase space", Axis(f"{unit} from the centre", 0, half * scale, WIDE), speeds)
    _draw(phase, galaxies, radius, cz, others)
    phase.line("adopted", [0, half * scale], mean, key="mean cz")
    if envelope := json.loads(result["details"] or "{}").get("envelope"):
        along = scale * np.array(envelope["separation_arcmin"], float)
        for edge in ("cz_low", "cz_high"):
            phase.line("curve", along, np.array(envelope[edge], float), key="envelope")
    return {
        "sky": Panel("Sky", (sky,), " ".join([*backdrop.notes, note])),
        "phase_space": Panel(phase.title, (phase,)),
        "velocities": _histogram(cz[radius <= half * scale], cz[is_member], window),
    }


def _draw(plot: Plot, galaxies: Columns, x: np.ndarray, y: np.ndarray, others: np.ndarray) -> None:
    plot.symbols("field size1", x[others], y[others], rows=others, key="other")
    is_member, group = galaxies["is_member"] > 0, np.nan_to_num(galaxies["subcluster"]).astype(int)
    subclusters = np.unique(group[is_member & (group > 0)])
    if len(subclusters) < 2:
        subclusters = subclusters[:0]
    # The styles follow the same order as the colours of the run's figures.
    named = subclusters[: _SUBCLUSTER_STYLES - 1]
    parts = [(group == number, f"subcluster {number}") for number in named]
    parts.append((~np.isin(group, named), "other members" if len(named) else "member"))
    for index, (among, key) in enumerate(parts, 1):
        rows = np.flatnonzero(is_member & among)
        plot.symbols(f"group{index}", x[rows], y[rows], rows=rows, key=key)


def _histogram(cz: np.ndarray, member_cz: np.ndarray, window: tuple[float, float]) -> Panel:
    edges = np.linspace(*window, 41)
    everyone, members = (np.histogram(values, edges)[0] for values in (cz, member_cz))
    top = 1.1 * max(everyone.max(), 5)
    plot = Plot("Velocities", Axis("cz, km/s", *window, WIDE), Axis("galaxies", 0, top, TALL))
    plot.bars("bars", edges, everyone, key="all")
    plot.bars("member-bars", edges, members, key="members")
    return Panel(plot.title, (plot,))
