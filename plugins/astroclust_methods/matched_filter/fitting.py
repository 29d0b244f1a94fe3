"""Fitting a survey: its offsets, errors, selection and field, from its own galaxies.

It is expectation-maximisation. The scan finds the sample's haloes under the model so far. Their
members then measure the offsets and the errors, and the other galaxies measure the field.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from astroclust import AstroclustError, Cosmology
from astroclust.colors import REDSHIFTS, STUDENT_T_DOF, ColorModel
from astroclust.survey import Sample

from . import field
from .finder import Finder, peak_of
from .model import Fit, SurveyModel
from .offsets import Haloes, Offsets
from .photometry import (
    MAGS,
    MISSING_VARIANCE,
    Deeper,
    Photometry,
    fit_reader,
    joined,
    mag_bin,
    measure,
)
from .populations import Populations, from_bands, in_flux, noise_matrices, scanned_redshifts

_FEWEST_GALAXIES = 5
# The fit ends when no colour moves by this many magnitudes, within these numbers of rounds.
_SETTLED_MAG = 0.012
_ROUNDS = (2, 8)
# The field is fitted to at most about so many galaxies in each half magnitude.
_MOST_A_BIN = 500
# The ln odds of a halo that is used, and the least richness of one that is not left in the field.
_LEAST_LOG_ODDS = 2.0
_LEAST_RICHNESS = 8.0
# The offsets are measured on at most so many members, of the surest haloes.
_MOST_MEMBERS = 3000
# No one halo, which may be an artefact, gives more than about so many.
_MOST_A_HALO = 50
# The errors start from the best of these scales, and of these floors in magnitudes.
_ERROR_SCALES = (1.0, 1.7, 3.0)
_ERROR_FLOORS = (0.02, 0.05, 0.1)
# The errors as given weigh as much as this many galaxies whose colours are all noise.
_PRIOR_GALAXIES = 5.0
# A field's mean colours differ from the average field's by this share of the galaxies' variance,
# through its own structure, and by this many magnitudes in each band, through the spectra's errors.
_FIELD_VARIANCE_SHARE = 0.15
_FIELD_ERROR_MAG = 0.04
# A halo shows no galaxy where m* is this far below the catalog's limit, in magnitudes.
_UNSEEN_DMAG = 2.0


class _Galaxies(NamedTuple):
    """Some of a sample's galaxies, with the errors as given."""

    photometry: Photometry
    #: How much deeper than usual the catalog is at each.
    deeper: np.ndarray
    #: How many field galaxies each stands for.
    weights: np.ndarray


