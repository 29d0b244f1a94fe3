"""Optical centres: unknown ones are NULL, a host's is its own, and lengths are at z_best."""

import numpy as np
import pytest
from astropy.table import Table, vstack

import astroclust
from astroclust.reviews.doubts import doubts
from astroclust.science.columns import numbers
from astroclust.sky import geometry

CENTER = ("center_ra", "center_dec", "center_offset_arcmin", "center_offset_kpc")


@pytest.fixture(scope="module")
def rich():
    return astroclust.simulate_sky(
        area_deg2=2,
        seed=3,
        depth="single",
        holes_per_deg2=0,
        clusters_per_deg2=2.5,
        richness_range=(70, 150),
        z_range=(0.15, 0.25),
        projected_fraction=0,
    )


def clustered(db, galaxies, candidates):
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_candidates(candidates, db=db)
    return astroclust.cluster(db=db, workers=1)


def beside(clusters, error_arcsec):
    """Positions 5 arcmin north and south of each cluster."""
    places = vstack([clusters["ra", "dec"]] * 2)
    places["dec"] += np.repeat([5 / 60, -5 / 60], len(clusters))
    places["position_err_arcsec"] = error_arcsec
    return places


@pytest.mark.parametrize("error_arcsec", [10.0, 180.0])
def test_a_candidate_on_the_outskirts_is_judged_by_its_position_error(cli, rich, error_arcsec):
    found = clustered(cli.db, rich.galaxies, beside(rich.clusters, error_arcsec))
    hosts = vstack([rich.clusters] * 2)
    miss = geometry.separation_arcmin(
        numbers(found, "center_ra"), numbers(found, "center_dec"), hosts["ra"], hosts["dec"]
    )
    on_host = miss < 0.01
    assert on_host.mean() >= 0.6
    assert np.nanmax(miss) < 2
    assert np.nanmedian(numbers(found, "richness") / hosts["richness"]) == pytest.approx(
        1, abs=0.15
    )
    assert np.allclose(numbers(found, "center_offset_arcmin")[on_host], 5, atol=0.01)
    score = numbers(found, "score")[on_host]
    doubted = np.char.find(doubts(found), "kpc away")[on_host] >= 0
    if error_arcsec < 60:
        assert np.median(score) < -0.5
        assert doubted.all()
    else:
        assert (score > 0.5).all()
        assert not doubted.any()


def test_a_cluster_without_bright_galaxies_has_no_centre(cli, rich):
    galaxies = rich.galaxies[rich.galaxies["mag_total"] > 18.6]
    clustered(cli.db, galaxies, rich.clusters["name", "ra", "dec"])
    found = astroclust.confirm(db=cli.db, workers=1)
    assert (found["status"] == "confirmed").all()
    assert (found["n_members"] > 10).all()
    assert all(np.isnan(numbers(found, name)).all() for name in CENTER)
    assert all("no central galaxy" in text for text in doubts(found))
    assert cli.value("SELECT count(center_ra) FROM peaks WHERE peak = 1") == 0
    cli("export", "--out", "out.csv")
    assert Table.read(cli.folder / "out.csv")["center_ra"].mask.all()

    blind = astroclust.search(db=cli.db, workers=1)
    centered = np.isfinite(numbers(blind, "center_ra"))
    assert not centered.all()
    at = (numbers(blind, name)[centered] for name in ("center_ra", "center_dec"))
    assert (geometry.nearest_within(*at, galaxies["ra"], galaxies["dec"], 1e-4) >= 0).all()


def test_the_offset_in_kpc_is_at_z_best(filled):
    found = astroclust.cluster(db=filled.db, workers=1)
    assert np.sum(found["z_best_origin"] == "spectroscopic") >= 3
    scale = astroclust.Cosmology().kpc_per_arcmin(numbers(found, "z_best"))
    expected = numbers(found, "center_offset_arcmin") * scale
    assert numbers(found, "center_offset_kpc") == pytest.approx(expected, rel=1e-6, nan_ok=True)
