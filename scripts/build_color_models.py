"""Fit the evolving spectrum of red galaxies, and tabulate it through the presets' filters.

Usage: python scripts/build_color_models.py DATA MODELS [CLUSTER ...]

MODELS is the folder miles_models of the package ppxf 8.2.6, with the E-MILES stellar populations
(Vazdekis et al. 2016), which are made of real stars' spectra out to 5 µm.

DATA/red_galaxies holds redMaPPer's centrals and members in SDSS and DES (Rykoff et al.), SDSS
galaxies with spectra, and CFHTLS galaxies with spectra (Zhou et al. 2019). DATA/cosmos adds field
galaxies with spectra in the near infrared. DATA/clash and DATA/gogreen add clusters in the near
infrared and past z = 1. Accuracy is scored on those too, so name some to leave them out and
cross-validate. Everything is fitted in the rest frame, so that it carries over to other filters.

It writes astroclust/colors/spectrum.npz and tracks.npz, and prints two numbers for model.py.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from color_model_inputs import (
    Galaxies,
    Populations,
    cluster_redshifts,
    colors_of,
    hats,
    in_own_filters,
    with_spectra,
)
from scipy.linalg import block_diag
from scipy.optimize import least_squares, minimize, nnls
from scipy.special import softmax

from astroclust.colors import REDSHIFTS as Z
from astroclust.colors import STUDENT_T_DOF, at_redshift
from astroclust.colors.model import central_covariances
from astroclust.colors.spectrum import (
    EPOCHS,
    PIVOT_WAVELENGTH,
    WAVELENGTHS,
    Spectrum,
)
from astroclust.photometry import FILTERS, filters_named
from astroclust.sky import geometry

OUTPUT = Path(__file__).parents[1] / "astroclust" / "colors"
COSMOLOGY = FlatLambdaCDM(70, 0.3)
# Stars begin to form at this redshift, at a rate that falls by e in this time.
FORMATION_Z = 3.5
DECLINE_GYR = 0.15
# The models lack the hottest stars, young and old, whose f_nu is about level in the ultraviolet.
# In a red galaxy they give this share of the flux at 5500 Å, times 1 + z.
HOT_STARS = 0.005
HOT_SPECTRUM = np.minimum(1, 5500 / WAVELENGTHS)
# The smooth correction to that spectrum is linear between these wavelengths (Å) and redshifts.
BLUE_OF_PIVOT = [1800, 2300, 2700, 3100, 3500, 3850, 4150, 4600]
WAVE_KNOTS = np.r_[
    BLUE_OF_PIVOT, 5300, 6200, 7000, 7900, 8900, 10200, 12000, 14000, 16500, 22000, 35000
]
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
# Star-forming spectra are linear between these wavelengths (Å), and have these emission lines.
BLUE_KNOTS = np.r_[
    1200, 1500, BLUE_OF_PIVOT, PIVOT_WAVELENGTH, 6200, 7300, 8700, 12000, 16500, 22000, 35000
]
EMISSION_LINES = (3727, 4970, 6570)
# Each band's own scatter among star-forming galaxies, in magnitudes.
BLUE_BAND_SCATTER = 0.03


def passive_spectrum(populations):
    ages = (COSMOLOGY.age(EPOCHS) - COSMOLOGY.age(FORMATION_Z)).value
    flux = np.array([populations.composite(age, DECLINE_GYR) for age in ages])
    hot = HOT_STARS * (1 + EPOCHS) * flux[:, np.searchsorted(WAVELENGTHS, 5500)]
    central = -2.5 * np.log10(flux + np.outer(hot, HOT_SPECTRUM))
    # The first guess at the scatter, which `fit_scatter` improves.
    changes = np.vstack([np.zeros((2, len(WAVELENGTHS))), modes([0.1, 0.07, 0.03, 0.01, 0.04])])
    return Spectrum(central, np.zeros(len(Z)), changes, None, None)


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
    return pivoted(nnls(response / scale, np.ones(5))[0] / scale @ basis)


def pivoted(flux):
    return -2.5 * np.log10(flux / np.interp(PIVOT_WAVELENGTH, WAVELENGTHS, flux))


class Mixed:
    """Galaxies of all types with spectra, as a linear model of their rest-frame spectra."""

    def __init__(self, galaxies, spectrum, basis, weight):
        self.weight, z = weight, galaxies.z
        known = np.isfinite(galaxies.mags) & (galaxies.errors < 0.3)
        steps = -np.diff(np.eye(len(galaxies.bands)))
        light = galaxies.weights * 10 ** (-0.4 * spectrum.blue)
        self.design = at_redshift(
            z, (light @ basis.T / light.sum(-1, keepdims=True)).swapaxes(0, 1)
        )
        self.design = np.einsum("nbp,bc->ncp", self.design, steps)
        plain = replace(spectrum, blue_changes=np.zeros((1, 2, len(WAVELENGTHS))))
        blue = at_redshift(z, np.transpose([plain.blue_tracks(b)[0, 0] for b in galaxies.bands]))
        tracks = galaxies.tracks(spectrum)
        dmag = np.nan_to_num(galaxies.dmag_star(tracks)).clip(-2, 3)
        red = tracks.central + tracks.satellite
        red = at_redshift(z, red) + at_redshift(z, tracks.slope) * dmag[:, None]

        def residual(model):
            gap = np.where(known, galaxies.mags - model, 0)
            mean = gap.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)
            return np.where(known, gap, mean) @ steps, mean[:, 0]

        (self.blue, dmag), (self.red, _) = residual(blue), residual(red)
        self.terms = np.column_stack([np.ones(len(z)), np.log1p(z), dmag.clip(-2, 3)])
        variance = np.where(known, galaxies.errors**2 + BLUE_BAND_SCATTER**2, 25)
        self.noise = np.einsum("bi,nb,bj->nij", steps, variance, steps)
        self.red_scatter = 1.39**2 * at_redshift(z, central_covariances(tracks, 0.0))

    def expect(self, kinds, shares):
        """Each kind's share in each galaxy, and the sums that its curves are fitted from."""

        def student(residual, covariance):
            pull = np.linalg.solve(covariance, residual[..., None])[..., 0]
            chi2, dof = np.sum(pull * residual, axis=1), STUDENT_T_DOF + residual.shape[1]
            shape = dof * np.log1p(chi2 / STUDENT_T_DOF) + np.linalg.slogdet(covariance)[1]
            return -shape / 2, pull, dof / (STUDENT_T_DOF + chi2)

        logs, parts = [student(self.red, self.red_scatter + self.noise)[0]], []
        for curves in kinds:
            loading = self.design @ curves[3:].T
            covariance = loading @ loading.swapaxes(1, 2) + self.noise
            mean = np.einsum("ncp,np->nc", self.design, self.terms @ curves[:3])
            log, pull, trust = student(self.blue - mean, covariance)
            terms = np.hstack([self.terms, np.einsum("ncm,nc->nm", loading, pull)])
            moments = trust[:, None, None] * terms[:, :, None] * terms[:, None]
            explained = loading.swapaxes(1, 2) @ np.linalg.solve(covariance, loading)
            moments[:, 3:, 3:] += np.eye(len(curves) - 3) - explained
            logs.append(log)
            parts.append((trust[:, None] * terms, moments))
        chance = softmax(np.array(logs) + np.log(shares)[:, None], axis=0)
        weighted = np.linalg.solve(self.noise, self.design).swapaxes(1, 2)
        normal, pulled = weighted @ self.design, np.einsum("npc,nc->np", weighted, self.blue)
        sums = []
        for p, (terms, moments) in zip(self.weight * chance[1:], parts, strict=True):
            matrix = np.tensordot(p[:, None, None] * moments, normal, (0, 0)).swapaxes(1, 2)
            sums.append(
                np.column_stack(
                    [matrix.reshape(kinds[0].size, -1), ((p * terms.T) @ pulled).ravel()]
                )
            )
        return chance, np.array(sums)


