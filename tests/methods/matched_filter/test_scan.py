"""The compiled scan against the equations of docs/matched-filter.md, written out plainly."""

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline
from scipy.special import logsumexp
from scipy.stats import norm

from astroclust import Cosmology, Survey, Tile
from astroclust.sky import geometry
from astroclust_methods.matched_filter import MatchedFilter, likelihood, profiles, simd_math
from astroclust_methods.matched_filter.background import COLOR_MAGS, MAGS
from astroclust_methods.matched_filter.neighbours import unclaimed_positions


def test_the_approximate_exponential_and_logarithm():
    for x in np.r_[0, np.geomspace(1e-4, 1e30, 300)].astype(np.float32):
        assert simd_math.decay(x) == pytest.approx(np.exp(-x), abs=1e-5)
        assert simd_math.log(1 + x) == pytest.approx(np.log1p(float(x)), rel=1e-5, abs=2e-7)


def test_the_radial_profile_is_nfw():
    radius = np.linspace(0, 2, 200)
    nfw = profiles._nfw(radius) / profiles._NORM
    assert profiles.radial(radius) == pytest.approx(nfw, rel=0.003)


def plain_log_odds(finder, background, east, north, step, error):
    """With every galaxy as a possible central, and the integral over richness as a sum."""
    t, galaxies = finder.tables, finder.galaxies
    scale = t.scale[step]
    distance = np.hypot(galaxies.east - east, galaxies.north - north)
    near = np.flatnonzero(distance < profiles.SCAN_RADIUS / scale + 2.5 * error)
    photometry = galaxies.photometry.take(galaxies.row[near])
    weights = make_interp_spline(COLOR_MAGS, background.weights, k=1)(photometry.mag)
    field = np.sum(likelihood.densities(photometry, t.field) * weights, axis=1)
    field *= background.counts[np.abs(photometry.mag[:, None] - MAGS).argmin(axis=1)]
    dmag_star = photometry.mag - t.m_star[step]
    red = likelihood.densities(photometry, t.satellites)[:, step] / field
    central = likelihood.densities(photometry, t.centrals)[:, step] / field
    log_n = np.linspace(-2, 7, 400)
    log_prior = norm.logpdf(log_n, np.log(12), 0.9) + np.log(log_n[1] - log_n[0])

    def log_evidence(x0, y0):
        radius = np.hypot(galaxies.east[near] - x0, galaxies.north[near] - y0) * scale
        x = red * profiles.luminosity(dmag_star) * profiles.radial(radius) * scale**2
        x = x[(radius > 0) & (radius < profiles.SCAN_RADIUS)]
        each = np.log1p(np.exp(log_n)[:, None] * x).sum(axis=1) - np.exp(log_n) * seen
        return logsumexp(each + log_prior), log_n[np.argmax(each + log_prior)]

    seen = t.all_seen[80, step]
    terms = [log_evidence(east, north)[0] + np.log(1 - 0.85 * t.central_seen[80, step])]
    for j in np.flatnonzero(dmag_star < 0.6):
        evidence, best = log_evidence(galaxies.east[near[j]], galaxies.north[near[j]])
        weight = 0.85 * central[j] * profiles.central_offset(distance[near[j]] ** 2, error, scale)
        weight *= profiles.central_brightness(dmag_star[j], best, profiles.CENTRAL_SCATTER)
        terms.append(evidence + np.log(weight + 1e-300))
    return logsumexp(terms)


def test_the_scan_gives_the_odds_of_the_equations(sky):
    columns = {name: np.asarray(column) for name, column in sky.galaxies.columns.items()}
    fitted = MatchedFilter(blue_share=0).prepare(Survey.from_columns(columns, name="s82"))._prepared
    tile = Tile(columns, 0.0, 0.0, Cosmology())
    finder = fitted.finder(fitted.index(tile)[0], tile.cosmology)
    clusters = sky.clusters[(sky.clusters["z"] > 0.2) & (sky.clusters["z"] < 0.7)]
    east, north = geometry.to_plane(clusters["ra"].data, clusters["dec"].data, 0.0, 0.0)
    # Each cluster, and the blank sky beside it, where no hole is near.
    east, north = np.r_[east, east + 5] + 0.1, np.r_[north, north]
    whole = tile.coverage.fraction(east, north, 3.5) == 1
    east, north, z = east[whole], north[whole], np.tile(clusters["z"], 2)[whole]
    places = unclaimed_positions(east, north, np.full(len(z), 0.2), np.full(len(z), 80))
    ours = finder.scan_at(places, z).curves[:, 0]
    plain = [
        plain_log_odds(finder, fitted.fields.backgrounds[0], *place, 0.2)
        for place in zip(east, north, finder.steps(z), strict=True)
    ]
    assert min(plain) < 0 and max(plain) > 30
    # The scan tries only four centrals, and integrates by Laplace's method.
    assert ours == pytest.approx(plain, abs=0.2)
