"""Objects that are listed more than once.

Catalogs differ in how well two positions of one object agree, so the radius within which two
entries are one is measured on the pairs themselves, by `repeat_radius`.
"""

from bisect import bisect_left
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from astroclust.columns import take_rows
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S

if TYPE_CHECKING:
    from scipy.spatial import KDTree

#: A spectrum belongs to the nearest galaxy within this: the width of a fibre.
MATCH_ARCSEC = 2.0
#: Rows of two imports that are this close are one galaxy: half the seeing, so no survey parts them.
SAME_GALAXY_ARCSEC = 0.5
#: Pairs of galaxies, and of spectra, are examined out to these. A scatter of up to a quarter of
#: each is measured.
GALAXY_REACH_ARCSEC, _SPECTRUM_REACH_ARCSEC = 8.0, 12.0
#: The deepest HST fields have about this many galaxies within that reach of each.
_MOST_NEIGHBOURS = 30
#: Two catalogs' centres of one large galaxy differ by up to this, as between EVCC, 2MRS and
#: Huchra (2007).
SAME_VELOCITY_ARCSEC = 20.0
#: Two magnitudes are alike within the first of these, and of two galaxies beyond the second, in
#: mag, each plus three times their joint error.
_ALIKE_MAG, _OTHER_MAG = 0.1, 0.5
#: Entries this close are copies; so are those within the seeing whose magnitudes all are.
_COPIED_ARCSEC, _SEEING_ARCSEC, _COPIED_MAG = 0.02, 0.9, 0.05
#: Two redshifts of one galaxy agree within this rest-frame velocity: 3 sigma at zCOSMOS's errors.
_ALIKE_KM_S = 500.0
#: The count of real pairs within r grows as r to these powers: from the clustering of galaxies,
#: through chance, to a survey that blends close pairs.
_REAL_POWERS = np.array([[1.0], [2.0], [3.0]])
#: Repeats are believed if they raise the log-likelihood by this, which is over 3 sigma.
_LEAST_EVIDENCE = 5.0
#: They must also outnumber real pairs by this at some separation. Clumps of one galaxy, which HST
#: resolves, give an excess of 2 in CLASH.
_LEAST_CONTRAST = 5.0
#: In a velocity list, entries within each separation in arcsec and difference in km/s are one.
#: From the same three lists: the further apart, the likelier a real pair of galaxies.
_SAME_VELOCITY = ((MATCH_ARCSEC, np.inf), (5.0, 300.0), (SAME_VELOCITY_ARCSEC, 100.0))
#: Only the nearby galaxies are so large. The widest limit holds below this cz, in km/s, and
#: shrinks with distance beyond it.
_NEARBY_KM_S = 3000.0
#: A list with fewer repeats than this is not a stack, so its pairs beyond this separation are real.
_STACKED_PAIRS, _UNSTACKED_ARCSEC = 5, 5.0
_REDSHIFTS = ("z_spec", "z_spec_err", "cz", "cz_err")


def repeat_radius(arcsec: np.ndarray, reach_arcsec: float) -> float:
    """The separation within which a pair is more likely one object than two; 0 with no repeats.

    `arcsec` holds the separations of all pairs out to the reach. They are fitted as a mixture:
    real pairs follow power laws, and repeats have Gaussian errors of any blend of widths.
    """
    arcsec = arcsec[arcsec > _COPIED_ARCSEC]
    if len(arcsec) < 2:
        return 0.0
    edges = np.geomspace(_COPIED_ARCSEC, reach_arcsec, 121)
    counts = np.histogram(arcsec, edges)[0]
    widths = np.geomspace(_COPIED_ARCSEC, reach_arcsec / 4, 24)[:, None]
    real = np.diff((edges / reach_arcsec) ** _REAL_POWERS)
    repeated = -np.diff(np.exp(-0.5 * (edges / widths) ** 2))
    shapes = np.vstack([real, repeated])
    enough = _fit_mixture(counts, shapes)[1] - _LEAST_EVIDENCE
    # A wider error counts only where the pairs call for it, since it could also fit real ones.
    n_shapes = bisect_left(
        range(len(shapes)),
        True,
        len(real),
        key=lambda n: _fit_mixture(counts, shapes[:n])[1] > enough,
    )
    expected = _fit_mixture(counts, shapes[:n_shapes])[0]
    repeats, others = expected[len(real) :].sum(axis=0), expected[: len(real)].sum(axis=0)
    if not (repeats > _LEAST_CONTRAST * others).any():
        return 0.0
    return float(edges[1:][repeats > others].max())


