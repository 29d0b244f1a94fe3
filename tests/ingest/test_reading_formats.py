"""Formats, layouts, streaming and limits."""

import contextlib
import gzip
import hashlib
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.coordinates import Angle
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from astroclust.errors import AstroclustError
from astroclust.ingest.files import delimited, raw, read, read_parquet_rows
from reading_tools import assert_columns, load, read_table, refusal

CLEAN = "name,ra,dec,z\nA1,30.25,-0.5,0.1\nB2,200.5,12.75,\n"
EXPECTED = {
    "name": ["A1", "B2"],
    "ra": [30.25, 200.5],
    "dec": [-0.5, 12.75],
    "z_known": [0.1, np.nan],
}
ROWS = CLEAN.split("\n", 1)[1]
BLANK_ROWS = "  A1   30.25\t-0.5 0.1\n  B2  200.5  12.75 nan\n"
LAYOUTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'name,ra,dec,z\nA1,"30,25","-0,5","0,1"\nB2,"200,5","12,75",\n',
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "name,ra,dec,z\n" + ROWS.replace("\n", ",\n"),
    "trailing separator in header": "name,ra,dec,z,\n" + ROWS,
    "titles": "My clusters, by RA and Dec\nExported,2024,,\n,,,\n" + CLEAN,
    "grouped header": "Source,Position,Position,Redshift\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows and totals": CLEAN.replace("B2", ",,,\n \nB2") + "Total,230.75,12.25,0.1\n",
    "joined files": CLEAN.replace("B2", "name,ra,dec,z\nB2"),
    "skyserver": "#Table1\n" + CLEAN,
    "commented header": "# made in 2024\n#" + CLEAN,
    "blanks": "name ra dec z\n" + BLANK_ROWS,
    "topcat": "# name ra dec z\n" + BLANK_ROWS.replace("nan", '""'),
    "topcat with units": "# name ra dec z\n# - deg deg -\n" + BLANK_ROWS,
    "vizier": "#\n#Title: x, y\n#Column\tRAJ2000\t(F8.4)\n\n"
    + "Name\tRAJ2000\tDEJ2000\tz\n \tdeg\tdeg\t \n"
    + "--\t----\t----\t---\n"
    + ROWS.replace(",", "\t"),
    "line end in a field": 'name,ra,dec,z,n\nA1,30.25,-0.5,0.1,"a\n\n#b"\nB2,200.5,12.75,,"c, d"\n',
    "ipac": "\\fixlen=T\n|name|    ra|   dec|     z|\n|char|double|double|double|\n"
    "|    |   deg|   deg|      |\n|null|  null|  null|  null|\n"
    " A1    30.25   -0.5    0.1 \n B2    200.5  12.75   null \n",
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, text):
    assert_columns(load(tmp_path, text, "candidates"), EXPECTED)


def test_blanks_in_titles_names_and_angles_are_not_separators(tmp_path):
    rows = "".join(f"MCXC J{i},02 00 {i:02},+12 30 00,0.1\n" for i in range(20))
    found = load(tmp_path, "Clusters, from a paper of 2020\nname,ra,dec,z\n" + rows, "candidates")
    assert_columns(found, {"ra": 30 + np.arange(20) / 240, "dec": [12.5] * 20})


