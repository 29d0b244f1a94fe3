"""The colours and brightness of cluster galaxies at each redshift, in one set of filters."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from astroclust.colors.redshifts import REDSHIFTS, at_redshift
from astroclust.colors.spectrum import Tracks, blue_tracks_of, tracks_of
from astroclust.errors import AstroclustError
from astroclust.photometry import Filters, filters_named

#: Colours scatter as Student's t with this many degrees of freedom: real tails are not Gaussian.
#: The shipped models were fitted with it.
STUDENT_T_DOF = 8
#: The largest number of bands that a model has.
MOST_BANDS = 12
# Fitted by scripts/build_color_models.py, which prints them: each band's own scatter among
# centrals, in magnitudes, and how much wider satellites scatter.
_BAND_SCATTER_MAG = 0.0096
_SATELLITE_WIDENING = 1.39
# No spectrum foretells the ultraviolet. Rest wavelengths in Å, and a band's further scatter there.
_ULTRAVIOLET_SCATTERS = ((2000, 2600, 3100), (0.5, 0.15, 0.0))
# The presets in whose own bands real galaxies were fitted, and the last redshift that they reach.
_MEASURED_TO = {"sdss": 0.55, "decam": 0.8}
# Within those redshifts, and from the curves alone: each band's further scatter, for what the
# spectrum has wrong, and the scatter of the offset that a cluster's colours share, in magnitudes;
# and the least error of a redshift.
_SPECTRUM_ERRORS_MAG = (0.0, 0.015)
_OFFSET_SCATTERS_MAG = (0.015, 0.03)
_Z_ERR_FLOORS = (0.005, 0.009)
# Past z = 1 few galaxies anchor the spectrum, and all three grow by this factor up to z = 1.5.
_DISTANT_FACTOR = 1.6
# There, libraries of spectra differ by about this much in redshift, over 1 + z: it is added to the
# least error between these two redshifts.
_LIBRARY_Z_ERR = ((0.9, 1.3), (0.0, 0.025))
# How far a band may be off at all redshifts, in magnitudes: in some presets, and in any other.
_COLOR_ERRORS_MAG = {"sdss": 0.005, "decam": 0.015}
_USUAL_COLOR_ERROR_MAG = 0.035
_BY_BAND = ("wavelengths", "extinction", "ab_minus_vega")


@dataclass(frozen=True, kw_only=True, eq=False)
class ColorModel:
    """Arrays run over `REDSHIFTS`; colours are those of adjacent bands, blue to red."""

    name: str
    bands: tuple[str, ...]
    reference_band: str
    #: The knee of the luminosity function, in the reference band.
    m_stars: np.ndarray
    #: Red satellites: colours at m*, their change with magnitude, and their scale matrix.
    means: np.ndarray
    slopes: np.ndarray
    covariances: np.ndarray
    central_means: np.ndarray
    central_covariances: np.ndarray
    #: A typical star-forming galaxy.
    blue_means: np.ndarray
    #: The scatter of an offset that all the members of a cluster share, in each colour.
    offset_scatters: np.ndarray
    #: The part of a redshift's error, over 1 + z, that more members would not reduce.
    z_err_floors: np.ndarray
    #: For each band: its mean wavelength in Å, its A / E(B-V), and AB less Vega.
    wavelengths: np.ndarray
    extinction: np.ndarray
    ab_minus_vega: np.ndarray
    #: How far a band of the model may be from a catalog of true AB magnitudes.
    color_error_mag: float
    #: The band of `mag_total`; None until `with_total_band` has looked at the galaxies.
    total_band: str | None = None

    def z_err_floor(self, z: ArrayLike) -> np.ndarray:
        """The least error of a cluster's redshift, over 1 + z."""
        return at_redshift(z, self.z_err_floors)

    def m_star(self, z: ArrayLike) -> np.ndarray:
        """The knee of the luminosity function, as a total magnitude in the reference band."""
        return at_redshift(z, self.m_stars)

    def colors(self, z: ArrayLike, mag: ArrayLike) -> np.ndarray:
        """The red sequence at reference magnitudes, shape (..., n_bands - 1)."""
        return (
            at_redshift(z, self.means)
            + at_redshift(z, self.slopes) * np.subtract(mag, self.m_star(z))[..., None]
        )

    def scatter(self, z: ArrayLike) -> np.ndarray:
        """The intrinsic width of each colour."""
        return np.sqrt(np.einsum("...ii->...i", at_redshift(z, self.covariances)))

    def for_bands(self, available: Iterable[str]) -> "ColorModel":
        """The model of those bands that a survey has."""
        have = set(available)
        bands = tuple(band for band in self.bands if band in have)
        if len(bands) < 2:
            raise AstroclustError(
                f"Colours need magnitudes in two or more of the bands {', '.join(self.bands)}, and "
                f"the galaxies have {', '.join(bands) or 'none'}. "
                "Check how `import` read the columns."
            )
        reference = next(b for b in (self.reference_band, *"izr", *bands[::-1]) if b in bands)
        rows = [self.bands.index(band) for band in bands]
        kept = self.band_offsets()[rows]
        mix = kept[:-1] - kept[1:]
        tracks = ("means", "slopes", "central_means", "blue_means")
        changes: dict[str, Any] = {name: getattr(self, name) @ mix.T for name in tracks}
        for name in ("covariances", "central_covariances"):
            changes[name] = mix @ getattr(self, name) @ mix.T
        changes |= {name: getattr(self, name)[rows] for name in _BY_BAND}
        changes["total_band"] = self.total_band if self.total_band in bands else None
        m_stars = self.m_stars + self.means @ kept[bands.index(reference)]
        return replace(self, bands=bands, reference_band=reference, m_stars=m_stars, **changes)

    def band_offsets(self) -> np.ndarray:
        """The matrix that turns adjacent colours into each band less the reference band."""
        redder = np.triu(np.ones((len(self.bands), len(self.bands) - 1)))
        return redder - redder[self.bands.index(self.reference_band)]

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.round(7 if value.ndim == 3 else 4).tolist()
            if isinstance(value, np.ndarray)
            else value
            for name, value in values.items()
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "ColorModel":
        arrays: dict[str, Any] = {k: np.array(v) for k, v in values.items() if isinstance(v, list)}
        return cls(**{**values, **arrays, "bands": tuple(values["bands"])})

    def fingerprint(self) -> str:
        """A short hash that differs between models."""
        return hashlib.sha256(json.dumps(self.to_json()).encode()).hexdigest()[:16]


