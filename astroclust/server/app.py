"""The addresses of the server. Pages are read with GET, and decisions are sent as JSON."""

import io
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import flask
from flask import Flask, abort, current_app, jsonify, request
from flask.typing import ResponseReturnValue as Reply
from werkzeug.exceptions import HTTPException

from astroclust.catalog.database import open_catalog
from astroclust.catalog.detections import Row
from astroclust.catalog.runs import Run
from astroclust.errors import AstroclustError, UsageError
from astroclust.report.pages import TEMPLATES
from astroclust.report.wording import sheet_name
from astroclust.reviews.deciding import Choice, describe, record_decision, undo_decision
from astroclust.server.site import Listing, Reviewer, Site, seen_in

_LARGEST_REQUEST_BYTES = 100_000
_LONGEST_NAME = 100
_COOKIE_SECONDS = 365 * 86400
_OWN_ASSETS = ("review.css", "review.js")
_NUMBER = (int, float)

routes = flask.Blueprint("review", __name__)


def make_app(site: Site, proposed_name: str | None = None) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(
        SITE=site, PROPOSED_NAME=proposed_name or "", MAX_CONTENT_LENGTH=_LARGEST_REQUEST_BYTES
    )
    app.register_error_handler(HTTPException, lambda error: _refusal(error.description, error.code))
    app.register_error_handler(UsageError, lambda error: _refusal(str(error), 400))
    app.register_error_handler(AstroclustError, lambda error: _refusal(str(error), 503))
    app.register_blueprint(routes)
    return app


def _refusal(message: str, status: int) -> Reply:
    return message, status, {"Content-Type": "text/plain; charset=utf-8"}


def _site() -> Site:
    return current_app.config["SITE"]


def _remembered() -> Reviewer:
    """The reviewer whom this browser's cookies name; the name is empty if there is none."""
    name = unquote(request.cookies.get("astroclust_reviewer", ""))
    return Reviewer(name, is_blind=request.cookies.get("astroclust_blind") != "no")


def _viewer() -> Reviewer:
    """Whom a page is for. A stranger is asked their name at its address, so no link is lost."""
    if not (reviewer := _remembered()).name:
        abort(flask.make_response(welcome()))
    return reviewer


