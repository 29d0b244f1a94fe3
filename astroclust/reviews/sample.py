"""The results under review, with their doubts. Pages, the terminal and SQL all read them here."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions, detections
from astroclust.catalog.decisions import Decision
from astroclust.catalog.detections import Row
from astroclust.catalog.runs import Run, find_run, read_rows
from astroclust.engine.results import with_physics
from astroclust.engine.reviewed.standing import decisions_by_number, numbers_decided_on
from astroclust.engine.reviewed.votes import is_by, voter
from astroclust.errors import UsageError
from astroclust.reviews.doubts import doubts, most_doubtful_first

if TYPE_CHECKING:
    from astropy.table import Table

#: The columns of the table `reviews` that tell of votes.
_OF_VOTES = (
    *("verdict", "votes", "n_accept", "n_reject", "n_unsure", "dispute", "settled_by"),
    *("reviewer", "created_at"),
)
#: The column `review` begins with what the votes come to, and goes on to the corrections.
_OUTCOME = re.compile(r"^(accepted|rejected|disputed|unsure|noted)(, )?")


@dataclass(frozen=True)
class Sample:
    """The results of one run. A result's `key` is its number."""

    runs: list[Run]

    @classmethod
    def of(cls, catalog: Database, run: int | None) -> "Sample":
        return cls([find_run(catalog, run)])

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def name(self) -> str:
        return f"run {self.run.id}"

    @property
    def origin(self) -> str:
        run = self.run
        return f"{run.command} with {run.method} on {run.survey}, {run.created_at[:10]}"

    def read(
        self, catalog: Database, blind_for: str | None = None, keys: Collection[int] | None = None
    ) -> "Table":
        """These results, by default all, with their `key` and `doubts`, the most doubtful first.

        Where the reviewer `blind_for` has not voted, the others' votes and notes are left out, and
        the status is the run's. A chosen peak, centre or redshift stays: the values rest on it.
        """
        # The run is read again, since it may have been judged anew, or deleted.
        run = find_run(catalog, self.run.id)
        decided = decisions_by_number(catalog, run, keys)
        as_seen: AbstractContextManager[None] = nullcontext()
        if blind_for is not None:
            reviews = decisions.reviews_of(catalog, run.id, list(decided))
            hidden = [_without_votes(row, decided[row["number"]], blind_for) for row in reviews]
            as_seen = decisions.in_place_of_reviews(catalog, hidden)
        with as_seen:
            table = with_physics(catalog, run, decisions.results_among(catalog, run.id, keys))
        table.meta.update(run=run.id, method=run.method, survey=run.survey)
        table["key"] = table["number"]
        seen = [
            key
            for key, made in decided.items()
            if any(d["verdict"] and d["seen_run"] == run.id for d in made)
        ]
        voted_here = np.isin(table["key"], seen)
        table["doubts"] = doubts(table, voted_here)
        return table[most_doubtful_first(table, voted_here)]

    def key_of(self, catalog: Database, candidate: str) -> int:
        return int(find_detection(catalog, self.run, candidate)["number"])

    def detection(self, catalog: Database, key: int) -> tuple[Run, Row]:
        """The run that measured a result, and what it computed."""
        run = find_run(catalog, self.run.id)
        return run, detections.computed(catalog, run.id, key)

    def made_by(self, catalog: Database, reviewer: str) -> list[tuple[int, Decision]]:
        """A reviewer's standing decisions, oldest first, each after its result's key."""
        spellings = [
            name for name in decisions.reviewers(catalog) if voter(name) == voter(reviewer)
        ]
        made = decisions.standing_of(catalog, self.run.command, spellings)
        pairs = zip(numbers_decided_on(catalog, self.run, made), made, strict=True)
        return [(key, decision) for key, decision in pairs if key is not None]

    def disputed(self, catalog: Database) -> set[int]:
        return decisions.disputed(catalog, self.run.id)


def find_detection(catalog: Database, run: Run, candidate: str) -> Row:
    """A candidate's detection in a run. The error for an unknown name suggests similar ones."""
    number = detections.number_of(catalog, run.id, candidate)
    if number is not None:
        return detections.computed(catalog, run.id, number)
    names = read_rows(catalog, "detections", run.id, ["candidate"])["candidate"].tolist()
    like = [name for name in names if candidate.lower() in name.lower()][:3]
    like = like or get_close_matches(candidate, names[:10_000])
    hint = f" Did you mean {' or '.join(map(repr, like))}?" if like else ""
    raise UsageError(f"Run {run.id} has no candidate {candidate!r}.{hint}")


def _without_votes(review: Row, made: list[Decision], reviewer: str) -> Row:
    """A row of `reviews` without the others' votes and notes, unless the reviewer has voted."""
    own = [decision for decision in made if is_by(decision, reviewer)]
    if any(decision["verdict"] for decision in own):
        return review
    return (
        review
        | dict.fromkeys(_OF_VOTES)
        | {
            "changes": _OUTCOME.sub("", review["changes"]) or None,
            "note": "; ".join(decision["note"] for decision in own if decision["note"]) or None,
            # The warning on a redshift that was set gives no vote away.
            "warning": review["warning"] if review["z"] is not None else None,
        }
    )
