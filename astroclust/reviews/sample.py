"""The results under review, with their doubts. Pages, the terminal and SQL all read them here."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from typing import Any

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import decisions, detections, reporting
from astroclust.catalog.decisions import Decision
from astroclust.catalog.detections import Row
from astroclust.catalog.runs import Run, chosen_runs, find_run, read_rows
from astroclust.engine.results import read_clusters, with_physics
from astroclust.engine.reviewed.standing import decisions_by_number, numbers_decided_on
from astroclust.engine.reviewed.votes import is_by, voter
from astroclust.errors import UsageError
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.science.columns import numbers

#: The columns of the table `reviews` that tell of votes.
_OF_VOTES = (
    *("verdict", "votes", "n_accept", "n_reject", "n_unsure", "dispute", "settled_by"),
    *("reviewer", "created_at"),
)
#: The column `review` begins with what the votes come to, and goes on to the corrections.
_OUTCOME = re.compile(r"^(accepted|rejected|disputed|unsure|noted)(, )?")


class Sample:
    """The results of one run, or the rows of the view `clusters` that several runs have measured.

    A result's `key` is its number in the run, or its `candidate_id` in the view.
    """

    def __init__(self, runs: list[Run]) -> None:
        #: Photometry first, and the latest first.
        self.runs, self.run, self.is_view = runs, runs[0], len(runs) > 1
        self.ids = tuple(sorted(run.id for run in runs))
        self.name = f"run{'s' * self.is_view} {', '.join(map(str, self.ids))}"
        self.origin = "; ".join(
            f"{run.command} with {run.method} on {run.survey}, {run.created_at[:10]}"
            for run in runs
        )
        # The server asks at each request which result a decision bears on. That never changes.
        self._decided_on: dict[tuple[int, int], int | None] = {}

    @classmethod
    def of(cls, catalog: Database, run: int | None) -> "Sample":
        return cls(chosen_runs(catalog, run) or [find_run(catalog)])

    def read(
        self, catalog: Database, blind_for: str | None = None, keys: Collection[int] | None = None
    ) -> Table:
        """These results, by default all, with their `key` and `doubts`, the most doubtful first.

        Where the reviewer `blind_for` has not voted, the others' votes and notes are left out, and
        the status is the run's. A chosen peak, centre or redshift stays: the values rest on it.
        """
        # The runs are read again, since they may have been judged anew, or deleted.
        wanted = reporting.behind_clusters(catalog, keys) if self.is_view else {self.run.id: keys}
        runs = [find_run(catalog, run_id) for run_id in wanted]
        decided = {run.id: decisions_by_number(catalog, run, wanted[run.id]) for run in runs}
        as_seen: AbstractContextManager[None] = nullcontext()
        if blind_for is not None and any(decided.values()):
            hidden = [
                _without_votes(review, made[review["number"]], blind_for)
                for run_id, made in decided.items()
                for review in decisions.reviews_of(catalog, run_id, list(made))
            ]
            as_seen = decisions.in_place_of_reviews(catalog, hidden)
        with as_seen:
            if self.is_view:
                table = read_clusters(catalog, keys)
                table = table[np.isfinite(numbers(table, "run_id"))]
            else:
                rows = decisions.results_among(catalog, self.run.id, keys)
                table = with_physics(catalog, runs[0], rows)
        table.meta.update(run=self.run.id, method=self.run.method, survey=self.run.survey)
        table["key"] = np.array(table["candidate_id" if self.is_view else "number"], int)
        return _with_doubts(table, runs, decided)

    def column(self, catalog: Database, name: str) -> dict[int, Any]:
        """One column of the results, by their keys. It is much quicker than `read`."""
        return reporting.column_of(catalog, None if self.is_view else self.run.id, name)

    def key_of(self, catalog: Database, candidate: str) -> int:
        for run in self.runs:
            number = detections.number_of(catalog, run.id, candidate)
            if number is not None and (keys := self._keys(catalog, run, [number])):
                return keys[number]
        find_detection(catalog, self.run, candidate)
        raise UsageError(f"{candidate} is no longer a candidate. Name its run with --run.")

    def detection(self, catalog: Database, key: int) -> tuple[Run, Row]:
        """The run that measured a result, and what it computed."""
        place = reporting.place_in_runs(catalog, key) if self.is_view else (self.run.id, key)
        if place is None:
            raise UsageError("This candidate has been removed from the catalog.")
        return find_run(catalog, place[0]), detections.computed(catalog, *place)

    def made_by(self, catalog: Database, reviewer: str) -> list[tuple[int, Decision]]:
        """A reviewer's standing decisions, oldest first, each after its result's key."""
        spellings = [n for n in decisions.reviewers(catalog) if voter(n) == voter(reviewer)]
        pairs, known = [], self._decided_on
        for run in self.runs:
            made = decisions.standing_of(catalog, run.command, spellings)
            new = [decision for decision in made if (run.id, decision["id"]) not in known]
            decided_on = numbers_decided_on(catalog, run, new)
            keys = self._keys(catalog, run, [n for n in decided_on if n is not None])
            for decision, number in zip(new, decided_on, strict=True):
                known[run.id, decision["id"]] = None if number is None else keys.get(number)
            pairs += [(key, d) for d in made if (key := known[run.id, d["id"]]) is not None]
        return sorted(pairs, key=lambda pair: pair[1]["id"])

    def disputed(self, catalog: Database) -> set[int]:
        keys = (self._keys(catalog, run, decisions.disputed(catalog, run.id)) for run in self.runs)
        return {key for of_run in keys for key in of_run.values()}

    def _keys(self, catalog: Database, run: Run, among: Collection[int]) -> dict[int, int]:
        """The keys of those of a run's results that are in the sample, by their numbers."""
        if self.is_view and among:
            return reporting.taken_by_clusters(catalog, run.id, among)
        return {number: number for number in among}


def _with_doubts(
    table: Table, runs: list[Run], decided: dict[int, dict[int, list[Decision]]]
) -> Table:
    """Add `doubts`, by each row's own run and its decisions, and put the gravest first."""
    table["p_cut"], table["voted_here"] = np.full((2, len(table)), np.nan)
    for run in runs:
        own = table["run_id"] == run.id
        table["p_cut"][own] = run.max_p_false or np.nan
        voted = [
            number
            for number, made in decided[run.id].items()
            if any(decision["verdict"] and decision["seen_run"] == run.id for decision in made)
        ]
        table["voted_here"][own] = np.isin(table["number"][own], voted)
    table["doubts"] = doubts(table)
    table = table[most_doubtful_first(table)] if len(table) > 1 else table
    table.remove_columns(["p_cut", "voted_here"])
    return table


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
    hidden = dict.fromkeys(_OF_VOTES)
    hidden["changes"] = _OUTCOME.sub("", review["changes"]) or None
    hidden["note"] = "; ".join(decision["note"] for decision in own if decision["note"]) or None
    # The warning on a redshift that was set gives no vote away.
    hidden["warning"] = review["warning"] if review["z"] is not None else None
    return review | hidden
