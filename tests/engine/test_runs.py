import json
import tempfile
from dataclasses import dataclass

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError, workers
from astroclust.sky import geometry


@dataclass(frozen=True)
class Near(astroclust.Method):
    scale_arcmin: float = 0.5
    field_radius_arcmin = 2.0

    def membership(self, field):
        assert not {"z_spec", "cz"} & set(field)
        return np.exp(-field.separation_arcmin / self.scale_arcmin)


def add_candidate(cli, name, ra, dec):
    astroclust.import_candidates(Table({"name": [name], "ra": [ra], "dec": [dec]}), db=cli.db)


def test_from_candidates_to_verdicts(filled, sky):
    add_candidate(filled, "far", 180.0, 40.0)
    filled("cluster", "--method", "spectral", "--set", "sigma=1.5", "--h0", "68")
    filled("calibrate", "--randoms", "500")
    rows = {row["candidate"]: row for row in filled.json("confirm")}
    assert len(rows) == len(sky.candidates) + 1
    assert [rows["far"][k] for k in ("status", "z_phot", "p_false")] == ["no_data", None, None]
    real = [(rows[c["name"]], c["z"]) for c in sky.clusters if c["is_candidate"]]
    assert np.mean([row["status"] == "confirmed" for row, _ in real]) > 0.7
    assert np.median([abs(row["z_phot"] - z) for row, z in real]) < 0.02
    assert np.median([abs(row["z_spec"] - z) for row, z in real if row["n_spec"]]) < 0.005
    for row in filled.rows("SELECT * FROM results WHERE status != 'no_data'"):
        assert (row["status"] == "confirmed") == (row["p_false"] <= 0.05)
        query = "SELECT count(*) FROM memberships WHERE candidate = ? AND is_member"
        assert filled.value(query, row["candidate"]) == row["n_members"]
    [run] = filled.json("runs")
    assert (run["parameters"]["sigma"], run["h0"], run["n_randoms"]) == (1.5, 68, 500)
    assert {source["kind"] for source in run["inputs"]} == {"galaxies", "candidates", "spectra"}

    randoms = astroclust.sql("SELECT ra, dec FROM randoms", db=filled.db)
    assert len(randoms) == 500
    near = geometry.nearest_within(
        *randoms.values(), sky.candidates["ra"], sky.candidates["dec"], 2
    )
    # On a survey, randoms fall beside candidates as often as any other position does.
    assert np.mean(near >= 0) == pytest.approx(0.1, abs=0.05)
    assert filled.value("SELECT area_deg2 FROM calibrations") == pytest.approx(0.6, abs=0.06)
    means = {
        row["sample"]: row["mean"]
        for row in filled.rows("SELECT sample, avg(mean_1arcmin) AS mean FROM densities GROUP BY 1")
    }
    assert means["random_clipped"] < means["random"] < means["known"]

    by_density = filled.json("confirm", "--rule", "density")
    judged = [row for row in by_density if row["flag_1arcmin"] is not None]
    assert {row["status"] for row in judged} == {"confirmed", "unconfirmed"}
    for row in judged:
        expected = bool(row["flag_1arcmin"] and (row["flag_500kpc"] or row["n_spec"]))
        assert (row["status"] == "confirmed") == expected
    assert "cannot show" in filled("confirm", "--max-p-false", "1e-5", status=1).stderr


def test_random_positions_are_confirmed_at_the_stated_rate(filled, sky):
    filled.rows("DELETE FROM candidates")
    astroclust.import_candidates(sky.random_positions(1500, seed=5), db=filled.db)
    astroclust.cluster(method=Near(), db=filled.db)
    table = astroclust.calibrate(method=Near(), randoms=3000, db=filled.db)
    assert 0.03 < np.mean(table["p_false"] <= 0.05) < 0.07


def test_rows_do_not_depend_on_workers_or_other_candidates(filled, monkeypatch):
    monkeypatch.setattr(workers, "_ALONE_SECONDS", 0)
    monkeypatch.setattr(workers, "_START_SECONDS", 0)
    astroclust.cluster(workers=1, db=filled.db)
    add_candidate(filled, "extra", 180.0, 0.0)
    astroclust.cluster(workers=2, db=filled.db)
    for view in ("results", "memberships"):
        query = f"SELECT * FROM {view} WHERE run_id = ? AND candidate != 'extra'"
        first, second = ([r | {"run_id": 0} for r in filled.rows(query, run)] for run in (1, 2))
        assert first == second != []


def test_a_candidate_with_a_neighbours_members_is_flagged(filled, sky):
    clusters = sky.clusters[sky.clusters["is_candidate"] & (sky.clusters["z"] < 0.45)]
    rich = clusters[np.argmax(clusters["richness"])]
    add_candidate(filled, "beside", rich["ra"], rich["dec"] + 0.9 / 60)
    table = astroclust.cluster(method="spectral", db=filled.db)
    flags = dict(zip(table["candidate"], table["shares_members_with"].tolist(), strict=True))
    assert (flags["beside"], flags[rich["name"]]) == (rich["name"], None)


