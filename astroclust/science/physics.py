"""The physical columns of a run's results. They are never stored, so they cannot go stale."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from astroclust.column_table import PHYSICAL, RESULTS, describe
from astroclust.science import scaling
from astroclust.science.columns import numbers, texts
from astroclust.science.mass_relations import (
    DEFAULT_RELATIONS,
    RELATIONS,
    TINKER_2008,
    MassRelation,
    posterior,
    to_m500c,
)
from astroclust.science.redshifts import MAX_DZ, MAX_DZ_SPECTRA, differ
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

# Where a relation is used: well beyond the range of each fit, but not without limit.
# McClintock et al. fitted richnesses from 20 up, at redshifts of 0.2-0.65.
_RICHNESS_RANGE = (5.0, 400.0)
_RICHNESS_Z_RANGE = (0.0, 1.3)
# The clusters behind the relation of MCXC weigh about 1e14 to 1e15 solar masses.
_M500_RANGE_MSUN = (1e13, 4e15)
# Evrard et al. fitted halos above 1e14 / h solar masses, or about 500 km/s.
_SIGMA_RANGE_KM_S = (200.0, scaling.HIGHEST_SIGMA_KM_S)
# A redshift that is off by this share changes a luminosity about twofold.
_LARGEST_Z_SHARE = 0.3
# One or two stray spectra are worth a look, but are no conflict.
_FEWEST_RIVAL_SPECTRA = 3

# The relative step by which slopes are measured.
_STEP = 1e-3
_ARNAUD_2005 = "Arnaud et al. 2005, A&A 441, 893"
#: The columns that each observable gives, with M500c first.
PROXIES = {
    "luminosity": ["m500_lx_msun", "r500_kpc"],
    "richness": ["m500_richness_msun", "m200m_richness_msun"],
    "dispersion": ["m500_sigma_msun", "m200_sigma_msun"],
}

#: Values, and their relative errors.
_Measured = tuple[np.ndarray, np.ndarray]
#: The rows that a reason holds for, its text, and the columns whose values fill the text.
Reason = tuple[np.ndarray, str, list[np.ndarray]]


def add_physics(
    results: "Table",
    cosmology: Cosmology,
    chosen: Mapping[str, str],
    *,
    redmapper_richness: np.ndarray | bool,
) -> None:
    """Add each of `PHYSICAL` at `z_best`, with an `_err` that includes the relation's scatter.

    `chosen` names the relation for an observable, where that is not the default. A value that
    could be computed but not trusted is masked, and the column `withheld` says why.
    """
    from astropy.table import MaskedColumn

    used = {key: RELATIONS[chosen.get(key, name)] for key, name in DEFAULT_RELATIONS.items()}
    z = np.where(doubted(results), np.nan, _numbers(results, "z_best"))
    measured, proxies = _measure(results, z, cosmology, used, redmapper_richness)
    withheld = np.full(len(results), "", object)
    for names, (rows, text, values) in _objections(results, measured):
        rows = rows & np.isfinite([measured[name][0] for name in names]).any(axis=0)
        for name in names:
            measured[name][0][rows] = np.nan
        for row in np.flatnonzero(rows):
            reason = text.format(*(column[row] for column in values))
            withheld[row] += f"; {reason}" if withheld[row] else reason
    for key, (m500, _) in proxies.items():
        m500[np.isnan(measured[PROXIES[key][0]][0])] = np.nan
    measured["m500_best_msun"] = _combined(proxies, used, z, cosmology)

    sources = {"lx_erg_s": [_ARNAUD_2005]}
    for key, relation in used.items():
        papers = [relation.source, TINKER_2008] if relation.is_inverted else [relation.source]
        sources |= dict.fromkeys(PROXIES[key], papers)
    given = [names[0] for names in PROXIES.values() if np.isfinite(measured[names[0]][0]).any()]
    sources["m500_best_msun"] = [paper for name in given for paper in sources[name]]
    floats: dict[str, np.ndarray] = {}
    for name in PHYSICAL:
        value, share = measured[name]
        floats |= {name: value, f"{name}_err": value * share}
    floats["m500_tension"] = _tension(proxies)
    columns = [MaskedColumn(v, mask=np.isnan(v), fill_value=np.nan) for v in floats.values()]
    results.add_columns(columns, names=list(floats), copy=False)
    for name, papers in sources.items():
        results[name].meta["source"] = "; ".join(dict.fromkeys(papers))
    describe(results, {name: RESULTS[name] for name in floats})
    results["withheld"] = MaskedColumn(withheld.astype(str), mask=withheld == "", fill_value="")


def _combined(
    proxies: Mapping[str, _Measured],
    used: Mapping[str, MassRelation],
    z: np.ndarray,
    cosmology: Cosmology,
) -> _Measured:
    """The product of the proxies' log-normals in M500c, with the mass function counted once.

    A relation of mass given an observable has it built in.
    """
    masses, widths = np.array(list(proxies.values())).swapaxes(0, 1)
    weights = np.where(np.isfinite(masses), widths**-2, 0)
    total = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
    mass, width = np.exp(np.nansum(weights * np.log(masses), axis=0) / total), total**-0.5
    rows = ~weights[[not used[key].is_inverted for key in proxies]].any(axis=0)
    mass[rows], width[rows] = posterior(mass[rows], width[rows], z[rows], cosmology)
    return mass, width


def _tension(proxies: Mapping[str, _Measured]) -> np.ndarray:
    """In sigma, the widest gap between two proxies. The mass function would move both alike."""
    pairs = combinations(proxies.values(), 2)
    gaps = [abs(np.log(a / b)) / np.hypot(a_width, b_width) for (a, a_width), (b, b_width) in pairs]
    return np.asarray(np.fmax.reduce(gaps))


def relations(table: "Table") -> dict[str, str]:
    """The publications, joined by "; ", behind each physical column that has a value."""
    return {
        name: table[name].meta["source"]
        for name in PHYSICAL
        if name in table.colnames
        and "source" in table[name].meta
        and np.isfinite(numbers(table, name)).any()
    }


def doubted(results: "Table") -> np.ndarray:
    """Rows whose redshift is not known to be a cluster's, and so gives no luminosity or mass."""
    status, origin = _texts(results, "status"), _texts(results, "z_best_origin")
    given = np.isin(origin, ["review", "known"])
    return np.asarray((status == "rejected") | ((status == "unconfirmed") & ~given))


