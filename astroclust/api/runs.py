"""Listing, comparing and deleting runs."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.catalog import queries
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.runs import Run, all_runs, find_run, read_members, read_rows, remove_run
from astroclust.catalog.staleness import later_inputs
from astroclust.columns import Columns
from astroclust.engine.reviewed.matching import same_candidate, same_detection
from astroclust.science.redshifts import differ
from astroclust.science.repeats import MATCH_ARCSEC
from astroclust.sky import geometry

if TYPE_CHECKING:
    from astropy.table import Table

_COMPARED = (
    *("status", "z_phot", "z_spec", "richness", "n_members", "p_false", "sigma_v"),
    "m200_msun",
)
_READ = ["number", "candidate", "ra", "dec", "center_ra", "center_dec", *_COMPARED]
_SETTINGS = (
    *("command", "method", "parameters", "survey", "survey_revision", "model_id", "seed", "h0"),
    *("omega_m", "cosmology_name", "rule", "max_p_false", "versions", "inputs"),
)
# What counts as a notable change.
#: In units of 1 + z.
_Z_PHOT_STEP = 0.01
#: In units of 1 + z.
_Z_SPEC_STEP = 0.001
#: As a fraction of the first run's richness, dispersion or mass.
_SHARE_STEP = 0.2
#: The members of both runs, as a fraction of the members of either.
_LEAST_OVERLAP = 0.8


def runs(*, db: CatalogPath = None) -> "Table":
    """List the runs of a catalog.

    Returns
    -------
    astropy.table.Table
        One row for each run, with its settings and its numbers of results, confirmed candidates
        and random positions. `stale` is 1 if what it rests on has changed since.
    """
    with open_catalog(db) as catalog:
        table = queries.list_runs(catalog)
        table["stale"] = [int(bool(later_inputs(catalog, run))) for run in all_runs(catalog)]
    del table["fingerprint"]
    return table


def delete_run(run: int, *, db: CatalogPath = None) -> None:
    """Delete a run with its results, members and randoms. Decisions made in review are kept.

    Parameters
    ----------
    run : int
        The run's number.
    """
    with open_catalog(db) as catalog, writing(catalog):
        remove_run(catalog, find_run(catalog, run).id)


def diff_runs(a: int, b: int, *, db: CatalogPath = None) -> "Table":
    """Put two runs' computed values side by side. Review is left out, as it would hide changes.

    Parameters
    ----------
    a, b : int
        The runs' numbers.

    Returns
    -------
    astropy.table.Table
        One row for each candidate of either run. `changes` names what differs notably, and is
        empty where nothing does. `meta["settings"]` has the pairs of settings that differ.
    """
    from astropy.table import MaskedColumn, Table

    with open_catalog(db) as catalog:
        both = run_a, run_b = find_run(catalog, a), find_run(catalog, b)
        found = [read_rows(catalog, "detections", run.id, _READ) for run in both]
        members = [read_members(catalog, run.id) for run in both]
    rows_a, rows_b = _paired(*found, by_position=any(run.kind.is_blind for run in both))
    old, new = map(_taken, found, (rows_a, rows_b))
    shift = geometry.separation_arcmin(
        old["center_ra"], old["center_dec"], new["center_ra"], new["center_dec"]
    )
    overlap = _overlap(members, [old["number"], new["number"]])
    if run_a.survey != run_b.survey:
        overlap[:] = np.nan

    table = Table(meta={"runs": [run_a.id, run_b.id], "settings": _settings(*both)})
    table["candidate"] = np.where(rows_a >= 0, old["candidate"], new["candidate"]).astype(str)
    changes = _changes(old, new, shift, overlap)
    changes[rows_a < 0] = f"only in run {run_b.id}"
    changes[rows_b < 0] = f"only in run {run_a.id}"
    table["changes"] = changes.astype(str)
    for name in _COMPARED:
        for side, values in (("a", old[name]), ("b", new[name])):
            if name == "status":
                column = MaskedColumn(values.astype(str), mask=values == "")
            else:
                column = np.ma.masked_invalid(values)
            table[f"{name}_{side}"] = column
    table["center_shift_arcmin"] = np.ma.masked_invalid(shift)
    table["member_overlap"] = np.ma.masked_invalid(overlap)
    return table


def _paired(old: Columns, new: Columns, *, by_position: bool) -> list[np.ndarray]:
    """Each pair's row in either run, or -1."""
    if by_position:
        places = [[run[k] for k in ("ra", "dec", "z_phot")] for run in (old, new)]
        partner, back = same_detection(*places), same_detection(*places[::-1])
    else:
        partner, back = same_candidate(old, new), same_candidate(new, old)
    partner[np.append(back, -1)[partner] != np.arange(len(partner))] = -1
    added = np.setdiff1d(np.arange(len(new["ra"])), partner)
    return [np.append(np.arange(len(partner)), np.full(len(added), -1)), np.append(partner, added)]


