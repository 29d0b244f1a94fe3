"""The systems of spectra along many lines of sight, and which of them is the source.

Each system is judged by the likelihood of the velocity mixture, for one halo at the given place,
summed over a coarse grid. That is quick enough for every random position.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from astroclust.columns import ReadColumns
from astroclust.compiled import kernel
from astroclust.field import Positions
from astroclust.science.dynamics import SLOWEST_HUBBLE_FLOW_KM_S, surface_density
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

_surface_density = kernel(surface_density)

#: A line of sight is its nearest spectra. Systems are tried at the first of them, up to a number.
_NEAREST = 64
_MOST_SYSTEMS = 12
#: Spectra agree with a system within these, in Mpc and km/s.
_APERTURE_MPC = 1.0
_AGREEING_KM_S = 1500.0
#: The grid: dispersions in km/s, and the halo's galaxies at its centre over all the field's.
_SIGMAS_KM_S = (250.0, 550.0, 1200.0)
_CONTRASTS = (1.0, 6.0, 40.0)
#: R200 over the dispersion at z = 0, in Mpc per km/s (Evrard et al. 2008).
_MPC_PER_KM_S = 0.00215
#: The field is measured within this many km/s of each spectrum, with so many more spread over 0.5
#: in redshift.
_FIELD_KM_S = 6000.0
_EVEN_SPECTRA = 8.0
#: Interlopers are clustered too: the chance that one lies in the same structure as another.
_SHARED_STRUCTURE = 0.3


@dataclass(frozen=True, eq=False)
class Sightlines:
    """The spectra nearest to each of some places. Arrays have shape (places, nearest)."""

    rows: np.ndarray
    z: np.ndarray
    #: From the place, less its error, at each spectrum's own redshift.
    radius_mpc: np.ndarray
    separation_arcmin: np.ndarray

    @classmethod
    def of(cls, spectra: ReadColumns, places: Positions, cosmology: Cosmology) -> Self:
        """There must be at least one spectrum."""
        tree = geometry.quick_tree(geometry.unit_vectors(spectra["ra"], spectra["dec"]))
        nearest = np.arange(min(_NEAREST, tree.n)) + 1
        chords, rows = tree.query(geometry.unit_vectors(places.ra, places.dec), nearest)
        error = np.nan_to_num(places.position_err_arcsec)[:, None] / 60
        separation = np.maximum(geometry.chord_to_arcmin(chords) - error, 0)
        # Stars have no Hubble flow, and so no distance.
        z = np.where(spectra["z_spec"] * C_KM_S > SLOWEST_HUBBLE_FLOW_KM_S, spectra["z_spec"], -1)
        scale = np.nan_to_num(cosmology.kpc_per_arcmin(z.clip(-0.5)) / 1000, nan=1e6)[rows]
        return cls(rows, spectra["z_spec"][rows], (separation + 1e-3) * scale, separation)

    def agreeing(self, z: np.ndarray, is_likely: np.ndarray | bool = False) -> np.ndarray:
        """Which spectra are near each place, or are likely members, and at its redshift."""
        offset = C_KM_S * np.abs(self.z - z[:, None]) / (1 + z[:, None])
        return np.asarray(
            (offset < _AGREEING_KM_S) & (is_likely | (self.radius_mpc < _APERTURE_MPC))
        )

    def systems(self, chance: np.ndarray | None = None) -> "Systems":
        """`chance` is that, by photometry, of each spectrum's being at the cluster's velocity."""
        chance = np.zeros(self.z.shape) if chance is None else chance
        found = np.full((4, len(self.z), _MOST_SYSTEMS), np.nan)
        velocity = C_KM_S * np.log1p(self.z.clip(-0.5))
        _scan(velocity, self.radius_mpc, self.separation_arcmin + 1e-3, chance, found)
        return Systems(np.expm1(found[0] / C_KM_S), *found[1:])


@dataclass(frozen=True, eq=False)
class Systems:
    """Arrays of shape (places, systems), padded with NaN."""

    z: np.ndarray
    #: The number of spectra that agree.
    n: np.ndarray
    #: The log odds of a halo against the field alone, for a prior of 1 per unit redshift.
    score: np.ndarray
    #: The log odds, by photometry, that the likely members among them are not interlopers.
    support: np.ndarray

    def odds(self, prior: np.ndarray) -> np.ndarray:
        """That each is the source and not a chance group, given a prior per unit redshift.

        Real groups lie on many lines of sight, so the odds grow far more slowly than the score's.
        """
        score = np.nan_to_num(self.score, nan=-np.inf)
        slowed = np.exp(np.minimum(score, 0)) * (1 + score.clip(0, 30) / 3) ** 2
        return np.nan_to_num(prior * slowed / 2)


def redshift_prior(
    offset: np.ndarray, width: np.ndarray | float, wrong: np.ndarray | float
) -> np.ndarray:
    """Per unit redshift: Student's t with four degrees of freedom, and a share that is `wrong`."""
    student = 0.375 / width * (1 + (offset / width) ** 2 / 4) ** -2.5
    return np.asarray((1 - wrong) * np.nan_to_num(student) + wrong)


