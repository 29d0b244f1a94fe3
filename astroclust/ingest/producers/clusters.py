"""Catalogs of clusters and of X-ray sources, as their authors and VizieR name the columns."""

from math import log, sqrt

from astroclust.ingest.producers.records import (
    PositionError,
    Producer,
    Rows,
    Source,
    sources,
    typed_redshift,
)

#: In sigma, the radius that holds 95% of a round Gaussian. Planck's catalogs give this radius.
RADIUS_95 = sqrt(-2 * log(0.05))
#: In sigma, the errors of the two axes added in quadrature, as XMM's and eROSITA's pipelines do.
RADIAL = sqrt(2)

#: keV. The band of eROSITA's main catalogs (Brunner et al. 2022; Bulbul et al. 2024).
_EROSITA_BAND = (0.2, 2.3)

PLANCK = Producer(
    name="planck",
    title="Planck",
    signatures=("y5r500", "msz snr", "qneural"),
    name_pattern=r"PSZ|PLCK|G\d{3}\.\d\d[-+]\d\d\.\d\d$",
    prefix="PSZ2",
    holds_clusters=True,
    sources=sources(
        name="name PSZ2",
        z_known="redshift z",
        position_err_arcsec=Source("POS_ERR e_pos", unit="arcmin"),
        m500_known_msun=Source("MSZ", errors="MSZ_ERR_UP MSZ_ERR_LOW e_MSZ", unit="1e14 Msun"),
    ),
    position_error=PositionError("Planck's 95% radius", RADIUS_95, "POS_ERR e_pos", unit="arcmin"),
)

EROSITA = Producer(
    name="erosita",
    title="eROSITA",
    signatures=(
        "detuid",
        "extlike pcont",
        "bestz bestztype f500",
        "racorr deccorr radecerrcorr|mlflux|extlike|zbestcomb",
    ),
    name_pattern=r"1eRASS|eFEDS",
    prefix="1eRASS",
    holds_clusters=True,
    sources=sources(
        name="name IAUNAME DETUID ID_SRC",
        ra="RA_CORR",
        dec="DEC_CORR",
        z_known=typed_redshift("BEST_Z zBest Z_BEST_COMB z", "BEST_Z_TYPE zType"),
        # eRASS1's POS_ERR is calibrated against quasars, and is 1 sigma on each axis.
        position_err_arcsec="POS_ERR RADEC_ERR_CORR RADEC_ERR",
        flux=(
            Source("F500", unit="1e-14 erg/(s cm2)", band_kev=_EROSITA_BAND),
            Source("ML_FLUX_1 ML_FLUX", errors="ML_FLUX_ERR_1", band_kev=_EROSITA_BAND),
        ),
        luminosity=Source("L500", unit="1e42 erg/s", band_kev=_EROSITA_BAND),
        m500_known_msun=Source("M500", unit="1e13 Msun"),
    ),
    position_error=PositionError("a radial error", RADIAL, own_names="RADEC_ERR RADEC_ERR_CORR"),
)

XMM = Producer(
    name="xmm",
    title="XMM-Newton",
    signatures=("(sc)?ep8flux", "scposerr", r"[2-5]xmm flux8|epos"),
    name_pattern=r"\dXMM",
    holds_clusters=True,
    sources=sources(
        name="IAUNAME 4XMM 3XMM name",
        position_err_arcsec="POSERR SC_POSERR ePos",
        # No band is given: these absorbed fluxes are not the whole cluster's, and make no mass.
        flux="EP_8_FLUX SC_EP_8_FLUX Flux8",
    ),
    position_error=PositionError("a radial error", RADIAL, "POSERR ePos", own_names="SC_POSERR"),
)

MCXC = Producer(
    name="mcxc",
    title="MCXC",
    signatures=("mcxc|name|namemcxc oname|aname|namealt l500", "mcxc l500 r500"),
    name_pattern="MCXC",
    prefix="MCXC",
    holds_clusters=True,
    sources=sources(
        name="name MCXC NAME_MCXC",
        z_known=typed_redshift("z redshift", "zType"),
        # Piffaretti et al. 2011: within R500, in the cluster's frame.
        luminosity=Source("L500 LX_500", unit="1e44 erg/s", band_kev=(0.1, 2.4)),
        m500_known_msun=Source("M500 MASS_500", unit="1e14 Msun"),
    ),
)

SPT = Producer(
    name="spt",
    title="SPT",
    signatures=("sptid", "sptcl xi|snr|z", "xi thetacore"),
    name_pattern="SPT-?CL",
    prefix="SPT-CL",
    holds_clusters=True,
    sources=sources(
        name="SPT_ID SPT-CL name IAU_NAME",
        z_known=Source(
            "redshift z",
            # Unconfirmed candidates may be given the lower limit that their imaging sets.
            unless=(Rows("l_z", ">"),),
            spectroscopic=(Rows("n_z", r"\+"), Rows("SPECZ", r"(?i)^(1|t|true)$")),
            # No spectroscopic redshift of a cluster is as uncertain as this.
            photometric=(Rows("REDSHIFT_UNC e_z", at_least=0.01),),
        ),
        m500_known_msun=Source(
            "M500 M500c", errors="M500_uerr M500_lerr e_M500c", unit="1e14 Msun"
        ),
    ),
)

ACT = Producer(
    name="act",
    title="ACT",
    signatures=("actcl snr|z", "fixedyc|y0tilde snr"),
    name_pattern="ACT-CL",
    prefix="ACT-CL",
    holds_clusters=True,
    sources=sources(
        name="name ACT-CL",
        ra="RADeg",
        dec="decDeg",
        z_known=typed_redshift("redshift z", "redshiftType zType"),
        m500_known_msun=Source(
            "M500c M500cUPP M500",
            errors=" ".join(f"M500{n}_errPlus M500{n}_errMinus" for n in ("c", "cUPP", "")),
            unit="1e14 Msun",
        ),
    ),
)

REDMAPPER = Producer(
    name="redmapper",
    title="redMaPPer",
    signatures=("zlambda lambda|lambdachisq|richness",),
    name_pattern=r"RM ?J\d{6}",
    prefix="RM",
    holds_clusters=True,
    sources=sources(
        name="name ID MEM_MATCH_ID",
        z_known=(
            Source("Z_SPEC CG_SPEC_Z BCG_SPEC_Z", spectroscopic=True),
            Source("Z_LAMBDA", photometric=True),
        ),
    ),
)

RASS_MCMF = Producer(
    name="rass-mcmf",
    title="RASS-MCMF",
    signatures=("zsp1 zph1",),
    prefix="2RXS",
    holds_clusters=True,
    sources=sources(z_known=(Source("zsp1", spectroscopic=True), Source("zph1", photometric=True))),
)

WEN_HAN = Producer(
    name="wen-han",
    title="Wen & Han",
    signatures=("zcl fzcl",),
    prefix="WH",
    holds_clusters=True,
    sources=sources(
        z_known=Source(
            "zCl",
            spectroscopic=(Rows("f_zCl", at_least=1, at_most=1),),
            photometric=(Rows("f_zCl", at_least=0, at_most=0),),
        )
    ),
)

RECORDS = (PLANCK, EROSITA, XMM, MCXC, SPT, ACT, REDMAPPER, RASS_MCMF, WEN_HAN)
