"""The plots of a sheet, drawn by Matplotlib. Their look follows `templates/report.css`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from astroclust.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, RED
from astroclust.report.plot import Mark, Plot, pieces

_VIOLET = "#8a3fc0"
_GROUPS = (RED, BLUE, GREEN, ORANGE, _VIOLET, "#6b4a2f")
#: For each CSS class: its colour, and where it is not the usual, its size or width in points.
_STYLES: dict[str, dict[str, Any]] = {
    "field": {"color": GREY},
    **{f"size{n}": {"size": size} for n, size in enumerate((1.8, 2.7, 4.2, 6.0, 8.7))},
    **{f"group{n}": {"color": color, "size": 3.3} for n, color in enumerate(_GROUPS, 1)},
    "member": {"color": RED, "size": 3.0},
    "maybe": {"color": "#e08379", "hollow": True, "width": 0.7},
    "stray": {"color": RED},
    "spectrum": {"color": GREEN, "width": 0.8},
    "rug": {"color": GREEN},
    "aperture": {"color": "#5d6774", "dashes": "--", "width": 0.7},
    "error": {"color": _VIOLET},
    "position": {"color": INK, "width": 1.3},
    "center": {"color": BLUE, "width": 1.3},
    "xray": {"color": "#d0359c", "width": 0.8},
    "sz": {"color": ORANGE, "width": 0.8},
    "mask": {"color": "#8892a059"},
    "model": {"color": BLUE},
    "model-band": {"color": f"{BLUE}22"},
    "guide": {"color": "#5d6774", "dashes": ":"},
    "known": {"color": _VIOLET, "dashes": "--"},
    "adopted": {"color": BLUE, "width": 0.7},
    "curve": {"color": INK, "width": 1.3},
    "peak": {"color": RED},
    "peak-name": {"color": RED},
    "shallow": {"color": "#e9ecf0"},
    "bars": {"color": "#ccd1d8"},
    "member-bars": {"color": RED},
}
#: Over an image, marks are lighter and leave the galaxies in sight.
_OVER_AN_IMAGE: dict[str, dict[str, Any]] = {
    "member": {"color": "#ff6b5e", "hollow": True},
    "spectrum": {"color": "#45e0a8"},
    "aperture": {"color": GREY},
    "position": {"color": "#d5dae1"},
    "center": {"color": "#6db8ff"},
    "xray": {"color": "#ff7ad1"},
}
#: Matplotlib's marker, its size in points, and whether it is hollow.
_SHAPES: dict[str, tuple[Any, float, bool]] = {
    "dot": ("o", 5.0, False),
    "box": ("s", 8.5, True),
    "cross": ("+", 16.0, False),
    "diamond": ("D", 11.0, True),
    "tick": (2, 7.0, False),
    "up": ("^", 6.0, False),
    "down": ("v", 6.0, False),
}
_POINTS_PER_SVG_UNIT = 0.3


def draw_plot(plot: Plot, axes: Axes) -> None:
    """Each artist's `gid` is its layer, and one of each layer has the legend's label."""
    x, y, labels = plot.x, plot.y, dict(plot.legend)
    if plot.picture:
        axes.imshow(np.asarray(plot.picture), extent=(x.start, x.end, y.start, y.end), gid="image")
    for mark in plot.marks:
        if mark.layer in plot.hidden:
            continue
        style = {"width": 1.0, "dashes": "-"}
        for name in mark.style.split():
            style |= _STYLES.get(name, {}) | (_OVER_AN_IMAGE.get(name, {}) if plot.picture else {})
        _draw_mark(axes, mark, style).set(gid=mark.layer, label=labels.pop(mark.layer, "_"))
    axes.set(xlim=(x.start, x.end), ylim=(y.start, y.end), xlabel=x.label, ylabel=y.label)
    if plot.is_map:
        axes.set_aspect("equal")


def _draw_mark(axes: Axes, mark: Mark, style: dict[str, Any]) -> Any:
    color, width = style["color"], style["width"]
    if mark.kind == "line":
        return axes.plot(mark.x, mark.y, style["dashes"], color=color, linewidth=width)[0]
    if mark.kind == "area":
        path = Path.make_compound_path(*map(Path, pieces(mark)))
        return axes.add_artist(PathPatch(path, facecolor=color, linewidth=0))
    if mark.kind == "label":
        above: dict[str, Any] = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
        return axes.annotate(mark.text, (mark.x[0], mark.y[0]), color=color, weight="bold", **above)
    marker, size, hollow = _SHAPES[mark.shape]
    sizes = (
        style.get("size", size) if mark.radius is None else 2 * _POINTS_PER_SVG_UNIT * mark.radius
    )
    look: dict[str, Any] = {"color": color, "linewidths": 0 if marker in ("o", "^", "v") else width}
    if hollow or style.get("hollow"):
        look = {"facecolors": "none", "edgecolors": color, "linewidths": width}
    return axes.scatter(mark.x, mark.y, np.square(sizes), marker=marker, zorder=2, **look)
