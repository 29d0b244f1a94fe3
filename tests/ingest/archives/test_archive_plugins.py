"""A survey and a cluster list from an outside package: the example in docs/archives.md."""

# ruff: noqa: F811

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from archive_tools import archives  # noqa: F401

PAGE = (Path(__file__).parents[3] / "docs" / "archives.md").read_text("utf-8")
SECTION = PAGE.partition("## Adding a survey")[2]
MODULE, PROJECT = re.findall(r"^```\w+\n(.*?)^```", SECTION, re.S | re.M)[:2]
FETCH = ("fetch", "--cone", "150", "2", "5", "--randoms", "0", "--no-spectra")


@pytest.fixture
def install(cli, archives):
    """Fills the servers, and installs the example with one piece of its text replaced."""
    objects = {"objid": 2**60 + np.arange(6), "raj2000": 150 + np.arange(6) / 100, "dej2000": 2.0}
    objects["stellarity"] = [0, 0, 0, 0, 0, 1]
    for band in "griz":
        objects |= {f"{band}mag": 20.0, f"e_{band}mag": 0.05}
    archives.load("datalab", "objects", objects | {"gmag": [99.0, 21, 21, 21, 21, 21]})
    groups = {"_RAJ2000": [150.0, 150.02], "_DEJ2000": [2.0, 2.01], "Name": ["J1", "J2"]}
    archives.vizier["J/Example/1/1/groups"] = (groups | {"z": [0.2, 0.3]}, {})
    record = cli.folder / "site" / "my_archives-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: my_archives\nVersion: 1\n")
    lines = []
    for group, entries in tomllib.loads(PROJECT)["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    cli.env["PYTHONPATH"] = str(record.parent)
    cli.env["DEEP_SURVEY_URL"] = archives.env["ASTROCLUST_DATALAB_URL"]

    def install(old="", new=""):
        assert old in MODULE
        (record.parent / "my_archives.py").write_text(MODULE.replace(old, new))

    return install


def test_the_documented_package_is_fetched(cli, archives, install):
    install()
    cli(*FETCH, "--survey", "deep", "--catalog", "groups")
    assert cli.rows("SELECT name, z_known FROM candidates ORDER BY name") == [
        {"name": "DSG J1", "z_known": 0.2},
        {"name": "DSG J2", "z_known": 0.3},
    ]
    galaxies = cli.rows("SELECT id, mag_g FROM galaxies WHERE survey = 'deep' ORDER BY ra")
    assert [row["id"] for row in galaxies] == [str(2**60 + k) for k in range(5)]
    assert [row["mag_g"] for row in galaxies] == [None, 21, 21, 21, 21]
    assert cli.value("SELECT filters FROM surveys") == "decam"
    assert "Deep Survey" in cli.value("SELECT citation FROM imports WHERE kind = 'galaxies'")
    asked = len(archives.asked())
    cli(*FETCH)
    assert len(archives.asked()) == asked


def test_a_list_of_positions_alone_keeps_every_row(cli, install):
    install('{"z_known": VizierColumn(("z",))}', "{}")
    cli(*FETCH, "--catalog", "groups", "--no-galaxies")
    assert cli.value("SELECT count(*) FROM candidates") == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("raj2000 AS ra", "raj2000", "'deep' of astroclust.surveys failed to load"),
        ('name="deep"', 'name="other"', "ArchiveSurvey with name='deep'"),
        ('reply["stellarity"]', 'reply["class"]', "could not be converted (KeyError"),
        ('f"mag_{band}_err"', 'f"error_{band}"', "a column 'error_g'"),
    ],
)
def test_a_faulty_record_is_named_and_stores_nothing(cli, install, old, new, words):
    install(old, new)
    assert words in cli(*FETCH, "--survey", "deep", status=1).stderr
    assert not cli.db.exists() or cli.value("SELECT count(*) FROM galaxies") == 0
