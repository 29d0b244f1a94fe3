"""Whether two redshifts can be those of one cluster."""

import numpy as np
from numpy.typing import ArrayLike

#: In units of 1 + z: about three times the scatter of clusters' photometric redshifts.
MAX_DZ = 0.05
#: Between spectroscopic redshifts: 5,000 km/s, beyond the escape speed of a rich cluster.
MAX_DZ_SPECTRA = 0.0167


def differ(z: ArrayLike, reference: ArrayLike, max_dz: ArrayLike = MAX_DZ) -> np.ndarray:
    """True where they are over `max_dz` (1 + reference) apart; False where either is NaN."""
    return np.asarray(np.abs(np.subtract(z, reference)) > np.add(1.0, reference) * max_dz)
