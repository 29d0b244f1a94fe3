"""Imaging surveys, and the programs that make catalogs of galaxies."""

from dataclasses import replace

from astroclust.ingest.producers.records import Photometry, Producer, Rows, Source, false, sources

#: SExtractor's flags from this value up mark saturated, truncated or corrupted objects.
_SEXTRACTOR_BAD = 4

#: The bit SATURATED of SDSS's photometric flags. Its other flags remove many real galaxies.
SDSS_SATURATED = 0x40000
#: Every bit of `zWarning` but MANY_OUTLIERS, which is set on good spectra of high signal too.
SDSS_WARNINGS = ~16
SDSS_ERRORS = "modelMagErr_{} err_{} {}_err e_{} magerr_{}"
# BOSS advises the fit without quasar templates for all but its quasar targets.
_BOSS = Rows("z_noqso", r"[1-9]", unless=(Rows("sourceType", "(?i)qso"),))
_SDSS_SPECTRA = "zWarning specObjID plate"

SDSS = Producer(
    name="sdss",
    title="SDSS",
    signatures=(
        "(best)?objid (dered|c?modelmag|petromag|extinction)[ugriz]",
        "modelmag[ugriz] extinction[ugriz]|modelmagerr[ugriz]",
        "run camcol",
        "specobjid|znoqso|photoerrorclass|nncount",
        "plate mjd fiberid",
    ),
    sources=sources(
        id="objID bestObjID",
        ra="PLUG_RA",
        dec="PLUG_DEC",
        mag_total="cModelMag_{}",
        z_spec=(
            Source("z_noqso", errors="zErr_noqso", unless=(Rows("z_noqso", ".", unless=(_BOSS,)),)),
            Source("z_spec redshift z", errors="zErr", beside=f"{_SDSS_SPECTRA} z_noqso"),
        ),
        z_phot=Source(
            "z",
            errors="zErr",
            beside="photoErrorClass nnCount",
            # A fit that failed has an error of -9999.
            unless=(Rows("zErr", at_most=-1),),
        ),
    ),
    bands=tuple("ugriz"),
    photometry=(
        Photometry("dered_{}", SDSS_ERRORS, dereddened=True),
        Photometry("modelMag_{}", SDSS_ERRORS),
        Photometry("modelFlux_{}", "modelFluxIvar_{} modelFlux_Ivar_{}", unit="nanomaggies"),
    ),
    extinction="extinction_{}",
    total_band="i",
    filters="sdss",
    screens={
        "type": (
            # Its code 6 is a star too, unless other numbers show that these are Hubble types.
            Rows("type objc_type", "(?i)^star$"),
            Rows("class", "(?i)^star$", unless=(_BOSS,)),
            Rows("class_noqso class", "(?i)^star$", where=(_BOSS,)),
        ),
        "primary": (Rows("mode", at_least=2),),
        "quality": (Rows("flags_r flags", bits=SDSS_SATURATED),),
        "z_warning": (
            Rows("zWarning", bits=SDSS_WARNINGS, unless=(_BOSS,)),
            Rows("zWarning_noqso zWarning", bits=SDSS_WARNINGS, where=(_BOSS,)),
        ),
    },
)

#: The Legacy Surveys' `maskbits` for a bright star, bad in every g, r, z or i exposure, and a
#: globular cluster. The masks of medium stars and large galaxies hold real clusters.
LEGACY_MASKS = sum(1 << bit for bit in (1, 5, 6, 7, 13, 15))
#: The releases of BASS and MzLS, which cover the sky north of Dec 32.375.
LEGACY_NORTH_RELEASES = (4000, 6000, 8001, 9011)
_LEGACY_ERRORS = "mag_{}_err magerr_{} snr_{}"

