"""Redshifts on Vega and reddened magnitudes, on one cut-out, and on simulated distant clusters.

Usage: python benchmarks/surveys.py [SET ...]

The simulated sets, distant_evolving and distant_fixed, need the packages bagpipes and kcorrect.
"""

import sys

import distant_sky
import numpy as np
from accuracy import say
from astropy.table import Table
from tools import DATA, scratch

import astroclust
from astroclust.colors import shipped_model

SIMULATED = {
    "distant_evolving": distant_sky.evolving_spectra,
    "distant_fixed": distant_sky.fixed_spectra,
}


def score(title, db, z_true):
    found = astroclust.cluster(db=db, workers=1)
    say(title, found["z_phot"], z_true, found["z_phot_err"])
    print(f"  confirmed {np.sum(astroclust.confirm(db=db, workers=1)['status'] == 'confirmed')}")
    return found


def cut_out(name, db):
    astroclust.import_galaxies(DATA / name / "galaxies.csv", survey="legacy", deredden=True, db=db)
    astroclust.import_candidates(DATA / name / "candidates.csv", db=db)
    score(name, db, Table.read(DATA / name / "truth.csv")["z_true"])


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


def simulated(name, db, seed=1):
    galaxies, clusters = distant_sky.distant_sky(SIMULATED[name](), seed)
    astroclust.import_galaxies(galaxies, survey="legacy", db=db)
    astroclust.import_candidates(clusters["ra", "dec"], db=db)
    return score(f"{name} (simulated)", db, clusters["z_true"])


SETS = {
    "legacy_cutout": cut_out,
    **dict.fromkeys(("sdss_vega", "sdss_reddened"), shifted),
    **dict.fromkeys(SIMULATED, simulated),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        with scratch() as folder:
            SETS[name](name, folder / "catalog.db")
