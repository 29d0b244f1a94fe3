"""A checksum inside each exported file, which shows that replacing the file loses no one's work."""

import hashlib
import mmap
import re
from pathlib import Path

_LABEL, _DIGITS = "astroclust-export-", 32
#: A writer puts this where its format has room for a remark.
BLANK = _LABEL + "0" * _DIGITS
_SEAL = re.compile(f"{_LABEL}([0-9a-f]{{{_DIGITS}}})".encode())


def seal(path: Path) -> None:
    """Fill in the file's blank seal."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        if found := _checksum(content):
            content[found[0]] = found[1]


def is_untouched(path: Path) -> bool:
    """Whether the file is empty, or an export just as it was written."""
    if not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = _checksum(content)
        return found is not None and content[found[0]] == found[1]


def _checksum(content: mmap.mmap) -> tuple[slice, bytes] | None:
    """The place of the first seal's digits, and the checksum of all else."""
    match = _SEAL.search(content)
    if not match:
        return None
    start, end = match.span(1)
    with memoryview(content) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[end:])
    return slice(start, end), digest.hexdigest()[:_DIGITS].encode()
