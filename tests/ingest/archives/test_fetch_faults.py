"""The ways in which the archives fail. None may be stored, or pass for empty sky."""

# ruff: noqa: F811
import json
import re

import numpy as np
import pytest
import requests

from archive_servers import (
    FIRST_COADD_ID,
    FIRST_LEGACY_ID,
    FIRST_SDSS_ID,
    RATE_LIMIT,
    Archives,
    Reply,
    info,
    table_xml,
    votable,
)
from archive_tools import archives, held, inside, small, stored  # noqa: F401
from astroclust.api.fetch import IncompleteFetchError, fetch
from astroclust.ingest.archives import replies, surveys, tables
from astroclust.ingest.archives.regions import Box, Cone
from astroclust.ingest.archives.services import STRIPE82, ArchiveError

SURVEY_AT = {
    "sdss": ("sdss", FIRST_SDSS_ID),
    "stripe82": ("s82", FIRST_COADD_ID),
    "datalab": ("legacy", FIRST_LEGACY_ID),
}
HTML = "<html><head><title>Skyserver Error</title></head><body>Sorry</body></html>"
OUTAGE = Reply("<html><body>No server is available to handle this request.</body></html>", 503)
COADD_HEADER = ",".join(surveys.SURVEYS["s82"].galaxies.select)
BAD_SQL = json.dumps({"ErrorCode": 500, "ErrorMessage": "Invalid column name 'x'."})
#: The service, its reply, words of our message, and whether another try is worth while.
FAULTS = [
    ("sdss", Reply(BAD_SQL, 500), "Invalid column name", False),
    ("sdss", Reply(BAD_SQL, 400), "Invalid column name", False),
    ("sdss", Reply(HTML), "Skyserver Error", True),
    ("sdss", Reply("#Table1\nerror_message\nerror: no semicolon\n"), "no semicolon", False),
    ("sdss", OUTAGE, "HTTP 503", True),
    ("sdss", Reply(f"#Table1\nerror_message\n{RATE_LIMIT}\n"), "Maximum 60", True),
    ("sdss", Reply("#Table1\nra,dec\n"), "no column objid", False),
    ("sdss", Reply(""), "empty reply", True),
    ("stripe82", Reply(f'error\n"{RATE_LIMIT}"\n'), "Maximum 60", True),
    ("stripe82", Reply("\nERROR\n\nSQL returned: Incorrect syntax\n"), "Incorrect syntax", False),
    ("stripe82", Reply("<html><form>Enter a query</form></html>"), "Enter a query", True),
    ("stripe82", Reply("Gone", 404), "HTTP 404", False),
    ("stripe82", Reply(f"{COADD_HEADER}\n1,0.1,0."), "cut off", True),
    ("stripe82", Reply(f"{COADD_HEADER}\n", short_by=99), "connection failed", True),
    ("datalab", Reply(votable(info("QUERY_STATUS", "ERROR", "no such <t>able"))), "no such", False),
    ("datalab", Reply("Slow down", 429), "HTTP 429", True),
    ("datalab", Reply(HTML), "no whole VOTable", True),
    ("datalab", Reply(votable(table_xml("t", ["ra"], [[1.0]], {}))[:-40]), "no whole", True),
    ("datalab", Reply(votable(info("QUERY_STATUS", "OK"))), "no table", True),
]


@pytest.mark.parametrize(("service", "reply", "words", "retried"), FAULTS)
def test_a_fault_is_named_and_never_stored(cli, archives, service, reply, words, retried):
    archives.fail(service, reply)
    options = {"spectra": False, "retries": 2}
    with pytest.raises(IncompleteFetchError, match=f"{words}.*try --survey"):
        fetch(Cone(10, 0, 2), survey=SURVEY_AT[service][0], **options, db=cli.db)
    assert len(archives.requests) == (3 if retried else 1)
    for table in ("galaxies", "imports", "fetches"):
        assert cli.value(f"SELECT count(*) FROM {table}") == 0


def assert_all_stored(cli, held, service):
    shifted = held | {"dec": held["dec"] + 0.2 / 3600 * (service == "datalab")}
    found = stored(cli, SURVEY_AT[service][1])
    assert found["row"].tolist() == np.flatnonzero(inside(shifted)).tolist()


