"""Write a small simulated catalog with every kind of row, for the tests of later releases.

With a release installed, run it with the argument tests/catalog/released/COMMIT.db.xz
"""

import lzma
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np

import astroclust


def fill_catalog() -> None:
    sky = astroclust.simulate_sky(
        area_deg2=0.5,
        seed=3,
        depth=21.5,
        clusters_per_deg2=24,
        richness_range=(25, 70),
        z_range=(0.12, 0.35),
        candidate_fraction=1,
        projected_fraction=0.3,
    )
    for name in sky.galaxies.colnames:
        if name.startswith(("mag", "z_phot")):
            sky.galaxies[name] = np.round(sky.galaxies[name] * 256) / 256
    sky.candidates["flux"] = np.geomspace(2e-14, 5e-13, len(sky.candidates))
    astroclust.import_galaxies(sky.galaxies, survey="sdss")
    astroclust.import_candidates(sky.candidates)
    astroclust.import_spectra(sky.spectra)
    astroclust.set_flux_band(0.5, 2.0)
    astroclust.train()
    astroclust.cluster()
    astroclust.calibrate(randoms=200)
    names = astroclust.confirm()["candidate"]
    astroclust.crossmatch(sky.candidates["name", "ra", "dec", "z_known"][:5], name="earlier")

    [(two_peaks,)] = astroclust.sql(
        "SELECT candidate FROM peaks JOIN detections USING (run_id, number) WHERE peak = 2 LIMIT 1"
    )
    names = [name for name in names if name != two_peaks]
    galaxy = astroclust.memberships(candidate=names[2])["galaxy"][2]
    astroclust.review(two_peaks, peak=2, reviewer="a")
    astroclust.review(names[0], verdict="accept", note="An arc, 5″ north", reviewer="a")
    astroclust.review(names[1], verdict="accept", reviewer="a")
    astroclust.review(names[1], verdict="reject", reviewer="b")
    astroclust.review(names[2], center=galaxy, reviewer="b")
    astroclust.review(names[3], z=0.31, z_err=0.01, reviewer="b")
    astroclust.review(names[4], verdict="reject", reviewer="a")
    astroclust.undo_review(names[4], reviewer="a")

    astroclust.search()
    found = astroclust.confirm(max_p_false=0.2)
    astroclust.review(found["candidate"][0], verdict="reject", reviewer="a")
    nearby = astroclust.simulate_nearby_cluster(n200=60, field_density=0.3)
    astroclust.virgo(nearby["id", "ra", "dec", "cz", "cz_err"], center=(150, 2), cz_km_s=9000)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill_catalog()
        with closing(sqlite3.connect("astroclust.db")) as connection:
            connection.execute("VACUUM")
        out.write_bytes(lzma.compress(Path("astroclust.db").read_bytes()))
