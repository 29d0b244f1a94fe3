"""A stand-in for the server of the full dust map."""

from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from astroclust.sky import dust


def dust_server(folder):
    """A loopback server of two small hemispheres, in which E(B-V) is |b| / 100, plus 1 if south."""
    folder.mkdir()
    for name, sign in zip(dust.FULL_MAP_FILES, (1, -1), strict=True):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["GLON-ZEA", "GLAT-ZEA"], [270, 90 * sign]
        wcs.wcs.crpix, wcs.wcs.cdelt = [100.5, 100.5], [-0.81, 0.81]
        latitude = wcs.wcs_pix2world(*np.meshgrid(*[np.arange(200)] * 2), 0)[1]
        image = np.nan_to_num(sign * latitude / 100) + (sign < 0)
        fits.writeto(folder / name, image.astype("f4"), wcs.to_header())
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    return HTTPServer(("127.0.0.1", 0), partial(handler, directory=folder))
