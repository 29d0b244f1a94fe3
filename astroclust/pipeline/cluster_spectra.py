"""The redshift and dispersion that the spectra give each cluster of a tile."""

from dataclasses import asdict, fields

import numpy as np

from astroclust.columns import Columns
from astroclust.field import Positions, Tile
from astroclust.science import spectroscopy
from astroclust.sky import geometry


def cluster_spectroscopy(
    tile: Tile, spectra: Columns, positions: Positions, values: Columns, members: Columns
) -> Columns:
    names = [field.name for field in fields(spectroscopy.Kinematics)]
    found = {name: np.full(len(positions), np.nan) for name in (*names, "z_spec_weighted")}
    found["n_spec"][:] = 0
    members = {k: v[np.isfinite(members["z_spec"])] for k, v in members.items()}
    vectors = geometry.unit_vectors(spectra["ra"], spectra["dec"])
    centers = geometry.unit_vectors(positions.ra, positions.dec)
    indices, starts = np.unique(members["position"], return_index=True)
    for index, rows in zip(
        indices, np.split(np.arange(len(members["ra"])), starts[1:]), strict=False
    ):
        own = {name: column[rows] for name, column in members.items()}
        found["z_spec_weighted"][index] = spectroscopy.weighted_mean(
            own["z_spec"], own["z_spec_err"]
        )
        near = vectors @ centers[index] > np.cos(np.radians(1.0))
        separation = geometry.chord_to_arcmin(
            np.linalg.norm(vectors[near] - centers[index], axis=1)
        )
        kinematics = spectroscopy.cluster_kinematics(
            own,
            spectra["z_spec"][near],
            separation,
            z_phot=values["z_phot"][index],
            z_phot_err=values["z_phot_err"][index],
            cosmology=tile.cosmology,
            seed=tile.seed,
        )
        for name, value in asdict(kinematics).items():
            found[name][index] = value
    return found
