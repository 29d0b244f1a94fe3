"""Downloading the full dust map."""

import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import requests

from astroclust.drafts import draft_folder
from astroclust.errors import AstroclustError
from astroclust.ingest.archives.services import (
    ArchiveError,
    ArchiveService,
    Client,
    TransientError,
    failure_text,
)
from astroclust.progress import Progress
from astroclust.sky import dust

DUST = ArchiveService(
    name="The dust map's server",
    variable="ASTROCLUST_DUST_URL",
    host="https://portal.nersc.gov/project/cosmo/data/dust/v0_1/maps",
    path="",
)


def download_full_map(progress: Progress) -> None:
    """Get the files of the full map that are not yet kept. Each is kept whole or not at all."""
    folder = dust.full_map_folder()
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in dust.FULL_MAP_FILES if not (folder / name).is_file()]
    with closing(Client()) as client, draft_folder(folder / "maps") as drafts:
        for done, name in enumerate(missing):
            progress("Dust map", done, len(missing))
            try:
                client.ask(DUST, partial(_get, name), partial(_save, Path(drafts, name)))
            except ArchiveError as error:
                raise AstroclustError(
                    f"{failure_text(DUST, error)} If you have {' and '.join(missing)}, copy them "
                    f"to {folder}."
                ) from None
            Path(drafts, name).replace(folder / name)


def _get(name: str, session: requests.Session, url: str) -> requests.Response:
    return session.get(f"{url}/{name}")


def _save(file: Path, response: requests.Response) -> None:
    if not response.ok:
        kind = TransientError if response.status_code >= 500 else ArchiveError
        raise kind(f"it answered HTTP {response.status_code} for {file.name}")
    file.write_bytes(response.content)
    try:
        # Astropy only warns of a file that is cut short.
        with warnings.catch_warnings(action="ignore"):
            is_map = dust.read_hemisphere(file)[1].has_celestial
    except (OSError, TypeError, ValueError, IndexError):
        is_map = False
    if not is_map:
        raise ArchiveError(f"what it sent as {file.name} is not a whole map of the sky")
