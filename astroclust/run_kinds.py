"""The kinds of run. Code asks a run's kind what holds for it, and never compares commands."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class RunKind:
    """What sets the runs of one command apart."""

    command: str
    #: What the method is given of each galaxy.
    data: Literal["photometry", "velocities"]
    #: Whether it has a row for each of the catalog's candidates.
    lists_candidates: bool = False
    #: Whether it finds its own positions, so that its names mean nothing in another run.
    is_blind: bool = False
    #: What p_false is measured on: the method at random positions, or on shuffled galaxies.
    null_sample: Literal["randoms", "shuffled"] | None = None

    @property
    def uses_velocities(self) -> bool:
        return self.data == "velocities"

    @property
    def is_one_cluster(self) -> bool:
        """Whether it has one row, whose memberships list every galaxy that the run saw."""
        return self.uses_velocities and not self.lists_candidates

    @property
    def method_command(self) -> str:
        """What a method must list among its `commands` and `papers` to serve this kind."""
        return "virgo" if self.uses_velocities else self.command


CLUSTER = RunKind(
    command="cluster", data="photometry", lists_candidates=True, null_sample="randoms"
)
SEARCH = RunKind(command="search", data="photometry", is_blind=True, null_sample="shuffled")
VIRGO = RunKind(command="virgo", data="velocities")
DYNAMICS = RunKind(command="dynamics", data="velocities", lists_candidates=True)
RUN_KINDS = {kind.command: kind for kind in (CLUSTER, SEARCH, VIRGO, DYNAMICS)}
