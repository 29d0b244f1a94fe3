"""The surveys and cluster lists that other packages add through entry points."""

from importlib.metadata import entry_points
from typing import TypeVar

from astroclust.errors import AstroclustError

SURVEYS = "astroclust.surveys"
CLUSTER_LISTS = "astroclust.cluster_lists"

Record = TypeVar("Record")


def names(group: str) -> list[str]:
    """The names that installed packages add to a group. Nothing is imported."""
    return sorted(entry_points(group=group).names)


def load(group: str, name: str, kind: type[Record]) -> Record | None:
    """The record of this name, or None if no package adds one. No other is imported."""
    for entry in entry_points(group=group):
        if entry.name.lower() != name.lower():
            continue
        what = f"The entry point {entry.name!r} of {group}"
        try:
            record = entry.load()
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise AstroclustError(f"{what} failed to load: {cause}") from error
        if not isinstance(record, kind) or vars(record)["name"] != name.lower():
            raise AstroclustError(
                f"{what} must be an astroclust.{kind.__name__} with name={name.lower()!r}."
            )
        return record
    return None
