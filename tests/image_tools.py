"""Images with one galaxy drawn in, placed by astropy alone, and a catalog that holds it."""

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.wcs import WCS

import astroclust
from astroclust.sky import geometry
from review_tools import run


def small_catalog(folder, ra, dec):
    """A run on the candidate "c", and the position of its central galaxy, "g0"."""
    rng, db = np.random.default_rng(2), folder / "astroclust.db"
    east, north = rng.uniform(-9, 9, (2, 1500))
    kept = ~((east < -2) & (north < -2)) & (np.hypot(east - 0.8, north + 0.5) > 0.4)
    east, north = np.r_[0.8, 0.3, -0.4, east[kept]], np.r_[-0.5, 0.2, 0.1, north[kept]]
    at, row = geometry.from_plane(east, north, ra, dec), np.arange(len(east))
    galaxies = Table({"id": [f"g{n}" for n in row], "ra": at[0], "dec": at[1]})
    galaxies["mag_r"] = np.r_[17, rng.uniform(19, 22, len(row) - 1)]
    galaxies["z_phot"] = np.where(row < 3, 0.2, 0.9)
    astroclust.import_galaxies(galaxies, survey="made-up", db=db)
    astroclust.import_candidates(Table({"name": ["c"], "ra": [ra], "dec": [dec]}), db=db)
    run(db)
    return db, (at[0][0], at[1][0])


def wcs_at(ra, dec, shape, arcsec, turn_deg=0, flip=False, frame="icrs"):
    center = SkyCoord(ra, dec, unit="deg").transform_to(frame).spherical
    wcs, turn = WCS(naxis=2), np.radians(turn_deg)
    wcs.wcs.ctype = ("RA---TAN", "DEC--TAN") if frame == "icrs" else ("GLON-TAN", "GLAT-TAN")
    wcs.wcs.crval = center.lon.deg, center.lat.deg
    wcs.wcs.crpix = (shape[1] + 1) / 2, (shape[0] + 1) / 2
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    wcs.wcs.cd = rotation @ np.diag([1 if flip else -1, 1]) * arcsec / 3600
    return wcs


def blob(wcs, shape, ra, dec, sigma_pixels):
    x, y = wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg"))
    rows, columns = np.indices(shape)
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma_pixels**2))


def centroid(picture):
    """Of the bright pixels, as shares of the width and of the height from the upper left."""
    light = (np.asarray(picture, float).mean(axis=2) - 100).clip(0)
    rows, columns = np.indices(light.shape) + 0.5
    y, x = (np.average(index, weights=light) for index in (rows, columns))
    return x / light.shape[1], y / light.shape[0]
