"""The default method on real sky that has been spoiled, turned, or cut out where nothing is.

Usage: python benchmarks/flaws.py [spoiled] [turned] [clumps] [blank] [cut_outs[=N]]
"""

import logging
import sys

import numpy as np
from astropy.table import Table, vstack
from real_sets import galaxy_file, import_set, truth_of
from scipy.spatial.transform import Rotation
from tools import field_positions, scratch

import astroclust
from astroclust.science.columns import numbers
from astroclust.sky import geometry

FIELDS = {"sdss": "sdss_field", "cosmos": "cosmos", "des": "des_clusters"}
# The stellar locus in SDSS: g-r, r-i and i-z (Covey et al. 2007).
LOCUS = np.array(
    [[0.25, 0.6, 1.0, 1.35, 1.45], [0.08, 0.22, 0.4, 0.7, 1.3], [0, 0.1, 0.22, 0.4, 0.7]]
)


def galaxies_of(name):
    galaxies = Table.read(galaxy_file(FIELDS[name]), format="ascii.csv")
    return galaxies[[column for column in galaxies.colnames if column != "id"]]


def measured(galaxies, candidates, name="sdss", verdicts=True):
    with scratch() as folder:
        import_set(name, folder / "a.db", galaxies)
        astroclust.import_candidates(candidates["ra", "dec"], db=folder / "a.db")
        found = astroclust.cluster(db=folder / "a.db", workers=1)
        return astroclust.confirm(db=folder / "a.db", workers=1) if verdicts else found


def sdss():
    truth = truth_of("sdss")
    return galaxies_of("sdss"), truth[truth["set"] == "sdss_field"]


def with_colors(sources, colors, rng):
    """The sources with these g-r, r-i and i-z, and noise."""
    offsets = {"g": colors[0] + colors[1], "r": colors[1], "i": 0, "z": -colors[2]}
    for band, offset in offsets.items():
        error = np.minimum(
            sources["mag_i_err"] * 10 ** (0.3 * offset) * (2 if band == "z" else 1), 1
        )
        sources[f"mag_{band}"] = sources["mag_total"] + offset + rng.normal(0, error)
        sources[f"mag_{band}_err"] = error
    return sources


def stars(like, rng, hottest=0, coolest=4):
    place = rng.uniform(hottest, coolest, len(like))
    colors = [np.interp(place, range(5), row) + rng.normal(0, 0.02, len(like)) for row in LOCUS]
    return with_colors(like.copy(), colors, rng)


def spoiled():
    (galaxies, truth), rng = sdss(), np.random.default_rng(0)
    small, patchy = galaxies.copy(), galaxies.copy()
    for band in "ugriz":
        small[f"mag_{band}_err"] /= 3
    east = np.median(galaxies["ra"])
    patchy["mag_r"] += 0.15 * (galaxies["ra"] > east)
    places = field_positions(galaxies, len(galaxies), seed=1)
    added = stars(galaxies, rng)
    added["ra"], added["dec"] = places["ra"], places["dec"]
    skies = {
        "clean": galaxies,
        "errors three times too small": small,
        "a star for each galaxy": vstack([galaxies, added]),
        "r fainter by 0.15 in half": patchy,
        "cut at g = 22": galaxies[galaxies["mag_g"] < 22],
        "no errors": galaxies[[name for name in galaxies.colnames if not name.endswith("_err")]],
    }
    for title, sky in skies.items():
        found = measured(sky, truth, verdicts=False)
        d = (numbers(found, "z_phot") - truth["z_true"]) / (1 + truth["z_true"])
        if sky is galaxies:
            clean = numbers(found, "richness")
        # A cut in g leaves nothing of the distant groups.
        rows = truth["z_true"] < (0.35 if "cut" in title else 1)
        ratio = np.nanmedian((numbers(found, "richness") / clean)[rows])
        halves = [
            np.nanmedian(d[rows & side]) for side in (truth["ra"] > east, truth["ra"] <= east)
        ]
        print(
            f"{title:30} median |d| {np.nanmedian(np.abs(d[rows])):.4f}, bias in each half "
            f"{halves[0]:+.4f} {halves[1]:+.4f}, richness {ratio:.2f} of the clean sky's"
        )


