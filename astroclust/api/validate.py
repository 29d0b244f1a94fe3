"""Scoring runs against the candidates' known redshifts."""

from collections.abc import Sequence

import numpy as np
from astropy.table import Table

from astroclust.catalog import runs as stored
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import AstroclustError
from astroclust.science.accuracy import redshift_scores


def validate(runs: Sequence[int] | None = None, *, db: CatalogPath = None) -> Table:
    """Score the z_phot of runs against the candidates' z_known.

    Redshifts are scored as computed, whatever a review has changed. Candidates off the covered
    sky are counted in `n_no_data`, and not scored.

    Parameters
    ----------
    runs
        By default, every run that has a known redshift.

    Returns
    -------
    astropy.table.Table
        A row for each run.
    """
    rows = []
    with open_catalog(db) as catalog:
        stored.find_run(catalog)
        for number in runs or [record.id for record in stored.all_runs(catalog)]:
            run = stored.find_run(catalog, number)
            z_known = stored.read_rows(catalog, "results", run.id, ["z_known"])["z_known"]
            found = stored.read_rows(
                catalog, "detections", run.id, ["z_phot", "z_phot_err", "status"]
            )
            off_sky = np.isfinite(z_known) & (found["status"] == "no_data")
            if runs or np.isfinite(z_known).any():
                z_true = np.where(off_sky, np.nan, z_known)
                scores = redshift_scores(found["z_phot"], z_true, found["z_phot_err"])
                rows.append(
                    {"run": run.id, "method": run.method, **scores, "n_no_data": off_sky.sum()}
                )
    if not any(row["n"] for row in rows):
        raise AstroclustError(
            "No candidate with data has a z_known. Import the candidates again with their known "
            "redshifts; --column z_known=NAME names the column."
        )
    return Table(rows)
