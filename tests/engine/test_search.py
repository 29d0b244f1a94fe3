import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.science.significance import false_detection_rate
from astroclust.sky import geometry, pixels


def matches(truth, z_true, found, radius_arcmin=1.5):
    """Whether each true cluster (rows) is each detection (columns)."""
    ra, dec, z = (np.array(column)[:, None] for column in (truth["ra"], truth["dec"], z_true))
    near = geometry.separation_arcmin(ra, dec, np.array(found["ra"]), np.array(found["dec"]))
    return (near < radius_arcmin) & (np.abs(np.array(found["z_phot"]) - z) < 0.04 * (1 + z))


def test_a_search_finds_each_cluster_once_across_tiles(filled, sky):
    found = Table(filled.json("search"))
    assert len(np.unique(pixels.pixel_of(found["ra"], found["dec"], pixels.TILE_ORDER))) > 1
    rich = found[found["richness"] > 20]
    assert matches(sky.clusters, sky.clusters["z"], found).any(axis=1).mean() > 0.85
    same = matches(sky.clusters, sky.clusters["z"], rich, 3)
    assert same.sum(axis=1).max() == 1
    assert same.any(axis=0).mean() > 0.8
    spent = (
        "SELECT max(total) FROM (SELECT sum(probability) AS total FROM memberships GROUP BY galaxy)"
    )
    assert filled.value(spent) < 1.05
    n_shuffled = filled.value("SELECT count(*) FROM shuffled_detections")
    assert n_shuffled == filled.value("SELECT n_detections FROM shuffles") < len(found) / 1.5
    assert not filled.rows("SELECT * FROM calibrations")

    verdicts = Table(filled.json("confirm"))
    assert set(verdicts["status"][verdicts["richness"] > 30]) == {"confirmed"}
    assert "only a `cluster` run" in filled("calibrate", status=2).stderr
    filled("export", "--out", "found.fits")
    assert len(Table.read(filled.folder / "found.fits")) == len(found)
    filled("report", "--out", "report")
    assert len(list((filled.folder / "report" / "sheets").glob("*.html"))) == len(found)


def test_a_search_may_find_nothing(filled):
    assert filled.json("search", "--set", "min_richness=1000") == []
    assert filled.json("confirm") == []


def test_a_method_that_cannot_search_says_so(filled):
    assert "works in" in filled("search", "--method", "spectral", status=2).stderr


def test_the_false_rate_is_that_of_the_best_cut_keeping_each():
    rate, floor = false_detection_rate(np.array([9.0, 5, 7, 4]), np.array([7.5, 4.5, 4.2]))
    assert rate == pytest.approx([floor, 1 / 3, 1 / 3, 3 / 4])


def test_real_groups_are_found_blind(cli, data):
    astroclust.import_galaxies(data / "sdss_field/galaxies.csv.gz", survey="sdss", db=cli.db)
    truth = Table.read(data / "sdss_field/truth.csv")
    truth = truth[truth["richness_redmapper"] > 15]
    found = astroclust.search(db=cli.db)
    # The targets are not all centrals: some lie in the outskirts of the cluster that is found.
    assert matches(truth, truth["z_true"], found).any(axis=1).mean() >= 0.65
    assert matches(truth, truth["z_true"], found, 3).any(axis=1).mean() >= 0.9
