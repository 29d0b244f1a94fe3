"""From tables to verdicts in one call."""

import logging
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from astroclust.api.cluster import run_cluster
from astroclust.api.confirm import run_confirm
from astroclust.api.import_ import import_candidates, import_galaxies, import_spectra
from astroclust.api.sky_maps import import_footprint
from astroclust.catalog import blocks
from astroclust.catalog.database import open_catalog
from astroclust.drafts import scratch_folder
from astroclust.engine.randoms import TooLittleSkyError
from astroclust.errors import UsageError

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source

_STEPS: tuple[Callable[..., Any], ...] = (import_galaxies, run_cluster, run_confirm)


def measure(
    galaxies: "Source",
    candidates: "Source",
    *,
    spectra: "Source | None" = None,
    footprint: str | Path | None = None,
    survey: str = "galaxies",
    **options: Any,
) -> "Table":
    """Measure and judge candidates in one call, and leave no catalog behind.

    Parameters
    ----------
    galaxies, candidates, spectra
        Files, or tables of astropy, pandas or pyarrow.
    footprint
        The file of the survey's mask, as for `import_footprint`.
    survey
        A name such as "sdss" also tells the filters. Otherwise give `filters` or `curves`.
    **options
        Any keyword of `import_galaxies`, `cluster` or `confirm`, but for `db`.

    Returns
    -------
    astropy.table.Table
        The results, a row for each candidate. If there is too little sky for verdicts, they are
        `unjudged`, and a logged warning says why.
    """
    takes = [signature(step).parameters.keys() - {"source", "run", "db"} for step in _STEPS]
    if unknown := options.keys() - set().union(*takes):
        raise UsageError(f"`measure` has no option {min(unknown)!r}.")
    importing, measuring, judging = ({k: options[k] for k in options.keys() & t} for t in takes)
    with scratch_folder() as folder:
        db = Path(folder) / "catalog.db"
        import_candidates(candidates, db=db)
        try:
            import_galaxies(galaxies, survey=survey, db=db, **importing)
            if spectra is not None:
                import_spectra(spectra, db=db)
            if footprint is not None:
                import_footprint(footprint, db=db)
            run = run_cluster(db=db, **measuring)
            try:
                run = run_confirm(db=db, **judging)
            except TooLittleSkyError as error:
                logging.getLogger("astroclust").warning("No verdict is possible. %s", error)
            return run.table()
        finally:
            with open_catalog(db) as catalog:
                blocks.drop_cached(catalog)