def fit_survey(
    sample: Sample,
    colors: ColorModel,
    star_forming: np.ndarray,
    cosmology: Cosmology,
    blue_share: float,
    *,
    calibrate: bool,
) -> Fit:
    """Fit a survey to its sample. Without `calibrate`, its magnitudes are taken as they are."""
    patches, area = sample.patches, sample.whole_area_arcmin2
    usable = sum(np.isfinite(measure(p.tile.columns, colors).mag[p.own]).sum() for p in patches)
    if usable < _FEWEST_GALAXIES or area <= 0:
        raise AstroclustError(
            f"Only {usable} galaxies have magnitudes in two bands, too few to show what the "
            "field looks like. Import galaxies of more of the sky."
        )
    reader = fit_reader(patches, colors, area)
    parts, depths = zip(*(reader.read(patch.tile, colors) for patch in patches), strict=True)
    photometry = joined(parts)
    own = np.concatenate([patch.own for patch in patches]) & np.isfinite(photometry.mag)
    chosen, weights = _thinned(photometry, own)
    places = np.vstack([patch.tile.plane_tree.data for patch in patches])[chosen]
    patch_of = np.repeat(np.arange(len(parts)), [len(part.mag) for part in parts])[chosen]
    deeper = np.concatenate([at(places[patch_of == k]) for k, at in enumerate(depths)])
    galaxies = _Galaxies(photometry.take(chosen), deeper, weights)
    # The sky's depth is that at its bright galaxies, which are seen everywhere.
    bright = deeper[galaxies.photometry.mag <= np.quantile(galaxies.photometry.mag, 0.3)]

    last = reader.usual_limit + max(deeper.max(), 0.5) + _UNSEEN_DMAG
    z = scanned_redshifts(np.interp(last, np.maximum.accumulate(colors.m_stars), REDSHIFTS))
    unshifted = Populations.of(colors, star_forming, z)
    n = len(colors.bands)
    fit = Fit(
        reader=reader,
        offsets=np.zeros(n),
        red_offsets=np.zeros((len(z), n - 1)),
        error_floors=np.zeros(n),
        usual_errors=_usual_errors(galaxies.photometry),
        selection=field.Selection(np.zeros(n), np.zeros(n)),
        log_excess=np.zeros((len(field.NODES), len(unshifted.kind))),
        area_arcmin2=area,
        z_scatter=np.zeros(len(z)),
        z_modes=np.zeros((1, len(z))),
    )
    model = SurveyModel(colors, unshifted, fit, cosmology, blue_share)
    offsets = Offsets(colors, unshifted, *_mean_colors(model, galaxies), calibrate)
    model = replace(model, fit=offsets.fitted(fit, None))
    model = _with_first_errors(model, galaxies)
    for turn in range(_ROUNDS[1]):
        model, before = _with_field(model, galaxies, bright, shape=turn > 0), model.fit.offsets
        haloes, members, in_field = _find_haloes(model, sample, parts, depths)
        galaxies = galaxies._replace(weights=weights * in_field[chosen])
        if haloes:
            fit, residuals = _with_errors(model, haloes, members)
            model = replace(model, fit=offsets.fitted(fit, residuals))
        if turn + 1 >= _ROUNDS[0] and np.ptp(model.fit.offsets - before) < _SETTLED_MAG:
            break
    return _with_field(model, galaxies, bright, shape=True).fit


