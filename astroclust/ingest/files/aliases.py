"""What tables call our columns, whoever made them. `ingest/producers` knows the big surveys.

Names are matched as `RawColumn.key` gives them: in lower case, without punctuation.
"""

from typing import Literal

from astroclust.ingest.producers import Photometry
from astroclust.ingest.producers.imaging import SDSS_ERRORS

Kind = Literal["galaxies", "candidates", "spectra", "velocities", "attachments"]

MASS = "m500_known_msun"
_GALAXY = ("id", "ra", "dec", "mag_total", "ebv", "z_phot", "z_spec", "cz")
_SCREENS = ("type", "primary", "z_warning", "z_kind")
#: Our columns in each kind of table, apart from errors and the magnitudes of bands.
NAMES: dict[str, tuple[str, ...]] = {
    "galaxies": (*_GALAXY, *_SCREENS, "quality"),
    "velocities": (*_GALAXY, *_SCREENS),
    "attachments": _GALAXY,
    "candidates": (
        "name",
        "ra",
        "dec",
        "z_known",
        "position_err_arcsec",
        "flux",
        "luminosity",
        MASS,
    ),
    "spectra": ("ra", "dec", "z_spec", "cz", *_SCREENS),
}
#: Those that may have an error, in a column whose name ends in `_err`.
WITH_ERRORS = ("z_phot", "z_spec", "cz", "flux", "luminosity", MASS)
REDSHIFTS = ("z_phot", "z_spec", "z_known")

SPECTROSCOPIC = "zspec specz zsp zsp1 spectroz spectroscopicredshift redshiftspec specredshift"
PHOTOMETRIC = "zphot photoz photz zph zph1 zphoto photometricredshift zphotmedian zlambda"
#: Columns that say in words of which kind a redshift is.
REDSHIFT_KIND = "zknownkind ztype redshifttype bestztype zbesttype zkind ztyp"
#: Columns that describe a cluster as a whole.
OF_CLUSTERS = "m500 m500c m200 m200c l500 r500 y500 richness ngal ngals"
#: The extinction in a band, with {} for the band.
EXTINCTION = "extinction{} mwtransmission{}"

#: Names that mean something else beside these: part of a unit vector, and SDSS's count in a field.
MISLEADING = {"cz": "cx cy", "id": "camcol field"}
#: How a heading that is a phrase, such as "peak position RA", ends.
PHRASE_ENDS = {"ra": "ra|right ascension", "dec": "dec|declination", "z_known": "redshift"}

#: For each of our names, ranks of aliases. The first rank present wins; a tie in it is refused.
RANKS: dict[str, tuple[str, ...]] = {
    "ra": (
        "ra",
        "radeg radegrees raj2000deg rahours rahour rahr",
        "raj2000 ra2000 raicrs alphaj2000 rightascension ramean raxray rax rasz scra "
        "targetra coordra",
        "_raj2000 _raicrs _ra alphawinj2000 rastack rahms",
        "alpha",
    ),
    "dec": (
        "dec de decl",
        "decdeg dedeg decdegrees decj2000deg",
        "dej2000 decj2000 de2000 dec2000 deicrs decicrs deltaj2000 declination decmean decxray "
        "decx dex decsz scdec targetdec coorddec",
        "_dej2000 _decj2000 _deicrs _de deltawinj2000 decstack decdms",
        "delta",
    ),
    "id": (
        "id",
        "lsid coaddobjectid",
        "objid objectid galaxyid galid sourceid targetid",
        "bestobjid name objectname objname galaxy",
    ),
    "name": (
        "name",
        "iauname clustername candidate candidatename objectname sourcename designation",
        "cluster mcxc 3xmm 4xmm psz2",
        "id",
        "clusterid srcid sourceid",
        "detid",
        "xlssc abell aco object objname target targetname source clname objid",
    ),
    "mag_total": ("magtotal totalmag magtot",),
    "ebv": ("ebv", "ebvsfd ebvsfd98 sfdebv"),
    "z_phot": (
        "zphot",
        "photoz photz zph zphoto photometricredshift zphotmedian dnfz",
        "zphotmean",
    ),
    "z_spec": ("zspec", SPECTROSCOPIC),
    "cz": (
        "cz",
        "vh vhel vhelio hrv czhel czhelio heliocentricvelocity",
        "velocity vel rv radvel radialvelocity vrad",
    ),
    "z_known": (
        "zknown",
        "z redshift zpub zcl zcluster zbest bestz",
        SPECTROSCOPIC,
        *PHOTOMETRIC.split(),
    ),
    "position_err_arcsec": (
        "positionerrarcsec",
        "positionerr positionerror poserr poserrarcsec scposerr epos",
        "radecerr poserrarcmin positionerrarcmin",
    ),
    "flux": ("flux", "fx xflux fluxx xrayflux ep8flux scep8flux flux8 mlflux f500 flux500"),
    "luminosity": ("luminosity",),
    MASS: ("m500knownmsun",),
}
#: Errors that are not named after their value's column, by that column.
ERRORS = {
    "zphotmedian": "zphotstd",
    "zphotmean": "zphotstd",
    "dnfz": "dnfzsigma",
    "photoz": "zphoterr",
    "redshift": "zerr",
    "z": "redshiftuncertainty",
}
#: Errors that are named after their value's column, with {} for its name.
ERROR_FORMS = "{}err {}error e{} err{} {}unc {}uncertainty sigma{} sig{}"

