"""Starting and stopping the server."""

import logging
import socket
from collections.abc import Callable
from urllib.parse import urlencode

import waitress

from astroclust.catalog.database import CatalogPath, require_writable
from astroclust.catalog.runs import Run
from astroclust.colors.model import ColorModel
from astroclust.errors import AstroclustError
from astroclust.reviews.remeasuring import measure_again
from astroclust.server.access import Access
from astroclust.server.app import make_app
from astroclust.server.site import Site

#: Requests that are answered at once. Some may be waiting for another command's lock. Our choice.
_THREADS = 16


def serve(
    db: CatalogPath,
    run: Run,
    red_sequence: ColorModel | None,
    *,
    host: str,
    port: int,
    token: str | None,
    reviewer: str | None,
    on_ready: Callable[[str], object],
) -> None:
    """Serve a run until Ctrl-C. `astroclust.serve_review` describes the parameters."""
    require_writable(db)
    access = Access.for_host(host, token)
    with _listen(host, port) as listener:
        # An earlier server may have been stopped between a decision and its measurement.
        measure_again(db, run.id)
        app = make_app(Site(db, run, red_sequence), access, reviewer)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(app, sockets=[listener], threads=_THREADS)
        query = f"?{urlencode({'token': access.token})}" if access.token else ""
        on_ready(f"http://{access.name}:{listener.getsockname()[1]}/{query}")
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
