"""Storing and reading the candidate list."""

from collections.abc import Mapping

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import imports
from astroclust.catalog.rows import insert_columns, to_columns

#: A name that comes again within this is the same candidate. The view `results` has it too.
SAME_NAME_ARCSEC = 3.0
#: A position this near to a candidate is that candidate, whatever its name.
SAME_PLACE_ARCSEC = 0.5
VALUES = ("z_known", "position_err_arcsec", "flux", "flux_err")
#: The columns that describe each value, and mean nothing beside another one.
_DETAILS = {
    "m500_known_msun": ("m500_known_msun_err",),
    "z_known": ("z_known_kind",),
    "flux": ("flux_err", "flux_min_kev", "flux_max_kev"),
    "luminosity": ("luminosity_err", "luminosity_min_kev", "luminosity_max_kev"),
}


def read_candidates(db: Database) -> dict[str, np.ndarray]:
    cursor = db.execute(f"SELECT name, ra, dec, {', '.join(VALUES)} FROM candidates ORDER BY id")
    return to_columns(cursor, text=["name"])


def store_candidates(db: Database, import_id: int, columns: Mapping[str, np.ndarray]) -> int:
    """Add candidates, or fill in those of the same name. Gives the rows changed."""
    merged = {name: f"coalesce(excluded.{name}, {name})" for name in VALUES}
    new_flux = "coalesce(excluded.flux, flux) IS NOT flux"
    merged["flux_import_id"] = f"iif({new_flux}, excluded.import_id, flux_import_id)"
    # What describes a value goes with it, unless the value stays and nothing new is said of it.
    for value, details in _DETAILS.items():
        merged.setdefault(value, f"coalesce(excluded.{value}, {value})")
        for name in details:
            merged[name] = (
                f"iif({merged[value]} IS NOT {value}, excluded.{name}, "
                f"coalesce(excluded.{name}, {name}))"
            )
    merged["extra"] = "json_patch(extra, excluded.extra)"
    assignments = ", ".join(f"{name} = {value}" for name, value in merged.items())
    differs = " OR ".join(f"{value} IS NOT {name}" for name, value in merged.items())
    with imports.keeping_replaced(db, "candidates", import_id):
        return insert_columns(
            db,
            "candidates",
            {**columns, "import_id": import_id},
            f"ON CONFLICT (name) DO UPDATE SET {assignments} WHERE {differs}",
        )
