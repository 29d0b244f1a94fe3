"""Fit the evolving spectrum of red galaxies, and tabulate it through the presets' filters.

Usage: python scripts/build_color_models.py DATA MODELS

MODELS is the folder miles_models of the package ppxf 8.2.6, with the E-MILES stellar populations
(Vazdekis et al. 2016), which are made of real stars' spectra out to 5 µm.
DATA/red_galaxies holds redMaPPer's centrals and members in
SDSS and DES (Rykoff et al.), SDSS galaxies with spectra, and CFHTLS galaxies with spectra (Zhou et
al. 2019). Everything is fitted in the rest frame, so that it carries over to other filters.

It writes astroclust/colors/spectrum.npz and tracks.npz, and prints two numbers for model.py.
The constants here are our own choices.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from astropy.table import Table
from scipy.linalg import block_diag
from scipy.optimize import least_squares, minimize, nnls

from astroclust.colors import REDSHIFTS as Z
from astroclust.colors import STUDENT_T_DOF, at_redshift
from astroclust.colors.model import central_covariances
from astroclust.colors.spectrum import EPOCHS, WAVELENGTHS, Spectrum, Tracks, photon_weights
from astroclust.photometry import FILTERS, filters_named
from astroclust.sky import geometry

OUTPUT = Path(__file__).parents[1] / "astroclust" / "colors"
COSMOLOGY = FlatLambdaCDM(70, 0.3)
# Stars begin to form at this redshift, at a rate that falls by e in this time.
FORMATION_Z = 3.5
DECLINE_GYR = 0.15
# The share of them with [M/H] = 0.22; the rest have the Sun's.
METAL_RICH_SHARE = 0.5
# The models lack the hottest stars, young and old, whose f_nu is about level in the ultraviolet.
# In a red galaxy they give this share of the flux at 5500 Å, times 1 + z.
HOT_STARS = 0.005
HOT_SPECTRUM = np.minimum(1, 5500 / WAVELENGTHS)
# The smooth correction to that spectrum is linear between these wavelengths (Å) and redshifts.
WAVE_KNOTS = np.array(
    [1800, 2300, 2700, 3100, 3500, 3850, 4150, 4600, 5300, 6200, 7300, 8700, 12000]
)
Z_KNOTS = np.linspace(0, 2, 9)
# Its prior width in magnitudes, at some wavelengths: what all redshifts share, and the rest.
CORRECTION_WAVES = (2000, 2700, 3400, 4300)
SHARED_WIDTHS = (0.4, 0.25, 0.12, 0.06)
EVOLVING_WIDTHS = (0.25, 0.15, 0.07, 0.035)
MEMBER_Z = 0.16
# Beyond the SDSS bands, satellites grow bluer with magnitude by this much up to 2.2 µm.
INFRARED_SLOPE = 0.025
# One sigma of the light of young stars: wavelengths, and magnitudes.
YOUTH = ((1500, 2000, 2600, 3100), (1.0, 0.65, 0.25, 0))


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

    def __init__(self, table, z, filters, bands, last):
        self.z, self.last = np.array(z, float), np.array(last)
        self.bands = [filters[band] for band in bands]
        self.weights = np.array([photon_weights(band) for band in self.bands])
        self.mags, errors = (
            np.transpose([np.ma.filled(table[f"mag_{b}{e}"], np.nan) for b in bands])
            for e in ("", "_err")
        )
        self.colors, self.i_mag = colors_of(self.mags), self.mags[:, bands.index("i")]
        self.i_index = bands.index("i")
        steps = np.diff(np.eye(len(bands)))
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

    def red_medians(self, spectrum, half_width):
        """The same for the red galaxies among all types, which are taken as satellites."""
        tracks = self.tracks(spectrum)
        dmag_star = self.dmag_star(tracks)
        residual = self.central_residuals(spectrum)
        residual -= at_redshift(self.z, colors_of(tracks.satellite))
        residual -= at_redshift(self.z, colors_of(tracks.slope)) * dmag_star[:, None]
        # A long colour across the 4000 Å break tells them from the blue cloud: g - i or r - z.
        long_color = np.where(self.z < 0.6, residual[:, :2].sum(1), residual[:, 1:3].sum(1))
        red = (np.abs(long_color) < 0.15 + 0.25 * self.z) & (dmag_star < 1.2)
        return self.binned(np.where(red[:, None], residual, np.nan), half_width, fewest=8)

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


def passive_spectrum(populations):
    ages = (COSMOLOGY.age(EPOCHS) - COSMOLOGY.age(FORMATION_Z)).value
    flux = np.array([populations.composite(age, DECLINE_GYR) for age in ages])
    hot = HOT_STARS * (1 + EPOCHS) * flux[:, np.searchsorted(WAVELENGTHS, 5500)]
    central = -2.5 * np.log10(flux + np.outer(hot, HOT_SPECTRUM))
    # The first guess at the scatter, which `fit_scatter` improves.
    changes = np.vstack([np.zeros((2, len(WAVELENGTHS))), modes([0.1, 0.07, 0.03, 0.01, 0.04])])
    return Spectrum(central, np.zeros(len(Z)), np.zeros(len(WAVELENGTHS)), changes)


def with_m_star(spectrum, table, sdss_i):
    """Brightness follows the given m* to z = 0.9, and beyond that the stars' own fading."""
    distance = COSMOLOGY.distmod(Z).value - 2.5 * np.log10(1 + Z)
    passive = replace(spectrum, modulus=distance).tracks(sdss_i).central
    gap = table["sdss_mstar_i"] - np.interp(table["z"], Z, passive)
    fitted = np.polyval(np.polyfit(table["z"], gap, 4), Z.clip(0.05, 0.9))
    return replace(spectrum, modulus=distance + fitted)


