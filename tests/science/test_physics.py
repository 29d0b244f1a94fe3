import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from astropy import units
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from pytest import approx

import astroclust
from astroclust import Cosmology, UsageError
from astroclust.api.physics import set_flux_band
from astroclust.api.review import review
from astroclust.column_table import PHYSICAL
from astroclust.science import plasma, scaling
from astroclust.science.mass_relations import RELATIONS, to_m500c
from astroclust.science.physics import add_physics, relations
from review_tools import judged, run

_chiu = RELATIONS["chiu2022"].mass_msun


@pytest.fixture
def ran(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def test_mcxc_luminosities_give_back_its_masses_and_radii(data):
    mcxc = Table.read(data / "cluster_catalogs" / "mcxc.fits", unit_parse_strict="silent")
    # Most MACS entries have masses that were not derived from their luminosities.
    mcxc = mcxc[~np.char.startswith(np.asarray(mcxc["OName"], str), "MACS")]
    assert len(mcxc) > 1700
    lx, z, m500, r500 = (np.asarray(mcxc[name]) for name in ("L500", "z", "M500", "R500"))
    mass = scaling.m500_from_luminosity(lx * 1e44, z, Cosmology())
    assert mass / 1e14 == approx(m500, rel=0.05)
    assert scaling.r500_kpc(mass, z, Cosmology()) / 1000 == approx(r500, rel=0.02)


@pytest.mark.parametrize(
    ("band", "tolerance"), [((0.5, 2), 0.01), ((0.2, 12), 0.01), ((2, 10), 0.05)]
)
def test_a_luminosity_gives_back_its_flux(band, tolerance):
    cosmology = Cosmology()
    flux, z = np.meshgrid(np.logspace(-16, -11, 30), np.linspace(0.01, 1.5, 30))
    lx = scaling.luminosity_erg_s(flux, *band, z, cosmology)
    kt = scaling.temperature_kev(scaling.m500_from_luminosity(lx, z, cosmology), z, cosmology)
    seen = plasma.band_share(band[0] * (1 + z), band[1] * (1 + z), kt)
    sphere = 4 * np.pi * FlatLambdaCDM(70, 0.3).luminosity_distance(z).to_value(units.cm) ** 2
    assert lx * seen / plasma.band_share(0.1, 2.4, kt) / sphere / flux == approx(1, rel=tolerance)


def test_lines_keep_a_groups_band_ratio_near_a_clusters():
    ratios = scaling.k_correction(0, np.array([1.0, 2.0, 5.0, 8.0]), 0.5, 2.0)
    assert ratios == approx(1.62, rel=0.07)
    assert plasma.bremsstrahlung(0.1, 2.4, 1.0) / plasma.bremsstrahlung(0.5, 2.0, 1.0) > 2


def test_the_relations_at_their_pivots_and_under_another_h0():
    usual, other = Cosmology(), Cosmology(h0=100)
    assert scaling.m200m_from_richness(40, 0.35, usual) == approx(3.081e14)
    assert scaling.m200_from_dispersion(1082.9, 0, other) == approx(1e15)
    masses = [
        scaling.m500_from_luminosity(scaling.luminosity_erg_s(1e-13, 0.5, 2, 0.3, c), 0.3, c)
        for c in (usual, other)
    ]
    assert masses[1] / masses[0] == approx(0.7)


def test_a_flux_needs_its_band(ran):
    assert "4 fluxes give no luminosity" in ran("physics").stderr
    [pair, _, blank, _] = ran.json("physics", "--band", 0.5, 2)
    assert pair["lx_erg_s"] == approx(
        scaling.luminosity_erg_s(1e-13, 0.5, 2, pair["z_best"], Cosmology())
    )
    assert pair["lx_erg_s_err"] / pair["lx_erg_s"] == approx(0.1, rel=0.2)
    assert blank["lx_erg_s"] is None

    ran.write("more.csv", "name,ra,dec,flux\npair,359.999,-0.1,3e-13\nother,0.2,0.2,1e-13\n")
    astroclust.import_candidates(ran.folder / "more.csv", db=ran.db)
    assert astroclust.results(db=ran.db)["lx_erg_s"].mask[:2].tolist() == [True, False]
    with pytest.raises(UsageError, match="--source"):
        set_flux_band(0.2, 2.3, db=ran.db)
    assert set_flux_band(0.2, 2.3, source="more.csv", db=ran.db) == 2
    table = astroclust.results(db=ran.db)
    assert table["flux_max_kev"][:2].tolist() == [2.3, 2]
    assert table["flux_err"][:2].tolist() == [None, 1e-14]
    with pytest.raises(UsageError, match="keV"):
        set_flux_band(500, 2000, db=ran.db)


def test_masses_follow_the_redshift_or_vanish(ran):
    set_flux_band(0.5, 2, db=ran.db)
    first = astroclust.results(db=ran.db)[0]
    [moved] = review("pair", z=0.503, db=ran.db)
    assert moved["lx_erg_s"] > 6 * first["lx_erg_s"]
    assert moved["m200m_richness_msun"] is moved["m200_sigma_msun"] is np.ma.masked
    assert review("pair", z=0.25, db=ran.db)["m200m_richness_msun"].mask.all()
    [chosen] = table = review("pair", peak=2, db=ran.db)
    assert chosen["m500_lx_msun"] == approx(moved["m500_lx_msun"], rel=1e-3)
    assert chosen["m200m_richness_msun"] == approx(
        scaling.m200m_from_richness(20, chosen["z_best"], Cosmology())
    )
    assert chosen["m200_sigma_msun"] > 3 * first["m200_sigma_msun"]
    assert "Evrard" in relations(table)["m200_sigma_msun"]


def test_no_mass_where_a_relation_does_not_hold(ran):
    table = run(ran.db, scale="counts")
    assert table["m200m_richness_msun"].mask.all()
    assert list(relations(table)) == ["m200_sigma_msun", "m500_sigma_msun", "m500_best_msun"]
    ran.rows("UPDATE detections SET sigma_v = 4600")
    assert not relations(astroclust.results(db=ran.db))


def test_a_redshift_that_may_be_no_clusters_gives_no_mass(ran):
    set_flux_band(0.5, 2, db=ran.db)
    ran.rows("UPDATE detections SET status = 'unconfirmed' WHERE number = 0")
    assert not relations(astroclust.results(db=ran.db)[:1])
    # This method cannot count the richness again at the new redshift, so it gives no mass.
    assert len(relations(review("pair", z=0.203, db=ran.db))) == 6
    assert not relations(review("pair", verdict="reject", db=ran.db))
    assert len(relations(review("pair", verdict="accept", db=ran.db))) == 6


@pytest.mark.parametrize(
    ("change", "lost", "reason"),
    [
        (
            "detections SET richness = 1.5",
            {"m200m_richness_msun", "m500_richness_msun"},
            "richness: 1.5 is outside",
        ),
        (
            "detections SET sigma_v = 90",
            {"m200_sigma_msun", "m500_sigma_msun"},
            "sigma_v: 90 is outside",
        ),
        ("candidates SET flux = 1e-18", {"m500_lx_msun", "r500_kpc"}, "no mass from L_X"),
        ("candidates SET z_known = 0.74", set(PHYSICAL), "z_known 0.740 conflicts"),
        ("detections SET z_spec_rival = 0.1, n_spec_rival = 9", set(PHYSICAL), "rival 0.100"),
    ],
)
def test_a_withheld_value_has_its_reason(ran, change, lost, reason):
    set_flux_band(0.5, 2, db=ran.db)
    assert astroclust.results(db=ran.db)["withheld"].mask.all()
    ran.rows(f"UPDATE {change}")
    set_flux_band(0.5, 2, db=ran.db)
    table = astroclust.results(db=ran.db)
    assert set(PHYSICAL) - set(relations(table[:1])) == lost
    assert all(table[f"{name}_err"].mask[0] for name in lost)
    assert reason in table["withheld"][0]
    # Where there was nothing to give, nothing is withheld.
    assert table["withheld"].mask[2:].all()


def test_a_review_settles_a_conflict_of_redshifts(ran):
    ran.rows("UPDATE candidates SET z_known = 0.74")
    pair = ran.json("physics", "--band", 0.5, 2)[0]
    assert pair["lx_erg_s"] is None and "z_known 0.740" in pair["withheld"]
    assert not relations(review("pair", note="to look at", db=ran.db))
    accepted = review("pair", verdict="accept", db=ran.db)
    assert len(relations(accepted)) == 8 and accepted["withheld"].mask.all()


def test_a_fit_to_velocities_has_one_mass(cli):
    galaxies = astroclust.simulate_nearby_cluster(seed=1)
    start = {"center": (150, 2), "cz_km_s": 9000}
    astroclust.virgo(galaxies, method="shifting-gapper", **start, db=cli.db)
    table = astroclust.export(cli.folder / "one.ecsv", db=cli.db)
    [row] = table
    by_cluster = scaling.m200_from_dispersion(row["sigma_v"], row["z_spec"], Cosmology())
    assert row["m200_msun"] == approx(by_cluster, rel=1e-3)
    assert "m200_sigma_msun" not in table.colnames and table["withheld"].mask.all()
    cited = {citation["reference"].split()[0] for citation in table.meta["citations"]}
    assert {"Evrard", "Fadda", "Dressler"} <= cited


def test_published_luminosities_need_no_run_and_give_the_published_masses(cli, data):
    listed = Table.read(data / "cluster_catalogs" / "erass1_sample.csv")
    listed = listed[(listed["m500_1e13"] > 0) & (listed["l500_1e42"] > 0)]
    candidates, published = listed["name", "ra", "dec"], np.asarray(listed["m500_1e13"]) * 1e13
    candidates["z_known"], candidates["luminosity"] = listed["z"], listed["l500_1e42"] * 1e42
    astroclust.import_candidates(candidates, db=cli.db)

    def ratios(*options):
        rows = cli.json("physics", *options)
        return np.array([row["m500_best_msun"] for row in rows], float) / published

    usual = ratios("--luminosity-band", 0.2, 2.3)
    assert np.nanmedian(usual) == approx(1, abs=0.1)
    assert np.nanmedian(usual[published > 1e15]) == approx(1, abs=0.2)
    assert np.nanmedian(usual[listed["z"] > 0.6]) < 1.45
    assert np.nanmedian(ratios("--relation", "mcxc")) == approx(0.6, abs=0.1)


@pytest.fixture(scope="module")
def haloes():
    """Drawn from another published mass function than the prior's, with two observables each."""
    from colossus.cosmology import cosmology
    from colossus.lss.mass_function import massFunction

    rng, z, universe, n = np.random.default_rng(0), 0.35, Cosmology(), 60_000
    cosmology.setCosmology("planck15", persistence="")
    grid = np.geomspace(2e13, 4e15, 3000)
    counts = massFunction(grid * 0.7, z, mdef="500c", model="despali16", q_out="dndlnM")
    # Heavy haloes are drawn more often than they occur, and weighted back.
    rows = rng.integers(0, len(grid), n)
    lx = np.geomspace(1e41, 1e47, 500)
    lx = np.exp(np.interp(np.log(grid), np.log(_chiu(lx, z, universe)), np.log(lx)))[rows]
    sigma = np.geomspace(100, 4000, 500)
    by_sigma = to_m500c(scaling.m200_from_dispersion(sigma, z, universe), "200c", z, universe)
    sigma = np.exp(np.interp(np.log(grid), np.log(by_sigma), np.log(sigma)))[rows]
    table = Table({"true": grid[rows], "weight": counts[rows], "z_best": np.full(n, z)})
    table["luminosity"] = lx * rng.lognormal(0, np.hypot(0.41, 0.1), n)
    table["sigma_v"] = sigma * rng.lognormal(0, np.hypot(0.12, 0.05), n)
    table["luminosity_err"] = 0.1 * table["luminosity"]
    table["sigma_v_err"] = 0.05 * table["sigma_v"]
    table["lx_origin"] = "luminosity"
    table["luminosity_min_kev"], table["luminosity_max_kev"] = scaling.LUMINOSITY_BAND_KEV
    add_physics(table, universe, {}, redmapper_richness=False)
    return table


@pytest.mark.parametrize("name", ["m500_lx_msun", "m500_sigma_msun", "m500_best_msun"])
def test_masses_of_haloes_are_unbiased_and_within_their_errors(haloes, name):
    mass, error = (haloes[name + end].filled(np.nan) for end in ("", "_err"))
    for low, high in pairwise([7e13, 1.5e14, 3e14, 6e14, 1.2e15]):
        rows = (mass > low) & (mass <= high)
        true, weight = haloes["true"][rows], haloes["weight"][rows]
        assert abs(np.average(np.log(mass[rows] / true), weights=weight)) < 0.05
        assert 0.6 < np.average(abs(mass[rows] - true) < error[rows], weights=weight) < 0.76


def test_proxies_of_one_halo_disagree_only_by_chance(haloes):
    assert np.sqrt(np.mean(haloes["m500_tension"] ** 2)) == approx(1, abs=0.05)


def test_the_best_mass_lies_between_the_proxies_and_leaves_out_the_withheld(ran):
    pair = ran.json("physics", "--band", 0.5, 2)[0]
    names = ["m500_lx_msun", "m500_richness_msun", "m500_sigma_msun"]
    assert min(pair[n] for n in names) < pair["m500_best_msun"] < max(pair[n] for n in names)
    assert pair["m500_best_msun_err"] / pair["m500_best_msun"] < 0.2
    ran.rows("UPDATE detections SET z_max = 0.15, sigma_v = NULL")
    pair = ran.json("physics")[0]
    assert "extrapolated" in pair["withheld"] and pair["m500_richness_msun"] is None
    assert pair["m500_best_msun"] == approx(pair["m500_lx_msun"])


def test_the_mass_function_leaves_no_file_and_no_state(tmp_path):
    code = (
        "import numpy as np, astroclust; from colossus.cosmology import cosmology as c;"
        "from astroclust.science.mass_relations import posterior;"
        "own = c.setCosmology('WMAP9', persistence='');"
        "posterior(*np.array([[1e14], [0.3], [0.2]]), astroclust.Cosmology());"
        "assert c.getCurrent() is own"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"HOME": tmp_path}, check=True)
    assert not list(tmp_path.iterdir())


