"""What a run's method finds by chance: at random positions, or among shuffled galaxies."""

from typing import Any

from sqlite_utils import Database

from astroclust.catalog.runs import Run, read_rows
from astroclust.columns import Columns


def read_null_summary(db: Database, run: Run) -> dict[str, Any] | None:
    """The run's row of `calibrations` or `shuffles`; None if it has no p_false yet."""
    table = "shuffles" if run.kind.null_sample == "shuffled" else "calibrations"
    return next(iter(db.table(table).rows_where("run_id = ?", [run.id])), None)


def read_null_sample(db: Database, run: Run, names: list[str]) -> Columns:
    """Columns of the run's `randoms` or `shuffled_detections`."""
    table = "shuffled_detections" if run.kind.null_sample == "shuffled" else "randoms"
    return read_rows(db, table, run.id, names)
