"""The cluster and velocity catalogs on VizieR, one record each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from astroclust.errors import UsageError
from astroclust.ingest.files.position_errors import RADIAL, RADIUS_95

_CGS = "erg/(s cm2)"


@dataclass(frozen=True)
class Value:
    """Where a catalog keeps one of our columns."""

    #: The names that it may go by.
    names: tuple[str, ...]
    required: bool = False
    #: Our unit, and the catalog's where the reply does not state it (None: leave the value out).
    unit: str | None = None
    usual_unit: str | None = None
    factor: float = 1.0
    signed: bool = False
    #: Stands in where the catalog gives no value.
    otherwise: float = np.nan


@dataclass(frozen=True, kw_only=True)
class Catalog:
    name: str
    citation: str
    #: VizieR ids. The next is tried if one is unknown or has other columns.
    ids: tuple[str, ...]
    name_columns: tuple[str, ...]
    #: Goes before a name that lacks its acronym.
    prefix: str
    values: Mapping[str, Value] = field(default_factory=dict)
    #: Only rows in which this column is above zero.
    positive: str | None = None
    kind: str = "candidates"


_XMM = {
    # ePos is the two axes' errors added in quadrature.
    "position_err_arcsec": Value(("ePos",), unit="arcsec", usual_unit="arcsec", factor=1 / RADIAL),
    "flux": Value(("Flux8",), unit=_CGS, usual_unit=_CGS),
    "flux_err": Value(("e_Flux8",), unit=_CGS, usual_unit=_CGS),
}
_REDSHIFT = {"z_known": Value(("z", "redshift"), required=True)}
_VELOCITY = {"cz": Value(("cz",), required=True, signed=True), "cz_err": Value(("e_cz",))}

CATALOGS = {
    catalog.name: catalog
    for catalog in (
        Catalog(
            name="takey2016",
            citation="Takey et al. 2016, A&A 594, A32",
            ids=("J/A+A/594/A32",),
            name_columns=("IAUName", "3XMM", "Name", "DetID"),
            prefix="3XMM",
            values={"z_known": Value(("z", "zsp", "zspec", "redshift"))},
        ),
        Catalog(
            name="3xmm",
            citation="3XMM-DR5, XMM-Newton Survey Science Centre",
            ids=("IX/46/xmm3r5s", "IX/46"),
            name_columns=("3XMM", "IAUName", "Name", "Source"),
            prefix="3XMM",
            values=_XMM,
            positive="ext",
        ),
        Catalog(
            name="4xmm",
            citation="4XMM-DR13, Webb et al. 2020, A&A 641, A136",
            ids=("IX/69/xmm4d13s",),
            name_columns=("4XMM", "Source"),
            prefix="4XMM",
            values=_XMM,
            positive="ext",
        ),
        Catalog(
            name="mcxc",
            citation="MCXC, Piffaretti et al. 2011, A&A 534, A109",
            ids=("J/A+A/534/A109/mcxc",),
            name_columns=("MCXC",),
            prefix="MCXC",
            values=_REDSHIFT,
        ),
        Catalog(
            name="erass1",
            citation="eRASS1, Bulbul et al. 2024, A&A 685, A106",
            ids=("J/A+A/685/A106/emain",),
            name_columns=("Name",),
            prefix="1eRASS",
            values={
                "z_known": Value(("zBest",), required=True),
                "flux": Value(("F500",), unit=_CGS),
            },
        ),
        Catalog(
            name="psz2",
            citation="PSZ2, Planck Collaboration 2016, A&A 594, A27",
            ids=("J/A+A/594/A27/psz2",),
            name_columns=("Name",),
            prefix="PSZ2",
            values=_REDSHIFT
            | {
                # The catalog gives the radius that holds 95% of the probability.
                "position_err_arcsec": Value(
                    ("e_pos", "ePos", "PosErr", "POS_ERR"),
                    unit="arcsec",
                    usual_unit="arcmin",
                    factor=1 / RADIUS_95,
                    otherwise=60.0,
                )
            },
        ),
        Catalog(
            name="act",
            citation="ACT DR5, Hilton et al. 2021, ApJS 253, 3",
            ids=("J/ApJS/253/3/clusters", "J/ApJS/253/3"),
            name_columns=("Name", "ACT-CL"),
            prefix="ACT-CL",
            values=_REDSHIFT,
        ),
        Catalog(
            name="2mrs",
            citation="2MRS, Huchra et al. 2012, ApJS 199, 26",
            ids=("J/ApJS/199/26/table3",),
            name_columns=("ID",),
            prefix="2MASX",
            values=_VELOCITY | {"mag_k": Value(("Kcmag",))},
            kind="velocities",
        ),
        Catalog(
            name="evcc",
            citation="EVCC, Kim et al. 2014, ApJS 215, 22",
            ids=("J/ApJS/215/22", "J/ApJS/215/22/table2"),
            name_columns=("EVCC",),
            prefix="EVCC",
            values=_VELOCITY | {"mag_r": Value(("rmag",))},
            kind="velocities",
        ),
    )
}
_ALIASES = {"takey": "takey2016", "erass": "erass1", "planck": "psz2", "actdr5": "act"}


def catalog_named(name: str) -> Catalog:
    key = re.sub(r"[ _-]", "", name.lower())
    if (key := _ALIASES.get(key, key)) not in CATALOGS:
        raise UsageError(f"There is no catalog {name!r}. VizieR's are {', '.join(CATALOGS)}.")
    return CATALOGS[key]
