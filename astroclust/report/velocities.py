"""The panels and figures of runs on velocities. Those of `virgo` follow Selim et al. (2020)."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from numpy.typing import ArrayLike
from sqlite_utils import Database

from astroclust.catalog import reporting, runs
from astroclust.catalog.velocities import read_phase_space, read_richness
from astroclust.columns import Columns
from astroclust.report import drawing
from astroclust.report.backdrop import Backdrop
from astroclust.report.contents import Contents, Result, number_of
from astroclust.report.drawing import BLUE, GREY, GROUPS, INK, RED, Drawing, legend, need, points
from astroclust.report.panels import mark_chosen_centers, sky_plot
from astroclust.report.plot import SQUARE, TALL, Axis, Panel, Plot, span
from astroclust.science.columns import texts
from astroclust.science.dynamics import MEMBER_R200, SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.science.redshifts import differ
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S

#: The least reach of a velocity axis, in the rest frame: three dispersions of a rich cluster.
_HALF_WINDOW_KM_S = 3000.0
#: More dots than this make a sheet slow to open.
_MOST_OTHERS = 3000
#: The plane of a map cannot hold much more of the sky.
_LARGEST_HALF_WIDTH_ARCMIN = 3000.0
#: A wider map is labelled in degrees.
_WIDEST_IN_ARCMIN = 120.0
#: The stack shows velocities out to this many dispersions.
_SIGMAS = 4.5
#: log10 richness = slope log10 sigma + intercept, for redMaPPer's richness (Kluge et al. 2024).
_KLUGE_SLOPE, _KLUGE_INTERCEPT = 2.401, -5.074
_KEPT = f"The run keeps other galaxies only within {MEMBER_R200:g} R200 and 4,000 km/s."


class System:
    """One result of a run on velocities, with every galaxy that the run kept for it."""

    def __init__(self, run: runs.Run, result: Result, galaxies: Columns) -> None:
        self.result, self.details = result, json.loads(result["details"] or "{}")
        prefix = "" if result["center_ra"] is None else "center_"
        self.center = result[f"{prefix}ra"], result[f"{prefix}dec"]
        start = run.provenance.get("start", {})
        #: With no members, velocities count from where the fit started, or else from zero.
        self.cz = result["cz"] if result["cz"] is not None else start.get("cz_km_s") or 0.0
        self.is_member = galaxies["is_member"] > 0
        self.galaxies = {name: galaxies[name] for name in galaxies if name != "z_spec"}
        self.galaxies |= self._placed(galaxies)
        #: The subclusters, unless the main body is the only one.
        self.parts = parts if len(parts := self.details.get("subclusters", [])) > 1 else []
        if distance_mpc := start.get("distance_mpc"):
            kpc_per_arcmin = 1000 * np.radians(distance_mpc / 60)
        else:
            z = max(self.cz, SLOWEST_HUBBLE_FLOW_KM_S) / C_KM_S
            kpc_per_arcmin = run.cosmology.kpc_per_arcmin(z)
        self.r200_arcmin = number_of(result, "r200_kpc") / kpc_per_arcmin
        # The plots hold the members, the subclusters and R200.
        radii, velocity = self.galaxies["separation_arcmin"], self.galaxies["velocity"]
        held = self.is_member | (galaxies["subcluster"] > 1) | ~self.is_member.any()
        reach = np.fmax(radii[held].max(initial=0), self.r200_arcmin)
        self.half_width_arcmin = float(np.clip(1.15 * reach, 2.0, _LARGEST_HALF_WIDTH_ARCMIN))
        self.window_km_s = span(np.r_[velocity[held], -_HALF_WINDOW_KM_S, _HALF_WINDOW_KM_S], 0)
        self._kept = "" if run.kind.is_one_cluster else _KEPT
        is_wide = self.half_width_arcmin > _WIDEST_IN_ARCMIN
        self._scale, self._unit = (1 / 60, "degrees") if is_wide else (1.0, "arcmin")

    def _velocity(self, cz: ArrayLike) -> np.ndarray:
        return rest_frame_velocity(np.array(cz, float) / C_KM_S, self.cz / C_KM_S)

    def _placed(self, things: Mapping[str, Any]) -> Columns:
        """Where galaxies or a subcluster lie about the centre, in arcmin and km/s."""
        east, north = geometry.to_plane(things["ra"], things["dec"], *self.center)
        radius = geometry.separation_arcmin(things["ra"], things["dec"], *self.center)
        velocity = self._velocity(things["cz"])
        return {"east": east, "north": north, "separation_arcmin": radius, "velocity": velocity}

    def groups(self) -> Iterator[tuple[int, np.ndarray, str]]:
        """The place in `GROUPS` of each colour, the galaxies that have it, and its meaning."""
        label, listed = self.galaxies["subcluster"], [part["subcluster"] for part in self.parts]
        if listed:
            yield 0, self.is_member & (label == listed[0]), "main body"
        n_spare = len(GROUPS) - 2
        for color in range(1, min(len(listed), n_spare + 1)):
            own = listed[color::n_spare]
            yield color, np.isin(label, own), f"subcluster {', '.join(map(str, own))}"
        rest = self.is_member & ~np.isin(label, listed)
        yield (len(GROUPS) - 1, rest, "other members") if listed else (0, rest, "member")

    def _draw(self, plot: Plot, axes: Callable[[Columns], Any], others: np.ndarray) -> None:
        """`axes` picks the plot's x and y from what `_placed` gives."""
        (x, y), rows = axes(self.galaxies), np.flatnonzero(others)
        rows = rows[np.argsort(self.galaxies["separation_arcmin"][rows])[:_MOST_OTHERS]]
        plot.symbols("field size1", x[rows], y[rows], rows=rows, key="not a member")
        for color, among, key in self.groups():
            rows = np.flatnonzero(among & self.is_member)
            plot.symbols(f"group{color + 1}", x[rows], y[rows], rows=rows, key=key)
            rows = np.flatnonzero(among & ~self.is_member)
            plot.symbols(f"group{color + 1} outside", x[rows], y[rows], "x", rows=rows, key=key)
        for part in self.parts[1:]:
            x, y = axes(self._placed(part))
            plot.label("part-name", x, y, str(part["subcluster"]))

    def panels(self, backdrop: Backdrop) -> dict[str, Panel]:
        if not len(self.is_member):
            return {}
        scale, result, galaxies = self._scale, self.result, self.galaxies
        half, r200 = scale * self.half_width_arcmin, scale * self.r200_arcmin
        radius, velocity = scale * galaxies["separation_arcmin"], galaxies["velocity"]
        speeds = Axis("rest-frame km/s" if self.cz else "cz, km/s", *self.window_km_s, SQUARE)
        grouped = np.any([among for _, among, _ in self.groups()], axis=0)
        others, near = ~grouped & speeds.holds(velocity), radius <= half

        sky = sky_plot(half, self._unit)
        backdrop.draw(sky)
        self._draw(sky, lambda placed: (scale * placed["east"], scale * placed["north"]), others)
        sky.ring("aperture", r200, key="R200")
        start = scale * np.array(geometry.to_plane(result["ra"], result["dec"], *self.center))
        sky.symbols("position", start[0], start[1], "cross", key="start of the fit")
        if result["center_ra"] is not None:
            sky.symbols("center", 0, 0, "diamond", key="centre")
        mark_chosen_centers(sky, result, self.center, scale)
        notes = [*backdrop.notes, "Only galaxies within the phase space's velocities are drawn."]
        if (grouped & ~self.is_member).any():
            notes.append("A cross is a galaxy of a subcluster that is not a member.")

        phase = Plot("Phase space", Axis(f"{self._unit} from the centre", 0, half, SQUARE), speeds)
        sigma = number_of(result, "sigma_v")
        phase.band("model-band", [0, half], -sigma, sigma, key="± sigma_v")
        self._draw(phase, lambda at: (scale * at["separation_arcmin"], at["velocity"]), others)
        phase.upright("aperture", r200, key="R200")
        if envelope := self.details.get("envelope"):
            along = scale * np.array(envelope["separation_arcmin"], float)
            for edge in ("cz_low", "cz_high"):
                phase.line("curve", along, self._velocity(envelope[edge]), key="envelope")
        undrawn = {
            "beyond the velocity axis": np.sum(near & ~speeds.holds(velocity)),
            "further out": np.sum(~near),
            "past the nearest that fit on a page": np.sum(others & near) - _MOST_OTHERS,
        }
        counts = [f"{count:,} {where}" for where, count in undrawn.items() if count > 0]
        left_out = f"Galaxies not drawn: {', '.join(counts)}. " if counts else ""

        edges = np.linspace(*self.window_km_s, 41)
        everyone, members = (np.histogram(velocity[r], edges)[0] for r in (near, self.is_member))
        top = 1.1 * max(everyone.max(), 5)
        histogram = Plot("Velocities", speeds, Axis("galaxies", 0, top, TALL))
        histogram.bars("bars", edges, everyone, key=f"all within {half:.3g} {self._unit}")
        histogram.bars("member-bars", edges, members, key="members")
        return {
            "sky": Panel("Sky", (sky,), " ".join(notes)),
            "phase_space": Panel(phase.title, (phase,), (left_out + self._kept).strip()),
            "velocities": Panel(histogram.title, (histogram,)),
        }


