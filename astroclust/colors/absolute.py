"""Absolute magnitudes of a cluster's galaxies."""

import numpy as np

from astroclust.colors.model import MOST_BANDS
from astroclust.colors.redshifts import at_redshift
from astroclust.colors.spectrum import WAVELENGTHS, shipped_spectrum, tracks_of
from astroclust.colors.survey_bands import model_of
from astroclust.columns import ReadColumns
from astroclust.photometry import Filters
from astroclust.sky.cosmology import Cosmology
from astroclust.survey import Sample, Survey

#: SDSS r as a top hat, in Å.
_REST_BAND = (5450, 6950)


def absolute_magnitudes(
    galaxies: ReadColumns, z: np.ndarray, filters: Filters, cosmology: Cosmology
) -> np.ndarray:
    """AB magnitudes in rest-frame r, shape (n,); NaN where the redshift or every band is unknown.

    Each comes from the measured band that lies nearest to that one, so the K-correction, which is
    a red galaxy's, depends little on the galaxy's type. It is total if there is a `mag_total`.
    """
    spectrum = shipped_spectrum()
    absolute, gap = np.full(len(z), np.nan), np.full(len(z), np.inf)
    in_band = (_REST_BAND[0] < WAVELENGTHS) & (_REST_BAND[1] > WAVELENGTHS)
    at_rest = spectrum.modulus - 2.5 * np.log10(spectrum.flux[:, in_band].mean(axis=1))
    bands = [b for b in filters.bands if f"mag_{b}" in galaxies and b not in filters.left_out]
    for name in bands:
        band = filters.bands[name]
        mag = galaxies[f"mag_{name}"] + at_redshift(z, at_rest - tracks_of(band).central)
        own_gap = np.abs(np.log(band.wavelength / (1 + z) / np.mean(_REST_BAND)))
        nearer = np.isfinite(mag) & (own_gap < gap)
        absolute, gap = np.where(nearer, mag, absolute), np.where(nearer, own_gap, gap)
    if "mag_total" in galaxies and 1 < len(bands) <= MOST_BANDS:
        sample = Survey(
            name="", columns=tuple(galaxies), sample=lambda: Sample(galaxies, 0), filters=filters
        )
        absolute += np.nan_to_num(
            galaxies["mag_total"] - galaxies[f"mag_{model_of(sample).total_band}"]
        )
    distance_pc = 1e6 * cosmology.luminosity_distance_mpc(np.where(z > 0, z, np.nan))
    return np.asarray(absolute - 5 * np.log10(distance_pc / 10) + 2.5 * np.log10(1 + z))