@pytest.mark.parametrize("above", ["", "# Sorted by ra dec\n", "My list\n"])
def test_no_header_loses_no_row(tmp_path, above):
    found = load(tmp_path, above + BLANK_ROWS, "candidates", name="1", ra="2", dec="3", z_known="4")
    assert_columns(found, EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "C, 3,30,1,0.1\n", "line 4: 5 fields"),
        (CLEAN.replace("\n", ",\n") + "C, 3,30,1,0.1,\n", "line 4: 6 fields"),
        ("ra,dec\n30,1\n#DIV/0!,1\n", "line 3, column ra: '#DIV/0!'"),
        (CLEAN + "C3,30.2", "line 4: 2 fields"),
        ("name ra dec\nA 370 39.97 -1.57\n", "line 2: 4 fields"),
        (CLEAN + '"C3,30,1,0.1\nD4,30,1,0.1\n', "line 4: a quote"),
        (CLEAN + '"C3,30,1,0.1\n"D4,30,1,0.1\n', "line 4: a quote"),
        (CLEAN.encode() + b"C\xe9,30,1,0.1\n", "line 4: the text is not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (b"PK\x03\x04", "spreadsheet"),
        ("<!DOCTYPE html>", "web page"),
        ("", "no rows"),
        ("name,ra,dec\n", "no rows"),
        ("x" * 1_100_000, "limit of 1,000,000 characters"),
        ("a," * 6000, "limit is 5,000"),
        ('<VOTABLE><STREAM href="rows.bin"/></VOTABLE>', "only links"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_broken_files(tmp_path, content, message):
    assert message in refusal(tmp_path, content, "candidates")


def test_paths_that_are_not_files(tmp_path):
    assert "No such file" in refusal(None, tmp_path / "absent.csv")
    assert "folder" in refusal(None, tmp_path)


def galaxies():
    return Table(
        {
            "objID": [1237668623551889557, 2**63 - 1, 3],
            "RA": np.radians([30.0, 60.0, 90.0]) * u.rad,
            "DEC": [-0.5, 0.0, 45.0],
            "mag_r": MaskedColumn([18.5, 20.0, -999.0], mask=[False, True, False]),
            "cz": MaskedColumn([10, 20, 30], mask=[True, False, False]),
        }
    )


FORMATS = ["fits", "votable", "ascii.ecsv", "parquet", "ascii.mrt"]


def saved(folder, table, format_name):
    path = folder / "saved"
    if format_name == "parquet":
        # Astropy's own writer needs pandas.
        fields, arrays = [], []
        for column in table.itercols():
            arrays.append(pa.array(column.tolist()))
            unit = {"unit": str(column.unit or "")}
            fields.append(pa.field(column.name, arrays[-1].type, metadata=unit))
        parquet.write_table(pa.table(arrays, schema=pa.schema(fields)), path)
    else:
        table.write(path, format=format_name, overwrite=True)
    return path.read_bytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("format_name", FORMATS)
def test_formats(tmp_path, monkeypatch, format_name, pack):
    monkeypatch.setattr(raw, "BATCH_ROWS", 2)
    content = pack(saved(tmp_path, galaxies(), format_name))
    expected = {
        "id": ["1237668623551889557", str(2**63 - 1), "3"],
        "ra": [30, 60, 90],
        "dec": [-0.5, 0, 45],
        "mag_r": [18.5, np.nan, np.nan],
        "cz": [np.nan, 20, 30],
    }
    assert_columns(load(tmp_path, content), expected)
    reading = read(tmp_path / "table.csv", "galaxies")
    assert [len(batch.lines) for batch in reading.batches()] == [2, 1]
    assert reading.sha256 == hashlib.sha256(content).hexdigest()
    assert read_table(tmp_path / "table.csv")["cz"].tolist() == [None, 20, 30]


def test_cds_with_split_angles(tmp_path):
    rule = "-" * 80
    text = f"""Title: A list
{"=" * 80}
Byte-by-byte Description of file: t.txt
{rule}
   Bytes Format Units  Label  Explanations
{rule}
   1-  2 I2     h      RAh    Hour of right ascension (J2000)
   4-  5 I2     min    RAm    Minute
   7- 10 F4.1   s      RAs    Second
      12 A1     ---    DE-    Sign
  13- 14 I2     deg    DEd    Degree
  16- 17 I2     arcmin DEm    Minute
  19- 20 I2     arcsec DEs    Second
{rule}
02 00 00.0 -00 30 00
04 00 00.0  00 30 00
"""
    assert_columns(load(tmp_path, text), {"ra": [30, 60], "dec": [-0.5, 0.5]})
    assert "B1950" in refusal(tmp_path, text.replace("J2000", "B1950"))
    assert "column DEs: the value runs past" in refusal(tmp_path, text.replace("19- 20", "19- 19"))


@pytest.mark.parametrize("format_name", ["fits", "parquet", "ascii.ecsv"])
def test_vector_columns(tmp_path, format_name):
    table = Table({"ra": [30.0, 31.0], "dec": [1.0, 2.0], "MAG": [[22.0, 21.0], [20.0, 99.0]]})
    content = saved(tmp_path, table, format_name)
    assert "'mag_g=MAG[0]'" in refusal(tmp_path, content)
    assert "MAG[0] to MAG[1]" in refusal(tmp_path, content, mag_g="MAG[2]")
    assert_columns(load(tmp_path, content, mag_g="MAG[1]"), {"mag_g": [21, np.nan]})


def test_fits_scaling_and_unsigned_ids(tmp_path):
    table = Table({"id": np.array([2**64 - 1, 5], "u8"), "ra": [30.0, 31.0], "dec": [10, 30]})
    table["ok"], table["note"] = [True, False], ["a b", ""]
    path = tmp_path / "t.fits"
    table.write(path)
    fits.setval(path, "TSCAL3", value=0.5, ext=1)
    (batch,) = read(path, "candidates").batches()
    assert_columns(batch.columns, {"name": [str(2**64 - 1), "5"], "dec": [5, 15]})
    assert (batch.extra["ok"].tolist(), batch.extra["note"].tolist()) == (
        [True, False],
        ["a b", ""],
    )


def test_fits_with_several_tables_or_cut_short(tmp_path):
    path = tmp_path / "t.fits"
    tables = [
        fits.table_to_hdu(Table({"ra": [ra] * 500, "dec": [1.0] * 500})) for ra in (30.0, 40.0)
    ]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)
    assert "t.fits[1]" in refusal(None, path)
    assert load(None, tmp_path / "t.fits[2]")["ra"][0] == 40
    assert "ends after 100 of its 500 rows" in refusal(tmp_path, path.read_bytes()[: 5760 + 1600])


def test_formats_read_whole_have_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "MAX_WHOLE_BYTES", 100)
    assert "read whole" in refusal(tmp_path, saved(tmp_path, galaxies(), "votable"))


