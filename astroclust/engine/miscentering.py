"""The miscentring fit of a run."""

from typing import TYPE_CHECKING

import numpy as np

from astroclust.catalog.runs import Run
from astroclust.science.columns import numbers, texts
from astroclust.science.miscentering import Miscentering, fit_miscentering

if TYPE_CHECKING:
    from astropy.table import Table


def miscentering_of(run: Run, results: "Table") -> Miscentering | None:
    """From the confirmed candidates that have a centre; None if they are too few."""
    if run.kind.null_sample != "randoms":
        return None
    confirmed = texts(results, "status") == "confirmed"
    scale = run.cosmology.kpc_per_arcmin(numbers(results, "z_best"))
    return fit_miscentering(
        np.where(confirmed, numbers(results, "center_offset_kpc"), np.nan),
        numbers(results, "position_err_arcsec") / 60 * scale,
    )
