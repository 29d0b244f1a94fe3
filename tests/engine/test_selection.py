"""p_real and completeness, from the catalog to the files."""

from dataclasses import dataclass

import numpy as np
import pytest
from astropy.table import Table

import astroclust

SMALL = {"injections": 60, "richness": (5, 60), "redshifts": (0.3, 2.0), "workers": 1}


@dataclass(frozen=True)
class BrightCount(astroclust.Method):
    field_radius_arcmin = 1.5

    def membership(self, field):
        return field["mag_i"] < 21


@pytest.fixture(scope="module")
def _calibrated(_sky_catalog, tmp_path_factory):
    db = tmp_path_factory.mktemp("selection") / "astroclust.db"
    db.write_bytes(_sky_catalog.read_bytes())
    astroclust.cluster(workers=1, db=db)
    astroclust.calibrate(randoms=400, workers=1, db=db)
    return db


@pytest.fixture
def calibrated(cli, _calibrated):
    cli.db.write_bytes(_calibrated.read_bytes())
    return cli


def test_a_short_list_needs_a_prior_purity(calibrated):
    cli = calibrated
    assert cli.value("SELECT count(p_real) FROM results") == 0
    assert "--prior-purity" in cli("confirm", "--purity", 0.9, status=1).stderr
    rows = cli.json("confirm", "--purity", 0.9, "--prior-purity", 0.8)
    kept = [row["p_real"] for row in rows if row["status"] == "confirmed"]
    assert len(kept) > 10
    assert np.mean(kept) >= 0.9
    assert {row["p_real_note"] for row in rows} == {None}
    assert not np.any(astroclust.confirm(purity=0.99999, db=cli.db)["status"] == "confirmed")


def test_p_real_follows_the_peak_chosen_in_review(calibrated):
    astroclust.confirm(prior_purity=0.8, db=calibrated.db)
    second = calibrated.rows(
        "SELECT candidate, p.p_real, d.p_real AS first FROM peaks AS p "
        "JOIN detections AS d USING (run_id, number) WHERE peak = 2 ORDER BY p.p_real"
    )[0]
    astroclust.review(second["candidate"], peak=2, db=calibrated.db)
    shown = calibrated.value("SELECT p_real FROM results WHERE candidate = ?", second["candidate"])
    assert shown == second["p_real"] < second["first"]


def test_injections_are_repeatable_and_follow_the_cut(calibrated):
    cli, everything = calibrated, "SELECT * FROM injections"
    before = cli.rows("SELECT count(*), sum(mag_i) FROM galaxies")
    table = astroclust.completeness(**SMALL | {"injections": 160}, db=cli.db)
    rich, faint = table[1], table[2]
    assert rich["recovered"] > 0.9 > 0.6 > faint["completeness"]
    assert abs(rich["z_bias"]) < 0.01
    assert abs(rich["ln_richness_bias"]) < 0.25
    rows = cli.rows(everything)
    grid = ("--injections", 160, "--richness", "5,60", "--redshifts", "0.3,2", "--workers", 2)
    cli("completeness", *grid, "--out", "selection.fits", "--plot", "selection.png")
    assert cli.rows(everything) == rows
    assert list(Table.read(cli.folder / "selection.fits")["recovered"]) == list(table["recovered"])
    assert (cli.folder / "selection.png").read_bytes().startswith(b"\x89PNG")
    assert cli.rows("SELECT count(*), sum(mag_i) FROM galaxies") == before
    astroclust.confirm(max_p_false=0.9, db=cli.db)
    assert astroclust.selection_function(db=cli.db)[2]["completeness"] > 0.8


def test_a_plugin_with_no_red_sequence_is_measured(filled):
    astroclust.cluster(method=BrightCount(), workers=1, db=filled.db)
    astroclust.calibrate(method=BrightCount(), randoms=300, workers=1, db=filled.db)
    table = astroclust.completeness(**SMALL, method=BrightCount(), db=filled.db)
    assert table[1]["completeness"] > 0.9 > 0.3 > table[2]["completeness"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"richness": [0]}, "richness must be"),
        ({"redshifts": [9]}, "redshift must be"),
        ({"injections": 3}, "injections or more"),
        ({"plot": "figure.doc"}, "extension"),
    ],
)
def test_bad_options_store_nothing(calibrated, options, cause):
    with pytest.raises(astroclust.UsageError, match=cause):
        astroclust.completeness(**options, db=calibrated.db)
    assert calibrated.value("SELECT count(*) FROM injections") == 0
