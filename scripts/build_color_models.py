"""Build the shipped colour models, astroclust/colors/{sdss,decam,ps1}.json.

Usage: python scripts/build_color_models.py DATA     (needs kcorrect and speclite)

DATA/red_galaxies holds redMaPPer DR8 v6.3 centrals and members (Rykoff et al.), SDSS galaxies
with spectra, and model tracks of colour and m*. Everything is fitted in the rest frame, so that
it carries over to other filters and to redshifts that the galaxies do not reach.
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import speclite.filters
from astropy.io import fits
from astropy.table import Table
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares, minimize, nnls

from astroclust.colors import REDSHIFTS as Z
from astroclust.colors import STUDENT_T_DOF, ColorModel
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

OUTPUT = Path(__file__).parents[1] / "astroclust" / "colors"
SYSTEMS = {
    "sdss": ("ugriz", "sdss2010-{}", "i"),
    "decam": ("griz", "decamDR1-{}", "z"),
    "ps1": ("grizy", "panstarrs-{}", "i"),
}
# Past these redshifts the centrals are too faint in a colour's bluer band, or too few.
LAST_MEASURED = np.array([0.25, 0.5, 0.55, 0.55])
WAVE = np.geomspace(1000, 12000, 5000)
SED_KNOTS = np.array([2600, 3200, 3700, 4100, 4600, 5300, 6200, 7200, 8500])
MEMBER_Z = 0.16
# How far a cluster's colours may lie off the model together, below z = 0.55 and above 0.8.
OFFSET_SCATTERS = {"sdss": (0.015, 0.03), "decam": (0.025, 0.04), "ps1": (0.025, 0.04)}
# The error floor below z = 0.55 and above 0.7. Calibration errors of 0.012 mag give the first;
# it is larger where the colours rest on templates, which differ by about 0.03 mag.
Z_ERR_FLOORS = {"sdss": (0.004, 0.006), "decam": (0.009, 0.012), "ps1": (0.009, 0.012)}


def templates(name):
    path = files("kcorrect") / "data" / "templates" / f"kcorrect-{name}-v4.fits"
    wave, flux = fits.getdata(str(path))[0]
    return np.array([np.interp(WAVE, wave, row) for row in np.reshape(flux, (-1, len(wave)))])


def weights(system):
    """Each band's photon response to a rest-frame f_lambda, in AB flux: (z, band, wave)."""
    bands, pattern, _ = SYSTEMS[system]
    curves = [speclite.filters.load_filter(pattern.format(band)) for band in bands]
    observed = WAVE * (1 + Z[:, None])
    response = np.stack([np.interp(observed, c.wavelength, c.response, 0, 0) for c in curves], 1)
    return response / response.sum(-1, keepdims=True) * WAVE**2


def colors_of(values):
    return values[..., :-1] - values[..., 1:]


def magnitudes(band_weights, sed):
    return -2.5 * np.log10(band_weights @ sed)


def band_means(band_weights, sed, curves):
    """What each rest-frame curve, added to the SED in magnitudes, adds to each band."""
    return np.moveaxis((band_weights * sed) @ curves.T / (band_weights @ sed)[..., None], -1, 0)


def hats(knots):
    return np.array([np.interp(np.log(WAVE), np.log(knots), row) for row in np.eye(len(knots))])


def at(z, track):
    return CubicSpline(Z, track)(z)


class Galaxies:
    def __init__(self, table, z, m_star):
        self.z = np.array(z)
        mags, errors = (np.array([table[f"mag_{b}{e}"] for b in "ugriz"]).T for e in ("", "_err"))
        self.colors, self.faintness = colors_of(mags), mags[:, 3] - at(self.z, m_star)
        difference = colors_of(np.eye(5)).T
        self.noise = np.einsum("ib,nb,jb->nij", difference, errors**2, difference)


def fit_m_star(tracks):
    def modulus(z):
        return 5 * np.log10(Cosmology().luminosity_distance_mpc(z))

    return np.polyval(
        np.polyfit(tracks["z"], tracks["sdss_mstar_i"] - modulus(tracks["z"]), 5), Z.clip(0.05, 1)
    ) + modulus(Z)


