"""Tables on stdout: text stays text, nothing is cut, and digits follow the table of columns."""

import sys

import pytest
from astropy.table import MaskedColumn, Table

from astroclust.cli._output import show
from astroclust.column_table import shown_format

NAMES = ["[red]a[/red]", ":smile:", "\x1b[2J", "wide " * 60 + "end"]


def table_of(repeats):
    z_spec = MaskedColumn([0.123456, 1.5, 0, 0] * repeats, mask=[0, 0, 0, 1] * repeats)
    return Table({"[b]name": NAMES * repeats, "z_spec": z_spec})


@pytest.mark.parametrize("repeats", [1, 200])
def test_piped_tables_are_plain_and_whole(capsys, monkeypatch, repeats):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    show(table_of(repeats))
    texts = ["[red]a[/red]", ":smile:", r"\x1b[2J", NAMES[3]]
    rows = list(zip(texts, ["0.1235", "1.5000", "0.0000", "-"], strict=True))
    assert capsys.readouterr().out.splitlines() == [
        f"{name:{len(NAMES[3])}}  {z:>6}" for name, z in [("[b]name", "z_spec"), *rows * repeats]
    ]


def test_a_terminal_gets_bold_headings_and_the_first_rows(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(table_of(200))
    out, err = capsys.readouterr()
    heading, *rows = out.splitlines()
    assert heading.startswith("\x1b[1m[b]name")
    assert (len(rows), rows[3].count("wide")) == (200, 60)
    assert "600 more rows" in err


def test_a_dumb_terminal_cuts_nothing(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(table_of(1))
    assert NAMES[3] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("z_spec_err", ".4f"),
        ("sigma_v_err", ".0f"),
        ("m500_lx_msun", ".3g"),
        ("cz_high", ".0f"),
        ("core_radius_kpc_err", ".0f"),
        ("anything", ".3g"),
    ],
)
def test_errors_and_the_values_of_methods_get_fitting_digits(name, expected):
    assert shown_format(name) == expected
