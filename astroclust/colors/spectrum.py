"""The evolving spectrum of red galaxies, and what it gives through a filter."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from astroclust.colors.redshifts import REDSHIFTS
from astroclust.curves import Band

#: Rest-frame wavelengths in Å, from the u band at z = 2 to 5.5 µm at z = 0.
WAVELENGTHS = np.geomspace(900, 60_000, 2100)
#: The redshifts at which the spectrum is tabulated.
EPOCHS = np.linspace(0, 2, 21)
#: Galaxies of different kinds are compared at this rest-frame wavelength, in Å.
PIVOT_WAVELENGTH = 5500


class Tracks(NamedTuple):
    """One band against `REDSHIFTS`, in AB magnitudes."""

    #: A galaxy with a central's spectrum and the luminosity L*.
    central: np.ndarray
    #: The mean rest-frame wavelength of the light that the band sees, in Å.
    rest_wavelength: np.ndarray
    #: What is added to `central` for a satellite at m*, and for each magnitude that it is fainter.
    satellite: np.ndarray
    slope: np.ndarray
    #: One sigma of each way in which centrals differ: in age, in dust or metals, in young stars.
    age: np.ndarray
    tilt: np.ndarray
    youth: np.ndarray


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Spectra in magnitudes over `WAVELENGTHS`, with f_nu as the flux."""

    #: A central galaxy at each of `EPOCHS`.
    central: np.ndarray
    #: What makes that an apparent magnitude of an L* galaxy, at each of `REDSHIFTS`.
    modulus: np.ndarray
    #: The small changes to the spectrum, a row for each of the last five of `Tracks`.
    changes: np.ndarray
    #: A star-forming galaxy, less its magnitude at `PIVOT_WAVELENGTH`.
    blue: np.ndarray
    #: What each kind of star-forming galaxy adds to that: at z = 0, for each unit of ln(1 + z) and
    #: each magnitude of m - m*, then one sigma of each mode. Shape (kinds, 3 + modes, wavelengths).
    blue_changes: np.ndarray

    @cached_property
    def flux(self) -> np.ndarray:
        """Shape (redshifts, wavelengths)."""
        shares = [np.interp(REDSHIFTS, EPOCHS, row) for row in np.eye(len(EPOCHS))]
        return 10 ** (-0.4 * np.transpose(shares) @ self.central)

    def tracks(self, band: Band) -> Tracks:
        weights = photon_weights(band)
        light = weights * self.flux
        total = light.sum(axis=1)
        means = np.vstack([WAVELENGTHS, self.changes]) @ light.T / total
        return Tracks(self.modulus - 2.5 * np.log10(total), *means)

    def blue_tracks(self, band: Band) -> np.ndarray:
        """Each kind's magnitude, slope and modes in a band: shape (kinds, 2 + modes, redshifts).

        The magnitude is that of a galaxy as bright as a red L* one at `PIVOT_WAVELENGTH`.
        """
        light = photon_weights(band) * 10 ** (-0.4 * self.blue)
        total = light.sum(axis=1)
        pivot = self.flux[:, np.searchsorted(WAVELENGTHS, PIVOT_WAVELENGTH)]
        means = self.blue_changes @ light.T / total
        means[:, 1] *= np.log1p(REDSHIFTS)
        means[:, 1] += means[:, 0] + self.modulus - 2.5 * np.log10(total * pivot)
        return means[:, 1:]


def photon_weights(band: Band) -> np.ndarray:
    """The weights that average f_nu to a band's AB flux: shape (redshifts, wavelengths)."""
    weights = np.interp(WAVELENGTHS * (1 + REDSHIFTS[:, None]), *band.table(), left=0, right=0)
    return weights / weights.sum(axis=1, keepdims=True)


def tracks_of(band: Band, preset: str = "") -> Tracks:
    """A band's tracks: computed for a user's curve, and looked up for a preset's.

    Where real galaxies were measured in a preset's own bands, its tracks follow them exactly.
    """
    if band.response:
        return shipped_spectrum().tracks(band)
    with (files(__package__) / "tracks.npz").open("rb") as file, np.load(file) as tables:
        own = f"{preset} {band.curve}"
        return Tracks(*tables[own if own in tables else band.curve].astype(float))


def blue_tracks_of(band: Band) -> np.ndarray:
    """`Spectrum.blue_tracks` of the shipped spectrum."""
    if band.response:
        return shipped_spectrum().blue_tracks(band)
    with (files(__package__) / "tracks.npz").open("rb") as file, np.load(file) as tables:
        return tables[f"blue {band.curve}"].astype(float)


@cache
def shipped_spectrum() -> Spectrum:
    with (files(__package__) / "spectrum.npz").open("rb") as file, np.load(file) as tables:
        return Spectrum(**{name: tables[name].astype(float) for name in tables})
