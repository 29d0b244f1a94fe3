"""The manual against the product: its examples run, and its references are whole."""

import io
import re
import runpy
import shlex
import shutil
import sys
import tomllib
import types
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import astroclust
import manual_tools
from archive_servers import Archives
from astroclust.cli import app
from astroclust.engine.calibration import calibrate_run
from astroclust.ingest.archives import services

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
CLI = runpy.run_path(str(ROOT / "scripts" / "build_cli_reference.py"))
#: Pages whose examples start from no catalog. The others start from one with judged runs.
FROM_NOTHING = {
    "README.md",
    "archives.md",
    "velocities.md",
    "scaling.md",
    "stripe82.md",
    "tutorial-list.md",
    "your-data.md",
}
#: Tutorials that run on real data, and their folders there. They are skipped without it.
ON_REAL_DATA = {
    "tutorial-one-cluster.md": "legacy_cutout",
    "tutorial-filters.md": "cosmos",
    "tutorial-dynamics.md": "virgo",
}
#: Examples with these words are checked for their options or syntax only.
NOT_RUN = {
    "--scheduler": "test_jobs.py starts a scheduler of its own",
    "review --serve": "it runs until it is stopped; tests/server starts it",
    "dask_jobqueue": "it needs Slurm",
    "--method nearest": "test_packaging.py installs that plugin",
}
#: Options added to each use of a command, so that the examples take little time.
QUICKER = {
    "fetch": ["--randoms", "3", "--radius", "5"],
    "calibrate": ["--randoms", "200"],
    "completeness": ["--injections", "80"],
    "report": ["--max-sheets", "1"],
}


def examples(page):
    """Each block's language, and its Python code or its `astroclust` commands."""
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M):
        if language == "python":
            yield language, [code]
        elif lines := re.findall(r"^astroclust .*", code.replace("\\\n", ""), re.M):
            yield "sh", lines


def touch_or_save(figure, target, *, save=Figure.savefig, **options):
    """Leave a file empty, but write a page of a longer PDF."""
    if isinstance(target, str | Path):
        Path(target).touch()
    elif isinstance(target, io.BytesIO):
        target.write(b"not rendered")
    else:
        save(figure, target, **options)


def arguments(line):
    return shlex.split(line, comments=True)[1:]


@pytest.fixture(scope="module")
def files(sky, _sky_catalog, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    manual_tools.write_files(folder, sky)
    manual_tools.judge(folder, sky, _sky_catalog)
    return folder


@pytest.fixture(scope="module")
def filled_archives(sky, files):
    with Archives() as archives:
        manual_tools.fill_archives(archives, sky, files)
        yield archives


# performance.md shows benchmarks.
@pytest.mark.parametrize(
    "page", sorted(p for p in PAGES.keys() - {"performance.md"} if any(examples(p)))
)
def test_the_examples_run(page, files, filled_archives, tmp_path, monkeypatch, request):
    for name, url in filled_archives.env.items():
        monkeypatch.setenv(name, url)
    monkeypatch.setattr(services, "WINDOW_SECONDS", 0)
    monkeypatch.setenv("ASTROCLUST_DB", "astroclust.db")
    monkeypatch.setenv("ASTROCLUST_REVIEWER", "reader")
    # For speed: no workers to start, and fewer random positions and cones than the default.
    monkeypatch.setitem(calibrate_run.__kwdefaults__, "count", 200)
    monkeypatch.setitem(astroclust.calibrate.__kwdefaults__, "randoms", 200)
    monkeypatch.setitem(astroclust.fetch.__kwdefaults__, "n_randoms", 3)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    # Figures are built but not rendered, which is most of a report's time. tests/report does that.
    monkeypatch.setattr(Figure, "savefig", touch_or_save)
    monkeypatch.setitem(sys.modules, "example", notebook := types.ModuleType("example"))

    for number, (language, steps) in enumerate(examples(page)):
        # The blocks of archives.md are alternatives, for a user who has imported candidates.
        if number == 0 and page in ON_REAL_DATA:
            monkeypatch.chdir(tmp_path)
            manual_tools.link_files(request.getfixturevalue("data") / ON_REAL_DATA[page], tmp_path)
            for name, text in re.findall(r"`(\S+)`:\n\n```csv\n(.*?)```", PAGES[page], re.S):
                Path(name).write_text(text, "utf-8")
        elif number == 0 or page == "archives.md":
            monkeypatch.chdir(shutil.copytree(files, tmp_path / str(number)))
            if page not in FROM_NOTHING:
                shutil.copy("judged.db", "astroclust.db")
            elif page == "archives.md":
                astroclust.import_candidates("clusters.csv")
            elif page == "tutorial-list.md":
                manual_tools.write_erosita_list(Path.cwd())
        for step in steps:
            print(step)
            if any(words in step for words in NOT_RUN):
                continue
            if language == "python":
                exec(f"import astroclust\n{step}", vars(notebook))
            else:
                # The list's tutorial reviews candidates of a larger sky than the archives hold.
                words = arguments(
                    re.sub(r"SIM[\d-]+", lambda _: manual_tools.with_two_peaks(), step)
                )
                assert not app(words + QUICKER.get(words[0], []), standalone_mode=False), step


def test_every_example_has_real_commands_and_options():
    known = {
        name: {option for p in command.params for option in (*p.opts, *p.secondary_opts)}
        for name, command in CLI["commands"]()
    }
    for page in PAGES:
        for language, steps in examples(page):
            for step in steps:
                if language == "python":
                    compile(step, page, "exec")
                    continue
                words = ["astroclust", *arguments(step)]
                options = known.get(" ".join(words[:3])) or known[" ".join(words[:2])]
                assert {word for word in words if word.startswith("--")} <= options, (page, step)


def test_the_command_reference_is_current():
    assert CLI["reference"]() == PAGES["cli.md"], "run python scripts/build_cli_reference.py"


def test_every_command_and_option_has_help():
    for name, command in CLI["commands"]():
        assert command.help, name
        for parameter in command.params:
            assert (parameter.help or "").partition("[default")[0], (name, parameter.name)


def named(text):
    return set(re.findall(r"`(\w+)`", text))


@pytest.mark.parametrize("view", ["results", "memberships"])
def test_the_schema_page_has_exactly_the_columns_of_each_view(filled, view):
    section = PAGES["schema.md"].split(f"## The view `{view}`")[1].split("\n## ")[0]
    documented = named(" ".join(re.findall(r"^\|(.*?)\|", section, re.M)))
    assert documented == {row["name"] for row in filled.rows(f"PRAGMA table_info({view})")}


def test_the_python_page_has_every_public_name():
    assert set(astroclust.__all__) <= set(re.findall(r"[`.](\w+)[`(]", PAGES["python.md"]))


def test_the_pages_on_methods_are_whole():
    for name in astroclust.methods()["name"]:
        assert f"[`{name}`]" in PAGES["methods.md"]
    for name in vars(astroclust.Method):
        assert name.startswith("_") or f"`{name}" in PAGES["plugins.md"], name
    shown = next(examples("plugins.md"))[1][0]
    assert shown in (ROOT / "plugins" / "example" / "astroclust_nearest.py").read_text("utf-8")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page, text in PAGES.items():
        folder = ROOT if page == "README.md" else ROOT / "docs"
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = folder / (path or page)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target.name, ""), re.M)
            anchors = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page}: {path}#{anchor}")
        assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"], page
    assert not broken


def test_one_version_everywhere():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
