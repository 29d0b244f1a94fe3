"""Does `completeness` predict the share confirmed of other clusters, and what does it cost?

The simulated sky's clusters are elliptical, with another profile, luminosity function and red
sequence than the injected ones. The cost is CPU time beside that of as many randoms.
"""

import time

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from tools import DATA, scratch

import astroclust

SKIES = {
    "single epoch": {"depth": "single", "area_deg2": 10, "position_err_arcsec": 15},
    "coadd": {"depth_variation_mag": 0.3, "area_deg2": 4, "position_err_arcsec": 40},
}


def measured(title, db):
    """The confirmed results and the selection function of a catalog's candidates."""
    astroclust.cluster(workers=1, db=db)
    start = time.process_time()
    found = astroclust.confirm(workers=1, db=db)
    middle = time.process_time()
    table = astroclust.completeness(workers=1, db=db)
    randoms, injections = middle - start, time.process_time() - middle
    print(
        f"{title}: 10,000 randoms take {randoms:.1f} s, and 10,000 injections {injections:.1f} s "
        f"({injections / randoms:.1f} times)",
        flush=True,
    )
    return found, table


def predicted(table, z, richness):
    axes = np.unique(table["z_true"]), np.log(np.unique(table["richness_true"]))
    shares = np.reshape(table["completeness"], [len(axis) for axis in axes])
    return RegularGridInterpolator(axes, shares)((z, np.log(richness)))


for seed, (title, options) in enumerate(SKIES.items()):
    sky = astroclust.simulate_sky(
        seed=seed,
        richness_range=(6, 100),
        clusters_per_deg2=60,
        candidate_fraction=1,
        projected_fraction=0,
        false_per_deg2=0,
        **options,
    )
    with scratch() as folder:
        astroclust.import_galaxies(sky.galaxies, survey="s82", db=folder / "sky.db")
        astroclust.import_candidates(sky.candidates, db=folder / "sky.db")
        found, table = measured(f"simulated {title}", folder / "sky.db")
    true = sky.clusters[
        np.isin(sky.clusters["name"], found["candidate"][found["status"] != "no_data"])
    ]
    confirmed = np.isin(true["name"], found["candidate"][found["status"] == "confirmed"])
    expected = predicted(table, true["z"], true["richness"])
    for label, rows in {
        "all": true["z"] > 0,
        "z < 0.5": true["z"] < 0.5,
        "z > 0.5": true["z"] >= 0.5,
        "richness < 10": true["richness"] < 10,
        "richness ≥ 10": true["richness"] >= 10,
    }.items():
        print(
            f"  {label}: of {rows.sum()}, {confirmed[rows].mean():.1%} are confirmed and "
            f"{expected[rows].mean():.1%} predicted",
            flush=True,
        )

if (DATA / "sdss_field").is_dir():
    with scratch() as folder:
        db = folder / "sdss.db"
        astroclust.import_galaxies(DATA / "sdss_field" / "galaxies.csv.gz", survey="sdss", db=db)
        astroclust.import_candidates(DATA / "sdss_field" / "candidates.csv", db=db)
        measured("sdss_field", db)
