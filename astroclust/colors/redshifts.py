"""The redshifts at which colour models are tabulated."""

import numpy as np
from numpy.typing import ArrayLike

#: The redshifts at which a model is tabulated.
REDSHIFTS = np.linspace(0.02, 2.0, 199)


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
