"""Which standing decisions apply to each result of a run, and what they come to there.

A run is refreshed inside the transaction that changed its decisions or the known catalogs.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import detections
from astroclust.catalog.decisions import (
    PLACE,
    SAME_DETECTION_ARCMIN,
    Decision,
    measured_at,
    replace_review,
    standing,
)
from astroclust.catalog.detections import Row
from astroclust.catalog.physics import write_known_redshifts
from astroclust.catalog.runs import Run, all_runs
from astroclust.engine.reviewed.matching import match_run, same_candidate, same_detection
from astroclust.engine.reviewed.votes import tally
from astroclust.engine.velocities.members import weigh_spectra
from astroclust.ingest.spectra import read_spectra
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.repeats import distinct_spectra
from astroclust.sky import geometry, pixels

#: How far from a candidate spectra are read, to measure a chosen peak.
_SPECTRA_WITHIN_ARCMIN = 20.0
#: The columns of `reviews` that are measured again at a moved centre or a set redshift.
OF_MEMBERS = ("richness", "richness_err", "masked_fraction", "n_members")
OF_SPECTRA = (
    *("n_spec", "z_spec", "z_spec_err", "sigma_v", "sigma_v_err", "z_spec_rival", "n_spec_rival"),
)


def refresh_run(db: Database, run: Run, numbers: Collection[int] | None = None) -> None:
    """Apply the standing decisions and the known catalogs to these results, by default all."""
    if numbers is None:
        write_known_redshifts(db, run)
    decided = decisions_by_number(db, run, numbers)
    for number in decided if numbers is None else numbers:
        review = resolve(db, run, number, decided[number]) if number in decided else None
        replace_review(db, run.id, number, review)
    detections.write_centrals(db, run.id, numbers)
    # Matches come last, because they use the redshift and centre chosen in review.
    match_run(db, run, numbers)


def refresh_all_runs(db: Database) -> None:
    for run in all_runs(db):
        refresh_run(db, run)


def numbers_decided_on(db: Database, run: Run, decisions: Sequence[Decision]) -> list[int | None]:
    """For each decision, the result of `run` that it applies to, if any.

    A search finds its detections afresh, so there they go by position and redshift.
    """
    if not decisions:
        return []
    seen = {key: np.array([d[key] for d in decisions], float) for key in ("ra", "dec")}
    found = detections.places(db, run.id, seen["dec"], SAME_DETECTION_ARCMIN / 60)
    if run.kind.is_blind:
        z = np.array([decision["seen_z_phot"] for decision in decisions], float)
        index = same_detection((*seen.values(), z), (found["ra"], found["dec"], found["z_phot"]))
    else:
        seen["candidate"] = np.array([decision["candidate"] for decision in decisions], object)
        index = same_candidate(seen, found)
    return [int(found["number"][i]) if i >= 0 else None for i in index]


def decisions_by_number(
    db: Database, run: Run, numbers: Collection[int] | None = None, *, undone: bool = False
) -> dict[int, list[Decision]]:
    """The standing decisions on each of these results, by default all, oldest first.

    `undone` adds those that were undone.
    """
    near_dec = None
    if numbers is not None and len(numbers) == 1:
        near_dec = detections.computed(db, run.id, *numbers)["dec"]
    decisions, grouped = standing(db, run.command, near_dec, undone=undone), defaultdict(list)
    for number, decision in zip(numbers_decided_on(db, run, decisions), decisions, strict=True):
        if number is not None and (numbers is None or number in numbers):
            grouped[number].append(decision)
    return dict(grouped)


def resolve(db: Database, run: Run, number: int, decisions: list[Decision]) -> Row:
    """The row of the table `reviews` that a result's decisions, oldest first, come to."""
    found, decided = detections.computed(db, run.id, number), _merged(decisions)
    votes = tally(decisions)
    kept = ("note", "reviewer", "created_at", "z", "z_err", "center_ra", "center_dec")
    review = {key: decided[key] for key in kept} | votes.columns()
    changes = []
    if votes.deciding:
        changes.append(f"{review['verdict']}ed")
    elif votes.votes:
        changes.append("disputed" if review["n_accept"] and review["n_reject"] else "unsure")
    shown = found
    if (peak_z := decided["peak_z"]) is not None:
        peaks = detections.peaks_of(db, found)
        near = [peak for peak in peaks if not differ(peak["z_phot"], peak_z)]
        if near:
            peak = min(near, key=lambda peak: abs(peak["z_phot"] - peak_z))
            changes.append(f"peak {peak['peak']}")
            if peak["peak"] > 1:
                review |= _measure_peak(db, run, found, peak)
                shown = (
                    found
                    | peak
                    | {"z_richness": None}
                    | {key: review.get(key) for key in OF_SPECTRA}
                )
        elif review["z"] is None:
            # The redshift that was chosen stands, although this run has no peak there.
            review |= {"z": peak_z, "z_err": decided["peak_z_err"]}
    if review["center_ra"] is not None:
        changes.append("centre moved")
        shown = shown | {key: review[key] for key in ("center_ra", "center_dec")}
    if review["z"] is not None:
        changes.append("redshift set")
    moved = review["center_ra"] is not None or review["z"] is not None
    # A nearby cluster's members come from one fit to all velocities, which finds its own centre.
    if moved and not run.kind.uses_velocities and found["status"] != "no_data":
        review |= _measured_again(db, shown, review["z"])
        shown = shown | {"z_spec": review["z_spec"]}
    z_phot, z_spec, center_ra, center_dec = _floats(
        shown, "z_phot", "z_spec", "center_ra", "center_dec"
    )
    z_found = z_phot if np.isnan(z_spec) else z_spec
    warning: str | None = None
    if found["status"] == "no_data":
        warning = f"{run.survey} has no data here"
    elif review["z"] is not None:
        warning = _redshift_warning(review["z"], z_phot, z_spec)
    elif votes.deciding and decided["peak_z"] is None:
        warning = _verdict_warning(votes.deciding, z_found)
    offset = float(geometry.separation_arcmin(center_ra, center_dec, found["ra"], found["dec"]))
    scale = float(run.cosmology.kpc_per_arcmin(z_found if review["z"] is None else review["z"]))
    return review | {
        "changes": ", ".join(changes) or "noted",
        "warning": warning,
        "center_offset_arcmin": offset,
        # A nearby cluster's redshift is no measure of its distance.
        "center_offset_kpc": None if run.kind.uses_velocities else offset * scale,
    }


