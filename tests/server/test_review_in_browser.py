"""Reviewers at work in headless Chromium, against the real server."""

import numpy as np
import pytest
from astropy.table import Table
from playwright.sync_api import expect

import astroclust
from server_tools import Server

MARKUP = "</title><script>alert(1)</script><img src=x>"
BOB = 'Böb "<i>" O\'Neil'
N_CANDIDATES = 20
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def _catalog(_sky_catalog, sky, tmp_path_factory):
    db = tmp_path_factory.mktemp("served") / "astroclust.db"
    db.write_bytes(_sky_catalog.read_bytes())
    # The sky's clusters, and blank positions between them.
    count = N_CANDIDATES - len(sky.candidates)
    rows = np.random.default_rng(0).choice(len(sky.galaxies), count)
    blank = Table({name: np.array(sky.galaxies[name][rows]) for name in ("ra", "dec")})
    blank["name"] = [f"{MARKUP} {i}" for i in range(count)]
    astroclust.import_candidates(blank, db=db)
    assert len(astroclust.cluster(workers=1, db=db)) == N_CANDIDATES
    return db.read_bytes()


@pytest.fixture
def server(cli, _catalog):
    cli.db.write_bytes(_catalog)
    with Server(cli) as server:
        yield server


class Reviewer:
    def __init__(self, context, server, name, faults):
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda r: r.url.startswith(server.address) or faults.append(r.url))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.goto(server.address)
        page.locator("[name=reviewer]").press_sequentially(name)
        with page.expect_navigation(url="**/index.html"):
            page.keyboard.press("Enter")
        self.go("ArrowRight")

    @property
    def candidate(self):
        return self.page.locator("h1").text_content()

    def go(self, key):
        """Press a key that opens another page."""
        with self.page.expect_navigation():
            self.page.keyboard.press(key)
        self.page.wait_for_load_state()

    def press(self, key):
        """Press a key that stores a decision, and give the candidate that was on show."""
        candidate = self.candidate
        self.page.keyboard.press(key)
        self.wait()
        return candidate

    def wait(self):
        expect(self.page.locator("body")).not_to_have_attribute("aria-busy", "true")
        self.page.wait_for_load_state()

    def point_at_a_member(self):
        circle = self.page.locator("#sky .member circle").nth(3)
        circle.scroll_into_view_if_needed()
        box = circle.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture
def sign_in(browser, server):
    contexts, faults = [], []

    def sign_in(name, **options):
        contexts.append(browser.new_context(**options))
        return Reviewer(contexts[-1], server, name, faults)

    yield sign_in
    for context in contexts:
        context.close()
    assert not faults


def richest(cli):
    return cli.rows("SELECT * FROM results ORDER BY n_members DESC")[0]


def test_two_reviewers_go_through_twenty_candidates(cli, server, sign_in):
    ann, rich = sign_in("ann"), richest(cli)
    order = []
    for step in range(N_CANDIDATES):
        if step == 8:
            here = ann.candidate
            server.kill()
            ann.press("a")
            expect(ann.page.locator("#failure")).to_contain_text("does not answer")
            server.start()
            ann.page.goto(server.address)
            assert (ann.candidate, ann.page.inner_text("#voted")) == (here, "8")
        if step == 3:
            slip = ann.press("r")
            ann.press("u")
            assert (ann.candidate, ann.page.inner_text("#voted")) == (slip, "3")
        if ann.candidate == rich["candidate"]:
            ann.page.mouse.click(*ann.point_at_a_member())
            ann.wait()
            expect(ann.page.locator("#log")).to_contain_text("moved the centre")
        order.append(ann.press("a"))
    expect(ann.page.locator("#finished")).to_be_visible()
    assert len(set(order)) == N_CANDIDATES

    bob = sign_in(BOB)
    settled, open_, unsure = [name for name in order if name != rich["candidate"]][:3]
    for name in order:
        assert bob.candidate == name and "ann: accept" not in bob.page.content()
        if name == open_:
            bob.page.keyboard.press("n")
            bob.page.keyboard.type(f"a star {MARKUP}")
            bob.press("Enter")
            expect(bob.page.locator("#log q")).to_have_text(f"a star {MARKUP}")
        bob.press({settled: "r", open_: "r", unsure: "s"}.get(name, "a"))

    ann.page.reload()
    ann.go("d")
    expect(ann.page.locator(".doubt").first).to_contain_text("reviewers disagree")
    assert (ann.press("Shift+R"), ann.candidate) == (settled, open_)
    server.kill()
    server.start()

    cli("export", "--out", "out.ecsv")
    rows = {row["candidate"]: row for row in Table.read(cli.folder / "out.ecsv")}
    assert [rows[settled][k] for k in ("status", "settled_by")] == ["rejected", "ann"]
    assert rows[open_]["votes"] == f"{BOB}: reject; ann: accept"
    assert (rows[open_]["review"], rows[open_]["review_note"]) == ("disputed", f"a star {MARKUP}")
    assert rows[unsure]["dispute"] == "reviewers disagree (1 accept, 1 unsure)"
    assert sum(row["n_accept"] == 2 and row["status"] == "confirmed" for row in rows.values()) == 17
    moved = rows[rich["candidate"]]
    assert moved["review"] == "accepted, centre moved"
    assert moved["center_ra"] != rich["center_ra"] and 0 < moved["richness"] != rich["richness"]
    assert {row["candidate"] for row in cli.json("review", "--list")} == {open_, unsure}


def test_on_a_phone_a_tap_only_offers_the_centre(cli, server, sign_in):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
    cy, rich = sign_in("cy", **phone), richest(cli)
    for path in ("index.html", f"sheets/{rich['number']}-x.html"):
        cy.page.goto(f"{server.address}/{path}")
        assert cy.page.evaluate("document.documentElement.scrollWidth") <= 390
    cy.page.touchscreen.tap(*cy.point_at_a_member())
    expect(cy.page.locator("#make-center")).to_be_visible()
    assert cli.value("SELECT count(*) FROM decisions") == 0
    cy.page.tap("#make-center")
    expect(cy.page.locator("#log")).to_contain_text("moved the centre")

    cy.page.keyboard.press("z")
    cy.page.keyboard.type("0.31")
    cy.press("Enter")
    assert cli.value("SELECT z_best FROM results WHERE number = ?", rich["number"]) == 0.31
    cy.press("1")
    assert richest(cli)["review"] == "peak 1" and richest(cli)["richness"] == rich["richness"]
