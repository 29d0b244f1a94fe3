"""From the posterior to what a run stores: scores, redshifts, peaks and members."""

import numpy as np

from astroclust import Detections, Positions, Tile
from astroclust.method import MEMBER_PROBABILITY, Columns, Owns
from astroclust.sky import geometry

from .finder import PEAK_HALF_WIDTH, Finder, peak_of
from .known import Correction
from .model import SurveyModel
from .photometry import mag_bin
from .posterior import HALO, LEAST_CENTRAL_ODDS, LEAST_RIVAL, LEAST_RIVAL_ODDS, MOST_HALOES
from .profiles import SCAN_RADIUS

_MOST_PEAKS = 3
# Curves are stored at this spacing in redshift, as in redMaPPer (Rykoff et al. 2014).
_CURVE_STEP = 0.005
# Past this many arcmin a position says too little to pick one cluster, and the tile's margin ends.
_LARGEST_ERROR_ARCMIN = 4.0
# A redshift is ambiguous if the others have this share of the posterior.
_RIVAL_SHARE = 0.1
# It is also if a second halo surely exists, and has a score that few blank positions reach.
_RIVAL_SCORE = 1.0
# The share of the sources whose haloes are too poor or too distant to be seen.
_UNSEEN_SHARE = 0.02
# `search` looks this far in redshift past the depth of sound data.
_SEARCH_OVERSHOOT_Z = 0.05
# A galaxy this near a centre, in arcmin, is the galaxy at that centre.
_AT_CENTER_ARCMIN = 1 / 60
# With no scan to go by, a halo may have up to this amplitude.
_RICHEST = 120.0
_PEAK_VALUES = (
    "score",
    "z_phot",
    "z_phot_err",
    "richness",
    "richness_err",
    "center_ra",
    "center_dec",
)


def with_error(positions: Positions, usual_arcsec: float) -> Positions:
    """The positions, with a position error for those that have none."""
    given = positions.position_err_arcsec
    return Positions(positions.ra, positions.dec, np.where(given >= 0, given, usual_arcsec))


def detect(
    model: SurveyModel,
    known: Correction,
    tile: Tile,
    positions: Positions,
    z_range: tuple[float, float],
) -> Detections:
    """The posterior of the source at each position. Their position errors are all known."""
    error = np.minimum(positions.position_err_arcsec / 60, _LARGEST_ERROR_ARCMIN)
    places = np.column_stack(
        [*geometry.to_plane(positions.ra, positions.dec, tile.ra, tile.dec), error]
    )
    finder, z, n = Finder(model, tile, *model.read(tile), places), model.steps.z, len(places)
    haloes, curves = finder.sources(places)
    in_range = (z >= z_range[0]) & (z <= z_range[1])
    curves *= in_range
    # Some haloes show nothing that is worth a trial.
    whole = curves.sum(axis=1) + _UNSEEN_SHARE * model.steps.source * in_range + 1e-30
    total = whole.sum(axis=1)
    rank, odds, same = _ranked(z, curves[:, :MOST_HALOES])
    # Parts of one peak that share a centre are one halo.
    same &= _are_concentric(finder, haloes, curves)
    is_part = np.any(same & (rank[:, None] > 0), axis=2)
    haloes["amplitude"] = np.einsum("nij,nj->ni", same, haloes["amplitude"])
    # Any other halo that is surely there takes its galaxies before the peaks found after it.
    later = np.cumsum(rank[:, ::-1], axis=1)[:, ::-1] > 0
    position, turn = np.nonzero(
        (rank > 0) | later & ~is_part & (haloes["exists"] > 0.5) & (odds > 0)
    )
    haloes, rank = haloes[position, turn], rank[position, turn]
    merged = np.einsum("hj,hjk->hk", same[position, turn], curves[position, :MOST_HALOES])
    peaks, members = _describe(finder, known, haloes, position, merged)
    first = rank == 1
    peaks["score"] = np.log(np.where(first, total[position], odds[position, turn]))
    peaks |= {"position": position, "peak": rank}

    away = np.abs(z - peaks["z_scan"][first, None])
    shares = whole[position[first]] / total[position[first], None]
    outside = away > PEAK_HALF_WIDTH * (1 + peaks["z_scan"][first, None])
    peaks["z_phot_err"][first] = np.maximum(
        peaks["z_phot_err"][first], _spread(away, shares * outside)
    )
    values = {k: np.full(n, np.nan) for k in (*_PEAK_VALUES, "masked_fraction", "ambiguous")}
    for name in (*_PEAK_VALUES, "masked_fraction"):
        values[name][position[first]] = peaks[name][first]
    values["ambiguous"][position[first]] = np.sum(shares * outside, axis=1) > _RIVAL_SHARE
    values["ambiguous"][
        position[(rank > 1) & (peaks["score"] > _RIVAL_SCORE) & (haloes["exists"] > 0.95)]
    ] = 1
    depth = finder.depth_at(places[:, :2])
    values |= {k: np.minimum(v, z_range[1])[depth] for k, v in model.depth_limits.items()}
    curve = np.maximum(whole / model.steps.source, _UNSEEN_SHARE)
    listed = np.flatnonzero(rank)[np.lexsort((rank[rank > 0], position[rank > 0]))]
    return Detections(
        values,
        _members(finder, members, position, rank),
        peaks={name: peaks[name][listed] for name in ("position", "peak", *_PEAK_VALUES)},
        curves=_evenly_spaced(known.corrected_steps(), np.log(curve), z_range),
    )


