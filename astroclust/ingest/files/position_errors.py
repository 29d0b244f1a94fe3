"""Position errors that their producers do not give as 1 sigma on each axis, which is ours."""

import re
from math import log, sqrt

import numpy as np

from astroclust.ingest.files.choices import Choice
from astroclust.ingest.files.quantities import conversion
from astroclust.ingest.files.raw import RawTable

#: In sigma, the radius that holds 95% of a round Gaussian. Planck's catalogs give this radius.
RADIUS_95 = sqrt(-2 * log(0.05))
#: In sigma, the errors of the two axes added in quadrature, as XMM's and eROSITA's pipelines do.
RADIAL = sqrt(2)

_PLANCK_NAME = re.compile(r"PSZ|PLCK|G\d{3}\.\d\d[-+]\d\d\.\d\d$")
_XMM_NAME = re.compile(r"\dXMM")


def is_planck(names: np.ndarray) -> np.ndarray:
    """Whether each name is one that Planck's catalogs give, with or without the acronym."""
    return _named(_PLANCK_NAME, names)


def as_sigma(
    table: RawTable, choice: Choice, errors: np.ndarray, names: np.ndarray | None
) -> np.ndarray:
    """The errors as 1 sigma on each axis. The table's notes say what was converted.

    A column counts as a producer's only under that producer's name for it, so that errors
    which a user or an export has converted already are left alone.
    """
    key = choice.columns[0].key
    names = np.full(len(errors), "") if names is None else names
    planck = np.zeros(len(errors), bool)
    radial = np.full(len(errors), key in ("radecerr", "scposerr"))
    if key in ("poserr", "epos"):
        radial = _named(_XMM_NAME, names)
        if conversion(choice.unit, "arcmin") == 1 and choice.unit:
            # Y5R500 marks Planck's own table, whichever column names the rows.
            planck = is_planck(names) | any(column.key == "y5r500" for column in table.columns)
    for rows, meaning, sigmas in (
        (planck, "Planck's 95% radius", RADIUS_95),
        (radial & ~planck, "a radial error", RADIAL),
    ):
        if rows.any():
            errors = np.where(rows, errors / sigmas, errors)
            table.notes.remark(
                f"{choice.theirs} is {meaning}, so it is divided by {sigmas:.2f} "
                "for 1 sigma on each axis"
            )
    return errors


def _named(pattern: re.Pattern[str], names: np.ndarray) -> np.ndarray:
    return np.array([pattern.match(name) is not None for name in names], bool)