LEGACY = Producer(
    name="legacy",
    title="the Legacy Surveys",
    signatures=("lsid", "brickid objid", "brickprimary|brickname", "mwtransmission[grz]"),
    sources=sources(
        id="ls_id",
        z_phot=(
            # DR10's, which use i too, scatter a quarter less (Zhou et al. 2023).
            Source("z_phot_median_i z_phot_mean_i", errors="z_phot_std_i"),
            Source("z_phot_median z_phot_mean", errors="z_phot_std"),
        ),
    ),
    # It is counted from 0 in each brick.
    ignored="objid",
    # W3 and W4 are too shallow to show a cluster's galaxies.
    bands=("g", "r", "i", "z", "w1", "w2"),
    photometry=(
        Photometry("flux_{}", "flux_ivar_{}", unit="nanomaggies"),
        Photometry("mag_{}", _LEGACY_ERRORS),
        Photometry("dered_mag_{}", _LEGACY_ERRORS, dereddened=True),
        Photometry("dered_flux_{}", "", dereddened=True, unit="nanomaggies"),
    ),
    extinction="mw_transmission_{}",
    filters="decam",
    other_filters=(
        "legacy-north",
        (
            *(Rows("release", at_least=n, at_most=n) for n in LEGACY_NORTH_RELEASES),
            Rows("photsys", "N"),
        ),
    ),
    screens={
        "type": (Rows("type morphtype", "(?i)^(psf|dup)$"),),
        "primary": (false("brick_primary"),),
        "quality": (Rows("maskbits", bits=LEGACY_MASKS),),
    },
)

DES = Producer(
    name="des",
    title="DES",
    signatures=("coaddobjects?id", "extendedclasscoadd|extmash|flagsgold", "magauto[griz]dered"),
    sources=sources(
        id="COADD_OBJECT_ID COADD_OBJECTS_ID",
        ebv="EBV_SFD98",
        z_phot=Source("DNF_Z DNF_ZMEAN_SOF", errors="DNF_ZSIGMA DNF_ZSIGMA_SOF"),
    ),
    bands=tuple("grizy"),
    photometry=(
        *(
            Photometry(f"{fit}_MAG_{{}}_CORRECTED", f"{fit}_MAG_ERR_{{}}", dereddened=True)
            for fit in ("BDF", "SOF_BDF", "MOF_BDF")
        ),
        Photometry("SOF_CM_MAG_CORRECTED_{}", "SOF_CM_MAG_ERR_{}", dereddened=True),
        Photometry("MAG_AUTO_{}_DERED", "MAGERR_AUTO_{}", dereddened=True),
        Photometry("MAG_AUTO_{}", "MAGERR_AUTO_{}"),
        Photometry("SOF_CM_MAG_{}", "SOF_CM_MAG_ERR_{}"),
        Photometry("BDF_MAG_{}", "BDF_MAG_ERR_{}"),
    ),
    filters="decam",
    screens={
        # 0 and 1 are stars, and -9 has no class.
        "type": (
            Rows("EXT_MASH EXTENDED_CLASS_MASH_SOF EXTENDED_CLASS_COADD EXT_COADD", at_most=1),
        ),
        "quality": (Rows("FLAGS_I", at_least=_SEXTRACTOR_BAD), Rows("IMAFLAGS_ISO_I", at_least=1)),
    },
)

#: The PSF and Kron magnitudes in i: of the stack, the means, and as VizieR names the means.
_PS1_PAIRS = (("iPSFMag", "iKronMag"), ("iMeanPSFMag", "iMeanKronMag"), ("imag", "iKmag"))
#: mag. Below this, PSF minus Kron magnitude in i marks a star (Farrow et al. 2014).
_PS1_STAR = 0.05

PANSTARRS = Producer(
    name="ps1",
    title="Pan-STARRS",
    signatures=(
        "ramean|rastack|objid|ndetections|primarydetection [grizy](mean)?(kron|psf|ap)mag",
        "objid [grizy]kmag",
    ),
    sources=sources(
        id="objID",
        ra="raMean raStack",
        dec="decMean decStack",
        mag_total="iKronMag iMeanKronMag iKmag",
    ),
    bands=tuple("grizy"),
    photometry=(
        *(
            Photometry(f"{{}}{kind}Mag", f"{{}}{kind}MagErr")
            for kind in ("Kron", "MeanKron", "Ap", "MeanAp")
        ),
        # VizieR's names for the mean Kron magnitudes.
        Photometry("{}Kmag", "e_{}Kmag"),
    ),
    total_band="i",
    filters="ps1",
    screens={
        "type": tuple(
            Rows(
                psf,
                minus=kron,
                at_most=_PS1_STAR,
                where=(Rows(psf, at_least=0), Rows(kron, at_least=0)),
            )
            for psf, kron in _PS1_PAIRS
        ),
        "primary": (false("primaryDetection"),),
    },
)

