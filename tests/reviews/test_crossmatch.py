import numpy as np
import pytest
from astropy.table import Table
from pytest import approx

import astroclust
from archive_tools import archives  # noqa: F401
from astroclust import AstroclustError, UsageError
from astroclust.api.crossmatch import crossmatch, remove_crossmatch
from astroclust.api.review import review, undo_review
from astroclust.engine.reviewed import matching
from astroclust.sky import geometry
from review_tools import judged, result, run


@pytest.fixture
def ran(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def known(*rows):
    return Table(rows=rows, names=["name", "ra", "dec", "z"])


def statuses(cli, run=1):
    return astroclust.results(run, db=cli.db)["match_status"].tolist()


def test_verdicts_follow_reviews_new_runs_and_catalogs(ran):
    assert statuses(ran) == [None] * 4
    ran.write("theirs.csv", "Name,RAJ2000,DEJ2000,redshift\nA 1,0.005,-0.1,0.51\n")
    done = ran("crossmatch", "theirs.csv")
    assert "0 known, 2 new, 1 in conflict" in done.stderr and "1 lie outside" in done.stderr
    assert statuses(ran) == ["conflict", "new", "new", None]
    assert ran.value("SELECT count(*) FROM candidates") == 4
    review("pair", peak=2, db=ran.db)
    row = result(ran, "pair")
    assert (row["match_status"], row["match_name"], row["match_z"]) == ("known", "A 1", 0.51)
    undo_review("pair", db=ran.db)
    run(ran.db, furthest_first=True)
    assert (statuses(ran)[0], statuses(ran, 2)[0]) == ("conflict", "known")

    crossmatch(known(("B", 359.999, -0.08, 0.2)), name="second", db=ran.db)
    row = result(ran, "pair")
    assert (row["match_status"], row["match_catalog"]) == ("known", "second")
    assert row["compared_with"] == "second, theirs"
    for name in ("second", "theirs"):
        remove_crossmatch(name, db=ran.db)
    assert statuses(ran) == [None] * 4


def test_a_fetched_catalog_is_stored_with_its_citation(ran, archives):  # noqa: F811
    places = {"_RAJ2000": [0.151, 200.0], "_DEJ2000": [0.1, -50.0]}
    archives.vizier["J/A+A/534/A109/mcxc"] = (places | {"MCXC": ["J1", "J2"], "z": [0.31, 0.1]}, {})
    row = ran.json("crossmatch", "--catalog", "mcxc")[1]
    assert (row["match_status"], row["match_catalog"]) == ("known", "mcxc")
    assert row["match_name"] == "MCXC J1"
    [stored] = astroclust.status(db=ran.db)["known_catalogs"]
    assert stored["n_clusters"] == 2 and "Piffaretti" in stored["citation"]

    # Extended X-ray sources are not known clusters.
    archives.vizier["IX/69/xmm4d13s"] = (places | {"4XMM": ["J1", "J2"], "ext": [9.0, 7.0]}, {})
    with pytest.raises(AstroclustError, match="no cluster with a redshift"):
        crossmatch(catalog="4xmm", db=ran.db)


def test_the_radius_is_physical(ran):
    # 2.2 arcmin is 440 kpc at z = 0.2, and 590 kpc at z = 0.3.
    table = known(("near", 359.999, -0.1 - 2.2 / 60, 0.2), ("beyond", 0.15, 0.1 + 2.2 / 60, 0.3))
    assert crossmatch(table, db=ran.db)["match_status"][:2].tolist() == ["known", "new"]
    wider = crossmatch(table, radius_kpc=700, db=ran.db)
    assert wider["match_name"][:2].tolist() == ["near", "beyond"]


def test_a_foreground_cluster_is_no_conflict_beyond_the_candidates_radius(ran):
    table = crossmatch(known(("nearby", 0.15, 0.2, 0.02)), db=ran.db)
    assert table["match_status"][1] == "new"


def test_a_catalog_without_redshifts_matches_by_position(ran):
    [row] = crossmatch(Table({"ra": [0.15], "dec": [0.1]}), db=ran.db)[1:2]
    assert (row["match_status"], row["match_name"]) == ("known", "J000.1500+00.1000")
    assert row["match_z"] is np.ma.masked


def test_a_stored_catalog_is_not_replaced_by_accident(ran):
    crossmatch(known(("A", 0.15, 0.1, 0.3)), db=ran.db)
    with pytest.raises(UsageError, match="--name"):
        crossmatch(known(("B", 0.15, 0.1, 0.3)), db=ran.db)
    with pytest.raises(AstroclustError, match="row 1"):
        crossmatch(known(("C", 0.15, 100.0, 0.3)), name="table", db=ran.db)
    assert result(ran, "=1+1")["match_name"] == "A"


@pytest.mark.parametrize("center", [(0, 0), (123, 89.9)])
def test_matching_agrees_with_comparing_every_pair(center):
    rng, cosmology = np.random.default_rng(1), astroclust.Cosmology()

    def scattered(n):
        ra, dec = geometry.from_plane(*rng.uniform(-25, 25, (2, n)), *center)
        return {"ra": ra, "dec": dec, "z": rng.uniform(0.05, 1.8, n), "name": np.arange(n)}

    ours, theirs = scattered(300), scattered(300)
    ours |= dict.fromkeys(("center_ra", "center_dec"), np.full(300, np.nan))
    ours["position_err_arcsec"] = theirs["position_err_arcsec"] = np.full(300, np.nan)
    catalog = matching.KnownCatalog(
        name="c", clusters=theirs, radius_kpc=500, adds_position_errors=True, max_dz=0.05
    )
    found = matching.crossmatch(ours, [catalog], cosmology)["match_status"]
    ra, dec, z = (ours[name][:, None] for name in ("ra", "dec", "z"))
    arcmin = geometry.separation_arcmin(ra, dec, theirs["ra"], theirs["dec"])
    near = arcmin * cosmology.kpc_per_arcmin(np.maximum(z, theirs["z"])) <= 500
    agree = near & (abs(z - theirs["z"]) <= 0.05 * (1 + theirs["z"]))
    expected = np.select([agree.any(1), near.any(1)], ["known", "conflict"], "new")
    assert found.tolist() == expected.tolist() and len(set(expected)) == 3


def test_published_catalogs_match_the_stripe_82_candidates(cli, data):
    for sample in ("known_54", "unconfirmed_40"):
        text = "detid,name,ra,dec\n" + (data / "stripe82" / f"{sample}.csv").read_text()
        astroclust.import_candidates(cli.folder / cli.write("list.csv", text), db=cli.db)
    folder = data / "cluster_catalogs"
    table = crossmatch(folder / "takey2016_masses.csv", db=cli.db)
    detid = [str(row["d"]) for row in cli.rows("SELECT extra ->> 'detid' AS d FROM candidates")]
    listed = np.isin(detid, [row["name"] for row in cli.rows("SELECT name FROM known_clusters")])
    assert listed.sum() == 50 and not listed[54:].any()
    assert table["match_name"][listed].tolist() == np.array(detid)[listed].tolist()
    assert table["match_offset_arcmin"][listed].tolist() == approx([0] * 50, abs=0.01)
    # Two more lie inside a listed cluster; the paper removed the first by eye for that reason.
    neighbours = table[~listed & (table["match_status"] != "new")]
    assert neighbours["candidate"].tolist() == ["3XMM J001738.1-005150", "3XMM J004356.9+000743"]
    for file, count in (("mcxc.fits", 1743), ("act_ed56.fits", 182), ("geach2011.tsv", 4098)):
        crossmatch(folder / file, name="last", db=cli.db)
        assert cli.value("SELECT count(z) FROM known_clusters WHERE catalog = 'last'") == count


def test_rough_positions_widen_the_default_radius(ran):
    # 3.5 arcmin is 700 kpc at this redshift.
    theirs = known(("rough", 359.999, -0.1 - 3.5 / 60, 0.2))
    assert crossmatch(theirs, name="sz", db=ran.db)["match_status"][0] == "new"
    theirs["position_err_arcsec"] = 90.0
    assert crossmatch(theirs, name="sz", db=ran.db)["match_status"][0] == "known"
    assert crossmatch(theirs, name="sz", radius_kpc=500, db=ran.db)["match_status"][0] == "new"


def test_the_candidates_error_widens_its_own_match_before_and_after_a_run(ran):
    # Both entries are 3.5 arcmin away: 700 kpc at z = 0.2, and 940 kpc at z = 0.3.
    theirs = known(("A", 359.999, -0.1 - 3.5 / 60, 0.2), ("B", 0.15, 0.1 + 3.5 / 60, 0.3))
    ran.write("rough.csv", "name,ra,dec,position_err_arcsec\npair,359.999,-0.1,60\n")
    ran("import", "candidates", "rough.csv")
    run(ran.db)
    assert crossmatch(theirs, db=ran.db)["match_status"][:2].tolist() == ["known", "new"]
    narrow = crossmatch(theirs, radius_kpc=500, db=ran.db)
    assert narrow["match_status"][:2].tolist() == ["new", "new"]
    crossmatch(theirs, db=ran.db)
    for number in (1, 2):
        astroclust.delete_run(number, db=ran.db)
    assert crossmatch(db=ran.db)["match_status"][:2].tolist() == ["known", "new"]


def test_one_rough_entry_does_not_widen_the_others(ran):
    theirs = known(("rough", 359.999, -0.1 - 3.5 / 60, 0.2), ("sharp", 0.15, 0.1 + 3.5 / 60, 0.3))
    theirs["position_err_arcsec"] = [90.0, 5.0]
    assert crossmatch(theirs, db=ran.db)["match_status"][:2].tolist() == ["known", "new"]


def test_the_offset_in_kpc_is_at_z_best(ran):
    review("=1+1", center=(0.15, 0.11), db=ran.db)
    crossmatch(known(("behind", 0.15, 0.12, 0.9)), name="table", db=ran.db)
    row = result(ran, "=1+1")
    assert row["match_offset_arcmin"] == approx(0.6)
    scale = astroclust.Cosmology().kpc_per_arcmin(row["z_best"])
    assert row["match_offset_kpc"] == approx(0.6 * scale)


def test_a_candidate_without_data_is_matched_at_its_known_redshift(ran):
    ran("import", "candidates", ran.write("z.csv", "name,ra,dec,z\nfar,180,40,0.74\n"))
    table = crossmatch(known(("in front", 180.0, 40.01, 0.05)), db=ran.db)
    assert table["match_status"][3] == "conflict"


def test_among_dense_entries_only_a_redshift_carries_a_wide_match(cli):
    # One entry every 8 arcmin. Each candidate is 3 arcmin, or 2 sigma, from the nearest.
    ra, dec = (axis.ravel() for axis in np.meshgrid(*[np.arange(9) * 8 / 60] * 2))
    dense = Table({"ra": ra + 10, "dec": dec, "z": np.full(len(ra), 0.5)})
    ours = Table({"ra": 10 + np.array([27, 35, 43]) / 60, "dec": [32 / 60] * 3})
    ours["z"], ours["position_err_arcsec"] = [0.5, np.nan, 0.8], 90.0
    astroclust.import_candidates(ours, db=cli.db)
    assert crossmatch(dense, db=cli.db)["match_status"].tolist() == ["known", "new", "new"]
    sparse = crossmatch(dense[39:42], name="table", db=cli.db)
    assert sparse["match_status"].tolist() == ["known", "known", "conflict"]


def test_plancks_clusters_are_found_in_mcxc_and_not_by_chance(cli, data):
    folder = data / "cluster_catalogs"
    psz2 = Table.read(folder / "psz2.fits", unit_parse_strict="silent")
    named = ~psz2["MCXC"].mask
    astroclust.import_candidates(folder / "psz2.fits", db=cli.db)
    status = crossmatch(folder / "mcxc.fits", db=cli.db)["match_status"]
    assert named.sum() == 551 and np.mean(status[named] == "new") <= 0.03

    psz2["RADeg"] = (psz2["RADeg"].data + 5) % 360
    astroclust.import_candidates(psz2, db=cli.folder / "shifted.db")
    status = crossmatch(folder / "mcxc.fits", db=cli.folder / "shifted.db")["match_status"]
    assert np.mean(status == "known") < 0.005