def with_star_forming(spectrum, populations, samples, weights):
    """Two kinds of star-forming galaxy, by a mixture of factor analysers; and who is red."""
    lines = np.exp(-0.5 * (np.log(WAVELENGTHS / np.c_[list(EMISSION_LINES)]) / 0.012) ** 2)
    knots = BLUE_KNOTS[BLUE_KNOTS != PIVOT_WAVELENGTH]
    basis = np.vstack([hats(BLUE_KNOTS)[BLUE_KNOTS != PIVOT_WAVELENGTH], lines])
    # The stellar models give the start, and the prior where no galaxy was measured.
    old = np.interp(knots, WAVELENGTHS, pivoted(populations.composite(8, 1.5)) - spectrum.blue)
    dust = (knots / PIVOT_WAVELENGTH) ** -0.7 - 1
    smooth = np.array([0 * old, 0 * old, -0.1 * old, 0.2 * old, 0.3 * dust, 0 * old, 0 * old])
    smooth[5, knots < 3500], smooth[6, knots > 9000] = 0.1, 0.1
    prior = np.pad(smooth, ((0, 0), (0, len(lines))))[None].repeat(2, axis=0)
    prior[:, 6, -len(lines) :] = 0.3
    prior[0, 0] -= prior[0, 3]
    prior[1, 0] += 2 * prior[1, 3] + prior[1, 4]
    distance = np.abs(np.log(knots[:, None] / knots))
    width = block_diag(0.15**2 * np.exp(-distance), 0.5**2 * np.eye(len(lines)))
    stiffness = np.kron(np.eye(len(smooth)), np.linalg.inv(width))
    mixed = [Mixed(g, spectrum, basis, w) for g, w in zip(samples, weights, strict=True)]
    kinds, shares = prior, np.full((len(mixed), 3), 1 / 3)
    for _ in range(20):
        chances, sums = zip(*map(Mixed.expect, mixed, [kinds] * len(mixed), shares), strict=True)
        shares = [chance.mean(axis=1) for chance in chances]
        kinds = np.reshape(
            [
                np.linalg.solve(s[:, :-1] + stiffness, s[:, -1] + stiffness @ start.ravel())
                for s, start in zip(sum(sums), prior, strict=True)
            ],
            prior.shape,
        )
    print("shares of red, blue and dusty galaxies", np.round(shares, 2).tolist())
    return replace(spectrum, blue_changes=kinds @ basis), [chance[0] > 0.5 for chance in chances]


