"""Which standing decisions apply to each result of a run, and what they come to there."""

from collections import defaultdict

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import detections
from astroclust.catalog.decisions import Decision, standing
from astroclust.catalog.detections import Row
from astroclust.catalog.runs import Run, read_rows
from astroclust.ingest.spectra import read_spectra
from astroclust.reviews.matching import same_detection
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.repeats import distinct_spectra
from astroclust.science.spectral_evidence import weigh_spectra
from astroclust.sky import geometry, pixels

#: How far from a candidate spectra are read, to measure a chosen peak. Our choice.
_SPECTRA_WITHIN_ARCMIN = 20.0


def decisions_by_number(db: Database, run: Run) -> dict[int, list[Decision]]:
    """Each result's standing decisions, oldest first.

    They go by the candidate's name. A search names its detections afresh, so there they go by
    position and redshift.
    """
    decisions = standing(db, run.command)
    if not decisions:
        return {}
    if run.kind.is_blind:
        found = read_rows(db, "detections", run.id, ["number", "ra", "dec", "z_phot"])
        seen = (np.array([d[k] for d in decisions], float) for k in ("ra", "dec", "seen_z_phot"))
        index = same_detection(tuple(seen), (found["ra"], found["dec"], found["z_phot"]))
        numbers = [int(found["number"][i]) if i >= 0 else None for i in index]
    else:
        numbers = [
            detections.number_of(db, run.id, decision["candidate"]) for decision in decisions
        ]
    grouped = defaultdict(list)
    for number, decision in zip(numbers, decisions, strict=True):
        if number is not None:
            grouped[number].append(decision)
    return dict(grouped)


def resolve(db: Database, run: Run, number: int, decisions: list[Decision]) -> Row:
    """The row of the table `reviews` that a result's decisions, oldest first, come to."""
    found, decided = detections.computed(db, run.id, number), _merged(decisions)
    kept = ("verdict", "note", "reviewer", "created_at", "z", "z_err", "center_ra", "center_dec")
    review = {key: decided[key] for key in kept}
    changes = [f"{decided['verdict']}ed"] if decided["verdict"] else []
    shown = found
    if (peak_z := decided["peak_z"]) is not None:
        peaks = detections.peaks_of(db, found)
        near = [peak for peak in peaks if not differ(peak["z_phot"], peak_z)]
        if near:
            peak = min(near, key=lambda peak: abs(peak["z_phot"] - peak_z))
            changes.append(f"peak {peak['peak']}")
            if peak["peak"] > 1:
                review |= _measure_peak(db, run, found, peak)
                shown = found | peak | {"z_spec": review["z_spec"]}
        elif review["z"] is None:
            # The redshift that was chosen stands, although this run has no peak there.
            review |= {"z": peak_z, "z_err": decided["peak_z_err"]}
    if review["center_ra"] is not None:
        changes.append("centre moved")
        shown = shown | {key: review[key] for key in ("center_ra", "center_dec")}
    if review["z"] is not None:
        changes.append("redshift set")
    z_phot, z_spec, center_ra, center_dec = _floats(
        shown, "z_phot", "z_spec", "center_ra", "center_dec"
    )
    z_found = z_phot if np.isnan(z_spec) else z_spec
    if review["z"] is not None:
        warning = _redshift_warning(review["z"], z_phot, z_spec)
    else:
        warning = _verdict_warning(decided, z_found)
    offset = float(geometry.separation_arcmin(center_ra, center_dec, found["ra"], found["dec"]))
    scale = float(run.cosmology.kpc_per_arcmin(z_found if review["z"] is None else review["z"]))
    return review | {
        "changes": ", ".join(changes) or "noted",
        "warning": warning,
        "center_offset_arcmin": offset,
        # A nearby cluster's redshift is no measure of its distance.
        "center_offset_kpc": None if run.kind.uses_velocities else offset * scale,
    }


def _merged(decisions: list[Decision]) -> Decision:
    """The decisions as one. The later overrules, and a peak brings its own redshift and centre."""
    merged = dict(decisions[0])
    for decision in decisions[1:]:
        for group in (
            ("verdict", "seen_z_best"),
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
        return f"members, richness and p_false are those at z = {z_phot:.3f}, not {z:.3f}"
    if differ(z_spec, z, MAX_DZ_SPECTRA):
        return f"n_spec and sigma_v are those at z = {z_spec:.3f}, not {z:.3f}"
    return None


def _verdict_warning(decided: Decision, z_found: float) -> str | None:
    """Says so if the verdict was given on a cluster at another redshift than this run's."""
    verdict, z_seen = decided["verdict"], decided["seen_z_best"]
    if not verdict or decided["peak_z"] is not None or z_seen is None:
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
        seed=run.seed,
    )
    n_members = int(np.sum(of_peak & (listed["is_member"] > 0)))
    return {"peak": peak["peak"], "n_members": n_members, **measured}
