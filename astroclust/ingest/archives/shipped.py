"""The Stripe 82 candidates that come with the package."""

from importlib.resources import files

import numpy as np
from astropy.table import Table

from astroclust.ingest.archives.regions import Region
from astroclust.ingest.archives.vizier import Answer

NAME = "mahmoud2016"
CITATION = "Mahmoud et al. 2016, doi:10.1016/j.ascom.2016.07.001, Tables 1 and 3"


def read_shipped(region: Region) -> Answer:
    """`z_known` is always spectroscopic. The paper's own photo-z is kept apart, in `extra`."""
    text = files(__package__).joinpath(f"{NAME}.csv").read_text("utf-8")
    table = Table.read(text, format="ascii.csv", comment="#")
    table = table[region.contains(table["ra"].data, table["dec"].data)]
    literature, own = (table[name].filled(np.nan).data for name in ("z_literature", "paper_z_spec"))
    columns = {
        "name": table["name"].data.astype(object),
        "ra": table["ra"].data,
        "dec": table["dec"].data,
        "z_known": np.where(np.isnan(literature), own, literature),
    }
    columns["z_known_kind"] = np.where(
        np.isnan(columns["z_known"]), np.array(None), "spectroscopic"
    )
    origin = np.where(np.isnan(literature), "one member's spectrum", "literature")
    kept = [name for name in table.colnames if name not in (*columns, "z_literature")]
    extra = {name: table[name].data for name in kept}
    extra["z_known_origin"] = np.ma.array(origin, mask=np.isnan(columns["z_known"]))
    return Answer(columns, extra, [])
