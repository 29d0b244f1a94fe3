"""The figures of a `dynamics` run: all its clusters stacked, and dispersion against richness."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from sqlite_utils import Database

from astroclust.catalog import runs
from astroclust.catalog.velocities import read_phase_space, read_richness
from astroclust.columns import Columns
from astroclust.report.contents import Contents
from astroclust.report.drawing import BLUE, GREY, INK, ORANGE, RED, Drawing, legend, need, points
from astroclust.science.columns import texts
from astroclust.science.dynamics import MEMBER_R200
from astroclust.science.redshifts import differ
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S

# The stack shows velocities out to this many dispersions. Our own choice.
_SIGMAS = 4.5
# log10 richness = slope log10 sigma + intercept, for redMaPPer's richness (Kluge et al. 2024).
_KLUGE_SLOPE, _KLUGE_INTERCEPT = 2.401, -5.074


def drawings(catalog: Database, contents: Contents) -> list[Drawing]:
    # Read now, since the catalog may be closed by the time that a figure is drawn.
    stack = partial(_stack, contents, read_phase_space(catalog, contents.run.id))
    earlier = read_richness(catalog, contents.run.provenance["start_runs"])
    richness = partial(_richness, contents, earlier, runs.all_runs(catalog))
    return [
        Drawing("stack", "Stacked phase space", stack),
        Drawing("sigma_richness", "Dispersion and richness", richness),
    ]


def _stack(contents: Contents, found: Columns, figure: Figure) -> str:
    need(len(found["cz"]), "No cluster has a dispersion and a radius.")
    z, is_member = found["cluster_cz"] / C_KM_S, found["is_member"] > 0
    places = (found[name] for name in ("ra", "dec", "center_ra", "center_dec"))
    r = geometry.separation_arcmin(*places) * contents.run.cosmology.kpc_per_arcmin(z)
    r /= found["r200_kpc"]
    v = rest_frame_velocity(found["cz"] / C_KM_S, z) / found["sigma_v"]

    phase, side = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    points(phase, r[~is_member], v[~is_member], color=GREY, label="other galaxies")
    points(phase, r[is_member], v[is_member], color=RED, label="members")
    phase.set(xlabel="Projected radius / R200", ylabel="Velocity / dispersion")
    phase.set(xlim=(0, MEMBER_R200), ylim=(-_SIGMAS, _SIGMAS))
    edges, inside = np.linspace(-_SIGMAS, _SIGMAS, 31), is_member & (r < 1)
    side.hist(v[r < 1], edges.tolist(), color=GREY, orientation="horizontal")
    side.hist(v[inside], edges.tolist(), color=RED, orientation="horizontal")
    line = np.linspace(-_SIGMAS, _SIGMAS, 200)
    height = inside.sum() * (edges[1] - edges[0]) / np.sqrt(2 * np.pi)
    side.plot(height * np.exp(-(line**2) / 2), line, color=INK, label="Gaussian")
    side.set(xlabel="Number within R200")
    legend(figure, phase, side)
    return (
        f"The {is_member.sum():,} members of {len(np.unique(found['number'])):,} clusters, each "
        "scaled by its own R200 and dispersion. Rejected clusters are left out."
    )


def _richness(
    contents: Contents, earlier: Mapping[str, Any], stored: list[runs.Run], figure: Figure
) -> str:
    sigma, error = contents["sigma_v"], contents["sigma_v_err"]
    names = texts(contents.results, "candidate")
    richness, z, run = np.array([earlier.get(name, [None] * 3) for name in names], float).T
    # A richness at another redshift is that of another cluster.
    richness[differ(z, contents["z_spec"])] = np.nan
    measured = np.isfinite(sigma) & (contents.status != "rejected")
    is_photometric = bool((measured & (richness > 0)).any())
    if not is_photometric:
        richness = contents["richness"]
    shown = measured & (richness > 0)
    need(shown.any(), "No cluster has a dispersion.")

    axes, is_sparse = figure.subplots(), texts(contents.results, "estimator") == "sparse"
    for rows, color, marker, label in (
        (shown & is_sparse, ORANGE, "^", "sparse fit"),
        (shown & ~is_sparse, BLUE, "o", contents.run.method),
    ):
        if rows.any():
            bars = np.nan_to_num(error[rows])
            axes.errorbar(richness[rows], sigma[rows], bars, fmt="none", color=color, alpha=0.3)
            points(axes, richness[rows], sigma[rows], color=color, marker=marker, label=label)
    label = "Spectroscopic richness (the sum of membership probabilities)"
    caption = "This richness grows with the number of spectra taken, not only with mass."
    if is_photometric:
        used = [each for each in stored if each.id in run[shown]]
        label = "Richness"
        caption = f"The richness is that of run {', '.join(str(each.id) for each in used)}."
        if all(each.provenance.get("richness_scale") == "redmapper" for each in used):
            ends = np.array([richness[shown].min() / 1.2, richness[shown].max() * 1.2])
            line = 10 ** ((np.log10(ends) - _KLUGE_INTERCEPT) / _KLUGE_SLOPE)
            axes.plot(ends, line, "--", color=INK, label="Kluge et al. 2024")
    axes.set(xscale="log", yscale="log", xlabel=label, ylabel="Dispersion (km/s)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(LogFormatter())
        axis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    legend(figure, axes)
    return f"The dispersions of {shown.sum():,} clusters. {caption}"
