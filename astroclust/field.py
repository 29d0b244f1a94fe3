"""What a method is given: the galaxies of a sky tile, and those round one position."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from astroclust.columns import ColumnsWithIds, ReadColumns, unread
from astroclust.errors import AstroclustError
from astroclust.photometry import bands_in
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology
from astroclust.sky.coverage import Coverage
from astroclust.sky.maps import SkyMap

if TYPE_CHECKING:
    from scipy.spatial import KDTree

T = TypeVar("T")

# A depth map is averaged over a place and six points this far round it.
_AVERAGED_ARCMIN = 1.0


class MissingColumnError(AstroclustError, KeyError):
    """A method asked for a column that the galaxies lack."""

    __str__ = Exception.__str__


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class Field:
    """The galaxies round one position, nearest first, as read-only columns.

    `field["mag_r"]` has shape (n,) with NaN for unknown; `len(field)` is n. In a `cluster`
    run there are no spectra here, so that z_phot can be validated against them. In a `virgo`
    run every galaxy has `cz`, and `field.cz_km_s` is the starting velocity.
    """

    def __init__(
        self,
        columns: ReadColumns,
        *,
        ra: float,
        dec: float,
        rows: np.ndarray | None = None,
        separation_arcmin: np.ndarray | None = None,
        position_err_arcsec: float = np.nan,
        cz_km_s: float | None = None,
        distance_mpc: float | None = None,
        cosmology: Cosmology | None = None,
        seed: int = 0,
        cz_range_km_s: float | None = None,
        footprint: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        if rows is None or separation_arcmin is None:
            rows = np.arange(len(columns["ra"]))
            separation_arcmin = geometry.separation_arcmin(columns["ra"], columns["dec"], ra, dec)
        order = np.argsort(separation_arcmin, kind="stable")
        self._columns = columns
        self._gathered: dict[str, np.ndarray] = {}
        #: Where each galaxy stands in the columns that the field was cut from.
        self.rows = read_only(rows[order])
        self.separation_arcmin = read_only(separation_arcmin[order])
        self.ra = ra
        self.dec = dec
        self.position_err_arcsec = position_err_arcsec
        self.cz_km_s = cz_km_s
        #: A measured distance, for a cluster too near for cz/H0; otherwise None.
        self.distance_mpc = distance_mpc
        self.cosmology = cosmology or Cosmology()
        #: The run's seed: the only randomness that a method may use.
        self.seed = seed
        #: How wide a range of velocity the start was picked from, if it was not known beforehand.
        self.cz_range_km_s = cz_range_km_s
        #: In a run on velocities with an imported footprint: the covered share at each RA and Dec.
        self.footprint = footprint

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._gathered:
            if name not in self._columns:
                raise MissingColumnError(
                    f"The galaxies have no {name}; they have {', '.join(self._columns)}."
                )
            self._gathered[name] = read_only(self._columns[name][self.rows])
        return self._gathered[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def bands(self) -> tuple[str, ...]:
        """The bands that have magnitudes, blue to red."""
        return bands_in(self._columns)

    @cached_property
    def offsets_arcmin(self) -> np.ndarray:
        """East and north of the position, shape (n, 2)."""
        offsets = geometry.to_plane(self["ra"], self["dec"], self.ra, self.dec)
        return read_only(np.column_stack(offsets))

    @cached_property
    def features(self) -> np.ndarray:
        """Shape (n, k), unscaled, NaN where a band is missing.

        For `cluster`: the magnitudes, then every colour, of g, r, i and z (of all bands where
        the survey has fewer than two of those). For `virgo`: arcmin east, arcmin north, cz.
        """
        if self.cz_km_s is not None:
            return read_only(np.column_stack([self.offsets_arcmin, self["cz"]]))
        optical = [band for band in "griz" if f"mag_{band}" in self]
        magnitudes = [self[f"mag_{b}"] for b in (optical if len(optical) > 1 else self.bands)]
        colours = [blue - red for blue, red in combinations(magnitudes, 2)]
        return read_only(np.column_stack([np.empty((len(self), 0)), *magnitudes, *colours]))


@dataclass(frozen=True)
class Positions:
    """Places to look at, as arrays of shape (n,). An unknown position error is NaN."""

    ra: np.ndarray
    dec: np.ndarray
    position_err_arcsec: np.ndarray

    def __len__(self) -> int:
        return len(self.ra)

    def __getitem__(self, rows: np.ndarray | slice) -> "Positions":
        return Positions(self.ra[rows], self.dec[rows], self.position_err_arcsec[rows])


class _kept(cached_property[T]):
    """Before Python 3.12, `cached_property` makes threads wait even for different objects."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self.attrname, self.func(instance))
        return value


