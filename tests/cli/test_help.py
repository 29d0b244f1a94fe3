"""The list of commands in `--help`."""

import re
import subprocess
import sys

from typer.main import get_command

from astroclust.cli import STAGES, app


def test_help_lists_each_command_once_in_the_order_of_the_work():
    command = [sys.executable, "-m", "astroclust", "--help"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^  ([a-z]+)  ", text, re.M)
    assert sorted(listed) == sorted(get_command(app).commands)
    work = ["import", "cluster", "confirm", "review", "export"]
    assert [name for name in listed if name in work] == work
    assert all(f"\n{heading}:\n" in text for heading in STAGES)
    assert "..." not in text.partition("Options:")[2]
