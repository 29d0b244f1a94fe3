import astroclust
from astroclust.cli import _options as options
from astroclust.cli._output import say_if_stale, show


def command(run: options.Run = None, db: options.Db = None, as_json: options.Json = False) -> None:
    """Fit the offsets of the optical centres: the well-centred share, and two scales."""
    show(astroclust.miscentering(run, db=db), as_json=as_json)
    say_if_stale(run, db)
