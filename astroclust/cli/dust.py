from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli._output import progress_bars, say


def command(
    at: Annotated[
        tuple[float, float] | None,
        Option(metavar="RA DEC", help="Print E(B-V) at this position, in degrees."),
    ] = None,
    download: Annotated[
        bool, Option("--download", help="Get the full map (130 MB), once, for all catalogs.")
    ] = False,
) -> None:
    """Show which dust map --deredden uses, read it, or download the full one."""
    from astroclust.sky import dust

    if download:
        with progress_bars() as progress:
            astroclust.download_dust_map(progress=progress)
    if at is not None:
        print(f"E(B-V) = {astroclust.reddening(*at)[0]:.4f}")
    if dust.best_map() == "full":
        say(f"The full dust map is in use, from {dust.full_map_folder()}.")
    else:
        say("The coarse dust map is in use. `astroclust dust --download` gets the full one.")
