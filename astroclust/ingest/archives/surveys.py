"""The built-in optical surveys: what to ask, and what of the reply to keep."""

from collections.abc import Mapping

import numpy as np

from astroclust.columns import Columns
from astroclust.errors import UsageError
from astroclust.ingest.archives import plugins
from astroclust.ingest.archives.services import (
    DATALAB,
    SDSS,
    STRIPE82,
)
from astroclust.ingest.archives.tables import ArchiveSurvey, ArchiveTable, Faults

# Bits of SDSS's photometric flags, by their names in its documentation.
_SATURATED = 0x40000
#: PEAKCENTER, NOPROFILE, SATURATED, NOTCHECKED, BAD_COUNTS_ERROR and PSF_FLUX_INTERP.
_UNCLEAN = 0x8100000C00A0
_DEBLEND_NOPEAK = 0x400000000000
#: INTERP_CENTER and COSMIC_RAY.
_COSMIC_RAY_AT_CENTER = 0x100000001000
#: The Legacy Surveys' `maskbits` for a bright star, bad in every g, r or z exposure, and a globular
#: cluster. The masks of medium stars and large galaxies hold real clusters.
_LEGACY_MASKS = sum(1 << bit for bit in (1, 5, 6, 7, 13))


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """NaN for the archives' marks of a missing value: -9999, -99, 99 and the like."""
    return np.where((values > low) & (values < high), values, np.nan)


def _band(band: str, mag: np.ndarray, err: np.ndarray) -> Columns:
    mag = _within(mag, 0, 50)
    err = np.where(np.isnan(mag), np.nan, _within(err, 0, 90))
    return {f"mag_{band}": mag, f"mag_{band}_err": err}


def _photoz(reply: Columns) -> Columns:
    failed = (reply["z_phot_err"] < 0) | ~(reply["z_phot"] >= 0)
    return {name: np.where(failed, np.nan, reply[name]) for name in ("z_phot", "z_phot_err")}


def _sdss_galaxies(reply: Columns) -> tuple[Columns, Faults]:
    columns = {"flags": np.where(reply["flags_r"] == "", "0", reply["flags_r"]).astype(np.int64)}
    for band in "ugriz":
        columns |= _band(band, reply[f"dered_{band}"], reply[f"err_{band}"])
    if "cmodelmag_i" in reply:
        columns["mag_total"] = _within(reply["cmodelmag_i"] - reply["extinction_i"], 0, 50)
        columns |= _photoz(reply)
    return columns, {"saturated": columns["flags"] & _SATURATED != 0}


def _legacy_galaxies(reply: Columns) -> tuple[Columns, Faults]:
    columns = {"ebv": _within(reply["ebv"], -1e-9, 90)} | _photoz(reply)
    for band in "griz":
        flux, weight = reply[f"flux_{band}"], reply[f"flux_ivar_{band}"]
        flux = np.where(weight > 0, flux, np.nan)
        mag = 22.5 - 2.5 * np.log10(flux / reply[f"mw_transmission_{band}"])
        columns |= _band(band, mag, 2.5 / np.log(10) / (flux * np.sqrt(weight)))
    masks = np.nan_to_num(reply["maskbits"]).astype(np.int64)
    return columns | {"mag_total": columns["mag_z"]}, {
        "stars": np.isin(reply["type"], ["PSF", "DUP"]),
        "not primary": np.isin(reply["brick_primary"], ["0", "False", "f", "false"]),
        "masked": masks & _LEGACY_MASKS != 0,
    }


def _des_galaxies(reply: Columns) -> tuple[Columns, Faults]:
    columns: Columns = {}
    for band in "grizy":
        columns |= _band(band, reply[f"mag_auto_{band}_dered"], reply[f"magerr_auto_{band}"])
    return columns | {"mag_total": columns["mag_z"]}, {
        "stars": ~(reply["extended_class_coadd"] >= 2),
        "flagged": (reply["flags_i"] >= 4) | (reply["imaflags_iso_i"] != 0),
    }


def _spectra(reply: Columns) -> tuple[Columns, Faults]:
    columns = {
        "z_spec": reply["z_spec"],
        "z_spec_err": _within(reply["z_spec_err"], 0, 1),
        "class": np.strings.strip(reply["class"].astype(str)),
    }
    return columns, {"doubtful redshift": (reply["zwarning"] != 0) | ~(reply["z_spec"] > -0.02)}


def sample_cuts(galaxies: Columns, cuts: str) -> Faults:
    """The cuts of Mahmoud et al., section 3.2, with SDSS's flags for clean photometry.

    "clean" leaves out the two that remove real members: the brightest of a nearby cluster, and
    the red ones of a distant cluster, whose richness would come out far too low.
    """
    if cuts == "basic":
        return {}
    if not all(f"mag_{band}{end}" in galaxies for band in "griz" for end in ("", "_err")):
        raise UsageError(f"--cuts {cuts} needs g, r, i and z with errors. Use --cuts basic.")
    faults = {
        "not brighter than 24.5 in r": ~(galaxies["mag_r"] < 24.5),
        "fainter than 25 in i or z": (galaxies["mag_i"] > 25) | (galaxies["mag_z"] > 25),
        "error above a tenth of the magnitude": np.any(
            [galaxies[f"mag_{b}_err"] > 0.1 * galaxies[f"mag_{b}"] for b in "griz"], axis=0
        ),
    }
    if cuts == "paper":
        faults["brighter than 16 in r"] = galaxies["mag_r"] <= 16
        faults["fainter than 25 in g"] = galaxies["mag_g"] > 25
    if (flags := galaxies.get("flags")) is not None:
        faults["flagged"] = (
            (flags & _UNCLEAN != 0)
            | (flags & _COSMIC_RAY_AT_CENTER == _COSMIC_RAY_AT_CENTER)
            | ((flags & _DEBLEND_NOPEAK != 0) & (galaxies["mag_r_err"] > 0.2))
        )
    return faults


