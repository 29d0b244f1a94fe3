"""Every query of docs/schema.md, through `sql` and through plain sqlite3."""

import re
from pathlib import Path

from astropy.table import Table
from pytest import approx

import astroclust
from astroclust.api.crossmatch import crossmatch
from astroclust.api.review import review
from review_tools import judged, run

PAGE = (Path(__file__).parents[2] / "docs" / "schema.md").read_text("utf-8")
QUERIES = dict(re.findall(r"^### (.+?)\n.*?```sql\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
#: The number of rows, and some values of the first.
ANSWERS = {
    "Confirmed clusters, richest first": (1, {"candidate": "blank"}),
    "Confirmed clusters that are in none of the compared catalogs": (2, {"candidate": "=1+1"}),
    "Redshifts in conflict with a published one": (1, {"candidate": "pair", "match_z": 0.5}),
    "Counts in redshift bins of 0.1": (2, {"z_from": 0.2, "clusters": 1}),
    "Photometric against spectroscopic redshifts": (2, {"residual": -0.003 / 1.203}),
    "The brightest member of each cluster": (2, {"galaxy": "=1+1/0.3/0", "mag": 17}),
    "Members with their photometry": (55, {"g_r": 1.5}),
    "Rest-frame velocities of the members that have spectra": (
        12,
        {"km_s": -0.002 / 1.203 * 299792.458},
    ),
    "Every redshift peak of the ambiguous candidates": (2, {"z_phot": 0.2, "richness": 30}),
    "Verdicts that review changed": (1, {"computed_status": "unconfirmed", "review_note": "Seen"}),
    "A column of your own candidate list": (1, {"candidate": "pair", "detid": 104037603010094}),
    "Two runs side by side": (1, {"z_a": 0.2, "z_b": 0.5}),
}


def test_each_query_gives_its_answer(cli, tmp_path_factory):
    db = judged(cli, tmp_path_factory).db
    where = {"name": ["pair"], "ra": [359.999], "dec": [-0.1]}
    astroclust.import_candidates(Table(where | {"DETID": [104037603010094]}), db=db)
    crossmatch(Table(where | {"z": [0.5]}), db=db)
    review("blank", verdict="accept", note="Seen", db=db)
    run(db, furthest_first=True)

    assert QUERIES.keys() == ANSWERS.keys() and PAGE.count("```sql") == len(QUERIES)
    for title, (count, first) in ANSWERS.items():
        rows = cli.rows(QUERIES[title])
        assert len(rows) == len(astroclust.sql(QUERIES[title], db=db)) == count, title
        # The fitted z_spec lies a few km/s from the plain mean of the spectra.
        rel = 0.01 if {"residual", "km_s"} & first.keys() else None
        assert {name: rows[0][name] for name in first} == approx(first, rel=rel), title
