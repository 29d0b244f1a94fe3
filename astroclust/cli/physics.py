from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say, show_results
from astroclust.cli._stale import say_if_stale
from astroclust.errors import UsageError


def command(
    band: Annotated[
        tuple[float, float] | None,
        Option(metavar="MIN MAX", help="State the observed band of the fluxes, in keV."),
    ] = None,
    source: Annotated[
        str | None, Option(metavar="FILE", help="The import whose fluxes have that band.")
    ] = None,
    run: options.Run = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Show X-ray luminosities, masses and radii."""
    from astroclust.api.physics import set_flux_band
    from astroclust.column_table import PHYSICAL
    from astroclust.science.physics import doubted, lacking_a_band, relations

    if band:
        count = set_flux_band(*band, source=source, db=db)
        say(f"{count:,} fluxes are at {band[0]:g}-{band[1]:g} keV.")
        if run is None and not astroclust.status(db=db)["runs"]:
            return
    elif source:
        raise UsageError("--source goes with --band.")
    table = astroclust.results(run, db=db)
    columns = ("candidate", "status", "z_best", *PHYSICAL, "r200_kpc", "m200_msun", "withheld")
    show_results(table, as_json=as_json, columns=columns)
    say_if_stale(run, db)
    for name, publication in relations(table).items():
        say(f"{name}: {PHYSICAL[name].description} ({publication}).")
    if count := int(doubted(table).sum()):
        say(f"{count:,} are unconfirmed or rejected, and get no values until accepted in `review`.")
    if n_withheld := int(table["withheld"].count()):
        say(f"{n_withheld:,} have values withheld. A conflict of redshifts is settled in `review`.")
    if count := lacking_a_band(table):
        say(f"{count:,} fluxes give no luminosity until you state their band with --band MIN MAX.")
    elif not n_withheld and not relations(table) and not any(table["m200_msun"].tolist()):
        say("A mass needs a flux, a velocity dispersion, or a richness on redMaPPer's scale.")
