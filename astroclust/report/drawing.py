"""Drawing with Matplotlib: the look that figures share, a sheet's plots, and saving."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter

from astroclust.report.plot import Mark, Plot, pieces

RED = "#c8372d"
BLUE = "#1f63b5"
GREEN = "#0b7f62"
ORANGE = "#d98a00"
GREY = "#aab1ba"
INK = "#1c232c"
_VIOLET = "#8a3fc0"
#: The colours of a main body, of subclusters, and last of the other members.
GROUPS = (RED, BLUE, GREEN, ORANGE, _VIOLET, "#6b4a2f")
#: Shapes as well as colours tell the statuses apart, for print and for colour-blind readers.
STATUS_STYLES: dict[str, dict[str, Any]] = {
    "confirmed": {"color": GREEN, "marker": "o"},
    "unconfirmed": {"color": ORANGE, "marker": "^"},
    "unjudged": {"color": BLUE, "marker": "o"},
    "rejected": {"color": RED, "marker": "x"},
    "no_data": {"color": INK, "marker": "+"},
}
_STYLE = {
    "figure.constrained_layout.use": True,
    "figure.figsize": (8, 3.9),
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.2,
    "axes.formatter.useoffset": False,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
#: More points make a PDF slow to open, so they are drawn as pixels.
_MOST_VECTOR_POINTS = 3000
_UNDATED = {"CreationDate": None}
#: For each class of `templates/report.css`: its colour, and any unusual size or width in points.
_STYLES: dict[str, dict[str, Any]] = {
    "field": {"color": GREY},
    **{f"size{n}": {"size": size} for n, size in enumerate((1.8, 2.7, 4.2, 6.0, 8.7))},
    **{f"group{n}": {"color": color, "size": 3.3} for n, color in enumerate(GROUPS, 1)},
    "outside": {"width": 0.7},
    "member": {"color": RED, "size": 3.0},
    "maybe": {"color": "#e08379", "hollow": True, "width": 0.7},
    "stray": {"color": RED},
    "spectrum": {"color": GREEN, "width": 0.8},
    "rug": {"color": GREEN},
    "aperture": {"color": "#5d6774", "dashes": "--", "width": 0.7},
    **{name: {"color": _VIOLET} for name in ("error", "disputed", "disputed-name")},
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
    "part-name": {"color": INK},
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
    "x": ("x", 4.0, False),
    "tick": (2, 7.0, False),
    "up": ("^", 6.0, False),
    "down": ("v", 6.0, False),
}
_POINTS_PER_SVG_UNIT = 0.3


class NothingToDrawError(Exception):
    """Says what a figure lacks."""


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    #: Draws on the figure, and gives the caption.
    draw: Callable[[Figure], str]


@dataclass(frozen=True)
class Drawn:
    name: str
    title: str
    #: The caption, or why there is no figure.
    text: str
    #: The figure as PNG and PDF, by the files' names.
    files: dict[str, bytes]


def need(condition: Any, otherwise: str) -> None:
    if not condition:
        raise NothingToDrawError(otherwise)


class _NotebookFigure(Figure):
    """A notebook shows it as a picture, also where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def as_figure(draw: Callable[[Figure], str], inches: tuple[float, float] | None = None) -> Figure:
    """A figure in the report's look, with its caption as its label."""
    with matplotlib.style.context(_STYLE, after_reset=True):
        figure = _NotebookFigure(figsize=inches)
        figure.set_label(draw(figure))
    return figure


def draw_all(drawings: Iterable[Drawing]) -> list[Drawn]:
    drawn = []
    with matplotlib.style.context(_STYLE, after_reset=True):
        for drawing in drawings:
            try:
                figure = as_figure(drawing.draw)
            except NothingToDrawError as lack:
                drawn.append(Drawn(drawing.name, drawing.title, str(lack), {}))
                continue
            figure.savefig(png := io.BytesIO(), format="png", dpi=150)
            # The layout stands; working it out again would take as long as the drawing.
            figure.set_layout_engine("none")
            figure.savefig(pdf := io.BytesIO(), format="pdf", dpi=300, metadata=_UNDATED)
            files = {f"{drawing.name}.png": png.getvalue(), f"{drawing.name}.pdf": pdf.getvalue()}
            drawn.append(Drawn(drawing.name, drawing.title, str(figure.get_label()), files))
    return drawn


def points(axes: Any, *coordinates: np.ndarray, **style: Any) -> None:
    """Unjoined markers, which are smaller, and pixels in the PDF, where there are many."""
    known = np.isfinite(coordinates).all(axis=0)
    if count := int(known.sum()):
        size = float(np.clip(60 / np.sqrt(count), 1.2, 4.5))
        filled = style.get("marker", "o") in "o^s" and "markerfacecolor" not in style
        usual = {"marker": "o", "markersize": size, "markeredgewidth": 0 if filled else 0.9}
        axes.plot(
            *np.array(coordinates)[:, known],
            linestyle="",
            rasterized=count > _MOST_VECTOR_POINTS,
            **usual | style,
        )


def legend(figure: Figure, *axes: Any) -> None:
    """One legend above the plots, where it hides no data."""
    entries = {
        label: handle
        for each in axes
        for handle, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = 4 if figure.get_figwidth() > 6 else 3
        made = figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
        for handle in made.legend_handles:
            if isinstance(handle, Line2D):
                handle.set_markersize(5)
            elif isinstance(handle, PathCollection):
                handle.set_sizes([30])


def seam_of(ra: np.ndarray) -> float:
    """The RA in the middle of the widest empty stretch, where a plot can be cut."""
    ordered = np.sort(ra)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    return float(ordered[gaps.argmax()] + gaps.max() / 2) % 360 if gaps.max() > 20 else 0.0


def unwrapped(ra: np.ndarray | float, seam: float) -> np.ndarray:
    return seam + np.mod(ra - seam, 360)


def label_sky(axes: Any) -> None:
    """Label axes of unwrapped RA and Dec, with east to the left."""
    axes.set(xlabel="RA (deg)", ylabel="Dec (deg)")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ra, _: f"{round(ra, 6) % 360:.7g}"))
    axes.invert_xaxis()


def keep_shapes(axes: Any, dec: np.ndarray) -> None:
    """Make a degree as long in RA as in Dec, unless the plot is a long strip or near a pole.

    The figure takes the shape of the sky, and is not left half empty.
    """
    squeeze = np.cos(np.radians(np.median(dec)))
    width, height = axes.dataLim.width * squeeze, axes.dataLim.height
    if not (squeeze > 0.1 and 0 < width <= 6 * height < 6 * 60):
        return
    shape = np.clip(width / height, 0.85, 3)
    across = min(4.6 * shape, 7.3)
    axes.figure.set_size_inches(across + 0.7, across / shape + 0.9)
    axes.set_aspect(1 / squeeze, adjustable="datalim")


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
        above |= {"weight": "bold", "parse_math": False}
        return axes.annotate(mark.text, (mark.x[0], mark.y[0]), color=color, **above)
    marker, size, hollow = _SHAPES[mark.shape]
    sizes = (
        style.get("size", size) if mark.radius is None else 2 * _POINTS_PER_SVG_UNIT * mark.radius
    )
    look: dict[str, Any] = {"color": color, "linewidths": 0 if marker in ("o", "^", "v") else width}
    if hollow or style.get("hollow"):
        look = {"facecolors": "none", "edgecolors": color, "linewidths": width}
    return axes.scatter(mark.x, mark.y, np.square(sizes), marker=marker, zorder=2, **look)