HSC = Producer(
    name="hsc",
    title="HSC",
    signatures=(".*[grizy]_?cmodel_(mag|flux)", "iextendednessvalue"),
    sources=sources(id="object_id", z_phot=Source("photoz_best", errors="photoz_std_best")),
    bands=tuple("grizy"),
    photometry=(
        Photometry("{}_cmodel_mag", "{}_cmodel_magerr {}_cmodel_magsigma"),
        Photometry("{}_cmodel_flux", "{}_cmodel_fluxerr {}_cmodel_fluxsigma", unit="nJy"),
    ),
    extinction="a_{}",
    filters="hsc",
    screens={
        "type": (Rows("i_extendedness_value iclassification_extendedness", at_most=0),),
        "primary": (false("isprimary detect_is_primary"),),
        "quality": tuple(
            Rows(flag, "(?i)^(t|true|1)$")
            for flag in ("i_cmodel_flag", "i_pixelflags_edge", "i_pixelflags_saturatedcenter")
        ),
    },
)

RUBIN = Producer(
    name="rubin",
    title="Rubin",
    signatures=("(.*[_.])?[ugrizy]_cmodel(mag|flux)", "refextendedness"),
    sources=sources(id="objectId", ra="coord_ra", dec="coord_dec"),
    bands=tuple("ugrizy"),
    photometry=(
        Photometry("{}_cModelMag", "{}_cModelMagErr"),
        Photometry("{}_cModelFlux", "{}_cModelFluxErr", unit="nJy"),
    ),
    filters="lsst",
    screens={
        "type": (Rows("refExtendedness i_extendedness r_extendedness", at_most=0),),
        "primary": (false("detect_isPrimary"),),
    },
)

DESC = replace(
    RUBIN,
    name="desc",
    title="LSST DESC",
    signatures=("mag[ugrizy]cmodel",),
    photometry=(
        Photometry("mag_{}_cModel", "magerr_{}_cModel", dereddened=None),
        # These are PSF magnitudes.
        Photometry("mag_{}", "magerr_{}", dereddened=None),
    ),
    screens={"type": (Rows("extendedness", at_most=0),)},
)

#: The bits of KiDS's `MASK` that its own lensing samples leave out (Kuijken et al. 2019).
_KIDS_MASKS = 28668

KIDS = Producer(
    name="kids",
    title="KiDS",
    signatures=("maggaap[ugri]",),
    sources=sources(id="ID", ra="RAJ2000", dec="DECJ2000", mag_total="MAG_AUTO", z_phot="Z_B"),
    bands=(*"ugrizyjh", "ks"),
    photometry=(
        # DR5 observed i twice.
        Photometry("MAG_GAAP_{} MAG_GAAP_{}1", "MAGERR_GAAP_{} MAGERR_GAAP_{}1", dereddened=True),
    ),
    extinction="EXTINCTION_{}",
    total_band="r",
    filters="kids",
    screens={
        "type": (Rows("SG2DPHOT", "^[145]"), Rows("SG_FLAG", at_most=0)),
        "quality": (Rows("MASK", bits=_KIDS_MASKS), Rows("Flag", at_least=_SEXTRACTOR_BAD)),
    },
)
KIDS_DR3 = replace(
    KIDS,
    name="kids-dr3",
    title="KiDS DR3",
    signatures=("maggaap[ugri] (extsfd|zptoffset)[ugri]",),
    sources={**KIDS.sources, **sources(mag_total="MAG_AUTO_R MAG_AUTO")},
    zero_point="ZPT_OFFSET_{}",
    photometry=(Photometry("MAG_GAAP_{}", "MAGERR_GAAP_{}"),),
    extinction="EXT_SFD_{}",
)

