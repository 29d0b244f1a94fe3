"""A survey's magnitudes as the likelihood reads them, with what varies over its sky taken out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from astroclust import Tile
from astroclust.colors import ColorModel
from astroclust.method import ReadColumns
from astroclust.sky import geometry
from astroclust.sky.limits import LIMIT_QUANTILE, beyond_noise, faint_limit_on_plane
from astroclust.survey import Patch

#: The magnitudes at which everything is tabulated.
MAGS = np.linspace(8, 30, 441)
#: The variance of a missing band, in mag²: so large that the band says nothing.
MISSING_VARIANCE = 100.0
# The error of a flux with a signal-to-noise ratio of 1, in magnitudes: 2.5 / ln 10.
_ONE_SIGMA_MAG = 1.086
# In magnitudes: the error assumed where a survey gives none, and one that stands for "no value".
_USUAL_ERROR = 0.05
_NO_ERROR = 8.0
# A band that so many of the nearest bright galaxies all have was observed, so a blank is a limit.
_WITNESSES = 10
# A blank is a fault where the other bands suggest a source this many magnitudes above the limit.
_FAULT_MAG = 3.0
# Colours, and depth, are measured round one in so many of the thinned galaxies, or round all if
# that gives too few.
_ANCHOR_STRIDE = 50
_DEPTH_STRIDE = 12
_FEWEST_ANCHORS = 10
# Colours are averaged over so many galaxies, thinned so that they cover this much sky. On less, a
# cluster's own red galaxies would pass for an error of the photometry.
_NEIGHBOURS = 100
_LEAST_SKY_ARCMIN2 = 80.0
# The correction at a place pools so many of the nearest means.
_POOLED = 6
# No neighbour is further than this, in arcmin.
_NEIGHBOUR_ARCMIN = 30.0
# On clean sky, clustering raises the variance of a local mean colour by up to this factor (SDSS,
# DES and COSMOS give 2-5.5).
_CLUMPING = 6.0
# Departures from the usual colour are clipped at this many magnitudes.
_LARGEST_RESIDUAL = 2.0


#: Gives how much deeper than usual a catalog is, in magnitudes, at offsets of shape (n, 2).
Deeper = Callable[[np.ndarray], np.ndarray]


class Photometry(NamedTuple):
    """One row a galaxy. `mag` is NaN where a galaxy cannot be used; nothing else is NaN."""

    #: The total magnitude in the reference band.
    mag: np.ndarray
    #: Each other band less the reference band, blue to red: shape (n, bands - 1).
    colors: np.ndarray
    #: The variances of those bands, then that of the reference band: shape (n, bands).
    variances: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Photometry":
        return Photometry(*(array[rows] for array in self))

    def magnitudes(self) -> np.ndarray:
        """The total magnitude in each band, in the order of `variances`."""
        return self.mag[:, None] + np.pad(self.colors, ((0, 0), (0, 1)))

    def with_errors(self, scale: float, floors: np.ndarray) -> "Photometry":
        variances = np.minimum(self.variances * scale**2 + floors**2, MISSING_VARIANCE / 2)
        variances[self.variances >= MISSING_VARIANCE] = MISSING_VARIANCE
        return self._replace(variances=variances.astype(np.float32))

    def shuffle_key(self) -> np.ndarray:
        """A number for each galaxy that is as good as random, whatever its place and row."""
        values = np.nan_to_num(self.mag) + np.float32(np.pi) * self.colors[:, 0]
        return values.view(np.uint32) * np.uint32(2654435761) >> 8


def joined(parts: Sequence[Photometry]) -> Photometry:
    return Photometry(*map(np.concatenate, zip(*parts, strict=True)))


def band_order(model: ColorModel) -> list[int]:
    """The model's bands in the order of `Photometry.variances`."""
    reference = model.bands.index(model.reference_band)
    return [*(b for b in range(len(model.bands)) if b != reference), reference]


def mag_bin(mag: np.ndarray) -> np.ndarray:
    """The nearest of `MAGS`."""
    return np.rint((mag - MAGS[0]) / (MAGS[1] - MAGS[0])).clip(0, len(MAGS) - 1).astype(np.int32)