def drawings(catalog: Database, contents: Contents) -> list[Drawing]:
    """The figures of a run on velocities: of its list, or of its one cluster."""
    run = contents.run
    if not run.kind.is_one_cluster:
        # Read now, since the catalog may be closed by the time that a figure is drawn.
        stack = partial(_stack, contents, read_phase_space(catalog, run.id))
        earlier = read_richness(catalog, run.provenance["start_runs"])
        richness = partial(_richness, contents, earlier, runs.all_runs(catalog))
        return [
            Drawing("stack", "Stacked phase space", stack),
            Drawing("sigma_richness", "Dispersion and richness", richness),
        ]
    [result] = contents.rows([0])
    system = System(run, result, reporting.members_of(catalog, run.id, result["number"]))
    figures = [
        ("members", "Members on the sky and in phase space", _members),
        ("sky", "All the galaxies", _everything),
        ("sky_3d", "Position and velocity", _three_dimensions),
        ("velocities", "Velocities", _velocities),
    ]
    if not len(system.is_member):
        return []
    return [Drawing(name, title, partial(draw, system)) for name, title, draw in figures]


def _members(system: System, figure: Figure) -> str:
    panels, both = system.panels(Backdrop()), figure.subplots(1, 2)
    figure.set_size_inches(8, 4.5)
    for axes, name in zip(both, ("sky", "phase_space"), strict=True):
        drawing.draw_plot(panels[name].plots[0], axes)
    legend(figure, *both)
    notes = f"{panels['sky'].note} {panels['phase_space'].note}"
    return f"The {system.is_member.sum():,} members, among the other galaxies. {notes}".strip()


