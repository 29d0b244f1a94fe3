"""What a report says of its sample as a whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import runs
from astroclust.catalog.runs import read_null_summary
from astroclust.catalog.staleness import later_inputs
from astroclust.column_table import STATUSES
from astroclust.engine.verdicts import purity_by_cut
from astroclust.errors import UsageError
from astroclust.reviews.sample import Sample
from astroclust.science.accuracy import redshift_scores
from astroclust.science.columns import numbers, texts

#: One row of `results`, with None for unknown.
Result = Mapping[str, Any]


def number_of(result: Result, name: str) -> float:
    return np.nan if result.get(name) is None else float(result[name])


def rows_of(results: Table) -> list[Result]:
    cells = [column.tolist() for column in results.itercols()]
    names = results.colnames
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Contents:
    sample: Sample
    #: The most doubtful first, with the reasons in `doubts`.
    results: Table
    calibration: dict[str, Any] | None
    purity: Table | None
    stale: list[str]

    @classmethod
    def read(cls, catalog: Database, sample: Sample, blind_for: str | None = None) -> "Contents":
        # The runs may have been judged anew since they were chosen.
        sample = Sample([runs.find_run(catalog, run.id) for run in sample.runs])
        calibration = read_null_summary(catalog, sample.run)
        return cls(
            sample=sample,
            results=sample.read(catalog, blind_for),
            calibration=calibration,
            purity=purity_by_cut(catalog, sample.run) if calibration else None,
            stale=[fact for run in sample.runs for fact in later_inputs(catalog, run)],
        )

    def __getitem__(self, name: str) -> np.ndarray:
        """A column as floats, with NaN for unknown."""
        return numbers(self.results, name)

    @property
    def run(self) -> runs.Run:
        return self.sample.run

    @property
    def status(self) -> np.ndarray:
        return texts(self.results, "status")

    @property
    def is_nearby(self) -> bool:
        return self.run.kind.uses_velocities

    def rows(self, indices: Sequence[int] | np.ndarray) -> list[Result]:
        return rows_of(self.results[np.asarray(indices, int)])

    def places_of(self, candidates: Sequence[str] | str | None) -> np.ndarray:
        """The rows of the named candidates, or all rows."""
        names = self.results["candidate"].tolist()
        if candidates is None:
            return np.arange(len(names))
        wanted = {candidates} if isinstance(candidates, str) else set(candidates)
        if missing := sorted(wanted - set(names)):
            raise UsageError(f"There is no candidate {missing[0]!r} in {self.sample.name}.")
        return np.flatnonzero([name in wanted for name in names])

    def counts(self) -> dict[str, int]:
        counts = Counter(self.status.tolist())
        return {status: counts[status] for status in STATUSES if counts[status]}

    def n_doubtful(self) -> int:
        return int(np.sum(self.results["doubts"] != ""))

    def agreement(self, truth: str) -> dict[str, float]:
        """z_phot against `z_spec` or `z_known`, over the candidates that have data."""
        seen = self.status != "no_data"
        return redshift_scores(self["z_phot"][seen], self[truth][seen])

    @staticmethod
    def next_step(run: runs.Run) -> str | None:
        """What a run still needs before it has verdicts."""
        if not run.kind.null_sample or run.rule is not None:
            return None
        return f"Run {run.id} has no verdicts yet: run `astroclust confirm --run {run.id}`."

    def facts(self) -> list[str]:
        """The run in a few sentences."""
        if self.is_nearby:
            return self.stale
        facts, run = list(self.stale), self.run
        if self.sample.is_view:
            taken = Counter(texts(self.results, "survey")[self.status != "no_data"].tolist())
            counts = ", ".join(f"{count:,} from {survey}" for survey, count in taken.most_common())
            facts.append(f"Each candidate is from the survey that sees it best: {counts}.")
        elif self.purity is not None and run.rule == "p_false":
            # A list too short for p_real has only an upper limit.
            limit = "at most " if self.purity.meta["p_real_note"] else ""
            facts += [
                f"The cut at p_false {run.max_p_false:.3g} keeps {row['n_kept']:,} before review. "
                f"The expected number of chance matches among them is {limit}"
                f"{row['expected_false']:.1f}."
                for row in self.purity
                if row["max_p_false"] == run.max_p_false and row["n_kept"]
            ]
        if (self.calibration or {}).get("null_sky") == "model":
            facts.append(
                f"The randoms of run {run.id} are on simulated blank sky, not the survey's."
            )
        facts += filter(None, map(self.next_step, self.sample.runs))
        if (scores := self.agreement("z_known"))["n"]:
            facts.append(f"z_phot against z_known: {agreement_text(scores)}.")
        # Spectra are sought near z_phot, so a count of outliers against them could hardly fail.
        if (scores := self.agreement("z_spec"))["n"] >= 3:
            facts.append(
                f"z_phot against z_spec, for the {scores['n']:,} with spectra near z_phot: "
                f"bias {scores['bias']:+.4f}, NMAD {scores['nmad']:.4f}."
            )
        return facts


def agreement_text(scores: Mapping[str, float]) -> str:
    outliers = f"{scores['n_outliers']:,} of {scores['n']:,} off by over 0.05 (1 + z) or missing"
    if scores["n"] < 3 or np.isnan(scores["nmad"]):
        return outliers
    return f"bias {scores['bias']:+.4f}, NMAD {scores['nmad']:.4f}, {outliers}"