def measure(
    columns: ReadColumns, model: ColorModel, limits: np.ndarray | None = None
) -> Photometry:
    """Read the model's bands from galaxy columns.

    A blank in a band that was observed there is half the flux of that band's limit, give or take
    as much. Any other blank costs only that band.
    """
    unknown = np.full(len(columns["ra"]), np.nan)
    bands = [model.bands[b] for b in band_order(model)]
    mags = np.array([columns[f"mag_{band}"] for band in bands], np.float32)
    errors = np.array([columns.get(f"mag_{band}_err", unknown) for band in bands], np.float32)
    errors[~(errors >= 0)] = _USUAL_ERROR
    known = np.isfinite(mags) & (errors < _NO_ERROR)
    # A flux below its own error says no more than one at its error.
    faint = known & (errors > _ONE_SIGMA_MAG)
    mags[faint] -= 2.5 * np.log10(errors[faint] / _ONE_SIGMA_MAG)
    variances = np.where(known, np.minimum(errors, _ONE_SIGMA_MAG) ** 2, MISSING_VARIANCE)
    gaps = np.flatnonzero(~known.all(axis=0))
    mags[:, gaps] = _filled(mags[:, gaps].T, variances[:, gaps].T, model).T
    total = columns.get("mag_total", unknown).astype(np.float32)
    if model.total_band:
        total += mags[-1] - mags[bands.index(model.total_band)]
    total = np.where(np.isfinite(total), total, mags[-1])
    total[(known.sum(axis=0) < 2) | ~(np.abs(total - MAGS.mean()) < np.ptp(MAGS) / 2)] = np.nan
    if limits is not None and len(gaps) and np.isfinite(total).sum() > 2 * _WITNESSES:
        bright, undetected = np.flatnonzero(total <= np.nanmedian(total)), ~known[:-1, gaps]
        if not known[:-1, bright].all():
            vectors = geometry.unit_vectors(columns["ra"], columns["dec"])
            near = geometry.quick_tree(vectors[bright]).query(vectors[gaps], _WITNESSES)[1]
            undetected &= known[:-1, bright[near]].all(axis=2)
        # A galaxy that is far too bright to have been missed has a fault, and not a limit.
        undetected &= mags[:-1, gaps] > limits[:-1, None] - _FAULT_MAG
        band, gap = np.nonzero(undetected)
        mags[band, gaps[gap]], variances[band, gaps[gap]] = limits[band] + 0.75, 1.0
    return Photometry(total, (mags[:-1] - mags[-1]).T.copy(), variances.T.astype(np.float32, "C"))


