"""What lies round each candidate, loaded a sky tile at a time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.catalog.database import CatalogPath
from astroclust.catalog.reporting import Curve, decoded_curve
from astroclust.catalog.runs import Run
from astroclust.colors.model import ColorModel
from astroclust.columns import Columns, take_rows
from astroclust.engine.measurement import Task, measure
from astroclust.engine.record import RunOptions, set_up
from astroclust.engine.tiles import SurveyStore, own_spectra
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.photometry import reference_band
from astroclust.progress import silent
from astroclust.report.backdrop import Backdrop, read_backdrop
from astroclust.report.contents import Result, number_of
from astroclust.report.plot import Plot
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra
from astroclust.sky import geometry, pixels

#: This many galaxies, members first, are in the sheet's table.
LISTED_GALAXIES = 150
#: More dots than this make a sheet slow to open.
MOST_FIELD_GALAXIES = 1500
CIRCLE_KPC = 500.0
_HALF_WIDTH_KPC = 1000.0
_HALF_WIDTH_ARCMIN = (2.0, 30.0)
_HALF_WIDTH_WITHOUT_REDSHIFT_ARCMIN = 4.0
#: A scene grows by up to this factor to hold all the members.
_MOST_WIDENING = 2.0
_GRID = np.linspace(-1, 1, 9)


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The tables have `east` and `north`, in arcmin from the candidate."""

    result: Result
    #: The redshift of the scale and of the red sequence.
    z: float
    half_width_arcmin: float
    kpc_per_arcmin: float
    galaxies: Columns
    #: The band in which the sheet gives magnitudes, and those of `galaxies`.
    magnitude_band: str
    magnitude: np.ndarray
    #: With `row`, the place in `galaxies`, or -1.
    spectra: Columns
    #: With `row`, the place in `galaxies`, or -1 for one beyond the scene.
    members: Columns
    peaks: list[dict[str, Any]]
    curve: reporting.Curve | None
    backdrop: Backdrop

    def __getitem__(self, name: str) -> float:
        return number_of(self.result, name)

    def of_members(self, values: np.ndarray) -> np.ndarray:
        """A column of `galaxies`, for the members."""
        return np.append(values, np.nan)[self.members["row"]]

    @property
    def is_member(self) -> np.ndarray:
        return self.members["is_member"] > 0

    @property
    def distance_arcmin(self) -> np.ndarray:
        return np.hypot(self.galaxies["east"], self.galaxies["north"])

    @cached_property
    def pointing_rows(self) -> np.ndarray:
        """The row of each of `galaxies` in the sheet's list: `members`, and then `galaxies`."""
        n_members, seen = len(self.members["row"]), self.members["row"] >= 0
        rows = n_members + np.arange(len(self.magnitude))
        rows[self.members["row"][seen]] = np.flatnonzero(seen)
        return rows

    def others(self, among: np.ndarray | bool = True) -> np.ndarray:
        """The places in `galaxies` of the brightest that are not drawn as members."""
        drawn = self.is_member | (np.arange(len(self.is_member)) < LISTED_GALAXIES)
        rows = np.flatnonzero(among & ~np.isin(self.pointing_rows, np.flatnonzero(drawn)))
        return rows[np.argsort(self.magnitude[rows])[:MOST_FIELD_GALAXIES]]

    def draw_members(self, plot: Plot, x: np.ndarray, y: np.ndarray, radius: ArrayLike) -> None:
        firm, row = self.is_member, np.arange(len(x))
        listed, radii = row < LISTED_GALAXIES, np.broadcast_to(radius, len(x))
        rest = firm & ~listed
        plot.symbols("member unlisted", x[rest], y[rest], rows=row[rest])
        for style, key, rows in (("maybe", "less likely", ~firm), ("member", "member", firm)):
            rows = rows & listed
            plot.circles(style, x[rows], y[rows], radii[rows], rows=row[rows], key=key)


