"""A list that is read in many batches."""

import numpy as np
from astropy.table import Table

import astroclust
from astroclust.ingest.files import raw


def test_later_batches_know_the_candidates_of_earlier_ones(cli, monkeypatch):
    monkeypatch.setattr(raw, "BATCH_ROWS", 7)
    ra = 100.0 + np.arange(60)
    names = [f"c{row % 20}" for row in range(60)]
    # Each name is at three places. Then the rows come again: as they were, unnamed, and renamed.
    listed = [*names, *names, *[""] * 60, *(f"other{row}" for row in range(60))]
    table = Table({"name": listed, "ra": np.tile(ra, 4), "dec": np.full(240, 2.0)})
    assert astroclust.import_candidates(table, db=cli.db).rows_added == 60
    expected = [f"c{row}{number}" for number in ("", " #2", " #3") for row in range(20)]
    stored = cli.rows("SELECT name, ra FROM candidates ORDER BY id")
    assert [(row["name"], row["ra"]) for row in stored] == list(zip(expected, ra, strict=True))
