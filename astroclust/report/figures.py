"""The figures of a run over many candidates. Most follow Mahmoud et al. (2016)."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.catalog.runs import injection_set, read_null_sample, read_null_summary
from astroclust.columns import Columns, concatenate, take_rows
from astroclust.engine.completeness.search_tables import SearchSelection
from astroclust.engine.completeness.selection import read_selection
from astroclust.engine.results import miscentering_of
from astroclust.errors import AstroclustError
from astroclust.report import drawing, velocities
from astroclust.report.contents import Contents, agreement_text
from astroclust.report.drawing import BLUE, GREEN, GREY, INK, RED, Drawing, legend, need, points
from astroclust.reviews.sample import Sample
from astroclust.science.accuracy import OUTLIER
from astroclust.science.columns import numbers
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry

#: More points only fill the plot.
_MOST_RANDOMS_DRAWN = 10_000
#: A lone spectrum has no velocity.
_FEWEST_SPECTRA_STACKED = 2
#: How far beyond the sky with data a candidate is still drawn, as a share of that sky's width.
_SKY_MARGIN = 0.25
_UNCALIBRATED = "The run is not calibrated."

_SELECTION_PANELS = {
    "completeness": "Share confirmed",
    "z_bias": "Bias of Δz / (1 + z)",
    "ln_richness_bias": "Bias of ln richness",
    "recovered": "Share confirmed at the right z",
    "z_scatter": "Scatter of Δz / (1 + z)",
    "ln_richness_scatter": "Scatter of ln richness",
}


def run_drawings(catalog: Database, contents: Contents) -> list[Drawing]:
    """Every figure of a sample, in the order of the index."""
    runs = [run for run in contents.sample.runs if not run.kind.uses_velocities]
    drawings = []
    if runs:
        randoms = concatenate([read_null_sample(catalog, run, ["ra", "dec"]) for run in runs])
        spectra = reporting.members_with_spectra(catalog, [run.id for run in runs])
        figures: list[tuple[str, str, Any]] = [
            ("sky", "Sky distribution", partial(_sky, randoms)),
            ("redshifts", "Redshifts and richness", _redshifts),
            ("z_phot_z_spec", "z_phot against z_spec", partial(_agreement, "z_spec")),
            ("z_phot_z_known", "z_phot against z_known", partial(_agreement, "z_known")),
            ("offsets", "Offsets of the central galaxy", _offsets),
            ("phase_space", "Stacked phase space", partial(_phase_space, spectra)),
        ]
        drawings = [Drawing(name, title, partial(draw, contents)) for name, title, draw in figures]
    if not contents.sample.is_view:
        return drawings + _of_one_run(catalog, contents)
    # The other figures are those of the latest run of each kind.
    for run in [*runs[:1], *contents.sample.runs[len(runs) :][:1]]:
        own = _of_one_run(catalog, Contents.read(catalog, Sample([run])))
        drawings += [replace(each, title=f"{each.title}, in run {run.id}") for each in own]
    return drawings


def _of_one_run(catalog: Database, contents: Contents) -> list[Drawing]:
    """The figures that rest on a run's own randoms or velocities."""
    if contents.is_nearby:
        return velocities.drawings(catalog, contents)
    purity = partial(_purity, read_null_sample(catalog, contents.run, ["score"]), contents)
    densities = partial(_densities, reporting.density_bins(catalog, contents.run.id), contents)
    return [
        Drawing("purity", "Purity against cut", purity),
        Drawing("densities", "Densities against random positions", densities),
        *_of_selection(catalog, contents),
    ]


def _by_status(axes: Any, contents: Contents, x: np.ndarray, y: np.ndarray) -> None:
    for status in contents.counts():
        rows = contents.status == status
        points(axes, x[rows], y[rows], label=status, **drawing.STATUS_STYLES[status])


def _clusters(contents: Contents) -> tuple[np.ndarray, str]:
    """The rows that count as clusters, and what to call them."""
    if contents.run.rule is None:
        return np.isin(contents.status, ["confirmed", "unjudged"]), "unjudged candidates"
    return contents.status == "confirmed", "confirmed clusters"


def _chance(contents: Contents) -> str:
    """What the run's results were compared with."""
    shuffled = contents.run.kind.null_sample == "shuffled"
    return "shuffled detections" if shuffled else "random positions"


