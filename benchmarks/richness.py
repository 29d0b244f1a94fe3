"""Richness on spoiled sky, over that of the same clusters on clean sky.

Run `python benchmarks/richness.py [sdss] [simulated] [CASE ...]`.
"""

import sys
from itertools import count

import numpy as np
from astropy.table import Table, vstack
from tools import DATA, scratch

import astroclust
from astroclust.sky import geometry

_NUMBERS = count()


def measure(folder, galaxies, candidates):
    db = folder / f"{next(_NUMBERS)}.db"
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_candidates(candidates["name", "ra", "dec"], db=db)
    found = astroclust.cluster(db=db, workers=1)
    names = ("richness", "richness_err", "z_phot", "masked_fraction")
    return {name: np.array(np.ma.filled(found[name].astype(float), np.nan)) for name in names}


def near(galaxies, ra, dec, radius_arcmin):
    places = (np.array(column) for column in (galaxies["ra"], galaxies["dec"], ra, dec))
    return geometry.nearest_within(*places, radius_arcmin) >= 0


def with_shallower_sky(galaxies, candidates):
    """A copy of the field, 1 mag shallower, joins the survey 20 degrees away."""
    other = galaxies[galaxies["mag_total"] < np.quantile(galaxies["mag_total"], 0.9) - 0.9]
    other["ra"] = (other["ra"] + 20) % 360
    return vstack([galaxies, other])


def without_errors(galaxies, candidates):
    return galaxies[[n for n in galaxies.colnames if not (n[:4] == "mag_" and n[-4:] == "_err")]]


def beside_holes(galaxies, candidates, turn=0.0):
    """A hole of radius 1.5 arcmin ends 0.2 arcmin from each candidate."""
    step = 1.7 * np.exp(2j * np.pi * (turn + np.random.default_rng(1).random(len(candidates))))
    at = (np.array(candidates[name]) for name in ("ra", "dec"))
    return galaxies[~near(galaxies, *geometry.from_plane(step.real, step.imag, *at), 1.5)]


def in_cut_outs(galaxies, candidates):
    return galaxies[near(galaxies, candidates["ra"], candidates["dec"], 3.0)]


def with_a_clump(galaxies, candidates):
    """As many sources again as the field has, within 2 arcmin of a place far from candidates."""
    rng, clump = np.random.default_rng(2), galaxies.copy()
    center = galaxies[~near(galaxies, candidates["ra"], candidates["dec"], 10.0)][100]
    step = 2 * np.sqrt(rng.random(len(clump))) * np.exp(2j * np.pi * rng.random(len(clump)))
    clump["ra"], clump["dec"] = geometry.from_plane(
        step.real, step.imag, center["ra"], center["dec"]
    )
    return vstack([galaxies, clump])


CASES = (with_shallower_sky, without_errors, in_cut_outs, with_a_clump)


def say(title, found, clean):
    same = np.abs(found["z_phot"] - clean["z_phot"]) < 0.05
    ratio = found["richness"] / clean["richness"]
    pull = (found["richness"] - clean["richness"]) / found["richness_err"]
    far = same & (clean["z_phot"] > 0.4)
    print(
        f"  {title}: x{np.nanmedian(ratio):.2f} ({np.median(ratio[far]):.2f} at z > 0.4); "
        f"{same.sum()} of {len(same)} keep their redshift, {np.mean(np.abs(pull) < 1):.0%} within "
        f"the error; masked {np.nanmedian(found['masked_fraction']):.2f}",
        flush=True,
    )


def joined(results):
    return {name: np.concatenate([one[name] for one in results]) for name in results[0]}


def compare(folder, galaxies, candidates, truth):
    galaxies = galaxies[[name for name in galaxies.colnames if name != "id"]]
    clean = measure(folder, galaxies, candidates)
    say("clean, over the truth", clean, truth)
    named = [name for name in sys.argv[1:] if name not in SKIES]
    for case in CASES:
        if case.__name__ in named or not named:
            say(case.__name__, measure(folder, case(galaxies, candidates), candidates), clean)
    if "beside_holes" in named or not named:
        # What a hole takes depends much on its side, so four sides are pooled.
        sides = [beside_holes(galaxies, candidates, turn) for turn in (0, 0.25, 0.5, 0.75)]
        each = [measure(folder, side, candidates) for side in sides]
        say("beside_holes", joined(each), joined([clean] * len(sides)))
    if "alone" in named or not named:
        rows = np.argsort(-clean["richness"])[:16]
        each = [
            measure(folder, in_cut_outs(galaxies, candidates[[k]]), candidates[[k]]) for k in rows
        ]
        say("alone on one cut-out", joined(each), {name: clean[name][rows] for name in clean})


def sdss(folder):
    """Its "truth" is redMaPPer's richness."""
    truth = Table.read(DATA / "sdss_field/truth.csv")
    galaxies = Table.read(DATA / "sdss_field/galaxies.csv.gz", format="ascii.csv")
    known = {"richness": np.array(truth["richness_redmapper"]), "z_phot": np.array(truth["z_true"])}
    compare(folder, galaxies, truth, known)


def simulated(folder):
    sky = astroclust.simulate_sky(
        area_deg2=5,
        seed=13,
        depth=23.0,
        clusters_per_deg2=6,
        richness_range=(20, 100),
        z_range=(0.15, 0.55),
        candidate_fraction=1,
        projected_fraction=0,
    )
    truth = sky.clusters[sky.clusters["is_candidate"]]
    known = {"richness": np.array(truth["richness"]), "z_phot": np.array(truth["z"])}
    compare(folder, sky.galaxies, truth, known)


SKIES = {"sdss": sdss, "simulated": simulated}

if __name__ == "__main__":
    for name in [name for name in sys.argv[1:] if name in SKIES] or SKIES:
        print(name)
        with scratch() as folder:
            SKIES[name](folder)