def _velocities(system: System, figure: Figure) -> str:
    drawing.draw_plot(system.panels(Backdrop())["velocities"].plots[0], axes := figure.subplots())
    legend(figure, axes)
    return "The members among all the galaxies of the phase space."


def _on_the_sky(system: System, axes: Any, others: np.ndarray, *depth: np.ndarray) -> None:
    """Some of the other galaxies in grey, and the members by subcluster, at their RA and Dec."""
    ra, is_member = system.galaxies["ra"], system.is_member
    columns = np.array([drawing.unwrapped(ra, drawing.seam_of(ra)), system.galaxies["dec"], *depth])
    points(axes, *columns[:, others & ~is_member], color=GREY, label="not a member")
    size = float(np.clip(60 / np.sqrt(1 + is_member.sum()), 1.8, 4.5))
    for color, among, key in system.groups():
        points(axes, *columns[:, among], color=GROUPS[color], markersize=size, label=key)
    drawing.label_sky(axes)


def _everything(system: System, figure: Figure) -> str:
    axes, galaxies = figure.subplots(), system.galaxies
    _on_the_sky(system, axes, ~system.is_member)
    ra = drawing.unwrapped(system.center[0], drawing.seam_of(galaxies["ra"]))
    axes.plot(ra, system.center[1], "+", color=INK, markersize=12, label="centre")
    drawing.keep_shapes(axes, galaxies["dec"])
    legend(figure, axes)
    return f"All {len(galaxies['ra']):,} galaxies that have a velocity, with the members."


def _three_dimensions(system: System, figure: Figure) -> str:
    both = figure.subplots(1, 2, subplot_kw={"projection": "3d", "computed_zorder": False})
    in_window = np.digitize(system.galaxies["velocity"], system.window_km_s) == 1
    for axes, others in zip(both, (~system.is_member, in_window), strict=True):
        _on_the_sky(system, axes, others, system.galaxies["cz"] / 1000)
        axes.set_zlabel("cz (1,000 km/s)")
        axes.view_init(elev=18, azim=-62)
        axes.set_box_aspect((1, 1, 0.95), zoom=0.88)
        axes.locator_params(nbins=5)
    legend(figure, *both)
    return "Velocity stands in for depth. Left, all galaxies; right, those near the members in cz."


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

    axes, bars = figure.subplots(), np.nan_to_num(error[shown])
    axes.errorbar(richness[shown], sigma[shown], bars, fmt="none", color=BLUE, alpha=0.3)
    points(axes, richness[shown], sigma[shown], color=BLUE, label=contents.run.method)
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
