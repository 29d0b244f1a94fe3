"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import astroclust
from astroclust import defaults
from astroclust.errors import UsageError

Db = Annotated[
    Path | None,
    Option("--db", help="The catalog.  [default: $ASTROCLUST_DB, else ./astroclust.db]"),
]
Run = Annotated[
    int | None, Option("--run", metavar="N", help="The run's number.  [default: the latest]")
]
Survey = Annotated[
    str | None,
    Option("--survey", metavar="NAME", help="Which survey.  [default: the only one stored]"),
]
Json = Annotated[bool, Option("--json", help="Print JSON, with every column.")]
Method = Annotated[
    str, Option("--method", metavar="NAME", help="`astroclust methods` lists the choices.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter of the method. Repeatable."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="OURS=THEIRS", help="Which column of the file is which. Repeatable."
    ),
]
PriorPurity = Annotated[
    float | None,
    Option(
        metavar="P",
        help="The share of the list that you expect to be real. A short list needs it for p_real.",
    ),
]
Seed = Annotated[int, Option("--seed", help="Seeds everything random.")]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Cores to use.  [default: all]")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to send the tile jobs to."),
]
H0 = Annotated[
    float | None,
    Option("--h0", help=f"The Hubble constant, in km/s/Mpc.  [default: {defaults.H0}]"),
]
OmegaM = Annotated[
    float | None,
    Option(
        "--omega-m", help=f"The matter density of a flat universe.  [default: {defaults.OMEGA_M}]"
    ),
]
CosmologyName = Annotated[
    str | None,
    Option(
        "--cosmology",
        metavar="NAME",
        help="A published cosmology, such as Planck18 or WMAP9, in place of --h0 and --omega-m.",
    ),
]


def run_options(
    *,
    method: Method = defaults.CLUSTER_METHOD,
    settings: Settings = None,
    survey: Survey = None,
    h0: H0 = None,
    omega_m: OmegaM = None,
    cosmology_name: CosmologyName = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    db: Db = None,
) -> dict[str, Any]:
    """The options of every kind of run, as the keywords of `RunOptions`."""
    return {
        "method": method,
        "parameters": pairs(settings, "--set"),
        "survey": survey,
        "cosmology": cosmology(cosmology_name, h0, omega_m),
        "seed": seed,
        "workers": workers,
        "scheduler": scheduler,
        "db": db,
    }


def cosmology(name: str | None, h0: float | None, omega_m: float | None) -> "astroclust.Cosmology":
    """The cosmology that --cosmology, --h0 and --omega-m ask for."""
    if name is None:
        return astroclust.Cosmology(
            defaults.H0 if h0 is None else h0, defaults.OMEGA_M if omega_m is None else omega_m
        )
    if h0 is not None or omega_m is not None:
        raise UsageError("--cosmology sets H0 and Omega_m, so leave out --h0 and --omega-m.")
    return astroclust.Cosmology.named(name)


def pairs(items: list[str] | None, option: str) -> dict[str, str]:
    """Repeated NAME=VALUE options as a dict."""
    for item in items or ():
        if "=" not in item:
            raise UsageError(f"{option} takes NAME=VALUE, not {item!r}.")
    return {k.strip(): v.strip() for k, v in (item.split("=", 1) for item in items or ())}
