"""Fixtures of the fetch tests."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from archive_servers import Archives, load_surveys, plain_galaxies
from astroclust.api.fetch import fetch
from astroclust.ingest.archives import services
from astroclust.sky.geometry import separation_arcmin

#: Two cones that overlap, one of them across RA 0, and one apart.
CENTERS = [(359.97, 0.0), (0.2, 0.1), (359.5, -0.3)]


@pytest.fixture
def archives(cli, monkeypatch):
    """Empty servers, at which every archive address points, in and out of this process."""
    with Archives() as servers:
        cli.env |= servers.env
        for name, url in servers.env.items():
            monkeypatch.setenv(name, url)
        monkeypatch.setattr(services, "FIRST_WAIT_SECONDS", 0.001)
        yield servers


@pytest.fixture
def held(archives):
    """The galaxies on the servers. The first 200 have a spectrum."""
    rng = np.random.default_rng(3)
    galaxies = plain_galaxies(rng.uniform(-0.8, 0.6, 1200) % 360, rng.uniform(-0.6, 0.5, 1200), rng)
    spectra = {name: galaxies[name][:200] for name in ("ra", "dec")}
    load_surveys(archives, galaxies, spectra | {"z_spec": rng.uniform(0.1, 0.6, 200)})
    return galaxies


@pytest.fixture
def small(cli, held):
    """Fetches the cones round CENTERS."""

    def run(**options):
        astroclust.import_candidates(Table(rows=CENTERS, names=("ra", "dec")), db=cli.db)
        return fetch(**{"survey": "s82", "n_randoms": 0} | options, db=cli.db)

    return run


def inside(galaxies, centers=CENTERS, radius=10):
    distances = [separation_arcmin(galaxies["ra"], galaxies["dec"], *center) for center in centers]
    return np.min(distances, axis=0) <= radius


def stored(cli, first_id):
    """The catalog's galaxies in the servers' order; `row` is their place there."""
    rows = sorted(cli.rows("SELECT * FROM galaxies"), key=lambda row: int(row["id"]))
    names = [name for name in rows[0] if name not in ("survey", "id")]
    columns = {name: np.array([row[name] for row in rows], float) for name in names}
    return columns | {"row": np.array([int(row["id"]) - first_id for row in rows])}
