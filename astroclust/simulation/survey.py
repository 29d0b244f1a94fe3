"""What a survey makes of the true galaxies: detections, magnitudes, photo-z and spectra."""

import numpy as np

from astroclust.simulation.colors import mstar_i
from astroclust.simulation.footprint import Footprint
from astroclust.simulation.options import BANDS, SkyOptions
from astroclust.simulation.populations import Galaxies

# The depth of each band less that of r, as the errors of SDSS DR8 galaxies have it.
_RELATIVE_DEPTH = np.array([[-0.55], [0.45], [0.0], [-0.5], [-1.8]])
# A detection needs this signal-to-noise ratio, and no error is below the floor.
_DETECTION_SNR = 6.0
_ERROR_FLOOR_MAG = 0.003
_MAG_PER_LN_FLUX = 2.5 / np.log(10)


def observe(
    rng: np.random.Generator, galaxies: Galaxies, strip: Footprint, options: SkyOptions
) -> tuple[Galaxies, dict[str, np.ndarray]]:
    """The detected galaxies, in order along the strip, and their measured columns."""
    ug, gr, ri, iz = galaxies.colors
    true_mag = galaxies.mag_i + np.array([ug + gr + ri, gr + ri, ri, np.zeros_like(ri), -iz])
    # Bright galaxies are larger, so more sky noise falls in their apertures.
    aperture = np.sqrt(1 + 10 ** (-0.3 * (galaxies.mag_i - 21))) * rng.lognormal(0, 0.22, len(ri))
    depth = options.depth_r - _MAG_PER_LN_FLUX * np.log(aperture)
    if options.depth_variation_mag:
        depth += strip.extra_depth_mag(galaxies.lon, galaxies.lat)
    depth = depth + _RELATIVE_DEPTH
    snr = 5 * np.exp((depth - true_mag) / _MAG_PER_LN_FLUX) + rng.standard_normal(depth.shape)

    detection_snr = np.hypot(snr[2], snr[3])
    rows = np.flatnonzero((detection_snr > _DETECTION_SNR) & (snr[3] > 2))
    rows = rows[np.argsort(galaxies.lon[rows])]
    rows = rows[strip.covers(galaxies.lon[rows], galaxies.lat[rows])]
    found, snr = galaxies.take(rows), snr.take(rows, 1)

    snr[snr < 1] = np.nan
    mag = depth.take(rows, 1) - _MAG_PER_LN_FLUX * np.log(snr / 5)
    mag += _ERROR_FLOOR_MAG * rng.standard_normal(mag.shape)
    error = np.sqrt((_MAG_PER_LN_FLUX / snr) ** 2 + _ERROR_FLOOR_MAG**2)
    columns = {}
    for k, band in enumerate(BANDS):
        columns[f"mag_{band}"] = mag[k] + options.color_offsets.get(band, 0.0)
        columns[f"mag_{band}_err"] = error[k]
    columns["mag_total"] = rng.normal(columns["mag_i"], np.hypot(0.04, error[3] / 2))
    columns["z_phot"], columns["z_phot_err"] = _photo_z(rng, found, detection_snr[rows])
    return found, columns


def _photo_z(
    rng: np.random.Generator, galaxies: Galaxies, snr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n = len(snr)
    relative_error = np.hypot(0.015, 0.5 / snr) * np.where(galaxies.is_red, 1, 1.7)
    z_phot = abs(rng.normal(galaxies.z, relative_error * (1 + galaxies.z)))
    outlier = rng.random(n) < 0.02 + 0.3 / snr
    z_phot[outlier] = rng.uniform(0.02, 1.3, outlier.sum())
    # Quoted errors are themselves uncertain, slightly hopeful, and blind to outliers.
    return z_phot, relative_error * (1 + z_phot) * rng.lognormal(-0.05, 0.15, n)


def take_spectra(
    rng: np.random.Generator, galaxies: Galaxies
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, redshifts and errors of a flux-limited sample and a luminous red one."""
    rows = np.flatnonzero(galaxies.mag_i < 19.9)
    bright = galaxies.take(rows)
    main = bright.mag_i + bright.colors[2] < 17.77
    luminous_red = bright.is_red & (bright.mag_i < mstar_i(bright.z) - 0.7)
    rows = rows[rng.random(len(rows)) < np.where(main, 0.9, 0.65 * luminous_red)]
    error = 3e-5 + 2.5e-4 * galaxies.z[rows]
    return rows, rng.normal(galaxies.z[rows], error), error
