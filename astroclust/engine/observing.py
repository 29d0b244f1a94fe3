"""Measuring injected galaxies as the survey measured its own: noise, limit, mask and photo-z."""

from dataclasses import dataclass

import numpy as np

from astroclust.colors import ColorModel
from astroclust.columns import Columns, ReadColumns, take_rows
from astroclust.errors import AstroclustError
from astroclust.field import Tile
from astroclust.photometry import MAG_PER_LN_FLUX, bands_in
from astroclust.sky import geometry
from astroclust.sky.limits import LIMIT_QUANTILE, beyond_noise, cut_column, faint_limit_on_plane

_FEWEST_GALAXIES = 200
# The median error is tabulated in this many bins of equal numbers, and a few more of bright ones.
_ERROR_QUANTILES = np.r_[0, 0.005, 0.02, np.linspace(0.05, 0.95, 10)]
# In mag and in units of 1 + z: the errors of a survey that gives none.
_USUAL_ERROR = 0.05
_USUAL_PHOTO_Z_ERROR = 0.03
_PHOTO_Z_OUTLIERS = 0.03
# The counts are taken as complete over this range, in mag above their peak.
_COMPLETE_RANGE = (0.5, 2.5)
_COUNT_STEP_MAG = 0.1


@dataclass(frozen=True)
class Observing:
    """What a fair sample of the survey says of its photometry."""

    model: ColorModel
    #: For each band with errors: magnitudes, and the median ln error at each.
    errors: dict[str, tuple[np.ndarray, np.ndarray]]
    #: The band of `mag_total`, and how much fainter the bands' magnitudes are than total ones.
    total_band: str
    aperture_mag: float
    #: The column that the survey is cut in, and its `LIMIT_QUANTILE`.
    cut_column: str
    limit_mag: float
    #: Magnitudes in that column, and the share of galaxies that the survey holds at each.
    detected: tuple[np.ndarray, np.ndarray]
    #: The survey holds next to nothing beyond this, in the model's reference band.
    faintest_mag: float

    @classmethod
    def of(cls, sample: ReadColumns, model: ColorModel) -> "Observing":
        reference = sample[f"mag_{model.reference_band}"]
        reference = reference[np.isfinite(reference)]
        if len(reference) < _FEWEST_GALAXIES:
            raise AstroclustError("The survey has too few galaxies to tell its errors and limit.")
        cut = cut_column(sample)
        band = model.total_band or model.reference_band
        curves = {
            each: _error_curve(sample[f"mag_{each}"], sample[f"mag_{each}_err"])
            for each in bands_in(sample)
            if np.sum(sample.get(f"mag_{each}_err", 0) > 0) >= _FEWEST_GALAXIES
        }
        return cls(
            model=model,
            errors=curves,
            total_band=band,
            aperture_mag=_median(sample[f"mag_{band}"] - sample.get("mag_total", np.nan)),
            cut_column=cut,
            limit_mag=float(np.nanquantile(sample[cut], LIMIT_QUANTILE)),
            detected=_detected_share(sample[cut][np.isfinite(sample[cut])]),
            faintest_mag=float(np.quantile(reference, 0.995)),
        )

    def observe(
        self, rng: np.random.Generator, tile: Tile, members: Columns, centers: np.ndarray
    ) -> tuple[Columns, np.ndarray]:
        """The tile's columns for the members that the survey would hold, and their clusters.

        `members` has `cluster`, `z`, `mags`, and `place`: east + i north on the tile's plane, in
        arcmin, as `centers` is for the clusters.
        """
        place, real = members["place"], tile.columns
        mags = dict(zip(self.model.bands, members["mags"].T, strict=True))
        reference = f"mag_{self.model.reference_band}"
        true = mags[self.model.reference_band] + self.aperture_mag
        ranked = np.argsort(real[reference], kind="stable")
        ranked = ranked[: max(1, np.isfinite(real[reference]).sum())]
        # A real galaxy of like brightness lends whatever the model says nothing of.
        rank = np.searchsorted(real[reference][ranked], true) + rng.integers(-20, 20, len(true))
        like = ranked[rank.clip(0, len(ranked) - 1)]
        columns = take_rows(real, like)
        columns["ra"], columns["dec"] = geometry.from_plane(
            place.real, place.imag, tile.ra, tile.dec
        )
        faint = _nearest(tile, ranked[len(ranked) // 2 :], place, 1)[:, 0]
        bright = _nearest(tile, ranked[: 1 + len(ranked) // 4], centers, 1)[members["cluster"], 0]
        noise = {}
        for band in bands_in(real):
            name = f"mag_{band}"
            color = real[name][like] - real[reference][like]
            mag = mags[band] + self.aperture_mag if band in mags else true + color
            measured, error = self._measure(rng, band, mag, real, faint)
            noise[band] = np.nan_to_num(measured - mag)
            # Where even a bright neighbour lacks a band, the sky was not observed in it.
            columns[name] = np.where(np.isfinite(real[name][bright]), measured, np.nan)
            if f"{name}_err" in real:
                given = np.isfinite(columns[name]) & (band in self.errors)
                columns[f"{name}_err"] = np.where(given, error, np.nan)
        if "mag_total" in real:
            columns["mag_total"] = mags[self.total_band] + noise[self.total_band]
        columns |= _photo_z(rng, columns, members["z"])
        mag = columns[self.cut_column] - self._extra_depth(tile, centers)[members["cluster"]]
        kept = rng.random(len(mag)) < np.interp(mag, *self.detected, right=0)
        kept &= tile.coverage.contains(place.real, place.imag)
        return take_rows(columns, kept), members["cluster"][kept]

    def _measure(
        self,
        rng: np.random.Generator,
        band: str,
        mag: np.ndarray,
        real: ReadColumns,
        neighbour: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Noisy magnitudes and their errors, at the depth that a faint neighbour's error shows."""
        if band not in self.errors:
            return rng.normal(mag, _USUAL_ERROR), np.full(len(mag), _USUAL_ERROR)
        curve, theirs = self.errors[band], real[f"mag_{band}_err"][neighbour]
        usual = np.interp(real[f"mag_{band}"][neighbour], *curve)
        excess = np.nan_to_num(np.log(np.where(theirs > 0, theirs, np.nan)) - usual)
        shallower = MAG_PER_LN_FLUX * excess
        relative_error = np.exp(np.interp(mag + shallower, *curve)) / MAG_PER_LN_FLUX
        flux = 1 + relative_error * rng.standard_normal(len(mag))
        # Below one sigma, a survey gives no magnitude.
        measured = mag - MAG_PER_LN_FLUX * np.log(np.where(flux > relative_error, flux, np.nan))
        return measured, np.exp(np.interp(measured + shallower, *curve))

    def _extra_depth(self, tile: Tile, places: np.ndarray) -> np.ndarray:
        """How much further than usual the galaxies go at each place, in mag."""
        mag = tile.columns[self.cut_column]
        limit, noise = faint_limit_on_plane(tile.plane_tree, mag, places.real, places.imag)
        # No real cluster is here to move the limit, which halves its noise.
        return beyond_noise(limit - self.limit_mag, noise / 2)


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else 0.0


def _nearest(tile: Tile, rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """Of these rows of the tile, the nearest to each place: shape (n, count)."""
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack(tile.offsets_arcmin)[rows], balanced_tree=False)
    nearest = tree.query(np.column_stack([places.real, places.imag]), count)[1]
    return rows[np.reshape(nearest, (len(places), count))]


def _error_curve(mag: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(mag) & (error > 0)
    order = np.flatnonzero(known)[np.argsort(mag[known])]
    bins = np.split(order, np.unique(np.ceil(_ERROR_QUANTILES[1:] * len(order)).astype(int)))
    mags, errors = (np.array([np.median(v[rows]) for rows in bins]) for v in (mag, error))
    errors = np.maximum.accumulate(np.log(errors))
    # Fainter still, the sky's noise is all: the error grows as the flux falls.
    return np.append(mags, mags[-1] + 10), np.append(errors, errors[-1] + 10 / MAG_PER_LN_FLUX)


def _detected_share(mag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counts over the power law that they follow before they turn over."""
    end = np.quantile(mag, 0.999)
    counts, edges = np.histogram(mag, end + _COUNT_STEP_MAG * np.arange(-80, 1))
    middles = edges[1:] - _COUNT_STEP_MAG / 2
    above_peak = middles[np.argmax(np.convolve(counts, [1, 2, 1], "same"))] - middles
    complete = (above_peak > _COMPLETE_RANGE[0]) & (above_peak < _COMPLETE_RANGE[1])
    law = np.polyfit(
        middles[complete], np.log(counts[complete] + 0.5), 1, w=np.sqrt(counts[complete] + 0.5)
    )
    share = np.minimum(counts / np.exp(np.polyval(law, middles)), 1)
    share[above_peak > _COMPLETE_RANGE[0]] = 1
    return np.append(middles, end), np.append(share, share[-1])


def _photo_z(rng: np.random.Generator, lent: Columns, z: np.ndarray) -> Columns:
    """Photo-z with the errors, over 1 + z, of the galaxies that lent their columns."""
    if "z_phot" not in lent:
        return {}
    theirs = np.where(lent["z_phot"] >= 0, lent["z_phot"], np.nan)
    quoted = lent.get("z_phot_err", np.nan) / (1 + theirs) * (1 + z)
    z_phot = np.abs(rng.normal(z, np.where(quoted > 0, quoted, _USUAL_PHOTO_Z_ERROR * (1 + z))))
    # An outlier could have the photo-z of any galaxy that bright.
    z_phot = np.where((rng.random(len(z)) < _PHOTO_Z_OUTLIERS) | np.isnan(theirs), theirs, z_phot)
    columns = {"z_phot": z_phot, "z_phot_err": quoted}
    if "z_phot_trained" in lent:
        columns["z_phot_trained"] = np.where(lent["z_phot_trained"] == theirs, z_phot, np.nan)
    return {name: values for name, values in columns.items() if name in lent}
