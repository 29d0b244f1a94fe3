"""Checking that a method, as it is now, is the one that made a run."""

from dataclasses import dataclass, replace

import numpy as np

from astroclust.catalog.runs import Run
from astroclust.columns import Columns
from astroclust.engine.measurement import Task, measure
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.progress import silent
from astroclust.sky import pixels

# Each tile has to be loaded, which costs more than its candidates do.
_MOST_TILES = 4
_MOST_CANDIDATES = 50
# Of a score, or of a typical one if that is larger. It allows for another processor's rounding.
_TOLERANCE = 1e-2


@dataclass(frozen=True)
class SpotCheck:
    """Some of a run's candidates, to be measured again and held to the same scores.

    Names and version numbers cannot tell: code is edited under one version, a method may read
    a model from a file, and most upgrades change no score.
    """

    run: Run
    names: np.ndarray
    positions: Positions
    scores: np.ndarray

    @classmethod
    def of(cls, run: Run, found: Columns) -> "SpotCheck":
        """`found` is the run's detections, with `candidate`, `status`, `score` and positions."""
        rows = _rows_to_repeat(found)
        positions = Positions(found["ra"], found["dec"], found["position_err_arcsec"])[rows]
        return cls(run, found["candidate"][rows], positions, found["score"][rows])

    def check(self, detections: Columns) -> None:
        """Refuse if the scores that the method now gives at the positions have changed."""
        before = self.scores
        now = detections.get("score", np.full(len(before), np.nan))
        # A score near zero is held to the precision of a typical one.
        scored = np.abs(before[np.isfinite(before)])
        typical = np.median(scored) if len(scored) else 0.0
        same = np.isclose(now, before, rtol=_TOLERANCE, atol=_TOLERANCE * typical, equal_nan=True)
        if not same.all():
            first = np.argmin(same)
            raise AstroclustError(
                f"The method {self.run.method!r} no longer gives the scores of run {self.run.id}: "
                f"{self.names[first]} had {_in_words(before[first])} and now has "
                f"{_in_words(now[first])}. Its code, version or model has changed, so random "
                "positions would not be comparable. Run `astroclust cluster` again."
            )

    def measure_and_check(self, task: Task, scheduler: str | None) -> None:
        """Measure the positions by themselves, on the workers that the real work will use."""
        if len(self.positions):
            tables = measure(
                replace(task, at_randoms=True),
                self.positions,
                title="Checking",
                workers=None if scheduler else 1,
                scheduler=scheduler,
                progress=silent,
            )
            self.check(tables["detections"])


def _rows_to_repeat(found: Columns) -> np.ndarray:
    """Candidates from the lowest score to the highest, in the tiles that hold the most scores."""
    rows = np.flatnonzero(found["status"] != "no_data")
    tiles = pixels.pixel_of(found["ra"][rows], found["dec"][rows], pixels.TILE_ORDER)
    _, tile_of = np.unique(tiles, return_inverse=True)
    n_scored = np.bincount(tile_of[np.isfinite(found["score"][rows])], minlength=len(rows))
    rows = rows[np.isin(tile_of, np.argsort(-n_scored, kind="stable")[:_MOST_TILES])]
    rows = rows[np.argsort(found["score"][rows], kind="stable")]
    spread = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_CANDIDATES))
    return np.sort(rows[spread.round().astype(int)])


def _in_words(score: float) -> str:
    return "no score" if np.isnan(score) else f"{score:.5g}"
