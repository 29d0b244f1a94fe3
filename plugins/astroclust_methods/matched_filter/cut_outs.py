"""The field of sky that was cut out round the candidates, and so is crowded with their members.

Members gather at the centre and the field does not, which tells the two apart. The clusters are
measured against the field, their members are taken out of it, and that is repeated. What so few
galaxies cannot show of the field comes from the priors of `background`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from astroclust import Detections, Positions, Tile
from astroclust.sky import geometry
from astroclust.survey import Sample

# All of these are our own choices.
_ROUNDS = 3
# No members also solves the problem, so the first round takes the field for this much thinner.
_FIRST_THINNING = 1.5
# The field of a whole survey holds its share of cluster galaxies, so some members stay in this one.
# The share that leaves was set by benchmarks/richness.py.
_LEAVING_SHARE = 0.8
# The members of a peak below this score stay in the field.
_LEAST_SCORE = 0.0
# The position error, in arcsec, of a candidate that has none.
_USUAL_ERROR_ARCSEC = 15.0
# The fit of the field needs this many galaxies, so the least likely members stay if need be.
_LEAST_LEFT = 16
# The share by which a richness is uncertain through a field fitted to this area, in arcmin².
_FIELD_ERROR = 0.2
_FIELD_AREA_ARCMIN2 = 30.0
# Positions blanket a field of at least this many arcmin² if most have so many others this near.
_BLANKETED_ARCMIN2 = 1000.0
_BLANKET_NEIGHBOURS = 6
_BLANKET_ARCMIN = 3.0

Detect = Callable[[Tile, Positions], Detections]


def without_members(
    sample: Sample, mag: np.ndarray, detector: Callable[[Sample], Detect]
) -> Sample:
    """The sample, less the members of its candidates. `detector` fits a filter to a field."""
    if not sample.crowded or _is_blanketed(sample):
        return sample
    cleared = replace(sample, area_arcmin2=_FIRST_THINNING * sample.area_arcmin2)
    # Galaxies are taken in the order of their brightness, so that each magnitude loses its share.
    order = np.argsort(mag, kind="stable")
    for _ in range(_ROUNDS):
        detect, probability = detector(cleared), np.zeros(len(order))
        for patch in sample.crowded:
            error = np.nan_to_num(patch.candidates.position_err_arcsec, nan=_USUAL_ERROR_ARCSEC)
            found = detect(patch.tile, replace(patch.candidates, position_err_arcsec=error))
            members, row = found.members, patch.rows[found.members["row"]]
            counted = (members["peak"] == 1) & (row >= 0)
            counted &= found.values["score"][members["position"]] > _LEAST_SCORE
            np.maximum.at(probability, row[counted], members["probability"][counted])
        spare = max(np.isfinite(mag).sum() - _LEAST_LEFT, 0)
        probability *= min(_LEAVING_SHARE, spare / max(probability.sum(), 1.0))
        leaves = np.zeros(len(order), bool)
        leaves[order] = np.diff(np.round(np.cumsum(probability[order])), prepend=0) > 0
        cleared = replace(sample, columns={k: v[~leaves] for k, v in sample.columns.items()})
    return cleared


def _is_blanketed(sample: Sample) -> bool:
    """Whether the positions lie too close together for each to be a cluster.

    Such a list was laid over the sky, and the sky was not cut out round it. So the sample has
    only its fair share of members.
    """
    if sample.area_arcmin2 < _BLANKETED_ARCMIN2:
        return False
    each = [geometry.unit_vectors(p.candidates.ra, p.candidates.dec) for p in sample.crowded]
    vectors = np.unique(np.concatenate(each), axis=0)
    chord = KDTree(vectors).query(vectors, [_BLANKET_NEIGHBOURS + 1])[0]
    return bool(np.mean(chord < np.radians(_BLANKET_ARCMIN / 60)) > 0.5)


def field_error(area_arcmin2: float) -> float:
    """The relative error that a field fitted to so little sky adds to a richness."""
    return float(_FIELD_ERROR * np.sqrt(_FIELD_AREA_ARCMIN2 / area_arcmin2))
