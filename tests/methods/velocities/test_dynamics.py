import numpy as np
import pytest
from astropy.table import Table, vstack

import astroclust
from astroclust import AstroclustError, Method
from astroclust.sky import geometry
from astroclust.sky.cosmology import C_KM_S, Cosmology

Z = 0.2
ARCMIN_PER_MPC = 1000 / float(Cosmology().kpc_per_arcmin(Z))
#: Mpc east, spectra, dispersion. The twins' outskirts overlap.
CLUSTERS = {"rich": (0, 90, 800), "twin": (2.4, 35, 600), "poor": (25, 10, 450)}
CLUSTERS |= {"three": (50, 3, 200), "blind": (75, 25, 600)}
COMPARED = ("status", "z_spec", "sigma_v", "sigma_v_err", "n_members", "richness", "m200_msun")
COMPARED += ("center_ra", "estimator", "reason", "details")


def place(east_mpc, north_mpc=0.0):
    return geometry.from_plane(east_mpc * ARCMIN_PER_MPC, north_mpc * ARCMIN_PER_MPC, 150, 2)


def halo(east_mpc, n, sigma, rng):
    radius = sigma / 3000 * np.sqrt(100 ** rng.random(n) - 1)
    angle = rng.uniform(0, 2 * np.pi, n)
    z = Z + rng.normal(0, sigma, n) * (1 + Z) / C_KM_S
    sky = place(east_mpc + radius * np.cos(angle), radius * np.sin(angle))
    return Table([*sky, z], names=["ra", "dec", "z_spec"])


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(0)
    sky = place(rng.uniform(-10, 110, 4000), rng.uniform(-8, 8, 4000))
    field = Table([*sky, rng.uniform(0.02, 0.6, 4000)], names=["ra", "dec", "z_spec"])
    spectra = vstack([field, *(halo(*values, rng) for values in CLUSTERS.values())])
    east = {name: values[0] for name, values in CLUSTERS.items()}
    east |= {"repeat": -0.3, "field": 100, "off": 400}
    listed = Table([list(east), *place(np.array([*east.values()]))], names=["name", "ra", "dec"])
    listed["z_known"] = np.ma.masked_array(np.full(len(east), Z), listed["name"] == "blind")
    return spectra, listed


def catalog_of(inputs, db):
    astroclust.import_spectra(inputs[0], db=db)
    astroclust.import_candidates(inputs[1], db=db)
    return db


@pytest.fixture(scope="module")
def measured(inputs, tmp_path_factory):
    db = catalog_of(inputs, tmp_path_factory.mktemp("dynamics") / "astroclust.db")
    return db, by_name(astroclust.dynamics(workers=1, db=db))


def by_name(table):
    rows = zip(*(table[name].tolist() for name in table.colnames), strict=True)
    rows = [dict(zip(table.colnames, row, strict=True)) for row in rows]
    return {row["candidate"]: row for row in rows}


def test_each_candidate_gets_what_its_spectra_support(measured):
    rows = measured[1]
    for name in ("rich", "twin", "poor", "blind"):
        row = rows[name]
        assert abs(row["sigma_v"] - CLUSTERS[name][2]) < 2.5 * row["sigma_v_err"]
        assert abs(row["z_spec"] - Z) < 3 * row["z_spec_err"]
        assert row["m200_msun"] > 0
    assert {rows[name]["estimator"] for name in ("rich", "poor", "three")} == {"phase-space"}
    assert rows["three"]["z_spec"] == pytest.approx(Z, abs=0.002)
    assert rows["three"]["sigma_v"] is rows["three"]["m200_msun"] is None
    for name in ("field", "off", "repeat"):
        assert rows[name]["z_spec"] is rows[name]["sigma_v"] is rows[name]["estimator"] is None
        assert rows[name]["reason"]
    assert (rows["field"]["status"], rows["off"]["status"]) == ("unjudged", "no_data")
    assert rows["repeat"]["shares_members_with"] == "rich"


def test_no_galaxy_is_claimed_twice(measured):
    db, rows = measured
    totals = astroclust.sql(
        "SELECT sum(is_member) AS n, sum(probability) AS p, sum(probability > 0.05) AS claims "
        "FROM memberships WHERE run_id = 1 GROUP BY galaxy",
        db=db,
    )
    assert totals["n"].max() == 1
    assert totals["p"].max() <= 1 + 1e-9
    assert totals["claims"].max() == 2
    members = astroclust.memberships(1, candidate="rich", db=db)
    assert members["is_member"].sum() == rows["rich"]["n_members"]
    assert (members["probability_r200"] <= members["probability"]).all()
    assert 0.5 < members["probability_r200"].sum() / members["probability"].sum() < 0.9


@pytest.mark.parametrize("name", ["twin", "blind", "repeat", "off"])
def test_virgo_gives_the_same_row(measured, name):
    db, rows = measured
    alone = by_name(astroclust.virgo(candidate=name, db=db))[name]
    assert {k: alone[k] for k in COMPARED} == pytest.approx({k: rows[name][k] for k in COMPARED})


class Nearby(Method):
    """A plugin that knows only `membership`, and refuses some fields."""

    def membership(self, field):
        if field.ra > 153:
            raise AstroclustError("too far east")
        return (abs(field["cz"] - field.cz_km_s) < 2500) & (field.separation_arcmin < 5)


