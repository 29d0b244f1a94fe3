"""Accuracy and speed of the methods for nearby clusters.

    python benchmarks/nearby.py [PYTHON]

PYTHON is an interpreter that has CausticSNUpy (it needs numpy<2); without it, the peer is
skipped. The data are those of Huchra (2007), 2MRS, the EVCC, the VCC and Boada et al.
"""

import json
import os
import subprocess
import sys
import time
from itertools import product

import numpy as np
from astropy.table import Table
from tools import DATA, astroclust_cli, scratch

import astroclust
from astroclust.api.compare import compare
from astroclust.engine.velocities.starts import VIRGO
from astroclust.simulation.nearby import simulate_nearby_cluster
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import from_plane, separation_arcmin
from astroclust_methods.velocities.phase_space import PhaseSpace

METHODS = ("phase-space", "caustic", "shifting-gapper")
HUCHRA = DATA / "virgo" / "huchra2007.csv"
EVCC = DATA / "virgo" / "evcc.csv"
PEER = """
import json, sys, time
import numpy as np
from causticsnupy.caustics import run_from_array
ra, dec, cz = np.array(json.load(sys.stdin))
start = time.process_time()
found = run_from_array(ra, dec, cz, -1000, 4000, 4, 3000, H0=70, display_log=False)
print(json.dumps([time.process_time() - start, (np.asarray(found.member) > 0).tolist()]))
"""


def field_of(table, ra, dec, cz_km_s, distance_mpc=None):
    columns = {name: np.ma.filled(table[name].data, np.nan) for name in ("ra", "dec", "cz")}
    return astroclust.Field(columns, ra=ra, dec=dec, cz_km_s=cz_km_s, distance_mpc=distance_mpc)


def summary(row):
    return (
        f"{row['n_members']:4d} members, cz {row['cz']:.0f} +- {row['cz_err']:.0f}, "
        f"sigma {row['sigma_v']:.0f} +- {row['sigma_v_err']:.0f}, R200 {row['r200_kpc']:.0f} kpc"
    )


def real_clusters(db):
    for name in ("huchra2007.csv", "2mrs_window.csv", "evcc.csv"):
        for method in METHODS:
            [row] = astroclust.virgo(DATA / "virgo" / name, method=method, db=db)
            [m] = compare(EVCC, label="MemIn", member="M", db=db)
            [vcc] = compare(EVCC, label="MemVCC", member="M", labelled_only=True, db=db)
            print(
                f"{name:16}{method:16}F1 {m['f1']:.3f} (P {m['precision']:.3f}, R "
                f"{m['recall']:.3f}); VCC F1 {vcc['f1']:.3f}, agreement {vcc['agreement']:.3f}; "
                f"{row['center_offset_arcmin'] / 60:.2f} deg from M87; {summary(row)}"
            )

    spectra = Table.read(DATA / "sdss_cones" / "spectra.csv")
    for method in METHODS:
        agreeing = 0
        for cone in Table.read(DATA / "sdss_cones" / "truth.csv"):
            center = cone["ra"], cone["dec"]
            cz = cone["z_true"] * C_KM_S
            astroclust.virgo(spectra, method=method, center=center, cz_km_s=cz, db=db)
            own = spectra[separation_arcmin(spectra["ra"], spectra["dec"], *center) < 10]
            agreeing += compare(own, label="published_member", db=db)["agreement"][0] * len(own)
        print(f"sdss_cones, {method}: {agreeing:.0f} of {len(spectra)} flags agree")


def other_starts(db):
    """From the middle, and round the rim and within it, at up to 0.5 degrees and 500 km/s."""
    angles = np.radians(np.arange(0, 360, 45))
    offsets = [(0, 0), *((r * np.cos(a), r * np.sin(a)) for r in (15, 30) for a in angles)]
    for name, ra, dec, cz in (("Virgo", VIRGO.ra, VIRGO.dec, 1100), ("Coma", 194.95, 27.98, 6900)):
        found = []
        for (east, north), step in product(offsets, (0, -500, 500)):
            start = {"center": tuple(map(float, from_plane(east, north, ra, dec)))}
            [row] = astroclust.virgo(**start, cz_km_s=cz + step, survey="huchra2007", db=db)
            found.append([row[k] for k in ("cz", "sigma_v", "cz_err", "sigma_v_err")])
            if name == "Virgo":
                found[-1].append(compare(EVCC, label="MemIn", member="M", db=db)["f1"][0])
        values = np.array(found)
        moved = (abs(values[:, :2] - values[0, :2]) / values[0, 2:4]).max()
        f1 = f"; F1 is at least {values[:, 4].min():.3f}" if name == "Virgo" else ""
        print(f"{name}, {len(found)} starts: cz and sigma move by {moved:.2f} errors at most{f1}")


