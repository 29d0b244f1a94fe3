"""The sky round a candidate."""

import numpy as np

from astroclust.report.plot import SQUARE, Axis, Panel, Plot
from astroclust.report.scenes import CIRCLE_KPC, MOST_FIELD_GALAXIES, Scene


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
    center = scene.offset(scene["center_ra"], scene["center_dec"])
    plot.symbols("center", *center, "diamond", key="optical centre")
    return Panel("Sky", (plot,), " ".join(notes))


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
