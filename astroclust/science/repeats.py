"""Objects that are listed more than once."""

from collections.abc import Mapping

import numpy as np

from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S

#: A spectrum belongs to the nearest galaxy within this.
MATCH_ARCSEC = 2.0
#: Two entries of one survey that are this close are one galaxy, unless an import lists both with
#: quite different magnitudes.
SAME_GALAXY_ARCSEC = 0.5
#: Out to this they are one if their magnitudes agree. Our choice: a little below typical seeing.
SAME_PHOTOMETRY_ARCSEC = 0.9
#: In a velocity list, out to this if their velocities agree: two catalogs' centres of one large
#: galaxy can differ so much. Our choice, from the offsets between EVCC, 2MRS and Huchra (2007).
SAME_VELOCITY_ARCSEC = 20.0
#: Magnitudes agree within this, in mag, plus three times their joint error. Our choice.
_SAME_MAG = 0.1
#: Beyond this, in mag, plus three times their joint error, they are of two galaxies. Our choice.
_OTHER_MAG = 0.5
#: Entries this close, or with every magnitude this close, are copies. Our choices.
_COPIED_ARCSEC = 0.02
_COPIED_MAG = 0.05
#: Pairs at these separations are real, and tell how many closer ones to expect. Our choice.
_REAL_PAIRS_ARCSEC = (1.5, 3.0)
#: Pairs of (separation in arcsec, velocity difference in km/s) within which two entries are one.
#: Our choice, from the same lists: the further apart, the likelier a real pair of galaxies.
_SAME_VELOCITY = ((MATCH_ARCSEC, np.inf), (5.0, 300.0), (SAME_VELOCITY_ARCSEC, 100.0))
#: Only the nearby galaxies are so large. The widest limit holds below this cz, in km/s, and
#: shrinks with distance beyond it.
_NEARBY_KM_S = 3000.0
#: A list with fewer repeats than this is not a stack, so its pairs beyond the following
#: separation are real. Our choices.
_STACKED_PAIRS = 5
_UNSTACKED_ARCSEC = 5.0
_REDSHIFTS = ("z_spec", "z_spec_err", "cz", "cz_err")


def close_pairs(ra: np.ndarray, dec: np.ndarray, radius_arcsec: float) -> np.ndarray:
    """The rows of each pair within the radius, shape (2, n), with the earlier row first."""
    from scipy.spatial import KDTree

    points = geometry.unit_vectors(ra, dec).reshape(-1, 3)
    tree = KDTree(points, leafsize=24, balanced_tree=False)
    return tree.query_pairs(float(geometry.chord(radius_arcsec / 60)), output_type="ndarray").T


def distinct_spectra(spectra: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One spectrum for each galaxy: of repeats, the one with the smallest error."""
    error = np.nan_to_num(spectra["z_spec_err"], nan=np.inf)
    rank = np.argsort(np.lexsort((spectra["z_spec"], error)))
    return _unbeaten(spectra, -rank)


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
    ids = galaxies["id"][paired].astype(str)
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
    a, b = pairs = close_pairs(ra, dec, reach_arcsec(velocity_list))
    arcsec = 60 * geometry.separation_arcmin(ra[a], dec[a], ra[b], dec[b])
    copied, agree, differ, compared = np.zeros((4, len(a)), int)
    for name in galaxies:
        if name.startswith("mag_") and not name.endswith("_err"):
            error = galaxies.get(f"{name}_err", np.broadcast_to(0.0, len(ra)))
            gap = abs(galaxies[name][a] - galaxies[name][b])
            noise = 3 * np.nan_to_num(np.hypot(error[a], error[b]))
            compared += np.isfinite(gap)
            copied += gap <= _COPIED_MAG
            agree += gap <= _SAME_MAG + noise
            differ += gap > _OTHER_MAG + noise
    close, near = arcsec <= SAME_GALAXY_ARCSEC, arcsec <= SAME_PHOTOMETRY_ARCSEC
    likely = close & (differ <= compared / 2) | near & (agree > compared / 2)
    cells = pixels.pixel_of(ra[a], dec[a], pixels.CELL_ORDER)
    same = likely & _beyond_chance(cells, arcsec, likely & close)
    same |= (arcsec <= _COPIED_ARCSEC) | near & (copied == compared) & (compared > 0)
    if velocity_list:
        unknown = np.full(len(ra), np.nan)
        cz = galaxies.get("cz", unknown)
        cz = np.where(np.isfinite(cz), cz, C_KM_S * galaxies.get("z_spec", unknown))
        size = SAME_VELOCITY_ARCSEC * _NEARBY_KM_S / np.fmax(cz[a], _NEARBY_KM_S)
        for limit_arcsec, limit_km_s in _SAME_VELOCITY:
            within = arcsec <= np.clip(size, MATCH_ARCSEC, limit_arcsec)
            same |= within & (abs(cz[a] - cz[b]) <= limit_km_s)
        if same.sum() < _STACKED_PAIRS:
            same &= arcsec <= _UNSTACKED_ARCSEC
    return pairs[:, same]


def _beyond_chance(cells: np.ndarray, arcsec: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """For each pair, whether its cell has 3 sigma more suspect pairs than chance would give."""
    inner, outer = _REAL_PAIRS_ARCSEC
    _, cell = np.unique(cells, return_inverse=True)
    real = np.bincount(cell, (arcsec > inner) & (arcsec <= outer))
    expected = real * SAME_GALAXY_ARCSEC**2 / (outer**2 - inner**2)
    return (np.bincount(cell, suspect) > expected + 3 * np.sqrt(expected))[cell]


def reach_arcsec(velocity_list: bool) -> float:
    """How far out `merge_repeats` needs a galaxy's neighbours."""
    return SAME_VELOCITY_ARCSEC if velocity_list else _REAL_PAIRS_ARCSEC[1]


def _filled(
    galaxies: Mapping[str, np.ndarray], donors: np.ndarray, takers: np.ndarray
) -> dict[str, np.ndarray]:
    """Each taker gets what it lacks from its first donor that has it. Errors go with values."""
    filled = dict(galaxies)
    for name, values in galaxies.items():
        if values.dtype.kind != "f" or name.endswith("_err"):
            continue
        useful = np.flatnonzero(np.isnan(values[takers]) & np.isfinite(values[donors]))
        useful = useful[np.unique(takers[useful], return_index=True)[1]]
        for column in {name, f"{name}_err"} & galaxies.keys() if len(useful) else ():
            filled[column] = galaxies[column].copy()
            filled[column][takers[useful]] = galaxies[column][donors[useful]]
    return filled
