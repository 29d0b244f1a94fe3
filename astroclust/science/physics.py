"""The physical columns of a run's results. They are never stored, so they cannot go stale."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from astroclust.column_table import PHYSICAL
from astroclust.science import scaling
from astroclust.science.columns import numbers, texts
from astroclust.science.redshifts import MAX_DZ, MAX_DZ_SPECTRA, differ
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

# Where a relation is used. The limits are our own choice, well beyond the range of each fit.
# McClintock et al. fitted richnesses from 20 up, at redshifts of 0.2-0.65.
_RICHNESS_RANGE = (5.0, 400.0)
_RICHNESS_Z_RANGE = (0.0, 1.3)
# The clusters behind the relation of MCXC weigh about 1e14 to 1e15 solar masses.
_M500_RANGE_MSUN = (1e13, 4e15)
# Evrard et al. fitted halos above 1e14 / h solar masses, or about 500 km/s.
_SIGMA_RANGE_KM_S = (200.0, scaling.HIGHEST_SIGMA_KM_S)
# Our own choice: a redshift that is off by this share changes a luminosity about twofold.
_LARGEST_Z_SHARE = 0.3
# Our own choice: one or two stray spectra are worth a look, but are no conflict.
_FEWEST_RIVAL_SPECTRA = 3

#: The rows that a reason holds for, its text, and the columns whose values fill the text.
Reason = tuple[np.ndarray, str, list[np.ndarray]]


def add_physics(results: "Table", cosmology: Cosmology, *, redmapper_richness: bool) -> None:
    """Add each of `PHYSICAL` at `z_best`, with its `_err` from the errors of measurement.

    A value that could be computed but not trusted is masked, and the column `withheld` says why.
    """
    from astropy.table import MaskedColumn

    measured = _measure(results, cosmology, redmapper_richness)
    withheld = np.full(len(results), "", object)
    for names, (rows, text, values) in _objections(results, measured["m500_lx_msun"][0]):
        rows = rows & np.isfinite([measured[name][0] for name in names]).any(axis=0)
        for name in names:
            measured[name][0][rows] = np.nan
        for row in np.flatnonzero(rows):
            reason = text.format(*(column[row] for column in values))
            withheld[row] += f"; {reason}" if withheld[row] else reason
    for name, (value, share) in measured.items():
        meaning = PHYSICAL[name]
        for label, data, description in (
            (name, value, f"{meaning.description} ({meaning.source})"),
            (f"{name}_err", value * share, f"Error of {name}, without the relation's scatter"),
        ):
            column = MaskedColumn(
                data,
                mask=np.isnan(data),
                fill_value=np.nan,
                unit=meaning.unit,
                description=description,
            )
            results.add_column(column, name=label, copy=False)
    results["withheld"] = MaskedColumn(withheld.astype(str), mask=withheld == "", fill_value="")


def relations(table: "Table") -> dict[str, str]:
    """The publication behind each of a table's physical columns that has a value."""
    return {
        name: meaning.source
        for name, meaning in PHYSICAL.items()
        if name in table.colnames and np.isfinite(numbers(table, name)).any()
    }


def doubted(results: "Table") -> np.ndarray:
    """Rows whose redshift is not known to be a cluster's, and so gives no luminosity or mass."""
    status, by_eye = texts(results, "status"), texts(results, "z_best_origin") == "review"
    return np.asarray((status == "rejected") | ((status == "unconfirmed") & ~by_eye))


def _conflicts(results: "Table") -> Iterator[Reason]:
    """The redshifts that contradict `z_best`, where no review has settled the matter."""
    number, text = partial(numbers, results), partial(texts, results)
    z, review = number("z_best"), text("review")
    chosen = (text("z_best_origin") == "review") | (np.char.find(review, "peak") >= 0)
    accepted = np.char.startswith(review, "accepted") & (text("review_warning") == "")
    unsettled = ~chosen & ~accepted
    max_dz = np.clip(_LARGEST_Z_SHARE * z / (1 + z), MAX_DZ_SPECTRA, MAX_DZ)
    for name, counts in (
        ("z_known", True),
        ("match_z", True),
        ("z_spec_rival", number("n_spec_rival") >= _FEWEST_RIVAL_SPECTRA),
    ):
        yield (
            unsettled & counts & differ(number(name), z, max_dz),
            f"no luminosity or mass: {name} {{:.3f}} conflicts with z_best {{:.3f}}",
            [number(name), z],
        )


