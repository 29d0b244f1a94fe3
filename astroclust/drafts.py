"""Temporary folders. One that a killed command has left is removed by a later command."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_SCRATCH = "astroclust-scratch-"
#: A week: no run that still needs its folder leaves it untouched for so long.
_ABANDONED_SECONDS = 7 * 86_400


def draft_folder(target: Path) -> TemporaryDirectory[str]:
    """A folder beside `target` to make it in, in place of any left by an earlier attempt."""
    prefix = f".astroclust-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"
    for left in target.parent.glob(f"{prefix}*"):
        shutil.rmtree(left, ignore_errors=True)
    return TemporaryDirectory(dir=target.parent, prefix=prefix)


def scratch_folder() -> TemporaryDirectory[str]:
    """A folder among the system's temporary files, where other runs may have theirs."""
    for other in Path(gettempdir()).glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other)
    return TemporaryDirectory(prefix=_SCRATCH)
