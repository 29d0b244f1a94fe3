"""Panels and figures as Matplotlib figures, and what the panels say of themselves."""

from dataclasses import replace

import numpy as np
import pytest

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import all_surveys
from astroclust.engine.tiles import SurveyStore
from astroclust.report.contents import Contents
from astroclust.report.pages import Pages
from astroclust.report.panels import panels
from astroclust.report.scenes import scenes
from astroclust.reviews.sample import Sample


@pytest.fixture(scope="module")
def searched(sky, tmp_path_factory):
    db = tmp_path_factory.mktemp("search") / "astroclust.db"
    galaxies = sky.galaxies[np.abs(sky.galaxies["dec"] - np.median(sky.galaxies["dec"])) < 0.15]
    astroclust.import_galaxies(galaxies, survey="s82", db=db)
    results = astroclust.search(workers=1, db=db)
    return db, results[results["score"].argmax()]


def test_a_search_has_curves_and_every_panel_is_a_figure(searched):
    db, best = searched
    drawn = astroclust.panels(best["candidate"], db=db)
    [curve] = (line for line in drawn["redshift"].axes[0].lines if line.get_gid() == "curve")
    z, odds = curve.get_xydata().T
    assert z[np.nanargmax(odds)] == pytest.approx(best["z_phot"], abs=0.03)
    assert drawn["sky"]._repr_png_().startswith(b"\x89PNG")
    colors = astroclust.panel(best["candidate"], "colors", color="i-z", db=db)
    assert colors.axes[0].get_ylabel() == "i \N{MINUS SIGN} z"
    with pytest.raises(astroclust.UsageError, match="sky, colors, redshift"):
        astroclust.panel(best["candidate"], "spam", db=db)


def test_a_runs_figures_come_with_their_captions(searched):
    db, _ = searched
    figures = astroclust.figures(db=db)
    assert "by status" in figures["sky"].get_label()
    assert "offsets" not in figures
    with pytest.raises(astroclust.AstroclustError, match="no other position"):
        astroclust.figure("offsets", db=db)


def test_a_sheet_explains_itself(searched):
    db, best = searched
    with open_catalog(db) as catalog:
        contents = Contents.read(catalog, Sample.of(catalog, None))
        [result] = contents.rows(contents.places_of(best["candidate"]))
        store = SurveyStore.of(db, all_surveys(catalog)["s82"])
        [scene] = scenes(catalog, store, contents.run, [result], None)
        other = next(name for name in contents.results["candidate"] if name != best["candidate"])
        pages = Pages(contents=contents, listed=[result], db=db)
        [(_, page)] = pages.sheets(catalog, [result | {"shares_members_with": other}])
    assert f"{other} has a better claim" in page
    assert "astroclust confirm --run 1" in page

    z = np.linspace(0.1, 0.6, 101)
    curve = np.interp(z, [0.1, 0.2, 0.22, 0.24, 0.35, 0.45, 0.6], [0, 11, 6, 10, 0, 5, 0])
    peaks = [{"peak": 1, "z_phot": 0.45}, {"peak": 2, "z_phot": 0.22}]
    scene.galaxies["mag_g"][scene.members["row"][0]] += 9
    drawn = panels(replace(scene, curve=(z, curve), peaks=peaks), None)
    assert "not by height" in drawn["redshift"].note
    [plot] = (plot for plot in drawn["colors"].plots if plot.title.startswith("g"))
    assert any(0 in mark.rows for mark in plot.marks if mark.layer == "stray")
