"""Spherical geometry on arrays. Positions are in degrees, and arguments broadcast."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from scipy.spatial import KDTree

__all__ = [
    "chord",
    "chord_to_arcmin",
    "from_plane",
    "from_vectors",
    "nearest_within",
    "quick_tree",
    "separation_arcmin",
    "to_plane",
    "unit_vectors",
    "wrap_ra",
]


def unit_vectors(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Points on the unit sphere, shape (..., 3)."""
    (sin_lon, cos_lon), (sin_lat, cos_lat) = map(_sin_cos, np.broadcast_arrays(ra, dec))
    return np.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat], axis=-1)


def _sin_cos(degrees: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """From the tangent of the half angle, which NumPy works out far faster than either."""
    tangent = np.tan(np.multiply(degrees, np.pi / 360, dtype=float))
    twice_cos2 = 2 / (1 + tangent * tangent)
    return tangent * twice_cos2, twice_cos2 - 1


def from_vectors(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """RA in [0, 360) and Dec of vectors of any length, shape (..., 3)."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return wrap_ra(np.degrees(np.arctan2(y, x))), np.degrees(np.arctan2(z, np.hypot(x, y)))


def wrap_ra(ra: ArrayLike) -> np.ndarray:
    """RA in [0, 360)."""
    # A tiny negative angle rounds to 360 under one modulo.
    return np.mod(np.mod(ra, 360.0), 360.0)


def chord(angle_arcmin: ArrayLike) -> np.ndarray:
    """The straight distance between two unit vectors that are this angle apart."""
    return 2 * np.sin(np.radians(np.minimum(angle_arcmin, 180 * 60) / 60) / 2)


def chord_to_arcmin(length: ArrayLike) -> np.ndarray:
    """The inverse of `chord`."""
    return 60 * np.degrees(2 * np.arcsin(np.minimum(length, 2.0) / 2))


def separation_arcmin(
    ra1: ArrayLike, dec1: ArrayLike, ra2: ArrayLike, dec2: ArrayLike
) -> np.ndarray:
    """The great-circle distance between positions in degrees."""
    difference = unit_vectors(ra1, dec1) - unit_vectors(ra2, dec2)
    return chord_to_arcmin(np.linalg.norm(difference, axis=-1))


def _axes(ra: ArrayLike, dec: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit vectors out, east and north at a position."""
    out, north = unit_vectors(ra, dec), unit_vectors(ra, np.add(dec, 90.0))
    return out, np.cross(north, out), north


def to_plane(
    ra: ArrayLike, dec: ArrayLike, center_ra: ArrayLike, center_dec: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Arcmin east and north of a centre. This is the azimuthal equidistant projection.

    Parameters
    ----------
    ra, dec, center_ra, center_dec
        In degrees.

    Returns
    -------
    east, north : numpy.ndarray
        In arcmin. Distances and bearings from the centre are exact.
    """
    (sin_lon, cos_lon), (sin_lat, cos_lat) = _sin_cos(np.subtract(ra, center_ra)), _sin_cos(dec)
    sin_center, cos_center = _sin_cos(center_dec)
    east, ahead = cos_lat * sin_lon, cos_lat * cos_lon
    north = cos_center * sin_lat - sin_center * ahead
    out = sin_center * sin_lat + cos_center * ahead
    sine = np.maximum(np.sqrt(east**2 + north**2), np.finfo(float).tiny)
    scale = 60 * np.degrees(np.arctan2(sine, out)) / sine
    return east * scale, north * scale


def from_plane(
    east_arcmin: ArrayLike, north_arcmin: ArrayLike, center_ra: ArrayLike, center_dec: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `to_plane`."""
    x, y = (np.radians(np.divide(a, 60))[..., None] for a in (east_arcmin, north_arcmin))
    out, east, north = _axes(center_ra, center_dec)
    angle = np.hypot(x, y)
    return from_vectors(np.cos(angle) * out + np.sinc(angle / np.pi) * (x * east + y * north))


def nearest_within(
    ra: ArrayLike, dec: ArrayLike, to_ra: ArrayLike, to_dec: ArrayLike, radius_arcmin: float
) -> np.ndarray:
    """For each position, the index of the nearest `to` position within the radius, or -1."""
    targets = unit_vectors(to_ra, to_dec).reshape(-1, 3)
    distance, index = quick_tree(targets).query(
        unit_vectors(ra, dec), distance_upper_bound=float(chord(radius_arcmin))
    )
    return np.where(np.isfinite(distance), index, -1)


def quick_tree(points: np.ndarray) -> "KDTree":
    """An index of points that takes half the usual time to build, and is as quick to ask.

    Parameters
    ----------
    points : numpy.ndarray
        Cartesian coordinates, shape (n, dimensions).

    Returns
    -------
    scipy.spatial.KDTree
    """
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)


def sexagesimal(ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As 12:34:56.789 and +01:23:45.67."""
    from astropy.coordinates import Angle

    if not len(ra):
        return np.empty(0, str), np.empty(0, str)
    # Rounding comes first, so that the last millisecond of the day is not written as hour 24.
    hours = np.round(ra * 240, 3) % 86_400 / 3600
    return (
        Angle(hours, "hourangle").to_string(sep=":", precision=3, pad=True),
        Angle(dec, "deg").to_string(sep=":", precision=2, pad=True, alwayssign=True),
    )
