"""Compiled kernels go to the user's cache folder, and never beside the installed code."""

import os
import subprocess
import sys

import joblib
import pytest

KERNEL = """
from astroclust.compiled import kernel
from factors import FACTOR

@kernel
def scaled(x):
    return FACTOR * x

print(scaled(2))
"""


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "loops.py").write_text(KERNEL)

    def run(factor, cache):
        (package / "factors.py").write_text(f"FACTOR = {factor}\n")
        env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        env |= {"XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
        command = [sys.executable, "-B", package / "loops.py"]
        printed = subprocess.run(command, env=env, check=True, capture_output=True).stdout
        assert {file.name for file in package.iterdir()} == {"loops.py", "factors.py"}
        return int(printed)

    return run


def test_a_kernel_is_cached_and_follows_a_change_in_another_file(run, tmp_path):
    assert run(3, tmp_path / "cache") == 6
    assert list((tmp_path / "cache").rglob("*.nbi"))
    assert run(5, tmp_path / "cache") == 10


def test_a_kernel_runs_where_the_cache_cannot_be_written(run, tmp_path):
    (tmp_path / "a_file").touch()
    assert run(3, tmp_path / "a_file" / "cache") == 6


BESIDE = """
import loops
from astroclust import compiling_beside

with compiling_beside(loops.halved, 1.0):
    pass
print(loops.halved(3.0), sum(loops.halved.stats.cache_hits.values()))
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="it needs a second core")
def test_a_kernel_is_compiled_by_another_process(tmp_path):
    source = "from astroclust import kernel\n@kernel\ndef halved(x):\n    return x / 2\n"
    (tmp_path / "loops.py").write_text(source)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", "-c", BESIDE]
    printed = subprocess.run(command, env=env, cwd=tmp_path, check=True, capture_output=True)
    assert printed.stdout.split() == [b"1.5", b"1"]
