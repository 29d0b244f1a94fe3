"""The command line. Each public module here is one command, named after its file."""

import atexit
import gc
import importlib
import io
import logging
import os
import pkgutil
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from astroclust.cli import _options
from astroclust.cli._output import say
from astroclust.errors import AstroclustError, UsageError

#: The headings of `--help`, in the order of the work. Every command stands under one.
STAGES = {
    "Try it": ("demo",),
    "1. Get the data": ("fetch", "import", "dust"),
    "2. Measure clusters from photometry": ("train", "cluster", "search"),
    "3. Tell real clusters from chance": ("calibrate", "confirm", "completeness"),
    "4. Measure clusters from velocities": ("dynamics", "virgo"),
    "5. Check the results": ("report", "review", "crossmatch", "validate", "compare"),
    "6. Publish and follow up": ("physics", "miscentering", "export", "targets"),
    "Look after the catalog": ("status", "imports", "runs", "methods", "sql"),
}


class _InOrderOfWork(TyperGroup):
    def list_commands(self, ctx: object) -> list[str]:
        return [name for names in STAGES.values() for name in names]

    def format_commands(self, ctx: object, formatter: Any) -> None:
        # Typer has headings only in its Rich layout, which takes longer to load than all the rest.
        width = max(map(len, self.commands))
        for heading, names in STAGES.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        """The first sentence of a command's help."""
        return self.commands[name].get_short_help_str(limit=sys.maxsize)


class _ToStderr(logging.Handler):
    """Looks stderr up for each message, since a progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


app = typer.Typer(
    cls=_InOrderOfWork,
    name="astroclust",
    epilog="Run `astroclust COMMAND --help` for a command's options.",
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
    _import_sqlite_utils_alone()


def _import_sqlite_utils_alone() -> None:
    """It imports pandas wherever that is installed, which adds 0.2 s to every command."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("sqlite_utils")
        finally:
            del sys.modules["pandas"]


def _add_commands() -> None:
    for module in (m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_")):
        name, command = module.rstrip("_"), importlib.import_module(f"{__name__}.{module}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)


_add_commands()


def main() -> None:
    # Libraries make many lasting objects as they load. Searching those for cycles, again and
    # again and then at exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Runs keep linear algebra to one thread, and the others would spin as each library loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
