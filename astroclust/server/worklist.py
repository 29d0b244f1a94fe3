"""The order in which a run is reviewed, and how far each reviewer has come in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions
from astroclust.catalog.runs import Run, read_rows
from astroclust.reviews.blind import own_verdicts, read_for
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.science.columns import texts


@dataclass(frozen=True)
class Reviewer:
    name: str
    #: Whether the others' votes on a candidate are hidden until this reviewer has one.
    is_blind: bool

    @property
    def blind_for(self) -> str | None:
        return self.name if self.is_blind else None


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Where one reviewer stands. Results go by their numbers."""

    votes: dict[int, str]
    #: The result of the reviewer's latest decision, and that of their latest vote.
    last_decided: int | None
    last_voted: int | None
    #: The disputed results that this reviewer may know of.
    disputed: set[int]

    @classmethod
    def read(cls, catalog: Database, run: Run, reviewer: Reviewer) -> "Standing":
        made = own_verdicts(catalog, run, reviewer.name)
        voted = [(number, verdict) for number, verdict in made if verdict]
        votes, disputed = dict(voted), decisions.disputed(catalog, run.id)
        return cls(
            votes=votes,
            last_decided=made[-1][0] if made else None,
            last_voted=voted[-1][0] if voted else None,
            disputed=disputed & votes.keys() if reviewer.is_blind else disputed,
        )


@dataclass(frozen=True, kw_only=True)
class Worklist:
    """A run's results, the most doubtful first. Votes do not change the order."""

    numbers: np.ndarray
    names: list[str]
    doubts: list[str]

    @classmethod
    def read(cls, catalog: Database, run: Run) -> "Worklist":
        # No reviewer has the empty name, so every vote is hidden.
        table = read_for(catalog, run, "")
        table = table[most_doubtful_first(table)]
        return cls(
            numbers=np.asarray(table["number"]),
            names=texts(table, "candidate").tolist(),
            doubts=doubts(table).tolist(),
        )

    @cached_property
    def places(self) -> dict[int, int]:
        return {number: place for place, number in enumerate(self.numbers.tolist())}

    def at(self, place: int) -> dict[str, Any] | None:
        """Enough of the result at a place to link to it."""
        if not 0 <= place < len(self.names):
            return None
        return {"number": int(self.numbers[place]), "candidate": self.names[place]}

    def showing(self, show: str, standing: Standing) -> np.ndarray:
        """Which results one of the index's choices keeps."""
        if show == "disputed":
            return np.isin(self.numbers, list(standing.disputed))
        if show == "doubtful":
            return np.array(self.doubts, bool) | self.showing("disputed", standing)
        if show in ("voted", "waiting"):
            return np.isin(self.numbers, list(standing.votes), invert=show == "waiting")
        return np.ones(len(self.numbers), bool)

    def following(self, number: int | None, wanted: np.ndarray) -> dict[str, Any] | None:
        """The next wanted result after this one, going round at the end of the list."""
        here = -1 if number is None else self.places[number]
        places = np.flatnonzero(wanted)
        places = np.r_[places[places > here], places[places < here]]
        return self.at(places[0]) if len(places) else None

    def matching(self, text: str) -> np.ndarray:
        """Which results have this text in their name or doubts."""
        text = text.strip().lower()
        pairs = zip(self.names, self.doubts, strict=True)
        return np.array([text in name.lower() or text in why.lower() for name, why in pairs], bool)

    def order_by(self, catalog: Database, run: Run, column: str, descending: bool) -> np.ndarray:
        """The places, sorted by a numeric column of `results`, with unknown values last."""
        rows = read_rows(catalog, "results", run.id, ["number", column])
        values = rows[column][np.searchsorted(rows["number"], self.numbers)]
        return np.argsort(-values if descending else values, kind="stable")