def turned():
    galaxies, truth = sdss()
    first = measured(galaxies, truth)
    others = {
        "15 more candidates": (
            galaxies,
            vstack([truth["ra", "dec"], field_positions(galaxies, 15, seed=2)]),
        )
    }
    for seed in range(3):
        turn, tables = Rotation.random(random_state=seed), (galaxies.copy(), truth.copy())
        for table in tables:
            vectors = turn.apply(geometry.unit_vectors(table["ra"], table["dec"]))
            table["ra"], table["dec"] = geometry.from_vectors(vectors)
        others[f"rotation {seed}"] = tables
    for title, tables in others.items():
        found = measured(*tables)[: len(truth)]
        ratio = np.abs(numbers(found, "richness") / numbers(first, "richness") - 1)
        p, q = numbers(first, "p_false"), numbers(found, "p_false")
        sigmas = np.abs(p - q) / np.sqrt(2 * p * (1 - p) / 10_000)
        flipped = np.sum(found["status"] != first["status"])
        print(
            f"{title:20} richness moves by at most {ratio.max():.1%} ({np.sum(ratio > 0.05)} over "
            f"5%), p_false by {sigmas.max():.1f} sampling errors; {flipped} verdicts change"
        )


def clumps():
    (galaxies, _), rng = sdss(), np.random.default_rng(0)
    places, parts = field_positions(galaxies, 16, seed=3), [galaxies]
    for index, place in enumerate(places):
        is_globular = index < 8
        like = galaxies[rng.choice(len(galaxies), 300 if is_globular else 40)]
        offsets = rng.normal(0, 1.0 if is_globular else 0.4, (2, len(like)))
        like["ra"], like["dec"] = geometry.from_plane(*offsets, place["ra"], place["dec"])
        scattered = rng.normal([[0.9], [0.4], [0.3]], 0.5, (3, len(like)))
        parts.append(stars(like, rng, 0, 1.3) if is_globular else with_colors(like, scattered, rng))
    confirmed = measured(vstack(parts), places)["status"] == "confirmed"
    globular, artefacts = confirmed.reshape(2, -1).sum(axis=1)
    print(f"Confirmed: {globular} of 8 globular clusters, {artefacts} of 8 clumps of artefacts")


def blank_places(name, galaxies, count):
    """Uniform positions among the galaxies. `des_clusters` is three copies of one field."""
    places = field_positions(
        galaxies[galaxies["ra"] < 60] if name == "des" else galaxies, 3 * count, seed=4
    )
    near = geometry.nearest_within(
        places["ra"], places["dec"], galaxies["ra"], galaxies["dec"], 1.5
    )
    return places[near >= 0][:count]


def blank():
    for name in FIELDS:
        galaxies = galaxies_of(name)
        p_false = numbers(measured(galaxies, blank_places(name, galaxies, 3000), name), "p_false")
        share = np.mean(p_false[np.isfinite(p_false)] <= 0.05)
        print(f"{name}: {share:.1%} of blank positions pass 0.05")


def cut_outs(count="120"):
    for name in FIELDS:
        galaxies, p_false = galaxies_of(name), []
        places = blank_places(name, galaxies, int(count))
        for place, radius in zip(places, np.linspace(2, 7, len(places)), strict=True):
            away = geometry.separation_arcmin(galaxies["ra"], galaxies["dec"], *place)
            try:
                p_false.append(
                    numbers(measured(galaxies[away < radius], Table(place), name), "p_false")[0]
                )
            except astroclust.AstroclustError as refusal:
                print(f"  {radius:.1f} arcmin: {str(refusal)[:60]}")
        p_false = np.array(p_false)[np.isfinite(p_false)]
        passed = [int(np.sum(p_false <= cut)) for cut in (0.05, 0.2)]
        print(f"{name}: of {len(p_false)} lone cut-outs, {passed} pass 0.05 and 0.2", flush=True)


if __name__ == "__main__":
    logging.getLogger("astroclust").setLevel(logging.ERROR)
    for wanted in sys.argv[1:] or ["spoiled", "turned", "clumps", "blank", "cut_outs"]:
        section, *arguments = wanted.split("=")
        globals()[section](*arguments)