def main(data, models, *left_out):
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
    table = table[(table["z_spec"] > 0.05) & (table["z_spec"] < Z[-1])]
    # Further away, these spectra are of blue galaxies, or of the bluest of the red ones.
    deep_last = (0, 0.9, 1.1, 1.15, 1.15)
    deep = Galaxies(table, table["z_spec"], cfhtls | {"y": hsc["y"]}, "ugrizy", deep_last)
    cosmos = with_spectra(data / "cosmos", read("cosmos/field_spectra.csv"), 1.2, "z")
    # All the galaxies of a core are put at its redshift, where only the members look red.
    table = read("clash/galaxies.csv.gz")
    z = cluster_redshifts(data / "clash", table, left_out)
    cores = in_own_filters(data / "clash", table[z > 0], z[z > 0], 1, "f814w")
    # Each distant field has zero points of its own.
    table = read("gogreen/spectra.csv")
    z = cluster_redshifts(data / "gogreen", table, left_out)
    distant = [
        with_spectra(data / "gogreen", table[z == at], 2, "ks") for at in np.unique(z[z > 0])
    ]
    table = read("red_galaxies/spectroscopic.csv.gz")
    nearby = Galaxies(table, table["z_spec"], sdss, "ugriz", sdss_last)
    m_stars = read("red_galaxies/passive_tracks.csv")

    populations = Populations(models)
    start = spectrum = with_m_star(passive_spectrum(populations), m_stars, sdss["i"])
    spectrum = replace(spectrum, blue=star_forming_spectrum(nearby, populations))
    # Galaxies of one survey share its errors, so a larger sample does not count in proportion.
    mixed, red = (deep, cosmos, cores, *distant, nearby), None
    weights = (0.1, 0.2, 0, *[0.2] * len(distant), 0.1)
    for step in range(4):
        samples = [
            (
                centrals,
                centrals.medians(spectrum, 0.0125),
                np.array([0.04, 0.015, 0.01, 0.01, 0.02]),
            ),
            (des, des.medians(spectrum, 0.02), np.full(4, 0.015)),
        ]
        # The red galaxies among all types are picked once the spectrum is close to them.
        if red:
            zero_points = [[0.1] + [0.03] * 4 + [0.1], [0.03] * 6, [0.03] * 12]
            zero_points += [[0.07] * len(field.bands) for field in distant]
            samples += [
                (galaxies, galaxies.red_medians(spectrum, is_red, 0.04), np.array(widths))
                for galaxies, is_red, widths in zip(mixed, red, zero_points, strict=False)
            ]
        spectrum = with_m_star(corrected(start, spectrum, samples), m_stars, sdss["i"])
        if step == 1:
            spectrum = with_scatter(spectrum, centrals, members, probability)
        if step:
            spectrum, red = with_star_forming(spectrum, populations, mixed, weights)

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
    tracks |= {f"blue {curve}": spectrum.blue_tracks(band) for curve, band in bands.items()}
    for name, arrays in (("spectrum", vars(replace(spectrum))), ("tracks", tracks)):
        # Rounded to a power of two, so that the files compress.
        rounded = {
            key: np.float32(np.round(np.array(a) * 4096) / 4096) for key, a in arrays.items()
        }
        np.savez_compressed(OUTPUT / f"{name}.npz", **rounded)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:])
