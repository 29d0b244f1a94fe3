"""Whether a run still rests on what the catalog holds."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.imports import input_hashes, standing
from astroclust.catalog.runs import Run


def later_inputs(catalog: Database, run: Run) -> list[str]:
    """Sentences on what was imported or removed since the run; nothing if the run is current."""
    last = max((given["id"] for given in run.inputs), default=0)
    later = _named(
        given
        for given in input_hashes(catalog, run.survey)
        if given["id"] > last and (run.kind.lists_candidates or given["kind"] != "candidates")
    )
    kept = standing(catalog)
    removed = _named(given for given in run.inputs if given["id"] not in kept)
    sentences = []
    if removed:
        sentences.append(
            f"Run {run.id} is stale: it was measured before the removal of {removed}. "
            f"Run `astroclust {run.command}` again to measure without them."
        )
    if later:
        sentences.append(
            f"Run {run.id} was measured before the import of {later}. "
            f"Run `astroclust {run.command}` again to measure with them."
        )
    return sentences


def _named(inputs: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(dict.fromkeys(f"{given['source']} ({given['kind']})" for given in inputs))
