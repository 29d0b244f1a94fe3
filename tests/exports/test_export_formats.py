"""`write_table`: each format reads back, text stays text, and no one's file is lost."""

import csv
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from astropy import units
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table
from astropy.utils import minversion
from hypothesis import given, settings
from hypothesis import strategies as st
from regions import Regions

from astroclust import AstroclustError, UsageError, column_table
from astroclust.exports import cells
from astroclust.exports.writing import write_table

NAMES = ["<script>", "=1+1", "a_b%&", "../x", "+30 12", "007", "-5", '#a,"b"', r"\input{x}", "[a]*"]
READERS = {"mrt": "ascii.mrt", "vot": "votable", "tex": "ascii.latex"}
TABLES = ["csv", "ecsv", "fits", "vot", "parquet", "mrt"]
FORMATS = [*TABLES, "tex", "reg"]


def sample(names=NAMES):
    count = np.arange(len(names))
    table = Table(meta={"run": 3, "survey": "--x-->\n\\bad é"})
    table["candidate"] = names
    table["ra"] = 359.5 + count / 1000
    table["dec"] = np.round(-0.000531 * count, 6)
    table["n_spec"] = MaskedColumn(count * 100, mask=count % 3 == 1, fill_value=0)
    table["flux"] = MaskedColumn(np.full(len(names), 1.25e-14), mask=count == 2)
    table["own"] = (count - 3) / 7
    table["long"] = MaskedColumn(1237663784734294017 + count, mask=count == 1)
    table["review"] = MaskedColumn(np.full(len(names), "peak 2"), mask=count > 0)
    return column_table.describe(table, column_table.RESULTS)


def read(path):
    if path.suffix == ".parquet" and not find_spec("pandas"):
        # Astropy reads Parquet only where pandas is installed.
        return Table(pyarrow.parquet.read_table(path).to_pydict())
    if path.suffix == ".tex" and not minversion("astropy", "8"):
        # The older reader splits a row at an escaped ampersand too.
        text = path.read_text("utf-8").replace(r"\&", "AMPERSAND")
        table = Table.read(text, format="ascii.latex")
        for column in table.itercols():
            if column.dtype.kind == "U":
                np.asarray(column)[:] = np.char.replace(np.asarray(column), "AMPERSAND", r"\&")
        return table
    return Table.read(path, format=READERS.get(path.suffix[1:]))


def values(column):
    """With None for each format's way of saying unknown."""
    listed = [v.decode() if isinstance(v, bytes) else v for v in column.tolist()]
    return [None if v == "" or v != v else v for v in listed]


@pytest.mark.parametrize("form", TABLES)
def test_values_and_ids_read_back(tmp_path, form):
    table, path = sample(), tmp_path / f"t.{form}"
    notes = write_table(table, path)
    back = read(path)
    assert back.colnames == table.colnames
    assert values(back["candidate"]) == [
        "'=1+1" if (name, form) == ("=1+1", "csv") else name for name in NAMES
    ]
    assert bool(notes) == (form == "csv")
    for name in ("ra", "dec", "n_spec", "flux", "own", "review"):
        assert values(back[name]) == values(table[name]), name
    assert [v and int(v) for v in values(back["long"])] == values(table["long"])
    if form != "csv" and (form != "parquet" or find_spec("pandas")):
        assert back["flux"].unit == units.Unit("erg/(s cm2)")
        assert back["ra"].unit == "deg"


@pytest.mark.parametrize("form", TABLES)
def test_a_table_of_no_rows_keeps_its_columns(tmp_path, form):
    write_table(sample()[:0], tmp_path / f"t.{form}")
    back = read(tmp_path / f"t.{form}")
    assert (len(back), back.colnames) == (0, sample().colnames)


@pytest.mark.parametrize("form", ["csv", "ecsv", "fits", "vot", "parquet"])
def test_a_lone_column_keeps_its_unknown_rows(tmp_path, form):
    write_table(sample()[["n_spec"]], tmp_path / f"t.{form}")
    assert values(read(tmp_path / f"t.{form}")["n_spec"]) == values(sample()["n_spec"])


@pytest.mark.parametrize("form", TABLES)
def test_any_text_can_be_had_back(tmp_path, form):
    names = ["Néstor", "星団 𝔸", r"a\u00e9", "two\u2028lines", "bell\x07"]  # noqa: RUF001
    if form == "csv":
        names.remove("two\u2028lines")
    table = sample(names)
    table["=Größe (1)"] = table["gr__e"] = 1
    notes = write_table(table, tmp_path / f"t.{form}")
    back = values(read(tmp_path / f"t.{form}")["candidate"])
    if form not in ("csv", "parquet"):
        assert "candidate" in notes[0]
        escape = r"\\(?:u([0-9a-f]{4})|U([0-9a-f]{8}))"
        back = [re.sub(escape, lambda m: chr(int(m[1] or m[2], 16)), name) for name in back]
    assert back == names


def test_a_spreadsheet_runs_nothing(tmp_path):
    run = ["=1+1", "@SUM(A1)", "+1-1", "-2+cmd|x", " =1", "\t=1"]
    left = ["+30 12", "-00:52:40.1", "-1.5e-3", "-", "a=b"]
    write_table(Table({"=A1": run + left, "x": [-1.5] * 11}), tmp_path / "t.csv")
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header == ["'=A1", "x"]
    assert rows == [[text, "-1.5"] for text in [*(f"'{text}" for text in run), *left]]


