from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say, say_if_stale, show_results
from astroclust.errors import UsageError

_FIRST = ("candidate", "status", "z_best")
_LAST = ("m500_known_msun", "r200_kpc", "m200_msun", "withheld")


def command(
    band: Annotated[
        tuple[float, float] | None,
        Option(metavar="MIN MAX", help="State the observed band of the fluxes, in keV."),
    ] = None,
    source: Annotated[
        str | None, Option(metavar="FILE", help="The import whose fluxes have that band.")
    ] = None,
    luminosity_band: Annotated[
        tuple[float, float] | None,
        Option(metavar="MIN MAX", help="State the rest-frame band of the luminosities, in keV."),
    ] = None,
    relation: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A scaling relation to use from now on: chiu2022 or mcxc for L_X, "
            "mcclintock2019 or simet2017 for richness. Repeatable.",
        ),
    ] = None,
    prefer_z_known: Annotated[
        bool | None,
        Option(
            "--prefer-z-known/--no-prefer-z-known",
            help="From now on, let z_known come before z_phot even where they disagree.",
        ),
    ] = None,
    run: options.Run = None,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Show X-ray luminosities, masses and radii; with no run, at the candidates' z_known."""
    from astroclust.api.physics import check_band
    from astroclust.column_table import PHYSICAL
    from astroclust.science.physics import doubted, lacking_a_band, relations

    if source and not band:
        raise UsageError("--source goes with --band.")
    for energies in filter(None, (band, luminosity_band)):
        check_band(*energies)
    is_given = (cosmology, h0, omega_m) != (None, None, None)
    universe = options.cosmology(cosmology, h0, omega_m) if is_given else None
    if relation or prefer_z_known is not None:
        astroclust.set_physics(relations=relation or (), prefer_z_known=prefer_z_known, db=db)
    if band:
        count = astroclust.set_flux_band(*band, source=source, db=db)
        say(f"{count:,} fluxes are at {band[0]:g}-{band[1]:g} keV.")
    if luminosity_band:
        count = astroclust.set_luminosity_band(*luminosity_band, db=db)
        say(f"{count:,} luminosities are at {luminosity_band[0]:g}-{luminosity_band[1]:g} keV.")
    table = astroclust.physics(run, cosmology=universe, db=db)
    columns = [*_FIRST, *PHYSICAL, *_LAST]
    show_results(table, as_json=as_json, columns=columns)
    runs = [table.meta["run"]] if "run" in table.meta else table.meta.get("runs", [])
    for each in runs:
        say_if_stale(each, db)
    if not runs:
        say("The catalog has no run, so each candidate is taken at its z_known.")
    for name in relations(table):
        say(f"{name}: {table[name].description}.")
    if count := int(doubted(table).sum()):
        say(f"{count:,} are unconfirmed or rejected, and get no values until accepted in `review`.")
    if n_withheld := int(table["withheld"].count()):
        say(f"{n_withheld:,} have values withheld. A conflict of redshifts is settled in `review`.")
    if count := lacking_a_band(table):
        say(f"{count:,} fluxes give no luminosity until you state their band with --band MIN MAX.")
    elif count := lacking_a_band(table, "luminosity"):
        say(f"{count:,} luminosities give no mass until you give --luminosity-band MIN MAX.")
    elif not n_withheld and not relations(table):
        say("A mass needs a redshift, and a flux, a luminosity, a dispersion or a richness.")
