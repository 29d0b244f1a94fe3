"""Galactic reddening."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from astroclust.errors import UsageError
from astroclust.progress import Progress, silent
from astroclust.sky import dust


def reddening(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """E(B-V) of Schlegel et al. (1998), as `import_galaxies(deredden=True)` would apply it.

    Parameters
    ----------
    ra, dec
        In degrees.

    Returns
    -------
    numpy.ndarray
        In mag, shape (n,). It is from the full map once that is downloaded, else the coarse one.
    """
    ra, dec = np.broadcast_arrays(np.ravel(ra), np.ravel(dec))
    if not (np.isfinite(ra) & (np.abs(dec) <= 90)).all():
        raise UsageError("A position is RA and Dec in degrees, with Dec from -90 to 90.")
    return dust.ebv_at(ra, dec, dust.best_map())


def download_dust_map(*, progress: Progress = silent) -> Path:
    """Download the full dust map (130 MB) into your cache folder, unless it is there already.

    Returns
    -------
    pathlib.Path
        The folder that holds it.
    """
    from astroclust.ingest.archives.dust_download import download_full_map

    download_full_map(progress)
    return dust.full_map_folder()