def _numbers(results: "Table", name: str) -> np.ndarray:
    """A list of candidates with no run lacks most columns, which are then unknown."""
    return numbers(results, name) if name in results.colnames else np.full(len(results), np.nan)


def _texts(results: "Table", name: str) -> np.ndarray:
    return texts(results, name) if name in results.colnames else np.full(len(results), "")


def _conflicts(results: "Table") -> Iterator[Reason]:
    """The redshifts that contradict `z_best`, where no review has settled the matter."""
    number, text = partial(_numbers, results), partial(_texts, results)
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


def _objections(
    results: "Table", measured: Mapping[str, _Measured]
) -> Iterator[tuple[list[str], Reason]]:
    """Each reason to withhold values, with the quantities that it bears on."""
    number = partial(_numbers, results)

    def outside(lead: str, value: np.ndarray, limits: tuple[float, float]) -> Reason:
        low, high = limits
        text = f"{lead} {{:.4g}} is outside {low:g} to {high:g}"
        return (value < low) | (value > high), text, [value]

    for conflict in _conflicts(results):
        yield list(measured), conflict
    m500_msun = measured["m500_lx_msun"][0].copy()
    yield PROXIES["luminosity"], outside("no mass from L_X: M500", m500_msun, _M500_RANGE_MSUN)

    # Measured at another redshift than z_best, a richness or dispersion is another structure's.
    z, counted_at, z_spec, z_max = map(number, ("z_best", "z_richness", "z_spec", "z_max"))
    origin = _texts(results, "z_best_origin")
    unconfirmed = (_texts(results, "status") == "unconfirmed") & (origin == "known")
    # At z_max a survey ends at m* + 0.5, and holds a third of the galaxies that richness counts.
    extrapolated = counted_at > z_max
    reason: Reason
    for reason in (
        (
            differ(counted_at, z),
            "no mass from richness: it was counted at z = {:.3f}",
            [counted_at],
        ),
        (unconfirmed, "no mass from richness: the galaxies do not confirm the cluster", []),
        (extrapolated, "no mass from richness: most is extrapolated, past z_max {:.2f}", [z_max]),
        outside("no mass from richness:", number("richness"), _RICHNESS_RANGE),
        outside("no mass from richness: z_best", z, _RICHNESS_Z_RANGE),
    ):
        yield PROXIES["richness"], reason
    off_spectra = differ(z_spec, z, MAX_DZ_SPECTRA)
    for reason in (
        (off_spectra, "no mass from sigma_v: it was measured at z = {:.3f}", [z_spec]),
        outside("no mass from sigma_v:", number("sigma_v"), _SIGMA_RANGE_KM_S),
    ):
        yield PROXIES["dispersion"], reason


