"""Results as a reviewer sees them who is not to be swayed by the others' votes."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions
from astroclust.catalog.rows import to_column
from astroclust.catalog.runs import Run
from astroclust.engine.results import with_physics
from astroclust.reviews.standing import decisions_by_number, numbers_decided_on
from astroclust.science.columns import numbers as floats

if TYPE_CHECKING:
    from astropy.table import Table

_HIDDEN_TEXTS = ("votes", "dispute", "settled_by", "review_warning", "reviewed_by", "reviewed_at")
_HIDDEN_COUNTS = ("n_accept", "n_reject", "n_unsure")
#: The column `review` begins with what the votes come to, and goes on to the corrections.
_OUTCOME = re.compile(r"^(accepted|rejected|disputed|unsure|noted)(, )?")


def own_verdicts(db: Database, run: Run, reviewer: str) -> list[tuple[int, str | None]]:
    """The result and verdict of each standing decision of a reviewer in a run, oldest first."""
    if not run.kind.is_blind:
        return decisions.verdicts_by_name(db, run.id, reviewer)
    made = decisions.standing_of(db, run.command, reviewer)
    pairs = zip(numbers_decided_on(db, run, made), made, strict=True)
    return [(number, decision["verdict"]) for number, decision in pairs if number is not None]


def votes_of(db: Database, run: Run, reviewer: str) -> dict[int, str]:
    """A reviewer's vote on each result that has one."""
    return {number: verdict for number, verdict in own_verdicts(db, run, reviewer) if verdict}


def read_for(
    db: Database, run: Run, blind_for: str | None, numbers: Collection[int] | None = None
) -> "Table":
    """These results of a run, by default all.

    Where the reviewer `blind_for` has not voted, the others' votes and notes are left out, and the
    status is the run's. A chosen peak, centre or redshift stays, since the values rest on it.
    """
    table = decisions.results_among(db, run.id, numbers)
    table.meta.update(run=run.id, method=run.method, survey=run.survey)
    if blind_for is not None:
        decided = decisions_by_number(db, run, numbers)
        own = {n: [d for d in made if d["reviewer"] == blind_for] for n, made in decided.items()}
        notes = {
            number: "; ".join(d["note"] for d in made if d["note"]) or None
            for number, made in own.items()
            if not any(d["verdict"] for d in made)
        }
        if notes:
            _hide(table, run, notes)
    return with_physics(db, run, table)


def _hide(table: "Table", run: Run, own_notes: dict[int, str | None]) -> None:
    """Take the votes out of the results that `own_notes` names."""
    rows = np.flatnonzero(np.isin(table["number"], list(own_notes)))

    def put(name: str, values: object, sql_type: str = "TEXT") -> None:
        column = np.array(table[name].tolist(), object)
        column[rows] = values
        table.replace_column(name, to_column(column, sql_type))

    p_false, cut = floats(table, "p_false"), run.max_p_false or np.nan
    of_peak = np.select([p_false <= cut, p_false > cut], ["confirmed", "unconfirmed"], "unjudged")
    put("status", np.where(table["peak"] > 1, of_peak, table["computed_status"])[rows].tolist())
    put("review", [_OUTCOME.sub("", text or "") or None for text in table["review"][rows].tolist()])
    put("review_note", [own_notes[number] for number in table["number"][rows].tolist()])
    for name in _HIDDEN_TEXTS:
        put(name, None)
    for name in _HIDDEN_COUNTS:
        put(name, None, "INTEGER")
