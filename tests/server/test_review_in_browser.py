"""Reviewers at work in headless Chromium, against the real server."""

from urllib.parse import urljoin

import numpy as np
import pytest
from astropy.table import Table
from playwright.sync_api import expect

import astroclust
from review_tools import result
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
    cli.env["ASTROCLUST_REVIEW_TOKEN"] = "the same at each start"
    with Server(cli) as server:
        yield server


class Reviewer:
    def __init__(self, context, server, name, faults):
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(server.address) or faults.append(r.url))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.goto(server.printed)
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

    def open(self, row):
        self.page.goto(urljoin(self.page.url, f"/sheets/{row['number']}-x.html"))

    def wait(self):
        expect(self.page.locator("body")).not_to_have_attribute("aria-busy", "true")
        self.page.wait_for_load_state()

    def point_at_a_member(self, nth=3):
        circle = self.page.locator("#sky .member circle").nth(nth)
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
            ann.press("m")
            expect(ann.page.locator("#log")).to_contain_text("the centre at")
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
            expect(bob.page.locator("#log")).to_contain_text(f"a star {MARKUP}")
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


def standing(cli):
    return cli.rows("SELECT * FROM decisions WHERE undone_at IS NULL ORDER BY id")


def test_slips_of_the_hand_and_of_the_network_falsify_nothing(cli, server, sign_in):
    ann, rich = sign_in("ann"), richest(cli)
    page, first = ann.page, ann.candidate

    # The second click of a double click comes just as the next sheet appears.
    box = page.locator("button.vote-accept").bounding_box()
    at = [box["x"] + 20, box["y"] + 10]
    page.evaluate(
        """(at) => new MutationObserver((_, observer) => {
            if (document.body.hasAttribute("aria-busy")) return;
            observer.disconnect();
            document.elementFromPoint(...at).click();
        }).observe(document.body, { attributeFilter: ["aria-busy"] })""",
        at,
    )
    page.mouse.click(*at)
    ann.wait()
    assert [made["candidate"] for made in standing(cli)] == [first]

    ann.open(rich)
    page.fill("[name=note]", "an arc")
    page.click("#next")
    expect(page.locator("#failure")).to_contain_text("Your note is not stored yet")
    z = round(rich["z_phot"], 2)
    page.fill("[name=z]", str(z))
    page.click("button.vote-accept")
    ann.wait()
    assert ann.candidate == rich["candidate"]
    row = result(cli, rich["candidate"])
    assert (row["z_best"], row["review_note"], row["n_accept"]) == (z, "an arc", 1)

    # The server undoes the vote, but its reply is lost.
    page.route("**/undo", lambda route: (route.fetch(), route.abort()), times=1)
    ann.press("u")
    expect(page.locator("#failure")).to_contain_text("does not answer")
    ann.press("u")
    expect(page.locator("#toast")).to_have_text(f"Already undone for {ann.candidate}: accept.")
    assert len(standing(cli)) == 3

    page.mouse.click(*ann.point_at_a_member())
    expect(page.locator("#make-center")).to_be_visible()
    assert len(standing(cli)) == 3
    ann.press("m")
    ann.press("a")
    ann.open(rich)
    page.locator("#log li", has_text="the centre at").get_by_text("Reset").click()
    expect(page.locator("#log .undone")).to_have_count(2)
    row = result(cli, rich["candidate"])
    assert (row["center_ra"], row["review"]) == (rich["center_ra"], "accepted, redshift set")

    page.fill("[name=z]", "2.9")
    ann.press("Enter")
    expect(page.locator("#uncounted")).to_contain_text("outside the run's range")


def test_a_link_to_a_dispute_shows_both_centres_and_the_index_keeps_its_place(cli, server, sign_in):
    rich = richest(cli)
    members = astroclust.memberships(candidate=rich["candidate"], db=cli.db)
    centers = {"Ann": members[5], "bob": members[9]}
    for name, galaxy in centers.items():
        center = galaxy["ra"], galaxy["dec"]
        astroclust.review(rich["candidate"], center=center, reviewer=name, db=cli.db)
    ann = sign_in("somebody", viewport={"width": 1280, "height": 400})
    page = ann.page
    page.context.clear_cookies(name="astroclust_reviewer")
    ann.open(rich)
    page.fill("[name=reviewer]", "ann")
    page.uncheck("[name=blind]")
    page.click("text=Start")
    expect(page.locator("#sky .disputed-name")).to_have_text(list(centers))
    assert ann.candidate == rich["candidate"]
    expect(page.locator("#centers p", has_text="bob")).to_contain_text("in use")
    page.click("text=Use this one")
    ann.wait()
    assert result(cli, rich["candidate"])["center_ra"] == centers["Ann"]["ra"]

    page.goto(f"{server.address}/index.html?sort=z_best")
    last = page.locator("#worklist .name a").last
    name = last.text_content()
    with page.expect_navigation():
        last.click()
    page.wait_for_load_state()
    ann.go("i")
    expect(page.locator("#worklist .name a").last).to_have_text(name)
    expect(page.locator("#worklist tr.lit")).to_be_in_viewport()


def test_on_a_phone_everything_can_be_tapped(cli, server, sign_in):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    cy, rich = sign_in("cy", **phone), richest(cli)
    for path in ("index.html", f"sheets/{rich['number']}-x.html"):
        cy.page.goto(f"{server.address}/{path}")
        assert cy.page.evaluate("document.documentElement.scrollWidth") <= 390
        sides = cy.page.locator("a[href]:visible, button:visible").evaluate_all(
            "all => all.map(each => Math.min(each.offsetWidth, each.offsetHeight))"
        )
        assert min(sides) >= 44

    # A galaxy just above the buttons.
    _, y = cy.point_at_a_member()
    floor = cy.page.locator("#ballot").bounding_box()["y"]
    cy.page.set_viewport_size({"width": 390, "height": round(800 - floor + y + 70)})
    cy.page.touchscreen.tap(*cy.point_at_a_member())
    expect(cy.page.locator("#make-center")).to_be_visible()
    tip, button = (cy.page.locator(name).bounding_box() for name in ("#tip", "#make-center"))
    assert tip["y"] + tip["height"] <= button["y"]
    assert standing(cli) == []
    cy.page.tap("#make-center")
    expect(cy.page.locator("#log")).to_contain_text("the centre at")
    cy.page.tap("#log button")
    cy.wait()
    assert richest(cli) == rich
