"""Temporary files and folders. One that a killed command has left is removed by a later command."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_SCRATCH = "astroclust-scratch-"
#: A week: no run that is under way leaves its files untouched for so long.
_ABANDONED_SECONDS = 7 * 86_400


def draft_folder(target: Path) -> TemporaryDirectory[str]:
    """A folder beside `target` to make it in, in place of any left by an earlier attempt."""
    prefix = f".astroclust-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"
    for left in target.parent.glob(f"{prefix}*"):
        shutil.rmtree(left, ignore_errors=True)
    remove_abandoned(target.parent.glob(f".astroclust-{'[0-9a-f]' * 8}-*"))
    return TemporaryDirectory(dir=target.parent, prefix=prefix)


def scratch_folder() -> TemporaryDirectory[str]:
    """A folder among the system's temporary files, where other runs may have theirs."""
    remove_abandoned(Path(gettempdir()).glob(f"{_SCRATCH}*"))
    return TemporaryDirectory(prefix=_SCRATCH)


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Delete those files and folders that nothing has written to for a week."""
    for path in paths:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
