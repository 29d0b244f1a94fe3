"""Fingerprints of files and column arrays, for provenance."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_of(columns: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, values in columns.items():
        digest.update(name.encode())
        is_text = values.dtype.kind in "OU"
        digest.update("\0".join(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()
