"""Taking out colour offsets that vary over the sky, from dust, seeing or calibration.

The field's mean colour is the same everywhere, so its local departure is the offset. Real
structure moves that mean too, so good photometry is better left alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from astroclust.method import ReadColumns
from astroclust.sky import geometry

from .background import COLOR_MAGS
from .photometry import Photometry

# All of these are our own choices.
# The local offset is a mean over so many galaxies, worked out at every eighth galaxy.
_NEIGHBOURS = 50
_ANCHOR_STRIDE = 8
# Fewer well-measured galaxies than this cannot show whether the colours vary.
_FEWEST_GALAXIES = 2000
#: Offsets are taken out where they scatter by more than this, beyond what chance gives.
PATCHY_MAG = 0.06
# A galaxy is well measured if no band's variance, in mag², is above this.
_LARGEST_VARIANCE = 0.3**2
# Departures from the usual colour are clipped at this many magnitudes.
_LARGEST_RESIDUAL = 0.8
# Galaxies of one colour flock together, so a mean of them scatters this many times a fair one.
_CLUMPING = 2.0


@dataclass(frozen=True, eq=False)
class Flattening:
    #: The usual colours at each of `COLOR_MAGS`, and in a last column the usual size.
    usual: np.ndarray
    #: How colours change with size, which is the reference magnitude less the total one.
    size_slopes: np.ndarray
    #: The scatter over the sky of the steadiest colour, which real structure hardly moves.
    spread_mag: float

    def apply(
        self, photometry: Photometry, columns: ReadColumns, reference_band: str
    ) -> Photometry:
        # The fits in released catalogs are padded to four colours.
        n = photometry.colors.shape[1]
        values = _with_size(photometry, columns, reference_band)
        residual, known = _residuals(photometry, values, self.usual[:, [*range(n), -1]])
        by_size = residual[:, -1:] * self.size_slopes[:n]
        colors = photometry.colors - by_size
        if known.sum() >= _NEIGHBOURS:
            colors -= _local_means(residual[:, :-1] - by_size, known, columns)
        return photometry._replace(colors=colors.astype(np.float32))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Flattening":
        return cls(np.array(values["usual"]), np.array(values["size_slopes"]), values["spread_mag"])


def fit_flattening(
    photometry: Photometry, columns: ReadColumns, reference_band: str
) -> Flattening | None:
    """None unless the colours are seen to vary over the sky."""
    values = _with_size(photometry, columns, reference_band)
    known = _residuals(photometry, values, np.zeros((len(COLOR_MAGS), values.shape[1])))[1]
    near = {mag: known & (np.abs(photometry.mag - mag) < 0.4) for mag in COLOR_MAGS}
    medians = {
        mag: np.median(values[rows], axis=0) for mag, rows in near.items() if rows.sum() > 30
    }
    if known.sum() < _FEWEST_GALAXIES or not medians:
        return None
    tracks = np.transpose(list(medians.values()))
    usual = np.column_stack([np.interp(COLOR_MAGS, list(medians), track) for track in tracks])
    residual = _residuals(photometry, values, usual)[0]
    size = residual[known, -1]
    size_slopes = (size - size.mean()) @ residual[known, :-1] / (len(size) * (size.var() + 0.01))
    residual = residual[:, :-1]
    offsets = _local_means(residual, known, columns)[known]
    excess = offsets.var(axis=0) - residual[known].var(axis=0) * _CLUMPING / _NEIGHBOURS
    excess = excess[(photometry.variances[:, :-1] < _LARGEST_VARIANCE).any(axis=0)]
    if excess.max(initial=0) <= PATCHY_MAG**2:
        return None
    return Flattening(usual, size_slopes, float(np.sqrt(max(excess.min(), 0))))


def _with_size(photometry: Photometry, columns: ReadColumns, reference_band: str) -> np.ndarray:
    return np.column_stack(
        [photometry.colors, np.nan_to_num(columns[f"mag_{reference_band}"] - photometry.mag)]
    )


def _residuals(
    photometry: Photometry, values: np.ndarray, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Departures from the usual values, and which galaxies are measured well enough to count."""
    expected = np.column_stack([np.interp(photometry.mag, COLOR_MAGS, track) for track in usual.T])
    residual = np.nan_to_num(values - expected).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    well = photometry.variances < _LARGEST_VARIANCE
    # A band that no galaxy has is no reason to leave any out.
    return residual, (well | ~well.any(axis=0)).all(axis=1) & np.isfinite(photometry.mag)


def _local_means(residual: np.ndarray, known: np.ndarray, columns: ReadColumns) -> np.ndarray:
    """At each galaxy, the mean over its nearest well-measured neighbours."""
    from scipy.spatial import KDTree

    vectors = geometry.unit_vectors(columns["ra"], columns["dec"])
    anchors = vectors[known][::_ANCHOR_STRIDE]
    near = KDTree(vectors[known]).query(anchors, _NEIGHBOURS)[1]
    return residual[known][near].mean(axis=1)[KDTree(anchors).query(vectors)[1]]
