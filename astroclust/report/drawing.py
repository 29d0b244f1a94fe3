"""What the run-level figures share: their look, and being saved."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

RED = "#c8372d"
BLUE = "#1f63b5"
GREEN = "#0b7f62"
ORANGE = "#d98a00"
GREY = "#aab1ba"
INK = "#1c232c"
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
# Our own choice: more points make a PDF slow to open, so they are drawn as pixels.
_MOST_VECTOR_POINTS = 3000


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
    exists: bool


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


def save_all(drawings: Iterable[Drawing], folder: Path) -> list[Drawn]:
    """Write each figure that can be drawn, as PNG and PDF."""
    drawn = []
    with matplotlib.style.context(_STYLE, after_reset=True):
        for drawing in drawings:
            try:
                figure = as_figure(drawing.draw)
            except NothingToDrawError as lack:
                drawn.append(Drawn(drawing.name, drawing.title, str(lack), exists=False))
                continue
            figure.savefig(folder / f"{drawing.name}.png", dpi=150)
            # The layout stands; working it out again would take as long as the drawing.
            figure.set_layout_engine("none")
            figure.savefig(folder / f"{drawing.name}.pdf", dpi=300, metadata={"CreationDate": None})
            drawn.append(Drawn(drawing.name, drawing.title, str(figure.get_label()), exists=True))
    return drawn


def points(axes: Any, *coordinates: np.ndarray, **style: Any) -> None:
    """Unjoined markers, which are smaller, and pixels in the PDF, where there are many."""
    count = int(np.isfinite(coordinates).all(axis=0).sum())
    if count:
        size = float(np.clip(60 / np.sqrt(count), 1.2, 4.5))
        filled = style.get("marker", "o") in "o^s" and "markerfacecolor" not in style
        usual = {"marker": "o", "markersize": size, "markeredgewidth": 0 if filled else 0.9}
        axes.plot(
            *coordinates, linestyle="", rasterized=count > _MOST_VECTOR_POINTS, **usual | style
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


def keep_shapes(axes: Any, dec: np.ndarray, *, adjustable: str = "datalim") -> None:
    """Make a degree as long in RA as in Dec, unless the plot is a long strip or near a pole.

    With `adjustable` as "box", the figure takes the shape of the sky, and is not left half empty.
    """
    squeeze = np.cos(np.radians(np.median(dec)))
    width, height = axes.dataLim.width * squeeze, axes.dataLim.height
    if not (squeeze > 0.1 and 0 < width <= 6 * height < 6 * 60):
        return
    if adjustable == "box":
        shape = np.clip(width / height, 0.85, 3)
        across = min(4.6 * shape, 7.3)
        axes.figure.set_size_inches(across + 0.7, across / shape + 0.9)
    axes.set_aspect(1 / squeeze, adjustable="datalim")
