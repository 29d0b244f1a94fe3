"""True SDSS colours (u-g, g-r, r-i, i-z) of red and blue galaxies, shape (4, n).

red_sequence.json is fitted to redMaPPer DR8 galaxies by scripts/fit_simulation_colours.py.
"""

import json
from functools import cache
from importlib.resources import files

import numpy as np

from astroclust.sky.cosmology import Cosmology

COSMOLOGY = Cosmology()

# The tables here are set by hand, in mag, with a row a colour and a column a redshift.
# A plausible star-forming galaxy: the Balmer break passes through one colour after another.
_BLUE_Z = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0, 1.2, 1.5]
_BLUE_COLORS = [
    [1.10, 1.15, 1.15, 1.05, 0.85, 0.70, 0.60, 0.55, 0.50, 0.40, 0.35, 0.35],
    [0.42, 0.52, 0.66, 0.85, 0.98, 0.98, 0.90, 0.78, 0.65, 0.48, 0.35, 0.25],
    [0.22, 0.34, 0.37, 0.35, 0.36, 0.41, 0.52, 0.64, 0.68, 0.58, 0.45, 0.30],
    [0.12, 0.19, 0.21, 0.26, 0.25, 0.23, 0.22, 0.24, 0.32, 0.48, 0.52, 0.40],
]
_BLUE_SCATTER = np.array([[0.15], [0.09], [0.06], [0.07]])

_SCATTER_Z = [0.1, 0.35, 0.5, 0.8]
_RED_SCATTER = [
    [0.090, 0.150, 0.200, 0.200],
    [0.040, 0.060, 0.085, 0.120],
    [0.017, 0.022, 0.040, 0.055],
    [0.018, 0.020, 0.024, 0.038],
]
_RED_CORRELATION = 0.45
# The fitted slopes hold at z = 0.15. A colour that has moved onto the 4000 A break tilts as much
# as rest-frame U-B or U-V do, about 0.04-0.06 mag a magnitude.
_STEEPENING_Z = [0.15, 0.35, 0.55, 0.8, 1.1]
_STEEPENING = [
    [0, 0, 0, 0, 0],
    [0, 0.025, 0.025, 0.02, 0],
    [0, 0.005, 0.025, 0.04, 0.04],
    [0, 0, 0.003, 0.015, 0.04],
]
# Beyond z = 0.2 the tracks rest on centrals, so the sequence pivots about their brightness.
_CENTRALS_ABOVE_MSTAR = 1.5
_STUDENT_T_DOF = 6


@cache
def _red_sequence() -> dict[str, np.ndarray]:
    model = json.loads((files(__package__) / "red_sequence.json").read_bytes())
    return {name: np.array(values) for name, values in model.items()}


def _tracks(z: np.ndarray, knots: np.ndarray | list, values: np.ndarray | list) -> np.ndarray:
    return np.array([np.interp(z, knots, track) for track in values])


def mstar_i(z: np.ndarray) -> np.ndarray:
    """The i magnitude of a passive galaxy at the knee of the luminosity function."""
    model = _red_sequence()
    modulus = 25 + 5 * np.log10(COSMOLOGY.luminosity_distance_mpc(z))
    ultraviolet_dimming = 1.5 * np.maximum(z - model["z"][-1], 0)
    return modulus + np.interp(z, model["z"], model["mstar_minus_modulus"]) + ultraviolet_dimming


def red_colors(
    rng: np.random.Generator, z: np.ndarray, mag_i: np.ndarray, scatter_scale: float
) -> np.ndarray:
    """A tilted red sequence whose scatter is correlated between colours, with Student-t tails."""
    model, n, dof = _red_sequence(), len(z), _STUDENT_T_DOF
    slopes = model["slopes"][:, None] - _tracks(z, _STEEPENING_Z, _STEEPENING)
    deviate = np.sqrt(1 - _RED_CORRELATION) * rng.standard_normal((4, n))
    deviate += np.sqrt(_RED_CORRELATION) * rng.standard_normal(n)
    deviate *= scatter_scale * np.sqrt((dof - 1) / rng.chisquare(dof, n))
    return (
        _tracks(z, model["z"], model["colors"])
        + slopes * (mag_i - mstar_i(z))
        + (slopes - model["slopes"][:, None]) * _CENTRALS_ABOVE_MSTAR
        + _tracks(z, _SCATTER_Z, _RED_SCATTER) * deviate
    )


def blue_colors(rng: np.random.Generator, z: np.ndarray, mag_i: np.ndarray) -> np.ndarray:
    """The blue cloud. Its luminous end reaches towards the red sequence."""
    model, n = _red_sequence(), len(z)
    blue, red = _tracks(z, _BLUE_Z, _BLUE_COLORS), _tracks(z, model["z"], model["colors"])
    typical = np.clip(0.3 - 0.17 * (mag_i - mstar_i(z)), -0.12, 0.55) / (1 + z**2)
    redness = typical + 0.2 / (1 + z**2) * rng.standard_normal(n)
    return blue + redness * (red - blue) + _BLUE_SCATTER * rng.standard_normal((4, n))
