"""Storing what an archive sent: each reply in one transaction, with the record of its sky."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import fetches, galaxies, imports, spectra, surveys
from astroclust.columns import Columns
from astroclust.hashing import hash_of
from astroclust.ingest.archives.regions import Box, Cone, Footprint, Patch, Piece, covered
from astroclust.ingest.archives.services import ArchiveService
from astroclust.ingest.archives.surveys import sample_cuts
from astroclust.ingest.archives.tables import Faults, require_galaxy_columns
from astroclust.ingest.files import Batch
from astroclust.ingest.rows import merge_galaxy_rows, store_galaxy_rows
from astroclust.ingest.transaction import Import
from astroclust.sky import geometry, pixels

#: An object of another catalog that is this close to a galaxy is that galaxy.
SAME_OBJECT_ARCSEC = 1.0


@dataclass(kw_only=True, eq=False)
class Stage(Import):
    """One source's share of a fetch. It is one import, however many requests it takes."""

    #: The survey or catalog that the rows are for.
    target: str
    #: None for the list that is shipped.
    service: ArchiveService | None = None
    #: The filters of the survey whose galaxies these are.
    filters: str | None = None
    #: The address that answered, where the service has several.
    address: str | None = None
    requests: int = 0
    #: Why the stage is incomplete.
    error: str = ""
    #: What the numbers in an error about a row count.
    place: str = "row"

    @property
    def name(self) -> str:
        return self.source

    def footprint(self, db: Database) -> Footprint:
        rows = fetches.fetched_sky(db, self.kind, self.target)
        return Footprint(
            [
                Patch(Cone(ra, dec, radius), Box(*edges), role)
                for role, ra, dec, radius, *edges in rows
            ]
        )

    @contextmanager
    def storing(
        self, db: Database, columns: Columns, queries: Sequence[str], patches: Sequence[Patch]
    ) -> Iterator[int]:
        """The transaction for one reply. Gives the import's id."""
        query = "\n\n".join(queries) or None
        self.query = self.query or query
        with self.transaction(db) as import_id:
            yield import_id
            merge_galaxy_rows(db, self.target, import_id, self.tally)
            self.requests += len(queries)
            self.tally.read += len(columns["ra"])
            # A sum, so that the order in which replies arrive does not matter.
            hashed = {name: values for name, values in columns.items() if name != "z_known_kind"}
            digest = (int(self.sha256 or "0", 16) + int(hash_of(hashed), 16)) % 2**256
            self.sha256 = f"{digest:064x}"
            fetch = {
                "import_id": import_id,
                "stage": self.kind,
                "target": self.target,
                "url": self.address or (self.service and self.service.address()),
                "query": query,
                "n_rows": len(columns["ra"]),
            }
            sky = [
                (p.role, p.cone.ra, p.cone.dec, p.cone.radius_arcmin, *p.box.edges) for p in patches
            ]
            fetches.record_fetch(db, fetch, sky)

    def sifted(self, columns: Columns, wanted: np.ndarray, faults: Faults) -> Columns:
        """The wanted rows that have no fault. Each of the others counts under its first."""
        for reason, rows in faults.items():
            self.tally.skipped[reason] += int(np.sum(wanted & rows))
            wanted = wanted & ~rows
        return {name: values[wanted] for name, values in columns.items()}


def batch_of(columns: Columns, extra: Columns | None = None) -> Batch:
    return Batch(columns, np.arange(1, len(columns["ra"]) + 1), extra or {})


def store_galaxies(
    db: Database, stage: Stage, import_id: int, wanted: np.ndarray, rows: Columns, faults: Faults
) -> None:
    require_galaxy_columns(stage.name, rows)
    surveys.ensure_survey(db, stage.target, kind="photometry", filters=stage.filters)
    if not wanted.any():
        return
    magnitudes = [v for k, v in rows.items() if k.startswith("mag_") and not k.endswith("_err")]
    faults = faults | {"no magnitude": ~np.isfinite(np.fmax.reduce(magnitudes))}
    faults |= sample_cuts(rows, stage.options["cuts"])
    ranges = _ranges_round(rows["ra"], rows["dec"])
    faults["stars by their spectra"] = _counterparts(rows, fetches.read_stars(db, ranges)) >= 0
    imported = fetches.read_imported_galaxies(db, stage.target, ranges)
    faults["imported from a file, whose values are kept"] = _counterparts(rows, imported) >= 0
    rows = stage.sifted(rows, wanted, faults)
    rows.pop("flags", None)
    if "id" in rows:
        # Pan-STARRS lists an object once for each stack that it lies in.
        is_repeat = rows["id"] != ""
        is_repeat[np.unique(rows["id"], return_index=True)[1]] = False
        rows = stage.sifted(rows, np.ones(len(is_repeat), bool), {"listed twice": is_repeat})
    if len(rows["ra"]):
        store_galaxy_rows(db, stage.target, import_id, batch_of(rows), stage, stage.tally)


def store_spectra(
    db: Database, stage: Stage, import_id: int, wanted: np.ndarray, rows: Columns, faults: Faults
) -> None:
    rows = stage.sifted(rows, wanted, faults)
    if not len(rows["ra"]):
        return
    fetches.store_spectrum_ids(db, rows)
    is_star = rows["class"] == "STAR"
    others = stage.sifted(rows, np.ones(len(is_star), bool), {"stars": is_star})
    if len(others["ra"]):
        stage.tally.added += spectra.store_spectra(db, import_id, others)
    if not is_star.any():
        return
    stars = {name: rows[name][is_star] for name in ("ra", "dec")}
    ranges = pixels.ranges_near(stars["ra"], stars["dec"], SAME_OBJECT_ARCSEC / 60)
    for survey in fetches.fetched_surveys(db):
        near = galaxies.read_galaxies(db, survey, ["id", "ra", "dec"], ranges)
        ids = near["id"][_counterparts(near, stars) >= 0]
        if len(ids) and (removed := fetches.delete_fetched_galaxies(db, survey, ids)):
            stage.tally.skipped[f"galaxies of {survey} that are stars"] += removed


def store_photoz(db: Database, stage: Stage, import_id: int, piece: Piece, rows: Columns) -> None:
    """Give galaxies the photo-z of their counterpart. One that they already have is kept."""
    if not len(rows["ra"]):
        return
    ranges = _ranges_round(rows["ra"], rows["dec"])
    stored = galaxies.read_galaxies(db, stage.target, ["id", "ra", "dec", "z_phot"], ranges)
    match = _counterparts(stored, rows)
    fill = (match >= 0) & np.isfinite(rows["z_phot"][match]) & np.isnan(stored["z_phot"])
    fill &= covered(piece.patches, stored["ra"], stored["dec"])
    if fill.any():
        values = {name: rows[name][match[fill]] for name in ("z_phot", "z_phot_err")}
        with imports.keeping_replaced(db, "galaxies", import_id):
            stage.tally.updated += galaxies.update_by_id(
                db, stage.target, {"id": stored["id"][fill], **values}
            )


def _ranges_round(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    return pixels.ranges_near(ra, dec, 0.5)


def _counterparts(rows: Columns, others: Columns) -> np.ndarray:
    return geometry.nearest_within(
        rows["ra"], rows["dec"], others["ra"], others["dec"], SAME_OBJECT_ARCSEC / 60
    )