def _measured_again(db: Database, shown: Row, z: float | None) -> Row:
    """Where members are to be counted, and what has been measured there so far."""
    ra, dec = ("ra", "dec") if shown["center_ra"] is None else ("center_ra", "center_dec")
    z_counted = z or shown["z_richness"] or shown["z_phot"]
    place = dict(zip(PLACE, (shown[ra], shown[dec], z_counted), strict=True))
    # Until then, the spectra of the same cluster still hold, and those of another do not.
    same = z is None or not differ(_floats(shown, "z_spec")[0], z, MAX_DZ_SPECTRA)
    so_far = dict.fromkeys(OF_MEMBERS) | {key: shown[key] if same else None for key in OF_SPECTRA}
    return place | so_far | measured_at(db, shown["run_id"], shown["number"], place)


def _merged(decisions: list[Decision]) -> Decision:
    """The corrections as one. The later holds, and a peak brings its own redshift and centre."""
    merged = dict(decisions[0])
    for decision in decisions[1:]:
        for group in (
            ("peak_z", "peak_z_err", "z", "z_err", "center_ra", "center_dec"),
            ("z", "z_err"),
            ("center_ra", "center_dec"),
            ("reviewer", "created_at"),
        ):
            if decision[group[0]] is not None:
                merged |= {key: decision[key] for key in group}
    return merged | {"note": "; ".join(d["note"] for d in decisions if d["note"]) or None}


def _redshift_warning(z: float, z_phot: float, z_spec: float) -> str | None:
    """What was measured at another redshift than the one set in review."""
    if differ(z_phot, z):
        return f"z_phot and p_false are those at z = {z_phot:.3f}, not {z:.3f}"
    if differ(z_spec, z, MAX_DZ_SPECTRA):
        return f"n_spec and sigma_v are those at z = {z_spec:.3f}, not {z:.3f}"
    return None


def _verdict_warning(vote: Decision, z_found: float) -> str | None:
    """Says so if the verdict was given on a cluster at another redshift than this run's."""
    verdict, z_seen = vote["verdict"], vote["seen_z_best"]
    if z_seen is None:
        return None
    if np.isnan(z_found):
        return f"{verdict}ed at z = {z_seen:.3f}, but this run finds no redshift"
    if differ(z_found, z_seen):
        return f"{verdict}ed at z = {z_seen:.3f}, but this run finds {z_found:.3f}"
    return None


def _floats(row: Row, *names: str) -> np.ndarray:
    """These values of a row, with NaN for NULL."""
    return np.array([row[name] for name in names], float)


def _measure_peak(db: Database, run: Run, found: Row, peak: Row) -> Row:
    """The members' count and the spectroscopy, which a run measures for the first peak only."""
    listed = detections.members_of(db, found, run.survey)
    of_peak = listed["peak"] == peak["peak"]
    observed = np.isfinite(listed["z_spec"])
    ra, dec = np.array([found["ra"]]), np.array([found["dec"]])
    imported = read_spectra(db, pixels.ranges_near(ra, dec, _SPECTRA_WITHIN_ARCMIN))
    # Redshifts that came with the galaxies are not among the imported spectra.
    spectra = distinct_spectra(
        {k: np.append(imported[k], listed[k][observed]) for k in imported.keys() & listed.keys()}
    )
    z_phot, z_phot_err, center_ra, center_dec = _floats(
        peak, "z_phot", "z_phot_err", "center_ra", "center_dec"
    )
    measured = weigh_spectra(
        {name: values[of_peak & observed] for name, values in listed.items()},
        spectra,
        (found["ra"], found["dec"]) if np.isnan(center_ra) else (center_ra, center_dec),
        z_phot=z_phot,
        z_phot_err=z_phot_err,
        cosmology=run.cosmology,
        richness=peak["richness"] or 0,
    )
    n_members = int(np.sum(of_peak & (listed["is_member"] > 0)))
    return {"peak": peak["peak"], "n_members": n_members, **measured}
