"""What the standing decisions come to in one run."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.decisions import Decision, standing
from astroclust.catalog.rows import insert_row, to_columns
from astroclust.catalog.spectra import read_spectra
from astroclust.reviews.matching import same_detection
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.repeats import distinct_spectra
from astroclust.science.spectral_evidence import weigh_spectra
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S

if TYPE_CHECKING:
    from astroclust.catalog.runs import Run

Row = dict[str, Any]
_SPECTRA_WITHIN_ARCMIN = 20.0


def decisions_by_number(db: Database, run: "Run") -> dict[int, list[Decision]]:
    """Each result's standing decisions, oldest first.

    They go by the candidate's name. A search names its detections afresh, so there they go by
    position and redshift.
    """
    decisions = standing(db, run.command)
    if not decisions:
        return {}
    if run.command == "search":
        query = "SELECT number, ra, dec, z_phot FROM detections WHERE run_id = ?"
        found = to_columns(db.execute(query, [run.id]))
        seen = (np.array([d[k] for d in decisions], float) for k in ("ra", "dec", "seen_z_phot"))
        index = same_detection(tuple(seen), (found["ra"], found["dec"], found["z_phot"]))
        numbers = [int(found["number"][i]) if i >= 0 else None for i in index]
    else:
        numbers = [number_of(db, run.id, decision["candidate"]) for decision in decisions]
    grouped = defaultdict(list)
    for number, decision in zip(numbers, decisions, strict=True):
        if number is not None:
            grouped[number].append(decision)
    return dict(grouped)


def number_of(db: Database, run_id: int, candidate: str) -> int | None:
    query = "SELECT number FROM detections WHERE run_id = ? AND candidate = ?"
    row = db.execute(query, [run_id, candidate]).fetchone()
    return None if row is None else int(row[0])


def computed(db: Database, run_id: int, number: int) -> Row:
    return dict(db.table("detections").get((run_id, number)))


def galaxy_position(db: Database, found: Row, galaxy: str) -> tuple[float, float] | None:
    """Where a galaxy is that any of a detection's peaks lists."""
    query = "SELECT ra, dec FROM members WHERE run_id = ? AND number = ? AND galaxy = ?"
    return db.execute(query, [found["run_id"], found["number"], galaxy]).fetchone()


def peaks_of(db: Database, found: Row) -> list[Row]:
    """A detection's redshift peaks. A method that gives none has the one redshift it found."""
    query = "SELECT * FROM peaks WHERE run_id = ? AND number = ? AND peak > 1 ORDER BY peak"
    peaks = [found | {"peak": 1}, *db.query(query, [found["run_id"], found["number"]])]
    return [peak for peak in peaks if peak["z_phot"] is not None]


def write_review(db: Database, run: "Run", number: int, decisions: list[Decision]) -> None:
    """Replace a result's review by what these decisions come to."""
    db.execute("DELETE FROM reviews WHERE run_id = ? AND number = ?", [run.id, number])
    if decisions:
        review = _resolve(db, run, computed(db, run.id, number), _merged(decisions))
        insert_row(db, "reviews", {"run_id": run.id, "number": number, **review})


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


def _resolve(db: Database, run: "Run", found: Row, decided: Decision) -> Row:
    kept = ("verdict", "note", "reviewer", "created_at", "z", "z_err", "center_ra", "center_dec")
    review = {key: decided[key] for key in kept}
    changes = [f"{decided['verdict']}ed"] if decided["verdict"] else []
    shown, warning = found, None
    if (peak_z := decided["peak_z"]) is not None:
        near = [peak for peak in peaks_of(db, found) if not differ(peak["z_phot"], peak_z)]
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
    z_phot, z_spec, seen, center_ra, center_dec = np.array(
        [
            *(shown["z_phot"], shown["z_spec"], decided["seen_z_best"]),
            *(shown["center_ra"], shown["center_dec"]),
        ],
        float,
    )
    z_found = z_phot if np.isnan(z_spec) else z_spec
    if (z := review["z"]) is not None:
        changes.append("redshift set")
        if differ(z_phot, z):
            warning = f"members, richness and p_false are those at z = {z_phot:.3f}, not {z:.3f}"
        elif differ(z_spec, z, MAX_DZ_SPECTRA):
            warning = f"n_spec and sigma_v are those at z = {z_spec:.3f}, not {z:.3f}"
    elif decided["verdict"] and peak_z is None and np.isfinite(seen):
        if np.isnan(z_found):
            warning = f"{changes[0]} at z = {seen:.3f}, but this run finds no redshift"
        elif differ(z_found, seen):
            warning = f"{changes[0]} at z = {seen:.3f}, but this run finds {z_found:.3f}"
    offset = float(geometry.separation_arcmin(center_ra, center_dec, found["ra"], found["dec"]))
    scale = float(run.cosmology.kpc_per_arcmin(z_found if z is None else z))
    return review | {
        "changes": ", ".join(changes) or "noted",
        "warning": warning,
        "center_offset_arcmin": offset,
        # A nearby cluster's redshift is no measure of its distance.
        "center_offset_kpc": None if run.command == "virgo" else offset * scale,
    }


def _measure_peak(db: Database, run: "Run", found: Row, peak: Row) -> Row:
    """The members' count and the spectroscopy, which a run measures for the first peak only."""
    query = (
        "SELECT m.ra, m.dec, m.z_spec, coalesce(g.z_spec_err, g.cz_err / ?) AS z_spec_err, "
        "probability, center_probability, peak, is_member FROM members AS m "
        "LEFT JOIN galaxies AS g ON g.id = m.galaxy AND g.survey = ? "
        "WHERE run_id = ? AND number = ?"
    )
    listed = to_columns(db.execute(query, [C_KM_S, run.survey, run.id, found["number"]]))
    of_peak = listed["peak"] == peak["peak"]
    observed = np.isfinite(listed["z_spec"])
    ra, dec = np.array([found["ra"]]), np.array([found["dec"]])
    imported = read_spectra(db, pixels.ranges_near(ra, dec, _SPECTRA_WITHIN_ARCMIN))
    # Redshifts that came with the galaxies are not among the imported spectra.
    spectra = distinct_spectra(
        {k: np.append(imported[k], listed[k][observed]) for k in imported.keys() & listed.keys()}
    )
    z_phot, z_phot_err, center_ra, center_dec = np.array(
        [peak[name] for name in ("z_phot", "z_phot_err", "center_ra", "center_dec")], float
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
