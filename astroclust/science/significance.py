"""How often random positions look as good as a candidate."""

import numpy as np

from astroclust.columns import ReadColumns

#: Positions closer than twice this see much the same galaxies, and are not independent trials.
TRIAL_RADIUS_ARCMIN = 1.5
# A random position is like a candidate within these, in depth and in log position error.
_LIKE_DEPTH_MAG = 0.25
_LIKE_LOG_POSITION_ERR = 0.4
# Below this, a position error is small beside any cluster.
_SMALL_POSITION_ERR_ARCSEC = 20.0
# The limits widen until they hold this share of the randoms, and this many independent ones.
_FEWEST_LIKE_SHARE = 0.25
_FEWEST_LIKE_TRIALS = 200
# The window in redshift within which f_cont compares candidates with randoms.
_F_CONT_WINDOW = 0.05


def independent_trials(n_randoms: int, area_arcmin2: float) -> float:
    return min(n_randoms, area_arcmin2 / (np.pi * TRIAL_RADIUS_ARCMIN**2))


def conditions_of(rows: ReadColumns, randoms: ReadColumns) -> np.ndarray:
    """Depth and position error, scaled so that positions within 1 of each other are alike."""
    depths = randoms["depth_mag"][np.isfinite(randoms["depth_mag"])]
    depth = np.nan_to_num(rows["depth_mag"], nan=np.median(depths) if len(depths) else 0.0)
    error = np.fmax(rows["position_err_arcsec"], _SMALL_POSITION_ERR_ARCSEC)
    return np.column_stack([depth / _LIKE_DEPTH_MAG, np.log(error) / _LIKE_LOG_POSITION_ERR])


def _scores(rows: ReadColumns) -> np.ndarray:
    return np.nan_to_num(rows["score"], nan=-np.inf)


def false_match_probability(
    candidates: ReadColumns, randoms: ReadColumns, area_arcmin2: float
) -> tuple[np.ndarray, np.ndarray]:
    """p_false, and the least p_false that the sky and the randoms at hand can show.

    Both tables need `score`, `depth_mag` and `position_err_arcsec`. A candidate is compared
    with the randoms of like depth and position error, or with the likest where those are few.
    """
    return p_false_range(candidates, randoms, area_arcmin2)[1:]


def p_false_range(
    candidates: ReadColumns, randoms: ReadColumns, area_arcmin2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """p_false without the randoms of equal score, then with them, and its floor."""
    order = np.argsort(_scores(randoms))
    ranked, conditions = _scores(randoms)[order], conditions_of(randoms, randoms)[order]
    trials = independent_trials(len(ranked), area_arcmin2)
    fewest_share = min(1.0, max(_FEWEST_LIKE_SHARE, _FEWEST_LIKE_TRIALS / trials))
    rounded = np.round(4 * conditions_of(candidates, randoms)) / 4
    groups, group_of = np.unique(rounded, axis=0, return_inverse=True)
    score = _scores(candidates)
    least, p_false, floor = np.empty((3, len(score)))
    for index, group in enumerate(groups):
        distance = np.abs(conditions - group).max(axis=1)
        like = ranked[distance <= max(1.0, np.quantile(distance, fewest_share))]
        rows = group_of.ravel() == index
        as_good = len(like) - np.searchsorted(like, score[rows])
        floor[rows] = 1 / (1 + trials * len(like) / len(ranked))
        p_false[rows] = (1 + as_good) / (1 + len(like))
        better = len(like) - np.searchsorted(like, score[rows], "right")
        least[rows] = (1 + better) / (1 + len(like))
    return np.maximum(least, floor), np.maximum(p_false, floor), floor


def contamination(candidates: ReadColumns, randoms: ReadColumns) -> np.ndarray:
    """f_cont: the share of randoms at least this rich over that of candidates, near this z.

    It is the share of false entries in a sample cut at that richness, if every candidate could
    be false. Both tables need `z_phot` and `richness`.
    """
    z, richness = candidates["z_phot"], candidates["richness"]
    f_cont = np.full(len(z), np.nan)
    rounded = np.where(np.isfinite(richness), np.round(z, 2), np.nan)
    for center in np.unique(rounded[np.isfinite(rounded)]):
        rows = rounded == center
        shares = []
        for sample in (randoms, candidates):
            near = np.abs(sample["z_phot"] - center) <= _F_CONT_WINDOW
            ranked = np.sort(sample["richness"][near & np.isfinite(sample["richness"])])
            shares.append((len(ranked) - np.searchsorted(ranked, richness[rows])) / len(near))
        f_cont[rows] = np.minimum(shares[0] / shares[1], 1)
    return f_cont


def false_detection_rate(score: np.ndarray, shuffled_score: np.ndarray) -> tuple[np.ndarray, float]:
    """For each detection of a search, the least share of false ones in a cut that keeps it.

    Also the least share that so many detections can show.
    """
    order = np.argsort(score, kind="stable")
    ranked = score[order]
    as_good = len(score) - np.searchsorted(ranked, ranked)
    false = len(shuffled_score) - np.searchsorted(np.sort(shuffled_score), ranked)
    floor = 1 / (1 + len(score))
    rate = np.empty(len(score))
    rate[order] = np.minimum.accumulate(false / as_good).clip(floor, 1)
    return rate, floor
