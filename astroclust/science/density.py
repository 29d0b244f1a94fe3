"""The galaxy densities of Mahmoud et al. (2016), and their rule for confirming a cluster.

A density is the number of usable galaxies in the photo-z window and within 500 kpc, or within
1 arcmin, over the circle's whole area in arcmin². No background is subtracted.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from astroclust.columns import ReadColumns
from astroclust.errors import AstroclustError
from astroclust.field import Field, Positions, Tile, read_only
from astroclust.science.summary import PHOTO_Z_WINDOW
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

__all__ = [
    "BIN_EDGES",
    "CORE_RADIUS_ARCMIN",
    "FIELD_SIGMAS",
    "MAG_I_ERR_MAX",
    "MAG_I_MAX",
    "MAHMOUD_2016",
    "PHOTO_Z_WINDOW",
    "PUBLISHED_TABLE_2",
    "RADIUS_KPC",
    "Z_PHOT_MAX",
    "Z_PHOT_MIN",
    "Z_PHOT_RELATIVE_ERR_MAX",
    "aperture_arcmin",
    "bin_statistics",
    "counts",
    "densities",
    "density_rule",
    "in_window",
    "thresholds",
    "tile_densities",
    "usable",
]

MAHMOUD_2016 = (
    "Mahmoud, Takey & Shoukry 2016, Astronomy and Computing, 16, doi:10.1016/j.ascom.2016.07.001"
)
# The two apertures, the cuts on the galaxies and the bins are those of the paper.
RADIUS_KPC = 500.0
CORE_RADIUS_ARCMIN = 1.0
Z_PHOT_MIN = 0.03
Z_PHOT_MAX = 1.0
Z_PHOT_RELATIVE_ERR_MAX = 0.5
MAG_I_MAX = 23.0
MAG_I_ERR_MAX = 0.3
#: In redshift. A bin holds its lower edge; the last holds its upper edge too.
BIN_EDGES = read_only(np.arange(1, 9) / 10)

#: The paper's 45 known clusters. It holds only at the depth of the Stripe 82 coadd.
PUBLISHED_TABLE_2: Mapping[str, np.ndarray] = {
    "z_min": BIN_EDGES[:-1],
    "z_max": BIN_EDGES[1:],
    "n": read_only(np.array([4, 10, 12, 7, 3, 7, 2])),
    "mean_500kpc": read_only(np.array([0.72, 1.82, 1.97, 2.63, 3.19, 3.30, 4.39])),
    "std_500kpc": read_only(np.array([0.33, 0.83, 0.62, 0.71, 1.47, 1.50, 2.91])),
    "mean_1arcmin": read_only(np.array([2.07, 3.12, 3.16, 3.18, 3.71, 3.64, 5.25])),
    "std_1arcmin": read_only(np.array([0.61, 0.61, 1.09, 0.86, 1.50, 1.67, 3.38])),
}

#: A threshold stays this many standard deviations above the field's mean, so few pass by chance.
FIELD_SIGMAS = 2.0

#: Bounds the memory of the pairs of positions and galaxies.
_POSITIONS_A_BATCH = 1000


def usable(
    columns: ReadColumns | Field,
    *,
    z_phot_min: float = Z_PHOT_MIN,
    z_phot_max: float = Z_PHOT_MAX,
    z_phot_relative_err_max: float = Z_PHOT_RELATIVE_ERR_MAX,
    mag_i_max: float = MAG_I_MAX,
    mag_i_err_max: float = MAG_I_ERR_MAX,
) -> np.ndarray:
    """Which galaxies pass the cuts on photo-z and the i band. An unknown error cuts nothing."""
    if "z_phot" not in columns:
        raise AstroclustError(
            "The galaxies have no photometric redshifts. Import them with a z_phot column, "
            "or run `astroclust train`, which gives galaxies photo-z."
        )
    if "mag_i" not in columns:
        raise AstroclustError(
            "The galaxies have no mag_i, which the cuts of Mahmoud et al. need. "
            "If the file has an i band, import it with `--column mag_i=NAME`."
        )
    z = columns["z_phot"]
    passed = (z > z_phot_min) & (z < z_phot_max) & (columns["mag_i"] < mag_i_max)
    if "z_phot_err" in columns:
        passed &= ~(columns["z_phot_err"] >= z_phot_relative_err_max * z)
    if "mag_i_err" in columns:
        passed &= ~(columns["mag_i_err"] >= mag_i_err_max)
    return passed


def in_window(z_phot: ArrayLike, z: ArrayLike, window: float = PHOTO_Z_WINDOW) -> np.ndarray:
    """Whether each photo-z lies within `window` times (1 + z) of z. Arguments broadcast."""
    return np.abs(np.subtract(z_phot, z)) <= window * np.add(1.0, z)


def aperture_arcmin(
    z: ArrayLike, cosmology: Cosmology, radius_kpc: float = RADIUS_KPC
) -> np.ndarray:
    """The angle of a physical radius; NaN unless z is above 0."""
    scale = cosmology.kpc_per_arcmin(z)
    return radius_kpc / np.where(scale > 0, scale, np.nan)


def counts(field: Field, z: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Usable galaxies in the window of each z, within 500 kpc and within 1 arcmin."""
    kept = usable(field)
    separation = field.separation_arcmin[kept]
    z = np.asarray(z, float)[..., None]
    near_z = in_window(field["z_phot"][kept], z)
    return (
        np.sum(near_z & (separation < aperture_arcmin(z, field.cosmology)), axis=-1),
        np.sum(near_z & (separation < CORE_RADIUS_ARCMIN), axis=-1),
    )


