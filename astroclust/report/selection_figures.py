"""The figures of p_real and of the selection function."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sqlite_utils import Database

from astroclust.catalog.runs import injection_set, read_null_summary
from astroclust.columns import Columns, take_rows
from astroclust.engine.completeness.search_tables import SearchSelection
from astroclust.engine.completeness.selection import read_selection
from astroclust.errors import AstroclustError
from astroclust.report.contents import Contents
from astroclust.report.drawing import GREEN, GREY, INK, Drawing, legend, need, points
from astroclust.science.columns import numbers

if TYPE_CHECKING:
    from astropy.table import Table

_PANELS = {
    "completeness": "Share confirmed",
    "z_bias": "Bias of Δz / (1 + z)",
    "ln_richness_bias": "Bias of ln richness",
    "recovered": "Share confirmed at the right z",
    "z_scatter": "Scatter of Δz / (1 + z)",
    "ln_richness_scatter": "Scatter of ln richness",
}


def drawings(catalog: Database, contents: Contents) -> list[Drawing]:
    run = contents.run
    if run.kind.null_sample is None:
        return []
    table = read_selection(catalog, run) if injection_set(catalog, run.id) else None
    if run.kind.is_blind:
        counts = None if table is None else SearchSelection.read(catalog, run).counts()
        first = Drawing("density", "Comoving density", partial(_density, counts))
    else:
        summary = read_null_summary(catalog, run) or {}
        first = Drawing("p_real", "Probability of being real", partial(_p_real, contents, summary))
    return [first, Drawing("completeness", "Selection function", partial(_completeness, table))]


def save_completeness(table: "Table", path: Path) -> None:
    figure = Figure(layout="constrained")
    _completeness(table, figure)
    try:
        # Journals refuse Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(path, dpi=150)
    except OSError as error:
        raise AstroclustError(f"{path} cannot be written: {error.strerror}.") from error


def _p_real(contents: Contents, summary: dict, figure: Figure) -> str:
    lack = summary.get("p_real_note") or "`astroclust confirm` gives p_real."
    need(summary.get("false_share") is not None, lack)
    p_real, (left, right) = contents["p_real"], figure.subplots(1, 2)
    points(left, contents["p_false"], p_real, color=INK)
    left.set(xscale="log", xlabel="p_false", ylabel="p_real", ylim=(-0.03, 1.03))
    ranked = -np.sort(-p_real[np.isfinite(p_real)])
    kept = np.arange(1, len(ranked) + 1)
    right.plot(kept, np.cumsum(ranked) / kept, color=GREEN, label="purity")
    share = np.cumsum(ranked) / max(ranked.sum(), 1e-9)
    right.plot(kept, share, color=INK, linestyle="--", label="share of the real clusters kept")
    right.set(xlabel="Candidates kept, by falling p_real", ylabel="Share", ylim=(-0.03, 1.03))
    legend(figure, right)
    return (
        f"The list holds about {ranked.sum():,.0f} real clusters with the right counterpart. Of "
        f"its candidates, {summary['false_share']:.1%} ± {summary['false_share_err']:.1%} are "
        "spurious or too faint for these galaxies."
    )


def _density(counts: Columns | None, figure: Figure) -> str:
    need(counts is not None, "`astroclust completeness` measures the volume that it needs.")
    assert counts is not None
    need(bool(np.any(counts["density"] > 0)), "No bin has both clusters and injections.")
    axes = figure.subplots()
    for least, color in zip(np.unique(counts["richness_min"]), (GREY, GREEN, INK), strict=True):
        own = take_rows(counts, (counts["richness_min"] == least) & (counts["density"] > 0))
        z = (own["z_min"] + own["z_max"]) / 2
        label = f"richness ≥ {least:g}"
        axes.errorbar(z, own["density"], own["density_err"], color=color, marker="o", label=label)
    axes.set(yscale="log", xlabel="Redshift", ylabel="Clusters per comoving Mpc³")
    legend(figure, axes)
    return (
        "The volume-limited sample, corrected for false detections, for missed clusters and for "
        "the errors of richness. The bars leave out cosmic variance."
    )


def _completeness(table: "Table | None", figure: Figure) -> str:
    need(table is not None, "`astroclust completeness` measures it.")
    assert table is not None
    figure.set_size_inches(10, 6)
    z, richness = numbers(table, "z_true"), numbers(table, "richness_true")
    levels = np.unique(richness)
    colors = matplotlib.colormaps["viridis"](np.linspace(0.9, 0, len(levels)))
    panels = figure.subplots(2, 3, sharex=True)
    # A search must find a cluster's own galaxies, so nearly all are at the right redshift.
    shown = list(_PANELS.items())
    if "purity" in table.colnames:
        shown[3] = ("purity", "Purity, at the measured values")
    for axes, (name, label) in zip(panels.flat, shown, strict=True):
        errors = numbers(table, "completeness_err") if name == "completeness" else np.nan * z
        for level, color in zip(levels, colors, strict=True):
            rows = richness == level
            style = {"color": color, "marker": "o", "markersize": 3, "label": f"richness {level:g}"}
            axes.plot(z[rows], numbers(table, name)[rows], **style)
            low, high = (numbers(table, name) + [[-1], [1]] * errors)[:, rows].clip(0, 1)
            axes.fill_between(z[rows], low, high, color=color, alpha=0.2, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set(ylabel=label)
    for axes in panels[-1]:
        axes.set(xlabel="Injected redshift")
    legend(figure, panels[0, 0])
    return (
        f"From {table.meta['n_injections']:,} simulated clusters, injected into the survey's "
        "galaxies and judged by the run's method and cut. It assumes the injected model."
    )