def _sent(name: str, *kinds: type) -> Any:
    """A field of the request's JSON, or None."""
    try:
        fields = request.get_json()
    except RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise UsageError("The request must be a plain JSON object.")
    value = fields.get(name)
    if value is not None and type(value) not in kinds:
        raise UsageError(f"The request's {name} has the wrong type.")
    # Half a surrogate pair is valid in JSON, but cannot be stored.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _sender() -> Reviewer:
    """The reviewer that the page was made for, whom another tab cannot change."""
    name = " ".join((_sent("reviewer", str) or "").split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise UsageError(f"Give your name, in at most {_LONGEST_NAME} characters.")
    return Reviewer(name, is_blind=_sent("blind", bool) is not False)


def _known(number: int) -> int:
    if number not in _site().places:
        abort(404, "There is no such candidate.")
    return number


@routes.get("/")
def resume() -> Reply:
    site = _site()
    with open_catalog(site.db) as catalog:
        standing = site.standing(catalog, _viewer())
    return flask.redirect(
        _address(site.after(standing.last_voted, standing) if standing.votes else None)
    )


@routes.get("/welcome.html")
def welcome() -> Reply:
    known = _remembered()
    name = known.name or current_app.config["PROPOSED_NAME"]
    return _site().welcome(Reviewer(name, known.is_blind))


@routes.post("/reviewer")
def remember_reviewer() -> Reply:
    reviewer, response = _sender(), jsonify()
    cookies = {"reviewer": quote(reviewer.name), "blind": "yes" if reviewer.is_blind else "no"}
    for name, value in cookies.items():
        response.set_cookie(
            f"astroclust_{name}", value, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax"
        )
    return response


@routes.get("/index.html")
def index() -> Reply:
    texts = {name: request.args.get(name, "") for name in ("show", "text", "sort")}
    page, at = (request.args.get(name, type=int) for name in ("page", "at"))
    return _site().index(_viewer(), Listing(**texts, page=page or 1), at)


@routes.get("/overview.html")
def overview() -> Reply:
    return _site().overview()


@routes.get("/sheets/<int:number>-<slug>.html")
def sheet(number: int, slug: str) -> Reply:
    return _site().sheet(_viewer(), _known(number), "settling" in request.args)


@routes.get("/assets/<name>")
def asset(name: str) -> Reply:
    own = Path(__file__).with_name("templates")
    return flask.send_from_directory(own if name in _OWN_ASSETS else str(TEMPLATES), name)


@routes.get("/figures/<name>")
def figure(name: str) -> Reply:
    content = _site().figures.get(name) or abort(404)
    return flask.send_file(io.BytesIO(content), download_name=name)


@routes.post("/decisions")
def decide() -> Reply:
    """Store a step, and reply once it is committed. To send it again changes nothing."""
    site, reviewer, key = _site(), _sender(), _known(_sent("number", int))
    choices, (run, found) = _choices(), _detection(key)
    made = [record_decision(site.db, run, found, choice, reviewer.name) for choice in choices]
    # A new redshift may bring a warning, which the reviewer should see before moving on.
    moves_on = bool(choices[-1].verdict) and all(choice.z is None for choice in choices)
    message = f"Stored for {found['candidate']}: {', '.join(map(describe, made))}."
    return _next_step(reviewer, key, message, moves_on=moves_on)


def _choices() -> list[Choice]:
    """A decision for each thing that was sent, so that each can be undone alone."""
    center = _sent("center", list)
    if center is not None and [type(value) in _NUMBER for value in center] != [True, True]:
        raise UsageError("A centre is RA and Dec in degrees.")
    parts: list[dict[str, Any]] = [
        {"peak": _sent("peak", int)},
        {"center": center and tuple(center)},
        {"z": _sent("z", *_NUMBER), "z_err": _sent("z_err", *_NUMBER)},
        {"note": (_sent("note", str) or "").strip() or None},
        {"verdict": _sent("verdict", str), "settle": _sent("settle", bool) or None},
    ]
    given = ({name: v for name, v in part.items() if v is not None} for part in parts)
    return [Choice(**part, seen=_sent("seen", list)) for part in [*filter(None, given)] or [{}]]


@routes.post("/undo")
def undo() -> Reply:
    """Undo the decision that the page names, and go to its sheet. A repeat changes nothing."""
    site, reviewer, key = _site(), _sender(), _sent("number", int)
    with open_catalog(site.db) as catalog:
        last = site.standing(catalog, reviewer).last
    decision = _sent("decision", int) or 0
    if _sent("last", bool) and last["decision"] > decision:
        # Another tab has stored a step, or this page never heard that its own was stored.
        message = "Nothing was undone, as you had decided here since. Undo again to take that back."
        return _next_step(reviewer, last["number"], message)
    if not decision:
        raise UsageError("You have no decision to undo.")
    run, found = _detection(_known(key))
    message = undo_decision(site.db, run, found, reviewer.name, decision)
    return _next_step(reviewer, key, message)


def _detection(key: int) -> tuple[Run, Row]:
    """Refuses a page of an earlier server at this address, or of a run since replaced."""
    site = _site()
    with open_catalog(site.db) as catalog:
        run, found = site.sample.detection(catalog, key)
    stamp = f"{site.sample.name} {site.sample.run.created_at}"
    if _sent("server", str) not in (None, stamp) or _sent("run", str) not in (None, str(run.id)):
        raise UsageError("Nothing was stored: the server now shows another run. Open the index.")
    return run, found


def _next_step(reviewer: Reviewer, key: int, message: str, *, moves_on: bool = False) -> Reply:
    """The page to show next, with what tells whether a copy fetched earlier is still good."""
    site, settling = _site(), bool(_sent("settling", bool))
    with open_catalog(site.db) as catalog:
        standing = site.standing(catalog, reviewer)
        result = site.link(site.places[key])
        if moves_on:
            result = site.after(key, standing, settling)
        made = site.history(catalog, result["key"]) if result else []
    return jsonify(
        address=_address(result) + ("?settling" if settling and result else ""),
        seen=seen_in(made),
        voted=len(standing.votes),
        last=standing.last,
        message=message,
    )


def _address(result: dict[str, Any] | None) -> str:
    return f"/sheets/{sheet_name(result)}" if result else "/index.html"
