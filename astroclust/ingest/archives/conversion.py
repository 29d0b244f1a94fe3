"""Reading the reply of a built-in archive by its producer's record, as `import` reads a file."""

from collections.abc import Mapping

import numpy as np

from astroclust.columns import Columns
from astroclust.ingest import files
from astroclust.ingest.archives.tables import Faults
from astroclust.ingest.extinction import DustCorrection
from astroclust.ingest.files.screens import SCREENS
from astroclust.ingest.producers import Producer
from astroclust.photometry import bands_in, filters_named
from astroclust.sky import dust


def _read(
    reply: Columns, kind: files.Kind, producer: Producer, chosen: Mapping[str, str]
) -> tuple[Columns, Faults]:
    columns, skipped = files.read_reply(reply, kind, producer, chosen)
    columns.pop("id", None)
    return columns, {SCREENS.get(why, why): rows for why, rows in skipped.items()}


def galaxies(
    producer: Producer, reply: Columns, *, raw: bool = False, **chosen: str
) -> tuple[Columns, Faults]:
    """Dereddened magnitudes and photo-z. `chosen` names columns as ``--column`` does.

    `raw` magnitudes are corrected by the reply's own extinction, or else by the dust map.
    """
    columns, faults = _read(reply, "galaxies", producer, chosen)
    filters = filters_named(str(producer.filters))
    columns = DustCorrection(deredden=raw, dust_map=dust.best_map()).applied(columns, filters)
    for band in bands_in(columns):
        # Every one of these surveys gives an error with whatever it has measured.
        columns[f"mag_{band}"][np.isnan(columns[f"mag_{band}_err"])] = np.nan
    # Legacy and DES fit all of a galaxy's light in every band.
    if "mag_total" not in producer.sources:
        columns["mag_total"] = columns[f"mag_{filters.total_band}"]
    if "flags_r" in reply:
        columns["flags"] = np.where(reply["flags_r"] == "", "0", reply["flags_r"]).astype(np.int64)
    return columns, faults


def photoz(producer: Producer, reply: Columns) -> tuple[Columns, Faults]:
    """Photometric redshifts, to be matched to galaxies by position."""
    return _read(reply, "galaxies", producer, {})


def spectra(producer: Producer, class_column: str, reply: Columns) -> tuple[Columns, Faults]:
    """Redshifts, each with its `class`. Stars stay, since they unmask false galaxies."""
    columns, faults = _read(reply, "spectra", producer, {})
    is_star = faults.pop(SCREENS["type"])
    # A BOSS galaxy whose first fit was a quasar's has taken the redshift of another fit.
    is_quasar = (reply[class_column] == "QSO") & (columns["z_spec"] == reply["z"])
    columns["class"] = np.select([is_star, is_quasar], ["STAR", "QSO"], "GALAXY")
    return columns, faults
