from typing import Annotated

import typer
from typer import Argument, Option

import astroclust
from astroclust.cli._options import Db, Json
from astroclust.cli._output import say, show, show_results

_COLUMNS = ("id", "command", "method", "survey", "n_results", "n_confirmed", "n_randoms", "rule")
_DIFFERENCES = (
    "candidate",
    *(f"{name}_{side}" for name in ("status", "z_phot", "richness", "m200_msun") for side in "ab"),
    *("center_shift_arcmin", "member_overlap", "changes"),
)

command = typer.Typer(subcommand_metavar="[diff A B | delete N]")


@command.callback(invoke_without_command=True)
def _list(context: typer.Context, db: Db = None, as_json: Json = False) -> None:
    """List, compare or delete runs."""
    context.obj = {"db": db, "as_json": as_json}
    if context.invoked_subcommand is None:
        show(
            astroclust.runs(db=db),
            as_json=as_json,
            columns=(*_COLUMNS, "stale", "created_at"),
            json_columns=("parameters", "provenance", "versions", "inputs"),
        )


@command.command()
def diff(
    context: typer.Context,
    a: Annotated[int, Argument(metavar="A", help="One run's number.")],
    b: Annotated[int, Argument(metavar="B", help="The other's.")],
    everything: Annotated[bool, Option("--all", help="List the unchanged too.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what differs between two runs."""
    table = astroclust.diff_runs(a, b, db=db or context.obj["db"])
    for name, pair in table.meta["settings"].items():
        say(f"{name}: " + " -> ".join("-" if value is None else str(value) for value in pair))
    changed = table[table["changes"] != ""]
    as_json = as_json or context.obj["as_json"]
    show_results(table if everything else changed, as_json=as_json, columns=_DIFFERENCES)
    say(f"{len(changed):,} of {len(table):,} candidates differ between runs {a} and {b}.")


@command.command()
def delete(
    context: typer.Context,
    run: Annotated[int, Argument(metavar="N", help="The run's number.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    db: Db = None,
) -> None:
    """Delete a run. Decisions made in review are kept."""
    db = db or context.obj["db"]
    if not yes:
        for row in (row for row in astroclust.runs(db=db) if row["id"] == run):
            what = f"{row['method']}, {row['n_results']:,} results, {row['created_at']}"
            typer.confirm(f"Delete run {run} ({what})?", abort=True, err=True)
    astroclust.delete_run(run, db=db)
    say(f"Deleted run {run}.")
