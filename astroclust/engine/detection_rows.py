"""What the core adds to a method's findings: member rows, the centre and the spectroscopy."""

from functools import partial

import numpy as np

from astroclust.catalog.rows import to_json
from astroclust.columns import Columns, ReadColumns, Tables, concatenate, take_rows, unread
from astroclust.engine.plugin_output import checked_rows, checked_values
from astroclust.engine.tiles import SurveyStore
from astroclust.engine.velocities.galaxies import imported_spectra
from astroclust.engine.velocities.members import Spectroscopy, cluster_spectroscopy
from astroclust.errors import AstroclustError
from astroclust.field import Positions, Tile
from astroclust.ingest.rows import position_names
from astroclust.method import MEMBER_PROBABILITY, Detections, Method
from astroclust.photometry import brightness
from astroclust.science.redshifts import differ
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry, pixels

COUNTED = ("richness", "richness_err", "masked_fraction")
#: Where the spectra give no redshift, a galaxy that has one keeps this share of its probability.
_UNSETTLED = 0.25


def describe(
    store: SurveyStore,
    method: Method | None,
    tile: Tile,
    spectra: Columns,
    positions: Positions,
    found: Detections,
) -> Tables:
    """Rows for the catalog. Tables other than `detections` say whose they are in `position`.

    Members have their `row` in the tile, which is -1 for a spectrum with no photometry.
    Given the `method`, they are counted again at the redshift of the spectra. The table `claims`
    is not stored: it shows which results share their members.
    """
    values, members, n = dict(found.values), checked_members(found), len(positions)
    values |= _centers(tile, values, members)
    of_galaxy = _spectrum_of_each(tile, spectra)
    observed = (of_galaxy[members["row"]] >= 0) & (members["peak"] == 1)
    observed_members = take_rows(members, observed)
    observed_members["spectrum"] = of_galaxy[observed_members["row"]]
    spectroscopy = cluster_spectroscopy(
        spectra,
        positions,
        values,
        observed_members,
        tile.cosmology,
        partial(imported_spectra, store),
    )
    values |= spectroscopy.values
    if method is not None:
        members = _counted_at_z_spec(method, tile, positions, values, members, spectroscopy)
    members = _with_spectra(members, of_galaxy, spectroscopy)
    members |= _properties(tile, spectroscopy.spectra, positions, members)
    del members["spectrum"]

    firm = (members["is_member"] > 0) & (members["peak"] == 1)
    claims = {
        "position": members["position"][firm],
        "galaxy": pixels.pixel_of(members["ra"][firm], members["dec"][firm]),
        "separation": members["separation_arcmin"][firm],
    }
    values["n_members"] = np.bincount(members["position"][firm], minlength=n)
    firm &= np.isfinite(members["z_spec"])
    values["n_spec"] = np.bincount(members["position"][firm], minlength=n)
    offset = geometry.separation_arcmin(
        values["center_ra"], values["center_dec"], positions.ra, positions.dec
    )
    z_best = np.where(np.isnan(values["z_spec"]), values["z_phot"], values["z_spec"])
    values["center_offset_arcmin"] = offset
    values["center_offset_kpc"] = offset * tile.cosmology.kpc_per_arcmin(z_best)
    if found.details is not None:
        values["details"] = np.array([to_json(d) if d else None for d in found.details], object)
    tables = {"detections": values, "members": members, "claims": claims}
    if found.peaks is not None:
        tables["peaks"] = dict(found.peaks)
    if found.curves is not None:
        z, curves = found.curves
        # Each row becomes one blob.
        tables["curves"] = {
            "position": np.arange(n),
            "z_min": np.full(n, z[0]),
            "z_step": np.full(n, (z[-1] - z[0]) / (len(z) - 1)),
            "log_likelihood": np.ascontiguousarray(curves, "<f4").view(f"V{4 * len(z)}")[:, 0],
        }
    return tables


def checked_members(found: Detections) -> Columns:
    members = {"peak": np.ones(len(found.members["row"]), int), **found.members}
    if not np.all((members["probability"] >= 0) & (members["probability"] <= 1)):
        raise AstroclustError("it gave probabilities that are NaN or outside [0, 1]")
    return members


def _centers(tile: Tile, values: ReadColumns, members: ReadColumns) -> Columns:
    """The method's centre, or else the brightest member."""
    ra, dec = values["center_ra"].copy(), values["center_dec"].copy()
    # A method that weighs each galaxy as the central has already turned the brightest one down.
    if "center_probability" not in members and (band := brightness(tile.columns)):
        firm = take_rows(members, (members["is_member"] > 0) & (members["peak"] == 1))
        order = np.lexsort((tile.columns[band][firm["row"]], firm["position"]))
        position, first = np.unique(firm["position"][order], return_index=True)
        row = firm["row"][order[first]]
        needed = np.isnan(ra[position]) & np.isfinite(tile.columns[band][row])
        ra[position[needed]] = tile.columns["ra"][row[needed]]
        dec[position[needed]] = tile.columns["dec"][row[needed]]
    return {"center_ra": ra, "center_dec": dec}


def _spectrum_of_each(tile: Tile, spectra: ReadColumns) -> np.ndarray:
    """For each galaxy, the row of its spectrum, or -1."""
    # Each spectrum goes to its nearest galaxy, so that a blended neighbour does not share it.
    offsets = geometry.to_plane(spectra["ra"], spectra["dec"], tile.ra, tile.dec)
    distance, galaxy = tile.plane_tree.query(np.column_stack(offsets))
    matched, of_galaxy = distance * 60 <= MATCH_ARCSEC, np.full(len(tile), -1)
    of_galaxy[galaxy[matched]] = np.flatnonzero(matched)
    return of_galaxy