@kernel
def _scan(
    velocity: np.ndarray,
    radius: np.ndarray,
    separation: np.ndarray,
    chance: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill in each system's velocity, number, score and support."""
    n = velocity.shape[1]
    field, ratio = np.empty(n), np.empty(len(_CONTRASTS))
    for place in range(len(velocity)):
        v, count = velocity[place], 0
        field[:] = 0
        # Likely members are tried first, so that the nearest spectra leave room for them.
        for turn in range(2 * n):
            seed = turn % n
            is_tried = chance[place, seed] > 0.3
            if turn >= n:
                is_tried = radius[place, seed] < _APERTURE_MPC or chance[place, seed] > 0
            for earlier in range(count if is_tried else 0):
                is_tried &= abs(v[seed] - found[0, place, earlier]) > _AGREEING_KM_S / 2
            if not is_tried or count == _MOST_SYSTEMS:
                continue
            scale = radius[place, seed] / separation[place, seed]
            weights = moment = 0.0
            for i in range(n):
                if abs(v[i] - v[seed]) < _AGREEING_KM_S:
                    weight = _surface_density(separation[place, i] * scale) + chance[place, i]
                    weights, moment = weights + weight, moment + weight * v[i]
            mean, number, support, best = moment / weights, 0, 0.0, 0.0
            # A seed on the flank of a system leads back to it.
            for earlier in range(count):
                is_tried &= abs(mean - found[0, place, earlier]) > _AGREEING_KM_S / 4
            if not is_tried:
                continue
            for i in range(n):
                q = chance[place, i]
                if abs(v[i] - mean) < _AGREEING_KM_S:
                    number += radius[place, i] < _APERTURE_MPC or q > 0
                    # Clusters have blue members too, so an unlikely one is no evidence against.
                    support += math.log(max(q / (1 - q) / _SHARED_STRUCTURE, 1.0))
                    best = max(best, q / (1 - q))
            support += np.log(min(best, _SHARED_STRUCTURE))

            evidence, growth = 0.0, math.exp(mean / C_KM_S)
            for sigma in _SIGMAS_KM_S:
                per_arcmin = scale * growth**0.7 / (sigma * _MPC_PER_KM_S)
                ratio[:] = 1.0
                for i in range(n):
                    r, x, line = separation[place, i] * per_arcmin, (v[i] - mean) / sigma, 0.0
                    if r > 2.5:
                        break
                    if abs(x) < 4:
                        if field[i] == 0:
                            field[i] = _field_at(v, i)
                        line = math.exp(-x * x / 2) / (math.sqrt(2 * math.pi) * sigma * field[i])
                    surface = _surface_density(r)
                    for k, contrast in enumerate(_CONTRASTS):
                        ratio[k] *= (1 + contrast * surface * line) / (1 + contrast * surface)
                evidence += ratio.mean() * sigma * math.sqrt(2 * math.pi / max(number, 1))
            score = np.log(evidence / len(_SIGMAS_KM_S) * growth / C_KM_S)
            found[0, place, count], found[1, place, count] = mean, number
            found[2, place, count], found[3, place, count] = score, support
            count += 1


@kernel
def _field_at(velocity: np.ndarray, row: int) -> float:
    """The field's probability per km/s at one of the velocities."""
    near = _EVEN_SPECTRA * 2 * _FIELD_KM_S / (0.5 * C_KM_S)
    for other in velocity:
        near += abs(other - velocity[row]) < _FIELD_KM_S
    return near / (len(velocity) + _EVEN_SPECTRA) / (2 * _FIELD_KM_S)
