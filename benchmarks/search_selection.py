"""Do a search's corrected counts match a simulated truth, are its randoms fair, and at what cost?

Usage: python search_selection.py [AREA_DEG2 [SEED]]
The sky has holes, and a depth that varies by 1 mag.
"""

import sys
import time
from functools import partial

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree
from tools import DATA, scratch

import astroclust
from astroclust.sky import geometry, pixels

AREA_DEG2 = float(sys.argv[1]) if sys.argv[1:] else 50.0
SEED = int(sys.argv[2]) if sys.argv[2:] else 1
RICH = 20


def measured(title, folder):
    """The confirmed clusters and the four tables of a search, with the CPU time of each step."""
    db, start = folder / "search.db", time.process_time()
    astroclust.search(workers=1, db=db)
    search = time.process_time() - start
    astroclust.confirm(db=db)
    astroclust.completeness(workers=1, db=db)
    tables = {
        name: astroclust.export(
            folder / f"{name}.fits", table=name, status="confirmed" * (name == "randoms"), db=db
        )
        for name in ("zmask", "area", "randoms", "counts")
    }
    rest = time.process_time() - start - search
    print(f"{title}: the search takes {search:.1f} s, and the rest {rest / search:.1f} times that")
    found = astroclust.results(db=db)
    return found[found["status"] == "confirmed"], tables


def limit_at(zmask, table):
    pixel = pixels.pixel_of(table["ra"], table["dec"], 10)
    row = np.searchsorted(zmask["pixel"], pixel).clip(max=len(zmask) - 1)
    return np.where(zmask["pixel"][row] == pixel, zmask["zmax"][row], np.nan)


with scratch() as folder:
    sky = astroclust.simulate_sky(
        area_deg2=AREA_DEG2, depth=23.2, depth_variation_mag=0.5, richness_range=(8, 200), seed=SEED
    )
    astroclust.import_galaxies(sky.galaxies, survey="sdss", db=folder / "search.db")
    found, tables = measured(f"{AREA_DEG2:g} simulated deg²", folder)

zmask, counts, randoms = tables["zmask"], tables["counts"], tables["randoms"]
# True richnesses are whole numbers, so those at the cut count half.
true = sky.clusters[sky.clusters["z"] <= limit_at(zmask, sky.clusters)]
weight = np.clip(true["richness"] - RICH + 0.5, 0, 1)
for row in counts[counts["richness_min"] == RICH]:
    n_true = weight[(true["z"] >= row["z_min"]) & (true["z"] < row["z_max"])].sum()
    print(
        f"  z {row['z_min']:.2f}-{row['z_max']:.2f}: {row['n']} found, "
        f"{np.ma.filled(row['density'], np.nan) * row['volume_mpc3']:.0f} corrected, "
        f"{n_true:.0f} ± {n_true**0.5:.0f} true"
    )

faint = sky.galaxies[np.ma.filled(sky.galaxies["mag_r"], 0) > 21.5]
own_depth = np.array(faint["mag_r"] - 2.5 * np.log10(faint["mag_r_err"]))
tree = KDTree(geometry.unit_vectors(faint["ra"], faint["dec"]))


def depth_at(table):
    """From the errors of faint galaxies, which a cluster does not change, less a constant."""
    near = tree.query(geometry.unit_vectors(np.array(table["ra"]), np.array(table["dec"])), 100)[1]
    return np.nanmedian(own_depth[near], axis=1)


for title, limited in (("volume-limited", 1), ("all", 0)):
    rich = found[(found["richness"] >= RICH) & (found["volume_limited"] >= limited)]
    points = randoms[(randoms["lambda_in"] >= RICH) & (randoms["volume_limited"] >= limited)]
    for name, value_at in (("depth", depth_at), ("zmax", partial(limit_at, zmask))):
        edges = np.unique(np.r_[0, np.quantile(value_at(zmask), [0.25, 0.5, 0.75]) + 1e-6, 99])
        n = np.histogram(value_at(rich), edges)[0]
        share = np.histogram(value_at(points), edges, weights=np.array(points["weight"]))[0]
        expected = n.sum() * share / share.sum()
        ratios = ", ".join(f"{k / e:.2f} ± {e**-0.5:.2f}" for k, e in zip(n, expected, strict=True))
        print(f"  clusters over randoms, {title}, by rising {name}: {ratios}")
        # The simulation's own clusters fall unevenly too, by chance.
        drawn = true[(true["richness"] >= RICH)]
        n = np.histogram(value_at(drawn), edges)[0]
        if limited:
            print(f"    and the true ones: {np.round(n / n.sum() / share * share.sum(), 2)}")

if (DATA / "sdss_field").is_dir():
    with scratch() as folder:
        galaxies = DATA / "sdss_field" / "galaxies.csv.gz"
        astroclust.import_galaxies(galaxies, survey="sdss", db=folder / "search.db")
        area = measured("sdss_field", folder)[1]["area"]
    print(Table(area[::5]))