@pytest.mark.parametrize("reply", [OUTAGE, Reply(f'error\n"{RATE_LIMIT}"\n')])
def test_a_passing_fault_costs_nothing(cli, archives, small, held, reply):
    archives.fail("stripe82", reply, times=3)
    small()
    assert_all_stored(cli, held, "stripe82")


@pytest.mark.parametrize("service", ["stripe82", "datalab"])
def test_a_reply_marked_as_cut_is_split(cli, archives, small, held, service):
    archives.caps[service] = 30
    small(survey=SURVEY_AT[service][0])
    assert_all_stored(cli, held, service)


@pytest.mark.parametrize("service", SURVEY_AT)
def test_a_reply_cut_in_silence_is_split(cli, archives, small, held, service, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 30)
    small(survey=SURVEY_AT[service][0])
    assert_all_stored(cli, held, service)


@pytest.mark.parametrize("service", SURVEY_AT)
def test_a_cap_that_the_server_does_not_flag_is_found(cli, archives, small, held, service):
    archives.silent_caps[service] = 43
    small(survey=SURVEY_AT[service][0], spectra=False)
    assert_all_stored(cli, held, service)


SLOW = [
    Reply("", delay=1.5),
    Reply("Gateway Time-out", 504),
    Reply(votable(info("QUERY_STATUS", "ERROR", "Query exceeded the maximum execution time"))),
]


@pytest.mark.parametrize("reply", SLOW)
def test_a_slow_box_is_split(cli, archives, held, reply):
    def too_wide(query):
        west, east = re.search(r"BETWEEN (\S+) AND (\S+)", query).groups()
        return reply if float(east) - float(west) > 0.2 else None

    archives.faults["datalab"] = too_wide
    options = {"spectra": False, "retries": 0, "timeout_seconds": 1 if reply.delay else 30}
    fetch(Cone(0.3, 0, 10), survey="legacy", **options, db=cli.db)
    assert cli.value("SELECT count(*) FROM galaxies") == inside(held, [(0.3, -0.2 / 3600)]).sum()


@pytest.mark.parametrize(("reply", "words"), [(SLOW[0], "in time"), (SLOW[1], "HTTP 504")])
def test_a_server_that_is_always_slow_is_given_up(cli, archives, reply, words):
    archives.fail("stripe82", reply)
    options = {"spectra": False, "timeout_seconds": 0.05 if reply.delay else 30}
    with pytest.raises(IncompleteFetchError, match=f"{words}.*try --survey"):
        fetch(Cone(10, 0, 10), survey="s82", **options, db=cli.db)
    assert len(archives.requests) < 30
    assert cli.value("SELECT count(*) FROM fetches") == 0


def test_a_moved_service_still_gets_the_query(cli, archives, small, held, monkeypatch):
    with Archives() as old:
        old.fail("datalab", Reply("Moved", 301, location=f"{archives.url}/tap/sync"))
        monkeypatch.setenv("ASTROCLUST_DATALAB_URL", old.url)
        small(survey="legacy")
        assert sorted(old.asked()) == sorted(archives.asked("datalab"))
    assert_all_stored(cli, held, "datalab")


def test_ids_declared_short_keep_their_digits(cli, archives, small, held):
    archives.integer_type = "short"
    small(survey="legacy")
    assert_all_stored(cli, held, "datalab")


@pytest.fixture
def dead_host(archives, monkeypatch):
    """Stripe 82's first default host, which is down. The second is `archives`."""
    with Archives() as dead:
        dead.fail("stripe82", OUTAGE)
        monkeypatch.setitem(vars(STRIPE82), "host", dead.url)
        monkeypatch.setitem(vars(STRIPE82), "other_hosts", (archives.url,))
        monkeypatch.delenv(STRIPE82.variable)
        assert STRIPE82.urls() == [dead.url + STRIPE82.path, archives.url + STRIPE82.path]
        yield dead


@pytest.mark.parametrize("reply", [OUTAGE, Reply("Gone", 404), Reply(HTML)])
def test_stripe_82_is_asked_at_its_other_host(cli, archives, small, held, dead_host, reply):
    dead_host.fail("stripe82", reply)
    small(retries=0)
    assert_all_stored(cli, held, "stripe82")
    assert 0 < len(dead_host.requests) <= STRIPE82.in_flight
    assert cli.rows("SELECT DISTINCT url FROM fetches WHERE stage = 'galaxies'") == [
        {"url": archives.url + STRIPE82.path}
    ]