def _fit_mixture(counts: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, float]:
    """The counts that each shape explains in each bin, by EM, and the log-likelihood."""
    shapes = shapes / shapes.sum(axis=1, keepdims=True)
    amounts = np.ones(len(shapes))
    for _ in range(300):
        amounts *= shapes @ (counts / (amounts @ shapes + 1e-300))
    return amounts[:, None] * shapes, float(counts @ np.log(amounts @ shapes + 1e-300))


def close_pairs(ra: np.ndarray, dec: np.ndarray, radius_arcsec: float) -> np.ndarray:
    """The rows of each pair within the radius, shape (2, n), with the earlier row first."""
    return _tree(ra, dec).query_pairs(_chord(radius_arcsec), output_type="ndarray").T


def _tree(ra: np.ndarray, dec: np.ndarray) -> "KDTree":
    return geometry.quick_tree(geometry.unit_vectors(ra, dec).reshape(-1, 3))


def _chord(arcsec: float) -> float:
    return float(geometry.chord(arcsec / 60))


def _usable_reach(tree: "KDTree", others: "KDTree", arcsec: float) -> float:
    """The reach, shortened in a crowd: there it would tell nothing, and find countless pairs."""
    sample = tree.data[:: 1 + tree.n // 1000]
    counts = others.query_ball_point(sample, _chord(arcsec), return_length=True)
    crowding = counts.sum() / max(len(sample), 1) / _MOST_NEIGHBOURS
    return max(arcsec / np.sqrt(max(crowding, 1)), _SEEING_ARCSEC)


def _pairs_in_reach(
    ra: np.ndarray, dec: np.ndarray, most_arcsec: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The pairs of rows to examine, their separations in arcsec, and how far out they reach."""
    tree = _tree(ra, dec)
    reach = _usable_reach(tree, tree, most_arcsec)
    a, b = pairs = tree.query_pairs(_chord(reach), output_type="ndarray").T
    chords = np.linalg.norm(tree.data[a] - tree.data[b], axis=1)
    return pairs, 60 * geometry.chord_to_arcmin(chords), reach


def counterparts(rows: Mapping[str, np.ndarray], stored: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each row of a second list of galaxies, the index of the same one in the first, or -1."""
    new, old = (_tree(each["ra"], each["dec"]) for each in (rows, stored))
    reach = _usable_reach(new, old, GALAXY_REACH_ARCSEC)
    pairs = new.sparse_distance_matrix(old, _chord(reach), output_type="ndarray")
    pairs = pairs[np.argsort(pairs["v"], kind="stable")]
    arcsec = 60 * geometry.chord_to_arcmin(pairs["v"])
    nearest, nearest_back = (np.unique(pairs[side], return_index=True)[1] for side in "ij")
    # A neighbour that only the second list has must not take a galaxy from its nearer twin.
    same = np.isin(nearest, nearest_back)
    same &= arcsec[nearest] <= repeat_radius(arcsec, reach)
    joined = pairs[nearest[same | (arcsec[nearest] <= SAME_GALAXY_ARCSEC)]]
    found = np.full(len(rows["ra"]), -1)
    found[joined["i"]] = joined["j"]
    return found


def repeated_redshifts(ra: np.ndarray, dec: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The pairs of rows, shape (2, n), that agree in redshift and lie as close as repeats do."""
    pairs, arcsec, reach = _pairs_in_reach(ra, dec, _SPECTRUM_REACH_ARCSEC)
    a, b = pairs
    alike = C_KM_S * abs(z[a] - z[b]) <= _ALIKE_KM_S * (1 + z[a])
    return pairs[:, alike & (arcsec <= repeat_radius(arcsec[alike], reach))]


def best_spectra(spectra: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of the spectra at one position, the one with the smallest error."""
    error = np.nan_to_num(spectra["z_spec_err"], nan=np.inf)
    rank = np.argsort(np.lexsort((spectra["z_spec"], error)))
    return _unbeaten(spectra, -rank)


def distinct_spectra(spectra: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One spectrum for each galaxy. Of repeats at different positions, the earlier row stands."""
    best = best_spectra({**spectra, "row": np.arange(len(spectra["ra"]))})
    rows = best.pop("row")
    earlier, later = repeated_redshifts(spectra["ra"], spectra["dec"], spectra["z_spec"])
    return take_rows(best, ~np.isin(rows, later[np.isin(earlier, rows)]))


def latest_spectra(spectra: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Leave out the spectra of a galaxy that has one of higher `precedence`."""
    if len(np.unique(spectra["precedence"])) < 2:
        return dict(spectra)
    return _unbeaten(spectra, spectra["precedence"])


def _unbeaten(spectra: Mapping[str, np.ndarray], merit: np.ndarray) -> dict[str, np.ndarray]:
    a, b = close_pairs(spectra["ra"], spectra["dec"], MATCH_ARCSEC)
    beaten = np.append(a[merit[a] < merit[b]], b[merit[b] < merit[a]])
    return {name: np.delete(values, beaten) for name, values in spectra.items()}


def latest_redshifts(
    galaxies: Mapping[str, np.ndarray], precedence: np.ndarray, spectra: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Where a galaxy has its own redshift and a spectrum too, keep the later of the two.

    `precedence` is that of each galaxy's own redshift. Gives the galaxies and the spectra.
    """
    unknown = np.full(len(galaxies["ra"]), np.nan)
    own = {name: galaxies.get(name, unknown).copy() for name in _REDSHIFTS}
    rows = np.flatnonzero(np.isfinite(own["z_spec"]) | np.isfinite(own["cz"]))
    nearest = geometry.nearest_within(
        spectra["ra"],
        spectra["dec"],
        galaxies["ra"][rows],
        galaxies["dec"][rows],
        MATCH_ARCSEC / 60,
    )
    matched = np.flatnonzero(nearest >= 0)
    rows = rows[nearest[matched]]
    later = spectra["precedence"][matched] > precedence[rows]
    # The spectrum with the smallest error is written last, and so stands.
    order = np.argsort(-np.nan_to_num(spectra["z_spec_err"][matched[later]], nan=np.inf))
    for name, values in own.items():
        values[rows[later][order]] = (
            spectra[name][matched[later][order]] if name in spectra else np.nan
        )
    kept = {name: np.delete(values, matched[~later]) for name, values in spectra.items()}
    return {**galaxies, **own}, kept


def merge_repeats(
    galaxies: Mapping[str, np.ndarray],
    *,
    velocity_list: bool = False,
    settled: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Find the entries that repeat a galaxy under another id.

    Of a galaxy's entries the one with the lowest id stands, whatever the order of the rows. It
    takes from the others the values that it lacks.

    Parameters
    ----------
    galaxies
        Columns of shape (n,), with `id`, `ra` and `dec`. NaN is unknown.
    velocity_list
        Whether velocities, too, can show that two entries are one galaxy.
    settled
        True for entries that must stand, because earlier results may name them.

    Returns
    -------
    columns, kept_as
        All n rows with the values filled in, and for each the row that stands for it.
    """
    kept_as = np.arange(len(galaxies["ra"]))
    a, b = same_galaxy(galaxies, velocity_list)
    settled = np.zeros(len(kept_as), bool) if settled is None else settled
    paired = np.union1d(a, b)
    ids = np.asarray(galaxies["id"][paired]).astype(str)
    # Length comes first, so that 9 is lower than 10.
    by_rank = paired[np.lexsort((ids, np.char.str_len(ids), ~settled[paired]))]
    rank = np.zeros_like(kept_as)
    rank[by_rank] = np.arange(len(by_rank))
    better, worse = np.where(rank[a] < rank[b], [a, b], [b, a])
    best = rank.copy()
    np.minimum.at(best, worse[~settled[worse]], rank[better[~settled[worse]]])
    kept_as[paired] = by_rank[best[paired]]
    while (kept_as[kept_as] != kept_as).any():
        kept_as = kept_as[kept_as]
    repeats = by_rank[kept_as[by_rank] != by_rank]
    return _filled(galaxies, repeats, kept_as[repeats]), kept_as


def same_galaxy(galaxies: Mapping[str, np.ndarray], velocity_list: bool = False) -> np.ndarray:
    """The pairs of rows, shape (2, n), that are one galaxy."""
    ra, dec = galaxies["ra"], galaxies["dec"]
    pairs, arcsec, reach = _pairs_in_reach(ra, dec, GALAXY_REACH_ARCSEC)
    a, b = pairs
    copied, agree, differ, compared = np.zeros((4, len(a)), int)
    for name in galaxies:
        if name.startswith("mag_") and not name.endswith("_err"):
            error = galaxies.get(f"{name}_err", np.broadcast_to(0.0, len(ra)))
            gap = abs(galaxies[name][a] - galaxies[name][b])
            noise = 3 * np.nan_to_num(np.hypot(error[a], error[b]))
            compared += np.isfinite(gap)
            copied += gap <= _COPIED_MAG
            agree += gap <= _ALIKE_MAG + noise
            differ += gap > _OTHER_MAG + noise
    same = (arcsec <= _SEEING_ARCSEC) & (copied == compared) & (compared > 0)
    same |= arcsec <= _COPIED_ARCSEC
    alike = agree > compared / 2
    # Few real pairs are alike, so such pairs are believed to be repeats further out.
    for group in (alike, ~alike & (differ <= compared / 2)):
        same |= group & (arcsec <= repeat_radius(arcsec[group], reach))
    if velocity_list:
        # Without magnitudes every pair would be alike, so only the velocities tell.
        return np.hstack([pairs[:, same & (compared > 0)], _same_velocity(galaxies)])
    return pairs[:, same]


def _same_velocity(galaxies: Mapping[str, np.ndarray]) -> np.ndarray:
    """The pairs of rows of a velocity list that are one galaxy."""
    ra, dec = galaxies["ra"], galaxies["dec"]
    unknown = np.full(len(ra), np.nan)
    cz = galaxies.get("cz", unknown)
    cz = np.where(np.isfinite(cz), cz, C_KM_S * galaxies.get("z_spec", unknown))
    a, b = pairs = close_pairs(ra, dec, SAME_VELOCITY_ARCSEC)
    arcsec = 60 * geometry.separation_arcmin(ra[a], dec[a], ra[b], dec[b])
    size = SAME_VELOCITY_ARCSEC * _NEARBY_KM_S / np.fmax(cz[a], _NEARBY_KM_S)
    same = np.zeros(len(a), bool)
    for limit_arcsec, limit_km_s in _SAME_VELOCITY:
        within = arcsec <= np.clip(size, MATCH_ARCSEC, limit_arcsec)
        same |= within & (abs(cz[a] - cz[b]) <= limit_km_s)
    if same.sum() < _STACKED_PAIRS:
        same &= arcsec <= _UNSTACKED_ARCSEC
    return np.hstack([pairs[:, same], repeated_redshifts(ra, dec, cz / C_KM_S)])


def _filled(
    galaxies: Mapping[str, np.ndarray], donors: np.ndarray, takers: np.ndarray
) -> dict[str, np.ndarray]:
    """Each taker gets what it lacks from its first donor that has it. Errors go with values."""
    filled = dict(galaxies)
    for name, values in galaxies.items():
        if name == "id" or name.endswith("_err") or values.dtype.kind != "f":
            continue
        useful = np.flatnonzero(np.isnan(values[takers]) & np.isfinite(values[donors]))
        useful = useful[np.unique(takers[useful], return_index=True)[1]]
        for column in {name, f"{name}_err"} & galaxies.keys() if len(useful) else ():
            filled[column] = galaxies[column].copy()
            filled[column][takers[useful]] = galaxies[column][donors[useful]]
    return filled
