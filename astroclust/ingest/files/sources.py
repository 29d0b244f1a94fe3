"""Take the columns that a producer's record names."""

import numpy as np

from astroclust.ingest.files.aliases import MASS
from astroclust.ingest.files.choices import Choice, error_name
from astroclust.ingest.files.conditions import keys_of
from astroclust.ingest.files.matching import Matching
from astroclust.ingest.files.quantities import conversion
from astroclust.ingest.producers import Source

#: Our unit, and the range in which the median of any real list lies. Our choice.
_USUAL = {
    "flux": ("erg/(s cm2)", 1e-19, 1e-6),
    "luminosity": ("erg/s", 1e38, 1e48),
    MASS: ("Msun", 1e12, 1e16),
    "cz": ("km/s", 0, np.inf),
}


def take_sources(matching: Matching, ours: str, *, with_units: bool) -> None:
    """Choose the producer's sources of `ours`, or describe the one that the user chose.

    `with_units` is false where only the rows' names tell the producer, which proves no unit.
    """
    sources = matching.producer.sources.get(ours, ()) if matching.producer else ()
    if ours in matching.chosen:
        for source in sources:
            given = matching.found.get(ours)
            if given and given.columns[0].key in keys_of(source.names):
                _describe(matching, ours, ours, source, with_units=with_units)
        return
    # A column under our own name was made by the user, who knows best.
    own = ours.replace("_", "")
    if own in matching.by_key and not any(own in keys_of(source.names) for source in sources):
        return
    count = 0
    for source in sources:
        if source.beside and not matching.named.first(source.beside):
            continue
        name = f"{ours} {count + 1}" if count else ours
        for key in keys_of(source.names):
            is_band = key == "z" and matching.has_bare_bands
            matching.take(name, [] if is_band else [key])
        if name in matching.found:
            count += 1
            _describe(matching, ours, name, source, with_units=with_units)
            # Fluxes in two apertures cannot stand in for each other.
            if source.band_kev:
                return


def _describe(
    matching: Matching, ours: str, name: str, source: Source, *, with_units: bool
) -> None:
    def possible(tests: object) -> object:
        return matching.named.possible(tests) if isinstance(tests, tuple) else tests

    matching.amend(
        name,
        unless=possible(source.unless),
        spectroscopic=possible(source.spectroscopic),
        photometric=possible(source.photometric),
        band_kev=source.band_kev,
    )
    if ours == MASS:
        # The error is the mean of the two sides.
        sides = tuple(matching.unused(keys_of(source.errors)))
        matching.chosen.setdefault(error_name(name), Choice(sides) if sides else None)
    elif ours != "z_spec" or matching.found[name].columns[0].key != "zspec":
        matching.take_first(error_name(name), source.errors)
    choice = matching.found[name]
    if not source.unit or not with_units or choice.given_unit:
        return
    if ours not in _USUAL:
        matching.amend(name, implied_unit=source.unit)
        return
    as_stated, as_recorded = (
        is_usual(matching, ours, choice, u) for u in (choice.unit, source.unit)
    )
    if as_recorded and not as_stated:
        for each in {name, error_name(name)} & matching.found.keys():
            matching.amend(each, given_unit=source.unit)


def is_usual(matching: Matching, ours: str, choice: Choice, unit: str) -> bool:
    """Whether, in this unit, the column's first values are of a size that `ours` can have."""
    target, low, high = _USUAL[ours]
    if (factor := conversion(unit, target)) is None:
        return False
    values = matching.values(ours, choice.columns[0])
    values = np.abs(values[np.isfinite(values)])
    return not len(values) or bool(low <= factor * np.median(values) <= high)
