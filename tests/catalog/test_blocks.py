"""The arrays that runs read always say what the table `galaxies` says."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust.catalog import blocks, galaxies, surveys
from astroclust.catalog.database import open_catalog
from astroclust.sky import pixels


def check(path, *, packed):
    with open_catalog(path) as db:
        survey = surveys.find_survey(db, None)
        for ranges in (None, pixels.ranges_near(np.array([150.2]), np.array([2.2]), 2.0)):
            rows = galaxies.read_galaxies(db, survey.name, blocks.names_read(survey), ranges)
            arrays = blocks.read_galaxies(db, survey, ranges)
            assert list(arrays) == list(rows)
            assert len(rows["id"])
            for name, values in rows.items():
                np.testing.assert_array_equal(arrays[name], values, strict=True)
        assert (db["galaxy_blocks"].count == db["survey_cells"].count) == packed


@pytest.mark.parametrize("own_redshifts", [False, True])
def test_blocks_follow_every_change(tmp_path, own_redshifts):
    db, rng = tmp_path / "catalog.db", np.random.default_rng(0)
    values = rng.uniform((150, 2, 18, 17), (150.5, 2.5, 22, 21), (600, 4))
    table = Table(values, names=("ra", "dec", "mag_r", "mag_i"))
    table["id"] = [f'é "{n}"' for n in range(600)]
    if own_redshifts:
        table["z_spec"] = np.where(np.arange(600) % 9, np.nan, 0.2)
    astroclust.import_galaxies(table[:500], survey="sdss", db=db)
    check(db, packed=True)
    table["mag_g"] = table["mag_r"] + 1
    astroclust.import_galaxies(table[400:], survey="sdss", db=db)
    check(db, packed=True)
    spectra = table["ra", "dec"][::7]
    spectra["z_spec"] = 0.3
    astroclust.import_spectra(spectra, db=db)
    check(db, packed=True)
    for change in (
        "UPDATE galaxies SET mag_r = NULL WHERE dec < 2.1",
        "DELETE FROM galaxies WHERE dec > 2.45",
        "INSERT INTO galaxies (survey, healpix, id, ra, dec, import_id) SELECT survey, healpix, "
        "'new', ra, dec, import_id FROM galaxies WHERE abs(dec - 2.2) < 0.01 LIMIT 1",
    ):
        with open_catalog(db) as catalog, catalog.conn:
            catalog.execute(change)
        check(db, packed=False)
        with open_catalog(db) as catalog:
            blocks.pack(catalog, surveys.find_survey(catalog, None))
        check(db, packed=True)
