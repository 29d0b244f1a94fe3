"""What the core adds to a method's findings: member rows, the centre and the spectroscopy."""

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import Columns, Tables, take_rows
from astroclust.engine.cluster_spectra import cluster_spectroscopy
from astroclust.errors import AstroclustError
from astroclust.field import Positions, Tile
from astroclust.galaxy_ids import unread
from astroclust.method import Detections
from astroclust.photometry import brightness
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry


def describe(tile: Tile, spectra: Columns, positions: Positions, found: Detections) -> Tables:
    """Rows for the catalog. Tables other than `detections` say whose they are in `position`."""
    members = _member_rows(tile, spectra, positions, found)
    counted = (members["is_member"] > 0) & (members["peak"] == 1)
    firm = take_rows(members, counted)
    values = dict(found.values)
    values["n_members"] = np.bincount(firm["position"], minlength=len(positions))
    values |= _centers(positions, values, firm)
    values |= cluster_spectroscopy(tile, spectra, positions, values, members)
    z_best = np.where(np.isnan(values["z_spec"]), values["z_phot"], values["z_spec"])
    scale = tile.cosmology.kpc_per_arcmin(z_best)
    values["center_offset_kpc"] = values["center_offset_arcmin"] * scale
    if found.details is not None:
        values["details"] = np.array([to_json(d) if d else None for d in found.details], object)
    del members["z_spec_err"]
    tables = {"detections": values, "members": members}
    if found.peaks is not None:
        tables["peaks"] = dict(found.peaks)
    if found.curves is not None:
        z, curves = found.curves
        # Each row becomes one blob.
        tables["curves"] = {
            "position": np.arange(len(positions)),
            "z_min": np.full(len(positions), z[0]),
            "z_step": np.full(len(positions), (z[-1] - z[0]) / (len(z) - 1)),
            "log_likelihood": np.ascontiguousarray(curves, "<f4").view(f"V{4 * len(z)}")[:, 0],
        }
    return tables


def _member_rows(tile: Tile, spectra: Columns, positions: Positions, found: Detections) -> Columns:
    members = {"peak": np.ones(len(found.members["row"]), int), **found.members}
    if not np.all((members["probability"] >= 0) & (members["probability"] <= 1)):
        raise AstroclustError("it gave probabilities that are NaN or outside [0, 1]")
    rows, position = members.pop("row"), members["position"]
    members |= {name: tile.columns[name][rows] for name in ("ra", "dec")}
    members["galaxy"] = np.asarray(unread(tile.columns)["id"][rows])
    for name, source in (("mag", brightness(tile.columns)), ("z_phot", "z_phot")):
        known = source is not None and source in tile.columns
        members[name] = tile.columns[str(source)][rows] if known else np.full(len(rows), np.nan)
    members["separation_arcmin"] = geometry.separation_arcmin(
        members["ra"], members["dec"], positions.ra[position], positions.dec[position]
    )
    # Each spectrum goes to its nearest galaxy, so that a blended neighbour does not share it.
    offsets = geometry.to_plane(spectra["ra"], spectra["dec"], tile.ra, tile.dec)
    distance, galaxy = tile.plane_tree.query(np.column_stack(offsets))
    matched = distance * 60 <= MATCH_ARCSEC
    for name in ("z_spec", "z_spec_err"):
        of_galaxy = np.full(len(tile), np.nan)
        of_galaxy[galaxy[matched]] = spectra[name][matched]
        members[name] = of_galaxy[rows]
    return members


def _centers(positions: Positions, values: Columns, members: Columns) -> Columns:
    """The method's centre, or else the brightest member, and its offset from the position."""
    ra, dec = values["center_ra"].copy(), values["center_dec"].copy()
    # A method that weighs each galaxy as the central has already turned the brightest one down.
    if "center_probability" not in members:
        order = np.lexsort((members["mag"], members["position"]))
        position, first = np.unique(members["position"][order], return_index=True)
        needed = np.isnan(ra[position]) & np.isfinite(members["mag"][order[first]])
        ra[position[needed]] = members["ra"][order[first[needed]]]
        dec[position[needed]] = members["dec"][order[first[needed]]]
    offset = geometry.separation_arcmin(ra, dec, positions.ra, positions.dec)
    return {"center_ra": ra, "center_dec": dec, "center_offset_arcmin": offset}
