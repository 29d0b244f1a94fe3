import numpy as np
import pytest
from astropy.table import Table
from pytest import approx

import astroclust
from astroclust import UsageError
from astroclust.api.physics import set_flux_band
from astroclust.api.review import decisions, doubtful, review, undo_review
from astroclust.api.runs import delete_run, diff_runs
from astroclust.catalog import runs
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.sky import geometry
from review_tools import judged, result, run


@pytest.fixture
def cli(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def members(cli, candidate, run=1):
    query = "SELECT galaxy FROM memberships WHERE candidate = ? AND run_id = ?"
    return {row["galaxy"].rpartition("/")[0] for row in cli.rows(query, candidate, run)}


def test_a_verdict_is_kept_apart_and_can_be_undone(cli):
    computed, before = cli.rows("SELECT * FROM detections"), cli.rows("SELECT * FROM results")
    cli("review", "=1+1", "--reject", "--note", "a star's <b>halo</b>", "--by", "Ü")
    review("blank", verdict="accept", db=cli.db)
    astroclust.confirm(db=cli.db)
    row = result(cli, "=1+1")
    assert (row["status"], row["computed_status"]) == ("rejected", "confirmed")
    assert (row["review_note"], row["reviewed_by"]) == ("a star's <b>halo</b>", "Ü")
    assert row["reviewed_at"] >= cli.value("SELECT created_at FROM runs")
    assert result(cli, "blank")["status"] == "confirmed"
    assert cli.rows("SELECT * FROM detections") == computed

    review("blank", verdict="reject", db=cli.db)
    assert undo_review("blank", db=cli.db)["status"][0] == "confirmed"
    undo_review("blank", db=cli.db)
    cli("review", "=1+1", "--undo", "--by", "second")
    assert cli.rows("SELECT * FROM results") == before
    assert [row["undone_by"] for row in cli.json("review", "=1+1", "--log")] == ["second"]


def test_another_peak_brings_all_its_own_values(cli):
    first = result(cli, "pair")
    review("pair", peak=2, db=cli.db)
    chosen = result(cli, "pair")
    assert (first["z_phot"], chosen["z_phot"], chosen["peak"]) == (0.2, 0.5, 2)
    assert members(cli, "pair") == {"pair/0.5"}
    assert chosen["z_best"] == chosen["z_spec"] == approx(0.503, abs=1e-4)
    assert chosen["sigma_v"] > 1.5 * first["sigma_v"]
    assert chosen["p_false"] == cli.value("SELECT p_false FROM peaks WHERE peak = 2")

    # The same values as a run gives that ranks this peak first.
    undo_review("pair", db=cli.db)
    run(cli.db, furthest_first=True)
    direct = result(cli, "pair", 2)
    for name in (
        *("z_phot_err", "z_spec", "z_spec_err", "n_spec", "sigma_v", "sigma_v_err", "richness"),
        *("n_members", "score", "center_ra", "center_dec", "center_offset_kpc", "z_best_err"),
    ):
        assert chosen[name] == approx(direct[name]), name
    assert [chosen[k] for k in ("z_spec_weighted", "f_cont", "density_500kpc")] == [None] * 3


def test_a_chosen_peak_is_judged_by_its_own_p_false(cli):
    cli.rows("UPDATE peaks SET p_false = 0.4 WHERE peak = 2")
    assert review("pair", peak=2, db=cli.db)["status"][0] == "unconfirmed"
    assert astroclust.confirm(max_p_false=0.5, db=cli.db)["status"][0] == "confirmed"


def test_a_peak_survives_new_runs_by_its_redshift(cli):
    review("pair", peak=2, verdict="accept", db=cli.db)
    run(cli.db, furthest_first=True)
    run(cli.db, shift=0.01)
    run(cli.db, most_peaks=1)
    delete_run(1, db=cli.db)
    reordered, shifted, lacking = (result(cli, "pair", number) for number in (2, 3, 4))
    assert (reordered["peak"], reordered["z_phot"], reordered["status"]) == (1, 0.5, "confirmed")
    assert (shifted["peak"], shifted["z_phot"]) == (2, 0.51)
    assert members(cli, "pair", 2) == members(cli, "pair", 3) == {"pair/0.5"}
    assert (lacking["z_best"], lacking["z_best_origin"]) == (0.5, "review")
    assert "z = 0.200" in doubtful(4, db=cli.db)["doubts"][0]


def test_a_peak_is_found_in_a_run_that_is_written_in_parts(cli, monkeypatch):
    add_rows = runs.add_rows

    def in_parts(db, run_id, tables):
        for name in sorted(tables):
            add_rows(db, run_id, {name: tables[name]})

    monkeypatch.setattr(runs, "add_rows", in_parts)
    review("pair", peak=2, db=cli.db)
    row = run(cli.db)[0]
    assert (row["review"], row["n_members"], row["n_spec"]) == ("peak 2", 20, 6)


def test_exports_show_the_decision_and_what_follows(cli):
    set_flux_band(0.5, 2, db=cli.db)
    [decided] = review("pair", peak=2, verdict="accept", note="=redder", db=cli.db)
    astroclust.export(cli.folder / "out.ecsv", db=cli.db)
    row = Table.read(cli.folder / "out.ecsv")[0]
    for column in ("review", "review_note", "z_best", "m500_lx_msun", "m200_sigma_msun"):
        assert row[column] == decided[column]


def test_a_verdict_is_questioned_when_a_new_run_finds_another_redshift(cli):
    review("pair", verdict="accept", db=cli.db)
    assert len(doubtful(db=cli.db)) == 0
    run(cli.db, furthest_first=True)
    [row] = doubtful(db=cli.db)
    assert row["doubts"] == "accepted at z = 0.203, but this run finds 0.503"
    review("pair", verdict="accept", db=cli.db)
    assert len(doubtful(db=cli.db)) == 0


def test_offsets_follow_a_moved_centre_and_a_set_redshift(cli):
    ra, dec = geometry.from_plane(2.0, 0.0, 359.999, -0.1)
    cli("review", "pair", "--center", ra, dec)
    kpc = astroclust.Cosmology().kpc_per_arcmin
    row = result(cli, "pair")
    assert (z := row["z_best"]) == approx(0.203, abs=1e-4)
    assert (row["center_offset_arcmin"], row["center_offset_kpc"]) == approx((2, 2 * kpc(z)))
    review("pair", z=0.22, db=cli.db)
    row = result(cli, "pair")
    assert (row["z_best"], row["z_best_err"], row["z_best_origin"]) == (0.22, None, "review")
    assert (row["z_phot"], row["center_offset_kpc"]) == approx((0.2, 2 * kpc(0.22)))
    review("pair", peak=2, db=cli.db)
    assert result(cli, "pair")["review"] == "peak 2"
    [row] = review("pair", center="pair/0.2/3", db=cli.db)
    assert row["center_ra"] == cli.value("SELECT ra FROM galaxies WHERE id = 'pair/0.2/3'")


def test_in_a_search_decisions_go_by_position_and_redshift(cli):
    run(cli.db, furthest_first=True)
    cli.rows("UPDATE runs SET command = 'search'")
    cli.rows("UPDATE detections SET candidate = 'J' || number, dec = dec + 0.005 WHERE run_id = 2")
    for name in ("pair", "=1+1"):
        review(name, verdict="reject", run=1, db=cli.db)
    assert [result(cli, name, 2)["status"] for name in ("J0", "J1")] == ["unjudged", "rejected"]
    changes = diff_runs(1, 2, db=cli.db)
    assert changes["changes"][[0, 1, -1]].tolist() == ["only in run 1", "", "only in run 2"]
    undo_review("J1", db=cli.db)
    assert result(cli, "=1+1")["status"] == "confirmed"


def test_stepping_stores_each_decision_as_it_is_typed(cli):
    rows = [("blank", 359.85, 0.15, 0.4)]
    astroclust.import_candidates(Table(rows=rows, names=["name", "ra", "dec", "z"]), db=cli.db)
    assert doubtful(db=cli.db)["candidate"].tolist() == ["pair", "blank"]
    done = cli("review", typed="what\np 7\nz 0.9\nu\np 2 # Redder\na\nb\nn See #2\n")
    assert "has no peak 7" in done.stderr and "Still doubtful: 1." in done.stderr
    row = result(cli, "pair")
    assert (row["review"], row["review_note"]) == ("accepted, peak 2", "Redder; See #2")
    assert result(cli, "blank")["review"] is None


@pytest.mark.parametrize(
    ("candidate", "decision", "message"),
    [
        ("Pair", {"verdict": "accept"}, "Did you mean 'pair'"),
        ("pair", {}, "needs a verdict"),
        ("pair", {"peak": 3}, "2 at z = 0.500"),
        ("far", {"peak": 1}, "it has none"),
        ("pair", {"center": (-0.1, 359.999)}, "in degrees"),
        ("pair", {"center": (23.99, -0.1)}, "arcmin from pair"),
        ("pair", {"center": "nobody", "verdict": "accept"}, "not listed"),
        ("pair", {"z": np.nan}, "above 0"),
        ("pair", {"z": 15000}, "at most"),
        ("pair", {"z_err": 0.1}, "goes with a redshift"),
    ],
)
def test_a_wrong_decision_stores_nothing(cli, candidate, decision, message):
    with pytest.raises(UsageError, match=message):
        review(candidate, **decision, db=cli.db)
    assert len(decisions(db=cli.db)) == 0


def test_each_doubt_is_named_and_the_gravest_ranks_first(cli):
    cases = [
        ("z_spec 0.303 against", {"z_phot": 0.35, "z_phot_err": 0.01}),
        ("z_known 0.350", {"z_known": 0.35}),
        ("shares members with {0}", {"shares_members_with": "{0}"}),
        ("second redshift", {"ambiguous": 1}),
        ("too high", {"sigma_v": 4600}),
        ("near the cut", {"p_false": 0.07, "status": "unconfirmed"}),
        ("depth limit", {"z_max": 0.25}),
        ("40% masked", {"masked_fraction": 0.4}),
        ("900 kpc", {"center_offset_kpc": 900}),
        ("", {}),
        ("", {"ambiguous": 1, "p_false": 0.6, "status": "unconfirmed"}),
        ("", {"ambiguous": 1, "status": "rejected"}),
    ]
    table = astroclust.results(db=cli.db)[[1] * len(cases)]
    for name in ("shares_members_with", "status"):
        table[name] = table[name].astype("U20")
    for row, (_, values) in zip(table, cases, strict=True):
        for name, value in values.items():
            row[name] = value
    for found, (expected, _) in zip(doubts(table), cases, strict=True):
        assert expected in found and bool(found) == bool(expected)
    assert most_doubtful_first(table[::-1])[:9].tolist() == list(range(11, 2, -1))


def test_runs_are_compared_as_computed(cli):
    review("pair", peak=1, db=cli.db)
    astroclust.import_candidates(Table({"name": ["late"], "ra": [0.2], "dec": [0.2]}), db=cli.db)
    run(cli.db, furthest_first=True)
    rows = {row["candidate"]: row for row in cli.json("runs", "diff", 1, 2)}
    assert {name: row["changes"] for name, row in rows.items()} == {
        "pair": "z_phot, z_spec, richness, sigma_v, centre, members",
        "late": "only in run 2",
    }
    assert [row["member_overlap"] for row in rows.values()] == [0, None]
    assert (rows["pair"]["z_phot_a"], rows["pair"]["z_phot_b"]) == (0.2, 0.5)
    settings = diff_runs(1, 2, db=cli.db).meta["settings"]
    assert settings["parameters.furthest_first"] == [False, True] and "seed" not in settings
    assert not any(diff_runs(1, 1, db=cli.db)["changes"])
    cli.rows("UPDATE detections SET status = 'unconfirmed' WHERE run_id = 2 AND number = 1")
    assert diff_runs(1, 2, db=cli.db)["changes"][1] == "status"


def test_deleting_a_run_asks_first_and_leaves_nothing_of_it(cli):
    review("pair", verdict="reject", db=cli.db)
    cli("runs", "delete", 1, typed="", status=1)
    assert cli.value("SELECT count(*) FROM runs") == 1
    cli("runs", "delete", 1, typed="y\n")
    query = "SELECT m.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c WHERE c.name = ?"
    for table in cli.rows(f"{query} AND m.type = 'table'", "run_id"):
        assert cli.value(f"SELECT count(*) FROM {table['name']}") == 0
    with pytest.raises(astroclust.AstroclustError, match="no run"):
        delete_run(1, db=cli.db)
    again = run(cli.db)
    assert (again.meta["run"], again["status"][0]) == (2, "rejected")


def test_a_known_cluster_at_another_redshift_is_doubted_however_weak(cli, tmp_path_factory):
    table = astroclust.results(db=judged(cli, tmp_path_factory).db)[[1]]
    table["status"], table["p_false"], table["z_known"] = ["unconfirmed"], [0.6], [0.35]
    assert doubts(table)[0] == "z_known 0.350 against 0.303; known, but not confirmed"


def test_output_says_what_a_run_has_not_seen_and_which_values_are_limits(cli, tmp_path_factory):
    out = judged(cli, tmp_path_factory).folder / "table.tex"
    [note] = astroclust.export(out, db=cli.db).meta["notes"]
    assert "4 fluxes give no luminosity" in note
    assert "may be upper limits" in out.read_text()
    cli.write("night2.csv", "ra,dec,z_spec\n0.15,0.1,0.3\n")
    astroclust.import_spectra(cli.folder / "night2.csv", db=cli.db)
    assert "before the import of night2.csv" in astroclust.export(out, db=cli.db).meta["notes"][0]
    assert "before the import of night2.csv" in cli("report").stdout
