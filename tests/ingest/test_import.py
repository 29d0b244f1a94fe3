import json

import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError

GALAXIES = """id,ra,dec,mag_g,mag_r,ebv
18446744073709551615,359.99999,0.1,20,19,0.1
2,100.2,0.1,-999,18,0.2
"""


def galaxies(cli, text, **options):
    file = cli.folder / cli.write("g.csv", text)
    return astroclust.import_galaxies(file, survey="sdss", db=cli.db, **options)


def test_an_import_says_what_it_did_and_a_repeat_adds_nothing(cli):
    cli.write("g.csv", GALAXIES)
    said = cli("import", "galaxies", "g.csv", "--survey", "sdss", "--dereddened").stdout
    assert "mag_g" in said
    assert "added 2" in said
    before = cli.db.read_bytes()
    assert "added 0" in cli("import", "galaxies", "g.csv", "--dereddened").stdout
    assert cli.db.read_bytes() == before
    assert cli.rows("SELECT id, mag_g FROM galaxies ORDER BY id") == [
        {"id": "18446744073709551615", "mag_g": 20},
        {"id": "2", "mag_g": None},
    ]
    assert len(cli.value("SELECT sha256 FROM imports")) == 64


def test_the_same_galaxies_without_ids_are_not_doubled(cli):
    galaxies(cli, GALAXIES, dereddened=True)
    report = galaxies(cli, "ra,dec,mag_i\n0.00001,0.1,17\n100.2,0.1,\n150,5,16\n", dereddened=True)
    assert (report.rows_added, report.rows_updated) == (1, 1)
    assert cli.rows("SELECT mag_r, mag_i FROM galaxies ORDER BY ra") == [
        {"mag_r": 18, "mag_i": None},
        {"mag_r": None, "mag_i": 16},
        {"mag_r": 19, "mag_i": 17},
    ]
    assert astroclust.status(db=cli.db)["galaxies"] == 3


def test_an_id_used_twice_in_a_long_file_is_named_with_its_line(cli):
    rows = [f"{n},{100 + n / 100},{n % 7},20,19" for n in range(200)]
    rows[150] = "40,200,0,20,19"
    with pytest.raises(AstroclustError, match=r"line (42|152): the id 40 .* another position"):
        galaxies(cli, "\n".join(["id,ra,dec,mag_g,mag_r", *rows]))


def test_a_reused_id_stops_the_import_and_keeps_nothing_of_it(cli):
    galaxies(cli, GALAXIES)
    with pytest.raises(AstroclustError, match=r"g.csv, line 3: the id 2 .* another position"):
        galaxies(cli, "id,ra,dec,mag_y\n7,50,5,20\n2,60,6,20\n")
    assert cli.value("SELECT count(*) FROM galaxies") == 2
    assert cli.value("SELECT count(*) FROM imports") == 1


def test_dereddening_never_piles_up(cli):
    as_given = {"dereddened": True}
    for options, expected in [
        (as_given, 18),
        ({}, 17.543),
        ({"deredden": True}, 17.543),
        (as_given, 18),
    ]:
        galaxies(cli, GALAXIES, **options)
        assert cli.value("SELECT mag_r FROM galaxies WHERE id = '2'") == pytest.approx(expected)


def test_dereddened_magnitudes_are_not_dereddened_again(cli):
    with pytest.raises(AstroclustError, match="already"):
        galaxies(cli, "ra,dec,dered_r,ebv\n100,1,20,0.1\n", deredden=True)


@pytest.mark.parametrize("spectra_first", [False, True])
def test_spectra_match_in_either_order(cli, spectra_first):
    spectra = Table({"ra": [0.0002, 100.21], "dec": [0.1, 0.1], "z_spec": [0.3, 0.4]})
    steps = [lambda: galaxies(cli, GALAXIES), lambda: astroclust.import_spectra(spectra, db=cli.db)]
    for step in steps[:: -1 if spectra_first else 1]:
        step()
    assert [row["z_spec"] for row in cli.rows("SELECT * FROM galaxies ORDER BY id")] == [0.3, None]
    assert astroclust.import_spectra(spectra[::-1], db=cli.db).rows_added == 0


def test_photoz_attach_by_id(cli):
    galaxies(cli, GALAXIES)
    cli.write("z.csv", "id,z_phot,z_phot_err\n18446744073709551615,0.31,0.02\n9,0.5,0.1\n")
    assert "Skipped 1" in cli("import", "photoz", "z.csv").stdout
    assert cli.value("SELECT id FROM galaxies WHERE z_phot = 0.31") == "18446744073709551615"


def test_candidates_keep_other_columns_and_clashing_names(cli):
    rows = ["A,100,1,0.2,104037603010094", "A,120,1,,5", "A,100,1,0.2,6", ",130,-1,,7"]
    for order in (rows, [rows[1], rows[3], rows[0]]):
        cli("import", "candidates", cli.write("c.csv", "\n".join(["name,ra,dec,z,odd]", *order])))
        stored = cli.rows("SELECT * FROM candidates")
        assert [(row["name"], row["ra"], row["z_known"]) for row in stored] == [
            ("A", 100, 0.2),
            ("A #2", 120, None),
            ("J130.0000-01.0000", 130, None),
        ]
        assert json.loads(stored[0]["extra"]) == {"odd]": 104037603010094}


def test_a_file_of_labels_may_have_any_other_columns(filled):
    astroclust.cluster(method="kmeans", workers=1, db=filled.db)
    members = filled.rows("SELECT DISTINCT galaxy FROM memberships WHERE is_member")
    rows = "".join(f"{row['galaxy']},0.3,yes\n" for row in members)
    labels = filled.write("labels.csv", "objID,z,member\n" + rows)
    [scores] = filled.json("compare", labels, "--label", "member")
    assert (scores["matched_by"], scores["n_both"], scores["f1"]) == ("id", len(members), 1)
