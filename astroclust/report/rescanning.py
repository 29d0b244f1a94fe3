"""Likelihood curves for the sheets of a search, which stores none so as to stay fast and small."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from astroclust.catalog.database import CatalogPath
from astroclust.catalog.reporting import Curve, decoded_curve
from astroclust.catalog.runs import Run
from astroclust.engine.measurement import Task, measure
from astroclust.engine.record import RunOptions, set_up
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.progress import silent
from astroclust.report.contents import Result


class Scanner:
    """Runs a search's method again at its detections. It prepares the method once."""

    def __init__(self, run: Run, db: CatalogPath) -> None:
        self._run, self._db = run, db

    @cached_property
    def _task(self) -> Task | None:
        run = self._run
        try:
            return set_up(run.kind, RunOptions.of(run, self._db), like=run).task
        except AstroclustError as error:
            logging.getLogger("astroclust").warning("The sheets have no curves. %s", error)
            return None

    def curves(self, results: Sequence[Result]) -> dict[int, Curve]:
        """By the results' numbers. There are none for other runs than a search."""
        if not self._run.kind.is_blind or not results or self._task is None:
            return {}
        ra, dec = (np.array([result[name] for result in results]) for name in ("ra", "dec"))
        positions = Positions(ra, dec, np.full(len(ra), np.nan))
        found = measure(self._task, positions, title="Curves", workers=1, progress=silent)
        if "curves" not in found:
            return {}
        columns = (found["curves"][k] for k in ("number", "z_min", "z_step", "log_likelihood"))
        return {
            results[index]["number"]: decoded_curve(*stored)
            for index, *stored in zip(*columns, strict=True)
        }
