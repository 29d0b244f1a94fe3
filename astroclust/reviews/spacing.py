"""Thinning positions to a least separation, as fibres and slits need."""

import numpy as np

from astroclust.science.repeats import close_pairs


def well_spaced(ra: np.ndarray, dec: np.ndarray, separation_arcsec: float) -> np.ndarray:
    """Which positions to keep: in order, each that is clear of those kept before it."""
    earlier, later = close_pairs(ra, dec, separation_arcsec)
    keep = np.ones(len(ra), bool)
    while len(earlier):
        # A position with no earlier rival left is certain, and takes out its later ones.
        certain = ~np.isin(earlier, later)
        keep[later[certain]] = False
        contested = keep[earlier] & keep[later]
        earlier, later = earlier[contested], later[contested]
    return keep
