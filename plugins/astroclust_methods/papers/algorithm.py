"""Algorithm 1 of Mahmoud et al. (2016), but for the step that groups the galaxies."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from astroclust import (
    AstroclustError,
    Detection,
    Detections,
    Field,
    Method,
    Positions,
    Tile,
    UsageError,
)
from astroclust.science import density

_MAGNITUDES = ("mag_g", "mag_r", "mag_i", "mag_z")
#: The bluer and the redder band of each of the six colours.
_BLUE, _RED = np.triu_indices(len(_MAGNITUDES), 1)
#: Fewer cannot be split into groups.
FEWEST_GALAXIES = 3
# One galaxy whose error is given as nearly zero would otherwise set the redshift alone.
_SMALLEST_PHOTO_Z_ERR = 0.005
#: The core radius of the profile behind the score, as a share of the aperture.
_PROFILE_CORE = 0.2
#: The weight of a flat redshift distribution, which stands in where a small cone has no field.
_FLAT_GALAXIES = 20
#: K-means takes the best of this many seeded starts, since one may end in a poor minimum.
_STARTS = 4
#: Stands in for a length or a distance of zero.
_TINY = 1e-12


@dataclass(frozen=True, kw_only=True)
class ColourGrouping(Method):
    """Group the central galaxies by colour and magnitude, then settle on a redshift."""

    # As in the paper. 500 kpc fits inside from z = 0.042.
    field_radius_arcmin: ClassVar[float] = 10.0

    core_radius_arcmin: float = density.CORE_RADIUS_ARCMIN
    z_phot_min: float = density.Z_PHOT_MIN
    z_phot_max: float = density.Z_PHOT_MAX
    z_phot_relative_err_max: float = density.Z_PHOT_RELATIVE_ERR_MAX
    mag_i_max: float = density.MAG_I_MAX
    mag_i_err_max: float = density.MAG_I_ERR_MAX
    k: int = 2
    threshold: float = 0.8
    bin_width: float = 0.05
    radius_kpc: float = density.RADIUS_KPC
    z_window: float = density.PHOTO_Z_WINDOW
    z_tolerance: float = 0.001
    max_iterations: int = 50
    z_err_floor: float = 0.015
    velocity_window_km_s: float = 3000.0

    def __post_init__(self) -> None:
        self._require(0.01, self.field_radius_arcmin, "core_radius_arcmin")
        self._require(0, 5, "z_phot_min", "z_phot_max")
        self._require(0, np.inf, "z_phot_relative_err_max", "mag_i_max", "mag_i_err_max")
        self._require(1, 20, "k")
        self._require(0, 1, "threshold", "z_tolerance", "z_err_floor")
        self._require(0.001, 1, "bin_width", "z_window")
        self._require(10, 5000, "radius_kpc")
        self._require(1, 1000, "max_iterations")
        self._require(10, 300_000, "velocity_window_km_s")
        if self.z_phot_min >= self.z_phot_max:
            raise UsageError("z_phot_min must be below z_phot_max.")

    def _require(self, low: float, high: float, *names: str) -> None:
        for name in names:
            if not low <= (value := getattr(self, name)) <= high:
                raise UsageError(f"{name} must be from {low:g} to {high:g}, not {value}.")

    def _require_choice(self, name: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value}.")

    @abstractmethod
    def group(self, features: np.ndarray) -> np.ndarray:
        """Steps 3 and 4: each galaxy's distance to the centre of each group, shape (n, k)."""

    def membership(self, field: Field) -> np.ndarray:
        if field.cz_km_s is None:
            return self.detect(field).probability
        return self.fit_velocities(field).probability

    def detect_many(self, tile: Tile, positions: Positions) -> Detections:
        # Cutting the tile once spares every position the galaxies that it would drop.
        rows = np.flatnonzero(self._usable(tile.columns))
        names = ("ra", "dec", "z_phot", "z_phot_err", *_MAGNITUDES)
        columns = {name: tile.columns[name][rows] for name in names if name in tile.columns}
        found = super().detect_many(replace(tile, columns=columns), positions)
        return replace(found, members={**found.members, "row": rows[found.members["row"]]})

    def detect(self, field: Field) -> Detection:
        rows = np.flatnonzero(self._usable(field))
        separation, z_phot = field.separation_arcmin[rows], field["z_phot"][rows]
        probability, is_member = np.zeros(len(field)), np.zeros(len(field), bool)
        z_tentative = self._tentative_redshift(field, rows[separation < self.core_radius_arcmin])
        if np.isnan(z_tentative):
            return Detection(probability=probability)

        z, converged = z_tentative, False
        tried: list[float] = []
        # A galaxy on the window's edge can send the redshift back and forth for ever.
        while not converged and z not in tried and len(tried) < self.max_iterations:
            tried.append(z)
            aperture = float(density.aperture_arcmin(z, field.cosmology, self.radius_kpc))
            aperture = min(aperture, self.field_radius_arcmin)
            inside = slice(np.searchsorted(separation, aperture))
            members = rows[inside][density.in_window(z_phot[inside], z, self.z_window)]
            if not len(members):
                return Detection(probability=probability)
            weight = self._photo_z_err(field, members, z) ** -2
            z = float(weight @ field["z_phot"][members] / weight.sum())
            converged = abs(z - tried[-1]) < self.z_tolerance

        near_z = density.in_window(z_phot, tried[-1], self.z_window)
        expected = self._field_density(separation, near_z, z) * np.pi * aperture**2
        richness = max(len(members) - expected, 0.0)
        # A cluster of at least one galaxy keeps the score ranking positions with no excess.
        size = max(richness, 1.0)
        odds = size / expected * _profile(field.separation_arcmin[members] / aperture)
        probability[members], is_member[members] = odds / (1 + odds), True
        magnitude = field["mag_r"][members]
        bcg = members[np.nanargmin(magnitude)] if np.isfinite(magnitude).any() else None
        formal_err = float(weight.sum() ** -0.5)
        return Detection(
            probability=probability,
            is_member=is_member,
            center_ra=np.nan if bcg is None else float(field["ra"][bcg]),
            center_dec=np.nan if bcg is None else float(field["dec"][bcg]),
            score=float(np.log1p(odds).sum() - size),
            z_phot=z,
            z_phot_err=float(np.hypot(formal_err, self.z_err_floor * (1 + z))),
            richness=richness,
            richness_err=len(members) ** 0.5,
            details={
                "z_tentative": z_tentative,
                "z_phot_formal_err": formal_err,
                "n_field": expected,
                "iterations": len(tried),
                "converged": converged,
            },
        )

    def _usable(self, columns: Mapping[str, np.ndarray] | Field) -> np.ndarray:
        if missing := [name for name in _MAGNITUDES if name not in columns]:
            raise AstroclustError(
                f"This method needs g, r, i and z magnitudes, and the galaxies have no "
                f"{', '.join(missing)}. Import them with `--column {missing[0]}=NAME`, "
                "or choose another method from `astroclust methods`."
            )
        return density.usable(
            columns,
            z_phot_min=self.z_phot_min,
            z_phot_max=self.z_phot_max,
            z_phot_relative_err_max=self.z_phot_relative_err_max,
            mag_i_max=self.mag_i_max,
            mag_i_err_max=self.mag_i_err_max,
        )

    def _tentative_redshift(self, field: Field, core: np.ndarray) -> float:
        """Steps 2 to 6, on the usable galaxies of the core. NaN if too few are left."""
        magnitudes = np.column_stack([field[name][core] for name in _MAGNITUDES]).astype(float)
        complete = np.isfinite(magnitudes).all(axis=1)
        core, magnitudes = core[complete], magnitudes[complete]
        if len(core) < FEWEST_GALAXIES:
            return np.nan
        features = unit_range(np.hstack([magnitudes, magnitudes[:, _BLUE] - magnitudes[:, _RED]]))
        mag_r = field["mag_r"][core]
        share = share_in_group_of(self.group(features), int(mag_r.argmin()))
        kept = (share > 0) & (share >= self.threshold)
        if not kept.any():
            return np.nan
        bins = (field["z_phot"][core[kept]] / self.bin_width).astype(int)
        heights = np.bincount(bins)
        flux = np.bincount(bins, 10 ** (-0.4 * (mag_r[kept] - mag_r.min())))
        # Of equally full bins, the most luminous is the peak.
        peak = np.where(heights == heights.max(), flux, -1).argmax()
        return float((peak + 0.5) * self.bin_width)

    def _photo_z_err(self, field: Field, rows: np.ndarray, z: float) -> np.ndarray:
        given = field["z_phot_err"][rows] if "z_phot_err" in field else np.full(len(rows), np.nan)
        known = np.maximum(given, _SMALLEST_PHOTO_Z_ERR, dtype=float)
        return np.where(given > 0, known, self.z_window * (1 + z))

    def _field_density(self, separation: np.ndarray, near_z: np.ndarray, z: float) -> float:
        """Galaxies per arcmin² that the redshift window would hold without a cluster.

        It is the density of the galaxies at other redshifts, times the ratio of the two kinds
        in the field's outer half. A survey's edge leaves that ratio alone, and can only lower
        the density in a circle, so the highest of three circles is taken.
        """
        radii = self.field_radius_arcmin * np.array([0.25, 0.5, 1])
        others = separation[~near_z]
        others_density = np.max((np.searchsorted(others, radii) + 1) / (np.pi * radii**2))
        outer = near_z[slice(*np.searchsorted(separation, radii[1:]))]
        flat_share = min(2 * self.z_window * (1 + z) / (self.z_phot_max - self.z_phot_min), 0.5)
        share = (np.count_nonzero(outer) + _FLAT_GALAXIES * flat_share) / (
            len(outer) + _FLAT_GALAXIES
        )
        return float(others_density * share / (1 - share))


