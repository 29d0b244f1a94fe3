"""How well the optical centres agree with the candidates' positions."""

import numpy as np
from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import find_run
from astroclust.engine.results import miscentering_of, read_results
from astroclust.errors import AstroclustError
from astroclust.science.miscentering import FEWEST_OFFSETS


def miscentering(run: int | None = None, *, db: CatalogPath = None) -> Table:
    """Fit the offsets of a run's confirmed candidates, allowing for their position errors.

    Returns
    -------
    astropy.table.Table
        One row: `n`, and `centered_share`, `sigma_centered_kpc` and `sigma_miscentered_kpc`, each
        with its `_err`.
    """
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
    fit = miscentering_of(record, read_results(record.id, db=db))
    if fit is None:
        raise AstroclustError(
            f"A miscentring fit needs a `cluster` run with at least {FEWEST_OFFSETS} confirmed "
            f"candidates that have an optical centre, and run {record.id} is not one."
        )
    return Table(
        {k: np.ma.masked_invalid([v]) for k, v in vars(fit).items()}, meta={"run": record.id}
    )
