"""Listing imports and taking them back."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from archive_servers import load_surveys
from archive_tools import archives  # noqa: F401
from astroclust import AstroclustError

FIRST = "id,ra,dec,mag_r\n1,100,1,20\n2,100.1,1,21\n"
SECOND = "id,ra,dec,mag_r,mag_y\n2,100.1,1,15,14\n3,140,1,22,21\n"


def galaxies(cli, text):
    return astroclust.import_galaxies(
        cli.folder / cli.write("g.csv", text), survey="des", db=cli.db
    )


def state(cli):
    return [
        cli.rows("SELECT id, ra, mag_r, z_phot, import_id FROM galaxies"),
        cli.rows("SELECT name, columns, n_galaxies FROM surveys"),
        cli.rows("SELECT * FROM survey_cells"),
        cli.rows("SELECT * FROM candidates"),
    ]


def test_removal_restores_what_was_replaced(cli):
    galaxies(cli, FIRST)
    astroclust.import_candidates(
        Table(rows=[("A", 100.0, 1.0, 0.2)], names=["name", "ra", "dec", "z"]), db=cli.db
    )
    before = state(cli)
    galaxies(cli, SECOND)
    astroclust.import_photoz(Table({"id": [1, 3], "z_phot": [0.3, 0.4]}), db=cli.db)
    cli("import", "candidates", cli.write("c.csv", "name,ra,dec,z\nA,100,1,0.5\nB,120,1,0.1\n"))
    assert [row["id"] for row in cli.json("imports")] == [1, 2, 3, 4, 5]
    assert "First remove import 4, then 3" in cli("imports", "--remove", 1, "-y", status=1).stderr
    cli("imports", "--remove", 5, typed="n\n", status=1)
    for number in (4, 5, 3):
        astroclust.remove_import(number, db=cli.db)
    assert state(cli) == before
    assert galaxies(cli, SECOND).rows_updated == 1
    assert astroclust.imports(db=cli.db)["id"].tolist() == [1, 2, 6]


def test_values_that_were_not_kept_stop_the_removal(cli):
    galaxies(cli, FIRST)
    galaxies(cli, SECOND)
    cli.rows("DELETE FROM replaced_galaxies")  # As in a catalog of an earlier version.
    with pytest.raises(AstroclustError, match="--remove-survey des"):
        astroclust.remove_import(2, db=cli.db)
    astroclust.remove_survey("des", db=cli.db)
    assert state(cli) == [[], [], [], []]


def test_runs_outlive_all_their_inputs_and_say_so(filled, sky):
    db = filled.db
    before = astroclust.cluster(workers=1, db=db)
    assert "stale: 1" in filled("imports", "--remove-survey", "s82", "--yes").stderr
    for number in (2, 3):
        astroclust.remove_import(number, db=db)
    assert astroclust.status(db=db)["surveys"] == []
    table = astroclust.export(filled.folder / "out.csv", db=db)
    assert table["richness"].tolist() == before["richness"].tolist()
    assert "before the removal of" in " ".join(table.meta["notes"])
    filled("report", "--out", "report")
    assert "before the removal of" in (filled.folder / "report" / "index.html").read_text("utf-8")
    astroclust.import_galaxies(sky.galaxies[:20], survey="s82", db=db)
    assert astroclust.status(db=db)["galaxies"] == 20


def test_a_fetch_merges_duplicates_and_can_be_removed_and_repeated(cli, archives, sky):  # noqa: F811
    once = {name: np.ma.filled(sky.galaxies[name].data) for name in sky.galaxies.colnames}
    twice = {name: np.tile(values, 2) for name, values in once.items()}
    spectra = {name: np.ma.filled(sky.spectra[name].data) for name in sky.spectra.colnames}
    astroclust.import_candidates(sky.candidates[:1], db=cli.db)
    counts = []
    load_surveys(archives, twice, spectra, ["sdss"])
    for _ in range(2):
        cli("fetch", "--survey", "sdss", "--randoms", 0, "--radius", 4)
        counts.append(cli.value("SELECT count(*) FROM galaxies"))
        assert cli.value("SELECT count(DISTINCT healpix) FROM galaxies") == counts[-1]
        for number in astroclust.imports(db=cli.db)["id"][:0:-1].tolist():
            astroclust.remove_import(number, db=cli.db)
        assert cli.value("SELECT count(*) FROM galaxies") == 0
    assert counts[0] == counts[1] > 50
