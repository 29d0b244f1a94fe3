"""The pages of the server, made from the report's templates and the catalog as it is now."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog
from astroclust.catalog.decisions import Decision
from astroclust.catalog.staleness import later_inputs
from astroclust.colors.model import ColorModel
from astroclust.engine.reviewed.remeasuring import NOTHING_THERE, UNCOUNTED, try_measuring
from astroclust.engine.reviewed.votes import is_by
from astroclust.report.contents import Contents, rows_of
from astroclust.report.drawing import draw_all
from astroclust.report.figures import run_drawings
from astroclust.report.pages import Pages, is_uncounted
from astroclust.reviews import deciding
from astroclust.reviews.sample import Sample
from astroclust.science.columns import texts

_ROWS_A_PAGE = 100
_REVIEWERS_AT_ONCE = 4
_SEARCHED = ("candidate", "doubts", "review_note")
_INDEX_COLUMNS = ("z_best", "n_spec", "z_known", "richness", "sigma_v", "p_false")

#: Enough of a result to link to it: its `key` and `candidate`.
Link = dict[str, Any]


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
    """Where one reviewer stands. Results go by their keys."""

    votes: dict[int, str]
    #: The id of the reviewer's latest `decision`, or 0, and the key of its result as `number`.
    last: dict[str, Any]
    last_voted: int | None
    #: The disputed results that this reviewer may know of.
    disputed: set[int]


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Which rows the index shows."""

    #: "doubtful", "disputed", "waiting", "voted", or anything else for all.
    show: str = ""
    text: str = ""
    #: A column, with a minus before it for falling order.
    sort: str = ""
    page: int = 1


