"""The colours and brightness of cluster galaxies at each redshift, in one set of filters."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from astroclust.errors import AstroclustError
from astroclust.photometry import FILTERS
from astroclust.survey import Survey

#: The redshifts at which a model is tabulated.
REDSHIFTS = np.linspace(0.02, 1.2, 119)
#: Colours scatter as Student's t with this many degrees of freedom: real tails are not Gaussian.
#: The number is our own choice, and the shipped models were fitted with it.
STUDENT_T_DOF = 8
#: The largest number of bands that a model has.
MOST_BANDS = 5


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
        kept = self.band_offsets()[[self.bands.index(band) for band in bands]]
        mix = kept[:-1] - kept[1:]
        tracks = ("means", "slopes", "central_means", "blue_means")
        changes: dict[str, Any] = {name: getattr(self, name) @ mix.T for name in tracks}
        for name in ("covariances", "central_covariances"):
            changes[name] = mix @ getattr(self, name) @ mix.T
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
    """The model that comes with astroclust for a set of filters: "sdss", "decam" or "ps1"."""
    return ColorModel.from_json(json.loads((files(__package__) / f"{filters}.json").read_bytes()))


def model_of(survey: Survey) -> ColorModel:
    """The shipped model of a survey's filters, in the bands that the survey has.

    Raises
    ------
    AstroclustError
        If the filters are not known, or fewer than two of their bands have magnitudes.
    """
    if survey.filters is None:
        raise AstroclustError(
            f"The filters of the survey {survey.name!r} are not known, so it has no colour model. "
            "Fit one with `astroclust train`, or import the galaxies again with --filters "
            f"{'|'.join(filters.name for filters in FILTERS)}."
        )
    return shipped_model(survey.filters.name).for_bands(survey.bands)


def at_redshift(z: ArrayLike, track: np.ndarray) -> np.ndarray:
    """Interpolate one of a model's arrays in redshift.

    Parameters
    ----------
    z : array_like
        Redshifts. Beyond the ends of `REDSHIFTS` the end values are used; NaN gives NaN.
    track : ndarray
        An array whose first axis runs over `REDSHIFTS`.

    Returns
    -------
    ndarray
        Shape ``z.shape + track.shape[1:]``.
    """
    place = np.interp(np.asarray(z, float), REDSHIFTS, np.arange(len(REDSHIFTS)))
    low = np.nan_to_num(place).astype(int).clip(0, len(REDSHIFTS) - 2)
    share = np.reshape(place - low, place.shape + (1,) * (track.ndim - 1))
    return (1 - share) * track[low] + share * track[low + 1]