def shipped_model(filters: str) -> ColorModel:
    """The model of a preset, such as "sdss", "des" or "euclid", in all the bands that it uses."""
    preset = filters_named(filters)
    return model_from_curves(preset, [band for band in preset.bands if band not in preset.left_out])


def model_from_curves(filters: Filters, bands: Iterable[str]) -> ColorModel:
    """The model of two or more bands of a set of filters."""
    wanted = set(bands)
    used = {name: band for name, band in filters.bands.items() if name in wanted}
    # Each track has shape (redshifts, bands).
    tracks = Tracks(*np.stack([tracks_of(band, filters.name) for band in used.values()], axis=-1))
    names = tuple(used)
    reference = next(b for b in (filters.total_band, *"izr", names[-1]) if b in used)
    last = _MEASURED_TO.get(filters.name, -1)

    def doubt(measured_and_not: tuple[float, float]) -> np.ndarray:
        distant = np.interp(REDSHIFTS, (1.0, 1.5), (1, _DISTANT_FACTOR))
        return distant * np.interp(REDSHIFTS, (last, last + 0.25), measured_and_not)

    band_scatter = np.hypot(_BAND_SCATTER_MAG, doubt(_SPECTRUM_ERRORS_MAG))
    covariances = central_covariances(tracks, band_scatter[:, None])
    return ColorModel(
        name=filters.name,
        bands=names,
        reference_band=reference,
        m_stars=tracks.central[:, names.index(reference)],
        means=-np.diff(tracks.central + tracks.satellite),
        slopes=-np.diff(tracks.slope),
        covariances=_SATELLITE_WIDENING**2 * covariances,
        central_means=-np.diff(tracks.central),
        central_covariances=covariances,
        blue_means=-np.diff(star_forming_tracks(filters, names)[0, 0]),
        offset_scatters=doubt(_OFFSET_SCATTERS_MAG),
        z_err_floors=np.hypot(doubt(_Z_ERR_FLOORS), np.interp(REDSHIFTS, *_LIBRARY_Z_ERR)),
        wavelengths=np.array([band.wavelength for band in used.values()], float),
        extinction=np.array([band.extinction for band in used.values()]),
        ab_minus_vega=np.array([band.vega_offset for band in used.values()]),
        color_error_mag=_COLOR_ERRORS_MAG.get(filters.name, _USUAL_COLOR_ERROR_MAG),
    )


def star_forming_tracks(filters: Filters, bands: Iterable[str]) -> np.ndarray:
    """The magnitudes of star-forming galaxies, for a blue kind and a dustier, older one.

    Returns
    -------
    ndarray
        Shape (kinds, 2 + modes, redshifts, bands). The second axis has the magnitudes of a galaxy
        as bright at 5500 Å as a red L* one, what each magnitude fainter adds to its colours, and
        one sigma of each way in which such galaxies differ.
    """
    return np.stack([blue_tracks_of(filters.bands[band]) for band in bands], axis=-1)


def central_covariances(tracks: Tracks, band_scatter: float | np.ndarray) -> np.ndarray:
    """The scale matrix of centrals' adjacent colours: three shared modes, and each band's own."""
    modes = np.diff([tracks.age, tracks.tilt, tracks.youth])
    ultraviolet = np.interp(tracks.rest_wavelength, *_ULTRAVIOLET_SCATTERS)
    own = band_scatter**2 + ultraviolet**2
    steps = np.diff(np.eye(own.shape[1]))
    return np.einsum("kzi,kzj->zij", modes, modes) + np.einsum("bi,zb,bj->zij", steps, own, steps)
