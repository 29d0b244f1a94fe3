"""The addresses of the server. Pages are read with GET, and decisions are sent as JSON."""

import io
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from flask import (
    Blueprint,
    Flask,
    abort,
    current_app,
    jsonify,
    redirect,
    request,
    send_file,
    send_from_directory,
)
from flask.typing import ResponseReturnValue as Reply
from werkzeug.exceptions import HTTPException

from astroclust.catalog import detections
from astroclust.catalog.database import open_catalog
from astroclust.catalog.runs import find_run
from astroclust.errors import AstroclustError, UsageError
from astroclust.report.pages import TEMPLATES
from astroclust.report.wording import sheet_name
from astroclust.reviews.deciding import Choice, record_decision, undo_decision
from astroclust.server.access import Access, add_headers
from astroclust.server.site import Listing, Site
from astroclust.server.worklist import Reviewer, Standing

# These limits are our choices.
_LARGEST_REQUEST_BYTES = 100_000
_LONGEST_NAME = 100
_COOKIE_SECONDS = 365 * 86400
_OWN_ASSETS = ("review.css", "review.js")
_NUMBER = (int, float)

routes = Blueprint("review", __name__)


def make_app(site: Site, access: Access, proposed_name: str | None = None) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(
        SITE=site, PROPOSED_NAME=proposed_name or "", MAX_CONTENT_LENGTH=_LARGEST_REQUEST_BYTES
    )
    app.before_request(access.check_request)
    app.after_request(add_headers)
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
    if not (reviewer := _remembered()).name:
        abort(redirect("/welcome.html"))
    return reviewer


def _sent(name: str, *kinds: type) -> Any:
    """A field of the request's JSON, or None."""
    fields = request.get_json()
    if not isinstance(fields, dict):
        raise UsageError("The request must be a JSON object.")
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
    if number not in _site().worklist.places:
        abort(404, f"Run {_site().run.id} has no such candidate.")
    return number


@routes.get("/")
def resume() -> Reply:
    site = _site()
    with open_catalog(site.db) as catalog:
        standing = Standing.read(catalog, site.run, _viewer())
    result = site.resume_at(standing) if standing.votes else None
    return redirect(_address(result))


@routes.get("/welcome.html")
def welcome() -> Reply:
    known = _remembered()
    name = known.name or current_app.config["PROPOSED_NAME"]
    return _site().welcome(Reviewer(name, known.is_blind))


@routes.post("/reviewer")
def remember_reviewer() -> Reply:
    reviewer, response = _sender(), jsonify(address="/")
    cookies = {"reviewer": quote(reviewer.name), "blind": "yes" if reviewer.is_blind else "no"}
    for name, value in cookies.items():
        response.set_cookie(
            f"astroclust_{name}", value, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax"
        )
    return response


@routes.get("/index.html")
def index() -> Reply:
    texts = {name: request.args.get(name, "") for name in ("show", "text", "sort")}
    return _site().index(_viewer(), Listing(**texts, page=request.args.get("page", 1, type=int)))


@routes.get("/overview.html")
def overview() -> Reply:
    return _site().overview()


@routes.get("/sheets/<int:number>-<slug>.html")
def sheet(number: int, slug: str) -> Reply:
    return _site().sheet(_viewer(), _known(number), "settling" in request.args)


@routes.get("/assets/<name>")
def asset(name: str) -> Reply:
    own = Path(__file__).with_name("templates")
    return send_from_directory(own if name in _OWN_ASSETS else str(TEMPLATES), name)


@routes.get("/figures/<name>")
def figure(name: str) -> Reply:
    content = _site().figures.get(name) or abort(404)
    return send_file(io.BytesIO(content), download_name=name)


@routes.post("/decisions")
def decide() -> Reply:
    """Store a decision. The reply comes only once it is committed."""
    site, reviewer, number = _site(), _sender(), _known(_sent("number", int))
    center = _sent("center", list)
    if center is not None and [type(value) in _NUMBER for value in center] != [True, True]:
        raise UsageError("A centre is RA and Dec in degrees.")
    choice = Choice(
        verdict=_sent("verdict", str),
        peak=_sent("peak", int),
        center=center and (center[0], center[1]),
        z=_sent("z", *_NUMBER),
        z_err=_sent("z_err", *_NUMBER),
        note=(_sent("note", str) or "").strip(),
        settle=bool(_sent("settle", bool)),
        seen=_sent("seen", list),
    )
    record_decision(site.db, site.run, _detection(number), choice, reviewer.name)
    return _next_step(reviewer, number, moves_on=choice.verdict is not None)


@routes.post("/undo")
def undo() -> Reply:
    """Undo the reviewer's latest decision, on whichever candidate, and go back there."""
    site, reviewer = _site(), _sender()
    _require_same_run()
    number = site.last_decided(reviewer)
    undo_decision(site.db, site.run, _detection(number), reviewer.name)
    return _next_step(reviewer, number, moves_on=False)


def _require_same_run() -> None:
    """Refuse a page that is still open from an earlier server at this address."""
    run = _site().run
    if _sent("run", str) not in (None, f"{run.id} {run.created_at}"):
        raise UsageError("The server now shows another run. Open the index again.")


def _detection(number: int) -> detections.Row:
    _require_same_run()
    site = _site()
    with open_catalog(site.db) as catalog:
        return detections.computed(catalog, find_run(catalog, site.run.id).id, number)


def _next_step(reviewer: Reviewer, number: int, *, moves_on: bool) -> Reply:
    """The page to show next, with what tells whether a copy fetched earlier is still good."""
    site, settling = _site(), bool(_sent("settling", bool))
    with open_catalog(site.db) as catalog:
        standing = Standing.read(catalog, site.run, reviewer)
        result = site.worklist.at(site.worklist.places[number])
        if moves_on:
            result = site.after(number, standing, settling)
        made = site.decisions_on(catalog, result["number"]) if result else []
    return jsonify(
        address=_address(result) + ("?settling" if settling and result else ""),
        seen=[decision["id"] for decision in made],
        progress=site.progress(standing),
    )


def _address(result: dict[str, Any] | None) -> str:
    return f"/sheets/{sheet_name(result)}" if result else "/index.html"
