from typing import TYPE_CHECKING, Annotated

from typer import Option

from astroclust.cli import _options as options
from astroclust.cli._output import plain, progress_bars, say, show
from astroclust.errors import AstroclustError, UsageError

if TYPE_CHECKING:
    from astropy.table import Table


def command(
    region: Annotated[
        str | None,
        Option(metavar="NAME", help="s82, all or candidates.  [default: the stored candidates]"),
    ] = None,
    box: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="RA_MIN RA_MAX DEC_MIN DEC_MAX", help="A region, in degrees."),
    ] = None,
    cone: Annotated[
        tuple[float, float, float] | None,
        Option(metavar="RA DEC ARCMIN", help="A region: its centre in degrees, and its radius."),
    ] = None,
    catalog: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Candidates in the region: mahmoud2016 (the default for s82), takey2016, 3xmm, "
            "4xmm, mcxc, erass1, psz2 or act. Velocities: 2mrs or evcc. Repeatable. "
            "Plugins can add others.",
        ),
    ] = None,
    survey: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="s82, sdss, legacy, des or a plugin's.  [default: s82 for that region, else the "
            "one fetched before, else sdss]",
        ),
    ] = None,
    radius: Annotated[float, Option(metavar="ARCMIN", help="Of each cone.")] = 10.0,
    randoms: Annotated[int, Option(metavar="N", help="Random cones, for calibration.")] = 100,
    seed: options.Seed = 0,
    whole: Annotated[bool, Option("--whole", help="Fetch all of the region.")] = False,
    cuts: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="basic (the survey's full depth), paper (the sample of Mahmoud et al.) or clean "
            "(theirs, without r > 16 and g < 25).  [default: clean for the s82 coadd, else basic]",
        ),
    ] = None,
    galaxies: Annotated[bool, Option(help="Without them, only catalogs are fetched.")] = True,
    photoz: Annotated[bool, Option(help="Legacy Surveys photo-z, for s82 and des.")] = True,
    spectra: Annotated[bool, Option(help="SDSS spectra.")] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the queries; send none.")] = False,
    check: Annotated[bool, Option("--check", help="Ask each service one tiny question.")] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The wait for a reply.")] = 300.0,
    retries: Annotated[int, Option(metavar="N", help="Further tries of a failed request.")] = 4,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Fetch candidates, galaxies and spectra from the archives."""
    from astroclust.api.fetch import IncompleteFetchError, fetch
    from astroclust.ingest.archives.availability import check_archives
    from astroclust.ingest.archives.regions import Box, Cone

    if check:
        table = check_archives(timeout_seconds=min(timeout, 30.0))
        show(table, as_json=as_json)
        if not table["ok"].all():
            raise AstroclustError(f"No answer from {', '.join(table['service'][~table['ok']])}.")
        return
    if sum(given is not None for given in (region, box, cone)) > 1:
        raise UsageError("Give only one of --region, --box and --cone.")
    try:
        with progress_bars() as progress:
            table = fetch(
                Box(*box) if box else Cone(*cone) if cone else region,
                catalogs=catalog or (),
                survey=survey,
                radius_arcmin=radius,
                n_randoms=randoms,
                seed=seed,
                whole=whole,
                cuts=cuts,
                galaxies=galaxies,
                photoz=photoz,
                spectra=spectra,
                dry_run=dry_run,
                timeout_seconds=timeout,
                retries=retries,
                db=db,
                progress=progress,
            )
    except IncompleteFetchError as error:
        _show(error.report, as_json)
        raise
    if dry_run and not as_json:
        for stage, url, query in table.iterrows():
            print(f"-- {stage}: {plain(url)}\n{query}")
        say("\n".join([f"{len(table):,} queries; none was sent.", *table.meta["notes"]]))
    else:
        _show(table, as_json)


def _show(table: "Table", as_json: bool) -> None:
    show(table, as_json=as_json)
    for note in table.meta["notes"]:
        say(note)