def _measure(
    results: "Table",
    z: np.ndarray,
    cosmology: Cosmology,
    used: Mapping[str, MassRelation],
    redmapper_richness: np.ndarray | bool,
) -> tuple[dict[str, _Measured], dict[str, _Measured]]:
    """Each proxy's columns; and its M500c as the relation gives it, before the mass function."""
    number = partial(_numbers, results)

    def positive(name: str, holds: np.ndarray | bool = True) -> _Measured:
        value = np.where(holds & (number(name) > 0), number(name), np.nan)
        return value, np.nan_to_num(number(f"{name}_err") / value)

    def mass(observable: str, value: np.ndarray, share: np.ndarray) -> _Measured:
        relation, rows = used[observable], np.isfinite(value * z)
        masses = np.full((2, len(z)), np.nan)
        if rows.any():
            at = z[rows], cosmology
            masses[:, rows] = [relation.mass_msun(value[rows] * k, *at) for k in (1, 1 + _STEP)]
        slope = np.log(masses[1] / masses[0]) / _STEP
        return masses[0], np.hypot(slope * share, relation.scatter)

    lx, lx_share = _luminosity(results, z, cosmology)
    m200m, m200m_share = mass("richness", *positive("richness", redmapper_richness))
    # A fit to velocities, which alone fills cz, gives its own mass in m200_msun.
    by_sigma, sigma_share = mass("dispersion", *positive("sigma_v", np.isnan(number("cz"))))
    fitted, fitted_share = positive("m200_msun")
    fitted_share = np.fmax(fitted_share, used["dispersion"].scatter)
    m200, m200_share = np.where(np.isnan(fitted), [by_sigma, sigma_share], [fitted, fitted_share])
    proxies = {
        "luminosity": mass("luminosity", lx, np.nan_to_num(lx_share)),
        "richness": (to_m500c(m200m, "200m", z, cosmology), m200m_share),
        "dispersion": (to_m500c(m200, "200c", z, cosmology), m200_share),
    }
    m500 = {
        key: posterior(value, width, z, cosmology) if used[key].is_inverted else (value, width)
        for key, (value, width) in proxies.items()
    }
    by_lx, by_velocities = m500["luminosity"], m500["dispersion"]
    lowered = by_velocities[0] / proxies["dispersion"][0]
    return {
        "lx_erg_s": (lx, lx_share),
        **{names[0]: m500[key] for key, names in PROXIES.items()},
        "r500_kpc": (scaling.r500_kpc(by_lx[0], z, cosmology), by_lx[1] / 3),
        "m200m_richness_msun": (m200m, m200m_share),
        "m200_sigma_msun": (by_sigma * lowered, by_velocities[1]),
    }, proxies


def _luminosity(results: "Table", z: np.ndarray, cosmology: Cosmology) -> _Measured:
    """L_X at 0.1-2.4 keV, from each row's flux or its published luminosity."""
    origin = _texts(results, "lx_origin")
    lx, share = np.full((2, len(z)), np.nan)
    endings = ("", "_err", "_min_kev", "_max_kev")
    for name in ("flux", "luminosity"):
        rows = (origin == name) & (z > 0)
        if not rows.any():
            continue
        value, error, *band, z_known, z_err = (
            _numbers(results, column)[rows]
            for column in (*(name + end for end in endings), "z_known", "z_best_err")
        )
        # The value itself, then with a step in the input, then with a step in redshift.
        values = value * np.array([[1], [1 + _STEP], [1]])
        at = z[rows] + np.array([[0], [0], [_STEP]])
        if name == "flux":
            trials = scaling.luminosity_erg_s(values, band[0], band[1], at, cosmology)
        else:
            # It was published for z_known, and scales with the square of the distance.
            distance = cosmology.luminosity_distance_mpc
            values *= (distance(at) / distance(np.where(z_known > 0, z_known, z[rows]))) ** 2
            trials = scaling.to_standard_band(values, band[0], band[1], at, cosmology)
        by_value, by_z = np.log(trials[1:] / trials[0]) / _STEP
        lx[rows] = trials[0]
        share[rows] = np.hypot(by_value * error / value, by_z * np.nan_to_num(z_err))
    return lx, share


def lacking_a_band(results: "Table", name: str = "flux") -> int:
    """How many results have a flux, or a luminosity, that gives no L_X for want of its band."""
    return int(np.sum((numbers(results, name) > 0) & (texts(results, "lx_origin") == "")))
