import numpy as np
import pytest
from astropy.table import Table
from pytest import approx

import astroclust
from astroclust.api.review import review
from astroclust.engine.velocities.members import weigh_spectra
from astroclust.reviews.doubts import doubts
from astroclust.science import spectroscopy
from astroclust.science.columns import numbers
from astroclust.sky.cosmology import C_KM_S
from review_tools import CANDIDATES, run, tables


def weigh(members=(), others=(), z_phot=0.3, richness=30):
    """Members are (z_spec, probability, center_probability); others are redshifts."""
    member_z, probability, central = np.reshape(np.array(members, float), (-1, 3)).T
    z = np.append(member_z, others)
    spectra = {"ra": 10 + 1e-3 * np.arange(len(z)), "dec": 0 * z, "z_spec": z, "z_spec_err": 0 * z}
    listed = {name: column[: len(member_z)] for name, column in spectra.items()}
    listed |= {"probability": probability, "center_probability": central}
    peak = {"z_phot": z_phot, "z_phot_err": 0.015, "richness": richness}
    return weigh_spectra(listed, spectra, (10, 0), **peak, cosmology=astroclust.Cosmology())


def around(z, n):
    return z + np.linspace(-0.003, 0.003, n)


def test_one_spectrum_counts_only_where_it_fits_the_photometry():
    assert weigh([(0.31, 0.96, 0)])["z_spec"] == 0.31
    stray = weigh([(0.255, 0.96, 0)])
    assert (stray["n_spec"], stray["z_spec_rival"], stray["n_spec_rival"]) == approx((0, 0.255, 1))
    assert weigh([(0.255, 1, 1)])["z_spec"] == 0.255
    far_central = weigh([(0.1, 1, 1)])
    assert (far_central["n_spec"], far_central["z_spec_rival"]) == approx((0, 0.1))


def test_agreeing_members_overrule_z_phot_and_a_lone_spectrum_at_it():
    found = weigh([(0.3, 0.99, 0), *((z, 0.9, 0) for z in around(0.2, 8))], around(0.2, 8))
    assert (found["n_spec"], found["z_spec"]) == (16, approx(0.2, abs=1e-4))
    assert np.isnan(found["z_spec_rival"])


def test_a_foreground_cluster_is_flagged_and_not_adopted():
    found = weigh([(0.3, 1, 1)], around(0.1, 40))
    assert (found["z_spec"], found["n_spec_rival"]) == (0.3, 40)
    assert found["z_spec_rival"] == approx(0.1, abs=0.002)
    assert weigh([], around(0.1, 40))["n_spec"] == 0
    assert weigh([], around(0.31, 8))["n_spec"] == 8


def test_a_poor_peak_chosen_in_review_does_not_yield_to_the_cluster_in_front():
    found = weigh([], around(0.16, 10), richness=3.5)
    assert (found["n_spec"], found["n_spec_rival"]) == (0, 10)
    assert np.isnan(found["z_spec"])
    assert weigh([], around(0.31, 10), richness=3.5)["n_spec"] == 10


@pytest.mark.parametrize("errors", [[400], [30, 30, 30, 1200]])
def test_the_dispersion_is_free_of_the_errors_of_measurement(errors):
    rng = np.random.default_rng(1)
    error = np.resize(errors, 40)
    per_km_s = 1.4 / C_KM_S
    fits = [
        spectroscopy.kinematics(
            0.4 + rng.normal(0, np.hypot(500, error)) * per_km_s, error * per_km_s
        )
        for _ in range(150)
    ]
    sigma, sigma_err = np.transpose([(fit.sigma_v, fit.sigma_v_err) for fit in fits])
    assert sigma.mean() == approx(500, rel=0.04)
    assert sigma_err.mean() == approx(sigma.std(), rel=0.25)


def test_no_dispersion_where_the_errors_explain_the_spread():
    found = spectroscopy.kinematics(around(0.3, 9), np.full(9, 0.01))
    assert np.isnan(found.sigma_v)
    assert found.z_spec_err == approx(0.01 / 3, rel=0.05)