def fit_passive(centrals, tracks, sdss):
    """A function from band weights to the centrals' magnitudes, and SDSS's residual colours."""
    sed, young = templates("lrg1")[0], templates("default")[4]
    level = np.searchsorted(WAVE, 5500)
    youth = -np.log1p(0.1 * young / sed * sed[level] / young[level])

    def terms(band_weights):
        fixed = band_means(band_weights, sed, hats(SED_KNOTS))
        changes = np.array([np.log(WAVE / 5500), youth])
        # No central is measured further into the ultraviolet than this.
        changes[:, WAVE < 3000] = changes[:, [np.searchsorted(WAVE, 3000)]]
        evolving = band_means(band_weights, sed, changes)
        return np.concatenate([fixed, evolving * (Z[:, None] - 0.3)])

    zero_points = np.broadcast_to(np.eye(5)[:, None], (5, len(Z), 5))
    basis = colors_of(np.concatenate([terms(sdss), zero_points]))
    prior = np.r_[np.full(len(SED_KNOTS), 0.15), 0.3, 0.5, np.full(5, 0.02)]
    residual = centrals.colors - at(centrals.z, colors_of(magnitudes(sdss, sed)))
    medians, counts = np.zeros((2, len(Z), 4))
    for index, z in enumerate(Z):
        near = np.abs(centrals.z - z) < 0.0125
        if near.sum() > 20:
            medians[index] = np.median(residual[near], axis=0)
            counts[index] = z <= LAST_MEASURED
    weight = counts / np.array([0.04, 0.012, 0.006, 0.008])
    # Beyond the galaxies, a second family of templates, shifted to join them, has a say.
    template, guide = colors_of(magnitudes(sdss, sed)), medians.copy()
    for j, name in enumerate(("g-r", "r-i", "i-z"), 1):
        track = np.interp(Z, tracks["z"], tracks[f"sdss_{name}"]) - template[:, j]
        joint, beyond = (counts[:, j] > 0) & (Z > 0.4), (LAST_MEASURED[j] < Z) & (Z <= 1)
        guide[beyond, j] = track[beyond] + np.mean((medians[:, j] - track)[joint])
        weight[beyond, j] = 1 / (0.3 if name == "g-r" else 0.03)
    design = np.r_[(basis * weight).reshape(len(basis), -1).T, np.diag(1 / prior)]
    theta = np.linalg.lstsq(design, np.r_[(guide * weight).ravel(), 0 * prior])[0]
    fitted = np.tensordot(theta, basis, 1)
    # What the smooth model misses is kept where it was measured, and fades beyond.
    kernel = np.exp(-0.5 * ((Z[:, None] - Z) / 0.015) ** 2)
    guided = (weight > 0) * 1.0
    # Where only templates speak, the two families are averaged.
    share = np.where(counts > 0, 1, 0.5 * guided)
    leftover = kernel @ ((guide - fitted) * share) / (kernel @ guided + 0.1)

    def passive(band_weights):
        return magnitudes(band_weights, sed) + np.tensordot(theta[:-5], terms(band_weights), 1)

    return passive, colors_of(theta[-5:]) + leftover, sed


def fit_satellites(members, probability, central_colors, sdss, sed):
    """Rest-frame curves of the satellites' offset from the centrals at m*, and of their tilt."""
    residual = members.colors - at(members.z, central_colors)
    # Median lines: weights from the errors would favour galaxies that noise has brightened.
    lines = [
        least_squares(
            lambda p, j=j: probability * (residual[:, j] - p[0] - p[1] * members.faintness),
            [0.0, 0.0],
            loss="soft_l1",
            f_scale=0.005,
        ).x
        for j in range(4)
    ]
    knots = (sdss * sed) @ WAVE / (sdss @ sed)
    curves = hats(at(MEMBER_Z, knots))[:4]
    response = at(MEMBER_Z, np.moveaxis(colors_of(band_means(sdss, sed, curves)), 0, -1))
    return np.linalg.solve(response, np.array(lines)).T @ curves


def covariance(p, band_weights, sed):
    """Two rest-frame modes, as of age and of dust, and a floor in each band."""
    knots = np.array([3200, 3800, 4300, 5300, 7500])
    modes = np.array([np.append(p[:4], 0) @ hats(knots), p[4] * np.log(WAVE / 5500)])
    moved = colors_of(band_means(band_weights, sed, modes))
    difference = colors_of(np.eye(band_weights.shape[1]))
    # A trace of young stars changes the ultraviolet greatly, and no template can foretell it.
    rest_wave = (band_weights * sed) @ WAVE / (band_weights @ sed)
    ultraviolet = np.interp(rest_wave, [2000, 2600, 3100], [0.8, 0.3, 0])
    floor = p[5] ** 2 + (p[6] * Z[:, None]) ** 2 + ultraviolet**2
    own = np.einsum("bi,zb,bj->zij", difference, floor, difference)
    return np.einsum("kzi,kzj->zij", moved, moved) + own


