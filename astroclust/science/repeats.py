"""Objects that are listed more than once."""

from collections.abc import Mapping

import numpy as np

from astroclust.sky import geometry

#: A spectrum belongs to the nearest galaxy within this.
MATCH_ARCSEC = 2.0


def distinct_spectra(spectra: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One spectrum for each galaxy: of repeats, the one with the smallest error."""
    from scipy.spatial import KDTree

    error = np.nan_to_num(spectra["z_spec_err"], nan=np.inf)
    rank = np.argsort(np.lexsort((spectra["z_spec"], error)))
    tree = KDTree(geometry.unit_vectors(spectra["ra"], spectra["dec"]))
    a, b = tree.query_pairs(float(geometry.chord(MATCH_ARCSEC / 60)), output_type="ndarray").T
    repeats = np.where(rank[a] > rank[b], a, b)
    return {name: np.delete(values, repeats) for name, values in spectra.items()}
