import pytest


def test_a_missing_catalog_is_not_created_by_reading(cli):
    assert "no catalog" in cli("status", status=1).stderr
    assert not cli.db.exists()


def test_other_files_are_refused_untouched(cli):
    cli.rows("CREATE TABLE galaxies (x)")
    cli.write("notes.txt", "not a database\n" * 50)
    cli.write("c.csv", "ra,dec\n100,2\n")
    for name in ("astroclust.db", "notes.txt"):
        before = (cli.folder / name).read_bytes()
        error = cli("import", "candidates", "c.csv", "--db", name, status=1).stderr
        assert "not an astroclust catalog" in error
        assert (cli.folder / name).read_bytes() == before


def test_a_newer_catalog_is_refused(filled):
    filled.rows(
        "INSERT INTO _sqlite_migrations (migration_set, name, applied_at) "
        "VALUES ('astroclust', '9999_future.sql', '')"
    )
    assert "newer version" in filled("status", status=1).stderr


def test_the_option_beats_the_environment(cli):
    cli.env["ASTROCLUST_DB"] = "env.db"
    cli.write("c.csv", "ra,dec\n100,2\n")
    cli("import", "candidates", "c.csv")
    cli("import", "candidates", "c.csv", "--db", "after.db")
    cli("--db", "before.db", "import", "candidates", "c.csv")
    assert {p.name for p in cli.folder.glob("*.db")} == {"env.db", "after.db", "before.db"}


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM candidates", "PRAGMA query_only=0", "ATTACH 'x.db' AS x", "VACUUM INTO 'x.db'"],
)
def test_sql_changes_nothing(filled, query):
    before = filled.db.read_bytes()
    assert "read-only" in filled("sql", query, status=1).stderr
    assert filled.db.read_bytes() == before
    assert not (filled.folder / "x.db").exists()


def test_sql_gives_exact_values(filled):
    query = "SELECT 8647474690312306689 AS id, NULL AS empty, value FROM json_each('[0.123456789]')"
    assert filled.json("sql", query) == [
        {"id": 8647474690312306689, "empty": None, "value": 0.123456789}
    ]
    assert "0.123456789" in filled("sql", query).stdout
    assert "no such table" in filled("sql", "SELECT * FROM nowhere", status=1).stderr


def test_status_counts(filled, sky):
    status = filled.json("status")
    assert (status["galaxies"], status["candidates"]) == (len(sky.galaxies), len(sky.candidates))
    assert filled.json("runs") == []
