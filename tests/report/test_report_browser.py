"""The report in headless Chromium, opened from disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import astroclust
from astroclust.api.report import write_report
from astroclust.reviews.doubts import doubts
from astroclust.sky import geometry

MARKUP = "</title><script>alert(1)</script><img src=x>"
SHELL = 'it\'s $(echo no) `echo "no"`'
NAMES = [MARKUP, SHELL, "=1+1", "a_b%&", "../x", "..\\X", "+30 12", "-5", "{{ 7*7 }}", "星团 $^$"]
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def report(browser, sky, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    db, candidates = folder / "my catalog.db", sky.candidates.copy()
    candidates["name"] = NAMES + list(candidates["name"][len(NAMES) :])
    candidates["<i>remark"] = MARKUP
    candidates["dec"][-1] = 40
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_candidates(candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    astroclust.cluster(method="matched-filter", workers=1, db=db)
    astroclust.calibrate(randoms=100, workers=1, db=db)
    results = astroclust.confirm(db=db)
    written = write_report(folder / "out", db=db)
    assert {path.name for path in folder.iterdir()} == {"out", db.name}
    return SimpleNamespace(db=db, results=results, written=written, out=folder / "out")


@pytest.fixture
def page(browser, report):
    """The index. A console error, a dialog or a request that leaves the folder fails the test."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on("request", lambda r: r.url.startswith(report.out.as_uri()) or faults.append(r.url))
    page.goto(report.written.index.as_uri())
    yield page
    context.close()
    assert faults == []