def _count_on(axes: Any, xlabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel="Number")
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _sky(randoms: Columns, contents: Contents, figure: Figure) -> str:
    need(len(contents.results), "The run has no results.")
    axes, seen = figure.subplots(), contents.status != "no_data"
    seen |= ~seen.any()
    # The frame is that of the sky with data, which one far candidate would shrink to a dot.
    all_ra, all_dec = (np.r_[contents[name][seen], randoms[name]] for name in ("ra", "dec"))
    seam = drawing.seam_of(all_ra)
    ra, dec, shown = drawing.unwrapped(contents["ra"], seam), contents["dec"], True
    for values, framing in ((ra, drawing.unwrapped(all_ra, seam)), (dec, all_dec)):
        margin = _SKY_MARGIN * np.ptp(framing)
        shown &= (values >= framing.min() - margin) & (values <= framing.max() + margin)
    ra = np.where(shown, ra, np.nan)
    some = slice(None, None, 1 + (len(randoms["ra"]) - 1) // _MOST_RANDOMS_DRAWN or 1)
    random_ra = drawing.unwrapped(randoms["ra"][some], seam)
    points(axes, random_ra, randoms["dec"][some], color="#ccd1d8", label=_chance(contents))
    _by_status(axes, contents, ra, dec)
    known = np.isfinite(contents["z_known"])
    ring = {"markerfacecolor": "none", "markersize": 8 if len(ra) < 300 else 4, "alpha": 0.6}
    points(axes, ra[known], dec[known], color=INK, label="has a published redshift", **ring)
    if len(all_ra) == 1:
        axes.update_datalim(np.c_[ra, dec][seen] + [[-0.5], [0.5]])
    drawing.label_sky(axes)
    drawing.keep_shapes(axes, all_dec)
    legend(figure, axes)
    among = f", among the {_chance(contents)} that they were compared with" * bool(len(random_ra))
    beyond = f" Beyond the frame, with no data: {count:,}." if (count := np.isnan(ra).sum()) else ""
    return f"The candidates by status{among}.{beyond}"


def _agreement(truth: str, contents: Contents, figure: Figure) -> str:
    z, z_true = contents["z_phot"], contents[truth]
    both = np.isfinite(z + z_true)
    need(both.any(), f"No candidate has both z_phot and {truth}.")
    left, right = figure.subplots(1, 2)
    ends = np.array([0, 1.1 * max(z[both].max(), z_true[both].max()) + 0.01])
    margin = OUTLIER * (1 + ends)
    left.fill_between(ends, ends - margin, ends + margin, color="#eef1f5", linewidth=0)
    left.plot(ends, ends, color=INK, linewidth=0.8)
    error = np.nan_to_num(contents["z_phot_err"])
    left.vlines(z_true[both], (z - error)[both], (z + error)[both], color=GREY, linewidth=0.8)
    _by_status(left, contents, z_true, z)
    name = rf"z_\mathrm{{{truth.removeprefix('z_')}}}"
    left.set(xlim=ends, ylim=ends, xlabel=f"${name}$", ylabel=r"$z_\mathrm{phot}$")
    residual = ((z - z_true) / (1 + z_true))[both]
    right.hist(residual, np.linspace(-0.1, 0.1, 21 if both.sum() < 200 else 51), color=BLUE)
    right.axvline(0, color=INK, linewidth=0.8)
    _count_on(right, rf"$(z_\mathrm{{phot}} - {name})\,/\,(1 + {name})$")
    right.set_ylim(0, max(1, right.get_ylim()[1]))
    right.locator_params(axis="x", nbins=5)
    legend(figure, left)
    over = "the candidates with spectra" if truth == "z_spec" else "all candidates with data"
    caption = f"Over {over}: {agreement_text(contents.agreement(truth))}."
    caption += " The band is ±0.05 (1 + z)."
    if beyond := np.sum(np.abs(residual) > 0.1):
        caption += f" Beyond the histogram: {beyond:,}."
    if truth == "z_spec":
        caption += " Spectra are sought near z_phot, so gross errors cannot show here."
    return caption


def _offsets(contents: Contents, figure: Figure) -> str:
    need(not contents.run.kind.is_blind, "A search has no other position than its centres.")
    rows, called = _clusters(contents)
    arcmin, kpc = (contents[f"center_offset_{unit}"][rows] for unit in ("arcmin", "kpc"))
    need(np.isfinite(arcmin).any(), f"There are no {called} with an optical centre.")
    medians = []
    samples = zip(figure.subplots(1, 2), (arcmin, kpc), ("arcmin", "kpc"), (1, 200), strict=True)
    for axes, values, unit, least in samples:
        values = values[np.isfinite(values)]
        axes.hist(values, 20, range=(0, values.max(initial=least)), color=BLUE)
        _count_on(axes, f"Offset ({unit})")
        if len(values):
            medians.append(f"{np.median(values):.{2 if unit == 'arcmin' else 0}f} {unit}")
    caption = (
        f"From the candidate's position to the optical centre, for the {called} "
        f"({np.isfinite(arcmin).sum():,}). The median is {', or '.join(medians)}."
    )
    if fit := miscentering_of(contents.run, contents.results):
        share = f"{fit.centered_share:.0%} ± {fit.centered_share_err:.0%}"
        caption += f" The fit finds {share} well centred."
    if unknown := np.isnan(arcmin).sum():
        caption += f" Left out, with no central galaxy: {unknown:,}."
    return caption


def _redshifts(contents: Contents, figure: Figure) -> str:
    z, (rows, called) = contents["z_best"], _clusters(contents)
    counted_at = contents["z_richness"]
    need(np.isfinite(np.fmax(z, counted_at)).any(), "No candidate has a redshift.")
    left, right = figure.subplots(1, 2)
    edges = np.arange(0, max(0.5, np.nanmax([z, counted_at])) + 0.06, 0.05)
    known, counts = np.isfinite(contents["z_known"]), []
    for which, label, style in (
        (~known, "without z_known", {"color": BLUE, "alpha": 0.85}),
        (known, "with z_known", {"color": RED, "histtype": "step", "hatch": "///"}),
    ):
        if len(values := z[rows & which & np.isfinite(z)]):
            # With no z_known at all there is nothing to tell apart.
            left.hist(values, edges, label=label if known.any() else None, **style)
            number = f"{len(values):,} {label}" if known.any() else f"{len(values):,}"
            counts.append(f"{number} (median {np.median(values):.2f})")
    _count_on(left, r"$z_\mathrm{best}$")
    _by_status(right, contents, counted_at, contents["richness"])
    right.set(xlabel="Redshift", ylabel="Richness", xlim=edges[[0, -1]], ylim=(0, None))
    left.set_xlim(edges[[0, -1]])
    legend(figure, left, right)
    return f"Left, the {called}: {' and '.join(counts) or 'none'}. Right, all candidates."


def _densities(bins: Columns, contents: Contents, figure: Figure) -> str:
    need(contents.calibration, _UNCALIBRATED)
    need(len(bins["n"]), "Densities need galaxies with photo-z and an i band.")
    samples = (
        ("known", "known clusters", RED, "o", 0),
        ("random", "random positions", INK, "s", -0.006),
        ("random_clipped", "random, 3\u03c3 clipped", BLUE, "^", 0.006),
    )
    both = figure.subplots(1, 2)
    for axes, size, name in zip(both, ("500kpc", "1arcmin"), ("500 kpc", "1\u2032"), strict=True):
        for sample, label, color, marker, shift in samples:
            rows = (bins["sample"] == sample) & np.isfinite(bins[f"mean_{size}"])
            if rows.any():
                z = (bins["z_min"] + bins["z_max"])[rows] / 2 + shift
                mean, std = bins[f"mean_{size}"][rows], np.nan_to_num(bins[f"std_{size}"][rows])
                axes.errorbar(z, mean, std, color=color, marker=marker, capsize=2, label=label)
        axes.set(xlabel="Redshift", ylabel=f"Galaxies per arcmin² within {name}", ylim=(0, None))
    legend(figure, *both)
    return (
        "The mean and standard deviation of the density of galaxies in a photo-z slice, round "
        "the candidates that have z_known and round random positions."
    )


def _purity(randoms: Columns, contents: Contents, figure: Figure) -> str:
    table = contents.purity
    need(table is not None, _UNCALIBRATED)
    assert table is not None
    need(np.isfinite(contents["p_false"]).any(), "No candidate has a p_false.")
    left, right = figure.subplots(1, 2)
    cut = np.asarray(table["max_p_false"])
    if np.isfinite(purity := numbers(table, "purity")).any():
        left.plot(cut, purity, "o-", color=GREEN, label="purity")
    kept = table["n_kept"] / np.isfinite(contents["p_false"]).sum()
    left.plot(cut, kept, "s--", color=INK, label="share of candidates kept")
    if contents.run.max_p_false:
        label = f"the run's cut, {contents.run.max_p_false:.3g}"
        left.axvline(contents.run.max_p_false, color=GREY, zorder=0, label=label)
    left.set(xscale="log", xlabel=r"Cut on $p_\mathrm{false}$", ylabel="Share", ylim=(-0.03, 1.03))
    left.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
    left.minorticks_off()
    own = contents["score"][contents.status != "no_data"]
    for score, color, label in (
        (own, RED, "candidates"),
        (randoms["score"], BLUE, _chance(contents)),
    ):
        ranked = -np.sort(-score[np.isfinite(score)])
        share = np.arange(1, len(ranked) + 1) / len(score)
        if len(ranked):
            right.step(ranked, share, where="post", color=color, label=label)
    right.set(xlabel="Score", ylabel="Share with at least this score", ylim=(-0.03, 1.03))
    legend(figure, left, right)
    return (
        "Left, the estimated purity of the sample that each cut would keep, before review. "
        "Right, the scores that it rests on."
    )


def _phase_space(members: Columns, contents: Contents, figure: Figure) -> str:
    rows, called = _clusters(contents)
    rows = rows & (contents["n_spec"] >= _FEWEST_SPECTRA_STACKED)
    row_of = {pair: row for row, pair in enumerate(contents.results.iterrows("run_id", "number"))}
    pairs = zip(members["run_id"], members["number"], strict=True)
    owner = np.array([row_of.get(pair, -1) for pair in pairs], int)
    stacked = np.append(rows, False)[owner]
    need(stacked.any(), f"None of the {called} has {_FEWEST_SPECTRA_STACKED} or more spectra.")
    owner = owner[stacked]
    z = contents["z_spec"][owner]
    velocity = rest_frame_velocity(members["z_spec"][stacked], z)
    centered = np.isfinite(contents["center_ra"][owner])
    scale = contents.run.cosmology.kpc_per_arcmin(contents["z_best"][owner])
    distance = scale * geometry.separation_arcmin(
        members["ra"][stacked],
        members["dec"][stacked],
        np.where(centered, contents["center_ra"][owner], contents["ra"][owner]),
        np.where(centered, contents["center_dec"][owner], contents["dec"][owner]),
    )
    near = np.abs(velocity) <= 5000
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    left.axhline(0, color=GREY, linewidth=0.8)
    points(left, distance[near], velocity[near], color=RED, clip_on=False)
    left.set(xlabel="Distance from the optical centre (kpc)", xlim=(0, None), ylim=(-5000, 5000))
    left.set_ylabel("Rest-frame velocity (km/s)")
    right.hist(velocity, 40, range=(-5000, 5000), orientation="horizontal", color=RED)
    right.set_xlabel("Number")
    right.locator_params(axis="x", integer=True)
    return (
        f"Members with a spectrum, of the {called} that have {_FEWEST_SPECTRA_STACKED} or more "
        f"spectra ({len(set(owner)):,}). Drawn: {near.sum():,}; beyond ±5,000 km/s: "
        f"{np.sum(~near):,}."
    ) + ("" if centered.all() else " With no optical centre, distances are from the candidate.")


def _of_selection(catalog: Database, contents: Contents) -> list[Drawing]:
    """The figures of p_real and of the selection function."""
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


def save_completeness(table: Table, path: Path) -> None:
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


def _completeness(table: Table | None, figure: Figure) -> str:
    need(table is not None, "`astroclust completeness` measures it.")
    assert table is not None
    figure.set_size_inches(10, 6)
    z, richness = numbers(table, "z_true"), numbers(table, "richness_true")
    levels = np.unique(richness)
    colors = matplotlib.colormaps["viridis"](np.linspace(0.9, 0, len(levels)))
    panels = figure.subplots(2, 3, sharex=True)
    # A search must find a cluster's own galaxies, so nearly all are at the right redshift.
    shown = list(_SELECTION_PANELS.items())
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
