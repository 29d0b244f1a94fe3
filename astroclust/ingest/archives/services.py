"""The archives' addresses and limits, how a request is paced and retried, and added archives."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from astropy.table import Table

from astroclust.errors import AstroclustError, UsageError

T = TypeVar("T")

#: A minute, and a second for requests that reach the server late.
WINDOW_SECONDS = 61.0
#: Each retry waits twice as long as the last. Four waits after a rate limit outlast its minute.
FIRST_WAIT_SECONDS = 1.0
RATE_LIMIT_WAIT_FACTOR = 5
_LONGEST_WAIT_SECONDS = 120.0
_CONNECT_SECONDS = 15.0
#: The entry points through which other packages add surveys and lists of clusters.
SURVEY_PLUGINS = "astroclust.surveys"
LIST_PLUGINS = "astroclust.cluster_lists"


class ArchiveError(AstroclustError):
    """A service gave no usable answer, and asking again would not help."""


class TransientError(ArchiveError):
    """A failure that may pass."""


class RateLimitError(TransientError):
    """The service wants fewer requests."""


class TooSlowError(TransientError):
    """The query took too long. One for less sky may not."""


class TruncatedError(ArchiveError):
    """The reply holds only part of the answer."""


class IncompleteFetchError(AstroclustError):
    """A service failed. `report` tells what the others gave, all of which is stored."""

    def __init__(self, message: str, report: Table) -> None:
        super().__init__(message)
        self.report = report


@dataclass(frozen=True, kw_only=True)
class ArchiveService:
    """The server of an archive, and how hard it may be pressed.

    Attributes
    ----------
    name
        Its title, for messages.
    variable
        The environment variable that replaces `host`, as for a mirror.
    host, path
        The two parts of its address, such as "https://example.org" and "/tap/sync".
    other_hosts
        Are tried in turn when `host` fails, but never in place of an address in `variable`.
    protocol
        "tap" for a synchronous TAP service, "skyserver" for SDSS's SQL search, or "vizier".
    has_q3c, has_contains
        Whether queries may use the function `q3c_radial_query`, or ADQL's `CONTAINS`.
    in_flight, per_minute
        The most requests at a time, and in a minute.
    """

    name: str
    variable: str
    host: str
    path: str
    other_hosts: tuple[str, ...] = ()
    protocol: Literal["tap", "skyserver", "vizier"] = "tap"
    has_q3c: bool = False
    has_contains: bool = False
    in_flight: int = 1
    per_minute: int | None = None

    def __post_init__(self) -> None:
        if self.in_flight < 1:
            raise ValueError("`in_flight` must be at least 1.")

    def urls(self) -> list[str]:
        """The address that the user set, or else the default ones."""
        given = os.environ.get(self.variable, "").strip()
        return [self._completed(h) for h in ([given] if given else [self.host, *self.other_hosts])]

    def url(self) -> str:
        """The address that is tried first."""
        return self.urls()[0]

    def _completed(self, given: str) -> str:
        """An address, completed by whatever part of `path` it does not end in."""
        if not re.fullmatch(r"https?://[^/\s?#]+(/[^\s?#]*)?", given):
            raise UsageError(f"{self.variable} must be an address such as {self.host}.")
        given = given.rstrip("/")
        ending = re.sub(r"/dr\d+(?=/|$)", "/dr18", urlsplit(given).path.lower())
        if ending.endswith((".asp", ".aspx")):
            return given
        steps = self.path.split("/")
        for count in range(len(steps), 1, -1):
            if ending.endswith("/".join(steps[:count]).lower()):
                return "/".join([given, *steps[count:]])
        return given + self.path

    def address(self) -> str:
        """The URL without any user name or password, fit to print and to store."""
        return without_login(self.url())


def without_login(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url, count=1)


SDSS = ArchiveService(
    name="SDSS SkyServer",
    variable="ASTROCLUST_SDSS_URL",
    host="https://skyserver.sdss.org",
    path="/dr18/SkyServerWS/SearchTools/SqlSearch",
    protocol="skyserver",
    in_flight=3,
    per_minute=60,
)
STRIPE82 = ArchiveService(
    name="SDSS Stripe 82 server",
    variable="ASTROCLUST_STRIPE82_URL",
    host="https://skyserver.sdss.org",
    path="/stripe82/en/tools/search/x_sql.asp",
    other_hosts=("http://cas.sdss.org",),
    protocol="skyserver",
    in_flight=3,
    per_minute=60,
)
VIZIER = ArchiveService(
    name="VizieR",
    variable="ASTROCLUST_VIZIER_URL",
    host="https://vizier.cds.unistra.fr",
    path="/viz-bin/votable",
    protocol="vizier",
    in_flight=1,
)
DATALAB = ArchiveService(
    name="NOIRLab Astro Data Lab",
    variable="ASTROCLUST_DATALAB_URL",
    host="https://datalab.noirlab.edu",
    path="/tap/sync",
    has_q3c=True,
    in_flight=3,
)
MAST = ArchiveService(
    name="MAST",
    variable="ASTROCLUST_MAST_URL",
    host="https://mast.stsci.edu",
    path="/vo-tap/api/v0.1/ps1dr2/sync",
    has_contains=True,
    in_flight=2,
)
SERVICES = (SDSS, STRIPE82, VIZIER, DATALAB, MAST)


def _keep_query(response: requests.Response, **_: Any) -> None:
    """After a 301 or 302, `requests` would drop a POST's body. After a 307 it sends it again."""
    if response.status_code in (301, 302):
        response.status_code = 307


