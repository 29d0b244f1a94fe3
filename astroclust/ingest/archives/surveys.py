"""The built-in optical surveys: what to ask, and how the reply is read, as a file would be."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from astroclust.columns import Columns
from astroclust.errors import UsageError
from astroclust.ingest import files
from astroclust.ingest.archives.services import (
    DATALAB,
    MAST,
    SDSS,
    STRIPE82,
    SURVEY_PLUGINS,
    load_plugin,
    plugin_names,
)
from astroclust.ingest.archives.tables import ArchiveSurvey, ArchiveTable, Faults
from astroclust.ingest.extinction import DustCorrection
from astroclust.ingest.files.matching import SCREENS
from astroclust.ingest.producers import PRODUCERS, Producer
from astroclust.ingest.producers.imaging import LEGACY_NORTH_RELEASES
from astroclust.photometry import bands_in, filters_named
from astroclust.sky import dust

# Bits of SDSS's photometric flags, by their names in its documentation.
#: PEAKCENTER, NOPROFILE, SATURATED, NOTCHECKED, BAD_COUNTS_ERROR and PSF_FLUX_INTERP.
_UNCLEAN = 0x8100000C00A0
_DEBLEND_NOPEAK = 0x400000000000
#: INTERP_CENTER and COSMIC_RAY.
_COSMIC_RAY_AT_CENTER = 0x100000001000


def _read(
    reply: Columns, kind: files.Kind, producer: Producer, chosen: Mapping[str, str]
) -> tuple[Columns, Faults]:
    columns, skipped = files.read_reply(reply, kind, producer, chosen)
    columns.pop("id", None)
    return columns, {SCREENS.get(why, why): rows for why, rows in skipped.items()}


def _galaxies(
    producer: Producer, reply: Columns, *, raw: bool = False, **chosen: str
) -> tuple[Columns, Faults]:
    """Dereddened magnitudes and photo-z. `chosen` names columns as ``--column`` does.

    `raw` magnitudes are corrected by the reply's own extinction, or else by the dust map.
    """
    columns, faults = _read(reply, "galaxies", producer, chosen)
    filters = filters_named(str(producer.filters))
    columns = DustCorrection(deredden=raw, dust_map=dust.best_map()).applied(columns, filters)
    for band in bands_in(columns):
        # Every one of these surveys gives an error with whatever it has measured.
        columns[f"mag_{band}"][np.isnan(columns[f"mag_{band}_err"])] = np.nan
    # Legacy and DES fit all of a galaxy's light in every band.
    if "mag_total" not in producer.sources:
        columns["mag_total"] = columns[f"mag_{filters.total_band}"]
    if "flags_r" in reply:
        columns["flags"] = np.where(reply["flags_r"] == "", "0", reply["flags_r"]).astype(np.int64)
    return columns, faults


def _photoz(producer: Producer, reply: Columns) -> tuple[Columns, Faults]:
    """Photometric redshifts, to be matched to galaxies by position."""
    return _read(reply, "galaxies", producer, {})


def _spectra(producer: Producer, class_column: str, reply: Columns) -> tuple[Columns, Faults]:
    """Redshifts, each with its `class`. Stars stay, since they unmask false galaxies."""
    columns, faults = _read(reply, "spectra", producer, {})
    is_star = faults.pop(SCREENS["type"])
    # A BOSS galaxy whose first fit was a quasar's has taken the redshift of another fit.
    is_quasar = (reply[class_column] == "QSO") & (columns["z_spec"] == reply["z"])
    columns["class"] = np.select([is_star, is_quasar], ["STAR", "QSO"], "GALAXY")
    return columns, faults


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


def _per_band(bands: Iterable[str], *patterns: str) -> tuple[str, ...]:
    return tuple(pattern.format(band) for pattern in patterns for band in bands)


_DR9_PHOTOZ = ("p.z_phot_median", "p.z_phot_std")
_DR10_PHOTOZ = (*_DR9_PHOTOZ, "p.z_phot_median_i", "p.z_phot_std_i")
_PHOTOZ_CITATION = "photometric redshifts of Zhou et al. 2023, JCAP 11, 097"
_SDSS_CITATION = "SDSS DR18, Almeida et al. 2023, ApJS 267, 44"

SDSS_SPECTRA = ArchiveTable(
    name="SDSS DR18 SpecObj",
    citation=_SDSS_CITATION,
    service=SDSS,
    tables="SpecObj",
    select=(
        *("specObjID", "ra", "dec", "z", "zErr", "zWarning", "class", "sourceType"),
        *("z_noqso", "zErr_noqso", "zWarning_noqso", "class_noqso"),
    ),
    text=("specobjid", "class", "class_noqso", "sourcetype"),
    convert=partial(_spectra, PRODUCERS["sdss"], "class"),
    most_deg2=40.0,
)
DESI_SPECTRA = ArchiveTable(
    name="DESI DR1 zpix",
    citation="DESI DR1, DESI Collaboration 2025, arXiv:2503.14745, at NOIRLab Astro Data Lab",
    service=DATALAB,
    tables="desi_dr1.zpix",
    select=(
        *("targetid", "mean_fiber_ra AS ra", "mean_fiber_dec AS dec", "z", "zerr", "zwarn"),
        *("spectype", "zcat_primary", "coadd_fiberstatus", "deltachi2", "program"),
    ),
    position=("mean_fiber_ra", "mean_fiber_dec"),
    text=("targetid", "spectype", "zcat_primary", "program"),
    convert=partial(_spectra, PRODUCERS["desi"], "spectype"),
    most_deg2=2.0,
)
LEGACY_PHOTOZ = ArchiveTable(
    name="Legacy Surveys DR10 photo_z",
    citation=f"DESI Legacy Imaging Surveys DR10, {_PHOTOZ_CITATION}, at NOIRLab Astro Data Lab",
    service=DATALAB,
    tables="ls_dr10.tractor AS t JOIN ls_dr10.photo_z AS p ON t.ls_id = p.ls_id",
    select=("t.ra", "t.dec", *_DR10_PHOTOZ),
    position=("t.ra", "t.dec"),
    convert=partial(_photoz, PRODUCERS["legacy"]),
    # A galaxy at the edge of a box may have its counterpart just outside.
    margin_arcsec=1.0,
)


def _legacy_table(*, north: bool) -> ArchiveTable:
    """The northern cameras have no i band, and their photo-z are in the table of DR9."""
    photoz = "ls_dr9.photo_z" if north else "ls_dr10.photo_z"
    bands = [band for band in PRODUCERS["legacy"].bands if not (north and band == "i")]
    return ArchiveTable(
        name=f"Legacy Surveys DR10 tractor and {'northern ' * north}photo_z",
        citation="DESI Legacy Imaging Surveys DR10, Dey et al. 2019, AJ 157, 168, "
        f"with {_PHOTOZ_CITATION}, at NOIRLab Astro Data Lab",
        service=DATALAB,
        tables=f"ls_dr10.tractor AS t LEFT JOIN {photoz} AS p ON t.ls_id = p.ls_id",
        select=(
            *("t.ls_id", "t.ra", "t.dec", "t.type", "t.brick_primary", "t.maskbits"),
            *_per_band(bands, "t.flux_{}", "t.flux_ivar_{}", "t.mw_transmission_{}"),
            *("t.ebv", *(_DR9_PHOTOZ if north else _DR10_PHOTOZ)),
        ),
        position=("t.ra", "t.dec"),
        where=f"t.type <> 'PSF' AND t.release {'IN' if north else 'NOT IN'} "
        f"{LEGACY_NORTH_RELEASES}",
        text=("ls_id", "type", "brick_primary"),
        convert=partial(_galaxies, PRODUCERS["legacy"], raw=True),
    )


_LEGACY_NORTH = ArchiveSurvey(
    name="legacy-north",
    aliases=("legacynorth", "lsnorth", "bass"),
    galaxies=_legacy_table(north=True),
    # The northern cameras take over at 32.375.
    lowest_dec=32.0,
    alternative="ps1",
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
                convert=partial(_galaxies, PRODUCERS["sdss"]),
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
                citation=_SDSS_CITATION,
                service=SDSS,
                tables="Galaxy AS g LEFT JOIN Photoz AS p ON p.objID = g.objID",
                select=(
                    *("g.objID", "g.ra", "g.dec", *_per_band("ugriz", "g.dered_{}", "g.err_{}")),
                    *("g.cModelMag_i", "g.extinction_i", "g.flags_r"),
                    *("p.z", "p.zErr"),
                ),
                position=("g.ra", "g.dec"),
                text=("objid", "flags_r"),
                convert=partial(_galaxies, PRODUCERS["sdss"], z_phot="z"),
                most_deg2=1.5,
            ),
            alternative="legacy",
        ),
        ArchiveSurvey(
            name="legacy",
            aliases=("ls", "lsdr10", "legacydr10", "decals"),
            galaxies=_legacy_table(north=False),
            north=_LEGACY_NORTH,
            alternative="sdss",
        ),
        _LEGACY_NORTH,
        ArchiveSurvey(
            name="ps1",
            aliases=("panstarrs", "ps1dr2", "panstarrsdr2"),
            galaxies=ArchiveTable(
                name="Pan-STARRS DR2 StackObjectView",
                citation="Pan-STARRS1 DR2, Chambers et al. 2016, arXiv:1612.05560; Flewelling "
                "et al. 2020, ApJS 251, 7; at MAST",
                service=MAST,
                tables="dbo.StackObjectView",
                select=(
                    *("objID", "raMean AS ra", "decMean AS dec", "primaryDetection"),
                    *("iPSFMag", "iKronMag", *_per_band("grizy", "{}ApMag", "{}ApMagErr")),
                ),
                position=("raMean", "decMean"),
                # What one stack alone shows is often false, and both magnitudes in i tell a star.
                where="nStackDetections > 1 AND iPSFMag > 0 AND iKronMag > 0",
                text=("objid", "primarydetection"),
                convert=partial(_galaxies, PRODUCERS["ps1"], raw=True),
                most_radius_deg=0.25,
            ),
            alternative="legacy",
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
                convert=partial(_galaxies, PRODUCERS["des"]),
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
    if added := load_plugin(SURVEY_PLUGINS, name, ArchiveSurvey):
        return added
    choices = ", ".join([*SURVEYS, *plugin_names(SURVEY_PLUGINS)])
    raise UsageError(f"There is no survey {name!r} to fetch. Choose {choices}.")
