"""Which columns an export has: ours that apply, a paper's, or those that another program reads."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from astroclust.column_table import DENSITIES, describe
from astroclust.errors import UsageError
from astroclust.photometry import bands_in
from astroclust.science.columns import numbers, texts
from astroclust.science.redshifts import differ
from astroclust.simulation.injected import richness_radius
from astroclust.sky import geometry
from astroclust.sky.cosmology import Cosmology

_ALWAYS = ("candidate", "galaxy", "ra", "dec", "status")
_PRINTED = {
    "results": (
        "candidate ra dec z_phot z_phot_err z_spec n_spec sigma_v sigma_v_err richness p_false "
        "p_real m500_best_msun status match_status"
    ),
    "velocities": (
        "candidate center_ra center_dec cz cz_err sigma_v sigma_v_err n_members r200_kpc "
        "m200_msun estimator status match_status"
    ),
    "members": "candidate galaxy ra dec mag z_phot z_spec cz probability is_member status",
}
# These stay even when they are empty, so that a program can count on them.
_PROMISED = {
    "results": "z_best z_best_origin z_known z_phot z_spec n_spec sigma_v richness n_members "
    "p_false center_ra center_dec shares_members_with review m500_best_msun withheld",
    "velocities": "z_best z_spec cz sigma_v n_members r200_kpc m200_msun center_ra center_dec "
    "estimator reason review m500_best_msun withheld",
    "members": "probability is_member z_spec review",
}
# These apply, even if they are empty, just where one of the columns named first has values.
_DEPENDENT = {
    "review": "computed_status peak review_note review_warning reviewed_by reviewed_at",
    "compared_with": "match_catalog match_name match_z match_offset_arcmin match_offset_kpc",
    "flux luminosity": "lx_origin lx_erg_s m500_lx_msun r500_kpc",
}
# redMaPPer's catalogs give so many centres, and so many points of p(z) within 4 sigma.
_CENTERS, _PZ_SIGMAS = 5, np.linspace(-4, 4, 21)
# Richness counts galaxies down to this share of L* (Rykoff et al. 2014).
_FAINTEST_L_STAR = 0.2
# A journal has no use for these, and the notes and names of a review are private.
_NOT_FOR_JOURNALS = (
    *("run_id", "number", "details"),
    *("review_note", "reviewed_by", "reviewed_at", "votes", "settled_by"),
)
# Our column, the paper's name, and its heading in LaTeX.
_PAPER = (
    ("candidate", "IAUNAME", "IAUNAME"),
    ("ra", "RA_Xray", r"$\alpha_\mathrm{Xray}$"),
    ("dec", "DEC_Xray", r"$\delta_\mathrm{Xray}$"),
    ("detid", "DETID", "DETID"),
    ("center_ra", "RA_BCG", r"$\alpha_\mathrm{BCG}$"),
    ("center_dec", "DEC_BCG", r"$\delta_\mathrm{BCG}$"),
    ("n_members", "n_zp", "$n_{z_p}$"),
    ("z_phot", "z_p", r"$\hat{z}_p$"),
    ("n_spec", "n_zs", "$n_{z_s}$"),
    ("z_spec", "z_s", r"$\hat{z}_s$"),
    ("z_known", "z_pub", r"$z_\mathrm{pub}$"),
)


def applicable(table: Table, content: str) -> list[str]:
    """The names, less those of our columns that do not apply. The user's own have no UCD."""
    applies = dict.fromkeys([*_ALWAYS, *_PROMISED[content].split()], True)
    for causes, names in _DEPENDENT.items():
        holds = any(name in table.colnames and _has_values(table, name) for name in causes.split())
        applies |= dict.fromkeys(names.split(), holds)
    return [
        name
        for name in table.colnames
        if "ucd" not in table[name].meta
        or applies.get(name.removesuffix("_err"), _has_values(table, name))
    ]


def for_print(table: Table, content: str) -> Table:
    """The few columns that fit a page. `content` is results, velocities or members."""
    return chosen(table, _with_values(table, _PRINTED[content].split()))


def for_journal(table: Table) -> Table:
    names = [name for name in table.colnames if name not in _NOT_FOR_JOURNALS]
    return chosen(table, _with_values(table, names))