def _filled(mags: np.ndarray, variances: np.ndarray, model: ColorModel) -> np.ndarray:
    """Missing bands guessed from the nearest measured ones. Their huge variances disown them."""
    known, order = variances < MISSING_VARIANCE, np.array(band_order(model))
    usual = (model.band_offsets() @ model.blue_means.mean(axis=0))[order]
    nearness = 0.2 ** np.abs(order[:, None] - order)
    weight = known / (variances + 0.1)
    level = (weight * np.where(known, mags - usual, 0)) @ nearness / (weight @ nearness + 1e-30)
    return np.where(known, mags, usual + level)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reader:
    """How to read one survey's galaxies."""

    #: The faint end of each band's magnitudes, in the order of `Photometry.variances`.
    limits: np.ndarray
    #: The faint end of the total magnitudes where the survey has its usual depth.
    usual_limit: float
    #: With a depth map: its usual value, and how far the limit moves with each magnitude of it.
    mapped_depth: np.ndarray
    #: The usual colours, and last the usual size, at each of `MAGS`.
    usual: np.ndarray
    #: One galaxy in so many goes into the local means.
    stride: float
    #: From the local means of `_departures` to the offsets of the colours and their slopes with
    #: size. It is zero unless they are seen to vary over the sky.
    gain: np.ndarray
    usual_departures: np.ndarray
    #: The covariance of the offsets of the colours that are taken out.
    variation: np.ndarray

    def read(self, tile: Tile, model: ColorModel) -> tuple[Photometry, Deeper]:
        """A tile's photometry, and its depth from place to place."""
        galaxies = measure(tile.columns, model, self.limits)
        if self.gain.any() and len(_anchors(galaxies, self.stride)):
            departures, size = self._departures(galaxies, tile.columns, model)
            departures -= self.usual_departures
            rows, local, _ = _local_means(tile, galaxies, departures, self.stride)
            index = geometry.quick_tree(tile.plane_tree.data[rows])
            away, near = index.query(index.data, np.arange(_POOLED) + 1)
            near = np.where(away < _NEIGHBOUR_ARCMIN, near, near[:, :1])
            local = local[near].mean(axis=1) @ self.gain.T
            offset, slope = np.split(local[index.query(tile.plane_tree.data)[1]], 2, axis=1)
            colors = galaxies.colors - offset - slope * size[:, None]
            galaxies = galaxies._replace(colors=colors.astype(np.float32))

        # Places share the depth at their nearest anchor, which is measured when it is first needed.
        rows = _anchors(galaxies, self.stride * _DEPTH_STRIDE)
        anchors = tile.plane_tree.data[rows if len(rows) > _FEWEST_ANCHORS else slice(None)]
        index, known = geometry.quick_tree(anchors), np.full(len(anchors) + 1, np.nan)

        def deeper(places: np.ndarray) -> np.ndarray:
            anchor = index.query(places)[1]
            new = np.unique(anchor[np.isnan(known[anchor]) & (anchor < len(anchors))])
            limit, noise = faint_limit_on_plane(tile.plane_tree, galaxies.mag, *anchors[new].T)
            counted = beyond_noise(limit - self.usual_limit, noise)
            mapped = tile.mapped_depth_mag(*anchors[new].T) - self.mapped_depth[0]
            known[new] = np.where(np.isfinite(mapped), mapped * self.mapped_depth[1], counted)
            return np.nan_to_num(known[anchor])

        return galaxies, deeper

    def _departures(
        self, galaxies: Photometry, columns: ReadColumns, model: ColorModel
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each colour less the usual one, and the same times the size; and the size itself.

        Size is the reference magnitude less the total. Colours from PSF magnitudes follow it, by
        a slope that changes with the seeing.
        """
        values = _with_size(galaxies, columns, model)
        values -= self.usual[mag_bin(np.nan_to_num(galaxies.mag))]
        values = np.nan_to_num(values).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        colors, size = values[:, :-1], values[:, -1]
        colors *= galaxies.variances[:, :-1] < 1
        return np.hstack([colors, colors * size[:, None]]), size


def _with_size(galaxies: Photometry, columns: ReadColumns, model: ColorModel) -> np.ndarray:
    size = np.nan_to_num(columns[f"mag_{model.reference_band}"] - galaxies.mag)
    return np.column_stack([galaxies.colors, size])


def _anchors(galaxies: Photometry, stride: float) -> np.ndarray:
    """The rows of one usable galaxy in so many, whatever their places."""
    return np.flatnonzero(np.isfinite(galaxies.mag) & (galaxies.shuffle_key() * stride < 2**24))


def _local_means(
    tile: Tile, galaxies: Photometry, values: np.ndarray, stride: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some galaxies' rows; the mean of their neighbours, which too few shrink towards zero; and
    the sky that those take. One galaxy in `stride` counts as a neighbour."""
    used, places = _anchors(galaxies, stride), tile.plane_tree.data
    rows = _anchors(galaxies, stride * _ANCHOR_STRIDE)
    rows = rows if len(rows) > _FEWEST_ANCHORS else used
    away, near = geometry.quick_tree(places[used]).query(
        places[rows], _NEIGHBOURS, distance_upper_bound=_NEIGHBOUR_ARCMIN
    )
    sums = np.einsum("an,anc->ac", np.isfinite(away), values[np.append(used, 0)[near]])
    return rows, sums / _NEIGHBOURS, np.minimum(away[:, _NEIGHBOURS // 4], _NEIGHBOUR_ARCMIN) ** 2


def fit_reader(patches: Sequence[Patch], model: ColorModel, area_arcmin2: float) -> Reader:
    """Find a survey's usual depth and colours, and the ways in which they vary over its sky."""
    parts = [measure(patch.tile.columns, model) for patch in patches]
    own = [patch.own & np.isfinite(part.mag) for patch, part in zip(patches, parts, strict=True)]
    galaxies = joined(list(map(Photometry.take, parts, own)))
    values = np.vstack(
        [
            _with_size(g, p.tile.columns, model)[o]
            for g, p, o in zip(parts, patches, own, strict=True)
        ]
    )
    measured = galaxies.variances < MISSING_VARIANCE
    bands = (galaxies.magnitudes() + values[:, -1:]).T
    slices = np.array_split(np.argsort(galaxies.mag), int(np.clip(len(values) / 300, 1, 20)))
    knots = [np.median(galaxies.mag[rows]) for rows in slices]
    medians = np.transpose([np.median(values[rows], axis=0) for rows in slices])
    n = 2 * galaxies.colors.shape[1]
    reader = Reader(
        limits=np.array(
            [
                np.quantile(b[m], 0.95) if m.any() else 0
                for b, m in zip(bands, measured.T, strict=True)
            ]
        ),
        usual_limit=float(np.quantile(galaxies.mag, LIMIT_QUANTILE)),
        mapped_depth=np.array([np.nan, 1.0]),
        usual=np.column_stack([np.interp(MAGS, knots, track) for track in medians]),
        stride=max(1, len(values) / area_arcmin2 * _LEAST_SKY_ARCMIN2 / _NEIGHBOURS),
        gain=np.zeros((n, n)),
        usual_departures=np.zeros(n),
        variation=np.zeros((n // 2, n // 2)),
    )
    departures = [
        reader._departures(part, patch.tile.columns, model)[0]
        for part, patch in zip(parts, patches, strict=True)
    ]
    each = np.vstack([rows[kept] for rows, kept in zip(departures, own, strict=True)])
    measures, limits = [], []
    for patch, part, rows in zip(patches, parts, departures, strict=True):
        at, *means = _local_means(patch.tile, part, rows - each.mean(axis=0), reader.stride)
        # A small patch has means at all its galaxies, but only its anchors are a fair sample.
        fair = patch.own[at] & np.isin(at, _anchors(part, reader.stride * _ANCHOR_STRIDE))
        measures.append([values[fair] for values in means])
        at = _anchors(part, reader.stride * _ANCHOR_STRIDE)
        places = patch.tile.plane_tree.data[at[patch.own[at]]].T
        limit = faint_limit_on_plane(patch.tile.plane_tree, part.mag, *places)[0]
        limits.append(np.array([limit, patch.tile.mapped_depth_mag(*places)])[:, limit > 0])
    limit, depth = np.hstack(limits)
    if len(limit):
        reader = replace(
            reader, usual_limit=float(np.median(limit)), mapped_depth=_follows_map(limit, depth)
        )
    local, area = map(np.concatenate, zip(*measures, strict=True))
    if not len(local):
        return reader
    # Each place counts by its sky, so that a dense clump of stars does not speak for a survey.
    weight = np.minimum(area, 2 * np.median(area)) + 1e-9
    middle = np.average(local, axis=0, weights=weight)
    local, weight = local - middle, weight / weight.sum()
    # Real structure moves the local mean colour too, so only what varies far more is taken out.
    chance = (np.cov(each.T) + 1e-6 * np.eye(n)) / _NEIGHBOURS
    excess, directions = eigh(local.T * weight @ local, chance)
    # Nor do a few odd places: the colours must stray over a fifth of the sky.
    strayed = np.quantile((local @ directions) ** 2, 0.8, 0, weights=weight, method="inverted_cdf")
    excess = np.minimum(excess, strayed)
    trust = np.clip(2 * (excess / _CLUMPING - 1), 0, 1) * (1 - 2 / np.maximum(excess, 2))
    gain = chance @ (directions * trust) @ directions.T
    taken = local @ gain[: n // 2].T
    return replace(
        reader,
        gain=gain,
        variation=taken.T * weight @ taken,
        usual_departures=each.mean(axis=0) + middle,
    )


def _follows_map(limit: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The depth at the usual limit, and the slope: catalogs are often cut short of their depth."""
    known = np.isfinite(depth)
    if not known.any():
        return np.array([np.nan, 1.0])
    x, y = depth[known] - depth[known].mean(), limit[known] - limit[known].mean()
    # Where the sample's depth hardly varies, the limit is taken to follow the map.
    slope = (x @ y / len(x) + 0.03**2) / (x.var() + 0.03**2)
    return np.array([np.median(depth[known]), np.clip(slope, 0, 1.2)])
