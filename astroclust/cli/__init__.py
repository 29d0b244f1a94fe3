"""The command line. Each public module here is one command, named after its file."""

import importlib
import io
import logging
import os
import pkgutil
import sys
from typing import Annotated

import typer
from typer.core import TyperGroup

from astroclust.cli import _options
from astroclust.cli._output import say
from astroclust.errors import AstroclustError, UsageError

_FIRST = (
    "demo",
    "fetch",
    "import",
    "train",
    "cluster",
    "calibrate",
    "confirm",
    "dynamics",
    "virgo",
    "search",
)


class _InOrderOfWork(TyperGroup):
    def list_commands(self, ctx: object) -> list[str]:
        first = [name for name in _FIRST if name in self.commands]
        return first + sorted(self.commands.keys() - first)


class _ToStderr(logging.Handler):
    """Looks stderr up for each message, since a progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


app = typer.Typer(
    cls=_InOrderOfWork,
    name="astroclust",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"astroclust {version('astroclust')}")
        raise typer.Exit


@app.callback()
def _astroclust(
    db: _options.Db = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Confirm galaxy cluster candidates: members, redshift, richness, false-match probability."""
    if db is not None:
        os.environ["ASTROCLUST_DB"] = str(db)


def _add_commands() -> None:
    for module in (m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_")):
        name, command = module.rstrip("_"), importlib.import_module(f"{__name__}.{module}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)


_add_commands()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log = logging.getLogger("astroclust")
    log.addHandler(_ToStderr())
    log.setLevel(logging.INFO)
    try:
        try:
            app()
        finally:
            _flush_results()
    except AstroclustError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.filename or 'Reading or writing failed'}: {error.strerror or error}.")
        sys.exit(1)
    except UnicodeError as error:
        say(f"Error: Some text is not in this terminal's encoding ({error}). Use UTF-8.")
        sys.exit(1)


def _flush_results() -> None:
    """Meet a closed pipe or a full disk now; at exit, Python would print its own complaint."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise
