"""The report's folder, limits and odd runs. Its pages are in test_report_browser.py."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import astroclust
from astroclust.api.report import write_report
from astroclust.catalog.database import open_catalog
from astroclust.report import figures, nearby_figures
from astroclust.report.contents import Contents
from astroclust.report.folder import replacing_report
from astroclust.report.pages import Pages


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def publish(out, text, *names):
    with replacing_report(out) as new:
        for name in ("index.html", *names):
            (new / name).write_text(text)


def test_a_new_report_replaces_the_old_and_keeps_the_users_files(tmp_path):
    publish(tmp_path, "old", "sheets/a.html", "sheets/b.html", "figures/sky.pdf")
    mine = {"notes.txt": b"1", "sheets/mine.html": b"2", "figures/sky.pdf": b"annotated"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    publish(tmp_path, "new", "sheets/a.html")
    files = {k: v for k, v in snapshot(tmp_path).items() if v and k != ".astroclust-report.json"}
    assert files == mine | {"index.html": b"new", "sheets/a.html": b"new"}


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("name", ["index.html", "figures/sky.pdf"])
def test_a_users_file_in_the_way_stops_the_report(tmp_path, name, earlier):
    if earlier:
        publish(tmp_path, "old", "figures/sky.pdf")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(astroclust.AstroclustError, match=f"{Path(name).name} is in the way"):
        publish(tmp_path, "new", "figures/sky.pdf")
    assert snapshot(tmp_path) == before


def test_a_failure_changes_nothing(tmp_path, monkeypatch):
    publish(tmp_path / "old", "old", "sheets/a.html")
    before = snapshot(tmp_path)
    for out in ("old", "not/there"):
        with pytest.raises(KeyboardInterrupt), replacing_report(tmp_path / out) as new:
            (new / "index.html").write_text("new")
            raise KeyboardInterrupt
    assert snapshot(tmp_path) == before

    def failing(source, target, replace=Path.replace):
        if target.name == "b.html":
            raise OSError(28, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(astroclust.AstroclustError, match="No space left"):
        publish(tmp_path / "old", "new", "sheets/a.html", "sheets/b.html")
    assert snapshot(tmp_path) == before


def test_the_summary_the_limit_and_wrong_calls(filled):
    results = astroclust.cluster(method="spectral", workers=1, db=filled.db)
    summary = filled("report").stdout
    assert f"Results: {len(results)}," in summary
    assert "is not calibrated yet: run `astroclust confirm --run 1`" in summary
    assert [path.name for path in filled.folder.iterdir()] == ["astroclust.db"]

    written = filled("report", "--out", "r", "--max-sheets", 2)
    assert written.stdout.strip() == str(Path("r/index.html"))
    assert f"of the {len(results)} results have a sheet" in written.stderr
    assert len(list(filled.folder.glob("r/sheets/*"))) == 2
    index = (filled.folder / "r/index.html").read_text("utf-8")
    assert f"Only 2 of the {len(results)} results are listed" in index
    assert "Purity against cut</b>. The run is not calibrated." in index

    for out, options, message in (
        ("r", {"candidates": ["nobody"]}, "no candidate 'nobody'"),
        ("r", {"max_sheets": -1}, "0 or more"),
        ("r", {"run": 9}, "no run 9"),
        ("astroclust.db", {}, "is a file"),
    ):
        with pytest.raises(astroclust.AstroclustError, match=message):
            write_report(filled.folder / out, db=filled.db, **options)


def test_workers_write_the_same_sheets(filled, monkeypatch):
    far = Table({"name": ["north", "south"], "ra": [10.0, 10.0], "dec": [40.0, -40.0]})
    astroclust.import_candidates(far, db=filled.db)
    astroclust.cluster(method="kmeans", workers=1, db=filled.db)
    monkeypatch.setattr("astroclust.report.writing._FEWEST_SHEETS_IN_JOB", 1)
    monkeypatch.setattr("astroclust.report.writing.run_drawings", lambda *_: [])
    monkeypatch.setattr("astroclust.report.pages.secrets.token_hex", lambda _: "same")
    for name in ("_ALONE_SECONDS", "_START_SECONDS"):
        monkeypatch.setattr(f"astroclust.workers.{name}", 0)
    write_report(filled.folder / "one", workers=1, db=filled.db)

    written_here, sheets = [], Pages.sheets

    def counted(pages, catalog, results, **values):
        written_here.extend(results)
        return sheets(pages, catalog, results, **values)

    monkeypatch.setattr(Pages, "sheets", counted)
    written = write_report(filled.folder / "two", workers=2, db=filled.db)
    assert len(written_here) < written.n_sheets
    assert snapshot(filled.folder / "two/sheets") == snapshot(filled.folder / "one/sheets")


def test_figures_draw_the_results_and_join_a_field_across_ra_zero(filled):
    results = astroclust.cluster(method="spectral", workers=1, db=filled.db)
    assert np.ptp(results["ra"]) > 359
    with open_catalog(filled.db) as catalog:
        drawings = {
            d.name: d for d in figures.drawings(catalog, Contents.read(catalog, 1, filled.db))
        }
    drawings["sky"].draw(sky := Figure())
    assert sky.axes[0].dataLim.width < 1
    assert sky.axes[0].xaxis_inverted()
    drawings["z_phot_z_known"].draw(agreement := Figure())
    drawn = {tuple(xy) for xy in agreement.axes[0].lines[1].get_xydata() if np.isfinite(xy).all()}
    pairs = zip(results["z_known"].tolist(), results["z_phot"].tolist(), strict=True)
    assert drawn == {pair for pair in pairs if None not in pair} != set()


def test_runs_with_one_result_off_the_sky_and_with_none(cli, sky):
    astroclust.import_galaxies(sky.galaxies[:2000], survey="s82", db=cli.db)
    astroclust.import_candidates(Table({"name": ["far"], "ra": [80.0], "dec": [89.99]}), db=cli.db)
    astroclust.cluster(method="spectral", workers=1, db=cli.db)
    one = write_report(cli.folder / "r", db=cli.db)
    assert (one.n_sheets, one.figures) == (1, ("sky",))
    assert "nothing was measured" in (cli.folder / "r/sheets/0-far.html").read_text("utf-8")

    cli.rows("DELETE FROM detections")
    none = write_report(cli.folder / "r", db=cli.db)
    assert "The run has no results." in none.index.read_text("utf-8")
    assert not [*cli.folder.glob("r/sheets/*"), *cli.folder.glob("r/figures/*")]


def test_a_nearby_cluster_across_ra_zero(cli):
    ra, dec, cz = np.random.default_rng(0).normal([0, 5, 3000], [1, 1, 500], (200, 3)).T
    galaxies = Table({"ra": ra % 360, "dec": dec, "cz": cz})
    [result] = astroclust.virgo(
        galaxies, method="kmeans", center=(0, 5), cz_km_s=3000, name="$^$<b>", db=cli.db
    )
    written = write_report(cli.folder / "r", db=cli.db)
    assert set(written.figures) == {"members", "sky", "sky_3d", "velocities"}
    for name in written.figures:
        assert (cli.folder / f"r/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "<h1>$^$&lt;b&gt;</h1>" in written.index.read_text("utf-8")
    [sheet] = cli.folder.glob("r/sheets/*")
    assert len(re.findall("<tr><td class=text>", sheet.read_text("utf-8"))) == result["n_members"]


@pytest.mark.parametrize("n_members", [0, 1, 30])
def test_nearby_figures_show_the_envelope_and_subclusters(n_members):
    ra, dec, cz = np.random.default_rng(0).normal([0, 5, 3000], [1, 1, 500], (50, 3)).T
    galaxies = {"ra": ra % 360, "dec": dec, "cz": cz, "is_member": np.arange(50) < n_members}
    galaxies["subcluster"] = np.arange(50.0) % 2 + 1
    envelope = '{"separation_arcmin": [0, 120], "cz_low": [2000, null], "cz_high": [4000, 3100]}'
    result = {"ra": 0.0, "dec": 5.0, "center_ra": None, "cz": None}
    result["details"] = f'{{"envelope": {envelope}}}'
    drawn = {}
    for drawing in nearby_figures.drawings(result, galaxies, 3000):
        drawing.draw(drawn.setdefault(drawing.name, Figure()))
    lines = {line.get_label(): line for line in drawn["members"].axes[1].lines}
    assert lines["envelope"].get_xydata().tolist() == [[0, 4000], [2, 3100]]
    assert ("subcluster 2" in lines) == (n_members > 1)
    assert drawn["sky"].axes[0].dataLim.width < 10