def test_with_both_hosts_down_the_way_on_is_told(archives, small, dead_host):
    archives.fail("stripe82", Reply("Gone", 404))
    words = f"{dead_host.server_port}, HTTP 503.*{archives.server_port}, HTTP 404"
    with pytest.raises(IncompleteFetchError, match=f"{words}.*--survey legacy.*import galaxies"):
        small(retries=0)


def test_an_address_that_the_user_set_is_never_swapped(archives, small, dead_host, monkeypatch):
    with Archives() as mirror:
        mirror.fail("stripe82", OUTAGE)
        monkeypatch.setenv(STRIPE82.variable, mirror.url)
        with pytest.raises(IncompleteFetchError, match="HTTP 503"):
            small(retries=1)
        assert mirror.requests
    assert not dead_host.requests and not archives.asked("stripe82")


def test_a_server_that_always_overflows_is_given_up(archives, small):
    archives.fail("stripe82", Reply("Response Buffer Limit Exceeded", 500))
    with pytest.raises(IncompleteFetchError, match="Buffer Limit"):
        small()
    assert len(archives.asked("stripe82")) < 100


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_no_objects_is_empty_sky(cli, archives, small, ending):
    archives.fail("stripe82", Reply("No objects have been found" + ending))
    assert "3 of 3 candidates have no galaxy" in small().meta["notes"][-1]


def test_a_dead_photoz_service_does_not_cost_the_galaxies(cli, archives, small, held):
    archives.fail("datalab", OUTAGE)
    done = cli("fetch", "--cone", 0, 0, 10, "--survey", "s82", "--retries", 0, status=1)
    assert "Data Lab" in done.stderr and "needs no photo-z" in done.stderr
    assert cli.value("SELECT count(*) FROM galaxies") == inside(held, [(0, 0)]).sum()
    archives.faults.clear()
    archives.requests.clear()
    fetch(Cone(0, 0, 10), survey="s82", db=cli.db)
    assert {request.service for request in archives.requests} == {"datalab"}
    assert cli.value("SELECT count(*) FROM galaxies WHERE z_phot IS NULL") == 0


def test_a_dead_survey_is_given_up_early_and_the_rest_kept(cli, archives, held):
    archives.fail("stripe82", OUTAGE)
    with pytest.raises(IncompleteFetchError, match=r"Stripe 82 server.*--survey legacy"):
        fetch(Box(359, 2, -1, 1), survey="s82", retries=1, db=cli.db)
    assert len(archives.asked("stripe82")) <= 10
    assert cli.value("SELECT count(*) FROM spectra") == 200


def test_the_wrapper_page_serves_too(cli, archives, small, held, monkeypatch):
    monkeypatch.setenv("ASTROCLUST_SDSS_URL", f"{archives.url}/dr18/en/tools/search/x_results.aspx")
    small(survey="sdss")
    assert_all_stored(cli, held, "sdss")


@pytest.fixture
def recorded(data, archives):
    """A recorded reply, as it arrives over HTTP."""

    def get(name):
        archives.fail("vizier", Reply((data / "archive_replies" / name).read_bytes()))
        return requests.post(f"{archives.url}/viz-bin/votable", data="-", timeout=30)

    return get


def test_recorded_answers(recorded):
    photo = replies.read_skyserver(recorded("skyserver_photo_match.csv"), ["objid"], ["objid"])
    assert photo["objid"][:2].tolist() == ["1237653651835781245", "1237653651835781244"]
    spec = replies.read_skyserver(
        recorded("skyserver_spec_match.csv"), ["specobjid", "z"], ["specobjid"]
    )
    assert (spec["specobjid"][0], spec["z"][0]) == ("845594848269461504", 0.04559058)
    assert replies.read_tap(recorded("datalab_ok.xml"), ["ra"], [])["ra"][0] == 185.00000105710555
    assert replies.read_tap(recorded("datalab_q3c_count.xml"), ["n"], [])["n"].tolist() == [1580]
    table = next(replies.read_votable(recorded("vizier_ok_kang2010.xml")).iter_tables())
    assert len(replies.cells_of(table)["Seq"]) == 50


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("datalab_error_http200.xml", "not found in TapSchema"),
        ("vizier_database_down.xml", "not currently reachable"),
        ("vizier_overflow_sdss12.xml", "OVERFLOW"),
    ],
)
def test_recorded_failures(recorded, name, words):
    with pytest.raises(ArchiveError, match=words):
        replies.read_votable(recorded(name))
