"""From membership probabilities to redshift, richness and score, for methods that stop there."""

from typing import Any

import numpy as np

from astroclust.field import Field

#: Members' photo-z lie within this times (1 + z) of the cluster's (Mahmoud et al. 2016).
PHOTO_Z_WINDOW = 0.04
#: The centres of the windows that are tried, in steps far below their width.
_TRIAL_REDSHIFTS = np.arange(0.01, 2.0, 0.005)
#: A floor, so that one galaxy cannot set the redshift alone.
_SMALLEST_PHOTO_Z_ERR = 0.005


def summarise(field: Field, probability: np.ndarray) -> dict[str, Any]:
    """Richness and score are the summed probability in the fullest photo-z window.

    Without photo-z they are the whole sum, and the redshift stays unknown.
    """
    total = float(probability.sum())
    if total == 0:
        return {}
    known = np.isfinite(field["z_phot"]) & (probability > 0) if "z_phot" in field else np.False_
    if not known.any():
        return {"score": total, "richness": total}
    order = np.flatnonzero(known)[np.argsort(field["z_phot"][known])]
    z, weight = field["z_phot"][order], probability[order]
    half_width = PHOTO_Z_WINDOW * (1 + _TRIAL_REDSHIFTS)
    first, last = np.searchsorted(z, [_TRIAL_REDSHIFTS - half_width, _TRIAL_REDSHIFTS + half_width])
    running = np.concatenate([[0], np.cumsum(weight)])
    best = np.argmax(running[last] - running[first])
    window = slice(first[best], last[best])
    z, weight = z[window], weight[window]
    if not len(z):
        return {}
    error = np.full(len(z), half_width[best])
    if "z_phot_err" in field:
        given = field["z_phot_err"][order[window]]
        error = np.where(given > 0, np.maximum(given, _SMALLEST_PHOTO_Z_ERR), error)
    richness = float(weight.sum())
    share = weight / error**2 / np.sum(weight / error**2)
    return {
        "score": richness,
        "richness": richness,
        "richness_err": float(np.sqrt(np.sum(weight**2))),
        "z_phot": float(share @ z),
        "z_phot_err": float(np.linalg.norm(share * error)),
    }
