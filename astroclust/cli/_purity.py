"""What `calibrate` and `confirm` both take and say of a list's purity."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from astroclust.cli._output import say

PriorPurity = Annotated[
    float | None,
    Option(
        metavar="P",
        help="The share of the list that you expect to be real. A short list needs it for p_real.",
    ),
]


def say_false_share(fitted: Mapping[str, Any]) -> None:
    """Say the fitted share of false candidates, or why there is no p_real."""
    if fitted["p_real_note"]:
        say(f"p_real is not given. {fitted['p_real_note']}")
    elif fitted["false_share"] is not None:
        say(
            f"{fitted['false_share']:.1%} ± {fitted['false_share_err']:.1%} of the list is false, "
            "or has a counterpart too faint for these galaxies."
        )
