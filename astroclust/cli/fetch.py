from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import astroclust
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
            "4xmm, mcxc, mcxc2, erass1, rassmcmf, psz2, act, spt, redmapper or wenhan2024. "
            "Velocities: 2mrs or evcc. Repeatable. Plugins can add others.",
        ),
    ] = None,
    survey: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="s82, sdss, legacy, des, ps1 or a plugin's.  [default: s82 for that region, else "
            "the one fetched before, else sdss]",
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
    spectra: Annotated[bool, Option(help="SDSS and DESI spectra.")] = True,
    images: Annotated[
        bool,
        Option(
            "--images",
            help="A colour cut-out and an X-ray map of each stored candidate. Nothing else is "
            "fetched, unless a region, a catalog or a survey is named.",
        ),
    ] = False,
    optical_map: Annotated[
        list[str] | None,
        Option(metavar="HIPS", help="For --images: a map to try, or none. Repeatable."),
    ] = None,
    xray_map: Annotated[
        list[str] | None, Option(metavar="HIPS", help="The same, for X-rays.")
    ] = None,
    run: Annotated[
        int | None, Option(metavar="N", help="For --images: this run's results, as of a search.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the queries; send none.")] = False,
    check: Annotated[bool, Option("--check", help="Ask each service one tiny question.")] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The wait for a reply.")] = 300.0,
    retries: Annotated[int, Option(metavar="N", help="Further tries of a failed request.")] = 4,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Fetch candidates, galaxies, spectra and images from the archives."""
    if check:
        table = astroclust.check_archives(survey=survey, timeout_seconds=min(timeout, 30.0))
        show(table, as_json=as_json)
        if not table["ok"].all():
            raise AstroclustError(f"No answer from {', '.join(table['service'][~table['ok']])}.")
        return
    if sum(given is not None for given in (region, box, cone)) > 1:
        raise UsageError("Give only one of --region, --box and --cone.")
    maps = {"optical_maps": optical_map, "xray_maps": xray_map}
    if not images and (any(maps.values()) or run is not None):
        raise UsageError("--optical-map, --xray-map and --run go with --images.")
    steps: list[Callable[..., Table]] = []
    if not images or any((region, box, cone, catalog, survey)):
        steps.append(
            partial(
                astroclust.fetch,
                astroclust.Box(*box) if box else astroclust.Cone(*cone) if cone else region,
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
            )
        )
    # A dry run stores no candidates, so it cannot tell which images would follow them.
    if images and not (steps and dry_run):
        chosen: dict[str, Any] = {k: [] if v == ["none"] else v for k, v in maps.items() if v}
        steps.append(partial(astroclust.fetch_images, run=run, **chosen))
    tables = []
    try:
        with progress_bars() as progress:
            shared = {"timeout_seconds": timeout, "retries": retries, "db": db}
            for step in steps:
                tables.append(step(dry_run=dry_run, progress=progress, **shared))
    except astroclust.IncompleteFetchError as error:
        _show([*tables, error.report], as_json)
        raise
    if dry_run and not as_json:
        [table] = tables
        for stage, url, query in table.iterrows():
            print(f"-- {stage}: {plain(url)}\n{query}")
        say("\n".join([f"{len(table):,} queries; none was sent.", *table.meta["notes"]]))
    else:
        _show(tables, as_json)


def _show(tables: list["Table"], as_json: bool) -> None:
    from astropy.table import vstack

    # JSON is one list, whatever was fetched.
    for table in [vstack(tables)] if as_json else tables:
        show(table, as_json=as_json)
        say(*table.meta["notes"])