def _counted_at_z_spec(
    method: Method,
    tile: Tile,
    positions: Positions,
    values: Columns,
    members: Columns,
    spectroscopy: Spectroscopy,
) -> Columns:
    """The members, with richness and members counted again where spectra give the redshift."""
    # What has no score was measured at a redshift that was held fixed, and stays there.
    is_held = np.isfinite(vars(positions).get("z_fixed", np.nan)) | (
        np.isnan(values["score"]) & np.isfinite(values["z_phot"])
    )
    rows = np.flatnonzero(np.isfinite(values["z_spec"]) & ~is_held)
    if not len(rows):
        return members
    z = values["z_spec"][rows]
    # The optical centre is another system's, if neither its members nor z_phot fit the spectra.
    stays = spectroscopy.is_supported[rows] | ~differ(values["z_phot"][rows], z)
    stays &= np.isfinite(values["center_ra"][rows])
    ra = np.where(stays, values["center_ra"][rows], positions.ra[rows])
    dec = np.where(stays, values["center_dec"][rows], positions.dec[rows])
    again = method.remeasure(tile, Positions(ra, dec, np.full(len(rows), np.nan)), z)
    if again is None:
        return members
    again = checked_rows(checked_values(again, len(rows)), len(rows), len(tile))
    done = np.isfinite(again.values["richness"])
    for name, column in ({"z_richness": z} | dict(again.values)).items():
        if name in (*COUNTED, "z_richness"):
            values[name] = np.array(values.get(name, np.full(len(positions), np.nan)))
            values[name][rows[done]] = column[done]
    for name in ("center_ra", "center_dec"):
        values[name][rows[done & ~stays]] = np.nan

    new = checked_members(again)
    new = take_rows(new, done[new["position"]])
    is_centered, new["position"] = stays[new["position"]], rows[new["position"]]
    is_replaced = np.isin(members["position"], rows[done]) & (members["peak"] == 1)
    if "center_probability" in members:
        # The centre was not searched for again, so the first odds of each central stand.
        old = take_rows(members, is_replaced)
        first = _look_up(new, old, "row", old["center_probability"])
        new["center_probability"] = first * is_centered
    return concatenate([take_rows(members, ~is_replaced), new])


def _with_spectra(members: Columns, of_galaxy: np.ndarray, found: Spectroscopy) -> Columns:
    """One list: a spectrum settles its galaxy's membership, and adds members of any colour."""
    members = members | {"spectrum": of_galaxy[members["row"]]}
    if not len(found.spectra["ra"]):
        return members
    observed = (members["spectrum"] >= 0) & (members["peak"] == 1)
    own = take_rows(members, observed)
    probability = _look_up(own, found.members, "spectrum", found.members["probability"])
    is_open = np.isnan(found.values["z_spec"][own["position"]])
    probability = np.where(is_open, _UNSETTLED * own["probability"], probability)
    members["probability"] = members["probability"].astype(float)
    members["probability"][observed] = probability
    members["is_member"] = members["is_member"] > 0
    members["is_member"][observed] = probability >= MEMBER_PROBABILITY

    is_known = _look_up(found.members, own, "spectrum", np.ones(len(probability))) > 0
    added = take_rows(found.members, (found.members["is_listed"] > 0) & ~is_known)
    galaxy = np.full(len(found.spectra["ra"]), -1)
    galaxy[of_galaxy[of_galaxy >= 0]] = np.flatnonzero(of_galaxy >= 0)
    added |= {"row": galaxy[added["spectrum"]], "peak": np.ones_like(added["position"])}
    added["is_member"] = added["probability"] >= MEMBER_PROBABILITY
    del added["is_listed"]
    members = concatenate([members, added])
    return take_rows(members, np.argsort(members["position"], kind="stable"))


def _look_up(rows: ReadColumns, table: ReadColumns, key: str, values: np.ndarray) -> np.ndarray:
    """For each row, the value of the table's row with the same `position` and key, or 0."""
    wanted, keys = (each["position"] << 32 | each[key] for each in (rows, table))
    order = np.argsort(keys)
    place = np.searchsorted(keys[order], wanted)
    is_there = np.append(keys[order], -1)[place] == wanted
    return np.where(is_there, np.append(values[order], 0)[place], 0.0)


def _properties(
    tile: Tile, spectra: ReadColumns, positions: Positions, members: ReadColumns
) -> Columns:
    """What is known of each member, from its photometry or else from its spectrum."""
    row, spectrum, position = members["row"], members["spectrum"], members["position"]
    alone = row < 0
    found = {"z_spec": np.append(spectra["z_spec"], np.nan)[spectrum]}
    for name in ("ra", "dec"):
        found[name] = tile.columns[name][row]
        found[name][alone] = spectra[name][spectrum[alone]]
    found["galaxy"] = np.array(unread(tile.columns)["id"][np.maximum(row, 0)], object)
    found["galaxy"][alone] = position_names(found["ra"][alone], found["dec"][alone], 6)
    for name, source in (("mag", brightness(tile.columns)), ("z_phot", "z_phot")):
        column = tile.columns[str(source)][row] if source in tile.columns else np.nan
        found[name] = np.where(alone, np.nan, column)
    found["separation_arcmin"] = geometry.separation_arcmin(
        found["ra"], found["dec"], positions.ra[position], positions.dec[position]
    )
    return found
