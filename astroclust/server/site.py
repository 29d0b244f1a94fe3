"""The pages of the server, made from the report's templates and the catalog as it is now."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.decisions import Decision
from astroclust.catalog.runs import Run, find_run
from astroclust.colors.model import ColorModel
from astroclust.errors import UsageError
from astroclust.report.contents import Contents, Result, rows_of
from astroclust.report.drawing import draw_all
from astroclust.report.figures import run_drawings
from astroclust.report.pages import Pages
from astroclust.reviews.blind import read_for
from astroclust.reviews.doubts import doubts
from astroclust.reviews.standing import decisions_by_number
from astroclust.server.worklist import Reviewer, Standing, Worklist

#: Rows on one page of the index. Our choice.
_ROWS_A_PAGE = 100
_INDEX_COLUMNS = ("z_best", "n_spec", "z_known", "richness", "sigma_v", "p_false")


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
    """One run of one catalog. It keeps no decision in memory, so several servers may share both."""

    def __init__(self, db: CatalogPath, run: Run, red_sequence: ColorModel | None) -> None:
        self.db, self.run = db, run
        #: The files of the overview's figures, as it was last drawn.
        self.figures: dict[str, bytes] = {}
        # Matplotlib's settings are global, so one thread draws at a time.
        self._drawing = threading.Lock()
        with open_catalog(db) as catalog:
            self.worklist = Worklist.read(catalog, run)
            self._pages = Pages(
                contents=Contents.read(catalog, run.id, db),
                listed=[],
                db=db,
                red_sequences={run.id: red_sequence},
                template_packages=("astroclust.server",),
            )

    def _results(self, catalog: Database, reviewer: Reviewer, numbers: list[int]) -> list[Result]:
        # The run is read again, since it may have been judged anew, or deleted.
        table = read_for(catalog, find_run(catalog, self.run.id), reviewer.blind_for, numbers)
        table["doubts"] = doubts(table)
        return sorted(rows_of(table), key=lambda row: numbers.index(row["number"]))

    def decisions_on(self, catalog: Database, number: int) -> list[Decision]:
        return decisions_by_number(catalog, self.run, [number]).get(number, [])

    def progress(self, standing: Standing) -> dict[str, int]:
        return {"voted": len(standing.votes), "total": len(self.worklist.numbers)}

    def resume_at(self, standing: Standing) -> dict[str, Any] | None:
        """The first result without the reviewer's vote that follows their latest vote."""
        waiting = self.worklist.showing("waiting", standing)
        return self.worklist.following(standing.last_voted, waiting)

    def after(self, number: int, standing: Standing, settling: bool) -> dict[str, Any] | None:
        """Where a vote on this result leads."""
        wanted = self.worklist.showing("disputed" if settling else "waiting", standing)
        return self.worklist.following(number, wanted)

    def _page(self, template: str, **values: Any) -> str:
        return self._pages.render(template, values)

    def welcome(self, reviewer: Reviewer) -> str:
        return self._page("welcome.html", reviewer=reviewer)

    def overview(self) -> str:
        """The report's own index, without its list."""
        with open_catalog(self.db) as catalog, self._drawing:
            contents = Contents.read(catalog, self.run.id, self.db)
            drawn = draw_all(run_drawings(catalog, contents))
        self.figures = {name: file for figure in drawn for name, file in figure.files.items()}
        return replace(self._pages, contents=contents).index("overview.html", figures=drawn)

    def index(self, reviewer: Reviewer, listing: Listing) -> str:
        worklist, column = self.worklist, listing.sort.removeprefix("-")
        with open_catalog(self.db) as catalog:
            standing = Standing.read(catalog, self.run, reviewer)
            places = np.arange(len(worklist.numbers))
            if column in _INDEX_COLUMNS:
                places = worklist.order_by(catalog, self.run, column, column != listing.sort)
            kept = worklist.showing(listing.show, standing) & worklist.matching(listing.text)
            numbers = worklist.numbers[places[kept[places]]]
            n_pages = max(1, -(-len(numbers) // _ROWS_A_PAGE))
            page = min(max(listing.page, 1), n_pages)
            on_page = numbers[(page - 1) * _ROWS_A_PAGE : page * _ROWS_A_PAGE].tolist()
            rows = self._results(catalog, reviewer, on_page)
        return self._page(
            "worklist.html",
            reviewer=reviewer,
            standing=standing,
            progress=self.progress(standing),
            own_votes=Counter(standing.votes.values()),
            resume=self.resume_at(standing),
            first_disputed=worklist.following(None, worklist.showing("disputed", standing)),
            listing=replace(listing, page=page),
            n_pages=n_pages,
            n_rows=len(numbers),
            rows=rows,
            places=worklist.places,
            columns=[
                n for n in _INDEX_COLUMNS if n == column or any(r[n] is not None for r in rows)
            ],
        )

    def sheet(self, reviewer: Reviewer, number: int, settling: bool) -> str:
        place = self.worklist.places[number]
        with open_catalog(self.db) as catalog:
            # These are read first: a decision that comes in meanwhile then counts as not seen.
            made = self.decisions_on(catalog, number)
            standing = Standing.read(catalog, self.run, reviewer)
            [result] = self._results(catalog, reviewer, [number])
            hidden = reviewer.is_blind and number not in standing.votes
            return self._pages.sheet(
                catalog,
                result,
                template="voting_sheet.html",
                place=place,
                previous=self.worklist.at(place - 1),
                next=self.worklist.at(place + 1),
                after=self.after(number, standing, settling),
                settling=settling,
                reviewer=reviewer,
                progress=self.progress(standing),
                own_vote=standing.votes.get(number),
                seen=[decision["id"] for decision in made],
                log=[d for d in made if not hidden or d["reviewer"] == reviewer.name],
                votes_hidden=hidden,
            )

    def last_decided(self, reviewer: Reviewer) -> int:
        with open_catalog(self.db) as catalog:
            number = Standing.read(catalog, self.run, reviewer).last_decided
        if number is None:
            raise UsageError("You have no decision to undo.")
        return number
