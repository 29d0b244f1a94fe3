"""Planck's clusters against other lists: how many are missed, and how many match by chance.

Give the folder that holds psz2.fits, mcxc.fits, erass1_sample.csv and geach2011.tsv.
"""

import sys
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from tools import scratch

import astroclust

#: In RA, and far beyond any match.
SHIFTS_DEG = [-3, -2.5, -2, -1.5, -1, 1, 1.5, 2, 2.5, 3]


def statuses(candidates, known):
    with scratch() as folder:
        astroclust.import_candidates(candidates, db=folder / "match.db")
        return np.ma.filled(astroclust.crossmatch(known, db=folder / "match.db")["match_status"])


def shifted(psz2):
    copies = []
    for shift in SHIFTS_DEG:
        copy = psz2["name", "RADeg", "decDeg", "POS_ERR", "redshift"]
        copy["name"] = [f"{name} {shift}" for name in copy["name"]]
        copy["RADeg"] = (copy["RADeg"].data + shift / np.cos(np.radians(copy["decDeg"].data))) % 360
        copies.append(copy)
    return vstack(copies)


lists = Path(sys.argv[1])
psz2 = Table.read(lists / "psz2.fits", unit_parse_strict="silent")
named = ~psz2["MCXC"].mask
new = statuses(lists / "psz2.fits", lists / "mcxc.fits")[named] == "new"
print(f"PSZ2 entries with an MCXC name that are new against MCXC: {new.sum()} of {len(new)}")

mcxc = Table.read(lists / "mcxc.fits", unit_parse_strict="silent")
in_psz2 = np.isin(mcxc["name"], psz2["MCXC"][named])
new = statuses(lists / "mcxc.fits", lists / "psz2.fits")[in_psz2] == "new"
print(f"The same MCXC entries that are new against PSZ2: {new.sum()} of {len(new)}")

blank = shifted(psz2)
# Few of Planck's clusters lie in Stripe 82, so their errors and redshifts are scattered over it.
stripe, rng = blank.copy(), np.random.default_rng(0)
stripe["RADeg"] = rng.uniform(-50, 59, len(stripe)) % 360
stripe["decDeg"] = rng.uniform(-1.2, 1.2, len(stripe))
for places, file in ((blank, "mcxc.fits"), (blank, "erass1_sample.csv"), (stripe, "geach2011.tsv")):
    status = statuses(places, lists / file)
    status = status[status != ""]
    known, conflict = np.mean(status == "known"), np.mean(status == "conflict")
    print(f"{len(status):,} shifted, against {file}: {known:.2%} known, {conflict:.2%} in conflict")
