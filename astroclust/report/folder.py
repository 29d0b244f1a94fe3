"""Writing a report into a folder that may hold an earlier report, and files of the user's."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from astroclust.errors import AstroclustError

INDEX = "index.html"
SUBFOLDERS = ("assets", "figures", "sheets")
#: Names each file of the report with its hash, so that only untouched files are ever replaced.
_MANIFEST = ".astroclust-report.json"
_DRAFT = ".unfinished-report-"


@contextmanager
def replacing_report(out: Path) -> Iterator[Path]:
    """A folder to write in, whose files replace the report in `out` if all goes well."""
    try:
        with ExitStack() as undo:
            for folder in (*reversed(out.parents), out):
                _make_folder(folder, undo)
            _refuse_to_overwrite(out, [INDEX], _earlier_files(out))
            for left_by_a_kill in out.glob(f"{_DRAFT}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=out, prefix=_DRAFT) as scratch:
                new, old = Path(scratch, "new"), Path(scratch, "old")
                for name in SUBFOLDERS:
                    (new / name).mkdir(parents=True)
                    (old / name).mkdir(parents=True)
                yield new
                _swap(out, new, old)
            undo.pop_all()
    except OSError as error:
        raise AstroclustError(
            f"The report cannot be written to {out}: {error.strerror}. Nothing there was changed."
        ) from error


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if folder.is_dir():
        return
    if folder.exists():
        raise AstroclustError(f"{folder} is a file, where the report needs a folder.")
    folder.mkdir()
    undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _files_in(folder: Path) -> dict[str, Path]:
    """The files in the places where a report has its own, the index last."""
    paths = [path for name in SUBFOLDERS for path in folder.glob(f"{name}/*")] + [folder / INDEX]
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _earlier_files(out: Path) -> list[str]:
    """The files that an earlier report wrote and nobody has changed, the manifest first."""
    try:
        hashes = dict(json.loads((out / _MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return []
    present = _files_in(out).items()
    return [
        _MANIFEST,
        *(name for name, p in present if name in hashes and hashes[name] == _hash(p)),
    ]


def _refuse_to_overwrite(out: Path, names: Iterable[str], earlier: Iterable[str]) -> None:
    for name in sorted(set(names) - set(earlier)):
        if (out / name).exists() or (out / name).is_symlink():
            raise AstroclustError(
                f"{out / name} is in the way: it is not from an earlier report, or was changed "
                "since. Move it, or choose another folder with --out."
            )


def _swap(out: Path, new: Path, old: Path) -> None:
    hashes = {name: _hash(path) for name, path in _files_in(new).items()}
    (new / _MANIFEST).write_text(json.dumps(hashes, indent=0), "utf-8")
    coming, going = [_MANIFEST, *hashes], _earlier_files(out)
    _refuse_to_overwrite(out, coming, going)
    # In this order, even a power cut leaves no index without its sheets and no unlisted file.
    moves = [(out / name, old / name) for name in reversed(going)]
    moves += [(new / name, out / name) for name in coming]
    with ExitStack() as undo:
        for name in SUBFOLDERS:
            _make_folder(out / name, undo)
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
