"""Thinning positions to a least separation, as fibres and slits need."""

import numpy as np

from astroclust.sky import geometry


def well_spaced(ra: np.ndarray, dec: np.ndarray, separation_arcsec: float) -> np.ndarray:
    """Which positions to keep: in order, each that is clear of those kept before it."""
    from scipy.spatial import KDTree

    tree = KDTree(geometry.unit_vectors(ra, dec))
    radius = float(geometry.chord(separation_arcsec / 60))
    earlier, later = tree.query_pairs(radius, output_type="ndarray").T
    keep = np.ones(len(ra), bool)
    while len(earlier):
        # A position with no earlier rival left is certain, and takes out its later ones.
        certain = ~np.isin(earlier, later)
        keep[later[certain]] = False
        contested = keep[earlier] & keep[later]
        earlier, later = earlier[contested], later[contested]
    return keep
