"""A sky with no source in it, drawn from a survey's model: its field, and haloes by chance."""

import numpy as np

from astroclust import Tile
from astroclust.sky import geometry

from . import profiles
from .field import draw_like
from .model import SurveyModel
from .photometry import MAGS, band_order, mag_bin

# The sky holds about so many galaxies, within these bounds on its area in arcmin².
_GALAXIES = 50_000
_AREA_RANGE = (1000.0, 70_000.0)
# The range of the haloes' amplitudes. At 100 their members reach this many Mpc/h, which goes as
# the cube root of the amplitude.
_AMPLITUDES = (3.0, 200.0)
_EXTENT = 1.5
# The share of the scan's haloes that are drawn. With it, about 5% of blank cut-outs of DES and
# COSMOS pass 0.05, and fewer of SDSS (benchmarks/flaws.py).
_DRAWN_SHARE = 0.65
# The least share of the field that is not in those haloes.
_LEAST_SMOOTH = 0.3
# No halo's aperture covers more than this share of the sky.
_WIDEST_SHARE = 0.03
_MAG_STEP = MAGS[1] - MAGS[0]


def blank_sky(model: SurveyModel, seed: int) -> Tile:
    """A square of sky at the survey's usual depth, with the columns of its galaxies."""
    rng, steps, populations = np.random.default_rng([seed, 0xB1A2C]), model.steps, model.populations
    n_steps, held = len(steps.z), model.held * _MAG_STEP
    side = np.sqrt(np.clip(_GALAXIES / np.sum(model.field * held), *_AREA_RANGE))
    above = (np.array(_AMPLITUDES) / 20) ** -profiles.ABUNDANCE_SLOPE
    counts = _DRAWN_SHARE * steps.abundance * (above[0] - above[1]) * side**2
    # One nearby halo that filled much of the sky would decide the outcome by its luck.
    counts *= np.pi * (profiles.SCAN_RADIUS / steps.scale) ** 2 < _WIDEST_SHARE * side**2
    step = np.repeat(np.arange(n_steps), rng.poisson(counts))
    amplitude = 20 * rng.uniform(above[1], above[0], len(step)) ** (-1 / profiles.ABUNDANCE_SLOPE)
    common = rng.random(len(step)) < np.exp(
        (_AMPLITUDES[0] - amplitude) / profiles.RAREST_AMPLITUDE
    )
    step, amplitude = step[common], amplitude[common]
    centers = side * (rng.random(len(step)) + 1j * rng.random(len(step)))

    whole = np.interp(_EXTENT * (amplitude / 100) ** (1 / 3), profiles.RADII, profiles.ENCLOSED)
    members = model.members * held
    members *= MAGS[:, None] < np.interp(populations.z, steps.z, steps.faintest)
    kinds = np.column_stack([step, n_steps + step // 2, n_steps + n_steps // 2 + step // 2])
    sizes = rng.poisson((amplitude * whole)[:, None] * members.sum(axis=0)[kinds]).ravel()
    halo, which = np.repeat(np.arange(len(step)).repeat(3), sizes), np.repeat(kinds.ravel(), sizes)
    running = np.cumsum(members.T / (members.sum(axis=0)[:, None] + 1e-30) + 1e-12, dtype=float)
    ends = np.append(0, running)[:: len(MAGS)]
    mag = MAGS[np.searchsorted(running, rng.uniform(ends[which], ends[which + 1])) % len(MAGS)]
    radius = np.interp(rng.uniform(0, whole[halo]), profiles.ENCLOSED, profiles.RADII)
    places = centers[halo] + radius / steps.scale[step[halo]] * np.exp(
        2j * np.pi * rng.random(len(halo))
    )

    usual = profiles.CENTRAL_DMAG + profiles.CENTRAL_TREND * np.log(amplitude / 20)
    central = steps.m_star[step] + rng.normal(usual, profiles.CENTRAL_SCATTER)
    seen = rng.random(len(step)) < profiles.HAS_CENTRAL * model.held[mag_bin(central), step]
    mag, which = np.append(mag, central[seen]), np.append(which, step[seen])
    # The field was fitted with the galaxies of poor haloes in it.
    smooth = model.field * held * side**2
    smooth *= np.maximum(
        1 - np.bincount(which, minlength=smooth.shape[1]) / (smooth.sum(axis=0) + 1e-9),
        _LEAST_SMOOTH,
    )
    field = np.repeat(MAGS, rng.poisson(smooth.sum(axis=1)))
    which = np.append(which, draw_like(rng, field, smooth + 1e-30, populations)[0])
    mag = np.append(mag, field) + rng.uniform(-0.5, 0.5, len(which)) * _MAG_STEP
    places = np.concatenate([places, centers[seen], side * (rng.random((len(field), 2)) @ [1, 1j])])
    # The sky wraps round, so that its edges are no emptier than its middle.
    ra, dec = geometry.from_plane(
        places.real % side - side / 2, places.imag % side - side / 2, 180, 0
    )
    columns = _observed(rng, model, mag, populations.draw(rng, which, mag))
    return Tile({"ra": ra, "dec": dec} | columns, 180.0, 0.0, model.cosmology, seed)


def _observed(
    rng: np.random.Generator, model: SurveyModel, mag: np.ndarray, colors: np.ndarray
) -> dict[str, np.ndarray]:
    """Magnitudes with the survey's noise, and errors as the survey would give them."""
    fit, bands = model.fit, [model.colors.bands[b] for b in band_order(model.colors)]
    mags = mag[:, None] + np.pad(colors, ((0, 0), (0, 1)))
    errors = np.take_along_axis(fit.usual_errors, mag_bin(mags), axis=0)
    mags += rng.normal(0, np.nan_to_num(np.hypot(errors * fit.error_scale, fit.error_floors)))
    mags += fit.reader.usual[mag_bin(mag), -1:] + 0 * errors
    total = mag + np.nan_to_num(
        mags[:, bands.index(model.colors.total_band or bands[-1])] - mags[:, -1]
    )
    columns = {"mag_total": total}
    for b, band in enumerate(bands):
        columns |= {f"mag_{band}": mags[:, b], f"mag_{band}_err": errors[:, b]}
    return columns
