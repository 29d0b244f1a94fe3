"""Several reviewers on one candidate, in the terminal."""

import lzma
from pathlib import Path

import pytest
from astropy.table import Table

import astroclust
from astroclust import decisions, doubtful, review, undo_review
from astroclust.api.physics import set_flux_band
from astroclust.api.review import result_of
from astroclust.catalog.database import open_catalog, writing
from astroclust.engine.reviewed.standing import refresh_all_runs
from review_tools import judged, result, run

CLEAR = "=1+1"


@pytest.fixture
def cli(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def doubts(cli):
    return {row["candidate"]: row["doubts"] for row in doubtful(db=cli.db)}


def test_a_disagreement_is_doubtful_until_it_is_settled(cli):
    review(CLEAR, verdict="accept", reviewer="ann", db=cli.db)
    review(CLEAR, verdict="reject", reviewer="bob", db=cli.db)
    row = result(cli, CLEAR)
    assert (row["status"], row["review"]) == (row["computed_status"], "disputed")
    assert (row["votes"], row["n_accept"], row["n_reject"]) == ("ann: accept; bob: reject", 1, 1)
    assert next(iter(doubts(cli).items())) == (CLEAR, "reviewers disagree (1 accept, 1 reject)")

    # A majority does not settle it.
    done = cli("review", "--by", "cy", typed="r\nb\nq\n")
    assert "1 accept, 2 reject" in done.stdout and CLEAR in doubts(cli)
    cli("review", "--by", "cy", typed="settle r # a star\nq\n")
    row = result(cli, CLEAR)
    assert (row["status"], row["settled_by"], row["dispute"]) == ("rejected", "cy", None)
    assert CLEAR not in doubts(cli)
    assert run(cli.db)[1]["settled_by"] == "cy"

    review(CLEAR, verdict="accept", reviewer="dee", db=cli.db)
    assert result(cli, CLEAR)["review"] == "disputed"


def test_a_reviewer_has_one_vote_and_undoes_their_own(cli):
    for reviewer, verdict in (("ann", "accept"), ("bob", "reject"), ("ann", "reject")):
        review(CLEAR, verdict=verdict, reviewer=reviewer, db=cli.db)
    row = result(cli, CLEAR)
    assert (row["status"], row["n_reject"], row["settled_by"]) == ("rejected", 2, None)
    assert undo_review(CLEAR, reviewer="bob", db=cli.db)["votes"][0] == "ann: reject"


def test_the_spellings_of_a_name_are_one_voter(cli):
    for reviewer, verdict in (("Änn Lee", "accept"), (" änn  LEE", "reject")):
        review(CLEAR, verdict=verdict, reviewer=reviewer, db=cli.db)
    assert result(cli, CLEAR)["votes"] == "Änn Lee: reject"
    # An older catalog may hold both.
    cli.rows("UPDATE decisions SET reviewer = 'änn lee' WHERE id = 2")
    row = review(CLEAR, note="sure", reviewer="ÄNN LEE", db=cli.db)[0]
    assert (row["status"], row["n_reject"], row["n_accept"]) == ("rejected", 1, 0)


def test_a_command_that_is_repeated_counts_once(cli):
    def standing():
        return [row["id"] for row in decisions(db=cli.db) if not row["undone_at"]]

    for _ in range(2):
        review(CLEAR, verdict="accept", note="rich", reviewer="ann", db=cli.db)
        review(CLEAR, verdict="accept", reviewer="bob", db=cli.db)
    review(CLEAR, note="an arc", reviewer="ann", db=cli.db)
    assert (standing(), result(cli, CLEAR)["review_note"]) == ([1, 2, 3], "rich; an arc")

    said = [cli("review", CLEAR, "--undo", "--by", "ann").stderr for _ in range(2)]
    assert f'Undone for {CLEAR}: the note "an arc".' in said[0]
    assert "Already undone" in said[1] and "--decision 1" in said[1]
    assert standing() == [1, 2]
    cli("review", CLEAR, "--undo", "--decision", 1, "--by", "ann")
    with pytest.raises(astroclust.UsageError, match="no decision"):
        undo_review(CLEAR, reviewer="ann", db=cli.db)
    assert standing() == [2]


def test_at_the_prompt_undo_goes_back_to_the_vote_just_made(cli):
    review(CLEAR, verdict="unsure", reviewer="bob", db=cli.db)
    review("pair", note="two peaks", reviewer="bob", db=cli.db)
    done = cli("review", "--by", "ann", typed="r\nu\nq\n")
    assert f"Undone for {CLEAR}: reject." in done.stderr
    assert [row["undone_by"] for row in cli.rows("SELECT * FROM decisions")] == [None, None, "ann"]


def test_an_unsure_vote_changes_no_status_but_raises_a_doubt(cli):
    cli("review", CLEAR, "--unsure", "--by", "ann")
    assert (result(cli, CLEAR)["status"], doubts(cli)[CLEAR]) == ("confirmed", "marked unsure")
    assert review(CLEAR, verdict="reject", reviewer="bob", db=cli.db)["status"][0] == "rejected"
    assert doubts(cli)[CLEAR] == "reviewers disagree (1 reject, 1 unsure)"
    with pytest.raises(astroclust.UsageError, match="accept or reject"):
        review(CLEAR, verdict="unsure", settle=True, db=cli.db)


@pytest.mark.parametrize(
    ("first", "second", "dispute"),
    [
        ({"verdict": "accept"}, {"peak": 2}, "the redshift (0.203 against 0.500)"),
        ({"z": 0.4}, {"z": 0.2}, "the redshift (0.400 against 0.200)"),
        ({"center": "pair/0.2/1"}, {"center": "pair/0.2/2"}, "the centre"),
        ({"peak": 2}, {"verdict": "accept"}, None),
        ({"center": "pair/0.2/1"}, {"center": "pair/0.2/1"}, None),
    ],
)
def test_corrections_that_contradict_another_reviewer_are_disputed(cli, first, second, dispute):
    review("pair", **first, reviewer="ann", db=cli.db)
    review("pair", **second, reviewer="bob", db=cli.db)
    found = result(cli, "pair")["dispute"]
    assert dispute in found if dispute else found is None
    review("pair", verdict="accept", settle=True, reviewer="ann", db=cli.db)
    assert result(cli, "pair")["dispute"] is None


def test_a_blind_reviewer_sees_nothing_of_a_vote_until_they_have_one(cli):
    set_flux_band(0.5, 2, db=cli.db)

    def seen():
        table = result_of("pair", blind_for="bob", db=cli.db)
        return {name: table[name].tolist() for name in table.colnames}

    before = seen()
    review("pair", verdict="reject", note="a star", reviewer="ann", db=cli.db)
    assert seen() == before
    review("pair", verdict="accept", reviewer="ann", db=cli.db)
    assert seen() == before
    review("pair", verdict="reject", reviewer="ann", db=cli.db)
    done = cli("review", "--blind", "--by", "bob", typed="a\n")
    unvoted, _, voted = done.stdout.partition("legacysurvey")
    assert "pair" in unvoted and "ann" not in unvoted and "a star" in voted


@pytest.mark.parametrize("suffix", ["csv", "fits", "vot"])
def test_exports_carry_the_votes(cli, suffix):
    review(CLEAR, verdict="accept", reviewer="ann", db=cli.db)
    review(CLEAR, verdict="unsure", reviewer="bob", db=cli.db)
    astroclust.export(cli.folder / f"out.{suffix}", db=cli.db)
    row = Table.read(cli.folder / f"out.{suffix}", **{"csv": {"comment": "#"}}.get(suffix, {}))[1]
    assert (row["votes"], row["n_accept"], row["n_unsure"]) == ("ann: accept; bob: unsure", 1, 1)


def test_decisions_of_the_first_release_become_votes_with_the_same_outcome(cli):
    released = min((Path(__file__).parents[1] / "catalog" / "released").glob("*.db.xz"))
    cli.db.write_bytes(lzma.decompress(released.read_bytes()))
    assert len(decisions(db=cli.db)) == 8
    query = "SELECT status, review, votes, n_accept, n_reject, dispute, settled_by FROM results"
    migrated = cli.rows(query)
    [overruled] = [row for row in migrated if row["settled_by"]]
    assert (overruled["status"], overruled["votes"]) == ("rejected", "a: accept; b: reject")
    with open_catalog(cli.db) as catalog, writing(catalog):
        refresh_all_runs(catalog)
    assert cli.rows(query) == migrated
