"""Review and the report on the view `clusters`, where each row has a run of its own."""

import re

import pytest
from astropy.table import Table

import astroclust
from review_tools import Peaks, judged, tables
from server_tools import Server

ANN = {"astroclust_reviewer": "ann"}


@pytest.fixture
def cli(cli, tmp_path_factory):
    """Run 1 sees "pair" and "blank". Run 2, which is later, sees "=1+1" and "new" alone."""
    judged(cli, tmp_path_factory)
    galaxies = tables()[0]
    east = galaxies[(galaxies["ra"] > 0.05) & (galaxies["ra"] < 1)]
    astroclust.import_galaxies(east, survey="east", db=cli.db)
    new = Table({"name": ["new"], "ra": [0.2], "dec": [-0.2], "m500_known_msun": [3.21e14]})
    astroclust.import_candidates(new, db=cli.db)
    astroclust.cluster(method=Peaks(shift=0.01), survey="east", workers=1, db=cli.db)
    return cli


def rows(cli):
    return {row["candidate"]: row for row in cli.rows("SELECT * FROM clusters")}


def test_the_report_has_one_sheet_for_each_candidate_from_its_own_survey(cli):
    assert [rows(cli)[name]["run_id"] for name in ("pair", "=1+1", "new")] == [1, 2, 2]
    astroclust.set_flux_band(0.5, 2, db=cli.db)
    astroclust.dynamics(workers=1, db=cli.db)
    astroclust.review("blank", verdict="accept", db=cli.db)
    written = astroclust.write_report(cli.folder / "r", workers=1, db=cli.db)
    assert (written.n_sheets, written.runs) == (5, (1, 2, 3))
    sheets = {
        re.search("<h1>(.*)</h1>", page := path.read_text("utf-8"))[1]: page
        for path in cli.folder.glob("r/sheets/*")
    }
    assert "made-up, run 1" in sheets["pair"] and "pair/0.2/0" in sheets["pair"]
    assert "east, run 2" in sheets["=1+1"] and "0.310" in sheets["=1+1"]
    assert "Phase space, in run 3" in sheets["=1+1"]
    assert "published M500, M☉</dt><dd>3.21e+14" in sheets["new"]
    assert "<dt>M500, M☉</dt>" in sheets["pair"] and "M500 combines those by" in sheets["pair"]
    assert "by review" in sheets["blank"]
    assert cli.json("report", "--run", 1)["runs"] == [1]


def test_each_decision_goes_to_the_run_of_its_row(cli):
    keys = {name: row["candidate_id"] for name, row in rows(cli).items()}
    astroclust.review("=1+1", verdict="reject", reviewer="bob", db=cli.db)
    assert astroclust.doubtful(db=cli.db)["candidate"].tolist() == ["pair"]
    with Server(cli) as server:
        index = server.request("GET", "/index.html", cookies=ANN).text
        assert index.count('<td class="text name">') == 5 and "rejected" not in index
        reply = server.decide(number=keys["pair"], peak=2, reviewer="ann").json()
        assert server.decide(number=keys["=1+1"], verdict="accept", reviewer="ann").ok
        index = server.request("GET", "/index.html?show=disputed", cookies=ANN).text
        assert re.findall('text name"><a href="/sheets/(\\d+)', index) == [str(keys["=1+1"])]
        assert (rows(cli)["pair"]["z_phot"], rows(cli)["=1+1"]["review"]) == (0.5, "disputed")
        assert server.request("POST", "/undo", json=reply["last"] | {"reviewer": "ann"}).ok
    assert rows(cli)["pair"]["z_phot"] == 0.2
    assert [row["seen_run"] for row in cli.rows("SELECT * FROM decisions")] == [2, 1, 2]