def _profile(radius: np.ndarray) -> np.ndarray:
    """A King profile at radii in apertures, scaled to a mean of 1 over the aperture."""
    return 1 / ((radius**2 + _PROFILE_CORE**2) * np.log1p(_PROFILE_CORE**-2))


def unit_range(features: np.ndarray) -> np.ndarray:
    """Each column scaled to [0, 1]. One that is constant, to rounding, becomes 0."""
    low = features.min(axis=0)
    span = features.max(axis=0) - low
    return (features - low) / np.where(span > 1e-9, span, np.inf)


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), _TINY)


def kmeans(points: np.ndarray, k: int, *, cosine: bool = False) -> np.ndarray:
    """Each point's distance to each of k centres. The same points give the same answer.

    Parameters
    ----------
    points
        Shape (n, d).
    k
        The number of groups.
    cosine
        Group the points by direction alone, and give distances as 1 - cosine.

    Returns
    -------
    numpy.ndarray
        Squared Euclidean distances unless `cosine`, shape (n, k). Where the points fill fewer
        than k groups, there are fewer columns.
    """
    # scikit-learn takes half a second to import, and listing the methods imports this module.
    from sklearn import config_context
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    points = unit_length(points) if cosine else points
    with (
        # On a few dozen points, checking the arguments is much of the cost.
        config_context(assume_finite=True, skip_parameter_validation=True),
        # It warns when there are fewer distinct points than groups; the empty ones are dropped.
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        fit = KMeans(min(k, len(points)), n_init=_STARTS, random_state=0).fit(points)
    centers = fit.cluster_centers_[np.unique(fit.labels_)]
    if cosine:
        return np.maximum(1 - points @ unit_length(centers).T, 0)
    return np.asarray(cdist(points, centers, "sqeuclidean"))


def share_in_group_of(distances: np.ndarray, row: int) -> np.ndarray:
    """Equation 2 of Mahmoud et al., for the group that holds one row; 0 outside that group."""
    labels = distances.argmin(axis=1)
    # A point can sit on a centre.
    closeness = 1 / np.maximum(distances, _TINY)
    return np.where(labels == labels[row], closeness[:, labels[row]] / closeness.sum(axis=1), 0)
