from typing import Any

import astroclust
from astroclust import defaults
from astroclust.cli import _options as options
from astroclust.cli._output import progress_bars, say, show_results


@defaults.with_options(options.run_options)
def command(as_json: options.Json = False, **shared: Any) -> None:
    """Find clusters with no candidate list."""
    with progress_bars() as progress:
        table = astroclust.search(progress=progress, **options.run_options(**shared))
    show_results(table, as_json=as_json)
    say(
        f"Run {table.meta['run']}: {shared['method']} found {len(table):,} clusters on "
        f"{table.meta['sky_deg2']:.2f} deg², and {table.meta['shuffled']:,} with the galaxies "
        "shuffled. Next: `astroclust confirm`."
    )
