"""The redshift and dispersion that the spectra give each cluster of a tile."""

from dataclasses import fields

import numpy as np
from scipy.spatial import KDTree

from astroclust.columns import Columns, take_rows
from astroclust.field import Positions, Tile
from astroclust.science import spectroscopy
from astroclust.science.spectral_evidence import (
    FEWEST_WITHOUT_MEMBERS,
    aperture_arcmin,
    weigh_spectra,
)
from astroclust.sky import geometry

# Our own choice: no method's members lie further from their centre.
_SPECTRA_WITHIN_ARCMIN = 60.0


def cluster_spectroscopy(
    tile: Tile, spectra: Columns, positions: Positions, values: Columns, members: Columns
) -> Columns:
    """The spectroscopic columns of `detections`, for the first peak at each position."""
    names = [field.name for field in fields(spectroscopy.Kinematics)]
    names += ["z_spec_weighted", "z_spec_rival", "n_spec_rival"]
    found = {name: np.full(len(positions), np.nan) for name in names}
    found["n_spec"][:] = 0
    observed = np.isfinite(members["z_spec"]) & (members["peak"] == 1)
    members = take_rows(members, observed)
    centered = np.isfinite(values["center_ra"])
    ra = np.where(centered, values["center_ra"], positions.ra)
    dec = np.where(centered, values["center_dec"], positions.dec)
    centers = geometry.unit_vectors(ra, dec)
    tree = KDTree(geometry.unit_vectors(spectra["ra"], spectra["dec"]))

    aperture = np.radians(aperture_arcmin(values["z_phot"], tile.cosmology) / 60)
    n_near = tree.query_ball_point(centers, aperture, return_length=True)
    crowded = np.flatnonzero((n_near >= FEWEST_WITHOUT_MEMBERS) & np.isfinite(values["z_phot"]))
    for index in np.union1d(members["position"], crowded).astype(int):
        rows = slice(*np.searchsorted(members["position"], [index, index + 1]))
        own = take_rows(members, rows)
        if (firm := own["is_member"] > 0).any():
            found["z_spec_weighted"][index] = spectroscopy.weighted_mean(
                own["z_spec"][firm], own["z_spec_err"][firm]
            )
        near = tree.query_ball_point(
            centers[index], np.radians(_SPECTRA_WITHIN_ARCMIN / 60), return_sorted=True
        )
        near = np.array(near, int)
        measured = weigh_spectra(
            own,
            take_rows(spectra, near),
            (float(ra[index]), float(dec[index])),
            z_phot=float(values["z_phot"][index]),
            z_phot_err=float(values["z_phot_err"][index]),
            cosmology=tile.cosmology,
            seed=tile.seed,
        )
        for name, value in measured.items():
            found[name][index] = value
    return found
