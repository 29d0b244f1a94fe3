"""Settle which columns are redshifts and velocities, of what kind, and what fills their gaps."""

import numpy as np

from astroclust.ingest.files import aliases
from astroclust.ingest.files.choices import Choice, base_name, option
from astroclust.ingest.files.matching import Matching
from astroclust.ingest.files.quantities import holds_counts, is_in_range
from astroclust.ingest.files.raw import RawColumn
from astroclust.ingest.producers.records import typed_redshift

#: A column `V` whose values all lie in this range holds magnitudes, not km/s.
_V_MAGNITUDES = (0, 40)
#: Spectroscopic redshifts have a smaller median error than this.
_PHOTOMETRIC_ERROR = 0.008


def match_bare_redshift(matching: Matching) -> None:
    """Settle a column that is called just `z` or `redshift`."""
    kind, chosen = matching.kind, matching.chosen
    if kind == "candidates":
        known = matching.found.get("z_known")
        if known and not known.by_user and known.columns[0].key == "z" and matching.has_bare_bands:
            raise matching.refusal(
                f"has {known.theirs} beside g, r and i: a magnitude or a redshift",
                f"Say which with {option('z_known', known.theirs)} or --column z_known=none",
            )
        return
    for column in matching.unused(["redshift", "z"]):
        if column.key == "z" and matching.has_bare_bands and "mag_z" in chosen:
            continue
        meanings = ["z_spec"] if kind == "spectra" else ["z_spec", "z_phot"]
        could_be_band = column.key == "z" and "mag_z" not in chosen
        if kind == "spectra":
            could_be_band = could_be_band and matching.has_bare_bands
        elif kind == "velocities":
            could_be_band = could_be_band and any(f"mag_{b}" in matching.found for b in "gri")
        if kind in ("spectra", "velocities"):
            if "z_spec" in chosen:
                _require_fullest(matching, column)
                return
            if not could_be_band:
                matching.take("z_spec", [column.key])
                return
        if any(chosen.get(name, True) is None for name in meanings):
            return
        if "z_spec" in chosen and holds_counts(matching.values("z_spec", column)):
            continue
        meanings = [name for name in meanings if name not in chosen]
        if could_be_band and kind != "spectra":
            meanings.append("mag_z")
        if meanings:
            what = "a magnitude or a redshift" if could_be_band else "either kind of redshift"
            raise matching.refusal(
                f"has a column {column.label} that could be {what}",
                "Say which with "
                + " or ".join(option(name, column.label) for name in meanings)
                + ", or leave it out with --column z_spec=none",
            )


def _added_by(matching: Matching, ours: str, rival: RawColumn, meaning: str = "") -> int:
    """In how many of the first rows `rival`, read as `meaning`, has a value and `ours` has none."""
    meaning = meaning or ours
    values = matching.values(meaning, rival)
    if not is_in_range(meaning, values) or (meaning != "cz" and holds_counts(values)):
        return 0
    empty = np.ones(len(values), bool)
    for name, choice in matching.found.items():
        if base_name(name) == ours and choice.element is None:
            empty &= np.isnan(matching.values(ours, choice.columns[0]))
    return int((empty & np.isfinite(values)).sum())


def _require_fullest(matching: Matching, bare: RawColumn) -> None:
    """A fuller `z` beside `z_spec` may be all the spectra, or be filled up with photo-z."""
    spec = matching.found.get("z_spec")
    if not spec or spec.by_user or matching.producer or not _added_by(matching, "z_spec", bare):
        return
    if matching.named.first(" ".join(aliases.RANKS["z_phot"])):
        matching.table.notes.remark(
            f"{bare.label} has more values than {spec.theirs}, but is not read: they may be photo-z"
        )
        return
    raise matching.refusal(
        f"has redshifts in {bare.label} for rows that have none in {spec.theirs}",
        f"If they are all spectroscopic, say {option('z_spec', bare.label)}; if not, "
        f"{option('z_spec', spec.theirs)}",
    )