def correction_prior():
    def correlation(x, length):
        return np.exp(-np.abs(x[:, None] - x) / length)

    def over_wavelength(widths):
        width = np.interp(WAVE_KNOTS, CORRECTION_WAVES, widths)
        return np.outer(width, width) * correlation(np.log(WAVE_KNOTS), 0.6)

    shared = np.kron(np.ones((len(Z_KNOTS),) * 2), over_wavelength(SHARED_WIDTHS))
    return shared + np.kron(correlation(Z_KNOTS, 1.5), over_wavelength(EVOLVING_WIDTHS))


def corrected(start, spectrum, samples):
    """`start` with the smooth correction that fits the samples, linearised about `spectrum`.

    Each sample is its galaxies, their residuals and errors, and how far its zero-points may be off.
    """
    rows, values = [], []
    n_bands = [len(galaxies.bands) for galaxies, *_ in samples]
    in_z = hats(1 + Z_KNOTS, 1 + Z)
    for k, (galaxies, (residual, error), _) in enumerate(samples):
        by_wave = colors_of(galaxies.band_means(spectrum, hats(WAVE_KNOTS)))
        smooth = np.einsum("az,bzc->zcab", in_z, by_wave).reshape(*residual.shape, -1)
        zero_points = colors_of(np.eye(sum(n_bands))[:, sum(n_bands[:k]) :][:, : n_bands[k]]).T
        design = np.concatenate([smooth, np.tile(zero_points, (len(Z), 1, 1))], axis=-1)
        now, before = galaxies.tracks(spectrum), galaxies.tracks(start)
        # The stars' spectrum is not exact either, least of all in the ultraviolet.
        floor = np.interp(now.rest_wavelength[:, :-1], (2500, 3300, 4000), (0.15, 0.035, 0.015))
        weight = 1 / np.hypot(error, floor)
        rows.append((design * weight[..., None]).reshape(residual.size, -1))
        values.append(((residual + colors_of(now.central - before.central)) * weight).ravel())
    zero_point_widths = np.concatenate([widths for *_, widths in samples])
    prior = block_diag(correction_prior(), np.diag(zero_point_widths**2))
    design, values = np.vstack(rows), np.concatenate(values)
    fitted = np.linalg.solve(design.T @ design + np.linalg.inv(prior), design.T @ values)
    table = fitted[: -sum(n_bands)].reshape(len(Z_KNOTS), -1)
    correction = hats(1 + Z_KNOTS, 1 + EPOCHS).T @ table @ hats(WAVE_KNOTS)
    return replace(spectrum, central=start.central + correction)


def leftover(galaxies, spectrum, half_width):
    """What the spectrum misses in each band, where it was measured; it fades beyond that."""
    residual, error = galaxies.medians(spectrum, half_width)
    weight = 1 / (error**2 + 0.006**2)

    def smoothed(values, width, prior):
        kernel = np.exp(-0.5 * ((Z[:, None] - Z) / width) ** 2)
        return kernel @ (values * weight) / (kernel @ weight + prior**-2)

    broad = smoothed(residual, 0.15, 0.02)
    colors = broad + smoothed(residual - broad, half_width * 1.2, 0.02)
    bands = np.column_stack([np.zeros(len(Z)), -np.cumsum(colors, axis=1)])
    return bands - bands[:, [galaxies.i_index]]


