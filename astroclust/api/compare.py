"""A run's members against a file of labels, or against another run's."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import Run, find_run
from astroclust.catalog.velocities import read_members
from astroclust.columns import Columns, concatenate
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry

if TYPE_CHECKING:
    from astroclust.api.import_ import Source

# Arcsec. Catalogs disagree by this much on where a nearby galaxy's centre is.
_NEARBY_ARCSEC = 20.0
_YES, _NO = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}


def compare(
    labels: "Source | None" = None,
    *,
    run: int | None = None,
    against: int | None = None,
    label: str | None = None,
    member: str | Sequence[str] = (),
    labelled_only: bool = False,
    candidate: str | None = None,
    match_arcsec: float | None = None,
    columns: Mapping[str, str] | None = None,
    db: CatalogPath = None,
) -> Table:
    """Precision, recall and F1 of a run's members, against `labels` or the run `against`.

    Parameters
    ----------
    labels
        A file or table of galaxies, with positions or ids.
    run
        The run to score; by default, the latest.
    against
        Another run, as the reference in place of `labels`.
    label, member
        The file's column of labels, and the values there that mean a member. With no `label`,
        every row is a member.
    labelled_only
        Leave out the galaxies that the reference lacks. By default they count as non-members.
    candidate
        Score the members of this candidate alone.
    match_arcsec
        How far apart one galaxy's two positions may be.
    columns
        The columns of `labels`, by our names for them.
    db
        The catalog.

    Returns
    -------
    astropy.table.Table
        One row, with the scores and the counts behind them.
    """
    if (labels is None) == (against is None):
        raise UsageError("Give either a file of labels or --against RUN.")
    if match_arcsec is not None and not 0 < match_arcsec <= 3600:
        raise UsageError("--match-arcsec takes more than 0, up to 3600.")
    record, ours = _members_of(run, candidate, db)
    if match_arcsec is None:
        match_arcsec = _NEARBY_ARCSEC if record.kind.uses_velocities else MATCH_ARCSEC
    if labels is None:
        other, theirs = _members_of(against, candidate, db)
        reference = f"run {other.id}"
        if other.survey != record.survey:
            del theirs["id"]
    else:
        wanted = [member] if isinstance(member, str) else member
        reference, theirs = _read_labels(labels, label, wanted, dict(columns or {}))

    row, matched_by = _match(theirs, ours, match_arcsec)
    if (row < 0).all():
        raise AstroclustError(
            f"No galaxy of {reference} matches one of run {record.id} by {matched_by}. Check the "
            "ids, or for positions widen --match-arcsec."
        )
    index = np.arange(len(ours["id"]))
    counted = np.isin(index, row) | (not labelled_only)
    chosen = (ours["is_member"] > 0) & counted
    true = np.isin(index, row[theirs["is_member"] > 0])
    unmatched = int(np.sum((row < 0) & (theirs["is_member"] > 0)))
    # A virgo run lists every galaxy that it saw; other runs list only the likely ones.
    missed = int(np.sum(true & ~chosen)) + (0 if record.kind.is_one_cluster else unmatched)
    both, extra = int(np.sum(chosen & true)), int(np.sum(chosen & ~true))
    scores: dict[str, Any] = {
        "run": record.id,
        "reference": reference,
        "precision": _ratio(both, both + extra),
        "recall": _ratio(both, both + missed),
        "f1": _ratio(2 * both, 2 * both + extra + missed),
        "agreement": float(np.mean((chosen == true)[np.isin(index, row)])),
        "n_both": both,
        "n_run_only": extra,
        "n_reference_only": missed,
        "n_unmatched": unmatched,
        "matched_by": matched_by,
    }
    return Table([scores])


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else np.nan


def _members_of(run: int | None, candidate: str | None, db: CatalogPath) -> tuple[Run, Columns]:
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        members = read_members(catalog, record.id, candidate)
    if not len(members["id"]):
        of = "" if candidate is None else f" for {candidate!r}"
        raise AstroclustError(f"Run {record.id} lists no galaxies{of}.")
    return record, members


def _match(theirs: Columns, ours: Columns, match_arcsec: float) -> tuple[np.ndarray, str]:
    """For each of theirs, our row or -1: by position, or by id where that matches more."""
    found = {}
    if "ra" in theirs:
        there, here = (theirs["ra"], theirs["dec"]), (ours["ra"], ours["dec"])
        row = geometry.nearest_within(*there, *here, match_arcsec / 60)
        back = geometry.nearest_within(*here, *there, match_arcsec / 60)
        found["position"] = np.where(back[row] == np.arange(len(row)), row, -1)
    if "id" in theirs:
        known, ids = ours["id"].astype(str), theirs["id"].astype(str)
        order = np.argsort(known)
        row = order[np.searchsorted(known, ids, sorter=order).clip(max=len(known) - 1)]
        row = np.where(known[row] == ids, row, -1)
        if "ra" not in theirs:
            return row, "id"
        # Two catalogs may both number their galaxies from 1.
        apart = geometry.separation_arcmin(*there, ours["ra"][row], ours["dec"][row])
        found = {"id": np.where(apart * 60 <= max(match_arcsec, 60), row, -1)} | found
    best = max(found, key=lambda how: np.sum(found[how] >= 0))
    return found[best], best


def _read_labels(
    source: "Source", label: str | None, member: Sequence[str], columns: dict[str, str]
) -> tuple[str, Columns]:
    if member and label is None:
        raise UsageError("--member needs --label COLUMN.")
    as_places = {"name" if ours == "id" else ours: theirs for ours, theirs in columns.items()}
    try:
        reading, theirs, others = _read(source, "candidates", as_places, ("name", "ra", "dec"))
    except AstroclustError as without_positions:
        try:
            reading, theirs, others = _read(source, "attachments", columns, ("id",))
        except AstroclustError:
            raise without_positions from None
    if label is None:
        return reading, theirs | {"is_member": np.ones(len(next(iter(theirs.values()))))}
    by_name = {name.lower(): values for name, values in others.items()}
    if label.lower() not in by_name:
        raise UsageError(f"{reading} has no labels {label!r}; it has {', '.join(others)}.")
    text = _as_text(by_name[label.lower()])
    values = set(text[text != ""].tolist())
    wanted = set(_as_text(np.array(member)).tolist()) if member else _YES
    if not (wanted & values if member else values and values <= _YES | _NO):
        raise UsageError(
            f"{label} in {reading} holds {', '.join(sorted(values)[:10]) or 'nothing'}. "
            "Say which of these mean a member with --member VALUE."
        )
    theirs["is_member"] = np.isin(text, list(wanted))
    return reading, {name: column[text != ""] for name, column in theirs.items()}


def _as_text(values: np.ndarray) -> np.ndarray:
    """Labels in lower case, with 1.0 as 1, and empty where there is none."""
    text = np.strings.lower(np.strings.strip(np.ma.getdata(values).astype(str)))
    whole = np.strings.endswith(text, ".0")
    text = np.where(whole, np.strings.replace(text, ".0", ""), text)
    return np.where(np.ma.getmaskarray(values) | (text == "nan"), "", text)


def _read(
    source: "Source", kind: files.Kind, columns: Mapping[str, str], only: Sequence[str]
) -> tuple[str, Columns, Columns]:
    """The file's name, its ids or positions, and its other columns."""
    reading = files.read(source, kind, columns=columns, only=only, keep_others=True)
    batches = list(reading.batches())
    found = concatenate([batch.columns for batch in batches])
    others = {k: np.ma.concatenate([b.extra[k] for b in batches]) for k in batches[0].extra}
    return reading.name, {"id" if k == "name" else k: v for k, v in found.items()}, others
