"""The clusters that a model is trained on: their galaxies, and their folds."""

from dataclasses import fields

import numpy as np

from astroclust import Positions, Tile
from astroclust.colors import ColorModel
from astroclust.method import KnownRedshifts
from astroclust.sky import geometry, pixels

from . import profiles
from .fitting import Neighbours
from .photometry import Photometry
from .survey_colors import FOLD_ORDER, SurveyColors

# All of these are our own choices.
#: The number of models that each leave out a part of the training clusters.
N_FOLDS = 8
#: A position this near to a training cluster is served by a model that leaves that cluster out.
_OWN_ARCMIN = 5.0
# No galaxy further than this from a cluster is used.
_REACH_ARCMIN = 10.0
# The position error that is assumed for a candidate that has none.
_USUAL_ERR_ARCSEC = 20.0


def known_neighbours(known: KnownRedshifts, colors: SurveyColors) -> Neighbours:
    """The galaxies that could be members of each cluster of known redshift."""
    parts = [
        _neighbours(
            tile,
            colors.photometry(tile.columns),
            colors.base,
            known.positions[rows],
            known.z[rows],
            rows,
        )
        for tile, rows in known.tiles(_REACH_ARCMIN)
    ]
    return Neighbours(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Neighbours))
    )


def _neighbours(
    tile: Tile,
    photometry: Photometry,
    model: ColorModel,
    seeds: Positions,
    z: np.ndarray,
    numbers: np.ndarray,
) -> Neighbours:
    """The galaxies of a tile that could be members of each seed."""
    scale = profiles.mpc_per_arcmin(z, tile.cosmology)
    radius = geometry.chord(np.minimum(profiles.SCAN_RADIUS / scale, _REACH_ARCMIN))
    lists = tile.tree.query_ball_point(geometry.unit_vectors(seeds.ra, seeds.dec), radius)
    seed = np.repeat(np.arange(len(z)), [len(rows) for rows in lists])
    rows = np.concatenate([[], *lists]).astype(int)
    bright = (
        photometry.mag[rows] < model.m_star(z)[seed] + profiles.FAINTEST_DMAG + profiles.RAMP_MAG
    )
    seed, rows = seed[bright], rows[bright]
    separation = geometry.separation_arcmin(
        tile.columns["ra"][rows], tile.columns["dec"][rows], seeds.ra[seed], seeds.dec[seed]
    )
    scale = scale[seed]
    error = np.nan_to_num(seeds.position_err_arcsec, nan=_USUAL_ERR_ARCSEC)[seed] / 60
    return Neighbours(
        numbers[seed],
        z[seed],
        profiles.radial(separation * scale) * scale**2,
        profiles.central_offset(separation**2, error, scale),
        *photometry.take(rows),
    )


def deal_folds(ra: np.ndarray, dec: np.ndarray) -> tuple[dict[int, int], np.ndarray]:
    """The fold of each pixel at or near a seed, and which seeds each fold must leave out."""
    ring = _OWN_ARCMIN * np.append(0, np.exp(2j * np.pi * np.arange(16) / 16))
    around = geometry.from_plane(ring.real, ring.imag, ra[:, None], dec[:, None])
    touched = pixels.pixel_of(*around, FOLD_ORDER)
    # Neighbouring pixels share a fold where they can, so that a seed is left out only once.
    own, counts = np.unique(touched[:, 0], return_counts=True)
    fold = N_FOLDS * (np.cumsum(counts) - counts) // len(ra)
    folds = dict(zip(own.tolist(), fold.tolist(), strict=True))
    for near in touched.tolist():
        folds |= {pixel: folds[near[0]] for pixel in near if pixel not in folds}
    fold_of = np.vectorize(folds.get)(touched)
    return folds, (fold_of == np.arange(N_FOLDS)[:, None, None]).any(axis=-1)