def _per_band(bands: str, *patterns: str) -> tuple[str, ...]:
    return tuple(pattern.format(band) for pattern in patterns for band in bands)


_LEGACY_PHOTOZ = ("p.z_phot_median AS z_phot", "p.z_phot_std AS z_phot_err")

SPECTRA = ArchiveTable(
    name="SDSS DR18 SpecObj",
    citation="SDSS DR18, Almeida et al. 2023, ApJS 267, 44",
    service=SDSS,
    tables="SpecObj",
    select=("specObjID", "ra", "dec", "z AS z_spec", "zErr AS z_spec_err", "zWarning", "class"),
    text=("specobjid", "class"),
    convert=_spectra,
    most_deg2=40.0,
)
LEGACY_PHOTOZ = ArchiveTable(
    name="Legacy Surveys DR10 photo_z",
    citation="DESI Legacy Imaging Surveys DR10 photometric redshifts, at NOIRLab Astro Data Lab",
    service=DATALAB,
    tables="ls_dr10.tractor AS t JOIN ls_dr10.photo_z AS p ON t.ls_id = p.ls_id",
    select=("t.ra", "t.dec", *_LEGACY_PHOTOZ),
    position=("t.ra", "t.dec"),
    convert=lambda reply: (_photoz(reply), {}),
    # A galaxy at the edge of a box may have its counterpart just outside.
    margin_arcsec=1.0,
)


SURVEYS: Mapping[str, ArchiveSurvey] = {
    survey.name: survey
    for survey in (
        ArchiveSurvey(
            name="s82",
            aliases=("stripe82", "coadd"),
            galaxies=ArchiveTable(
                name="SDSS Stripe 82 coadd",
                citation="SDSS Stripe 82 coadd, Annis et al. 2014, ApJ 794, 120",
                service=STRIPE82,
                tables="Galaxy",
                select=("objID", "ra", "dec", *_per_band("ugriz", "dered_{}", "err_{}"), "flags_r"),
                where="run IN (106, 206)",
                text=("objid", "flags_r"),
                convert=_sdss_galaxies,
            ),
            photoz=LEGACY_PHOTOZ,
            cuts="clean",
            alternative="legacy",
        ),
        ArchiveSurvey(
            name="sdss",
            aliases=("dr18", "sdssdr18"),
            galaxies=ArchiveTable(
                name="SDSS DR18 Galaxy and Photoz",
                citation=SPECTRA.citation,
                service=SDSS,
                tables="Galaxy AS g LEFT JOIN Photoz AS p ON p.objID = g.objID",
                select=(
                    *("g.objID", "g.ra", "g.dec", *_per_band("ugriz", "g.dered_{}", "g.err_{}")),
                    *("g.cModelMag_i", "g.extinction_i", "g.flags_r"),
                    *("p.z AS z_phot", "p.zErr AS z_phot_err"),
                ),
                position=("g.ra", "g.dec"),
                text=("objid", "flags_r"),
                convert=_sdss_galaxies,
                most_deg2=1.5,
            ),
            alternative="legacy",
        ),
        ArchiveSurvey(
            name="legacy",
            aliases=("ls", "lsdr10", "legacydr10", "decals"),
            galaxies=ArchiveTable(
                name="Legacy Surveys DR10 tractor and photo_z",
                citation="DESI Legacy Imaging Surveys DR10, Dey et al. 2019, AJ 157, 168, "
                "at NOIRLab Astro Data Lab",
                service=DATALAB,
                tables="ls_dr10.tractor AS t LEFT JOIN ls_dr10.photo_z AS p ON t.ls_id = p.ls_id",
                select=(
                    *("t.ls_id", "t.ra", "t.dec", "t.type", "t.brick_primary", "t.maskbits"),
                    *_per_band("griz", "t.flux_{}", "t.flux_ivar_{}", "t.mw_transmission_{}"),
                    *("t.ebv", *_LEGACY_PHOTOZ),
                ),
                position=("t.ra", "t.dec"),
                where="t.type <> 'PSF'",
                text=("ls_id", "type", "brick_primary"),
                convert=_legacy_galaxies,
            ),
            alternative="sdss",
        ),
        ArchiveSurvey(
            name="des",
            aliases=("desdr2",),
            galaxies=ArchiveTable(
                name="DES DR2 main",
                citation="DES DR2, Abbott et al. 2021, ApJS 255, 20, at NOIRLab Astro Data Lab",
                service=DATALAB,
                tables="des_dr2.main",
                select=(
                    *("coadd_object_id", "ra", "dec"),
                    *_per_band("grizy", "mag_auto_{}_dered", "magerr_auto_{}"),
                    *("extended_class_coadd", "flags_i", "imaflags_iso_i"),
                ),
                where="extended_class_coadd >= 2",
                text=("coadd_object_id",),
                convert=_des_galaxies,
            ),
            photoz=LEGACY_PHOTOZ,
            alternative="sdss",
        ),
    )
}


def survey_named(name: str) -> ArchiveSurvey:
    """A built-in survey, or one that an installed package adds."""
    key = name.lower().replace("_", "").replace("-", "")
    for survey in SURVEYS.values():
        if key in (survey.name, *survey.aliases):
            return survey
    if added := plugins.load(plugins.SURVEYS, name, ArchiveSurvey):
        return added
    choices = ", ".join([*SURVEYS, *plugins.names(plugins.SURVEYS)])
    raise UsageError(f"There is no survey {name!r} to fetch. Choose {choices}.")