def chosen(table: Table, names: Sequence[str]) -> Table:
    """These columns, and those without which an overruled row would pass for a computed one."""
    for name in names:
        if name not in table.colnames:
            like = get_close_matches(name, table.colnames, 3) or table.colnames
            raise UsageError(f"There is no column {name!r}. Did you mean one of {', '.join(like)}?")
    names = list(names)
    if "z_best_origin" in table.colnames and "review" in texts(table, "z_best_origin"):
        names.insert(names.index("status") if "status" in names else len(names), "z_best")
    if "review" in table.colnames and _has_values(table, "review"):
        names += ["status", "review"]
    return Table([table[name] for name in dict.fromkeys(names)], meta=table.meta, copy=False)


def paper_clusters(results: Table, *, known: bool) -> Table:
    """The paper's Table 1, of candidates with a published redshift, or Table 3, of the others."""
    table = results[np.ma.getmaskarray(results["z_known"]) != known]
    named = {name.lower(): name for name in table.colnames}
    present = [(named[ours], *rest) for ours, *rest in _PAPER if ours in named]
    present = present if known else present[:-1]
    unsure = ["status"] if (texts(table, "status") != "confirmed").any() else []
    table = chosen(table, [ours for ours, *_ in present] + unsure)
    for ours, theirs, heading in present:
        table[ours].meta["latex"] = heading
        table.rename_column(ours, theirs)
    return table


def paper_densities(densities: Table) -> Table:
    """The paper's Table 2: the mean densities of known clusters, by redshift."""
    table = densities[texts(densities, "sample") == "known"]
    table["bin"] = MaskedColumn(np.arange(1, len(table) + 1))
    moments = [
        f"{moment}_{radius}" for radius in ("500kpc", "1arcmin") for moment in ("mean", "std")
    ]
    return describe(table[["bin", "z_min", "z_max", *moments, "n"]], DENSITIES)


def redmapper_clusters(clusters: Table, members: Table, cosmology: Cosmology) -> Table:
    """Both tables have `match_id`, which rises in `clusters`."""
    from scipy.special import exp1

    number = partial(numbers, clusters)
    z, z_err, (ra, dec) = number("z_richness"), _photometric_errors(clusters), _centers(clusters)
    # The share of a Schechter function that the survey reaches, if galaxies fade by distance alone.
    distance = cosmology.luminosity_distance_mpc
    faintest = _FAINTEST_L_STAR * np.fmax(distance(z) / distance(number("z_complete")), 1) ** 2
    seen = (1 - number("masked_fraction")) * exp1(faintest) / exp1(_FAINTEST_L_STAR)

    rows = np.searchsorted(clusters["match_id"], members["match_id"])
    chance = np.nan_to_num(numbers(members, "center_probability"))
    order = np.lexsort((-chance, rows))
    rank = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    kept = (rank < _CENTERS) & (chance[order] > 0)
    # Each cluster's likeliest centres, as rows of `members`; -1 where it has no more.
    centers = np.full((len(clusters), _CENTERS), -1)
    centers[rows[order][kept], rank[kept]] = order[kept]
    ids = _as_numbers(texts(members, "galaxy"))
    return Table(
        {
            "MEM_MATCH_ID": clusters["match_id"],
            "NAME": clusters["candidate"],
            "RA": ra,
            "DEC": dec,
            "Z_LAMBDA": z,
            "Z_LAMBDA_E": z_err,
            "LAMBDA": clusters["richness"],
            "LAMBDA_E": clusters["richness_err"],
            "R_LAMBDA": richness_radius(number("richness")),
            "SCALEVAL": 1 / np.where(seen > 0, seen, np.nan),
            "MASKFRAC": clusters["masked_fraction"],
            "CG_SPEC_Z": clusters["central_z_spec"],
            "LNLIKE": clusters["score"],
            "PZBINS": z[:, None] + z_err[:, None] * _PZ_SIGMAS,
            "PZ": np.exp(-(_PZ_SIGMAS**2) / 2) / np.sqrt(2 * np.pi) / z_err[:, None],
            "RA_CENT": np.append(numbers(members, "ra"), np.nan)[centers],
            "DEC_CENT": np.append(numbers(members, "dec"), np.nan)[centers],
            "ID_CENT": np.append(ids, np.zeros(1, ids.dtype))[centers],
            "P_CEN": np.append(chance, 0)[centers],
        }
    )


