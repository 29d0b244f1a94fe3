from pathlib import Path
from typing import Annotated

from typer import Option

import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import plain, progress_bars, say, show, show_json, show_results
from astroclust.errors import UsageError
from astroclust.report import MAX_SHEETS

_DOUBTS_SHOWN = 10
_NEARBY_COLUMNS = (
    *("candidate", "n_members", "cz", "cz_err", "sigma_v", "sigma_v_err", "center_ra"),
    *("center_dec", "r200_kpc", "m200_msun"),
)


def command(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder.  [default: print a summary]")
    ] = None,
    run: options.Run = None,
    candidate: Annotated[
        list[str] | None, Option(metavar="NAME", help="Write this one's sheet only. Repeatable.")
    ] = None,
    max_sheets: Annotated[
        int, Option(metavar="N", help="Write the sheets of the N most doubtful.")
    ] = MAX_SHEETS,
    workers: options.Workers = None,
    db: options.Db = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Write a run as HTML pages and figures, or summarise it."""
    if out is None:
        if candidate:
            raise UsageError("--candidate chooses sheets, so it needs --out DIR.")
        _summarise(run, db, as_json)
        return
    with progress_bars() as progress:
        written = astroclust.write_report(
            out,
            run=run,
            candidates=candidate,
            max_sheets=max_sheets,
            workers=workers,
            db=db,
            progress=progress,
        )
    if as_json:
        show_json(vars(written))
    else:
        print(plain(str(written.index)))
    runs = ("Runs " if len(written.runs) > 1 else "Run ") + ", ".join(map(str, written.runs))
    say(f"{runs}. Sheets: {written.n_sheets:,}. Figures: {len(written.figures)}.")
    if written.n_sheets < written.n_results and not candidate:
        say(
            f"Only the most doubtful of the {written.n_results:,} results have a sheet. "
            "Raise --max-sheets, or name others with --candidate."
        )


def _summarise(run: int | None, db: Path | None, as_json: bool) -> None:
    from astroclust.catalog.database import open_catalog
    from astroclust.report.contents import Contents
    from astroclust.reviews.sample import Sample

    with open_catalog(db) as catalog:
        contents = Contents.read(catalog, Sample.of(catalog, run))
    record, doubtful = contents.run, contents.results[: contents.n_doubtful()]
    if as_json:
        show_json(
            {"run": record.id, "method": record.method, "survey": record.survey}
            | {"runs": contents.sample.ids}
            | {"n_results": len(contents.results), "statuses": contents.counts()}
            | {truth: contents.agreement(truth) for truth in ("z_spec", "z_known")}
            | {"doubts": dict(doubtful.iterrows("candidate", "doubts"))}
        )
        return
    print(plain(f"{contents.sample.name.capitalize()}: {contents.sample.origin}."))
    if contents.is_nearby:
        show_results(contents.results, as_json=False, columns=_NEARBY_COLUMNS)
    else:
        counts = "".join(f", {n:,} {status}" for status, n in contents.counts().items())
        print(f"Results: {len(contents.results):,}{counts}; {len(doubtful):,} doubtful.")
    for fact in contents.facts():
        print(plain(fact))
    if len(doubtful):
        print("\nThe most doubtful:")
        show(doubtful[:_DOUBTS_SHOWN], columns=["candidate", "status", "z_best", "doubts"])
    say("Add --out DIR for the sheets and figures.")
