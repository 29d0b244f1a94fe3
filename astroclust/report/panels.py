"""The plots of a candidate's sheet."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from astroclust.colors.model import ColorModel
from astroclust.photometry import bands_in, brightness, reference_band
from astroclust.report.scenes import Scene
from astroclust.report.svg import Axis, Plot, span
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.science.spectroscopy import rest_frame_velocity
from astroclust.sky import geometry

#: This many galaxies, members first, are in the sheet's table and answer to the pointer.
LISTED_GALAXIES = 150
# The rest are our own choices for display, and change no result.
_MOST_FIELD_GALAXIES = 1500
_CIRCLE_KPC = 500.0
_WINDOW_KM_S = 5000.0
# The sizes of the panels, in SVG units.
_WIDE = 740
_TALL = 430
_SQUARE = 1040
# The redshift at which the 4000 A break leaves each band for the next.
_BREAK_LEAVES = {"g": 0.38, "r": 0.74, "i": 1.1, "z": 1.4}
_CROSS = "m-30 0h20m20 0h20m-30-30v20m0 20v20"
_DIAMOND = "m0-25l25 25-25 25-25-25z"
_BOX = "m-14-14h28v28h-28z"


@dataclass(frozen=True)
class Panel:
    title: str
    #: Alternatives, of which the one at `first` is shown at first.
    plots: tuple[Plot, ...] = ()
    note: str = ""
    first: int = 0


def panels(scene: Scene, model: ColorModel | None) -> dict[str, Panel]:
    return {
        "sky": _sky(scene),
        "colors": _colors(scene, model),
        "redshift": _likelihood(scene, *scene.curve) if scene.curve else _photo_z(scene),
        "velocities": _velocities(scene),
    }


def _magnitudes(scene: Scene) -> np.ndarray:
    name = brightness(scene.galaxies)
    return scene.galaxies[name] if name else np.full(len(scene.galaxies["ra"]), np.nan)


def _others(scene: Scene, among: np.ndarray | bool = True) -> np.ndarray:
    """The rows of the brightest galaxies that are not drawn as members."""
    free = np.broadcast_to(among, len(scene.galaxies["ra"])).copy()
    drawn = (scene.members["is_member"] > 0) | (
        np.arange(len(scene.members["row"])) < LISTED_GALAXIES
    )
    free[scene.members["row"][drawn & (scene.members["row"] >= 0)]] = False
    rows = np.flatnonzero(free)
    return rows[np.argsort(_magnitudes(scene)[rows])[:_MOST_FIELD_GALAXIES]]


def _draw_members(plot: Plot, scene: Scene, x: np.ndarray, y: np.ndarray, radius: Any) -> None:
    firm, row = scene.members["is_member"] > 0, np.arange(len(x))
    listed, radius = row < LISTED_GALAXIES, np.broadcast_to(radius, len(x))
    plot.symbols("unlisted", x[firm & ~listed], y[firm & ~listed])
    for style, key, rows in (("maybe", "less likely", ~firm), ("member", "member", firm)):
        rows = rows & listed
        plot.galaxies(style, x[rows], y[rows], radius[rows], row[rows], key=key)


def _sky(scene: Scene) -> Panel:
    half, galaxies, members = scene.half_width_arcmin, scene.galaxies, scene.members
    plot = Plot(
        "Sky",
        Axis("arcmin east", half, -half, _SQUARE),
        Axis("arcmin north", -half, half, _SQUARE),
    )
    magnitude = _magnitudes(scene)
    known = magnitude[np.isfinite(magnitude)]
    faint = np.percentile(known, 90) if len(known) else np.nan

    def radius(mag: np.ndarray) -> np.ndarray:
        return np.clip(np.nan_to_num(3 + 2.1 * (faint - mag), nan=5), 3, 17)

    others = _others(scene)
    sizes = np.digitize(radius(magnitude[others]), [4, 6, 8.5, 12])
    for size in np.unique(sizes):
        rows = others[sizes == size]
        plot.symbols(
            f"field size{size}", galaxies["east"][rows], galaxies["north"][rows], key="other"
        )
    around = np.linspace(0, 2 * np.pi, 73)
    circle = _CIRCLE_KPC / scene.kpc_per_arcmin
    plot.line("aperture", circle * np.cos(around), circle * np.sin(around), key="500 kpc")
    _draw_members(plot, scene, members["east"], members["north"], 1 + radius(members["mag"]))
    plot.symbols("spectrum", scene.spectra["east"], scene.spectra["north"], _BOX, key="spectrum")
    plot.symbols("position", 0, 0, _CROSS, key="candidate")
    center = scene.offset(scene["center_ra"], scene["center_dec"])
    plot.symbols("center", *center, _DIAMOND, key="optical centre")
    note = "" if len(magnitude) else "The survey has no galaxies here."
    if len(others) == _MOST_FIELD_GALAXIES:
        note = f"Of the other galaxies, the brightest {_MOST_FIELD_GALAXIES:,} are drawn."
    return Panel("Sky", (plot,), note)


def _colors(scene: Scene, model: ColorModel | None) -> Panel:
    title, galaxies, z = "Colour and magnitude", scene.galaxies, scene["z_best"]
    bands = model.bands if model else bands_in(galaxies)
    if len(bands) < 2 or not len(galaxies["ra"]):
        return Panel(title, note="There are no galaxies with colours here.")
    band = model.reference_band if model else reference_band(galaxies)
    magnitude = galaxies[f"mag_{band}"]
    if model and "mag_total" in galaxies:
        # The model's slope and m* are in total magnitudes.
        magnitude = np.where(np.isnan(galaxies["mag_total"]), magnitude, galaxies["mag_total"])
    separation = np.hypot(galaxies["east"], galaxies["north"])
    others = _others(scene, ~(separation * scene.kpc_per_arcmin > _CIRCLE_KPC))
    member_mag, firm = scene.of_members(magnitude), scene.members["is_member"] > 0
    x = Axis(f"{band} magnitude", *span(np.r_[member_mag, magnitude[others]], 4), _WIDE)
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
        plot = Plot(name, x, Axis(name, low - 0.1, high + 0.2, _TALL))
        if model:
            ridge, scatter = ridges[index], 2 * model.scatter(z)[index]
            plot.band("model-band", grid, ridge - scatter, ridge + scatter)
            plot.line("model", grid, ridge, key=f"model at z = {z:.3f}, ± 2\u03c3 intrinsic")
            plot.upright("guide", float(model.m_star(z)), key="m*")
        where = "other within 500 kpc" if z > 0 else "other"
        plot.symbols("field size1", magnitude[others], color[others], key=where)
        _draw_members(plot, scene, member_mag, member_color, 7)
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
    plot.symbols("rug", scene.spectra["z_spec"], plot.y.start, "v-22", key="spectra")


def _likelihood(scene: Scene, z: np.ndarray, curve: np.ndarray) -> Panel:
    finite = curve[np.isfinite(curve)]
    low, high = max(finite.min(initial=0), -finite.max(initial=5)), finite.max(initial=5)
    end = 1.03 * np.nanmax(
        [z[np.isfinite(curve)].max(initial=0.2), scene["z_known"], scene["z_best"]]
    )
    plot = Plot(
        "Likelihood against redshift",
        Axis("redshift", 0, end, _WIDE),
        Axis("ln likelihood", low - 0.07 * (high - low), high + 0.16 * (high - low), _TALL),
    )
    if scene["z_max"] < end:
        plot.band("shallow", [scene["z_max"], end], plot.y.start, plot.y.end, key="too shallow")
    _mark_redshifts(plot, scene)
    plot.line("curve", z, curve)
    for peak in (peak for peak in scene.peaks if peak["z_phot"] is not None):
        height = float(np.interp(peak["z_phot"], z, curve))
        plot.symbols("peak", peak["z_phot"], height, key="peak")
        plot.label("peak-name", peak["z_phot"], height, str(peak["peak"]))
    return Panel(plot.title, (plot,))


def _photo_z(scene: Scene) -> Panel:
    """Stands in for the likelihood, where the method scans none."""
    title, galaxies = "Photometric redshifts", scene.galaxies
    z = galaxies.get("z_phot", np.empty(0))
    if not np.isfinite(z).any():
        return Panel("Redshift", note="There is no likelihood curve, and no galaxy has a photo-z.")
    near = ~(np.hypot(galaxies["east"], galaxies["north"]) * scene.kpc_per_arcmin > _CIRCLE_KPC)
    edges = np.arange(0, np.nanmax([1, scene["z_best"], scene["z_known"]]) + 0.11, 0.025)
    counts = np.histogram(z[near], edges)[0]
    members = np.histogram(scene.members["z_phot"][scene.members["is_member"] > 0], edges)[0]
    top = 1.1 * max(counts.max(), members.max(), 5)
    plot = Plot(title, Axis("photo-z", 0, edges[-1], _WIDE), Axis("galaxies", 0, top, _TALL))
    steps = np.repeat(edges, 2)[1:-1]
    where = "all within 500 kpc" if scene["z_best"] > 0 else "all"
    plot.band("bars", steps, 0, np.repeat(counts, 2), key=where)
    if members.any():
        plot.band("member-bars", steps, 0, np.repeat(members, 2), key="members")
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
    listed = (members[name][:LISTED_GALAXIES] for name in ("ra", "dec", "z_spec"))
    ra, dec, member_z = listed
    drawn = np.isfinite(member_z)
    free = near & (
        geometry.nearest_within(
            spectra["ra"], spectra["dec"], ra[drawn], dec[drawn], MATCH_ARCSEC / 60
        )
        < 0
    )
    scale, unit = (scene.kpc_per_arcmin, "kpc") if scene["z_best"] > 0 else (1.0, "arcmin")
    reach = scene.half_width_arcmin * scale
    x = Axis(f"{unit} from the candidate", -0.02 * reach, 1.02 * reach, _WIDE)
    across = [x.start, x.end]
    if np.isfinite(z):
        y, member_y = (rest_frame_velocity(s["z_spec"], z) for s in (spectra, members))
        plot = Plot("Velocities", x, Axis("rest-frame km/s", -_WINDOW_KM_S, _WINDOW_KM_S, _TALL))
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
        plot = Plot("Spectra", x, Axis("redshift", *span(np.r_[y[near], z], 0.2), _TALL))
        plot.band("model-band", across, z - error, z + error)
        plot.line("model", across, z, key="z_phot")
        note = "There is no z_spec to measure velocities from."
    plot.symbols("field size2", distance[free] * scale, y[free], key="other")
    _draw_members(plot, scene, np.hypot(members["east"], members["north"]) * scale, member_y, 8)
    return Panel("Velocities", (plot,), note)