def _objections(results: "Table", m500_msun: np.ndarray) -> Iterator[tuple[list[str], Reason]]:
    """Each reason to withhold values, with the quantities that it bears on."""
    number = partial(numbers, results)

    def outside(lead: str, value: np.ndarray, limits: tuple[float, float]) -> Reason:
        low, high = limits
        text = f"{lead} {{:.4g}} is outside {low:g} to {high:g}"
        return (value < low) | (value > high), text, [value]

    for conflict in _conflicts(results):
        yield list(PHYSICAL), conflict
    yield (
        ["m500_lx_msun", "r500_kpc"],
        outside("no mass from L_X: M500", m500_msun, _M500_RANGE_MSUN),
    )

    # Measured at another redshift than z_best, a richness or dispersion is another structure's.
    z, z_phot, z_spec = map(number, ("z_best", "z_phot", "z_spec"))
    off_spectra = differ(z_spec, z, MAX_DZ_SPECTRA)
    elsewhere = differ(z_phot, z) | (off_spectra & (abs(z_spec - z_phot) < abs(z - z_phot)))
    for reason in (
        (elsewhere, "no mass from richness: it was counted at z = {:.3f}", [z_phot]),
        outside("no mass from richness:", number("richness"), _RICHNESS_RANGE),
        outside("no mass from richness: z_best", z, _RICHNESS_Z_RANGE),
    ):
        yield ["m200m_richness_msun"], reason
    for reason in (
        (off_spectra, "no mass from sigma_v: it was measured at z = {:.3f}", [z_spec]),
        outside("no mass from sigma_v:", number("sigma_v"), _SIGMA_RANGE_KM_S),
    ):
        yield ["m200_sigma_msun"], reason


def _measure(
    results: "Table", cosmology: Cosmology, redmapper_richness: bool
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each quantity, and its relative error."""
    number = partial(numbers, results)

    def positive(name: str, holds: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        value = np.where(holds & (number(name) > 0), number(name), np.nan)
        return value, number(f"{name}_err") / value

    z = np.where(doubted(results), np.nan, number("z_best"))
    flux, flux_share = positive("flux")
    band = number("flux_min_kev"), number("flux_max_kev")
    rows = np.isfinite(flux * band[0] * z)

    def from_flux(scale: np.ndarray | float, redshift: np.ndarray) -> np.ndarray:
        values = np.full((3, len(z)), np.nan)
        if rows.any():
            at = redshift[rows]
            lx = scaling.luminosity_erg_s(
                (flux * scale)[rows], band[0][rows], band[1][rows], at, cosmology
            )
            mass = scaling.m500_from_luminosity(lx, at, cosmology)
            values[:, rows] = lx, mass, scaling.r500_kpc(mass, at, cosmology)
        return values

    x_ray, step = from_flux(1.0, z), 1e-3
    x_ray_share = np.hypot(
        np.log(from_flux(1 + step, z) / x_ray) / step * flux_share,
        np.log(from_flux(1.0, z + step) / x_ray) / step * np.nan_to_num(number("z_best_err")),
    )
    # A fit to velocities, which alone fills cz, gives its own mass in m200_msun.
    sigma, sigma_share = positive("sigma_v", np.isnan(number("cz")))
    richness, richness_share = positive("richness", redmapper_richness)
    return {
        "lx_erg_s": (x_ray[0], x_ray_share[0]),
        "m500_lx_msun": (x_ray[1], x_ray_share[1]),
        "r500_kpc": (x_ray[2], x_ray_share[2]),
        "m200m_richness_msun": (
            scaling.m200m_from_richness(richness, z, cosmology),
            richness_share * scaling.RICHNESS_SLOPE,
        ),
        "m200_sigma_msun": (
            scaling.m200_from_dispersion(sigma, z, cosmology),
            sigma_share * scaling.DISPERSION_SLOPE,
        ),
    }


def lacking_a_band(results: "Table") -> int:
    """How many results have a flux whose band has not been stated."""
    return int(np.sum((numbers(results, "flux") > 0) & np.isnan(numbers(results, "flux_min_kev"))))