def listed(page):
    return page.locator("#listing tbody tr:visible .name").all_text_contents()


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def open_sheet(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def test_the_index_sorts_and_filters(page, report):
    results = report.results
    names, z = results["candidate"], results["z_best"].filled(np.nan)
    doubtful = set(names[doubts(results) != ""])
    assert sorted(listed(page)) == sorted(names)
    assert set(listed(page)[: len(doubtful)]) == doubtful != set()

    richness = dict(zip(names, results["richness"].filled(np.nan).round(1), strict=True))
    for sign in (1, -1):
        page.locator("th", has_text="richness").click()
        values = [sign * richness[name] for name in listed(page)]
        np.testing.assert_array_equal(values, np.sort(values))
        assert np.isnan(values[-1])

    page.select_option("[name=status]", "no_data")
    assert listed(page) == [names[-1]]
    page.select_option("[name=status]", "")
    page.check("[name=doubtful]")
    assert set(listed(page)) == doubtful
    page.uncheck("[name=doubtful]")
    page.fill("[name=low]", "0.3")
    page.fill("[name=high]", "0.6")
    assert set(listed(page)) == set(names[(z >= 0.3) & (z <= 0.6)]) != set()
    page.fill("[name=low]", "")
    page.fill("[name=high]", "")
    page.fill("[name=text]", "A_B%")
    assert "a_b%&" in listed(page)
    assert "=1+1" not in listed(page)


def test_every_figure_loads_and_has_a_pdf(page, report):
    assert set(report.written.figures) >= {
        *("sky", "redshifts", "z_phot_z_spec", "z_phot_z_known", "purity", "densities"),
        *("offsets", "phase_space"),
    }
    widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == len(report.written.figures)
    assert min(widths) > 500
    for link in page.get_by_role("link", name="PDF").all():
        assert (report.out / urlsplit(link.get_attribute("href")).path).read_bytes()[:4] == b"%PDF"


def test_the_keyboard_steps_through_every_sheet_and_names_stay_text(page, report):
    results = {row["candidate"]: row for row in report.results}
    assert set(NAMES) <= results.keys()
    for name in listed(page):
        press(page, "ArrowRight")
        assert page.text_content("h1") == name
        assert page.title() == f"{name} · astroclust"
        assert page.locator("script:not([src]), img, i").count() == 0
        # The external links are read, never followed.
        links = page.eval_on_selector_all(".links a", "links => links.map(a => a.href)")
        legacy, skyserver, ned = (parse_qs(urlsplit(link).query) for link in links)
        position = pytest.approx([results[name]["ra"], results[name]["dec"]], abs=1e-6)
        assert [float(legacy["ra"][0]), float(legacy["dec"][0])] == position
        assert [float(skyserver["ra"][0]), float(skyserver["dec"][0])] == position
        assert [float(part[:-1]) for part in ned["coordinates"][0].split()] == position
    assert page.get_attribute("#next", "href") is None


def test_stepping_follows_the_index(page):
    page.select_option("[name=status]", "confirmed")
    page.locator("th", has_text="z_phot").click()
    order = listed(page)
    open_sheet(page, order[1])
    assert page.text_content("#place") == f"2 of {len(order)}"
    press(page, "j")
    assert page.text_content("h1") == order[2]
    press(page, "ArrowLeft")
    assert page.text_content("h1") == order[1]
    press(page, "i")
    assert listed(page) == order


def test_a_sheet_draws_each_member_where_it_lies(page, report):
    result = report.results[report.results["n_members"].filled(0).argmax()]
    members = astroclust.memberships(candidate=result["candidate"], db=report.db)
    open_sheet(page, result["candidate"])
    ids = [text.strip() for text in page.locator("#galaxies td.text").all_text_contents()]
    row, x, y = np.array(
        page.eval_on_selector_all(
            "#sky .member circle",
            "all => all.map(c => [+c.dataset.row, c.cx.baseVal.value, c.cy.baseVal.value])",
        )
    ).T
    assert len(row) == min(result["n_members"], 150) > 20
    drawn = members[[list(members["galaxy"]).index(ids[int(index)]) for index in row]]
    assert drawn["is_member"].all()
    circle = page.eval_on_selector(
        "#sky .aperture", "p => { const b = p.getBBox(); return [b.x, b.y, b.width / 2]; }"
    )
    left, top, radius = circle
    scale = radius / 500 * astroclust.Cosmology().kpc_per_arcmin(result["z_best"])
    east, north = geometry.to_plane(drawn["ra"], drawn["dec"], result["ra"], result["dec"])
    np.testing.assert_allclose(x, left + radius - scale * east, atol=3)
    np.testing.assert_allclose(y, top + radius - scale * north, atol=3)

    page.locator("#sky .member circle").last.hover(force=True)
    expect(page.locator("#tip")).to_contain_text("probability")
    assert page.locator("#colors .lit").count()
    before = page.locator("#colors .plot:visible").get_attribute("aria-label")
    page.keyboard.press("c")
    assert page.locator("#colors .plot:visible").get_attribute("aria-label") != before


def test_a_sheet_marks_each_peak_and_draws_the_model_through_the_members(page, report):
    name, n_peaks = astroclust.sql(
        "SELECT candidate, count(*) AS n FROM peaks JOIN detections USING (run_id, number) "
        "GROUP BY number ORDER BY n DESC",
        db=report.db,
    )[0]
    open_sheet(page, name)
    assert n_peaks > 1
    assert page.locator("#redshift .peak-name").count() == n_peaks
    assert "--peak 2" in page.text_content("#review")

    press(page, "i")
    open_sheet(page, report.results["candidate"][report.results["richness"].filled(0).argmax()])
    plot = page.locator("#colors .plot:visible")
    path = plot.locator(".model").get_attribute("d")
    ridge = np.array(path.removeprefix("M").split(), float).reshape(-1, 2)
    x, y = np.transpose(
        plot.locator(".member circle").evaluate_all(
            "all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value])"
        )
    )
    # The plot is 430 units tall. Some members are blue, and lie well below the red sequence.
    assert np.mean(np.abs(y - np.interp(x, *ridge.T)) < 20) > 1 / 3


def run_copied(page, report):
    """Run what is on the clipboard as a user would, and give the decision that it stored."""
    expect(page.locator("#toast")).to_contain_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-c", command], check=True, env=os.environ | {"PATH": path})
    return astroclust.sql("SELECT * FROM decisions", db=report.db)[-1]


def test_copied_commands_review_their_own_candidate(page, report):
    open_sheet(page, SHELL)
    page.keyboard.press("r")
    decision = run_copied(page, report)
    assert (decision["candidate"], decision["verdict"]) == (SHELL, "reject")

    press(page, "i")
    open_sheet(page, "-5")
    page.locator("#sky .member circle").last.dispatch_event("click")
    decision = run_copied(page, report)
    members = astroclust.memberships(candidate="-5", db=report.db)
    center = decision["center_ra"], decision["center_dec"]
    assert decision["candidate"] == "-5"
    assert geometry.separation_arcmin(members["ra"], members["dec"], *center).min() < 0.002

    write_report(report.out / "again", candidates=SHELL, db=report.db)
    page.goto((report.out / "again/index.html").as_uri())
    assert listed(page) == [SHELL]
    press(page, "ArrowRight")
    assert page.text_content(".title .badge") == "rejected"
    assert "--undo" in page.text_content("#review")
