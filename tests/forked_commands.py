"""The real command, in a process forked from one that has loaded the libraries already.

Loading them takes longer than most of the tests' commands do. None of astroclust's own modules is
loaded beforehand, so each command imports them in its own order and shares no state with another.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from tempfile import TemporaryFile

LIBRARIES = (
    *("astropy.coordinates", "astropy.cosmology", "astropy.stats", "astropy.table", "astropy.wcs"),
    *("scipy.interpolate", "scipy.ndimage", "scipy.optimize", "scipy.spatial", "scipy.special"),
    *("pyarrow.compute", "pyarrow.csv", "pyarrow.parquet", "sqlite_utils", "typer", "joblib"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "jinja2", "rich.progress"),
    *("hpgeom", "numba", "pyvo", "requests", "sklearn.cluster", "speclite.filters"),
    *("matplotlib.backends.backend_pdf", "platformdirs", "threadpoolctl"),
)


class Forker:
    """The parent of the commands, which runs one at a time."""

    def __init__(self):
        self.env = dict(os.environ)
        self.line, other_end = socket.socketpair()
        with other_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(other_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[other_end.fileno()],
            )

    def close(self):
        self.line.close()
        self.process.wait()

    def suits(self, env):
        """Python and the libraries read their variables at the start, so those must be the same."""
        changed = env.items() ^ self.env.items()
        # Importing scikit-learn sets the KMP_ ones.
        harmless = ("ASTROCLUST_", "PYTEST_", "PYTHONPATH", "KMP_")
        return all(name.startswith(harmless) for name, _ in changed)

    def run(self, arguments, folder, env):
        """The exit status, the output and the messages."""
        with ExitStack() as files:
            outputs = [files.enter_context(TemporaryFile("w+")) for _ in range(2)]
            order = json.dumps([arguments, str(folder), env]).encode() + b"\n"
            socket.send_fds(self.line, [b"!"], [file.fileno() for file in outputs])
            self.line.sendall(order)
            status = int(self.line.recv(16))
            for file in outputs:
                file.seek(0)
            return status, *(file.read() for file in outputs)


def _load_libraries():
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    # Numba loads most of itself when it first compiles.
    sys.modules["numba"].njit(lambda: 0)()
    # And so does Typer, when it first reads a command's options.
    app = sys.modules["typer"].Typer()
    app.command()(lambda number=0: None)
    app([], standalone_mode=False)
    gc.freeze()
    gc.enable()


def _command(arguments):
    """Run it, and end as Python does, but without taking the libraries apart."""
    sys.argv[1:] = arguments
    try:
        runpy.run_module("astroclust", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if isinstance(end.code, int):
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(end.code)
        raise
    sys.exit()


def _serve(line):
    while outputs := socket.recv_fds(line, 1, 2)[1]:
        with line.makefile() as orders:
            arguments, folder, env = json.loads(orders.readline())
        if not (child := os.fork()):
            line.close()
            for stream, output in enumerate(outputs, 1):
                os.dup2(output, stream)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(env)
            sys.path[:0] = [folder, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
            _command(arguments)
        for output in outputs:
            os.close(output)
        line.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    _load_libraries()
    _serve(socket.socket(fileno=int(sys.argv[1])))
