"""The density analysis, against direct counts and against the authors' own tables."""

import numpy as np
import pytest
from astropy.table import Table

from astroclust import AstroclustError, Cosmology, Field, Positions, Tile
from astroclust.science import density
from astroclust.sky import geometry


def test_each_cut_removes_its_galaxy():
    rows = [
        (0.3, 0.03, 20.0, 0.05, True),
        (0.3, np.nan, 20.0, np.nan, True),
        (0.03, 0.01, 20.0, 0.05, False),
        (1.0, 0.03, 20.0, 0.05, False),
        (0.3, 0.16, 20.0, 0.05, False),
        (0.3, 0.03, 23.0, 0.05, False),
        (0.3, 0.03, 20.0, 0.3, False),
        (np.nan, 0.03, 20.0, 0.05, False),
        (0.3, 0.03, np.nan, 0.05, False),
    ]
    *values, expected = np.array(rows).T
    columns = dict(zip(("z_phot", "z_phot_err", "mag_i", "mag_i_err"), values, strict=True))
    assert np.array_equal(density.usable(columns), expected)


def test_galaxies_without_photo_z_are_pointed_to_train():
    with pytest.raises(AstroclustError, match="astroclust train"):
        density.usable({"mag_i": np.ones(3)})


def test_counts_keep_to_the_window_and_the_radii():
    # At z = 0.3 the window is 0.248-0.352, and 500 kpc is 1.87 arcmin.
    north = np.array([0.5, 0.9, 1.1, 1.85, 1.9, 0.5, 0.5])
    z_phot = np.array([0.25, 0.35, 0.3, 0.3, 0.3, 0.245, 0.355])
    columns = {"ra": np.zeros(7), "dec": north / 60, "z_phot": z_phot, "mag_i": np.full(7, 20)}
    wide, core = density.counts(Field(columns, ra=0, dec=0), [0.3, 0.7])
    assert (wide.tolist(), core.tolist()) == ([4, 0], [2, 0])


def test_a_tile_gives_what_its_fields_give_across_ra_zero():
    rng = np.random.default_rng(1)
    ra, dec = geometry.from_plane(*rng.uniform(-15, 15, (2, 6000)), 0, 40)
    columns = {"ra": ra, "dec": dec, "z_phot": rng.random(6000), "mag_i": rng.uniform(20, 24, 6000)}
    tile = Tile(columns, 0, 40, Cosmology())
    positions = Positions(ra[:40] + 0.001, dec[:40], np.full(40, np.nan))
    z = rng.uniform(0.05, 1.2, (40, 3))
    z[0], z[1, 1], z[2, 2] = np.nan, 0, 1.9
    expected = [
        density.densities(*density.counts(field, trial), trial, tile.cosmology)
        for field, trial in zip(tile.fields(positions, 10), z, strict=True)
    ]
    found = np.array(density.tile_densities(tile, positions, z))
    np.testing.assert_allclose(found, np.swapaxes(expected, 0, 1))
    assert np.isnan(found).sum() == 8
    assert np.nanmean(found) > 0.3


def test_bin_statistics():
    z = [0.1, 0.15, 0.19, 0.3, 0.8, 0.85, np.nan, 0.15]
    wide = np.array([1, 2, 3, 5, 7, 9, 9, np.nan])
    table = density.bin_statistics(z, wide, 2 * wide)
    assert table.keys() == density.PUBLISHED_TABLE_2.keys()
    assert table["n"].tolist() == [3, 0, 1, 0, 0, 0, 1]
    np.testing.assert_allclose(table["mean_500kpc"][:3], [2, np.nan, 5])
    np.testing.assert_allclose(table["std_1arcmin"][:3], [2, np.nan, np.nan])


def test_clipping_removes_a_cluster_among_random_positions():
    values = np.append(np.tile([0.9, 1.1], 50), 30)
    assert density.bin_statistics(0.25, values, values)["mean_500kpc"][1] > 1.25
    clipped = density.bin_statistics(0.25, values, values, clip_sigma=3)
    assert clipped["mean_500kpc"][1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("z", "wide", "core", "n_spec", "expected"),
    [
        (0.35, 1.4, 2.1, 0, (True, True, True)),
        (0.35, 1.3, 2.1, 0, (False, True, False)),
        (0.35, 1.3, 2.1, 1, (False, True, True)),
        (0.35, 1.4, 2.0, 5, (True, False, False)),
        (0.09, 9, 9, 1, (False, False, False)),
        (0.81, 9, 9, 1, (False, False, False)),
        (np.nan, np.nan, np.nan, 0, (False, False, False)),
    ],
)
def test_rule(z, wide, core, n_spec, expected):
    assert density.density_rule(z, wide, core, n_spec, density.PUBLISHED_TABLE_2) == expected


def test_a_bin_of_one_cluster_judges_nothing():
    reference = density.bin_statistics([0.15, 0.25, 0.25], [1, 1, 2], [1, 1, 2])
    assert density.density_rule([0.15, 0.25], 9, 9, 0, reference)[2].tolist() == [False, True]
    assert np.isnan(density.thresholds(0.15, reference)).all()


def test_the_authors_bcg_offsets(data):
    table = Table.read(data / "stripe82" / "published_table1.csv")
    arcmin = geometry.separation_arcmin(
        table["RA_Xray"], table["DEC_Xray"], table["RA_BCG"], table["DEC_BCG"]
    )
    np.testing.assert_allclose(arcmin, table["BCGoffset_arcmin"], rtol=0.005)
    kpc = arcmin * Cosmology().kpc_per_arcmin(table["z_p"])
    np.testing.assert_allclose(kpc, table["BCGoffset_kpc"], rtol=0.005)


def test_the_authors_densities_and_flags(data):
    table = Table.read(data / "stripe82" / "published_table3.csv")
    wide, _ = density.densities(table["N_Zp"], np.nan, table["z_p"], Cosmology())
    np.testing.assert_allclose(wide, table["Galaxy Density"], rtol=0.005)
    # The table has no counts within 1 arcmin; it says only that all passed.
    flag, _, confirmed = density.density_rule(
        table["z_p"], wide, np.inf, table["N_Zs"], density.PUBLISHED_TABLE_2
    )
    assert np.array_equal(flag, table["F_500kpc"])
    assert confirmed.all()
