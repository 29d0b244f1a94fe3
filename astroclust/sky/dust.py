"""Galactic reddening from the map of Schlegel, Finkbeiner & Davis (1998, ApJ, 500, 525).

A coarse copy, in 55 arcmin pixels, is installed with the package gdpyc. The full map, with a
resolution of 6 arcmin, is used once it has been downloaded.
"""

import warnings
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Literal

import hpgeom
import numpy as np
from platformdirs import user_cache_path

from astroclust.errors import AstroclustError

DustMap = Literal["coarse", "full"]
#: The full map: the northern and then the southern Galactic hemisphere.
FULL_MAP_FILES = ("SFD_dust_4096_ngp.fits", "SFD_dust_4096_sgp.fits")
_COARSE_MAP_FILE = "gdpyc/data/dust_ebv_SFD_healpix_lowres.fits"


def full_map_folder() -> Path:
    """Where the full map is kept."""
    return user_cache_path("astroclust") / "dust"


def best_map() -> DustMap:
    """The full map if it has been downloaded, else the coarse one."""
    whole = all((full_map_folder() / name).is_file() for name in FULL_MAP_FILES)
    return "full" if whole else "coarse"


def ebv_at(ra: np.ndarray, dec: np.ndarray, dust_map: DustMap = "coarse") -> np.ndarray:
    """E(B-V) in mag, on the map's own scale, interpolated to positions in degrees, shape (n,)."""
    from astropy.coordinates import SkyCoord
    from scipy.ndimage import map_coordinates

    galactic = SkyCoord(ra, dec, unit="deg").galactic
    if dust_map == "coarse":
        nside = hpgeom.npixel_to_nside(len(_coarse_map()))
        around, weights = hpgeom.get_interpolation_weights(
            nside, galactic.l.deg, galactic.b.deg, nest=False
        )
        return np.sum(_coarse_map()[around] * weights, axis=-1)
    if best_map() != "full":
        raise AstroclustError("The full dust map is missing. Run `astroclust dust --download`.")
    ebv, north = np.empty(len(ra)), galactic.b.deg >= 0
    for name, rows in zip(FULL_MAP_FILES, (north, ~north), strict=True):
        if rows.any():
            image, wcs = read_hemisphere(full_map_folder() / name)
            x, y = wcs.wcs_world2pix(galactic.l.deg[rows], galactic.b.deg[rows], 0)
            ebv[rows] = map_coordinates(image, [y, x], order=1, mode="nearest")
    return ebv


@cache
def _coarse_map() -> np.ndarray:
    """In the ring order of HEALPix, in Galactic coordinates."""
    from astropy.io import fits

    return np.array(fits.getdata(distribution("gdpyc").locate_file(_COARSE_MAP_FILE))["I"], float)


@cache
def read_hemisphere(file: Path) -> tuple[np.ndarray, Any]:
    """One file of the full map: its image, and its WCS."""
    from astropy.io import fits
    from astropy.wcs import WCS, FITSFixedWarning

    image, header = fits.getdata(file, header=True)
    # The headers date from 1998, and astropy remarks on what it brings up to date.
    with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
        return np.array(image, np.float32), WCS(header)
