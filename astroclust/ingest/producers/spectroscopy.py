"""Spectroscopic surveys and compilations of redshifts. SDSS is with the imaging surveys."""

from dataclasses import replace

from astroclust.ingest.producers.imaging import LEGACY
from astroclust.ingest.producers.records import Producer, Rows, Source, false, sources

# DESI's tables carry the Legacy Surveys' photometry of each target.
DESI = replace(
    LEGACY,
    name="desi",
    title="DESI",
    signatures=("targetid zwarn|spectype|deltachi2", "zcatprimary"),
    sources=sources(
        id="TARGETID",
        ra="TARGET_RA mean_fiber_ra",
        dec="TARGET_DEC mean_fiber_dec",
        z_spec=Source("Z", errors="ZERR"),
    ),
    screens={
        "type": (Rows("SPECTYPE", "(?i)^star$"), Rows("OBJTYPE", "^(SKY|BAD)$")),
        "primary": (false("ZCAT_PRIMARY"),),
        "z_warning": (
            Rows("ZWARN", at_least=1),
            # The bit 8 only marks a fibre of restricted reach.
            Rows("COADD_FIBERSTATUS", bits=~8),
            # As desispec asks of luminous red galaxies, and of those of the bright survey.
            Rows("DELTACHI2", at_most=15),
            Rows("DELTACHI2", at_most=40, where=(Rows("PROGRAM", "(?i)^bright$"),)),
            Rows("DELTACHI2", at_most=40, where=(Rows("BGS_TARGET", at_least=1),)),
        ),
    },
)

# NED's key: the flag's first letter is the technique (Spectroscopic, Photometric, Modelled,
# Inferred, muLtiple or Unknown), the next two the method, and a ? marks a doubtful value. Older
# tables have a word, or nothing for a spectroscopic redshift.
_FLAG = "Redshift_Flag z_flag"
_ESTIMATED = Rows(_FLAG, r"^([PMIL]|U(LE|LU|MF|ML|SE|TO)|EST|SED|TOMO)")
_NOT_GALAXIES = r"^!|\*|^(GClstr|GGroup|GPair|GTrpl|QGroup|PofG|AbLS|SN|SNR|Nova|HII|PN|Neb|MCld)$"

NED = Producer(
    name="ned",
    title="NED",
    signatures=(
        "objectname redshiftflag|zflag|magnitudeandfilter|redshiftpoints",
        "no objectname type|objecttype",
        "prefname",
    ),
    sources=sources(
        id="Object_Name prefname",
        name="Object_Name prefname",
        z_spec=Source("Redshift z", errors="Redshift_Uncertainty zunc"),
        cz=Source("Velocity cz", unit="km/s"),
        z_known=Source(
            "Redshift z",
            spectroscopic=(Rows(_FLAG, "^S", unless=(_ESTIMATED,)),),
            photometric=(Rows(_FLAG, "^(P|SED)", unless=(Rows(_FLAG, "^PRED"),)),),
        ),
    ),
    screens={
        "type": (Rows("Type Object_Type prefphytype pretype", _NOT_GALAXIES),),
        "z_kind": (_ESTIMATED,),
        "z_warning": (Rows(_FLAG, r"\?|^TENT"),),
    },
)

EVCC = Producer(
    name="evcc",
    title="EVCC",
    signatures=("evcc cz2",),
    prefix="EVCC",
    # Kim et al. 2014 give SDSS's velocity, and NED's beside it.
    sources=sources(id="EVCC", cz=(Source("cz"), Source("cz2"))),
)

#: Flags that mean the same in any table. Those of 2dF's successors (2dFLenS, OzDES, GAMA) rate a
#: redshift from 1 to 5, of which 3 is the first that is reliable. In those of VIMOS (VVDS, VIPERS)
#: a last digit of 0 or 1 is a failure or a guess.
DOUBTFUL_REDSHIFTS = (
    Rows("qop NQ", at_most=2),
    Rows("ZFLAGS zflg", r"^-|^(1|2|21)?[01]([.,]\d*)?$"),
)
#: `qop` is 6 for a star. GAMA and VIMOS leave a star to be told by a sure velocity below 600 km/s.
STARS = (
    Rows("qop", at_least=6, at_most=6),
    Rows("z redshift", at_least=-0.002, at_most=0.002, where=(Rows("NQ ZFLAGS", at_least=3),)),
)

RECORDS = (DESI, NED, EVCC)
