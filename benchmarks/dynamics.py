"""Accuracy and speed of `dynamics`, on simulated clusters.

    python benchmarks/dynamics.py accuracy [CLUSTERS [WORLD ...]]    500 in each world by default
    python benchmarks/dynamics.py photo-z [CLUSTERS]                 150 by default
    python benchmarks/dynamics.py speed [CLUSTERS ...]               250, 500 and 1,000 by default

The speed is measured with a thousand spectra for each cluster, at 2,000 a square degree.
"""

import sys
from itertools import pairwise

import numpy as np
from astropy.table import Table
from dynamics_mocks import COSMOLOGY, WORLDS, cored_cluster, draw
from tools import astroclust_cli, scratch

import astroclust
from astroclust.columns import concatenate
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S
from astroclust_methods.velocities.phase_space import PhaseSpace

BINS = (5, 10, 15, 30, 60, 201)
SPECTRA_PER_CLUSTER = 1000
SPECTRA_PER_DEG2 = 2000


def accuracy(world, count, db):
    rng = np.random.default_rng(2027)
    n, z = np.round(5 * 40 ** rng.random(count)).astype(int), rng.uniform(0.1, 0.4, count)
    ra, dec = 7.0 * (np.arange(count) % 50), 7.0 * (np.arange(count) // 50) - 35
    drawn = [draw(world, *row, rng) for row in zip(n, z, ra, dec, strict=True)]
    galaxies, sigma, _ = zip(*drawn, strict=True)
    listed = {"name": [f"C{row}" for row in range(count)], "ra": ra, "dec": dec}
    astroclust.import_candidates(Table(listed | {"z_known": rng.normal(z, 0.005)}), db=db)
    found = astroclust.dynamics(Table(concatenate(list(galaxies))), db=db)
    fitted, error = (np.ma.filled(found[k], np.nan) / sigma for k in ("sigma_v", "sigma_v_err"))
    return np.array([n, fitted, error])


def show_bins(world, n, fitted, error):
    for low, high in pairwise(BINS):
        rows = (low <= n) & (n < high)
        ratio = fitted[rows & np.isfinite(fitted)]
        print(
            f"{world:7}{low:3}-{high - 1:<3} spectra: {len(ratio)} of {rows.sum()} measured, bias "
            f"{ratio.mean() - 1:+.1%} +- {ratio.std() / np.sqrt(len(ratio)):.1%}, "
            f"{np.sum(abs(fitted - 1)[rows] < error[rows]) / len(ratio):.0%} within their errors"
        )


def photometric_redshifts(count):
    """A share of all the rows is scattered, with no error to show it."""
    rng, fit = np.random.default_rng(2027), PhaseSpace().fit_velocities
    spectra = np.round(20 * 10 ** rng.random(count)).astype(int)
    drawn = [draw(WORLDS[row % 4], n, 0.2, 150, 2, rng) for row, n in enumerate(spectra)]
    for share, scatter in ((0, 0), (0.15, 0.01), (0.3, 0.005), (0.3, 0.01), (0.3, 0.02)):
        rows = []
        for columns, sigma, _ in drawn:
            cz = columns["cz"]
            cz = rng.normal(cz, (rng.random(len(cz)) < share) * scatter * 1.2 * C_KM_S)
            found = fit(astroclust.Field(columns | {"cz": cz}, ra=150, dec=2, cz_km_s=0.2 * C_KM_S))
            rows.append(
                [found.sigma_v / sigma, found.sigma_v_err / sigma, "warning" in found.details]
            )
        ratio, error, warned = np.transpose(rows)
        silent = np.mean((abs(ratio - 1) > 2 * error) * (1 - warned))
        print(
            f"{share:.0%} scattered by {scatter} (1 + z): median bias "
            f"{np.nanmedian(ratio) - 1:+.1%}, {warned.mean():.0%} have a reason, {silent:.0%} are "
            "two errors off without one"
        )


def speed(count, folder):
    rng = np.random.default_rng(count)
    half = 30 * np.sqrt(count * SPECTRA_PER_CLUSTER / SPECTRA_PER_DEG2)
    ra, dec = geometry.from_plane(*rng.uniform(-half, half, (2, count)), 150, 2)
    n, z = np.round(5 * 40 ** rng.random(count)).astype(int), rng.uniform(0.05, 0.5, count)
    n_field = count * SPECTRA_PER_CLUSTER - n.sum()
    sky = geometry.from_plane(*rng.uniform(-half, half, (2, n_field)), 150, 2)
    parts = [np.array([*sky, rng.gamma(3, 0.12, n_field) + 0.005])]
    for row in range(count):
        points = cored_cluster(n[row], 330 * (n[row] / 5) ** 0.3, z[row], rng)
        offsets = points[:, :2].T * 1000 / COSMOLOGY.kpc_per_arcmin(z[row])
        redshift = z[row] + points[:, 2] * (1 + z[row]) / C_KM_S
        parts.append(np.array([*geometry.from_plane(*offsets, ra[row], dec[row]), redshift]))
    db = folder / f"{count}.db"
    astroclust.import_spectra(Table(np.hstack(parts).T, names=["ra", "dec", "z_spec"]), db=db)
    listed = {"name": [f"C{row}" for row in range(count)], "ra": ra, "dec": dec, "z_known": z}
    astroclust.import_candidates(Table(listed), db=db)
    for options in ([], ["--workers", 1]):
        cost = astroclust_cli("dynamics", "--db", db, *options)
        n_found = np.ma.count(astroclust.results(db=db)["sigma_v"])
        print(
            f"{count} clusters, {'one worker' if options else 'all cores'}: {cost.seconds:.1f} s, "
            f"{cost.cpu_seconds:.1f} s of CPU, {cost.peak_mb:.0f} MB in the main process; "
            f"{n_found} dispersions"
        )


if __name__ == "__main__":
    what, *rest = sys.argv[1:] or ["all"]
    with scratch() as folder:
        if what in ("accuracy", "all"):
            count = int(rest[0]) if rest else 500
            found = {w: accuracy(w, count, folder / f"{w}.db") for w in rest[1:] or WORLDS}
            for world, rows in (found | {"pooled": np.hstack([*found.values()])}).items():
                show_bins(world, *rows)
        if what in ("photo-z", "all"):
            photometric_redshifts(int(rest[0]) if rest else 150)
        if what in ("speed", "all"):
            for count in map(int, rest or (250, 500, 1000)):
                speed(count, folder)
