"""The whole job on a simulated sky."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from astropy.table import Table, join

from astroclust.api import import_
from astroclust.api.cluster import cluster
from astroclust.api.confirm import confirm
from astroclust.catalog.database import CatalogPath
from astroclust.drafts import draft_folder, scratch_folder
from astroclust.engine.record import check_seed
from astroclust.errors import AstroclustError
from astroclust.progress import Progress, silent
from astroclust.science.accuracy import redshift_scores
from astroclust.simulation import simulate_sky


def demo(
    *,
    db: CatalogPath = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = silent,
) -> Table:
    """Simulate a sky, import it, cluster and confirm.

    Parameters
    ----------
    db
        A new file to keep the catalog in. By default it is thrown away.
    seed, workers, progress
        As for `cluster`.

    Returns
    -------
    astropy.table.Table
        For each candidate, the recovered values beside the true ones.
    """
    check_seed(seed)
    with _draft(None if db is None else Path(db).expanduser()) as path:
        sky = simulate_sky(seed=seed)
        import_.import_galaxies(
            sky.galaxies, survey="s82-simulated", filters="sdss", db=path, progress=progress
        )
        import_.import_candidates(sky.candidates, db=path)
        import_.import_spectra(sky.spectra, db=path)
        cluster(seed=seed, workers=workers, db=path, progress=progress)
        found = confirm(workers=workers, db=path, progress=progress)
    truth = Table(
        [sky.clusters[name] for name in ("name", "z", "richness")],
        names=("candidate", "z_true", "richness_true"),
    )
    table = join(found, truth, keys="candidate", join_type="left")[
        "candidate", "status", "p_false", "z_true", "z_phot", "z_spec", "richness_true", "richness"
    ]
    z, z_true = (np.ma.filled(table[name], np.nan) for name in ("z_phot", "z_true"))
    real, confirmed = np.isfinite(z_true), table["status"] == "confirmed"
    scores = redshift_scores(z, z_true)
    table.meta["sky"] = (
        f"Simulated sky, across RA 0: {len(sky.galaxies):,} galaxies, {len(table)} candidates. "
        f"Those with no z_true are false. Method: {found.meta['method']}."
    )
    table.meta["outcome"] = (
        f"Confirmed {np.sum(confirmed & real)} of {real.sum()} real clusters and "
        f"{np.sum(confirmed & ~real)} of {np.sum(~real)} false candidates. Simulated redshift "
        f"scatter (NMAD) {scores['nmad']:.4f}; outliers: {scores['n_outliers']}."
    )
    return table


@contextmanager
def _draft(kept: Path | None) -> Iterator[Path]:
    """A catalog that takes its name only when whole, so that a stopped demo can be run again."""
    try:
        with draft_folder(kept) if kept else scratch_folder() as folder:
            if kept:
                _require_new(kept)
            yield (draft := Path(folder, "demo.db"))
            if kept:
                _require_new(kept)
                draft.rename(kept)
    except OSError as error:
        where = kept or "The demo's catalog"
        raise AstroclustError(f"{where} cannot be written: {error.strerror}.") from error


def _require_new(path: Path) -> None:
    if path.exists():
        raise AstroclustError(f"{path} exists. The demo keeps simulated galaxies out of real work.")
