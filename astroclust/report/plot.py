"""A small plot, as marks in data coordinates, and those as SVG. `drawing.py` uses Matplotlib."""

import base64
import io
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from markupsafe import Markup, escape
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from PIL.Image import Image

Shape = Literal["dot", "box", "cross", "diamond", "x", "tick", "up", "down"]
#: The sizes of the panels, in SVG units.
WIDE, TALL, SQUARE = 740, 430, 1040

_TICKS = MaxNLocator(7, steps=[1, 2, 5, 10])
#: Paths relative to the point. A dot is as wide as its style's stroke.
_SHAPES = {
    "dot": "h0",
    "box": "m-14-14h28v28h-28z",
    "cross": "m-30 0h20m20 0h20m-30-30v20m0 20v20",
    "diamond": "m0-25l25 25-25 25-25-25z",
    "x": "m-7-7l14 14m0-14l-14 14",
    "tick": "v-22",
    "up": "l9 16h-18z",
    "down": "l9-16h-18z",
}
_JPEG_QUALITY = 82


@dataclass(frozen=True)
class Axis:
    label: str
    start: float
    end: float
    #: In SVG units, which are about half a pixel.
    length: int

    def place(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values, float) - self.start) / (self.end - self.start) * self.length

    def holds(self, values: ArrayLike) -> np.ndarray:
        place = self.place(values)
        return (place >= 0) & (place <= self.length)

    def ticks(self) -> list[tuple[int, str]]:
        low, high = sorted((self.start, self.end))
        values = np.round(_TICKS.tick_values(low, high), 8) + 0.0
        return [
            (round(float(self.place(value))), f"{value:g}".replace("-", "\N{MINUS SIGN}"))
            for value in values
            if low <= value <= high
        ]


@dataclass(frozen=True)
class Mark:
    kind: Literal["symbols", "circles", "line", "area", "label"]
    #: CSS classes. The first names the layer.
    style: str
    x: np.ndarray
    y: np.ndarray
    shape: Shape = "dot"
    #: Of circles, in SVG units.
    radius: np.ndarray | None = None
    #: The row of each point among the sheet's galaxies, or -1.
    rows: np.ndarray | None = None
    text: str = ""

    @property
    def layer(self) -> str:
        return self.style.split()[0]


