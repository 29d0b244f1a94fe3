"""What build_color_models.py fits to: stellar populations, and the galaxies of each survey."""

import numpy as np
from astropy.io import fits
from astropy.table import Table

from astroclust.colors import REDSHIFTS as Z
from astroclust.colors import at_redshift
from astroclust.colors.spectrum import (
    WAVELENGTHS,
    Tracks,
    photon_weights,
)
from astroclust.curves import read_band
from astroclust.sky import geometry

# The share of the stars with [M/H] = 0.22; the rest have the Sun's.
METAL_RICH_SHARE = 0.5


def hats(knots, at=WAVELENGTHS):
    return np.array([np.interp(np.log(at), np.log(knots), row) for row in np.eye(len(knots))])


def colors_of(values):
    return -np.diff(values)


class Populations:
    """Simple stellar populations, as f_nu over WAVELENGTHS for each unit of mass."""

    def __init__(self, folder):
        solar, rich = (sorted(folder.glob(f"Eun1.30Zp{metals}T*")) for metals in ("0.00", "0.22"))
        self.ages = np.array([float(path.name[14:21]) for path in solar])
        self.flux = (1 - METAL_RICH_SHARE) * np.array([self.read(path) for path in solar])
        self.flux += METAL_RICH_SHARE * np.array([self.read(path) for path in rich])

    @staticmethod
    def read(path):
        flux, header = fits.getdata(path, header=True)
        wave = header["CRVAL1"] + header["CDELT1"] * np.arange(len(flux))
        half_step = np.sqrt(WAVELENGTHS[1] / WAVELENGTHS[0])
        edges = np.append(WAVELENGTHS / half_step, WAVELENGTHS[-1] * half_step)
        binned = np.diff(np.interp(edges, wave, np.cumsum(flux, dtype=float))) * WAVELENGTHS
        # The models run from 1680 Å to 5 µm. They go on level in the blue, and as a black body in
        # the red.
        first, last = np.searchsorted(WAVELENGTHS, (1750, 49_000))
        binned[:first] = binned[first : first + 20].mean()
        binned[last:] = binned[last - 20 : last].mean() * (WAVELENGTHS[last:] / 49_000) ** -2
        return binned

    def composite(self, age_gyr, decline_gyr):
        """The light of stars that began to form so long ago, at a declining rate."""
        ages = np.linspace(0.01, age_gyr, 1000)
        mass = hats(self.ages, ages) @ np.exp((ages - age_gyr) / decline_gyr)
        return mass / mass.sum() @ self.flux


class Galaxies:
    """Red galaxies of one survey. `last` is the last redshift at which each colour is trusted."""

    def __init__(self, table, z, filters, bands, last, reference="i"):
        self.z, self.last = np.array(z, float), np.array(last)
        self.bands = [filters[band] for band in bands]
        self.weights = np.array([photon_weights(band) for band in self.bands])
        self.mags, errors = (
            np.transpose([np.ma.filled(table[f"mag_{b}{e}"], np.nan) for b in bands])
            for e in ("", "_err")
        )
        self.colors, self.i_mag = colors_of(self.mags), self.mags[:, bands.index(reference)]
        self.i_index = bands.index(reference)
        self.errors, steps = errors, np.diff(np.eye(len(bands)))
        self.noise = np.einsum("bi,nb,bj->nij", steps, errors**2, steps)

    def tracks(self, spectrum):
        return Tracks(*np.stack([spectrum.tracks(band) for band in self.bands], axis=-1))

    def band_means(self, spectrum, curves):
        """What each rest-frame curve, in magnitudes, adds to each band: (curve, z, band)."""
        light = self.weights * spectrum.flux
        return (light @ curves.T / light.sum(axis=-1, keepdims=True)).T

    def dmag_star(self, tracks):
        return self.i_mag - at_redshift(self.z, tracks.central[:, self.i_index])

    def central_residuals(self, spectrum):
        return self.colors - at_redshift(self.z, colors_of(self.tracks(spectrum).central))

    def medians(self, spectrum, half_width):
        """The median residual colours at each redshift, and their errors; inf where unknown."""
        return self.binned(self.central_residuals(spectrum), half_width, fewest=15)

    def satellite_residuals(self, spectrum):
        tracks = self.tracks(spectrum)
        tilted = at_redshift(self.z, colors_of(tracks.slope)) * self.dmag_star(tracks)[:, None]
        offset = at_redshift(self.z, colors_of(tracks.satellite))
        return self.central_residuals(spectrum) - offset - tilted

    def red_medians(self, spectrum, red, half_width):
        """The same for the bright red galaxies among all types, which are taken as satellites."""
        red = red & (self.dmag_star(self.tracks(spectrum)) < 1.2)
        residual = np.where(red[:, None], self.satellite_residuals(spectrum), np.nan)
        return self.binned(residual, half_width, fewest=5)

    def binned(self, residual, half_width, fewest):
        medians = np.zeros((len(Z), len(self.last)))
        errors = np.full_like(medians, np.inf)
        for index, color in np.argwhere(Z[:, None] <= self.last):
            near = residual[np.abs(self.z - Z[index]) < half_width, color]
            near = near[np.isfinite(near)]
            if len(near) > fewest:
                medians[index, color] = np.median(near)
                spread = 1.86 * np.median(np.abs(near - medians[index, color]))
                errors[index, color] = spread / np.sqrt(len(near))
        # Neighbouring redshifts share their galaxies.
        return medians, errors * np.sqrt(2 * half_width / (Z[1] - Z[0]))


def in_own_filters(folder, table, z, last, reference):
    """Galaxies of a set that comes with its curves, in the bands that most of them have."""
    curves = {path.stem: read_band(path) for path in (folder / "filters").iterdir()}
    bands = [band for band in curves if np.ma.count(table[f"mag_{band}"]) > len(table) / 2]
    bands.sort(key=lambda band: curves[band].wavelength)
    return Galaxies(table, z, curves, bands, np.full(len(bands) - 1, last), reference)


def cluster_redshifts(folder, table, left_out):
    """In a set of pointed fields, the redshift of each row's cluster; NaN if that is left out."""
    clusters = Table.read(folder / "truth.csv")
    z = np.where(np.isin(clusters["name"], left_out), np.nan, clusters["z_true"])
    places = table["ra"], table["dec"], clusters["ra"], clusters["dec"]
    return z[geometry.nearest_within(*places, 30)]


def with_spectra(folder, spectra, last, reference):
    """The galaxies of a set that have one of these spectra."""
    table = Table.read(folder / "galaxies.csv.gz", format="ascii.csv")
    row = geometry.nearest_within(spectra["ra"], spectra["dec"], table["ra"], table["dec"], 1 / 60)
    kept = (row >= 0) & (spectra["z_spec"] > 0.05) & (spectra["z_spec"] < Z[-1])
    return in_own_filters(folder, table[row[kept]], spectra["z_spec"][kept], last, reference)
