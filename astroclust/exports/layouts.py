"""Which rows and columns an export has."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from astropy.table import MaskedColumn, Table

from astroclust.column_table import DENSITIES, describe
from astroclust.errors import UsageError
from astroclust.science.columns import texts

_ALWAYS = ("candidate", "galaxy", "ra", "dec", "status")
_PRINTED = {
    "results": (
        "candidate ra dec z_phot z_phot_err z_spec n_spec sigma_v richness p_false p_real "
        "m500_lx_msun status match_status"
    ),
    "velocities": (
        "candidate center_ra center_dec cz cz_err sigma_v sigma_v_err n_members r200_kpc "
        "m200_msun estimator status match_status"
    ),
    "members": "candidate galaxy ra dec mag z_phot z_spec cz probability is_member status",
}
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
    if (
        "z_best_origin" in table.colnames
        and np.isin(texts(table, "z_best_origin"), ["review", "known"]).any()
    ):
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


def _with_values(table: Table, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in _ALWAYS or not len(table) or _has_values(table, name)]


def _has_values(table: Table, name: str) -> bool:
    return not np.ma.getmaskarray(table[name]).all()
