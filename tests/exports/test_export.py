"""`export`: what it selects, and what goes with it."""

import hashlib
import json
import re

import numpy as np
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table
from test_export_formats import FORMATS, TABLES, read, values

import astroclust
from astroclust import column_table
from astroclust.api.crossmatch import crossmatch
from astroclust.api.physics import set_flux_band
from astroclust.api.review import review
from astroclust.exports.provenance import provenance

# A 20-digit id in a CSV makes astropy say that it keeps it as text.
pytestmark = pytest.mark.filterwarnings("ignore:OverflowError converting to IntType")
HOSTILE = ["<script>", "=1+1", "a_b%&", "../x", "+30 12", "007"]


@pytest.fixture(scope="module")
def _judged(sky, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    db, count = folder / "astroclust.db", np.arange(len(sky.candidates))
    candidates = sky.candidates[["ra", "dec"]]
    candidates["IAUNAME"] = HOSTILE + [f"X {number}" for number in count[len(HOSTILE) :]]
    candidates["DETID"] = 104037603010094 + count
    candidates["flux"] = 1.5e-13
    candidates["z_known"] = MaskedColumn(0.3 + count / 1000, mask=count % 2 == 0)
    candidates["Status"] = "theirs"
    candidates["huge"] = np.uint64(18446744073709551000) + count.astype(np.uint64)
    candidates.write(folder / "list.csv")
    galaxies = sky.galaxies.copy()
    galaxies["id"] = [str(18446744073709000001 + row) for row in range(len(galaxies))]
    astroclust.import_galaxies(galaxies, survey="s82", db=db)
    astroclust.import_candidates(folder / "list.csv", db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    astroclust.cluster(method="spectral", db=db)
    astroclust.calibrate(randoms=100, workers=1, db=db)
    astroclust.confirm(max_p_false=0.3, db=db)
    set_flux_band(0.5, 2.0, db=db)
    crossmatch(candidates[["ra", "dec"]][:2], name="old", citation="Old 1958", db=db)
    review("a_b%&", verdict="reject", note="private", reviewer="me", db=db)
    review("+30 12", verdict="accept", z=0.77777, reviewer="me", db=db)
    return folder


@pytest.fixture
def judged(cli, _judged):
    for name in ("astroclust.db", "list.csv"):
        (cli.folder / name).write_bytes((_judged / name).read_bytes())
    return cli


def export(cli, name, **options):
    astroclust.export(cli.folder / name, db=cli.db, **options)
    return cli.folder / name


def assert_same(back, table, form):
    for name in set(back.colnames) & set(table.colnames):
        expected = values(table[name])
        if form == "csv":
            expected = ["'=1+1" if value == "=1+1" else value for value in expected]
        if form == "mrt" and table[name].dtype.kind == "f":
            style = (
                table[name].meta.get("style")
                or (column_table.MEMBERSHIPS | column_table.RESULTS)[name].style
            )
            step = 0.5001 * 10 ** -int(style[1:-1])
            close = {"abs" if "f" in style else "rel": step}
            expected = [value and pytest.approx(value, **close) for value in expected]
        if (form, name) == ("csv", "galaxy") and back[name].dtype.kind == "i":
            expected = list(map(int, expected))
        assert values(back[name]) == expected, name


@pytest.mark.parametrize("form", TABLES)
def test_results_and_members_read_back(judged, form):
    results, back = astroclust.results(db=judged.db), read(export(judged, f"r.{form}"))
    assert_same(back, results, form)
    needed = {"candidate", "z_phot", "review", "match_status", "m500_lx_msun", "flux"}
    filled = {
        name for name in results.colnames if any(v is not None for v in values(results[name]))
    }
    assert set(back.colnames) >= (needed if form == "mrt" else filled | {"withheld", "sigma_v"})
    assert not {"cz", "r200_kpc", "luminosity"} & set(back.colnames)
    assert values(back["DETID"])[:2] == [104037603010094, 104037603010095]
    assert set(values(back["input_Status"])) == {"theirs"}
    assert values(back["huge"])[1] == "18446744073709551001"

    members = astroclust.memberships(db=judged.db)
    back = read(export(judged, f"m.{form}", members=True))
    assert_same(back, members, form)
    rejected = [status == "rejected" for status in values(back["status"])]
    assert any(rejected)
    assert rejected == list(members["candidate"] == "a_b%&")


@pytest.mark.parametrize("form", TABLES)
def test_uneven_extra_columns_come_along(judged, form):
    extras = [{"remark": "x" * 900, "mixed": 1, "pair": [1, 2]}, {"mixed": "n/a", "flag": True}]
    for number, extra in enumerate(extras, 1):
        judged.rows("UPDATE candidates SET extra = ? WHERE id = ?", json.dumps(extra), number)
    back = read(export(judged, f"r.{form}"))[:3]
    assert [values(back[name]) for name in ("remark", "mixed", "pair", "flag")] == [
        ["x" * 900, None, None],
        ["1", "n/a", None],
        ["[1, 2]", None, None],
        [None, 1, None],
    ]


def test_every_column_is_described(judged):
    for table, meanings in (
        (astroclust.results(db=judged.db), column_table.RESULTS),
        (astroclust.memberships(db=judged.db), column_table.MEMBERSHIPS),
        (astroclust.densities(db=judged.db), column_table.DENSITIES),
    ):
        assert all(name in meanings or table[name].description for name in table.colnames)


@pytest.mark.parametrize("form", FORMATS)
def test_decisions_and_citations_show_in_every_format(judged, form):
    path = export(judged, f"r.{form}")
    if form in TABLES:
        back = read(path)
        assert values(back["status"])[2] == "rejected"
        assert "redshift set" in values(back["review"])[4]
        assert values(back["z_best"])[4] == 0.77777
    elif form == "tex":
        assert "(1) rejected; (2) accepted, redshift set." in path.read_text()
        assert values(read(path)["Eye"])[:5] == [None, None, "(1)", None, "(2)"]
        assert read(path)[r"$z_\mathrm{best}$"][4] == 0.77777
    else:
        assert "{a_b%& (rejected)}" in path.read_text()
        assert "{+30 12 (by eye: accepted, redshift set)}" in path.read_text()
    holder = path.with_name("r.csv.json") if form == "csv" else path
    for word in (b"Mahmoud", b"Annis", b"Chiu", b"1958", b"list.csv", b"omega_m"):
        assert word in holder.read_bytes()
    assert form not in ("mrt", "tex", "reg") or b"private" not in path.read_bytes()


def test_provenance_can_be_read_by_programs(judged):
    facts = provenance(db=judged.db).as_meta()
    digest = hashlib.sha256((judged.folder / "list.csv").read_bytes()).hexdigest()
    assert digest in [given["sha256"] for given in facts["inputs"]]
    assert (facts["method"], facts["max_p_false"]) == ("spectral", 0.3)
    for meta in (
        read(export(judged, "r.ecsv")).meta,
        json.loads(export(judged, "r.csv").with_name("r.csv.json").read_text()),
    ):
        assert {name: meta[name] for name in facts} == facts
    assert fits.getheader(export(judged, "r.fits"), 1)["METHOD"] == "spectral"
    infos = votable.parse(export(judged, "r.vot"), verify="exception").resources[0].infos
    assert ("method", "spectral") in [(info.name, info.value) for info in infos]


def test_an_archive_is_cited_and_an_unused_relation_is_not(judged):
    judged.rows("UPDATE imports SET citation = 'Archive 2001' WHERE kind = 'galaxies'")
    text = export(judged, "r.ecsv", columns="candidate").read_text()
    assert "Archive 2001" in text
    assert "Piffaretti" not in text


def test_selecting_rows_and_columns(judged):
    judged("export", "--out", "a.ecsv", "--status", "confirmed,rejected", "--columns", "candidate")
    back = read(judged.folder / "a.ecsv")
    wanted = "SELECT candidate FROM results WHERE status IN ('confirmed', 'rejected')"
    assert sorted(back["candidate"]) == sorted(row["candidate"] for row in judged.rows(wanted))
    assert back.colnames == ["candidate", "z_best", "status", "review"]
    members = read(export(judged, "m.ecsv", members=True, status="rejected"))
    assert set(members["candidate"]) == {"a_b%&"}


def test_the_papers_tables(judged):
    results = astroclust.results(db=judged.db)
    known = ~results["z_known"].mask
    first = read(export(judged, "1.ecsv", layout="table1"))
    paper = "IAUNAME RA_Xray DEC_Xray DETID RA_BCG DEC_BCG n_zp z_p n_zs z_s"
    assert " ".join(first.colnames[:11]) == f"{paper} z_pub"
    assert values(first["z_p"]) == values(results["z_phot"][known])
    third = read(export(judged, "3.ecsv", layout="table3"))
    assert " ".join(third.colnames) == f"{paper} z_best status review"
    new = results[~known & (results["status"] == "confirmed")]
    assert list(third["IAUNAME"]) == list(new["candidate"])
    densities = astroclust.densities(db=judged.db)
    second = read(export(judged, "2.ecsv", layout="table2"))
    assert len(second)
    assert values(second["mean_500kpc"]) == values(
        densities["mean_500kpc"][densities["sample"] == "known"]
    )
    for layout in ("table1", "table2", "table3"):
        assert len(read(export(judged, "p.tex", layout=layout))) == len(
            read(export(judged, "p.mrt", layout=layout))
        )


def test_a_journal_gets_its_header(judged):
    judged("export", "--out", "t.mrt", "--title", "Groups", "--authors", "A., B.", "--caption", "C")
    lines = (judged.folder / "t.mrt").read_text().splitlines()
    assert lines[:3] == ["Title: Groups", "Authors: A., B.", "Table: C"]


def test_latex_scales_large_numbers_into_the_unit(judged):
    path = export(judged, "t.tex")
    power = int(re.search(r"\$10\^\{(\d+)\}\$", path.read_text())[1])
    expected = values(astroclust.results(db=judged.db)["m500_lx_msun"] / 10**power)
    assert values(read(path)["$M_{500}$"]) == pytest.approx(expected, abs=0.0051)


def test_regions_have_a_circle_of_500_kpc(judged):
    row = astroclust.results(db=judged.db)[0]
    circle = re.search(r"circle\((.*)'\)", export(judged, "t.reg").read_text())[1]
    radius = 500 / astroclust.Cosmology().kpc_per_arcmin(row["z_best"])
    expected = [row["center_ra"], row["center_dec"], radius]
    assert list(map(float, circle.split(","))) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", FORMATS)
def test_nothing_to_export_is_no_failure(judged, form):
    judged.rows("DELETE FROM members")
    judged.rows("DELETE FROM densities")
    choices = [{"members": True}, {"status": "unjudged"}]
    if form != "reg":
        choices += [{"layout": "table2"}, {"layout": "table3", "status": "unjudged"}]
    for options in choices:
        table = astroclust.export(judged.folder / f"t.{form}", db=judged.db, **options)
        assert (len(table), len(table.meta["notes"])) == (0, 1)
        assert form not in TABLES or read(judged.folder / f"t.{form}").colnames == table.colnames


def test_a_run_on_velocities(cli):
    rng = np.random.default_rng(1)
    ra, dec, cz = rng.normal([187.7, 12.4, 1100], [2, 2, 500], (200, 3)).T
    found = astroclust.virgo(Table({"ra": ra, "dec": dec, "cz": cz}), method="kmeans", db=cli.db)
    for form in FORMATS:
        one, members = export(cli, f"v.{form}"), export(cli, f"m.{form}", members=True)
        if form in TABLES:
            assert_same(read(one), found, form)
            assert (len(read(one)), len(read(members))) == (1, 200)
    assert (cli.folder / "m.reg").read_text().count("\ncircle(") == 200
    assert "Selim" in (cli.folder / "v.tex").read_text()


def test_the_catalog_and_inputs_are_not_replaced(judged):
    (judged.folder / "link.fits").symlink_to(judged.db)
    before = {path: path.read_bytes() for path in judged.folder.iterdir()}
    assert "catalog" in judged("export", "--out", "link.fits", "--overwrite", status=2).stderr
    assert "was imported" in judged("export", "--out", "list.csv", status=1).stderr
    assert {path: path.read_bytes() for path in judged.folder.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"status": "good"}, "confirmed"),
        ({"columns": "zphot"}, "z_phot"),
        ({"layout": "table9"}, "table1"),
        ({"layout": "table1", "members": True}, "no members"),
        ({"layout": "table1", "columns": "ra"}, "not both"),
    ],
)
def test_wrong_choices_are_explained(judged, options, message):
    with pytest.raises(astroclust.UsageError, match=message):
        export(judged, "t.csv", **options)