def _taken(columns: Columns, rows: np.ndarray) -> Columns:
    return {
        name: np.append(values, [""] if values.dtype == object else [np.nan])[rows]
        for name, values in columns.items()
    }


def _overlap(members: list[Columns], numbers: list[np.ndarray]) -> np.ndarray:
    """For each pair, the members of both over the members of either."""
    galaxy = np.concatenate([run["galaxy"] for run in members]).astype(str)
    ids, code = np.unique(galaxy, return_inverse=True)
    pair = np.concatenate(
        [
            np.argsort(number)[np.searchsorted(np.sort(number), run["number"])]
            for run, number in zip(members, numbers, strict=True)
        ]
    )
    keys, count = np.unique(pair * len(ids) + code, return_counts=True)
    either, both = (
        np.bincount(keys // max(len(ids), 1), weights, len(numbers[0]))
        for weights in (None, count > 1)
    )
    comparable = (either > 0) & np.isfinite(numbers[0] + numbers[1])
    return np.asarray(both / np.where(comparable, either, np.nan))


def _changes(old: Columns, new: Columns, shift: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    def appears(name: str) -> np.ndarray:
        return np.asarray(np.isnan(old[name]) != np.isnan(new[name]))

    def moves(name: str) -> np.ndarray:
        return np.asarray(appears(name) | (abs(new[name] - old[name]) > _SHARE_STEP * old[name]))

    # A verdict that one run has still to give is no difference between the runs.
    statuses = np.array([old["status"], new["status"]])
    awaited = (statuses == "unjudged").any(axis=0) & (statuses != "no_data").all(axis=0)
    changed = {
        "status": (old["status"] != new["status"]) & ~awaited,
        "z_phot": appears("z_phot") | differ(new["z_phot"], old["z_phot"], _Z_PHOT_STEP),
        "z_spec": appears("z_spec") | differ(new["z_spec"], old["z_spec"], _Z_SPEC_STEP),
        "richness": moves("richness"),
        "sigma_v": moves("sigma_v"),
        "m200_msun": moves("m200_msun"),
        "centre": appears("center_ra") | (shift * 60 > MATCH_ARCSEC),
        "members": overlap < _LEAST_OVERLAP,
    }
    text = np.full(len(shift), "", object)
    for name, rows in changed.items():
        text[rows & (text != "")] += ", "
        text[rows] += name
    return text


def _settings(*records: Run) -> dict[str, list[Any]]:
    flat: list[dict[str, Any]] = []
    for record in map(asdict, records):
        record["inputs"] = [f"{row['source']} {row['sha256'][:8]}" for row in record["inputs"]]
        record["survey_revision"] = record["survey_revision"][:8]
        settings: dict[str, Any] = {}
        for name in _SETTINGS:
            if isinstance(record[name], dict):
                settings |= {f"{name}.{key}": value for key, value in record[name].items()}
            else:
                settings[name] = record[name]
        flat.append(settings)
    pairs = {name: [settings.get(name) for settings in flat] for name in flat[0] | flat[1]}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
