"""The compiled posterior against the equations of docs/matched-filter.md, written out plainly."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_t, norm

from astroclust import Cosmology, Survey, Tile
from astroclust.colors import STUDENT_T_DOF
from astroclust.sky import geometry
from astroclust_methods.matched_filter import MatchedFilter, profiles
from astroclust_methods.matched_filter.finder import Finder
from astroclust_methods.matched_filter.photometry import MAGS, mag_bin
from astroclust_methods.matched_filter.populations import in_flux, noise_matrices

LOG_N = np.linspace(-2, 7, 300)


@pytest.fixture(scope="module")
def finder(sky):
    columns = {name: np.asarray(column) for name, column in sky.galaxies.columns.items()}
    model = MatchedFilter().prepare(Survey.from_columns(columns, name="s82"))._model
    tile = Tile(columns, 0.0, 0.0, Cosmology())
    everywhere = np.pad(tile.plane_tree.data[::20], ((0, 0), (0, 1)), constant_values=0.2)
    return Finder(model, tile, *model.read(tile), everywhere)


def test_the_profiles_are_normalised_and_nfw():
    radius, dmag = np.arange(0.0005, 0.6, 0.001), np.arange(-5, 1.75, 0.01)
    assert profiles.radial(radius) == pytest.approx(
        profiles._nfw(radius) / profiles._NORM, rel=0.005
    )
    assert np.sum(2 * np.pi * radius * profiles.radial(radius)) == pytest.approx(1000, rel=0.01)
    assert profiles.luminosity(dmag).sum() == pytest.approx(100, rel=0.01)


def test_noise_is_gaussian_in_flux():
    residual = np.linspace(-1, 1, 9)
    assert in_flux(residual, 1e-6) == pytest.approx(residual, abs=1e-3)
    assert in_flux(residual, 1.0) == pytest.approx(1.086 * (10 ** (0.4 * residual) - 1), rel=0.1)


def test_the_densities_are_students_t(finder):
    populations, every = finder.model.populations, np.arange(len(finder.model.populations.kind))
    galaxies = finder.photometry.take(
        np.flatnonzero(finder.photometry.variances.max(1) < 1)[::4000]
    )
    for ours, mag, colors, variances in zip(
        populations.densities(galaxies), *galaxies, strict=True
    ):
        mags = np.full(len(every), mag)
        residuals = in_flux(colors - populations.colors(every, mags), variances[:-1])
        shapes = populations.scatter(every, mags) + noise_matrices(variances[None])
        theirs = np.array(
            [
                multivariate_t.pdf(r, None, s, STUDENT_T_DOF)
                for r, s in zip(residuals, shapes, strict=True)
            ]
        )
        notable = theirs > 1e-6 * theirs.max()
        assert (ours / ours.max())[notable] == pytest.approx(
            (theirs / theirs.max())[notable], rel=0.01
        )


def plain_odds(finder, center, step):
    """One trial's odds as the source and by chance, with the integral over amplitude as a sum."""
    model, (east, north, mag) = finder.model, finder.sky.cells[:3]
    steps, n_steps = model.steps, len(model.steps.z)
    scale, z = steps.scale[step], steps.z[step]
    radius = np.hypot(east - east[center], north - north[center]) * scale
    near = np.flatnonzero((radius < 0.6) & (mag <= model.m_star[step] + 1.9))
    galaxies, rows = finder.photometry.take(near), mag_bin(mag[near])
    densities = model.populations.densities(galaxies)
    densities /= np.sum(densities * model.field[rows], axis=1, keepdims=True)
    blue = n_steps + step // 2 + np.array([0, n_steps // 2])
    member = densities[:, step] * profiles.luminosity(MAGS[rows] - steps.m_star[step])
    knees = model.populations.m_star[blue] + model.fit.m_star_offset + 0.3
    counts = profiles.luminosity(MAGS[rows, None] - knees)
    member += 0.25 * (1 + 2 * z) * np.mean(densities[:, blue] * counts, axis=1)
    x = (member * profiles.radial(radius[near]) * scale**2)[near != center]
    seen = model.scanned[finder.depth_at(finder.place_of([center]))[0], step]
    each = np.log1p(np.exp(LOG_N)[:, None] * x).sum(axis=1) - np.exp(LOG_N) * seen
    prior = norm.logpdf(LOG_N, np.log(18), 1.15)
    log_odds, best = logsumexp(each + prior) + np.log(LOG_N[1] - LOG_N[0]), np.argmax(each + prior)
    usual = steps.m_star[step] - 1.2 - 0.35 * (LOG_N[best] - np.log(20))
    own = 0.7 * densities[:, step] * norm.pdf(mag[near], usual, 0.55) + 0.3 * member
    odds = own[near == center][0] * (
        np.exp(log_odds) if log_odds < 0 else (1 + log_odds / 20) ** 20
    )
    haloes = steps.abundance[step] * 2 * (np.exp(LOG_N[best]) / 20) ** -2
    haloes *= np.exp(-min(np.exp(LOG_N[best]) / 70, 2.5))
    return odds, odds * haloes / np.exp(prior[best])


def is_whole(finder, east, north):
    return finder.tile.coverage.fraction(east, north, 5.0) == 1


def test_a_trial_has_the_odds_of_the_equations(finder):
    trials, cells = finder.trials[0], finder.sky.cells
    trials = trials[np.argsort(trials["odds"])]
    trials = trials[finder.model.steps.z[trials["step"]] > 0.25]
    trials = trials[-np.unique(np.geomspace(1, len(trials) / 2, 80).astype(int))]
    trials = trials[is_whole(finder, cells.east[trials["galaxy"]], cells.north[trials["galaxy"]])]
    plain = np.log([plain_odds(finder, t["galaxy"], t["step"]) for t in trials])
    assert plain[:, 0].min() < 0 and plain[:, 0].max() > 20
    assert np.log(trials["odds"]) == pytest.approx(plain[:, 0], abs=0.25)
    assert np.log(trials["odds"] * trials["chance"]) == pytest.approx(plain[:, 1], abs=0.3)


def test_the_score_of_a_lone_cluster_is_that_of_one_halo(finder, sky):
    """Where one halo is all there is, the greedy posterior is a plain sum over the trials."""
    lone = sky.clusters[(sky.clusters["projected_with"] == "") & (sky.clusters["z"] < 0.7)]
    east, north = geometry.to_plane(lone["ra"].data, lone["dec"].data, 0.0, 0.0)
    ours = finder.sources(np.column_stack([east + 0.1, north, np.full(len(lone), 0.2)]))[1]
    trials, cells, steps, plain = finder.trials[0], finder.sky.cells, finder.model.steps, []
    for x, y, z in zip(east + 0.1, north, lone["z"], strict=True):
        away = np.hypot(cells.east[trials["galaxy"]] - x, cells.north[trials["galaxy"]] - y)
        near = (away * steps.scale[trials["step"]] < 0.9) & (
            np.abs(steps.z[trials["step"]] - z) < 0.15
        )
        some, sigmas = trials[near], np.array([[0.03], [0.12], [0.3]])
        width2 = 3.3 * (0.2**2 + (sigmas / steps.scale[some["step"]]) ** 2)
        offset = [0.65, 0.25, 0.1] @ (2 / np.pi / width2 * (1 + away[near] ** 2 / width2) ** -3)
        source = np.sum(some["odds"] * offset * steps.source[some["step"]])
        plain.append(np.log(source / (1 + np.sum(some["odds"] * some["chance"]))))
    assert np.median(np.abs(np.log(ours.sum(axis=(1, 2))) - plain)) < 0.1
