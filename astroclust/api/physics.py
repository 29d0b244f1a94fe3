"""Luminosities and masses: their inputs' bands, their relations, and their values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy.table import Table

from astroclust.catalog import physics as stored
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.queries import cluster_rows
from astroclust.catalog.runs import chosen_runs
from astroclust.column_table import RESULTS, describe
from astroclust.engine.reviewed.standing import refresh_all_runs
from astroclust.errors import AstroclustError, UsageError
from astroclust.exports.provenance import read_chosen
from astroclust.science.mass_relations import RELATIONS
from astroclust.science.physics import add_physics
from astroclust.sky.cosmology import Cosmology

# A band outside these limits was given in another unit.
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

    Returns
    -------
    int
        The number of candidates whose flux has this band.
    """
    check_band(min_kev, max_kev)
    with open_catalog(db) as catalog, writing(catalog):
        sources = stored.sources_with_fluxes(catalog)
        if not sources:
            raise AstroclustError(
                "No candidate has a flux. Import the candidates again with --column flux=NAME."
            )
        meant = [name for name in sources if source is None or name in (source, Path(source).name)]
        if len(meant) != 1:
            raise UsageError(
                f"The fluxes came from {', '.join(sources)}. Say with --source which has this band."
            )
        return stored.store_flux_band(catalog, meant[0], min_kev, max_kev)


def set_luminosity_band(min_kev: float, max_kev: float, *, db: CatalogPath = None) -> int:
    """State the rest-frame band, in keV, of all the candidates' published luminosities.

    Returns
    -------
    int
        The number of candidates that have a luminosity.
    """
    check_band(min_kev, max_kev)
    with open_catalog(db) as catalog, writing(catalog):
        if count := stored.store_luminosity_band(catalog, min_kev, max_kev):
            return count
    raise AstroclustError(
        "No candidate has a luminosity. Import the candidates again with --column luminosity=NAME."
    )


def set_physics(
    *, relations: Sequence[str] = (), prefer_z_known: bool | None = None, db: CatalogPath = None
) -> None:
    """Choose how luminosities and masses are derived, for every run and export of the catalog.

    Parameters
    ----------
    relations : sequence of str
        Names of scaling relations, such as "mcxc". Each replaces the one for its observable.
    prefer_z_known : bool, optional
        Whether `z_known` comes before `z_phot` in `z_best`, even where the two disagree.
    """
    settings: dict[str, Any] = {}
    for name in [relations] if isinstance(relations, str) else relations:
        if name.lower() not in RELATIONS:
            raise UsageError(f"A relation is one of {', '.join(RELATIONS)}, not {name!r}.")
        observable = RELATIONS[name.lower()].observable
        if settings.setdefault(observable, name.lower()) != name.lower():
            raise UsageError(f"Choose one relation for the {observable}.")
    with open_catalog(db) as catalog, writing(catalog):
        stored.write_settings(catalog, settings)
        if prefer_z_known is not None:
            stored.write_settings(catalog, {"prefer_z_known": prefer_z_known})
            refresh_all_runs(catalog)


def physics(
    run: int | None = None, *, cosmology: Cosmology | None = None, db: CatalogPath = None
) -> Table:
    """Luminosities, masses and radii: of a run's results or, with no run, of the candidates.

    Parameters
    ----------
    run : int, optional
        By default, as in `export`. With no run at all, each candidate is taken at `z_known`.
    cosmology : Cosmology, optional
        For a catalog with no run. A run has its own.

    Returns
    -------
    astropy.table.Table
        One row for each candidate. Unknown values are masked.
    """
    with open_catalog(db) as catalog:
        runs = chosen_runs(catalog, run)
        if not runs:
            table, chosen = cluster_rows(catalog, None), stored.read_settings(catalog)
            add_physics(table, cosmology or Cosmology(), chosen, redmapper_richness=False)
            return describe(table, RESULTS)
    if cosmology not in (None, runs[0].cosmology):
        raise UsageError(f"Run {runs[0].id} has a cosmology of its own, which cannot be changed.")
    return read_chosen(runs, db)


def check_band(min_kev: float, max_kev: float) -> None:
    """Refuse a band of energies that is reversed or out of range."""
    if not _LOWEST_KEV <= min_kev < max_kev <= _HIGHEST_KEV:
        raise UsageError(
            "A band runs from its lower to its upper energy, "
            f"within {_LOWEST_KEV:g}-{_HIGHEST_KEV:g} keV."
        )
