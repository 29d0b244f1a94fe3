"""The matched filter's accuracy on real and simulated sky, beside the peers' and `spectral`."""

import shutil
import sys

import numpy as np
from astropy.table import Table
from tools import DATA, scratch

import astroclust
from astroclust.science.accuracy import redshift_scores
from astroclust.sky import geometry


def numbers(column):
    return np.array(np.ma.filled(column, np.nan), float)


def say(title, z, z_true, z_err=None):
    s = redshift_scores(numbers(z), numbers(z_true), None if z_err is None else numbers(z_err))
    print(
        f"{title}: n {s['n']}, bias {s['bias']:+.4f}, NMAD {s['nmad']:.4f}, rms {s['rms']:.4f}, "
        f"outliers {s['n_outliers']}, within one sigma {s['within_1_sigma']:.0%}"
    )


def catalog(folder, name, galaxies, survey):
    astroclust.import_galaxies(galaxies, survey=survey, db=folder / f"{name}.db")
    return folder / f"{name}.db"


def run_on(base, candidates, **options):
    db = shutil.copy(base, base.with_name("run.db"))
    astroclust.import_candidates(candidates, db=db)
    return db, astroclust.cluster(db=db, **options)


def same_cluster(truth, z_true, found, radius_arcmin):
    """Whether each true cluster (rows) is each detection (columns)."""
    ra, dec, z = (numbers(column)[:, None] for column in (truth["ra"], truth["dec"], z_true))
    near = geometry.separation_arcmin(ra, dec, numbers(found["ra"]), numbers(found["dec"]))
    return (near < radius_arcmin) & (np.abs(numbers(found["z_phot"]) - z) < 0.04 * (1 + z))


def sdss(folder):
    galaxies = Table.read(DATA / "sdss_field/galaxies.csv.gz", format="ascii.csv")
    base, truth = (
        catalog(folder, "sdss", galaxies, "sdss"),
        Table.read(DATA / "sdss_field/truth.csv"),
    )
    for peer in ("redmapper", "zcluster"):
        say(f"sdss_field, {peer}", truth[f"z_{peer}"], truth["z_true"])
    for seed, offset in [(0, 0), (1, 0.25), (2, 0.25), (3, 0.25)]:
        step = offset * np.exp(2j * np.pi * np.random.default_rng(seed).random(len(truth)))
        moved = geometry.from_plane(step.real, step.imag, truth["ra"], truth["dec"])
        db, _ = run_on(base, Table(moved, names=["ra", "dec"]))
        found = astroclust.confirm(db=db)
        say(
            f"sdss_field, {60 * offset:.0f}″ off",
            found["z_phot"],
            truth["z_true"],
            found["z_phot_err"],
        )
        pull = numbers((found["richness"] - truth["richness_redmapper"]) / found["richness_err"])
        print(
            f"  confirmed {np.sum(found['status'] == 'confirmed')}; richness over redMaPPer's "
            f"{np.median(found['richness'] / truth['richness_redmapper']):.2f}, "
            f"{np.mean(np.abs(pull) < 1):.0%} within one sigma"
        )

    rich, found = truth[truth["richness_redmapper"] > 15], astroclust.search(db=base)
    for radius in (1.5, 3):
        count = same_cluster(rich, rich["z_true"], found, radius).any(axis=1).sum()
        print(f"search for {len(rich)} rich targets: {count} within {radius} arcmin")


def simulated(folder):
    sky = astroclust.simulate_sky(
        area_deg2=20,
        seed=2027,
        clusters_per_deg2=10,
        richness_range=(20, 200),
        candidate_fraction=1,
    )
    base = catalog(folder, "rich", sky.galaxies, "s82")
    truth = sky.clusters[sky.clusters["is_candidate"]]
    row_of = {name: row for row, name in enumerate(sky.candidates["name"])}
    candidates = sky.candidates[[row_of[name] for name in truth["name"]]]
    alone = np.array(truth["projected_with"] == "")
    for method, listed, title in (
        ("spectral", candidates["ra", "dec"], "spectral"),
        ("matched-filter", candidates, "matched-filter, half the redshifts known"),
        ("matched-filter", candidates["ra", "dec", "position_err_arcsec"], "matched-filter"),
    ):
        db, found = run_on(base, listed, method=method)
        z, error = found["z_phot"][alone], found["z_phot_err"][alone]
        say(f"simulated, {title}", z, truth["z"][alone], error)
    pull = numbers((found["richness"] - truth["richness"]) / found["richness_err"])[alone]
    ratio = np.nanmedian(numbers(found["richness"] / truth["richness"]))
    print(f"  richness over true {ratio:.2f}, {np.mean(np.abs(pull) < 1):.0%} within one sigma")
    peaks = astroclust.sql("SELECT number, z_phot FROM peaks", db=db)
    z_of, both = dict(sky.clusters.iterrows("name", "z")), 0
    for number in np.flatnonzero(~alone):
        z = np.array([truth["z"][number], z_of[truth["projected_with"][number]]])[:, None]
        listed = numbers(peaks["z_phot"][peaks["number"] == number])
        both += (np.abs(listed - z) < 0.03 * (1 + z)).any(axis=1).all()
    print(
        f"  both of a pair found: {both} of {np.sum(~alone)}; "
        f"flagged {found['ambiguous'][~alone].sum()}"
    )


def simulated_search(folder):
    sky = astroclust.simulate_sky(area_deg2=20, seed=2028)
    found = astroclust.search(db=catalog(folder, "blind", sky.galaxies, "s82"))
    same = same_cluster(sky.clusters, sky.clusters["z"], found, 1.5)
    rich, called_rich = sky.clusters["richness"] > 20, numbers(found["richness"]) > 20
    print(
        f"simulated search: completeness {same[rich].any(axis=1).mean():.1%} of {rich.sum()}, "
        f"purity {same[:, called_rich].any(axis=0).mean():.1%} of {called_rich.sum()}"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["sdss", "simulated", "simulated_search"]:
        with scratch() as folder:
            globals()[part](folder)
