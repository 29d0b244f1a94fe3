"""Columns in which a survey marks rows that are not galaxies, or not to be trusted."""

from dataclasses import replace

import numpy as np

from astroclust.ingest.files import aliases
from astroclust.ingest.files.choices import Choice
from astroclust.ingest.files.conditions import keys_of
from astroclust.ingest.files.matching import Matching
from astroclust.ingest.files.quantities import holds_counts
from astroclust.ingest.producers import Rows
from astroclust.ingest.producers.imaging import SDSS, SDSS_WARNINGS
from astroclust.ingest.producers.records import PHOTOMETRIC_WORDS, false
from astroclust.ingest.producers.spectroscopy import DOUBTFUL_REDSHIFTS, STARS

#: For each such column, the end of the note "Rows skipped for ...".
SCREENS = {
    "type": "being stars, or not single galaxies",
    "primary": "not being primary",
    "quality": "being masked or flagged",
    "z_warning": "a redshift warning",
    "z_kind": "a redshift that is not spectroscopic",
    "cameras": "being observed by other cameras",
}
#: Those that speak of the redshift alone. A galaxy with magnitudes only loses that.
OF_REDSHIFT = ("z_warning", "z_kind")

_TYPE = "spectype class type morphtype objecttype otype"
#: For tables whose producer is unknown, or does not describe the column.
_GENERAL = {
    # The last codes are NED's and SIMBAD's for stars, and for systems of galaxies.
    "type": (Rows(_TYPE, r"(?i)^(star|psf|dup|\*|GClstr|GGroup|GPair|GTrpl|ClG|GrG|CGG|SCG)$"),),
    "primary": (false("brickprimary"),),
    "quality": (),
    "z_warning": (Rows("zwarning zwarn", bits=SDSS_WARNINGS),),
    "z_kind": (
        Rows(f"{aliases.REDSHIFT_KIND} zflag redshiftflag zsource", PHOTOMETRIC_WORDS),
        # NED's codes, in a table that has lost the columns by which NED is recognised.
        Rows("redshiftflag zflag", r"^[PMI](UN|SE|ML|ST|MU|CO|LU|MF|LE|TO)"),
    ),
}
#: A column that rates redshifts. One whose best rating is 4 to 6 follows 2dF's scale.
_RATINGS = "zquality redshiftquality quality zqual qualityflag zq qz qf qflag q zflag zconf"
#: SDSS's codes of an unknown object, a galaxy and a star. Any other number shows Hubble types.
_SDSS_TYPES = (0, 3, 6)


def match_screens(matching: Matching) -> None:
    """Choose the tests of each screen: the producer's, or else the general ones."""
    named, producer, chosen = matching.named, matching.producer, matching.chosen
    for ours in aliases.NAMES[matching.kind]:
        if ours not in SCREENS or chosen.get(ours, True) is None:
            continue
        given = chosen.get(ours)
        if ours in OF_REDSHIFT and not given and not {"z_spec", "cz"} & set(matching.found):
            continue
        tests = named.possible(producer.screens.get(ours, ()) if producer else ())
        flags = named.possible({"type": STARS, "z_warning": DOUBTFUL_REDSHIFTS}.get(ours, ()))
        if given:
            key = given.columns[0].key
            tests = tuple(test for test in tests + flags if key in keys_of(test.column))
            general = _GENERAL[ours] or (Rows("", bits=-1),)
            tests = tuple(replace(test, column=key) for test in tests or general)
        else:
            tests = (tests or named.possible(_GENERAL[ours])) + flags
        tests += _by_values(matching, ours, tests)
        if tests:
            columns = dict.fromkeys(filter(None, (named.first(test.column) for test in tests)))
            chosen[ours] = Choice(tuple(columns), by_user=bool(given), unless=tests)


def _by_values(matching: Matching, ours: str, tests: tuple[Rows, ...]) -> tuple[Rows, ...]:
    """Tests that the table's values call for."""
    named, spec = matching.named, matching.found.get("z_spec")
    may_be_sdss = matching.producer is SDSS or (not matching.producer and named.first("objid"))
    if ours == "type" and may_be_sdss and tests and (column := named.first(tests[0].column)):
        types = named.sample(column).numbers_where_possible()[0]
        if np.isin(types[np.isfinite(types)], _SDSS_TYPES).all():
            return (Rows(column.key, at_least=_SDSS_TYPES[-1], at_most=_SDSS_TYPES[-1]),)
    if ours == "z_warning" and not tests and (column := named.first(_RATINGS)):
        ratings = named.sample(column).numbers_where_possible()[0]
        ratings = ratings[np.isfinite(ratings)]
        if holds_counts(ratings) and 4 <= ratings.max() <= 6:
            return (Rows(column.key, at_most=2), Rows(column.key, at_least=6))
        if len(np.unique(ratings)) > 1:
            matching.table.notes.remark(
                f"{column.label} may rate the redshifts, on a scale that is not known. None is "
                "left out for it, so take any doubtful ones out of the file"
            )
    if ours == "z_kind" and spec and (key := spec.columns[0].key) in ("z", "redshift"):
        # A "best" redshift is a copy of the photo-z wherever there is no spectrum.
        found = named.possible([Rows(key, minus=aliases.PHOTOMETRIC, at_least=0, at_most=0)])
        if (column := named.first("type")) and named.sample(column).matches(
            PHOTOMETRIC_WORDS
        ).any():
            found += (Rows("type", PHOTOMETRIC_WORDS),)
        return found
    return ()