EUCLID = Producer(
    name="euclid",
    title="Euclid",
    signatures=(r"flux(vis|[yjh])(\dfwhmaper|templfit|sersic|unif)", "fluxdetectiontotal"),
    sources=sources(
        id="object_id",
        ra="right_ascension",
        dec="declination",
        ebv="gal_ebv",
        z_phot="phz_median",
        # A source that VIS missed has its total flux in the infrared stack.
        mag_total=Source("flux_detection_total", unit="uJy", unless=(false("vis_det"),)),
    ),
    # The bands from the ground are read where they are DECam's, as in the south.
    bands=(*"griz", "vis", *"yjh"),
    photometry=tuple(
        Photometry(
            f"flux_{{}}_{kind} flux_{{}}_ext_decam_{kind}",
            f"fluxerr_{{}}_{kind} fluxerr_{{}}_ext_decam_{kind}",
            unit="uJy",
            dereddened=kind == "unif",
        )
        for kind in (*(f"{n}fwhm_aper" for n in (2, 3, 1, 4)), "unif", "sersic", "templfit")
    ),
    total_band="vis",
    filters="euclid",
    screens={
        "type": (Rows("point_like_flag", r"^1(\.0)?$"),),
        "quality": (Rows("spurious_flag", r"^1(\.0)?$"),),
    },
)

# Both are in Vega magnitudes, which a run recognises. Their W3 and W4 are too shallow.
WISE = Producer(
    name="wise",
    title="WISE",
    signatures=("w1mpro w2mpro",),
    sources=sources(id="designation source_name"),
    bands=("w1", "w2"),
    photometry=(Photometry("{}mpro", "{}sigmpro"),),
)
TWO_MASS = Producer(
    name="2mass",
    title="2MASS",
    signatures=("jm(k20fe|ext)? hm(k20fe|ext)? km(k20fe|ext)?",),
    sources=sources(id="designation"),
    bands=tuple("jhk"),
    photometry=(
        Photometry("{}_m_k20fe", "{}_msig_k20fe"),
        Photometry("{}_m_ext", "{}_msig_ext"),
        Photometry("{}_m", "{}_msigcom {}_cmsig"),
    ),
)

REDMAPPER_MEMBERS = Producer(
    name="redmapper-members",
    title="redMaPPer's members",
    signatures=("p|pmem pfree thetai|thetal|thetar", "memmatchid p|pmem r"),
    sources=sources(id="OBJID COADD_OBJECTS_ID", z_spec="Z_SPEC"),
    # It is the cluster's redshift.
    ignored="Z",
)

#: SExtractor's CLASS_STAR scatters widely for faint galaxies, but rarely this high.
_SURELY_STAR = 0.95

SEXTRACTOR = Producer(
    name="sextractor",
    title="SExtractor",
    signatures=("alpha(win|peak)?j2000|x(win)?world number|magauto|fluxauto|x(win)?image",),
    sources=sources(
        ra="ALPHA_J2000 ALPHAWIN_J2000 ALPHAPEAK_J2000 X_WORLD",
        dec="DELTA_J2000 DELTAWIN_J2000 DELTAPEAK_J2000 Y_WORLD",
    ),
    # It is counted from 1 in each image.
    ignored="NUMBER",
    screens={
        "type": (Rows("CLASS_STAR", at_least=_SURELY_STAR),),
        "quality": (Rows("FLAGS", at_least=_SEXTRACTOR_BAD),),
    },
)

RECORDS = (
    REDMAPPER_MEMBERS,
    LEGACY,
    DES,
    HSC,
    RUBIN,
    DESC,
    PANSTARRS,
    KIDS_DR3,
    KIDS,
    EUCLID,
    SDSS,
    WISE,
    TWO_MASS,
    SEXTRACTOR,
)