def test_changed_galaxies_cannot_calibrate_an_old_run(filled):
    astroclust.cluster(method="spectral", db=filled.db)
    astroclust.import_galaxies(Table({"ra": [50.0], "dec": [0.0], "mag_i": [20.0]}), db=filled.db)
    with pytest.raises(AstroclustError, match="have changed since run 1"):
        astroclust.confirm(db=filled.db)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda field: 1 / 0, "ZeroDivisionError"),
        (lambda field: None, "one probability for each"),
        (lambda field: np.full(len(field), np.nan), "NaN"),
        (lambda field: field["mag_r"], r"outside \[0, 1\]"),
        (lambda field: field["mag_k"], "no mag_k"),
        (lambda field: field["mag_r"].sort(), "read-only"),
    ],
)
def test_a_faulty_method_is_named_and_writes_nothing(filled, answer, cause):
    class Faulty(astroclust.Method):
        def membership(self, field):
            return answer(field)

    with pytest.raises(AstroclustError, match=f"'Faulty'.*{cause}"):
        astroclust.cluster(method=Faulty(), db=filled.db)
    assert filled.value("SELECT count(*) FROM runs") == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (["--method", "nope"], "spectral"),
        (["--method", "spectral", "--set", "sigma=wide"], "must be a number"),
        (["--set", "nope=1"], "no parameter"),
        (["--survey", "nope"], "s82"),
    ],
)
def test_wrong_calls_exit_with_2(filled, call, cause):
    assert cause in filled("cluster", *call, status=2).stderr


def test_a_plugin_that_fails_to_load_breaks_only_itself(filled):
    record = filled.folder / "site" / "broken-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[astroclust.methods]\nbroken = no_such_module:X\n")
    filled.env["PYTHONPATH"] = str(record.parent)
    errors = {row["name"]: row["error"] for row in filled.json("methods")}
    assert "no_such_module" in errors.pop("broken")
    assert not any(errors.values())
    assert "failed to load" in filled("cluster", "--method", "broken", status=1).stderr
    filled("cluster", "--method", "kmeans")


def test_real_cones_give_redshifts_but_no_invented_probability(cli, data):
    for kind in ("spectra", "candidates"):
        cli("import", kind, data / "sdss_cones" / f"{kind}.csv")
    cli("import", "galaxies", data / "sdss_cones/galaxies.csv", "--survey", "sdss")
    truth = Table.read(data / "sdss_cones/truth.csv")["z_true"]
    for method in ("spectral", "kmeans"):
        found = Table(cli.json("cluster", "--method", method))
        assert np.all(np.abs(found["z_phot"] - truth) < 0.025 * (1 + truth))
        assert np.all(np.abs(found["z_spec"] - truth) < 0.003)
    assert "Too little sky" in cli("confirm", status=1).stderr
    assert cli.value("SELECT count(p_false) FROM results") == 0


@pytest.mark.parametrize("name", ["huchra2007.csv", "huchra2007_as_found.csv"])
def test_virgo_by_kmeans_has_the_papers_centre(cli, data, name):
    [row] = cli.json("virgo", "--file", data / "virgo" / name, "--method", "kmeans")
    assert (row["center_ra"], row["center_dec"]) == pytest.approx((185.79, 10.18), abs=0.005)
    assert cli.value("SELECT count(*) FROM memberships") == 17_466


def test_the_demo_leaves_nothing_behind_and_overwrites_nothing(cli):
    rows = json.loads(cli("demo", "--json").stdout)
    assert np.mean([(row["status"] == "confirmed") == bool(row["z_true"]) for row in rows]) > 0.8
    assert not list(cli.folder.iterdir())
    assert "exists" in cli("demo", "--db", cli.write("mine.db", ""), status=1).stderr


def test_a_fixed_redshift_gives_the_richness_there(filled, sky):
    free = astroclust.cluster(workers=1, db=filled.db)
    right = abs(free["z_phot"] - free["z_known"]).filled(1) < 0.02
    spoiled = int(np.argmax(np.where(right, free["richness"], 0)))
    z = free["z_known"][spoiled] + 0.25
    filled.rows("UPDATE candidates SET z_known = ? WHERE id = ?", z, spoiled + 1)
    filled("cluster", "--fix-redshift", "--workers", 1)
    fixed = astroclust.results(db=filled.db)
    known = fixed[fixed["z_known"].filled(0) > 0]
    assert known["z_best"].tolist() == known["z_richness"].tolist() == known["z_known"].tolist()
    ratio = fixed["richness"] / free["richness"]
    assert ratio[spoiled] < 0.4 and fixed["ambiguous"][spoiled] == 1
    assert np.median(ratio[right].value) == pytest.approx(1, abs=0.1)
    counted = "SELECT sum(is_member) FROM memberships WHERE run_id = 2"
    assert filled.value(counted) == fixed["n_members"].sum()


def test_a_candidate_with_no_redshift_to_fix_is_measured_as_usual(filled):
    runs = (astroclust.cluster(fix_redshift=fix, workers=1, db=filled.db) for fix in (False, True))
    free, fixed = (table[table["z_known"].mask] for table in runs)
    assert "spectroscopic" in free["z_best_origin"]
    for name in ("z_richness", "z_best", "z_best_origin", "n_members", "volume_limited"):
        assert fixed[name].tolist() == free[name].tolist(), name
    assert fixed["richness"].tolist() == pytest.approx(free["richness"].tolist(), rel=1e-5)


def test_a_notebook_method_goes_from_tables_to_verdicts(sky, tmp_path, monkeypatch):
    class Bright(astroclust.Method):
        def membership(self, field):
            return (field.separation_arcmin < 1) & (field["mag_i"] < 21.5)

    for name in ("TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    table = astroclust.measure(
        sky.galaxies, sky.candidates, survey="sdss", method=Bright(), max_p_false=0.1, workers=1
    )
    assert list(table["candidate"]) == list(sky.candidates["name"])
    assert list(table["status"] == "confirmed") == list(table["p_false"] <= 0.1)
    assert "confirmed" in table["status"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    with pytest.raises(astroclust.UsageError, match="no option 'db'"):
        astroclust.measure(sky.galaxies, sky.candidates, db="kept.db")
