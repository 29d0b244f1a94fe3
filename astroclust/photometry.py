"""What is known of a survey's photometry before any of it is read."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from astroclust.columns import ReadColumns
from astroclust.curves import Band, Filters, library_name, read_band
from astroclust.errors import UsageError
from astroclust.presets import FILTERS

__all__ = [
    "FILTERS",
    "Curves",
    "Filters",
    "bands_in",
    "brightness",
    "filters_named",
    "filters_of",
    "own_photo_z",
    "reference_band",
    "with_curves",
]

#: Magnitudes for each unit of ln flux, or of relative flux error, from m = -2.5 log10(flux).
MAG_PER_LN_FLUX = 2.5 / np.log(10)

#: For each band, the file or the name of its curve.
Curves: TypeAlias = Mapping[str, str | os.PathLike[str]]

_BLUE_TO_RED = ("fuv", "nuv", *"ubgvr", "vis", *"izyjhk", "ks", "w1", "w2")
# In Å. The filters that share a name lie within the factor of it, from Johnson's to Euclid's.
# B is left out, since bands are also lettered a, b, c.
_USUAL_WAVELENGTHS = {"u": 3600, "g": 4750, "v": 5500, "r": 6300, "i": 7700, "z": 8900}
_USUAL_WAVELENGTHS |= {"y": 10_000, "j": 12_500, "h": 16_500, "k": 22_000, "ks": 21_500}
_USUAL_WAVELENGTHS |= {"vis": 7100, "w1": 33_500, "w2": 46_000}
_WAVELENGTH_FACTOR = 1.2
# A data release at the end of a survey's name: dr8, pdr3, dp1, y6, q1, 10.
_RELEASE = re.compile(r"(?:(?:[-_. ]?(?:p?dr|dp|sva|[yqv])|[-_. ])\d+(?:\.\d+)?)$")
# Without an i, z or r band, brightness is judged in the band nearest to this wavelength, in Å.
_REFERENCE_WAVELENGTH = 8500


def filters_named(name: str) -> Filters:
    """A preset by any of its names, or the filters whose `stored` text this is."""
    if name.startswith("{"):
        return _from_stored(json.loads(name))
    for filters in FILTERS:
        if name.lower() in (filters.name, *filters.surveys):
            return filters
    raise UsageError(
        f"The filters must be one of {', '.join(f.name for f in FILTERS)}. "
        "For any others, give each band's curve with --filter BAND=CURVE."
    )


def _from_stored(values: dict[str, Any]) -> Filters:
    bands = {
        name: Band(**band | {key: tuple(band[key]) for key in ("edges", "response")})
        for name, band in values["bands"].items()
    }
    return Filters(values["name"], (), bands, values["total_band"], values["left_out"])


def filters_of(survey: str) -> Filters | None:
    """The preset of a survey called `sdss`, `sdss_dr8`, `des-dr2`, ...; None if unknown.

    The whole name must be the preset's, apart from a data release: `coadd_hsc` names none.
    """
    name = survey.lower()
    for filters in FILTERS:
        known = "|".join(known.replace("-", "[-_ ]?") for known in (filters.name, *filters.surveys))
        whole = re.compile(f"(?:{known})(?:[-_. ](?:{known}))*")
        if whole.fullmatch(name) or whole.fullmatch(_RELEASE.sub("", name)):
            return filters
    return None


def with_curves(base: Filters | None, curves: Curves) -> Filters:
    """Filters with some bands added or replaced.

    Parameters
    ----------
    base
        The filters so far, if any are known.
    curves
        For each band, a file of wavelength (Å) and response, a preset's band such as "hsc-r", or
        the name of a filter of speclite or sedpy.
    """
    bands = dict(base.bands) if base else {}
    given = {name.lower().removeprefix("mag_"): _band(curve) for name, curve in curves.items()}
    for name, band in given.items():
        if not re.fullmatch(r"[a-z0-9_]+", name) or name == "total":
            raise UsageError(f"{name!r} is no band. Name it as its column does: r for mag_r.")
        usual = _USUAL_WAVELENGTHS.get(name, band.wavelength)
        if not 1 / _WAVELENGTH_FACTOR < band.wavelength / usual < _WAVELENGTH_FACTOR:
            raise UsageError(
                f"The curve {band.curve} lies at {band.wavelength:,.0f} Å, but a band called "
                f"{name} lies near {usual:,} Å. Check the curve, and that its wavelengths are in Å "
                "or its header names their unit. If both are right, give the band another name."
            )
    if base and all(bands.get(name) == band for name, band in given.items()):
        return base
    bands = dict(sorted((bands | given).items(), key=lambda item: item[1].wavelength))
    if base:
        left_out = {band: why for band, why in base.left_out.items() if band not in given}
        return replace(base, name="curves", surveys=(), bands=bands, left_out=left_out)
    nearest = min(bands, key=lambda band: abs(bands[band].wavelength - _REFERENCE_WAVELENGTH))
    return Filters("curves", (), bands, next(band for band in (*"izr", nearest) if band in bands))


def _band(curve: str | os.PathLike[str]) -> Band:
    """A preset's own band where the name is of one, since real galaxies may have refined it."""
    if Path(curve).expanduser().is_file():
        return read_band(curve)
    preset, _, name = str(curve).lower().rpartition("-")
    for filters in FILTERS:
        if preset in (filters.name, *filters.surveys) and name in filters.bands:
            return filters.bands[name]
    known = {band.curve: band for filters in FILTERS for band in filters.bands.values()}
    return known.get(library_name(str(curve))) or read_band(curve)


def bands_in(columns: Iterable[str]) -> tuple[str, ...]:
    """The bands that have a `mag_<band>` column, blue to red; unknown bands come last."""
    bands = [
        name.removeprefix("mag_")
        for name in columns
        if name.startswith("mag_") and not name.endswith("_err") and name != "mag_total"
    ]
    rank = {band: index for index, band in enumerate(_BLUE_TO_RED)}
    return tuple(sorted(bands, key=lambda band: (rank.get(band, len(rank)), band)))


def reference_band(columns: Iterable[str]) -> str | None:
    """The band in which brightness and depth are judged."""
    bands = bands_in(columns)
    return next((band for band in (*"izr", *bands) if band in bands), None)


def own_photo_z(columns: ReadColumns) -> np.ndarray:
    """The photo-z that came with the galaxies, shape (n,); NaN where there is none.

    Those that `train` made are left out: they came from the colours, and add nothing to them.
    """
    unknown = np.full(len(columns["ra"]), np.nan)
    z = columns.get("z_phot", unknown)
    return np.where((z > 0) & (z != columns.get("z_phot_trained", unknown)), z, np.nan)


def brightness(columns: Mapping[str, object]) -> str | None:
    """The column that best says how bright a galaxy is; r first, as Mahmoud et al. rank them."""
    names = ("mag_r", "mag_total", *(f"mag_{band}" for band in bands_in(columns)))
    return next((name for name in names if name in columns), None)
