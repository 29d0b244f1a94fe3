"""What spectra add to `cluster` and `confirm` on real data, and what they cost at blank places.

python benchmarks/spectra_confirm.py [BLANK_POSITIONS]      2,000 by default
"""

import sys
import time
from collections import Counter

import numpy as np
from astropy.table import Table
from real_sets import import_set
from tools import DATA, field_positions, scratch

import astroclust
from astroclust.sky.cosmology import C_KM_S


def catalog(name, listed, db):
    import_set(name.removesuffix("_field"), db)
    astroclust.import_spectra(DATA / name / "spectra.csv", db=db)
    astroclust.import_candidates(listed, db=db)
    return db


def grounds(table):
    return dict(Counter(table["confirmed_by"].tolist()))


def known_clusters(name, db):
    truth = Table.read(DATA / name / "truth.csv")
    astroclust.cluster(workers=1, db=catalog(name, truth["name", "ra", "dec"], db))
    found, members = astroclust.confirm(workers=1, db=db), astroclust.memberships(db=db)
    z, sigma = (np.ma.filled(found[k], np.nan) for k in ("z_spec", "sigma_v"))
    right = abs(z - truth["z_true"]) / (1 + z) * C_KM_S < 1500
    members = members[members["is_member"].astype(bool) & ~np.ma.getmaskarray(members["z_spec"])]
    own = dict(zip(found["candidate"], z, strict=True))
    own = np.array([own[candidate] for candidate in members["candidate"]])
    far = ~(abs(members["z_spec"] - own) / (1 + own) * C_KM_S < 5000)
    ratio = np.ma.filled(astroclust.dynamics(workers=1, db=db)["sigma_v"], np.nan) / sigma
    print(
        f"{name}: z_spec is right for {right.sum()} of {len(z)} and wrong for "
        f"{np.sum(~right & np.isfinite(z))}; {far.sum()} of {len(far)} members' spectra are far "
        f"off; `dynamics` repeats {np.sum(abs(ratio - 1) < 0.01)} of {np.isfinite(sigma).sum()} "
        f"dispersions to 1%; confirmed by {grounds(found)}"
    )


def blank_places(name, count, db):
    places = field_positions(Table.read(DATA / name / "spectra.csv"), count, seed=1)
    places["name"] = np.arange(count).astype(str)
    catalog(name, places, db)
    start = time.process_time()
    astroclust.cluster(workers=1, db=db)
    middle = time.process_time()
    found = astroclust.confirm(workers=1, db=db)
    print(
        f"{name}, {count} random positions: {middle - start:.1f} s of CPU for `cluster`, "
        f"{time.process_time() - middle:.1f} s for `confirm`; {grounds(found)}"
    )


if __name__ == "__main__":
    with scratch() as folder:
        for name in ("cosmos", "sdss_field", "splus"):
            known_clusters(name, folder / f"{name}.db")
        for name in ("cosmos", "sdss_field"):
            blank_places(name, int([*sys.argv, 2000][1]), folder / f"blank-{name}.db")
