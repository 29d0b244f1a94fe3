"""Stating the band in which the candidates' fluxes were measured."""

from pathlib import Path

from astroclust.catalog import fluxes
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.errors import AstroclustError, UsageError

# A band outside these limits was given in another unit. Our choice.
_LOWEST_KEV = 0.05
_HIGHEST_KEV = 20.0


def set_flux_band(
    min_kev: float, max_kev: float, *, source: str | None = None, db: CatalogPath = None
) -> int:
    """State the observed band of the candidates' fluxes, so that they give luminosities.

    Parameters
    ----------
    min_kev, max_kev : float
        The band's lower and upper energy, in keV.
    source : str, optional
        The import that is meant. It is needed where fluxes came from more than one.
    db : path, optional
        The catalog. The default is $ASTROCLUST_DB, else ./astroclust.db.

    Returns
    -------
    int
        The number of candidates whose flux has this band.
    """
    if not _LOWEST_KEV <= min_kev < max_kev <= _HIGHEST_KEV:
        raise UsageError(
            "A band runs from its lower to its upper energy, "
            f"within {_LOWEST_KEV:g}-{_HIGHEST_KEV:g} keV."
        )
    with open_catalog(db) as catalog, writing(catalog):
        sources = fluxes.sources_with_fluxes(catalog)
        if not sources:
            raise AstroclustError(
                "No candidate has a flux. Import the candidates again with --column flux=NAME."
            )
        meant = [name for name in sources if source is None or name in (source, Path(source).name)]
        if len(meant) != 1:
            raise UsageError(
                f"The fluxes came from {', '.join(sources)}. Say with --source which has this band."
            )
        return fluxes.store_band(catalog, meant[0], min_kev, max_kev)