def test_a_published_luminosity_is_moved_to_our_band_and_redshift(ran):
    ran.rows("UPDATE candidates SET flux = NULL, luminosity = 1e44, z_known = 0.2")
    assert "--luminosity-band" in ran("physics").stderr
    distance = FlatLambdaCDM(70, 0.3).luminosity_distance
    same_band = ran.json("physics", "--luminosity-band", 0.1, 2.4)[0]["lx_erg_s"]
    assert same_band / 1e44 == approx(float(distance(0.203) / distance(0.2)) ** 2, rel=1e-3)
    soft = ran.json("physics", "--luminosity-band", 0.5, 2)[0]["lx_erg_s"]
    assert soft / same_band == approx(1.62, rel=0.07)


def test_a_relation_is_chosen_by_name_cited_and_its_scatter_is_in_the_error(ran):
    usual = ran.json("physics", "--band", 0.5, 2)[0]
    assert usual["m500_lx_msun_err"] / usual["m500_lx_msun"] == approx(0.28, abs=0.015)
    ran("physics", "--relation", "mcxc", "--relation", "simet2017")
    table = astroclust.export(ran.folder / "out.ecsv", db=ran.db)
    assert table["m500_lx_msun"][0] == approx(
        scaling.m500_from_luminosity(usual["lx_erg_s"], usual["z_best"], Cosmology())
    )
    cited = {citation["reference"].split()[0] for citation in table.meta["citations"]}
    assert {"Piffaretti", "Simet"} <= cited and not {"Chiu", "McClintock"} & cited
    assert "Piffaretti et al. 2011" in table.meta["methods"]
    assert "one of chiu2022" in ran("physics", "--relation", "mine", status=2).stderr


