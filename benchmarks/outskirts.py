"""False candidates beside clusters: how many are confirmed, and what their rows say."""

import time

import numpy as np
from accuracy import catalog, numbers, run_on
from astropy.table import Table, vstack
from tools import DATA, scratch

import astroclust
from astroclust.sky import geometry

DIRECTIONS = 4


def measure(title, base, hosts, z, offset_arcmin):
    """The hosts themselves are not in the list."""
    turn = np.random.default_rng(0).random(len(hosts))
    steps = [
        offset_arcmin * np.exp(2j * np.pi * (turn + k / DIRECTIONS)) for k in range(DIRECTIONS)
    ]
    places = [geometry.from_plane(s.real, s.imag, hosts["ra"], hosts["dec"]) for s in steps]
    start = time.process_time()
    db, _ = run_on(base, vstack([Table(p, names=["ra", "dec"]) for p in places]), workers=1)
    found = astroclust.confirm(db=db, workers=1)
    z, ra, dec = (np.tile(numbers(c), DIRECTIONS) for c in (z, hosts["ra"], hosts["dec"]))
    confirmed = np.array(found["status"] == "confirmed")
    of_host = np.abs(numbers(found["z_phot"]) - z) < 0.03 * (1 + z)
    center = numbers(found["center_ra"]), numbers(found["center_dec"])
    on_host = geometry.separation_arcmin(*center, ra, dec) < 1.5
    far = numbers(found["center_offset_kpc"]) > 500
    print(
        f"{title}: {len(found)} positions, {of_host.sum()} at the host's redshift. Of those, "
        f"{np.sum(of_host & on_host)} have the host's centre and {np.sum(of_host & confirmed)} "
        f"are confirmed, {np.sum(of_host & confirmed & ~far)} with no offset above 500 kpc. "
        f"Confirmed at other redshifts: {np.sum(confirmed & ~of_host)}. "
        f"CPU {time.process_time() - start:.1f} s"
    )


if __name__ == "__main__":
    with scratch() as folder:
        truth = Table.read(DATA / "sdss_field/truth.csv")
        rich = truth[truth["richness_redmapper"] > 12]
        base = catalog(folder, "sdss", DATA / "sdss_field/galaxies.csv.gz", "sdss")
        measure("sdss_field, 3 arcmin", base, rich, rich["z_true"], 3.0)
        sky = astroclust.simulate_sky(
            area_deg2=8,
            seed=5,
            depth="single",
            clusters_per_deg2=2.5,
            richness_range=(50, 200),
            z_range=(0.1, 0.35),
            projected_fraction=0,
        )
        base = catalog(folder, "rich", sky.galaxies, "sdss")
        measure("simulated, 5 arcmin", base, sky.clusters, sky.clusters["z"], 5.0)
