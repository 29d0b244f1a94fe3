"""The server's replies: who is let in, what is refused, and what survives."""

import re
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.reviews.sample import Sample
from astroclust.server.app import make_app
from astroclust.server.serving import Access
from astroclust.server.site import Site
from review_tools import judged, result, run
from server_tools import Server

ACCEPT = {"number": 0, "verdict": "accept", "reviewer": "ann"}


@pytest.fixture
def cli(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def client_of(cli, reviewer="ann", access=None):
    """With an `access` of its own, the client has yet to show the token."""
    with open_catalog(cli.db) as catalog:
        site = Site(cli.db, Sample.of(catalog, None), {})
    rules = access or Access.for_host("127.0.0.1")
    client = rules.guard(make_app(site)).test_client()
    client.token = rules.token
    if not access:
        client.get(f"/?token={rules.token}")
    client.post("/reviewer", json={"reviewer": reviewer})
    return client


def listed(client, query):
    rows = client.get(f"/index.html?{query}").text.partition("<tbody>")[2]
    return [int(link.split("-")[0]) for link in rows.split("/sheets/")[1:]]


def standing(cli):
    return [row["id"] for row in cli.rows("SELECT id FROM decisions WHERE undone_at IS NULL")]


def n_decisions(cli):
    return cli.value("SELECT count(*) FROM decisions")


def test_a_foreign_host_or_origin_is_refused(cli):
    client = client_of(cli)
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80"):
        assert client.get("/welcome.html", headers={"Host": host}).status_code == 403
    for origin in ("http://other.example", "http://localhost:81", "null"):
        assert client.post("/decisions", json=ACCEPT, headers={"Origin": origin}).status_code == 403
    assert client.post("/decisions", data=ACCEPT).status_code == 415
    assert client.get("/decisions", query_string=ACCEPT).status_code == 405
    assert n_decisions(cli) == 0
    for host in ("localhost:9000", "127.0.0.1:9000", "[::1]:9000"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        reply = client.post(f"/decisions?token={client.token}", json=ACCEPT, headers=headers)
        assert reply.status_code == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::", "lab.example"])
def test_every_request_needs_the_token(cli, host):
    access = Access.for_host(host)
    client = client_of(cli, access=access)
    for path in ("/", "/index.html", "/assets/review.js", "/sheets/0-pair.html", "/?token=wröng"):
        assert client.get(path).status_code == 403
    assert client.post("/decisions", json=ACCEPT).status_code == 403
    for path, then in (("/", "/"), ("/sheets/0-x.html",) * 2, ("/no/such/page", "/")):
        assert client.get(f"{path}?token={access.token}").location == then
    assert client.post("/decisions", json=ACCEPT).status_code == 200
    foreign = client.get(f"/?token={access.token}", headers={"Host": "other.example"})
    assert foreign.status_code == 403


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"number": 99}, 404, "no such candidate"),
        ({"number": "0"}, 400, "wrong type"),
        ({"reviewer": "  "}, 400, "Give your name"),
        ({"verdict": "maybe"}, 400, "A verdict is"),
        ({"center": [1]}, 400, "RA and Dec"),
        ({"center": [24, 0]}, 400, "arcmin from pair"),
        ({"z": 30}, 400, "at most"),
        ({"peak": 7}, 400, "has no peak 7"),
        ({"run": "2 2020"}, 400, "another run"),
        ({"server": "2 2020"}, 400, "another run"),
        ({"z_err": 0.01}, 400, "goes with a redshift"),
        ({"note": "x" * 200_000}, 413, "exceeds"),
    ],
)
def test_a_wrong_decision_is_explained_and_not_stored(cli, fields, status, message):
    reply = client_of(cli).post("/decisions", json=ACCEPT | fields)
    assert (reply.status_code, n_decisions(cli)) == (status, 0) and message in reply.text


def test_a_vote_on_a_sheet_that_a_colleague_has_since_corrected_is_refused(cli):
    client = client_of(cli)
    astroclust.review("pair", verdict="reject", reviewer="bob", db=cli.db)
    assert client.post("/decisions", json=ACCEPT | {"seen": []}).status_code == 200
    assert client.post("/decisions", json=ACCEPT | {"seen": [], "settle": True}).status_code == 400
    astroclust.review("pair", peak=2, reviewer="bob", db=cli.db)
    assert "bob has just" in client.post("/decisions", json=ACCEPT | {"seen": [1, 2]}).text


def test_blind_pages_hold_nothing_of_the_others(cli):
    client = client_of(cli, reviewer="bob")
    paths = ("/index.html", "/index.html?show=disputed", "/sheets/0-pair.html")
    before = [client.get(path).text for path in paths]
    astroclust.review("pair", verdict="reject", note="a star", reviewer="ann", db=cli.db)
    astroclust.review("pair", verdict="unsure", reviewer="cy", db=cli.db)
    after = [client.get(path).text.replace('seen="[1, 2]"', 'seen="[]"') for path in paths]
    assert after == before
    client.post("/reviewer", json={"reviewer": "bob", "blind": False})
    assert all("ann: reject" in client.get(path).text for path in paths)


def test_the_index_filters_and_sorts_and_the_overview_has_figures(cli):
    client = client_of(cli)

    shown = partial(listed, client)
    assert shown("text=+PAIR+") == shown("show=doubtful") == [0]
    assert (shown("sort=z_best")[:2], shown("sort=-z_best")[:2]) == ([0, 1], [1, 0])
    client.post("/decisions", json=ACCEPT)
    assert (shown("show=voted"), shown("show=waiting&page=9")) == ([0], [1, 2, 3])
    figure = client.get("/overview.html").text.split('<img src="')[1].partition('"')[0]
    with client.get(f"/{figure}") as reply:
        assert reply.data.startswith(b"\x89PNG")
    astroclust.delete_run(1, db=cli.db)
    assert "no run" in client.post("/decisions", json=ACCEPT).text