def test_fits_and_votable_are_valid_and_carry_ucds(tmp_path):
    table = Table({name: [1.0] for name in column_table.RESULTS}, meta={"run": 3})
    column_table.describe(table, column_table.RESULTS)
    for form in FORMATS:
        write_table(table, tmp_path / f"t.{form}")
    with fits.open(tmp_path / "t.fits") as hdus:
        hdus.verify("exception")
        assert hdus[1].header[f"TUCD{table.colnames.index('ra') + 1}"] == "pos.eq.ra;meta.main"
    parsed = votable.parse(tmp_path / "t.vot", verify="exception").get_first_table()
    assert [field.ucd for field in parsed.fields] == [m.ucd for m in column_table.RESULTS.values()]
    for form in ("fits", "vot", "mrt", "ecsv"):
        back = read(tmp_path / f"t.{form}")
        assert [c.unit for c in back.itercols()] == [c.unit for c in table.itercols()]


def test_parquet_has_real_nulls(tmp_path):
    write_table(sample(), tmp_path / "t.parquet")
    back = pyarrow.parquet.read_table(tmp_path / "t.parquet")
    assert back["n_spec"].to_pylist() == sample()["n_spec"].tolist()
    assert json.loads(back.schema.metadata[b"provenance"])["run"] == 3


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-1e20, 1e20) | st.floats(-2, 2) | st.none()), st.integers(0, 7))
def test_printed_numbers_are_right_to_their_last_digit(numbers, decimals):
    texts = cells.printed(pa.array(numbers, pa.float64()), f".{decimals}f").to_pylist()
    for number, text in zip(numbers, texts, strict=True):
        assert (text is None) == (number is None)
        if text:
            assert len(text.partition(".")[2]) == decimals
            assert float(text) == pytest.approx(number, abs=0.501 * 10**-decimals, rel=1e-15)


@pytest.mark.parametrize("repeats", [1, 12])
def test_latex_reads_back(tmp_path, repeats):
    table = sample(NAMES * repeats)
    write_table(table, tmp_path / "t.tex")
    back = read(tmp_path / "t.tex")
    assert list(back["Name"][:7]) == [
        *(r"\textless{}script\textgreater{}", "=1+1", r"a\_b\%\&", "../x", "+30 12", "007", "-5")
    ]
    assert values(back["Dec"]) == pytest.approx(values(table["dec"]), abs=5.01e-6)
    assert values(back[r"$N_\mathrm{spec}$"]) == values(table["n_spec"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_latex_compiles(tmp_path):
    letters = ["".join(map(chr, range(first, first + 8))) for first in range(0, 0x400, 8)]
    write_table(sample(NAMES), tmp_path / "short.tex")
    write_table(sample(letters), tmp_path / "long.tex")
    write_table(sample()[:0], tmp_path / "none.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{longtable}\begin{document}"
        r"\input{short}\input{long}\input{none}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-1500:]


def test_a_region_label_cannot_start_another_region(tmp_path):
    write_table(sample(["a}; circle(1,2,3)\nbox(1,2,3,4)", "+30 12", "007"]), tmp_path / "t.reg")
    text = (tmp_path / "t.reg").read_text()
    shapes = [line for line in text.splitlines() if not line.startswith("#")]
    assert ";" not in text
    assert [line.count("}") for line in shapes] == [0, 1, 1, 1]
    assert shapes[3].endswith("{id 007}")
    assert shapes[2] == "point(359.5010000,-0.0005310) # color=cyan point=x text={+30 12}"


def test_the_regions_package_reads_the_regions(tmp_path):
    table = sample(["A 1", "+30 12"])
    table["radius_arcmin"] = [1.5, 2.5]
    write_table(table, tmp_path / "t.reg")
    _, _, point, circle = Regions.read(tmp_path / "t.reg", format="ds9")
    assert point.meta["text"] == "+30 12"
    assert (point.center.ra.deg, point.center.dec.deg) == pytest.approx((359.501, -0.000531))
    assert circle.radius == 2.5 * units.arcmin


@pytest.mark.parametrize("form", FORMATS)
def test_only_an_unedited_export_is_replaced(tmp_path, form):
    path = tmp_path / f"t.{form}"
    write_table(sample(), path)
    first = path.read_bytes()
    write_table(sample()[:2], path)
    assert path.read_bytes() != first
    for theirs in (first + b"% a remark\n", first.replace(b"a", b"b", 1), b"ra,dec\n1,2\n"):
        path.write_bytes(theirs)
        with pytest.raises(AstroclustError, match="--overwrite"):
            write_table(sample(), path)
        assert path.read_bytes() == theirs
    write_table(sample(), path, overwrite=True)
    assert path.read_bytes() == first


def test_a_failure_leaves_everything_as_it_was(tmp_path):
    write_table(sample(), tmp_path / "t.reg")
    (tmp_path / "u.csv.json").write_text("{}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UsageError, match="ra and dec"):
        write_table(sample()[["own"]], tmp_path / "t.reg")
    with pytest.raises(AstroclustError, match=r"u\.csv\.json exists"):
        write_table(sample(), tmp_path / "u.csv")
    with pytest.raises(AstroclustError, match="cannot be written"):
        write_table(sample(), tmp_path / "missing" / "t.csv")
    with pytest.raises(UsageError, match="extension"):
        write_table(sample(), tmp_path / "t.xlsx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_next_export_clears_the_drafts_of_a_killed_one(tmp_path):
    code = (
        "import os, astroclust; from astropy.table import Table; from pathlib import Path;"
        "Path.replace = lambda *_: os._exit(9);"
        "astroclust.write_table(Table({'a': [1]}), 'out.ecsv')"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 9
    assert list(tmp_path.glob(".astroclust-*"))
    write_table(Table({"a": [1]}), tmp_path / "out.ecsv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.ecsv"]
