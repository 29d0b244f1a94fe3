"""What is known of a survey's photometry before any of it is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from astroclust.columns import ReadColumns
from astroclust.errors import UsageError

_BLUE_TO_RED = ("fuv", "nuv", "u", "b", "g", "v", "r", "i", "z", "y", "j", "h", "k", "w1", "w2")


@dataclass(frozen=True)
class Filters:
    """A photometric system."""

    name: str
    #: The names that users give to surveys taken through these filters.
    surveys: tuple[str, ...]
    #: A / E(B-V) on the scale of the Schlegel et al. map.
    extinction: Mapping[str, float]
    #: The band of `mag_total`.
    total_band: str = "i"


# Extinction: Schlafly & Finkbeiner 2011, Table 6, R_V = 3.1; the Legacy Surveys' own for DECam.
FILTERS = (
    Filters(
        "sdss",
        ("sdss", "s82", "stripe82", "coadd"),
        {"u": 4.239, "g": 3.303, "r": 2.285, "i": 1.698, "z": 1.263},
    ),
    Filters(
        "decam",
        ("decam", "des", "legacy", "ls", "decals"),
        {"u": 3.995, "g": 3.214, "r": 2.165, "i": 1.592, "z": 1.211, "y": 1.064}
        | {"w1": 0.184, "w2": 0.113},
        total_band="z",
    ),
    Filters(
        "ps1",
        ("ps1", "panstarrs", "pan-starrs"),
        {"g": 3.172, "r": 2.271, "i": 1.682, "z": 1.322, "y": 1.087},
    ),
)


def filters_named(name: str) -> Filters:
    for filters in FILTERS:
        if filters.name == name.lower():
            return filters
    raise UsageError(f"The filters must be one of {', '.join(f.name for f in FILTERS)}.")


def filters_of(survey: str) -> Filters | None:
    """The filters of a survey called `sdss`, `sdss_dr8`, `des-dr2`, ...; None if unknown."""
    name = survey.lower()
    for filters in FILTERS:
        for known in filters.surveys:
            if name.startswith(known) and not name[len(known) :].removeprefix("dr")[:1].isalpha():
                return filters
    return None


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
