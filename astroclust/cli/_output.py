"""Results for stdout; progress and messages for stderr."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.engine.results import StoredRun

#: Columns by name, with None for an unknown value.
Cells = Mapping[str, list[Any]]

_ROWS_ON_A_TERMINAL = 200
# More candidates without galaxies than this are counted, not listed.
_MOST_NO_DATA_ROWS = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_RESULT_COLUMNS = (
    *("candidate", "status", "z_phot", "z_phot_err", "z_spec", "n_spec", "sigma_v", "richness"),
    *("n_members", "p_false", "p_real", "confirmed_by", "ambiguous", "shares_members_with"),
    *("review", "match_status"),
)


def plain(text: str) -> str:
    """Text that cannot steer the terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(*messages: str) -> None:
    for message in messages:
        print("\n".join(map(plain, message.split("\n"))), file=sys.stderr)


def show_json(value: Any) -> None:
    from astroclust.catalog.rows import to_json

    print(to_json(value))


def show(
    table: "Table",
    *,
    as_json: bool = False,
    columns: Sequence[str] | None = None,
    json_columns: Sequence[str] = (),
    exact: bool = False,
) -> None:
    """Print a table. JSON has every column, with `json_columns` parsed; `exact` rounds nothing."""
    names = table.colnames if as_json or columns is None else columns
    cells = {name: table[name].tolist() for name in names}
    if as_json:
        for name in set(json_columns) & set(cells):
            cells[name] = [text and json.loads(text) for text in cells[name]]
        show_json([dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)])
    else:
        numeric = {name for name in names if table[name].dtype.kind not in "UO"}
        _show_cells(cells, numeric, exact=exact)


def _show_cells(cells: Cells, numeric: set[str], *, exact: bool = False) -> None:
    from astroclust.column_table import shown_format

    n_rows = max(map(len, cells.values()), default=0)
    cut = not exact and sys.stdout.isatty() and n_rows > _ROWS_ON_A_TERMINAL
    shown = slice(_ROWS_ON_A_TERMINAL if cut else None)
    styles = {name: "" if exact else shown_format(name) for name in cells}
    texts = {name: [_text(v, styles[name]) for v in cells[name][shown]] for name in cells}
    heading, *rows = (line.rstrip() for line in _aligned(texts, numeric))
    if sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
        heading = typer.style(heading, bold=True)
    print("\n".join([heading, *rows]))
    if cut:
        say(f"... and {n_rows - _ROWS_ON_A_TERMINAL:,} more rows. `export` writes them all.")


def _text(value: Any, style: str) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else format(value, style)
    return "-" if value is None else plain(str(value))


def _aligned(texts: Mapping[str, list[str]], numeric: set[str]) -> Iterable[str]:
    """The lines of a table. Rich's own tables take 4 s for 10,000 rows of 12 columns."""
    from rich.cells import cell_len

    columns = []
    for name, values in texts.items():
        column = [plain(name), *values]
        widths = list(map(len if "".join(column).isascii() else cell_len, column))
        widest, pad = max(widths), str.rjust if name in numeric else str.ljust
        padded = zip(column, widths, strict=True)
        columns.append([pad(text, len(text) + widest - width) for text, width in padded])
    return map("  ".join, zip(*columns, strict=True)) if columns else [""]


def show_results(
    table: "Table", *, as_json: bool, columns: Sequence[str] = _RESULT_COLUMNS
) -> None:
    """The main columns of a run's results, leaving out those that are empty throughout."""
    if as_json:
        show(table, as_json=True, json_columns=["details"])
    else:
        names = {*columns, "status"} & set(table.colnames)
        _show_result_cells({name: table[name].tolist() for name in names}, columns)


def show_run(run: "StoredRun", *, as_json: bool) -> Cells:
    """`show_results` for a run that need not be read whole. Gives its main columns."""
    cells = run.cells([*_RESULT_COLUMNS, "richness_err"])
    if as_json:
        show_results(run.table(), as_json=True)
    else:
        _show_result_cells(cells, _RESULT_COLUMNS)
    return cells


def _show_result_cells(cells: Cells, columns: Sequence[str]) -> None:
    has_data = [status != "no_data" for status in cells.get("status", ())]
    n_unlisted = has_data.count(False)
    if n_unlisted > _MOST_NO_DATA_ROWS:
        cells = {name: list(compress(values, has_data)) for name, values in cells.items()}
    filled = {name: cells[name] for name in columns if any(v is not None for v in cells[name])}
    if set(filled.get("confirmed_by", ())) <= {None, "photometry"}:
        filled.pop("confirmed_by", None)
    if filled:
        _show_cells(filled, {name for name, v in filled.items() if str not in map(type, v)})
    if n_unlisted > _MOST_NO_DATA_ROWS:
        say(f"Not listed: {n_unlisted:,} candidates with no galaxies (no_data). `--json` has them.")


def tally(statuses: list[str]) -> str:
    """Such as "3 confirmed, 1 no_data"."""
    return ", ".join(f"{statuses.count(status):,} {status}" for status in sorted(set(statuses)))


def import_text(report: Mapping[str, Any]) -> str:
    """How a file was read, and what came of it."""
    width = max((len(ours) for ours, _, _ in report["columns"]), default=0)
    lines = [f"  {ours:{width}}  <- {theirs} ({how})" for ours, theirs, how in report["columns"]]
    if report["ignored"]:
        fate = "Kept in `extra`" if report["kind"] == "candidates" else "Not used"
        lines.append(f"  {fate}: {', '.join(report['ignored'])}")
    into = f" to survey {report['survey']}" if report["survey"] else ""
    updated = f", updated {report['rows_updated']:,}" if report["rows_updated"] else ""
    outcome = f"Read {report['rows_read']:,} rows; added {report['rows_added']:,}{into}{updated}."
    return "\n".join(map(plain, [report["source"], *lines, *report["notes"], outcome]))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each step, where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    tasks: dict[str, TaskID] = {}
    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def update(title: str, done: int, total: int | None) -> None:
            if title not in tasks:
                tasks[title] = bars.add_task(escape(plain(title)), total=total)
            bars.update(tasks[title], completed=done, total=total)

        yield update


def say_if_stale(run: int | None, db: Path | None) -> None:
    from astroclust.catalog.database import open_catalog
    from astroclust.catalog.runs import find_run
    from astroclust.catalog.staleness import later_inputs

    with open_catalog(db) as catalog:
        say(*later_inputs(catalog, find_run(catalog, run)))
