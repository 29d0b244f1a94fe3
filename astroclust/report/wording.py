"""Values, links and commands as text. The templates escape all of it."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from astroclust.catalog.database import CatalogPath, catalog_path
from astroclust.column_table import shown_format
from astroclust.report.contents import Result

UNKNOWN = "\N{EN DASH}"
_HEADINGS = {
    "ra": "RA",
    "dec": "Dec",
    "center_ra": "centre RA",
    "center_dec": "centre Dec",
    "center_offset_kpc": "offset, kpc",
    "separation_arcmin": "arcmin",
    "center_probability": "p central",
    "n_members": "members",
    "sigma_v": "sigma_v, km/s",
    "velocity": "v, km/s",
    "cz": "cz, km/s",
    "r200_kpc": "R200, kpc",
    "size_kpc": "size, kpc",
    "lx_erg_s": "L_X, erg/s",
    "m500_best_msun": "M500, M\N{SUN}",
    "m500_known_msun": "published M500, M\N{SUN}",
    "m500_lx_msun": "by L_X",
    "m500_richness_msun": "by richness",
    "m500_sigma_msun": "by sigma_v",
    "p_false_spec": "p_false of spectra",
    "m200_msun": "M200, M\N{SUN}",
}


def heading(column: str) -> str:
    return _HEADINGS.get(column, column)


def plain(value: Any) -> str:
    """A JSON value in words, however deeply it is nested."""
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_nested(item)}" for name, item in value.items()) or UNKNOWN
    if isinstance(value, list | tuple):
        return ", ".join(map(_nested, value)) or UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.8g}"
    return UNKNOWN if value is None else str(value)


def _nested(value: Any) -> str:
    return f"({plain(value)})" if value and isinstance(value, Mapping | list) else plain(value)


def shown(value: Any, column: str) -> str:
    """A value with the digits that its column deserves."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return UNKNOWN
    if not isinstance(value, float):
        return plain(value)
    return format(value, shown_format(column))


def shown_all(values: np.ndarray, column: str) -> list[str]:
    style = shown_format(column)
    texts, known = np.full(len(values), UNKNOWN, object), ~np.isnan(values)
    texts[known] = list(map(f"{{:{style}}}".format, values[known].tolist()))
    return list(texts)


def cell(result: Result, column: str) -> str:
    """`shown`, with the sign of an upper limit on a p_false that is at its floor."""
    value, floor = result.get(column), result.get("p_false_floor")
    at_floor = column == "p_false" and value is not None and value <= (floor or 0)
    return f"≤ {shown(value, column)}" if at_floor else shown(value, column)


def sheet_name(result: Result) -> str:
    """A file name that is safe everywhere; the number keeps like names apart."""
    slug = re.sub(r"[^A-Za-z0-9]+", "-", result["candidate"]).strip("-")[:40]
    return f"{result['key']}-{slug or 'sheet'}.html"


def links(ra: float, dec: float, half_width_arcmin: float) -> dict[str, str]:
    position = {"ra": f"{ra:.6f}", "dec": f"{dec:.6f}"}
    arcsec_per_pixel = half_width_arcmin * 60 / 400
    # The viewer's zoom 14 is 0.262 arcsec a pixel.
    zoom = round(14 - math.log2(arcsec_per_pixel / 0.262))
    sites: dict[str, tuple[str, dict[str, Any]]] = {
        "Legacy Surveys": (
            "https://www.legacysurvey.org/viewer",
            position | {"layer": "ls-dr10", "zoom": zoom, "mark": ",".join(position.values())},
        ),
        "SkyServer": (
            "https://skyserver.sdss.org/dr18/VisualTools/navi",
            position | {"scale": f"{arcsec_per_pixel:.2f}"},
        ),
        "NED": (
            "https://ned.ipac.caltech.edu/conesearch",
            {"search_type": "Near Position Search", "in_csys": "Equatorial", "in_equinox": "J2000"}
            | {"coordinates": f"{ra:.6f}d {dec:+.6f}d", "radius": 2},
        ),
    }
    return {
        name: f"{address}?{urlencode(query, quote_via=quote)}"
        for name, (address, query) in sites.items()
    }


def review_frame(candidate: str, run: int, db: CatalogPath) -> tuple[str, str]:
    """What goes before and after the options of a review command, quoted for a POSIX shell."""
    before, after = ["astroclust", "review"], ["--run", str(run)]
    if (path := str(catalog_path(db))) != "astroclust.db":
        after.append(f"--db={path}")
    if candidate.startswith("-"):
        after += ["--", candidate]
    else:
        before.append(candidate)
    return shlex.join(before), shlex.join(after)
