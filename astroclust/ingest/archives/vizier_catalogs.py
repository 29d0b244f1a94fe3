"""The cluster and velocity catalogs on VizieR, one record each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from astroclust.catalog.candidates import VALUES
from astroclust.errors import UsageError
from astroclust.ingest.archives.services import LIST_PLUGINS, load_plugin, plugin_names
from astroclust.ingest.producers import PRODUCERS


@dataclass(frozen=True)
class VizierColumn:
    """Where a list on VizieR keeps one of our columns.

    Attributes
    ----------
    names
        The names that the column may go by. The first that a table has is read.
    required
        Whether a table without it is refused.
    unit, usual_unit
        Our unit, and the list's where the reply states none. With neither a stated nor a usual
        unit, the values are left out.
    factor
        Multiplies the values, as from a 95% radius to 1 sigma.
    signed
        Whether zero and negative numbers are values. Otherwise they mean unknown.
    otherwise
        Is assumed where the list gives no value.
    """

    names: tuple[str, ...]
    required: bool = False
    unit: str | None = None
    usual_unit: str | None = None
    factor: float = 1.0
    signed: bool = False
    otherwise: float = np.nan


@dataclass(frozen=True, kw_only=True)
class VizierList:
    """A list on VizieR that `fetch --catalog` and `crossmatch --catalog` can ask for.

    Attributes
    ----------
    name, citation
        The name to fetch it by, in lower case, and its reference.
    ids
        VizieR ids. The next is tried if one is unknown or has other columns.
    name_columns
        The names that the column of the clusters' names may go by.
    prefix
        The acronym that goes before a name which lacks one.
    values
        The sources of `z_known`, `position_err_arcsec` (1 sigma per axis), `flux` and `flux_err`
        (erg/s/cm2), as far as the list has them.
    producer, needs
        For a built-in list, the record that says what its columns mean, and the names of a
        column without which a table is refused. `values` then only fill what is still unknown.
    positive
        Only rows in which this column is above zero are kept.
    kind
        "candidates", or "velocities" for the built-in lists of galaxies.
    """

    name: str
    citation: str
    ids: tuple[str, ...]
    name_columns: tuple[str, ...]
    prefix: str = ""
    values: Mapping[str, VizierColumn] = field(default_factory=dict)
    producer: str | None = None
    needs: tuple[str, ...] = ()
    positive: str | None = None
    kind: str = "candidates"

    def __post_init__(self) -> None:
        if isinstance(self.ids, str) or not self.ids:
            raise ValueError("`ids` must be a tuple of one or more VizieR ids.")
        if self.kind == "candidates" and not set(self.values) <= set(VALUES):
            raise ValueError(f"`values` can hold {', '.join(VALUES)}.")

    @property
    def acronym(self) -> str:
        return self.prefix or (PRODUCERS[self.producer].prefix if self.producer else "")


CATALOGS = {
    catalog.name: catalog
    for catalog in (
        VizierList(
            name="takey2016",
            citation="Takey et al. 2016, A&A 594, A32",
            ids=("J/A+A/594/A32",),
            name_columns=("IAUName", "3XMM", "Name", "DetID"),
            prefix="3XMM",
            values={"z_known": VizierColumn(("z", "zsp", "zspec", "redshift"))},
        ),
        VizierList(
            name="3xmm",
            citation="3XMM-DR5, XMM-Newton Survey Science Centre",
            ids=("IX/46/xmm3r5s", "IX/46"),
            name_columns=("3XMM", "IAUName", "Name", "Source"),
            prefix="3XMM",
            producer="xmm",
            positive="ext",
        ),
        VizierList(
            name="4xmm",
            citation="4XMM-DR13, Webb et al. 2020, A&A 641, A136",
            ids=("IX/69/xmm4d13s",),
            name_columns=("4XMM", "Source"),
            prefix="4XMM",
            producer="xmm",
            positive="ext",
        ),
        VizierList(
            name="mcxc",
            citation="MCXC, Piffaretti et al. 2011, A&A 534, A109",
            ids=("J/A+A/534/A109/mcxc",),
            name_columns=("MCXC",),
            producer="mcxc",
            needs=("z",),
        ),
        VizierList(
            name="mcxc2",
            citation="MCXC-II, Sadibekova et al. 2024, A&A 688, A187",
            ids=("J/A+A/688/A187/mcxcii",),
            name_columns=("MCXC",),
            producer="mcxc",
            needs=("z",),
        ),
        VizierList(
            name="erass1",
            citation="eRASS1, Bulbul et al. 2024, A&A 685, A106",
            ids=("J/A+A/685/A106/emain",),
            name_columns=("Name",),
            producer="erosita",
            needs=("zBest",),
        ),
        VizierList(
            name="rassmcmf",
            citation="RASS-MCMF, Klein et al. 2023, MNRAS 526, 3757",
            ids=("J/MNRAS/526/3757/catalog",),
            name_columns=("Name",),
            producer="rass-mcmf",
            needs=("zph1",),
        ),
        VizierList(
            name="psz2",
            citation="PSZ2, Planck Collaboration 2016, A&A 594, A27",
            ids=("J/A+A/594/A27/psz2",),
            name_columns=("Name",),
            producer="planck",
            needs=("z", "redshift"),
            # Planck's positions are good only to about an arcminute.
            values={"position_err_arcsec": VizierColumn((), otherwise=60.0)},
        ),
        VizierList(
            name="act",
            citation="ACT DR5, Hilton et al. 2021, ApJS 253, 3",
            ids=("J/ApJS/253/3/clusters", "J/ApJS/253/3"),
            name_columns=("Name", "ACT-CL"),
            producer="act",
            needs=("z", "redshift"),
        ),
        VizierList(
            name="spt",
            citation="SPT-SZ, Bocquet et al. 2019, ApJ 878, 55",
            ids=("J/ApJ/878/55/table5",),
            name_columns=("SPT-CL",),
            producer="spt",
            needs=("z",),
        ),
        VizierList(
            name="redmapper",
            citation="redMaPPer DR8, Rykoff et al. 2016, ApJS 224, 1",
            ids=("J/ApJS/224/1/cat_dr8",),
            name_columns=("Name",),
            producer="redmapper",
            needs=("zlambda",),
        ),
        VizierList(
            name="wenhan2024",
            citation="Wen & Han 2024, ApJS 272, 39",
            ids=("J/ApJS/272/39/table2",),
            name_columns=("Name",),
            producer="wen-han",
            needs=("zCl",),
        ),
        VizierList(
            name="2mrs",
            citation="2MRS, Huchra et al. 2012, ApJS 199, 26",
            ids=("J/ApJS/199/26/table3",),
            name_columns=("ID",),
            prefix="2MASX",
            values={
                "cz": VizierColumn(("cz",), required=True, signed=True),
                "cz_err": VizierColumn(("e_cz",)),
                "mag_k": VizierColumn(("Kcmag",)),
            },
            kind="velocities",
        ),
        VizierList(
            name="evcc",
            citation="EVCC, Kim et al. 2014, ApJS 215, 22",
            ids=("J/ApJS/215/22", "J/ApJS/215/22/table2"),
            name_columns=("EVCC",),
            producer="evcc",
            needs=("cz",),
            values={"mag_r": VizierColumn(("rmag",))},
            kind="velocities",
        ),
    )
}
_ALIASES = {
    "takey": "takey2016",
    "erass": "erass1",
    "planck": "psz2",
    "actdr5": "act",
    "sptsz": "spt",
    "mcxcii": "mcxc2",
    "redmapperdr8": "redmapper",
    "wenhan": "wenhan2024",
}


def catalog_named(name: str) -> VizierList:
    """A built-in list, or one that an installed package adds."""
    key = re.sub(r"[ _-]", "", name.lower())
    if (key := _ALIASES.get(key, key)) in CATALOGS:
        return CATALOGS[key]
    if added := load_plugin(LIST_PLUGINS, name, VizierList):
        return added
    choices = ", ".join([*CATALOGS, *plugin_names(LIST_PLUGINS)])
    raise UsageError(f"There is no catalog {name!r}. VizieR's are {choices}.")