def redmapper_members(clusters: Table, members: Table, cosmology: Cosmology) -> Table:
    own = clusters[np.searchsorted(clusters["match_id"], members["match_id"])]
    bands = [f"mag_{band}" for band in bands_in(members.colnames)]
    return Table(
        {
            "MEM_MATCH_ID": members["match_id"],
            "ID": _as_numbers(texts(members, "galaxy")),
            "RA": members["ra"],
            "DEC": members["dec"],
            "Z": own["z_richness"],
            "R": _separation_mpc(own, members, cosmology) * cosmology.h0 / 100,
            "P": members["probability"],
            # What other clusters have claimed is already out of our probabilities.
            "PFREE": np.ones(len(members)),
            "REFMAG": members["mag_total" if "mag_total" in members.colnames else "mag"],
            "MAG": Column(
                np.column_stack([numbers(members, name) for name in bands or ["mag"]]),
                description=", ".join(bands),
            ),
            "ZSPEC": members["z_spec"],
        }
    )


def clevar_clusters(clusters: Table, members: Table, cosmology: Cosmology) -> Table:
    (ra, dec), z = _centers(clusters), measured_redshifts(clusters)
    is_best = z == numbers(clusters, "z_best")
    r200_kpc = numbers(clusters, "r200_kpc")
    by_richness = richness_radius(numbers(clusters, "richness")) * 100 / cosmology.h0
    return Table(
        {
            "id": clusters["candidate"],
            "ra": ra,
            "dec": dec,
            "z": z,
            "z_err": np.where(
                is_best, numbers(clusters, "z_best_err"), _photometric_errors(clusters)
            ),
            "mass": clusters["m500_best_msun"],
            "radius": Column(
                np.where(np.isnan(r200_kpc), by_richness, r200_kpc / 1000), unit="Mpc"
            ),
            "richness": clusters["richness"],
        }
    )


def clevar_members(clusters: Table, members: Table, cosmology: Cosmology) -> Table:
    own = clusters[np.searchsorted(clusters["match_id"], members["match_id"])]
    return Table(
        {
            "id": members["galaxy"],
            "id_cluster": members["candidate"],
            "ra": members["ra"],
            "dec": members["dec"],
            "z": measured_redshifts(own),
            "radius": Column(_separation_mpc(own, members, cosmology), unit="Mpc"),
            "pmem": members["probability"],
        }
    )


#: For each program, the layouts of its clusters and of its members.
PROGRAMS = {
    "redmapper": (redmapper_clusters, redmapper_members),
    "clevar": (clevar_clusters, clevar_members),
}


def measured_redshifts(clusters: Table) -> np.ndarray:
    """The redshift of each row's members: `z_best`, unless that is of no structure found here."""
    z, counted_at = numbers(clusters, "z_best"), numbers(clusters, "z_richness")
    return np.where(np.isnan(z) | differ(counted_at, z), counted_at, z)


def _photometric_errors(clusters: Table) -> np.ndarray:
    """`z_phot_err`, unless the members were counted at the redshift of another structure."""
    elsewhere = differ(numbers(clusters, "z_phot"), numbers(clusters, "z_richness"))
    return np.where(elsewhere, np.nan, numbers(clusters, "z_phot_err"))


def _centers(clusters: Table) -> tuple[np.ndarray, np.ndarray]:
    """The optical centre, else the candidate's position."""
    found = np.isfinite(numbers(clusters, "center_ra"))
    ra, dec = (
        np.where(found, numbers(clusters, f"center_{k}"), clusters[k]) for k in ("ra", "dec")
    )
    return ra, dec


def _separation_mpc(clusters: Table, members: Table, cosmology: Cosmology) -> np.ndarray:
    arcmin = geometry.separation_arcmin(
        numbers(members, "ra"), numbers(members, "dec"), *_centers(clusters)
    )
    return np.asarray(arcmin * cosmology.kpc_per_arcmin(measured_redshifts(clusters)) / 1000)


def _as_numbers(ids: np.ndarray) -> np.ndarray:
    """Whole numbers, if that changes none of the ids."""
    whole = all(re.fullmatch(r"0|[1-9]\d{0,17}|[1-8]\d{18}", text) for text in ids.tolist())
    return ids.astype(np.int64) if whole else ids


def _with_values(table: Table, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in _ALWAYS or not len(table) or _has_values(table, name)]


def _has_values(table: Table, name: str) -> bool:
    return not np.ma.getmaskarray(table[name]).all()
