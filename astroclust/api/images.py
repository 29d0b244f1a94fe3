"""Images of the sky, for the sheets."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import images, reporting, runs
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import AstroclustError, UsageError
from astroclust.hashing import file_sha256
from astroclust.ingest.archives.cutouts import HIPS2FITS, MAPS, Place, fetch_cutouts, maps_to_ask
from astroclust.ingest.archives.services import Client, IncompleteFetchError
from astroclust.ingest.files.formats import split_path
from astroclust.ingest.images import KINDS, open_image, pixels_at, placement, tiles_of
from astroclust.progress import Progress, silent
from astroclust.report.scenes import half_widths_arcmin
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

#: With no redshift yet, a cut-out is sized for a cluster at this one, typical of X-ray lists.
_ASSUMED_Z = 0.2


def import_image(
    file: str | os.PathLike[str], *, kind: str, db: CatalogPath = None
) -> dict[str, Any]:
    """Store a FITS image, which the sheets of all the results on it then show.

    Parameters
    ----------
    file : str or path
        Its first image with a celestial WCS is read, or the one named as in ``file.fits[2]``.
        The same image again replaces itself.
    kind : {"optical", "xray", "sz"}
        An optical image lies under the marks, and the others are drawn as contours.

    Returns
    -------
    dict
        `source`, `kind`, the centre `ra` and `dec`, `width` and `height` in pixels,
        `pixel_arcsec`, `n_candidates`, the number of stored candidates that lie on it, and
        `left_out`, the names of the file's other images.
    """
    path, extension = split_path(os.fspath(file))
    if kind not in KINDS:
        raise UsageError(f"The kind of an image is one of {', '.join(KINDS)}.")
    if not path.is_file():
        raise AstroclustError(f"There is no file {path}.")
    with open_image(path, str(file), kind, extension) as (wcs, planes, others):
        image = {"source": Path(file).name, "kind": kind} | placement(wcs, *planes.shape[:0:-1])
        sha256 = file_sha256(path) + (f"[{extension}]" if extension else "")
        tiles = list(tiles_of(planes, kind))
    if not tiles:
        raise AstroclustError(f"Every pixel of {path} is blank.")
    with open_catalog(db, create=True) as catalog:
        images.store_image(catalog, image | {"candidate": None, "sha256": sha256}, tiles)
        candidates = read_candidates(catalog)
    ra, dec = candidates["ra"], candidates["dec"]
    near = geometry.separation_arcmin(ra, dec, image["ra"], image["dec"]) < image["radius_arcmin"]
    x, y = pixels_at(wcs, ra[near], dec[near])
    on_it = (x >= 0) & (x < image["width"]) & (y >= 0) & (y < image["height"])
    del image["wcs"], image["radius_arcmin"]
    return image | {"n_candidates": int(on_it.sum()), "left_out": [f"{file}[{n}]" for n in others]}


def remove_image(file: str | os.PathLike[str], *, db: CatalogPath = None) -> None:
    """Remove the images that were imported from files of this name.

    Parameters
    ----------
    file : str or path
        Only its last part counts, and the file need not exist any more.
    """
    with open_catalog(db) as catalog:
        if not images.delete_imported(catalog, Path(file).name):
            raise UsageError(f"No image was imported from a file called {Path(file).name}.")


def fetch_images(
    *,
    run: int | None = None,
    optical_maps: Sequence[str] = MAPS["optical"],
    xray_maps: Sequence[str] = MAPS["xray"],
    dry_run: bool = False,
    timeout_seconds: float = 300.0,
    retries: int = 4,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Fetch a colour cut-out and an X-ray map of each candidate, through CDS's hips2fits.

    What is already stored is not asked for again.

    Parameters
    ----------
    run : int, optional
        Fetch for this run's results, as of a search. The default is the stored candidates or,
        with none, the latest run.
    optical_maps, xray_maps : sequence of str
        HiPS maps, of which the first that covers a candidate is stored. With none, that kind is
        left out.
    dry_run : bool
        Whether only to list the first request for each image. Nothing is sent then.
    timeout_seconds, retries
        The wait for a reply, and the further tries of a request that failed.

    Returns
    -------
    astropy.table.Table
        A row for each kind, which counts the candidates. With `dry_run`, a row for each request.

    Raises
    ------
    IncompleteFetchError
        If the service failed. All that arrived is stored.
    """
    given = {"optical": optical_maps, "xray": xray_maps}
    maps = {k: [names] if isinstance(names, str) else names for k, names in given.items() if names}
    client = Client(timeout_seconds=timeout_seconds, retries=retries)
    with closing(client), open_catalog(db) as catalog:
        places = _places(catalog, run)
        if dry_run:
            queries = [
                (f"{kind} images", HIPS2FITS.address(), urlencode(place.query(kind, hips)))
                for place in places
                for kind, names in maps.items()
                for hips in maps_to_ask(catalog, place, kind, names)[0][:1]
            ]
            names = ["stage", "url", "query"]
            return Table(rows=queries or None, names=names, dtype=[str] * 3, meta={"notes": []})
        tallies = fetch_cutouts(catalog, client, places, maps, progress)
    rows = [{k: v for k, v in asdict(tally).items() if k != "error"} for tally in tallies]
    table = Table(rows, meta={"notes": []})
    if error := next((tally.error for tally in tallies if tally.error), None):
        raise IncompleteFetchError(f"{error} What arrived is stored: fetch again to go on.", table)
    return table


def _places(catalog: Database, run: int | None) -> list[Place]:
    """Each is as wide as its sheet will be, as far as that is known yet."""
    found, cosmology = reporting.places(catalog, None), Cosmology()
    if run is None and not len(found["ra"]) and not catalog["runs"].count:
        raise AstroclustError("There are no candidates to fetch images of. Import some first.")
    if run is not None or not len(found["ra"]):
        record = runs.find_run(catalog, run)
        found, cosmology = reporting.places(catalog, record.id), record.cosmology
    z = np.where(found["z"] > 0, found["z"], _ASSUMED_Z)
    half = half_widths_arcmin(cosmology.kpc_per_arcmin(z), found["center_offset_arcmin"])
    columns = found["candidate"], found["ra"], found["dec"], half
    return [Place(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
