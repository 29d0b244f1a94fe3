"""Blank positions, put among a list's real candidates: 5% should get p_false <= 0.05.

They are uniform on the covered sky, so some lie at edges, beside holes and on listed clusters.
"""

import sys

import numpy as np
from astropy.table import vstack
from tools import scratch

import astroclust

SKIES = {
    "coadd, uneven depth": {"depth_variation_mag": 0.3},
    "coadd, many holes": {"holes_per_deg2": 50},
    "single epoch, many holes": {"depth": "single", "holes_per_deg2": 50},
    "single epoch, every cluster listed": {"depth": "single", "candidate_fraction": 1},
}
BLANK_POSITIONS_A_SKY = 5200


def blank_p_false(sky, db, method, seed):
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    blank = sky.random_positions(BLANK_POSITIONS_A_SKY, seed=seed)
    blank["position_err_arcsec"] = np.median(sky.candidates["position_err_arcsec"])
    astroclust.import_candidates(vstack([sky.candidates[blank.colnames], blank]), db=db)
    astroclust.cluster(method=method, seed=seed, db=db)
    found = astroclust.confirm(db=db)
    return np.ma.compressed(found["p_false"][np.isin(found["candidate"], blank["name"])])


def say(title, p_false):
    shares = ", ".join(f"{np.mean(p_false <= cut):.2%} pass {cut}" for cut in (0.05, 0.01))
    print(f"{title}: of {len(p_false):,} simulated positions, {shares}", flush=True)


for method in sys.argv[1:] or ["matched-filter"]:
    pooled = []
    for seed, (title, options) in enumerate(SKIES.items()):
        sky = astroclust.simulate_sky(area_deg2=6, seed=seed, **options)
        with scratch() as folder:
            pooled.append(blank_p_false(sky, folder / "sky.db", method, seed))
        say(f"{method}, {title}", pooled[-1])
    say(f"{method}, all", np.concatenate(pooled))
