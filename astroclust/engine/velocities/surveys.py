"""Which galaxies a run on velocities uses: those of a file, or of a stored survey."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from astroclust.catalog import imports, surveys
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog, writing
from astroclust.catalog.fetches import fetched_targets
from astroclust.catalog.rows import to_json
from astroclust.catalog.spectra import any_spectra
from astroclust.engine.velocities.starts import Start
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.ingest.tables import import_velocities
from astroclust.ingest.transaction import ImportReport, survey_name

if TYPE_CHECKING:
    from astropy.table import Table


def survey_for_candidates(starts: Sequence[Start], db: CatalogPath) -> str:
    """The survey whose velocities go with the candidates, when the user names none.

    Imported spectra and a photometric survey's own redshifts come before a list of velocities.
    """
    with open_catalog(db) as catalog:
        stored = [survey for survey in surveys.all_surveys(catalog).values() if survey.n_galaxies]
        has_spectra = any_spectra(catalog)
        own = [s for s in stored if s.has_redshifts]
        choices = [s.name for s in stored if s.kind == "photometry" and (has_spectra or s in own)]
        if has_spectra and not choices:
            with writing(catalog):
                surveys.ensure_survey(
                    catalog, surveys.SPECTRA_ONLY, kind="photometry", filters=None
                )
            return surveys.SPECTRA_ONLY
    used = {start.survey for start in starts}
    choices = [name for name in choices if name in used] or choices or [s.name for s in own]
    if not choices:
        raise AstroclustError(
            "The catalog has no velocities. Give a file of them with --file, or add spectra with "
            "`astroclust import spectra FILE`."
        )
    if len(choices) > 1:
        raise UsageError(f"Choose a survey with --survey: {', '.join(choices)}.")
    return choices[0]


def survey_for_nearby(center: tuple[float, float] | None, db: CatalogPath) -> str | None:
    """Fetch a survey for `virgo`, unless the user has stored galaxies for it."""
    if catalog_path(db).exists():
        with open_catalog(db) as catalog:
            stored, fetched = surveys.all_surveys(catalog).values(), fetched_targets(catalog)
            own = [s for s in stored if s.n_galaxies and s.has_redshifts and s.name not in fetched]
            if own or (center is not None and any_spectra(catalog)):
                return None
    from astroclust.ingest.archives.catalog_fetch import fetch_velocities

    return fetch_velocities(db=db, center=center)


def store_velocities(
    source: "str | PathLike[str] | Table",
    survey: str | None,
    columns: Mapping[str, str] | None,
    db: CatalogPath,
) -> ImportReport:
    """Each distinct file gets a survey to itself, so that a run sees just that file's rows."""
    reading = files.read(source, "velocities", columns=columns)
    stem = re.sub(r"[^\w+-]+", "_", Path(reading.name).name.partition(".")[0])[:60].lstrip("+-")
    base = survey_name(survey or stem or "velocities")
    with open_catalog(db, create=True) as catalog, writing(catalog):
        mine = {(reading.sha256, to_json({"columns": dict(columns or {})}))}
        name, number = base, 1
        while not imports.sources_of(catalog, name) <= mine:
            number += 1
            name = f"{base}-{number}"
        return import_velocities(reading, catalog, survey=name, columns=columns)