@pytest.mark.parametrize("block", [1, 17, 1000])
def test_line_numbers_survive_any_cut_into_blocks(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", block)
    path = tmp_path / "t.csv"
    path.write_text('ra,dec,note\n30,1,a\n\n# aside\n31,1,"b\nc"\n32,1,d')
    reading = read(path, "candidates")
    assert np.concatenate([batch.lines for batch in reading.batches()]).tolist() == [2, 5, 7]
    unnamed, comments = reading.notes
    assert "named by position" in unnamed
    assert comments == "Comment lines skipped: 1 (line 4)"


def test_import_is_light():
    code = "import sys, astroclust.ingest.files; print({'astropy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reading")


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


positions = st.lists(st.tuples(st.floats(0, 359.9), st.floats(-90, 90)), min_size=1, max_size=6)


@quick(100)
@given(positions, st.sampled_from([":", " ", "letters"]))
def test_sexagesimal_agrees_with_astropy(folder, rows, mark):
    ra, dec = Angle(np.transpose(rows), u.deg)
    marks = ("hms", "dms") if mark == "letters" else (mark, mark)
    ras = ra.to_string(u.hourangle, sep=marks[0], precision=5, pad=True)
    decs = dec.to_string(u.deg, sep=marks[1], precision=4, alwayssign=True)
    found = load(folder, "ra,dec\n" + "".join(f"{a},{d}\n" for a, d in zip(ras, decs, strict=True)))
    np.testing.assert_allclose(np.transpose([found["ra"], found["dec"]]), rows, rtol=0, atol=1e-7)


