import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

import astroclust
from astroclust.api.review import review
from astroclust.api.targets import targets, well_spaced
from astroclust.report.charts import write_charts
from astroclust.sky import geometry
from astroclust.sky.geometry import sexagesimal
from review_tools import judged, tables


@pytest.fixture
def cli(cli, tmp_path_factory):
    return judged(cli, tmp_path_factory)


def test_the_central_comes_first_then_the_likeliest_without_spectra(cli):
    rows = cli.json("targets", "--candidate", "pair", "--mag-limit", 18.5)
    assert [row["galaxy"] for row in rows] == [f"pair/0.2/{i}" for i in (0, 7, 8, 9, 10)]
    assert [row["priority"] for row in rows] == [1, 2, 3, 4, 5]
    assert [row["is_central"] for row in rows] == [1, 0, 0, 0, 0]
    few = targets(min_probability=0.99, db=cli.db)
    assert few["galaxy"].tolist() == ["pair/0.2/0", "=1+1/0.3/0"]


def test_targets_follow_reviews_and_later_spectra(cli):
    galaxies, _ = tables()
    review("=1+1", verdict="reject", db=cli.db)
    review("pair", peak=2, db=cli.db)
    observed = galaxies[galaxies["id"] == "pair/0.5/7"]["ra", "dec"]
    observed["z_spec"] = 0.5
    astroclust.import_spectra(observed, db=cli.db)
    table = targets(per_cluster=3, db=cli.db)
    assert table["galaxy"].tolist()[-2:] == ["pair/0.5/8", "pair/0.5/9"]
    # This method cannot count members at a new centre, so only the centre is left.
    review("pair", center="pair/0.2/20", db=cli.db)
    table = targets(per_cluster=3, db=cli.db)
    assert (table["galaxy"].tolist(), table["probability"].tolist()) == (["pair/0.2/20"], [None])
    review("pair", verdict="reject", db=cli.db)
    assert len(targets(db=cli.db)) == len(targets(unconfirmed=True, db=cli.db)) == 0


def test_the_list_is_written_with_units(cli):
    cli("targets", "--out", "targets.fits", "--per-cluster", 2)
    table = Table.read(cli.folder / "targets.fits")
    assert table["galaxy"].tolist() == ["pair/0.2/0", "pair/0.2/7", "=1+1/0.3/0", "=1+1/0.3/7"]
    assert table["ra"].unit == "deg"


def test_targets_keep_their_distance(cli):
    table = targets(min_separation_arcsec=30, db=cli.db)
    ra, dec = (np.asarray(table[name]) for name in ("ra", "dec"))
    arcsec = 60 * geometry.separation_arcmin(ra[:, None], dec[:, None], ra, dec)
    assert arcsec[np.triu_indices(len(ra), 1)].min() > 30
    assert table["is_central"].sum() == 2 and 4 < len(table) < len(targets(db=cli.db))


def test_thinning_is_that_of_taking_one_at_a_time():
    ra, dec = geometry.from_plane(*np.random.default_rng(0).uniform(-3, 3, (2, 300)), 0, 0)
    kept = []
    for i in range(300):
        if np.all(geometry.separation_arcmin(ra[i], dec[i], ra[kept], dec[kept]) > 0.5):
            kept.append(i)
    assert np.flatnonzero(well_spaced(ra, dec, 30)).tolist() == kept


def test_astropy_writes_the_tables_without_a_warning(cli):
    db = cli.db
    matched = astroclust.crossmatch(Table({"ra": [0.15], "dec": [0.1]}), db=db)
    for table in (astroclust.results(db=db), matched, astroclust.targets(db=db)):
        table.write(cli.folder / "own.fits", overwrite=True)
        assert Table.read(cli.folder / "own.fits").meta["RUN"] == 1


def test_sexagesimal_positions_and_finding_charts(cli):
    rows = cli.json("targets", "--sexagesimal", "--per-cluster", 4, "--charts", "charts")
    table = Table(rows)
    read = SkyCoord(table["ra_hms"], table["dec_dms"], unit=("hourangle", "deg"))
    assert read.separation(SkyCoord(table["ra"], table["dec"], unit="deg")).arcsec.max() < 0.02
    edge = sexagesimal(np.array([359.9999999]), np.array([-0.5]))
    assert np.ravel(edge).tolist() == ["00:00:00.000", "-00:30:00.00"]
    assert len(list(cli.folder.glob("charts/*.png"))) == 2

    chosen = targets(candidates=["pair"], per_cluster=4, db=cli.db)
    assert (targets(candidates="pair", per_cluster=4, db=cli.db) == chosen).all()
    axes = astroclust.finding_charts(chosen, db=cli.db)["pair"].axes[0]
    [rings] = (each for each in axes.collections if each.get_gid() == "target")
    expected = geometry.to_plane(chosen["ra"], chosen["dec"], 359.999, -0.1)
    np.testing.assert_allclose(rings.get_offsets().T, expected, atol=1e-6)
    assert [text.get_text() for text in axes.texts] == ["1", "2", "3", "4"]

    write_charts(chosen, cli.folder / "a.pdf", overwrite=False, db=cli.db)
    with pytest.raises(astroclust.AstroclustError, match="--overwrite"):
        write_charts(chosen, cli.folder / "a.pdf", overwrite=False, db=cli.db)