@dataclass(frozen=True, eq=False)
class Tile:
    """The galaxies of a patch of sky and its margin, loaded and indexed once."""

    columns: ReadColumns
    #: The centre, which is also the origin of `coverage` and `offsets_arcmin`.
    ra: float
    dec: float
    cosmology: Cosmology
    seed: int = 0
    #: How many threads a method may use.
    threads: int = 1
    #: The survey's imported maps round the tile: its covered share, and its 10-sigma depth.
    footprint: SkyMap | None = None
    depth_map: SkyMap | None = None

    def __len__(self) -> int:
        return len(self.columns["ra"])

    @_kept
    def tree(self) -> "KDTree":
        """An index of the galaxies' unit vectors."""
        return geometry.quick_tree(geometry.unit_vectors(self.columns["ra"], self.columns["dec"]))

    @_kept
    def plane_tree(self) -> "KDTree":
        """An index of `offsets_arcmin`."""
        return geometry.quick_tree(np.column_stack(self.offsets_arcmin))

    @_kept
    def offsets_arcmin(self) -> tuple[np.ndarray, np.ndarray]:
        """Each galaxy's offset east and north of the tile's centre."""
        return geometry.to_plane(self.columns["ra"], self.columns["dec"], self.ra, self.dec)

    @_kept
    def coverage(self) -> Coverage:
        """The sky that has galaxies and lies on the survey's maps."""
        footprint, depth_map = self.footprint, self.depth_map
        if footprint is None and depth_map is None:
            return Coverage.from_galaxies(*self.offsets_arcmin, tree=self.plane_tree)

        def share(east: np.ndarray, north: np.ndarray) -> np.ndarray:
            ra, dec = geometry.from_plane(east, north, self.ra, self.dec)
            covered = footprint.at(ra, dec) if footprint else 1.0
            return np.asarray(covered * (depth_map.contains(ra, dec) if depth_map else 1.0))

        # A depth map is seldom fine enough to show the holes round stars.
        return Coverage.from_galaxies(
            *self.offsets_arcmin, share, find_holes=footprint is None, tree=self.plane_tree
        )

    def with_photometry(self, columns: ReadColumns) -> "Tile":
        """The same galaxies with some columns replaced. It shares the indexes and the coverage."""
        tile = copy(self)
        vars(tile)["columns"] = ColumnsWithIds({**unread(self.columns), **columns})
        return tile

    def mapped_depth_mag(self, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        """The mean of the depth map round each offset in arcmin; NaN where there is no map."""
        if self.depth_map is None:
            return np.full(len(east), np.nan)
        around = _AVERAGED_ARCMIN * np.r_[0, np.exp(2j * np.pi * np.arange(6) / 6)]
        points = ((east + 1j * north)[:, None] + around).ravel()
        depth = self.depth_map.at(*geometry.from_plane(points.real, points.imag, self.ra, self.dec))
        return np.ma.masked_invalid(depth.reshape(-1, len(around))).mean(axis=1).filled(np.nan)

    def fields(self, positions: Positions, radius_arcmin: float) -> Iterator[Field]:
        """The field of each position, in order."""
        radius = float(geometry.chord(radius_arcmin))
        for index, vector in enumerate(geometry.unit_vectors(positions.ra, positions.dec)):
            rows = np.sort(np.array(self.tree.query_ball_point(vector, radius), dtype=np.intp))
            offsets = self.tree.data[rows] - vector
            yield Field(
                self.columns,
                ra=float(positions.ra[index]),
                dec=float(positions.dec[index]),
                rows=rows,
                separation_arcmin=geometry.chord_to_arcmin(
                    np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
                ),
                position_err_arcsec=float(positions.position_err_arcsec[index]),
                cosmology=self.cosmology,
                seed=self.seed,
            )