@pytest.mark.parametrize(("definition", "z"), [("200c", 0.0), ("200m", 0.0), ("200m", 1.0)])
def test_m500c_lies_on_the_same_nfw_profile(definition, z):
    universe, mass = FlatLambdaCDM(70, 0.3), 4e14
    amplitude, by_mass, by_z = {"200c": (5.71, -0.084, -0.47), "200m": (10.14, -0.081, -1.01)}[
        definition
    ]
    c = amplitude * (mass * 0.7 / 2e12) ** by_mass * (1 + z) ** by_z
    m500 = to_m500c(mass, definition, z, Cosmology())
    overdensity = 200 * (universe.Om(z) if definition == "200m" else 1)
    x = c * np.array([np.cbrt(m500 / mass * overdensity / 500), 1])
    inner, outer = np.log1p(x) - x / (1 + x)
    assert m500 / mass == approx(inner / outer, rel=1e-4)


@pytest.mark.parametrize(
    ("z_known", "kind", "prefer", "origin"),
    [
        (0.21, "spectroscopic", False, "known"),
        (0.21, "photometric", False, "photometric"),
        (0.74, "spectroscopic", False, "photometric"),
        (0.74, None, True, "known"),
    ],
)
def test_z_known_stands_in_for_z_phot(ran, z_known, kind, prefer, origin):
    ran.rows("UPDATE detections SET z_spec = NULL, center_offset_arcmin = 1")
    ran.rows("UPDATE candidates SET z_known = ?, z_known_kind = ?", z_known, kind)
    astroclust.set_physics(prefer_z_known=prefer, db=ran.db)
    row = astroclust.results(db=ran.db)[0]
    assert row["z_best_origin"] == origin
    assert row["z_best"] == (z_known if origin == "known" else row["z_phot"])
    if origin == "known":
        assert row["center_offset_kpc"] == approx(Cosmology().kpc_per_arcmin(z_known))
    doubts = astroclust.doubtful(db=ran.db)
    assert any("z_known" in text for text in doubts["doubts"]) or z_known < 0.3
