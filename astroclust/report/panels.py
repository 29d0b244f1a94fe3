"""The plots on the sheet of a candidate that was measured from photometry."""

from itertools import pairwise

import numpy as np

from astroclust.colors.model import ColorModel
from astroclust.photometry import bands_in
from astroclust.report.contents import Result
from astroclust.report.plot import SQUARE, TALL, WIDE, Axis, Panel, Plot, Shape, span
from astroclust.report.scenes import CIRCLE_KPC, MOST_FIELD_GALAXIES, Scene
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry

#: The reach of the velocity axis: five dispersions of a rich cluster.
_WINDOW_KM_S = 5000.0
_PEAKS = "Peaks are ranked by their area and the prior, not by height, and may lie off the top."
#: The redshift at which the 4000 A break leaves each band for the next.
_BREAK_LEAVES = {"g": 0.38, "r": 0.74, "i": 1.1, "z": 1.4}


def panels(scene: Scene, model: ColorModel | None) -> dict[str, Panel]:
    return {
        "sky": sky_panel(scene),
        "colors": _colors(scene, model),
        "redshift": _likelihood(scene, *scene.curve) if scene.curve else _photo_z(scene),
        "velocities": _velocities(scene),
    }


def _mark_strays(plot: Plot, scene: Scene, x: np.ndarray, y: np.ndarray) -> None:
    """Put the members that lie above or below the frame on its edge."""
    sides: tuple[tuple[Shape, float, np.ndarray], ...] = (
        ("up", plot.y.end, y > plot.y.end),
        ("down", plot.y.start, y < plot.y.start),
    )
    for shape, edge, beyond in sides:
        rows = np.flatnonzero(beyond & scene.is_member)
        plot.symbols("stray", x[rows], edge, shape, rows=rows, key="member beyond the axis")


def _colors(scene: Scene, model: ColorModel | None) -> Panel:
    title, galaxies, z = "Colour and magnitude", scene.galaxies, scene.z
    bands = model.bands if model else bands_in(galaxies)
    if len(bands) < 2 or not len(galaxies["ra"]):
        return Panel(title, note="There are no galaxies with colours here.")
    band, magnitude = scene.magnitude_band, scene.magnitude
    others = scene.others(~(scene.distance_arcmin * scene.kpc_per_arcmin > CIRCLE_KPC))
    member_mag, firm = scene.of_members(magnitude), scene.is_member
    x = Axis(f"{band} magnitude", *span(np.r_[member_mag, magnitude[others]], 4), WIDE)
    grid = np.linspace(x.start, x.end, 9)
    model = model if z > 0 else None
    ridges = model.colors(z, grid).T if model else np.full((len(bands), len(grid)), np.nan)
    plots = []
    for index, (blue, red) in enumerate(pairwise(bands)):
        color = galaxies[f"mag_{blue}"] - galaxies[f"mag_{red}"]
        member_color, name = scene.of_members(color), f"{blue} \N{MINUS SIGN} {red}"
        # Faint galaxies' wild colours would squeeze the red sequence into a line.
        limits = np.r_[_bulk(color[others]), _bulk(member_color[firm]), ridges[index]]
        low, high = span(limits, 0.6)
        plot = Plot(name, x, Axis(name, low - 0.1, high + 0.2, TALL))
        if model:
            ridge, scatter = ridges[index], 2 * model.scatter(z)[index]
            plot.band("model-band", grid, ridge - scatter, ridge + scatter)
            plot.line("model", grid, ridge, key=f"model at z = {z:.3f}, ± 2\u03c3 intrinsic")
            plot.upright("guide", float(model.m_star(z)), key="m*")
        where = "other within 500 kpc" if z > 0 else "other"
        rows = scene.pointing_rows[others]
        plot.symbols("field size1", magnitude[others], color[others], rows=rows, key=where)
        scene.draw_members(plot, member_mag, member_color, 7)
        _mark_strays(plot, scene, member_mag, member_color)
        if missing := np.sum(firm & ~np.isfinite(member_mag + member_color)):
            plot.note = f"Members with no {name} here, not drawn: {missing}."
        plots.append(plot)
    straddling = (i for i, blue in enumerate(bands[:-1]) if not z > _BREAK_LEAVES.get(blue, -1))
    first = next(straddling, len(plots) - 1) if z > 0 else (len(plots) - 1) // 2
    return Panel(title, tuple(plots), first=first)


