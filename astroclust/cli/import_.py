from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import astroclust
from astroclust.cli import _import_image, _sky_maps
from astroclust.cli._options import Columns, Db, Json, Survey, pairs
from astroclust.cli._output import import_text, progress_bars, show_json

if TYPE_CHECKING:
    from astroclust.ingest.transaction import ImportReport

command = typer.Typer(
    help="Add galaxies, candidates, spectra, maps or images.", no_args_is_help=True
)

_FORMATS = "CSV, TSV, ECSV, FITS, VOTable, CDS/MRT or Parquet."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_FORMATS)]


def _show(report: "ImportReport", as_json: bool) -> None:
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


command.command()(_sky_maps.footprint)
command.command()(_sky_maps.depth)
command.command()(_import_image.image)