def _ranked(z: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each halo's rank among its position's peaks, or 0; the odds of its peak; and which pairs
    of haloes are of one peak.

    Haloes at one redshift are one peak, which the likeliest of them stands for.
    """
    own, at = curves.sum(axis=2), z[curves.argmax(axis=2)]
    same = np.abs(at[:, :, None] - at[:, None]) < PEAK_HALF_WIDTH * (1 + at[:, :, None])
    leads = ~np.any(same & (own[:, None] > own[:, :, None]), axis=2) & (own > 0)
    odds = np.where(leads, np.einsum("nij,nj->ni", same, own), own)
    rank = np.argsort(np.argsort(-odds * leads, axis=1, kind="stable"), axis=1) + 1
    least = np.minimum(LEAST_RIVAL * np.max(odds * leads, axis=1, keepdims=True), LEAST_RIVAL_ODDS)
    notable = (rank == 1) | (odds > np.maximum(least, _UNSEEN_SHARE))
    return rank * (leads & notable & (rank <= _MOST_PEAKS)), odds, same & (own[:, None] > 0)


def _are_concentric(finder: Finder, haloes: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """For each position, which pairs of its haloes are centred in each other's apertures."""
    centers = np.zeros((*haloes.shape, 2))
    found = haloes["galaxy"][..., 0] >= 0
    centers[found] = finder.place_of(haloes["galaxy"][found, 0])
    scale = finder.model.steps.scale[curves[:, :MOST_HALOES].argmax(axis=2)]
    apart = np.linalg.norm(centers[:, :, None] - centers[:, None], axis=3)
    return apart * scale[:, :, None] < SCAN_RADIUS


def _spread(away: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The least error that leaves at most half the posterior past one sigma, and 5% past three."""
    order = np.argsort(-away, axis=1)
    beyond = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)
    away = np.take_along_axis(away, order, axis=1)
    return np.max(away * np.where(beyond > 0.5, 1, (beyond > 0.05) / 3), axis=1)


def _describe(
    finder: Finder, known: Correction, haloes: np.ndarray, group: np.ndarray, curves: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """The centre, redshift and richness of haloes, and their members."""
    model, tile = finder.model, finder.tile
    steps, fit, row = model.steps, model.fit, finder.rows[haloes["galaxy"][:, 0]]
    ra, dec = tile.columns["ra"][row], tile.columns["dec"][row]
    z, variance = peak_of(steps.z, curves)
    values, members = finder.count(haloes, group, z, z + known.at(ra, dec, z)[0])
    # The offset that the members' colours share lets their brightness move the redshift.
    scatter = np.interp(z, steps.z, fit.z_scatter) ** 2
    slope = np.interp(z, steps.z, np.gradient(steps.m_star, steps.z))
    fainter = values.pop("m_star") - np.interp(z, steps.z, steps.m_star)
    trust = scatter * slope**2 / (scatter * slope**2 + values.pop("m_star_variance"))
    z_phot = z + trust * fainter / slope
    variance = (1 - trust) ** 2 * variance + (1 - trust) * scatter
    shift, shift_variance, scale = known.at(ra, dec, z_phot)
    # Members are counted round the likeliest galaxy, but only a central makes it a centre.
    is_seen = haloes["central"].sum(axis=1) > 0.5
    return values | {
        "z_scan": z,
        "z_phot": np.maximum(z_phot + shift, steps.z[0] / 2),
        "z_phot_err": np.sqrt(scale * variance + shift_variance),
        "ra": ra,
        "dec": dec,
        "center_ra": np.where(is_seen, ra, np.nan),
        "center_dec": np.where(is_seen, dec, np.nan),
    }, members


def _members(
    finder: Finder, members: np.ndarray, position: np.ndarray, rank: np.ndarray
) -> Columns:
    """The members inside the apertures of the haloes that have a rank."""
    members = members[members["inside"] & (rank[members["cluster"]] > 0)]
    members = members[np.lexsort((rank[members["cluster"]], position[members["cluster"]]))]
    probability = members["probability"].astype(float)
    return {
        "position": position[members["cluster"]],
        "peak": rank[members["cluster"]],
        "row": finder.rows[members["galaxy"]],
        "probability": probability,
        "is_member": probability >= MEMBER_PROBABILITY,
        "red_probability": members["red"] / probability,
        "center_probability": np.where(members["central"] > 0, members["central"], np.nan),
    }


def _evenly_spaced(
    z: np.ndarray, curves: np.ndarray, z_range: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    even = np.arange(z_range[0], max(min(z_range[1], z[-1]), z_range[0] + 0.05), _CURVE_STEP)
    shares = np.array([np.interp(even, z, row) for row in np.eye(len(z))], np.float32)
    return even, curves.astype(np.float32) @ shares


def search(
    model: SurveyModel,
    known: Correction,
    tile: Tile,
    owns: Owns,
    z_range: tuple[float, float],
    least: tuple[float, float],
) -> tuple[Positions, Detections] | None:
    """The haloes of a tile that have at least these ln odds and this richness."""
    finder = Finder(model, tile, *model.read(tile))
    haloes, curves = finder.all_haloes(least[0])
    peaks, members = _describe(finder, known, haloes, np.zeros(len(haloes), int), curves)
    depth = finder.depth_at(finder.place_of(haloes["galaxy"][:, 0]))
    peaks |= {k: np.minimum(v, z_range[1])[depth] for k, v in model.depth_limits.items()}
    # With no source to point the way, a few galaxies past the limit make no cluster.
    last = np.minimum(peaks["z_max"] + _SEARCH_OVERSHOOT_Z, z_range[1])
    kept = (peaks["richness"] >= least[1]) & (peaks["z_phot"] >= z_range[0])
    kept &= (peaks["z_phot"] <= last) & owns(peaks["ra"], peaks["dec"])
    if not kept.any():
        return None
    peaks["score"] = haloes["log_odds"]
    values = {k: peaks[k][kept] for k in (*_PEAK_VALUES, "masked_fraction", *model.depth_limits)}
    positions = Positions(peaks["ra"][kept], peaks["dec"][kept], np.full(kept.sum(), np.nan))
    return positions, Detections(values, _members(finder, members, kept.cumsum() - 1, kept * 1))


def remeasure(
    model: SurveyModel, known: Correction, tile: Tile, centers: Positions, z: np.ndarray
) -> Detections:
    """Count members as a run does, but search for neither the centre nor the redshift.

    A galaxy that a reviewer chose as the centre is the central for certain. Nothing is measured
    at a redshift outside the scanned range.
    """
    places = np.column_stack(geometry.to_plane(centers.ra, centers.dec, tile.ra, tile.dec))
    finder = Finder(model, tile, *model.read(tile), np.pad(places, ((0, 0), (0, 1))))
    steps, odds, cells = model.steps, finder.sky.odds, finder.sky.cells
    rows = np.flatnonzero((z >= steps.z[0]) & (z <= steps.z[-1]) & (len(finder.rows) > 0))
    values = {k: np.full(len(z), np.nan) for k in ("richness", "richness_err", "masked_fraction")}
    if not len(rows):
        nobody = np.empty(0, int)
        return Detections(
            values, dict.fromkeys(("position", "row", "probability", "is_member"), nobody)
        )
    z_colors = z[rows] - known.at(centers.ra[rows], centers.dec[rows], z[rows])[0]
    distance, galaxy = geometry.quick_tree(np.column_stack(cells[:2])).query(places[rows])
    # Any other galaxy at a centre is its central only if it is bright and red at that redshift.
    step = np.rint(np.interp(z_colors, steps.z, np.arange(len(steps.z)))).astype(int)
    bright = model.centrals[mag_bin(cells.key[galaxy]), step] * (step >= odds.first[galaxy])
    as_central = bright * odds.red[odds.start[galaxy] + np.maximum(step, odds.first[galaxy])]
    chosen = centers.position_err_arcsec[rows] == 0
    haloes = np.zeros(len(rows), HALO)
    haloes["galaxy"], haloes["amplitude"] = galaxy[:, None], _RICHEST
    fits = as_central * steps.scale[step] ** 2 > LEAST_CENTRAL_ODDS
    haloes["central"][:, 0] = (distance < _AT_CENTER_ARCMIN) & (chosen | fits)
    found, members = finder.count(haloes, rows, z_colors, z[rows], places[rows])
    for name, column in values.items():
        column[rows] = found[name]
    listed = _members(finder, members, rows, np.ones(len(rows), int))
    return Detections(values, _with_chosen_centrals(tile, centers, values, listed))


def _with_chosen_centrals(
    tile: Tile, centers: Positions, values: Columns, members: Columns
) -> Columns:
    """Add each chosen central that the model passed over, for its brightness or its photometry."""
    ra, dec = tile.columns["ra"], tile.columns["dec"]
    chosen = np.flatnonzero((centers.position_err_arcsec == 0) & np.isfinite(values["richness"]))
    if not len(chosen):
        return members
    row = np.full(len(centers), -1)
    row[chosen] = geometry.nearest_within(
        centers.ra[chosen], centers.dec[chosen], ra, dec, _AT_CENTER_ARCMIN
    )
    lacking = row >= 0
    lacking[members["position"][members["row"] == row[members["position"]]]] = False
    added = {name: np.ones(lacking.sum(), column.dtype) for name, column in members.items()}
    added |= {"position": np.flatnonzero(lacking), "row": row[lacking]}
    added["red_probability"] = np.full(lacking.sum(), np.nan)
    members = {name: np.append(column, added[name]) for name, column in members.items()}
    order = np.argsort(members["position"], kind="stable")
    return {name: column[order] for name, column in members.items()}
