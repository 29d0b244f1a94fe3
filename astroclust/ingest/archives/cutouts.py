"""Colour cut-outs and X-ray maps from the hips2fits service of CDS."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from astropy.wcs import WCS
from PIL import Image
from requests import Response
from sqlite_utils import Database

from astroclust.catalog import images
from astroclust.catalog.images import ImageTile
from astroclust.errors import AstroclustError
from astroclust.ingest.archives.replies import check_status, excerpt, refusal
from astroclust.ingest.archives.services import (
    ArchiveError,
    ArchiveService,
    Client,
    TransientError,
    failure_text,
)
from astroclust.ingest.images import open_image, placement, tiles_of
from astroclust.progress import Progress
from astroclust.sky import geometry

#: The HiPS maps of each kind, the best first. The last of each covers the whole sky.
MAPS = {
    "optical": (
        "CDS/P/DESI-Legacy-Surveys/DR10/color",
        "CDS/P/PanSTARRS/DR1/color-i-r-g",
        "CDS/P/DSS2/color",
    ),
    "xray": ("erosita/dr1/rate/024", "ov-gso/P/RASS"),
}
_PIXELS_A_SIDE = {"optical": 1024, "xray": 256}
#: A cut-out is this much wider than asked for, so that a slightly lower redshift needs no new one.
_SPARE = 1.3
#: A kind is given up after this many candidates in a row have failed all their retries.
_FAILURES_IN_A_ROW = 3
#: A JPEG whose values span no more than this is of sky that the map lacks.
_BLANK_RANGE = 2

#: The columns of `images` that a reply gives, and its tiles.
_Reply = tuple[dict[str, Any], list[ImageTile]]


class _Hips2Fits(ArchiveService):
    def urls(self) -> list[str]:
        """An address with a path is taken as it stands."""
        path = "/hips-image-services/hips2fits"
        return [url if urlsplit(url).path else url + path for url in super().urls()]


HIPS2FITS = _Hips2Fits(
    name="CDS hips2fits",
    variable="ASTROCLUST_HIPS2FITS_URL",
    host="https://alasky.cds.unistra.fr",
    path="",
    per_minute=120,
)


@dataclass(frozen=True)
class Place:
    candidate: str
    ra: float
    dec: float
    half_width_arcmin: float

    def query(self, kind: str, hips: str) -> dict[str, Any]:
        side = _PIXELS_A_SIDE[kind]
        return {
            "hips": hips,
            "ra": round(self.ra, 7),
            "dec": round(self.dec, 7),
            "fov": round(2 * _SPARE * self.half_width_arcmin / 60, 6),
            "width": side,
            "height": side,
            "projection": "TAN",
            "format": "jpg" if kind == "optical" else "fits",
        }

    def is_in(self, image: Mapping[str, Any]) -> bool:
        off = geometry.separation_arcmin(self.ra, self.dec, image["ra"], image["dec"])
        return bool(off + self.half_width_arcmin <= image["radius_arcmin"] / np.sqrt(2))


@dataclass
class CutoutCounts:
    """What became of the candidates' images of one kind."""

    kind: str
    requests: int = 0
    added: int = 0
    stored_before: int = 0
    #: No map covers these.
    empty: int = 0
    missing: int = 0
    error: str = ""


def maps_to_ask(
    db: Database, place: Place, kind: str, maps: Sequence[str]
) -> tuple[list[str], bool]:
    """The maps still worth a request, in order, and whether a cut-out is stored already."""
    stored, waiting = images.cutouts_of(db, place.candidate, kind), []
    for hips in maps:
        if hips not in stored or not place.is_in(stored[hips]):
            waiting.append(hips)
        elif stored[hips]["has_pixels"]:
            return [], True
    return waiting, False


def fetch_cutouts(
    db: Database,
    client: Client,
    places: Sequence[Place],
    maps: Mapping[str, Sequence[str]],
    progress: Progress,
) -> list[CutoutCounts]:
    """One request at a time. Each reply is stored as it comes, so a stopped fetch goes on."""
    client.remember(HIPS2FITS, images.recent_ages_seconds(db))
    tallies, failures = [CutoutCounts(kind) for kind in maps], dict.fromkeys(maps, 0)
    for done, place in enumerate(places):
        progress("Images", done, len(places))
        for tally in tallies:
            waiting, is_stored = maps_to_ask(db, place, tally.kind, maps[tally.kind])
            if is_stored:
                tally.stored_before += 1
            elif waiting and failures[tally.kind] >= _FAILURES_IN_A_ROW:
                tally.missing += 1
            else:
                try:
                    _fetch_first(db, client, place, waiting, tally)
                    failures[tally.kind] = 0
                except ArchiveError as error:
                    failures[tally.kind] += 1
                    tally.missing += 1
                    tally.error = tally.error or failure_text(HIPS2FITS, error)
    progress("Images", len(places), len(places))
    return tallies


def _fetch_first(
    db: Database, client: Client, place: Place, maps: Sequence[str], tally: CutoutCounts
) -> None:
    """Store the cut-out of the first map that covers the place."""
    refused = None
    for hips in maps:
        try:
            image, tiles = _ask(client, place.query(tally.kind, hips))
        except TransientError:
            raise
        except ArchiveError as error:
            # The service may refuse one map, or the sky beyond it, and still serve the next.
            refused = error
            continue
        tally.requests += 1
        image |= {"kind": tally.kind, "source": hips, "candidate": place.candidate}
        images.store_image(db, image, tiles)
        if tiles:
            tally.added += 1
            return
    if refused:
        raise refused
    tally.empty += 1


def _ask(client: Client, query: dict[str, Any]) -> _Reply:
    def read(response: Response) -> _Reply:
        check_status(response)
        body = response.content
        if not body.startswith((b"\xff\xd8", b"SIMPLE")):
            raise refusal(f"it sent no image but: {excerpt(response.text)}")
        try:
            image, tiles = _read_jpeg(body, query) if query["format"] == "jpg" else _read_fits(body)
        except (OSError, AstroclustError):
            raise TransientError("its image is cut off or damaged") from None
        return image | {"sha256": hashlib.sha256(body).hexdigest()}, tiles

    return client.ask(HIPS2FITS, lambda session, url: session.get(url, params=query), read)


def _read_jpeg(body: bytes, query: Mapping[str, Any]) -> _Reply:
    picture = Image.open(io.BytesIO(body), formats=["JPEG"]).convert("L")
    width, height = picture.size
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = "RA---TAN", "DEC--TAN"
    wcs.wcs.crval = query["ra"], query["dec"]
    wcs.wcs.crpix = (width + 1) / 2, (height + 1) / 2
    # East is to the left, and a JPEG's first row is its northernmost.
    wcs.wcs.cdelt = [-query["fov"] / max(width, height)] * 2
    is_blank = np.ptp(np.asarray(picture)) <= _BLANK_RANGE
    return placement(wcs, width, height), [] if is_blank else [ImageTile(0, 0, width, height, body)]


def _read_fits(body: bytes) -> _Reply:
    with open_image(io.BytesIO(body), "The reply", "xray") as (wcs, planes, _):
        tiles = list(tiles_of(planes, "xray")) if np.nan_to_num(planes).any() else []
        return placement(wcs, planes.shape[2], planes.shape[1]), tiles
