"""Compiled kernels go to the user's cache folder, and never beside the installed code."""

import os
import subprocess
import sys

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