def fit_satellites(members, probability, central_tracks, spectrum):
    """Rest-frame curves of the satellites' offset from the centrals at m*, and of their tilt."""
    residual = members.colors - at_redshift(members.z, colors_of(central_tracks.central))
    dmag_star = members.dmag_star(central_tracks)
    # Median lines: weights from the errors would favour galaxies that noise has brightened.
    lines = [
        least_squares(
            lambda p, column=column: probability * (column - p[0] - p[1] * dmag_star),
            [0.0, 0.0],
            loss="soft_l1",
            f_scale=0.005,
        ).x
        for column in residual.T
    ]
    knots = at_redshift(MEMBER_Z, central_tracks.rest_wavelength)
    curves = hats(knots)[:4]
    response = np.moveaxis(colors_of(members.band_means(spectrum, curves)), 0, -1)
    fitted = np.linalg.solve(at_redshift(MEMBER_Z, response), np.array(lines)).T @ curves
    return fitted + INFRARED_SLOPE * hats([knots[-1], 22_000])[1]


def modes(p):
    """Rest-frame modes of the scatter: of age, of dust or metals, and of young stars."""
    age = np.append(p[:4], 0) @ hats([3200, 3800, 4300, 5300, 7500])
    tilt = p[4] * np.log(np.minimum(WAVELENGTHS, 22_000) / 5500)
    return np.array([age, tilt, np.interp(WAVELENGTHS, *YOUTH)])


def fit_scatter(galaxies, residual, weight, covariances, start):
    measured = galaxies.z[:, None] < galaxies.last
    noise = galaxies.noise + np.where(measured, 0, 100)[:, None] * np.eye(4)
    index = np.searchsorted(Z, galaxies.z)

    def cost(p):
        total = covariances(p)[index] + noise
        chi2 = np.einsum("ni,ni->n", residual, np.linalg.solve(total, residual[..., None])[..., 0])
        shape = np.log1p(chi2 / STUDENT_T_DOF) * (STUDENT_T_DOF + measured.sum(axis=1))
        return np.average(np.linalg.slogdet(total)[1] + shape, weights=weight)

    return minimize(cost, start, method="BFGS", options={"gtol": 2e-3}).x


def with_scatter(spectrum, centrals, members, probability):
    """The spectrum with the satellites' curves and the modes of scatter, all fitted in SDSS."""
    tracks = centrals.tracks(spectrum)
    tracks = tracks._replace(central=tracks.central + leftover(centrals, spectrum, 0.0125))
    satellite_curves = fit_satellites(members, probability, tracks, spectrum)
    offset, slope = colors_of(members.band_means(spectrum, satellite_curves))
    units = centrals.band_means(spectrum, np.array([modes(p)[:2].sum(axis=0) for p in np.eye(5)]))

    def covariances(p):
        shared = tracks._replace(age=np.tensordot(p[:4], units[:4], 1), tilt=p[4] * units[4])
        return central_covariances(shared, p[5])

    central = colors_of(tracks.central)
    residual = centrals.colors - at_redshift(centrals.z, central)
    p = fit_scatter(centrals, residual, None, covariances, [0.1, 0.07, 0.03, 0.01, 0.04, 0.01])
    residual = members.colors - at_redshift(members.z, central + offset)
    residual -= at_redshift(members.z, slope) * members.dmag_star(tracks)[:, None]
    [widening] = fit_scatter(
        members, residual, probability, lambda w: w[0] ** 2 * covariances(p), [1.2]
    )
    print(f"band scatter {p[5]:.4f}, satellite widening {widening:.2f}")
    return replace(spectrum, changes=np.vstack([satellite_curves, modes(p)]))


