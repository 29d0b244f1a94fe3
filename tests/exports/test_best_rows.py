"""Exports, masses and the methods paragraph of several runs, of one, and of none."""

import numpy as np
import pytest
from pytest import approx

import astroclust
from astroclust.colors.absolute import absolute_magnitudes
from astroclust.colors.spectrum import tracks_of
from astroclust.exports.layouts import clevar_clusters
from astroclust.photometry import filters_named


@pytest.fixture(scope="module")
def _surveys(sky, tmp_path_factory):
    """A deep part, a shallow whole, and velocities."""
    db, galaxies = tmp_path_factory.mktemp("surveys") / "astroclust.db", sky.galaxies
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    parts = {"s82": galaxies["dec"] > np.median(galaxies["dec"]), "sdss": galaxies["mag_i"] < 21}
    for survey, rows in parts.items():
        astroclust.import_galaxies(galaxies[rows], survey=survey, db=db)
        astroclust.cluster(survey=survey, workers=1, db=db)
        astroclust.calibrate(randoms=300, prior_purity=0.8, workers=1, db=db)
        astroclust.confirm(max_p_false=0.1, db=db)
    astroclust.dynamics(survey="sdss", workers=1, db=db)
    return db


@pytest.fixture
def surveys(cli, _surveys):
    cli.db.write_bytes(_surveys.read_bytes())
    return cli


def test_export_and_physics_give_the_rows_of_the_view(surveys):
    view = surveys.rows("SELECT * FROM clusters WHERE status = 'confirmed' ORDER BY candidate_id")
    table = astroclust.export(surveys.folder / "a.fits", status="confirmed", db=surveys.db)
    for name in ("candidate", "survey", "richness", "sigma_v"):
        assert table[name].tolist() == [row[name] for row in view]
    assert set(table["survey"]) == {"s82", "sdss"}
    assert "sees it best" in table.meta["methods"]
    assert f"In all, {len(view)} are confirmed" in table.meta["methods"]
    assert {table.meta["run"], *(run["run"] for run in table.meta["other_runs"])} >= {1, 2}
    masses = [r["m500_best_msun"] for r in surveys.json("physics") if r["status"] == "confirmed"]
    assert masses == table["m500_best_msun"].tolist() and any(masses)

    members = astroclust.export(
        surveys.folder / "m.fits", members=True, status="confirmed", db=surveys.db
    )
    assert set(zip(members["candidate"], members["survey"], strict=True)) == {
        (row["candidate"], row["survey"]) for row in view
    }
    assert members["mag_i"][members["survey"] == "sdss"].max() < 21
    brightest = members[members["center_probability"].filled(0) > 0.5]
    assert -24.5 < np.ma.median(brightest["absolute_mag"]) < -22


def test_the_paragraph_quotes_the_one_purity(surveys):
    table = astroclust.purity(1, db=surveys.db)
    [purity] = table["purity"][table["max_p_false"] == 0.1]
    assert f"purity of that sample at {purity:.0%}" in astroclust.methods_paragraph(
        1, db=surveys.db
    )
    of_velocities = astroclust.methods_paragraph(3, db=surveys.db)
    assert "after Evrard" not in of_velocities and "random" not in of_velocities


def test_completeness_is_quoted_within_the_surveys_depth(surveys):
    grid = {"richness": (40,), "redshifts": (0.3, 1.5), "injections": 40}
    near, far = astroclust.completeness(2, **grid, workers=1, db=surveys.db)["completeness"]
    paragraph = astroclust.methods_paragraph(2, db=surveys.db)
    assert "at z = 0.3, within the survey's depth" in paragraph
    assert f"), {near:.0%} are confirmed" in paragraph
    assert f"beyond the survey's depth, {far:.0%} are confirmed" in paragraph


def test_a_richness_counted_again_in_review_gives_a_mass(surveys):
    found = astroclust.results(1, db=surveys.db)
    row = found[np.ma.argmax(found["richness"])]
    # As if the run had taken another structure for this one.
    surveys.rows("UPDATE detections SET z_phot = z_phot + 0.3 WHERE run_id = 1")
    [moved] = astroclust.review(row["candidate"], z=row["z_phot"], run=1, db=surveys.db)
    assert moved["m500_richness_msun"] == approx(row["m500_richness_msun"], rel=0.3)


@pytest.mark.parametrize("form", ["fits", "csv", "tex", "mrt", "reg"])
def test_a_list_with_no_run_exports_with_its_own_mass(cli, data, form):
    astroclust.import_candidates(data / "cluster_catalogs" / "mcxc.fits", db=cli.db)
    table = astroclust.export(cli.folder / f"list.{form}", db=cli.db)
    assert len(table) == 1743 and "1,743 have published redshifts" in table.meta["methods"]
    if form == "fits":
        assert "richness_err" in table.colnames and "depth_mag" not in table.colnames
        assert 1.2 < np.ma.median(table["m500_best_msun"] / table["m500_known_msun"]) < 2


def test_one_galaxy_has_one_absolute_magnitude_from_any_band():
    sdss, z = filters_named("sdss"), np.array([0.02, 0.25, 0.5])
    rows = np.searchsorted(astroclust.colors.REDSHIFTS, z - 1e-6)
    mags = {f"mag_{name}": tracks_of(sdss.bands[name]).central[rows] for name in "gri"}
    universe = astroclust.Cosmology()
    every = absolute_magnitudes(mags, z, sdss, universe)
    assert absolute_magnitudes({"mag_g": mags["mag_g"]}, z, sdss, universe) == approx(every)
    # Nearby, the K-correction vanishes; and an L* galaxy has M_r of about -21.7.
    modulus = 5 * np.log10(universe.luminosity_distance_mpc(0.02)) + 25
    assert every[0] == approx(mags["mag_r"][0] - modulus, abs=0.05)
    assert every == approx(-21.9, abs=0.4)


def test_other_programs_get_the_error_of_the_redshift_beside_it(filled):
    def errors(layout, column):
        return astroclust.export(filled.folder / "a.fits", layout=layout, db=filled.db)[column]

    with pytest.raises(astroclust.UsageError, match="no members before a run"):
        astroclust.export(filled.folder / "a.tex", members=True, db=filled.db)
    found = astroclust.cluster(workers=1, db=filled.db)
    astroclust.review(found["candidate"][0], z=found["z_phot"][0] + 0.3, z_err=0.002, db=filled.db)
    redmapper = errors("redmapper", "Z_LAMBDA_E")
    assert np.isnan(redmapper[0]) and redmapper[1] == found["z_phot_err"][1]
    assert errors("clevar", "z_err")[0] == 0.002

    # A published redshift that is not that of the members lends them no error.
    found["z_best"][1], found["z_best_err"][1] = 1.5, 0.001
    halo = clevar_clusters(found, None, astroclust.Cosmology())[1]
    assert (halo["z"], halo["z_err"]) == (found["z_richness"][1], found["z_phot_err"][1])
