"""The clusters and spectra that a model is trained on: their galaxies, and their folds."""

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
# A spectrum belongs to the nearest galaxy within this distance.
_MATCH_ARCSEC = 2.0
# A cluster at a lower redshift is larger on the sky than `_REACH_ARCMIN`.
_LEAST_Z = 0.04


def known_neighbours(known: KnownRedshifts, colors: SurveyColors) -> Neighbours:
    """The galaxies that could be members of each cluster, and the galaxy of each spectrum."""
    parts = []
    for tile, rows in known.tiles(_REACH_ARCMIN):
        photometry, usable = colors.photometry(tile.columns), rows[known.z[rows] > _LEAST_Z]
        for find, seeds in (
            (_neighbours, usable[known.is_cluster[usable]]),
            (_own_galaxies, usable[~known.is_cluster[usable]]),
        ):
            places = known.positions[seeds]
            parts.append(find(tile, photometry, colors.base, places, known.z[seeds], seeds))
    return Neighbours(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Neighbours))
    )


def _own_galaxies(
    tile: Tile,
    photometry: Photometry,
    model: ColorModel,
    seeds: Positions,
    z: np.ndarray,
    numbers: np.ndarray,
) -> Neighbours:
    """The galaxy at each spectrum, if it is bright enough to count towards a richness."""
    distance, rows = tile.tree.query(geometry.unit_vectors(seeds.ra, seeds.dec))
    seed = np.flatnonzero(distance < geometry.chord(_MATCH_ARCSEC / 60))
    seed = seed[photometry.mag[rows[seed]] < model.m_star(z[seed]) + profiles.FAINTEST_DMAG]
    seed = seed[np.unique(rows[seed], return_index=True)[1]]
    nowhere = np.zeros(len(seed))
    own = np.ones(len(seed), bool)
    return Neighbours(numbers[seed], z[seed], own, nowhere, nowhere, *photometry.take(rows[seed]))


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
        np.zeros(len(seed), bool),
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
    reached, first, where = np.unique(touched, return_index=True, return_inverse=True)
    fold_of = fold[np.searchsorted(own, touched[first // touched.shape[1], 0])]
    fold_of[np.searchsorted(reached, own)] = fold
    left_out = fold_of[where.reshape(touched.shape)] == np.arange(N_FOLDS)[:, None, None]
    return dict(zip(reached.tolist(), fold_of.tolist(), strict=True)), left_out.any(axis=-1)