class _Session(requests.Session):
    """Gives every request a time-out, which pyvo does not."""

    def __init__(self, timeout_seconds: float) -> None:
        super().__init__()
        self._timeout = (min(_CONNECT_SECONDS, timeout_seconds), timeout_seconds)
        self.headers["User-Agent"] = f"astroclust {self.headers['User-Agent']!s}"
        self.hooks["response"].append(_keep_query)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options.update(timeout=self._timeout, stream=False)
        return super().send(request, **options)


class Client:
    """Sends the requests of one fetch, from any thread. Services on one host share its limit."""

    def __init__(self, *, timeout_seconds: float = 300.0, retries: int = 4) -> None:
        if not (0 < timeout_seconds <= 86_400 and 0 <= retries <= 20):
            raise UsageError("--timeout takes up to 86400 seconds, and --retries 0 to 20.")
        self._timeout_seconds = timeout_seconds
        self._retries = retries
        self._lock = threading.Lock()
        self._starts: dict[str, deque[float]] = {}
        self._closed = threading.Event()
        #: By service, the URL that answered last.
        self._answering: dict[str, str] = {}
        #: By table, the most rows in a reply that proved whole. A server's cap is no lower.
        self.most_whole_rows: dict[str, int] = {}

    def address(self, service: ArchiveService) -> str:
        """The address at which a service answers, fit to print and to store."""
        return without_login(self._answering.get(service.name, service.url()))

    def close(self) -> None:
        """Send nothing further."""
        self._closed.set()

    def remember(self, service: ArchiveService, ages_seconds: Iterable[float]) -> None:
        """Count the requests of an earlier command against the limit."""
        if service.per_minute:
            starts = self._recent(service)
            merged = sorted([*starts, *(time.monotonic() - age for age in ages_seconds)])
            starts.clear()
            starts.extend(merged)

    def ask(
        self,
        service: ArchiveService,
        send: Callable[[requests.Session, str], requests.Response],
        read: Callable[[requests.Response], T],
        *,
        divisible: bool = False,
    ) -> T:
        """Send a request and check its reply, again after each failure that may pass.

        A `divisible` request that takes too long is not repeated: the caller asks for less.
        """
        if os.environ.get("ASTROCLUST_OFFLINE", "") not in ("", "0"):
            raise ArchiveError("ASTROCLUST_OFFLINE is set, so no request was sent")

        def ask_at(url: str) -> T:
            self._sleep(self._turn(service))
            try:
                with _Session(self._timeout_seconds) as session:
                    response = send(session, url)
            except requests.ReadTimeout:
                raise TooSlowError("it did not answer in time (see --timeout)") from None
            except (requests.RequestException, ValueError) as error:
                raise TransientError(f"the connection failed ({type(error).__name__})") from None
            return read(response)

        def attempt() -> T:
            failures: dict[str, ArchiveError] = {}
            last = self._answering.get(service.name)
            for url in sorted(service.urls(), key=lambda url: url != last):
                try:
                    answer = ask_at(url)
                except (TruncatedError, RateLimitError):
                    raise
                except ArchiveError as error:
                    failures[url] = error
                else:
                    self._answering[service.name] = url
                    return answer
            raise _as_one(failures)

        def may_pass(error: BaseException) -> bool:
            is_to_split = divisible and isinstance(error, TooSlowError)
            return isinstance(error, TransientError) and not is_to_split

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=_back_off,
            sleep=self._sleep,
            reraise=True,
        )(attempt)

    def _recent(self, service: ArchiveService) -> deque[float]:
        host = urlsplit(service.url()).netloc
        return self._starts.setdefault(host, deque(maxlen=service.per_minute))

    def _turn(self, service: ArchiveService) -> float:
        """Book the next start that the limit allows, and give the seconds until then."""
        if not service.per_minute:
            return 0.0
        with self._lock:
            starts, now = self._recent(service), time.monotonic()
            start = max(now, starts[0] + WINDOW_SECONDS) if len(starts) == starts.maxlen else now
            starts.append(start)
        return start - now

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise ArchiveError("the fetch was stopped")


def _as_one(failures: dict[str, ArchiveError]) -> ArchiveError:
    """The failures at a service's addresses, as an error of the kind that leaves most hope."""
    errors = list(failures.values())
    if len(errors) == 1:
        return errors[0]
    kinds = (TooSlowError, TransientError, ArchiveError)
    kind = next(kind for kind in kinds if any(isinstance(error, kind) for error in errors))
    return kind("; ".join(f"at {urlsplit(url).netloc}, {why}" for url, why in failures.items()))


def _back_off(state: tenacity.RetryCallState) -> float:
    limited = state.outcome and isinstance(state.outcome.exception(), RateLimitError)
    first = FIRST_WAIT_SECONDS * (RATE_LIMIT_WAIT_FACTOR if limited else 1)
    return min(first * 2 ** (state.attempt_number - 1), _LONGEST_WAIT_SECONDS)


def failure_text(service: ArchiveService, error: Exception) -> str:
    return f"{service.name} ({service.address()}) failed: {str(error).rstrip('.')}."


def plugin_names(group: str) -> list[str]:
    """The names that installed packages add to a group. Nothing is imported."""
    return sorted(entry_points(group=group).names)


def load_plugin(group: str, name: str, kind: type[T]) -> T | None:
    """The record of this name, or None if no package adds one. No other is imported."""
    for entry in entry_points(group=group):
        if entry.name.lower() != name.lower():
            continue
        what = f"The entry point {entry.name!r} of {group}"
        try:
            record = entry.load()
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise AstroclustError(f"{what} failed to load: {cause}") from error
        if not isinstance(record, kind) or vars(record)["name"] != name.lower():
            raise AstroclustError(
                f"{what} must be an astroclust.{kind.__name__} with name={name.lower()!r}."
            )
        return record
    return None
