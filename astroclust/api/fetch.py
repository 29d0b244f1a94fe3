"""Filling a catalog from the archives."""

from collections.abc import Sequence
from contextlib import closing

from astropy.table import Table

from astroclust.catalog.database import CatalogPath
from astroclust.ingest.archives.fetching import IncompleteFetchError, WantedSky, run_fetch
from astroclust.ingest.archives.regions import Region, region_of
from astroclust.ingest.archives.services import Client
from astroclust.progress import Progress, silent

__all__ = ["IncompleteFetchError", "fetch"]


def fetch(
    region: Region | str | None = None,
    *,
    catalogs: Sequence[str] | str = (),
    survey: str | None = None,
    radius_arcmin: float = 10.0,
    n_randoms: int = 100,
    seed: int = 0,
    whole: bool = False,
    cuts: str | None = None,
    galaxies: bool = True,
    photoz: bool = True,
    spectra: bool = True,
    dry_run: bool = False,
    timeout_seconds: float = 300.0,
    retries: int = 4,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Fetch candidates, then galaxies, photo-z and spectra round them and at random positions.

    What is already stored is not asked for again.

    Parameters
    ----------
    region
        "s82", "all", a `Box` or a `Cone`. The default is wherever the stored candidates are.
    catalogs
        Lists of clusters or of velocities to fetch in the region, such as "mcxc" or "2mrs".
    survey
        The survey to take galaxies from. The default is "s82" for that region, else the one
        fetched before, else "sdss".
    radius_arcmin
        The radius of the cone round each candidate and each random position.
    n_randoms, seed
        The number of random cones, which calibration needs, and the seed that places them.
    whole
        Whether to fetch all of the region, and not only the cones.
    cuts
        "basic", "clean" or "paper". A survey keeps the cuts of its first fetch.
    galaxies, photoz, spectra
        Whether to fetch each of these. Without galaxies, only the lists are fetched.
    dry_run
        Whether only to list the queries. Nothing is sent or stored then.
    timeout_seconds, retries
        The wait for a reply, and the further tries of a request that failed.

    Returns
    -------
    astropy.table.Table
        A row for each source, with ``meta["notes"]``. With `dry_run`, a row for each query.

    Raises
    ------
    IncompleteFetchError
        If a service failed. The others still finish, and all that arrived is stored.
    """
    area = None if region is None or region == "candidates" else region_of(region)
    sky = WantedSky(
        region=area, radius_arcmin=radius_arcmin, n_randoms=n_randoms, seed=seed, whole=whole
    )
    with closing(Client(timeout_seconds=timeout_seconds, retries=retries)) as client:
        return run_fetch(
            sky,
            client,
            db,
            catalogs=[catalogs] if isinstance(catalogs, str) else catalogs,
            survey=survey,
            cuts=cuts,
            galaxies=galaxies,
            photoz=photoz,
            spectra=spectra,
            dry_run=dry_run,
            progress=progress,
        )