def _thinned(photometry: Photometry, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the bright galaxies and some of the faint ones, and how many each stands for."""
    rows = np.flatnonzero(own)
    mag = photometry.mag[rows]
    counts = np.bincount(mag_bin(mag) // 10, minlength=len(field.NODES))
    share = np.interp(mag, field.NODES + 0.25, _MOST_A_BIN / np.maximum(counts, _MOST_A_BIN))
    kept = photometry.shuffle_key()[rows] / 2**24 < share
    return rows[kept], 1 / share[kept]


def _usual_errors(galaxies: Photometry) -> np.ndarray:
    tracks = []
    for mag, variance in zip(galaxies.magnitudes().T, galaxies.variances.T, strict=True):
        rows = np.flatnonzero(variance < 1)
        slices = np.array_split(rows[np.argsort(mag[rows])], min(len(rows) // 30 + 1, 20))
        points = [(np.median(mag[s]), np.median(variance[s]) ** 0.5) for s in slices if len(s)]
        tracks.append(np.interp(MAGS, *np.transpose(points or [(0, np.nan)])))
    return np.transpose(tracks)


def _mean_colors(model: SurveyModel, galaxies: _Galaxies) -> tuple[np.ndarray, np.ndarray]:
    """The galaxies' mean colours less the average field's, and the covariance of that."""
    photometry, weights = galaxies.photometry, galaxies.weights
    # Near the limit the selection changes the colours, and the brightest may be a cluster's.
    first, last = np.quantile(
        photometry.mag, [0.15, 0.75], weights=weights**0.5, method="inverted_cdf"
    )
    some = photometry.take((photometry.mag >= first) & (photometry.mag <= last))
    mag = np.resize(some.mag, 3000)
    drawn = field.draw_like(np.random.default_rng(0), mag, model.field, model.populations)[1]
    measured = some.variances[:, :-1] < MISSING_VARIANCE
    gaps = [
        np.median(seen[known]) - np.median(usual) if known.any() else 0.0
        for seen, known, usual in zip(some.colors.T, measured.T, drawn.T, strict=True)
    ]
    each_band = from_bands(len(gaps) + 1)
    covariance = np.atleast_2d(np.cov(drawn.T)) * (_FIELD_VARIANCE_SHARE + 3 / len(some.mag))
    covariance += _FIELD_ERROR_MAG**2 * each_band @ each_band.T + np.diag(~measured.any(axis=0))
    return np.array(gaps), covariance


def _with_first_errors(model: SurveyModel, galaxies: _Galaxies) -> SurveyModel:
    """Errors that are wide enough for the first scan to find the haloes."""
    order = np.argsort(galaxies.photometry.shuffle_key(), kind="stable")
    some = galaxies.photometry.take(order[:500])
    counts = model.field[mag_bin(some.mag)]

    def log_likelihood(errors: tuple[float, np.ndarray]) -> float:
        densities = model.populations.densities(some.with_errors(*errors))
        return np.log(np.sum(densities * counts, axis=1) + 1e-35).sum()

    n = len(model.colors.bands)
    tried = [(scale, np.full(n, floor)) for scale in _ERROR_SCALES for floor in _ERROR_FLOORS]
    scale, floors = max(tried, key=log_likelihood)
    return replace(model, fit=replace(model.fit, error_scale=scale, error_floors=floors))


def _with_field(
    model: SurveyModel, galaxies: _Galaxies, deeper: np.ndarray, *, shape: bool
) -> SurveyModel:
    """With the selection and the field fitted. Without `shape`, only the field's level is."""
    fit, populations = model.fit, model.populations
    counts = populations.usual_counts(model.cosmology)
    selection = field.fit_selection(*galaxies, counts, populations)
    exposure = fit.area_arcmin2 * field.averaged_over_depth(selection.table(populations), deeper)
    photometry = galaxies.photometry.with_errors(fit.error_scale, fit.error_floors)
    log_excess = field.fit_excess(
        photometry, galaxies.weights, counts, exposure, populations, fit.area_arcmin2, shape=shape
    )
    return replace(model, fit=replace(fit, selection=selection, log_excess=log_excess))


def _find_haloes(
    model: SurveyModel,
    sample: Sample,
    parts: tuple[Photometry, ...],
    depths: tuple[Deeper, ...],
) -> tuple[dict[str, np.ndarray], tuple[Photometry, np.ndarray, np.ndarray], np.ndarray]:
    """The sample's haloes; their red members, each one's halo and its probability; and the share
    of each galaxy that is left to the field."""
    fit, tables, photometry, owners, chances, in_field = model.fit, [], [], [], [], []
    count = 0
    for patch, part, deeper in zip(sample.patches, parts, depths, strict=True):
        true = part.with_errors(fit.error_scale, fit.error_floors)
        finder = Finder(model, patch.tile, true, deeper)
        haloes, curves = finder.all_haloes(_LEAST_LOG_ODDS)
        z = peak_of(model.steps.z, curves)[0]
        values, members = finder.count(haloes, np.zeros(len(z), int), z, z)
        row, owner = finder.rows[members["galaxy"]], members["cluster"]
        taken = members["probability"] * (values["richness"] > _LEAST_RICHNESS)[owner]
        in_field.append(1 - np.bincount(row, taken, len(patch.own)).clip(0, 1))
        values |= {"z": z, "log_odds": haloes["log_odds"]}
        values["log_odds"] = np.where(
            patch.own[finder.rows[haloes["galaxy"][:, 0]]], values["log_odds"], -1
        )
        red = members["inside"] & (members["red"] > 0.1)
        size = np.bincount(owner[red], minlength=len(z))[owner]
        red &= part.shuffle_key()[row] / 2**24 * size < _MOST_A_HALO
        tables.append(values)
        photometry.append(part.take(row[red]))
        owners.append(count + owner[red])
        chances.append(members["red"][red])
        count += len(z)
    table = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
    owner, chance = np.concatenate(owners), np.concatenate(chances)
    order = np.argsort(-table["log_odds"], kind="stable")
    sizes = np.bincount(owner, minlength=count)[order]
    used = order[
        (np.cumsum(sizes) - sizes < _MOST_MEMBERS) & (sizes > 0) & (table["log_odds"][order] > 0)
    ]
    number = np.full(count, -1)
    number[used] = np.arange(len(used))
    kept = number[owner] >= 0
    measured = joined(photometry).take(kept), number[owner[kept]], chance[kept]
    table = {name: values[used] for name, values in table.items()} if len(used) else {}
    return table, measured, np.concatenate(in_field)


def _with_errors(
    model: SurveyModel,
    haloes: dict[str, np.ndarray],
    members: tuple[Photometry, np.ndarray, np.ndarray],
) -> tuple[Fit, Haloes]:
    """The errors that the members' scatter shows, and the haloes' colours under those errors."""
    (galaxies, owner, chance), fit, populations = members, model.fit, model.populations
    n_haloes, less_reference = len(haloes["z"]), from_bands(len(fit.offsets))
    step = np.abs(model.steps.z - haloes["z"][:, None]).argmin(axis=1)
    scatter = populations.scatter(step[owner], galaxies.mag)
    measured = galaxies.variances < MISSING_VARIANCE
    along = np.gradient(populations.means[: len(model.steps.z)], axis=0)[step][owner]
    scale, floors = fit.error_scale, fit.error_floors

    def by_halo(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((n_haloes, *values.shape[1:]))
        np.add.at(sums, owner, values)
        return sums

    for _ in range(4):
        variances = galaxies.with_errors(scale, floors).variances
        residual = galaxies.colors - populations.colors(step[owner], galaxies.mag)
        residual = in_flux(residual, (variances * measured)[:, :-1])
        inverse = np.linalg.inv(scatter + noise_matrices(variances))
        pull, toward = (np.einsum("nij,nj->ni", inverse, each) for each in (residual, along))
        # A halo lies between the steps, which is no scatter of its members.
        between = by_halo(chance * np.sum(pull * along, axis=1))
        between /= by_halo(chance * np.sum(toward * along, axis=1)) + 1
        left = pull - toward * between[owner, None]
        chi2 = np.sum(left * (residual - along * between[owner, None]), axis=1)
        trust = (STUDENT_T_DOF + measured.sum(axis=1) - 1) / (STUDENT_T_DOF + chi2)
        # Each noise is scaled by the scatter that it meets over the scatter that it predicts.
        met = (chance * trust)[:, None] * (left @ less_reference) ** 2 * measured
        predicted = (
            chance[:, None] * np.sum(inverse @ less_reference * less_reference, axis=1) * measured
        )
        given = galaxies.variances * scale**2
        ratio = (np.sum(met * given) + _PRIOR_GALAXIES / scale**2) / (
            np.sum(predicted * given) + _PRIOR_GALAXIES
        )
        scale = float(np.clip(scale * ratio**0.7, 0.7, 10))
        ratio = (met.sum(axis=0) * floors**2 + 0.5 * (0.02 / floors) ** 2) / (
            predicted.sum(axis=0) * floors**2 + 0.5
        )
        floors = np.clip(floors * ratio**0.7, 0.005, 0.5)
    weight = chance * trust
    information = by_halo(weight[:, None, None] * inverse) + np.eye(len(less_reference))
    covariance = np.linalg.inv(information)
    colors = populations.means[step] + np.einsum(
        "hij,hj->hi", covariance, by_halo(weight[:, None] * pull)
    )
    measures = Haloes(step, colors, covariance, haloes["m_star"], haloes["m_star_variance"])
    return replace(fit, error_scale=scale, error_floors=floors), measures
