"""What the votes of several reviewers on one candidate come to."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from astroclust.catalog.decisions import Decision
from astroclust.science.redshifts import differ
from astroclust.sky import geometry

VERDICTS = ("accept", "reject", "unsure")
#: Two centres this close are the same galaxy.
_SAME_CENTER_ARCSEC = 2.0


@dataclass(frozen=True)
class Tally:
    #: Each reviewer's latest verdict, whether or not it has been overruled.
    votes: dict[str, str]
    #: The latest of the votes that accept or reject, unless they contradict each other.
    deciding: Decision | None
    dispute: str | None
    settled_by: str | None

    def columns(self) -> dict[str, Any]:
        """The tally as columns of the table `reviews`."""
        counts = Counter(self.votes.values())
        listed = "; ".join(f"{name}: {self.votes[name]}" for name in sorted(self.votes))
        return {
            "verdict": self.deciding["verdict"] if self.deciding else None,
            "votes": listed or None,
            **{f"n_{verdict}": counts[verdict] if listed else None for verdict in VERDICTS},
            "dispute": self.dispute,
            "settled_by": self.settled_by,
        }


def voter(name: str) -> str:
    """What the spellings of one name share: "Ann" and " ann" are the same reviewer."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_by(decision: Decision, reviewer: str) -> bool:
    return voter(decision["reviewer"]) == voter(reviewer)


def tally(decisions: Sequence[Decision]) -> Tally:
    """Count a candidate's standing decisions, given oldest first.

    A decision that settles puts an end to the differences before it. Later ones may differ anew.
    """
    settling = [place for place, decision in enumerate(decisions) if decision["settles"]]
    with_verdict = [place for place in settling if decisions[place]["verdict"]]
    counted = _latest_votes(decisions[max(with_verdict, default=0) :])
    dispute = _dispute(counted, decisions, max(settling, default=0))
    firm = [vote for vote in counted.values() if vote["verdict"] != "unsure"]
    unanimous = len({vote["verdict"] for vote in firm}) == 1
    # One who settles may thereby change their own vote, so the votes before it count too.
    overruled = (
        with_verdict
        and not dispute
        and any(
            _dispute(_latest_votes(made), made, 0)
            for made in (decisions, decisions[: with_verdict[-1]])
        )
    )
    return Tally(
        votes={vote["reviewer"]: vote["verdict"] for vote in _latest_votes(decisions).values()},
        deciding=max(firm, key=lambda vote: vote["id"]) if unanimous else None,
        dispute=dispute,
        settled_by=decisions[with_verdict[-1]]["reviewer"] if overruled else None,
    )


def _latest_votes(decisions: Sequence[Decision]) -> dict[str, Decision]:
    return {voter(made["reviewer"]): made for made in decisions if made["verdict"]}


def _dispute(votes: dict[str, Decision], decisions: Sequence[Decision], start: int) -> str | None:
    """What is not agreed. It names nobody, because it goes into tables for journals."""
    counts = Counter(vote["verdict"] for vote in votes.values())
    listed = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    if len(counts) > 1:
        return f"reviewers disagree ({listed})"
    if counts["unsure"]:
        return "marked unsure"
    if counts["reject"]:
        return None
    return _redshift_dispute(decisions, start) or _center_dispute(decisions)


def _redshift_dispute(decisions: Sequence[Decision], start: int) -> str | None:
    """A reviewer stands for the redshift that they chose, or at which they accepted."""
    chosen, held = None, {}
    for place, decision in enumerate(decisions):
        own = decision["z"] or decision["peak_z"]
        chosen = own or chosen
        if place >= start and (own or decision["verdict"] == "accept"):
            held[voter(decision["reviewer"])] = chosen or decision["seen_z_best"]
    others = [z for z in held.values() if z and chosen and differ(z, chosen)]
    if not others:
        return None
    return f"reviewers disagree on the redshift ({others[0]:.3f} against {chosen:.3f})"


def chosen_centers(decisions: Sequence[Decision]) -> list[Decision]:
    """The latest choice of a centre by each reviewer since the last settling, oldest first."""
    held: dict[str, Decision] = {}
    for decision in decisions:
        # A peak brings its own centre.
        if decision["settles"] or decision["peak_z"] is not None:
            held.clear()
        if decision["center_ra"] is not None:
            held[voter(decision["reviewer"])] = decision
    return sorted(held.values(), key=lambda decision: decision["id"])


def _center_dispute(decisions: Sequence[Decision]) -> str | None:
    centers = [(made["center_ra"], made["center_dec"]) for made in chosen_centers(decisions)]
    apart = (60 * geometry.separation_arcmin(*center, *centers[-1]) for center in centers)
    if (arcsec := max(apart, default=0.0)) <= _SAME_CENTER_ARCSEC:
        return None
    return f"reviewers disagree on the centre (by {arcsec:.0f} arcsec)"
