"""The marks of a plot as SVG, for `templates/parts.html`. A sheet's take a few milliseconds."""

import base64
import io
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup, escape

from astroclust.report.plot import Mark, Plot, pieces

if TYPE_CHECKING:
    from PIL.Image import Image

#: Paths relative to the point. A dot is as wide as its style's stroke.
_SHAPES = {
    "dot": "h0",
    "box": "m-14-14h28v28h-28z",
    "cross": "m-30 0h20m20 0h20m-30-30v20m0 20v20",
    "diamond": "m0-25l25 25-25 25-25-25z",
    "tick": "v-22",
    "up": "l9 16h-18z",
    "down": "l9-16h-18z",
}
_JPEG_QUALITY = 82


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


def data_uri(picture: "Image") -> Markup:
    """The picture as a part of the page, which then needs no request for it."""
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}")