def test_deeply_nested_json_is_refused(cli):
    nested = '{"reviewer": "ann", "seen": ' + "[" * 20_000 + "]" * 20_000 + "}"
    reply = client_of(cli).post("/decisions", data=nested, content_type="application/json")
    assert reply.status_code == 400


def test_the_filter_the_overview_the_terminal_and_sql_have_the_same_doubts(cli):
    client = client_of(cli)
    assert listed(client, "show=doubtful") == listed(client, "text=second+redshift") == [0]
    client.post("/decisions", json=ACCEPT | {"z": 0.35})
    client.post("/decisions", json=ACCEPT | {"number": 2, "verdict": "unsure"})
    astroclust.review("=1+1", z=0.45, reviewer="bob", db=cli.db)
    assert listed(client, "text=second+redshift") == []
    assert listed(client, "text=marked+unsure") == [2]
    assert sorted(listed(client, "show=doubtful")) == [1, 2]
    assert "<dt>doubtful</dt><dd>2</dd>" in client.get("/overview.html").text
    in_terminal = {row["candidate"]: row["doubts"] for row in cli.json("review", "--list")}
    query = "SELECT candidate, doubts(candidate, run_id) AS why FROM results WHERE why NOT NULL"
    assert dict(astroclust.sql(query, db=cli.db).iterrows()) == in_terminal
    assert in_terminal.keys() == {"=1+1", "blank"}


def test_a_search_lists_the_very_name_before_a_mention_of_it(cli):
    astroclust.review("pair", note="behind blank", reviewer="ann", db=cli.db)
    assert listed(client_of(cli), "text=Blank") == [2, 0]


def test_every_step_is_safe_to_repeat(cli):
    client = client_of(cli)
    step = ACCEPT | {"z": 0.21, "note": "rich", "seen": []}
    replies = [client.post("/decisions", json=step).json for _ in range(2)]
    assert replies[0] == replies[1] and standing(cli) == [1, 2, 3]
    assert replies[0]["message"] == 'Stored for pair: z = 0.21, the note "rich", accept.'

    undo = replies[0]["last"] | {"last": True, "reviewer": "ann"}
    said = [client.post("/undo", json=undo).json["message"] for _ in range(2)]
    assert said == ["Undone for pair: accept.", "Already undone for pair: accept."]
    assert standing(cli) == [1, 2]

    # The page has not heard of this vote, and would undo the note.
    client.post("/decisions", json=ACCEPT | {"number": 1})
    reply = client.post("/undo", json=undo | {"decision": 2}).json
    assert "Nothing was undone" in reply["message"] and standing(cli) == [1, 2, 4]
    assert reply["last"] == {"decision": 4, "number": 1}


def test_a_vote_on_a_correction_that_was_reset_meanwhile_is_refused(cli):
    client = client_of(cli)
    astroclust.review("pair", peak=2, reviewer="bob", db=cli.db)
    astroclust.undo_review("pair", reviewer="bob", db=cli.db)
    assert "bob has just" in client.post("/decisions", json=ACCEPT | {"seen": [1]}).text


def test_a_blind_sheet_warns_of_your_redshift_and_says_why_nothing_was_counted(cli):
    client = client_of(cli)
    astroclust.review("pair", verdict="reject", z=0.4, note="a star", reviewer="bob", db=cli.db)
    client.post("/decisions", json={"number": 0, "z": 0.35, "reviewer": "ann"})
    page = client.get("/sheets/0-pair.html").text
    assert "are those at z = 0.200, not 0.350" in page
    assert re.search('id="uncounted">[^<]*(cannot measure|no method|not installed)', page, re.I)
    assert "z = 0.4<" in page and "a star" not in page and "bob: reject" not in page


def test_decisions_wait_for_a_run_being_written_and_survive_a_kill(cli):
    with Server(cli) as server, ThreadPoolExecutor(8) as pool:
        with closing(sqlite3.connect(cli.db)) as writer, writer:
            writer.execute("UPDATE runs SET seed = seed")
            waiting = pool.submit(server.decide, **ACCEPT)
            cookies = {"astroclust_reviewer": "ann"}
            assert server.request("GET", "/sheets/0-pair.html", cookies=cookies).ok
            assert not waiting.done()
        assert waiting.result().ok
        votes = [pool.submit(server.decide, **ACCEPT | {"reviewer": f"r{i}"}) for i in range(12)]
        run(cli.db)
        assert all(vote.result().ok for vote in votes)
    assert [result(cli, "pair", number)["n_accept"] for number in (1, 2)] == [13, 13]
    assert cli.value("PRAGMA integrity_check") == "ok"


def test_the_command_prints_its_token_stops_cleanly_and_explains_a_busy_port(cli):
    cli.env["ASTROCLUST_REVIEW_TOKEN"] = "a long secret"
    with Server(cli, "--host", "127.0.0.2") as server:
        assert server.address.startswith("http://127.0.0.2:") and server.token == "a+long+secret"
        assert server.request("GET", "/", with_token=False).status_code == 403
        refused = server.request("POST", "/decisions", json=ACCEPT, with_token=False)
        assert (refused.status_code, n_decisions(cli)) == (403, 0)
        assert "Your name" in server.request("GET", "/").text
        assert server.decide(**ACCEPT).ok
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("review", "--serve", "--port", taken.getsockname()[1], status=1)
    assert "another --port" in done.stderr