def test_any_plugin_serves_and_a_refusal_stops_nothing(inputs, tmp_path):
    astroclust.import_candidates(inputs[1], db=tmp_path / "a.db")
    rows = by_name(astroclust.dynamics(inputs[0], method=Nearby(), workers=1, db=tmp_path / "a.db"))
    assert rows["rich"]["estimator"] == "biweight"
    assert rows["rich"]["sigma_v"] == pytest.approx(800, rel=0.25)
    assert rows["rich"]["m200_msun"] > 0
    assert "too far east" in rows["blind"]["reason"]


def test_review_moves_the_next_start(inputs, tmp_path):
    listed = inputs[1][inputs[1]["name"] == "poor"]
    listed["z_known"] = 0.9
    db = catalog_of((inputs[0], listed), tmp_path / "a.db")
    assert astroclust.dynamics(db=db)["n_members"][0] == 0
    astroclust.review("poor", z=0.21, db=db)
    assert astroclust.dynamics(db=db)["z_spec"][0] == pytest.approx(Z, abs=0.003)


def test_spectra_that_end_inside_r200_are_allowed_for(inputs, tmp_path):
    spectra, listed = inputs
    core = geometry.separation_arcmin(spectra["ra"], spectra["dec"], 150, 2) < 0.5 * ARCMIN_PER_MPC
    [row] = astroclust.dynamics(db=catalog_of((spectra[core], listed[:1]), tmp_path / "a.db"))
    assert 0.2 < row["r200_coverage"] < 0.5
    assert abs(row["sigma_v"] - 800) < 2.5 * row["sigma_v_err"]


def test_an_imported_footprint_lowers_the_coverage(inputs, tmp_path):
    import astropy.units as u
    from mocpy import MOC

    db, (ra, dec) = tmp_path / "a.db", place(0.0, 0.8)
    hole = MOC.from_cone(ra * u.deg, dec * u.deg, radius=3 * u.arcmin, max_depth=14)
    hole.complement().save(tmp_path / "mask.fits")
    spectra = inputs[0][~hole.contains_lonlat(inputs[0]["ra"] * u.deg, inputs[0]["dec"] * u.deg)]
    astroclust.import_candidates(inputs[1][:1], db=db)
    [before] = astroclust.dynamics(spectra, survey="desi", db=db)
    astroclust.import_footprint(tmp_path / "mask.fits", survey="desi", db=db)
    [after] = astroclust.dynamics(db=db)
    assert before["r200_coverage"] == 1
    assert 0.75 < after["r200_coverage"] < 0.93
    assert abs(after["sigma_v"] - 800) < 2.5 * after["sigma_v_err"]


def test_the_command_and_what_follows_it(cli, inputs):
    inputs[0].write(cli.folder / "spectra.csv")
    inputs[1][2:].write(cli.folder / "list.csv")
    cli("import", "candidates", "list.csv")
    assert "phase-space" in cli("dynamics", "--file", "spectra.csv", "--workers", 1).stdout
    cli("export", "--out", "out.csv")
    assert len(Table.read(cli.folder / "out.csv", comment="#")) == len(inputs[1]) - 2
    truth = inputs[0][-sum(CLUSTERS[name][1] for name in CLUSTERS) :]
    truth.write(cli.folder / "members.csv")
    [scores] = cli.json("compare", "members.csv")
    assert scores["recall"] > 0.75
    assert scores["precision"] > 0.9
    assert "red sequence" not in cli("report", "--out", "report").stderr
    assert {"stack", "sigma_richness"} <= {path.stem for path in cli.folder.rglob("*.png")}
    assert {"stack", "sigma_richness"} <= astroclust.figures(db=cli.db).keys()


def test_the_cones_get_a_redshift_and_a_dispersion(data, tmp_path):
    cones, db = data / "sdss_cones", tmp_path / "a.db"
    astroclust.import_candidates(cones / "candidates.csv", db=db)
    found = astroclust.dynamics(cones / "spectra.csv", workers=1, db=db)
    z_true = Table.read(cones / "truth.csv")["z_true"]
    assert (np.abs(np.ma.filled(found["z_spec"], 0) - z_true) < 2 * found["z_spec_err"]).all()
    assert (np.ma.filled(found["sigma_v"], 0) > 0).all()


@pytest.mark.parametrize(("z_known", "is_doubted"), [(Z, False), (np.nan, True)])
def test_a_group_beside_a_bare_position_may_be_there_by_chance(
    inputs, tmp_path, z_known, is_doubted
):
    ra, dec = place(CLUSTERS["blind"][0] + 0.5)
    listed = Table({"name": ["beside"], "ra": [ra], "dec": [dec], "z_known": [z_known]})
    [row] = by_name(
        astroclust.dynamics(db=catalog_of((inputs[0], listed), tmp_path / "a.db"))
    ).values()
    assert row["m200_msun"] > 0
    assert ("by chance" in (row["reason"] or "")) == is_doubted


def test_nine_spectra_alone_are_a_distant_cluster(tmp_path):
    rng, db = np.random.default_rng(0), tmp_path / "a.db"
    listed = Table(
        {"name": list("abcdefghij"), "ra": 10.0 + 7 * np.arange(10), "dec": np.zeros(10)}
    )
    radius, angle = 2.4 * rng.random(90), rng.uniform(0, 2 * np.pi, 90)
    ra, dec = listed["ra"].repeat(9) + radius * np.cos(angle) / 60, radius * np.sin(angle) / 60
    astroclust.import_candidates(listed, db=db)
    spectra = Table({"ra": ra, "dec": dec, "z_spec": rng.uniform(1.317, 1.334, 90)})
    found = astroclust.dynamics(spectra, workers=1, db=db)
    assert np.ma.filled(found["z_spec"], 0).tolist() == pytest.approx([1.325] * 10, abs=0.008)
