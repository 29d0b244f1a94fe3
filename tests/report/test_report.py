"""The report's folder, limits and odd runs. Its pages are in test_report_browser.py."""

import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.api.report import write_report
from astroclust.report.backdrop import Backdrop
from astroclust.report.folder import replacing_report
from astroclust.report.pages import Pages
from astroclust.report.velocities import System
from astroclust.run_kinds import VIRGO
from review_tools import judged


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


def test_the_next_report_removes_what_a_killed_one_left(tmp_path):
    killed = (
        "import os, pathlib, sys; from astroclust.report.folder import replacing_report\n"
        "with replacing_report(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=True)
    assert list(tmp_path.glob(".unfinished*"))
    publish(tmp_path, "new")
    assert not list(tmp_path.glob(".unfinished*"))


def test_the_summary_the_limit_and_wrong_calls(filled):
    results = astroclust.cluster(method="spectral", workers=1, db=filled.db)
    summary = filled("report").stdout
    assert f"Results: {len(results)}," in summary
    assert "has no verdicts yet: run `astroclust confirm --run 1`" in summary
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
    monkeypatch.setattr("astroclust.api.report._FEWEST_SHEETS_IN_JOB", 1)
    monkeypatch.setattr("astroclust.api.report.run_drawings", lambda *_: [])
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
    sky = astroclust.figure("sky", db=filled.db)
    assert sky.axes[0].dataLim.width < 1
    assert sky.axes[0].xaxis_inverted()
    agreement = astroclust.figure("z_phot_z_known", db=filled.db)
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


def test_the_sky_figure_keeps_to_the_data_and_the_purity_ticks_apart(cli, tmp_path_factory):
    judged(cli, tmp_path_factory)
    sky = astroclust.figure("sky", db=cli.db)
    assert max(sky.axes[0].dataLim.size) < 1
    assert "Beyond the frame, with no data: 1." in sky.get_label()

    # A cut that follows from a wanted purity may lie next to a round one.
    cli.rows("UPDATE runs SET max_p_false = 0.0512345")
    purity = astroclust.figure("purity", db=cli.db)
    purity.draw_without_rendering()
    axes = purity.axes[0]
    low, high = axes.get_xlim()
    labels = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) > 2 and not any(one.overlaps(other) for one, other in pairwise(boxes))


def phase_space(n_members, **result):
    """The panels of 50 galaxies at z = 0.5. The last ten are a subcluster, the first is fast."""
    ra, dec, cz = np.random.default_rng(0).normal([0, 5, 150_000], [0.02, 0.02, 500], (50, 3)).T
    row = np.arange(50)
    is_member = (row > 0) & (row <= n_members)
    galaxies = {"ra": ra % 360, "dec": dec, "cz": np.r_[170_000, cz[1:]], "is_member": is_member}
    galaxies["subcluster"] = np.where(row < 40, 1.0, 2.0)
    parts = [{"subcluster": n, "ra": 0.01 * n, "dec": 5.0, "cz": 150_000} for n in (1, 2)]
    envelope = {"separation_arcmin": [0, 2], "cz_low": [0, None], "cz_high": [153_000, 151_500]}
    result |= {"ra": 0.0, "dec": 5.0, "center_ra": None, "cz": 150_000 if n_members else None}
    result["details"] = json.dumps({"envelope": envelope, "subclusters": parts})
    run = SimpleNamespace(provenance={}, cosmology=astroclust.Cosmology(), kind=VIRGO)
    return galaxies, System(run, result, galaxies).panels(Backdrop())


def test_phase_space_is_in_the_rest_frame_and_says_what_it_leaves_out():
    galaxies, panels = phase_space(30, r200_kpc=1000.0, sigma_v=330.0)
    [plot] = panels["phase_space"].plots
    marks = {mark.style: mark for mark in plot.marks}
    members = marks["group1"]
    np.testing.assert_allclose(members.y, (galaxies["cz"][1:31] - 150_000) / 1.5003, rtol=1e-3)
    np.testing.assert_allclose(marks["curve"].y, [2000, 1000], rtol=1e-3)
    scale = astroclust.Cosmology().kpc_per_arcmin(0.5003)
    assert marks["aperture"].x[0] == pytest.approx(1000 / scale, rel=1e-3)
    drawn = {row for mark in plot.marks if mark.rows is not None for row in mark.rows}
    assert drawn == set(range(1, 50))
    assert panels["phase_space"].note == "Galaxies not drawn: 1 beyond the velocity axis."


@pytest.mark.parametrize("n_members", [0, 1, 30])
def test_a_subcluster_without_members_is_in_both_plots(n_members):
    _, panels = phase_space(n_members)
    for name in ("sky", "phase_space"):
        marks = {mark.style: mark for mark in panels[name].plots[0].marks}
        assert sorted(marks["group2 outside"].rows) == list(range(40, 50))
        assert marks["part-name"].text == "2"
