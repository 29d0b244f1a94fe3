"""Members and richness about a centre and at a redshift that a reviewer has fixed."""

import numpy as np

from astroclust import Detections, Positions, Tile
from astroclust.method import Columns
from astroclust.sky import geometry

from .neighbours import unclaimed_positions
from .output import as_tables
from .tables import LOG_Z_STEP
from .tiles import Filter

# A galaxy this near a centre is the galaxy at that centre. Our own choice.
_AT_CENTER_ARCSEC = 1.0


def remeasure(fitted: Filter, tile: Tile, centers: Positions, z: np.ndarray) -> Detections:
    """Count members as a run does, but search for neither the centre nor the redshift.

    A galaxy that a reviewer chose as the centre is the central for certain. Nothing is measured
    at a redshift outside the scanned range.
    """
    galaxies, photometry = fitted.index(tile)
    east, north = geometry.to_plane(centers.ra, centers.dec, tile.ra, tile.dec)
    part, shift = fitted.fields.locate(tile, photometry.mag, east, north)
    folds = fitted.colors.fold_at(centers.ra, centers.dec)
    ra, dec = (tile.columns[name][galaxies.row] for name in ("ra", "dec"))
    at_center = geometry.nearest_within(centers.ra, centers.dec, ra, dec, _AT_CENTER_ARCSEC / 60)
    scanned = np.abs(z - z.clip(fitted.z[0], fitted.z[-1])) < LOG_Z_STEP * (1 + z) / 2
    found = []
    for rows in np.flatnonzero(scanned & (len(ra) > 0))[:, None]:
        finder = fitted.finder(galaxies, tile.cosmology, int(folds[rows[0]]), int(part[rows[0]]))
        places = unclaimed_positions(east[rows], north[rows], np.zeros(1), shift[rows])
        _, likely, chances = finder.scan_at(places, z[rows])
        # The run's own central stays so only while it fits the redshift.
        fits = chances[likely == at_center[rows]].sum() >= 0.5
        chosen = centers.position_err_arcsec[rows] == 0
        values = {"place": np.zeros(1, int), "z_phot": z[rows], "score": np.zeros(1)}
        centrals = np.where(chosen | fits, at_center[rows], -1)
        found.append((1, rows, finder.describe(places, values, centrals)))
    values = {k: np.full(len(z), np.nan) for k in ("richness", "richness_err", "masked_fraction")}
    if not found:
        nobody = np.empty(0, int)
        columns = ("position", "row", "probability", "is_member")
        return Detections(values, dict.fromkeys(columns, nobody))
    peaks, members = as_tables(tile, galaxies, found)
    for name, column in values.items():
        column[peaks["position"]] = peaks[name]
    return Detections(values, _with_chosen_centrals(tile, centers, values, members))


def _with_chosen_centrals(
    tile: Tile, centers: Positions, values: Columns, members: Columns
) -> Columns:
    """Add each chosen central that the filter passed over, for its brightness or its photometry."""
    ra, dec = tile.columns["ra"], tile.columns["dec"]
    row = geometry.nearest_within(centers.ra, centers.dec, ra, dec, _AT_CENTER_ARCSEC / 60)
    lacking = (
        (centers.position_err_arcsec == 0) & (row >= 0) & np.isfinite(values["masked_fraction"])
    )
    lacking[members["position"][members["row"] == row[members["position"]]]] = False
    values["richness"][lacking] += 1
    added = {name: np.ones(lacking.sum(), column.dtype) for name, column in members.items()}
    added |= {"position": np.flatnonzero(lacking), "row": row[lacking]}
    members = {name: np.append(column, added[name]) for name, column in members.items()}
    order = np.argsort(members["position"], kind="stable")
    return {name: column[order] for name, column in members.items()}
