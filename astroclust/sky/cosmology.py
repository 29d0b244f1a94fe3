"""Distances in a flat universe: astropy's, tabulated, since they are needed at every position."""

import uuid
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from platformdirs import user_cache_path

from astroclust import defaults
from astroclust.errors import UsageError

__all__ = ["C_KM_S", "Cosmology"]

#: The speed of light, exact by the definition of the metre.
C_KM_S = 299_792.458
#: Interpolation errs by about 0.01% in the first step, and less beyond.
_REDSHIFTS = np.linspace(0, 10, 20_001)


@dataclass(frozen=True)
class Cosmology:
    """A flat Lambda-CDM universe. Distances at redshifts outside 0-10 are NaN.

    Parameters
    ----------
    h0 : float
        The Hubble constant, in km/s/Mpc.
    omega_m : float
        The matter density today, over the critical density.
    name : str, optional
        The astropy cosmology whose radiation and neutrinos are included; `named` sets it.
        Without a name there are none.
    """

    h0: float = defaults.H0
    omega_m: float = defaults.OMEGA_M
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        if not (10 <= self.h0 <= 200 and 0 < self.omega_m <= 1):
            raise UsageError("H0 must be 10-200 km/s/Mpc, and Omega_m above 0 and at most 1.")

    @classmethod
    def named(cls, name: str) -> "Cosmology":
        """One of astropy's published cosmologies, such as "Planck18" or "WMAP9", in any case."""
        from astropy.cosmology import realizations

        name = _astropy_name(name)
        published = getattr(realizations, name)
        return cls(float(published.H0.value), float(published.Om0), name=name)

    def expansion_rate(self, z: ArrayLike) -> np.ndarray:
        """E(z) = H(z) / H0."""
        if self.name is None:
            return np.sqrt(self.omega_m * np.add(1.0, z) ** 3 + 1 - self.omega_m)
        return _interpolate(z, _table(self).expansion_rate)

    def comoving_distance_mpc(self, z: ArrayLike) -> np.ndarray:
        """The comoving distance along the line of sight, in Mpc."""
        return _interpolate(z, _table(self).comoving_distance_mpc)

    def luminosity_distance_mpc(self, z: ArrayLike) -> np.ndarray:
        """The luminosity distance, in Mpc."""
        return self.comoving_distance_mpc(z) * np.add(1.0, z)

    def kpc_per_arcmin(self, z: ArrayLike) -> np.ndarray:
        """The physical size of one arcmin, in kpc."""
        return self.comoving_distance_mpc(z) / np.add(1.0, z) * (1000 * np.pi / 180 / 60)


class _Table(NamedTuple):
    """Values at each of `_REDSHIFTS`."""

    comoving_distance_mpc: np.ndarray
    expansion_rate: np.ndarray


def _interpolate(z: ArrayLike, values: np.ndarray) -> np.ndarray:
    return np.interp(np.asarray(z, float), _REDSHIFTS, values, np.nan, np.nan)


def _astropy_name(name: str) -> str:
    from astropy.cosmology import available

    for known in available:
        if known.lower() == name.lower():
            return str(known)
    raise UsageError(f"There is no cosmology {name!r}. Choose from {', '.join(available)}.")


def _tabulate(cosmology: Cosmology) -> _Table:
    from astropy.cosmology import FlatLambdaCDM, realizations

    if cosmology.name is None:
        model = FlatLambdaCDM(H0=cosmology.h0, Om0=cosmology.omega_m)
    else:
        published = getattr(realizations, _astropy_name(cosmology.name))
        model = published.clone(H0=cosmology.h0, Om0=cosmology.omega_m)
    return _Table(model.comoving_distance(_REDSHIFTS).to_value("Mpc"), model.efunc(_REDSHIFTS))


@lru_cache(maxsize=16)
def _table(cosmology: Cosmology) -> _Table:
    """The table, from the user's cache folder if it is there.

    Importing astropy.cosmology takes a quarter of a second, in every command and every worker.
    Only the default and the named cosmologies are saved, so a scan of parameters fills no disk.
    """
    if cosmology.name is None and cosmology != Cosmology():
        return _tabulate(cosmology)
    key = uuid.uuid5(uuid.NAMESPACE_OID, f"{cosmology} {version('astropy')} {len(_REDSHIFTS)}")
    path = user_cache_path("astroclust") / "cosmologies" / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return _Table(*np.load(path))
    table = _tabulate(cosmology)
    # The folder may be read-only, and other workers may be writing the same table.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{uuid.uuid4()}.npy")
        np.save(draft, table)
        draft.replace(path)
    return table
