"""The records that describe a survey in an archive, and how one of its tables is asked."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyvo
from astroquery.sdss import SDSSClass
from requests import Response, Session

from astroclust.columns import Columns
from astroclust.errors import AstroclustError
from astroclust.ingest.archives import replies
from astroclust.ingest.archives.regions import DECIMALS, Box
from astroclust.ingest.archives.services import ArchiveError, ArchiveService, Client, TruncatedError
from astroclust.photometry import bands_in, filters_named
from astroclust.sky.geometry import wrap_ra

#: Rows asked for at once. A reply of this many rows is taken to be cut.
MOST_ROWS = 50_000
CUTS = ("basic", "clean", "paper")
#: Reasons to leave rows out, each with the rows that it applies to.
Faults = dict[str, np.ndarray]
_GALAXY_COLUMN = re.compile(r"id|ra|dec|flags|ebv|(z_phot|mag_[a-z0-9]+)(_err)?")


@dataclass(frozen=True, kw_only=True)
class ArchiveTable:
    """A table of an archive, or a join of several.

    Attributes
    ----------
    name, citation
        Its title and its reference, both stored with the import.
    service
        The server that holds it.
    tables, select, where
        The FROM clause, the SELECT list, and a condition beside that on the position. An entry's
        last word, in lower case, is its name in the reply, which needs `ra` and `dec` in degrees.
    position
        The columns of RA and Dec, as the WHERE clause must spell them.
    text
        Names in the reply that must not pass through a float. The first is the galaxy's id.
    convert
        Takes the reply's arrays by name. Gives the arrays under our names, without id and
        position, and a mask of the rows to leave out for each reason.
    most_deg2, most_radius_deg
        The largest box to ask for at once: its area, and the radius of the cone round it.
    margin_arcsec
        Added to each side of a box.
    """

    name: str
    citation: str
    service: ArchiveService
    tables: str
    select: tuple[str, ...]
    where: str = ""
    position: tuple[str, str] = ("ra", "dec")
    text: tuple[str, ...] = ()
    convert: Callable[[Columns], tuple[Columns, Faults]]
    most_deg2: float = 0.3
    most_radius_deg: float = 180.0
    margin_arcsec: float = 0.0

    def __post_init__(self) -> None:
        if absent := {"ra", "dec", *self.text} - set(self.reply_names):
            raise ValueError(f"`select` gives no column named {', '.join(sorted(absent))}.")

    @property
    def reply_names(self) -> list[str]:
        return [entry.split()[-1].rpartition(".")[2].lower() for entry in self.select]

    def query(self, box: Box) -> str:
        """The query for all the rows in a box."""
        # In TAP, the request's MAXREC stands in for TOP.
        top = "" if self.service.protocol == "tap" else f"TOP {MOST_ROWS} "
        return f"SELECT {top}{', '.join(self.select)} {self._rows_in(box)}"

    def _rows_in(self, box: Box) -> str:
        box = box.padded(self.margin_arcsec / 3600)
        west, east, south, north = (f"{edge:.{DECIMALS}f}" for edge in box.edges)
        ra, dec = self.position
        terms = [f"{ra} BETWEEN {west} AND {east}", f"{dec} BETWEEN {south} AND {north}"]
        # A cone lets the database use its sky index.
        cone = box.enclosing_cone()
        circle = f"{cone.ra:.6f}, {cone.dec:.6f}, {cone.radius_arcmin / 60:.6f}"
        if self.service.has_q3c:
            terms.insert(0, f"q3c_radial_query({ra}, {dec}, {circle}) = 't'")
        elif self.service.has_contains:
            terms.insert(0, f"CONTAINS(POINT('ICRS', {ra}, {dec}), CIRCLE('ICRS', {circle})) = 1")
        return f"FROM {self.tables} WHERE {' AND '.join(filter(None, [*terms, self.where]))}"

    def _ask(self, client: Client, query: str, names: Sequence[str]) -> Columns:
        is_tap = self.service.protocol == "tap"
        send, read = (_tap, replies.read_tap) if is_tap else (_sql, replies.read_skyserver)
        return client.ask(
            self.service,
            lambda session, url: send(session, url, query),
            lambda response: read(response, names, self.text),
            divisible=True,
        )

    def _require_whole(self, client: Client, box: Box, n_rows: int) -> None:
        """A server may cap its replies without a sign, so the box's rows are counted too.

        A reply that is shorter than one which proved whole cannot have met the cap.
        """
        if n_rows >= MOST_ROWS:
            raise TruncatedError(f"the reply stops at {n_rows:,} rows")
        if n_rows < client.most_whole_rows.get(self.name, 1):
            return
        count = self._ask(client, f"SELECT COUNT(*) AS n {self._rows_in(box)}", ["n"])["n"]
        if len(count) != 1 or np.isnan(count[0]):
            raise ArchiveError("it did not count the rows of a box")
        if count[0] > n_rows:
            raise TruncatedError(f"the reply stops at {n_rows:,} of {count[0]:,.0f} rows")
        client.most_whole_rows[self.name] = max(n_rows, client.most_whole_rows.get(self.name, 1))

    def read(self, client: Client, box: Box) -> tuple[Columns, Faults]:
        """All the rows in a box. TruncatedError and TooSlowError call for a smaller one."""
        reply = self._ask(client, self.query(box), self.reply_names)
        self._require_whole(client, box, len(reply["ra"]))
        if not np.all(np.isfinite(reply["ra"]) & (np.abs(reply["dec"]) <= 90)):
            raise ArchiveError("it sent rows without a valid position")
        try:
            with np.errstate(invalid="ignore", divide="ignore"):
                columns, faults = self.convert(reply)
        except (ValueError, OverflowError, AstroclustError) as error:
            raise ArchiveError(f"it sent a bad value: {replies.excerpt(str(error))}") from None
        except Exception as error:
            # `convert` may be another package's, so it can raise anything.
            cause = f"{type(error).__name__}: {error}"
            raise ArchiveError(
                f"the reply for {self.name} could not be converted ({cause})"
            ) from error
        ids = {"id": reply[self.text[0]]} if self.text else {}
        return {**ids, **columns, "ra": wrap_ra(reply["ra"]), "dec": reply["dec"]}, faults


def _sql(session: Session, url: str, query: str) -> Response:
    # astroquery's own reader takes error pages for tables and caches them, so it only words
    # the request. The wrapper page, unlike the others, needs the form of a recent release.
    release = 18 if url.endswith(".aspx") else 7
    form = SDSSClass().query_sql_async(query, data_release=release, get_query_payload=True)
    return session.get(url, params=form | {"cmd": form["cmd"].strip()})


def _tap(session: Session, url: str, query: str) -> Response:
    service = url.removesuffix("/sync")
    return pyvo.dal.TAPQuery(service, query, maxrec=MOST_ROWS, session=session).submit()


@dataclass(frozen=True, kw_only=True)
class ArchiveSurvey:
    """A survey that `fetch --survey` can ask for.

    Attributes
    ----------
    name
        The name to fetch it by and to store it under, in lower case.
    galaxies
        Its galaxies. `convert` must give dereddened `mag_<band>` and `mag_<band>_err`, and may
        give `mag_total`, `ebv`, `z_phot` and `z_phot_err`. NaN marks an unknown value.
    photoz
        A table of `z_phot` and `z_phot_err` to match by position, if it has none of its own.
    filters
        A preset such as "sdss", "decam" or "ps1", where the name does not tell them.
    cuts
        The default of `--cuts`. "clean" and "paper" need the bands g, r, i and z.
    alternative
        The survey to suggest when this one's service is down.
    aliases
        Other names of a built-in survey.
    north, lowest_dec
        The part of a built-in survey that other cameras observed, which is fetched with it and
        stored apart, and the declination in degrees below which a survey has nothing.
    """

    name: str
    galaxies: ArchiveTable
    photoz: ArchiveTable | None = None
    filters: str | None = None
    cuts: str = "basic"
    alternative: str = "sdss"
    aliases: tuple[str, ...] = ()
    north: "ArchiveSurvey | None" = None
    lowest_dec: float = -90.0

    @property
    def parts(self) -> list["ArchiveSurvey"]:
        return [self, self.north] if self.north else [self]

    def __post_init__(self) -> None:
        if self.cuts not in CUTS:
            raise ValueError(f"`cuts` must be one of {', '.join(CUTS)}.")
        if self.filters:
            filters_named(self.filters)


def require_galaxy_columns(table: str, columns: Columns) -> None:
    """Refuse what a survey's `convert` gave, unless it can be stored as galaxies."""
    for name, values in columns.items():
        if not _GALAXY_COLUMN.fullmatch(name):
            raise ArchiveError(f"{table} gives a column {name!r}, which galaxies do not have.")
        if np.shape(values) != columns["ra"].shape:
            raise ArchiveError(f"{table} does not give one value of {name} for each galaxy.")
    if not bands_in(columns):
        raise ArchiveError(f"{table} gives no magnitude. Its `convert` must name one mag_<band>.")
