"""Reading what a run found."""

from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.engine.results import read_clusters, read_densities, read_memberships, read_results


def results(run: int | None = None, *, db: CatalogPath = None) -> Table:
    """Read the results of a run, with the decisions made in review applied.

    Returns
    -------
    astropy.table.Table
        One row for each candidate, with the columns of the view `results` and then luminosity,
        masses and radius. Unknown values are masked.
    """
    return read_results(run, db=db)


def clusters(*, db: CatalogPath = None) -> Table:
    """Read the best that the catalog knows of each candidate, from all its surveys and runs.

    Returns
    -------
    astropy.table.Table
        The view `clusters`, with the further columns of `results`. `meta["runs"]` lists the runs
        that it takes.
    """
    with open_catalog(db) as catalog:
        return read_clusters(catalog)


def memberships(
    run: int | None = None, *, candidate: str | None = None, db: CatalogPath = None
) -> Table:
    """Read the likely galaxies of a run's candidates.

    Parameters
    ----------
    candidate : str, optional
        The name of one candidate. The default is all of them.

    Returns
    -------
    astropy.table.Table
        The rows of the view `memberships`, with each candidate's likeliest galaxies first.
    """
    return read_memberships(run, candidate=candidate, db=db)


def densities(run: int | None = None, *, db: CatalogPath = None) -> Table:
    """Read the galaxy densities around known clusters and around random positions.

    Returns
    -------
    astropy.table.Table
        One row for each sample and redshift bin.
    """
    return read_densities(run, db=db)
