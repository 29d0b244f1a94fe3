"""Is p_real the share that is real? Simulated lists of known purity, and sdss_field with blanks.

A simulated candidate counts as right if it is a cluster and z_phot is within 0.05 (1 + z) of it.
"""

import sys

import numpy as np
from astropy.table import Table, vstack
from tools import DATA, field_positions, scratch

import astroclust

SKIES = {
    "coadd": {"depth_variation_mag": 0.3},
    "single epoch": {"depth": "single", "z_range": (0.1, 0.5), "position_err_arcsec": 20},
}
FALSE_SHARES = (0.0, 0.1, 0.5, 0.9, 1.0)
BINS = (0, 0.1, 0.5, 0.9, 1.01)
SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 3)


def judged(candidates, db):
    """The results of a list, in its order, on a copy of a catalog of galaxies."""
    with scratch() as folder:
        copy = folder / "list.db"
        copy.write_bytes(db.read_bytes())
        astroclust.import_candidates(candidates, db=copy)
        astroclust.cluster(db=copy, workers=1)
        found = astroclust.calibrate(db=copy, randoms=5000, workers=1)
        fitted = astroclust.purity(db=copy).meta
    place = {name: row for row, name in enumerate(found["candidate"])}
    return found[[place[name] for name in candidates["name"]]], fitted


def simulated_lists(options, seed):
    """For each false share: every candidate's p_real, and whether it is real and right."""
    sky = astroclust.simulate_sky(
        area_deg2=5, seed=seed, candidate_fraction=1, false_per_deg2=0, **options
    )
    real = sky.candidates["name", "ra", "dec", "position_err_arcsec"]
    z_of = dict(zip(sky.clusters["name"], sky.clusters["z"], strict=True))
    with scratch() as folder:
        astroclust.import_galaxies(sky.galaxies, survey="s82", db=folder / "sky.db")
        for share in FALSE_SHARES:
            n_blank = round(len(real) * share / (1 - share)) if share < 1 else 300
            blank = sky.random_positions(max(1, n_blank), seed=seed)[:n_blank]
            blank["position_err_arcsec"] = np.resize(real["position_err_arcsec"], n_blank)
            candidates = vstack([real, blank]) if share < 1 else blank
            found, fitted = judged(candidates, folder / "sky.db")
            z = np.array([z_of.get(name, np.nan) for name in candidates["name"]])
            right = abs(np.ma.filled(found["z_phot"], np.nan) - z) < 0.05 * (1 + z)
            p_real = np.ma.filled(found["p_real"], 0)
            yield share, np.c_[p_real, np.isfinite(z), right], fitted["false_share"]


if (DATA / "sdss_field").is_dir():
    galaxies = Table.read(DATA / "sdss_field" / "galaxies.csv.gz", format="csv")
    groups = Table.read(DATA / "sdss_field" / "candidates.csv")
    with scratch() as folder:
        astroclust.import_galaxies(galaxies, survey="sdss", db=folder / "sdss.db")
        for seed in SEEDS:
            blank = field_positions(galaxies, 120, seed=seed)
            blank["name"] = [f"B{row}" for row in range(120)]
            lists = {"29 groups and 120 blanks": vstack([groups, blank]), "120 blanks": blank}
            for title, candidates in (lists | ({} if seed else {"29 groups": groups})).items():
                found, fitted = judged(candidates, folder / "sdss.db")
                print(
                    f"sdss_field, {title}: p_real sums to {found['p_real'].sum():.1f}; false "
                    f"share {fitted['false_share']:.2f} ± {fitted['false_share_err']:.2f}",
                    flush=True,
                )

for title, options in SKIES.items():
    lists = [each for seed in SEEDS for each in simulated_lists(options, seed)]
    for share in FALSE_SHARES:
        p_real, real, right = np.vstack([rows for s, rows, _ in lists if s == share]).T
        fitted = np.mean([fit for s, _, fit in lists if s == share])
        print(
            f"simulated {title}, {share:.0%} false (fitted {fitted:.1%}): p_real sums to "
            f"{p_real.sum():.1f}; {real.sum():.0f} are real, {right.sum():.0f} also right"
        )
        for rows in (np.digitize(p_real, BINS) == k for k in range(1, len(BINS))):
            if rows.any():
                print(
                    f"  {rows.sum()} at {p_real[rows].mean():.2f}: {right[rows].mean():.2f} right"
                )
