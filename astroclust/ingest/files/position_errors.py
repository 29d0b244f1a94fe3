"""Position errors that their producers do not give as 1 sigma on each axis, which is ours."""

import re

import numpy as np

from astroclust.ingest.files.choices import Choice
from astroclust.ingest.files.conditions import keys_of
from astroclust.ingest.files.quantities import conversion
from astroclust.ingest.files.raw import RawTable
from astroclust.ingest.producers import PRODUCERS, Producer


def named_by(producer: Producer, names: np.ndarray) -> np.ndarray:
    """Whether each name is one that the producer gives."""
    pattern = re.compile(producer.name_pattern)
    return np.array([pattern.match(name) is not None for name in names], bool)


def as_sigma(
    table: RawTable, choice: Choice, errors: np.ndarray, names: np.ndarray, maker: Producer | None
) -> np.ndarray:
    """The errors as 1 sigma on each axis. The table's notes say what was converted.

    A column counts as a producer's only under that producer's name for it, so that errors
    which a user or an export has converted already are left alone. In a list that joins several
    catalogs, each row's name tells its producer.
    """
    key = choice.columns[0].key
    for producer in PRODUCERS.values():
        if not (form := producer.position_error):
            continue
        is_in_unit = not form.unit or (choice.unit and conversion(choice.unit, form.unit) == 1)
        if key in keys_of(form.own_names):
            rows = np.ones(len(errors), bool)
        elif key in keys_of(form.names) and is_in_unit:
            rows = named_by(producer, names) | (producer is maker)
        else:
            continue
        if rows.any():
            errors = np.where(rows, errors / form.sigmas, errors)
            table.notes.remark(
                f"{choice.theirs} is {form.meaning}, so it is divided by {form.sigmas:.2f} "
                "for 1 sigma on each axis"
            )
    return errors
