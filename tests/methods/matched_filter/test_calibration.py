"""The colour model is set to the survey's own red sequence, and `train` improves on that."""

import numpy as np
import pytest
from astropy.table import Table

import astroclust
from astroclust import AstroclustError
from astroclust.colors import shipped_model

MODEL = shipped_model("sdss").for_bands("griz")


@pytest.fixture(scope="module")
def field():
    return astroclust.simulate_sky(
        area_deg2=2,
        depth="single",
        clusters_per_deg2=20,
        richness_range=(25, 80),
        z_range=(0.1, 0.45),
        projected_fraction=0,
        seed=13,
    )


def load(db, field, offsets=(0, 0, 0, 0), candidates=slice(None), columns=("ra", "dec")):
    galaxies = field.galaxies.copy()
    galaxies.remove_columns(["z_phot", "z_phot_err"])
    for band, offset in zip("griz", offsets, strict=True):
        galaxies[f"mag_{band}"] += offset
    if "mag_total" in galaxies.colnames:
        galaxies["mag_total"] += offsets[2]
    astroclust.import_galaxies(galaxies, survey="sdss", db=db)
    astroclust.import_candidates(field.clusters[columns][candidates], db=db)


@pytest.fixture(scope="module")
def clean_richness(field, tmp_path_factory):
    db = tmp_path_factory.mktemp("clean") / "clean.db"
    load(db, field)
    return astroclust.cluster(parameters={"calibrate": False}, workers=1, db=db)["richness"]


@pytest.mark.parametrize(
    ("cause", "offsets", "said"),
    [
        ("ab", np.zeros(4), None),
        ("vega", -MODEL.ab_minus_vega, "Vega magnitudes"),
        ("dust", 0.15 * MODEL.extinction, "--deredden"),
        ("zero points", np.array([0.1, -0.1, 0, 0.05]), "are off from the model"),
    ],
)
def test_offsets_are_named_corrected_and_recorded(
    cli, field, clean_richness, caplog, cause, offsets, said
):
    load(cli.db, field, offsets)
    found = astroclust.cluster(workers=1, db=cli.db)
    record = cli.json("runs")[0]["provenance"]
    assert record["calibration"] == cause
    measured = [record["band_offsets"][band] for band in "griz"]
    assert np.diff(measured) == pytest.approx(np.diff(offsets), abs=0.035 if said else 0.01)
    assert (said in caplog.text) if said else ("colours" not in caplog.text)
    z = field.clusters["z"]
    assert abs(np.ma.median((found["z_phot"] - z) / (1 + z))) < (0.011 if said else 0.008)
    assert np.median(found["richness"] / clean_richness) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("offsets", "said"),
    [(0.5 * MODEL.extinction, r"E\(B-V\) = 0\.[45].*--deredden"), ((0, 0, 1, 0), "zero points")],
)
def test_colours_too_far_off_stop_the_run(cli, field, offsets, said):
    load(cli.db, field, offsets)
    with pytest.raises(AstroclustError, match=said):
        astroclust.cluster(workers=1, db=cli.db)
    assert not cli.value("SELECT count(*) FROM runs")
    astroclust.cluster(parameters={"calibrate": False}, workers=1, db=cli.db)
    assert cli.json("runs")[0]["provenance"]["band_offsets"] == {}


def test_calibrators_train_without_becoming_candidates(cli, field, tmp_path):
    load(cli.db, field, (0.15, 0.03, 0, -0.05), slice(12), ("name", "ra", "dec", "z"))
    field.clusters["ra", "dec", "z"].write(tmp_path / "known.csv")
    rows = cli.json("train", "--calibrators", tmp_path / "known.csv", "--set", "calibrate=false")
    printed = {(row["sample"], row["model"]): row for row in rows}
    assert 20 < printed["calibrators", "trained"]["n"] <= len(field.clusters) - 12
    assert cli.value("SELECT count(*) FROM candidates") == 12
    astroclust.cluster(workers=1, db=cli.db)
    (shown,) = cli.json("validate")
    assert printed["candidates", "shipped"]["bias"] > 0.02 > 3 * abs(shown["bias"])
    tops = [
        row["z_min"] + row["z_step"] * np.argmax(np.frombuffer(row["log_likelihood"], "<f4"))
        for row in cli.rows("SELECT * FROM curves ORDER BY number")
    ]
    assert abs(np.ma.median(astroclust.results(db=cli.db)["z_phot"] - tops)) < 0.01
    for name in ("n", "bias", "nmad", "n_outliers", "within_1_sigma"):
        assert printed["candidates", "trained"][name] == pytest.approx(shown[name], abs=1e-4)

    with pytest.raises(AstroclustError, match="gives no redshifts"):
        astroclust.train(calibrators=field.clusters["ra", "dec"], db=cli.db)


def test_the_red_galaxies_are_picked_from_spectra_of_all_types(cli, data):
    folder = data / "cosmos"
    curves = {path.stem: path for path in (folder / "filters").iterdir()}
    astroclust.import_galaxies(folder / "galaxies.csv.gz", survey="own", curves=curves, db=cli.db)
    astroclust.import_candidates(folder / "candidates.csv", db=cli.db)
    astroclust.import_spectra(folder / "field_spectra.csv", db=cli.db)
    table = astroclust.train(workers=1, db=cli.db)
    assert table[table["sample"] == "galaxies"]["nmad"][0] < 0.05
    z = np.ma.filled(astroclust.cluster(workers=1, db=cli.db)["z_phot"], np.inf)
    z_true = Table.read(folder / "truth.csv")["z_true"]
    assert cli.json("runs")[0]["provenance"]["color_model_trained"]
    assert np.median(np.abs(z - z_true) / (1 + z_true)) < 0.015
