"""Redshifts on each real survey and on simulated distant clusters.

Usage: python benchmarks/surveys.py [SET ...]

The simulated sets, distant_evolving and distant_fixed, need the packages bagpipes and kcorrect.
"""

import sys

import distant_sky
import numpy as np
from accuracy import numbers, say
from astropy.table import Table
from tools import DATA, scratch

import astroclust
from astroclust.colors import shipped_model

COSMOS_BANDS = ("r", "z", "y", "j", "h", "ks")
#: How each real set is imported.
REAL = {
    "sdss_field": {"survey": "sdss"},
    "des_clusters": {"survey": "des"},
    "legacy_cutout": {"survey": "legacy", "deredden": True},
    "ps1_fields": {"survey": "ps1"},
    "cosmos": {
        "survey": "cosmos",
        "curves": {band: DATA / f"cosmos/filters/{band}.txt" for band in COSMOS_BANDS},
    },
}
SIMULATED = {
    "distant_evolving": distant_sky.evolving_spectra,
    "distant_fixed": distant_sky.fixed_spectra,
}


def score(title, db, z_true):
    found = astroclust.cluster(db=db, workers=1)
    say(title, found["z_phot"], z_true, found["z_phot_err"])
    # A single cut-out has too little sky for a verdict.
    if len(found) > 1:
        print(
            f"  confirmed {np.sum(astroclust.confirm(db=db, workers=1)['status'] == 'confirmed')}"
        )
    return found


def real(name, db):
    [galaxies] = (DATA / name).glob("galaxies.csv*")
    astroclust.import_galaxies(galaxies, db=db, **REAL[name])
    astroclust.import_candidates(DATA / name / "candidates.csv", db=db)
    return score(name, db, Table.read(DATA / name / "truth.csv")["z_true"])


def shifted(name, db):
    """`sdss_field` as an unwary user might bring it."""
    model, galaxies = (
        shipped_model("sdss"),
        Table.read(DATA / "sdss_field/galaxies.csv.gz", format="csv"),
    )
    offsets = -model.ab_minus_vega if name == "sdss_vega" else 0.15 * model.extinction
    for band, offset in zip(model.bands, offsets, strict=True):
        galaxies[f"mag_{band}"] += offset
    galaxies["mag_total"] += offsets[model.bands.index("i")]
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_candidates(DATA / "sdss_field/candidates.csv", db=db)
    score(name, db, Table.read(DATA / "sdss_field/truth.csv")["z_true"])


def cosmos_trained(name, db):
    astroclust.import_galaxies(DATA / "cosmos/galaxies.csv.gz", db=db, **REAL["cosmos"])
    astroclust.import_candidates(DATA / "cosmos/candidates.csv", db=db)
    astroclust.import_spectra(DATA / "cosmos/field_spectra.csv", db=db)
    astroclust.train(db=db)
    score(name, db, Table.read(DATA / "cosmos/truth.csv")["z_true"])


def cones(_, catalog):
    """Each cone alone, since only two of the five are dereddened."""
    galaxies = Table.read(DATA / "sdss_cones/galaxies.csv")
    for truth in Table.read(DATA / "sdss_cones/truth.csv"):
        db, name = catalog.with_name(f"{truth['name']}.db"), truth["name"]
        near = np.hypot(galaxies["ra"] - truth["ra"], galaxies["dec"] - truth["dec"]) < 0.5
        raw = not name.startswith(("c203", "c250"))
        astroclust.import_galaxies(galaxies[near], survey="sdss", deredden=raw, db=db)
        astroclust.import_candidates(Table(truth)["name", "ra", "dec"], db=db)
        [z] = numbers(astroclust.cluster(db=db, workers=1)["z_phot"])
        print(f"sdss_cones, {name}: d {(z - truth['z_true']) / (1 + truth['z_true']):+.4f}")


def simulated(name, db, seed=1):
    galaxies, clusters = distant_sky.distant_sky(SIMULATED[name](), seed)
    astroclust.import_galaxies(galaxies, survey="legacy", db=db)
    astroclust.import_candidates(clusters["ra", "dec"], db=db)
    return score(f"{name} (simulated)", db, clusters["z_true"])


SETS = {
    **dict.fromkeys(REAL, real),
    **dict.fromkeys(("sdss_vega", "sdss_reddened"), shifted),
    "cosmos_trained": cosmos_trained,
    "sdss_cones": cones,
    **dict.fromkeys(SIMULATED, simulated),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        with scratch() as folder:
            SETS[name](name, folder / "catalog.db")