def fit_scatter(galaxies, residual, weight, model, start):
    measured = galaxies.z[:, None] < LAST_MEASURED
    noise = galaxies.noise + np.where(measured, 0, 100)[:, None] * np.eye(4)
    index = np.searchsorted(Z, galaxies.z)

    def cost(p):
        total = model(p)[index] + noise
        chi2 = np.einsum("ni,ni->n", residual, np.linalg.solve(total, residual[..., None])[..., 0])
        shape = np.log1p(chi2 / STUDENT_T_DOF) * (STUDENT_T_DOF + measured.sum(axis=1))
        return np.average(np.linalg.slogdet(total)[1] + shape, weights=weight)

    return minimize(cost, start, method="BFGS", options={"gtol": 1e-3}).x


def star_forming_sed(table, sdss):
    """The template mix that best fits the blue quarter of the galaxies with spectra."""
    z, mags = np.array(table["z_spec"]), np.array([table[f"mag_{b}"] for b in "ugriz"]).T
    colour = mags[:, 0] - mags[:, 2]
    blue = colour < np.quantile(colour, 0.25)
    flux = 10 ** (-0.4 * np.median(mags[blue] - mags[blue, 2:3], axis=0))
    basis = templates("default")
    response = at(np.median(z[blue]), sdss @ basis.T) / flux[:, None]
    scale = response.max(axis=0)
    return nnls(response / scale, np.ones(5))[0] / scale @ basis


def main(data):
    def read(name):
        return Table.read(data / name, format="ascii.csv")

    tracks, centrals, members = (
        read(f"red_galaxies/{name}")
        for name in ("passive_tracks.csv", "centrals.csv.gz", "members.csv.gz")
    )
    # Clusters that accuracy is scored on stay out of the fit.
    for scored in map(read, (f"{name}/candidates.csv" for name in ("sdss_field", "sdss_cones"))):
        near = geometry.nearest_within(
            centrals["ra"], centrals["dec"], scored["ra"], scored["dec"], 10
        )
        centrals = centrals[near < 0]
    centrals = centrals[np.abs(centrals["z_spec"] - centrals["z_cluster_phot"]) < 0.08]
    m_star, sdss, probability = (
        fit_m_star(tracks),
        weights("sdss"),
        np.array(members["probability"]),
    )
    centrals = Galaxies(centrals, centrals["z_spec"], m_star)
    members = Galaxies(members, members["z_cluster"], m_star)

    passive, sdss_residual, sed = fit_passive(centrals, tracks, sdss)
    sdss_centrals = colors_of(passive(sdss)) + sdss_residual
    satellite_curves = fit_satellites(members, probability, sdss_centrals, sdss, sed)
    offset, slope = colors_of(band_means(sdss, sed, satellite_curves))
    scatter = fit_scatter(
        centrals,
        centrals.colors - at(centrals.z, sdss_centrals),
        None,
        lambda p: covariance(p, sdss, sed),
        [0.1, 0.07, 0.03, 0.01, 0.04, 0.01, 0.02],
    )
    sdss_covariance = covariance(scatter, sdss, sed)
    expected = (
        at(members.z, sdss_centrals + offset) + at(members.z, slope) * members.faintness[:, None]
    )
    [widening] = fit_scatter(
        members,
        members.colors - expected,
        probability,
        lambda p: p[0] ** 2 * sdss_covariance,
        [1.2],
    )
    blue = star_forming_sed(read("red_galaxies/spectroscopic.csv.gz"), sdss)

    for name, (bands, _, reference) in SYSTEMS.items():
        band_weights = weights(name)
        central = sdss_centrals if name == "sdss" else colors_of(passive(band_weights))
        offset, slope = colors_of(band_means(band_weights, sed, satellite_curves))
        model = ColorModel(
            name=name,
            bands=tuple(bands),
            reference_band=reference,
            m_stars=m_star + passive(band_weights)[:, bands.index(reference)] - passive(sdss)[:, 3],
            means=central + offset,
            slopes=slope,
            covariances=widening**2 * covariance(scatter, band_weights, sed),
            central_means=central,
            central_covariances=covariance(scatter, band_weights, sed),
            offset_scatters=np.interp(Z, [0.55, 0.8], OFFSET_SCATTERS[name]),
            z_err_floors=np.interp(Z, [0.55, 0.7], Z_ERR_FLOORS[name]),
            blue_means=colors_of(magnitudes(band_weights, blue)),
        )
        # Red galaxies are seen in u only where noise has brightened them, which misleads.
        model = model.for_bands(bands.replace("u", ""))
        lines = [f'  "{key}": {json.dumps(value)}' for key, value in model.to_json().items()]
        (OUTPUT / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
