import pytest

from reading_tools import assert_columns, load

PLANCK = "PSZ2 G000.04+45.13"


@pytest.mark.parametrize(
    ("column", "unit", "name", "value", "sigma_arcsec"),
    [
        ("POS_ERR", "arcmin", PLANCK, 2.447747, 60),
        ("e_pos", "arcmin", "G000.04+45.13", 2.447747, 60),
        ("POS_ERR", "arcmin", "Abell 1", 2, 120),
        ("POS_ERR", "arcsec", PLANCK, 60, 60),
        ("position_err_arcsec", "arcsec", PLANCK, 60, 60),
        ("pos_err_arcmin", "", "Abell 1", 1.5, 90),
        ("RADEC_ERR", "arcsec", "eFEDS J1", 4, 2.828427),
        ("ePos", "arcsec", "4XMM J1", 4, 2.828427),
        ("POS_ERR", "arcsec", "1eRASS J1", 4, 4),
    ],
)
def test_errors_become_one_sigma_on_each_axis(tmp_path, column, unit, name, value, sigma_arcsec):
    text = f"name,ra,dec,{column}\n,deg,deg,{unit}\n{name},229,-1,{value}"
    assert_columns(load(tmp_path, text, "candidates"), {"position_err_arcsec": [sigma_arcsec]})


def test_import_says_that_it_converts_plancks_radius(cli):
    cli.write("psz2.csv", f"name,ra,dec,POS_ERR\n{PLANCK},229,-1,2.447747")
    done = cli("import", "candidates", "psz2.csv", "--column", "position_err_arcsec=POS_ERR:arcmin")
    assert "95% radius" in done.stderr + done.stdout
    assert cli.value("SELECT position_err_arcsec FROM candidates") == pytest.approx(60)
