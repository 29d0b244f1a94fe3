"""Reading what a run on velocities needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.candidates import SAME_NAME_ARCSEC
from astroclust.catalog.decisions import standing
from astroclust.catalog.rows import in_ranges, quoted, to_columns, to_json
from astroclust.run_kinds import DYNAMICS, RUN_KINDS
from astroclust.sky import geometry

#: Leaves out a result whose name now belongs to another candidate.
_NO_NAMESAKE = "(candidate_id IS NOT NULL OR candidate NOT IN (SELECT name FROM candidates))"


def read_with_redshifts(
    db: Database, survey: str, names: Sequence[str], ranges: np.ndarray | None, *, has_own: bool
) -> dict[str, np.ndarray]:
    """The galaxies that have `cz` or `z_spec`, in HEALPix index ranges (by default all).

    Unless the survey `has_own` redshifts, they are those whose spectra lie in the ranges, which
    saves looking at every galaxy.
    """
    if has_own:
        source, spans = in_ranges("galaxies", ranges)
        chosen = "survey = ? AND coalesce(cz, z_spec) IS NOT NULL"
    else:
        spectra, spans = in_ranges("spectra", ranges)
        source = "galaxies INDEXED BY galaxies_by_spectrum"
        chosen = (
            f"spectrum_id IN (SELECT spectra.id FROM {spectra}) AND survey = ? ORDER BY healpix, id"
        )
    names = list(dict.fromkeys([*names, "cz", "cz_err", "z_spec", "z_spec_err"]))
    listed = ", ".join(f"galaxies.{quoted(name)}" for name in names)
    sql = f"SELECT {listed} FROM {source} WHERE {chosen}"
    return to_columns(db.execute(sql, [spans, survey]), text=["id"])


def read_starting_points(
    db: Database, run_id: int | None, including: str | None = None
) -> list[dict[str, Any]]:
    """What is known of each result of a run, or else of each candidate, before its dynamics.

    A candidate takes its values from the latest run on photometry that has it. A redshift or centre
    that was set in review of a `dynamics` run overrules those. If no candidate has the name
    `including`, the list is that of the latest run on photometry that has it, such as a search.
    """
    on_photometry = to_json([k.command for k in RUN_KINDS.values() if not k.uses_velocities])
    latest = (
        "SELECT candidate, max(run_id) AS run_id FROM results JOIN runs ON runs.id = run_id "
        f"WHERE command IN (SELECT value FROM json_each(?)) AND {_NO_NAMESAKE} GROUP BY candidate"
    )
    listed = db.query(
        "SELECT name, ra, dec, z_known, position_err_arcsec FROM candidates ORDER BY id"
    )
    points = {row["name"]: row for row in listed}
    found_in = dict(db.execute(latest, [on_photometry]).fetchall())
    if run_id is None and including not in points:
        run_id = found_in.get(including)
    if run_id is not None:
        points = {row["name"]: row for row in _results(db, run_id)}
    else:
        for earlier in {found_in[name] for name in points if name in found_in}:
            for row in _results(db, earlier):
                if row["name"] in points and found_in[row["name"]] == earlier:
                    points[row["name"]] = row | points[row["name"]]
    for decision in standing(db, DYNAMICS.command):
        chosen = {"review": decision["z"]} | {k: decision[k] for k in ("center_ra", "center_dec")}
        point = points.get(decision["candidate"])
        places = (row[key] for row in (decision, point or decision) for key in ("ra", "dec"))
        if point and 60 * geometry.separation_arcmin(*places) <= SAME_NAME_ARCSEC:
            point.update({key: value for key, value in chosen.items() if value is not None})
    return list(points.values())


def _results(db: Database, run_id: int) -> Iterator[dict[str, Any]]:
    # A peak that was chosen in review speaks for its photometric redshift above z_known.
    return db.query(
        "SELECT candidate AS name, ra, dec, position_err_arcsec, center_ra, center_dec, z_spec, "
        "z_spec_rival, z_known, z_phot, run_id, survey, "
        "iif(z_best_origin = 'review' OR peak > 1, z_best, NULL) AS review "
        "FROM results JOIN runs ON runs.id = run_id WHERE run_id = ? ORDER BY number",
        [run_id],
    )


def read_phase_space(db: Database, run_id: int) -> dict[str, np.ndarray]:
    """The galaxies listed with each cluster that has a radius, and that cluster's values."""
    cursor = db.execute(
        "SELECT m.ra, m.dec, m.cz, m.is_member, number, center_ra, center_dec, "
        "d.cz AS cluster_cz, sigma_v, r200_kpc FROM members AS m "
        "JOIN (SELECT * FROM results WHERE run_id = ?1) AS d USING (number) "
        "WHERE m.run_id = ?1 AND r200_kpc > 0 AND status != 'rejected'",
        [run_id],
    )
    return to_columns(cursor)


def read_richness(db: Database, run_ids: Sequence[int]) -> dict[str, tuple[float, float, int]]:
    """Each candidate's richness, z_phot and run, from the latest of these runs that has them."""
    rows = db.execute(
        "SELECT candidate, richness, z_phot, run_id FROM results WHERE z_phot IS NOT NULL "
        f"AND run_id IN (SELECT value FROM json_each(?)) AND {_NO_NAMESAKE} ORDER BY run_id",
        [to_json(list(run_ids))],
    )
    return {name: (richness, z_phot, run_id) for name, richness, z_phot, run_id in rows}


def read_members(db: Database, run_id: int, candidate: str | None) -> dict[str, np.ndarray]:
    """Each galaxy of a run once, with whether it is a member of the candidate, or of any."""
    cursor = db.execute(
        "SELECT galaxy AS id, ra, dec, max(is_member) AS is_member FROM memberships "
        "WHERE run_id = ? AND candidate = coalesce(?, candidate) GROUP BY galaxy",
        [run_id, candidate],
    )
    return to_columns(cursor, text=["id"])