def simulated_clusters():
    for n200, m200_msun in ((200, 1e15), (100, 4e14), (30, 1e14)):
        probability, true, ratios = [], [], []
        for seed in range(1000, 1040):
            table = simulate_nearby_cluster(n200=n200, m200_msun=m200_msun, seed=seed)
            field = field_of(table, 150, 2, 9000)
            fit = PhaseSpace().fit_velocities(field)
            if fit.members.any():
                probability.extend(fit.probability)
                true.extend(table["is_member"][field.rows])
                ratios.append([getattr(fit, k) / table.meta[k] for k in ("sigma_v", "r200_kpc")])
        sigma, r200 = np.transpose(ratios)
        print(
            f"Simulated, {n200} in R200: {len(ratios)} of 40 found; fitted / true sigma "
            f"{sigma.mean():.3f} (scatter {sigma.std():.3f}), R200 {r200.mean():.3f}"
        )
        bins = np.digitize(probability, [0.02, 0.2, 0.4, 0.6, 0.8, 0.95])
        pairs = np.array([probability, true])
        means = (pairs[:, bins == index].mean(axis=1) for index in range(1, 7))
        print("  probability / share of members:", *(f"{p:.2f}/{t:.2f}" for p, t in means))

    for kind, n_in_wall in (("uniform field", 0), ("field with a wall", 500)):
        false = 0
        for rng in map(np.random.default_rng, range(1000, 1200)):
            cz = np.append(rng.uniform(3000, 15_000, 2000), rng.normal(9000, 300, n_in_wall))
            ra, dec = from_plane(*rng.uniform(-180, 180, (2, len(cz))), 150, 2)
            field = field_of(Table({"ra": ra, "dec": dec, "cz": cz}), 150, 2, 9000)
            false += PhaseSpace().fit_velocities(field).members.any()
        print(f"Simulated {kind}: a cluster is claimed in {false} of 200")


def fit_seconds(table):
    times = []
    for _ in range(3):
        start = time.process_time()
        field = field_of(table, VIRGO.ra, VIRGO.dec, VIRGO.cz_km_s, VIRGO.distance_mpc)
        PhaseSpace().fit_velocities(field)
        times.append(time.process_time() - start)
    return np.median(times)


def speed(folder, peer):
    cost = astroclust_cli("virgo", "--file", HUCHRA, "--db", folder / "first.db")
    print(f"The whole command: {cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s of CPU)")
    table = Table.read(HUCHRA)
    print(f"The fit, given all {len(table):,}: {fit_seconds(table):.3f} s of CPU")
    near = separation_arcmin(table["ra"], table["dec"], VIRGO.ra, VIRGO.dec) < 12 * 60
    table = table[near & (table["cz"] < 4000)]
    ours = fit_seconds(table)
    print(f"The fit, given the {len(table)} within 12 deg and 4000 km/s: {ours:.3f} s of CPU")
    if peer:
        given = json.dumps([table[name].tolist() for name in ("ra", "dec", "cz")])
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        printed = subprocess.check_output([peer, "-c", PEER], input=given.encode(), env=one_thread)
        theirs, chosen = json.loads(printed.splitlines()[-1])
        truth = Table.read(DATA / "virgo" / "truth.csv")
        true = set(truth["id"][truth["evcc"] == "M"])
        f1 = 2 * len(true & set(table["id"][chosen])) / (len(true) + sum(chosen))
        print(f"CausticSNUpy on those: {theirs:.2f} s, {theirs / ours:.0f} times ours; F1 {f1:.3f}")


if __name__ == "__main__":
    with scratch() as folder:
        speed(folder, sys.argv[1] if len(sys.argv) > 1 else None)
        real_clusters(folder / "real.db")
        other_starts(folder / "real.db")
    simulated_clusters()