def match_bare_velocity(matching: Matching) -> None:
    """In a list that has no other velocity, `V` is one unless its values are magnitudes."""
    if {"z_spec", "cz"} & set(matching.chosen):
        return
    for column in matching.unused(["v"]):
        values = matching.values("cz", column)
        if ((values < _V_MAGNITUDES[0]) | (values > _V_MAGNITUDES[1])).any():
            matching.take("cz", ["v"])


def fill_from_rivals(matching: Matching, ours: str) -> None:
    """Let other columns of the same meaning fill the rows in which the chosen one is empty."""
    choice = matching.found.get(ours)
    if not choice or choice.by_user or (ours == "z_known" and choice.columns[0].key == "zknown"):
        return
    keys = " ".join(aliases.RANKS[ours]).split()
    for rival in matching.unused(keys):
        if not _added_by(matching, ours, rival):
            continue
        # The files of one folder must be read alike, and a velocity may be in another frame.
        if matching.kind == "galaxies" or ours == "cz":
            matching.table.notes.remark(
                f"{choice.theirs} is read, but {rival.label} has values where it has none. To "
                f"read that instead, say {option(ours, rival.label)}"
            )
        else:
            number = 1 + sum(base_name(name) == ours for name in matching.found)
            matching.chosen[f"{ours} {number}"] = Choice((rival,))


def drop_needless_velocity(matching: Matching) -> None:
    """Spectra are read from their velocities only in rows that have no redshift."""
    cz = matching.found.get("cz")
    if "z_spec" not in matching.found or not cz or cz.by_user:
        return
    if not _added_by(matching, "z_spec", cz.columns[0], "cz"):
        matching.chosen["cz"] = matching.chosen["cz_err"] = None


def label_known_redshifts(matching: Matching) -> None:
    """Say of which kind each source of `z_known` is, where its name or another column tells."""
    typed = typed_redshift("", aliases.REDSHIFT_KIND)
    for ours, choice in matching.found.items():
        if base_name(ours) != "z_known" or choice.spectroscopic or choice.photometric:
            continue
        if choice.columns[0].key in aliases.SPECTROSCOPIC.split():
            matching.amend(ours, spectroscopic=True)
        elif choice.columns[0].key in aliases.PHOTOMETRIC.split():
            matching.amend(ours, photometric=True)
        elif matching.named.first(aliases.REDSHIFT_KIND):
            matching.amend(ours, spectroscopic=typed.spectroscopic, photometric=typed.photometric)


def require_spectroscopic(matching: Matching) -> None:
    """Refuse, as the redshifts of spectra, those of clusters and those that look photometric."""
    spec, producer = matching.found.get("z_spec"), matching.producer
    if not spec or spec.by_user:
        return
    column = spec.columns[0]
    overrule = f"If {spec.theirs} does hold galaxies' spectroscopic redshifts, say " + option(
        "z_spec", spec.theirs
    )
    is_bare = column.key in ("z", "redshift")
    # A galaxy's row may carry its cluster's mass, but then its redshift is named as its own.
    has_masses = is_bare and matching.named.first(aliases.OF_CLUSTERS) is not None
    if matching.kind != "galaxies" and (has_masses or (producer and producer.holds_clusters)):
        raise matching.refusal(
            "looks like a list of clusters", f"Use `astroclust import candidates`. {overrule}"
        )
    if not is_bare or (producer and "z_kind" in producer.screens):
        return
    error = matching.found.get("z_spec_err")
    errors = matching.values("z_spec_err", error.columns[0]) if error else np.empty(0)
    are_large = 2 * (errors > _PHOTOMETRIC_ERROR).sum() > np.isfinite(errors).sum()
    about = column.description.lower()
    is_described = "phot" in about and "spec" not in about
    if is_described or (are_large and not matching.named.first(aliases.REDSHIFT_KIND)):
        sign = "its description" if is_described else "the size of its errors"
        raise matching.refusal(
            f"has photometric redshifts in {spec.theirs}, to judge by {sign}",
            f"Use `astroclust import photoz` with {option('z_phot', spec.theirs)}. {overrule}",
        )