def _bulk(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.percentile(finite, [5, 95]) if len(finite) else finite


def _mark_redshifts(plot: Plot, scene: Scene) -> None:
    plot.upright("known", scene["z_known"], key="z_known")
    plot.upright("adopted", scene["z_best"], key="z_best")
    plot.symbols("rug", scene.spectra["z_spec"], plot.y.start, "tick", key="spectra")


def _likelihood(scene: Scene, z: np.ndarray, curve: np.ndarray) -> Panel:
    finite = curve[np.isfinite(curve)]
    low, high = max(finite.min(initial=0), -finite.max(initial=5)), finite.max(initial=5)
    end = 1.03 * np.nanmax(
        [z[np.isfinite(curve)].max(initial=0.2), scene["z_known"], scene["z_best"]]
    )
    plot = Plot(
        "Likelihood against redshift",
        Axis("redshift", 0, end, WIDE),
        Axis("ln odds", low - 0.07 * (high - low), high + 0.16 * (high - low), TALL),
    )
    if scene["z_max"] < end:
        plot.band("shallow", [scene["z_max"], end], plot.y.start, plot.y.end, key="too shallow")
    _mark_redshifts(plot, scene)
    plot.line("curve", z, curve)
    for peak in (peak for peak in scene.peaks if peak["z_phot"] is not None):
        height = float(np.interp(peak["z_phot"], z, curve))
        plot.symbols("peak", peak["z_phot"], height, key="peak")
        plot.label("peak-name", peak["z_phot"], height, str(peak["peak"]))
    return Panel(plot.title, (plot,), _PEAKS if len(scene.peaks) > 1 else "")


def _photo_z(scene: Scene) -> Panel:
    """Stands in for the likelihood, where the method scans none."""
    title, galaxies = "Photometric redshifts", scene.galaxies
    z = galaxies.get("z_phot", np.empty(0))
    if not np.isfinite(z).any():
        return Panel("Redshift", note="There is no likelihood curve, and no galaxy has a photo-z.")
    near = ~(scene.distance_arcmin * scene.kpc_per_arcmin > CIRCLE_KPC)
    edges = np.arange(0, np.nanmax([1, scene["z_best"], scene["z_known"]]) + 0.11, 0.025)
    counts = np.histogram(z[near], edges)[0]
    members = np.histogram(scene.members["z_phot"][scene.is_member], edges)[0]
    top = 1.1 * max(counts.max(), members.max(), 5)
    plot = Plot(title, Axis("photo-z", 0, edges[-1], WIDE), Axis("galaxies", 0, top, TALL))
    where = "all within 500 kpc" if scene.z > 0 else "all"
    plot.bars("bars", edges, counts, key=where)
    plot.bars("member-bars", edges, members, key="members")
    _mark_redshifts(plot, scene)
    return Panel(title, (plot,))


def _velocities(scene: Scene) -> Panel:
    spectra, members, z = scene.spectra, scene.members, scene["z_spec"]
    distance = np.hypot(spectra["east"], spectra["north"])
    near = distance <= scene.half_width_arcmin
    if not near.any():
        return Panel(
            "Velocities", note=f"No spectra lie within {scene.half_width_arcmin:.1f}\u2032."
        )
    rows = np.append(scene.pointing_rows, -1)[spectra["row"]]
    free = near & ~np.isin(rows, np.flatnonzero(np.isfinite(members["z_spec"])))
    scale, unit = (scene.kpc_per_arcmin, "kpc") if scene.z > 0 else (1.0, "arcmin")
    reach = scene.half_width_arcmin * scale
    x = Axis(f"{unit} from the candidate", -0.02 * reach, 1.02 * reach, WIDE)
    across = [x.start, x.end]
    if np.isfinite(z):
        y, member_y = (rest_frame_velocity(s["z_spec"], z) for s in (spectra, members))
        plot = Plot("Velocities", x, Axis("rest-frame km/s", -_WINDOW_KM_S, _WINDOW_KM_S, TALL))
        plot.band("model-band", across, -scene["sigma_v"], scene["sigma_v"], key="± sigma_v")
        plot.line("adopted", across, 0, key=f"z_spec = {z:.4f}")
        beyond = np.sum(np.abs(y[near]) > _WINDOW_KM_S)
        note = f"Spectra beyond ±5,000 km/s, not drawn: {beyond}." if beyond else ""
    else:
        y, member_y, z, error = (
            spectra["z_spec"],
            members["z_spec"],
            scene["z_phot"],
            scene["z_phot_err"],
        )
        plot = Plot("Spectra", x, Axis("redshift", *span(np.r_[y[near], z], 0.2), TALL))
        plot.band("model-band", across, z - error, z + error)
        plot.line("model", across, z, key="z_phot")
        note = "There is no z_spec to measure velocities from."
    plot.symbols("field size2", distance[free] * scale, y[free], rows=rows[free], key="other")
    scene.draw_members(plot, np.hypot(members["east"], members["north"]) * scale, member_y, 8)
    return Panel("Velocities", (plot,), note)


def sky_plot(half_width: float, unit: str = "arcmin") -> Plot:
    """An empty map, with east to the left."""
    return Plot(
        "Sky",
        Axis(f"{unit} east", half_width, -half_width, SQUARE),
        Axis(f"{unit} north", -half_width, half_width, SQUARE),
        is_map=True,
    )


def sky_panel(scene: Scene) -> Panel:
    plot, spectra = sky_plot(scene.half_width_arcmin), scene.spectra
    scene.backdrop.draw(plot)
    notes = scene.backdrop.notes + _draw_galaxies(plot, scene)
    plot.symbols("spectrum", spectra["east"], spectra["north"], "box", key="spectrum")
    plot.ring("aperture", CIRCLE_KPC / scene.kpc_per_arcmin, key=f"{CIRCLE_KPC:g} kpc")
    if (error := scene["position_err_arcsec"]) > 0:
        plot.ring("error", error / 60, key=f"position error, {error:.3g}\u2033")
    plot.symbols("position", 0, 0, "cross", key="candidate")
    center = geometry.to_plane(scene["center_ra"], scene["center_dec"], scene["ra"], scene["dec"])
    plot.symbols("center", *center, "diamond", key="optical centre")
    mark_chosen_centers(plot, scene.result, (scene["ra"], scene["dec"]))
    return Panel("Sky", (plot,), " ".join(notes))


def mark_chosen_centers(
    sky: Plot, result: Result, middle: tuple[float, float], per_arcmin: float = 1.0
) -> None:
    """Mark and name each centre of a dispute, from the result's `chosen_centers`."""
    for (ra, dec), reviewers in result.get("chosen_centers", {}).items():
        east, north = per_arcmin * np.array(geometry.to_plane(ra, dec, *middle))
        sky.symbols("disputed", east, north, "box", key="a reviewer's centre")
        sky.label("disputed-name", east, north, reviewers)


def _draw_galaxies(plot: Plot, scene: Scene) -> list[str]:
    """Draw them sized by brightness, and say what is left out."""
    galaxies, members, others = scene.galaxies, scene.members, scene.others()
    known = scene.magnitude[np.isfinite(scene.magnitude)]
    faint = np.percentile(known, 90) if len(known) else np.nan
    radius = np.clip(np.nan_to_num(3 + 2.1 * (faint - scene.magnitude), nan=5), 3, 17)
    sizes = np.digitize(radius[others], [4, 6, 8.5, 12])
    for size in np.unique(sizes):
        some = others[sizes == size]
        east, north, rows = galaxies["east"], galaxies["north"], scene.pointing_rows
        plot.symbols(f"field size{size}", east[some], north[some], rows=rows[some], key="other")
    # Over an image, a member is a ring that must leave its galaxy in sight.
    margin = 6 if plot.picture else 1
    radius = margin + np.nan_to_num(scene.of_members(radius), nan=5)
    scene.draw_members(plot, members["east"], members["north"], radius)
    notes = [] if len(scene.magnitude) else ["The survey has no galaxies here."]
    if len(others) == MOST_FIELD_GALAXIES:
        notes.append(f"Of the other galaxies, the brightest {MOST_FIELD_GALAXIES:,} are drawn.")
    if beyond := np.sum(scene.is_member & ~plot.holds(members["east"], members["north"])):
        notes.append(f"Members beyond the frame: {beyond}.")
    return notes
