"""docs/reference.md against the docstrings."""

import runpy
from pathlib import Path

import astroclust

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "build_python_reference.py"))
PAGE = SCRIPT["PAGE"].read_text("utf-8")


def test_the_python_reference_is_current():
    assert SCRIPT["reference"]() == PAGE, "run python scripts/build_python_reference.py"


def test_it_has_every_public_name_and_the_modules_of_plugins():
    assert not [name for name in astroclust.__all__ if f"### `{name}`\n" not in PAGE]
    assert "## `astroclust.sky.geometry`\n" in PAGE
    assert "#### `Method.membership`\n" in PAGE
