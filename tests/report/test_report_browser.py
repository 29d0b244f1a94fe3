"""The report in headless Chromium, opened from disk."""

import io
import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image
from playwright.sync_api import expect

import astroclust
from astroclust.api.report import write_report
from astroclust.catalog.database import open_catalog
from astroclust.report.contents import Contents
from astroclust.report.pages import Pages
from astroclust.report.wording import sheet_name
from astroclust.reviews.doubts import doubts
from astroclust.reviews.sample import Sample
from astroclust.sky import geometry
from image_tools import blob, centroid, small_catalog, wcs_at
from scale_tools import copy_survey_fit

MARKUP = "</title><script>alert(1)</script><img src=x>"
SHELL = 'it\'s $(echo no) `echo "no"`'
NAMES = [MARKUP, SHELL, "=1+1", "a_b%&", "../x", "..\\X", "+30 12", "-5", "{{ 7*7 }}", "星团 $^$"]


@pytest.fixture(scope="module")
def report(browser, sky, _sky_catalog, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    db, candidates = folder / "my catalog.db", sky.candidates.copy()
    candidates["name"] = NAMES + list(candidates["name"][len(NAMES) :])
    candidates["<i>remark"] = MARKUP
    candidates["dec"][-1] = 40
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_candidates(candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    copy_survey_fit(_sky_catalog, db)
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

    richness = dict(zip(names, results["richness"].filled(np.nan), strict=True))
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
    page.fill("[name=text]", "A_B% ")
    assert "a_b%&" in listed(page)
    assert "=1+1" not in listed(page)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#listing tbody tr")).to_have_count(len(names))
    assert page.eval_on_selector(".scroll", "table => table.scrollWidth <= table.clientWidth")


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
    scale = radius / 500 * astroclust.Cosmology().kpc_per_arcmin(result["z_richness"])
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


def test_copied_commands_review_their_own_candidate(page, report, monkeypatch):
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

    monkeypatch.setattr("astroclust.api.report.run_drawings", lambda *_: [])
    write_report(report.out / "again", candidates=SHELL, db=report.db)
    page.goto((report.out / "again/index.html").as_uri())
    assert listed(page) == [SHELL]
    press(page, "ArrowRight")
    assert page.text_content(".title .badge") == "rejected"
    assert "--undo" in page.text_content("#review")


def open_index_of(page, report, changes):
    """An index with a row for each set of changes to one real result."""
    with open_catalog(report.db) as catalog:
        contents = Contents.read(catalog, Sample.of(catalog, None))
    [first] = contents.rows([0])
    rows = [first | {"number": n, "key": n} | changed for n, changed in enumerate(changes)]
    pages = Pages(contents=contents, listed=rows, db=report.db)
    (report.out / "made-up.html").write_text(pages.index(), "utf-8")
    page.goto((report.out / "made-up.html").as_uri())
    return pages, rows


def write_sheet(report, pages, row):
    with open_catalog(report.db) as catalog:
        [(_, sheet)] = pages.sheets(catalog, [row | {"number": 0}])
    back = sheet.replace("../index.html", "../made-up.html")
    (report.out / "sheets" / sheet_name(row)).write_text(back, "utf-8")


def test_the_index_sorts_by_the_values_and_opens_the_very_name(page, report, monkeypatch):
    monkeypatch.setattr("astroclust.report.pages._INDEX_COLUMNS", ("richness", "estimator"))
    changes = [
        {"candidate": "A12", "richness": 20.04, "estimator": "sparse"},
        {"candidate": "B", "richness": 20.01, "estimator": None, "doubts": "shares with A1"},
        {"candidate": "A1", "richness": 20.02, "estimator": "caustic"},
    ]
    pages, rows = open_index_of(page, report, changes)
    for column, order in (("richness", ["B", "A1", "A12"]), ("estimator", ["A1", "A12", "B"])):
        page.locator("th", has_text=column).click()
        assert listed(page) == order
    page.locator("th", has_text="#").click()
    write_sheet(report, pages, rows[2])
    page.fill("[name=text]", "A1")
    assert listed(page) == ["A12", "B", "A1"]
    press(page, "Enter")
    assert page.text_content("h1") == "A1"


def test_a_reason_is_given_once_and_a_long_name_leaves_it_room(page, report):
    reason = "It has too few spectra: run `astroclust fetch`."
    row = {"candidate": "eRASS J" + "0123456789" * 6, "reason": reason}
    row |= {"details": json.dumps({"warning": reason}), "status": "unjudged"}
    one = report.results[:1].copy()
    one["reason"] = [reason]
    [row["doubts"]] = doubts(one)
    pages, [row] = open_index_of(page, report, [row])
    name, prose = (page.locator(f"td.{cell}").bounding_box()["width"] for cell in ("name", "prose"))
    assert prose > 250 > name
    write_sheet(report, pages, row)
    press(page, "ArrowRight")
    text = page.inner_text("main")
    assert text.count("too few spectra") == 1 and "fetch.." not in text and "`" not in text


def test_a_long_index_shows_a_part_searches_all_and_keeps_your_place(page, report):
    changes = [{"candidate": f"</noscript>{n}"} for n in range(450)]
    pages, rows = open_index_of(page, report, changes)
    expect(page.locator("#count")).to_have_text("450 of 450")
    assert len(listed(page)) == 200
    page.locator("#listing tbody tr").last.scroll_into_view_if_needed()
    page.locator("#more").scroll_into_view_if_needed()
    expect(page.locator("#listing tbody tr").nth(399)).to_be_attached()
    page.fill("[name=text]", ">449")
    assert listed(page) == ["</noscript>449"]

    page.fill("[name=text]", "")
    write_sheet(report, pages, rows[420])
    page.goto((report.out / "sheets" / sheet_name(rows[420])).as_uri())
    press(page, "i")
    expect(page.get_by_role("link", name="</noscript>420")).to_be_in_viewport()


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    """The report of one candidate, whose central galaxy is drawn into a turned, flipped image."""
    folder = tmp_path_factory.mktemp("pictured")
    db, galaxy = small_catalog(folder, 0.002, 80.0)
    wcs = wcs_at(0.002, 80.0, (700, 700), 1.0, 50, True)
    fits.writeto(folder / "o.fits", blob(wcs, (700, 700), *galaxy, 2), wcs.to_header())
    astroclust.import_image(folder / "o.fits", kind="optical", db=db)
    write_report(folder / "out", db=db)
    return SimpleNamespace(db=db, out=folder / "out", sheet=folder / "out/sheets/0-c.html")


def middle(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_the_image_stays_under_the_marks_as_the_sky_zooms(browser, pictured):
    with browser.new_context(offline=True) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(pictured.sheet.as_uri())
        marker, origin = (page.locator(f"#sky .{name}") for name in ("center", "position"))
        before = middle(marker) - middle(origin)
        page.keyboard.press("+")
        x, y = at = middle(marker)
        np.testing.assert_allclose(at - middle(origin), 2 * before, atol=0.5)
        for name in ("member", "optical centre"):
            page.locator("#sky label").get_by_text(name, exact=True).click()
        expect(marker).to_be_hidden()
        clip = {"x": round(x) - 12, "y": round(y) - 12, "width": 24, "height": 24}
        seen = np.array(centroid(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")))
        np.testing.assert_allclose(24 * seen + (clip["x"], clip["y"]), at, atol=1)
        assert all(url.startswith((pictured.out.as_uri(), "data:")) for url in requests)


@pytest.mark.parametrize("touch", [False, True])
def test_any_galaxy_can_be_picked_and_a_tap_copies_nothing(browser, pictured, touch):
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(offline=True, has_touch=touch, permissions=permissions) as context:
        page = context.new_page()
        page.goto(pictured.sheet.as_uri())
        page.evaluate("navigator.clipboard.writeText('mine')")
        frame = page.locator("#sky .frame").first.bounding_box()
        half = float(page.get_attribute("#sky .map", "data-half"))
        east, north = 2.5, 3.0
        x = frame["x"] + frame["width"] * (1 - east / half) / 2
        y = frame["y"] + frame["height"] * (1 - north / half) / 2
        (page.touchscreen.tap if touch else page.mouse.click)(x, y)
        expect(page.locator("#centre")).to_be_visible()
        picked = [float(word) for word in page.text_content("#centre b").split()[1:]]
        name = page.text_content("#tip").split()[1]
        [galaxy] = astroclust.sql(f"SELECT * FROM galaxies WHERE id = '{name}'", db=pictured.db)
        assert picked == pytest.approx([galaxy["ra"], galaxy["dec"]], abs=1e-5)
        assert galaxy["z_phot"] == pytest.approx(0.9)
        assert geometry.to_plane(*picked, 0.002, 80.0) == pytest.approx((east, north), abs=0.4)
        assert (page.evaluate("navigator.clipboard.readText()") == "mine") == touch

        page.locator("#galaxies tbody tr").first.hover()
        expect(page.locator("#sky circle.lit")).to_have_count(1)


class Caching(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()

    def log_message(self, *_):
        pass


def test_a_served_report_shows_no_sheet_of_the_one_before(browser, pictured):
    handler = partial(Caching, directory=pictured.out)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_context() as context:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page, address = context.new_page(), f"http://127.0.0.1:{server.server_port}"
            page.goto(f"{address}/sheets/0-c.html")
            expect(page.locator(".title .badge")).to_have_text("unjudged")
            page.goto("about:blank")
            astroclust.review("c", verdict="reject", db=pictured.db)
            write_report(pictured.out, db=pictured.db)
            page.goto(f"{address}/sheets/0-c.html", wait_until="commit")
            expect(page.locator(".title .badge")).to_have_text("rejected", timeout=20_000)
        finally:
            server.shutdown()
