"""Who may use the server: the checks of Host, Origin and token, and the headers of each reply."""

import os
import secrets
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from flask import abort, redirect, request
from werkzeug import Response

from astroclust.errors import UsageError

#: A shorter token could be guessed. Our choice.
_LEAST_TOKEN_LENGTH = 12
_TOKEN_COOKIE = "astroclust_token"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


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
    token: str | None

    @classmethod
    def for_host(cls, host: str, token: str | None = None) -> "Access":
        """Beyond loopback there is always a token: the given one, or else a new one."""
        token = token or os.environ.get("ASTROCLUST_REVIEW_TOKEN") or None
        if token and len(token) < _LEAST_TOKEN_LENGTH:
            raise UsageError(f"A token needs at least {_LEAST_TOKEN_LENGTH} characters.")
        if not token and not _is_loopback(host.lower()):
            token = secrets.token_urlsafe()
        return cls(host.lower(), token)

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

    def check_request(self) -> Response | None:
        """Refuse the present request, or trade the token in its address for a cookie."""
        if not self._is_ours(urlsplit(f"//{request.host}").hostname or ""):
            abort(403, f"This server answers as {self.name} only. --host gives it another name.")
        if request.origin not in (None, f"{request.scheme}://{request.host}"):
            abort(403, "This request came from another site's page.")
        if self.token is None:
            return None
        # A browser shares its cookies among the ports of a machine.
        cookie = f"{_TOKEN_COOKIE}_{request.environ['SERVER_PORT']}"
        given = request.args.get("token") or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            abort(403, "Open the whole address that `astroclust review --serve` printed.")
        if "token" not in request.args or request.method != "GET":
            return None
        response = redirect("/")
        response.set_cookie(cookie, given, httponly=True, samesite="Lax")
        return response


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
