import json

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError, UsageError
from astroclust.api.compare import compare
from astroclust.simulation.nearby import simulate_nearby_cluster
from astroclust.sky.cosmology import C_KM_S
from astroclust.sky.geometry import separation_arcmin

START = {"center": (150.0, 2.0), "cz_km_s": 9000.0}
M87, W_CLOUD = (187.71, 12.39), (184.85, 5.83)


@pytest.fixture(scope="module")
def cluster():
    return simulate_nearby_cluster(n200=80, seed=3)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "astroclust.db"


def test_the_command_shows_and_stores_a_cluster(cli, cluster):
    cluster.write(cli.folder / "near.csv")
    shown = cli("virgo", "--file", "near.csv", "--center", 150, 2, "--cz", 9000).stdout
    assert "Dressler-Shectman" in shown
    assert "size_kpc" in shown
    [row] = cli.rows("SELECT * FROM results")
    errors = ("cz_err", "sigma_v_err", "center_err_arcmin", "r200_kpc_err", "m200_msun_err")
    assert all(row[name] > 0 for name in errors)
    main = json.loads(row["details"])["subclusters"][0]
    assert main["n"] == cli.value("SELECT count(*) FROM memberships WHERE subcluster = 1") > 80

    [scores] = cli.json("compare", "near.csv", "--label", "is_member")
    chosen = [int(r["galaxy"]) for r in cli.rows("SELECT galaxy FROM memberships WHERE is_member")]
    both = cluster["is_member"][chosen].sum()
    assert scores["precision"] == pytest.approx(both / len(chosen))
    assert scores["recall"] == pytest.approx(both / cluster["is_member"].sum())
    assert scores["f1"] > 0.8

    empty = cli("virgo", "--center", 150, 2, "--cz", 30_000)
    assert "No cluster was found" in empty.stderr
    assert cli.rows("SELECT n_members, sigma_v FROM results WHERE run_id = 2") == [
        {"n_members": 0, "sigma_v": None}
    ]


def test_redshifts_serve_as_velocities_and_zero_is_none(cluster, db):
    by_cz = astroclust.virgo(cluster["id", "ra", "dec", "cz"], **START, db=db)
    mixed = cluster["id", "ra", "dec", "cz"]
    mixed["z_spec"] = mixed["cz"] / C_KM_S
    mixed["cz"][::2] = 0
    by_both = astroclust.virgo(mixed, **START, db=db)
    assert by_both["sigma_v"][0] == pytest.approx(by_cz["sigma_v"][0], rel=0.01)
    assert compare(against=1, db=db)["f1"][0] > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"center": (150, 2)}, "both --center"),
        ({"center": (150, 2), "cz_km_s": 0.03}, "--distance"),
        ({"center": (150, 95), "cz_km_s": 9000}, "degrees"),
        ({"candidate": "a", **START}, "not both"),
        ({"run": 1}, "needs --candidate"),
        ({"distance_mpc": -1}, "1 to 1000"),
    ],
)
def test_a_wrong_start_writes_nothing(cluster, db, options, message):
    with pytest.raises(UsageError, match=message):
        astroclust.virgo(cluster, **options, db=db)
    assert not db.exists()


def test_too_few_galaxies(cluster, db):
    with pytest.raises(AstroclustError, match="Only 2 galaxies"):
        astroclust.virgo(cluster[:2], **START, db=db)


def test_a_candidate_is_fitted_on_galaxies_own_redshifts_and_on_spectra(cluster, db):
    astroclust.virgo(cluster, **START, db=db)
    table = simulate_nearby_cluster(n200=60, cz_km_s=60_000, seed=4)
    table["z_spec"], table["mag_r"] = table["cz"] / C_KM_S, 19.0
    galaxies = table["id", "ra", "dec", "mag_r", "z_spec"][::2]
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_spectra(table["ra", "dec", "z_spec"][10:], db=db)
    listed = Table({"name": ["X"], "ra": [150.0], "dec": [2.0], "z_known": [0.22]})
    astroclust.import_candidates(listed, db=db)
    [row] = astroclust.virgo(candidate="X", db=db)
    assert row["candidate"] == "X"
    assert row["z_spec"] == pytest.approx(60_000 / C_KM_S, abs=0.001)
    assert row["sigma_v"] == pytest.approx(table.meta["sigma_v"], rel=0.2)
    stored = astroclust.memberships(db=db)
    assert 0.4 < np.mean([name.startswith("J") for name in stored["galaxy"]]) < 0.6
    assert len(set(stored["cz"].round(3))) == len(stored)
    with pytest.raises(UsageError, match="no candidate 'Y'"):
        astroclust.virgo(candidate="Y", db=db)


