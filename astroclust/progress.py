"""How a long step tells its caller where it is."""

from collections.abc import Callable

#: Called with the step's title, the amount done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(title: str, done: int, total: int | None) -> None:
    """Show nothing."""