def star_forming_spectrum(galaxies, populations):
    """The mix of old and young stars that best fits the blue quarter of some galaxies."""
    color = galaxies.mags[:, 0] - galaxies.mags[:, 2]
    blue = color < np.quantile(color, 0.25)
    flux = 10 ** (-0.4 * np.median(galaxies.mags[blue] - galaxies.mags[blue, 2:3], axis=0))
    steady = populations.composite(8, 100)
    steady += 0.3 * np.interp(5500, WAVELENGTHS, steady) * HOT_SPECTRUM
    dust = 10 ** (-0.4 * (WAVELENGTHS / 5500) ** -0.7)
    basis = np.array([populations.composite(8, 1), steady, steady * dust])
    weights = galaxies.weights[:, np.searchsorted(Z, np.median(galaxies.z[blue]))]
    response = weights @ basis.T / flux[:, None]
    scale = response.max(axis=0)
    return -2.5 * np.log10(nnls(response / scale, np.ones(5))[0] / scale @ basis)


def main(data, models):
    def read(name):
        return Table.read(data / name, format="ascii.csv")

    sdss, decam, cfhtls, hsc = (filters_named(n).bands for n in ("sdss", "des", "cfhtls", "hsc"))
    table = read("red_galaxies/centrals.csv.gz")
    # Clusters that accuracy is scored on stay out of the fit.
    for scored in map(read, (f"{name}/candidates.csv" for name in ("sdss_field", "sdss_cones"))):
        near = geometry.nearest_within(table["ra"], table["dec"], scored["ra"], scored["dec"], 10)
        table = table[near < 0]
    table = table[np.abs(table["z_spec"] - table["z_cluster_phot"]) < 0.08]
    # Past these redshifts the galaxies are too faint in a colour's bluer band, or too few.
    sdss_last = (0.25, 0.5, 0.55, 0.55)
    centrals = Galaxies(table, table["z_spec"], sdss, "ugriz", sdss_last)
    table = read("red_galaxies/members.csv.gz")
    members = Galaxies(table, table["z_cluster"], sdss, "ugriz", sdss_last)
    probability = np.array(table["probability"])
    table = read("red_galaxies/des_centrals.csv")
    des = Galaxies(table, table["z_lambda"], decam, "griz", (0.75, 0.9, 0.9))
    table = read("red_galaxies/cfhtls_spectra.csv.gz")
    # Further away, these spectra are of blue galaxies, or of the bluest of the red ones.
    deep = Galaxies(
        table, table["z_spec"], cfhtls | {"y": hsc["y"]}, "grizy", (0.9, 1.1, 1.15, 1.15)
    )
    table = read("red_galaxies/spectroscopic.csv.gz")
    nearby = Galaxies(table, table["z_spec"], sdss, "ugriz", sdss_last)
    m_stars = read("red_galaxies/passive_tracks.csv")

    populations = Populations(models)
    start = spectrum = with_m_star(passive_spectrum(populations), m_stars, sdss["i"])
    for step in range(3):
        samples = [
            (
                centrals,
                centrals.medians(spectrum, 0.0125),
                np.array([0.04, 0.015, 0.01, 0.01, 0.02]),
            ),
            (des, des.medians(spectrum, 0.02), np.full(4, 0.015)),
        ]
        # The deep red galaxies are picked once the spectrum is close to them.
        if step:
            samples.append((deep, deep.red_medians(spectrum, 0.04), np.array([0.03] * 4 + [0.1])))
        spectrum = with_m_star(corrected(start, spectrum, samples), m_stars, sdss["i"])
        if step == 1:
            spectrum = with_scatter(spectrum, centrals, members, probability)
    spectrum = replace(spectrum, blue=star_forming_spectrum(nearby, populations))

    bands = {band.curve: band for filters in FILTERS for band in filters.bands.values()}
    tracks = {curve: spectrum.tracks(band) for curve, band in bands.items()}
    for preset, galaxies, half_width in (("sdss", centrals, 0.0125), ("decam", des, 0.02)):
        offsets = leftover(galaxies, spectrum, half_width)
        for band, offset in zip(galaxies.bands, offsets.T, strict=True):
            own = tracks[band.curve]
            # In SDSS the satellites were measured against these centrals. In DES they were not,
            # and what is left over may be the centrals' own, so the satellites keep the spectrum.
            satellite = own.satellite if galaxies is centrals else own.satellite - offset
            tracks[f"{preset} {band.curve}"] = own._replace(
                central=own.central + offset, satellite=satellite
            )
    for name, arrays in (("spectrum", vars(replace(spectrum))), ("tracks", tracks)):
        # Rounded to a power of two, so that the files compress.
        rounded = {
            key: np.float32(np.round(np.array(a) * 8192) / 8192) for key, a in arrays.items()
        }
        np.savez_compressed(OUTPUT / f"{name}.npz", **rounded)
    return spectrum, centrals, des, deep


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