@dataclass
class Plot:
    """Marks leave out what is unknown. One with a `key` enters the legend."""

    title: str
    x: Axis
    y: Axis
    #: Whether this is a map of the sky, which zooms and whose layers toggle.
    is_map: bool = False
    #: It fills the frame, under the marks.
    picture: Image | None = None
    note: str = ""
    marks: list[Mark] = field(default_factory=list)
    #: The meaning of each layer.
    legend: dict[str, str] = field(default_factory=dict)
    #: The layers that are switched off at first.
    hidden: set[str] = field(default_factory=set)

    def holds(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        return self.x.holds(x) & self.y.holds(y)

    def _add(self, mark: Mark, key: str | None) -> None:
        if np.isfinite(mark.x + mark.y).any():
            self.marks.append(mark)
            if key:
                self.legend[mark.layer] = key

    def _inside(self, **columns: ArrayLike | None) -> dict[str, Any]:
        given = {name: values for name, values in columns.items() if values is not None}
        whole = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
        inside = self.holds(whole["x"], whole["y"])
        return {name: values[inside] for name, values in whole.items()}

    def symbols(
        self,
        style: str,
        x: ArrayLike,
        y: ArrayLike,
        shape: Shape = "dot",
        *,
        rows: ArrayLike | None = None,
        key: str | None = None,
    ) -> None:
        self._add(Mark("symbols", style, shape=shape, **self._inside(x=x, y=y, rows=rows)), key)

    def circles(
        self,
        style: str,
        x: ArrayLike,
        y: ArrayLike,
        radius: ArrayLike,
        *,
        rows: ArrayLike,
        key: str,
    ) -> None:
        self._add(Mark("circles", style, **self._inside(x=x, y=y, radius=radius, rows=rows)), key)

    def line(self, style: str, x: ArrayLike, y: ArrayLike, *, key: str | None = None) -> None:
        """NaN breaks the line."""
        self._add(Mark("line", style, *_floats(x, y)), key)

    def ring(self, style: str, radius: float, *, key: str) -> None:
        around = np.linspace(0, 2 * np.pi, 73)
        self.line(style, radius * np.cos(around), radius * np.sin(around), key=key)

    def area(self, style: str, x: ArrayLike, y: ArrayLike, *, key: str | None = None) -> None:
        """Outlines with NaN between them. One that runs the other way round is a hole."""
        self._add(Mark("area", style, *_floats(x, y)), key)

    def band(
        self, style: str, x: ArrayLike, low: ArrayLike, high: ArrayLike, *, key: str | None = None
    ) -> None:
        x, low, high = np.broadcast_arrays(x, low, high)
        self.area(style, np.r_[x, x[::-1]], np.r_[low, high[::-1]], key=key)

    def bars(self, style: str, edges: np.ndarray, counts: np.ndarray, *, key: str) -> None:
        if counts.any():
            self.band(style, np.repeat(edges, 2)[1:-1], 0, np.repeat(counts, 2), key=key)

    def upright(self, style: str, x: float, *, key: str | None = None) -> None:
        if self.x.holds(x):
            self.line(style, x, [self.y.start, self.y.end], key=key)

    def label(self, style: str, x: ArrayLike, y: ArrayLike, text: str) -> None:
        self._add(Mark("label", style, text=text, **self._inside(x=x, y=y)), None)


@dataclass(frozen=True)
class Panel:
    title: str
    #: Alternatives, of which the one at `first` is shown at first.
    plots: tuple[Plot, ...] = ()
    note: str = ""
    first: int = 0


def _floats(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    across, up = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    return across, up


def pieces(mark: Mark) -> list[np.ndarray]:
    """The unbroken stretches of a line or an area, each of shape (n, 2)."""
    points = np.column_stack([mark.x, mark.y])
    known = np.isfinite(points).all(axis=1)
    starts = np.cumsum(known)[~known]
    return [piece for piece in np.split(points[known], starts) if len(piece)]


def span(values: ArrayLike, least: float) -> tuple[float, float]:
    """Limits with a margin round the finite values, at least `least` apart."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, least)
    half = max(0.56 * (high - low), least / 2)
    return float((low + high) / 2 - half), float((low + high) / 2 + half)


def element(mark: Mark, plot: Plot) -> Markup:
    """The element that draws a mark."""
    # A map zooms, so it needs a decimal.
    point = "%.1f %.1f" if plot.is_map else "%.0f %.0f"

    def placed(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.column_stack([plot.x.place(x), plot.y.length - plot.y.place(y)])

    points = placed(mark.x, mark.y)
    attributes = f'class="{escape(mark.style)}"' + (" hidden" if mark.layer in plot.hidden else "")
    if mark.kind == "label":
        [(x, y)] = points
        text = escape(mark.text)
        return Markup(f'<text {attributes} x="{x:.0f}" y="{y - 18:.0f}">{text}</text>')
    if mark.kind == "circles":
        circles = np.column_stack([points, np.asarray(mark.radius), np.asarray(mark.rows)])
        circle = '<circle cx="%.1f" cy="%.1f" r="%.0f" data-row="%d"/>'
        return Markup(f"<g {attributes}>{_repeat(circle, circles)}</g>")
    if mark.kind == "symbols":
        path = _repeat(f"M{point}{_SHAPES[mark.shape]}", points)
        if mark.rows is not None:
            attributes += f' data-rows="{_repeat("%d ", mark.rows).strip()}"'
    else:
        path = "".join("M" + _repeat(f"{point} ", placed(*piece.T)) for piece in pieces(mark))
    return Markup(f'<path {attributes} d="{path}"/>')


def _repeat(pattern: str, rows: np.ndarray) -> str:
    return pattern * len(rows) % tuple(rows.ravel().tolist())


def data_uri(picture: Image) -> Markup:
    """The picture as a part of the page, which then needs no request for it."""
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}")
