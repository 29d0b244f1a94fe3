from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from astroclust.cli._options import Db, Json
from astroclust.cli._output import plain, say, show_json
from astroclust.errors import UsageError


def image(
    file: Annotated[Path, Argument(metavar="FILE", help="A FITS image with a WCS.")],
    kind: Annotated[
        str | None, Option(metavar="optical|xray|sz", help="What the image shows.")
    ] = None,
    remove: Annotated[
        bool, Option("--remove", help="Remove the image that came from a file of this name.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Add an optical, X-ray or SZ image, for the sheets."""
    from astroclust.api.images import import_image, remove_image

    if remove:
        remove_image(file, db=db)
        say(f"Removed {file.name}.")
        return
    if kind is None:
        raise UsageError("Say what the image shows, with --kind optical, xray or sz.")
    stored = import_image(file, kind=kind, db=db)
    if as_json:
        show_json(stored)
        return
    text = (
        "{source}: {kind}, {width:,} by {height:,} pixels of {pixel_arcsec:.3g} arcsec, "
        "centred on {ra:.4f}, {dec:+.4f}. Candidates on it: {n_candidates:,}."
    )
    print(plain(text.format(**stored)))