#: Sexagesimal parts in columns of their own; the sign is optional.
SPLIT = {
    "ra": (("rah", "ram", "ras"), ("rahh", "ramm", "rass"), ("rahour", "ramin", "rasec")),
    "dec": (
        ("ded", "dem", "des"),
        ("decd", "decm", "decs"),
        ("decdd", "decmm", "decss"),
        ("decdeg", "decmin", "decsec"),
    ),
}
SIGNS = ("de-", "dec-", "decsign", "design", "sign")

BANDS = (*"ugrizybvjhk", "ks", "vis", "w1", "w2", "w3", "w4", "fuv", "nuv")

OWN = Photometry("mag{}", "mag{}err magerr{} mag{}error emag{} err{} snr{}", rank=0)
BARE = Photometry("{}", SDSS_ERRORS + " {}error", rank=4)
PHOTOMETRY = (
    OWN,
    Photometry("dered{}", SDSS_ERRORS + " dered{}err", rank=1, dereddened=True),
    Photometry("deredmag{}", "magerr{} mag{}err snr{}", rank=1, dereddened=True),
    Photometry("modelmag{}", SDSS_ERRORS, rank=2),
    Photometry("{}mag", "e{}mag {}magerr {}err", rank=3),
    BARE,
    Photometry("magauto{}", "magerrauto{}", rank=6),
    Photometry("magauto{}dered", "magerrauto{}", rank=5, dereddened=True),
    Photometry("cmodelmag{}", "cmodelmagerr{}"),
    Photometry("petromag{}", "petromagerr{}"),
    Photometry("psfmag{}", "psfmagerr{}"),
    Photometry("sofcmmag{}", "sofcmmagerr{}"),
    Photometry("sofcmmagcorrected{}", "sofcmmagerr{}", dereddened=True),
    Photometry("{}cmag", "e{}cmag"),
    *(
        Photometry(f"{{}}{stack}{aperture}mag", f"{{}}{stack}{aperture}magerr")
        for stack in ("", "mean")
        for aperture in ("kron", "psf", "ap")
    ),
    Photometry("flux{}", "fluxivar{} fluxerr{} flux{}err", rank=10),
    Photometry("fluxauto{}", "fluxerrauto{}", rank=11),
    Photometry("modelflux{}", "modelfluxivar{}", rank=11),
    Photometry("{}flux", "{}fluxerr e{}flux", rank=11),
)

#: Names that mark a line of text as the header.
FAMILIAR_KEYS = frozenset(
    [key for ranks in RANKS.values() for rank in ranks for key in rank.split()]
    + ["type", "class", "spectype", "zwarning", "zwarn"]
    + [key for forms in SPLIT.values() for form in forms for key in form]
)
