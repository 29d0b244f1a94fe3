"""Where a run on velocities starts: at Virgo, at a given place, or at a candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import find_run
from astroclust.catalog.velocities import read_starting_points
from astroclust.columns import Columns, take_rows
from astroclust.errors import UsageError
from astroclust.field import Positions
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.science.redshifts import MAX_DZ_SPECTRA, differ
from astroclust.science.spectroscopy import PHOTO_Z_TOLERANCE
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

# Spectra this near a candidate, in kpc, give or sharpen its redshift. Below the next redshift that
# radius is taken to grow no further on the sky.
_CORE_KPC = 1500.0
_NEAREST_Z = 0.02
# In units of 1 + z: the errors of a spectroscopic redshift from a list, and of a photometric one.
_LISTED_Z_ERR = 0.002
_PHOTO_Z_ERR = 0.02
# The share of photometric redshifts that are wholly wrong, among clusters poor and rich.
_WRONG_PHOTO_Z = 0.3
# A system is named as a rival if it has this share of the best one's odds.
_RIVAL_ODDS = 0.3
# A start this near Virgo, on the sky and in velocity, takes Virgo's distance.
_VIRGO_ARCMIN = 120.0
_VIRGO_KM_S = 600.0
#: Where a candidate's starting redshift may come from, the best first.
_ORIGINS = ("review", "z_spec", "z_known", "z_phot")


@dataclass(frozen=True)
class Start:
    """Where to look for a cluster."""

    name: str
    ra: float
    dec: float
    #: NaN for a candidate with no redshift.
    cz_km_s: float
    distance_mpc: float | None = None
    #: The run that a candidate was taken from, and its survey.
    run: int | None = None
    survey: str | None = None
    #: Where `cz_km_s` is from: "given", one of `_ORIGINS`, or "spectra" for their own peak.
    origin: str = "given"
    #: How wide a range `cz_km_s` was picked from, if it was not known beforehand.
    cz_range_km_s: float | None = None
    #: A candidate's listed RA and Dec, and their error in arcsec or else 0.
    listed: tuple[float, float, float] | None = None
    #: Why the redshift that the spectra gave it is in doubt.
    doubt: str | None = None

    @property
    def is_candidate(self) -> bool:
        return self.listed is not None

    @property
    def is_rough(self) -> bool:
        """Whether the velocity may be further off than a method would search."""
        return self.origin not in ("given", "z_spec") and self.distance_mpc is None


#: M87's position, the cluster's velocity in round figures, and the distance of Mei et al. 2007.
VIRGO = Start("Virgo", 187.7059, 12.3911, 1100.0, 16.5)


def choose_start(
    *,
    center: tuple[float, float] | None,
    cz_km_s: float | None,
    distance_mpc: float | None,
    name: str | None,
    candidate: str | None,
    run: int | None,
    db: CatalogPath,
) -> tuple[Start, list[Start]]:
    """The start of a `virgo` run and, for a candidate, those of the other candidates."""
    if cz_km_s is not None and not -2000 < cz_km_s < 3 * C_KM_S:
        raise UsageError("--cz takes a velocity in km/s.")
    if distance_mpc is not None and not 1 <= distance_mpc <= 1000:
        raise UsageError("--distance takes 1 to 1000 Mpc.")
    if candidate is not None and center is not None:
        raise UsageError("Give --candidate or --center, not both.")
    if candidate is None and run is not None:
        raise UsageError("--run tells where to find a candidate, so it needs --candidate NAME.")
    others: dict[str, Start] = {}
    if candidate is not None:
        others = {start.name: start for start in candidate_starts(run, db, including=candidate)}
        if candidate not in others:
            where = "The catalog" if run is None else f"Run {run}"
            raise UsageError(f"{where} has no candidate {candidate!r}.")
        start = others.pop(candidate)
        if cz_km_s is not None:
            start = replace(start, cz_km_s=cz_km_s, origin="given")
    elif center is None and cz_km_s is None:
        start = VIRGO
    else:
        start = _at_position(center, cz_km_s)
    start = replace(start, name=name or start.name, distance_mpc=distance_mpc or start.distance_mpc)
    if cz_km_s is not None and start.distance_mpc is None and cz_km_s < SLOWEST_HUBBLE_FLOW_KM_S:
        raise UsageError(
            f"A velocity of {start.cz_km_s:g} km/s gives no distance. Add --distance MPC; or, "
            "if that is a redshift, multiply it by 299792."
        )
    return start, list(others.values())


def _at_position(center: tuple[float, float] | None, cz_km_s: float | None) -> Start:
    if center is None or cz_km_s is None:
        raise UsageError("Another cluster needs both --center RA DEC and --cz KM_S.")
    ra, dec = center
    if not (abs(ra) <= 360 and abs(dec) <= 90):
        raise UsageError("--center takes RA and Dec in degrees.")
    ra = float(geometry.wrap_ra(ra))
    return Start(f"J{ra:06.2f}{dec:+06.2f}", ra, dec, cz_km_s, _known_distance(ra, dec, cz_km_s))


def _known_distance(ra: float, dec: float, cz_km_s: float) -> float | None:
    is_virgo = (
        abs(cz_km_s - VIRGO.cz_km_s) < _VIRGO_KM_S
        and geometry.separation_arcmin(ra, dec, VIRGO.ra, VIRGO.dec) < _VIRGO_ARCMIN
    )
    return VIRGO.distance_mpc if is_virgo else None


def candidate_starts(
    run: int | None, db: CatalogPath, *, including: str | None = None
) -> list[Start]:
    """A start for each result of `run`, or else for each candidate of the catalog.

    If the list lacks the name `including`, it is that of the latest run that has it.
    """
    with open_catalog(db) as catalog:
        run_id = None if run is None else find_run(catalog, run).id
        return list(map(_at_candidate, read_starting_points(catalog, run_id, including)))


def _at_candidate(row: Mapping[str, Any]) -> Start:
    known = {key: value for key, value in row.items() if value is not None}
    origin = next((key for key in _ORIGINS if known.get(key, 0) > 0), "spectra")
    cz_km_s = known.get(origin, np.nan) * C_KM_S
    ra, dec = known.get("center_ra", row["ra"]), known.get("center_dec", row["dec"])
    rival = known.get("z_spec_rival") if origin == "z_spec" else None
    return Start(
        row["name"],
        ra,
        dec,
        cz_km_s,
        _known_distance(ra, dec, cz_km_s),
        run=known.get("run_id"),
        survey=known.get("survey"),
        origin=origin,
        listed=(row["ra"], row["dec"], known.get("position_err_arcsec", 0.0)),
        doubt=rival and f"Other spectra there are at z = {rival:.3f}.",
    )


def core_arcmin(start: Start, cosmology: Cosmology) -> float:
    """How far out the spectra that `sharpened` weighs can lie."""
    z = np.fmax(start.cz_km_s / C_KM_S if start.origin != "z_phot" else np.nan, _NEAREST_Z)
    return float(_CORE_KPC / cosmology.kpc_per_arcmin(z))


def sharpened(start: Start, near: Columns, cosmology: Cosmology) -> Start:
    """A start from a rough redshift or none, moved to the likeliest system of spectra there."""
    from astroclust.science.sightlines import Sightlines, redshift_prior

    z, is_listed = start.cz_km_s / C_KM_S, start.origin in ("review", "z_known")
    spectra = {"ra": near["ra"], "dec": near["dec"], "z_spec": near["cz"] / C_KM_S}
    if is_listed:
        spectra = take_rows(spectra, np.abs(spectra["z_spec"] - z) < PHOTO_Z_TOLERANCE * (1 + z))
    if not len(spectra["ra"]):
        return start
    place = np.array([[start.ra, start.dec, start.listed[2] if start.listed else 0]]).T
    systems = Sightlines.of(spectra, Positions(*place), cosmology).systems()
    offset = (systems.z - z) / (1 + z)
    wrong = {"spectra": 1.0, "z_phot": _WRONG_PHOTO_Z}.get(start.origin, 0.0)
    prior = redshift_prior(offset, _PHOTO_Z_ERR, wrong)
    prior += is_listed * 3 * redshift_prior(offset, _LISTED_Z_ERR, 0.0)
    [odds], [z_found] = systems.odds(prior) * (systems.n >= 2), systems.z
    if not odds.any():
        return start
    best = odds.argmax()
    rivals = odds * differ(z_found, z_found[best], MAX_DZ_SPECTRA)
    doubt = None
    if rivals.max() > _RIVAL_ODDS * odds[best]:
        doubt = f"Another system, at z = {z_found[rivals.argmax()]:.3f}, is nearly as likely."
    elif differ(z_found[best], z):
        doubt = f"It is far from {start.origin}, which is {z:.3f}."
    searched = float(C_KM_S * (1 + z_found[best]) / prior[0, best])
    return replace(start, cz_km_s=z_found[best] * C_KM_S, cz_range_km_s=searched, doubt=doubt)
