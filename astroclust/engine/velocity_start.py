"""Where a run on velocities starts: at Virgo, at a given place, or at a candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.runs import find_run
from astroclust.catalog.velocities import find_candidate
from astroclust.errors import AstroclustError, UsageError
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S
from astroclust.science.spectroscopy import PHOTO_Z_TOLERANCE, likeliest_redshift
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

# Our own choice: spectra this near a candidate sharpen its photometric redshift.
_CORE_KPC = 1000.0
# Our own choice: a start this near Virgo, on the sky and in velocity, takes Virgo's distance.
_VIRGO_ARCMIN = 120.0
_VIRGO_KM_S = 600.0


@dataclass(frozen=True)
class Start:
    """Where to look for a cluster."""

    name: str
    ra: float
    dec: float
    cz_km_s: float
    distance_mpc: float | None = None
    #: The run that a candidate was taken from, and its survey.
    run: int | None = None
    survey: str | None = None
    #: Whether `cz_km_s` is only a photometric redshift.
    photometric: bool = False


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
) -> Start:
    if cz_km_s is not None and not -2000 < cz_km_s < 3 * C_KM_S:
        raise UsageError("--cz takes a velocity in km/s.")
    if distance_mpc is not None and not 1 <= distance_mpc <= 1000:
        raise UsageError("--distance takes 1 to 1000 Mpc.")
    if candidate is not None and center is not None:
        raise UsageError("Give --candidate or --center, not both.")
    if candidate is None and run is not None:
        raise UsageError("--run tells where to find a candidate, so it needs --candidate NAME.")
    if candidate is not None:
        start = _at_candidate(candidate, run, cz_km_s, db)
    elif center is None and cz_km_s is None:
        start = VIRGO
    else:
        start = _at_position(center, cz_km_s)
    start = replace(start, name=name or start.name, distance_mpc=distance_mpc or start.distance_mpc)
    if start.distance_mpc is None and start.cz_km_s < SLOWEST_HUBBLE_FLOW_KM_S:
        raise UsageError(
            f"A velocity of {start.cz_km_s:g} km/s gives no distance. Add --distance MPC; or, "
            "if that is a redshift, multiply it by 299792."
        )
    return start


def _at_position(center: tuple[float, float] | None, cz_km_s: float | None) -> Start:
    if center is None or cz_km_s is None:
        raise UsageError("Another cluster needs both --center RA DEC and --cz KM_S.")
    ra, dec = center
    if not (abs(ra) <= 360 and abs(dec) <= 90):
        raise UsageError("--center takes RA and Dec in degrees.")
    ra = float(geometry.wrap_ra(ra))
    is_virgo = (
        geometry.separation_arcmin(ra, dec, VIRGO.ra, VIRGO.dec) < _VIRGO_ARCMIN
        and abs(cz_km_s - VIRGO.cz_km_s) < _VIRGO_KM_S
    )
    distance_mpc = VIRGO.distance_mpc if is_virgo else None
    return Start(f"J{ra:06.2f}{dec:+06.2f}", ra, dec, cz_km_s, distance_mpc)


def _at_candidate(name: str, run: int | None, cz_km_s: float | None, db: CatalogPath) -> Start:
    with open_catalog(db) as catalog:
        row = find_candidate(catalog, name, None if run is None else find_run(catalog, run).id)
    if row is None:
        where = "The catalog" if run is None else f"Run {run}"
        raise UsageError(f"{where} has no candidate {name!r}.")
    known = {key: value for key, value in row.items() if value is not None}
    origin = next((key for key in ("z_spec", "z_known", "z_phot") if key in known), None)
    photometric = cz_km_s is None and origin != "z_spec"
    if cz_km_s is None:
        if origin is None:
            raise AstroclustError(f"{name} has no redshift to start from. Give one with --cz KM_S.")
        cz_km_s = known[origin] * C_KM_S
    return Start(
        name,
        known.get("center_ra", row["ra"]),
        known.get("center_dec", row["dec"]),
        cz_km_s,
        run=known.get("run_id"),
        survey=known.get("survey"),
        photometric=photometric,
    )


def sharpened(start: Start, galaxies: Mapping[str, np.ndarray], cosmology: Cosmology) -> Start:
    """A start from a rough redshift, moved to the velocity that most spectra near it share."""
    if not start.photometric:
        return start
    z_start, z = start.cz_km_s / C_KM_S, galaxies["cz"] / C_KM_S
    separation = geometry.separation_arcmin(galaxies["ra"], galaxies["dec"], start.ra, start.dec)
    offset = (z - z_start) / (1 + z_start) / PHOTO_Z_TOLERANCE
    near = (separation * cosmology.kpc_per_arcmin(z_start) < _CORE_KPC) & (np.abs(offset) < 1)
    if not near.any():
        return start
    z_best = likeliest_redshift(z[near], np.exp(-2 * offset[near] ** 2))
    return replace(start, cz_km_s=z_best * C_KM_S)
