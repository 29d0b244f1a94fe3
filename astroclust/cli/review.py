import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import plain, say, say_if_stale, show, show_results
from astroclust.errors import UsageError

if TYPE_CHECKING:
    from astropy.table import Table

_SHOWN = (
    *("candidate", "survey", "status", "z_best", "z_best_origin", "z_phot", "n_spec", "richness"),
    *("p_false", "center_ra", "center_dec", "review", "reviewed_by", "votes"),
)
_LOGGED = (
    *("id", "candidate", "verdict", "peak_z", "center_ra", "center_dec", "z", "reviewer"),
    *("created_at", "undone_by", "undone_at", "note", "settles"),
)
_KEYS = (
    "a accept, r reject, s unsure, p N peak, c RA DEC centre, z Z [ERR] redshift, n note, u undo, "
    "b back, Enter skip, q quit.\n`settle a` and `settle r` overrule the other reviewers. "
    "Text after # is kept as a note, as in: r # a bright star"
)


def command(
    candidate: Annotated[
        str | None, Argument(help="Its name. With none, step through the doubtful candidates.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Confirm it.")] = False,
    reject: Annotated[bool, Option("--reject", help="Reject it.")] = False,
    unsure: Annotated[bool, Option("--unsure", help="Leave it doubtful.")] = False,
    settle: Annotated[
        bool, Option("--settle", help="With --accept or --reject, overrule the other reviewers.")
    ] = False,
    peak: Annotated[int | None, Option(metavar="N", help="Choose a redshift peak.")] = None,
    center: Annotated[
        tuple[float, float] | None, Option(metavar="RA DEC", help="Move the centre, in degrees.")
    ] = None,
    center_galaxy: Annotated[
        str | None, Option(metavar="ID", help="Move the centre to a galaxy.")
    ] = None,
    redshift: Annotated[float | None, Option(metavar="Z", help="Set z_best.")] = None,
    redshift_err: Annotated[float | None, Option(metavar="ERR", help="Its error.")] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="Why.")] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Who decides.  [default: $ASTROCLUST_REVIEWER, else the login]"
        ),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Undo your latest decision on it, once.")] = False,
    decision_id: Annotated[
        int | None, Option("--decision", metavar="ID", help="With --undo, which one; see --log.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="Only list the doubtful candidates.")] = False,
    log: Annotated[bool, Option("--log", help="List the decisions made so far.")] = False,
    blind: Annotated[
        bool, Option("--blind", help="Hide the others' votes until you have voted.")
    ] = False,
    serve: Annotated[bool, Option("--serve", help="Review in the browser.")] = False,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The server's port; 0 for any free one.")
    ] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where the server listens.")] = "127.0.0.1",
    run: options.Run = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Accept, reject or correct candidates by eye."""
    from astroclust.api import review
    from astroclust.engine.reviewed.votes import is_by
    from astroclust.reviews.deciding import reviewer_name

    if accept + reject + unsure > 1 or (center and center_galaxy):
        raise UsageError(
            "Give one of --accept, --reject and --unsure, and one of the ways to a centre."
        )
    decision: dict[str, Any] = {
        "verdict": "accept" if accept else "reject" if reject else "unsure" if unsure else None,
        "peak": peak,
        "center": center or center_galaxy,
        "z": redshift,
        "z_err": redshift_err,
        "note": note,
    }
    deciding = settle or any(value is not None for value in decision.values())
    if deciding + undo + listing + log + serve > 1:
        raise UsageError(
            "A decision, --undo, --list, --log and --serve each need a call of their own."
        )
    if decision_id is not None and not undo:
        raise UsageError("--decision says what to undo, and so goes with --undo.")
    blind_for = reviewer_name(by) if blind else None
    if serve:
        if candidate is not None:
            raise UsageError("--serve shows all the candidates of a run, and takes no name.")
        say_if_stale(run, db)
        review.serve_review(host=host, port=port, reviewer=by, run=run, db=db, on_ready=_announce)
    elif log:
        table = review.decisions(db=db)
        table = table if candidate is None else table[table["candidate"] == candidate]
        if blind_for and len(table):
            table = table[[is_by(row, blind_for) for row in table]]
        show_results(table, as_json=as_json, columns=_LOGGED)
        if not len(table):
            say("There are no decisions.")
    elif candidate is None:
        if deciding or undo:
            raise UsageError("Name the candidate, as in `astroclust review NAME --accept`.")
        table = review.doubtful(run, blind_for=blind_for, db=db)
        in_view = "runs" in table.meta
        # A run that is made meanwhile must not take the place of the one that was listed.
        run = None if in_view else table.meta["run"]
        say(f"Doubtful in {'the view clusters' if in_view else f'run {run}'}: {len(table):,}.")
        say_if_stale(run, db)
        if listing or as_json:
            columns = ("candidate", "status", "z_best", "p_false", "doubts")
            show_results(table, as_json=as_json, columns=columns)
        elif len(table):
            _step(table["candidate"].tolist(), by, blind_for, run, db)
    elif deciding or undo or as_json:
        if deciding:
            review.review(candidate, **decision, settle=settle, reviewer=by, run=run, db=db)
        elif undo:
            _undo(candidate, decision_id, by, run, db)
        _show(review.result_of(candidate, blind_for=blind_for, run=run, db=db), as_json)
    else:
        _present(candidate, blind_for, run, db)
    if candidate is not None and not log:
        say_if_stale(run, db)


def _undo(
    candidate: str, decision: int | None, by: str | None, run: int | None, db: Path | None
) -> None:
    which: Any = "last" if decision is None else decision
    say(
        astroclust.undo_review(candidate, decision=which, reviewer=by, run=run, db=db).meta[
            "undone"
        ]
    )


def _announce(address: str) -> None:
    print(f"Review at {address}", flush=True)
    say("Each decision is stored as it is made. Ctrl-C stops the server.")


def _show(result: "Table", as_json: bool = False) -> None:
    show_results(result, as_json=as_json, columns=[n for n in _SHOWN if n in result.columns])
    lines = {"Note": result["review_note"].tolist()[0], "Doubts": result["doubts"][0]}
    if (warning := result["review_warning"].tolist()[0]) and warning not in lines["Doubts"]:
        lines["Warning"] = warning
    for title, text in lines.items():
        if text and not as_json:
            print(f"{title}: {plain(text)}")


def _present(candidate: str, blind_for: str | None, run: int | None, db: Path | None) -> None:
    from astroclust.api import review

    result = review.result_of(candidate, blind_for=blind_for, run=run, db=db)
    _show(result)
    if len(peaks := review.peaks(candidate, run=run, db=db)) > 1:
        show(peaks)
    ra, dec = result["ra"][0], result["dec"][0]
    print(f"https://www.legacysurvey.org/viewer?ra={ra:.5f}&dec={dec:.5f}&zoom=14")


def _step(
    candidates: list[str], by: str | None, blind_for: str | None, run: int | None, db: Path | None
) -> None:
    """Each decision is stored as it is typed, so stopping loses nothing."""
    from astroclust.api import review

    say(_KEYS)
    place, presented = 0, None
    # The id and the place of each decision made here, for `u` to go back through.
    made: dict[int, int] = {}
    while place < len(candidates):
        candidate = candidates[place]
        if place != presented:
            print(f"\n{place + 1} of {len(candidates)}")
            _present(candidate, blind_for, run, db)
            presented = place
        sys.stdout.flush()
        print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        key = line.strip().lower()
        if not line or key in ("q", "quit"):
            break
        try:
            if key in ("", "b"):
                place = max(0, place + (-1 if key else 1))
                continue
            if key in ("u", "undo"):
                last, place = made.popitem() if made else (None, place)
                _undo(candidate := candidates[place], last, by, run, db)
            else:
                decision = _parse(line)
                stored = review.review(candidate, **decision, reviewer=by, run=run, db=db)
                made[stored.meta["decision"]] = place
                place += "verdict" in decision
            _show(review.result_of(candidate, blind_for=blind_for, run=run, db=db))
        except UsageError as error:
            say(str(error))
    say(f"\nStill doubtful: {len(review.doubtful(run, blind_for=blind_for, db=db)):,}.")


def _parse(line: str) -> dict[str, Any]:
    typed, _, note = line.partition("#")
    decision: dict[str, Any] = {"note": note.strip()}
    try:
        match typed.lower().replace(",", " ").split():
            case ["a" | "accept"]:
                return decision | {"verdict": "accept"}
            case ["r" | "reject"]:
                return decision | {"verdict": "reject"}
            case ["s" | "unsure"]:
                return decision | {"verdict": "unsure"}
            case ["settle", "a" | "accept"]:
                return decision | {"verdict": "accept", "settle": True}
            case ["settle", "r" | "reject"]:
                return decision | {"verdict": "reject", "settle": True}
            case ["p", peak]:
                return decision | {"peak": int(peak)}
            case ["c", ra, dec]:
                return decision | {"center": (float(ra), float(dec))}
            case ["z", z]:
                return decision | {"z": float(z)}
            case ["z", z, error]:
                return decision | {"z": float(z), "z_err": float(error)}
            case ["n", *_]:
                return {"note": line.strip()[1:].lstrip(" #")}
            case []:
                return decision
    except ValueError:
        pass
    raise UsageError(_KEYS)
