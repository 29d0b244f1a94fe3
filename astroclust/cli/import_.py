from pathlib import Path
from typing import Annotated

import typer

import astroclust
from astroclust.cli._options import Columns, Db, Json, Survey, pairs
from astroclust.cli._output import import_text, plain, progress_bars, say, show_json
from astroclust.errors import UsageError

command = typer.Typer(
    help="Add galaxies, candidates, spectra, maps or images.", no_args_is_help=True
)

_FORMATS = "CSV, TSV, ECSV, FITS, VOTable, CDS/MRT or Parquet."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_FORMATS)]
MapColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column to read, if the map has several.")
]
Frame = Annotated[
    str | None,
    typer.Option(metavar="equatorial|galactic|ecliptic", help="If the header does not say."),
]


def _show(report: "astroclust.ImportReport", as_json: bool) -> None:
    if as_json:
        show_json(vars(report))
    else:
        print(import_text(vars(report)))


@command.command()
def galaxies(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help=f"{_FORMATS} Or a folder: a HATS catalog or partitioned Parquet."
        ),
    ],
    survey: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="sdss, s82, legacy, des, ps1 or your own.  [default: the only one stored]",
        ),
    ] = None,
    column: Columns = None,
    deredden: Annotated[
        bool,
        typer.Option(
            "--deredden",
            help="Correct for dust by a map, if the file has no ebv.",
        ),
    ] = False,
    dereddened: Annotated[
        bool, typer.Option("--dereddened", help="The magnitudes are corrected for dust already.")
    ] = False,
    filters: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For a survey of your own name: sdss, des, legacy-south, legacy-north, ps1, hsc, "
            "kids-viking, cfhtls, euclid or rubin.",
        ),
    ] = None,
    curves: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="BAND=CURVE",
            help="A band's filter: a known name such as hsc-r, or a file of wavelength (Å) and "
            "response. Repeatable.",
        ),
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Add galaxies to a survey. A folder is registered where it lies, and not copied."""
    with progress_bars() as progress:
        report = astroclust.import_galaxies(
            file,
            survey=survey,
            columns=pairs(column, "--column"),
            deredden=deredden,
            dereddened=dereddened,
            filters=filters,
            curves=pairs(curves, "--filter"),
            db=db,
            progress=progress,
        )
    _show(report, as_json)


@command.command()
def candidates(file: File, column: Columns = None, db: Db = None, as_json: Json = False) -> None:
    """Add cluster candidates."""
    _show(astroclust.import_candidates(file, columns=pairs(column, "--column"), db=db), as_json)


@command.command()
def spectra(file: File, column: Columns = None, db: Db = None, as_json: Json = False) -> None:
    """Add spectroscopic redshifts, matched to galaxies by position."""
    with progress_bars() as progress:
        report = astroclust.import_spectra(
            file, columns=pairs(column, "--column"), db=db, progress=progress
        )
    _show(report, as_json)


@command.command()
def photoz(
    file: File, survey: Survey = None, column: Columns = None, db: Db = None, as_json: Json = False
) -> None:
    """Attach photometric redshifts to stored galaxies, by id."""
    with progress_bars() as progress:
        report = astroclust.import_photoz(
            file, survey=survey, columns=pairs(column, "--column"), db=db, progress=progress
        )
    _show(report, as_json)


@command.command()
def footprint(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A MOC, or a HEALPix or healsparse mask.")
    ],
    survey: Survey = None,
    invert: Annotated[
        bool, typer.Option("--invert", help="The file marks the sky to leave out.")
    ] = False,
    column: MapColumn = None,
    frame: Frame = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say which sky a survey covers."""
    report = astroclust.import_footprint(
        file, survey=survey, invert=invert, column=column, frame=frame, db=db
    )
    _show(report, as_json)


@command.command()
def depth(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A HEALPix or healsparse map of limiting magnitudes."),
    ],
    survey: Survey = None,
    sigma: Annotated[
        float | None,
        typer.Option(metavar="N", help="Their signal-to-noise ratio.  [default: NSIG, or 10]"),
    ] = None,
    column: MapColumn = None,
    frame: Frame = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say how deep a survey is from place to place."""
    report = astroclust.import_depth(
        file, survey=survey, sigma=sigma, column=column, frame=frame, db=db
    )
    _show(report, as_json)


@command.command()
def image(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A FITS image with a WCS. FILE[2] picks an extension."),
    ],
    kind: Annotated[
        str | None, typer.Option(metavar="optical|xray|sz", help="What the image shows.")
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the image that came from a file of this name.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Add an optical, X-ray or SZ image, for the sheets."""
    if remove:
        astroclust.remove_image(file, db=db)
        say(f"Removed {file.name}.")
        return
    if kind is None:
        raise UsageError("Say what the image shows, with --kind optical, xray or sz.")
    stored = astroclust.import_image(file, kind=kind, db=db)
    if as_json:
        show_json(stored)
        return
    text = (
        "{source}: {kind}, {width:,} by {height:,} pixels of {pixel_arcsec:.3g} arcsec, "
        "centred on {ra:.4f}, {dec:+.4f}. Candidates on it: {n_candidates:,}."
    )
    print(plain(text.format(**stored)))
    if left := stored["left_out"]:
        say(f"Its other images were left out. Import one by its number, as in '{left[0]}'.")
