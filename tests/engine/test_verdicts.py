"""What may judge a run, and that empty sky is not confirmed."""

from dataclasses import dataclass

import numpy as np
import pytest
from astropy.table import Table, vstack

import astroclust
from astroclust import AstroclustError
from astroclust.science import density
from astroclust.sky import geometry


@dataclass(frozen=True)
class Crowding(astroclust.Method):
    scale_arcmin: float = 0.7
    field_radius_arcmin = 2.0
    #: Stands for a model, or for code that is edited under one name.
    gain = 1.0

    def membership(self, field):
        return self.gain * np.exp(-field.separation_arcmin / self.scale_arcmin)


@dataclass(frozen=True)
class Lookalike(Crowding):
    pass


def randoms_near(db, places, radius_arcmin):
    randoms = astroclust.sql("SELECT ra, dec FROM randoms", db=db)
    near = geometry.nearest_within(*randoms.values(), places["ra"], places["dec"], radius_arcmin)
    return np.mean(near >= 0)


def test_blank_positions_among_real_candidates_pass_at_the_stated_rate(filled, sky):
    astroclust.cluster(method=Crowding(), workers=1, db=filled.db)
    astroclust.calibrate(method=Crowding(), randoms=3000, workers=1, db=filled.db)
    cut = np.quantile(astroclust.sql("SELECT score FROM randoms", db=filled.db)["score"], 0.95)
    blank = sky.random_positions(3000, seed=5)
    astroclust.import_candidates(blank, db=filled.db)
    found = astroclust.cluster(method=Crowding(), workers=1, db=filled.db)
    scores = np.ma.compressed(found["score"][np.isin(found["candidate"], blank["name"])])
    assert np.mean(scores >= cut) == pytest.approx(0.05, abs=0.015)


def test_randoms_avoid_the_clusters_that_the_sky_was_cut_out_round(cli, sky):
    # Six copies of one cone, a degree or more apart.
    center = sky.candidates[np.argmin(np.abs(sky.candidates["dec"]))]
    east, north = geometry.to_plane(*sky.galaxies["ra", "dec"].values(), *center["ra", "dec"])
    inside = np.hypot(east, north) < 10
    places = Table({"ra": 30.0 + np.arange(6), "dec": np.zeros(6)})
    cones = [
        Table(geometry.from_plane(east[inside], north[inside], *place), names=["ra", "dec"])
        for place in places
    ]
    galaxies = vstack(cones)
    galaxies["mag_i"] = np.tile(sky.galaxies["mag_i"][inside], len(places))
    astroclust.import_galaxies(galaxies, survey="cones", db=cli.db)
    astroclust.import_candidates(places, db=cli.db)
    astroclust.cluster(method=Crowding(), workers=1, db=cli.db)
    for asked, used in ((None, 2), (0, 0), (3, 3)):
        options = {"randoms": 500, "clearance_arcmin": asked, "workers": 1}
        astroclust.calibrate(method=Crowding(), **options, db=cli.db)
        assert cli.value("SELECT clearance_arcmin FROM calibrations") == used
        assert (randoms_near(cli.db, places, max(used, 2)) == 0) == (used > 0)


def test_only_the_method_that_made_a_run_can_calibrate_it(filled, monkeypatch):
    astroclust.cluster(method=Crowding(), workers=1, db=filled.db)
    options = {"randoms": 100, "workers": 1, "db": filled.db}
    with pytest.raises(AstroclustError, match="not this one"):
        astroclust.calibrate(method=Lookalike(), **options)
    with monkeypatch.context() as patch:
        patch.setattr(Crowding, "gain", 0.9)
        with pytest.raises(AstroclustError, match="no longer gives the scores of run 1"):
            astroclust.calibrate(method=Crowding(), **options)
    assert filled.value("SELECT count(*) FROM calibrations") == 0
    same = astroclust.calibrate(method=Crowding(), **options)
    other_values = astroclust.calibrate(method=Crowding(scale_arcmin=0.1), **options)
    assert other_values["p_false"].tolist() == same["p_false"].tolist()


def test_commands_say_that_a_run_is_stale(filled):
    astroclust.cluster(method=Crowding(), workers=1, db=filled.db)
    table = astroclust.calibrate(method=Crowding(), randoms=200, workers=1, db=filled.db)
    assert table.meta["notes"] == []
    filled("import", "candidates", filled.write("late.csv", "name,ra,dec\nlate,0.1,0.1\n"))
    for command in ("confirm", "targets --out t.fits", "review --list", "validate"):
        assert "late.csv" in filled(*command.split()).stderr, command


def test_a_threshold_is_never_one_that_empty_sky_passes():
    unlike = density.bin_statistics([0.25, 0.25], [0.5, 9], [1, 12])
    assert np.isnan(density.thresholds(0.25, unlike)).all()
    assert not density.density_rule(0.25, 0, 0, 1, unlike)[2]
    field = density.bin_statistics(0.25, [0.1, 0.2, 0.3], [0.0, 0.3, 0.6])
    assert density.thresholds(0.25, unlike, field) == pytest.approx((0.4, 0.9))
    alike = density.bin_statistics(0.25, [2, 3, 4], [3, 4, 5])
    assert density.thresholds(0.25, alike, field) == pytest.approx((2, 3))


def test_two_unlike_known_clusters_do_not_confirm_empty_sky(filled, sky):
    filled.rows("DELETE FROM candidates")
    astroclust.import_candidates(sky.random_positions(400, seed=2), db=filled.db)
    found = astroclust.cluster(workers=1, db=filled.db)
    astroclust.calibrate(randoms=500, workers=1, db=filled.db)
    in_bin = found[np.ma.filled((found["z_phot"] >= 0.3) & (found["z_phot"] < 0.4), False)]
    in_bin.sort("density_1arcmin")
    for name in in_bin["candidate"][[0, -1]]:
        filled.rows("UPDATE candidates SET z_known = 0.35 WHERE name = ?", name)
    judged = astroclust.confirm(rule="density", db=filled.db)
    status = judged["status"][np.isin(judged["candidate"], in_bin["candidate"])]
    assert len(status) > 15
    assert status.tolist().count("unconfirmed") > len(status) / 2