def test_labels_by_id_by_position_and_as_a_list(cluster, db):
    astroclust.virgo(cluster, method="shifting-gapper", **START, db=db)
    labels = cluster["id", "ra", "dec"]
    labels["flag"] = np.where(cluster["is_member"], "M", "P")
    renumbered = labels.copy()
    renumbered["id"] = renumbered["id"][::-1].copy()
    renumbered["dec"] += 1 / 3600
    options = {"label": "flag", "member": "M", "db": db}
    scores = [
        compare(labels["id", "flag"], **options)[0],
        compare(renumbered, **options)[0],
        compare(labels["ra", "dec"][cluster["is_member"]], db=db)[0],
    ]
    assert [row["matched_by"] for row in scores] == ["id", "position", "position"]
    assert len({row["f1"] for row in scores}) == 1
    [partial] = compare(labels[cluster["is_member"]], labelled_only=True, **options)
    assert partial["precision"] == 1 > scores[0]["precision"]

    with pytest.raises(UsageError, match=r"holds m, p.*--member"):
        compare(labels, label="flag", db=db)
    with pytest.raises(UsageError, match="no labels 'other'"):
        compare(labels, label="other", db=db)
    with pytest.raises(AstroclustError, match=r"No galaxy .* matches"):
        compare(Table({"id": ["elsewhere"]}), db=db)


def test_virgo_and_coma(data, db):
    [virgo] = astroclust.virgo(data / "virgo" / "huchra2007.csv", db=db)
    [scores] = compare(data / "virgo" / "truth.csv", label="evcc", member="M", db=db)
    assert scores["f1"] >= 0.93
    assert separation_arcmin(virgo["center_ra"], virgo["center_dec"], *M87) < 90
    assert astroclust.sql("SELECT * FROM memberships WHERE is_member AND cz < 0", db=db)
    found = json.loads(virgo["details"])["subclusters"]
    for place, cz in ((M87, 1280), (W_CLOUD, 2240)):
        near = [c for c in found if separation_arcmin(c["ra"], c["dec"], *place) < 75]
        assert any(abs(c["cz"] - cz) < 250 for c in near)
    assert max(c["cz"] for c in found) < 3000
    aside = {"center": (M87[0], M87[1] - 0.5), "cz_km_s": 600}
    assert astroclust.virgo(**aside, db=db)["n_members"][0] == virgo["n_members"]

    [coma] = astroclust.virgo(center=(194.95, 27.98), cz_km_s=6900, db=db)
    assert abs(coma["cz"] - 6930) < 150
    assert 850 < coma["sigma_v"] < 1100
    [from_flank] = astroclust.virgo(center=(194.95, 28.48), cz_km_s=7400, db=db)
    assert from_flank["sigma_v"] == pytest.approx(coma["sigma_v"], rel=0.02)


def test_the_cones_candidates_agree_with_the_published_members(data, db):
    cones = data / "sdss_cones"
    astroclust.import_galaxies(cones / "galaxies.csv", survey="sdss", db=db)
    astroclust.import_candidates(cones / "candidates.csv", db=db)
    astroclust.import_spectra(cones / "spectra.csv", db=db)
    names = astroclust.cluster(method="kmeans", db=db)["candidate"]
    agreeing = 0
    for name in names:
        astroclust.virgo(candidate=name, db=db)
        [scores] = compare(cones / "spectra.csv", label="published_member", db=db)
        agreeing += scores["agreement"] * len(astroclust.memberships(db=db))
    assert agreeing >= 0.9 * len(Table.read(cones / "spectra.csv"))