def densities(
    n_500kpc: ArrayLike, n_1arcmin: ArrayLike, z: ArrayLike, cosmology: Cosmology
) -> tuple[np.ndarray, np.ndarray]:
    """The two counts per arcmin²; NaN where z is unknown or not above 0."""
    radius = aperture_arcmin(z, cosmology)
    core_radius = np.where(np.isfinite(radius), CORE_RADIUS_ARCMIN, np.nan)
    return np.divide(n_500kpc, np.pi * radius**2), np.divide(n_1arcmin, np.pi * core_radius**2)


def tile_densities(tile: Tile, positions: Positions, z: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both densities at each position and redshift. All of shape (n_positions, k)."""
    z = np.asarray(z, float)
    kept = np.flatnonzero(usable(tile.columns))
    z_phot = tile.columns["z_phot"][kept]
    galaxies = geometry.unit_vectors(tile.columns["ra"][kept], tile.columns["dec"][kept])
    centers = geometry.unit_vectors(positions.ra, positions.dec)
    radius = geometry.chord(aperture_arcmin(z, tile.cosmology))
    core_radius = float(geometry.chord(CORE_RADIUS_ARCMIN))
    n_500kpc, n_1arcmin = np.zeros((2, *z.shape))

    # Each thin slice of redshift gets an index of the few galaxies that its windows can hold.
    slices = np.where(np.isfinite(radius), np.floor(z / 0.05), np.nan)
    for value in np.unique(slices[np.isfinite(slices)]):
        places, trials = np.nonzero(slices == value)
        low, high = z[places, trials].min(), z[places, trials].max()
        reach = PHOTO_Z_WINDOW * (1 + high) + 1e-6
        rows = np.flatnonzero((z_phot >= low - reach) & (z_phot <= high + reach))
        index = geometry.quick_tree(galaxies.take(rows, axis=0))
        for start in range(0, len(places), _POSITIONS_A_BATCH):
            batch = tuple(part[start : start + _POSITIONS_A_BATCH] for part in (places, trials))
            pairs = geometry.quick_tree(centers[batch[0]]).sparse_distance_matrix(
                index, max(radius[batch].max(), core_radius), output_type="ndarray"
            )
            owner, distance = pairs["i"], pairs["v"]
            near_z = in_window(z_phot[rows[pairs["j"]]], z[batch][owner])
            for total, limit in ((n_500kpc, radius[batch][owner]), (n_1arcmin, core_radius)):
                inside = owner[near_z & (distance < limit)]
                total[batch] = np.bincount(inside, minlength=len(batch[0]))
    return densities(n_500kpc, n_1arcmin, z, tile.cosmology)


def _bins_of(z: ArrayLike, z_min: np.ndarray, z_max: np.ndarray) -> np.ndarray:
    """Whether each z is in each bin, shape (..., n_bins)."""
    column = np.asarray(z, float)[..., None]
    return (column >= z_min) & np.where(z_max == z_max.max(), column <= z_max, column < z_max)


def _mean_and_std(values: np.ndarray, clip_sigma: float | None) -> tuple[float, float]:
    while len(values) > 1:
        mean, std = values.mean(), values.std(ddof=1)
        kept = np.abs(values - mean) <= (clip_sigma or 0) * std
        if clip_sigma is None or std == 0 or kept.all() or kept.sum() < 2:
            return mean, std
        values = values[kept]
    return values[0] if len(values) else np.nan, np.nan


def bin_statistics(
    z: ArrayLike,
    density_500kpc: ArrayLike,
    density_1arcmin: ArrayLike,
    *,
    clip_sigma: float | None = None,
) -> dict[str, np.ndarray]:
    """Mean and sample standard deviation in each redshift bin, like `PUBLISHED_TABLE_2`.

    Arguments broadcast, and entries with a NaN are left out. Each density is clipped on its
    own until nothing more goes; `n` is the count before clipping. An empty bin has no mean,
    and a bin of one no standard deviation: both are NaN.
    """
    z, wide, core = np.broadcast_arrays(z, density_500kpc, density_1arcmin)
    known = np.isfinite(wide) & np.isfinite(core)
    z_min, z_max = BIN_EDGES[:-1], BIN_EDGES[1:]
    bins = _bins_of(z[known], z_min, z_max).T
    table = {"z_min": z_min, "z_max": z_max, "n": bins.sum(axis=1)}
    for name, values in (("500kpc", wide[known]), ("1arcmin", core[known])):
        statistics = np.array([_mean_and_std(values[rows], clip_sigma) for rows in bins])
        table[f"mean_{name}"], table[f"std_{name}"] = statistics.T
    return table


def thresholds(
    z: ArrayLike, reference: Mapping[str, ArrayLike], field: Mapping[str, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The densities to exceed at each z, within 500 kpc and 1 arcmin: its bin's mean less std.

    A few unlike clusters have a standard deviation as large as their mean, and empty sky would
    pass. So where `field` has the same statistics of random positions, a threshold is at least
    their mean plus `FIELD_SIGMAS` standard deviations.

    NaN outside the bins, in a bin of fewer than two clusters, and where either threshold is not
    above zero: the rule cannot judge there.
    """
    table = {name: np.asarray(reference[name], float) for name in PUBLISHED_TABLE_2}
    limits = []
    for name in ("500kpc", "1arcmin"):
        limit = table[f"mean_{name}"] - table[f"std_{name}"]
        if field is not None:
            limit = np.fmax(limit, field[f"mean_{name}"] + FIELD_SIGMAS * field[f"std_{name}"])
        limits.append(limit)
    can_judge = (table["n"] >= 2) & (np.min(limits, axis=0) > 0)
    bins = _bins_of(z, table["z_min"], table["z_max"]) & can_judge
    wide, core = (
        np.where(bins.any(axis=-1), limit[bins.argmax(axis=-1)], np.nan) for limit in limits
    )
    return wide, core


def density_rule(
    z: ArrayLike,
    density_500kpc: ArrayLike,
    density_1arcmin: ArrayLike,
    n_spec: ArrayLike,
    reference: Mapping[str, ArrayLike],
    field: Mapping[str, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flags F_500kpc and F_1arcmin, and the verdict, as boolean arrays.

    A candidate is confirmed by both flags, or by F_1arcmin and a member with a spectrum.
    All three are False where `thresholds` is NaN, which is no evidence against a cluster.
    """
    wide, core = thresholds(z, reference, field)
    flag_500kpc, flag_1arcmin = np.greater(density_500kpc, wide), np.greater(density_1arcmin, core)
    return flag_500kpc, flag_1arcmin, flag_1arcmin & (flag_500kpc | np.greater(n_spec, 0))