def scenes(
    catalog: Database,
    store: SurveyStore,
    run: Run,
    results: Sequence[Result],
    model: ColorModel | None,
) -> Iterator[Scene]:
    """A scene for each result, in sky order."""
    ra, dec, offset = (
        np.array([number_of(result, name) for result in results])
        for name in ("ra", "dec", "center_offset_arcmin")
    )
    z = np.array([_redshift_of(result) for result in results])
    scale = run.cosmology.kpc_per_arcmin(z)
    for index, result in enumerate(results):
        for chosen_ra, chosen_dec in result.get("chosen_centers", ()):
            apart = geometry.separation_arcmin(chosen_ra, chosen_dec, ra[index], dec[index])
            offset[index] = np.fmax(offset[index], apart)
    half = half_widths_arcmin(scale, offset)
    tiles = pixels.pixel_of(ra, dec, pixels.TILE_ORDER)
    for tile in np.unique(tiles):
        here = np.flatnonzero(tiles == tile).tolist()
        numbers = [results[index]["number"] for index in here]
        likely = [reporting.members_of(catalog, run.id, number) for number in numbers]
        furthest = [m["separation_arcmin"][m["is_member"] > 0].max(initial=0) for m in likely]
        half[here] = np.clip(1.03 * np.array(furthest), half[here], _MOST_WIDENING * half[here])
        galaxies, imported = store.read(_ranges(ra[here], dec[here], half[here]))
        own = own_spectra(galaxies)
        spectra = distinct_spectra({k: np.concatenate([own[k], imported[k]]) for k in own})
        vectors = [geometry.unit_vectors(rows["ra"], rows["dec"]) for rows in (galaxies, spectra)]
        for index, number, members in zip(here, numbers, likely, strict=True):
            square = ra[index], dec[index], half[index]
            seen = _square(galaxies, vectors[0], *square)
            members["east"], members["north"] = geometry.to_plane(
                members["ra"], members["dec"], ra[index], dec[index]
            )
            members["row"] = np.full(len(members["ra"]), -1)
            _, mine, theirs = np.intersect1d(
                members["galaxy"].astype(str), seen["id"].astype(str), True, return_indices=True
            )
            members["row"][mine] = theirs
            observed = _square(spectra, vectors[1], *square)
            observed["row"] = geometry.nearest_within(
                observed["ra"], observed["dec"], seen["ra"], seen["dec"], MATCH_ARCSEC / 60
            )
            name = results[index]["candidate"]
            band, magnitude = _magnitudes(seen, model)
            yield Scene(
                result=results[index],
                z=float(z[index]),
                half_width_arcmin=float(half[index]),
                kpc_per_arcmin=float(scale[index]),
                galaxies=seen,
                magnitude_band=band,
                magnitude=magnitude,
                spectra=observed,
                members=members,
                peaks=reporting.peaks_of(catalog, run.id, number),
                curve=reporting.curve_of(catalog, run.id, number),
                backdrop=read_backdrop(catalog, store, name, square[:2], half[index]),
            )


def _redshift_of(result: Result) -> float:
    """That at which the members were counted, which an unconfirmed candidate's z_best is not."""
    known = (number_of(result, name) for name in ("z_richness", "z_best", "z_phot"))
    return next((z for z in known if z > 0), np.nan)


def half_widths_arcmin(kpc_per_arcmin: np.ndarray, center_offset_arcmin: np.ndarray) -> np.ndarray:
    """The reach of each scene, before it is widened to hold the members."""
    half = np.nan_to_num(_HALF_WIDTH_KPC / kpc_per_arcmin, nan=_HALF_WIDTH_WITHOUT_REDSHIFT_ARCMIN)
    return np.clip(np.fmax(half, 1.2 * center_offset_arcmin), *_HALF_WIDTH_ARCMIN)


def _magnitudes(galaxies: Columns, model: ColorModel | None) -> tuple[str, np.ndarray]:
    band = model.reference_band if model else reference_band(galaxies)
    unknown = np.full(len(galaxies["ra"]), np.nan)
    if band is None:
        return "total", galaxies.get("mag_total", unknown)
    magnitude = galaxies.get(f"mag_{band}", unknown)
    if model and "mag_total" in galaxies:
        # The model's slope and m* are in total magnitudes.
        magnitude = np.where(np.isnan(galaxies["mag_total"]), magnitude, galaxies["mag_total"])
    return band, magnitude


def _ranges(ra: np.ndarray, dec: np.ndarray, half_arcmin: np.ndarray) -> np.ndarray:
    """Index ranges that hold the squares and little else: a tile may have only one candidate."""
    east, north = (np.outer(axis, half_arcmin) for axis in np.meshgrid(_GRID, _GRID))
    grid_ra, grid_dec = geometry.from_plane(east, north, ra, dec)
    reach = half_arcmin.max() * (_GRID[1] - _GRID[0]) / np.sqrt(2)
    return pixels.ranges_near(grid_ra.ravel(), grid_dec.ravel(), reach)


def _square(columns: Columns, vectors: np.ndarray, ra: float, dec: float, half: float) -> Columns:
    """The rows within `half` arcmin to each side. `vectors` are those of their positions."""
    near = vectors @ geometry.unit_vectors(ra, dec) > np.cos(np.radians(1.5 * half / 60))
    rows = np.flatnonzero(near)
    east, north = geometry.to_plane(columns["ra"][rows], columns["dec"][rows], ra, dec)
    inside = np.maximum(np.abs(east), np.abs(north)) <= half
    return take_rows(columns, rows[inside]) | {"east": east[inside], "north": north[inside]}


class Scanner:
    """Likelihood curves for a search, which stores none: its method is run again for each sheet."""

    def __init__(self, run: Run, db: CatalogPath) -> None:
        self._run, self._db = run, db

    @cached_property
    def _task(self) -> Task | None:
        run = self._run
        try:
            return set_up(run.kind, RunOptions.of(run, self._db), like=run).task
        except AstroclustError as error:
            logging.getLogger("astroclust").warning("The sheets have no curves. %s", error)
            return None

    def curves(self, results: Sequence[Result]) -> dict[int, Curve]:
        """By the results' numbers. There are none for other runs than a search."""
        if not self._run.kind.is_blind or not results or self._task is None:
            return {}
        ra, dec = (np.array([result[name] for result in results]) for name in ("ra", "dec"))
        positions = Positions(ra, dec, np.full(len(ra), np.nan))
        found = measure(self._task, positions, title="Curves", workers=1, progress=silent)
        if "curves" not in found:
            return {}
        columns = (found["curves"][k] for k in ("number", "z_min", "z_step", "log_likelihood"))
        return {
            results[index]["number"]: decoded_curve(*stored)
            for index, *stored in zip(*columns, strict=True)
        }
