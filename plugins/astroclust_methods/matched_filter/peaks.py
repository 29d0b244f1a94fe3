"""The redshift peaks at each position: the best, then those that the remaining galaxies give."""

import numpy as np

from .association import associate, weigh_by_redshift
from .curves import scan_curves
from .finder import NOTABLE_LOG_ODDS, Finder, Peaks, after_claims
from .neighbours import ScanPositions

#: The peaks kept at a position, as in MCMF (Klein et al. 2018).
MOST_PEAKS = 3
#: Another redshift for the same galaxies is a rival if it has this share of the best one's odds
#: (our own choice).
RIVAL_ODDS = 0.1


def find_peaks(
    finder: Finder, places: ScanPositions, wanted: np.ndarray
) -> tuple[np.ndarray, list[Peaks]]:
    """Each place's curve, and its peaks in the order found, each with its `score`."""
    curves = scan_curves(finder, places, wanted)
    rows = np.flatnonzero(wanted.any(axis=1))
    here = after_claims(places, rows, [])
    peaks = [associate(finder, here, finder.summarise(curves[rows]) | {"place": rows})]
    first = peaks[0].values
    best_odds, best_score = np.full((2, len(curves)), np.inf)
    best_odds[rows], best_score[rows] = first["log_odds"], first["score"]
    left = curves.copy()
    while len(peaks) < MOST_PEAKS:
        last = peaks[-1].values
        rows = last["place"]
        left[rows] = np.where(finder.window(last["z_phot"]), -np.inf, left[rows])
        rows = rows[left[rows].max(axis=1) > np.minimum(NOTABLE_LOG_ODDS, best_odds[rows])]
        # Taking the earlier peaks' members away can only lower the curve.
        remaining = finder.scan(after_claims(places, rows, peaks), left[rows] > NOTABLE_LOG_ODDS)[0]
        # A rival is another redshift for the same galaxies, so it keeps them.
        whole = finder.summarise(left[rows])["log_odds"]
        rival = (whole > best_odds[rows] + np.log(RIVAL_ODDS)) & (remaining.max(axis=1) < whole)
        remaining[rival] = left[rows[rival]]
        # The flank of an earlier peak is no peak.
        top = np.clip(remaining.argmax(axis=1)[:, None] + [-1, 0, 1], 0, len(finder.z) - 1)
        kept = np.isfinite(np.take_along_axis(left[rows], top, axis=1)).all(axis=1)
        kept &= rival | (remaining.max(axis=1) > NOTABLE_LOG_ODDS)
        rows, rival = rows[kept], rival[kept]
        here = after_claims(places, rows, peaks, ~rival)
        peaks.append(associate(finder, here, finder.summarise(remaining[kept]) | {"place": rows}))
        values = peaks[-1].values
        as_rival = best_score[rows] + np.minimum(values["log_odds"] - best_odds[rows], 0)
        values["score"] = np.where(rival, as_rival, values["score"])
    for each in peaks:
        finder.refine(each)
    weigh_by_redshift(peaks, len(curves))
    return curves, peaks