def test_a_peak_chosen_in_review_is_weighed_like_the_first(cli):
    galaxies, spectra = tables()
    spectra = Table({**spectra.columns, "z_spec_err": np.full(len(spectra), 0.002)})
    astroclust.import_galaxies(galaxies, survey="made-up", db=cli.db)
    astroclust.import_spectra(spectra, db=cli.db)
    pair = Table(rows=[("pair", *CANDIDATES["pair"][:2])], names=["name", "ra", "dec"])
    astroclust.import_candidates(pair, db=cli.db)
    [first] = run(cli.db, shift=0.12, furthest_first=True)
    run(cli.db, shift=0.12)
    [chosen] = review("pair", peak=2, db=cli.db)
    assert (first["z_phot"], first["z_best"]) == approx((0.62, 0.503), abs=1e-4)
    z = np.array(spectra["z_spec"][6:12])
    without_errors = spectroscopy.kinematics(z).sigma_v
    assert np.hypot(first["sigma_v"], 0.002 * C_KM_S / 1.503) == approx(without_errors, rel=0.15)
    for name in ("z_spec", "z_spec_err", "n_spec", "sigma_v", "sigma_v_err"):
        assert chosen[name] == approx(first[name])


def test_spectra_beat_z_known_unless_the_redshift_is_fixed(filled):
    found = "SELECT * FROM results WHERE run_id = ? AND z_spec > 0 AND z_known > 0"
    for fixed in (False, True):
        astroclust.cluster(fix_redshift=fixed, workers=1, db=filled.db)
    for number, origin, source in ((1, "spectroscopic", "z_spec"), (2, "known", "z_known")):
        rows = filled.rows(found, number)
        assert {row["z_best_origin"] for row in rows} == {origin}
        assert all(row["z_best"] == row["z_richness"] == row[source] for row in rows)


@pytest.mark.parametrize("folders", [["sdss_cones"], ["sdss_field", "sdss_cones"]])
def test_real_spectra_against_real_photometry(cli, data, folders):
    for folder in folders:
        [galaxies] = (data / folder).glob("galaxies.*")
        astroclust.import_galaxies(galaxies, survey="sdss", db=cli.db)
        astroclust.import_candidates(data / folder / "candidates.csv", db=cli.db)
        astroclust.import_spectra(data / folder / "spectra.csv", db=cli.db)
    table = astroclust.cluster(workers=1, db=cli.db)
    table["doubts"] = doubts(table)
    rows = {row["candidate"]: row for row in table}
    dusty = rows["c328p33+0p19"]
    assert dusty["z_best"] == approx(0.2164, abs=0.001) and dusty["n_spec"] >= 15
    assert "against z_phot" in dusty["doubts"]
    if "sdss_field" in folders:
        # Its one spectrum is the central galaxy's. It lies 0.03 from z_phot, and is the truth.
        lone = rows["F22"]
        assert (lone["n_spec"], lone["z_best"]) == (1, approx(0.4165, abs=0.001))
        assert lone["doubts"] or abs(lone["z_phot"] - lone["z_spec"]) < 2 * lone["z_phot_err"]
    # A lone spectrum far from z_phot may give the redshift only if it is the central galaxy's.
    members = astroclust.memberships(db=cli.db)
    central = members["z_spec"][members["center_probability"].filled(0) > 0.5].compressed()
    z_spec, z_phot, error = (numbers(table, k) for k in ("z_spec", "z_phot", "z_phot_err"))
    lone = (numbers(table, "n_spec") == 1) & (abs(z_spec - z_phot) > 2 * error)
    assert np.isin(z_spec[lone], central).all()


def test_spectra_confirm_a_cluster_that_the_photometry_lacks(data, cli):
    rng = np.random.default_rng(0)
    galaxies = Table.read(next((data / "sdss_field").glob("galaxies.*")), format="ascii.csv")
    ra, dec = (np.median(galaxies[name]) + np.array([0, 0.2]) for name in ("ra", "dec"))
    offsets = rng.normal(0, 0.008, (2, 25))
    spectra = {"ra": ra[0] + offsets[0], "dec": dec[0] + offsets[1]}
    spectra["z_spec"] = rng.normal(0.95, 0.003, 25)
    astroclust.import_galaxies(galaxies, survey="sdss", db=cli.db)
    astroclust.import_spectra(Table(spectra), db=cli.db)
    astroclust.import_candidates(Table({"name": ["far", "blank"], "ra": ra, "dec": dec}), db=cli.db)
    astroclust.cluster(workers=1, db=cli.db)
    astroclust.calibrate(randoms=1000, workers=1, db=cli.db)
    far, blank = astroclust.confirm(workers=1, db=cli.db)
    assert (far["status"], far["confirmed_by"]) == ("confirmed", "spectra")
    assert far["z_best"] == approx(0.95, abs=0.003)
    members = astroclust.memberships(candidate="far", db=cli.db)
    assert far["n_spec"] == np.ma.count(members["z_spec"][members["is_member"] > 0]) >= 23
    assert blank["n_spec"] == 0 and blank["p_false_spec"] is np.ma.masked
