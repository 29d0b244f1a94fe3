"""How well redshifts agree with known ones."""

import numpy as np

#: An outlier is further than this from the true redshift, in units of 1 + z: several times the
#: scatter of clusters' photometric redshifts.
OUTLIER = 0.05


def redshift_scores(
    z: np.ndarray, z_true: np.ndarray, z_err: np.ndarray | None = None
) -> dict[str, float]:
    """Statistics of d = (z - z_true) / (1 + z_true), over the entries with a true redshift.

    An outlier has |d| > 0.05 or no redshift. The pulls, (z - z_true) / z_err, give the share
    within one sigma (0.68 for honest errors) and a robust width (1 for honest errors).
    """
    known = np.isfinite(z_true)
    difference = (z - z_true)[known]
    d = difference / (1 + z_true[known])
    pulls = difference / (np.nan if z_err is None else z_err[known])
    measured, pulls = d[np.isfinite(d)], pulls[np.isfinite(pulls)]
    return {
        "n": len(d),
        "bias": float(np.median(measured)) if len(measured) else np.nan,
        "nmad": nmad(measured),
        "rms": float(np.sqrt(np.mean(measured**2))) if len(measured) else np.nan,
        "n_outliers": int(np.sum(~(np.abs(d) <= OUTLIER))),
        "within_1_sigma": float(np.mean(np.abs(pulls) <= 1)) if len(pulls) else np.nan,
        "pull_width": nmad(pulls),
    }


def nmad(values: np.ndarray) -> float:
    if not len(values):
        return np.nan
    return float(1.4826 * np.median(np.abs(values - np.median(values))))