@quick(200)
@given(
    rows=positions,
    first_id=st.integers(0, 2**63),
    separator=st.sampled_from([",", ";", "\t", " ", "|", ", "]),
    above=st.sampled_from(["", "#Table1\n", "A title\n\n", "\ufeff", "#"]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    quote=st.sampled_from(["", '"']),
    header=st.booleans(),
)
def test_any_layout_gives_the_same_values(
    folder, rows, first_id, separator, above, end, quote, header
):
    cells = [(first_id + i, *row) for i, row in enumerate(rows)]
    # Between blanks, a title of two words could as well be a header that lacks a name.
    header = header or above == "#" or (separator == " " and "title" in above)
    lines = [("id", "ra", "dec")] * header + cells
    text = above + end.join(separator.join(f"{quote}{c}{quote}" for c in line) for line in lines)
    found = load(folder, text, ra="2:deg", **({} if header else {"id": "1", "dec": "3"}))
    assert list(zip(map(int, found["id"]), found["ra"], found["dec"], strict=True)) == cells


def check_result_or_refusal(folder, content, kind):
    with contextlib.suppress(AstroclustError):
        found = load(folder, content, kind)
        assert ((found["ra"] >= 0) & (found["ra"] < 360) & (np.abs(found["dec"]) <= 90)).all()
    with contextlib.suppress(AstroclustError):
        read_table(folder / "table.csv")


kinds = st.sampled_from(["galaxies", "candidates", "spectra", "velocities"])
words = st.sampled_from(
    [
        *'\n\n,,;\t "#-:.[(\0é',
        "ra",
        "dec",
        "z",
        "id",
        "g",
        "r",
        "deg",
        "1",
        "0.5",
        "1e999",
        "ra,dec\n",
    ]
)


@quick(300)
@given(st.binary(max_size=40) | st.lists(words, max_size=30).map("".join), kinds)
def test_garbage_gives_a_result_or_a_refusal(folder, content, kind):
    check_result_or_refusal(folder, content, kind)


@pytest.fixture(scope="module")
def samples(folder):
    texts = [text.encode() for text in LAYOUTS.values()]
    return texts + [saved(folder, galaxies(), format_name) for format_name in FORMATS] * 3


@quick(400)
@given(st.randoms(use_true_random=True), st.lists(words, min_size=1, max_size=3), kinds)
def test_damage_gives_a_result_or_a_refusal(folder, samples, random, insertions, kind):
    content = bytearray(random.choice(samples))
    for word in insertions:
        place = random.choice([i for i, byte in enumerate(content) if byte not in b" \0"])
        content[place : place + random.choice([0, len(word), len(word)])] = word.encode()
    check_result_or_refusal(folder, bytes(content), kind)


def test_parquet_rows_are_read_with_a_stored_mapping(tmp_path):
    path = tmp_path / "t.parquet"
    # Nothing but the mapping says what `a` and `f` are, and matching would stop at `z`.
    columns = {"a": np.arange(10.0), "dec": np.ones(10), "f": [[1.0, 100.0]] * 10, "z": [0.1] * 10}
    parquet.write_table(pa.table(columns), path, row_group_size=3)
    given = {"ra": "a:hours", "mag_r": "f[1]:nanomaggies", "z_spec": "none"}
    guesses = json.loads(json.dumps(read(path, "galaxies", columns=given).guesses))
    (batch,) = read_parquet_rows(path, np.array([2, 3, 9]), guesses)
    assert_columns(batch.columns, {"ra": [30, 45, 135], "mag_r": [17.5] * 3})
    assert batch.lines.tolist() == [3, 4, 10]
    parquet.write_table(pa.table(columns).drop_columns("f"), path)
    with pytest.raises(AstroclustError, match="no column f, which gives mag_r"):
        read_parquet_rows(path, np.array([2]), guesses)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_undefined_cells_of_a_fits_ascii_table(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(raw, "BATCH_ROWS", 2)
    path = tmp_path / "t.fits"
    fits.TableHDU.from_columns(
        [
            fits.Column("ra", "F6.1", array=[30.0, 31.0, 32.0]),
            fits.Column("dec", "F6.1", array=[1.0, 2.0, 3.0]),
            fits.Column("z", "F6.3", null="NaN", array=[0.1, 0.777, 0.3]),
            fits.Column("n", "I4", array=[0, 5, 8888]),
        ]
    ).writeto(path)
    path.write_bytes(pack(path.read_bytes().replace(b"0.777", b"  NaN").replace(b"8888", b"    ")))
    table = read_table(path)
    assert (table["z"].tolist(), table["n"].tolist()) == ([0.1, None, 0.3], [0, 5, None])


def test_fits_pieces_beside_a_heap_keep_undefined_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "BATCH_ROWS", 2)
    path = tmp_path / "t.fits"
    fits.BinTableHDU.from_columns(
        [
            fits.Column("trace", "PJ()", array=[[1], [2, 3], [4, 5, 6]]),
            fits.Column("n", "J", null=7, array=[1, 2, 7]),
            fits.Column("ok", "L", array=[True, False, True]),
            fits.Column("big", "K", array=[1, 2, 3]),
            fits.Column("unsigned", "I", bzero=2**15, array=np.array([0, 1, 65535], "u2")),
        ]
    ).writeto(path)
    fits.setval(path, "THEAP", value=69, ext=1)
    fits.setval(path, "TZERO2", value=10, ext=1)
    fits.setval(path, "TZERO4", value=100, ext=1)
    path.write_bytes(path.read_bytes().replace(b"\x02F", b"\x02\x00"))
    table = read_table(path)
    assert {name: table[name].tolist() for name in table.colnames} == {
        "n": [11, 12, None],
        "ok": [True, None, True],
        "big": [101, 102, 103],
        "unsigned": [0, 1, 65535],
    }


def test_a_few_parquet_rows_are_read_as_in_the_whole_file(tmp_path):
    path = tmp_path / "t.parquet"
    columns = {
        "objid": [1, 2, 3, 4, 5],
        "ra": [30.0] * 5,
        "dec": [1.0] * 5,
        "mag_r": [5.0, 18.0, 18.0, 18.0, 18.0],
        "cz": [999.0, 999.0, 999.0, 2000.0, 3000.0],
        "type": [6, 3, 3, 3, -2],
    }
    parquet.write_table(pa.table(columns), path)
    reading = read(path, "galaxies")
    list(reading.batches())
    # Alone, the first row would be an SDSS star, too bright, with a real velocity.
    (batch,) = read_parquet_rows(path, np.array([0]), json.loads(json.dumps(reading.guesses)))
    assert_columns(batch.columns, {"id": ["1"], "mag_r": [5], "cz": [np.nan]})