class Site:
    """One sample of one catalog. It keeps no decision in memory, so servers may share both."""

    def __init__(
        self, db: CatalogPath, sample: Sample, red_sequences: Mapping[int, ColorModel | None]
    ) -> None:
        self.db, self.sample = db, sample
        #: The files of the overview's figures, as it was last drawn.
        self.figures: dict[str, bytes] = {}
        # Matplotlib's settings are global, so one thread draws at a time.
        self._drawing = threading.Lock()
        self._searchable = lru_cache(_REVIEWERS_AT_ONCE)(self._read_searchable)
        with open_catalog(db) as catalog:
            # No reviewer has the empty name, so no vote bears on the order.
            contents = Contents.read(catalog, sample, blind_for="")
        #: The order of review: the most doubtful at the start first. Votes do not change it.
        self._keys, self._names = (np.array(contents.results[n]) for n in ("key", "candidate"))
        self.places = {key: place for place, key in enumerate(self._keys.tolist())}
        self._pages = Pages(
            contents=contents,
            listed=[],
            db=db,
            red_sequences=red_sequences,
            template_packages=("astroclust.server",),
        )

    def standing(self, catalog: Database, reviewer: Reviewer) -> Standing:
        made = self.sample.made_by(catalog, reviewer.name)
        made = [(key, decision) for key, decision in made if key in self.places]
        voted = [(key, decision["verdict"]) for key, decision in made if decision["verdict"]]
        votes, disputed = dict(voted), self.sample.disputed(catalog)
        key, last = made[-1] if made else (None, {"id": 0})
        return Standing(
            votes=votes,
            last={"decision": last["id"], "number": key},
            last_voted=voted[-1][0] if voted else None,
            disputed=disputed & votes.keys() if reviewer.is_blind else disputed,
        )

    def history(self, catalog: Database, key: int) -> list[Decision]:
        run, found = self.sample.detection(catalog, key)
        return deciding.history(catalog, run, found["number"])

    def link(self, place: int) -> Link | None:
        if not 0 <= place < len(self._keys):
            return None
        return {"key": int(self._keys[place]), "candidate": str(self._names[place])}

    def _showing(self, show: str, standing: Standing) -> np.ndarray:
        """Which results are kept by those of the index's choices that rest on votes."""
        if show == "disputed":
            return np.isin(self._keys, list(standing.disputed))
        if show in ("voted", "waiting"):
            return np.isin(self._keys, list(standing.votes), invert=show == "waiting")
        return np.ones(len(self._keys), bool)

    def after(self, key: int | None, standing: Standing, settling: bool = False) -> Link | None:
        """The next result that lacks the reviewer's vote, or is disputed, going round the list."""
        here = -1 if key is None else self.places[key]
        places = np.flatnonzero(self._showing("disputed" if settling else "waiting", standing))
        places = np.r_[places[places > here], places[places < here]]
        return self.link(places[0]) if len(places) else None

    def welcome(self, reviewer: Reviewer) -> str:
        return self._pages.render("welcome.html", {"reviewer": reviewer, "root": "/"})

    def overview(self) -> str:
        """The report's own index, without its list."""
        with open_catalog(self.db) as catalog, self._drawing:
            contents = Contents.read(catalog, self.sample)
            drawn = draw_all(run_drawings(catalog, contents))
        self.figures = {name: file for figure in drawn for name, file in figure.files.items()}
        return replace(self._pages, contents=contents).index("overview.html", figures=drawn)

    def _read_searchable(self, blind_for: str | None, written_ns: int) -> Table:
        """What the index's filter looks in. It holds until the catalog is next written."""
        with open_catalog(self.db) as catalog:
            return self.sample.read(catalog, blind_for)["key", *_SEARCHED]

    def index(self, reviewer: Reviewer, listing: Listing, at: int | None) -> str:
        """A page of the list: that which holds the result `at`, if it is listed."""
        column = listing.sort.removeprefix("-")
        with open_catalog(self.db) as catalog:
            standing = self.standing(catalog, reviewer)
            keys = self._keys[self._showing(listing.show, standing)].tolist()
            if listing.text.strip() or listing.show == "doubtful":
                written = catalog_path(self.db).stat().st_mtime_ns
                keys = _matching(self._searchable(reviewer.blind_for, written), keys, listing)
            if column in _INDEX_COLUMNS:
                values = self.sample.column(catalog, column)
                sign = 1 if column == listing.sort else -1
                keys.sort(key=lambda key: np.inf if values.get(key) is None else sign * values[key])
            n_pages = max(1, -(-len(keys) // _ROWS_A_PAGE))
            page = 1 + keys.index(at) // _ROWS_A_PAGE if at in keys else listing.page
            page = min(max(page, 1), n_pages)
            on_page = keys[(page - 1) * _ROWS_A_PAGE : page * _ROWS_A_PAGE]
            rows = rows_of(self.sample.read(catalog, reviewer.blind_for, on_page))
            stale = [fact for run in self.sample.runs for fact in later_inputs(catalog, run)]
        known = [n for n in _INDEX_COLUMNS if n == column or any(r[n] is not None for r in rows)]
        page_values = {
            "reviewer": reviewer,
            "standing": standing,
            "total": len(self._keys),
            "stale": stale,
            "own_votes": Counter(standing.votes.values()),
            "resume": self.after(standing.last_voted, standing),
            "first_disputed": self.after(None, standing, settling=True),
            "listing": replace(listing, page=page),
            "at": at,
            "n_pages": n_pages,
            "n_rows": len(keys),
            "rows": sorted(rows, key=lambda row: on_page.index(row["key"])),
            "places": self.places,
            "columns": known,
        }
        return self._pages.render("worklist.html", page_values)

    def sheet(self, reviewer: Reviewer, key: int, settling: bool) -> str:
        place = self.places[key]
        with open_catalog(self.db) as catalog:
            run, found = self.sample.detection(catalog, key)
            # A count that was cut short is finished now; one that cannot be made says why.
            reason = try_measuring(self.db, run.id, [found["number"]]) or NOTHING_THERE
            # These are read first: a decision that comes in meanwhile then counts as not seen.
            made, standing = self.history(catalog, key), self.standing(catalog, reviewer)
            [result] = rows_of(self.sample.read(catalog, reviewer.blind_for, [key]))
            hidden = reviewer.is_blind and key not in standing.votes
            [(_, page)] = self._pages.sheets(
                catalog,
                [result],
                template="voting_sheet.html",
                place=place,
                total=len(self._keys),
                previous=self.link(place - 1),
                next=self.link(place + 1),
                after=self.after(key, standing, settling),
                settling=settling,
                reviewer=reviewer,
                standing=standing,
                seen=seen_in(made),
                log=_log(made, reviewer, hidden),
                votes_hidden=hidden,
                uncounted=f"{UNCOUNTED} {reason}" if is_uncounted(run, result) else None,
            )
        return page


def seen_in(made: list[Decision]) -> list[int]:
    """The ids of the decisions that a sheet's values rest on."""
    return [decision["id"] for decision in made if not decision["undone_at"]]


def _matching(results: Table, keys: list[int], listing: Listing) -> list[int]:
    """Those of `keys` whose present values the listing asks for, the best match first."""
    rows = {key: row for row, key in enumerate(results["key"].tolist())}
    order = np.array([rows[key] for key in keys if key in rows], int)
    if listing.show == "doubtful":
        order = order[np.asarray(results["doubts"])[order] != ""]
    if sought := listing.text.strip().lower():
        lowered = [np.char.lower(texts(results, n)) for n in _SEARCHED]
        holds = np.char.find(lowered, sought)[:, order] >= 0
        # The very name comes first, then a part of a name, and only then a mention.
        ranked = np.lexsort([~holds[0], lowered[0][order] != sought])
        order = order[ranked[holds[:, ranked].any(axis=0)]]
    return list(np.asarray(results["key"])[order].tolist())


def _log(made: list[Decision], reviewer: Reviewer, hidden: bool) -> list[Decision]:
    """A sheet's history. While votes are hidden, it has only the corrections of the others."""
    log = []
    for decision in made:
        is_own, is_correction = is_by(decision, reviewer.name), deciding.is_correction(decision)
        # All share a correction, so anybody may reset one that has no vote or note tied to it.
        is_shared = is_correction and not (decision["verdict"] or decision["note"])
        if hidden and not is_own:
            if not is_correction:
                continue
            decision = decision | {"verdict": None, "note": None}
        can_undo = (is_own or is_shared) and not decision["undone_at"]
        shown = {"text": deciding.describe(decision), "is_correction": is_correction}
        log.append(decision | shown | {"can_undo": can_undo})
    return log
