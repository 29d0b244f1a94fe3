"""Starting the server, and who may use it: the checks of Host, Origin and token."""

import logging
import os
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import quote, urlencode, urlsplit

import waitress
from flask import Flask, abort, redirect, request
from werkzeug import Response

from astroclust.catalog.database import require_writable
from astroclust.errors import AstroclustError, UsageError
from astroclust.server.app import make_app
from astroclust.server.site import Site

#: Requests that are answered at once. Some may be waiting for another command's lock.
_THREADS = 16
#: A shorter token could be guessed.
_LEAST_TOKEN_LENGTH = 12
_TOKEN_COOKIE = "astroclust_token"
_NO_TOKEN = (
    "This browser lacks the server's token, which is new at each start. Open the whole address "
    "that astroclust review --serve printed, and then come back to this page."
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def serve(
    site: Site,
    *,
    host: str,
    port: int,
    token: str | None,
    reviewer: str | None,
    on_ready: Callable[[str], object],
) -> None:
    """Serve until Ctrl-C. `astroclust.serve_review` describes the parameters."""
    require_writable(site.db)
    access = Access.for_host(host, token)
    with _listen(host, port) as listener:
        app = access.guard(make_app(site, reviewer))
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(app, sockets=[listener], threads=_THREADS)
        query = urlencode({"token": access.token})
        on_ready(f"http://{access.name}:{listener.getsockname()[1]}/?{query}")
        server.run()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise AstroclustError(
            f"The server cannot listen on {host}, port {port}: {cause}. "
            "Choose another --port or --host."
        ) from error


def _as_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _as_address(name)
    return address.is_loopback if address else name == "localhost"


@dataclass(frozen=True)
class Access:
    """The rules for a server that listens on `host`."""

    host: str
    #: It is needed on loopback too, which every user of the machine can reach.
    token: str

    @classmethod
    def for_host(cls, host: str, token: str | None = None) -> "Access":
        token = token or os.environ.get("ASTROCLUST_REVIEW_TOKEN") or secrets.token_urlsafe()
        if len(token) < _LEAST_TOKEN_LENGTH:
            raise UsageError(f"A token needs at least {_LEAST_TOKEN_LENGTH} characters.")
        return cls(host.lower(), token)

    def guard(self, app: Flask) -> Flask:
        app.before_request(self._check_request)
        app.after_request(_add_headers)
        return app

    @property
    def _is_everywhere(self) -> bool:
        address = _as_address(self.host)
        return address is not None and address.is_unspecified

    @property
    def name(self) -> str:
        """What colleagues call this machine in an address."""
        if self._is_everywhere:
            return socket.gethostname().lower()
        return f"[{self.host}]" if ":" in self.host else self.host

    def _is_ours(self, name: str) -> bool:
        # Another site can point its own name at this machine, but cannot pose as an IP address.
        if self._is_everywhere and (name == self.name or _as_address(name)):
            return True
        return name == self.host or _is_loopback(name)

    def _check_request(self) -> Response | None:
        """Refuse the present request, or trade the token in its address for a cookie."""
        if not self._is_ours(urlsplit(f"//{request.host}").hostname or ""):
            abort(403, f"This server answers as {self.name} only. --host gives it another name.")
        if request.origin not in (None, f"{request.scheme}://{request.host}"):
            abort(403, "This request came from another site's page.")
        # A browser shares its cookies among the ports of a machine.
        cookie = f"{_TOKEN_COOKIE}_{request.environ['SERVER_PORT']}"
        given = request.args.get("token") or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            abort(403, _NO_TOKEN)
        if "token" not in request.args or request.method != "GET":
            return None
        # Only a page of this server has a rule, so the browser is never sent to another site.
        response = redirect(quote(request.path) if request.url_rule else "/")
        response.set_cookie(cookie, given, httponly=True, samesite="Lax")
        return response


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
