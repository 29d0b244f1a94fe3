"""The transaction that every import goes through, from a file, a folder or an archive.

It writes the import's row in `imports`, which all that the import stores refers to, and keeps the
counts and notes that the user sees. A new kind of import fills in an `Import`, and stores its rows
inside `Import.transaction`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import imports, staleness, surveys
from astroclust.catalog.database import writing
from astroclust.catalog.rows import insert_row
from astroclust.errors import UsageError
from astroclust.ingest import files
from astroclust.photometry import Curves, Filters, filters_named, filters_of, with_curves


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    """What an import did.

    Attributes
    ----------
    source, kind, survey
        The input as it was named, what it held, and the survey that it went into, if any.
    rows_read, rows_added, rows_updated
        The usable rows of the input, those that were new, and those that changed a stored one.
    columns
        For each column: our name, the file's name, and how it was read.
    ignored
        The input's columns that were not read.
    notes
        What was skipped, and why.
    """

    source: str
    kind: str
    survey: str | None
    rows_read: int
    rows_added: int
    rows_updated: int
    columns: list[tuple[str, str, str]]
    ignored: list[str]
    notes: list[str]


@dataclass
class Tally:
    """The running count of an import."""

    read: int = 0
    added: int = 0
    updated: int = 0
    #: Rows left out, by reason.
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    #: Rows that repeated a galaxy under another id.
    merged: int = 0
    #: The cells that have gained galaxies since repeats were last merged.
    cells: set[int] = field(default_factory=set)

    def note_matches(self, survey: str, matched: int) -> None:
        if matched:
            self.notes.append(f"{matched:,} galaxies of {survey} match a spectrum by position.")

    def all_notes(self) -> list[str]:
        notes = [f"Skipped {n:,}: {why}." for why, n in self.skipped.items() if n]
        if self.merged:
            notes.append(
                f"Merged {self.merged:,} duplicates: galaxies listed again under another id."
            )
        return notes + self.notes


@dataclass(kw_only=True, eq=False)
class Import:
    """An import under way. The fields down to `id` are columns of its row in `imports`."""

    kind: str
    #: The name of the file or folder without its path, or the title of an archive's table.
    source: str
    survey: str | None = None
    sha256: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    citation: str | None = None
    #: The first query of a fetch.
    query: str | None = None
    #: None until the first transaction.
    id: int | None = None
    #: The table whose columns are recorded with the import.
    reading: files.Reading | None = None
    tally: Tally = field(default_factory=Tally)

    def earlier(self, db: Database) -> dict[str, Any] | None:
        """The row of an import that read the same input in the same way, if it still holds."""
        return imports.earlier_import(db, self._identity())

    @contextmanager
    def transaction(self, db: Database) -> Iterator[int]:
        """Store everything written in the block, with the import's record, or nothing.

        Gives the import's id. A fetch enters once for each reply, and stays one import.
        """
        with writing(db):
            if self.id is None:
                self.id = insert_row(db, "imports", self._identity())
            yield self.id
            self.tally.notes += staleness.withdraw_outdated_models(db)
            report = self.report(self.source)
            kept = ("rows_read", "rows_added", "rows_updated", "columns", "notes")
            outcome = {name: getattr(report, name) for name in kept}
            db.table("imports").update(self.id, outcome | {"sha256": self.sha256})

    def report(self, source: str) -> ImportReport:
        """The outcome so far. `source` is the input as the user named it."""
        reading = self.reading
        return ImportReport(
            source=source,
            kind=self.kind,
            survey=self.survey,
            rows_read=self.tally.read,
            rows_added=self.tally.added,
            rows_updated=self.tally.updated,
            columns=[astuple(use) for use in reading.columns] if reading else [],
            ignored=list(reading.ignored) if reading else [],
            notes=self.notes(),
        )

    def notes(self) -> list[str]:
        return self.tally.all_notes()

    def _identity(self) -> dict[str, Any]:
        names = ("kind", "source", "survey", "sha256", "options", "citation", "query")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Destination:
    """The photometric survey that galaxies go into."""

    name: str
    filters: Filters | None
    #: Its record, if it has galaxies already.
    stored: surveys.SurveyRecord | None

    @classmethod
    def of(
        cls,
        db: Database,
        survey: str | None,
        filters: str | None,
        curves: Curves | None = None,
        recognised: str | None = None,
    ) -> "Destination":
        """From `--survey`, `--filters` and `--filter`. With no name, the only survey stored.

        `recognised` is the preset of the file's producer, which says more than a survey's name.
        """
        if survey is None and not surveys.all_surveys(db):
            raise UsageError("Name the survey with --survey: sdss, s82, des, ps1 or your own.")
        if not isinstance(filters, str | None):
            raise UsageError("`filters` is the name of a preset. Give curves as `curves`.")
        name = survey_name(survey) if survey else surveys.find_survey(db, None).name
        stored = surveys.filled_survey(db, name)
        if stored and stored.filters and recognised and not (filters or curves):
            _require_same_preset(name, stored.filters, recognised)
        chosen = filters or (stored and stored.filters) or recognised
        known = filters_named(chosen) if chosen else filters_of(name)
        return cls(name, with_curves(known, curves) if curves else known, stored)

    @property
    def filters_name(self) -> str | None:
        return self.filters.stored if self.filters else None


def _require_same_preset(survey: str, stored: str, recognised: str) -> None:
    """One colour model serves a whole survey, so its galaxies must share their filters."""
    has, brings = filters_named(stored), filters_named(recognised)
    if has.stored == has.name != brings.name:
        raise UsageError(
            f"This table was taken through the {brings.name} filters, and the galaxies of {survey} "
            f"through {has.name}. Name another --survey or, if the table's filters are the same "
            f"after all, add --filters {has.name}."
        )


def survey_name(name: str) -> str:
    """The name under which a survey is stored."""
    if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
        raise UsageError(f"A survey's name is up to 80 letters, digits or ._+-, not {name!r}.")
    return name.lower()
